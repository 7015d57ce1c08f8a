"""Names for the array types that pass between modules."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
BoolArray = NDArray[np.bool_]
FloatArray = NDArray[np.floating[Any]]
IntArray = NDArray[np.integer[Any]]


def mirrored(square: FloatArray) -> FloatArray:
    """Make a symmetric matrix from the lower triangle of an (n, n) one."""
    return np.tril(square) + np.tril(square, -1).T


def ratio(part: Array, whole: Array, otherwise: float = 0.0) -> FloatArray:
    """Divide, and give `otherwise` wherever `whole` is 0."""
    out = np.full(np.broadcast_shapes(part.shape, whole.shape), otherwise)
    return np.divide(part, whole, out=out, where=whole != 0)
