"""Kernel discriminant analysis by spectral regression (Cai, He and Han, 2007)."""

from collections.abc import Iterator, Sequence
from typing import ClassVar, Literal

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt

from softbow.classifiers.base import Attrs, Cost, ProblemSize
from softbow.classifiers.data import Labels
from softbow.classifiers.machines import KernelMachine, Solution, variance
from softbow.classifiers.offsets import HeldOut
from softbow.classifiers.self_training import self_train
from softbow.core import sizes
from softbow.core.arrays import BoolArray, FloatArray, IntArray

SELF_TRAINING_RIDGE = 0.1
"""For a kernel of variance 1, the ridge that the weights of self-training are relative to."""


class Kda(KernelMachine):
    """Kernel discriminant analysis by spectral regression.

    The eigenvectors of the class graph span the class indicators, so those are regressed directly.
    """

    kind: Literal["kda"] = "kda"
    ridge: PositiveFloat | Literal["auto"] = Field(
        "auto",
        description="Added to the kernel's diagonal. `auto` tunes it without the test items.",
    )
    kernel_items: PositiveInt | None = Field(
        None,
        description="The most training items that get a kernel matrix. With more, and only linear "
        "kernels, `classifier: ridge` fits the same model.",
    )
    self_training: bool = Field(
        False, description="Also learn from unlabelled items, under the labels that they are given."
    )

    version: ClassVar[int] = 2
    later_keys: ClassVar[tuple[str, ...]] = ("recall", "self_training")
    balances_by_offsets: ClassVar[bool] = True
    regularization_key: ClassVar[str] = "ridge"
    tuning_items: ClassVar[int] = sizes.FOR_TUNING

    def uses_unlabelled(self) -> bool:
        return self.self_training and not self.recall

    def unused_keys(self) -> dict[str, str]:
        # Held-out items have had a say in the unlabelled items' labels, and promise no recall.
        return super().unused_keys() | ({"self_training": "recall"} if self.recall else {})

    def also_reads(self, labels: Labels) -> list[object]:
        inputs: list[object] = [labels.grouped, *super().also_reads(labels)]
        inputs += ["unweighted"] * self.is_balanced()
        if labels.samples_classes(self.tuning_items):
            inputs.append("some classes")
        return inputs if labels.in_groups is None else [*inputs, labels.in_groups]

    def tuning_scores(
        self, kernel: FloatArray, labels: Labels, regularizations: Sequence[float]
    ) -> FloatArray:
        """Leave one item out at a time, unless there are groups or validation items."""
        if labels.grouped or len(labels.truth) > len(labels.folds) or len(labels.folds) < 3:
            return super().tuning_scores(kernel, labels, regularizations)
        by_ridge = (self.left_out(kernel, labels.truth, ridge) for ridge in regularizations)
        # The scores are on the scale of the other tunings, which add one up for each fold.
        rows, folds = np.arange(len(kernel)), len(labels.inner_folds())
        rows = rows if labels.in_groups is None else rows[~labels.in_groups]
        return np.array([max(folds, 1) * labels.score(rows, values[rows]) for values in by_ridge])

    def held_out(self, kernel: FloatArray, labels: Labels, regularization: float) -> HeldOut:
        decisions = self.left_out(kernel, labels.training, regularization, labels.groups)
        return HeldOut.of(decisions, labels, np.arange(len(kernel)))

    def final_solution(
        self, kernel: FloatArray, labels: Labels, regularization: float
    ) -> tuple[Solution, Attrs]:
        count, truth = len(labels.folds), labels.training
        [(dual, bias)] = self.solve(labelled := kernel[:count, :count], truth, [regularization])
        solutions = [Solution(np.pad(dual, [(0, len(kernel) - count), (0, 0)]), bias)]
        if len(kernel) == count or not np.ptp(labels.folds):
            return solutions[0], {}

        def refit(rows: IntArray, classes: IntArray, weights: FloatArray) -> FloatArray:
            used = np.r_[:count, count + rows]
            ridges = np.r_[np.zeros(count), SELF_TRAINING_RIDGE * variance(kernel) / weights]
            targets = np.vstack([truth, classes[:, None] == np.arange(truth.shape[1])])
            dual = np.zeros_like(solutions[0].dual)
            dual[used], bias = _solve(kernel[used][:, used], targets, ridges.clip(regularization))
            solutions.append(Solution(dual, bias))
            return kernel[count:] @ dual.astype(np.float32) + bias

        held_out = self.held_out(labelled, labels, regularization)
        joined = self_train(kernel[count:, :count] @ dual + bias, held_out, refit)
        return solutions[-1], {"self_trained": joined}

    def left_out(
        self, kernel: FloatArray, truth: BoolArray, ridge: float, groups: IntArray | None = None
    ) -> FloatArray:
        """Give each item the (classes,) decisions of a fit to all the others, in closed form.

        With G the inverse of the system, less the part that the bias takes, the duals are G y, and
        an item's error is its dual over its diagonal entry of G (Cawley and Talbot, 2004). Items
        with the same number in `groups`, other than 0, are left out together, by their block of G.
        """
        from scipy.linalg import lapack

        targets = np.column_stack([np.where(truth, 1, -1), np.ones(len(truth))]).astype(np.float32)
        system = _system(kernel, ridge, np.float32).T
        factor, _ = lapack.spotrf(system, lower=True, overwrite_a=True)
        root, _ = lapack.strtri(factor, lower=True, overwrite_c=True)
        solved = root.T @ (root @ targets)
        of_bias, total = solved[:, -1:], solved[:, -1].sum()
        dual = solved[:, :-1] - of_bias * solved[:, :-1].sum(axis=0) / total
        diagonal = np.einsum("ij,ij->j", root, root)[:, None] - of_bias**2 / total
        errors = dual / diagonal
        for group in () if groups is None else np.unique(groups[groups > 0]):
            columns = root[:, rows := np.flatnonzero(groups == group)].astype(float)
            block = columns.T @ columns - of_bias[rows] @ of_bias[rows].T / total
            errors[rows] = np.linalg.solve(block, dual[rows])
        return targets[:, :-1] - errors

    def cost(self, size: ProblemSize) -> Cost:
        tuned = min(size.training_items, self.tuning_items)
        tries = len(self.candidates(1)) * (size.kernels if self.combine == "tuned" else 1)
        operations = size.training_items**2 * (size.training_items + 500 * size.kernels)
        return super().cost(size)._replace(operations=operations + tries * tuned**3)

    def candidates(self, spread: float) -> list[float]:
        return [ridge * spread for ridge in (1, 0.3, 0.1, 0.03, 0.01)]

    def solve(
        self, kernel: FloatArray, truth: BoolArray, regularizations: Sequence[float]
    ) -> Iterator[Solution]:
        return (_solve(kernel, truth, ridge) for ridge in regularizations)


def _solve(kernel: FloatArray, truth: BoolArray, ridge: float | FloatArray) -> Solution:
    """Regress the targets -1 and 1. Each item may have a ridge of its own."""
    from scipy.linalg import cho_factor, cho_solve

    targets = np.column_stack([np.where(truth, 1.0, -1.0), np.ones(len(truth))])
    system = _system(kernel, ridge, np.float64)
    # One factorization serves every class, and the column of ones that gives the biases.
    solved = cho_solve(cho_factor(system.T, overwrite_a=True, check_finite=False), targets)
    bias = solved[:, :-1].sum(axis=0) / solved[:, -1].sum()
    return Solution(solved[:, :-1] - solved[:, -1:] * bias, bias)


def _system(kernel: FloatArray, ridge: float | FloatArray, dtype: type) -> FloatArray:
    # A float32 kernel is positive definite only to within its rounding.
    rounding = 1e-6 * np.sqrt(len(kernel)) * float(kernel.diagonal().max())
    system: FloatArray = kernel.astype(dtype, order="C")
    system.flat[:: len(system) + 1] += np.maximum(np.full(len(system), ridge), rounding)
    return system
