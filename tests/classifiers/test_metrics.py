import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.sparse import csr_array
from sklearn.metrics import accuracy_score, balanced_accuracy_score, top_k_accuracy_score

from softbow.classifiers import metrics
from softbow.classifiers.metrics import Predictions, Thresholds, average_precisions


def average_precision(truth, decisions):
    return average_precisions(truth[:, None], decisions[:, None])[0]


def naive_average_precision(truth, decisions):
    """Average, over the class's items, the best precision at that item's recall or beyond."""
    precision = {value: truth[decisions >= value].mean() for value in decisions}
    return np.mean([max(p for v, p in precision.items() if v <= own) for own in decisions[truth]])


def scores(truth, decisions, multilabel):
    parts = Predictions.of(truth, decisions), average_precisions(truth, decisions)
    return metrics.scores(truth, *parts, multilabel=multilabel)


def test_average_precision_follows_voc2010():
    found = average_precision(np.array([1, 0, 0, 1, 1], bool), -np.arange(5.0))
    assert found == pytest.approx(0.7333, abs=1e-4)


def test_order_of_tied_items_has_no_say(rng):
    truth, decisions = rng.random(50) < 0.4, rng.integers(4, size=50).astype(float)
    order = rng.permutation(50)
    assert average_precision(truth[order], decisions[order]) == average_precision(truth, decisions)
    assert average_precision(truth, np.zeros(50)) == pytest.approx(truth.mean())


@pytest.mark.parametrize("form", [np.asarray, csr_array])
def test_accuracies_equal_scikit_learn(rng, form):
    labels = np.r_[np.arange(30), rng.geometric(0.2, 300) % 30]
    truth = np.eye(30, dtype=bool)[labels]
    decisions = truth + rng.normal(size=truth.shape)
    found, chosen = scores(form(truth), decisions, False), decisions.argmax(axis=1)
    assert found["accuracy"] == pytest.approx(accuracy_score(labels, chosen))
    assert found["balanced_accuracy"] == pytest.approx(balanced_accuracy_score(labels, chosen))
    assert found["top5_accuracy"] == pytest.approx(top_k_accuracy_score(labels, decisions, k=5))


@pytest.mark.parametrize(("classes", "expected"), [(20, None), (21, 5 / 21)])
def test_top5_needs_more_than_twenty_classes_and_gains_nothing_from_ties(classes, expected):
    truth = np.eye(classes, dtype=bool)
    assert scores(truth, np.zeros(truth.shape), False).get("top5_accuracy") == expected


def test_class_without_items_is_left_out_of_the_means():
    truth = np.eye(3, dtype=bool)[[0, 1, 1]]
    assert scores(truth, truth * 1.0, True) == {"map": 1}
    assert scores(truth, truth * 1.0, False)["balanced_accuracy"] == 1


@pytest.mark.parametrize("seed", range(5))
def test_precisions_from_blocks_are_exact(seed):
    rng = np.random.default_rng(seed)
    truth, decisions = rng.random((50, 4)) < 0.3, rng.normal(size=(50, 4)).round(1)
    blocks = np.split(np.arange(50), np.sort(rng.choice(np.arange(1, 50), 3, replace=False)))
    values = [metrics.true_values(csr_array(truth[rows]), decisions[rows]) for rows in blocks]
    thresholds = Thresholds.of(csr_array(truth), values)
    found = thresholds.average_precisions(
        sum(thresholds.count_reaching(decisions[r]) for r in blocks)
    )
    assert found.tolist() == average_precisions(truth, decisions).tolist()
    assert_allclose(found, [*map(naive_average_precision, truth.T, decisions.T)])
