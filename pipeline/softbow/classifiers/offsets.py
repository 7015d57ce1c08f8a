"""What is added to each class's decision value, to balance the classes or to reach a recall.

Both kinds of offset are read from held-out decisions: those of fits that did not see the item.
"""

import math
from collections.abc import Mapping, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from softbow.classifiers.data import Labels
from softbow.core.arrays import BoolArray, FloatArray, IntArray
from softbow.core.text import counted
from softbow.core.truth import class_sizes, first_classes, unit_counts

CONFIDENCE = 0.9
"""How likely it is that new items reach a recall that was asked for."""
MOST_WEIGHT = 10
"""In the line through the midpoints, a class weighs as many items as it has, up to this."""


class HeldOut(NamedTuple):
    """Held-out decisions on some training items that have one label each."""

    decisions: FloatArray
    """(items, classes)."""
    classes: IntArray
    units: IntArray
    """A number for each item, which is the same for the items of a group."""
    sizes: IntArray
    """(classes,): how many training items each class has."""
    can_be_held_out: BoolArray
    """(classes,): whether it has two items or groups, so that a fit without one still has it."""

    @classmethod
    def of(cls, decisions: FloatArray, labels: Labels, rows: IntArray) -> "HeldOut":
        """Describe the decisions on these training rows."""
        classes, units = first_classes(labels.training), labels.units()
        sizes = class_sizes(labels.training)
        return cls(
            decisions, classes[rows], units[rows], sizes, unit_counts(labels.training, units) > 1
        )


def balancing_offsets(held_out: HeldOut) -> FloatArray:
    """Move each class's threshold midway between its mean decision on its own items and on others'.

    Few items give a noisy midpoint, so a line is fitted through the midpoints against the logarithm
    of the classes' sizes. Classes of one size therefore get one offset.
    """
    decisions, classes, _, sizes, can_be_held_out = held_out
    counts, means = np.bincount(classes, minlength=len(sizes)), np.zeros((len(sizes),) * 2)
    np.add.at(means, classes, decisions)
    means /= np.maximum(counts, 1)[:, None]
    weights = np.minimum(counts, MOST_WEIGHT) * can_be_held_out
    if not weights.any() or np.count_nonzero(counts) < 2:
        return np.zeros(len(sizes))
    on_others = (means.sum(axis=0) - means.diagonal()) / (np.count_nonzero(counts) - 1)
    midpoints, logs = (means.diagonal() + on_others) / 2, np.log(np.maximum(sizes, 1))
    if len(sizes) == 2 and not weights.all():
        # A fit without a class's only item says nothing of it. So that class gets whatever lies
        # a standard deviation or more below the other's mean.
        own = decisions[classes == weights.argmax(), weights.argmax()]
        return np.where(weights, -1, 1) * (own.mean() - own.std(ddof=len(own) > 1))
    logs -= np.average(logs, weights=weights)
    spread = np.average(logs**2, weights=weights) + 0.02  # Alike sizes say little of the slope.
    return (logs.mean() - logs) * np.average(logs * midpoints, weights=weights) / spread


def recall_offsets(held_out: HeldOut, shares: Mapping[int, float]) -> FloatArray:
    """Give some classes the offsets at which these shares of their new items get their label.

    The threshold is on a class's lead over the best other class. It is a tolerance bound (Wilks,
    1941), and is then lowered halfway to the next held-out false alarm.
    """
    offsets = np.zeros(len(held_out.sizes))
    # Each offset moves the other classes' leads, so all are set as many times as there are classes.
    for _, (label, share) in product(shares, shares.items()):
        decisions = held_out.decisions + offsets
        leads = held_out.decisions[:, label] - np.delete(decisions, label, axis=1).max(axis=1)
        if not (own := held_out.classes == label).any() or not held_out.can_be_held_out[label]:
            continue
        count = len(np.unique(held_out.units[own]))
        misses = allowed_misses(count, share)
        threshold = np.sort(leads[own])[max(misses, 0) * own.sum() // count]
        below = leads[~own & (leads < threshold)].max(initial=-np.inf)
        threshold = (threshold + below) / 2 if np.isfinite(below) else threshold - 1e-4
        offsets[label] = -threshold if misses >= 0 else max(-threshold, 0)
    return offsets


def recall_notes(
    held_out: HeldOut, shares: Mapping[int, float], offsets: FloatArray, classes: Sequence[str]
) -> list[str]:
    """Say which recalls cannot be promised, and why."""
    notes, guesses = [], (held_out.decisions + offsets).argmax(axis=1)
    for label, share in shares.items():
        own, start = held_out.classes == label, f'A recall of {share:g} for "{classes[label]}"'
        count = len(np.unique(held_out.units[own]))
        if allowed_misses(count, share) < 0 or not held_out.can_be_held_out[label]:
            seen = counted(count, "item" if count == own.sum() else "group")
            notes.append(f"{start} cannot be promised from {seen}. It takes {items_needed(share)}.")
        elif np.mean(guesses[own] == label) < share:
            notes.append(f"{start} cannot be had beside the other classes' recalls. Lower one.")
    return notes


def allowed_misses(count: int, share: float) -> int:
    """Count the held-out items that a threshold may miss, and still promise this recall.

    It is -1 if there are too few to promise it even with no miss.
    """
    from scipy.special import bdtr

    return int(np.count_nonzero(bdtr(np.arange(count), count, 1 - share) <= 1 - CONFIDENCE)) - 1


def items_needed(share: float) -> int:
    """Return the fewest items of a class from which this recall can be promised."""
    return math.ceil(math.log(1 - CONFIDENCE) / math.log(share))
