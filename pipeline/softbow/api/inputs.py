"""The paths and arrays that a Python caller passes as items."""

import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from softbow.core.arrays import Array, FloatArray
from softbow.core.errors import InputError
from softbow.core.items import DescriptorSet, Item
from softbow.datasets.base import Dataset
from softbow.datasets.files import ARRAYS, File, look_up, suffix
from softbow.datasets.listing import Listing
from softbow.datasets.readers.reader import Reader
from softbow.storage.keys import digest

Input = str | Array
"""The path of a file, or what such a file holds."""
SAVED_ARRAY = ".input.npy"


class InputReader(Reader):
    """A reader that also takes the arrays that `input_listing` saved for the workers."""

    def read(self, item: Item) -> tuple[FloatArray | DescriptorSet, str]:
        if not item.path.endswith(SAVED_ARRAY):
            return super().read(item)
        array = np.load(item.path)
        return self.convert(array), digest(array)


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

    def given(found: re.Match[str]) -> str:
        index = int(found[1] or found[2])
        return name_of(inputs[index], index)

    message = re.sub(rf"X\[(\d+)\]|^.*/(\d+){re.escape(SAVED_ARRAY)}", given, message)
    return message.replace(", or set dataset.on_error=skip", "")


def _file(given: Input, index: int, scratch: Path) -> File:
    if isinstance(given, str):
        return look_up([str(Path(given).absolute())])[0]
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
    """Take one path, or a list, array, Series or one-column table of paths or arrays."""
    if isinstance(items, str | os.PathLike):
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
    if isinstance(item, str | bytes | os.PathLike):
        return os.path.expanduser(os.fsdecode(item))
    if getattr(item, "mode", None) in ("P", "PA", "CMYK", "LAB", "YCbCr", "HSV"):
        item = item.convert("RGB")  # As an array, this Pillow image would be another picture.
    try:
        return np.asarray(item)
    except ValueError as error:
        raise InputError(f"item {index}: expected a path, or an array with rows alike.") from error


def _is_one_array(array: Array) -> bool:
    return array.size > 0 and (array.ndim < 3 or (array.ndim == 3 and array.shape[2] <= 4))
