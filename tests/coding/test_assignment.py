import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from softbow.api.functions import soft_assign
from softbow.codebooks.codebook import Codebook, Query
from softbow.coding import Hard, MixtureMembership, Soft
from softbow.core.errors import InputError
from tests import reference


def dense(codes):
    return codes if isinstance(codes, np.ndarray) else codes.toarray()


def encode(coding, values, state):
    return dense(coding.encode(Query(Codebook(state), values)).matrix(len(state["words"])))


@pytest.mark.parametrize("neighbors", [1, 2, 5, 43, 100, None])
@pytest.mark.parametrize("beta", [0, 10, 60])
def test_soft_assignment_equals_the_equation(values, words, beta, neighbors):
    codes = dense(soft_assign(values, words, beta, neighbors))
    assert_allclose(codes, reference.soft_assignment(values, words, beta, neighbors), atol=1e-5)


def test_defaults_are_lius_and_sigma_is_another_way_to_say_beta(values, words):
    expected = reference.soft_assignment(values, words, beta=10, neighbors=5)
    for codes in (soft_assign(values, words), soft_assign(values, words, sigma=0.05**0.5)):
        assert (codes.format, codes.dtype, codes.nnz) == ("csr", np.float32, 5 * len(values))
        assert_allclose(codes.toarray(), expected, atol=1e-5)


@pytest.mark.parametrize("neighbors", [5, None])
@pytest.mark.parametrize("scale", [1e-20, 1, 512, 1e20])
@pytest.mark.parametrize("sigma", [1e-200, 1e-6, 0.2, 1e6, 1e200])
def test_any_sigma_and_scale_give_the_equations_codes(values, words, sigma, scale, neighbors):
    codes = dense(soft_assign(values * scale, words * scale, sigma=sigma, neighbors=neighbors))
    beta = 0.5 / np.clip(sigma / scale, 1e-20, 1e20) ** 2
    assert_allclose(codes, reference.soft_assignment(values, words, beta, neighbors), atol=1e-5)


@pytest.mark.parametrize("neighbors", [5, None])
def test_common_offset_costs_no_precision(values, words, neighbors):
    values, words = values + 1000, words + 1000
    codes = dense(soft_assign(values, words, neighbors=neighbors))
    assert_allclose(codes, reference.soft_assignment(values, words, 10, neighbors), atol=1e-5)


@pytest.mark.parametrize("neighbors", [5, None])
def test_rows_sum_to_1_for_far_descriptors_and_equal_words(values, words, neighbors):
    values[0], values[1] = 3e38, -1e12
    for codebook in (words, np.ones_like(words), words[:1]):
        assert_allclose(soft_assign(values, codebook, neighbors=neighbors).sum(axis=1), 1, 1e-5)


@pytest.mark.parametrize("neighbors", [5, None])
@pytest.mark.parametrize("count", [0, 1, 3000])
def test_any_number_of_descriptors_in_any_type_and_layout(rng, count, neighbors):
    values = np.asfortranarray(rng.integers(0, 256, (count, 12), np.uint8))
    words = rng.integers(0, 256, (20, 12)) + rng.random((20, 12))
    expected = reference.soft_assignment(np.vstack([values, words]), words, 1e-4, neighbors)
    codes = soft_assign(values, words.tolist(), 1e-4, neighbors)
    assert_allclose(dense(codes), expected[:count], atol=1e-5)


def test_hard_assignment_is_one_at_the_nearest_word(values, words):
    expected = np.eye(len(words))[reference.nearest(values, words, 1)[:, 0]]
    assert_array_equal(encode(Hard(), values, {"words": words}), expected)


@pytest.mark.parametrize(
    ("given", "sigma"), [({}, 6), ({"sigma": "codebook"}, 10), ({"sigma": 1}, 2), ({"beta": 2}, 1)]
)
def test_sigma_scale_multiplies_sigma_however_it_is_given(given, sigma):
    coding = Soft(sigma_scale=2, **given).resolved(best_sigma=3.0, codebook_sigma=5.0)
    assert coding.sigma_in_use() == sigma


@pytest.mark.parametrize("columns", [1, 12])
@pytest.mark.parametrize("floor", [0, 0.3])
def test_mixture_memberships_equal_the_equation(rng, values, words, columns, floor):
    variances = rng.uniform(0.15, 0.4, (len(words), columns)) ** 2
    priors = rng.dirichlet(np.ones(len(words)))
    state = {"words": words, "variances": variances, "priors": priors}
    expected = reference.memberships(values, words, np.maximum(variances, floor**2), priors)
    assert_allclose(
        encode(MixtureMembership(sigma_floor=floor), values, state), expected, atol=1e-5
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"beta": 1, "sigma": 1}, "beta: both sigma and beta"),
        ({"beta": -1}, "beta: .*greater than or equal to 0"),
        ({"beta": np.nan}, "beta: .*finite"),
        ({"sigma": 0}, "sigma: .*greater than 0"),
        ({"sigma": "auto"}, "sigma: .*optimal_sigma"),
        ({"neighbors": 0}, "neighbors: .*from 1"),
        ({"neighbors": 2.5}, "neighbors: .*whole number"),
        ({"values": np.ones(12)}, r"values: .*shaped \(12,\)"),
        ({"values": [[1], [1, 2]]}, "values: rows differ"),
        ({"values": np.ones((3, 11))}, "values have 11 dimensions, but words have 12"),
        ({"values": np.full((3, 12), np.nan)}, "values: .*NaN"),
        ({"values": np.full((3, 12), 1e300)}, "values: .*float32"),
        ({"words": np.full((3, 12), np.inf)}, "words: .*infinite"),
        ({"words": np.ones((0, 12))}, "words: .*empty"),
    ],
)
def test_bad_argument_is_named(values, words, arguments, message):
    with pytest.raises(InputError, match=message):
        soft_assign(**{"values": values, "words": words} | arguments)
