"""Two ways to solve ridge regression of the targets -1 and 1 from sums over blocks of items.

With X the signatures less their mean, S a diagonal of scales, W the items' weights and Y the
targets less their mean, the coefficients are S v, where (S X'W X S + ridge I) v = S X'W Y.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from softbow.core.arrays import FloatArray
from softbow.core.learning import State
from softbow.core.truth import Truth

MOST_STEPS, USUAL_STEPS = 40, 10
TOLERANCE = 0.1
"""Conjugate gradients stop when a step moves the training decisions by this share of their spread.

Later steps fit the smallest components, which takes as long again and gains no accuracy.
"""


def first_moments(
    signatures: FloatArray, truth: Truth, weights: FloatArray, classes: range
) -> State:
    """Sum the weights and the weighted signatures, over all items and over those of each class."""
    members = truth[:, classes.start : classes.stop].multiply(weights[:, None]).T.tocsr()
    return {
        "mass": np.array(weights.sum(dtype=float)),
        "total": np.einsum("i,ij->j", weights, signatures, dtype=float),
        "class_masses": members.sum(axis=1, dtype=float),
        "class_totals": members @ signatures,
    }


def normal_sums(signatures: FloatArray, truth: Truth, weights: FloatArray) -> dict[str, Any]:
    """Give a block's part of the normal equations: its `first_moments`, and its scatter matrix.

    That is taken about the block's own mean, since float32 would lose a small variance about any
    other. It is packed as a lower triangle. The means are a list, so adding blocks collects them.
    """
    from scipy.linalg import blas, lapack

    moments = first_moments(signatures, truth, weights, range(truth.shape[1]))
    mean = (moments["total"] / moments["mass"]).astype(np.float32)
    deviations = signatures - mean
    deviations *= np.sqrt(weights)[:, None]
    scatter, _ = lapack.strttp(blas.ssyrk(1.0, deviations.T, lower=True), "L")
    return moments | {"scatter": scatter, "means": [(float(moments["mass"]), mean)]}


def added(parts: Sequence[State]) -> State:
    """Add up the sums of some sets of items."""
    return {name: sum((part[name] for part in parts[1:]), parts[0][name]) for name in parts[0]}


def centered(moments: State) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return the signatures' mean, the targets' mean, and X'W Y of shape (dimensions, classes)."""
    mean, masses = moments["total"] / moments["mass"], moments["class_masses"]
    products = 2 * (moments["class_totals"].T - np.outer(mean, masses))
    return mean, 2 * masses / moments["mass"] - 1, products


def variance(parts: Sequence[State], scales: FloatArray) -> float:
    """Return the scaled signatures' mean squared distance from their mean, from `normal_sums`."""
    diagonal = np.r_[0, np.cumsum(np.arange(len(scales), 1, -1))]
    sums = added([part | {"scatter": part["scatter"][diagonal]} for part in parts])
    squares = sums["scatter"] + np.square(_spread_of_means(sums)).sum(axis=0)
    return float(scales**2 @ squares / sums["mass"])


def solve_directly(parts: Sequence[State], scales: FloatArray, ridge: float) -> FloatArray:
    """Find (dimensions + 1, classes) coefficients from the `normal_sums` of some sets of items."""
    from scipy.linalg import blas, cho_factor, cho_solve, lapack

    sums = added(parts)
    mean, average, products = centered(sums)
    system, _ = lapack.stpttr(len(mean), sums.pop("scatter"), "L")
    system = blas.ssyrk(1.0, _spread_of_means(sums).T, 1.0, system, lower=True, overwrite_c=True)
    # A float32 scatter matrix is positive definite only to within its rounding.
    rounding = 2e-6 * np.sqrt(len(mean)) * system.diagonal() * scales**2
    system *= scales.astype(np.float32)
    system *= scales.astype(np.float32)[:, None]
    system[np.diag_indices(len(mean))] += np.maximum(ridge, rounding)
    factor = cho_factor(system, lower=True, overwrite_a=True, check_finite=False)
    right = (scales[:, None] * products).astype(np.float32)
    planes = scales[:, None] * cho_solve(factor, right, overwrite_b=True, check_finite=False)
    return np.vstack([planes, average - mean @ planes]).astype(np.float32)


def _spread_of_means(sums: State) -> FloatArray:
    """Give the (blocks, dimensions) rows whose products add the scatter between the blocks."""
    masses, means = map(np.array, zip(*sums["means"], strict=True))
    return (np.sqrt(masses)[:, None] * (means - sums["total"] / sums["mass"])).astype(np.float32)


@dataclass(frozen=True)
class ConjugateGradients:
    """The `Solver` for many dimensions. Each product with the matrix is one pass over the items.

    All classes search in each other's directions too, which takes fewer steps (O'Leary, 1980).
    Directions are kept orthonormal, so that dependent columns do no harm (Ji and Li, 2017).
    """

    classes: range
    usual_steps: int = USUAL_STEPS

    def start(self, moments: State, scales: FloatArray, ridge: float) -> State:
        """Make the first state from the `first_moments` of all items."""
        mean, average, products = centered(moments)
        residual = scales[:, None] * products
        problem = {"mean": mean, "average": average, "scales": scales, "ridge": np.array(ridge)}
        progress = {"point": np.zeros_like(residual), "decreases": np.zeros(0)}
        return _with_directions(problem | progress | {"residual": residual}, residual)

    def sums(
        self, signatures: FloatArray, truth: Truth, weights: FloatArray, query: FloatArray
    ) -> State:
        """Sum weight * x (x - mean)' planes over items, which adds up to X'W X planes."""
        projected = weights[:, None] * (signatures @ query[:-1] + query[-1])
        return {"products": projected.T @ signatures}

    def step(self, state: State, sums: State) -> State:
        directions, scales = state["directions"], state["scales"][:, None]
        products = scales * sums["products"][: directions.shape[1]].T + state["ridge"] * directions
        curvature, slopes = directions.T @ products, directions.T @ state["residual"]
        step = np.linalg.solve(curvature, slopes)
        residual, decreases = state["residual"] - products @ step, state["decreases"]
        decreases = np.append(decreases, np.vdot(step, slopes))
        point = state["point"] + directions @ step
        state = state | {"point": point, "residual": residual, "decreases": decreases}
        if decreases[-1] <= TOLERANCE**2 * decreases.sum() or len(decreases) == MOST_STEPS:
            return _finished(state)
        conjugate = residual - directions @ np.linalg.solve(curvature, products.T @ residual)
        return _with_directions(state, conjugate)


def _with_directions(state: State, directions: FloatArray) -> State:
    """Make the directions orthonormal and ask for their product, or finish if none is left."""
    energies, axes = np.linalg.eigh(directions.T @ directions)
    if not (kept := energies > max(1e-9 * energies[-1], 1e-30)).any():
        return _finished(state)
    directions = directions @ (axes[:, kept] / np.sqrt(energies[kept]))
    planes = (state["scales"][:, None] * directions).astype(np.float32)
    query = np.vstack([planes, -state["mean"] @ planes], dtype=np.float32)
    query = np.pad(query, [(0, 0), (0, -query.shape[1] % 8)])  # Products are faster so.
    return state | {"directions": directions, "query": query}


def _finished(state: State) -> State:
    planes = state["scales"][:, None] * state["point"]
    solution = np.vstack([planes, state["average"] - state["mean"] @ planes], dtype=np.float32)
    return {"solution": solution, "scales": state["scales"], "ridge": state["ridge"]}
