"""Normalization of pooled values."""

from typing import Literal

import numpy as np
from numpy import float32

from softbow.core.arrays import FloatArray
from softbow.core.jit import jit

Norm = Literal["l2", "l1", "none"]
CHI2_MAP_FACTOR = 3


def raise_to(values: FloatArray, power: float) -> FloatArray:
    """sign(v) |v|^power."""
    # Given a plain 0.5, NumPy takes square roots, which is three times as fast.
    return values if power == 1 else np.copysign(np.abs(values) ** float(power), values)


def normalize_rows(rows: FloatArray, norm: Norm) -> None:
    """Scale each row to norm 1 in place. A row of zeros stays as it is."""
    if norm != "none":
        _normalize_rows(rows, norm == "l2")


@jit
def _normalize_rows(rows: FloatArray, euclidean: bool) -> None:
    # Sums are float64, so that values of any scale can be squared.
    for row in rows:
        mass = energy = 0.0
        for i in range(len(row)):
            mass += abs(np.float64(row[i]))
            energy += np.float64(row[i]) * row[i]
        if mass > 0:
            gain = 1 / (np.sqrt(energy) if euclidean else mass)
            for i in range(len(row)):
                row[i] *= gain


def chi2_map(rows: FloatArray) -> FloatArray:
    """Vedaldi and Zisserman's feature map for the additive chi-squared kernel."""
    from sklearn import config_context
    from sklearn.kernel_approximation import AdditiveChi2Sampler

    with config_context(transform_output="default"):
        return np.asarray(AdditiveChi2Sampler(sample_steps=2).transform(rows), float32)
