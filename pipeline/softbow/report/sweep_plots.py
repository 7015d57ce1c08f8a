"""The score against each axis of the sweep, as in Figures 3 and 4 of Liu et al. (2011)."""

import math
import re
from itertools import product

from softbow.report.chart import (
    Chart,
    DotPlot,
    Figure,
    Point,
    Scale,
    Series,
    choose_warp,
    ticked_scale,
    value_scale,
)
from softbow.report.comparison import percent
from softbow.report.files import NUMBER
from softbow.report.outcome import ArmOutcome
from softbow.report.scores import (
    SCORES,
    Ranking,
    describe,
    deviation,
    mean,
    measured,
    shared_labels,
    training_sizes,
    value_keys,
)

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
        keys = [k for k in value_keys([arm]) if k.startswith("weight.") and len(measured(arm, k))]
        weights = [(mean(arm, key) or 0, deviation(arm, key) or 0) for key in keys]
        points = [Point(n, *weight, f"{weight[0]:.3f}") for n, weight in enumerate(weights)]
        series, rows = [Series("", 0, marks=points)], [k.removeprefix("weight.") for k in keys]
        scale = value_scale("Weight", [*series, Series("", 0, level=0)])
        figures += [Figure(f"Kernel weights of {arm.name}", [DotPlot(rows, scale, series)])] * bool(
            keys
        )
    return figures


def score_point(arm: ArmOutcome, metric: str, x: float) -> Point | None:
    if (score := mean(arm, metric)) is None:
        return None
    tip = f"{arm.name}: {percent(measured(arm, metric))}"
    return Point(x, 100 * score, 100 * (deviation(arm, metric) or 0), tip)


def published_point(arm: ArmOutcome, x: float) -> Point | None:
    """The figure that the published text starts with."""
    if not (figure := re.match(r"\s*(\d{1,3}(\.\d+)?)(?!\d)", arm.published or "")):
        return None
    return Point(x, float(figure[1]), 0, f"{arm.name}, published: {arm.published}", "published")


def _plots(axis: str, metric: str, arms: list[ArmOutcome]) -> list[Figure]:
    """A series for each combination of the other axes, in as many panels as keep them legible."""
    labels = list(dict.fromkeys(arm.axes[axis] for arm in arms))
    if len(labels) < 2:
        return []
    numbers = {k: float(k) for k in labels if NUMBER.fullmatch(k) and math.isfinite(float(k))}
    size_axis, sizes = training_sizes(arms) or ("", {})
    if is_learning_curve := size_axis == axis:
        numbers = {label: float(size) for label, size in sizes.items()}
    numeric = len(set(numbers.values())) >= max(2, len(labels) / 2)
    places: dict[str, float] = {label: row for row, label in enumerate(labels)}
    if numeric:
        name = "Training items a class" if is_learning_curve else axis.rpartition(".")[2]
        places, x = _number_line(name, labels, numbers)
    if is_learning_curve:
        x = ticked_scale(x.title, [(places[label], f"{numbers[label]:g}") for label in labels])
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
        y = value_scale(f"{SCORES[metric]}, %", series)
        title = "Learning curve" if is_learning_curve else axis
        title += f", on {names}" * (len(by_dataset) > 1)
        for number, start in enumerate(range(0, len(series), size), 1):
            panel = series[start : start + size]
            name = f"{title} ({number} of {panels})" if panels > 1 else title
            figures.append(
                Figure(name, [Chart(x, y, panel)] if numeric else [DotPlot(labels, y, panel)])
            )
    return figures


def _number_line(
    title: str, labels: list[str], numbers: dict[str, float]
) -> tuple[dict[str, float], Scale]:
    """Place the numbers on a scale, and any words, such as `all`, to the right of them."""
    warp, kind = choose_warp(numbers.values())
    places = {label: warp(value) for label, value in numbers.items()}
    low, high = min(places.values()), max(places.values())
    words = [label for label in labels if label not in numbers]
    places |= {word: high + (high - low) * n / 4 for n, word in enumerate(words, 1)}
    ticks = [(place, label) for label, place in places.items()]
    return places, ticked_scale(title + kind, ticks)
