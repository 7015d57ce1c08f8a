"""What a classifier is given to learn from."""

from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np

from softbow.classifiers.kernels import KernelName
from softbow.classifiers.metrics import tuning_score
from softbow.core.arrays import BoolArray, FloatArray, IntArray
from softbow.core.items import Split
from softbow.core.learning import State
from softbow.core.seeds import stream
from softbow.core.truth import Truth, first_classes

TUNING_ITEMS_PER_CLASS = 12
"""A sample for tuning leaves out classes rather than have fewer items for each."""

Result = TypeVar("Result")
Deferred = Any
"""A value that a worker will compute. As an argument, or in a list, it stands for that value."""
Rounds = Generator[Any, Any, Result]
"""A plan that pauses whenever it must know whether a solver has finished."""


@dataclass(frozen=True)
class Labels:
    """The labels of the training items, followed by those of the validation items."""

    truth: Truth
    """(items, classes). It is dense for a classifier that is fitted in one task."""
    folds: IntArray
    """The inner fold of each training item."""
    multilabel: bool
    grouped: bool = False
    """Whether many training items belong together, and must be held out together."""
    in_groups: BoolArray | None = None
    """If only a few do, which ones. Left out by themselves, they are not scored."""
    places: IntArray | None = None
    """Each item's position if the data were loose files, by which samples are drawn."""
    groups: IntArray | None = None
    """A number for each training item's group, or 0 if it has none."""
    classes: Sequence[str] = ()
    """The names of the columns of `truth`."""

    @property
    def training(self) -> Truth:
        return self.truth[: len(self.folds)]

    def units(self) -> IntArray:
        """Give each training item a number, which is the same for the items of a group."""
        rows = np.arange(len(self.folds))
        return rows if self.groups is None else np.where(self.groups, -self.groups, rows)

    def inner_folds(self) -> list[tuple[IntArray, IntArray]]:
        """List the rows to fit and to score in tuning: the validation items, or else each fold."""
        rows = np.arange(self.truth.shape[0])
        if len(rows) > len(self.folds):
            return [(rows[: len(self.folds)], rows[len(self.folds) :])]
        return self.training_folds()

    def training_folds(self) -> list[tuple[IntArray, IntArray]]:
        """List, for each inner fold, the other training rows and its own."""
        rows, folds = np.arange(len(self.folds)), np.flatnonzero(np.bincount(self.folds))
        return [(rows[self.folds != k], rows[self.folds == k]) for k in folds if len(folds) > 1]

    def samples_classes(self, most: int) -> bool:
        """Tell whether a sample of at most so many training items would leave out classes."""
        return len(self.folds) > most and self.truth.shape[1] > most // TUNING_ITEMS_PER_CLASS

    def sample(self, most: int) -> tuple[IntArray, "Labels"]:
        """Keep at most so many training items, in their classes' shares, and validation items.

        Return the rows that are kept, and their labels.
        """
        if (count := len(self.folds)) <= most:
            return np.arange(self.truth.shape[0]), self
        classes, kept = first_classes(self.truth), np.ones(self.truth.shape[1], bool)
        if self.samples_classes(most):
            order = stream("tuning", "classes").permutation(len(kept))
            filled = np.bincount(classes[:count], minlength=len(kept))[order].cumsum()
            enough = max(most // TUNING_ITEMS_PER_CLASS, filled.searchsorted(most) + 1)
            kept[order[enough:]] = False
        rows = self._in_order(np.arange(count))[stream("tuning").permutation(count)]
        rows = rows[kept[classes[rows]]]
        rows = rows[np.argsort(classes[rows], kind="stable")]
        train = np.sort(rows[np.linspace(0, len(rows) - 1, most).astype(int)])
        rows = np.r_[train, self.thinned(count + np.flatnonzero(kept[classes[count:]]), most)]
        truth = self.truth[rows][:, kept]
        few = None if self.in_groups is None else self.in_groups[train]
        return rows, Labels(truth, self.folds[train], self.multilabel, self.grouped, few)

    def thinned(self, rows: IntArray, most: int) -> IntArray:
        """Keep at most so many of these sorted rows, at even steps."""
        return np.sort(self._in_order(rows)[:: -(-len(rows) // most) or 1])

    def _in_order(self, rows: IntArray) -> IntArray:
        return rows if self.places is None else rows[np.argsort(self.places[rows])]

    def score(self, rows: IntArray, decisions: FloatArray) -> float:
        """Return what tuning maximizes, given the (rows, classes) decision values."""
        return tuning_score(self.truth[rows], decisions, multilabel=self.multilabel)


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
    unlabelled: IntArray
    """The items without labels that a classifier may learn from, if it has asked for them."""
    labels: Labels
    kernels: list[BaseKernel]

    def signatures(self, indices: IntArray) -> FloatArray:
        """Read the whole signatures of some items, (items, dimensions)."""

    def chunks(self, base: BaseKernel, indices: IntArray) -> Iterator[FloatArray]:
        """Read one kernel's columns of the signatures, some consecutive items at a time."""

    def kernel_sums(self, base: BaseKernel, rows: IntArray) -> FloatArray:
        """Read a kernel's pairwise sums, (rows, training and unlabelled items)."""


class Solver(Protocol):
    """An iterative solver for some classes, each of whose steps needs one sum over the items.

    Its state has the float32 `query` that the sum depends on or, at the end, a `solution`.
    """

    @property
    def classes(self) -> range: ...

    @property
    def usual_steps(self) -> int:
        """About how many steps it takes."""

    def sums(
        self, signatures: FloatArray, truth: Truth, weights: FloatArray, query: FloatArray
    ) -> State:
        """Reduce a block of items to arrays that add up over blocks."""

    def step(self, state: State, sums: State) -> State:
        """Make the next state."""


class BlockData(Protocol):
    """The items of one split, for a classifier that plans its fit as work for the workers.

    No method computes anything. Items are given by their sorted rows in `labels`.
    """

    labels: Labels
    kernels: list[BaseKernel]
    outer_folds: list[IntArray]
    """If the training items are whole folds of a cross-validation, the rows of each. Else empty."""

    def call(self, function: Callable[..., Any], *args: Any) -> Deferred:
        """Plan `function(*args)`."""

    def gather(self, rows: IntArray, base: BaseKernel | None = None) -> list[Deferred]:
        """Plan to read a few items' signatures, or one kernel's columns of them, in chunks."""

    def sum(
        self,
        function: Callable[..., State],
        rows: IntArray,
        weights: FloatArray,
        size: int,
        *args: Any,
    ) -> Deferred:
        """Plan the sum of `function(signatures, truth, weights, *args)` over blocks of items.

        `size` is the bytes of the result. Fits that ask for the same sum share it.
        """

    def iterate(
        self, solvers: Sequence[Solver], starts: list[Deferred], rows: IntArray, weights: FloatArray
    ) -> Rounds[list[Deferred]]:
        """Plan the steps of some solvers from their first states, and return their last states."""
