"""Scalar formulas that LLVM can vectorize where it cannot vectorize `exp` or a float maximum."""

import numpy as np
from numpy import float32, int32

from softbow.arrays import FloatArray
from softbow.jit import inline, kernel

EXP_CUTOFF = -30.0
"""Smaller exponents give 0, which keeps slow subnormal numbers out of later arithmetic."""


@inline
def rank_of(value: float32) -> int32:
    """An integer that orders as the float does."""
    bits = float32(value).view(int32)
    return int32(bits ^ ((bits >> 31) & 0x7FFFFFFF))


@inline
def value_of(rank: int32) -> float32:
    return int32(rank ^ ((rank >> 31) & 0x7FFFFFFF)).view(float32)


@inline
def row_maximum(values: FloatArray, row: int) -> float32:
    best = int32(-(2**31))
    for column in range(values.shape[1]):
        best = max(best, rank_of(values[row, column]))
    return value_of(best)


@inline
def exp(exponent: float32) -> float32:
    """e to a power of at most 0, as 2^whole * 2^fraction, to a relative error of about 2e-6."""
    power = max(exponent, float32(EXP_CUTOFF)) * float32(1.442695041)
    whole = np.floor(power + float32(0.5))
    fraction = power - whole
    series = float32(9.6715126e-3) + fraction * float32(1.3400432e-3)
    series = float32(5.5503272e-2) + fraction * series
    series = float32(2.4022235e-1) + fraction * series
    series = float32(6.9314720e-1) + fraction * series
    series = float32(1) + fraction * series
    scale = int32((int32(whole) + 127) << 23).view(float32)
    return series * scale if exponent > float32(EXP_CUTOFF) else float32(0)


@kernel
def softmax(scores: FloatArray, beta: float32) -> FloatArray:
    """exp(beta * scores), scaled so that rows sum to 1.

    The row maximum is subtracted first, so no beta underflows.
    """
    weights = np.empty_like(scores)
    for row in range(len(scores)):
        best, total = row_maximum(scores, row), float32(0)
        for column in range(scores.shape[1]):
            weight = exp(beta * (scores[row, column] - best))
            weights[row, column] = weight
            total += weight
        for column in range(scores.shape[1]):
            weights[row, column] /= total
    return weights
