import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import LinearConstraint, minimize

from softbow.codebooks.codebook import Codebook, Query
from softbow.coding import LocalityConstrained, Sparse
from tests import reference


def encode(method, values, words, **keys):
    codes = method(**keys).encode(Query(Codebook({"words": words}), values)).matrix(len(words))
    return codes if isinstance(codes, np.ndarray) else codes.toarray()


def constrained_fit(value, words, penalties):
    """argmin |x - B u|^2 + sum penalties u^2, subject to sum u = 1."""

    def cost(code):
        residual = code @ words - value
        return residual @ residual + penalties @ code**2, 2 * (words @ residual + penalties * code)

    ones = np.ones(len(words))
    options = {"constraints": LinearConstraint(ones, 1, 1), "options": {"maxiter": 1000}}
    return minimize(cost, ones / len(ones), jac=True, method="SLSQP", tol=1e-15, **options).x


@pytest.mark.parametrize("k", [1, 2, 5, 9])
def test_nearest_llc_equals_a_general_constrained_solver(values, words, k):
    codes = encode(LocalityConstrained, values[:8], words, neighbors=k)
    for value, code, near in zip(values, codes, reference.nearest(values, words, k), strict=False):
        ridge = 1e-4 * ((words[near] - value) ** 2).sum()
        expected = np.zeros(len(words))
        expected[near] = constrained_fit(value, words[near], np.full(k, ridge))
        assert_allclose(code, expected, atol=1e-4)


@pytest.mark.parametrize(("penalty", "sigma"), [(1e-4, 0.3), (0.1, 1)])
def test_full_llc_equals_a_general_constrained_solver(values, words, penalty, sigma):
    keys = {"neighbors": "all", "lambda": penalty, "sigma": sigma}
    codes = encode(LocalityConstrained, values[:4], words, **keys)
    for value, code in zip(values, codes, strict=False):
        locality = np.exp(np.linalg.norm(words - value, axis=1) / sigma)
        assert_allclose(code, constrained_fit(value, words, penalty * locality**2), atol=1e-4)


@pytest.mark.parametrize("neighbors", [5, 20, "all"])
@pytest.mark.parametrize("scale", [1, 512])
def test_llc_of_a_word_is_that_word(words, neighbors, scale):
    codes = encode(LocalityConstrained, words * scale, words * scale, neighbors=neighbors)
    assert_allclose(codes.sum(axis=1), 1, atol=1e-5)
    assert_allclose(codes @ words, words, atol=0.01)


@pytest.mark.parametrize("neighbors", [5, "all"])
def test_llc_sums_to_1_for_equal_words_and_far_descriptors(values, words, neighbors):
    values[0], values[1] = 1, 1e6
    for codebook in (words, np.ones_like(words)):
        codes = encode(LocalityConstrained, values[:9], codebook, neighbors=neighbors)
        assert_allclose(codes.sum(axis=1), 1, atol=1e-4)


@pytest.mark.parametrize("local", [False, True])
@pytest.mark.parametrize("penalty", [0.003, 0.05, 0.3, 5])
@pytest.mark.parametrize("scale", [1, 512])
def test_sparse_codes_meet_the_optimality_conditions(values, words, penalty, local, scale):
    words[1], words[2], values[0], values[1] = words[0], 0, 0, words[5]
    keys = {"lambda": penalty * (1 if local else scale**2), "local": local}
    codes = encode(Sparse, values * scale, words * scale, **keys).astype(float)
    limits = penalty * (reference.squared_distances(values, words) if local else 1)
    slopes = 2 * (values - codes @ words) @ words.T
    assert (np.abs(slopes) <= limits + 1e-4).all()
    assert_allclose(slopes[codes != 0], (limits * np.sign(codes))[codes != 0], atol=1e-4)
