"""Each distributed stage against the same computation in one piece."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from softbow.classifiers.kernels import KERNELS
from softbow.config.loading import load_config
from softbow.core.threads import one_thread
from softbow.planning.fitting import extract_and_split
from softbow.planning.jobs import make_job, stored_pipeline
from softbow.planning.plan import Goal, make_plan
from softbow.planning.runner import run_jobs
from softbow.planning.session import Session
from softbow.runtime.cluster.target import Target
from softbow.runtime.executor import Executor
from softbow.stages import encode, kernel, learn
from softbow.stages.samples import Sample, gather
from softbow.storage.store import STAGES, Store
from tests import reference
from tests.runs import BASE, numbers, run, stored

CHANNELS = [{"name": "fine"}, {"name": "coarse", "descriptor.patch": 24, "kernel": "chi2"}]
METHODS = {
    "kmeans, auto": {"coding.sigma": "auto", "classifier.C": "auto"},
    "random, chi2": {"codebook": {"kind": "random", "size": 16}, "classifier.kernel": "chi2"},
    "pca, gmm": {  # With Gaussians of its own, a class's Fisher vectors would average zero.
        "transform": {"root": True, "pca": 8},
        "codebook": {"kind": "gmm", "size": 1, "steps": 2},
        "coding": {"kind": "fisher"},
    },
    "dictionary": {
        "codebook": {"kind": "dictionary", "size": 8, "steps": 2},
        "coding": {"kind": "sparse"},
    },
    "channels, mkl": {"channels": CHANNELS, "classifier.combine": "mkl"},
    "orders, mkl": {"pooling.kind": "mix_order", "pooling.orders": 2, "classifier.combine": "mkl"},
    "kda": {"classifier": {"kind": "kda", "kernel": "intersection"}},
    "linear": {"classifier": {"kind": "linear", "steps": 4}},
    "ridge": {"channels": CHANNELS[:1], "classifier": {"kind": "ridge"}},
    "none": {"classifier": {"kind": "none"}, "coding": {"kind": "hard"}},
}
SWEEP = BASE | {"sweep": {"method": METHODS}}

# Each stage's first entry kills its worker. In two stages it kills a second, and Dask gives up.
DYING_WORKERS = """
import os, signal, sys

def die(event, args):
    if event == "os.rename" and os.path.dirname(os.path.dirname(args[1])) == {store!r}:
        entry = os.fspath(args[1])
        first = os.path.join({deaths!r}, entry.split("/")[-2])
        twice = first.endswith(("extract", "learn"))
        for mark in (first, first + "-again")[: 1 + twice]:
            try:
                os.symlink(entry, mark)
            except FileExistsError:
                if os.readlink(mark) != entry:
                    return
            else:
                os.kill(os.getpid(), signal.SIGKILL)

sys.addaudithook(die)
"""


@pytest.fixture(scope="module")
def serial(images, tmp_path_factory):
    store = tmp_path_factory.mktemp("serial") / "store"
    return store, run(images, store, config=SWEEP)


def finished_jobs(images, store, overrides=None, config=SWEEP):
    """Each arm's job, its plan and its fitted pipeline."""
    with Executor(Store(store), None) as executor:
        session = Session(executor)
        plan = make_plan(session, load_config(config, data=images, overrides=overrides), Goal())
        arms = extract_and_split(session, plan).arms
        jobs = [make_job(arm.extracted, arm.splits[0], arm.splits) for arm in arms]
        plans = run_jobs(session, jobs)
        return [(job, plans[job], stored_pipeline(job.bound, plans[job]).load()) for job in jobs]


@pytest.fixture(scope="module")
def jobs(images, serial):
    return {found[0].bound.arm.name: found for found in finished_jobs(images, serial[0])}


def signatures_by_model(job, fitted):
    with one_thread():
        contents = (fitted.reader.read(item)[0] for item in job.bound.listing.items)
        return np.array([fitted.signature(fitted.describe(content)) for content in contents])


def test_every_method_tells_the_classes_apart(serial):
    scores = {arm.name: arm.splits[0].values.get("accuracy") for arm in serial[1].arms}
    assert scores == dict.fromkeys(METHODS, 1.0) | {"none": None}


def test_one_worker_equals_a_serial_run_bit_for_bit(images, serial, store):
    assert numbers(run(images, store, config=SWEEP, target=Target(workers=1))) == numbers(serial[1])
    assert stored(store) == stored(serial[0])


@pytest.mark.usefixtures("quick_restarts")
def test_two_workers_that_are_killed_in_every_stage_equal_a_serial_run_bit_for_bit(
    images, serial, store, tmp_path, in_new_processes
):
    (deaths := tmp_path / "deaths").mkdir()
    in_new_processes(DYING_WORKERS.format(store=str(store), deaths=str(deaths)))
    outcome = run(images, store, config=SWEEP, target=Target(workers=2))
    assert {mark.name for mark in deaths.iterdir()} == {*STAGES, "extract-again", "learn-again"}
    assert numbers(outcome) == numbers(serial[1])
    assert stored(store) == stored(serial[0])
    assert outcome.arms[0].dataset.skipped == {}


@pytest.mark.parametrize("method", ["kmeans, auto", "random, chi2", "pca, gmm", "dictionary"])
def test_a_codebook_equals_the_loop_in_one_process(jobs, serial, method):
    job, _, fitted = jobs[method]
    fit, vocabulary = job.channels[0].codebook, fitted.channels[0].vocabulary
    axes = learn.plan_projection(Store(serial[0]), fit)
    with one_thread():
        shards = [
            learn.make_shard(
                [gather(picks, 0)], picks[0].names[0], 0, fit.transform, axes and axes.entry
            )
            for picks in map(Sample.picks, fit.sample(fit.source.sample_count()).shards(2))
        ]
        expected = reference.learn(fit.source, shards, 0)
    assert sum(map(len, shards)) == 12 * 25
    np.testing.assert_equal(vocabulary.state, expected)


@pytest.mark.parametrize("method", METHODS)
def test_an_exported_model_gives_the_runs_signatures_and_decisions(jobs, method):
    job, plan, fitted = jobs[method]
    signatures = signatures_by_model(job, fitted)
    assert_array_equal(plan.data.signatures(np.arange(len(signatures))), signatures)
    if method != "none":
        decisions = plan.classify.decisions.read()
        assert_allclose(fitted.decisions(signatures[job.split.test]), decisions, atol=1e-4)


@pytest.mark.parametrize("name", [*KERNELS, "linear, skipping zeros"])
def test_small_tiles_of_small_entries_equal_the_whole_kernel(images, warm, monkeypatch, name):
    name, _, skips_zeros = name.partition(", ")
    if skips_zeros:
        monkeypatch.setattr(kernel, "SPARSE_ROWS", 1)
        monkeypatch.setattr(kernel, "SPARSE_DENSITY", 2)
        monkeypatch.setattr(kernel, "KERNELS", {})  # So BLAS cannot stand in.
    monkeypatch.setattr(kernel, "PANEL_ROWS", 7)
    monkeypatch.setattr(encode, "ENTRY_BYTES", 800)
    overrides = {"classifier.kernel": name, "dataset.splits.train": 3, "seed": 0}
    [(job, plan, fitted)] = finished_jobs(images, warm, overrides, BASE)
    signatures, data = signatures_by_model(job, fitted), plan.data
    assert len(plan.tiles) == 7
    assert len(data.channels[0].entries) > len(job.bound.extractions[0].blocks)
    rows, train = np.concatenate([job.split.test, job.split.train]), job.split.train
    whole = KERNELS[name].sums(signatures[rows], signatures[train])
    assert_allclose(data.kernel_sums(data.kernels[0], rows), whole, atol=1e-5)


def test_results_depend_neither_on_the_blocks_nor_on_where_the_data_lies(
    own_images, store, clean, monkeypatch
):
    monkeypatch.setattr("softbow.planning.probing.LEAST_PER_BLOCK", 2)
    assert numbers(run(own_images, store)) == clean.numbers
    assert len(list(Path(store, "extract").iterdir())) > len(stored(clean.store, "extract"))


def test_an_arm_scores_in_a_sweep_as_it_does_alone(images, serial, store):
    alone = numbers(run(images, store, {"method": "kda"}, config=SWEEP))
    assert list(alone.values()) == [numbers(serial[1])["kda", 0]]
