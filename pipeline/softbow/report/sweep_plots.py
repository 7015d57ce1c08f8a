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
from softbow.report.scores import SCORES, Ranking, describe, deviation, mean, measured

COLORS = 8


def sweep_plots(axes: list[str], rankings: list[Ranking]) -> list[Figure]:
    """Lines for the axes that hold numbers, then dot plots for the others."""
    metrics = dict.fromkeys(ranking.metric for ranking in rankings if ranking.ranked)
    figures = []
    for axis, metric in product(axes, metrics):
        figures += _plots(axis, metric, [a for r in rankings if r.metric == metric for a in r.arms])
    return sorted(figures, key=lambda figure: isinstance(figure.charts[0], DotPlot))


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
    numeric = len(set(numbers.values())) >= max(2, len(labels) / 2)
    places: dict[str, float] = {label: row for row, label in enumerate(labels)}
    if numeric:
        places, x = _number_line(axis, labels, numbers)
    combinations: dict[tuple[tuple[str, str], ...], list[ArmOutcome]] = {}
    for arm in arms:
        rest = tuple((other, label) for other, label in arm.axes.items() if other != axis)
        combinations.setdefault(rest, []).append(arm)
    # Scores on different datasets lie far apart, so each dataset gets its own scale.
    by_dataset: dict[str, list[tuple[str, list[ArmOutcome]]]] = {}
    for rest, members in combinations.items():
        if any(mean(arm, metric) is not None for arm in members):
            names = ", ".join(dict.fromkeys(arm.dataset.name for arm in members))
            by_dataset.setdefault(names, []).append((describe(dict(rest)), members))
    figures = []
    for names, groups in by_dataset.items():
        panels = math.ceil(len(groups) / COLORS)
        size = math.ceil(len(groups) / panels)
        series = []
        for number, (name, members) in enumerate(groups):
            one = Series(name, number % size)
            for arm in sorted(members, key=lambda arm: places[arm.axes[axis]]):
                label = arm.axes[axis]
                if point := score_point(arm, metric, places[label]):
                    (one.line if numeric and label in numbers else one.marks).append(point)
                if point := published_point(arm, places[label]):
                    one.marks.append(point)
            series.append(one)
        y = value_scale(f"{SCORES[metric]}, %", series)
        title = axis if len(by_dataset) == 1 else f"{axis}, on {names}"
        for number, start in enumerate(range(0, len(series), size), 1):
            panel = series[start : start + size]
            name = f"{title} ({number} of {panels})" if panels > 1 else title
            figures.append(
                Figure(name, [Chart(x, y, panel)] if numeric else [DotPlot(labels, y, panel)])
            )
    return figures


def _number_line(
    axis: str, labels: list[str], numbers: dict[str, float]
) -> tuple[dict[str, float], Scale]:
    """Place the numbers on a scale, and any words, such as `all`, to the right of them."""
    warp, kind = choose_warp(numbers.values())
    places = {label: warp(value) for label, value in numbers.items()}
    low, high = min(places.values()), max(places.values())
    words = [label for label in labels if label not in numbers]
    places |= {word: high + (high - low) * n / 4 for n, word in enumerate(words, 1)}
    ticks = [(place, label) for label, place in places.items()]
    return places, ticked_scale(axis.rpartition(".")[2] + kind, ticks)
