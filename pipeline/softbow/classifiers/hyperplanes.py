"""What the classifiers share that see signatures only in blocks, and so need no kernel matrix."""

from collections.abc import Sequence
from itertools import pairwise
from typing import ClassVar

import numpy as np

from softbow.classifiers.base import Parameters, ProblemSize, Trained, Weighted
from softbow.classifiers.data import BlockData, Deferred, Labels, TrainingData
from softbow.core import sizes
from softbow.core.arrays import FloatArray, IntArray

BLOCK_BYTES = 256 * 2**20
"""About what a task holds of the signatures and decision values of consecutive items."""
LEAST_BLOCKS = 4
HELD_OUT_ITEMS = (sizes.FOR_TUNING, 20_000)
"""Tuning scores as many held-out items as a block holds, within these bounds."""
SMALLER = "Lower codebook.size, or use a smaller pyramid."


class Hyperplanes(Weighted):
    """A classifier that is fitted as (dimensions + 1, classes) coefficients, biases last."""

    needs: ClassVar = "blocks"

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
    most = int(np.clip(BLOCK_BYTES // (4 * data.kernels[-1].columns.stop), *HELD_OUT_ITEMS))
    rows = data.labels.thinned(rows, most)
    return data.gather(rows), Labels(data.labels.truth[rows], rows[:0], data.labels.multilabel)


def held_out_score(coefficients: FloatArray, chunks: Sequence[FloatArray], labels: Labels) -> float:
    """Score coefficients, which may be of the first classes only, on what `plan_held_out` reads."""
    values = np.vstack([decisions(chunk, coefficients.astype(np.float32)) for chunk in chunks])
    truth = labels.truth[:, : coefficients.shape[1]]
    return Labels(truth, labels.folds, labels.multilabel).score(np.arange(len(values)), values)
