import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics.pairwise import additive_chi2_kernel, chi2_kernel

from softbow.classifiers.kernels import KERNELS
from softbow.classifiers.sparse_products import SparseRows, sparse_dot_products

SUMS = {
    "linear": lambda left, right: left @ right.T,
    "chi2": lambda left, right: -additive_chi2_kernel(left, right),
    "intersection": lambda left, right: np.minimum(left[:, None], right).sum(axis=2),
}


def histograms(rng, count, width):
    rows = rng.random((count, width)) * (rng.random((count, width)) < 0.5)
    rows[0] = 0
    return rows


def sparse(rows):
    masks, counts = np.packbits(rows != 0, 1, "little"), np.count_nonzero(rows, axis=1)
    return SparseRows(masks, rows[rows != 0].astype(np.float32), counts.cumsum() - counts)


@pytest.mark.parametrize("name", KERNELS)
@pytest.mark.parametrize("width", [1, 37, 2500])
def test_sums_equal_the_formula(rng, name, width):
    left, right = histograms(rng, 41, width), histograms(rng, 35, width)
    same, other = left.astype(np.float32), right.astype(np.float32)
    assert_allclose(KERNELS[name].sums(same, other), SUMS[name](left, right), 1e-5, 1e-6)
    assert_allclose(KERNELS[name].sums(same, same), SUMS[name](left, left), 1e-5, 1e-6)


@pytest.mark.parametrize("scale", [1e-12, 1, 1e12])
def test_chi2_width_is_the_mean_distance_between_different_items(rng, scale):
    rows, kernel = histograms(rng, 20, 50), KERNELS["chi2"]
    mean = SUMS["chi2"](rows, rows)[~np.eye(20, dtype=bool)].mean()
    sums = kernel.sums(rows * scale, rows * scale)
    assert_allclose(
        kernel.finish(sums, kernel.width(sums)), chi2_kernel(rows, gamma=1 / mean), 1e-5
    )


def test_chi2_of_equal_items_is_1():
    rows, kernel = np.ones((3, 5), np.float32), KERNELS["chi2"]
    sums = kernel.sums(rows, rows)
    assert_allclose(kernel.finish(sums, kernel.width(sums)), 1)


@pytest.mark.parametrize(
    ("rows", "others", "width"), [(1, 1, 1), (300, 257, 128), (41, 130, 1000), (260, 17, 129)]
)
def test_skipping_zeros_gives_the_same_dot_products(rng, rows, others, width):
    left, right = (rng.normal(size=(count, width)) for count in (rows, others))
    left *= rng.random(left.shape) < rng.random((rows, 1)) ** 3
    right *= rng.random(right.shape) < rng.random((others, 1))
    same = sparse(left)
    assert_allclose(sparse_dot_products(same, sparse(right)), left @ right.T, 1e-5, 1e-4)
    square = sparse_dot_products(same, same)
    assert_allclose(square, left @ left.T, 1e-5, 1e-4)
    assert (square == square.T).all()
