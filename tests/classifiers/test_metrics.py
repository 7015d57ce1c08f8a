import numpy as np
import pytest
from sklearn.metrics import accuracy_score, balanced_accuracy_score

from softbow.classifiers.metrics import average_precisions, scores


def average_precision(truth, decisions):
    return average_precisions(truth[:, None], decisions[:, None])[0]


def test_average_precision_follows_voc2010():
    found = average_precision(np.array([1, 0, 0, 1, 1], bool), -np.arange(5.0))
    assert found == pytest.approx(0.7333, abs=1e-4)


def test_order_of_tied_items_has_no_say(rng):
    truth, decisions = rng.random(50) < 0.4, rng.integers(4, size=50).astype(float)
    order = rng.permutation(50)
    assert average_precision(truth[order], decisions[order]) == average_precision(truth, decisions)
    assert average_precision(truth, np.zeros(50)) == pytest.approx(truth.mean())


def test_accuracies_equal_scikit_learn(rng):
    labels = rng.choice(3, 100, p=[0.7, 0.2, 0.1])
    truth = np.eye(3, dtype=bool)[labels]
    decisions = truth + rng.normal(size=truth.shape)
    found, chosen = scores(truth, decisions, multilabel=False), decisions.argmax(axis=1)
    assert found["accuracy"] == pytest.approx(accuracy_score(labels, chosen))
    assert found["balanced_accuracy"] == pytest.approx(balanced_accuracy_score(labels, chosen))


def test_class_without_items_is_left_out_of_the_means():
    truth = np.eye(3, dtype=bool)[[0, 1, 1]]
    assert scores(truth, truth * 1.0, multilabel=True) == {"map": 1}
    assert scores(truth, truth * 1.0, multilabel=False)["balanced_accuracy"] == 1


def test_ranking_one_class_at_a_time_changes_no_precision(rng, monkeypatch):
    truth, decisions = rng.random((50, 4)) < 0.3, rng.normal(size=(50, 4)).round(1)
    together = average_precisions(truth, decisions)
    monkeypatch.setattr("softbow.classifiers.metrics.MOST_VALUES", 10)
    assert average_precisions(truth, decisions).tolist() == together.tolist()
