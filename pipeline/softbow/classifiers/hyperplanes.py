"""What the classifiers share that see signatures only in blocks, and so need no kernel matrix."""

from abc import abstractmethod
from collections.abc import Sequence
from itertools import pairwise
from typing import ClassVar

import numpy as np

from softbow.classifiers.base import Adjustable, Parameters, ProblemSize, Trained
from softbow.classifiers.data import BlockData, Deferred, Labels, Rounds, TrainingData
from softbow.classifiers.offsets import HeldOut
from softbow.core import sizes
from softbow.core.arrays import FloatArray, IntArray
from softbow.core.truth import first_classes

BLOCK_BYTES = 256 * 2**20
"""About what a task holds of the signatures and decision values of consecutive items."""
LEAST_BLOCKS = 4
HELD_OUT_ITEMS = (sizes.FOR_TUNING, 20_000)
"""Tuning scores as many held-out items as a block holds, within these bounds."""
SMALLER = "Lower codebook.size, or use a smaller pyramid."


class Hyperplanes(Adjustable):
    """A classifier that is fitted as (dimensions + 1, classes) coefficients, biases last."""

    needs: ClassVar = "blocks"

    @abstractmethod
    def plan_fit(self, data: BlockData) -> Rounds[Deferred]:
        """Plan to tune and fit, with no offsets. The deferred value is a `Trained`."""

    @abstractmethod
    def plan_refit(
        self, data: BlockData, trained: Deferred, parts: list[IntArray]
    ) -> Rounds[Deferred]:
        """Plan to fit again to some parts of the training rows, as `trained` was tuned."""

    def tolerated_imbalance(self, data: BlockData) -> float:
        """Return the factor between class sizes up to which balancing is not worth a second fit."""
        return 1

    def plan(self, data: BlockData) -> Rounds[Deferred]:
        """Plan the fit and any offsets. One held-out fold balances, and a recall takes all."""
        trained, labels = (yield from self.plan_fit(data)), data.labels
        if not self.has_offsets(labels, self.tolerated_imbalance(data)):
            return trained
        folds = [held for _, held in labels.training_folds()]
        folds, rows, chunks = data.outer_folds if data.outer_folds[1:] else folds, [], []
        for held in folds if self.recall else folds[-1:]:
            refit = yield from self.plan_refit(data, trained, [f for f in folds if f is not held])
            rows.append(self._sample_of_each_class(data, held))
            chunks += [data.call(_decide, refit, chunk) for chunk in data.gather(rows[-1])]
        held_out = HeldOut.of(np.empty(0), labels, np.concatenate(rows))
        return data.call(self._with_offsets, trained, held_out, chunks, labels.classes)

    def _sample_of_each_class(self, data: BlockData, rows: IntArray) -> IntArray:
        labels, most, sample = data.labels, _most_held_out(data), []
        classes = first_classes(labels.truth[rows])
        for label in np.unique(classes):
            share = (
                1 if self.recall and labels.classes[label] in self.recall else labels.truth.shape[1]
            )
            sample.append(labels.thinned(rows[classes == label], max(most // share, 2)))
        return np.sort(np.concatenate(sample))

    def _with_offsets(
        self, trained: Trained, held_out: HeldOut, chunks: list[FloatArray], classes: Sequence[str]
    ) -> Trained:
        offsets, attrs = self.offsets(held_out._replace(decisions=np.vstack(chunks)), classes)
        plane = trained.arrays["plane"].copy()
        plane[-1] += offsets
        return Trained({"plane": plane}, trained.attrs | attrs)

    def fitted_form(self, trained: Trained, data: TrainingData) -> Parameters:
        return {"coefficients": trained.arrays["plane"]}

    def decisions(self, parameters: Parameters, signatures: FloatArray, classes: int) -> FloatArray:
        return decisions(signatures, parameters["coefficients"])

    def relevance(
        self, parameters: Parameters, signature: FloatArray, label: int, classes: int
    ) -> FloatArray:
        return signature * parameters["coefficients"][:-1, label]


def decisions(signatures: FloatArray, coefficients: FloatArray) -> FloatArray:
    """Apply (dimensions + 1, classes) coefficients to (items, dimensions) signatures."""
    return signatures @ coefficients[:-1] + coefficients[-1]


def block_bytes(size: ProblemSize) -> int:
    """Estimate the bytes of one block of signatures and their decision values."""
    return min(BLOCK_BYTES, 4 * size.items * (size.dimensions + size.classes) // LEAST_BLOCKS)


def class_groups(classes: int, dimensions: int, most_bytes: int) -> list[range]:
    """Cut the classes into even groups, each with float32 coefficients of at most these bytes."""
    count = min(-(-4 * dimensions * classes // most_bytes), classes)
    return [range(*ends) for ends in pairwise(classes * n // count for n in range(count + 1))]


def plan_held_out(data: BlockData, rows: IntArray) -> tuple[list[Deferred], Labels]:
    """Plan to read a sample of held-out items. Return its chunks of signatures, and its labels."""
    rows = data.labels.thinned(rows, _most_held_out(data))
    return data.gather(rows), Labels(data.labels.truth[rows], rows[:0], data.labels.multilabel)


def held_out_score(coefficients: FloatArray, chunks: Sequence[FloatArray], labels: Labels) -> float:
    """Score coefficients, which may be of the first classes only, on what `plan_held_out` reads."""
    values = np.vstack([decisions(chunk, coefficients.astype(np.float32)) for chunk in chunks])
    truth = labels.truth[:, : coefficients.shape[1]]
    return Labels(truth, labels.folds, labels.multilabel).score(np.arange(len(values)), values)


def _most_held_out(data: BlockData) -> int:
    return int(np.clip(BLOCK_BYTES // (4 * data.kernels[-1].columns.stop), *HELD_OUT_ITEMS))


def _decide(trained: Trained, signatures: FloatArray) -> FloatArray:
    return decisions(signatures, trained.arrays["plane"])
