"""Reading descriptors from Zarr arrays that other programs wrote.

Many items are one array, (items, n, d) or (items, h, w, d), alone or as `values` in a group.
Ragged items are (total, d) `values` beside `offsets`: item i is rows offsets[i] to offsets[i + 1].
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from math import prod
from typing import Any, TypeVar

import numpy as np

from softbow.core import buckets
from softbow.core.arrays import Array
from softbow.core.errors import InputError, reason
from softbow.datasets.readers.images import as_input_error

MOST_EMPTY_ITEMS = 100_000
COLUMNS = ("labels", "groups", "splits", "names")
VALUES = ("values", "descriptors")

Result = TypeVar("Result")


def holds_images(path: str) -> bool:
    """Tell whether a Zarr group has `images`, and no descriptors."""
    with _naming(path):
        node = retried(path, lambda: open_node(path))
        present = retried(path, lambda: [_member(node, n) is not None for n in ("images", *VALUES)])
    return present == [True, False, False]


def read_columns(path: str, size: int, name: str | None = None) -> tuple[int, dict[str, list[str]]]:
    """Count the items, and read what arrays or attributes say about each of them.

    `size` is the bytes of all its files, and `name` that of the array if it is not the usual.
    """
    with _naming(path):
        return retried(path, lambda: _read_columns(path, size, name))


def read_item(path: str, row: int | None, max_values: int) -> dict[str, Array]:
    """Read one item's values, positions and extent. With no `row`, the whole array is the item."""
    return retried(path, lambda: _read_item(path, row, max_values))


def retried(path: str, read: Callable[[], Result]) -> Result:
    """Call a function that reads from the array at `path`. In a bucket, a failure may pass."""
    return buckets.request(path, lambda *_: read()) if buckets.is_url(path) else read()


def open_node(path: str) -> Any:
    import zarr

    if not buckets.is_url(path):
        return zarr.open(zarr.storage.LocalStore(path, read_only=True), mode="r")
    store, key = buckets.request(path, lambda *place: place)
    return zarr.open(zarr.storage.ObjectStore(store, read_only=True), mode="r", path=key)


@contextmanager
def _naming(path: str) -> Iterator[None]:
    try:
        with as_input_error("not a Zarr array or group that can be read"):
            yield
    except (InputError, OSError) as error:
        raise InputError(f"{path}: {reason(error)}.") from None


def _read_columns(path: str, size: int, array_name: str | None) -> tuple[int, dict[str, list[str]]]:
    node, values = _open(path, [array_name] if array_name else VALUES)
    if array_name and values.ndim not in (3, 4):
        raise InputError(
            f"expected images shaped (items, h, w) or (items, h, w, c), not {values.shape}"
        )
    count = _count(values, offsets := _member(node, "offsets"))
    if count > max(size, MOST_EMPTY_ITEMS):
        raise InputError(f"its header claims {count:,} items, but it has only {size:,} bytes")
    if offsets is not None:
        edges = offsets[:]
        whole = edges.dtype.kind in "iu" and edges[0] == 0 and edges[-1] == values.shape[0]
        if not whole or (edges[1:] < edges[:-1]).any():
            raise InputError(f"offsets must be whole numbers that rise from 0 to {values.shape[0]}")
    columns = {}
    for name in COLUMNS:
        array = _member(node, name)
        if (cells := node.attrs.get(name) if array is None else array) is None:
            continue
        if np.shape(cells) != (count,):
            raise InputError(f"expected {count} {name}, one for each item, not {np.shape(cells)}")
        columns[name] = [_text(cell) for cell in (cells if array is None else array[:].tolist())]
    return count, columns


def _read_item(path: str, row: int | None, max_values: int) -> dict[str, Array]:
    node, values = _open(path, VALUES)
    where: Any = ...
    shape = values.shape
    if row is not None:
        count = _count(values, offsets := _member(node, "offsets"))
        if row >= count:
            raise InputError(f"has no row {row}: its {count} rows count from 0")
        where, shape = row, shape[1:]
        if offsets is not None:
            start, stop = offsets[row : row + 2].tolist()
            where, shape = slice(start, stop), (stop - start, *shape)
    if prod(shape) > max_values:
        raise InputError(f"more than {max_values:,} values. Raise dataset.max_pixels")
    arrays = {"values": values[where]}
    for name in ("positions", "extent"):
        if (array := _member(node, name)) is None:
            continue
        if array.size > 2 * values.size + 2:
            raise InputError(f"its {name} are shaped {array.shape}, which is far too large")
        if name == "positions":
            arrays[name] = array[where if array.ndim >= values.ndim else ...]
        else:
            arrays[name] = array[row if array.ndim == 2 and row is not None else ...]
    return arrays


def _open(path: str, names: Sequence[str]) -> tuple[Any, Any]:
    if not hasattr(node := open_node(path), "members"):
        return node, node
    for name in names:
        if (values := _member(node, name)) is not None:
            return node, values
    if _member(node, "images") is not None:
        raise InputError("it holds many images. Give this group by itself, with any splits in it")
    raise InputError('the Zarr group has no array named "images" or "values"')


def _member(node: Any, name: str) -> Any:
    return node.get(name) if hasattr(node, "members") else None


def _count(values: Any, offsets: Any) -> int:
    if values.ndim not in ((3, 4) if offsets is None else (2,)):
        raise InputError(
            "expected values shaped (items, n, d), (items, h, w, d), or (total, d) beside offsets, "
            f"not {values.shape}"
        )
    return int(values.shape[0] if offsets is None else offsets.shape[0] - 1)


def _text(cell: object) -> str:
    return "" if cell is None else cell.decode() if isinstance(cell, bytes) else str(cell)
