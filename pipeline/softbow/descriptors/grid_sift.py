"""SIFT on a regular grid: cell histograms once for an image, then 4x4 cells for a descriptor."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy import float32

from softbow.arrays import FloatArray, IntArray
from softbow.jit import inline, kernel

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


def histograms(plane: FloatArray, patch: int, step: int) -> FloatArray:
    """Compute the unnormalized (n, 128) histograms of a grid, row by row.

    The layout is [cell y][cell x][orientation]; orientation k is centered on atan2(dy, dx) =
    k * 45 degrees, with y downward. A value is the mean gradient magnitude over a cell, from
    central differences with the border repeated, times patch / 16.
    """
    height, width = plane.shape
    if min(height, width) < patch:
        return np.zeros((0, 128), float32)
    rows, columns = cells_along(height, patch, step), cells_along(width, patch, step)
    plane = np.require(plane, float32, ["C", "W"])
    cells = _cell_histograms(plane, *rows[:2], *columns[:2], float32(patch / 16))
    return _gather(cells, rows.of_patch, columns.of_patch)


@inline
def _octant(dx: float32, dy: float32) -> float32:
    """atan2(dy, dx) in eighths of a turn, from -4 to 4, to within 2e-5."""
    x, y = abs(dx), abs(dy)
    ratio = min(x, y) / (max(x, y) + float32(1e-30))
    square = ratio * ratio
    series = float32(-0.1083946) + square * float32(0.0265281)
    series = float32(0.2293626) + square * series
    series = float32(-0.4205504) + square * series
    angle = ratio * (float32(1.2730690) + square * series)
    angle = float32(2) - angle if y > x else angle
    angle = float32(4) - angle if dx < 0 else angle
    return -angle if dy < 0 else angle


@kernel
def _cell_histograms(
    plane: FloatArray,
    top: IntArray,
    row_weights: FloatArray,
    left: IntArray,
    column_weights: FloatArray,
    gain: float32,
) -> FloatArray:
    # Every loop over pixels runs along x and vectorizes. Only the few rows of cells that the
    # current row of pixels touches are open, in a ring that stays in the first-level cache.
    height, width = plane.shape
    padded = (width + 31) // 32 * 32
    taps = row_weights.shape[1]
    depth = np.max(np.searchsorted(top, top + taps) - np.arange(len(top)))
    ring = np.zeros((depth, 8, padded), float32)
    lines = np.zeros((3, padded + 2), float32)
    angles, magnitudes = np.empty(padded, float32), np.empty(padded, float32)
    cells = np.empty((len(top), len(left), 8), float32)
    oldest = 0
    for y in range(top[0], top[-1] + taps):
        above, below = max(y - 1, 0), min(y + 1, height - 1)
        for x in range(width):
            lines[0, x + 1] = plane[y, x]
            lines[1, x] = plane[below, x] - plane[above, x]
        lines[0, 0], lines[0, width + 1] = plane[y, 0], plane[y, width - 1]
        for x in range(padded):
            dx, dy = lines[0, x + 2] - lines[0, x], lines[1, x]
            angles[x] = _octant(dx, dy)
            magnitudes[x] = np.sqrt(dx * dx + dy * dy)
        row = oldest
        while row < len(top) and top[row] <= y:
            weight = float32(0.5) * gain * row_weights[row, y - top[row]]
            _add_orientations(angles, magnitudes, weight, ring[row % depth])
            row += 1
        while oldest < len(top) and top[oldest] + taps == y + 1:
            _close_row(ring[oldest % depth], left, column_weights, cells[oldest])
            oldest += 1
    return cells


@inline
def _add_orientations(
    angles: FloatArray, magnitudes: FloatArray, weight: float32, sums: FloatArray
) -> None:
    # Bins k and k + 4 are opposite, so one angular distance serves both.
    for k in range(4):
        near, far = sums[k], sums[k + 4]
        for x in range(len(angles)):
            distance = abs(angles[x] - float32(k))
            vote = weight * magnitudes[x]
            near[x] += vote * max(float32(1) - distance, float32(0))
            far[x] += vote * max(float32(1) - abs(distance - float32(4)), float32(0))


@inline
def _close_row(sums: FloatArray, left: IntArray, weights: FloatArray, cells: FloatArray) -> None:
    # Eight running sums side by side hide the latency of each other's additions.
    for cell in range(len(left)):
        s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = float32(0)
        for tap in range(weights.shape[1]):
            w, x = weights[cell, tap], np.uint64(left[cell] + tap)
            s0, s1 = s0 + w * sums[0, x], s1 + w * sums[1, x]
            s2, s3 = s2 + w * sums[2, x], s3 + w * sums[3, x]
            s4, s5 = s4 + w * sums[4, x], s5 + w * sums[5, x]
            s6, s7 = s6 + w * sums[6, x], s7 + w * sums[7, x]
        for k, total in enumerate((s0, s1, s2, s3, s4, s5, s6, s7)):
            cells[cell, k] = total
    sums[:] = 0


@kernel
def _gather(cells: FloatArray, rows: IntArray, columns: IntArray) -> FloatArray:
    # A cell's 8 floats move as 4 words of 64 bits.
    source = cells.view(np.int64)
    out = np.empty((len(rows), len(columns), 4, 4, 4), np.int64)
    for y in range(len(rows)):
        for x in range(len(columns)):
            for i in range(4):
                for j in range(4):
                    row, column = np.uint64(rows[y, i]), np.uint64(columns[x, j])
                    for k in range(4):
                        out[y, x, i, j, k] = source[row, column, k]
    return out.reshape(-1, 64).view(float32)


@kernel
def normalize(values: FloatArray, contrast: float) -> FloatArray:
    """Scale rows to unit norm, clamp and rescale them (Lowe, 2004), in place.

    A row whose norm is below `contrast` fades toward zero, so that noise is not amplified.
    """
    flat = max(DEAD_ZONE * contrast, 1e-7)
    for row in range(len(values)):
        energy = float32(0)
        for i in range(values.shape[1]):
            energy += values[row, i] * values[row, i]
        norm = np.sqrt(energy)
        ceiling, energy = float32(CLAMP) * norm, float32(0)
        for i in range(values.shape[1]):
            clamped = min(values[row, i], ceiling)
            energy += clamped * clamped
        gain = float32(0)
        if norm > flat:
            # Just under 1, so that rounding cannot lift a norm above it.
            fade = min((norm - flat) / max(contrast - flat, 1e-30), 1 - 4e-7)
            gain = float32(fade) / np.sqrt(energy)
        for i in range(values.shape[1]):
            values[row, i] = min(values[row, i], ceiling) * gain
    return values


@kernel
def to_bytes(values: FloatArray) -> IntArray:
    """Round normalized values to uint8 multiples of BYTE_UNIT."""
    flat = values.reshape(-1)
    out = np.empty(len(flat), np.uint8)
    for i in range(len(flat)):
        out[i] = np.int32(min(flat[i] * float32(1 / BYTE_UNIT) + float32(0.5), float32(255)))
    return out.reshape(values.shape)
