"""Reading descriptors from Zarr arrays that other programs wrote.

Many items are one array, (items, n, d) or (items, h, w, d), alone or as `values` in a group.
Ragged items are (total, d) `values` beside `offsets`: item i is rows offsets[i] to offsets[i + 1].
"""

from math import prod
from typing import Any

import numpy as np

from softbow.core.arrays import Array
from softbow.core.errors import InputError

MOST_EMPTY_ITEMS = 100_000
COLUMNS = ("labels", "groups", "splits", "names")


def read_columns(path: str, size: int) -> tuple[int, dict[str, list[str]]]:
    """Count the items, and read what arrays or attributes say about each of them.

    `size` is the bytes of all its files.
    """
    node, values = _open(path)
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


def read_item(path: str, row: int | None, max_values: int) -> dict[str, Array]:
    """Read one item's values, positions and extent. With no `row`, the whole array is the item."""
    node, values = _open(path)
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


def _open(path: str) -> tuple[Any, Any]:
    import zarr

    node = zarr.open(zarr.storage.LocalStore(path, read_only=True), mode="r")
    if isinstance(node, zarr.Array):
        return node, node
    for name in ("values", "descriptors"):
        if (values := _member(node, name)) is not None:
            return node, values
    raise InputError('the Zarr group has no array named "values"')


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
