"""Shortlists of near words from 8-bit dot products. This is the only CPU-specific code.

AVX-512 VNNI multiplies 64 pairs of bytes in one instruction. Descriptors lie across its 16 lanes,
so each lane keeps its own shortlist and no step looks sideways.
"""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy import float32, int32

from softbow.arrays import FloatArray, IntArray
from softbow.jit import cpu_features, kernel

LANES = 16
TILE_ROWS = 2 * LANES
TILE_WORDS = 8
MAX_WORDS = 2**16
"""A word's index rides in the low bits of its distance, which leaves too few beyond this."""
NOISE_MARGIN = 2.5
"""How many deviations of the rounding noise are taken off a distance to bound it from below."""


def available() -> bool:
    return "avx512vnni" in cpu_features()


class PackedWords(NamedTuple):
    quads: IntArray
    """(words / 8, dimensions / 4, 8): four int8 values in each int32."""
    starts: IntArray
    """What a dot product starts from, to undo the +128 that makes descriptors unsigned."""
    steps: FloatArray
    energies: FloatArray
    typical_step: float32
    typical_energy: float32


def pack(words: FloatArray) -> PackedWords:
    """Round each centered word to int8 with a step of its own."""
    count, dimensions = words.shape
    steps = np.maximum(np.abs(words).max(axis=1), float32(1e-20)) / float32(127)
    energies = np.einsum("ij,ij->i", words, words)
    spare = -count % TILE_WORDS
    levels = np.zeros((count + spare, dimensions + -dimensions % 4), np.int8)
    levels[:count, :dimensions] = np.rint(words / steps[:, None])
    quads = levels.view(int32).reshape(len(levels) // TILE_WORDS, TILE_WORDS, -1)
    return PackedWords(
        np.ascontiguousarray(quads.transpose(0, 2, 1)),
        -128 * levels.sum(axis=1, dtype=int32),
        np.append(steps, np.zeros(spare, float32)),
        np.append(energies, np.full(spare, 1e38, float32)),
        np.sqrt(np.mean(steps**2)),
        energies.mean(),
    )


@intrinsic
def _scan(typing_context: Any, *given: Any) -> Any:
    """Merge every word into the sorted shortlists of one tile of descriptors."""

    def generate(context: Any, build: Any, signature: Any, arguments: Any) -> None:
        i32, f32 = ir.IntType(32), ir.FloatType()
        ints, floats = ir.VectorType(i32, LANES), ir.VectorType(f32, LANES)
        values = cgutils.unpack_tuple(build, arguments[0])
        tile, terms, best, quads, starts, steps, energies = (
            context.make_array(kind)(context, build, value)
            for kind, value in zip(given[:-1], values[:-1], strict=True)
        )
        multiply_add = cgutils.get_or_insert_function(
            build.module, ir.FunctionType(ints, [ints] * 3), "llvm.x86.avx512.vpdpbusd.512"
        )

        def at(index: Any, stride: int, offset: int) -> Any:
            return build.add(build.mul(index, index.type(stride)), index.type(offset))

        def lanes(array: Any, index: Any, vector: Any) -> Any:
            return build.bitcast(build.gep(array.data, [index]), vector.as_pointer())

        def splat(value: Any) -> Any:
            empty = ir.VectorType(value.type, LANES)(ir.Undefined)
            return build.shuffle_vector(build.insert_element(empty, value, i32(0)), empty, ints(0))

        def spread(array: Any, index: Any) -> Any:
            return splat(build.load(build.gep(array.data, [index])))

        slots, depth = (build.extract_value(array.shape, 0) for array in (best, tile))
        halves, fast = range(0, TILE_ROWS, LANES), ("contract",)
        pairs = [(half, word) for half in halves for word in range(TILE_WORDS)]
        held = {pair: cgutils.alloca_once(build, ints) for pair in pairs}  # These are registers.
        with cgutils.for_range(build, build.extract_value(quads.shape, 0)) as group:
            index = [at(group.index, TILE_WORDS, word) for word in range(TILE_WORDS)]
            for half, word in pairs:
                build.store(spread(starts, index[word]), held[half, word])
            with cgutils.for_range(build, depth) as quad:
                row = build.add(build.mul(group.index, depth), quad.index)
                for half, word in pairs:
                    left = build.load(lanes(tile, at(quad.index, TILE_ROWS, half), ints), align=4)
                    right = spread(quads, at(row, TILE_WORDS, word))
                    total = build.call(multiply_add, [build.load(held[half, word]), left, right])
                    build.store(total, held[half, word])
            for half, word in pairs:
                factor, offset = (
                    build.load(lanes(terms, i32(start + half), floats), align=4)
                    for start in (0, TILE_ROWS)
                )
                dot = build.sitofp(build.load(held[half, word]), floats)
                dot = build.fmul(build.fmul(dot, spread(steps, index[word])), factor, flags=fast)
                distance = build.fadd(dot, spread(energies, index[word]), flags=fast)
                bits = build.bitcast(build.fadd(distance, offset), ints)
                bits = build.and_(bits, splat(build.not_(values[-1])))
                build.store(build.or_(bits, splat(build.trunc(index[word], i32))), held[half, word])
            # Each slot keeps the least that it sees and passes the rest on: no branches.
            with cgutils.for_range(build, slots) as slot:
                for half in halves:
                    place = lanes(best, at(slot.index, TILE_ROWS, half), ints)
                    kept = build.load(place, align=4)
                    for word in range(TILE_WORDS):
                        key = build.load(held[half, word])
                        less = build.icmp_signed("<", key, kept)
                        build.store(build.select(less, kept, key), held[half, word])
                        kept = build.select(less, key, kept)
                    build.store(kept, place, align=4)

    return types.void(types.StarArgTuple.from_types(given)), generate


@kernel
def shortlist(values: FloatArray, words: PackedWords, length: int) -> tuple[IntArray, FloatArray]:
    """List `length` candidate words for each descriptor, nearest first.

    Each comes with a bound that its squared distance, and that of every word after it or left
    out, is very unlikely to be below.
    """
    count, dimensions = values.shape
    mask = int32(2 ** int(np.ceil(np.log2(len(words.steps)))) - 1)
    candidates, bounds = np.empty((count, length), int32), np.empty((count, length), float32)
    levels = np.zeros((TILE_ROWS, words.quads.shape[1] * 4), np.uint8)
    quads = levels.view(int32)
    tile = np.empty((quads.shape[1], TILE_ROWS), int32)
    terms, margins = np.zeros((2, TILE_ROWS), float32), np.empty(TILE_ROWS, float32)
    best = np.empty((length, TILE_ROWS), int32)
    for first in range(0, count, TILE_ROWS):
        rows = values[first : first + TILE_ROWS]
        for lane in range(len(rows)):
            peak, energy = int32(0), float32(0)
            for i in range(dimensions):
                peak = max(peak, float32(abs(rows[lane, i])).view(int32))
                energy += rows[lane, i] * rows[lane, i]
            step = max(int32(peak).view(float32), float32(1e-20)) / float32(127)
            for i in range(dimensions):
                levels[lane, i] = int32(rows[lane, i] / step + float32(128.5))
            terms[0, lane], terms[1, lane] = -2 * step, energy
            # Rounding adds a variance of step^2 / 12 to each factor of 2 x.w.
            noise = max(step, words.typical_step) * np.sqrt(max(energy, words.typical_energy) / 1.5)
            margins[lane] = NOISE_MARGIN * noise + 1e-6 * energy
        for quad in range(len(tile)):
            for lane in range(TILE_ROWS):
                tile[quad, lane] = quads[lane, quad]
        best[:] = 2**31 - 1
        _scan(tile, terms, best, words.quads, words.starts, words.steps, words.energies, mask)
        for lane in range(len(rows)):
            for slot in range(length):
                candidates[first + lane, slot] = best[slot, lane] & mask
                bounds[first + lane, slot] = (
                    int32(best[slot, lane] & ~mask).view(float32) - margins[lane]
                )
    return candidates, bounds
