"""Decoding a TIFF: any codec, any depth and any number of bands."""

from typing import Any, BinaryIO

import numpy as np
import tifffile
from tifffile import EXTRASAMPLE, PHOTOMETRIC, PLANARCONFIG

from softbow.core.arrays import Array
from softbow.core.errors import InputError
from softbow.datasets.readers.raster import Raster, check_size, upright

ALPHA: dict[int, Any] = {EXTRASAMPLE.ASSOCALPHA: "premultiplied", EXTRASAMPLE.UNASSALPHA: "perhaps"}


def decode_tiff(file: BinaryIO, max_pixels: int) -> Raster:
    """Read the one picture that a file holds. The channels of OME and ImageJ files are bands."""
    with open_tiff(file) as tiff:
        page, source = picture_of(tiff)
        check_size(page.imagewidth, page.imagelength, max_pixels)
        if source.size > 4 * max_pixels:
            planes = source.size // (page.imagewidth * page.imagelength)
            raise InputError(f"its {planes} bands are too large. Raise dataset.max_pixels")
        pixels = bands_last(source.asarray(maxworkers=1), source.axes)
        return as_raster(upright(pixels, page.tags.valueof("Orientation")), page)


def open_tiff(file: BinaryIO) -> tifffile.TiffFile:
    tifffile.logger().disabled = True
    return tifffile.TiffFile(file)


def picture_of(tiff: tifffile.TiffFile) -> tuple[Any, Any]:
    """Check a file, and return its first page with the page or the series that has all bands."""
    page: Any = tiff.pages.first
    others: Any = tiff.pages[1:16]
    series = tiff.series[0]
    sizes = dict(zip(series.axes, series.shape, strict=True))
    channels = sizes.get("C", 1) > 1 and len(tiff.series) == 1
    extra_pages = any(not (other.is_reduced or other.is_mask) for other in others)
    planes = series.size // (page.imagewidth * page.imagelength)
    if planes > sizes.get("C", 1) * page.samplesperpixel or (extra_pages and not channels):
        raise InputError("a TIFF with several pages. Save each page as its own file")
    if page.compression not in tifffile.TIFF.DECOMPRESSORS:
        raise InputError(f"TIFF compression {page.compression} is not read. Save it as Deflate")
    if np.add(page.dataoffsets, page.databytecounts).max() > tiff.filehandle.size:
        raise InputError("truncated: the TIFF ends before its pixels do")
    if page.photometric == PHOTOMETRIC.RGB and page.planarconfig == PLANARCONFIG.SEPARATE:
        page.photometric = PHOTOMETRIC.MINISBLACK  # Else a band's JPEG is decoded as RGB.
    return page, series if channels and planes > page.samplesperpixel else page


def bands_last(pixels: Array, axes: str) -> Array:
    """Turn an array with tifffile's axes, such as "CYX", into (h, w, bands)."""
    pixels = np.moveaxis(pixels, [axes.find(axis) for axis in "YX"], (0, 1))
    return pixels.reshape(*pixels.shape[:2], -1)


def as_raster(pixels: Array, page: Any) -> Raster:
    """Apply what a page says of its (h, w, bands) samples."""
    declared = page.tags.valueof("GDAL_NODATA")
    nodata = float(declared.replace(",", ".")) if declared else None
    alpha: Any = ALPHA.get(page.extrasamples[-1], "none") if page.extrasamples else "none"
    return _as_light(Raster(pixels, alpha, nodata), page)


def _as_light(raster: Raster, page: Any) -> Raster:
    """Turn samples into grey or RGB levels in which more is brighter."""
    pixels, alpha, nodata = raster
    if pixels.dtype == bool:
        pixels = pixels * np.uint8(255)
    white = 1 if pixels.dtype.kind == "f" else np.iinfo(pixels.dtype).max
    white = (
        2**page.bitspersample - 1 if pixels.dtype.kind == "u" and page.bitspersample > 1 else white
    )
    match page.photometric:
        case PHOTOMETRIC.MINISWHITE:
            white = -1 if pixels.dtype.kind == "i" else white
            bands, nodata = white - pixels[..., :1], None if nodata is None else white - nodata
            return Raster(np.dstack([bands, pixels[..., 1:]]), alpha, nodata)
        case PHOTOMETRIC.PALETTE if pixels.shape[2] == 1 or alpha != "none":
            table = page.colormap.T >> (8 if page.colormap.max() > 255 else 0)
            indices = raster.pixels[..., 0].astype(np.intp)
            opacity = pixels[..., 1] if alpha != "none" else 255 * (indices != nodata)
            return Raster(np.dstack([table[indices], opacity]).astype(np.uint8), "last")
        case PHOTOMETRIC.SEPARATED if pixels.shape[2] >= 4:
            paper = 1 - pixels[..., :4] / np.float32(white)
            rgb = white * paper[..., :3] * paper[..., 3:]
            return Raster(np.dstack([rgb.astype(pixels.dtype), pixels[..., 4:]]), alpha)
        case PHOTOMETRIC.CIELAB if pixels.shape[2] == 3:
            chroma = pixels[..., 1:].astype(f"i{pixels.itemsize}") * (256 / (white + 1))
            return Raster(
                _converted(np.dstack([pixels[..., 0] * (100 / white), chroma]), "Lab2RGB")
            )
        case PHOTOMETRIC.YCBCR if page.compression not in tifffile.TIFF.IMAGE_COMPRESSIONS:
            return Raster(_converted(pixels[..., [0, 2, 1]] / white, "YCrCb2RGB"))
    return Raster(pixels, alpha, nodata)


def _converted(values: Array, conversion: str) -> Array:
    import cv2

    rgb = cv2.cvtColor(
        np.ascontiguousarray(values, np.float32), getattr(cv2, f"COLOR_{conversion}")
    )
    return np.rint(255 * rgb.clip(0, 1)).astype(np.uint8)
