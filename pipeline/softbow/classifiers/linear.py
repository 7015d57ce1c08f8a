"""A linear SVM that sees signatures only through sums over blocks, so it needs no kernel."""

from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt

from softbow.classifiers import hyperplanes
from softbow.classifiers.base import Cost, ProblemSize, Trained, decade
from softbow.classifiers.data import BlockData, Deferred, Labels, Rounds
from softbow.classifiers.hyperplanes import SMALLER, Hyperplanes, class_groups, decisions
from softbow.core.arrays import FloatArray, IntArray
from softbow.core.learning import State
from softbow.core.truth import Truth, dense

COSTS = (1, 10, 100)
"""What `C: auto` tries, for signatures of variance 1."""
MEMORY = 8
"""The number of steps that L-BFGS remembers."""
GROUP_BYTES = 16 * 2**20
"""The most coefficients that are solved for together. The solver's state is 20 times as large."""
BIAS_DAMPING = 0.2


class Linear(Hyperplanes):
    """A linear SVM with squared hinge loss, trained on the workers by full-batch L-BFGS."""

    kind: Literal["linear"] = "linear"
    C: PositiveFloat | Literal["auto"] = Field(
        "auto", description="The cost of a margin error. `auto` tunes it without the test items."
    )
    steps: PositiveInt = Field(
        40, description="The most L-BFGS steps of the last fit. Each fit while tuning takes half."
    )

    version: ClassVar[int] = 2

    def cost(self, size: ProblemSize) -> Cost:
        solver = 4 * (MEMORY + 4) * min(GROUP_BYTES, 4 * size.dimensions * size.classes)
        memory = max(solver, 2 * hyperplanes.block_bytes(size))
        passes = self.steps + (len(COSTS) * self.steps // 2 if self.C == "auto" else 0)
        each_pass = 4 * size.training_items * size.dimensions * (size.classes + 30)
        states = 2 * 4 * (2 * MEMORY + 6) * size.dimensions * size.classes
        return Cost(memory, passes * each_pass, SMALLER, states)

    def plan_fit(self, data: BlockData) -> Rounds[Deferred]:
        tuned = None
        for fitted, held_out in data.labels.inner_folds()[:1] if self.C == "auto" else ():
            classes = self._solvers(data)[0].classes
            tuned = yield from self._plan_tuning(data, classes, fitted, held_out)
        cost = data.call(_cost, self.C, _plan_spread(data), tuned)
        return (yield from self._plan_solving(data, np.arange(len(data.labels.folds)), cost, tuned))

    def plan_refit(
        self, data: BlockData, trained: Deferred, parts: list[IntArray]
    ) -> Rounds[Deferred]:
        rows, cost = np.sort(np.concatenate(parts)), data.call(_cost_of, trained)
        return (yield from self._plan_solving(data, rows, cost, None))

    def _solvers(self, data: BlockData) -> list["Lbfgs"]:
        classes, dimensions = data.labels.truth.shape[1], data.kernels[-1].columns.stop
        return [Lbfgs(some, self.steps) for some in class_groups(classes, dimensions, GROUP_BYTES)]

    def _plan_solving(
        self, data: BlockData, rows: IntArray, cost: Deferred, earlier: Deferred
    ) -> Rounds[Deferred]:
        solvers, spread = self._solvers(data), _plan_spread(data)
        starts = [data.call(solver.start, spread, cost, earlier) for solver in solvers]
        solved = yield from data.iterate(solvers, starts, rows, self._weights(data, rows))
        return data.call(_trained, solved)

    def _plan_tuning(
        self, data: BlockData, classes: range, fitted: IntArray, held_out: IntArray
    ) -> Rounds[Deferred]:
        """Try each C from the solution of the one before, and return the state of the best.

        Only one inner fold and one group of classes are used, since a try reads every signature
        many times.
        """
        solver, weights = Lbfgs(classes, -(-self.steps // 2)), self._weights(data, fitted)
        tried: list[Deferred] = []
        for factor in COSTS:
            cost = data.call(_scaled_cost, factor, spread := _plan_spread(data))
            start = data.call(solver.start, spread, cost, tried[-1] if tried else None)
            tried += yield from data.iterate([solver], [start], fitted, weights)
        return data.call(_best, tried, *hyperplanes.plan_held_out(data, held_out))

    def _weights(self, data: BlockData, rows: IntArray) -> FloatArray:
        return self.item_weights(data.labels.truth[rows]).astype(np.float32)


@dataclass(frozen=True)
class Lbfgs:
    """The `Solver` that minimizes |w|^2 / 2 + cost * loss (Nocedal and Wright, algorithm 7.5).

    It searches on centered signatures of variance 1, which leaves the minimum where it is and takes
    away the one direction of very high curvature. A step that gains too little is shortened.
    """

    classes: range
    usual_steps: int
    """The most steps, all of which it usually takes."""

    def start(self, spread: State, cost: float, earlier: State | None) -> State:
        """Start from an earlier solution if that is for the same classes, and else from zero."""
        mean, unit = spread["total"] / spread["count"], np.sqrt(_variance(spread)) or 1.0
        point = np.zeros((len(mean) + 1, len(self.classes)))
        if earlier and self.classes.start == 0:
            planes, biases = earlier["solution"][:-1], earlier["solution"][-1]
            point = np.vstack([planes * unit, (biases + mean @ planes) / BIAS_DAMPING])
        numbers = {"unit": unit, "cost": cost, "count": spread["count"], "passes": 0, "length": 0.0}
        state = {name: np.array(number) for name, number in numbers.items()}
        history = np.zeros((0, 2, *point.shape), np.float32)
        return _with_query(state | {"mean": mean, "point": point, "history": history}, point)

    def sums(
        self, signatures: FloatArray, truth: Truth, weights: FloatArray, query: FloatArray
    ) -> State:
        """Sum weight * max(0, 1 - y (w.x + b))^2 over items and classes, and its gradient."""
        members = dense(truth[:, self.classes.start : self.classes.stop])
        signs = np.where(members, np.float32(1), np.float32(-1))
        shortfalls = np.maximum(1 - signs * decisions(signatures, query), 0)
        slopes = -2 * weights[:, None] * signs * shortfalls
        loss = np.array(weights.astype(float) @ np.square(shortfalls).sum(axis=1))
        return {
            "loss": loss,
            "gradient": np.vstack([(slopes.T @ signatures).T, slopes.sum(axis=0)]),
        }

    def step(self, state: State, sums: State) -> State:
        value, gradient = _objective(state, sums)
        state = state | {"passes": state["passes"] + 1}
        settled, length = False, float(state["length"])
        slope = float(np.vdot(state["gradient"], state["direction"])) if length else 0.0
        if length and not value <= state["value"] + 1e-4 * length * slope:
            # Go to the lowest point of the parabola that fits, within bounds.
            lowest = -slope * length / (2 * (value - state["value"] - slope * length))
            state["length"] = np.array(length * np.clip(np.nan_to_num(lowest), 0.1, 0.5))
        else:
            if length:
                settled = float(state["value"]) - value <= 1e-6 * max(value, 1.0)
                pair = np.array([length * state["direction"], gradient - state["gradient"]])
                state["point"] = state["point"] + pair[0]
                if np.vdot(*pair) > 0:
                    recent = state["history"][1 - MEMORY :]
                    state["history"] = np.concatenate([recent, pair[None]], dtype=np.float32)
            direction = _direction(gradient, state["history"])
            state |= {"value": np.array(value), "gradient": gradient, "direction": direction}
            state["length"] = np.array(1.0)
        if settled or state["passes"] > self.usual_steps:
            return {"solution": _coefficients(state, state["point"]), "cost": state["cost"]}
        return _with_query(state, state["point"] + state["length"] * state["direction"])


def spread_sums(signatures: FloatArray, truth: Truth, weights: FloatArray) -> State:
    """Count the signatures, and sum them and their squared norms."""
    energy = np.einsum("ij,ij->i", signatures, signatures).sum(dtype=float)
    total = signatures.sum(axis=0, dtype=float)
    return {"count": np.array(len(signatures)), "total": total, "energy": np.array(energy)}


def _plan_spread(data: BlockData) -> Deferred:
    count, size = len(data.labels.folds), 8 * data.kernels[-1].columns.stop
    return data.sum(spread_sums, np.arange(count), np.ones(count, np.float32), size)


def _variance(spread: State) -> float:
    mean = spread["total"] / spread["count"]
    return max(float(spread["energy"] / spread["count"] - mean @ mean), 0.0)


def _scaled_cost(factor: float, spread: State) -> float:
    return factor / decade(_variance(spread))


def _cost(given: float | str, spread: State, tuned: State | None) -> float:
    """Return the given C, or the tuned one, or with no items to tune on the middle one."""
    if not isinstance(given, str):
        return given
    return float(tuned["cost"]) if tuned else _scaled_cost(COSTS[len(COSTS) // 2], spread)


def _cost_of(trained: Trained) -> float:
    return float(trained.attrs["values"]["C"])


def _best(tried: list[State], chunks: list[FloatArray], labels: Labels) -> State:
    return max(
        tried, key=lambda state: hyperplanes.held_out_score(state["solution"], chunks, labels)
    )


def _trained(groups: list[State]) -> Trained:
    plane = np.hstack([group["solution"] for group in groups])
    return Trained({"plane": plane}, {"values": {"C": float(groups[0]["cost"])}})


def _coefficients(state: State, point: FloatArray) -> FloatArray:
    """Turn a point of the search into float32 coefficients for the signatures as they are."""
    planes = point[:-1] / state["unit"]
    return np.vstack([planes, BIAS_DAMPING * point[-1] - state["mean"] @ planes], dtype=np.float32)


def _with_query(state: State, point: FloatArray) -> State:
    return state | {"query": _coefficients(state, point)}


def _objective(state: State, sums: State) -> tuple[float, FloatArray]:
    """Return the objective at the query, over cost * items, and its gradient for the search."""
    planes, cost = state["query"][:-1].astype(float), state["cost"]
    gradient = cost * sums["gradient"].astype(float)
    gradient[:-1] = (gradient[:-1] + planes - np.outer(state["mean"], gradient[-1])) / state["unit"]
    gradient[-1] *= BIAS_DAMPING
    value, total = cost * sums["loss"] + 0.5 * np.vdot(planes, planes), cost * state["count"]
    return float(value / total), gradient / total


def _direction(gradient: FloatArray, history: FloatArray) -> FloatArray:
    """Multiply minus the gradient by the inverse Hessian that (move, change) pairs suggest."""
    if not len(history):
        return -gradient / (np.linalg.norm(gradient) or 1.0)
    direction, factors = -gradient.astype(np.float32), list[float]()
    curvatures = [np.vdot(move, change) for move, change in history]
    for (move, change), curvature in zip(history[::-1], curvatures[::-1], strict=True):
        factors.insert(0, np.vdot(move, direction) / curvature)
        direction -= factors[0] * change
    direction *= curvatures[-1] / np.vdot(history[-1, 1], history[-1, 1])
    for (move, change), curvature, factor in zip(history, curvatures, factors, strict=True):
        direction += (factor - np.vdot(change, direction) / curvature) * move
    return direction
