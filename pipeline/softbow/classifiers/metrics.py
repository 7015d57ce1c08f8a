"""Scores of (items, classes) decision values against a boolean truth of the same shape."""

import numpy as np

from softbow.core.arrays import BoolArray, FloatArray


def average_precision(truth: BoolArray, decisions: FloatArray) -> float:
    """The VOC2010 rule: the area under the precision-recall curve, made monotone first.

    Items with equal decisions enter the ranking together, so their order in the data has no say.
    """
    if not truth.any():
        return np.nan
    order = np.argsort(-decisions, kind="stable")
    ends = np.flatnonzero(np.diff(decisions[order], append=-np.inf))
    hits = np.cumsum(truth[order])[ends]
    precisions = np.maximum.accumulate((hits / (ends + 1))[::-1])[::-1]
    return float(np.diff(hits, prepend=0) @ precisions / hits[-1])


def average_precisions(truth: BoolArray, decisions: FloatArray) -> FloatArray:
    return np.array([average_precision(*pair) for pair in zip(truth.T, decisions.T, strict=True)])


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
