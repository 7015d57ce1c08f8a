"""Decoding an image file, after its header has shown that it is safe to."""

import errno
import io
import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from importlib.util import find_spec
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from softbow.core.errors import InputError, MissingExtra, RunError
from softbow.datasets.readers.raster import Box, Raster, check_size, opencv_pixels, upright

FORMATS = {
    **dict.fromkeys((b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"), "Tiff"),
    b"\xff\xd8\xff": "Jpeg",
    b"\x89PNG": "Png",
    b"BM": "Bmp",
    b"GIF8": "Gif",
    b"RIFF": "WebP",
    b"\0\0\0\x0cjP": "Jpeg2K",
    b"\xff\x4f\xff\x51": "Jpeg2K",
    **{b"P%d" % number: "Ppm" for number in range(1, 7)},
}
"""The first bytes of each format, and Pillow's name for it."""
WINDOWED = ("Tiff", "Jpeg2K")
OPENCV_NO_MEMORY = -4
LARGE = 4_000_000
"""A JPEG with more pixels than this may be decoded at a half, a quarter or an eighth."""


class Decoded(NamedTuple):
    raster: Raster
    """The pixels. A large JPEG may be decoded smaller than `size`."""
    size: tuple[int, int]
    """The upright width and height before any reduction."""
    content: bytes


@contextmanager
def as_input_error(reason: str) -> Iterator[None]:
    """Turn whatever a parser raises into InputError, unless the machine is at fault."""
    try:
        yield
    except (InputError, RunError, MemoryError, ImportError, AttributeError, NameError, SystemError):
        raise
    except Exception as error:
        # A damaged offset makes a seek fail with EINVAL.
        if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):
            raise
        if getattr(error, "code", None) == OPENCV_NO_MEMORY:
            raise MemoryError from error
        raise InputError(reason) from error


def format_of(file: BinaryIO) -> str:
    """Name a file's format from its first bytes, and rewind it."""
    file.seek(0)
    magic = file.read(12)
    file.seek(0)
    if not magic:
        raise InputError("the file is empty")
    for start, name in FORMATS.items():
        if magic.startswith(start):
            return name
    if magic[4:8] != b"ftyp":
        raise InputError("not a JPEG, PNG, TIFF or other kind of image that softbow reads")
    return "Heif"


def read_window(file: BinaryIO, box: Box | None, max_pixels: int) -> Raster:
    """Read a box, or else all, of a file in one of the `WINDOWED` formats."""
    with as_input_error("truncated or damaged"):
        if format_of(file) == "Tiff":
            from softbow.datasets.readers.tiff import read_tiff

            return read_tiff(file, box, max_pixels)
        from softbow.datasets.readers.gdal import read_jpeg2000

        return read_jpeg2000(file, box, max_pixels)


def decode(file: BinaryIO, *, max_pixels: int, max_side: int | None) -> Decoded:
    """Read an image. A large JPEG may be decoded smaller, but at twice `max_side` or more."""
    with as_input_error("truncated or damaged"):
        if (name := format_of(file)) in WINDOWED:
            raster = read_window(file, None, max_pixels)
            file.seek(0)
            return _whole(raster, file.read())
        if name == "Heif":
            return _whole(_decode_heif(content := file.read(), max_pixels), content)
        # Pillow's parser is called directly, since Image.open has a process-wide limit of its own.
        header = getattr(import_module(f"PIL.{name}ImagePlugin"), f"{name}ImageFile")(file)
        width, height = header.size
        check_size(width, height, max_pixels)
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
        if header.has_transparency_data:
            alpha = np.asarray(header.convert("RGBA").getchannel("A"))
            if alpha.min() < 255:
                pixels = np.dstack([opencv_pixels(content, turn=False), alpha])
                with suppress(SyntaxError, ValueError, struct.error):  # A broken EXIF block.
                    pixels = upright(pixels, header.getexif().get(0x0112))
                return _whole(Raster(pixels, "last"), content)
        pixels = opencv_pixels(content, reduction)
    if reduction == 1:
        return _whole(Raster(pixels, "none"), content)
    turned = (pixels.shape[1] - len(pixels)) * (width - height) < 0  # By its EXIF orientation.
    return Decoded(Raster(pixels, "none"), (height, width) if turned else (width, height), content)


def _whole(raster: Raster, content: bytes) -> Decoded:
    return Decoded(raster, raster.size, content)


def _decode_heif(content: bytes, max_pixels: int) -> Raster:
    """Read AVIF or HEIC, which share a container."""
    from PIL import AvifImagePlugin, ImageOps

    if b"avi" in content[8 : int.from_bytes(content[:4])]:
        image: Any = AvifImagePlugin.AvifImageFile(io.BytesIO(content))
    elif find_spec("pillow_heif"):
        image = import_module("pillow_heif").HeifImageFile(io.BytesIO(content))
    else:
        raise MissingExtra('HEIC needs an extra. In softbow\'s folder: pip install ".[heic]"')
    check_size(image.width, image.height, max_pixels)
    return Raster(np.asarray(ImageOps.exif_transpose(image).convert("RGBA")), "last")
