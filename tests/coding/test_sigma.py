import numpy as np
import pytest
from numpy.testing import assert_allclose

from softbow.api.functions import optimal_sigma
from softbow.codebooks.codebook import Codebook
from softbow.coding.sigma import sigma_curve
from softbow.core.errors import InputError
from tests import reference


@pytest.mark.parametrize("neighbors", [3, 5, None])
def test_search_finds_the_minimum_of_a_dense_scan(values, words, neighbors):
    sigmas = np.geomspace(0.1, 1, 150)
    errors = [reference.reconstruction_error(values, words, s, neighbors) for s in sigmas]
    assert 0 < np.argmin(errors) < len(sigmas) - 1
    assert_allclose(optimal_sigma(values, words, neighbors), sigmas[np.argmin(errors)], rtol=0.015)


@pytest.mark.parametrize("neighbors", [5, None])
def test_curve_holds_the_error_of_eq_6(values, words, neighbors):
    curve = sigma_curve(values, Codebook({"words": words}), neighbors or "all")
    expected = [reference.reconstruction_error(values, words, s, neighbors) for s in curve.sigmas]
    assert_allclose(curve.errors, expected, rtol=1e-4)
    at_best = reference.reconstruction_error(values, words, curve.best, neighbors)
    assert_allclose(curve.least, at_best, rtol=1e-4)


@pytest.mark.parametrize("scale", [1e-15, 255, 1e15])
def test_sigma_scales_with_the_descriptors(values, words, scale):
    found = optimal_sigma(values * scale, words * scale)
    assert_allclose(found, scale * optimal_sigma(values, words), rtol=0.01)


def test_descriptors_that_are_words_get_a_sigma_that_reconstructs_them(words):
    assert reference.reconstruction_error(words, words, optimal_sigma(words, words)) < 1e-9


def test_equal_words_give_a_usable_sigma(values, words):
    assert 0 < optimal_sigma(values, np.ones_like(words)) < np.inf


def test_search_with_nothing_to_choose_is_refused(values, words):
    with pytest.raises(InputError, match="neighbors: one word"):
        optimal_sigma(values, words, neighbors=1)
    with pytest.raises(InputError, match="values: there are no descriptors"):
        optimal_sigma(values[:0], words)
