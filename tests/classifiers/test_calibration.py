import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, softmax

from softbow.classifiers.calibration import Calibration, calibrate


@pytest.mark.parametrize("scale", [0.01, 3, 400])
def test_the_temperature_that_made_the_labels_is_found(scale, rng):
    decisions = rng.normal(size=(4000, 5)) * 2 / scale
    truth = rng.multinomial(1, softmax(scale * decisions, axis=1)).astype(bool)
    found = calibrate(decisions, truth, multilabel=False)
    assert found.scale == pytest.approx(scale, rel=0.06)
    assert_allclose(found.probabilities(decisions), softmax(found.scale * decisions, axis=1))


def test_several_labels_get_the_sigmoid_that_made_them(rng):
    decisions = rng.normal(size=(3000, 4))
    truth = rng.random(decisions.shape) < expit(3 * decisions - 1)
    found = calibrate(decisions, truth, multilabel=True)
    assert_allclose([found.scale, found.shift], [3, -1], atol=0.15)


def test_a_few_right_answers_do_not_lead_to_certainty():
    truth = np.eye(2, dtype=bool)[[0, 1] * 4]
    found = calibrate(truth * 1.0, truth, multilabel=False)
    assert found.probabilities(truth * 1.0).max() == pytest.approx(9 / 10, abs=0.005)


def test_flags_are_of_a_low_probability_a_moved_label_or_a_released_models_bound():
    decisions = np.array([[5, 0, 0], [5, 0, 0], [4, 4, 0], [-3, -9, -9.0]])
    flags = Calibration(False, 1, 0, least_familiar=1).flags(decisions, np.array([0, 1, 0, 0]))
    assert flags.tolist() == ["", "uncertain", "uncertain", "unfamiliar"]


@pytest.mark.parametrize("multilabel", [False, True])
def test_no_new_item_is_surer_than_the_held_out_ones_can_vouch_for(multilabel):
    truth = np.eye(3, dtype=bool)[[0, 1, 2] * 2]
    probabilities = calibrate(truth * 0.1, truth, multilabel=multilabel).probabilities(
        np.array([[9, 0.0, -9]])
    )
    assert probabilities[0, 0] == pytest.approx(7 / 8)
    assert multilabel or probabilities.sum() == pytest.approx(1)
