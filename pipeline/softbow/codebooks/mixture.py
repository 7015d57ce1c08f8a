"""Membership probabilities under a Gaussian mixture (Koniusz and Mikolajczyk, eq. 2)."""

import numpy as np
from numpy import float32

from softbow.codebooks.codes import Codes
from softbow.core.arrays import FloatArray, IntArray
from softbow.core.jit import jit
from softbow.core.vector_math import exp, row_maximum

NEGLIGIBLE = np.log(1e-6)
"""A component this far below the likeliest, in log probability, gets no weight."""
FARTHEST = 1e9


class Mixture:
    """Means (K, d), priors (K,), and variances that are (K, d), or (K, 1) for spheres."""

    def __init__(self, means: FloatArray, variances: FloatArray, priors: FloatArray) -> None:
        variances = np.maximum(variances, 1e-14)
        precisions = np.broadcast_to(1 / variances, means.shape)
        constants = np.log(np.maximum(priors, 1e-30)) + 0.5 * np.sum(
            np.log(precisions) - means**2 * precisions, axis=1
        )
        # log p_k g(x; m_k, s_k) is linear in [x, x^2, 1], so one matrix product gives them all.
        terms = np.column_stack([means * precisions, -0.5 / variances, constants])
        self.terms = np.ascontiguousarray(terms.T, float32)

    def log_joint(self, values: FloatArray) -> FloatArray:
        return _powers(values, len(self.terms)) @ self.terms

    def memberships(self, values: FloatArray) -> Codes:
        return Codes(*likely_components(self.log_joint(values)))


@jit
def _powers(values: FloatArray, width: int) -> FloatArray:
    count, dimensions = values.shape
    out = np.empty((count, width), float32)
    for row in range(count):
        linear, squares, energy = out[row], out[row, dimensions:], float32(0)
        for i in range(dimensions):
            linear[i] = max(min(values[row, i], float32(FARTHEST)), float32(-FARTHEST))
            energy += linear[i] * linear[i]
        squares[0] = energy
        if width == 2 * dimensions + 1:
            for i in range(dimensions):
                squares[i] = linear[i] * linear[i]
        linear[width - 1] = 1
    return out


@jit
def likely_components(scores: FloatArray) -> tuple[IntArray, IntArray, FloatArray]:
    """Turn (n, K) log probabilities into the parts of `Codes`, with rows that sum to 1."""
    # Few components matter to a descriptor. They are listed first, without a branch, so that
    # only they need an exponential.
    count, size = scores.shape
    starts = np.empty(count + 1, np.int64)  # np.zeros takes longer to compile.
    starts[0] = 0
    words, weights = np.empty(count * size + 1, np.int32), np.empty(count * size, float32)
    for row in range(count):
        best, first = row_maximum(scores, row), np.uint64(starts[row])
        least, end = best + float32(NEGLIGIBLE), first
        for word in range(size):
            words[end] = word
            end += np.uint64(scores[row, word] >= least)
        total = float32(0)
        for entry in range(first, end):
            weights[entry] = exp(scores[row, np.uint64(words[entry])] - best)
            total += weights[entry]
        for entry in range(first, end):
            weights[entry] /= total
        starts[row + 1] = end
    return starts, words[: starts[count]], weights[: starts[count]]
