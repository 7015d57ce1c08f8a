import numpy as np
import pytest
from numpy.testing import assert_allclose

from softbow.classifiers.groups import GroupRule, GroupTotals, group_classes


@pytest.mark.parametrize("background", [None, 0, 2])
def test_pooling_block_by_block_gives_each_groups_mean_or_largest_lead(background, rng):
    groups, decisions = rng.integers(0, 9, 100), rng.normal(size=(100, 3))
    totals = GroupTotals.empty(10, 3, [background])
    for rows in np.array_split(np.arange(100), 7):
        totals.add(groups[rows], decisions[rows])
    found = GroupRule(background).decisions(totals)
    for group in range(9):
        own = decisions[groups == group]
        values = own.mean(axis=0) if background is None else (own - own[:, [background]]).max(0)
        assert_allclose(found[group], values - values.mean(), atol=1e-6)
    assert np.isnan(found[9]).all()


@pytest.mark.parametrize(
    ("classes", "expected", "backgrounds"),
    [
        ([1, 1, 0, 0, 1, 1], [1, 0, 1], [1, 0]),
        ([0, 0, 0, 1, 2, 0], [0, 1, 2], [0]),
        ([0, 1, 1, 2, 2, 0], [-1, -1, -1], [0, 1, 2]),
    ],
)
def test_a_group_has_its_items_class_or_the_one_beside_a_background(classes, expected, backgrounds):
    labels, tried = group_classes(np.arange(6) // 2, np.array(classes))
    assert (labels.tolist(), tried) == (expected, backgrounds)
