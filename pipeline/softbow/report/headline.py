"""An arm's headline score, with its 95% interval and the score of guessing."""

from typing import NamedTuple

import numpy as np

from softbow.classifiers.metrics import average_precisions
from softbow.core.arrays import BoolArray, FloatArray, IntArray, ratio
from softbow.core.seeds import stream
from softbow.report.outcome import ArmOutcome
from softbow.report.scores import SCORES, decided, mean

Z = 1.96
RESAMPLES, MOST_RESAMPLED = 100, 2000


class Headline(NamedTuple):
    """All numbers run from 0 to 1."""

    metric: str
    value: float
    low: float
    high: float
    chance: float

    def interval(self) -> str:
        low, high, chance = (f"{100 * value:.1f}" for value in self[2:])
        return f"95% interval {low} to {high}; chance is {chance}"

    def __str__(self) -> str:
        return f"{SCORES[self.metric]} {100 * self.value:.1f}% ({self.interval()})"


def headline(arm: ArmOutcome, metric: str) -> Headline:
    """Put Wilson's interval around the mean score, at an effective number of test items.

    An item counts once, however many splits test it. The items of a group, and copies, count for
    less the more they are right or wrong together (Korn and Graubard, 1998).
    """
    dataset, value = arm.dataset, mean(arm, metric) or 0.0
    counts, right = np.zeros((2, len(dataset.items)))
    sums = np.zeros(dataset.truth.shape, np.float32)
    for _, test, decisions in decided(arm):
        counts[test] += 1
        right[test] += dataset.truth[test, decisions.argmax(axis=1)]
        if metric == "map":
            sums[test] += decisions
    tested = np.flatnonzero(counts)
    truth, units = dataset.truth[tested], units_of(arm, tested)
    sizes, weights = truth.sum(axis=0), np.ones(len(tested))
    chance = sizes.max() / len(tested)
    if metric == "balanced_accuracy":
        weights, chance = truth @ ratio(np.ones(len(sizes)), sizes), 1 / np.count_nonzero(sizes)
    weights /= weights.sum()
    if metric == "map":
        chance = np.mean(sizes[sizes > 0]) / len(tested)
        variance = map_variance(truth, units, sums[tested] / counts[tested, None])
    else:
        residuals = np.bincount(units, weights * (right[tested] / counts[tested] - value))
        variance = float(residuals @ residuals) * len(residuals) / max(len(residuals) - 1, 1)
    # With every answer right, nothing shows that a group is worth more than one item.
    least, most = (1 / np.sum(w**2) for w in (np.bincount(units, weights), weights))
    informed = variance > 1e-12 and 0 < value < 1 and units.max() > 0
    count = min(value * (1 - value) / variance, most) if informed else least
    count *= (Z / _t_quantile(units.max())) ** 2 if informed else 1
    center = value + Z**2 / (2 * count)
    reach = Z * np.sqrt(value * (1 - value) / count + (Z / count) ** 2 / 4)
    low, high = np.clip(np.array([center - reach, center + reach]) / (1 + Z**2 / count), 0, 1)
    return Headline(metric, value, float(low), float(high), float(chance))


def _t_quantile(freedom: int) -> float:
    """Approximate the 97.5% point of Student's t, by its series in 1 / freedom."""
    return Z + 2.372 / freedom + 2.823 / freedom**2 + 2.556 / freedom**3


def units_of(arm: ArmOutcome, tested: IntArray) -> IntArray:
    """Number the tested items' groups from 0. An item with none makes one with its copies."""
    first = {index: copies[0] for copies in arm.dataset.duplicates for index in copies}
    keys = (arm.dataset.items[i].group or first.get(i, i) for i in tested.tolist())
    numbers: dict[object, int] = {}
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys])


def map_variance(truth: BoolArray, units: IntArray, *decisions: FloatArray) -> float:
    """Estimate the variance of one arm's mAP, or of the difference between two arms'.

    Whole groups are resampled. Of very many, fewer are drawn and the variance is scaled.
    """
    members = np.split(np.argsort(units, kind="stable"), np.cumsum(np.bincount(units))[:-1])
    rng, drawn, found = stream("interval"), min(len(members), MOST_RESAMPLED), []
    for _ in range(RESAMPLES):
        rows = np.concatenate([members[n] for n in rng.integers(len(members), size=drawn)])
        if truth[rows].any():
            first, *other = (
                np.nanmean(average_precisions(truth[rows], d[rows])) for d in decisions
            )
            found.append(first - sum(other))
    return float(np.var(found, ddof=1)) * drawn / len(members)
