"""Local color statistics on a grid (Perronnin, Sánchez and Mensink, 2010)."""

from typing import ClassVar, Literal

import numpy as np

from softbow.core.arrays import Array, FloatArray, IntArray
from softbow.core.errors import InputError
from softbow.core.items import DescriptorSet
from softbow.core.jit import jit
from softbow.core.text import counted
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
    """The mean and standard deviation of L*, a* and b* in each of 4x4 cells: 96 values.

    An image that is neither grey nor RGB gives those of each band instead: 32 values a band.
    """

    kind: Literal["color_moments"] = "color_moments"

    dimensions: ClassVar[int] = 96
    any_bands: ClassVar[bool] = True

    def check_bands(self, bands: int, dimensions: int) -> None:
        if 32 * (3 if bands == 1 else bands) != dimensions:
            raise InputError(
                f"it has {counted(bands, 'band')}, and the training images {dimensions // 32}"
            )

    def describe(self, image: FloatArray) -> DescriptorSet:
        import cv2

        height, width = image.shape[:2]
        planes: Array = image if image.ndim == 3 else cv2.cvtColor(image, cv2.COLOR_GRAY2RGB)
        if (bands := planes.shape[2]) == 3:
            planes, levels = cv2.cvtColor(planes, cv2.COLOR_RGB2Lab), np.array([GAINS, OFFSETS])
        else:
            levels = np.repeat([[254.0], [1.0]], bands, axis=1)
        values = np.concatenate([_patches(planes, levels, *scale) for scale in self.scales()])
        return DescriptorSet(values, self.frames(width, height), (width, height), UNIT)


def _patches(planes: FloatArray, levels: FloatArray, patch: int, step: int) -> IntArray:
    """(n, 32 bands) uint8, row by row, each [cell y][cell x][the means, then the deviations].

    `levels` has each band's gain and then its offset, (2, bands).
    """
    starts = np.arange(4) * patch // 4
    # Patches that overlap share cells, so each distinct cell is computed once.
    (tops, rows), (lefts, columns) = (
        np.unique(origins(side, patch, step)[:, None] + starts, return_inverse=True)
        for side in planes.shape[:2]
    )
    lines = planes.reshape(len(planes), -1)
    cells = _cell_moments(lines, levels[0], levels[1], tops, lefts, patch - starts[3])
    chosen = rows.reshape(-1, 1, 4, 1) * len(lefts) + columns.reshape(1, -1, 1, 4)
    return cells.reshape(-1, levels.size).take(chosen, axis=0).reshape(-1, 16 * levels.size)


@jit
def _cell_moments(
    lines: FloatArray,
    gains: FloatArray,
    offsets: FloatArray,
    tops: IntArray,
    lefts: IntArray,
    side: int,
) -> IntArray:
    """The scaled moments of square cells of an image given as (h, w * bands)."""
    bands = len(gains)
    cells = np.empty((len(tops), len(lefts), 2 * bands), np.uint8)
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
            for c in range(bands):
                mean = mean_square = 0.0
                for x in range(left, left + side):
                    mean += sums[bands * x + c] / side**2
                    mean_square += squares[bands * x + c] / side**2
                deviation = np.sqrt(max(mean_square - mean * mean, 0.0))
                cells[i, j, c] = min(max(offsets[c] + gains[c] * mean + 0.5, 0), 255)
                cells[i, j, bands + c] = min(DEVIATION_GAIN * gains[c] * deviation + 0.5, 255)
    return cells
