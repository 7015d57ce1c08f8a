"""Dot products that skip the zeros, which are most of a pooled signature."""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numpy import float32, uint64

from softbow.core.arrays import Array, FloatArray, IntArray, mirrored
from softbow.core.jit import intrinsic, jit
from softbow.core.vector_math import FUSED, LANES, aligned_zeros, splat, trailing_zeros

COLUMNS = 8 * LANES
"""So many of a row's sums are held in registers."""
SPAN = 128
"""So many dimensions are taken at a time, so that a (SPAN, COLUMNS) block stays in the cache."""


class SparseRows(NamedTuple):
    """The rows of an (n, d) matrix, without their zeros."""

    masks: Array
    """(n, d / 8), uint8: a bit for each value that is not zero, lowest first."""
    values: FloatArray
    """Those values, row after row."""
    starts: IntArray
    """(n,): the place of each row's first one."""


def sparse_dot_products(left: SparseRows, right: SparseRows) -> FloatArray:
    """Compute the (n, m) dot products of n rows with m."""
    strips = aligned_zeros((-(-len(right.masks) // COLUMNS), len(left.masks), COLUMNS), float32)
    dense = aligned_zeros((SPAN, COLUMNS), float32)
    _add_products(_by_span(left), _by_span(right), left is right, strips, dense)
    sums = np.hstack([*strips])[:, : len(right.masks)]
    return mirrored(sums) if left is right else np.ascontiguousarray(sums)


def _by_span(rows: SparseRows) -> tuple[Array, FloatArray, Array]:
    """Give the masks as (spans, n, SPAN / 64) uint64, the values, and a copy of the starts."""
    words = np.pad(rows.masks, [(0, 0), (0, -rows.masks.shape[1] % (SPAN // 8))]).view(uint64)
    masks = words.reshape(len(words), -1, SPAN // 64).transpose(1, 0, 2).copy()
    return masks, rows.values, rows.starts.astype(uint64)


@jit
def _add_products(left: Any, right: Any, lower: bool, strips: Array, dense: FloatArray) -> None:
    """Add the (n, m) products to `strips`, which holds them as (m / COLUMNS, n, COLUMNS)."""
    (masks, stored, starts), (right_masks, right_stored, right_starts) = left, right
    for span in range(len(masks)):
        places, values, ends = _nonzeros(masks[span], stored, starts)
        right_places, right_values, right_ends = _nonzeros(
            right_masks[span], right_stored, right_starts
        )
        for strip in range(len(strips)):
            first = strip * COLUMNS
            dense.fill(0)
            for j in range(min(COLUMNS, len(right_ends) - 1 - first)):
                for n in range(right_ends[first + j], right_ends[first + j + 1]):
                    dense[right_places[n], j] = right_values[n]
            for i in range(first if lower else 0, len(ends) - 1):
                _add_rows(strips[strip, i], dense, places, values, ends[i], ends[i + 1])


@jit
def _nonzeros(masks: Array, stored: FloatArray, starts: Array) -> tuple[Array, FloatArray, Array]:
    """List one span's nonzeros as compressed sparse rows, and move `starts` on to the next span."""
    places, values = np.empty(len(masks) * SPAN, np.uint8), np.empty(len(masks) * SPAN, float32)
    ends, count = np.zeros(len(masks) + 1, uint64), uint64(0)
    for row in range(len(masks)):
        at = starts[row]
        for word in range(SPAN // 64):
            bits = masks[row, word]
            while bits:
                places[count], values[count] = uint64(64 * word) + trailing_zeros(bits), stored[at]
                bits, at, count = bits & (bits - uint64(1)), at + uint64(1), count + uint64(1)
        starts[row], ends[row + 1] = at, count
    return places, values, ends


@intrinsic
def _add_rows(
    typing_context: Any, sums: Any, rows: Any, places: Any, values: Any, first: Any, stop: Any
) -> Any:
    """Do `sums += values[first:stop] @ rows[places[first:stop]]`, for rows of COLUMNS values."""

    def generate(context: Any, build: Any, signature: Any, arguments: Any) -> None:
        pairs = zip(signature.args[:4], arguments, strict=False)
        sums, rows, places, values = (
            context.make_array(t)(context, build, a).data for t, a in pairs
        )
        row = ir.VectorType(ir.FloatType(), COLUMNS)
        sums, rows = (build.bitcast(data, row.as_pointer()) for data in (sums, rows))
        total = cgutils.alloca_once_value(build, row(None))
        with cgutils.for_range(build, arguments[5], start=arguments[4]) as loop:
            place, value = (build.load(build.gep(data, [loop.index])) for data in (places, values))
            other = build.load(build.gep(rows, [build.zext(place, loop.index.type)]), align=64)
            product = build.fmul(splat(build, value, COLUMNS), other, flags=FUSED)
            build.store(build.fadd(build.load(total), product, flags=FUSED), total)
        build.store(build.fadd(build.load(sums, align=64), build.load(total)), sums, align=64)

    return types.void(sums, rows, places, values, first, stop), generate
