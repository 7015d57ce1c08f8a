"""A linear SVM that sees signatures only through sums over blocks, so it needs no kernel."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt

from softbow.classifiers.base import Supervised, decade
from softbow.core.arrays import BoolArray, FloatArray

MEMORY = 8
"""The number of steps that L-BFGS remembers."""

Loss = Callable[[FloatArray], tuple[float, FloatArray]]
"""From a (dimensions + 1, classes) coefficients, the last row its biases, to a loss and its gradient."""


@dataclass(frozen=True)
class Spread:
    """The training signatures' number, mean, and mean squared distance from it."""

    count: int
    mean: FloatArray
    variance: float


class Linear(Supervised):
    """A linear SVM with squared hinge loss, trained on the workers by full-batch L-BFGS."""

    kind: Literal["linear"] = "linear"
    C: PositiveFloat | Literal["auto"] = Field(
        "auto", description="The cost of a margin error. `auto` tunes it without the test items."
    )
    steps: PositiveInt = Field(
        40, description="The most L-BFGS steps of the last fit. Each fit while tuning takes half."
    )

    def candidates(self, spread: Spread) -> list[float]:
        return [cost / decade(spread.variance) for cost in (1, 10, 100)]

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
        point = np.vstack(
            [
                coefficients[:-1] * unit,
                (coefficients[-1] + spread.mean @ coefficients[:-1]) / damping,
            ]
        )
        options = {"maxiter": steps, "maxcor": MEMORY, "ftol": 1e-6, "gtol": 0}
        found = minimize(objective, point.ravel(), jac=True, method="L-BFGS-B", options=options)
        return to_coefficients(found.x)


def decisions(signatures: FloatArray, coefficients: FloatArray) -> FloatArray:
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
