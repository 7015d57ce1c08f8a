"""Words and descriptors as `scan` takes them: in tiles, and rounded to bytes for integer sums."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy import float32, int32

from softbow.core.arrays import Array, FloatArray, IntArray
from softbow.core.jit import jit
from softbow.core.vector_math import aligned_zeros, use_widest_vectors
from softbow.neighbors.scan import INFINITE_KEY, TILE_ROWS, TILE_WORDS, scan

MAX_WORDS = 2**16
"""A word's index rides in the low bits of its distance, which leaves too few beyond this."""
MAX_BYTE_DIMENSIONS = 1024
"""Beyond this, rounding alone takes up much of the range of a 16-bit sum."""
NOISE_MARGIN = 2.5
"""How many deviations of the rounding noise are taken off a distance to bound it from below."""
FLOAT_MARGIN = 2e-6
"""The same for float32's own rounding, as a share of a descriptor's squared norm."""
GOLDEN_RATIO = (1 + 5**0.5) / 2
HALF_NORM = 181
"""Vectors of this norm have a dot product that fits 16 bits."""


class Shortlists(NamedTuple):
    keys: IntArray
    """(tiles, length, TILE_ROWS), least first. See `scan`."""
    mask: int32
    margins: FloatArray
    """For each descriptor, how far a key's distance may lie above the true one."""


class PackedWords:
    """Centered words, for running sums of type float32, int32 or int16.

    For integer sums, each word and each descriptor is rounded to bytes with a step of its own.
    Descriptors are made unsigned by adding 128, and each sum starts from what undoes that.
    """

    def __init__(self, words: FloatArray, sums: type) -> None:
        self.count = count = len(words)
        spare = -count % TILE_WORDS
        self.rounded = sums is not float32
        self.mask = int32(2 ** (count + spare - 1).bit_length() - 1)
        self.energies = np.full(count + spare, 1e38, float32)
        self.energies[:count] = np.einsum("ij,ij->i", words, words)
        self.steps = np.ones(count + spare, float32)
        if self.rounded:
            self.starts, levels = self._round(words, sums)
        else:
            self.starts, levels = np.zeros_like(self.steps), np.pad(words, [(0, spare), (0, 0)])
        groups = levels.view(int32).reshape(len(levels) // TILE_WORDS, TILE_WORDS, -1)
        self.levels = np.ascontiguousarray(groups.transpose(0, 2, 1))

    def _round(self, words: FloatArray, sums: type) -> tuple[Array, IntArray]:
        count, dimensions = words.shape
        # Descriptors are multiplied by these and words divided, which changes no product. Without
        # them, dimensions of equal values would round alike and their errors would pile up.
        self.gains = (0.87 + 0.28 * (np.arange(dimensions) * GOLDEN_RATIO % 1)).astype(float32)
        quads = np.zeros((len(self.steps), -(-dimensions // 4), 2, 2), float32)
        quads.reshape(len(quads), -1)[:count, :dimensions] = words / self.gains
        sizes = np.abs(quads).reshape(len(quads), -1)
        self.halves = np.tile(np.array([0, 0, 1, 1], float32), quads.shape[1])
        sides = np.column_stack([1 - self.halves, self.halves])
        if sums is int32:
            steps, self.reach = sizes.max(axis=1) / 127, float32(np.inf)
        else:
            # A pair's products with two bytes must not saturate. A sum may wrap on its way, but
            # must end in range, so the norm of each half of a word or descriptor is limited.
            limit = HALF_NORM - 0.5 * (2 * quads.shape[1]) ** 0.5
            pairs = (sizes[:, ::2] + sizes[:, 1::2]).max(axis=1)
            steps = np.maximum(pairs / 127, np.sqrt((sizes**2 @ sides).max(axis=1)) / limit)
            self.reach = float32(limit)
        self.steps = np.maximum(steps, float32(1e-20))
        self.typical = np.sqrt(np.mean(self.steps[:count] ** 2)), self.energies[:count].mean()
        levels = np.rint(quads.reshape(len(quads), -1) / self.steps[:, None])
        totals = levels.sum(axis=1) if sums is int32 else levels @ sides
        return (-128 * totals.astype(int32)).astype(sums), levels.astype(np.int8)

    @cached_property
    def every_word(self) -> Shortlists:
        """Lists for one tile of descriptors that leave out no word and rule out none."""
        keys = np.repeat(np.arange(self.count, dtype=int32), TILE_ROWS).reshape(1, -1, TILE_ROWS)
        return Shortlists(keys, self.mask, np.full(TILE_ROWS, np.inf, float32))

    def shortlists(self, values: FloatArray, length: int) -> Shortlists:
        count = -(-len(values) // TILE_ROWS)
        tiles = aligned_zeros((count, self.levels.shape[1], TILE_ROWS), int32)
        # A distance is (sum * word's step) * terms[0] + word's energy + terms[1].
        terms = aligned_zeros((count, 2, TILE_ROWS), float32)
        if self.rounded:
            rounding = self.gains, self.halves, self.reach, *self.typical
            margins = _tile_bytes(values, *rounding, tiles, terms)
        else:
            margins = _tile_floats(values, tiles.view(float32), terms)
        keys = aligned_zeros((count, length, TILE_ROWS), int32)
        keys.fill(INFINITE_KEY)
        scan(tiles, terms, keys, self.levels, self.starts, self.steps, self.energies, self.mask)
        return Shortlists(keys, self.mask, margins)


@jit
def _tile_floats(values: FloatArray, tiles: FloatArray, terms: FloatArray) -> FloatArray:
    margins = np.empty(len(values), float32)
    for row in range(len(values)):
        tile, lane, energy = row // TILE_ROWS, row % TILE_ROWS, float32(0)
        for i in range(values.shape[1]):
            energy += values[row, i] * values[row, i]
        for i in range(values.shape[1]):
            tiles[tile, i, lane] = values[row, i]
        terms[tile, 0, lane], terms[tile, 1, lane] = -2, energy
        margins[row] = FLOAT_MARGIN * energy
    return margins


@jit
def _tile_bytes(
    values: FloatArray,
    gains: FloatArray,
    halves: FloatArray,
    reach: float32,
    word_step: float32,
    word_energy: float32,
    tiles: IntArray,
    terms: FloatArray,
) -> FloatArray:
    use_widest_vectors()
    margins, quads = np.empty(len(values), float32), np.zeros(tiles.shape[1], int32)
    levels = quads.view(np.uint8)
    for row in range(len(values)):
        tile, lane = row // TILE_ROWS, row % TILE_ROWS
        peak, energy, both, half = int32(0), float32(0), float32(0), float32(0)
        for i in range(values.shape[1]):
            value = values[row, i] * gains[i]
            peak = max(peak, float32(abs(value)).view(int32))
            energy += values[row, i] * values[row, i]
            both += value * value
            half += value * value * halves[i]
        step = max(int32(peak).view(float32), float32(1e-20)) / float32(127)
        step = max(step, np.sqrt(max(half, both - half)) / reach)
        for i in range(values.shape[1]):
            levels[i] = int32(values[row, i] * gains[i] / step + float32(128.5))
        for i in range(len(quads)):
            tiles[tile, i, lane] = quads[i]
        terms[tile, 0, lane], terms[tile, 1, lane] = -2 * step, energy
        # Rounding adds a variance of step^2 / 12 to each factor of 2 x.w.
        noise = max(step, word_step) * np.sqrt(max(energy, word_energy) / float32(1.5))
        margins[row] = NOISE_MARGIN * noise + FLOAT_MARGIN * energy
    return margins
