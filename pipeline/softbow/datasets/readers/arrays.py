"""Reading descriptors that were computed elsewhere."""

import os
from collections.abc import Collection
from io import BytesIO

import numpy as np

from softbow.core.arrays import Array, FloatArray
from softbow.core.buckets import is_url
from softbow.core.errors import InputError
from softbow.core.items import DescriptorSet, Item
from softbow.datasets.readers import zarr_arrays
from softbow.datasets.readers.images import as_input_error

EXTRAS = ("positions", "extent")


def load(item: Item, max_values: int, content: bytes | None = None) -> dict[str, Array]:
    """Read an item's `values` and any `positions` and `extent`, from its `content` or its file."""
    if content is None and (is_url(item.path) or os.path.isdir(item.path)):
        with as_input_error("a damaged Zarr array"):
            return zarr_arrays.read_item(item.path, item.row, max_values)
    with as_input_error("not a whole .npy or .npz file of numbers"):
        stored = np.load(item.path, mmap_mode="r") if content is None else np.load(BytesIO(content))
        if isinstance(stored, np.ndarray):
            _check_size(stored.size, max_values)
            return {"values": np.array(stored)}
        with stored:
            name = _values_name(stored.files)
            _check_size(max(info.file_size for info in stored.zip.infolist()) // 4, max_values)
            return {"values": stored[name], **{key: stored[key] for key in EXTRAS if key in stored}}


def as_descriptor_set(
    values: Array, positions: Array | None = None, extent: Array | None = None
) -> DescriptorSet:
    """Check (n, d) or (h, w, d) values. A grid's positions are the centers of its cells."""
    values = np.asarray(values)
    if values.ndim not in (2, 3) or not values.shape[-1]:
        raise InputError(f"expected descriptors shaped (n, d) or (h, w, d), not {values.shape}")
    half = values.dtype.kind == "f" and values.itemsize == 2
    rows = _finite(values, "descriptors", np.float16 if half else np.float32)
    rows = rows.reshape(-1, values.shape[-1])
    if positions is not None:
        return DescriptorSet(rows, *_frames(positions, extent, values.shape[:-1]))
    if values.ndim == 2:
        return DescriptorSet(rows, None, (1.0, 1.0))
    height, width = values.shape[:2]
    y, x = np.indices((height, width), np.float32).reshape(2, -1) + 0.5
    frames = np.column_stack([x, y, np.ones_like(x)])
    return DescriptorSet(rows, frames, (float(width or 1), float(height or 1)))


def _frames(
    positions: Array, extent: Array | None, shape: tuple[int, ...]
) -> tuple[FloatArray, tuple[float, float]]:
    count = int(np.prod(shape))
    if positions.shape not in ((count, 2), (*shape, 2)):
        raise InputError(f"expected x and y positions shaped ({count}, 2), not {positions.shape}")
    xy = _finite(positions, "positions", np.float32).reshape(count, 2)
    if extent is not None:
        size = _finite(extent, "extent", np.float32)
    elif xy.max(initial=0) <= 1:
        size = np.ones(2)
    else:
        size = np.maximum(xy.max(axis=0) + xy.min(axis=0).clip(0), 1)  # Equal margins.
    if size.shape != (2,) or (size <= 0).any():
        raise InputError(f"expected an extent of width and height, not {size.ravel()[:4].tolist()}")
    if (xy < 0).any() or (xy > size).any():
        raise InputError(f"positions lie outside 0 to {size[0]:g} in x or 0 to {size[1]:g} in y")
    return np.pad(xy, ((0, 0), (0, 1))), (float(size[0]), float(size[1]))


def _finite(array: Array, what: str, dtype: type) -> Array:
    if array.dtype.kind not in "buif":
        raise InputError(f"expected {what} of real numbers, not {array.dtype}")
    with np.errstate(over="ignore"):
        array = np.ascontiguousarray(array, dtype)
    if not np.isfinite(array).all():
        raise InputError(f"NaN or infinity in the {what}")
    return array


def _values_name(names: Collection[str]) -> str:
    others = [name for name in names if name not in EXTRAS]
    chosen = [name for name in ("values", "descriptors") if name in names] or others
    if len(chosen) != 1:
        raise InputError(f'expected one array named "values", but found: {", ".join(names)}')
    return chosen[0]


def _check_size(count: int, max_values: int) -> None:
    if count > max_values:
        raise InputError(f"more than {max_values:,} values. Raise dataset.max_pixels")
