"""Local color statistics on a grid (Perronnin, Sánchez and Mensink, 2010)."""

from typing import ClassVar, Literal

import numpy as np

from softbow.core.arrays import Array, FloatArray, IntArray
from softbow.core.items import DescriptorSet
from softbow.core.jit import jit
from softbow.descriptors.grid_sift import origins
from softbow.descriptors.sift import Grid

GAINS = np.array([0.59, 1.18, 1.18])
"""Bytes per unit of L*, a* and b*: sRGB just fits, and lightness counts half as much as chroma."""
OFFSETS = np.array([0, 128, 128])
"""Neutral chroma is mid-range, so that no color, not even black, is a row of zeros."""
DEVIATION_GAIN = 3
"""Deviations are small beside differences between means, and would otherwise not count."""
UNIT = 1 / 768


class ColorMoments(Grid):
    """The mean and standard deviation of L*, a* and b* in each of 4x4 cells: 96 values."""

    kind: Literal["color_moments"] = "color_moments"

    dimensions: ClassVar[int] = 96

    def describe(self, image: FloatArray) -> DescriptorSet:
        import cv2

        height, width = image.shape[:2]
        rgb = image if image.ndim == 3 else cv2.cvtColor(image, cv2.COLOR_GRAY2RGB)
        lab: Array = cv2.cvtColor(rgb, cv2.COLOR_RGB2Lab)
        values = np.concatenate([_patches(lab, patch, step) for patch, step in self.scales()])
        return DescriptorSet(values, self.frames(width, height), (width, height), UNIT)


def _patches(lab: FloatArray, patch: int, step: int) -> IntArray:
    """(n, 96) uint8, row by row, each [cell y][cell x][three means, three deviations]."""
    starts = np.arange(4) * patch // 4
    # Patches that overlap share cells, so each distinct cell is computed once.
    (tops, rows), (lefts, columns) = (
        np.unique(origins(side, patch, step)[:, None] + starts, return_inverse=True)
        for side in lab.shape[:2]
    )
    cells = _cell_moments(lab.reshape(len(lab), -1), tops, lefts, patch - starts[3])
    chosen = rows.reshape(-1, 1, 4, 1) * len(lefts) + columns.reshape(1, -1, 1, 4)
    return cells.reshape(-1, 6).take(chosen, axis=0).reshape(-1, 96)


@jit
def _cell_moments(lines: FloatArray, tops: IntArray, lefts: IntArray, side: int) -> IntArray:
    """The scaled moments of square cells of an image given as (h, 3w)."""
    cells = np.empty((len(tops), len(lefts), 6), np.uint8)
    sums, squares = np.empty(lines.shape[1]), np.empty(lines.shape[1])
    # Summing down the columns first lets the loop over all pixels vectorize.
    for i, top in enumerate(tops):
        sums[:], squares[:] = 0, 0
        for y in range(top, top + side):
            for x in range(lines.shape[1]):
                value = np.float64(lines[y, x])
                sums[x] += value
                squares[x] += value * value
        for j, left in enumerate(lefts):
            for c in range(3):
                mean = mean_square = 0.0
                for x in range(left, left + side):
                    mean += sums[3 * x + c] / side**2
                    mean_square += squares[3 * x + c] / side**2
                deviation = np.sqrt(max(mean_square - mean * mean, 0.0))
                cells[i, j, c] = min(max(OFFSETS[c] + GAINS[c] * mean + 0.5, 0), 255)
                cells[i, j, 3 + c] = min(DEVIATION_GAIN * GAINS[c] * deviation + 0.5, 255)
    return cells
