"""From decision values to probabilities, and to flags for the items that a person should see."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from softbow.core.arrays import Array, BoolArray, FloatArray, IntArray
from softbow.core.truth import balancing_weights

SURE = 0.7
"""A label that is less likely than this is uncertain."""
ENOUGH_VALUES, ENOUGH_ITEMS = 200_000, 2000
"""A calibration is fitted to a sample with about this many of both, where there are more."""


class Calibration(NamedTuple):
    """softmax(scale d) for one label an item, and sigmoid(scale d + shift) for several."""

    multilabel: bool
    scale: float
    shift: float
    least_familiar: float | None = None
    """In a model of release 0.2.0, an item whose top decision value is lower is unfamiliar."""
    most: float = 1.0
    """The highest probability that the number of held-out items can vouch for."""
    is_balanced: bool = False
    """Whether it assumes equally frequent classes, and not the shares of the training items."""

    def probabilities(self, decisions: FloatArray) -> FloatArray:
        """Turn (items, classes) decision values into probabilities of the same shape."""
        logits = self.scale * decisions.astype(float) + self.shift
        if self.multilabel:
            return np.clip(0.5 + 0.5 * np.tanh(logits / 2), 1 - self.most, self.most)
        odds, chance = np.exp(logits - logits.max(axis=1, keepdims=True)), 1 / logits.shape[1]
        odds /= (total := odds.sum(axis=1, keepdims=True))
        # A row that is too sure is drawn toward chance, which keeps its order.
        if (sure := 1 / total[:, 0] > self.most).any():
            lead = 1 / total[sure] - chance
            odds[sure] = chance + (odds[sure] - chance) * (self.most - chance) / lead
        return odds

    def confidences(self, decisions: FloatArray) -> FloatArray:
        """Give each item the probability of its label, or else of its least sure yes or no."""
        chances = self.probabilities(decisions)
        if self.multilabel:
            return np.maximum(chances, 1 - chances).min(axis=1)
        return chances.max(axis=1)

    def flags(self, decisions: FloatArray, labels: IntArray) -> Array:
        """Call each item, which is given these labels, "unfamiliar", "uncertain" or ""."""
        least = -np.inf if self.least_familiar is None else self.least_familiar
        is_unsure = (self.confidences(decisions) < SURE) | (labels != decisions.argmax(axis=1))
        return np.select(
            [decisions.max(axis=1) < least, is_unsure], ["unfamiliar", "uncertain"], ""
        )


def sample_step(items: int, classes: int) -> int:
    """Return n such that every nth of these held-out items is enough to calibrate on."""
    return min(items * classes // ENOUGH_VALUES, items // ENOUGH_ITEMS) + 1


def calibrate(
    decisions: FloatArray, truth: BoolArray, *, multilabel: bool, balanced: bool = False
) -> Calibration:
    """Fit a temperature (Guo et al., 2017), or for several labels a sigmoid (Platt, 1999).

    Both arrays are (items, classes). As in Platt's method, targets stay one item's worth short of
    0 and 1, so that a few items that are all right do not lead to certainty. Nor does a new item
    get more than (n + 1) / (n + 2), however far it lies beyond the n that were held out.
    """
    values = decisions.astype(float)
    unit = float(values.std()) or 1.0
    if multilabel:
        targets = np.where(truth, 1 - 1 / (truth.sum() + 2), 1 / ((~truth).sum() + 2))
    else:
        targets = (truth * len(truth) + 2 / truth.shape[1]) / (len(truth) + 2)

    balanced = balanced and not multilabel
    weights = balancing_weights(truth)[:, None] if balanced else 1

    def excess(scale: float, shift: float) -> FloatArray:
        unbounded = Calibration(multilabel, scale, shift)
        return weights * (unbounded.probabilities(values) - targets)

    def best_shift(scale: float) -> float:
        reach = 20 + scale * float(np.abs(values).max())
        return _root(lambda shift: excess(scale, shift).sum(), -reach, reach) if multilabel else 0.0

    def slope(log_scale: float) -> float:
        scale = np.exp(log_scale) / unit
        return float(np.vdot(excess(scale, best_shift(scale)), values))

    # The cross-entropy is convex, so its slopes rise through zero at most once.
    scale = float(np.exp(_root(slope, -7, 7)) / unit)
    return Calibration(
        multilabel, scale, best_shift(scale), None, 1 - 1 / (len(values) + 2), balanced
    )


def _root(rising: Callable[[float], float], low: float, high: float) -> float:
    """Bisect. It ends at a bound if there is no root, and spares `train` importing an optimizer."""
    while high - low > 1e-3:
        middle = (low + high) / 2
        low, high = (middle, high) if rising(middle) < 0 else (low, middle)
    return (low + high) / 2
