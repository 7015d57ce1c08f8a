"""Reading crops of an image, which is decoded once for all of them.

A TIFF or a JPEG 2000 file is decoded only where they lie.
"""

import hashlib
import io
import os
import threading
from collections.abc import Callable, Hashable
from typing import Any, BinaryIO

from cachetools import LRUCache, cached
from xxhash import xxh3_128

from softbow.core.items import Member
from softbow.datasets.files import sidecar_state
from softbow.datasets.readers.images import WINDOWED, as_input_error, decode, format_of, read_window
from softbow.datasets.readers.raster import Box, Raster, clipped

CACHE_BYTES = 256 * 2**20
"""How much of what was last decoded a process keeps. One larger image is kept by itself."""
STRIP_WIDTH = 4096
"""The tiles of a row are decoded together, in strips of about this width."""


class MemberFile(io.BytesIO):
    """The bytes of an item that is no local file, with what tells them from all others."""

    def __init__(self, content: bytes, member: Member) -> None:
        super().__init__(content)
        self.identity = member.shard.stamp, member.shard.column, member.start


def read_box(file: BinaryIO, box: Box, max_pixels: int, *, is_tile: bool) -> Raster:
    """Decode the part of a box that lies in the upright image."""
    left, top, right, bottom = clipped(box, *image_size(file, max_pixels), max_pixels)
    if _windowed_size(_identity(file), file) is None:
        return _whole(file, max_pixels).apply(lambda array: array[top:bottom, left:right])
    strip = STRIP_WIDTH if is_tile and 2 * STRIP_WIDTH * (bottom - top) < max_pixels else 1
    start = left // strip * strip
    window = start, top, -(-right // strip) * strip, bottom
    raster = _cached_raster(
        (_identity(file), window), lambda: read_window(file, window, max_pixels)
    )
    return raster.apply(lambda array: array[:, left - start : right - start])


def image_size(file: BinaryIO, max_pixels: int) -> tuple[int, int]:
    """Return the width and height of the upright image."""
    return _windowed_size(_identity(file), file) or _whole(file, max_pixels).size


def content_hash(file: BinaryIO) -> Any:
    """Start a hash of all of a file's bytes, which is computed once for all its boxes."""
    return _file_hash(_identity(file), file).copy()


def _whole(file: BinaryIO, max_pixels: int) -> Raster:
    key = _identity(file), max_pixels
    return _cached_raster(key, lambda: decode(file, max_pixels=max_pixels, max_side=None).raster)


def _identity(file: BinaryIO) -> Hashable:
    if isinstance(file, MemberFile):
        return file.identity
    status = os.fstat(file.fileno())
    times = status.st_mtime_ns, status.st_ctime_ns, sidecar_state(file.name)
    return status.st_dev, status.st_ino, status.st_size, times


@cached(
    LRUCache(CACHE_BYTES, lambda raster: min(raster.pixels.nbytes, CACHE_BYTES)),
    key=lambda key, _: key,
    lock=threading.Lock(),
)
def _cached_raster(key: Hashable, decoded: Callable[[], Raster]) -> Raster:
    return decoded()


@cached(LRUCache(256), key=lambda identity, _: identity, lock=threading.Lock())
def _windowed_size(identity: Hashable, file: BinaryIO) -> tuple[int, int] | None:
    """Read the width and height from the header, if the file can be decoded in windows."""
    with as_input_error("truncated or damaged"):
        if (name := format_of(file)) == "Tiff":
            from softbow.datasets.readers.tiff import windowed_size

            return windowed_size(file)
        if name not in WINDOWED:
            return None
        from softbow.datasets.readers.gdal import opened

        with opened(file, name) as dataset:
            return dataset.width, dataset.height


@cached(LRUCache(256), key=lambda identity, _: identity, lock=threading.Lock())
def _file_hash(identity: Hashable, file: Any) -> Any:
    file.seek(0)
    return hashlib.file_digest(file, xxh3_128)
