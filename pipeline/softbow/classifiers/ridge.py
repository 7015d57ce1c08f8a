"""Ridge regression on the signatures themselves: `kda` with linear kernels, at a linear cost."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from operator import itemgetter
from typing import ClassVar, Literal

import numpy as np
from pydantic import Field, PositiveFloat

from softbow.classifiers import hyperplanes, least_squares
from softbow.classifiers.base import Classifier, Cost, ProblemSize, Trained, decade, middle_best
from softbow.classifiers.data import BaseKernel, BlockData, Deferred, Labels, Rounds
from softbow.classifiers.hyperplanes import SMALLER, Hyperplanes, class_groups, held_out_score
from softbow.classifiers.kda import Kda
from softbow.classifiers.kernels import KernelName
from softbow.classifiers.least_squares import ConjugateGradients, first_moments, normal_sums
from softbow.classifiers.machines import chosen_values
from softbow.core.arrays import FloatArray, IntArray
from softbow.core.learning import State
from softbow.core.truth import dense

ALWAYS_DIRECT = 1024
"""Up to so many dimensions, the normal equations are solved directly."""
MOST_DIRECT = 12_288
"""Up to so many, they are if that is faster than conjugate gradients."""
RIDGES = (100, 30, 10, 3, 1, 0.3, 0.1, 0.03, 0.01)
"""What `ridge: auto` tries on held-out items, for signatures of variance 1."""
GROUP_BYTES = 48 * 2**20
"""The most coefficients that conjugate gradients solve for together."""


class Ridge(Hyperplanes):
    """The model of `kda` with linear kernels, solved on the workers with no kernel matrix."""

    kind: Literal["ridge"] = "ridge"
    ridge: PositiveFloat | Literal["auto"] = Field(
        "auto",
        description="The penalty on the coefficients. `auto` tunes it without the test items.",
    )
    combine: Literal["average", "scaled", "tuned"] = Field(
        "average", description="How several channels are weighted, as for `kda`."
    )

    version: ClassVar[int] = 2
    balances_by_offsets: ClassVar[bool] = True

    def unused_with_one_kernel(self) -> dict[str, str]:
        return self._as_kda().unused_with_one_kernel()

    def cost(self, size: ProblemSize) -> Cost:
        items, dimensions, classes = size.training_items, size.dimensions, size.classes
        block = hyperplanes.block_bytes(size)
        sample = min(items, Kda.tuning_items) * dimensions
        tuning = sample * Kda.tuning_items
        if _is_direct(size):
            memory = max(3 * block, 4 * sample) + 4 * dimensions * (3 * dimensions + 10 * classes)
            scoring = len(RIDGES) * min(items // 4, hyperplanes.HELD_OUT_ITEMS[1]) * classes * 1200
            return Cost(memory, tuning + scoring + _direct_operations(size), SMALLER)
        solver = 32 * min(GROUP_BYTES, 4 * dimensions * classes)
        memory, states = max(2 * block, 5 * sample, solver), 2 * 28 * dimensions * classes
        return Cost(memory, tuning + _pass_operations(size), SMALLER, states)

    def also_reads(self, labels: Labels) -> list[object]:
        return self._as_kda().also_reads(labels)

    def tolerated_imbalance(self, data: BlockData) -> float:
        return 1 if _is_direct(_size(data)) else 2

    def plan_fit(self, data: BlockData) -> Rounds[Deferred]:
        """Plan a direct solution if dimensions are few, and conjugate gradients if not."""
        if _is_direct(_size(data)):
            return data.call(_trained, self._plan_directly(data), data.kernels)
        rows = np.arange(len(data.labels.folds))
        return (yield from _plan_iteratively(data, rows, *self._plan_tuning(data)))

    def plan_refit(
        self, data: BlockData, trained: Deferred, parts: list[IntArray]
    ) -> Rounds[Deferred]:
        tuned = data.call(_tuned_of, trained, data.kernels)
        scales, ridge = (data.call(itemgetter(place), tuned) for place in (0, 1))
        if _is_direct(_size(data)):
            solved = data.call(_solved, _plan_sums(data, parts), scales, ridge)
            return data.call(_trained, [solved], data.kernels)
        return (yield from _plan_iteratively(data, np.sort(np.concatenate(parts)), scales, ridge))

    def _plan_directly(self, data: BlockData) -> list[Deferred]:
        """Sum the normal equations of each part of the training items, and add up the parts.

        Where `kda` would tune on a sample, every ridge is fitted to all parts but one instead, and
        scored on that one.
        """
        labels, (parts, held_out) = data.labels, _parts(data)
        sums = _plan_sums(data, parts)
        if self.ridge != "auto" or len(labels.folds) <= Kda.tuning_items or not len(held_out):
            return [data.call(_solved, sums, *self._plan_tuning(data))]
        scales, _ = self._plan_tuning(data, with_ridge=False)
        rest = sums[-1:] if held_out is parts[-1] else []
        fitted = [data.call(least_squares.added, sums[: len(sums) - len(rest)])]
        sample = hyperplanes.plan_held_out(data, held_out)
        tried = [data.call(_try_ridge, fitted, scales, ridge, *sample) for ridge in RIDGES]
        return [data.call(_solved, fitted + rest, scales, data.call(_best_ridge, tried))]

    def _plan_tuning(self, data: BlockData, *, with_ridge: bool = True) -> list[Deferred]:
        """Choose each dimension's scale, and the ridge, as `kda` does and from the same sample."""
        equal = self.combine == "average" or (len(data.kernels) == 1 and self.combine == "tuned")
        if equal and (self.ridge != "auto" or not with_ridge):
            return [np.ones(data.kernels[-1].columns.stop), self.ridge]
        rows, labels = data.labels.sample(Kda.tuning_items)
        train, val = np.split(rows, [len(labels.folds)])
        kernels = [
            data.call(_kernel, data.gather(train, base), data.gather(val, base))
            for base in data.kernels
        ]
        tuned = data.call(self._tuned, kernels, labels, data.kernels)
        return [data.call(itemgetter(place), tuned) for place in (0, 1)]

    def _tuned(
        self, kernels: list[FloatArray], labels: Labels, bases: list[BaseKernel]
    ) -> tuple[FloatArray, float]:
        weights, ridge = self._as_kda().tuned(kernels, replace(labels, truth=dense(labels.truth)))
        return _scales(weights, bases), ridge

    def _as_kda(self) -> Kda:
        return Kda(
            ridge=self.ridge,
            combine=self.combine,
            class_weight=self.class_weight,
            recall=self.recall,
        )


def for_size(classifier: Classifier, items: int, kernels: Iterable[KernelName]) -> Classifier:
    """Return `ridge` in place of a `kda` with more items than its `kernel_items`, if it can."""
    if not isinstance(classifier, Kda) or classifier.kernel_items is None:
        return classifier
    if (
        items <= classifier.kernel_items
        or classifier.combine == "mkl"
        or set(kernels) != {"linear"}
    ):
        return classifier
    return Ridge(**classifier.model_dump(include={"ridge", "combine", "class_weight", "recall"}))


def _size(data: BlockData) -> ProblemSize:
    count, classes = len(data.labels.folds), data.labels.truth.shape[1]
    return ProblemSize(count, count, data.kernels[-1].columns.stop, classes, len(data.kernels))


def _plan_sums(data: BlockData, parts: list[IntArray]) -> list[Deferred]:
    """Plan the `normal_sums` of each part of the training rows. The last part's stay apart."""
    size = _size(data)
    each = 2 * size.dimensions * (size.dimensions + 2 * size.classes)
    sums = [data.sum(normal_sums, rows, np.ones(len(rows), np.float32), each) for rows in parts]
    while len(sums) > 5:  # So that no task holds many.
        sums = [data.call(least_squares.added, sums[:4]), *sums[4:]]
    return sums


def _plan_iteratively(
    data: BlockData, rows: IntArray, scales: Deferred, ridge: Deferred
) -> Rounds[Deferred]:
    size, weights, starts = _size(data), np.ones(len(rows), np.float32), []
    solvers = [*map(ConjugateGradients, class_groups(size.classes, size.dimensions, GROUP_BYTES))]
    for solver in solvers:
        each = 4 * size.dimensions * len(solver.classes)
        moments = data.sum(first_moments, rows, weights, each, solver.classes)
        starts.append(data.call(solver.start, moments, scales, ridge))
    solved = yield from data.iterate(solvers, starts, rows, weights)
    return data.call(_trained, solved, data.kernels)


def _scales(weights: Sequence[float] | FloatArray, bases: list[BaseKernel]) -> FloatArray:
    return np.repeat(np.sqrt(weights), [base.columns.stop - base.columns.start for base in bases])


def _tuned_of(trained: Trained, bases: list[BaseKernel]) -> tuple[FloatArray, float]:
    return _scales(trained.attrs["weights"], bases), trained.attrs["values"]["ridge"]


def _is_direct(size: ProblemSize) -> bool:
    faster = _direct_operations(size) < _pass_operations(size)
    return size.dimensions <= ALWAYS_DIRECT or (size.dimensions <= MOST_DIRECT and faster)


def _direct_operations(size: ProblemSize) -> float:
    solving = size.dimensions**3 / 3 + 2 * size.dimensions**2 * size.classes
    return size.training_items * size.dimensions**2 + (len(RIDGES) + 1) * solving


def _pass_operations(size: ProblemSize) -> float:
    """Estimate the work of conjugate gradients. Reading a signature costs as much as 30 classes."""
    each_pass = 4 * size.training_items * size.dimensions * (size.classes + 30)
    return least_squares.USUAL_STEPS * each_pass


def _parts(data: BlockData) -> tuple[list[IntArray], IntArray]:
    """Divide the training rows into parts, and choose the rows to tune on.

    The parts are the outer folds if there are any, since all fits then share their sums. Else they
    are an inner fold and the rest. Tuning is on the validation items, or else on the last part.
    """
    if len(data.outer_folds) > 1:
        return data.outer_folds, data.outer_folds[-1]
    count = len(data.labels.folds)
    for fitted, held_out in data.labels.inner_folds()[:1]:
        return [fitted] if len(fitted) == count else [fitted, held_out], held_out
    return [np.arange(count)], np.arange(0)


def _kernel(train: list[FloatArray], val: list[FloatArray]) -> FloatArray:
    """Compute a linear kernel from chunks of signatures: (training and validation, training)."""
    # The training items' part is symmetric, so the blocks above its diagonal are not computed.
    rows = range(len(train))
    lower = {(i, j): train[i] @ train[j].T for i in rows for j in range(i + 1)}
    square = np.block([[lower[i, j] if j <= i else lower[j, i].T for j in rows] for i in rows])
    return np.vstack([square, *(np.hstack([left @ right.T for right in train]) for left in val)])


def _solved(sums: list[State], scales: FloatArray, ridge: float) -> State:
    solution = least_squares.solve_directly(sums, scales, ridge)
    return {"solution": solution, "scales": scales, "ridge": np.array(ridge)}


def _try_ridge(
    sums: list[State], scales: FloatArray, factor: float, chunks: list[FloatArray], labels: Labels
) -> tuple[float, float]:
    """Return one of `RIDGES` at the scale of the signatures, and its score on held-out items."""
    ridge = factor * decade(least_squares.variance(sums, scales))
    return ridge, held_out_score(least_squares.solve_directly(sums, scales, ridge), chunks, labels)


def _best_ridge(tried: Sequence[tuple[float, float]]) -> float:
    ridges, scores = zip(*tried, strict=True)
    return float(ridges[middle_best(np.array(scores))])


def _trained(groups: list[State], bases: list[BaseKernel]) -> Trained:
    """Put the solutions of all groups of classes side by side."""
    weights = np.square([groups[0]["scales"][base.columns.start] for base in bases]).round(12)
    values = chosen_values("ridge", float(groups[0]["ridge"]), bases, weights)
    plane = np.hstack([group["solution"] for group in groups])
    return Trained({"plane": plane}, {"values": values, "weights": weights.tolist()})
