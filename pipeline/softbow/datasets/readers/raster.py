"""Decoded pixels, and the steps that leave only the wanted bands, with no nodata and no alpha."""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import numpy as np

from softbow.core.arrays import Array, BoolArray
from softbow.core.errors import InputError

GROUND = 0.8
"""The grey behind transparent pixels, as a share of white. Black ink and white ink both show."""
HUGE = np.float32(1e38)
"""Larger floats are nodata. Programs mark it with float32's limit, which each rounds its way."""
FILLED = "nodata or NaN is filled with the mean of the other pixels"
MASKED = "masked or clear pixels count as nodata"
MOSTLY_MISSING = "most pixels are nodata or NaN"

Box = tuple[int, int, int, int]
Bands = tuple[int, ...] | Literal["all"] | None


class Raster(NamedTuple):
    """An upright image in its own type, with what its file says of it."""

    pixels: Array
    """(h, w) or (h, w, bands)."""
    alpha: Literal["none", "last", "unknown", "premultiplied"] = "unknown"
    """Whether the last band is alpha. Arrays do not declare it, and TIFFs call infrared alpha."""
    nodata: float | None = None
    masked: BoolArray | None = None
    """(h, w): the pixels that the file's mask hides."""
    pixel_size: float | None = None
    """The side of a pixel on the ground, in meters."""

    @property
    def size(self) -> tuple[int, int]:
        return self.pixels.shape[1], len(self.pixels)

    def apply(self, move: Callable[[Array], Array]) -> "Raster":
        """Crop or turn the pixels and the mask alike."""
        masked = None if self.masked is None else move(self.masked)
        return self._replace(pixels=move(self.pixels), masked=masked)


def check_size(width: int, height: int, max_pixels: int) -> None:
    if width * height > max_pixels:
        raise InputError(
            f"{width}x{height} is more than {max_pixels:,} pixels. Raise dataset.max_pixels, "
            "or label a TIFF in parts with predict --tile"
        )


def clipped(box: Box | None, width: int, height: int, max_pixels: int, bands: int = 1) -> Box:
    """Return the part of a box that lies in an image, or else all of it. Refuse too large a one."""
    whole = 0, 0, width, height
    left, top, right, bottom = np.clip(box or whole, 0, (width, height) * 2).tolist()
    if left >= right or top >= bottom:
        raise InputError(f"the box {box} is outside the {width}x{height} image")
    check_size(right - left, bottom - top, max_pixels)
    if (right - left) * (bottom - top) * bands > 4 * max_pixels:
        raise InputError(f"its {bands} bands are too large. Raise dataset.max_pixels")
    return left, top, right, bottom


def opencv_pixels(content: bytes, reduction: int = 1, *, turn: bool = True) -> Array:
    """Decode a file to grey or RGB pixels, turned upright by its EXIF tag if `turn` is set."""
    import cv2

    cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
    flags = cv2.IMREAD_ANYDEPTH | cv2.IMREAD_ANYCOLOR
    flags |= 0 if turn else cv2.IMREAD_IGNORE_ORIENTATION
    if reduction > 1:
        flags |= getattr(cv2, f"IMREAD_REDUCED_GRAYSCALE_{reduction}")  # ANYCOLOR keeps the color.
    pixels = cv2.imdecode(np.frombuffer(content, np.uint8), flags)
    if pixels is None:
        raise InputError("truncated or damaged")
    return cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB) if pixels.ndim == 3 else pixels


def upright(pixels: Array, orientation: object) -> Array:
    """Undo an EXIF or TIFF orientation."""
    pixels = pixels.swapaxes(0, 1) if orientation in (5, 6, 7, 8) else pixels
    pixels = pixels[:, ::-1] if orientation in (2, 3, 6, 7) else pixels
    return pixels[::-1] if orientation in (3, 4, 7, 8) else pixels


def type_white(dtype: np.dtype[Any], high: float) -> float | None:
    """Return the type's level of white, or None if the `high`est level is far below or above it."""
    white = 1.0 if dtype.kind == "f" else float(np.iinfo(dtype).max)
    # Below a quarter, 16 bits likely hold 14 or fewer.
    return white if dtype == np.uint8 or high == 0 or white / 4 < high <= white else None


def composited_bands(
    raster: Raster, bands: Bands, white: float | None, alpha_is_nodata: bool, remarks: list[str]
) -> Array:
    """Return the wanted bands, (h, w) if grey, with nodata filled in and alpha composited.

    `white` is the level of white, if it is known. With `alpha_is_nodata`, fully transparent
    pixels are filled in like nodata. What the user should be told is added to `remarks`.
    """
    pixels = _checked(raster.pixels)
    count, alpha = pixels.shape[2], None
    if bands not in (None, "all") and (last := max(map(int, bands))) > count:
        raise InputError(f"dataset.bands asks for band {last}, but it has {count}")
    is_declared = raster.alpha != "unknown"
    last_is_wanted = not is_declared if bands == "all" else count in (bands or ())
    if count in (2, 4) and raster.alpha != "none" and not last_is_wanted:
        is_empty_tile = alpha_is_nodata and not pixels[..., -1].any()
        alpha = _opacity(pixels[..., -1], sure=is_declared or is_empty_tile)
        if alpha is not None and not is_declared and alpha.min() < 1:
            remarks.append(f"band {count} is taken for alpha. dataset.bands: all uses it instead")
        if alpha is not None:
            count -= 1
    if isinstance(bands, tuple):
        pixels = pixels[..., [band - 1 for band in bands]]
    else:
        used = count if bands else 1 if count < 3 else 3
        pixels = pixels[..., :used]
        if used < count:
            which = "band 1 is" if used == 1 else "bands 1 to 3 are"
            remarks.append(
                f"of {count} bands, only {which} used. dataset.bands takes a list, or all"
            )
    masked = raster.masked
    if alpha_is_nodata and alpha is not None:
        masked = alpha == 0 if masked is None else masked | (alpha == 0)
        alpha = np.where(masked, 1, alpha)
    pixels = _filled(pixels, raster.nodata, masked, remarks)
    if alpha is not None and alpha.min() < 1:
        pixels = _composited(pixels, alpha[..., None], white, raster.alpha == "premultiplied")
    grey = pixels.shape[2] == 3 and _is_grey(pixels[::16, ::16]) and _is_grey(pixels)
    return pixels[..., 0] if grey or pixels.shape[2] == 1 else pixels


def _checked(array: Array) -> Array:
    pixels = np.asarray(array)
    if pixels.dtype.kind not in "buif":
        raise InputError(f"expected pixels that are numbers, not {pixels.dtype}")
    if pixels.ndim not in (2, 3) or not pixels.size:
        raise InputError(f"expected an image shaped (h, w) or (h, w, bands), not {pixels.shape}")
    pixels = pixels * np.uint8(255) if pixels.dtype == bool else pixels
    return pixels[..., None] if pixels.ndim == 2 else pixels


def _opacity(band: Array, *, sure: bool) -> Array | None:
    """Scale a band from 0 to 1, or return None if it is more like a picture than like alpha."""
    high = float(band.max())
    full = 1 if high <= 1 and band.dtype != np.uint8 else 255 if high <= 255 else 65535
    full = int(high) if high in (2**10 - 1, 2**12 - 1, 2**14 - 1) else full
    if not sure and 2 * np.count_nonzero((band == 0) | (band == full)) < band.size:
        return None
    return np.clip(band / np.float32(full), 0, 1) if sure or high > 0 else None


def _filled(
    pixels: Array, nodata: float | None, masked: BoolArray | None, remarks: list[str]
) -> Array:
    """Put each band's mean in place of NaN, infinity, `nodata` and the `masked` pixels."""
    # One product is the quickest way to see that no value is NaN or huge.
    is_finite = pixels.dtype.kind != "f" or np.vdot(pixels, pixels) < HUGE
    if nodata is None and masked is None and is_finite:
        return pixels
    missing = ~(np.abs(pixels) < HUGE) if pixels.dtype.kind == "f" else np.zeros(pixels.shape, bool)
    if nodata is not None:
        with np.errstate(over="ignore"):
            declared = pixels == nodata
        # In 8 bits, a color may well have that value in one band.
        missing |= declared.all(axis=2, keepdims=True) if pixels.dtype == np.uint8 else declared
    if masked is not None and masked.any():
        missing |= masked[..., None]
        remarks.append(MASKED)
    if not missing.any():
        return pixels
    remarks.append(FILLED)
    if missing.all(axis=2).mean() > 0.5:
        remarks.append(MOSTLY_MISSING)
    sums = np.where(missing, 0, pixels).sum(axis=(0, 1), dtype=float)
    means = sums / np.maximum((~missing).sum(axis=(0, 1)), 1)
    return np.where(missing, _as_type(means, pixels.dtype), pixels)


def _composited(pixels: Array, alpha: Array, white: float | None, premultiplied: bool) -> Array:
    high = float(pixels.max(where=alpha > 0, initial=0))
    ground = GROUND * (white or type_white(pixels.dtype, high) or high)
    shown = pixels * (alpha > 0 if premultiplied else alpha)
    return _as_type(np.minimum(shown + ground * (1 - alpha), max(high, ground)), pixels.dtype)


def _as_type(values: Array, dtype: np.dtype[Any]) -> Array:
    if dtype.kind != "f":
        values = np.rint(values).clip(np.iinfo(dtype).min, np.iinfo(dtype).max)
    return values.astype(dtype)


def _is_grey(pixels: Array) -> bool:
    return all(np.array_equal(pixels[..., 0], pixels[..., band]) for band in (1, 2))
