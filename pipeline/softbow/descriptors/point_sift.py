"""Upright SIFT histograms at any positions and sizes, from a pyramid of gradients."""

import numpy as np
from numpy import float32

from softbow.core.arrays import Array, FloatArray, IntArray
from softbow.core.jit import jit


def histograms(plane: FloatArray, frames: FloatArray) -> FloatArray:
    """Compute unnormalized (n, 128) histograms at (n, 3) frames: x, y and the patch's side.

    Layout and units are those of `grid_sift.histograms`. Each patch is read from the halving of
    the (h, w) plane in which its side is nearest to 16. Outside the plane there is no gradient.
    """
    import cv2

    out = np.zeros((len(frames), 128), float32)
    levels = np.maximum(np.rint(np.log2(frames[:, 2] / 16)), 0).astype(int)
    image: Array = np.ascontiguousarray(plane, float32)
    for level in range(levels.max(initial=-1) + 1):
        if level:
            height, width = image.shape
            even = cv2.copyMakeBorder(image, 0, height % 2, 0, width % 2, cv2.BORDER_REPLICATE)
            image = cv2.resize(even, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
        dx, dy = (
            cv2.Sobel(image, -1, x, y, ksize=1, scale=0.5, borderType=cv2.BORDER_REPLICATE)
            for x, y in ((1, 0), (0, 1))
        )
        magnitudes, angles = (np.asarray(polar, float32) for polar in cv2.cartToPolar(dx, dy))
        scaled = np.ascontiguousarray(frames / 2**level, float32)
        _accumulate(magnitudes, angles, scaled, np.flatnonzero(levels == level), out)
    return out


@jit
def _accumulate(
    magnitudes: FloatArray, angles: FloatArray, frames: FloatArray, rows: IntArray, out: FloatArray
) -> None:
    # The weights are separable. A line of pixels is first summed into one row of cells, four
    # additions a pixel, and that row then joins two rows of the patch in a loop that vectorizes.
    # Cells -1 and 4 take what falls outside, and unsigned indices skip the check for negatives.
    height, width = magnitudes.shape
    one, eight = np.uint64(1), np.uint64(8)
    line, cells = np.zeros(7 * 8, float32), np.empty((7, 32), float32)
    for row in rows:
        cell = frames[row, 2] / float32(4)
        # Pixels count from the center of cell -1 to that of cell 4.
        left = frames[row, 0] - float32(0.5) - float32(2.5) * cell
        top = frames[row, 1] - float32(0.5) - float32(2.5) * cell
        x_start, x_stop = max(int(np.ceil(left)), 0), min(int(np.ceil(left + 5 * cell)), width)
        y_start, y_stop = max(int(np.ceil(top)), 0), min(int(np.ceil(top + 5 * cell)), height)
        cells[:] = 0
        for y in range(y_start, y_stop):
            for x in range(x_start, x_stop):
                across = (float32(x) - left) / cell
                turn = angles[y, np.uint64(x)] * float32(4 / np.pi)
                j, k = np.int32(across), np.int32(turn)
                magnitude = magnitudes[y, np.uint64(x)]
                right = magnitude * (across - float32(j))
                stays, share = magnitude - right, turn - float32(k)
                low = np.uint64(j) * eight + np.uint64(k) % eight
                high = np.uint64(j) * eight + (np.uint64(k) + one) % eight
                line[low] += stays - stays * share
                line[high] += stays * share
                line[low + eight] += right - right * share
                line[high + eight] += right * share
            down = (float32(y) - top) / cell
            i = int(down)
            share = down - float32(i)
            for b in range(32):
                cells[i, b] += line[8 + b] * (float32(1) - share)
                cells[i + 1, b] += line[8 + b] * share
            line[:] = 0
        # The mean over cell^2 pixels, times side / 16.
        for i in range(4):
            for b in range(32):
                out[row, 32 * i + b] = cells[i + 1, b] / (float32(4) * cell)
