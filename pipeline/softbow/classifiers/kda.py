"""Kernel discriminant analysis by spectral regression (Cai, He and Han, 2007)."""

from collections.abc import Iterator, Sequence
from typing import ClassVar, Literal

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt

from softbow.classifiers.base import Cost, ProblemSize
from softbow.classifiers.data import Labels
from softbow.classifiers.machines import KernelMachine, Solution
from softbow.core import sizes
from softbow.core.arrays import BoolArray, FloatArray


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

    version: ClassVar[int] = 2
    regularization_key: ClassVar[str] = "ridge"
    tuning_items: ClassVar[int] = sizes.FOR_TUNING

    def also_reads(self, labels: Labels) -> list[object]:
        inputs: list[object] = [labels.grouped]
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

    def left_out(self, kernel: FloatArray, truth: BoolArray, ridge: float) -> FloatArray:
        """Give each item the (classes,) decisions of a fit to all the others, in closed form.

        With G the inverse of the system, less the part that the bias takes, the duals are G y, and
        an item's error is its dual over its diagonal entry of G (Cawley and Talbot, 2004).
        """
        from scipy.linalg import lapack

        targets = np.column_stack([np.where(truth, 1, -1), np.ones(len(truth))]).astype(np.float32)
        system = self._system(kernel, truth, ridge, np.float32).T
        factor, _ = lapack.spotrf(system, lower=True, overwrite_a=True)
        root, _ = lapack.strtri(factor, lower=True, overwrite_c=True)
        solved = root.T @ (root @ targets)
        of_bias, total = solved[:, -1:], solved[:, -1].sum()
        dual = solved[:, :-1] - of_bias * solved[:, :-1].sum(axis=0) / total
        diagonal = np.einsum("ij,ij->j", root, root)[:, None] - of_bias**2 / total
        return targets[:, :-1] - dual / diagonal

    def _system(
        self, kernel: FloatArray, truth: BoolArray, ridge: float, dtype: type
    ) -> FloatArray:
        # A float32 kernel is positive definite only to within its rounding.
        rounding = 1e-6 * np.sqrt(len(kernel)) * float(kernel.diagonal().max())
        system: FloatArray = kernel.astype(dtype)
        system.flat[:: len(system) + 1] += np.maximum(ridge / self.item_weights(truth), rounding)
        return system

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
        from scipy.linalg import cho_factor, cho_solve

        targets = np.column_stack([np.where(truth, 1.0, -1.0), np.ones(len(truth))])
        for ridge in regularizations:
            system = self._system(kernel, truth, ridge, np.float64)
            # One factorization serves every class, and the column of ones that gives the biases.
            solved = cho_solve(cho_factor(system.T, overwrite_a=True, check_finite=False), targets)
            bias = solved[:, :-1].sum(axis=0) / solved[:, -1].sum()
            yield Solution(solved[:, :-1] - solved[:, -1:] * bias, bias)
