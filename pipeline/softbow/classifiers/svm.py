"""The support vector machine, by sequential minimal optimization on a kernel matrix.

The problem and the choice of pairs are LIBSVM's (Fan, Chen and Lin, 2005). Having the whole matrix
lets every pass vectorize, and lets one C start from the solution of the last.
"""

from collections.abc import Iterator, Sequence
from typing import ClassVar, Literal

import numpy as np
from numpy import float32
from pydantic import Field, PositiveFloat

from softbow.classifiers.machines import KernelMachine, Solution
from softbow.core.arrays import BoolArray, FloatArray
from softbow.core.jit import inline, jit
from softbow.core.vector_math import larger, rank_of, use_widest_vectors, value_of

TOLERANCE = 1e-3
STEPS_PER_ITEM = 1000


class Svm(KernelMachine):
    """A support vector machine for each class against the rest."""

    kind: Literal["svm"] = "svm"
    C: PositiveFloat | Literal["auto"] = Field(
        "auto", description="The cost of a margin error. `auto` tunes it without the test items."
    )

    regularization_key: ClassVar[str] = "C"

    def candidates(self, spread: float) -> list[float]:
        return [cost / spread for cost in (1, 3, 10, 30, 100)]

    def solve(
        self, kernel: FloatArray, truth: BoolArray, regularizations: Sequence[float]
    ) -> Iterator[Solution]:
        kernel = np.require(kernel, float32, ["C", "W"])
        weights, members = self.item_weights(truth), np.ascontiguousarray(truth.T)
        dual, errors = np.zeros(members.shape), np.where(members, 1.0, -1.0)
        diagonal = kernel.diagonal().copy()
        matrix = kernel, diagonal, float32(1e-7 * diagonal.max() + 1e-30)
        for cost in regularizations:
            upper, lower = cost * weights * members, -cost * weights * ~members
            bias = [
                _optimize(*matrix, upper[row], lower[row], dual[row], errors[row], TOLERANCE)
                for row in range(len(members))
            ]
            yield Solution(dual.T.copy(), np.array(bias))


@inline
def _tagged(value: float, index: int) -> np.int64:
    """An integer that orders as `value` does and carries `index`, so that an argmax vectorizes."""
    return (np.int64(rank_of(float32(value))) << 32) + index


@jit
def _optimize(
    matrix: FloatArray,
    diagonal: FloatArray,
    least_curvature: float32,
    upper: FloatArray,
    lower: FloatArray,
    dual: FloatArray,
    errors: FloatArray,
    tolerance: float,
) -> float:
    """Improve signed `dual`, which sums to 0, and errors = y - matrix @ dual. Return the bias."""
    use_widest_vectors()
    count, nothing = len(dual), _tagged(-np.inf, 0)
    highest = lowest = float32(0)
    for _ in range(STEPS_PER_ITEM * count):
        rising = falling = nothing
        for t in range(count):
            rising = max(rising, _tagged(errors[t], t) if dual[t] < upper[t] else nothing)
            falling = max(falling, _tagged(-errors[t], t) if dual[t] > lower[t] else nothing)
        highest, lowest = value_of(np.int32(rising >> 32)), -value_of(np.int32(falling >> 32))
        if highest - lowest < tolerance:
            break
        i, best = rising & 0xFFFFFFFF, nothing
        for t in range(count):
            gap = float32(errors[i] - errors[t])
            curvature = larger(
                diagonal[i] + diagonal[t] - float32(2) * matrix[i, t], least_curvature
            )
            gain = _tagged(gap * abs(gap) / curvature, t)
            best = max(best, gain if dual[t] > lower[t] else nothing)
        j = best & 0xFFFFFFFF
        curvature = larger(diagonal[i] + diagonal[j] - float32(2) * matrix[i, j], least_curvature)
        room_up, room_down = upper[i] - dual[i], dual[j] - lower[j]
        step = min((errors[i] - errors[j]) / curvature, room_up, room_down)
        dual[i] = upper[i] if step == room_up else dual[i] + step
        dual[j] = lower[j] if step == room_down else dual[j] - step
        for t in range(count):
            errors[t] -= step * (np.float64(matrix[i, t]) - matrix[j, t])
    if highest == -np.inf or lowest == np.inf:  # The items are all on one side.
        return errors[0]
    return (np.float64(highest) + lowest) / 2
