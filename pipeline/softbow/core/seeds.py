"""Random streams and orders that depend only on a seed and on names."""

from collections.abc import Iterable
from itertools import repeat

import numpy as np
from xxhash import xxh3_64_intdigest

from softbow.core.arrays import IntArray


def hashes(names: Iterable[str], *salt: object) -> IntArray:
    """Give each name a 64-bit number that no other name has a say in."""
    prefix = "".join(f"{part}\0" for part in salt)
    salted = map(prefix.__add__, names)
    encoded = map(str.encode, salted, repeat("utf-8"), repeat("surrogateescape"))
    return np.fromiter(map(xxh3_64_intdigest, encoded), np.uint64)


def ranking(names: Iterable[str], *salt: object) -> IntArray:
    """Shuffle the indices of `names`. Adding or removing a name keeps the others in order."""
    return order_of(hashes(names, *salt))


def order_of(numbers: IntArray) -> IntArray:
    """Sort stably. Hashes are seldom equal, so the faster sort nearly always does."""
    order = np.argsort(numbers)
    return order if np.diff(numbers[order]).all() else np.argsort(numbers, kind="stable")


def stream(*salt: object) -> np.random.Generator:
    """Start the random stream that belongs to a seed and a purpose."""
    return np.random.default_rng(int(hashes([""], *salt)[0]))
