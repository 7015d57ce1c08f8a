"""Learned words, and what codings ask about the descriptors that are compared with them."""

from collections.abc import Callable, Hashable, Iterator
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
from numpy import float32

from softbow.codebooks.mixture import Mixture
from softbow.core.arrays import FloatArray
from softbow.core.jit import jit
from softbow.core.learning import State
from softbow.core.vector_math import larger, smaller
from softbow.neighbors import nearest
from softbow.neighbors.packing import PackedWords

QUERY_ROWS = 1280
"""Descriptors are coded this many at a time, which bounds every (n, words) array."""
FARTHEST = 1e15

Answer = TypeVar("Answer")


class Memo:
    """Keeps answers for as long as the object lives."""

    def __init__(self) -> None:
        self._answers: dict[Hashable, Any] = {}

    def once(self, question: Hashable, compute: Callable[[], Answer]) -> Answer:
        if question not in self._answers:
            self._answers[question] = compute()
        return self._answers[question]


class Codebook(Memo):
    """Words (size, d), with `variances` and `priors` in the state if they are a mixture's means.

    Distances are measured in a frame where the words are centered and their largest coordinate
    is near 1. Descriptors of any offset and scale then get the same float32 precision.
    """

    def __init__(self, state: State) -> None:
        super().__init__()
        self.state = state
        self.words: FloatArray = np.require(state["words"], float32, ["C", "W"])
        self.center = self.words.mean(axis=0, dtype=np.float64).astype(float32)
        reach = float(np.abs(self.words - self.center).max())
        self.scale = float(2 ** np.ceil(np.log2(max(reach, 1e-36)))) if reach else 1.0
        self.framed = self.frame(self.words)

    def __len__(self) -> int:
        return len(self.words)

    def frame(self, values: FloatArray) -> FloatArray:
        values = np.require(values, float32, ["C", "W"])
        return _framed(values, self.center, float32(1 / self.scale))

    @cached_property
    def energies(self) -> FloatArray:
        return np.einsum("ij,ij->i", self.framed, self.framed)

    def packed(self, sums: type) -> PackedWords:
        return self.once(("packed", sums), lambda: PackedWords(self.framed, sums))

    def mixture(self, floor: float = 0.0) -> Mixture:
        """The mixture in the codebook's frame, with no deviation below `floor`."""

        def build() -> Mixture:
            deviations = np.maximum(np.sqrt(self.state["variances"], dtype=float), floor)
            deviations = np.minimum(deviations / self.scale, FARTHEST)
            return Mixture(self.framed, deviations**2, self.state["priors"])

        return self.once(("mixture", floor), build)

    def queries(self, values: FloatArray) -> Iterator["Query"]:
        for rows in runs(len(values)):
            yield Query(self, values[rows])


def runs(count: int) -> list[slice]:
    """Cut `count` descriptors into the fewest equal runs that fit a query."""
    length = -(-count // -(-count // QUERY_ROWS)) if count else 1
    return [slice(first, first + length) for first in range(0, count, length)]


class Query(Memo):
    """A run of descriptors beside a codebook. Codings that ask the same share the answer."""

    def __init__(self, codebook: Codebook, values: FloatArray) -> None:
        super().__init__()
        self.codebook = codebook
        self.values = values
        self.framed = codebook.frame(values)

    def __len__(self) -> int:
        return len(self.values)

    def nearest(self, k: int, *, exact: bool = False, thorough: bool = False) -> nearest.Neighbors:
        """The k nearest words, with squared distances in the codebook's frame."""
        book, k = self.codebook, min(k, len(self.codebook))

        def search() -> nearest.Neighbors:
            sums = nearest.arithmetics(book.framed, k, exact=exact)
            return nearest.search(self.framed, book.framed, k, sums, book.packed, thorough=thorough)

        return self.once(("nearest", k, exact, thorough), search)

    @cached_property
    def closeness(self) -> FloatArray:
        """(n, words): |x|^2 - |x - word|^2 in the codebook's frame, from one matrix product."""
        book = self.codebook
        terms = book.once("terms", lambda: np.vstack([2 * book.framed.T, -book.energies]))
        return np.column_stack([self.framed, np.ones(len(self), float32)]) @ terms

    def distances(self) -> FloatArray:
        """(n, words) squared distances in the codebook's frame."""
        energies = np.einsum("ij,ij->i", self.framed, self.framed)
        return np.maximum(energies[:, None] - self.closeness, 0)


@jit
def _framed(values: FloatArray, center: FloatArray, gain: float32) -> FloatArray:
    # The limit keeps squares finite.
    out, limit = np.empty(values.shape, float32), float32(FARTHEST)
    for row in range(len(values)):
        for i in range(len(center)):
            out[row, i] = larger(smaller((values[row, i] - center[i]) * gain, limit), -limit)
    return out
