"""The codes of a run of descriptors, and the sums that are taken over them."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy import float32

from softbow.core.arrays import FloatArray, IntArray
from softbow.core.jit import inline, jit
from softbow.core.vector_math import use_widest_vectors

MANY_WORDS = 8
"""With more to a descriptor, its moments are summed faster word by word."""


class Codes(NamedTuple):
    """An (n, words) matrix in compressed rows. A dense one needs no word indices."""

    starts: IntArray
    words: IntArray | None
    weights: FloatArray

    @classmethod
    def of(cls, weights: FloatArray, words: IntArray | None = None) -> Self:
        """Wrap (n, k) weights: of the given (n, k) words, or else of all words."""
        starts = np.arange(0, weights.size + 1, weights.shape[1])
        return cls(starts, None if words is None else words.ravel(), weights.ravel())

    def matrix(self, size: int) -> Any:
        """A scipy CSR matrix, or an array if the codes are dense."""
        if self.words is None:
            return self.weights.reshape(-1, size)
        from scipy.sparse import csr_matrix

        return csr_matrix((self.weights, self.words, self.starts), (len(self.starts) - 1, size))

    def dense(self, size: int) -> FloatArray:
        """The whole (n, size) matrix."""
        return self.matrix(size) if self.words is None else self.matrix(size).toarray()

    def reconstruct(self, words: FloatArray) -> FloatArray:
        """Each descriptor as the sum of its weighted words."""
        if self.words is None:
            return self.matrix(len(words)) @ words
        return _weighted_words(self.starts, self.words, self.weights, words)


@dataclass
class Moments:
    """For each cell and word, sums of q, q (x - word) and, if wanted, q (x - word)^2.

    They are taken about the word, not the origin, so float32 loses nothing to cancellation.
    """

    mass: FloatArray
    first: FloatArray
    second: FloatArray | None

    @classmethod
    def zeros(cls, cells: int, words: FloatArray, *, second: bool) -> Self:
        shape = (cells, *words.shape)
        squares = np.zeros(shape, float32) if second else None
        return cls(np.zeros(shape[:2]), np.zeros(shape, float32), squares)

    def add(
        self, codes: Codes, values: FloatArray, words: FloatArray, cells: IntArray | None = None
    ) -> None:
        """Count each descriptor in its one of (n, 1) `cells`, or else in the first."""
        cells = np.zeros(len(values), np.int32) if cells is None else cells.ravel()
        sums = self.mass, self.first, self.second
        if len(codes.weights) <= MANY_WORDS * len(values):
            _add_moments(*codes, values, words, cells, *sums)
        else:
            ends = np.zeros(self.mass.size + 1, np.int64)
            rows, weights = _by_cell_and_word(*codes, cells, len(words), ends)
            _add_sorted_moments(ends, rows, weights, values, words, *sums)

    def merged(self, cells: IntArray) -> Self:
        """Add each of these cells into its (cells, levels) larger ones."""
        if cells.shape[1] == 1:
            return self
        members = np.zeros((cells.max() + 1, len(cells)), float32)
        members[cells, np.arange(len(cells))[:, None]] = 1
        second = None if self.second is None else np.tensordot(members, self.second, 1)
        return type(self)(members @ self.mass, np.tensordot(members, self.first, 1), second)


@jit
def _weighted_words(
    starts: IntArray, indices: IntArray, weights: FloatArray, words: FloatArray
) -> FloatArray:
    out = np.zeros((len(starts) - 1, words.shape[1]), float32)
    for row in range(len(out)):
        for entry in range(starts[row], starts[row + 1]):
            word, weight = indices[entry], weights[entry]
            for i in range(words.shape[1]):
                out[row, i] += weight * words[word, i]
    return out


@jit
def _add_moments(
    starts: IntArray,
    indices: IntArray | None,
    weights: FloatArray,
    values: FloatArray,
    words: FloatArray,
    cells: IntArray,
    mass: FloatArray,
    first: FloatArray,
    second: FloatArray | None,
) -> None:
    # Descriptors come in order of position, so one cell's sums stay in the cache for a while.
    use_widest_vectors()
    for row in range(len(values)):
        for entry in range(starts[row], starts[row + 1]):
            word = entry - starts[row] if indices is None else indices[entry]
            weight, cell = weights[entry], cells[row]
            mass[cell, word] += weight
            for i in range(values.shape[1]):
                residual = values[row, i] - words[word, i]
                first[cell, word, i] += weight * residual
                if second is not None:
                    second[cell, word, i] += weight * residual * residual


@jit
def _by_cell_and_word(
    starts: IntArray,
    indices: IntArray | None,
    weights: FloatArray,
    cells: IntArray,
    size: int,
    ends: IntArray,
) -> tuple[IntArray, FloatArray]:
    """Counting sort of the entries' rows and weights. `ends`, all 0, gets the end of each group."""
    rows, ordered = np.empty(len(weights), np.int32), np.empty(len(weights), float32)
    for row in range(len(cells)):
        for entry in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
            word = np.int64(entry) - starts[row] if indices is None else indices[entry]
            ends[np.uint64(cells[row] * size + word + 1)] += 1
    for group in range(1, len(ends)):
        ends[group] += ends[group - 1]
    for row in range(len(cells)):
        for entry in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
            word = np.int64(entry) - starts[row] if indices is None else indices[entry]
            at = np.uint64(cells[row] * size + word)
            place = np.uint64(ends[at])
            rows[place], ordered[place] = row, weights[entry]
            ends[at] += 1
    return rows, ordered


@jit
def _add_sorted_moments(
    ends: IntArray,
    rows: IntArray,
    weights: FloatArray,
    values: FloatArray,
    words: FloatArray,
    mass: FloatArray,
    first: FloatArray,
    second: FloatArray | None,
) -> None:
    # Four descriptors go into each load and store of the sums. Those past the end weigh nothing.
    use_widest_vectors()
    start = 0
    for cell in range(len(mass)):
        for word in range(len(words)):
            end = ends[cell * len(words) + word]
            for entry in range(start, end, 4):
                a, p = _entry(rows, weights, entry, end)
                b, q = _entry(rows, weights, entry + 1, end)
                c, r = _entry(rows, weights, entry + 2, end)
                d, s = _entry(rows, weights, entry + 3, end)
                mass[cell, word] += p + q + r + s
                for i in range(values.shape[1]):
                    w, x = values[a, i] - words[word, i], values[b, i] - words[word, i]
                    y, z = values[c, i] - words[word, i], values[d, i] - words[word, i]
                    first[cell, word, i] += p * w + q * x + r * y + s * z
                    if second is not None:
                        second[cell, word, i] += p * w * w + q * x * x + r * y * y + s * z * z
            start = end


@inline
def _entry(rows: IntArray, weights: FloatArray, entry: int, end: int) -> tuple[np.uint64, float32]:
    place = np.uint64(entry if entry < end else end - 1)
    return np.uint64(rows[place]), weights[place] if entry < end else float32(0)
