"""The k nearest words: a shortlist from fast products, ranked again by exact distance.

A descriptor whose shortlist leaves a doubt goes on to the next finer arithmetic: from bytes to
float32 to float64. Data that rounds badly is therefore slower, and no less right.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy import float32, int32

from softbow.core.arrays import BoolArray, FloatArray, IntArray
from softbow.core.jit import jit
from softbow.core.vector_math import use_widest_vectors
from softbow.neighbors import packing, scan
from softbow.neighbors.scan import TILE_ROWS

LONGEST_SHORTLIST = 200
"""Longer ones are cheaper to find by partitioning than by passing along slots."""
FEWEST_ROUNDED_WORDS = 128
"""With fewer, rounding a descriptor costs more than it saves."""
FEW_DOUBTS = 12
"""So many descriptors are compared with every word sooner than one more tile is scanned."""


class Neighbors(NamedTuple):
    words: IntArray
    """(n, k), nearest first."""
    distances: FloatArray
    """(n, k), squared."""


def arithmetics(words: FloatArray, k: int, *, exact: bool) -> list[type]:
    """The types of running sums to search with, coarsest first."""
    count, dimensions = words.shape
    if shortlist_length(k, int32) > min(count, LONGEST_SHORTLIST) or count > packing.MAX_WORDS:
        return []
    suited = count >= FEWEST_ROUNDED_WORDS and dimensions <= packing.MAX_BYTE_DIMENSIONS
    integers = scan.integer_sums()
    return [integers, float32] if integers and suited and not exact else [float32]


def shortlist_length(k: int, sums: type) -> int:
    return k + 2 if sums is float32 else k + 3 + 2 * k // 3


def search(
    values: FloatArray,
    words: FloatArray,
    k: int,
    sums: Sequence[type],
    packed: Callable[[type], packing.PackedWords],
    *,
    thorough: bool = False,
) -> Neighbors:
    """`packed` gives the words for one of the types in `sums`.

    Ranking stops at the first word that is unlikely to be nearer. If `thorough`, only the last
    of a shortlist can stop it, and fewer near ties fall the wrong way.
    """
    if not sums:
        return _by_partition(values, words, k)
    length = shortlist_length(k, sums[0])
    shortlists = packed(sums[0]).shortlists(values, length)
    nearest, distances, doubts = _ranked(
        values, words, shortlists, k, length - 1 if thorough else k
    )
    if 0 < len(doubts) <= FEW_DOUBTS:
        every_word = packed(sums[0]).every_word
        nearest[doubts], distances[doubts], _ = _ranked(values[doubts], words, every_word, k, k)
    elif len(doubts):
        nearest[doubts], distances[doubts] = search(values[doubts], words, k, sums[1:], packed)
    return Neighbors(nearest, distances)


def _ranked(
    values: FloatArray, words: FloatArray, shortlists: packing.Shortlists, k: int, fewest: int
) -> tuple[IntArray, FloatArray, IntArray]:
    nearest, distances = np.empty((len(values), k), int32), np.empty((len(values), k), float32)
    doubts = _rank(values, words, *shortlists, fewest, nearest, distances)
    return nearest, distances, doubts.nonzero()[0]


def _by_partition(values: FloatArray, words: FloatArray, k: int) -> Neighbors:
    values, words = values.astype(float), words.astype(float)
    scores = np.einsum("ij,ij->i", words, words) - 2 * values @ words.T
    nearest = np.sort(np.argpartition(scores, k - 1, axis=1)[:, :k], axis=1)
    scores = np.take_along_axis(scores, nearest, axis=1)
    order = np.argsort(scores, axis=1, kind="stable")
    distances = np.take_along_axis(scores, order, 1) + np.sum(values**2, axis=1, keepdims=True)
    nearest = np.take_along_axis(nearest, order, axis=1)
    return Neighbors(nearest.astype(int32), distances.clip(0).astype(float32))


@jit
def _rank(
    values: FloatArray,
    words: FloatArray,
    keys: IntArray,
    mask: int32,
    margins: FloatArray,
    fewest: int,
    nearest: IntArray,
    distances: FloatArray,
) -> BoolArray:
    """Fill in `nearest` and `distances` from at least the `fewest` first words of each list.

    Return the rows where a word off the list may be nearer.
    """
    use_widest_vectors()
    k = nearest.shape[1]
    doubts, least = np.empty(len(values), np.bool_), np.empty(k, np.int64)
    for row in range(len(values)):
        # A distance's bits above a word's index sort both at once, without a branch.
        for place in range(k):
            least[place] = 0x7F800000 << 32
        tile, lane = row // TILE_ROWS, row % TILE_ROWS
        doubts[row] = True
        for slot in range(keys.shape[1]):
            key = keys[tile, slot, lane]
            bound = int32(key & ~mask).view(float32) - margins[row]
            if slot >= fewest and bound > int32(least[k - 1] >> 32).view(float32):
                doubts[row] = False
                break
            word, distance = np.uint64(min(key & mask, len(words) - 1)), float32(0)
            for i in range(values.shape[1]):
                difference = values[row, i] - words[word, i]
                distance += difference * difference
            passed = np.int64(float32(distance).view(int32)) << 32 | np.int64(word)
            for place in range(k):
                least[place], passed = min(least[place], passed), max(least[place], passed)
        for place in range(k):
            nearest[row, place] = least[place] & 0xFFFFFFFF
            distances[row, place] = int32(least[place] >> 32).view(float32)
    return doubts
