"""Self-training: unlabelled items join a fit under the labels that it gives them."""

from collections.abc import Callable

import numpy as np

from softbow.classifiers.offsets import HeldOut, balancing_offsets
from softbow.core.arrays import FloatArray, IntArray

SHARES = (0.2, 0.4, 0.6, 0.8)
"""In each round, the surest part of each predicted class that joins."""
MOST_PER_ITEM, MOST_PER_CLASS = 0.05, 0.5
"""The most that one such item counts, and all of a class together. A labelled item counts 1."""

Refit = Callable[[IntArray, IntArray, FloatArray], FloatArray]
"""Fits again with some rows of the unlabelled items, their classes and their weights, and returns
the decisions on all unlabelled items."""


def self_train(decisions: FloatArray, held_out: HeldOut, refit: Refit) -> int:
    """Call `refit` for each round, from the (unlabelled items, classes) decisions of the first fit.

    Return how many items joined the last. The limit on a class's weight keeps a large class, or an
    unknown one that is taken for it, from outweighing the labels. That limit shrinks with the
    held-out accuracy, to nothing at chance.
    """
    offsets, classes = balancing_offsets(held_out), len(held_out.sizes)
    right = (held_out.decisions + offsets).argmax(axis=1) == held_out.classes
    right = right[held_out.can_be_held_out[held_out.classes]]
    accuracy = (right.sum() + 1) / (len(right) + 2)
    if (skill := (accuracy * classes - 1) / (classes - 1)) <= 0:
        return 0
    for share in SHARES:
        balanced = decisions + offsets
        guesses, margins = balanced.argmax(axis=1), np.ptp(np.sort(balanced)[:, -2:], axis=1)
        order = np.lexsort((-margins, guesses))
        ranks = np.arange(len(order)) - guesses[order].searchsorted(guesses[order])
        counts = np.ceil(share * np.bincount(guesses))
        rows = order[ranks < counts[guesses[order]]]
        weights = np.minimum(MOST_PER_ITEM, MOST_PER_CLASS * skill / counts[guesses[rows]])
        decisions = refit(rows, guesses[rows], weights)
    return len(rows)
