"""What kernels need in order to vectorize, where LLVM would not by itself."""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numpy import float32, int32

from softbow.core.arrays import Array, FloatArray
from softbow.core.jit import cpu_features, inline, intrinsic, jit

LANES = 16 if "avx512bw" in cpu_features() else 8
"""How many 32-bit values the loops that are written out take at a time."""
FUSED = ("contract",)
"""The flags that let LLVM fuse a multiplication with the addition after it."""
EXP_CUTOFF = -30.0
"""Smaller exponents give 0, which keeps slow subnormal numbers out of later arithmetic."""


def aligned_zeros(shape: tuple[int, ...], dtype: type) -> Array:
    """Zeros that start at a cache line, so that no vector straddles two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    buffer = np.zeros(size + 64, np.uint8)
    return np.ndarray(shape, dtype, buffer, -buffer.__array_interface__["data"][0] % 64)


def splat(build: Any, value: Any, lanes: int) -> Any:
    """Emit a vector with `value` in every lane."""
    picks, empty = ir.VectorType(ir.IntType(32), lanes), ir.VectorType(value.type, lanes)(None)
    return build.shuffle_vector(
        build.insert_element(empty, value, picks.element(0)), empty, picks(0)
    )


@intrinsic
def larger(typing_context: Any, left: Any, right: Any) -> Any:
    """The maximum of two float32 in one instruction. The built-in spends more on NaN."""
    return _choice(">")


@intrinsic
def smaller(typing_context: Any, left: Any, right: Any) -> Any:
    return _choice("<")


def _choice(comparison: str) -> Any:
    def generate(context: Any, build: Any, signature: Any, arguments: Any) -> Any:
        return build.select(build.fcmp_ordered(comparison, *arguments), *arguments)

    return types.float32(types.float32, types.float32), generate


@intrinsic
def trailing_zeros(typing_context: Any, bits: Any) -> Any:
    """The place of the lowest set bit of a uint64."""

    def generate(context: Any, build: Any, signature: Any, arguments: Any) -> Any:
        return build.cttz(*arguments, ir.IntType(1)(0))

    return types.uint64(types.uint64), generate


@intrinsic
def use_widest_vectors(typing_context: Any) -> Any:
    """Let the calling kernel's loops use all of AVX-512, of which LLVM takes half by default."""

    def generate(context: Any, build: Any, signature: Any, arguments: Any) -> None:
        # llvmlite's own `add` knows only the attributes that have no value.
        set.add(build.function.attributes, '"prefer-vector-width"="512"')

    return types.void(), generate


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
    power = larger(exponent, float32(EXP_CUTOFF)) * float32(1.442695041)
    whole = np.floor(power + float32(0.5))
    fraction = power - whole
    series = float32(9.6715126e-3) + fraction * float32(1.3400432e-3)
    series = float32(5.5503272e-2) + fraction * series
    series = float32(2.4022235e-1) + fraction * series
    series = float32(6.9314720e-1) + fraction * series
    series = float32(1) + fraction * series
    scale = int32((int32(whole) + 127) << 23).view(float32)
    return series * scale if exponent > float32(EXP_CUTOFF) else float32(0)


@jit
def softmax(scores: FloatArray, beta: float32) -> FloatArray:
    """exp(beta * scores), scaled so that rows sum to 1.

    The row maximum is subtracted first, so no beta underflows.
    """
    use_widest_vectors()
    weights = np.empty(scores.shape, float32)
    for row in range(len(scores)):
        best, total = row_maximum(scores, row), float32(0)
        for column in range(scores.shape[1]):
            weight = exp(beta * (scores[row, column] - best))
            weights[row, column] = weight
            total += weight
        gain = float32(1) / total
        for column in range(scores.shape[1]):
            weights[row, column] *= gain
    return weights
