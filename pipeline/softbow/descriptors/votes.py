"""Each pixel's votes for two of eight orientations, and their weighted sums over cells."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numpy import float32, int32

from softbow.core.jit import inline, intrinsic
from softbow.core.vector_math import LANES, larger, smaller, splat


@inline
def votes(dx: float32, dy: float32) -> tuple[float32, float32, float32]:
    """Share a gradient's magnitude between its two nearest orientations, one even and one odd.

    Returns the lower one's number, as int32 bits, then the even one's vote and the odd one's.
    """
    angle, magnitude = _polar(dx, dy)
    lower = np.floor(angle)
    upper_vote = magnitude * (angle - lower)
    lower_vote, odd = magnitude - upper_vote, int32(lower) & 1
    number = int32(int32(lower) & 7).view(float32)
    return number, upper_vote if odd else lower_vote, lower_vote if odd else upper_vote


@inline
def _polar(dx: float32, dy: float32) -> tuple[float32, float32]:
    """atan2(dy, dx) in eighths of a turn, from -4 to 4, and hypot(dx, dy), both to within 2e-5."""
    x, y = abs(dx), abs(dy)
    ratio = smaller(x, y) / (larger(x, y) + float32(1e-30))
    square = ratio * ratio
    series = float32(-0.1083946) + square * float32(0.0265281)
    series = float32(0.2293626) + square * series
    series = float32(-0.4205504) + square * series
    angle = ratio * (float32(1.2730690) + square * series)
    angle = float32(2) - angle if y > x else angle
    angle = float32(4) - angle if dx < 0 else angle
    # The root of 1 + square. The divider is slow, and the ratio keeps it busy.
    root = float32(-0.0227770) + square * float32(0.0049698)
    root = float32(0.0557378) + square * root
    root = float32(-0.1236076) + square * root
    root = float32(0.4998903) + square * root
    root = float32(1.0000014) + square * root
    return -angle if dy < 0 else angle, root * larger(x, y)


@intrinsic
def sum_votes(typing_context: Any, ring: Any, top: Any, weights: Any, x: Any, sums: Any) -> Any:
    """Set sums[x : x + LANES], shaped (columns, 8), from rows `top` onward, one for each weight.

    `ring` is (a power of two, 3, columns), and holds row y's votes at y modulo its length. LLVM
    vectorizes only inner loops, so this outer one is written out: its sums stay in registers.
    """
    floats, ints = ir.VectorType(ir.FloatType(), LANES), ir.VectorType(ir.IntType(32), LANES)

    def generate(context: Any, build: Any, signature: Any, arguments: Any) -> None:
        rows, factors, out = (
            context.make_array(signature.args[i])(context, build, arguments[i]) for i in (0, 2, 4)
        )
        first, column, index = arguments[1], arguments[3], arguments[3].type
        depth, _, width = cgutils.unpack_tuple(build, rows.shape)

        def place(array: Any, row: Any, length: Any, offset: Any, kind: Any) -> Any:
            address = build.gep(array.data, [build.add(build.mul(row, length), offset)])
            return build.bitcast(address, kind.as_pointer())

        totals = [cgutils.alloca_once(build, floats) for _ in range(8)]
        for total in totals:
            build.store(floats(0), total)
        with cgutils.for_range(build, factors.nitems) as tap:
            slot = build.and_(build.add(first, tap.index), build.sub(depth, index(1)))
            lines = [build.add(build.mul(slot, index(3)), index(line)) for line in range(3)]
            lower, *shares = (
                build.load(place(rows, line, width, column, kind), align=4)
                for line, kind in zip(lines, (ints, floats, floats), strict=True)
            )
            numbers = build.and_(build.add(lower, ints(1)), ints(6)), build.or_(lower, ints(1))
            weight = splat(build, build.load(build.gep(factors.data, [tap.index])), LANES)
            for k, total in enumerate(totals):
                old, vote = build.load(total), build.fmul(weight, shares[k % 2])
                chosen = build.icmp_signed("==", numbers[k % 2], ints(k))
                build.store(build.select(chosen, build.fadd(old, vote), old), total)
        # Three rounds of interleaving put a pixel's eight sums side by side.
        vectors = [build.load(total) for total in totals]
        zips = np.arange(2 * LANES).reshape(2, -1).T.reshape(2, -1).tolist()
        for _ in range(3):
            pairs = zip(vectors[:4], vectors[4:], strict=True)
            vectors = [build.shuffle_vector(*pair, ints(half)) for pair in pairs for half in zips]
        for k, vector in enumerate(vectors):
            build.store(vector, place(out, column, index(8), index(k * LANES), floats), align=4)

    return types.void(ring, types.intp, weights, types.intp, sums), generate


@intrinsic
def sum_columns(typing_context: Any, sums: Any, left: Any, weights: Any, cells: Any) -> Any:
    """cells[i] = sum_t weights[i, t] * sums[left[i] + t], with eight orientations as one vector."""
    eight = ir.VectorType(ir.FloatType(), 8)

    def generate(context: Any, build: Any, signature: Any, arguments: Any) -> None:
        columns, firsts, factors, out = (
            context.make_array(kind)(context, build, value)
            for kind, value in zip(signature.args, arguments, strict=True)
        )
        source, target = (build.bitcast(array.data, eight.as_pointer()) for array in (columns, out))
        count, taps = cgutils.unpack_tuple(build, factors.shape)
        total = cgutils.alloca_once(build, eight)
        with cgutils.for_range(build, count) as cell:
            first = build.load(build.gep(firsts.data, [cell.index]))
            build.store(eight(0), total)
            with cgutils.for_range(build, taps) as tap:
                place = build.gep(factors.data, [build.add(build.mul(cell.index, taps), tap.index)])
                column = build.gep(source, [build.add(first, tap.index)])
                product = build.fmul(
                    splat(build, build.load(place), 8), build.load(column, align=4)
                )
                build.store(build.fadd(build.load(total), product), total)
            build.store(build.load(total), build.gep(target, [cell.index]), align=4)

    return types.void(sums, left, weights, cells), generate
