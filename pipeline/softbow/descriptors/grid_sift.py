"""SIFT on a regular grid: cell histograms once for an image, then 4x4 cells for a descriptor."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy import float32

from softbow.core.arrays import FloatArray, IntArray
from softbow.core.jit import jit
from softbow.core.vector_math import LANES, aligned_zeros, larger, smaller, use_widest_vectors
from softbow.descriptors.votes import sum_columns, sum_votes, votes

BYTE_UNIT = 1 / 512
CLAMP = 0.2
DEAD_ZONE = 1 / 16
"""Below this share of the contrast threshold, a patch is flat."""


class Cells(NamedTuple):
    """The distinct cells along one axis of a grid. Patches that overlap share them."""

    first: IntArray
    """(cells,): the first pixel that counts toward each."""
    weights: FloatArray
    """(cells, taps): a triangle that peaks at the cell's center and ends at its neighbors'."""
    of_patch: IntArray
    """(patches, 4)."""


def origins(length: int, patch: int, step: int) -> IntArray:
    """The first pixel of each patch along an axis. The grid is centered."""
    return np.arange((length - patch) % step // 2, length - patch + 1, step)


@lru_cache(maxsize=4096)
def cells_along(length: int, patch: int, step: int) -> Cells:
    side = patch / 4
    centers = origins(length, patch, step)[:, None] + side * (np.arange(4) + 0.5)
    distinct, of_patch = np.unique(centers, return_inverse=True)
    taps = min(int(np.ceil(2 * side)), length)
    first = np.clip(np.floor(distinct - side + 0.5).astype(np.int64), 0, length - taps)
    offsets = first[:, None] + np.arange(taps) + 0.5 - distinct[:, None]
    weights = np.maximum(0, 1 - np.abs(offsets) / side) / side
    return Cells(first, weights.astype(float32), of_patch.reshape(-1, 4))


def histograms(
    plane: FloatArray, patch: int, step: int, *, central: bool = True, opposite: float = 0
) -> FloatArray:
    """Compute the unnormalized (n, 128) histograms of a grid, row by row.

    The layout is [cell y][cell x][orientation]; orientation k is centered on atan2(dy, dx) =
    k * 45 degrees, with y downward. A value is the mean gradient magnitude over a cell, from
    central or forward differences with the border repeated, times patch / 16. With `opposite`,
    orientation k also gets that share of orientation k + 4, and the norm stays about the same.
    """
    height, width = plane.shape
    if min(height, width) < patch:
        return np.zeros((0, 128), float32)
    rows, columns = cells_along(height, patch, step), cells_along(width, patch, step)
    plane = np.require(plane, float32, ["C", "W"])
    cells = np.empty((len(rows.first), len(columns.first), 8), float32)
    depth, padded = 1 << (rows.weights.shape[1] - 1).bit_length(), -(-width // 16) * 16
    scratch = aligned_zeros((3 * depth + 11, padded), float32)
    ring, lines, sums = scratch[11:].reshape(depth, 3, -1), scratch[8:11].ravel(), scratch[:8]
    behind, across = int(central), columns.weights * float32(patch / (32 if central else 16))
    _sum_cells(plane, *rows[:2], columns.first, across, behind, ring, lines, sums, cells)
    if opposite:
        mixing = (np.eye(8) + opposite * np.roll(np.eye(8), 4, 0)) / np.hypot(1, opposite)
        cells = (cells.reshape(-1, 8) @ mixing.astype(float32)).reshape(cells.shape)
    out = np.empty((len(rows.of_patch) * len(columns.of_patch), 128), float32)
    _gather(cells.view(np.int64), rows.of_patch, columns.of_patch, out.view(np.int64))
    return out


@jit
def _sum_cells(
    plane: FloatArray,
    top: IntArray,
    row_weights: FloatArray,
    left: IntArray,
    column_weights: FloatArray,
    behind: int,
    ring: FloatArray,
    lines: FloatArray,
    sums: FloatArray,
    cells: FloatArray,
) -> None:
    # Every loop over pixels runs along x and vectorizes. The ring holds the votes of only as many
    # rows of pixels as one row of cells needs, so that it stays in the cache.
    # `lines` is room for a row of pixels with its border, and for its vertical differences.
    use_widest_vectors()
    height, width = plane.shape
    padded, taps, done = ring.shape[2], row_weights.shape[1], 0
    line, before, slopes = lines, lines[1 - behind :], lines[2 * padded :]
    for row in range(len(top)):
        for y in range(done if done > top[row] else top[row], top[row] + taps):
            above, below, slot = y - behind * (y > 0), y + (y < height - 1), y & (len(ring) - 1)
            for x in range(width):
                line[x + 1] = plane[y, x]
                slopes[x] = plane[below, x] - plane[above, x]
            line[0], line[width + 1] = plane[y, 0], plane[y, width - 1]
            for x in range(padded):
                number, even, odd = votes(line[x + 2] - before[x], slopes[x])
                ring[slot, 0, x], ring[slot, 1, x], ring[slot, 2, x] = number, even, odd
        done = top[row] + taps
        for x in range(0, padded, LANES):
            sum_votes(ring, top[row], row_weights[row], x, sums)
        sum_columns(sums, left, column_weights, cells[row])


@jit
def _gather(cells: IntArray, rows: IntArray, columns: IntArray, out: IntArray) -> None:
    # A cell's 8 floats move as 4 words of 64 bits.
    for y in range(len(rows)):
        for x in range(len(columns)):
            patch = y * len(columns) + x
            for i in range(4):
                for j in range(4):
                    row, column, at = np.uint64(rows[y, i]), np.uint64(columns[x, j]), 4 * i + j
                    for k in range(4):
                        out[patch, 4 * at + k] = cells[row, column, k]


@jit
def normalize(values: FloatArray, contrast: float) -> FloatArray:
    """Scale rows to unit norm, clamp and rescale them (Lowe, 2004), in place.

    A row whose norm is below `contrast` fades toward zero, so that noise is not amplified.
    """
    use_widest_vectors()
    flat = larger(DEAD_ZONE * contrast, 1e-7)
    slope = float32(1) / larger(contrast - flat, 1e-30)
    for row in range(len(values)):
        energy = float32(0)
        for i in range(values.shape[1]):
            energy += values[row, i] * values[row, i]
        norm = np.sqrt(energy)
        ceiling, energy = float32(CLAMP) * norm, float32(0)
        for i in range(values.shape[1]):
            clamped = smaller(values[row, i], ceiling)
            energy += clamped * clamped
        gain = float32(0)
        if norm > flat:
            # Just under 1, so that rounding cannot lift a norm above it.
            fade = smaller((norm - flat) * slope, 1 - 4e-7)
            gain = fade / np.sqrt(energy)
        for i in range(values.shape[1]):
            values[row, i] = smaller(values[row, i], ceiling) * gain
    return values


def to_bytes(values: FloatArray) -> IntArray:
    """Round normalized values to uint8 multiples of BYTE_UNIT."""
    out = np.empty(values.shape, np.uint8)
    _round(values.reshape(-1), out.reshape(-1))
    return out


@jit
def _round(values: FloatArray, out: IntArray) -> None:
    use_widest_vectors()
    for i in range(len(values)):
        out[i] = np.int32(smaller(values[i] * float32(1 / BYTE_UNIT) + float32(0.5), float32(255)))
