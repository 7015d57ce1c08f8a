"""Dealing items to folds, evenly by class and with each group whole."""

from collections.abc import Sequence

import numpy as np

from softbow.core.arrays import IntArray
from softbow.core.items import Item
from softbow.core.truth import Truth


def unit_names(items: Sequence[Item]) -> list[str]:
    """Name what each item moves with: its group, or else itself."""
    return [item.loose_name if item.group is None else f"\0{item.group}" for item in items]


def places(strata: IntArray, order: IntArray) -> IntArray:
    """Count, for each element, the elements of its stratum that come before it in `order`."""
    small = strata[order].astype(np.min_scalar_type(strata.max(initial=0)))  # They sort by radix.
    order = order[np.argsort(small, kind="stable")]
    counts = np.bincount(strata)
    result = np.empty(len(order), np.intp)
    result[order] = np.arange(len(order)) - np.repeat(np.cumsum(counts) - counts, counts)
    return result


def fold_numbers(unit_hashes: IntArray, truth: Truth, folds: int) -> IntArray:
    """Give each item a fold, from the hashes of `unit_names`. Only few groups leave one empty.

    A group, or an item with several labels, counts toward its rarest class. Each class is ranked
    by hash and cut into runs, so losing an item brings at most one other into any fold.
    """
    keys, unit_of = np.unique(unit_hashes, return_inverse=True)
    width = truth.shape[1] + 1  # The last stratum is for units with no class.
    rows, columns = truth.nonzero()
    pairs = np.sort(unit_of[rows] * width + columns)
    units, classes = np.divmod(pairs[np.diff(pairs, prepend=-1) > 0], width)

    # A unit's stratum is its rarest class, and of equally rare ones the first.
    rarities = np.full(len(keys), np.iinfo(np.int64).max // width * width - 1)
    np.minimum.at(rarities, units, np.bincount(classes)[classes] * width + classes)
    strata = rarities % width

    counts = np.bincount(strata, minlength=width)
    runs = np.minimum(counts, folds)
    start = np.cumsum(runs) - runs  # A small class starts where the one before it stopped.
    place = places(strata, np.arange(len(keys)))
    length, longer = np.divmod(counts[strata], runs[strata])  # The first runs take the remainder.
    run = np.maximum(place // (length + 1), (place - longer) // length)
    return ((start[strata] + run) % folds)[unit_of]
