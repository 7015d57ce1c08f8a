"""A trained model, used in this process."""

import os
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from softbow.core.arrays import Array, FloatArray
from softbow.core.errors import InputError
from softbow.core.items import Item
from softbow.model.files import read_model
from softbow.model.pipeline import FittedPipeline
from softbow.runtime.cluster import one_thread
from softbow.stages.predict import BLOCK_BYTES, is_blank, reason

Input = str | Array
"""The path of a file, or what such a file holds."""


def load(model_dir: str | os.PathLike[str]) -> "Model":
    """Open the folder that `softbow train` wrote. It needs no store and starts no workers."""
    return Model(read_model(Path(model_dir).expanduser()))


class Model:
    """Each method takes a sequence of items, which are paths or arrays, or else one path.

    An array is a grey (h, w) or RGB (h, w, 3) image of any type, or, for a model that was trained
    on descriptors, (n, d) or (h, w, d). An item that cannot be used raises InputError.

    Attributes
    ----------
    classes_ : ndarray of str
        The classes, in the order of the columns of `decision_function`.
    """

    def __init__(self, fitted: FittedPipeline) -> None:
        self._fitted = fitted
        self.classes_: Array = np.array(fitted.classes, str)

    def __repr__(self) -> str:
        return (
            f"<softbow model: {len(self.classes_)} classes, {self._fitted.dimensions} dimensions>"
        )

    def transform(self, items: Any) -> FloatArray:
        """The float32 signatures, (items, dimensions)."""
        inputs = as_inputs(items)
        return self._signatures(inputs, range(len(inputs)))

    def decision_function(self, items: Any) -> FloatArray:
        """Each class's decision value against the rest, (items, classes)."""
        inputs = as_inputs(items)
        nothing = self._fitted.decisions(self._signatures(inputs, range(0)))
        return np.concatenate([nothing, *self._decisions(inputs)])

    def predict(self, items: Any) -> Array:
        """The class with the highest decision value, (items,)."""
        return self.classes_[self.decision_function(items).argmax(axis=1)]

    def _decisions(self, inputs: list[Input]) -> Iterator[FloatArray]:
        length = max(1, BLOCK_BYTES // (4 * self._fitted.dimensions))
        for first in range(0, len(inputs), length):
            block = range(len(inputs))[first : first + length]
            yield self._fitted.decisions(self._signatures(inputs, block))

    def _signatures(self, inputs: list[Input], block: range) -> FloatArray:
        signatures = np.empty((len(block), self._fitted.dimensions), np.float32)
        with one_thread():  # As in the workers, so that sums round the same way.
            for row, index in enumerate(block):
                signatures[row] = self._signature(inputs[index], index)
        return signatures

    def _signature(self, given: Input, index: int) -> FloatArray:
        reader, name = self._fitted.reader, name_of(given, index)
        try:
            if isinstance(given, str):
                content, _ = reader.read(Item(given, given))
            else:
                content = reader.convert(given)
            signature = self._fitted.signature(content)
        except (InputError, OSError) as error:
            raise InputError(f"{name}: {reason(error)}.") from error
        if is_blank(self._fitted, content):
            warnings.warn(f"{name} is flat or too small, so its result means little.", stacklevel=2)
        return signature


def name_of(given: Input, index: int) -> str:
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
