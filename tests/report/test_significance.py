from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from softbow.classifiers.metrics import Predictions
from softbow.core.items import Split
from softbow.report.outcome import SplitOutcome
from softbow.report.scores import per_split, rank
from softbow.report.significance import compare, difference, holm, sign_test
from tests.report.synthetic import make_arm, make_dataset, make_outcome, make_sweep, scored


def nearest_mean_arm(dataset, name, rng, signal=0.3):
    """Really learn, from features of its own. Arms of one `signal` are equally good."""
    features = rng.normal(size=(len(dataset.items), 10)) + signal * dataset.truth[:, :1]
    splits = []
    for split in dataset.splits:
        known, truth = dataset.truth[split.train], dataset.truth[split.test]
        means = known.T @ features[split.train] / known.sum(axis=0)[:, None]
        decisions = features[split.test] @ means.T - np.square(means).sum(axis=1) / 2
        right = np.mean(decisions.argmax(axis=1) == truth.argmax(axis=1))
        predictions = Predictions.of(truth, decisions)
        splits.append(SplitOutcome(None, {"balanced_accuracy": right}, None, predictions))
    return replace(
        make_arm(replace(dataset, splits=[]), {"method": name}), dataset=dataset, splits=splits
    )


@pytest.mark.parametrize("splits", [1, 10])
def test_about_one_in_twenty_pairs_of_equal_arms_is_called_different(rng, splits):
    dataset = make_dataset(("a", "b"), size=60, splits=splits)
    pairs = [[nearest_mean_arm(dataset, name, rng, 0.6) for name in "xy"] for _ in range(400)]
    assert np.mean([difference(*pair, "balanced_accuracy").p < 0.05 for pair in pairs]) < 0.075
    if splits > 1:
        naive = [stats.ttest_rel(*(per_split(a, "balanced_accuracy") for a in p)) for p in pairs]
        assert np.mean([test.pvalue < 0.05 for test in naive]) > 0.25


@pytest.mark.parametrize("splits", [1, 10])
def test_a_better_arm_is_called_different(rng, splits):
    dataset = make_dataset(("a", "b"), size=60, splits=splits)
    good, poor = (nearest_mean_arm(dataset, "x", rng, signal) for signal in (1.2, 0.1))
    found = difference(good, poor, "balanced_accuracy")
    assert found.p < 0.01
    assert 0 < found.low < found.difference < found.high


def test_several_splits_get_the_corrected_resampled_t_test():
    one, other = make_sweep({"method": ["a", "b"]}, make_dataset(size=20, splits=6)).arms
    gains = per_split(one, "accuracy") - per_split(other, "accuracy")
    t = gains.mean() / np.sqrt((1 / 6 + 30 / 30) * gains.var(ddof=1))
    assert difference(one, other, "accuracy").p == pytest.approx(2 * stats.t.sf(abs(t), 5))


def test_holm_multiplies_the_smallest_most_and_keeps_the_order():
    assert_allclose(holm(np.array([0.04, 0.01, 0.03, 0.6])), [0.09, 0.04, 0.09, 0.6])


@pytest.mark.parametrize(("baseline", "expected"), [(None, "c"), ("a", "a")])
def test_the_baseline_is_the_named_arm_or_else_the_best(baseline, expected):
    [found] = compare(rank(make_sweep({"method": ["a", "b", "c"]})), baseline)
    assert [one.baseline for one in found.differences] == [expected] * 2


def test_arms_on_other_splits_are_not_compared():
    arms = [make_arm(make_dataset(name=f"set{n}", size=n), {"set": str(n)}) for n in (8, 10)]
    assert compare(rank(make_outcome(arms)), None) == []


def learning_curve_point(per_class, signal, pairs, seed=0):
    """The p-values of pairs of arms, each on a new dataset of 60 items a class, or of 200."""
    rng, size = np.random.default_rng(seed), 60 if per_class < 60 else 200
    dataset = make_dataset(("a", "b"), size=size, splits=0)
    for _ in range(10):
        train = np.concatenate([rng.permutation(size) < per_class for _ in "ab"])
        dataset.splits.append(Split(np.flatnonzero(train), np.arange(0), np.flatnonzero(~train)))
    arms = ([nearest_mean_arm(dataset, "x", rng, s) for s in (signal, 0.6)] for _ in range(pairs))
    return np.array([difference(*pair, "balanced_accuracy").p for pair in arms])


@pytest.mark.parametrize("per_class", [3, 10, 30, 100])
def test_the_test_keeps_its_level_and_has_power_along_a_learning_curve(per_class):
    assert np.mean(learning_curve_point(per_class, 0.6, 200) < 0.05) < 0.075
    assert np.mean(learning_curve_point(per_class, 1.6, 40) < 0.05) > 0.8


@pytest.mark.parametrize(("wins", "losses"), [(4, 0), (5, 1), (12, 3), (0, 0)])
def test_one_split_gets_mcnemars_exact_test_and_an_interval_that_agrees(wins, losses):
    dataset = make_dataset(("a", "b"), size=40, splits=1)
    test, arms = dataset.splits[0].test, []
    for wrong in slice(wins, wins + losses), slice(wins):
        decisions = dataset.truth[test] * 1.0
        decisions[wrong] *= -1
        arms.append(replace(make_arm(dataset), splits=[scored(dataset, test, decisions)]))
    found = difference(*arms, "balanced_accuracy")
    assert found.p == pytest.approx(stats.binomtest(wins, wins + losses).pvalue if wins else 1)
    assert (found.low > 0) == (found.p < 0.05)


def test_the_sign_test_equals_trying_every_sign(rng):
    gains = rng.choice([0, 0.1, -0.1, 0.25, 0.4], 10)
    sums = np.array([*product([-1, 1], repeat=10)]) @ gains
    assert sign_test(gains) == pytest.approx(np.mean(np.abs(sums) >= abs(gains.sum()) - 1e-9))
