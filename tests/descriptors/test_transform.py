import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.decomposition import PCA

from softbow.descriptors.transform import Transform
from tests.reference import learn


def test_root_is_the_square_root_of_the_l1_unit_vector_and_keeps_the_fade(rng):
    stored = rng.integers(0, 256, (20, 128)).astype(np.uint8)
    stored[:5] //= 20
    values = stored / 512
    norms = np.linalg.norm(values, axis=1, keepdims=True)
    expected = np.sqrt(values / values.sum(axis=1, keepdims=True)) * norms
    assert_allclose(Transform(root=True).apply(stored, 1 / 512, None, None), expected, rtol=1e-5)


def test_root_keeps_signs_and_zeros_and_leaves_its_input_alone():
    values = np.array([[0, 0], [-3, 4]], np.float32)
    rooted = Transform(root=True).apply(values, 1, None, None)
    assert_allclose(rooted, [[0, 0], [-5 * (3 / 7) ** 0.5, 5 * (4 / 7) ** 0.5]], rtol=1e-6)
    assert values[1, 1] == 4


@pytest.mark.parametrize("whiten", [False, True])
def test_pca_over_shards_equals_scikit_learn(rng, whiten):
    values = (rng.normal(size=(3000, 12)) @ rng.normal(size=(12, 12)) + 100).astype(np.float32)
    transform = Transform(pca=5, whiten=whiten)
    state = learn(transform.projection(), np.split(values, [100, 100, 1700]), seed=0)
    expected = PCA(5, whiten=whiten, svd_solver="full").fit_transform(values.astype(float))
    assert_allclose(transform.apply(values, 1, None, state), expected, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("constant", [slice(1), slice(None)])
def test_whitening_does_not_blow_up_constant_dimensions(rng, constant):
    values = rng.normal(size=(200, 4)).astype(np.float32)
    values[:, constant] = 0.7
    transform = Transform(whiten=True)
    white = transform.apply(values, 1, None, learn(transform.projection(), [values], seed=0))
    assert_allclose(white[:, -1], 0, atol=1e-3)


def test_centered_weighted_positions_are_appended_before_scaling():
    transform = Transform(xy=0.5, scale=10)
    out = transform.apply(np.float16([[1, 2]]), 1, np.float32([[0, 0.75]]), None)
    assert_array_equal(out, [[10, 20, -2.5, 1.25]])
    assert (out.dtype, transform.dimensions(2)) == (np.float32, 4)
