"""A linear SVM that sees signatures only through sums over blocks, so it needs no kernel."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, Literal

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt

from softbow.classifiers.base import Cost, Parameters, ProblemSize, Trained, Weighted, decade
from softbow.classifiers.data import TrainingData
from softbow.core.arrays import BoolArray, FloatArray, IntArray

COSTS = (1, 10, 100)
"""What `C: auto` tries, for signatures of variance 1."""
MEMORY = 8
"""The number of steps that L-BFGS remembers."""

Loss = Callable[[FloatArray], tuple[float, FloatArray]]
"""From (dimensions + 1, classes) coefficients, biases last, to a loss and its gradient."""


@dataclass(frozen=True)
class Spread:
    """The training signatures' number, mean, and mean squared distance from it."""

    count: int
    mean: FloatArray
    variance: float


class Hyperplanes(Weighted):
    """A classifier that is fitted as (dimensions + 1, classes) coefficients, biases last."""

    needs: ClassVar = "blocks"

    def trained(self, data: TrainingData, coefficients: FloatArray, **attrs: Any) -> Trained:
        """Decide the test items, and return what the store keeps."""
        found, test = coefficients.astype(np.float32), data.split.test
        tested = data.map_blocks(decisions, test, found) if len(test) else found[:0]
        return Trained({"decisions": tested, "plane": found}, attrs)

    def fitted_form(self, trained: Trained, data: TrainingData) -> Parameters:
        return {"coefficients": trained.arrays["plane"]}

    def decisions(self, parameters: Parameters, signatures: FloatArray, classes: int) -> FloatArray:
        return decisions(signatures, parameters["coefficients"])

    def relevance(
        self, parameters: Parameters, signature: FloatArray, label: int, classes: int
    ) -> FloatArray:
        return signature * parameters["coefficients"][:-1, label]


class Linear(Hyperplanes):
    """A linear SVM with squared hinge loss, trained on the workers by full-batch L-BFGS."""

    kind: Literal["linear"] = "linear"
    C: PositiveFloat | Literal["auto"] = Field(
        "auto", description="The cost of a margin error. `auto` tunes it without the test items."
    )
    steps: PositiveInt = Field(
        40, description="The most L-BFGS steps of the last fit. Each fit while tuning takes half."
    )

    def cost(self, size: ProblemSize) -> Cost:
        memory = 8 * (2 * MEMORY + 12) * size.dimensions * size.classes
        tuning = len(COSTS) * self.steps // 2 if self.C == "auto" else 0
        return Cost(memory, self.steps + tuning, "Lower codebook.size, or use a smaller pyramid.")

    def train(self, data: TrainingData) -> Trained:
        train, labels = data.split.train, data.labels
        energy, total = data.sum_blocks(moments, train, [])
        mean = total / len(train)
        spread = Spread(len(train), mean, max(energy / len(train) - float(mean @ mean), 0.0))
        start: FloatArray = np.zeros((len(mean) + 1, labels.truth.shape[1]))
        cost, start = self._tune(data, spread, start) if self.C == "auto" else (self.C, start)
        loss = self._loss(data, train, labels.training)
        found = self.minimize(loss, spread, cost, start, self.steps)
        return self.trained(data, found, values={"C": cost})

    def _loss(self, data: TrainingData, indices: IntArray, truth: BoolArray) -> Loss:
        by_item = [truth, self.item_weights(truth).astype(np.float32)]
        return partial(data.sum_blocks, squared_hinge, indices, by_item)

    def _tune(
        self, data: TrainingData, spread: Spread, start: FloatArray
    ) -> tuple[float, FloatArray]:
        """Choose C, and return it with its solution. Each try starts from the one before.

        Only one inner fold is used, because each try reads every signature many times.
        """
        labels, indices = data.labels, np.concatenate([data.split.train, data.split.val])
        costs = [cost / decade(spread.variance) for cost in COSTS]
        best, chosen = -np.inf, (costs[len(costs) // 2], start)
        for fit, held in labels.inner_folds()[:1]:
            loss = self._loss(data, indices[fit], labels.truth[fit])
            for cost in costs:
                start = self.minimize(loss, spread, cost, start, -(-self.steps // 2))
                found = data.map_blocks(decisions, indices[held], start.astype(np.float32))
                if (score := labels.score(held, found)) > best:
                    best, chosen = score, (cost, start)
        return chosen

    def minimize(
        self, loss: Loss, spread: Spread, cost: float, coefficients: FloatArray, steps: int
    ) -> FloatArray:
        """Minimize |w|^2 / 2 + cost * loss, from `coefficients`.

        The search runs on centered signatures of variance 1, which leaves the minimum where it
        is and takes away the one direction of very high curvature.
        """
        from scipy.optimize import minimize

        unit, damping = np.sqrt(spread.variance) or 1.0, 0.2
        total = cost * spread.count

        def to_coefficients(point: FloatArray) -> FloatArray:
            coefficients = point.reshape(-1, classes) / unit
            coefficients[-1] = damping * unit * coefficients[-1] - spread.mean @ coefficients[:-1]
            return coefficients

        def objective(point: FloatArray) -> tuple[float, FloatArray]:
            coefficients = to_coefficients(point)
            value, gradient = loss(coefficients.astype(np.float32))
            gradient = cost * gradient.astype(np.float64)
            gradient[:-1] = (
                gradient[:-1] + coefficients[:-1] - np.outer(spread.mean, gradient[-1])
            ) / unit
            gradient[-1] *= damping
            value = cost * value + 0.5 * float(np.vdot(coefficients[:-1], coefficients[:-1]))
            return value / total, gradient.ravel() / total

        classes = coefficients.shape[1]
        biases = (coefficients[-1] + spread.mean @ coefficients[:-1]) / damping
        point = np.vstack([coefficients[:-1] * unit, biases])
        options = {"maxiter": steps, "maxcor": MEMORY, "ftol": 1e-6, "gtol": 0}
        found = minimize(objective, point.ravel(), jac=True, method="L-BFGS-B", options=options)
        return to_coefficients(found.x)


def moments(signatures: FloatArray) -> tuple[float, FloatArray]:
    """Return the sum of the signatures' squared norms, and the sum of the signatures."""
    energy = np.einsum("ij,ij->i", signatures, signatures).sum(dtype=np.float64)
    return float(energy), signatures.sum(axis=0, dtype=np.float64)


def decisions(signatures: FloatArray, coefficients: FloatArray) -> FloatArray:
    """Apply (dimensions + 1, classes) coefficients to (items, dimensions) signatures."""
    return signatures @ coefficients[:-1] + coefficients[-1]


def squared_hinge(
    signatures: FloatArray, truth: BoolArray, weights: FloatArray, coefficients: FloatArray
) -> tuple[float, FloatArray]:
    """sum weight * max(0, 1 - y (w.x + b))^2 over items and classes, and its gradient."""
    signs = np.where(truth, np.float32(1), np.float32(-1))
    shortfalls = np.maximum(1 - signs * decisions(signatures, coefficients), 0)
    slopes = -2 * weights.astype(np.float32)[:, None] * signs * shortfalls
    gradient = np.vstack([signatures.T @ slopes, slopes.sum(axis=0)])
    return float(weights @ np.square(shortfalls).sum(axis=1)), gradient
