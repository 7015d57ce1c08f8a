"""Reading a TIFF, or a box of it: any codec, any depth and any number of bands.

GDAL reads boxes, masks, nodata and positions. tifffile knows what GDAL does not: which pages are a
slide's label or the channels of an OME or ImageJ file, and Aperio's codecs. It also decodes whole
files, since GDAL's JPEG decoder gives other pixels than those that models were trained on.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

import numpy as np
import tifffile
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, PLANARCONFIG

from softbow.core.arrays import Array
from softbow.core.errors import InputError
from softbow.datasets.files import sidecar_state
from softbow.datasets.readers.raster import Box, Raster, check_size, clipped, upright

ALPHA: dict[int, Any] = {EXTRASAMPLE.ASSOCALPHA: "premultiplied", EXTRASAMPLE.UNASSALPHA: "unknown"}
GDAL_CODECS = ("NONE", "LZW", "JPEG", "ADOBE_DEFLATE", "PACKBITS", "ZSTD", "LZMA", "WEBP", "LERC")
SLIDE_EXTRAS = re.compile(r"(?i)(.*[\W_])?(label|macro|overview|thumbnail|preview)( image)?")


def read_tiff(file: BinaryIO, box: Box | None, max_pixels: int) -> Raster:
    """Read a file's one picture, or a box of it. Pass a box only if the file needs no rotation."""
    with _picture(file) as (page, source):
        width, height = page.imagewidth, page.imagelength
        window = clipped(box, width, height, max_pixels, source.size // (width * height))
        by_gdal = box is not None and _gdal_reads(page, source)
        if not by_gdal:
            raster = Raster(_samples(page, source, box and window, max_pixels))
        if by_gdal or _has_mask_or_position(file, page):
            from softbow.datasets.readers import gdal

            with gdal.opened(file, "Tiff") as dataset:
                raster = Raster(gdal.read_window(dataset, window)) if by_gdal else raster
                raster = gdal.with_mask_and_scale(raster, file, dataset, window)
        alpha: Any = ALPHA.get(page.extrasamples[-1], "none") if page.extrasamples else "none"
        raster = _to_grey_or_rgb(raster._replace(alpha=alpha), page)
        if alpha != "none" and raster.pixels.shape[2] > 4:  # Else it is composited later.
            raster = _masked_by_alpha(raster)
        return raster.apply(lambda array: upright(array, page.tags.valueof("Orientation")))


def windowed_size(file: BinaryIO) -> tuple[int, int] | None:
    """Return a TIFF's width and height, or None if it must be turned upright as a whole."""
    with _picture(file) as (page, _):
        is_upright = page.tags.valueof("Orientation") in (None, 1)
        return (page.imagewidth, page.imagelength) if is_upright else None


@contextmanager
def _picture(file: BinaryIO) -> Iterator[tuple[Any, Any]]:
    """Yield the first page of a file's picture, and the page or the series that has all its bands.

    Of a slide, that is the largest level. Raise InputError if there are several pictures.
    """
    tifffile.logger().disabled = True
    file.seek(0)
    with tifffile.TiffFile(file) as tiff:
        series: Any = max(tiff.series, key=lambda one: one.size)
        pictures = [s for s in tiff.series if s is series or not SLIDE_EXTRAS.fullmatch(s.name)]
        page, channels = series.keyframe, series.sizes.get("channel", 1)
        if tiff.is_svs or tiff.is_ome or channels > 1:
            others = [one for one in pictures if one.is_pyramidal or not series.is_pyramidal]
            several = len(others) > 1
        else:
            later: Any = tiff.pages[1:16]
            page, several = tiff.pages.first, any(not (p.is_reduced or p.is_mask) for p in later)
        planes = series.size // (page.imagewidth * page.imagelength)
        if several or planes > channels * page.samplesperpixel:
            raise InputError("a TIFF with several pages. Save each page as its own file")
        if page.compression not in tifffile.TIFF.DECOMPRESSORS:
            raise InputError(f"TIFF compression {page.compression} is not read. Save it as Deflate")
        if np.add(page.dataoffsets, page.databytecounts).max() > tiff.filehandle.size:
            raise InputError("truncated: the TIFF ends before its pixels do")
        if page.photometric == PHOTOMETRIC.RGB and page.planarconfig == PLANARCONFIG.SEPARATE:
            page.photometric = PHOTOMETRIC.MINISBLACK  # Else a band's JPEG is decoded as RGB.
        yield page, series if planes > page.samplesperpixel else page


def _gdal_reads(page: Any, source: Any) -> bool:
    """Tell whether GDAL gives the picture's own samples. It reads one page, and converts CMYK."""
    is_jpeg = page.compression == COMPRESSION.JPEG
    plain = page.photometric <= PHOTOMETRIC.PALETTE or (
        is_jpeg and page.photometric == PHOTOMETRIC.YCBCR
    )
    is_first = source is page and page.offset == page.parent.pages.first.offset
    return is_first and plain and page.bitspersample > 1 and page.compression.name in GDAL_CODECS


def _has_mask_or_position(file: BinaryIO, page: Any) -> bool:
    has_mask = any(other.is_mask for other in page.parent.pages[1:16] if other.keyframe is other)
    has_sidecar = sidecar_state(getattr(file, "name", "")) > 0
    return has_mask or has_sidecar or page.is_geotiff or "GDAL_NODATA" in page.tags


def _masked_by_alpha(raster: Raster) -> Raster:
    """Mask the pixels whose last band is 0, if that band has no level but 0 and its highest."""
    last = raster.pixels[..., -1]
    if not np.isin(last, (0, last.max())).all():
        return raster
    return raster._replace(masked=(last == 0) | (raster.masked is not None and raster.masked))


def _samples(page: Any, source: Any, box: Box | None, max_pixels: int) -> Array:
    """Decode a page or a series, or the tiles and strips that a box touches: (h, w, bands)."""
    if box is None:
        samples = source.asarray(maxworkers=1)
    else:
        import zarr

        check_size(
            page.tilewidth or page.imagewidth, page.tilelength or page.rowsperstrip, max_pixels
        )
        spans = {"X": slice(box[0], box[2]), "Y": slice(box[1], box[3])}
        with source.aszarr(level=0) as store:
            array: Any = zarr.open_array(store, mode="r")
            samples = array[tuple(spans.get(axis, slice(None)) for axis in source.axes)]
    samples = np.moveaxis(samples, [source.axes.find(axis) for axis in "YX"], (0, 1))
    return samples.reshape(*samples.shape[:2], -1)


def _to_grey_or_rgb(raster: Raster, page: Any) -> Raster:
    """Turn samples into grey or RGB levels in which more is brighter."""
    pixels, alpha, nodata = raster.pixels, raster.alpha, raster.nodata
    if pixels.dtype == bool:
        pixels = pixels * np.uint8(255)
    white = 1 if pixels.dtype.kind == "f" else np.iinfo(pixels.dtype).max
    if pixels.dtype.kind == "u" and page.bitspersample > 1:
        white = 2**page.bitspersample - 1
    match page.photometric:
        case PHOTOMETRIC.MINISWHITE:
            white = -1 if pixels.dtype.kind == "i" else white
            pixels = np.dstack([white - pixels[..., :1], pixels[..., 1:]])
            nodata = None if nodata is None else white - nodata
        case PHOTOMETRIC.PALETTE if pixels.shape[2] == 1 or alpha != "none":
            table = page.colormap.T >> (8 if page.colormap.max() > 255 else 0)
            indices = raster.pixels[..., 0].astype(np.intp)
            opacity = pixels[..., 1] if alpha != "none" else 255 * (indices != nodata)
            pixels = np.dstack([table[indices], opacity]).astype(np.uint8)
            alpha, nodata = "last", None
        case PHOTOMETRIC.SEPARATED if pixels.shape[2] >= 4:
            paper = 1 - pixels[..., :4] / np.float32(white)
            rgb = white * paper[..., :3] * paper[..., 3:]
            pixels, nodata = np.dstack([rgb.astype(pixels.dtype), pixels[..., 4:]]), None
        case PHOTOMETRIC.CIELAB if pixels.shape[2] == 3:
            chroma = pixels[..., 1:].astype(f"i{pixels.itemsize}") * (256 / (white + 1))
            lab = np.dstack([pixels[..., 0] * (100 / white), chroma])
            pixels, nodata = _converted(lab, "Lab2RGB"), None
        case PHOTOMETRIC.YCBCR if page.compression not in tifffile.TIFF.IMAGE_COMPRESSIONS:
            pixels, nodata = _converted(pixels[..., [0, 2, 1]] / white, "YCrCb2RGB"), None
    return raster._replace(pixels=pixels, alpha=alpha, nodata=nodata)


def _converted(values: Array, conversion: str) -> Array:
    import cv2

    code = getattr(cv2, f"COLOR_{conversion}")
    rgb = cv2.cvtColor(np.ascontiguousarray(values, np.float32), code)
    return np.rint(255 * rgb.clip(0, 1)).astype(np.uint8)
