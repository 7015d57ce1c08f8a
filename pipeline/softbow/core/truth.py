"""Which classes each item has, as a boolean (items, classes) matrix.

A dataset's matrix is sparse, so it takes a few bytes an item however many classes there are. A
task may make its own rows dense. The functions here take either form.
"""

from typing import Any

import numpy as np

from softbow.core.arrays import BoolArray, FloatArray, IntArray

Truth = Any
"""A boolean `scipy.sparse.csr_array` or NumPy array."""


def sparse_truth(counts: IntArray, columns: IntArray, classes: int) -> Truth:
    """Make the matrix from each item's number of classes, and all items' columns in order."""
    from scipy.sparse import csr_array

    starts = np.concatenate([[0], np.cumsum(counts)]).astype(np.int32)
    parts = np.ones(len(columns), bool), columns.astype(np.int32), starts
    return csr_array(parts, shape=(len(counts), classes))


def dense(truth: Truth) -> BoolArray:
    return truth if isinstance(truth, np.ndarray) else truth.toarray()


def class_sizes(truth: Truth) -> IntArray:
    """Count the items of each class, (classes,)."""
    return np.bincount(truth.nonzero()[1], minlength=truth.shape[1])


def unit_counts(truth: Truth, units: IntArray) -> IntArray:
    """Count the distinct values of (items,) `units` among the items of each class, (classes,)."""
    (rows, columns), classes = truth.nonzero(), truth.shape[1]
    pairs = np.unique(np.unique(units, return_inverse=True)[1][rows] * classes + columns)
    return np.bincount(pairs % classes, minlength=classes)


def first_classes(truth: Truth) -> IntArray:
    """Give each item its first class, or 0 if it has none, (items,)."""
    (rows, columns), classes = truth.nonzero(), np.zeros(truth.shape[0], np.intp)
    is_first = np.diff(rows, prepend=-1) > 0
    classes[rows[is_first]] = columns[is_first]
    return classes


def has_class(truth: Truth, classes: IntArray) -> BoolArray:
    """Tell whether each item has the class that (items,) `classes` names for it."""
    (rows, columns), has = truth.nonzero(), np.zeros(len(classes), bool)
    has[rows[columns == classes[rows]]] = True
    return has


def balancing_weights(truth: Truth) -> FloatArray:
    """Give each item one over the size of its rarest class, or 0 if it has none, (items,)."""
    (rows, columns), weights = truth.nonzero(), np.zeros(truth.shape[0])
    np.maximum.at(weights, rows, 1 / class_sizes(truth)[columns])
    return weights
