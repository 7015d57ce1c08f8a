"""A shard's bytes, from a file, from a bucket, or from this machine's copy of it."""

import errno
import io
import os
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from threading import Lock
from typing import Any, BinaryIO

from cachetools import LRUCache, cached

from softbow.core import buckets
from softbow.core.items import Shard
from softbow.datasets.files import look_up

REQUEST_BYTES = 8 * 2**20
CACHE_BYTES = 64 * 2**20
"""How much of what was last read a process keeps. One larger piece is kept by itself."""


def read_span(shard: Shard, start: int, stop: int) -> memoryview:
    """Read a shard from `start` up to `stop`. Raise OSError if it is no longer as it was listed."""
    if start >= (stop := min(stop, shard.size)):
        return memoryview(b"")
    if local_path(shard):
        with open_shard(shard) as file:
            file.seek(start)
            return memoryview(file.read(stop - start))
    content, now = buckets.get(shard.path, (start, stop))
    _check(shard, now.size == shard.size and shard.stamp.endswith(f"|{now.etag}"))
    return content


@contextmanager
def open_shard(shard: Shard, *, in_order: bool = False) -> Iterator[BinaryIO]:
    """Open a shard, and raise OSError if it has changed by the end of the block.

    If it is to be read `in_order`, each request to a bucket takes a long piece.
    """
    if not (path := local_path(shard)):
        yield io.BufferedReader(_RemoteFile(shard), REQUEST_BYTES if in_order else 2**12)
        return
    with open(path, "rb", buffering=2**16) as file:
        try:
            yield file
        finally:
            # Another host may mount the same file under another real path.
            state = str(look_up([path])[0].stamp).split("|")[-3:]
            _check(shard, path == shard.local_copy or shard.stamp.split("|")[-3:] == state)


def local_path(shard: Shard) -> str | None:
    """Return the path of the shard or of its copy, or None if it must be read from its bucket."""
    if shard.local_copy and os.path.exists(shard.local_copy):
        return shard.local_copy
    return None if buckets.is_url(shard.path) else shard.path


def download(shard: Shard) -> None:
    """Write a shard's `local_copy`, which appears whole or not at all."""
    assert shard.local_copy is not None
    unfinished, starts = f"{shard.local_copy}.{os.getpid()}", range(0, shard.size, REQUEST_BYTES)
    pieces = buckets.map_ahead(lambda at: read_span(shard, at, at + REQUEST_BYTES), starts, 4)
    with open(unfinished, "wb") as file:
        file.writelines(pieces)
    os.replace(unfinished, shard.local_copy)


@cached(
    LRUCache(CACHE_BYTES, lambda piece: min(piece.nbytes, CACHE_BYTES)),
    key=lambda key, _: key,
    lock=Lock(),
)
def recently_read(key: Hashable, read: Callable[[], Any]) -> Any:
    """Return a piece that is read as a whole, such as a row group, reading it only if need be."""
    return read()


def _check(shard: Shard, is_unchanged: bool) -> None:
    if not is_unchanged:
        raise OSError(errno.EIO, "it changed after the run had listed it", shard.path)


class _RemoteFile(io.RawIOBase):
    """An object as a file, each read of which is a request."""

    def __init__(self, shard: Shard) -> None:
        self._shard, self._position = shard, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        if (position := offset + (0, self._position, self._shard.size)[whence]) < 0:
            raise OSError(errno.EINVAL, "a position before the start")
        self._position = position
        return position

    def readinto(self, buffer: Any) -> int:
        content = read_span(self._shard, self._position, self._position + len(buffer))
        buffer[: len(content)] = content
        self._position += len(content)
        return len(content)
