"""An arm's held-out probabilities: how far they can be trusted, and which labels they doubt."""

from typing import NamedTuple

import numpy as np

from softbow.classifiers.calibration import calibrate
from softbow.core.arrays import BoolArray, FloatArray, IntArray
from softbow.report.outcome import ArmOutcome
from softbow.report.scores import decided

LEAST_TO_CALIBRATE = 10
DOUBTFUL = 0.5
"""A label is doubted when another class is likelier than this."""


class Review(NamedTuple):
    """Each item that was held out, with the mean of its (items, classes) probabilities."""

    indices: IntArray
    probabilities: FloatArray
    truth: BoolArray
    multilabel: bool
    independent: BoolArray
    """Whether an item was tested, and its label had no part in its calibration."""

    def answers(self) -> tuple[FloatArray, BoolArray]:
        """Give the probability of each independent answer, and whether that is right.

        With several labels an item, each yes or no is an answer.
        """
        found, truth = self.probabilities[self.independent], self.truth[self.independent]
        if self.multilabel:
            return np.maximum(found, 1 - found).ravel(), ((found > 0.5) == truth).ravel()
        return found.max(axis=1), truth[np.arange(len(truth)), found.argmax(axis=1)]

    def label_issues(self) -> list[tuple[int, int, float, bool]]:
        """List each item, a class, its probability and whether it is doubted, worst first.

        The class is the likeliest one. With several labels, it is the one that disagrees most.
        """
        found, rows = self.probabilities, np.arange(len(self.indices))
        if self.multilabel:
            gaps = np.abs(found - self.truth)
            labels, doubts = gaps.argmax(axis=1), gaps.max(axis=1)
            doubted = doubts > DOUBTFUL
        else:
            labels, doubts = found.argmax(axis=1), -np.sum(found * self.truth, axis=1)
            doubted = ~self.truth[rows, labels] & (found.max(axis=1) > DOUBTFUL)
        columns = self.indices, labels, found[rows, labels], doubted
        order = np.argsort(-doubts, kind="stable")
        return list(zip(*(column[order].tolist() for column in columns), strict=True))


def review(arm: ArmOutcome) -> Review:
    """Pool the splits. With no model's calibration, each split takes one from the others' items."""
    dataset, parts = arm.dataset, [(test, found) for _, test, found in decided(arm)]
    indices, decisions = (np.concatenate(column) for column in zip(*parts, strict=True))
    sums, counts = (
        np.zeros(dataset.truth.shape, np.float32),
        np.zeros(len(dataset.items), np.float32),
    )
    independent = np.zeros(len(dataset.items), bool)
    for test, found in parts:
        others = ~np.isin(indices, test)
        independent[test] = enough = others.sum() >= LEAST_TO_CALIBRATE
        rows = others if enough else slice(None)
        calibration = arm.calibration or calibrate(
            decisions[rows], dataset.truth[indices[rows]], multilabel=dataset.multilabel
        )
        independent[test] |= arm.calibration is not None
        sums[test] += calibration.probabilities(found)
        counts[test] += 1
    if arm.training and arm.calibration:
        sums[arm.training.indices] += arm.calibration.probabilities(arm.training.decisions)
        counts[arm.training.indices] += 1
    held = np.flatnonzero(counts)
    means = sums[held] / counts[held, None]
    return Review(held, means, dataset.truth[held], dataset.multilabel, independent[held])
