import numpy as np
import pytest

from softbow.core.items import Split
from softbow.report.headline import headline
from tests.report.synthetic import make_arm, make_dataset, make_outcome, scored


@pytest.mark.parametrize("group_size", [1, 10])
def test_the_interval_holds_the_true_score_though_groups_are_right_or_wrong_together(
    group_size, rng
):
    dataset = make_dataset(["a", "b"], size=100)
    arm, everything = make_arm(dataset), np.arange(200)
    dataset.splits = [Split(everything[:0], everything[:0], everything)]
    dataset.groups = 1 + everything // group_size
    found = []
    for _ in range(300):
        right = rng.random(200) < np.repeat(rng.beta(1.5, 0.5, 200 // group_size), group_size)
        decisions = (dataset.truth == right[:, None]).astype(float)
        arm.splits = [scored(dataset, everything, decisions)]
        found.append(headline(arm, "accuracy"))
    assert 0.92 < np.mean([one.low < 0.75 < one.high for one in found]) < 0.99
    assert found[0].chance == 0.5


def test_a_perfect_map_has_an_interval(rng):
    dataset = make_dataset(["a", "b"], size=20)
    arm, everything = make_arm(dataset), np.arange(40)
    dataset.splits = [Split(everything[:0], everything[:0], everything)]
    # Each split may rank perfectly, though the decisions of all of them together do not.
    decisions = dataset.truth + rng.normal(size=(40, 2))
    arm.splits = [scored(dataset, everything, decisions, map=1.0)]
    make_outcome([arm], metric="map")
    assert headline(arm, "map")[2:4] == pytest.approx((40 / (40 + 1.96**2), 1))


def test_chance_counts_only_the_classes_that_are_scored():
    dataset = make_dataset(["a", "b", "c", "d"], size=5)
    arm, test = make_arm(dataset), np.flatnonzero(dataset.truth[:, :2].any(axis=1))
    dataset.splits = [Split(test[:0], test[:0], test)]
    decisions = dataset.truth[test].astype(float)
    arm.splits = [scored(dataset, test, decisions)]
    assert headline(arm, "balanced_accuracy").chance == 0.5
