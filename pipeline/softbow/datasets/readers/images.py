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

from softbow.core.arrays import Array
from softbow.core.errors import InputError, MissingExtra
from softbow.datasets.readers.raster import Raster, check_size, upright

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
    raster: Raster
    """Perhaps reduced."""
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
        magic = file.read(12)
        file.seek(0)
        if magic.startswith(TIFF):
            from softbow.datasets.readers.tiff import decode_tiff

            raster = decode_tiff(file, max_pixels)
            file.seek(0)
            return _whole(raster, file.read())
        if magic[4:8] == b"ftyp":
            return _whole(_decode_heif(content := file.read(), max_pixels), content)
        name = next((name for start, name in PARSERS.items() if magic.startswith(start)), None)
        if not magic:
            raise InputError("the file is empty")
        if name is None:
            raise InputError("not a JPEG, PNG, TIFF or other kind of image that softbow reads")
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
                pixels = np.dstack([_opencv(content, turn=False), alpha])
                with suppress(SyntaxError, ValueError, struct.error):  # A broken EXIF block.
                    pixels = upright(pixels, header.getexif().get(0x0112))
                return _whole(Raster(pixels, "last"), content)
        pixels = _opencv(content, reduction)
    if reduction == 1:
        return _whole(Raster(pixels, "none"), content)
    turned = (pixels.shape[1] - len(pixels)) * (width - height) < 0  # By its EXIF orientation.
    return Decoded(Raster(pixels, "none"), (height, width) if turned else (width, height), content)


def _whole(raster: Raster, content: bytes) -> Decoded:
    return Decoded(raster, (raster.pixels.shape[1], len(raster.pixels)), content)


def _opencv(content: bytes, reduction: int = 1, *, turn: bool = True) -> Array:
    import cv2

    cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
    flags = (
        cv2.IMREAD_ANYDEPTH | cv2.IMREAD_ANYCOLOR | (0 if turn else cv2.IMREAD_IGNORE_ORIENTATION)
    )
    if reduction > 1:
        flags |= getattr(cv2, f"IMREAD_REDUCED_GRAYSCALE_{reduction}")  # ANYCOLOR keeps the color.
    pixels = cv2.imdecode(np.frombuffer(content, np.uint8), flags)
    if pixels is None:
        raise InputError("truncated or damaged")
    return cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB) if pixels.ndim == 3 else pixels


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


def is_ordinary(path: str) -> bool:
    """Tell whether a file is a JPEG, or an opaque 8-bit PNG. Every release reads those alike."""
    with suppress(OSError), open(path, "rb") as file:
        start = file.read(1 << 16)
        if start.startswith(b"\x89PNG") and b"IDAT" in start[26:]:
            opaque = start[25] in (0, 2, 3) and b"tRNS" not in start[: start.find(b"IDAT")]
            return start[24] <= 8 and opaque
        return start.startswith(b"\xff\xd8\xff")
    return True
