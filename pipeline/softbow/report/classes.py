"""How one arm did on each class, over the test items of all splits."""

from typing import NamedTuple

import numpy as np

from softbow.core.arrays import FloatArray, IntArray, ratio
from softbow.core.truth import class_sizes, first_classes
from softbow.report.chart import Confusion, Matrix
from softbow.report.outcome import ArmOutcome

MATRIX_CLASSES = 128
"""A larger matrix cannot be read, so it is cut to the classes of the most confused pairs."""
NUMBERED_CLASSES = 24
"""Up to this size, a cell has room for its number."""
PAIRS = 25


class ClassScore(NamedTuple):
    name: str
    tested: int
    recall: float
    precision: float
    average_precision: float


class Confusions(NamedTuple):
    """The cells of a confusion matrix that are not 0. Rows are the true classes."""

    rows: IntArray
    columns: IntArray
    counts: IntArray
    shares: FloatArray

    def cells(self, places: IntArray) -> list[Confusion]:
        return [*map(Confusion, *(array[places].tolist() for array in self))]

    def worst(self) -> list[Confusion]:
        """List the largest shares off the diagonal. Of equal ones, those of more items go first."""
        order = np.lexsort([-self.counts, -self.shares])
        return self.cells(order[self.rows[order] != self.columns[order]][:PAIRS])


def confusions(arm: ArmOutcome) -> Confusions | None:
    """Count the test items by their true and predicted class. None for multilabel data."""
    dataset, classes = arm.dataset, len(arm.dataset.classes)
    if dataset.multilabel:
        return None
    true = first_classes(dataset.truth)
    pairs = [true[test] * classes + predictions.labels for _, test, predictions in arm.predicted()]
    cells, counts = np.unique(np.concatenate(pairs), return_counts=True)
    rows, columns = np.divmod(cells, classes)
    return Confusions(rows, columns, counts, counts / np.bincount(rows, counts)[rows])


def average_precisions(arm: ArmOutcome) -> FloatArray:
    """Each class's mean over the splits in which it has a test item; NaN if it has none."""
    by_split = [s.average_precisions for s in arm.splits if s.average_precisions is not None]
    values = np.array(by_split, float).reshape(-1, len(arm.dataset.classes))
    return ratio(np.nansum(values, axis=0), np.isfinite(values).sum(axis=0), np.nan)


def class_scores(arm: ArmOutcome, confused: Confusions | None) -> list[ClassScore]:
    """Score each class, hardest first. Without `confused`, recall and precision are NaN."""
    dataset = arm.dataset
    tested = np.sum([class_sizes(dataset.truth[split.test]) for split in dataset.splits], axis=0)
    recall = precision = np.full(len(tested), np.nan)
    if confused is not None:
        rows, columns, counts, _ = confused
        right = np.bincount(rows, counts * (rows == columns), len(tested))
        totals = (np.bincount(classes, counts, len(tested)) for classes in (rows, columns))
        recall, precision = (ratio(right, total, np.nan) for total in totals)
    precisions = average_precisions(arm)
    return [
        ClassScore(dataset.classes[c], int(tested[c]), recall[c], precision[c], precisions[c])
        for c in np.lexsort([precisions, recall])
    ]


def matrix(classes: list[str], confused: Confusions) -> Matrix:
    """Lay out the confusion matrix, or of many classes the part with the most confused pairs."""
    kept = list(range(len(classes)))
    if len(classes) > MATRIX_CLASSES:
        paired = [label for pair in confused.worst() for label in (pair.row, pair.column)]
        kept = list(dict.fromkeys(paired or kept))[:NUMBERED_CLASSES]
    places, numbered = np.full(len(classes), -1), len(kept) <= NUMBERED_CLASSES
    places[kept] = range(len(kept))
    moved = confused._replace(rows=places[confused.rows], columns=places[confused.columns])
    # Below a share of 1% a small cell would be too pale to see.
    shown = (moved.rows >= 0) & (moved.columns >= 0) & (numbered | (moved.shares >= 0.01))
    return Matrix([classes[label] for label in kept], moved.cells(np.flatnonzero(shown)), numbered)
