import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import Ridge
from sklearn.svm import SVC, LinearSVC

from softbow.classifiers import Kda, Linear, Svm
from softbow.classifiers.data import Labels
from softbow.classifiers.hyperplanes import decisions
from softbow.classifiers.linear import Lbfgs, spread_sums


@pytest.fixture
def truth():
    return np.eye(3, dtype=bool)[np.repeat([0, 1, 2], [60, 40, 20])]


@pytest.fixture
def rows(rng, truth):
    """Classes that overlap, away from the origin."""
    rows = truth @ rng.normal(size=(3, 10)) * 0.6 + rng.normal(size=(len(truth), 10)) + 1
    return (rows / 4).astype(np.float32)


def labels_of(truth, training=None):
    return Labels(truth, np.arange(training or len(truth)) % 3, multilabel=False)


def decide(machine, kernel, truth):
    dual, bias = machine.fit_kernels([kernel], labels_of(truth)).solution
    return kernel @ dual + bias


@pytest.mark.parametrize("class_weight", ["none", "balanced"])
def test_svm_equals_libsvm_at_each_cost_of_a_path(monkeypatch, rows, truth, class_weight):
    monkeypatch.setattr("softbow.classifiers.svm.TOLERANCE", 1e-6)
    svm, kernel, costs = Svm(class_weight=class_weight), rows @ rows.T, [0.1, 1, 30]
    for cost, (dual, bias) in zip(costs, svm.solve(kernel, truth, costs), strict=True):
        peer = SVC(C=cost, kernel="precomputed", tol=1e-6)
        for found, members in zip((kernel @ dual + bias).T, truth.T, strict=True):
            peer.fit(kernel, members, sample_weight=svm.item_weights(truth))
            assert_allclose(found, peer.decision_function(kernel), atol=1e-3)


def test_balanced_weights_give_every_class_the_same_total(truth):
    assert_allclose(Svm(class_weight="balanced").item_weights(truth) @ truth, 40)


def test_kda_equals_ridge_regression_of_the_class_indicators(rows, truth):
    expected = Ridge(alpha=0.5).fit(rows, 2.0 * truth - 1).predict(rows)
    assert_allclose(decide(Kda(ridge=0.5), rows @ rows.T, truth), expected, atol=1e-4)
    offsets = decide(Kda(ridge=0.5, class_weight="balanced"), rows @ rows.T, truth) - expected
    assert_allclose(offsets - offsets[0], 0, atol=1e-4)
    assert offsets[0, 0] < offsets[0, 1] < offsets[0, 2]


def test_kda_spans_fishers_discriminants(rows, truth):
    found = np.column_stack([decide(Kda(ridge=1e-3), rows @ rows.T, truth), np.ones(len(rows))])
    fisher = LinearDiscriminantAnalysis().fit_transform(rows, truth.argmax(axis=1))
    assert_allclose(found @ np.linalg.lstsq(found, fisher)[0], fisher, atol=0.01)


@pytest.mark.parametrize("method", [Svm, Kda])
@pytest.mark.parametrize("level", [0, 1])
def test_equal_items_and_an_absent_class_give_finite_decisions(truth, method, level):
    truth = np.column_stack([truth, np.zeros(len(truth), bool)])
    found = decide(method(), np.full((120, 120), level, np.float32), truth)
    assert np.isfinite(found).all()
    assert_allclose(found[:, 3], -1, atol=0.01)


@pytest.mark.parametrize("method", [Svm, Kda])
def test_tuning_suits_signatures_of_any_scale(rows, truth, method):
    kernel = rows @ rows.T
    assert_allclose(
        decide(method(), kernel * 1e6, truth), decide(method(), kernel, truth), atol=0.02
    )


def test_validation_items_tune_but_are_not_fitted(rng, rows, truth):
    order = rng.permutation(120)
    kernel, truth = rows[order] @ rows[order[:80]].T, truth[order]
    tuned = Kda().fit_kernels([kernel], labels_of(truth, training=80))
    alone = Kda(ridge=tuned.regularization).fit_kernels([kernel[:80]], labels_of(truth[:80]))
    assert_allclose(tuned.solution.dual, alone.solution.dual)


def signal_and_noise(rng, truth):
    parts = [truth + 0.05 * rng.normal(size=truth.shape), rng.normal(size=(len(truth), 10))]
    parts = [part / np.linalg.norm(part, axis=1, keepdims=True) for part in parts]
    return [(part @ part.T).astype(np.float32) for part in parts]


@pytest.mark.parametrize("method", [Svm, Kda])
def test_mkl_gives_a_noise_kernel_almost_no_weight_and_more_as_p_grows(rng, truth, method):
    kernels, shares = signal_and_noise(rng, truth), []
    for p in (1, 1.25, 2, 8):
        machine = method(combine="mkl", mkl_norm=p, **{method.regularization_key: 1})
        weights = machine.fit_kernels(kernels, labels_of(truth)).weights
        assert_allclose(np.mean(weights**p), 1)
        shares.append(weights[1] / weights.sum())
    assert shares[0] < 0.02
    assert shares == sorted(shares)
    assert shares[-1] < 0.5


@pytest.mark.parametrize(
    "machine", [Svm(C=1, combine="mkl"), Kda(ridge=1, combine="mkl")], ids=repr
)
def test_mkl_weights_minimize_the_dual_objective_on_the_lp_sphere(rows, truth, machine):
    kernels = [part @ part.T for part in (rows[:, :3], rows[:, 3:])]

    def objective(weights):
        kernel = weights[0] * kernels[0] + weights[1] * kernels[1]
        [(dual, _)] = machine.solve(kernel, truth, [1.0])
        ridge = np.eye(len(kernel)) * isinstance(machine, Kda)
        return np.vdot(dual, 2.0 * truth - 1 - (kernel + ridge) @ dual / 2)

    sphere = [2**0.5 * np.array([np.cos(a), np.sin(a)]) for a in np.linspace(0, np.pi / 2, 100)]
    weights = machine.fit_kernels(kernels, labels_of(truth)).weights
    assert_allclose(weights, min(sphere, key=objective), atol=0.02)


def test_tuned_weights_turn_down_a_kernel_that_hurts(rng, rows, truth):
    noise = rng.normal(size=(120, 60)).astype(np.float32)
    machine = Kda(ridge=1, combine="tuned")
    assert_allclose(
        machine.fit_kernels([rows @ rows.T, noise @ noise.T], labels_of(truth)).weights, [2, 0]
    )


@pytest.mark.parametrize("cost", [0.1, 10])
def test_linear_svm_equals_liblinear(rows, truth, cost):
    solver, items = Lbfgs(range(3), Linear().steps), (rows, truth, np.ones(len(rows)))
    state = solver.start(spread_sums(*items), cost, None)
    while "solution" not in state:
        state = solver.step(state, solver.sums(*items, state["query"]))
    coefficients = state["solution"]
    # A large intercept scaling takes away liblinear's penalty on the bias.
    peer = LinearSVC(C=cost, intercept_scaling=100, tol=1e-9).fit(rows, truth.argmax(axis=1))
    assert_allclose(decisions(rows, coefficients), peer.decision_function(rows), atol=0.02)


def test_scaled_kernels_count_alike_whatever_their_units(rng):
    kernels = [np.float32(rows @ rows.T) for rows in rng.random((2, 20, 6))]
    labels = Labels(np.eye(2, dtype=bool).repeat(10, axis=0), np.arange(20) % 4, False)
    first, second = (
        Kda(combine="scaled").fit_kernels([kernels[0], factor * kernels[1]], labels)
        for factor in (1, 64)
    )
    centered = np.eye(20) - 1 / 20
    variances = [np.trace(centered @ kernel @ centered) / 20 for kernel in kernels]
    np.testing.assert_allclose(first.weights * variances, 0.5, rtol=1e-4)
    np.testing.assert_allclose(first.solution.dual, second.solution.dual, atol=1e-4)


@pytest.mark.parametrize("class_weight", ["none", "balanced"])
def test_leaving_one_out_in_closed_form_equals_fitting_without_each_item(rows, truth, class_weight):
    kda = Kda(class_weight=class_weight)
    found, weights = kda.left_out(rows @ rows.T, truth, 0.5), kda.item_weights(truth)
    for item in range(0, len(rows), 7):
        rest = np.arange(len(rows)) != item
        peer = Ridge(alpha=0.5).fit(rows[rest], 2.0 * truth[rest] - 1, sample_weight=weights[rest])
        assert_allclose(found[item], peer.predict(rows[[item]])[0], atol=1e-3)


def test_a_sample_for_tuning_keeps_the_shares_of_the_classes(truth):
    rows, labels = labels_of(truth).sample(60)
    assert labels.truth.sum(axis=0).tolist() == truth[rows].sum(axis=0).tolist() == [30, 20, 10]


def test_a_sample_for_tuning_is_of_the_same_items_in_whatever_order_they_lie(truth, rng):
    places, folds = rng.permutation(len(truth)), np.arange(len(truth) - 30) % 4
    places = places[np.argsort(places >= len(folds), kind="stable")]  # Validation items last.
    rows, _ = Labels(truth, folds, False).sample(20)
    shuffled, _ = Labels(truth[places], folds, False, places=places).sample(20)
    assert sorted(places[shuffled]) == rows.tolist()


@pytest.mark.parametrize(("per_class", "kept"), [(50, 10), (4, 30)])
def test_a_sample_of_many_classes_leaves_some_out_rather_than_thin_them_all(per_class, kept):
    truth = np.eye(200, dtype=bool).repeat(per_class, axis=0)
    rows, labels = labels_of(truth).sample(120)
    assert labels.truth.sum(axis=0).tolist() == [120 // kept] * kept
    assert (labels.truth == truth[rows][:, truth[rows].any(axis=0)]).all()
