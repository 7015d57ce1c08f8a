"""Kernel machines, one class against the rest: tuning, and the weights of several kernels."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal, NamedTuple

import numpy as np
from pydantic import Field

from softbow.classifiers.base import Labels, Supervised, decade
from softbow.classifiers.kernels import KernelName
from softbow.classifiers.metrics import tuning_score
from softbow.core.arrays import BoolArray, FloatArray

MKL_ROUNDS = 40
MKL_TOLERANCE = 2e-3
TRIED_FACTORS = (0.0, 0.25, 0.5, 2.0, 4.0)
LEAST_GAIN = 0.004
"""Of tuning_score. A weight that gains less is likely fitted to the folds' noise."""


class Solution(NamedTuple):
    """Decisions are kernel(items, training items) @ dual + bias."""

    dual: FloatArray
    bias: FloatArray


@dataclass(frozen=True)
class FittedMachine:
    solution: Solution
    weights: FloatArray
    """What each base kernel is multiplied by."""
    regularization: float


class KernelMachine(Supervised):
    kernel: KernelName = Field(
        "linear", description="`chi2` is exp(-distance / mean distance between training items)."
    )
    combine: Literal["average", "mkl", "tuned"] = Field(
        "average",
        description="How the kernels of several channels are weighted: equally, by multiple "
        "kernel learning (which also weights each order of `mix_order`), or by cross-validation.",
    )
    mkl_norm: float = Field(
        2.0, ge=1, description="The p of MKL's norm on the weights. Near 1, few kernels are kept."
    )

    regularization_key: ClassVar[str]
    """The key that sets the regularization."""

    @abstractmethod
    def candidates(self, spread: float) -> list[float]:
        """Strengths to try, most regularized first, for items of this variance."""

    @abstractmethod
    def solve(
        self, kernel: FloatArray, truth: BoolArray, regularizations: Sequence[float]
    ) -> Iterator[Solution]:
        """Fit all classes at each regularization in turn."""

    def fit(self, kernels: Sequence[FloatArray], labels: Labels) -> FittedMachine:
        """`kernels` are (training and validation items, training items)."""
        weights: FloatArray = np.ones(len(kernels))
        regularization = getattr(self, self.regularization_key)
        if regularization == "auto":
            regularization = self._tune_regularization(combined(kernels, weights), labels)
        square = [kernel[: len(labels.folds)] for kernel in kernels]
        if len(kernels) > 1 and self.combine == "mkl":
            weights = self._learn_weights(square, labels.training, regularization)
        elif len(kernels) > 1 and self.combine == "tuned":
            weights = self._tune_weights(kernels, labels, regularization)
        [solution] = self.solve(combined(square, weights), labels.training, [regularization])
        return FittedMachine(solution, weights, regularization)

    def _tuning_scores(
        self, kernel: FloatArray, labels: Labels, regularizations: Sequence[float]
    ) -> FloatArray:
        scores = np.zeros(len(regularizations))
        for fit, held in labels.inner_folds():
            inner, outer = (kernel[rows].take(fit, axis=1) for rows in (fit, held))
            for index, (dual, bias) in enumerate(
                self.solve(inner, labels.truth[fit], regularizations)
            ):
                decisions = outer @ dual.astype(np.float32) + bias
                scores[index] += tuning_score(
                    labels.truth[held], decisions, multilabel=labels.multilabel
                )
        return scores

    def _tune_regularization(self, kernel: FloatArray, labels: Labels) -> float:
        square = kernel[: len(labels.folds)]
        spread = square.diagonal().mean(dtype=float) - square.mean(dtype=float)
        regularizations = self.candidates(decade(spread))
        scores = self._tuning_scores(kernel, labels, regularizations)
        best = np.flatnonzero(scores == scores.max())
        return regularizations[best[len(best) // 2]]

    def _learn_weights(
        self, kernels: Sequence[FloatArray], truth: BoolArray, regularization: float
    ) -> FloatArray:
        """lp-norm MKL (Kloft et al., 2011), with one set of weights for all classes.

        The machine and the weights are fitted in turn. Given the machine, the best weight of a
        kernel is |w|^(2 / (p + 1)), where w is that kernel's share of the normal vectors.
        """
        weights, p = np.ones(len(kernels)), self.mkl_norm
        for _ in range(MKL_ROUNDS):
            [(dual, _bias)] = self.solve(combined(kernels, weights), truth, [regularization])
            dual = dual.astype(np.float32)
            margins = np.array([max(float(np.vdot(dual, k @ dual)), 0.0) for k in kernels])
            if not margins.any():
                break
            previous, weights = weights, (weights**2 * margins / margins.max()) ** (1 / (p + 1))
            weights /= np.mean(weights**p) ** (1 / p)
            if np.abs(weights - previous).max() < MKL_TOLERANCE * weights.sum():
                break
        return weights

    def _tune_weights(
        self, kernels: Sequence[FloatArray], labels: Labels, regularization: float
    ) -> FloatArray:
        """Try a few weights for each kernel after the first, one kernel at a time."""
        weights = np.ones(len(kernels))
        best = self._tuning_scores(combined(kernels, weights), labels, [regularization])[0]
        margin = LEAST_GAIN * len(labels.inner_folds())
        for index in range(1, len(kernels)):
            for factor in TRIED_FACTORS:
                tried = np.where(np.arange(len(kernels)) == index, factor, weights)
                found = self._tuning_scores(
                    combined(kernels, tried / tried.mean()), labels, [regularization]
                )[0]
                if found > best + margin:
                    best, weights = found, tried
        return weights / weights.mean()


def combined(kernels: Sequence[FloatArray], weights: FloatArray) -> FloatArray:
    total = kernels[0] * np.float32(weights[0])
    for kernel, weight in zip(kernels[1:], weights[1:], strict=True):
        total += kernel * np.float32(weight)
    return total
