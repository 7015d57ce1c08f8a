"""Held-out probabilities: how far they can be trusted, and which labels they doubt."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from softbow.core.arrays import BoolArray, FloatArray, IntArray

DOUBTFUL = 0.5
"""A label is doubted when another class is likelier than this."""
BINS = 10_000


class Review(NamedTuple):
    """A few numbers for each item that was held out, and a histogram of the answers."""

    items: IntArray
    labels: IntArray
    """The likeliest class. With several labels an item, the class that disagrees most."""
    probabilities: FloatArray
    """Of that class."""
    doubts: FloatArray
    """The higher, the less probable the item's own labels."""
    doubtful: BoolArray
    answers: FloatArray
    """(3, bins) by rising probability: the answers' number, summed probability, and right ones.
    With several labels an item, each yes or no is an answer."""

    @classmethod
    def of(
        cls,
        items: IntArray,
        probabilities: FloatArray,
        truth: BoolArray,
        independent: BoolArray,
        *,
        multilabel: bool,
    ) -> "Review":
        """Review a block of items from their (items, classes) probabilities.

        Only the `independent` items give answers: those whose labels had no part in calibration.
        """
        rows = np.arange(len(items))
        if multilabel:
            gaps = np.abs(probabilities - truth)
            labels, doubts = gaps.argmax(axis=1), gaps.max(axis=1)
            doubtful = doubts > DOUBTFUL
            sure = np.maximum(probabilities, 1 - probabilities)
            right = (probabilities > 0.5) == truth
        else:
            labels = probabilities.argmax(axis=1)
            doubts = -probabilities[rows, truth.argmax(axis=1)]
            sure, right = probabilities[rows, labels], truth[rows, labels]
            doubtful = ~right & (sure > DOUBTFUL)
        sure, right = sure[independent].ravel(), right[independent].ravel()
        bins = np.minimum(sure * BINS, BINS - 1).astype(int)
        answers = np.array(
            [np.bincount(bins, weights, BINS) for weights in (None, sure, right)], float
        )
        return cls(items, labels, probabilities[rows, labels], doubts, doubtful, answers)

    @classmethod
    def joined(cls, blocks: Sequence["Review"]) -> "Review":
        *columns, answers = zip(*blocks, strict=True)
        return cls._make([*map(np.concatenate, columns), sum(answers)])

    def worst_first(self) -> IntArray:
        """Order the rows from the least probable label to the most probable."""
        return np.argsort(-self.doubts, kind="stable")
