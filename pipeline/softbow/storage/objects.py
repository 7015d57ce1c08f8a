"""An entry of a store in a bucket: one object, since only one object can appear all at once.

It holds the length of a header in 8 bytes, the header as JSON, and the arrays end to end. The
header has the attributes of the entry's Zarr group, and each array's type, shape and start.
"""

import json
from collections.abc import Iterable, Mapping
from math import prod
from threading import Lock
from typing import Any

import numpy as np
from cachetools import TTLCache

from softbow.core import buckets
from softbow.core.arrays import Array
from softbow.storage.groups import Attrs, Damaged, Group, checked_array, checked_content, header_of

FIRST_BYTES = 2**16
"""The first request takes this much, which is all of a small entry."""

_starts: TTLCache[str, bytes] = TTLCache(2**26, 60, getsizeof=len)
"""The first bytes of the entries that were read of late, by their URLs."""
_lock = Lock()


def write_object(group: Group, arrays: Mapping[str, Array], attrs: Attrs, version: int) -> None:
    """Create an entry's object, unless it is there."""
    starts = np.cumsum([0, *(array.nbytes for array in arrays.values())]).tolist()
    layout = {
        n: (a.dtype.name, a.shape, at) for (n, a), at in zip(arrays.items(), starts, strict=False)
    }
    header = json.dumps(header_of(arrays, attrs, version) | {"layout": layout}).encode()
    values = (array.ravel().view(np.uint8).data for array in arrays.values())
    buckets.put(url := group.__fspath__(), b"".join([len(header).to_bytes(8), header, *values]))
    forget(url)


def read_content(group: Group) -> tuple[Attrs, dict[str, str]]:
    """Read the `attrs` that an entry was written with, and the checksum of each array."""
    return _read(group, None)[:2]


def read_arrays(group: Group, names: Iterable[str] = ()) -> dict[str, Array]:
    """Read the named arrays, or else all, in one request, and check them."""
    return _read(group, [*names])[2]


def forget(url: str) -> None:
    with _lock:
        _starts.pop(url, None)


def _read(group: Group, names: list[str] | None) -> tuple[Attrs, dict[str, str], dict[str, Array]]:
    url = group.__fspath__()
    try:
        start = _start(url)
        header = json.loads(start[8 : (end := 8 + int.from_bytes(start[:8]))])
        attrs, checksums = checked_content(group, header)
        wanted = [] if names is None else names or checksums
        arrays = _arrays(url, start, end, {name: header["layout"][name] for name in wanted})
        return (
            attrs,
            checksums,
            {n: checked_array(group, n, a, checksums) for n, a in arrays.items()},
        )
    except (Damaged, FileNotFoundError, KeyError, TypeError, ValueError) as error:
        forget(url)
        raise error if isinstance(error, Damaged) else Damaged(group, "it cannot be read") from None


def _start(url: str) -> bytes:
    """Read an object's first bytes, and more if its header is longer."""
    with _lock:
        if start := _starts.get(url):
            return start
    first, meta = buckets.get(url, (0, FIRST_BYTES))
    start, end = bytes(first), 8 + int.from_bytes(first[:8])
    if len(start) < end <= meta.size:
        start += buckets.get(url, (len(start), end))[0]
    if len(start) <= _starts.maxsize:
        with _lock:
            _starts[url] = start
    return start


def _arrays(url: str, start: bytes, end: int, layout: Mapping[str, Any]) -> dict[str, Array]:
    """Read arrays of these types, shapes and starts, which count from the header's `end`."""
    spans = {
        name: (end + at, end + at + prod(shape) * np.dtype(dtype).itemsize)
        for name, (dtype, shape, at) in layout.items()
    }
    filled = [span for span in spans.values() if span[0] < span[1]] or [(0, 0)]
    first, stop = min(filled)[0], max(filled)[1]
    data = start[first:stop] if stop <= len(start) else buckets.get(url, (first, stop))[0]
    return {
        name: np.frombuffer(data[low - first : high - first], dtype).reshape(shape).copy()
        for (name, (low, high)), (dtype, shape, _) in zip(
            spans.items(), layout.values(), strict=True
        )
    }
