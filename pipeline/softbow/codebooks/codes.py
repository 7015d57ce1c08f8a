"""The codes of a run of descriptors, and the sums that are taken over them."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy import float32

from softbow.arrays import FloatArray, IntArray
from softbow.jit import kernel
from softbow.vector_math import use_widest_vectors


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
        """Count each descriptor in each of its (n, levels) `cells`, or else in the first."""
        cells = np.zeros((len(values), 1), np.int32) if cells is None else cells
        _add_moments(*codes, values, words, cells, self.mass, self.first, self.second)

    def merged(self, cells: IntArray) -> Self:
        """Add each of these cells into its (cells, levels) larger ones."""
        if cells.shape[1] == 1:
            return self
        members = np.zeros((cells.max() + 1, len(cells)), float32)
        members[cells, np.arange(len(cells))[:, None]] = 1
        second = None if self.second is None else np.tensordot(members, self.second, 1)
        return type(self)(members @ self.mass, np.tensordot(members, self.first, 1), second)


@kernel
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


@kernel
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
            weight = weights[entry]
            for level in range(cells.shape[1]):
                cell = cells[row, level]
                mass[cell, word] += weight
                for i in range(values.shape[1]):
                    residual = values[row, i] - words[word, i]
                    first[cell, word, i] += weight * residual
                    if second is not None:
                        second[cell, word, i] += weight * residual * residual
