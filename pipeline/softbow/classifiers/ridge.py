"""Ridge regression on the signatures themselves: `kda` with linear kernels, at a linear cost."""

from collections.abc import Callable, Iterable
from typing import Literal

import numpy as np
from pydantic import Field, PositiveFloat

from softbow.classifiers.base import Classifier, Cost, ProblemSize, Trained
from softbow.classifiers.data import BaseKernel, Labels, Sums, TrainingData
from softbow.classifiers.kda import Kda
from softbow.classifiers.kernels import KernelName
from softbow.classifiers.linear import Hyperplanes
from softbow.classifiers.machines import chosen_values
from softbow.core.arrays import FloatArray, IntArray

MOST_STEPS = 40
TOLERANCE = 0.1
"""The solver stops when a step moves the training decisions by this share of their spread.

Later steps fit the smallest components, which takes as long again and gains no accuracy.
"""


class Ridge(Hyperplanes):
    """The model of `kda` with linear kernels, solved on the workers with no kernel matrix."""

    kind: Literal["ridge"] = "ridge"
    ridge: PositiveFloat | Literal["auto"] = Field(
        "auto", description="The penalty on the coefficients. `auto` tunes it on a sample."
    )
    combine: Literal["average", "scaled", "tuned"] = Field(
        "average", description="How several channels are weighted, as for `kda`."
    )

    def unused_with_one_kernel(self) -> dict[str, str]:
        return self._as_kda().unused_with_one_kernel()

    def cost(self, size: ProblemSize) -> Cost:
        sample = min(size.training_items, Kda.tuning_items) * size.dimensions
        # The solver holds about 24 float32 arrays of a plane for each class, for about 10 steps.
        memory = 4 * max(sample, 24 * size.dimensions * size.classes)
        return Cost(memory, MOST_STEPS // 4, "Lower codebook.size, or use a smaller pyramid.")

    def also_reads(self, labels: Labels) -> list[object]:
        return self._as_kda().also_reads(labels)

    def train(self, data: TrainingData) -> Trained:
        weights, ridge = self._tuned(data)
        widths = [base.columns.stop - base.columns.start for base in data.kernels]
        found = self._solve(data, np.repeat(np.sqrt(weights), widths), ridge)
        values = chosen_values("ridge", ridge, data.kernels, weights)
        return self.trained(data, found, values=values, weights=weights.tolist())

    def _as_kda(self) -> Kda:
        return Kda(ridge=self.ridge, combine=self.combine, class_weight=self.class_weight)

    def _tuned(self, data: TrainingData) -> tuple[FloatArray, float]:
        """Choose the channels' weights and the ridge as `kda` does, from the same sample."""
        rows, labels = data.labels.sample(Kda.tuning_items)
        indices = np.concatenate([data.split.train, data.split.val])[rows]
        train, val = np.split(indices, [len(labels.folds)])
        return self._as_kda().tuned([_kernel(data, b, train, val) for b in data.kernels], labels)

    def _solve(self, data: TrainingData, scales: FloatArray, ridge: float) -> FloatArray:
        """Find (dimensions + 1, classes) coefficients, given a factor for each dimension.

        With Z the centered and scaled signatures, and W the items' weights, this solves
        (Z' W Z + ridge I) v = Z' W y. Each product with the matrix is one pass over the blocks.
        """
        train, truth = data.split.train, data.labels.training
        weights = self.item_weights(truth).astype(np.float32)
        targets = np.where(truth, np.float32(1), np.float32(-1))
        average = np.average(targets, axis=0, weights=weights)
        factors = weights[:, None] * np.column_stack([targets - average, np.ones_like(weights)])
        _, sums = data.sum_blocks(weighted_sums, train, [factors])
        mean, scales = sums[:, -1] / weights.sum(), scales[:, None]

        def product(directions: FloatArray) -> FloatArray:
            planes = (scales * directions).astype(np.float32)
            planes = np.pad(planes, [(0, 0), (0, -len(planes.T) % 8)])  # Products are faster so.
            _, found = data.sum_blocks(scatter_product, train, [weights], planes, mean @ planes)
            return scales * found[:, : len(directions.T)] + ridge * directions

        planes = scales * conjugate_gradients(product, scales * sums[:, :-1])
        return np.vstack([planes, average - mean @ planes])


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
    return Ridge(**classifier.model_dump(include={"ridge", "combine", "class_weight"}))


def conjugate_gradients(
    product: Callable[[FloatArray], FloatArray], right: FloatArray
) -> FloatArray:
    """Solve A x = right, of shape (n, k), given the product with a positive definite A.

    All columns search in each other's directions too, which takes fewer steps (O'Leary, 1980).
    Directions are kept orthonormal, so that dependent columns do no harm (Ji and Li, 2017).
    """
    solution, residual, directions, total_decrease = np.zeros_like(right), right, right, 0.0
    for _ in range(MOST_STEPS):
        energies, axes = np.linalg.eigh(directions.T @ directions)
        if not (kept := energies > max(1e-9 * energies[-1], 1e-30)).any():
            break
        directions = directions @ (axes[:, kept] / np.sqrt(energies[kept]))
        products = product(directions)
        curvature, slopes = directions.T @ products, directions.T @ residual
        step = np.linalg.solve(curvature, slopes)
        solution, residual = solution + directions @ step, residual - products @ step
        total_decrease += (decrease := float(np.vdot(step, slopes)))
        if decrease <= TOLERANCE**2 * total_decrease:
            break
        directions = residual - directions @ np.linalg.solve(curvature, products.T @ residual)
    return solution


def weighted_sums(signatures: FloatArray, factors: FloatArray) -> Sums:
    """Sum (items, dimensions) signatures once for each column of (items, k) factors. No loss."""
    return 0.0, (factors.T @ signatures).T


def scatter_product(
    signatures: FloatArray, weights: FloatArray, planes: FloatArray, offsets: FloatArray
) -> Sums:
    """Sum weight * x (x' planes - offsets) over items: (dimensions, k).

    With the mean's products for `offsets`, the sum over all items is their scatter matrix times
    the planes.
    """
    return weighted_sums(signatures, weights[:, None] * (signatures @ planes - offsets))


def _kernel(data: TrainingData, base: BaseKernel, train: IntArray, val: IntArray) -> FloatArray:
    """Compute one linear kernel, (training and validation items, training items)."""
    chunks = list(data.chunks(base, train))
    # The training items' part is symmetric, so the blocks above its diagonal are not computed.
    rows = range(len(chunks))
    lower = {(i, j): chunks[i] @ chunks[j].T for i in rows for j in range(i + 1)}
    square = np.block([[lower[i, j] if j <= i else lower[j, i].T for j in rows] for i in rows])
    others = data.chunks(base, val) if len(val) else ()
    return np.vstack([square, *(np.hstack([o @ right.T for right in chunks]) for o in others)])
