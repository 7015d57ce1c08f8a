"""Kernel machines, one class against the rest: tuning, and the weights of several kernels."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np
from pydantic import Field

from softbow.classifiers import hyperplanes
from softbow.classifiers.base import (
    Adjustable,
    Attrs,
    Cost,
    Parameters,
    ProblemSize,
    Trained,
    decade,
    middle_best,
)
from softbow.classifiers.data import BaseKernel, Labels, TrainingData
from softbow.classifiers.kernels import KERNELS, Kernel, KernelName, versioned
from softbow.classifiers.offsets import HeldOut
from softbow.core.arrays import BoolArray, FloatArray
from softbow.core.errors import InputError

MKL_ROUNDS = 40
MKL_TOLERANCE = 2e-3
TRIED_FACTORS = (0.0, 0.25, 0.5, 2.0, 4.0)
LEAST_GAIN = 0.004
"""In tuning score. A weight that gains less is likely fitted to the folds' noise."""


class Solution(NamedTuple):
    """Decisions are kernel(items, training items) @ dual + bias."""

    dual: FloatArray
    bias: FloatArray


@dataclass(frozen=True)
class FittedMachine:
    """A solution, with the kernel weights and the regularization that it was found at."""

    solution: Solution
    weights: FloatArray
    """What each base kernel is multiplied by."""
    regularization: float
    attrs: Attrs
    """What else the store keeps of the fit."""


class KernelMachine(Adjustable):
    """A classifier whose decisions are weighted sums of kernel values with the training items.

    A subclass defines `solve` for one kernel matrix. Tuning and kernel weights are done here.
    """

    kernel: KernelName = Field(
        "linear", description="`chi2` is exp(-distance / mean distance between training items)."
    )
    combine: Literal["average", "scaled", "mkl", "tuned"] = Field(
        "average",
        description="How the kernels of several channels are weighted: equally, equally once "
        "each is scaled to variance 1, by multiple "
        "kernel learning (which also weights each order of `mix_order`), or by cross-validation.",
    )
    mkl_norm: float = Field(
        2.0, ge=1, description="The p of MKL's norm on the weights. Near 1, few kernels are kept."
    )

    needs: ClassVar = "kernel"
    regularization_key: ClassVar[str]
    """The key that sets the regularization."""
    tuning_items: ClassVar[int] = 10**9
    """The most training items that it is tuned on."""

    @abstractmethod
    def candidates(self, spread: float) -> list[float]:
        """List the regularizations to try, strongest first, for items of this variance."""

    @abstractmethod
    def solve(
        self, kernel: FloatArray, truth: BoolArray, regularizations: Sequence[float]
    ) -> Iterator[Solution]:
        """Fit all classes to an (items, items) kernel, at each regularization in turn."""

    def unused_keys(self) -> dict[str, str]:
        return {} if self.combine == "mkl" else {"mkl_norm": f"combine: {self.combine}"}

    def unused_with_one_kernel(self) -> dict[str, str]:
        return {} if self.combine == "scaled" else {"combine": "a single kernel"}

    def default_kernel(self) -> KernelName:
        return self.kernel

    def has_part_weights(self) -> bool:
        return self.combine == "mkl"

    def cost(self, size: ProblemSize) -> Cost:
        train = size.training_items  # It holds every kernel, their sum, and copies of that.
        fits = 1 + 3 * len(self.candidates(1)) * (getattr(self, self.regularization_key) == "auto")
        operations = fits * train**2 * (160 + 4 * size.classes)
        return Cost(4 * train * ((size.kernels + 1) * size.items + 3 * train), operations)

    def model_bytes(self, size: ProblemSize, kernels: Sequence[BaseKernel]) -> int:
        """Signatures are read in chunks, and are kept as support vectors unless they are linear."""
        column = 4 * size.training_items
        kept = sum(b.columns.stop - b.columns.start for b in kernels if b.kernel != "linear")
        reading = min(column * size.dimensions, 2**28)
        return super().model_bytes(size, kernels) + reading + 2 * column * kept

    def train(self, data: TrainingData) -> Trained:
        split, count = data.split, len(data.split.train)
        rows = np.concatenate([split.train, split.val, data.unlabelled, split.test])
        matrices, widths, known = [], [], len(rows) - len(split.test)
        for base in data.kernels:
            sums = data.kernel_sums(base, rows)
            if not np.isfinite(sums).all():
                raise InputError("The kernel is too large for float32. Set pooling.norm to l2.")
            widths.append(KERNELS[base.kernel].width(sums[:count, :count]))
            matrices.append(KERNELS[base.kernel].finish(sums, widths[-1]))
        fitted = self.fit_kernels([matrix[:known] for matrix in matrices], data.labels)
        dual, bias = (array.astype(np.float32) for array in fitted.solution)
        tested = combined([matrix[known:] for matrix in matrices], fitted.weights) @ dual + bias
        key = self.regularization_key
        values = chosen_values(key, fitted.regularization, data.kernels, fitted.weights)
        attrs = {"bias": bias.tolist(), "weights": fitted.weights.tolist(), "widths": widths}
        return Trained(
            {"decisions": tested, "dual": dual}, {"values": values, **attrs, **fitted.attrs}
        )

    def fitted_form(self, trained: Trained, data: TrainingData) -> Parameters:
        """Fold all linear kernels into coefficients. Each other one keeps its support vectors."""
        attrs, dual = trained.attrs, trained.arrays["dual"]
        indices = np.concatenate([data.split.train, data.unlabelled])
        order = indices.argsort()
        used = order[dual[order].any(axis=1)]
        indices, dual = indices[used], dual[used]
        coefficients = np.zeros((data.kernels[-1].columns.stop + 1, dual.shape[1]), np.float32)
        coefficients[-1] = attrs["bias"]
        supports: list[dict[str, Any]] = []
        parameters = {"coefficients": coefficients, "supports": supports}
        weights, widths = attrs["weights"], attrs["widths"]
        for base, weight, width in zip(data.kernels, weights, widths, strict=True):
            weighted = np.float32(weight) * dual
            if weight and len(indices) and base.kernel != "linear":
                vectors = np.vstack(list(data.chunks(base, indices)))
                parameters[f"support{len(supports)}-signatures"] = vectors
                parameters[f"support{len(supports)}-dual"] = weighted
                kernel = versioned(base.kernel)
                supports.append({"kernel": kernel, "width": width, "first": base.columns.start})
            elif weight:
                for chunk in data.chunks(base, indices):
                    coefficients[base.columns] += chunk.T @ weighted[: len(chunk)]
                    weighted = weighted[len(chunk) :]
        return parameters

    def decisions(self, parameters: Parameters, signatures: FloatArray, classes: int) -> FloatArray:
        total = hyperplanes.decisions(signatures, parameters["coefficients"])
        for kernel, width, columns, vectors, dual in _supports(parameters):
            total += kernel.finish(kernel.sums(signatures[:, columns], vectors), width) @ dual
        return total

    def relevance(
        self, parameters: Parameters, signature: FloatArray, label: int, classes: int
    ) -> FloatArray:
        total = signature * parameters["coefficients"][:-1, label]
        for kernel, width, columns, vectors, dual in _supports(parameters):
            total[columns] += kernel.relevance(signature[columns], vectors, dual[:, label], width)
        return total

    def fit_kernels(self, kernels: Sequence[FloatArray], labels: Labels) -> FittedMachine:
        """Tune and solve.

        The rows of each kernel are the training, the validation and any unlabelled items, and its
        columns the same without the validation items.
        """
        count, known = len(labels.folds), len(labels.truth)
        weights, regularization = self.tuned([kernel[:known, :count] for kernel in kernels], labels)
        rows = np.r_[:count, known : len(kernels[0])] if len(kernels[0]) > known else slice(count)
        square = combined([kernel[rows] for kernel in kernels], weights)
        (dual, bias), attrs = self.final_solution(square, labels, regularization)
        if self.has_offsets(labels):
            held_out = self.held_out(square[:count, :count], labels, regularization)
            offsets, of_recall = self.offsets(held_out, labels.classes)
            bias, attrs = bias + offsets, attrs | of_recall
        return FittedMachine(Solution(dual, bias), weights, regularization, attrs)

    def final_solution(
        self, kernel: FloatArray, labels: Labels, regularization: float
    ) -> tuple[Solution, Attrs]:
        """Fit to the square kernel of the training items and any unlabelled ones."""
        return next(self.solve(kernel, labels.training, [regularization])), {}

    def held_out(self, kernel: FloatArray, labels: Labels, regularization: float) -> HeldOut:
        """Decide each training item by a fit to the other inner folds."""
        decisions = np.zeros(labels.training.shape)
        for fit, held in labels.training_folds():
            [(dual, bias)] = self.solve(kernel[fit][:, fit], labels.truth[fit], [regularization])
            decisions[held] = kernel[held][:, fit] @ dual + bias
        return HeldOut.of(decisions, labels, np.arange(len(kernel)))

    def tuned(self, kernels: Sequence[FloatArray], labels: Labels) -> tuple[FloatArray, float]:
        """Choose the kernels' weights and the regularization."""
        weights: FloatArray = np.ones(len(kernels))
        square, truth = [kernel[: len(labels.folds)] for kernel in kernels], labels.training
        if self.combine == "scaled":  # A kernel in which all items are alike is left as it is.
            weights = np.array([1 / v if v > 1e-6 else 1 for v in map(variance, square)])
            weights /= len(kernels)
        if len(labels.folds) > self.tuning_items:
            rows, labels = labels.sample(self.tuning_items)
            kernels = [kernel[rows].take(rows[: len(labels.folds)], axis=1) for kernel in kernels]
        regularization = getattr(self, self.regularization_key)
        if regularization == "auto":
            regularization = self._tune_regularization(combined(kernels, weights), labels)
        if len(kernels) > 1 and self.combine == "mkl":
            weights = self._learn_weights(square, truth, regularization)
        elif len(kernels) > 1 and self.combine == "tuned":
            weights = self._tune_weights(kernels, labels, regularization)
        return weights, regularization

    def tuning_scores(
        self, kernel: FloatArray, labels: Labels, regularizations: Sequence[float]
    ) -> FloatArray:
        """Score each regularization on held-out items, as a sum over the inner folds."""
        scores = np.zeros(len(regularizations))
        for fit, held in labels.inner_folds():
            inner, outer = (kernel[rows].take(fit, axis=1) for rows in (fit, held))
            solutions = self.solve(inner, labels.truth[fit], regularizations)
            for index, (dual, bias) in enumerate(solutions):
                scores[index] += labels.score(held, outer @ dual.astype(np.float32) + bias)
        return scores

    def _tune_regularization(self, kernel: FloatArray, labels: Labels) -> float:
        regularizations = self.candidates(decade(variance(kernel[: len(labels.folds)])))
        return regularizations[middle_best(self.tuning_scores(kernel, labels, regularizations))]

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
        best = self.tuning_scores(combined(kernels, weights), labels, [regularization])[0]
        margin = LEAST_GAIN * len(labels.inner_folds())
        for index in range(1, len(kernels)):
            for factor in TRIED_FACTORS:
                tried = np.where(np.arange(len(kernels)) == index, factor, weights)
                kernel = combined(kernels, tried / tried.mean())
                [score] = self.tuning_scores(kernel, labels, [regularization])
                if score > best + margin:
                    best, weights = score, tried
        return weights / weights.mean()


def _supports(
    parameters: Parameters,
) -> Iterator[tuple[Kernel, float, slice, FloatArray, FloatArray]]:
    """Yield each kernel that is not linear, with its width, columns, support vectors and duals."""
    kernels = {versioned(name): kernel for name, kernel in KERNELS.items()}
    for number, support in enumerate(parameters["supports"]):
        if (kernel := kernels.get(support["kernel"])) is None:
            raise InputError(f"The model's {support['kernel']} kernel has changed. Train again.")
        vectors, first = parameters[f"support{number}-signatures"], support["first"]
        columns = slice(first, first + vectors.shape[1])
        yield kernel, support["width"], columns, vectors, parameters[f"support{number}-dual"]


def chosen_values(
    key: str, regularization: float, kernels: Sequence[BaseKernel], weights: FloatArray
) -> dict[str, float]:
    """Name what tuning chose, as columns of results.csv."""
    shares = zip(kernels, weights / weights.sum(), strict=True) if len(kernels) > 1 else ()
    return {key: regularization} | {f"weight.{base.name}": share for base, share in shares}


def combined(kernels: Sequence[FloatArray], weights: FloatArray) -> FloatArray:
    """Return the weighted sum of kernel matrices."""
    total = kernels[0] * np.float32(weights[0])
    for kernel, weight in zip(kernels[1:], weights[1:], strict=True):
        total += kernel * np.float32(weight)
    return total


def variance(kernel: FloatArray) -> float:
    """Return the mean diagonal of a square kernel matrix, once that is centered."""
    return float(kernel.diagonal().mean(dtype=float) - kernel.mean(dtype=float))
