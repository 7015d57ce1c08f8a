"""What a classifier is given to learn from."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol

import numpy as np

from softbow.classifiers.kernels import KernelName
from softbow.classifiers.metrics import scores
from softbow.core.arrays import Array, BoolArray, FloatArray, IntArray
from softbow.core.items import Split
from softbow.core.seeds import stream

Sums = tuple[float, FloatArray]
"""A number and an array, such as a loss and its gradient, that add up over items."""


@dataclass(frozen=True)
class Labels:
    """The labels of the training items, followed by those of the validation items."""

    truth: BoolArray
    """(items, classes)."""
    folds: IntArray
    """The inner fold of each training item."""
    multilabel: bool
    grouped: bool = False
    """Whether some training items belong together, and must be held out together."""

    @property
    def training(self) -> BoolArray:
        return self.truth[: len(self.folds)]

    def inner_folds(self) -> list[tuple[IntArray, IntArray]]:
        """List the rows to fit and to score in tuning: the validation items, or else each fold."""
        rows = np.arange(len(self.truth))
        if len(rows) > len(self.folds):
            return [(rows[: len(self.folds)], rows[len(self.folds) :])]
        folds = np.unique(self.folds)
        return [(rows[self.folds != k], rows[self.folds == k]) for k in folds if len(folds) > 1]

    def sample(self, most: int) -> tuple[IntArray, "Labels"]:
        """Keep at most so many training items, in their classes' shares, and validation items.

        Return the rows that are kept, and their labels.
        """
        if len(self.folds) <= most:
            return np.arange(len(self.truth)), self
        rows = stream("tuning").permutation(len(self.folds))
        rows = rows[np.argsort(self.training.argmax(axis=1)[rows], kind="stable")]
        train = np.sort(rows[np.linspace(0, len(rows) - 1, most).astype(int)])
        val = np.arange(len(self.folds), len(self.truth))
        rows = np.r_[train, val[:: -(-len(val) // most) or 1]]
        return rows, replace(self, truth=self.truth[rows], folds=self.folds[train])

    def score(self, rows: IntArray, decisions: FloatArray) -> float:
        """Return what tuning maximizes. Adding mAP to accuracy steadies it when items are few."""
        found = scores(self.truth[rows], decisions, multilabel=self.multilabel)
        return found.get("map", 0.0) + found.get("balanced_accuracy", 0.0)


class BaseKernel(NamedTuple):
    """A kernel that gets one weight: that of a channel, or under MKL of one part of a channel."""

    name: str
    channel: int
    parts: range
    kernel: KernelName
    columns: slice
    """Its place in the whole signature."""


class TrainingData(Protocol):
    """The items of one split, without the test labels. Items are given by sorted indices."""

    split: Split
    labels: Labels
    kernels: list[BaseKernel]

    def signatures(self, indices: IntArray) -> FloatArray:
        """Read the whole signatures of some items, (items, dimensions)."""

    def chunks(self, base: BaseKernel, indices: IntArray) -> Iterator[FloatArray]:
        """Read one kernel's columns of the signatures, some consecutive items at a time."""

    def kernel_sums(self, base: BaseKernel, rows: IntArray) -> FloatArray:
        """Read a kernel's pairwise sums, (rows, training items). For `needs = "kernel"`."""

    def sum_blocks(
        self, function: Callable[..., Sums], indices: IntArray, by_item: Sequence[Array], *args: Any
    ) -> Sums:
        """Add up `function(signatures, *by_item, *args)` over blocks of items, on the workers.

        Each array of `by_item` has a row for each item. For `needs = "blocks"`.
        """

    def map_blocks(self, function: Callable[..., Array], indices: IntArray, *args: Any) -> Array:
        """Stack `function(signatures, *args)` of blocks of items. For `needs = "blocks"`."""
