"""The k nearest words: a shortlist from matrix products, ranked again by exact distance."""

from typing import NamedTuple

import numpy as np
from numpy import float32, int32

from softbow.arrays import BoolArray, FloatArray, IntArray
from softbow.codebooks import vnni
from softbow.jit import kernel

FLOAT_ROWS = 256
LONGEST_NETWORK = 64
"""Longer shortlists are cheaper to find by partitioning than by passing along slots."""


class Neighbors(NamedTuple):
    words: IntArray
    """(n, k), nearest first."""
    distances: FloatArray
    """(n, k), squared."""


def by_floats(values: FloatArray, words: FloatArray, energies: FloatArray, k: int) -> Neighbors:
    """Search with float32 products. `energies` are the words' squared norms."""
    length = min(k + 1, len(words))
    candidates = np.empty((len(values), length), int32)
    for first in range(0, len(values), FLOAT_ROWS):
        rows = slice(first, first + FLOAT_ROWS)
        if length <= LONGEST_NETWORK and len(values) >= vnni.LANES:
            candidates[rows] = _least_in_columns(words @ values[rows].T, energies, length).T
        else:
            scores = energies - 2 * (values[rows] @ words.T)
            candidates[rows] = np.argpartition(scores, length - 1, axis=1)[:, :length]
    return Neighbors(*_rank(values, words, candidates, np.zeros(candidates.shape, float32), k)[:2])


def by_integers(
    values: FloatArray, words: FloatArray, packed: vnni.PackedWords, k: int
) -> Neighbors:
    """Search with 8-bit products, and with floats wherever those leave a doubt."""
    candidates, bounds = vnni.shortlist(values, packed, shortlist_length(k))
    found, distances, sure = _rank(values, words, candidates, bounds, k)
    if not sure.all():
        doubts = np.flatnonzero(~sure)
        energies = packed.energies[: len(words)]
        found[doubts], distances[doubts] = by_floats(values[doubts], words, energies, k)
    return Neighbors(found, distances)


def shortlist_length(k: int) -> int:
    return k + 2 + k // 3


@kernel
def _least_in_columns(products: FloatArray, energies: FloatArray, length: int) -> IntArray:
    # Descriptors run along the inner loop, so that it has no branch and vectorizes.
    count = products.shape[1]
    least, chosen = np.full((length, count), np.inf, float32), np.zeros((length, count), int32)
    passed, passed_word = np.empty(count, float32), np.empty(count, int32)
    for word in range(len(products)):
        for i in range(count):
            passed[i] = energies[word] - float32(2) * products[word, i]
            passed_word[i] = word
        for slot in range(length):
            for i in range(count):
                new, old = passed[i], least[slot, i]
                new_word, old_word = passed_word[i], chosen[slot, i]
                least[slot, i] = new if new < old else old
                passed[i] = old if new < old else new
                chosen[slot, i] = new_word if new < old else old_word
                passed_word[i] = old_word if new < old else new_word
    return chosen


@kernel
def _rank(
    values: FloatArray, words: FloatArray, candidates: IntArray, bounds: FloatArray, k: int
) -> tuple[IntArray, FloatArray, BoolArray]:
    # A row is sure once a bound shows that no later word can be among its k nearest.
    found = np.zeros((len(values), k), int32)
    distances = np.full((len(values), k), np.inf, float32)
    sure = np.zeros(len(values), np.bool_)
    for row in range(len(values)):
        for slot in range(candidates.shape[1]):
            if bounds[row, slot] > distances[row, k - 1]:
                sure[row] = True
                break
            word, distance = np.uint64(candidates[row, slot]), float32(0)
            for i in range(values.shape[1]):
                difference = values[row, i] - words[word, i]
                distance += difference * difference
            place = min(slot, k)
            while place > 0 and (distance, np.int64(word)) < (
                distances[row, place - 1],
                np.int64(found[row, place - 1]),
            ):
                if place < k:
                    found[row, place] = found[row, place - 1]
                    distances[row, place] = distances[row, place - 1]
                place -= 1
            if place < k:
                found[row, place], distances[row, place] = word, distance
    return found, distances, sure
