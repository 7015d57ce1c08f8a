import numpy as np

from softbow.core.items import Split
from softbow.stages.explain import worst_mistakes
from tests.report.synthetic import make_arm, make_dataset, scored


def test_mistakes_come_from_all_folds_but_not_from_a_split_that_tests_items_again():
    dataset = make_dataset(["a", "b"], size=3)
    arm, decisions = make_arm(dataset), dataset.truth.astype(float)
    decisions[[2, 3, 5]] = (1 - decisions[[2, 3, 5]]) * [[1], [2], [1]]
    tests = np.array([[0, 1], [2, 3], [4, 5], [2, 5]])
    dataset.splits = [Split(test[:0], test[:0], test) for test in tests]
    arm.splits = [scored(dataset, test, decisions[test]) for test in tests]
    assert [[item for item, _, _ in some] for some in worst_mistakes(arm)] == [[], [3, 2], [5]]
