"""The fits that need blocks, and scores that are taken block by block."""

import shutil

import numpy as np
import pytest
from numpy.testing import assert_allclose

from softbow.classifiers import least_squares, linear, ridge
from softbow.planning import scoring, solving
from softbow.runtime.cluster.target import Target
from softbow.storage import decision_blocks
from softbow.storage.store import Entry
from tests.commands import read_rows, softbow
from tests.drawing import write_dataset
from tests.runs import computed, entries, numbers, run, stored

FOLDS = {"dataset.splits": {"kind": "kfold", "folds": 3}, "codebook.fit_on": "all"}
SOLVERS = {
    "conjugate gradients": FOLDS | {"classifier": "ridge"},
    "L-BFGS": FOLDS | {"classifier": {"kind": "linear", "steps": 4}},
}


@pytest.fixture(autouse=True)
def many_dimensions(monkeypatch):
    monkeypatch.setattr(ridge, "_is_direct", lambda size: False)


@pytest.mark.parametrize("solver", SOLVERS)
def test_an_interrupted_solver_goes_on_from_its_last_step_and_ends_the_same(
    images, store, monkeypatch, solver
):
    steps, write_state = [], solving.write_state

    def counting(*args):
        if len(steps) == last_step:
            raise KeyboardInterrupt
        steps.append(write_state(*args))

    monkeypatch.setattr(solving, "write_state", counting)
    last_step = None
    expected = numbers(run(images, store, SOLVERS[solver])), stored(store)
    assert not any("unfinished" in entry.attrs()["about"] for entry in entries(store))
    shutil.rmtree(store / "classify")
    all_steps, last_step = len(steps), len(steps) + 7
    with pytest.raises(KeyboardInterrupt):
        run(images, store, SOLVERS[solver])
    last_step = None
    outcome = run(images, store, SOLVERS[solver])
    assert len(steps) == 2 * all_steps
    assert (numbers(outcome), stored(store)) == expected
    assert computed(outcome) == {"classify": 3}


@pytest.mark.parametrize("solver", SOLVERS)
def test_a_fit_is_the_same_whichever_others_share_its_passes(images, store, solver):
    expected = numbers(run(images, store, SOLVERS[solver]))
    [fit, *_] = (entry for entry in entries(store, "classify") if "plane" in entry.arrays())
    plane = fit.arrays()["plane"]
    fit.discard()
    assert numbers(run(images, store, SOLVERS[solver])) == expected
    assert (fit.arrays()["plane"] == plane).all()


@pytest.mark.parametrize(
    ("module", "classifier"),
    [(ridge, {"kind": "ridge", "ridge": 1}), (linear, {"kind": "linear", "C": 1})],
)
def test_classes_that_are_solved_apart_get_the_same_decisions(
    images, warm, monkeypatch, module, classifier
):
    monkeypatch.setattr(least_squares, "TOLERANCE", 1e-4)
    together = run(images, warm, {"classifier": classifier}).arms[0].splits[0].decisions.read()
    shutil.rmtree(warm / "classify")
    monkeypatch.setattr(module, "GROUP_BYTES", 1)
    apart = run(images, warm, {"classifier": classifier}).arms[0].splits[0].decisions.read()
    assert_allclose(apart, together, atol=0.01)
    assert (apart != together).any()


def test_a_solver_that_fails_fails_its_own_arm_alone(images, warm, monkeypatch):
    monkeypatch.setattr(linear.Lbfgs, "sums", lambda *_: 1 / 0)
    methods = {name: {"classifier": settings["classifier"]} for name, settings in SOLVERS.items()}
    errors = [arm.splits[0].error for arm in run(images, warm, {"sweep": {"m": methods}}).arms]
    assert errors == [None, "ZeroDivisionError: division by zero"]


def test_workers_score_and_review_in_blocks_as_one_process_does_and_the_driver_reads_no_values(
    images, store, monkeypatch
):
    settings = SOLVERS["conjugate gradients"] | {"report.metric": "map"}
    [whole] = run(images, store / "whole", settings).arms
    monkeypatch.setattr(scoring, "DRIVER_DECISION_BYTES", 0)
    monkeypatch.setattr(decision_blocks, "CHUNK_VALUES", 1)
    read, arrays = set(), Entry.arrays
    monkeypatch.setattr(Entry, "arrays", lambda *args: read.add(args[0].stage) or arrays(*args))
    [parts] = run(images, store / "parts", settings, target=Target(workers=2)).arms
    assert read == {"explain"}
    assert len(parts.splits[0].decisions.blocks) > 1
    for one, other in zip(parts.splits, whole.splits, strict=True):
        np.testing.assert_equal([one.values, one.predictions], [other.values, other.predictions])
    np.testing.assert_equal(parts.review[:-1], whole.review[:-1])
    assert_allclose(parts.review.answers, whole.review.answers)
    np.testing.assert_equal(parts.map_deviations, whole.map_deviations)


def test_many_classes_get_a_top5_accuracy_and_a_list_of_confused_pairs(tmp_path):
    paths = sorted(write_dataset(tmp_path / "images", per_class=25, side=32).glob("*/*"))
    rows = (f"{path},{path.parent.name}-{n % 9}\n" for n, path in enumerate(paths))
    (table := tmp_path / "table.csv").write_text("".join(["path,label\n", *rows]))
    settings = "--set=classifier=ridge", "--set=dataset.splits.folds=2"
    places = "--store", tmp_path / "store", "--out", (out := tmp_path / "model")
    assert (
        "Top-5 accuracy" in softbow("train", table, "--config=presets/fast", *settings, *places).out
    )
    [summary] = read_rows(out / "summary.csv")
    assert float(summary["accuracy_mean"]) < float(summary["top5_accuracy_mean"]) < 1
    assert "Most confused pairs" in (out / "report.html").read_text()
