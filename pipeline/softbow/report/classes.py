"""How one arm did on each class, over the test items of all splits."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from softbow.core.arrays import FloatArray, IntArray, ratio
from softbow.report.outcome import ArmOutcome
from softbow.report.scores import decided

MATRIX_CLASSES = 128
"""A larger matrix cannot be read, so it is cut to the classes of lowest recall."""
NUMBERED_CLASSES = 24
"""Up to this size, a cell has room for its number."""


class ClassScore(NamedTuple):
    name: str
    tested: int
    recall: float
    precision: float
    average_precision: float


class Confusion(NamedTuple):
    row: int
    column: int
    items: int
    share: float
    """Of the test items of the row's class."""


@dataclass(frozen=True)
class Matrix:
    classes: list[str]
    cells: list[Confusion]
    numbered: bool
    worst: list[Confusion]
    """The largest shares off the diagonal."""


def confusions(arm: ArmOutcome) -> IntArray | None:
    """Count the labelled test items by (true, predicted) class. None for multilabel data."""
    dataset = arm.dataset
    if dataset.multilabel:
        return None
    counts = np.zeros((len(dataset.classes),) * 2, np.int64)
    for _, test, decisions in decided(arm):
        rows, classes = np.nonzero(dataset.truth[test])
        np.add.at(counts, (classes, decisions.argmax(axis=1)[rows]), 1)
    return counts if counts.any() else None


def average_precisions(arm: ArmOutcome) -> FloatArray:
    """Each class's mean over the splits in which it has a test item; NaN if it has none."""
    found = [s.average_precisions for s in arm.splits if s.average_precisions is not None]
    values = np.array(found, float).reshape(-1, len(arm.dataset.classes))
    return ratio(np.nansum(values, axis=0), np.isfinite(values).sum(axis=0), np.nan)


def class_scores(arm: ArmOutcome, counts: IntArray | None) -> list[ClassScore]:
    """Hardest first. Without `counts`, recall and precision are NaN."""
    dataset = arm.dataset
    tested = np.sum([dataset.truth[split.test].sum(axis=0) for split in dataset.splits], axis=0)
    recall = precision = np.full(len(tested), np.nan)
    if counts is not None:
        recall, precision = (ratio(counts.diagonal(), counts.sum(axis), np.nan) for axis in (1, 0))
    precisions = average_precisions(arm)
    return [
        ClassScore(dataset.classes[c], int(tested[c]), recall[c], precision[c], precisions[c])
        for c in np.lexsort([precisions, recall])
    ]


def matrix(classes: list[str], counts: IntArray) -> Matrix:
    shares = ratio(counts, counts.sum(axis=1, keepdims=True), np.nan)
    kept = np.sort(np.argsort(shares.diagonal(), kind="stable")[:MATRIX_CLASSES])
    counts, shares = counts[np.ix_(kept, kept)], shares[np.ix_(kept, kept)]
    numbered = len(kept) <= NUMBERED_CLASSES
    # Below a share of 1% a small cell would be too pale to see.
    rows, columns = np.nonzero(counts if numbered else shares >= 0.01)
    cells = [
        Confusion(row, column, int(counts[row, column]), float(shares[row, column]))
        for row, column in zip(rows.tolist(), columns.tolist(), strict=True)
    ]
    worst = sorted((c for c in cells if c.row != c.column), key=lambda cell: -cell.share)
    return Matrix([classes[c] for c in kept], cells, numbered, worst[:5])
