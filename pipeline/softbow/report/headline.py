"""An arm's headline score, with its 95% interval and the score of guessing."""

from typing import NamedTuple

import numpy as np

from softbow.core.arrays import FloatArray
from softbow.core.text import counted
from softbow.core.truth import Truth, balancing_weights, class_sizes, unit_counts
from softbow.report.outcome import ArmOutcome, GroupOutcome
from softbow.report.scores import SCORES, mean

Z = 1.96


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
    for _, test, predictions in arm.predicted():
        counts[test] += 1
        right[test] += predictions.right
    tested = np.flatnonzero(counts)
    truth, units = dataset.truth[tested], dataset.units(tested)
    sizes, weights = class_sizes(truth), item_weights(truth, metric)
    is_balanced = metric == "balanced_accuracy"
    chance = 1 / np.count_nonzero(sizes) if is_balanced else sizes.max() / len(tested)
    if metric == "auroc":  # Hanley and McNeil (1982), as Newcombe (2006) made it symmetric.
        others, own = unit_counts(truth, units)
        spread = (1 - value) / (2 - value) + value / (1 + value)
        count = others * own / (1 + ((others + own) / 2 - 1) * spread)
        return Headline(metric, value, *wilson(value, count), 0.5)
    if metric == "map":
        assert arm.map_deviations is not None
        chance = np.mean(sizes[sizes > 0]) / len(tested)
        variance = float(np.nanvar(arm.map_deviations, ddof=1))
    else:
        residuals = np.bincount(units, weights * (right[tested] / counts[tested] - value))
        variance = float(residuals @ residuals) * len(residuals) / max(len(residuals) - 1, 1)
    # With every answer right, nothing shows that a group is worth more than one item.
    least, most = (1 / np.sum(w**2) for w in (np.bincount(units, weights), weights))
    informed = variance > 1e-12 and 0 < value < 1 and units.max() > 0
    count = min(value * (1 - value) / variance, most) if informed else least
    count *= (Z / _t_quantile(units.max())) ** 2 if informed else 1
    return Headline(metric, value, *wilson(value, count), float(chance))


def wilson(value: float, count: float) -> tuple[float, float]:
    """Return the 95% interval of a share of so many independent items."""
    center = value + Z**2 / (2 * count)
    reach = Z * np.sqrt(value * (1 - value) / count + (Z / count) ** 2 / 4)
    low, high = np.clip(np.array([center - reach, center + reach]) / (1 + Z**2 / count), 0, 1)
    return float(low), float(high)


def group_headline(groups: GroupOutcome) -> str:
    """Say how the groups scored."""
    truth = groups.classes[:, None] == np.unique(groups.classes)
    weights = item_weights(truth, "balanced_accuracy")
    value = float(weights @ (groups.labels == groups.classes))
    low, high = wilson(min(value, 1), 1 / float(weights @ weights))
    score = Headline("balanced_accuracy", value, low, high, 1 / truth.shape[1])
    return f"{score} on {counted(len(groups.names), 'group')}."


def without_leaks(arm: ArmOutcome) -> str:
    """Give the score without the test items that have a copy on the other side, if any do."""
    if arm.without_leaks is None:
        return ""
    value, count = arm.without_leaks
    if np.isnan(value):
        return "Every test item has a copy among the training items, so the score says little."
    items = counted(count, "test item")
    return f"Without the {items} with a copy in training: {100 * value:.1f}%."


def _t_quantile(freedom: int) -> float:
    """Approximate the 97.5% point of Student's t, by its series in 1 / freedom."""
    return Z + 2.372 / freedom + 2.823 / freedom**2 + 2.556 / freedom**3


def item_weights(truth: Truth, metric: str) -> FloatArray:
    """Give each item its share in an accuracy."""
    weights = balancing_weights(truth) if metric == "balanced_accuracy" else np.ones(truth.shape[0])
    return weights / weights.sum()
