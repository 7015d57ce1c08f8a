"""From pixels of any type to the float image that descriptors take."""

from typing import Literal

import numpy as np

from softbow.core.arrays import Array, FloatArray
from softbow.core.errors import InputError
from softbow.core.items import Pixels
from softbow.datasets.readers.raster import FILLED, Raster, composited_bands, type_white

Range = Literal["auto"] | float | tuple[float, float]
STRIP = 1 << 24
"""The most values that are held as floats at full size."""
OUTLIER_SHARE = 0.02
"""At most this share of the values are outliers, if a gap parts them from the others."""
STRAY_SHARE = 0.001
"""At most this share are outliers if no gap does."""
OUTLIER_GAP, OFFSET = 3, 4
"""How far outliers lie from the other values, and an offset from 0, in spans of those values."""
SAMPLED_VALUES = 1 << 22


def to_float(array: Array, range: Range = "auto") -> FloatArray:
    """Turn grey, RGB or RGBA pixels into float32 from 0 to 1, (h, w) if grey or else (h, w, 3).

    `range` is the level of white. With "auto" it is the image's own maximum, so the type and the
    exposure do not matter.
    """
    if np.ndim(array) == 3 and np.shape(array)[2] > 4:
        raise InputError(f"shaped {np.shape(array)}: more than four bands. Keep one or three, last")
    pixels = composited_bands(Raster(array), None, None, False, remarks := list[str]())
    if FILLED in remarks:
        raise InputError("has pixels that are NaN or infinite")
    return np.asarray(normalized(pixels, range, (pixels.shape[1], pixels.shape[0]), []))


def resized_shape(
    width: int, height: int, max_side: int | None, min_side: int | None
) -> tuple[int, int]:
    """Scale a size to lie between `min_side` and `max_side`, which wins if both cannot hold."""
    scale = max(1.0, (min_side or 0) / min(width, height))
    scale = min(scale, max_side / max(width, height)) if max_side else scale
    return max(1, round(width * scale)), max(1, round(height * scale))


def normalized(pixels: Array, range: Range, size: tuple[int, int], remarks: list[str]) -> Pixels:
    """Scale to [0, 1], and then resize to (width, height), so that no integer type rounds."""
    if flat := _is_flat(pixels):
        pixels = np.full((size[1], size[0], *pixels.shape[2:]), pixels.min(axis=(0, 1)))
    low = 0.0 if pixels.dtype.kind == "u" else float(pixels.min())
    high = float(pixels.max())
    if range == "auto":
        black, white = _own_range(pixels, low, high, remarks)
    else:
        black, white = range if isinstance(range, tuple) else (0.0, range)
        if not flat and (64 * (high - black) < white - black or pixels.min() >= white):
            remarks.append("its levels lie almost wholly outside dataset.range. Check that key")
    span = white - black or 1.0
    work_dtype = np.result_type(pixels.dtype, np.float32)

    def scaled(rows: Array) -> FloatArray:
        rows = np.subtract(rows, black, dtype=work_dtype) if black else rows
        image = np.divide(rows, span, dtype=work_dtype, order="C")
        if low < black or high - black > span:
            np.clip(image, 0, 1, out=image)
        return image.astype(np.float32, copy=False)

    if size == (pixels.shape[1], pixels.shape[0]):
        image = scaled(pixels).view(Pixels)
    elif pixels.size <= STRIP:
        image = _resize(scaled(pixels), size).view(Pixels)
    else:
        strips = np.array_split(pixels, min(len(pixels), pixels.size // STRIP + 1))
        narrow = np.vstack([_resize(scaled(strip), (size[0], len(strip))) for strip in strips])
        image = _resize(narrow, size).view(Pixels)
    if range == "auto" and not black:
        image.exposure = white / (type_white(pixels.dtype, white) or white)
    image.remarks = tuple(remarks)
    return image


def _own_range(pixels: Array, low: float, high: float, remarks: list[str]) -> tuple[float, float]:
    """Return the levels of black and white: 0 and the maximum, unless that would lose the picture.

    Outliers and an offset are removed only from an image with levels finer than 8 bits.
    """
    if pixels.dtype == np.uint8 or _is_spread(pixels, low, high):
        return min(low, 0.0), high
    low, stride = float(pixels.min()), int(np.sqrt(pixels.size / SAMPLED_VALUES)) + 1
    values = np.sort(pixels[::stride, ::stride], axis=None).astype(float)
    # The extremes count once each, since nodata that is not declared may fill any share.
    values = np.r_[low, values[(values > low) & (values < high)], high]
    steps = np.diff(values)
    if high - min(low, 0) <= 256 * steps.min(where=steps > 0, initial=np.inf):
        return min(low, 0.0), high
    low, high = _without_outliers(values)
    if (low, high) != (values[0], values[-1]):
        remarks.append("extreme pixels are clipped. dataset.range sets the levels instead")
    if low > OFFSET * (high - low):
        remarks.append("an offset is removed. dataset.range: [low, high] sets the levels instead")
        return low, high
    return min(low, 0.0), high


def _is_spread(pixels: Array, low: float, high: float) -> bool:
    """Tell from a sample that the levels fill their range, which rules out outliers and offsets."""
    values = np.sort(pixels[::13, ::13], axis=None)
    first, stop = values.searchsorted(values[0], "right"), values.searchsorted(values[-1])
    if (few := (stop - first) // 16) < 10:
        return False
    span = float(values[stop - few]) - float(values[first + few])
    return (1 + OUTLIER_GAP) * span > high - min(low, 0)


def _without_outliers(values: Array) -> tuple[float, float]:
    """Return the first and the last of the sorted values that are not outliers."""
    few, steps = int(OUTLIER_SHARE * len(values)), np.diff(values)
    last = len(steps) - few
    gaps = np.flatnonzero(steps > OUTLIER_GAP * (values[last] - values[few] or np.inf))
    low = values[gaps[gaps < few].max(initial=-1) + 1]
    high = values[min(gaps[gaps >= last], default=-1)]
    values = values[(values >= low) & (values <= high)]
    strays = int(STRAY_SHARE * len(values))
    low, high = values[strays], values[-1 - strays]
    reach = OUTLIER_GAP * (high - low or np.inf)
    values = values[(values >= low - reach) & (values <= high + reach)]
    return float(values[0]), float(values[-1])


def _resize(image: FloatArray, size: tuple[int, int]) -> FloatArray:
    import cv2

    if image.ndim == 3 and image.shape[2] > 4:  # OpenCV averages at most four bands at a time.
        return np.dstack([_resize(band, size) for band in image.transpose(2, 0, 1)])
    enlarging = size[0] > image.shape[1] or size[1] > len(image)
    method = cv2.INTER_CUBIC if enlarging else cv2.INTER_AREA
    means: Array = cv2.resize(image, size, interpolation=method)
    return np.clip(means, 0, 1, out=means)  # The weights of a mean may add up to just over 1.


def _is_flat(pixels: Array) -> bool:
    """Tell whether no band spans more than one level, which scaling would blow up into edges."""
    # An 8-bit image keeps its levels when it is saved in 16 bits or as floats.
    level = 1 / 255 if pixels.dtype.kind == "f" else 257 if pixels.dtype == np.uint16 else 1
    first, middle = pixels[0, 0].item(0), pixels[len(pixels) // 2, pixels.shape[1] // 2].item(0)
    if abs(first - middle) > 2 * level:  # Two pixels settle it for most images.
        return False
    for part in (pixels[::32, ::32], pixels):
        span = (part.max(axis=(0, 1)).astype(float) - part.min(axis=(0, 1))).max()
        finest = span <= (pixels.dtype.kind != "f")
        if not (finest or (span < 1.001 * level and _are_whole(part / level))):
            return False
    return True


def _are_whole(values: Array) -> bool:
    return bool(np.allclose(values, np.rint(values), rtol=0, atol=1e-4))
