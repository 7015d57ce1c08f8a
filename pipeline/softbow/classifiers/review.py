"""Held-out probabilities: how far they can be trusted, and which labels they doubt."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from softbow.core.arrays import BoolArray, FloatArray, IntArray

DOUBTFUL = 0.5
"""A label is doubted when another class is likelier than this, and more so if sizes differ."""
LEAST_TO_DOUBT = 5
"""A class of fewer items is not known well enough to doubt one of them."""
BINS = 10_000


class Classes(NamedTuple):
    """What a review needs to know of a dataset's classes."""

    sizes: IntArray
    multilabel: bool
    is_balanced: bool = False
    """Whether probabilities assume them equally frequent. Answers are then weighted to be so."""
    threshold_classes: Sequence[int] = ()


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
    class_probabilities: FloatArray
    """(items, some classes): the probabilities of the classes that get operating points."""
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
        dataset: Classes,
    ) -> "Review":
        """Review a block of items from their (items, classes) probabilities.

        Only the `independent` items give answers: those whose labels had no part in calibration.
        """
        rows = np.arange(len(items))
        weights: FloatArray = np.ones(len(items))
        if dataset.multilabel:
            gaps = np.abs(probabilities - truth)
            labels, doubts = gaps.argmax(axis=1), gaps.max(axis=1)
            doubtful = doubts > DOUBTFUL
            sure = np.maximum(probabilities, 1 - probabilities)
            right = (probabilities > 0.5) == truth
            weights = np.ones(truth.shape)
        else:
            labels, own, sizes = probabilities.argmax(axis=1), truth.argmax(axis=1), dataset.sizes
            sure, right = probabilities[rows, labels], truth[rows, labels]
            # A rare class is poorly learned, and a common one has many false alarms against it. So
            # the odds against a label must also exceed the ratio of the two classes' sizes.
            ratios = np.exp(np.abs(np.log(sizes[labels].clip(1) / sizes[own])))
            chances = probabilities[rows, own]
            doubts = -chances * ratios / (chances * ratios + 1 - chances)
            is_known = sizes[own] >= LEAST_TO_DOUBT
            doubtful = ~right & (sure > DOUBTFUL) & (sure > ratios * chances) & is_known
            if dataset.is_balanced:
                weights = sizes[sizes > 0].mean() / sizes[own]
        sure, right, weights = (array[independent].ravel() for array in (sure, right, weights))
        bins = np.minimum(sure * BINS, BINS - 1).astype(int)
        answers = np.array([np.bincount(bins, weights * n, BINS) for n in (1, sure, right)], float)
        columns = probabilities[:, [*dataset.threshold_classes]]
        return cls(items, labels, probabilities[rows, labels], doubts, doubtful, columns, answers)

    @classmethod
    def joined(cls, blocks: Sequence["Review"]) -> "Review":
        *columns, answers = zip(*blocks, strict=True)
        return cls._make([*map(np.concatenate, columns), sum(answers)])

    def worst_first(self) -> IntArray:
        """Order the rows from the least probable label to the most probable."""
        return np.argsort(-self.doubts, kind="stable")
