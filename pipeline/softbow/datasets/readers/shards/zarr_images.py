"""Zarr groups with an array `images`. A member's details number the run of rows that is read whole.

That is the rows of a chunk, or as many of them as `RUN_BYTES` holds.
"""

from collections.abc import Sequence
from functools import lru_cache, partial
from math import prod
from typing import Any

from softbow.core.arrays import Array
from softbow.core.errors import InputError
from softbow.core.items import Member, Shard
from softbow.datasets.readers import zarr_arrays
from softbow.datasets.readers.images import as_input_error
from softbow.datasets.readers.raster import clipped
from softbow.datasets.readers.shards.access import recently_read
from softbow.datasets.readers.shards.index import Index

RUN_BYTES = 256 * 2**20
CHUNK_VALUES_PER_PIXEL = 8
"""A chunk is read whole, and may have this many times `max_pixels` values."""


def index(shard: Shard) -> Index:
    count, columns = zarr_arrays.read_columns(shard.path, shard.size, "images")
    images, names = _images(shard), columns.pop("names", [""] * count)
    size, length = images.nbytes // max(count, 1), _run_length(images)
    members = [(name, row, size, row // length) for row, name in enumerate(names)]
    return Index(members, {heading.removesuffix("s"): texts for heading, texts in columns.items()})


def read(members: Sequence[Member], max_pixels: int) -> list[Array]:
    images = _images(shard := members[0].shard)
    height, width, bands = (*images.shape[1:], 1)[:3]
    clipped(None, width, height, max_pixels, bands)
    if prod(images.chunks) > CHUNK_VALUES_PER_PIXEL * max_pixels:
        raise InputError(f"its chunks of {images.chunks} are too large. Raise dataset.max_pixels")
    first = members[0].details * (length := _run_length(images))
    read_run = partial(images.__getitem__, slice(first, first + length))
    with as_input_error("its chunk is damaged"):
        run = recently_read(
            (shard.stamp, first), partial(zarr_arrays.retried, shard.path, read_run)
        )
    return [run[member.start - first].copy() for member in members]


@lru_cache(maxsize=16)
def _images(shard: Shard) -> Any:
    return zarr_arrays.retried(shard.path, lambda: zarr_arrays.open_node(shard.path)["images"])


def _run_length(images: Any) -> int:
    row_bytes = prod(images.shape[1:]) * images.dtype.itemsize
    return max(min(int(images.chunks[0]), RUN_BYTES // max(row_bytes, 1)), 1)
