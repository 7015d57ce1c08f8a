"""Random streams and orders that depend only on a seed and on names."""

from collections.abc import Iterable

import numpy as np
from xxhash import xxh3_64_intdigest

from softbow.core.arrays import IntArray


def hashes(names: Iterable[str], *salt: object) -> IntArray:
    """Give each name a 64-bit number that no other name has a say in."""
    prefix = "".join(f"{part}\0" for part in salt)
    encoded = ((prefix + name).encode(errors="surrogateescape") for name in names)
    return np.fromiter(map(xxh3_64_intdigest, encoded), np.uint64)


def ranking(names: Iterable[str], *salt: object) -> IntArray:
    """Shuffle the indices of `names`. Adding or removing a name keeps the others in order."""
    return np.argsort(hashes(names, *salt), kind="stable")


def stream(*salt: object) -> np.random.Generator:
    """Start the random stream that belongs to a seed and a purpose."""
    return np.random.default_rng(int(hashes([""], *salt)[0]))
