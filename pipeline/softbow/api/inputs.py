"""The paths and arrays that a Python caller passes as items."""

import io
import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL.Image import Image
from PIL.ImageOps import exif_transpose

from softbow.core.arrays import Array, FloatArray
from softbow.core.buckets import is_url
from softbow.core.errors import InputError
from softbow.core.items import DescriptorSet, Item
from softbow.datasets.base import Dataset
from softbow.datasets.files import ARRAYS, File, suffix
from softbow.datasets.listing import Listing
from softbow.datasets.readers.reader import Reader
from softbow.datasets.readers.shards.members import Fetched, locate
from softbow.storage.keys import digest

Input = str | bytes | Array
"""The path of a file, the bytes of an image file, or the array that a file holds."""
SAVED_IMAGE, SAVED_ARRAY = ".input", ".input.npy"


class InputReader(Reader):
    """A reader that also takes the arrays that `input_listing` saved for the workers."""

    def read(self, item: Item, fetched: Fetched = None) -> tuple[FloatArray | DescriptorSet, str]:
        if not item.path.endswith(SAVED_ARRAY):
            return super().read(item, fetched)
        array = np.load(item.path)
        content = self.convert(array)
        enlarged = self.min_side and min(array.shape[:2]) < self.min_side
        return content, digest(array, *[self.min_side] * bool(enlarged))


def holds_descriptors(dataset: Dataset, inputs: Sequence[Input]) -> bool:
    """Tell whether the inputs are precomputed descriptors, and not images."""
    paths = (given.rstrip("/") for given in inputs if isinstance(given, str))
    return dataset.holds_descriptors or any(suffix(path) in ARRAYS for path in paths)


def input_listing(
    inputs: Sequence[Input],
    labels: Sequence[tuple[str] | None],
    groups: Sequence[str | None],
    reader: Reader,
    scratch: Path,
) -> Listing:
    """List the inputs under their indices, so that files and their pixels give the same model."""
    files = [_file(given, index, scratch) for index, given in enumerate(inputs)]
    items = [
        Item(f"X[{index}]", file.path, label, group)
        for index, (file, label, group) in enumerate(zip(files, labels, groups, strict=True))
    ]
    return Listing.of("X", items, files, InputReader(**reader.settings()))


def in_callers_terms(message: str, inputs: Sequence[Input]) -> str:
    """Name items as they were given, and leave out advice that only a config can take."""

    def given(match: re.Match[str]) -> str:
        index = int(match[1] or match[2])
        return name_of(inputs[index], index)

    message = re.sub(r"X\[(\d+)\]|^.*/(\d+)\.input(?:\.npy)?", given, message)
    return message.replace(", or set dataset.on_error=skip", "")


def _file(given: Input, index: int, scratch: Path) -> File:
    if isinstance(given, str):
        return locate([given if is_url(given) else str(Path(given).absolute())])[0]
    if isinstance(given, bytes):
        (path := scratch / f"{index}{SAVED_IMAGE}").write_bytes(given)
        return File(str(path), digest(np.frombuffer(given, np.uint8)), len(given))
    if given.dtype.kind not in "buif":
        raise InputError(
            f"item {index}: expected a path or an array of numbers, not {given.dtype}."
        )
    np.save(path := scratch / f"{index}{SAVED_ARRAY}", given)
    # Stamped by its content, so that a store that is kept serves the next fit.
    return File(str(path), digest(given), given.nbytes)


def name_of(given: Input, index: int) -> str:
    """Name an input in a message: by its path, or else by its index."""
    return given if isinstance(given, str) else f"item {index}"


def as_inputs(items: Any) -> list[Input]:
    """Take a list, array, Series or one-column table of items, or one that is not an array."""
    if isinstance(items, str | bytes | bytearray | os.PathLike | Image) or hasattr(items, "read"):
        items = [items]
    if hasattr(items, "__array__"):
        items = np.asarray(items)
        if items.dtype.kind in "biufc" and _is_one_array(items):
            raise InputError(
                f"Expected a sequence of images, not one array shaped {items.shape}. "
                "Put a single image in a list, and do not flatten images."
            )
        if items.ndim == 2 and items.shape[1] == 1:
            items = items[:, 0]
    if not isinstance(items, Iterable):
        raise InputError(f"Expected a sequence of paths or arrays, not {type(items).__name__}.")
    return [_as_input(item, index) for index, item in enumerate(items)]


def _as_input(item: Any, index: int) -> Input:
    item = item.read() if hasattr(item, "read") else item
    # Every image file has one of these two bytes. A path may be bytes too.
    if isinstance(item, bytes | bytearray) and (b"\0" in item or b"\n" in item or not item):
        return bytes(item)
    if isinstance(item, str | bytes | os.PathLike):
        if "\0" in (path := os.fsdecode(item)):
            raise InputError(f"item {index}: a path has no null character. Open images as binary.")
        return os.path.expanduser(path)
    if isinstance(item, Image):
        item = exif_transpose(item)
        if item.has_transparency_data:  # An array would not say that its last band is alpha.
            item.convert("RGBA").save(file := io.BytesIO(), "PNG", compress_level=0)
            return file.getvalue()
        if item.mode in ("P", "CMYK", "LAB", "YCbCr", "HSV"):
            item = item.convert("RGB")  # As an array, it would be another picture.
    try:
        return np.asarray(item)
    except ValueError as error:
        raise InputError(f"item {index}: expected a path, or an array with rows alike.") from error


def _is_one_array(array: Array) -> bool:
    return array.size > 0 and (array.ndim < 3 or (array.ndim == 3 and array.shape[2] <= 4))
