"""SIFT on a regular grid: cell histograms once for an image, then 4x4 cells for a descriptor."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy import float32

from softbow.arrays import FloatArray, IntArray
from softbow.jit import inline, kernel
from softbow.vector_math import add_eight, aligned_zeros, larger, smaller, use_widest_vectors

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
    overlap: int
    """The most cells that one pixel counts toward."""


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
    overlap = np.max(np.searchsorted(first, first + taps) - np.arange(len(first)))
    return Cells(first, weights.astype(float32), of_patch.reshape(-1, 4), int(overlap))


def histograms(plane: FloatArray, patch: int, step: int, *, central: bool = True) -> FloatArray:
    """Compute the unnormalized (n, 128) histograms of a grid, row by row.

    The layout is [cell y][cell x][orientation]; orientation k is centered on atan2(dy, dx) =
    k * 45 degrees, with y downward. A value is the mean gradient magnitude over a cell, from
    central or forward differences with the border repeated, times patch / 16.
    """
    height, width = plane.shape
    if min(height, width) < patch:
        return np.zeros((0, 128), float32)
    rows, columns = cells_along(height, patch, step), cells_along(width, patch, step)
    plane = np.require(plane, float32, ["C", "W"])
    cells = np.zeros((len(rows.first), len(columns.first), 8), float32)
    ring = aligned_zeros((max(rows.overlap, 2), 8, -(-width // 16) * 16), float32)
    lines = aligned_zeros((4, ring.shape[2] + 16), float32)
    spare = aligned_zeros((ring[0].size,), float32)
    behind, gain = int(central), float32(patch / (32 if central else 16))
    _add_cells(plane, *rows[:2], *columns[:2], behind, gain, ring, lines, spare, cells)
    out = np.empty((len(rows.of_patch) * len(columns.of_patch), 128), float32)
    _gather(cells, rows.of_patch, columns.of_patch, out)
    return out


@inline
def _octant(dx: float32, dy: float32) -> float32:
    """atan2(dy, dx) in eighths of a turn, from -4 to 4, to within 2e-5."""
    x, y = abs(dx), abs(dy)
    ratio = smaller(x, y) / (larger(x, y) + float32(1e-30))
    square = ratio * ratio
    series = float32(-0.1083946) + square * float32(0.0265281)
    series = float32(0.2293626) + square * series
    series = float32(-0.4205504) + square * series
    angle = ratio * (float32(1.2730690) + square * series)
    angle = float32(2) - angle if y > x else angle
    angle = float32(4) - angle if dx < 0 else angle
    return -angle if dy < 0 else angle


@kernel
def _add_cells(
    plane: FloatArray,
    top: IntArray,
    row_weights: FloatArray,
    left: IntArray,
    column_weights: FloatArray,
    behind: int,
    gain: float32,
    ring: FloatArray,
    lines: FloatArray,
    spare: FloatArray,
    cells: FloatArray,
) -> None:
    # Every loop over pixels runs along x and vectorizes. Only the few rows of cells that the
    # current row of pixels touches are open, in a ring that stays in the first-level cache.
    use_widest_vectors()
    height, width = plane.shape
    depth, padded, taps = len(ring), ring.shape[2], row_weights.shape[1]
    line, slopes, angles, magnitudes = lines[0], lines[1], lines[2], lines[3]
    before, oldest, newest = line[1 - behind :], 0, 0
    for y in range(top[0], top[len(top) - 1] + taps):
        above, below = y - behind * (y > 0), y + (y < height - 1)
        for x in range(width):
            line[x + 1] = plane[y, x]
            slopes[x] = plane[below, x] - plane[above, x]
        line[0], line[width + 1] = plane[y, 0], plane[y, width - 1]
        for x in range(padded):
            dx, dy = line[x + 2] - before[x], slopes[x]
            angles[x] = _octant(dx, dy)
            magnitudes[x] = np.sqrt(dx * dx + dy * dy)
        while newest < len(top) and top[newest] <= y:
            newest += 1
        for row in range(oldest, newest, 2):
            weight = gain * row_weights[row, y - top[row]]
            other = (
                gain * row_weights[row + 1, y - top[row + 1]] if row + 1 < newest else float32(0)
            )
            _add_orientations(
                angles, magnitudes, weight, ring[row % depth], other, ring[(row + 1) % depth]
            )
        while oldest < len(top) and top[oldest] + taps == y + 1:
            _close_row(ring[oldest % depth], spare, left, column_weights, cells[oldest])
            oldest += 1


@inline
def _add_orientations(
    angles: FloatArray,
    magnitudes: FloatArray,
    weight: float32,
    sums: FloatArray,
    other_weight: float32,
    other_sums: FloatArray,
) -> None:
    # Bins k and k + 4 are opposite, so one angular distance serves both, in two rows of cells.
    for k in range(4):
        for x in range(sums.shape[1]):
            vote, distance = magnitudes[x], abs(angles[x] - float32(k))
            near = larger(vote - vote * distance, 0)
            far = larger(vote - vote * abs(distance - float32(4)), 0)
            sums[k, x] += weight * near
            sums[k + 4, x] += weight * far
            other_sums[k, x] += other_weight * near
            other_sums[k + 4, x] += other_weight * far


@inline
def _close_row(
    sums: FloatArray, spare: FloatArray, left: IntArray, weights: FloatArray, cells: FloatArray
) -> None:
    # Once transposed, a pixel's eight orientations are one vector.
    for x in range(sums.shape[1]):
        for k in range(8):
            spare[np.uint64(8 * x + k)] = sums[k, x]
    for k in range(8):
        for x in range(sums.shape[1]):
            sums[k, x] = 0
    for tap in range(weights.shape[1]):
        for cell in range(len(left)):
            add_eight(cells, 8 * cell, weights[cell, tap], spare, 8 * (left[cell] + tap))


@kernel
def _gather(cells: FloatArray, rows: IntArray, columns: IntArray, out: FloatArray) -> None:
    for y in range(len(rows)):
        for x in range(len(columns)):
            patch = y * len(columns) + x
            for i in range(128):
                out[patch, i] = 0
            for i in range(4):
                for j in range(4):
                    cell = rows[y, i] * cells.shape[1] + columns[x, j]
                    add_eight(out, 128 * patch + 32 * i + 8 * j, 1, cells, 8 * cell)


@kernel
def normalize(values: FloatArray, contrast: float) -> FloatArray:
    """Scale rows to unit norm, clamp and rescale them (Lowe, 2004), in place.

    A row whose norm is below `contrast` fades toward zero, so that noise is not amplified.
    """
    use_widest_vectors()
    flat = max(DEAD_ZONE * contrast, 1e-7)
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
            fade = min((norm - flat) / max(contrast - flat, 1e-30), 1 - 4e-7)
            gain = float32(fade) / np.sqrt(energy)
        for i in range(values.shape[1]):
            values[row, i] = smaller(values[row, i], ceiling) * gain
    return values


def to_bytes(values: FloatArray) -> IntArray:
    """Round normalized values to uint8 multiples of BYTE_UNIT."""
    out = np.empty(values.shape, np.uint8)
    _round(values.reshape(-1), out.reshape(-1))
    return out


@kernel
def _round(values: FloatArray, out: IntArray) -> None:
    use_widest_vectors()
    for i in range(len(values)):
        out[i] = np.int32(smaller(values[i] * float32(1 / BYTE_UNIT) + float32(0.5), float32(255)))
