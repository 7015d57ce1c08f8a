"""A listing of the paths and arrays that a caller holds, for the estimator."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from softbow.core.arrays import FloatArray
from softbow.core.errors import InputError
from softbow.core.items import DescriptorSet, Item
from softbow.datasets import Dataset, Listing, Reader
from softbow.datasets.files import ARRAYS, File, look_up, suffix
from softbow.datasets.layouts.precomputed import Arrays
from softbow.model.trained import Input, name_of
from softbow.storage.store import digest

HELD = ".held.npy"


class HeldReader(Reader):
    """Also reads the arrays that were set down for the workers."""

    def read(self, item: Item) -> tuple[FloatArray | DescriptorSet, str]:
        if not item.path.endswith(HELD):
            return super().read(item)
        array = np.load(item.path)
        return self.convert(array), digest(array)


def holds_descriptors(dataset: Dataset, inputs: Sequence[Input]) -> bool:
    paths = (given.rstrip("/") for given in inputs if isinstance(given, str))
    return isinstance(dataset, Arrays) or any(suffix(path) in ARRAYS for path in paths)


def held_listing(
    inputs: Sequence[Input],
    labels: Sequence[tuple[str] | None],
    groups: Sequence[str | None],
    reader: Reader,
    scratch: Path,
) -> Listing:
    """Items are named by their place, so files and their pixels give the same model anywhere."""
    files = [_file(given, index, scratch) for index, given in enumerate(inputs)]
    items = [
        Item(f"X[{index}]", file.path, label, group)
        for index, (file, label, group) in enumerate(zip(files, labels, groups, strict=True))
    ]
    return Listing.of("X", items, files, HeldReader(**reader.settings()))


def in_callers_terms(message: str, inputs: Sequence[Input]) -> str:
    """Name items as they were given, and leave out advice that only a config can take."""

    def given(found: re.Match[str]) -> str:
        index = int(found[1] or found[2])
        return name_of(inputs[index], index)

    message = re.sub(rf"X\[(\d+)\]|^.*/(\d+){re.escape(HELD)}", given, message)
    return message.replace(", or set dataset.on_error=skip", "")


def _file(given: Input, index: int, scratch: Path) -> File:
    if isinstance(given, str):
        return look_up([str(Path(given).absolute())])[0]
    if given.dtype.kind not in "buif":
        raise InputError(
            f"item {index}: expected a path or an array of numbers, not {given.dtype}."
        )
    np.save(path := scratch / f"{index}{HELD}", given)
    # Stamped by its content, so that a store that is kept serves the next fit.
    return File(str(path), digest(given), given.nbytes)
