"""Shortlists of near words, from products that never leave the registers.

This is the only code that names instructions. Descriptors lie across the lanes of a vector, so each
lane keeps its own shortlist and no step looks sideways. The type of the running sums selects the
arithmetic:

    float32   one value a lane, by fused multiply-add
    int32     four bytes a lane, by the dot-product instruction of AVX-512 VNNI
    int16     two pairs of bytes a lane, summed apart, by AVX-512BW or AVX2

Where its instruction is missing, an integer form gives the same sums slowly, in portable code.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from softbow.core.arrays import Array, FloatArray, IntArray
from softbow.core.jit import cpu_features, intrinsic, jit
from softbow.core.vector_math import FUSED, LANES, splat

TILE_ROWS = 2 * LANES
TILE_WORDS = LANES // 2
"""With AVX-512 and with AVX2, a tile's sums then fill half of the registers."""
INFINITE_KEY = 0x7F800000

I8, I16, I32 = map(ir.IntType, (8, 16, 32))
BYTES, SHORTS = ir.VectorType(I8, 4 * LANES), ir.VectorType(I16, 2 * LANES)
INTS, FLOATS = ir.VectorType(I32, LANES), ir.VectorType(ir.FloatType(), LANES)


def integer_sums() -> type | None:
    """The type of the integer sums that this CPU has instructions for."""
    if "avx512vnni" in cpu_features():
        return np.int32
    return np.int16 if "avx2" in cpu_features() else None


def _call(build: Any, name: str, result: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return build.call(cgutils.get_or_insert_function(build.module, kind, name), arguments)


def _neighbors_summed(build: Any, vector: Any, run: int) -> Any:
    picks = np.arange(vector.type.count).reshape(-1, run).T.tolist()
    mask = ir.VectorType(I32, len(picks[0]))
    total, *others = (build.shuffle_vector(vector, vector, mask(pick)) for pick in picks)
    for other in others:
        total = build.add(total, other)
    return total


def _portable_byte_products(build: Any, unsigned: Any, signed: Any, run: int) -> Any:
    wide = ir.VectorType(I32, BYTES.count)
    left, right = (build.bitcast(side, BYTES) for side in (unsigned, signed))
    return _neighbors_summed(build, build.mul(build.zext(left, wide), build.sext(right, wide)), run)


def _add_floats(build: Any, sums: Any, left: Any, right: Any) -> Any:
    product = build.fmul(build.bitcast(left, FLOATS), build.bitcast(right, FLOATS), flags=FUSED)
    return build.fadd(sums, product, flags=FUSED)


def _add_quads(build: Any, sums: Any, left: Any, right: Any) -> Any:
    if "avx512vnni" in cpu_features():
        return _call(build, "llvm.x86.avx512.vpdpbusd.512", INTS, sums, left, right)
    return build.add(sums, _portable_byte_products(build, left, right, 4))


def _add_pairs(build: Any, sums: Any, left: Any, right: Any) -> Any:
    if "avx2" not in cpu_features():
        return build.add(sums, build.trunc(_portable_byte_products(build, left, right, 2), SHORTS))
    name = "llvm.x86.avx512.pmaddubs.w.512" if LANES == 16 else "llvm.x86.avx2.pmadd.ub.sw"
    left, right = (build.bitcast(side, BYTES) for side in (left, right))
    return build.add(sums, _call(build, name, SHORTS, left, right))


def _as_floats(build: Any, sums: Any) -> Any:
    if sums.type == SHORTS:
        both = build.bitcast(sums, INTS)
        if "avx2" in cpu_features():
            name = "llvm.x86.avx512.pmaddw.d.512" if LANES == 16 else "llvm.x86.avx2.pmadd.wd"
            sums = _call(build, name, INTS, sums, SHORTS(1))
        else:
            low = build.ashr(build.shl(both, INTS(16)), INTS(16))
            sums = build.add(low, build.ashr(both, INTS(16)))
    return sums if sums.type == FLOATS else build.sitofp(sums, FLOATS)


ARITHMETIC = {
    types.float32: (FLOATS, _add_floats),
    types.int32: (INTS, _add_quads),
    types.int16: (SHORTS, _add_pairs),
}


@intrinsic
def _scan_tile(typing_context: Any, *given: Any) -> Any:
    """Merge every word into the sorted keys of one tile of descriptors."""
    sum_type, multiply_add = ARITHMETIC[given[4].dtype]

    def generate(context: Any, build: Any, signature: Any, arguments: Any) -> None:
        values = cgutils.unpack_tuple(build, arguments[0])
        tile, terms, best, levels, starts, steps, energies = (
            context.make_array(kind)(context, build, value)
            for kind, value in zip(given[:-1], values[:-1], strict=True)
        )

        def at(index: Any, stride: int, offset: int) -> Any:
            return build.add(build.mul(index, index.type(stride)), index.type(offset))

        def lanes(array: Any, index: Any, vector: Any) -> Any:
            return build.bitcast(build.gep(array.data, [index]), vector.as_pointer())

        def spread(array: Any, index: Any, vector: Any) -> Any:
            """Copy the array's 32 bits at `index` into every lane."""
            place = build.gep(build.bitcast(array.data, I32.as_pointer()), [index])
            return build.bitcast(splat(build, build.load(place), LANES), vector)

        def less(left: Any, right: Any) -> Any:
            # Keys order alike as integers and as floats. Before VNNI, floats compare faster.
            if sum_type == INTS:
                return build.icmp_signed("<", left, right)
            return build.fcmp_ordered("<", left, right)

        key_type = INTS if sum_type == INTS else FLOATS
        slots, depth = (build.extract_value(array.shape, 0) for array in (best, tile))
        halves = range(0, TILE_ROWS, LANES)
        pairs = [(half, word) for half in halves for word in range(TILE_WORDS)]
        # These become registers.
        sums = {pair: cgutils.alloca_once(build, sum_type) for pair in pairs}
        keys = {pair: cgutils.alloca_once(build, key_type) for pair in pairs}
        with cgutils.for_range(build, build.extract_value(levels.shape, 0)) as group:
            index = [at(group.index, TILE_WORDS, word) for word in range(TILE_WORDS)]
            for half, word in pairs:
                build.store(spread(starts, index[word], sum_type), sums[half, word])
            with cgutils.for_range(build, depth) as layer:
                row = build.add(build.mul(group.index, depth), layer.index)
                for half, word in pairs:
                    left = build.load(lanes(tile, at(layer.index, TILE_ROWS, half), INTS), align=4)
                    right = spread(levels, at(row, TILE_WORDS, word), INTS)
                    total = multiply_add(build, build.load(sums[half, word]), left, right)
                    build.store(total, sums[half, word])
            for half, word in pairs:
                factor, offset = (
                    build.load(lanes(terms, I32(start + half), FLOATS), align=4)
                    for start in (0, TILE_ROWS)
                )
                dot = _as_floats(build, build.load(sums[half, word]))
                dot = build.fmul(dot, spread(steps, index[word], FLOATS))
                dot = build.fmul(dot, factor, flags=FUSED)
                distance = build.fadd(dot, spread(energies, index[word], FLOATS), flags=FUSED)
                bits = build.bitcast(build.fadd(distance, offset), INTS)
                bits = build.and_(bits, splat(build, build.not_(values[-1]), LANES))
                bits = build.or_(bits, splat(build, build.trunc(index[word], I32), LANES))
                build.store(build.bitcast(bits, key_type), keys[half, word])
            # Each slot keeps the least that it sees and passes the rest on: no branches.
            with cgutils.for_range(build, slots) as slot:
                for half in halves:
                    place = lanes(best, at(slot.index, TILE_ROWS, half), key_type)
                    kept = build.load(place, align=4)
                    for word in range(TILE_WORDS):
                        key = build.load(keys[half, word])
                        build.store(build.select(less(key, kept), kept, key), keys[half, word])
                        kept = build.select(less(key, kept), key, kept)
                    build.store(kept, place, align=4)

    return types.void(types.StarArgTuple.from_types(given)), generate


@jit
def scan(
    tiles: Array,
    terms: FloatArray,
    keys: IntArray,
    levels: Array,
    starts: Array,
    steps: FloatArray,
    energies: FloatArray,
    mask: np.int32,
) -> None:
    """Merge the words into `keys`, (tiles, slots, TILE_ROWS), which start as INFINITE_KEY.

    A key is a float32 squared distance whose bits under `mask` are replaced by the word's index.
    The other arguments are described in `packing`.
    """
    for i in range(len(tiles)):
        _scan_tile(tiles[i], terms[i], keys[i], levels, starts, steps, energies, mask)
