"""A trained model, used in this process."""

import io
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from softbow.api.inputs import Input, as_inputs, name_of
from softbow.api.table import Table
from softbow.core.arrays import Array, FloatArray
from softbow.core.buckets import absolute
from softbow.core.errors import InputError, RunError, is_items_fault, reason
from softbow.core.items import DescriptorSet, Item
from softbow.core.text import counted
from softbow.core.threads import one_thread
from softbow.datasets.readers.shards.members import locate
from softbow.model.files import read_model
from softbow.model.format import Packed, pack, unpack
from softbow.model.heat import heat_map
from softbow.model.pipeline import Content, FittedPipeline, original_size
from softbow.releases import unpickled
from softbow.stages.predict import BLOCK_BYTES

if TYPE_CHECKING:
    import pandas as pd


def uncalibrated(fitted: FittedPipeline) -> list[str]:
    """Say why a model gives no probabilities, if it gives none."""
    if fitted.classifier.is_one_class:
        return ["A model of one class gives no probabilities. Its novelty ranks the items."]
    text = (
        "This model has no calibration, so it gives no probabilities. "
        "Train it again for them, with several items of each class."
    )
    return [] if fitted.calibration else [text]


def load(
    model_dir: str | os.PathLike[str], network: str | os.PathLike[str] | None = None
) -> "Model":
    """Open a trained model. It needs no store and starts no workers.

    Parameters
    ----------
    model_dir : path
        The folder that `softbow train` wrote.
    network : path, optional
        The folder of the model's network, if that is no longer where it was in training.

    Returns
    -------
    Model
        It has `predict`, `predict_proba`, `predict_table`, `decision_function`,
        `transform`, `explain` and `info`.
    """
    return Model(
        read_model(Path(os.path.expanduser(model_dir)), Path(network) if network else None)
    )


class Model:
    """A trained model, which labels or encodes new items in this process.

    Each method takes a sequence of items, or else one that is not an array. An item is a path, an
    array, a Pillow image, or an image file as bytes or as an open binary file.
    An array is a grey (h, w) or RGB (h, w, 3) image of any type, or, for a model that was trained
    on descriptors, (n, d) or (h, w, d). An item that cannot be used raises InputError.

    Attributes
    ----------
    classes_ : ndarray of str
        The classes, in the order of the columns of `decision_function`.
    """

    __module__ = "softbow"  # Pickles name the class by this, and so outlive any move.

    def __init__(self, fitted: FittedPipeline) -> None:
        for note in fitted.notes:
            warnings.warn(note, stacklevel=3)
        self._fitted = fitted
        self.classes_: Array = np.array(fitted.classes, str)

    def __getstate__(self) -> dict[str, Any]:
        return pack(self._fitted)._asdict()

    def __setstate__(self, state: dict[str, Any]) -> None:
        Model.__init__(self, unpack(Packed(**unpickled(state)), "the pickled model"))

    def __repr__(self) -> str:
        classes = len(self.classes_)
        return f"<softbow model: {classes} classes, {self._fitted.dimensions} dimensions>"

    def transform(self, items: Any) -> FloatArray:
        """Compute the float32 signatures, (items, dimensions)."""
        inputs = as_inputs(items)
        return self._signatures(inputs, range(len(inputs)))

    def decision_function(self, items: Any) -> FloatArray:
        """Compute each class's decision value against the rest, (items, classes)."""
        inputs = as_inputs(items)
        nothing = self._fitted.decisions(self._signatures(inputs, range(0)))
        return np.concatenate([nothing, *self._decisions(inputs)])

    def predict(self, items: Any) -> Array:
        """Return the class with the highest decision value, (items,)."""
        return self.classes_[self.decision_function(items).argmax(axis=1)]

    def predict_proba(self, items: Any) -> FloatArray:
        """Compute each class's probability, (items, classes). They are NaN if it is uncalibrated.

        A row sums to 1, unless an item can have several labels.
        """
        decisions = self.decision_function(items)
        for text in uncalibrated(self._fitted):
            warnings.warn(text, stacklevel=2)
        return self._fitted.probabilities(decisions)

    def predict_table(self, items: Any) -> "pd.DataFrame":
        """Return the table that `softbow predict` writes, with a row for each item.

        An item that cannot be read does not raise, but gets the `flag` "unreadable" and a warning.
        The `path` of one that is not given by a path is such as "item 3".
        """
        import pandas as pd

        inputs, fitted, rows = as_inputs(items), self._fitted, list[list[object]]()
        for block in self._blocks(len(inputs)):
            signatures = np.full((len(block), fitted.dimensions), np.nan, np.float32)
            unusable, names = {}, [name_of(inputs[index], index) for index in block]
            with one_thread():
                for row, index in enumerate(block):
                    try:
                        content, described = self._described(inputs[index], index)
                    except InputError as error:
                        warnings.warn(f"Skipped {error}", stacklevel=2)
                        unusable[row] = "unreadable"
                        continue
                    signatures[row] = fitted.signature(described)
                    unusable |= {row: "blank"} if fitted.is_blank(content) else {}
                judged = fitted.judged(signatures, unusable)
            rows += Table().rows(fitted, [Item(name, name) for name in names], judged)
        return pd.DataFrame(rows, columns=Table().header(fitted))

    def explain(self, item: Any, label: Any = None) -> FloatArray:
        """Map the evidence for a class, and against it, over one image.

        Parameters
        ----------
        item : path, array, Pillow image or bytes
        label : str, optional
            The class. By default, the one that is predicted.

        Returns
        -------
        float32 array of shape (height, width)
            Positive values speak for the class. Under a linear kernel, the sum is the class's
            decision value less its bias.
        """
        [given], fitted = as_inputs([item]), self._fitted
        with one_thread():
            content, described = self._described(given, 0)
            signature = fitted.signature(described)
            best = fitted.decisions(signature[None]).argmax()
            column = int(best) if label is None else fitted.column_of(str(label), "label")
            with _naming(name_of(given, 0)):
                return heat_map(fitted, described, signature, column, original_size(content))

    def info(self) -> dict[str, Any]:
        """Describe the model, as `softbow info` does.

        Returns
        -------
        dict
            `classes`; `score`, with its `metric`, `value`, 95% interval from `low` to `high`,
            `chance` and `method`, or None if none was measured; `method`, a text for the reading,
            each channel and the classifier; whether it is `calibrated`; `rules`, texts on the
            class frequencies, the recalls and the groups that it decides by; and the `versions`
            that it was trained with.
        """
        fitted = self._fitted
        method = {"reading": fitted.reader.brief() or "as the files are"}
        for name, extractor, vocabulary, encoder in fitted.channels:
            words = len(vocabulary.state.get("words", ()))
            steps = [
                "given descriptors" if fitted.reader.arrays else extractor.descriptor.brief(),
                vocabulary.transform.brief(),
                f"{counted(words, 'word')}, {encoder.coding.brief()}" if encoder.coding else "",
                f"pooled by {encoder.pooling.brief()}",
            ]
            method |= extractor.descriptor.provenance()
            method[f"channel {name}".strip()] = "; ".join(filter(None, steps))
        return {
            "classes": list(fitted.classes),
            "score": fitted.record.score and dict(fitted.record.score),
            "method": method | {"classifier": fitted.classifier.brief()},
            "calibrated": fitted.calibration is not None,
            "rules": _rules(fitted),
            "versions": dict(fitted.record.versions),
        }

    def _decisions(self, inputs: list[Input]) -> Iterator[FloatArray]:
        for block in self._blocks(len(inputs)):
            yield self._fitted.decisions(self._signatures(inputs, block))

    def _blocks(self, count: int) -> Iterator[range]:
        length = max(1, BLOCK_BYTES // (4 * self._fitted.dimensions))
        return (range(count)[first : first + length] for first in range(0, count, length))

    def _signatures(self, inputs: list[Input], block: range) -> FloatArray:
        signatures = np.empty((len(block), self._fitted.dimensions), np.float32)
        with one_thread():  # As in the workers, so that sums round the same way.
            for row, index in enumerate(block):
                signatures[row] = self._fitted.signature(self._described(inputs[index], index)[1])
        return signatures

    def _described(self, given: Input, index: int) -> tuple[Content, list[DescriptorSet]]:
        reader, name, remarks = self._fitted.reader, name_of(given, index), list[str]()
        with _naming(name):
            if isinstance(given, str):
                content, _ = reader.read(_item_at(given))
            elif isinstance(given, bytes):
                content, _ = reader.read_image(io.BytesIO(given))
            else:
                content = reader.convert(given)
            described = self._fitted.describe(content, remarks)
        if self._fitted.is_blank(content):
            warnings.warn(f"{name} is flat or too small, so its result means little.", stacklevel=2)
        for text in remarks:  # Without the item's name, Python shows each just once.
            warnings.warn(f"In an image, {text}.", stacklevel=2)
        return content, described


def _rules(fitted: FittedPipeline) -> dict[str, str]:
    rules, classes = {}, fitted.classes
    if fitted.calibration:
        shares = "equal" if fitted.calibration.is_balanced else "as in training"
        rules["class frequencies"] = f"its probabilities assume them {shares}"
    for name, share in fitted.classifier.recalls().items():
        shift = np.broadcast_to(fitted.shifts, len(classes))[classes.index(name)]
        text = f"{share:g} was asked, for which {shift:+.3g} is added to its score"
        if fitted.calibration and len(classes) == 2:
            at_tie = fitted.probabilities(np.zeros((1, 2), np.float32))[0, classes.index(name)]
            text += f", so it is the label from a probability of {at_tie:.3g}"
        rules[f"recall of {name}"] = text
    if fitted.record.recall_notes:
        rules["warning"] = " ".join(fitted.record.recall_notes)
    if rule := fitted.group_rule:
        rules["groups"] = rule.brief(classes)
    return rules


def _item_at(path: str) -> Item:
    """Make the item of a file, of an object, or of a shard's member."""
    if os.path.exists(path):
        return Item(path, path)
    return locate([absolute(path)])[0].holding(Item(path, path))


@contextmanager
def _naming(name: str) -> Iterator[None]:
    try:
        yield
    except (InputError, OSError) as error:
        kind = InputError if is_items_fault(error) else RunError
        raise kind(f"{name}: {reason(error)}.") from error
