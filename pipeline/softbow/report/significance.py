"""Whether the difference between two arms that were scored on the same splits is real."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from softbow.core.arrays import FloatArray
from softbow.core.items import Split
from softbow.datasets.splits import stem
from softbow.report.chart import DotPlot, Figure, Point, Scale, Series
from softbow.report.comparison import Cell, Table
from softbow.report.headline import item_weights
from softbow.report.outcome import ArmOutcome
from softbow.report.scores import SCORES, Ranking, mean, per_split, shared_labels
from softbow.storage.keys import digest

COLUMNS = ["arm", "baseline", "difference", "low", "high", "p"]
LEVEL = 0.05
MOST_SUMS = 2**20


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
            Point(row, 100 * one.difference, 50 * (one.high - one.low))
            for row, one in enumerate(self.differences)
        ]
        scale = Scale(f"{SCORES[self.metric]}, points over the baseline", covers=[0])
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
        differences = [difference(arm, base, metric) for arm in arms if arm is not base]
        corrected = holm(np.array([one.p for one in differences])).tolist()
        pairs = zip(differences, corrected, strict=True)
        comparisons.append(Comparison(metric, [one._replace(p=p) for one, p in pairs]))
    return comparisons


def difference(arm: ArmOutcome, baseline: ArmOutcome, metric: str) -> Difference:
    """Test the mean difference over the splits, or on one split that over its items."""
    from scipy.special import stdtr, stdtrit

    differences = per_split(arm, metric) - per_split(baseline, metric)
    variance, gains = _variance_over_items(arm, baseline, metric)
    value, freedom, exact = float(differences.mean()), max(len(gains) - 1, 1), None
    if np.ptp(differences) > 1e-12:
        variance = _variance_over_splits(differences, arm.dataset.splits, variance)
        freedom = len(differences) - 1
    elif metric != "map":  # Splits that all give one difference say no more than one does.
        exact = sign_test(gains)
    error = float(np.sqrt(variance))
    p = float(2 * stdtr(freedom, -abs(value) / error)) if error else 1.0
    if exact is not None and exact > p:  # The interval must not claim more than the test does.
        error = abs(value) / float(stdtrit(freedom, 1 - exact / 2)) if exact < 0.5 else error
    reach = float(stdtrit(freedom, 0.975)) * error
    ends = value - reach, value + reach
    return Difference(arm.name, baseline.name, value, *ends, p if exact is None else exact)


def sign_test(gains: FloatArray) -> float | None:
    """Give the exact chance of a sum this far from 0 if each gain had a random sign.

    For gains of one size it is McNemar's exact test. With too many sums to list, give None.
    """
    from scipy.special import gammaln

    sizes, counts = np.unique(np.abs(gains).round(12), return_counts=True)
    sizes, counts = sizes[sizes > 0], counts[sizes > 0]
    if np.prod(counts + 1.0) > MOST_SUMS:
        return None
    sums, chances = np.zeros(1), np.ones(1)
    for size, count in zip(sizes, counts, strict=True):
        wins = np.arange(count + 1)
        log_ways = gammaln(count + 1) - gammaln(wins + 1) - gammaln(count - wins + 1)
        sums = np.add.outer(sums, size * (2 * wins - count)).ravel()
        chances = np.outer(chances, np.exp(log_ways - count * np.log(2))).ravel()
    slack = 1e-12 * (1 + counts.sum())
    return min(float(chances[np.abs(sums) >= abs(gains.sum()) - slack].sum()), 1.0)


def holm(values: FloatArray) -> FloatArray:
    """Correct p-values so that any false finding among them has at most the chance stated."""
    order, corrected = np.argsort(values), np.empty(len(values))
    corrected[order] = np.maximum.accumulate(values[order] * np.arange(len(values), 0, -1))
    return np.minimum(corrected, 1)


def _variance_over_splits(differences: FloatArray, splits: list[Split], of_items: float) -> float:
    """Estimate the variance of the mean difference over J splits of one dataset.

    The corrected resampled t-test takes (1 / J + test / train) s^2 (Nadeau and Bengio, 2003). That
    is right if the test items cause all the spread, and far too large where few training items do.
    Those can add no more than s^2 train / test, and the test items' own part is then `of_items`.
    """
    spread = float(differences.var(ddof=1))
    ratio = sum(len(split.test) for split in splits) / sum(len(split.train) for split in splits)
    return spread / len(splits) + min(spread * ratio, spread / ratio + of_items)


def _variance_over_items(
    arm: ArmOutcome, baseline: ArmOutcome, metric: str
) -> tuple[float, FloatArray]:
    """Estimate the variance that the choice of test items causes, and give each group's gain.

    An item's gain is its mean over the splits. With no groups, this is McNemar's variance.
    """
    dataset = arm.dataset
    counts, sums = np.zeros((2, len(dataset.items)))
    for (_, test, ours), (_, _, theirs) in zip(arm.predicted(), baseline.predicted(), strict=True):
        counts[test] += 1
        sums[test] += 1.0 * ours.right - theirs.right
    tested = np.flatnonzero(counts)
    weighted = sums[tested] / counts[tested] * item_weights(dataset.truth[tested], metric)
    gains = np.bincount(dataset.units(tested), weighted).astype(float)
    if arm.map_deviations is not None and baseline.map_deviations is not None:
        return float(np.nanvar(arm.map_deviations - baseline.map_deviations, ddof=1)), gains
    return float(gains @ gains), gains


def _splits_digest(ranking: Ranking) -> str:
    dataset = ranking.dataset
    parts = (part for split in dataset.splits for part in (split.train, split.test))
    return digest([([stem(dataset.items[i].name) for i in p], dataset.truth[p]) for p in parts])
