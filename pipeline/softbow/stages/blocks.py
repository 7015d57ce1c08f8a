"""Cutting items into blocks, in a way that depends on nothing but the items."""

from collections.abc import Sequence

import numpy as np

from softbow.core.arrays import FloatArray
from softbow.core.seeds import hashes


def cut(names: Sequence[str], weights: FloatArray | Sequence[float]) -> list[range]:
    """Cut runs of items whose weights add up to about 1, and to between 0.75 and 1.5.

    An item's name decides whether a block may end with it, so after an added or removed item the
    cuts soon fall where they fell before, and the blocks beyond are found in the store.
    """
    chances = (hashes(names, "cut") / 2**64).tolist()
    blocks, first, total = [], 0, 0.0
    for index, weight in enumerate(np.asarray(weights, float).tolist()):
        total += weight
        if total >= 1.5 or (total >= 0.75 and chances[index] < 4 * weight):
            blocks.append(range(first, index + 1))
            first, total = index + 1, 0.0
    return [*blocks, range(first, len(names))] if first < len(names) else blocks
