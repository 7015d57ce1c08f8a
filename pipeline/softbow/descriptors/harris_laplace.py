"""Harris-Laplace interest points (Mikolajczyk and Schmid, 2004), on an octave pyramid."""

from collections.abc import Iterator

import numpy as np

from softbow.core.arrays import Array, FloatArray
from softbow.core.jit import inline, jit

LEVELS = 3
"""Scales searched in each octave."""
FIRST_SCALE = 1.1
INTEGRATION = 1.2
"""The Harris window's scale over the derivatives'. At 1 blobs are missed; wider finds fewer."""
CAMERA_BLUR = 0.5
SAMPLING_VARIANCE = 1 / 3
"""How much finite differences and interpolation widen a blob, in squared pixels."""
TRACE_WEIGHT = 0.05
THRESHOLD = 5e-4**4
"""The response is a fourth power of contrast. A pixel that is one grey level off stays below."""
MAGNIFICATION = 12.0
"""The side of the patch over the characteristic scale: four cells of three scales each."""
SMALLEST_OCTAVE = 12
SCALES = FIRST_SCALE * 2 ** (np.arange(-1, LEVELS + 1) / LEVELS)
"""Of one octave, in its own pixels. The first and last only bracket the Laplacian's extremum."""


def detect(grey: FloatArray, *, limit: int) -> FloatArray:
    """Find up to `limit` points of a float32 (h, w) image in [0, 1], strongest first.

    A point is a spatial maximum of the Harris response at which the scale-normalized Laplacian
    has an extremum over scale. Returns (n, 3) float32 frames: x and y, with the center of pixel i
    at i + 0.5, and the side of the patch.
    """
    by_level = [np.empty((0, 4), np.float32)]
    for octave, stack in enumerate(_octaves(grey)):
        for level in range(1, LEVELS + 1):
            points = _select(_harris(stack[level], SCALES[level]), stack, level)
            points[:, :3] *= 2**octave
            by_level.append(points)
    points = np.concatenate(by_level)
    return points[np.argsort(-points[:, 3], kind="stable")[:limit], :3]


def _octaves(grey: FloatArray) -> Iterator[FloatArray]:
    """Yield the image blurred to each of SCALES, then the same at half the size, and so on."""
    import cv2

    image: Array = np.ascontiguousarray(grey, np.float32)
    blur = CAMERA_BLUR
    while min(image.shape) >= SMALLEST_OCTAVE:
        stack = np.empty((len(SCALES), *image.shape), np.float32)
        for level, scale in enumerate(SCALES):
            image = cv2.GaussianBlur(image, (0, 0), np.sqrt(scale**2 - blur**2), dst=stack[level])
            blur = scale
        yield stack
        # Means of 2x2 pixels keep positions proportional, and add a variance of 1/4.
        source = stack[LEVELS - 1, : image.shape[0] // 2 * 2, : image.shape[1] // 2 * 2]
        image = cv2.resize(source, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
        blur = np.sqrt(SCALES[LEVELS - 1] ** 2 + 0.25) / 2


def _harris(blurred: FloatArray, scale: float) -> FloatArray:
    """det M - k trace^2 M, where M is the local mean of the scale-normalized gradient's square."""
    import cv2

    dx = cv2.Scharr(blurred, cv2.CV_32F, 1, 0, scale=scale / 32)
    dy = cv2.Scharr(blurred, cv2.CV_32F, 0, 1, scale=scale / 32)
    window = INTEGRATION * scale
    size = 2 * round(3.5 * window) + 1
    xx, xy, yy = (cv2.GaussianBlur(m, (size, size), window) for m in (dx * dx, dx * dy, dy * dy))
    return xx * yy - xy * xy - TRACE_WEIGHT * (xx + yy) ** 2


@inline
def _vertex(before: float, peak: float, after: float) -> float:
    """Where the parabola through three samples peaks, relative to the middle one."""
    return 0.5 * (before - after) / (before - 2.0 * peak + after)


@inline
def _summit(response: FloatArray, i: int, j: int) -> tuple[float, float]:
    """The x and y at which the quadratic through the 3x3 samples around row i, column j peaks."""
    above, row, below = response[i - 1], response[i], response[i + 1]
    dx, dy = (row[j + 1] - row[j - 1]) / 2, (below[j] - above[j]) / 2
    xx, yy = row[j - 1] + row[j + 1] - 2.0 * row[j], above[j] + below[j] - 2.0 * row[j]
    xy = (above[j - 1] + below[j + 1] - above[j + 1] - below[j - 1]) / 4
    determinant = xx * yy - xy * xy
    return j + (xy * dy - yy * dx) / determinant, i + (xy * dx - xx * dy) / determinant


@inline
def _laplacian(stack: FloatArray, level: int, x: float, y: float) -> float:
    """The scale-normalized Laplacian, interpolated between pixels."""
    image, total = stack[level], 0.0
    for i in range(int(y), int(y) + 2):
        for j in range(int(x), int(x) + 2):
            around = image[i - 1, j] + image[i + 1, j] + image[i, j - 1] + image[i, j + 1]
            total += (1 - abs(y - i)) * (1 - abs(x - j)) * (around - 4 * image[i, j])
    return total * SCALES[level] ** 2


@jit
def _select(response: FloatArray, stack: FloatArray, level: int) -> FloatArray:
    """The x, y, side and response of each point at one level, in the octave's pixels."""
    height, width = response.shape
    points = np.empty((response.size // 4, 4), np.float32)
    count = 0
    # Few pixels are maxima, so the Laplacian is taken at those alone.
    for i in range(2, height - 2):
        above, row, below = response[i - 1], response[i], response[i + 1]
        for j in range(2, width - 2):
            peak = row[j]
            # Of equal neighbors the first wins, so no two maxima touch.
            if peak <= max(THRESHOLD, row[j - 1], above[j - 1], above[j], above[j + 1]):
                continue
            if peak < max(row[j + 1], below[j - 1], below[j], below[j + 1]):
                continue
            x, y = _summit(response, i, j)
            if not (abs(x - j) < 1 and abs(y - i) < 1):
                continue
            finer = _laplacian(stack, level - 1, x, y)
            here = _laplacian(stack, level, x, y)
            coarser = _laplacian(stack, level + 1, x, y)
            if here * (here - finer) > 0 and here * (here - coarser) >= 0:
                scale = SCALES[level] * 2 ** (_vertex(finer, here, coarser) / LEVELS)
                side = MAGNIFICATION * np.sqrt(scale**2 - SAMPLING_VARIANCE)
                points[count, :3] = x + 0.5, y + 0.5, side
                points[count, 3] = peak
                count += 1
    return points[:count]
