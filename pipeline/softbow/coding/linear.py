"""Codings that reconstruct a descriptor by least squares: LLC and sparse coding."""

from typing import ClassVar, Literal

import numpy as np
from numpy import float32
from pydantic import Field, PositiveFloat

from softbow.codebooks.codebook import Query
from softbow.codebooks.codes import Codes
from softbow.codebooks.lasso import sparse_codes
from softbow.coding.base import Coding, Neighbors, Searching
from softbow.core.arrays import FloatArray, IntArray
from softbow.core.jit import jit


class LocalityConstrained(Searching):
    """Locality-constrained linear coding (LLC). Weights sum to 1 and may be negative."""

    kind: Literal["llc"] = "llc"
    neighbors: Neighbors = Field(
        5, description="Fit this many nearest words. `all` solves Liu eq. 4, far more slowly."
    )
    penalty: PositiveFloat = Field(
        1e-4,
        alias="lambda",
        description="With `all`, the weight of eq. 4's locality term. "
        "Otherwise a ridge, as a share of the trace of the local covariance.",
    )
    sigma: PositiveFloat = Field(
        0.15, description="With `all`, the distance over which a word's penalty grows e-fold."
    )

    signed: ClassVar[bool] = True

    def unused_keys(self) -> dict[str, str]:
        return {} if self.neighbors == "all" else {"sigma": f"neighbors: {self.neighbors}"}

    def encode(self, query: Query) -> Codes:
        book = query.codebook
        if self.neighbors == "all":
            sigma, penalty = self.sigma / book.scale, self.penalty / book.scale**2
            codes = [_every_word(row, book.framed, sigma, penalty) for row in query.framed]
            return Codes.of(np.array(codes, float32))
        words = query.nearest(self.neighbors, exact=self.exact).words
        return Codes.of(_nearest_words(query.framed, book.framed, words, self.penalty), words)


def _every_word(value: FloatArray, words: FloatArray, sigma: float, penalty: float) -> FloatArray:
    """Eq. 4. With Z = words - x, u is in proportion to (Z Z' + lambda D^2)^-1 1.

    The Woodbury identity turns that system over the words into one over the dimensions.
    (lambda D^2)^-1 is kept as level * ease, with ease at most 1, so that it cannot underflow.
    """
    offsets = words.astype(np.float64) - value
    distances = np.linalg.norm(offsets, axis=1)
    ease = np.exp(-2 * (distances - distances.min()) / sigma)
    level = min(np.exp(-2 * distances.min() / sigma) / penalty, 1e10)
    weighted = offsets * np.sqrt(level * ease)[:, None]
    system = np.eye(len(value)) + weighted.T @ weighted
    code = ease * (1 - level * (offsets @ np.linalg.solve(system, ease @ offsets)))
    return code / code.sum()


@jit
def _nearest_words(
    values: FloatArray, words: FloatArray, nearest: IntArray, ridge: float
) -> FloatArray:
    # All descriptors' small systems are eliminated side by side, along the last axis.
    count, k = nearest.shape
    systems, codes = np.empty((k, k, count)), np.ones((k, count))
    offsets = np.empty((k, values.shape[1]), float32)
    for row in range(count):
        trace = 1e-30
        for a in range(k):
            word = np.uint64(nearest[row, a])
            for i in range(values.shape[1]):
                offsets[a, i] = words[word, i] - values[row, i]
            for b in range(a + 1):
                product = float32(0)
                for i in range(values.shape[1]):
                    product += offsets[a, i] * offsets[b, i]
                systems[a, b, row] = systems[b, a, row] = product
            trace += systems[a, a, row]
        for a in range(k):
            systems[a, a, row] += ridge * trace
    for pivot in range(k):
        for a in range(k):
            if a != pivot:
                factors = systems[a, pivot] / systems[pivot, pivot]
                for b in range(pivot + 1, k):
                    for row in range(count):
                        systems[a, b, row] -= factors[row] * systems[pivot, b, row]
                for row in range(count):
                    codes[a, row] -= factors[row] * codes[pivot, row]
    out = np.empty((count, k), float32)
    for row in range(count):
        total = 0.0
        for a in range(k):
            codes[a, row] /= systems[a, a, row]
            total += codes[a, row]
        for a in range(k):
            out[row, a] = codes[a, row] / total
    return out


class Sparse(Coding):
    """Sparse coding (Liu eq. 3): least squares with an L1 penalty."""

    kind: Literal["sparse"] = "sparse"
    penalty: PositiveFloat = Field(
        0.3, alias="lambda", description="The weight of the L1 term. The other term has no 1/2."
    )
    local: bool = Field(
        False,
        description="Local Coordinate Coding: weight each word's penalty by its squared distance.",
    )

    signed: ClassVar[bool] = True

    def encode(self, query: Query) -> Codes:
        return sparse_codes(query, self.penalty, local=self.local)
