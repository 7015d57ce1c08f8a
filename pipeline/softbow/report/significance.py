"""Whether the difference between two arms that were scored on the same splits is real."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from softbow.core.arrays import FloatArray
from softbow.datasets.splits import stem
from softbow.report.chart import DotPlot, Figure, Point, Series, linear_scale
from softbow.report.comparison import Cell, Table
from softbow.report.headline import item_weights
from softbow.report.outcome import ArmOutcome
from softbow.report.scores import SCORES, Ranking, mean, per_split, shared_labels
from softbow.storage.keys import digest

COLUMNS = ["arm", "baseline", "difference", "low", "high", "p"]
LEVEL = 0.05


class Difference(NamedTuple):
    """An arm's score less the baseline's, with a 95% interval and a p-value: a row of `COLUMNS`."""

    arm: str
    baseline: str
    difference: float
    low: float
    high: float
    p: float
    """Corrected for the number of arms. The interval is not."""


class Comparison(NamedTuple):
    """The differences of some arms from one baseline."""

    metric: str
    differences: list[Difference]

    @property
    def title(self) -> str:
        return f"Difference from {self.differences[0].baseline}"

    def table(self) -> Table:
        rows = [
            [
                Cell(one.arm),
                Cell(f"{100 * one.difference:+.2f}", best=one.p < LEVEL),
                Cell(f"{100 * one.low:+.2f} to {100 * one.high:+.2f}"),
                Cell("<0.001" if one.p < 0.001 else f"{one.p:.3f}"),
                Cell("yes" if one.p < LEVEL else "no evidence"),
            ]
            for one in self.differences
        ]
        return Table(self.title, ["Arm", "Points", "95% interval", "p", "Differs"], rows)

    def figure(self) -> Figure:
        points = [
            Point(row, 100 * one.difference, 50 * (one.high - one.low), f"p = {one.p:.3g}")
            for row, one in enumerate(self.differences)
        ]
        ends = [100 * end for one in self.differences for end in (0, one.low, one.high)]
        scale = linear_scale(f"{SCORES[self.metric]}, points over the baseline", ends)
        rows = [one.arm for one in self.differences]
        plot = DotPlot(rows, scale, [Series("", 0, marks=points)], level=0)
        return Figure(self.title, [plot], "Bars are 95% intervals.")


def compare(rankings: list[Ranking], baseline: str | None) -> list[Comparison]:
    """Compare the arms that share their splits, even if they read other files for the items."""
    paired: dict[tuple[str, str], list[ArmOutcome]] = defaultdict(list)
    for ranking in rankings:
        key = _splits_digest(ranking) if len(rankings) > 1 else ""
        paired[ranking.metric, key] += [
            arm for arm in ranking.arms if mean(arm, ranking.metric) is not None
        ]
    named = [arm for ranking in rankings for arm in ranking.arms if arm.name == baseline]
    comparisons = []
    for (metric, _), arms in paired.items():
        if len(arms) < 2:
            continue
        # On other splits than its own, the baseline is the arm with its labels.
        varied = arms[0].axes.keys() - shared_labels(arms).keys()
        like = [a for a in arms for b in named if all(a.axes[k] == b.axes[k] for k in varied)]
        base = max(like or arms, key=lambda arm: mean(arm, metric) or 0)
        found = [difference(arm, base, metric) for arm in arms if arm is not base]
        pairs = zip(found, holm(np.array([one.p for one in found])).tolist(), strict=True)
        comparisons.append(Comparison(metric, [one._replace(p=p) for one, p in pairs]))
    return comparisons


def difference(arm: ArmOutcome, baseline: ArmOutcome, metric: str) -> Difference:
    """Do the corrected resampled t-test (Nadeau and Bengio, 2003), or on one split a paired one.

    Splits share training items, so the variance of the mean of J is (1 / J + test / train) s^2.
    """
    from scipy.special import stdtr, stdtrit

    found, splits = per_split(arm, metric) - per_split(baseline, metric), arm.dataset.splits
    if np.ptp(found) > 1e-12:
        overlap = sum(len(s.test) for s in splits) / sum(len(s.train) for s in splits)
        variance, freedom = (1 / len(found) + overlap) * found.var(ddof=1), len(found) - 1
    else:  # Splits that all give one difference say no more of its variance than one does.
        variance, freedom = _variance_over_items(arm, baseline, metric)
    value, error = float(found.mean()), float(np.sqrt(variance))
    reach = float(stdtrit(freedom, 0.975)) * error
    p = float(2 * stdtr(freedom, -abs(value) / error)) if error else 1.0
    return Difference(arm.name, baseline.name, value, value - reach, value + reach, p)


def holm(values: FloatArray) -> FloatArray:
    """Correct p-values so that any false finding among them has at most the chance stated."""
    order, corrected = np.argsort(values), np.empty(len(values))
    corrected[order] = np.maximum.accumulate(values[order] * np.arange(len(values), 0, -1))
    return np.minimum(corrected, 1)


def _variance_over_items(arm: ArmOutcome, baseline: ArmOutcome, metric: str) -> tuple[float, int]:
    """Estimate the variance of the first split's difference, and its degrees of freedom.

    For an accuracy of items in no groups, it is the variance of McNemar's test.
    """
    (_, test, ours), (_, _, theirs) = next(arm.predicted()), next(baseline.predicted())
    freedom = max(int((units := arm.dataset.units(test)).max()), 1)
    if arm.map_deviations is not None and baseline.map_deviations is not None:
        return float(np.nanvar(arm.map_deviations - baseline.map_deviations, ddof=1)), freedom
    gains = (1.0 * ours.right - theirs.right) * item_weights(arm.dataset.truth[test], metric)
    return float(np.square(np.bincount(units, gains)).sum()), freedom


def _splits_digest(ranking: Ranking) -> str:
    dataset = ranking.dataset
    parts = (part for split in dataset.splits for part in (split.train, split.test))
    return digest([([stem(dataset.items[i].name) for i in p], dataset.truth[p]) for p in parts])
