"""Decoding an image file, after its header has shown that it is safe to."""

import errno
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from softbow.core.arrays import Array
from softbow.core.errors import InputError

# Pillow's parsers are called directly, since Image.open applies a process-wide limit of its own.
PARSERS = {
    b"\xff\xd8\xff": "Jpeg",
    b"\x89PNG": "Png",
    b"BM": "Bmp",
    b"GIF8": "Gif",
    b"RIFF": "WebP",
    b"\0\0\0\x0cjP": "Jpeg2K",
    b"\xff\x4f\xff\x51": "Jpeg2K",
    **{b"P%d" % number: "Ppm" for number in range(1, 7)},
}
TIFF = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
OPENCV_NO_MEMORY = -4
LARGE = 4_000_000
"""A JPEG with more pixels than this may be decoded at a half, a quarter or an eighth."""


class Decoded(NamedTuple):
    pixels: Array
    """Upright, grey or RGB, in the file's own type; perhaps reduced."""
    size: tuple[int, int]
    """The upright width and height before any reduction."""
    content: bytes


@contextmanager
def as_input_error(reason: str) -> Iterator[None]:
    """Turn whatever a parser raises into InputError, unless the machine is at fault."""
    try:
        yield
    except (InputError, MemoryError, ImportError, AttributeError, NameError, SystemError):
        raise
    except Exception as error:
        # A damaged offset makes a seek fail with EINVAL.
        if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):
            raise
        if getattr(error, "code", None) == OPENCV_NO_MEMORY:
            raise MemoryError from error
        raise InputError(reason) from error


def decode(file: BinaryIO, *, max_pixels: int, max_side: int | None) -> Decoded:
    """Read an image. With `max_side`, a large JPEG may come back at just twice that size."""
    with as_input_error("truncated or damaged"):
        magic = file.read(8)
        file.seek(0)
        if magic.startswith(TIFF):
            return _decode_tiff(file, max_pixels)
        name = next((name for start, name in PARSERS.items() if magic.startswith(start)), None)
        if not magic:
            raise InputError("the file is empty")
        if name is None:
            raise InputError("not a JPEG, PNG, TIFF, WebP, BMP, GIF, PNM or JPEG 2000 image")
        header = getattr(import_module(f"PIL.{name}ImagePlugin"), f"{name}ImageFile")(file)
        width, height = header.size
        _check_size(width, height, max_pixels)
        body = file.tell()
        file.seek(0)
        content = file.read()

        reduction = 1
        if name == "Jpeg":
            if content.rfind(b"\xff\xd9", body) < 0:  # Some builds would fill the rest with grey.
                raise InputError("truncated: the JPEG has no end")
            if max_side and width * height > LARGE:
                spare = max(width, height) // (2 * max_side)
                reduction = next((factor for factor in (8, 4, 2) if factor <= spare), 1)
        pixels = _opencv(content, reduction)
    if reduction == 1:
        return Decoded(pixels, (pixels.shape[1], pixels.shape[0]), content)
    turned = (pixels.shape[1] - len(pixels)) * (width - height) < 0  # By its EXIF orientation.
    return Decoded(pixels, (height, width) if turned else (width, height), content)


def _check_size(width: int, height: int, max_pixels: int) -> None:
    if width * height > max_pixels:
        raise InputError(
            f"{width}x{height} is more than {max_pixels:,} pixels. Raise dataset.max_pixels"
        )


def _opencv(content: bytes, reduction: int = 1) -> Array:
    import cv2

    cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
    flags = cv2.IMREAD_ANYDEPTH | cv2.IMREAD_ANYCOLOR
    if reduction > 1:
        flags |= getattr(cv2, f"IMREAD_REDUCED_GRAYSCALE_{reduction}")  # ANYCOLOR keeps the color.
    pixels = cv2.imdecode(np.frombuffer(content, np.uint8), flags)
    if pixels is None:
        raise InputError("truncated or damaged")
    return cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB) if pixels.ndim == 3 else pixels


def _decode_tiff(file: BinaryIO, max_pixels: int) -> Decoded:
    """Read plain samples with tifffile, since OpenCV scrambles planes and multiplies by band 4.

    OpenCV takes the rest: palettes, CMYK, Lab, rotations, and codecs such as LZW and JPEG.
    """
    import tifffile

    tifffile.logger().disabled = True
    with tifffile.TiffFile(file) as tiff:
        page: Any = tiff.pages.first
        others: Any = tiff.pages[1:16]
        if page.imagedepth > 1 or any(not (other.is_reduced or other.is_mask) for other in others):
            raise InputError("a TIFF with several pages. Save each page as its own file")
        if page.samplesperpixel > 4:
            raise InputError(f"a TIFF with {page.samplesperpixel} bands. Keep one or three")
        _check_size(page.imagewidth, page.imagelength, max_pixels)
        plain = (
            page.photometric in (tifffile.PHOTOMETRIC.MINISBLACK, tifffile.PHOTOMETRIC.RGB)
            and page.compression in tifffile.TIFF.DECOMPRESSORS
            and page.compression not in tifffile.TIFF.IMAGE_COMPRESSIONS
            and page.predictor in (1, 2)
            and page.bitspersample in (8, 16, 32, 64)
            and page.tags.valueof("Orientation", 1) == 1
        )
        planar = page.axes.startswith("S")
        spectral = page.photometric == tifffile.PHOTOMETRIC.MINISBLACK and page.samplesperpixel > 2
        if not plain and (spectral or (planar and page.bitspersample > 8)):
            raise InputError(
                "a TIFF whose separate bands cannot be decoded. Save it uncompressed or as Deflate"
            )
        file.seek(0)
        content = file.read()
        if plain:
            pixels = page.asarray(maxworkers=1, squeeze=False)[:, 0]  # Planes, h, w, bands.
            pixels = np.moveaxis(pixels[..., 0], 0, -1) if planar else pixels[0]
        elif page.extrasamples == (tifffile.EXTRASAMPLE.UNASSALPHA,):
            # Declare that alpha is already multiplied in, so that OpenCV leaves the colors alone.
            at = page.tags["ExtraSamples"].valueoffset
            done = struct.pack(f"{tiff.byteorder}H", tifffile.EXTRASAMPLE.ASSOCALPHA)
            pixels = _opencv(content[:at] + done + content[at + 2 :])
        else:
            pixels = _opencv(content)
    return Decoded(pixels, (pixels.shape[1], pixels.shape[0]), content)
