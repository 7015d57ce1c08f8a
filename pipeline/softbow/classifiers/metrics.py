"""Scores of (items, classes) decision values against a boolean truth of the same shape."""

import numpy as np

from softbow.core.arrays import BoolArray, FloatArray, ratio

MOST_VALUES = 1 << 20
"""With more decision values, classes are ranked one at a time, to save memory."""


def average_precisions(truth: BoolArray, decisions: FloatArray) -> FloatArray:
    """Give each class the area under its precision-recall curve, made monotone as in VOC2010.

    Items with equal decisions enter the ranking together, so their order in the data has no say.
    A class with no item gets NaN.
    """
    if truth.size > MOST_VALUES and truth.shape[1] > 1:
        pairs = zip(truth.T[..., None], decisions.T[..., None], strict=True)
        return np.concatenate([average_precisions(*pair) for pair in pairs])
    order = np.argsort(-decisions.T, axis=1, kind="stable")
    ranked, hits = (np.take_along_axis(array.T, order, axis=1) for array in (decisions, truth))
    ends = np.diff(ranked, axis=1, append=-np.inf) != 0
    precisions = np.where(ends, hits.cumsum(axis=1) / np.arange(1, len(truth) + 1), 0)
    best_later = np.maximum.accumulate(precisions[:, ::-1], axis=1)[:, ::-1]
    areas = np.cumsum(best_later * hits, axis=1)[:, -1]  # In order, so that ties round alike.
    return ratio(areas, hits.sum(axis=1), np.nan)


def scores(truth: BoolArray, decisions: FloatArray, *, multilabel: bool) -> dict[str, float]:
    """Means run over the classes that have items. Several labels an item leave only `map`."""
    if not truth.any():
        return {}
    found = {"map": float(np.nanmean(average_precisions(truth, decisions)))}
    if not multilabel:
        right = truth[np.arange(len(truth)), decisions.argmax(axis=1)]
        sizes = truth.sum(axis=0)
        found["accuracy"] = float(right.mean())
        found["balanced_accuracy"] = float(
            np.mean(truth[right].sum(0)[sizes > 0] / sizes[sizes > 0])
        )
    return found
