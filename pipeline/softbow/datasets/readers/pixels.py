"""From pixels of any type to the float image that descriptors take."""

from typing import Any, Literal

import numpy as np

from softbow.core.arrays import Array, FloatArray
from softbow.core.errors import InputError
from softbow.core.items import Pixels

Range = Literal["auto"] | float
STRIP = 1 << 24
"""The most values that are held as floats at full size."""


def to_float(array: Array, range: Range = "auto") -> FloatArray:
    """Turn grey, RGB or RGBA pixels into float32 from 0 to 1, (h, w) if grey or else (h, w, 3).

    `range` is the level of white. With "auto" it is the image's own maximum, so the type and the
    exposure do not matter. Alpha is dropped.
    """
    pixels = bands(array)
    return np.asarray(resized(pixels, range, (pixels.shape[1], pixels.shape[0])))


def bands(array: Array) -> Array:
    """Check the shape and the type, and keep one band or three."""
    pixels = np.asarray(array)
    if pixels.dtype.kind not in "buif":
        raise InputError(f"expected pixels that are numbers, not {pixels.dtype}")
    if pixels.ndim not in (2, 3) or not pixels.size:
        raise InputError(f"expected an image shaped (h, w) or (h, w, bands), not {pixels.shape}")
    if pixels.dtype == bool:
        pixels = pixels * np.uint8(255)
    if pixels.ndim == 2:
        return pixels
    if pixels.shape[2] > 4:
        raise InputError(f"shaped {pixels.shape}: more than four bands. Keep one or three, last")
    if pixels.shape[2] < 3 or (_is_grey(pixels[::16, ::16]) and _is_grey(pixels)):
        return pixels[..., 0]
    return pixels[..., :3]


def fitted(width: int, height: int, max_side: int | None) -> tuple[int, int]:
    """Shrink a size until neither side is above `max_side`."""
    scale = min(1.0, max_side / max(width, height)) if max_side else 1.0
    return max(1, round(width * scale)), max(1, round(height * scale))


def resized(pixels: Array, range: Range, size: tuple[int, int]) -> FloatArray:
    """Scale to [0, 1], then shrink to (width, height). In that order, no type rounds its way."""
    if _is_flat(pixels):
        pixels = np.full((size[1], size[0], *pixels.shape[2:]), pixels.min(axis=(0, 1)))
    low = 0.0 if pixels.dtype.kind == "u" else float(pixels.min())
    high = float(pixels.max())
    if not np.isfinite(high - low):
        raise InputError("has pixels that are NaN or infinite")
    black = min(low, 0.0) if range == "auto" else 0.0
    span = (high - black or 1.0) if range == "auto" else range
    exact = np.result_type(pixels.dtype, np.float32)

    def scaled(rows: Array) -> FloatArray:
        rows = np.subtract(rows, black, dtype=exact) if black else rows
        image = np.divide(rows, span, dtype=exact, order="C")
        if low < black or high - black > span:
            np.clip(image, 0, 1, out=image)
        return image.astype(np.float32, copy=False)

    if size == (pixels.shape[1], pixels.shape[0]):
        image = scaled(pixels).view(Pixels)
    elif pixels.size <= STRIP:
        image = _shrink(scaled(pixels), size).view(Pixels)
    else:
        strips = np.array_split(pixels, min(len(pixels), pixels.size // STRIP + 1))
        narrow = np.vstack([_shrink(scaled(strip), (size[0], len(strip))) for strip in strips])
        image = _shrink(narrow, size).view(Pixels)
    if range == "auto" and not black:
        image.exposure = _exposure(pixels.dtype, high)
    return image


def _exposure(dtype: np.dtype[Any], high: float) -> float:
    """Return the brightest level as a share of its type's white, or 1 if white is not known."""
    if dtype == np.uint8:
        return high / 255
    share = high / 65535 if dtype == np.uint16 else high if dtype.kind == "f" else 1.0
    return share if 0.25 < share <= 1 else 1.0  # Below that, it is likely of 14 bits or fewer.


def _shrink(image: FloatArray, size: tuple[int, int]) -> FloatArray:
    import cv2

    small: Array = cv2.resize(image, size, interpolation=cv2.INTER_AREA)
    return np.minimum(small, 1, out=small)  # The weights of a mean may add up to just over 1.


def _is_grey(pixels: Array) -> bool:
    return all(np.array_equal(pixels[..., 0], pixels[..., band]) for band in (1, 2))


def _is_flat(pixels: Array) -> bool:
    """Tell whether no band spans more than one level, which scaling would blow up into edges."""
    for part in (pixels[::32, ::32], pixels):  # A few pixels settle it for most images.
        span = np.max(part.max(axis=(0, 1)).astype(float) - part.min(axis=(0, 1)))
        # An 8-bit image keeps its levels when it is saved in 16 bits or as floats.
        level = 1 / 255 if pixels.dtype.kind == "f" else 257 if pixels.dtype == np.uint16 else 1
        finest = span <= (pixels.dtype.kind != "f")
        if not (finest or (span < 1.001 * level and _are_whole(part / level))):
            return False
    return True


def _are_whole(values: Array) -> bool:
    return bool(np.allclose(values, np.rint(values), rtol=0, atol=1e-4))
