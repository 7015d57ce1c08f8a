"""Kernel discriminant analysis by spectral regression (Cai, He and Han, 2007)."""

from collections.abc import Iterator, Sequence
from typing import ClassVar, Literal

import numpy as np
from pydantic import Field, PositiveFloat

from softbow.classifiers.machines import KernelMachine, Solution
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

    regularization_key: ClassVar[str] = "ridge"

    def candidates(self, spread: float) -> list[float]:
        return [ridge * spread for ridge in (1, 0.3, 0.1, 0.03, 0.01)]

    def solve(
        self, kernel: FloatArray, truth: BoolArray, regularizations: Sequence[float]
    ) -> Iterator[Solution]:
        from scipy.linalg import cho_factor, cho_solve

        targets = np.column_stack([np.where(truth, 1.0, -1.0), np.ones(len(truth))])
        # A float32 kernel is positive definite only to within its rounding.
        rounding = 1e-6 * np.sqrt(len(kernel)) * float(kernel.diagonal().max())
        for ridge in regularizations:
            system = kernel.astype(np.float64)
            system.flat[:: len(system) + 1] += np.maximum(
                ridge / self.item_weights(truth), rounding
            )
            # One factorization serves every class, and the column of ones that gives the biases.
            solved = cho_solve(cho_factor(system.T, overwrite_a=True, check_finite=False), targets)
            bias = solved[:, :-1].sum(axis=0) / solved[:, -1].sum()
            yield Solution(solved[:, :-1] - solved[:, -1:] * bias, bias)
