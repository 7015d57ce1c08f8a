"""Kernels between signatures.

Each starts from a pairwise sum over dimensions, so that tiles and the parts of a signature can be
computed apart and added.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy import float32

from softbow.core.arrays import FloatArray, mirrored
from softbow.core.errors import InputError
from softbow.core.jit import jit
from softbow.core.vector_math import larger, smaller, use_widest_vectors

KernelName = Literal["linear", "chi2", "intersection"]
SPAN = 2048
ROWS = 32


@dataclass(frozen=True)
class Kernel:
    """A kernel, as a function of `sums`: from (n, d) and (m, d) signatures to (n, m)."""

    sums: Callable[[FloatArray, FloatArray], FloatArray]
    terms: Callable[[FloatArray, FloatArray], FloatArray]
    """What each of one signature's d values adds to its sums with m others, (m, d)."""
    needs_histograms: bool = False
    exponential: bool = False
    version: int = 1
    """Raise it when a change alters the values, so that stored ones are not reused."""

    def width(self, training_sums: FloatArray) -> float:
        """The mean distance between different training items. 1 where it has no use."""
        if not self.exponential:
            return 1.0
        pairs = max(len(training_sums) * (len(training_sums) - 1), 1)
        return float(training_sums.sum(dtype=np.float64) / pairs) or 1.0

    def finish(self, sums: FloatArray, width: float) -> FloatArray:
        """Turn sums into kernel values, in place."""
        if self.exponential:
            np.exp(np.divide(sums, float32(-width), out=sums), out=sums)
        return sums

    def relevance(
        self, signature: FloatArray, vectors: FloatArray, dual: FloatArray, width: float
    ) -> FloatArray:
        """Divide kernel(signature, vectors) @ dual among the signature's values, (d,).

        Through the exponential, that holds only to first order.
        """
        if self.exponential:
            dual = dual * self.finish(self.sums(signature[None], vectors), width)[0] / -width
        runs = (slice(first, first + ROWS) for first in range(0, len(vectors), ROWS))
        return np.sum([dual[rows] @ self.terms(signature, vectors[rows]) for rows in runs], axis=0)


def chi2_terms(x: FloatArray, y: FloatArray) -> FloatArray:
    """x times the derivative in x of (x - y)^2 / (x + y)."""
    return x * (1 - np.square(2 * y / np.maximum(x + y, float32(1e-30))))


def dot_products(left: FloatArray, right: FloatArray) -> FloatArray:
    return left @ right.T


def chi2_distances(left: FloatArray, right: FloatArray) -> FloatArray:
    """sum (x - y)^2 / (x + y)."""
    return _pairwise(left, right, chi2=True)


def intersections(left: FloatArray, right: FloatArray) -> FloatArray:
    """sum min(x, y)."""
    return _pairwise(left, right, chi2=False)


def _pairwise(left: FloatArray, right: FloatArray, *, chi2: bool) -> FloatArray:
    if min(left.min(initial=0), right.min(initial=0)) < 0:
        raise InputError("The kernel needs histograms, but signatures are negative. Use linear.")
    symmetric = left is right
    left, right = (np.require(side, float32, ["C", "W"]) for side in (left, right))
    sums = _pairwise_sums(left, right, chi2, symmetric)
    return mirrored(sums) if symmetric else sums


@jit
def _pairwise_sums(left: FloatArray, right: FloatArray, chi2: bool, lower: bool) -> FloatArray:
    # A span of a few rows of `right` stays in the cache while all of `left` passes by.
    use_widest_vectors()
    sums = np.zeros((len(left), len(right)), float32)
    for start in range(0, left.shape[1], SPAN):
        span = range(np.uint64(start), np.uint64(min(start + SPAN, left.shape[1])))
        for first in range(0, len(right), ROWS):
            for i in range(first if lower else 0, len(left)):
                for j in range(first, min(first + ROWS, len(right))):
                    total = float32(0)
                    if chi2:
                        for k in span:
                            x, y = left[i, k], right[j, k]
                            total += (x - y) * (x - y) / larger(x + y, float32(1e-30))
                    else:
                        for k in span:
                            total += smaller(left[i, k], right[j, k])
                    sums[i, j] += total
    return sums


KERNELS: dict[KernelName, Kernel] = {
    "linear": Kernel(dot_products, np.multiply),
    "chi2": Kernel(chi2_distances, chi2_terms, needs_histograms=True, exponential=True),
    "intersection": Kernel(intersections, np.minimum, needs_histograms=True),
}


def versioned(name: KernelName) -> str:
    """Name a kernel for the store's keys and for models. The first version has no number."""
    return name if KERNELS[name].version == 1 else f"{name} {KERNELS[name].version}"
