from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from softbow.classifiers import ridge
from tests.runs import run

CHANNELS = [{"name": "fine"}, {"name": "coarse", "descriptor.patch": 24}]


@pytest.mark.parametrize("columns", [1, 4])
def test_conjugate_gradients_solve_a_system_whose_columns_are_dependent(rng, monkeypatch, columns):
    monkeypatch.setattr(ridge, "TOLERANCE", 1e-8)
    root = rng.normal(size=(60, 20))
    matrix, right = root.T @ root, rng.normal(size=(20, columns))
    right = np.column_stack([right, -right.sum(axis=1)])
    found = ridge.conjugate_gradients(matrix.dot, right)
    assert_allclose(found, np.linalg.solve(matrix, right), atol=1e-6)
    assert not ridge.conjugate_gradients(matrix.dot, 0 * right).any()


@pytest.mark.parametrize("validation_items", [0, 5])
def test_the_kernel_for_tuning_is_the_plain_product_whatever_the_chunks(rng, validation_items):
    signatures = rng.normal(size=(11 + validation_items, 6))
    data = SimpleNamespace(chunks=lambda _, indices: np.array_split(signatures[indices], 3))
    train, val = np.split(np.arange(len(signatures)), [11])
    assert_allclose(ridge._kernel(data, None, train, val), signatures @ signatures[train].T)


@pytest.mark.parametrize("combine", ["average", "scaled", "tuned"])
@pytest.mark.parametrize("class_weight", ["none", "balanced"])
def test_above_its_kernel_items_kda_becomes_a_ridge_that_decides_alike(
    images, store, monkeypatch, combine, class_weight
):
    monkeypatch.setattr(ridge, "TOLERANCE", 1e-4)
    settings = {
        "channels": CHANNELS,
        "dataset.splits": {"kind": "kfold", "folds": 4},
        "classifier": {"kind": "kda", "combine": combine, "class_weight": class_weight},
    }
    kernel, blocks = (
        run(images, store, settings | {"classifier.kernel_items": n}) for n in (18, 2)
    )
    assert ["`ridge`" in outcome.said for outcome in (kernel, blocks)] == [False, True]
    assert blocks.stages["kernel"].computed + blocks.stages["kernel"].reused == 0
    for found, expected in zip(blocks.arms[0].splits, kernel.arms[0].splits, strict=True):
        assert_allclose(found.decisions(), expected.decisions(), atol=2e-3)
        assert found.values == pytest.approx(expected.values, rel=1e-3)


def test_a_kernel_that_is_not_linear_stays_with_kda(images, store):
    classifier = {"kind": "kda", "kernel": "chi2", "kernel_items": 2}
    assert run(images, store, {"classifier": classifier}).stages["kernel"].computed
