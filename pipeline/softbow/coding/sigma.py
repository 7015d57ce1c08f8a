"""The sigma of least reconstruction error (Koniusz and Mikolajczyk, eq. 6)."""

import math
from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from softbow.codebooks.codebook import Codebook, Query
from softbow.codebooks.codes import Codes
from softbow.coding.assignment import soft_codes
from softbow.coding.base import Neighbors
from softbow.core.arrays import FloatArray

OCTAVES = np.arange(-6, 2.1, 0.5)
"""The sigmas of a curve, in doublings of the words' root mean square distance from their center."""
FARTHEST_OCTAVE = 30
DIFFERENCE = 0.05
TOLERANCE = 0.01


class Curve(NamedTuple):
    sigmas: FloatArray
    errors: FloatArray
    best: float
    least: float


def reconstruction_error(queries: Sequence[Query], encode: Callable[[Query], Codes]) -> float:
    """The mean of eq. 5: the squared distance of a descriptor from its weighted words."""
    total = 0.0
    for query in queries:
        residuals = query.values - encode(query).reconstruct(query.codebook.words)
        residuals /= query.codebook.scale
        total += float(np.vdot(residuals, residuals)) * query.codebook.scale**2
    return total / sum(map(len, queries))


def sigma_curve(values: FloatArray, codebook: Codebook, neighbors: Neighbors) -> Curve:
    """Trace the error over a wide grid, and refine its minimum."""
    queries = list(codebook.queries(values))
    unit = codebook.scale * (math.sqrt(codebook.energies.mean()) or 1.0)

    @cache
    def cost(octave: float) -> float:
        sigma = unit * 2.0**octave
        return reconstruction_error(queries, lambda query: soft_codes(query, neighbors, sigma))

    errors = np.array([cost(octave) for octave in OCTAVES.tolist()])
    octave, stride = float(OCTAVES[errors.argmin()]), float(OCTAVES[1] - OCTAVES[0])
    for step in (-stride, stride):
        while abs(octave) < FARTHEST_OCTAVE and cost(octave + step) < (1 - 1e-6) * cost(octave):
            octave += step
    best = _newton(cost, octave - stride, octave, octave + stride)
    return Curve(unit * 2**OCTAVES, errors, unit * 2**best, cost(best))


def _newton(cost: Callable[[float], float], low: float, at: float, high: float) -> float:
    """The paper's finite-difference Newton steps, kept inside a bracket.

    The cost has one minimum but flattens on both sides of it, where a bare step would run away.
    """
    while high - low > TOLERANCE:
        before, here, after = cost(at - DIFFERENCE), cost(at), cost(at + DIFFERENCE)
        slope = (after - before) / (2 * DIFFERENCE)
        curvature = (after + before - 2 * here) / DIFFERENCE**2
        low, high = (low, at) if slope > 0 else (at, high)
        step = -slope / curvature if curvature > 0 else math.inf
        if abs(step) < TOLERANCE:
            return at + step
        at = at + step if low < at + step < high else (low + high) / 2
    return at
