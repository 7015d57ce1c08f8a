import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import binom

from softbow.classifiers import Kda
from softbow.classifiers.data import Labels
from softbow.classifiers.offsets import (
    HeldOut,
    allowed_misses,
    balancing_offsets,
    items_needed,
    recall_offsets,
)
from softbow.classifiers.self_training import self_train


def blobs(rng, sizes, distance=3.0):
    """Classes in many more dimensions than there are items, as signatures are."""
    classes = np.repeat(np.arange(len(sizes)), sizes)
    return np.float32(
        distance * np.eye(200)[classes] + rng.normal(size=(len(classes), 200))
    ), classes


def labels_of(classes, **more):
    truth = np.eye(classes.max() + 1, dtype=bool)[classes]
    return Labels(truth, np.arange(len(classes)) % 4, False, classes="abcdefgh", **more)


def recalls(rng, kda, sizes, unlabelled=(), distance=3.0):
    rows, classes = blobs(rng, sizes, distance)
    rows = np.vstack([rows, blobs(rng, unlabelled, distance)[0]]) if unlabelled else rows
    dual, bias = kda.fit_kernels([rows @ rows.T], labels_of(classes)).solution
    new, truth = blobs(rng, [300] * len(sizes), distance)
    return np.bincount(truth, (new @ rows.T @ dual + bias).argmax(axis=1) == truth) / 300


@pytest.mark.parametrize(
    ("sizes", "gain"), [([150, 8], 0.08), ([60, 60, 5], 0.08), ([80, 40, 20, 10, 5, 1], 0.04)]
)
def test_balanced_decisions_find_rare_classes(sizes, gain):
    plain, balanced = (
        np.mean([recalls(np.random.default_rng(n), kda, sizes) for n in range(5)])
        for kda in (Kda(ridge=20), Kda(ridge=20, class_weight="balanced"))
    )
    assert balanced > plain + gain


@pytest.mark.parametrize("others", [5, 20])
def test_of_two_classes_one_with_a_single_item_neither_takes_all_nor_gets_none(others):
    kda = Kda(ridge=20, class_weight="balanced")
    draws = [recalls(np.random.default_rng(n), kda, [others, 1], distance=6) for n in range(10)]
    assert np.mean(draws, axis=0).min() > 0.65


def test_the_threshold_of_two_classes_lies_midway_and_even_classes_keep_theirs(rng):
    classes = np.repeat([0, 1], [100, 5])
    values = rng.normal(np.where(classes, -0.2, -0.9), 0.1)
    held_out = HeldOut.of(np.c_[-values, values], labels_of(classes), np.arange(105))
    midpoint = (values[:100].mean() + values[100:].mean()) / 2
    assert_allclose(balancing_offsets(held_out), [midpoint, -midpoint], rtol=0.02)
    even = HeldOut.of(rng.normal(size=(30, 3)), labels_of(np.arange(30) % 3), np.arange(30))
    assert_allclose(balancing_offsets(even), 0, atol=1e-12)


def test_leaving_groups_out_in_closed_form_equals_fitting_without_each(rng):
    (rows, classes), groups, kda = blobs(rng, [12, 8]), rng.integers(0, 4, 20), Kda()
    kernel, truth = rows @ rows.T, labels_of(classes).truth
    decisions = kda.left_out(kernel, truth, 5, groups)
    for item, group in enumerate(groups):
        rest = groups != group if group else np.arange(20) != item
        [(dual, bias)] = kda.solve(kernel[rest][:, rest], truth[rest], [5])
        assert_allclose(decisions[item], kernel[item, rest] @ dual + bias, atol=1e-4)


@pytest.mark.parametrize("share", [0.5, 0.9, 0.95, 0.99])
def test_the_allowed_misses_are_those_of_a_tolerance_bound(share):
    needed = items_needed(share)
    assert (allowed_misses(needed - 1, share), allowed_misses(needed, share)) == (-1, 0)
    misses = allowed_misses(500, share)
    assert binom.cdf(misses, 500, 1 - share) <= 0.1 < binom.cdf(misses + 1, 500, 1 - share)


def test_a_recall_is_reached_in_nine_draws_of_ten_and_not_by_catching_everything(rng):
    from scipy.stats import norm

    classes, reached = np.repeat([0, 1], [400, 40]), []
    for _ in range(300):
        decisions = np.c_[np.zeros(440), rng.normal(2.0 * classes - 2)]
        held_out = HeldOut.of(decisions, labels_of(classes), np.arange(440))
        reached.append(norm.cdf(recall_offsets(held_out, {1: 0.9})[1]))
    assert np.mean(np.array(reached) >= 0.9) > 0.87
    assert np.mean(reached) < 0.965


def test_self_training_helps_where_classes_are_clusters():
    plain, helped = (
        np.mean(
            [recalls(np.random.default_rng(n), Kda(ridge=20), [4] * 3, pool, 5) for n in range(5)]
        )
        for pool in ((), [80] * 3)
    )
    assert helped > plain + 0.02


def test_self_training_limits_a_large_class_and_stops_at_chance(rng):
    classes, calls = np.arange(12) % 2, []
    guessed = np.eye(2)[np.repeat([0, 1], [1000, 10])] * rng.random((1010, 1))

    def refit(rows, guesses, weights):
        calls.append(np.bincount(guesses, weights))
        return guessed

    right, wrong = (
        HeldOut.of(np.eye(2)[c], labels_of(classes), range(12)) for c in (classes, 1 - classes)
    )
    assert (self_train(guessed, wrong, refit), calls) == (0, [])
    assert self_train(guessed, right, refit) == 808
    assert calls[-1][0] < 0.5
    assert calls[-1][0] < 1.1 * calls[-1][1]
