"""Reading boxes of one image, which share its decoding. A TIFF is decoded only where they lie."""

import hashlib
import os
import threading
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import product
from typing import Any, BinaryIO

import numpy as np
from cachetools import LRUCache, cached
from xxhash import xxh3_128

from softbow.core.arrays import Array
from softbow.core.errors import InputError
from softbow.datasets.readers.images import TIFF, as_input_error, decode
from softbow.datasets.readers.raster import Raster, check_size

Box = tuple[int, int, int, int]
CACHE_BYTES = 256 * 2**20
"""How much of what was last decoded a process keeps. One larger image is kept by itself."""


def read_box(file: BinaryIO, box: Box, max_pixels: int) -> Raster:
    """Decode the part of a box that lies in the upright image."""
    with _windowed_tiff(file) as found:
        if found is None:
            whole = _whole(file, max_pixels)
            rows, columns = _inside(box, whole.pixels.shape[1], len(whole.pixels))
            return whole._replace(pixels=whole.pixels[rows, columns])
        from softbow.datasets.readers.tiff import as_raster

        page = found[0].keyframe
        rows, columns = _inside(box, page.imagewidth, page.imagelength)
        check_size(columns.stop - columns.start, rows.stop - rows.start, max_pixels)
        windows = [_window(file, one, rows, columns, max_pixels) for one in found]
        return as_raster(np.concatenate(windows, axis=2), page)


def image_size(file: BinaryIO, max_pixels: int) -> tuple[int, int]:
    """Return the width and height of the upright image."""
    with _windowed_tiff(file) as found:
        if found:
            return found[0].keyframe.imagewidth, found[0].keyframe.imagelength
    height, width = _whole(file, max_pixels).pixels.shape[:2]
    return width, height


def content_hash(file: BinaryIO) -> Any:
    """Start a hash of all of a file's bytes, which is computed once for all its boxes."""
    return _file_hash(_identity(file), file).copy()


def is_tiff(file: BinaryIO) -> bool:
    file.seek(0)
    magic = file.read(4)
    file.seek(0)
    return magic in TIFF


@contextmanager
def _windowed_tiff(file: BinaryIO) -> Iterator[list[Any] | None]:
    """Yield the pages that hold an upright TIFF's bands, or None for any other image."""
    if not is_tiff(file):
        yield None
        return
    from softbow.datasets.readers.tiff import open_tiff, picture_of

    with as_input_error("truncated or damaged"), open_tiff(file) as tiff:
        page, source = picture_of(tiff)
        pages = [page] if source is page else list(source.pages)
        whole = page.size * len(pages) == source.size
        yield pages if whole and page.tags.valueof("Orientation") in (None, 1) else None


def _window(file: BinaryIO, page: Any, rows: slice, columns: slice, max_pixels: int) -> Array:
    """Put (h, w, samples) together from the tiles or strips that it touches."""
    first = page.keyframe
    planes, _, height, width, samples = first.shaped
    if page.is_final:  # Its pixels lie in the file as they would in memory.
        dtype, offset = first.parent.byteorder + first.dtype.char, page.dataoffsets[0]
        mapped = np.memmap(file, dtype, "r", offset, (planes, height, width, samples))
        return np.dstack([*mapped[:, rows, columns]]).astype(first.dtype)
    tall, wide = first.tilelength or first.rowsperstrip, first.tilewidth or width
    check_size(wide, tall, max_pixels)
    shape = planes, rows.stop - rows.start, columns.stop - columns.start, samples
    out, identity = np.full(shape, first.nodata, first.dtype), _identity(file)
    tops, lefts = (range(s.start // n * n, s.stop, n) for s, n in ((rows, tall), (columns, wide)))
    for plane, top, left in product(range(planes), tops, lefts):
        index = (plane * -(-height // tall) + top // tall) * -(-width // wide) + left // wide
        if page.databytecounts[index]:
            segment = _kept((identity, page.offset, index), partial(_segment, file, page, index))
            y, x = max(rows.start, top), max(columns.start, left)
            part = segment.pixels[y - top : rows.stop - top, x - left : columns.stop - left]
            out[plane, y - rows.start :, x - columns.start :][: len(part), : part.shape[1]] = part
    return np.dstack([*out])


def _segment(file: BinaryIO, page: Any, index: int) -> Raster:
    file.seek(page.dataoffsets[index])
    tables = {"jpegtables": page.jpegtables, "jpegheader": page.keyframe.jpegheader}
    return Raster(
        page.keyframe.decode(file.read(page.databytecounts[index]), index, **tables)[0][0]
    )


def _whole(file: BinaryIO, max_pixels: int) -> Raster:
    file.seek(0)
    key = _identity(file), max_pixels
    return _kept(key, lambda: decode(file, max_pixels=max_pixels, max_side=None).raster)


def _inside(box: Box, width: int, height: int) -> tuple[slice, slice]:
    left, top, right, bottom = np.clip(box, 0, (width, height) * 2).tolist()
    if left >= right or top >= bottom:
        raise InputError(f"the box {box} is outside the {width}x{height} image")
    return slice(top, bottom), slice(left, right)


def _identity(file: BinaryIO) -> Hashable:
    status = os.fstat(file.fileno())
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


@cached(
    LRUCache(CACHE_BYTES, lambda raster: min(raster.pixels.nbytes, CACHE_BYTES)),
    key=lambda key, _: key,
    lock=threading.Lock(),
)
def _kept(key: Hashable, decoded: Callable[[], Raster]) -> Raster:
    return decoded()


@cached(LRUCache(256), key=lambda identity, _: identity, lock=threading.Lock())
def _file_hash(identity: Hashable, file: Any) -> Any:
    file.seek(0)
    return hashlib.file_digest(file, xxh3_128)
