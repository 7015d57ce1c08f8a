"""The score against each axis of the sweep, as in Figures 3 and 4 of Liu et al. (2011)."""

import math
import re
from itertools import product

from softbow.report import scores
from softbow.report.chart import Chart, DotPlot, Figure, Point, Scale, Series, even_scale
from softbow.report.files import NUMBER
from softbow.report.outcome import ArmOutcome
from softbow.report.scores import SCORES, Ranking, describe, deviation, mean, shared_labels

COLORS = 8


def sweep_plots(axes: list[str], rankings: list[Ranking]) -> list[Figure]:
    """Lines for the axes that hold numbers, then dot plots for the others."""
    metrics = dict.fromkeys(ranking.metric for ranking in rankings if ranking.ranked)
    figures = []
    for axis, metric in product(axes, metrics):
        figures += _plots(axis, metric, [a for r in rankings if r.metric == metric for a in r.arms])
    return sorted(figures, key=lambda figure: isinstance(figure.charts[0], DotPlot))


def weight_plots(arms: list[ArmOutcome]) -> list[Figure]:
    """Plot the mean weight of each kernel, for each arm that combines several."""
    figures = []
    for arm in arms:
        keys = [key for key in scores.value_keys([arm]) if key.startswith("weight.")]
        if not keys or scores.failed(arm):
            continue
        points = [Point(n, mean(arm, k) or 0, deviation(arm, k) or 0) for n, k in enumerate(keys)]
        rows = [key.removeprefix("weight.") for key in keys]
        plot = DotPlot(rows, Scale("Weight", covers=[0]), [Series("", 0, marks=points)])
        figures.append(Figure(f"Kernel weights of {arm.name}", [plot]))
    return figures


def score_point(arm: ArmOutcome, metric: str, x: float) -> Point | None:
    if (score := mean(arm, metric)) is None:
        return None
    return Point(x, 100 * score, 100 * (deviation(arm, metric) or 0))


def published_point(arm: ArmOutcome, x: float) -> Point | None:
    """The figure that the published text starts with."""
    if not (figure := re.match(r"\s*(\d{1,3}(\.\d+)?)(?!\d)", arm.published or "")):
        return None
    return Point(x, float(figure[1]), shape="published")


def _plots(axis: str, metric: str, arms: list[ArmOutcome]) -> list[Figure]:
    """A series for each combination of the other axes, in as many panels as keep them legible."""
    labels = list(dict.fromkeys(arm.axes[axis] for arm in arms))
    if len(labels) < 2:
        return []
    numbers = {k: float(k) for k in labels if NUMBER.fullmatch(k) and math.isfinite(float(k))}
    size_axis, sizes = scores.training_sizes(arms) or ("", {})
    if is_learning_curve := size_axis == axis:
        numbers = {label: float(size) for label, size in sizes.items()}
    numeric = len(set(numbers.values())) >= max(2, len(labels) / 2)
    places: dict[str, float] = {label: row for row, label in enumerate(labels)}
    if numeric:
        name = "Training items a class" if is_learning_curve else axis.rpartition(".")[2]
        places, x = _number_line(name, labels, numbers)
    if is_learning_curve:
        x = x._replace(ticks={size: f"{size:g}" for size in numbers.values()})
    combinations: dict[tuple[tuple[str, str], ...], list[ArmOutcome]] = {}
    for arm in arms:
        rest = tuple((other, label) for other, label in arm.axes.items() if other != axis)
        combinations.setdefault(rest, []).append(arm)
    # Scores on different datasets lie far apart, so each dataset gets its own scale.
    by_dataset: dict[str, list[list[ArmOutcome]]] = {}
    for members in combinations.values():
        if any(mean(arm, metric) is not None for arm in members):
            names = ", ".join(dict.fromkeys(arm.dataset.name for arm in members))
            by_dataset.setdefault(names, []).append(members)
    figures = []
    for names, groups in by_dataset.items():
        panels = math.ceil(len(groups) / COLORS)
        size = math.ceil(len(groups) / panels)
        series, common = [], shared_labels([arm for members in groups for arm in members])
        for number, members in enumerate(groups):
            own = {k: v for k, v in members[0].axes.items() if k != axis and k not in common}
            one = Series(describe(own), number % size)
            for arm in sorted(members, key=lambda arm: places[arm.axes[axis]]):
                label = arm.axes[axis]
                if point := score_point(arm, metric, places[label]):
                    (one.line if numeric and label in numbers else one.marks).append(point)
                if point := published_point(arm, places[label]):
                    one.marks.append(point)
            series.append(one)
        ends = [p.y + side * p.spread for s in series for p in s.line + s.marks for side in (-1, 1)]
        y = Scale(f"{SCORES[metric]}, %", covers=[min(ends), max(ends)])
        title = "Learning curve" if is_learning_curve else axis
        title += f", on {names}" * (len(by_dataset) > 1)
        for number, start in enumerate(range(0, len(series), size), 1):
            panel = series[start : start + size]
            name = f"{title} ({number} of {panels})" if panels > 1 else title
            chart = Chart(x, y, panel) if numeric else DotPlot(labels, y, panel)
            figures.append(Figure(name, [chart]))
    return figures


def _number_line(
    title: str, labels: list[str], numbers: dict[str, float]
) -> tuple[dict[str, float], Scale]:
    """Place the numbers on a scale, and any words, such as `all`, to the right of them."""
    scale, places = even_scale(title, numbers.values()), dict(numbers)
    low, high = min(numbers.values()), max(numbers.values())
    least = min(abs(value) for value in numbers.values() if value)
    for n, word in enumerate((label for label in labels if label not in numbers), 1):
        if scale.kind == "linear" or high <= least:
            places[word] = high + (high - low) * n / 4
        else:
            places[word] = high * (high / least) ** (n / 4)
    return places, scale._replace(ticks={place: label for label, place in places.items()})
