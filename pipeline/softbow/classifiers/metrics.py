"""Scores of (items, classes) decision values against the truth.

Each score is built from parts that blocks of items give by themselves, so nothing has to hold all
decision values. Average precision needs two passes, and is exact at any size.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from softbow.core.arrays import BoolArray, FloatArray, IntArray
from softbow.core.seeds import stream
from softbow.core.truth import Truth, class_sizes, first_classes, has_class

CLASSES_FOR_TOP5 = 21
"""With fewer classes, five guesses cover too many of them to tell much."""
RESAMPLES = 100


class Predictions(NamedTuple):
    """What the decision values say of each item. Every array is (items,)."""

    labels: IntArray
    """The class with the highest value."""
    scores: FloatArray
    """That value."""
    right: BoolArray
    """Whether the item has that class."""
    in_top5: BoolArray
    """Whether its first class is among the five with the highest values."""
    leads: FloatArray
    """How far the highest value is above that of its best true class, or above 0 with none."""

    @classmethod
    def of(cls, truth: Truth, decisions: FloatArray) -> "Predictions":
        (rows, columns), items = truth.nonzero(), np.arange(len(decisions))
        labels, first = decisions.argmax(axis=1), first_classes(truth)
        highest, best_true = decisions[items, labels], np.zeros(len(items), decisions.dtype)
        best_true[rows] = -np.inf
        np.maximum.at(best_true, rows, decisions[rows, columns])
        # As with the label, the earlier of two classes with equal values is ahead.
        own, earlier = decisions[items, first, None], np.arange(truth.shape[1]) < first[:, None]
        ahead = np.count_nonzero((decisions > own) | ((decisions == own) & earlier), axis=1)
        return cls(labels, highest, has_class(truth, labels), ahead < 5, highest - best_true)

    @classmethod
    def joined(cls, blocks: Sequence["Predictions"]) -> "Predictions":
        return cls(*map(np.concatenate, zip(*blocks, strict=True)))


class Thresholds(NamedTuple):
    """Each class's decision values on its own items: the only places where its recall changes."""

    values: FloatArray
    """Class after class, and ascending within each."""
    starts: IntArray
    """(classes + 1,): where each class's values begin."""

    @classmethod
    def of(cls, truth: Truth, blocks: Sequence[FloatArray]) -> "Thresholds":
        """Sort the `true_values` of consecutive blocks of items."""
        values, starts = np.concatenate(blocks), np.r_[0, np.cumsum(class_sizes(truth))]
        return cls(values[np.lexsort((values, truth.nonzero()[1]))], starts)

    def count_reaching(self, decisions: FloatArray) -> IntArray:
        """Count the items of a block whose value for a threshold's class is at least that high."""
        columns, below = np.array(decisions.T, order="C"), np.empty(len(self.values), np.int32)
        columns.sort(axis=1)
        for column, (start, stop) in zip(columns, pairwise(self.starts.tolist()), strict=True):
            below[start:stop] = column.searchsorted(self.values[start:stop])
        return len(decisions) - below

    def average_precisions(self, reaching: IntArray) -> FloatArray:
        """Give each class the area under its precision-recall curve, made monotone as in VOC2010.

        `reaching` is the sum of `count_reaching` over all blocks. Items with equal values enter the
        ranking together, so their order in the data has no say. A class with no item gets NaN.
        """
        areas = np.full(len(self.starts) - 1, np.nan)
        for label, (start, stop) in enumerate(pairwise(self.starts.tolist())):
            if len(values := self.values[start:stop]):
                precisions = (len(values) - values.searchsorted(values)) / reaching[start:stop]
                areas[label] = np.maximum.accumulate(precisions)[::-1].cumsum()[-1] / len(values)
        return areas


def true_values(truth: Truth, decisions: FloatArray) -> FloatArray:
    """Take each item's decision value for each class that it has."""
    return decisions[truth.nonzero()]


def average_precisions(truth: Truth, decisions: FloatArray) -> FloatArray:
    """Compute the (classes,) average precisions of one block of items."""
    thresholds = Thresholds.of(truth, [true_values(truth, decisions)])
    return thresholds.average_precisions(thresholds.count_reaching(decisions))


def balanced_accuracy(truth: Truth, right: BoolArray) -> float:
    """Average the recalls of the classes that have items."""
    (rows, columns), sizes = truth.nonzero(), class_sizes(truth)
    return float(
        np.mean(np.bincount(columns, right[rows], len(sizes))[sizes > 0] / sizes[sizes > 0])
    )


def scores(
    truth: Truth, predictions: Predictions, precisions: FloatArray, *, multilabel: bool
) -> dict[str, float]:
    """Name the scores as columns of results.csv. Several labels an item leave only `map`."""
    if np.isnan(precisions).all():
        return {}
    values = {"map": float(np.nanmean(precisions))}
    if not multilabel:
        values["accuracy"] = float(predictions.right.mean())
        values["balanced_accuracy"] = balanced_accuracy(truth, predictions.right)
    if not multilabel and truth.shape[1] >= CLASSES_FOR_TOP5:
        values["top5_accuracy"] = float(predictions.in_top5.mean())
    return values


def one_class_auroc(truth: Truth, predictions: Predictions) -> dict[str, float]:
    """Name the area under the ROC curve of two opposite decisions, if both classes have items."""
    values, own = (
        np.where(predictions.labels, 1, -1) * predictions.scores,
        first_classes(truth) == 1,
    )
    if own.all() or not own.any():
        return {}
    others = np.sort(values[~own])
    below = others.searchsorted(values[own], "left") + others.searchsorted(values[own], "right")
    return {"auroc": float(below.mean() / (2 * len(others)))}


def tuning_score(truth: Truth, decisions: FloatArray, *, multilabel: bool) -> float:
    """Return what tuning maximizes. Adding mAP to accuracy steadies it when items are few."""
    if np.isnan(precisions := average_precisions(truth, decisions)).all():
        return 0.0
    right = has_class(truth, decisions.argmax(axis=1))
    return float(np.nanmean(precisions)) + (0.0 if multilabel else balanced_accuracy(truth, right))


def resampled_maps(truth: Truth, decisions: FloatArray, units: IntArray) -> FloatArray:
    """Compute the mAP of each of 100 bootstrap samples, or NaN for one with no labelled class.

    `units` gives each item the row of the first item that it is drawn with. A unit is drawn a
    Poisson number of times, so two arms that are tested on the same items get the same samples.
    """
    maps = np.full(RESAMPLES, np.nan)
    for number, times in enumerate(stream("interval").poisson(size=(RESAMPLES, len(units)))):
        rows = np.repeat(np.arange(len(units)), times[units])
        if not np.isnan(precisions := average_precisions(truth[rows], decisions[rows])).all():
            maps[number] = np.nanmean(precisions)
    return maps
