import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.sparse import csr_array
from sklearn.linear_model import Ridge

from softbow.classifiers import least_squares, ridge
from softbow.classifiers.kda import Kda
from softbow.stages import sums
from tests.runs import BASE, run

CHANNELS = [{"name": "fine"}, {"name": "coarse", "descriptor.patch": 24}]
FOLDS = {"dataset.splits": {"kind": "kfold", "folds": 4}}


def by_conjugate_gradients(items, scales, penalty, classes):
    solver = least_squares.ConjugateGradients(classes)
    state = solver.start(least_squares.first_moments(*items, classes), scales, penalty)
    while "solution" not in state:
        state = solver.step(state, solver.sums(*items, state["query"]))
    return state["solution"]


@pytest.fixture(params=["directly", "by conjugate gradients"])
def either_solver(request, monkeypatch):
    monkeypatch.setattr(least_squares, "TOLERANCE", 1e-4)
    if request.param != "directly":
        monkeypatch.setattr(ridge, "_is_direct", lambda size: False)


@pytest.mark.parametrize("classes", [2, 5])
def test_both_solvers_equal_scikit_learn_though_the_targets_are_dependent(
    rng, monkeypatch, classes
):
    monkeypatch.setattr(least_squares, "TOLERANCE", 1e-6)
    signatures, scales = np.float32(rng.normal(size=(60, 20)) + 1), rng.uniform(0.5, 2, 20)
    truth, weights = np.eye(classes, dtype=bool)[np.arange(60) % classes], rng.random(60, "f4")
    peer = Ridge(alpha=3).fit(signatures * scales, 2.0 * truth - 1, sample_weight=weights)
    expected = np.vstack([scales[:, None] * peer.coef_.T, peer.intercept_])
    items = signatures, csr_array(truth), weights
    parts = [least_squares.normal_sums(*(a[n::2] for a in items)) for n in (0, 1)]
    assert_allclose(least_squares.solve_directly(parts, scales, 3), expected, atol=1e-4)
    groups = [by_conjugate_gradients(items, scales, 3, g) for g in (range(1), range(1, classes))]
    assert_allclose(np.hstack(groups), expected, atol=1e-4)
    spread = np.cov(signatures * scales, rowvar=False, aweights=weights, ddof=0).trace()
    assert least_squares.variance(parts, scales) == pytest.approx(spread, rel=1e-4)


def test_a_small_variance_of_low_rank_far_from_the_origin_is_solved_directly(rng):
    signatures = np.float32(100 + rng.normal(size=(4000, 16)) @ rng.normal(size=(16, 64)) / 40)
    truth = np.eye(2, dtype=bool)[(signatures[:, 0] > 100).astype(int)]
    items = signatures, csr_array(truth), np.ones(4000, np.float32)
    parts = [least_squares.normal_sums(*(a[n::4] for a in items)) for n in range(4)]
    found = least_squares.solve_directly(parts, np.ones(64), 0.01).astype(float)
    peer = Ridge(alpha=0.01).fit(signatures.astype(float), 2.0 * truth - 1)
    assert_allclose(signatures @ found[:-1] + found[-1], peer.predict(signatures), atol=0.02)


def test_equal_signatures_leave_only_the_biases():
    truth = csr_array(np.eye(2, dtype=bool)[[0, 1, 1, 1]])
    items = np.ones((4, 3), np.float32), truth, np.ones(4, np.float32)
    direct = least_squares.solve_directly([least_squares.normal_sums(*items)], np.ones(3), 1e-9)
    for found in direct, by_conjugate_gradients(items, np.ones(3), 1e-9, range(2)):
        assert_allclose(found, [[0, 0]] * 3 + [[-0.5, 0.5]], atol=1e-6)


@pytest.mark.parametrize("validation_items", [0, 5])
def test_the_kernel_for_tuning_is_the_plain_product_whatever_the_chunks(rng, validation_items):
    signatures = rng.normal(size=(11 + validation_items, 6))
    train, val = (np.array_split(part, 3) for part in np.split(signatures, [11]))
    assert_allclose(ridge._kernel(train, val), signatures @ signatures[:11].T)


@pytest.mark.parametrize("combine", ["average", "scaled", "tuned"])
@pytest.mark.parametrize("class_weight", ["none", "balanced"])
def test_above_its_kernel_items_kda_becomes_a_ridge_that_decides_alike(
    images, store, either_solver, combine, class_weight
):
    classifier = {"kind": "kda", "combine": combine, "class_weight": class_weight}
    settings = FOLDS | {"channels": CHANNELS, "classifier": classifier}
    kernel, blocks = (
        run(images, store, settings | {"classifier.kernel_items": n}) for n in (18, 2)
    )
    assert ["`ridge`" in outcome.said for outcome in (kernel, blocks)] == [False, True]
    assert blocks.stages["kernel"].computed + blocks.stages["kernel"].reused == 0
    for found, expected in zip(blocks.arms[0].splits, kernel.arms[0].splits, strict=True):
        assert_allclose(found.decisions.read(), expected.decisions.read(), atol=2e-3)
        assert found.values == pytest.approx(expected.values, rel=1e-3)


def test_a_kernel_that_is_not_linear_stays_with_kda(images, store):
    classifier = {"kind": "kda", "kernel": "chi2", "kernel_items": 2}
    assert run(images, store, {"classifier": classifier}).stages["kernel"].computed


def test_one_pass_gives_the_normal_equations_of_all_folds_and_every_ridge(
    images, store, monkeypatch
):
    summed, sum_block = [], sums.sum_block

    def counting(signatures, summands):
        summed.extend(index for summand in summands for index in summand.indices.tolist())
        return sum_block(signatures, summands)

    monkeypatch.setattr(sums, "sum_block", counting)
    monkeypatch.setattr(Kda, "tuning_items", 5)
    settings = FOLDS | {"codebook.fit_on": "all"}
    config = BASE | {"classifier": "ridge", "sweep": {"classifier.ridge": ["auto", 1, 2]}}
    tuned, *fixed = run(images, store, settings, config=config).arms
    assert sorted(summed) == list(range(18))
    assert [arm.splits[0].values["ridge"] for arm in fixed] == [1, 2]
    chosen = settings | {"classifier": {"kind": "ridge", "ridge": tuned.splits[0].values["ridge"]}}
    again = run(images, store, chosen).arms[0].splits[0]
    assert (again.decisions.read() == tuned.splits[0].decisions.read()).all()
