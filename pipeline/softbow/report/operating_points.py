"""What a class's threshold trades: recall against precision and false alarms, with intervals."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from softbow.core.arrays import BoolArray, FloatArray, IntArray
from softbow.core.truth import first_classes
from softbow.report.chart import Chart, Figure, Point, Scale, Series
from softbow.report.headline import wilson
from softbow.report.outcome import ArmOutcome

MEASURES = ("recall", "precision", "false_alarms")
COLUMNS = [
    *("class", "threshold"),
    *(f"{measure}{end}" for measure in MEASURES for end in ("", "_low", "_high")),
    *("in_use", "dataset"),
]
THRESHOLDS = 50


class Share(NamedTuple):
    """A share with its 95% interval. All are NaN if it is a share of nothing."""

    value: float
    low: float
    high: float

    @classmethod
    def of(cls, hits: BoolArray, units: IntArray) -> "Share":
        """Average `hits`. For the interval, items of one unit count as one."""
        if not len(hits):
            return cls(np.nan, np.nan, np.nan)
        share = float(hits.mean())
        return cls(share, *wilson(share, int(np.count_nonzero(np.bincount(units)))))

    def __str__(self) -> str:
        return f"{self.value:.1%} (95% interval {100 * self.low:.1f} to {100 * self.high:.1f})"


class OperatingPoint(NamedTuple):
    threshold: float | None
    """The least probability, or novelty, that counts as the class. None for the rule in use."""
    recall: Share
    precision: Share
    false_alarms: Share

    @classmethod
    def of(
        cls, threshold: float | None, called: BoolArray, own: BoolArray, units: IntArray
    ) -> "OperatingPoint":
        """Measure calls of a class against the items that are its `own`."""
        pairs = (called, own), (own, called), (called, ~own)
        return cls(threshold, *(Share.of(hits[among], units[among]) for hits, among in pairs))


def in_use(arm: ArmOutcome, label: int) -> OperatingPoint:
    """Measure a class's operating point under the rule that gave the arm its labels."""
    items = np.concatenate([test for _, test, _ in arm.predicted()])
    called = np.concatenate([one.labels == label for *_, one in arm.predicted()])
    own = first_classes(arm.dataset.truth[items]) == label
    return OperatingPoint.of(None, called, own, arm.dataset.units(items))


def curves(arm: ArmOutcome) -> dict[int, list[OperatingPoint]]:
    """List, for each class that gets them, the point in use and then others by rising recall."""
    items, values = _values(arm)
    classes, units, points = first_classes(arm.dataset.truth[items]), arm.dataset.units(items), {}
    for label, own_values in values.items():
        if (own := classes == label).any():
            shares = np.linspace(0, 1, THRESHOLDS)
            thresholds = np.unique(np.quantile(own_values[own], shares, method="lower"))[::-1]
            others = (OperatingPoint.of(float(t), own_values >= t, own, units) for t in thresholds)
            points[label] = [in_use(arm, label), *others]
    return points


def rows(arm: ArmOutcome, dataset: str) -> Iterator[list[object]]:
    """Yield the rows of operating_points.csv."""
    for label, points in curves(arm).items():
        for threshold, *shares in points:
            numbers = (round(number, 6) for share in shares for number in share)
            yield [arm.dataset.classes[label], threshold, *numbers, threshold is None, dataset]


def figures(arm: ArmOutcome, suffix: str = "") -> list[Figure]:
    """Plot recall and precision against false alarms, for the key classes."""
    plots = []
    for label, (used, *points) in curves(arm).items() if arm.key_classes() else ():
        if label not in arm.key_classes() or np.isnan(used.false_alarms.value):
            continue
        series = []
        for color, name in enumerate(("recall", "precision")):
            shares = [
                (100 * p.false_alarms.value, 100 * np.array(getattr(p, name))) for p in points
            ]
            for place, title in enumerate((name, f"{name}, low", f"{name}, high")):
                line = [Point(x, float(share[place])) for x, share in shares]
                series.append(Series(title, color, line, dotted=False, faint=place > 0))
        x, y = Scale("False alarms, % of other items"), Scale("%", covers=[0, 100])
        chart = Chart(x, y, series, {"in use": 100 * used.false_alarms.value})
        caption = f"{sentence(arm, label)} Thin lines are 95% intervals."
        plots.append(
            Figure(f"Operating points of {arm.dataset.classes[label]}{suffix}", [chart], caption)
        )
    return plots


def sentence(arm: ArmOutcome, label: int) -> str:
    """Say how many items of a class the rule in use catches, and at what cost."""
    point, name = in_use(arm, label), arm.dataset.classes[label]
    caught = f'Of "{name}", {point.recall} are caught.' * (not np.isnan(point.recall.value))
    alarms = f"False alarms: {point.false_alarms}." * (not np.isnan(point.false_alarms.value))
    return f"{caught} {alarms}".strip()


def _values(arm: ArmOutcome) -> tuple[IntArray, dict[int, FloatArray]]:
    """Give the tested items, and for some classes the values that a threshold applies to."""
    if arm.is_one_class:
        [(_, test, predictions)] = arm.predicted()
        return test, {1: np.exp(np.where(predictions.labels, 1, -1) * predictions.scores)}
    if arm.review is None:
        return np.empty(0, int), {}
    return arm.review.items, dict(
        zip(arm.threshold_classes(), arm.review.class_probabilities.T, strict=True)
    )
