"""What is computed again, what is not, and what a dry run says of it."""

import os
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import yaml
from PIL import Image

from softbow.runtime.cluster.target import Target
from softbow.stages.extract import cut
from tests.commands import contents, softbow
from tests.drawing import draw
from tests.runs import BASE, computed, entries, numbers, run, stored

ORDER = ["extract", "learn", "smooth", "encode", "kernel", "classify"]


def redraw(item):
    Image.fromarray(draw(0, np.random.default_rng(99), side=48)).save(item.path)


def test_a_warm_run_computes_nothing_and_starts_no_cluster(images, warm, clean, monkeypatch):
    monkeypatch.delattr("softbow.runtime.executor.connect")
    before = contents(warm)
    outcome = run(images, warm, target=Target(workers=2))
    assert numbers(outcome) == clean.numbers
    assert not any(tally.computed for tally in outcome.stages.values())
    assert outcome.stages["extract"].reused == len(entries(warm, "extract"))
    assert contents(warm) == before


@pytest.mark.parametrize(
    ("overrides", "stages"),
    [
        ({"descriptor.step": 12}, ORDER),
        ({"seed": 1}, ORDER[1:]),
        ({"codebook.size": 9}, ORDER[1:]),
        ({"transform.root": True}, ORDER[1:]),
        ({"coding.beta": 20}, ORDER[2:]),
        ({"pooling.kind": "average"}, ORDER[3:]),
        ({"classifier.kernel": "chi2"}, ORDER[4:]),
        ({"classifier.C": 1}, ORDER[5:]),
        ({"classifier.C": "1e1", "dataset.name": "other", "dataset.on_error": "fail"}, []),
    ],
    ids=str,
)
def test_a_parameter_recomputes_exactly_what_depends_on_it(images, warm, overrides, stages):
    assert list(computed(run(images, warm, overrides))) == stages


def test_a_changed_image_recomputes_exactly_what_depends_on_it(own_images, store, tmp_path):
    dataset = run(own_images, store).arms[0].dataset
    [split] = dataset.splits
    os.utime(dataset.items[split.train[0]].path)
    assert computed(run(own_images, store)) == {"extract": 1}

    redraw(dataset.items[split.test[0]])
    counts = computed(run(own_images, store))
    assert counts.pop("kernel") <= 2
    assert counts == {"extract": 1, "encode": 1, "classify": 1}

    redraw(dataset.items[split.train[0]])
    outcome = run(own_images, store)
    assert list(computed(outcome)) == ORDER
    assert computed(outcome)["extract"] == 1
    assert numbers(outcome) == numbers(run(own_images, tmp_path / "empty"))


def test_an_image_rewritten_with_its_old_size_and_time_is_read_again(own_images, store):
    path = own_images / "class0" / "00.png"
    Image.open(path).save(path, "BMP")
    before, status = numbers(run(own_images, store)), path.stat()
    Image.open(own_images / "class1" / "00.png").rotate(5).save(path, "BMP")
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert path.stat().st_size == status.st_size
    assert numbers(run(own_images, store)) != before


def test_an_added_item_moves_few_cuts():
    names = [f"{number:05}" for number in range(5000)]

    def blocks(names):
        runs = cut(names, np.full(len(names), 1 / 64))
        assert [index for one in runs for index in one] == list(range(len(names)))
        assert all(48 <= len(one) <= 96 for one in runs[:-1])
        return {tuple(names[one.start : one.stop]) for one in runs}

    assert len(blocks(["new", *names]) - blocks(names)) <= 3


def test_a_sweep_computes_each_shared_stage_once(images, store, clean):
    counts = computed(run(images, store, {"sweep": {"classifier.C": [1, 10, 100]}}))
    assert counts == {stage: len(entries(clean.store, stage)) for stage in ORDER} | {"classify": 3}


@pytest.mark.parametrize(("fit_on", "codebooks"), [("train", 2), ("all", 1)])
def test_a_codebook_is_learned_for_each_split_or_once(images, warm, fit_on, codebooks):
    shutil.rmtree(warm / "learn")
    outcome = run(images, warm, {"codebook.fit_on": fit_on, "dataset.splits.repeats": 2})
    assert (outcome.arms[0].fit_on, computed(outcome)["learn"]) == (fit_on, codebooks)


def test_signatures_over_the_limit_are_dropped_once_scored(images, store, tmp_path):
    sweep = {"sweep": {"pooling.kind": ["max", "average"]}}
    outcome = run(images, store, sweep | {"signature_disk": 1000})
    assert numbers(outcome) == numbers(run(images, tmp_path / "roomy", sweep))
    assert entries(store, "encode", "kernel") == []
    assert computed(run(images, store, sweep | {"signature_disk": 1000})) == {}


def test_signatures_of_an_earlier_run_are_not_dropped(images, warm, clean):
    overrides = {"sweep": {"pooling.kind": ["max", "average"]}, "signature_disk": 1000}
    run(images, warm, overrides | {"classifier.C": 1})
    assert stored(warm, "encode", "kernel") == stored(clean.store, "encode", "kernel")


def test_a_dry_run_tells_what_is_stored_and_changes_nothing(images, warm, tmp_path):
    (config := tmp_path / "c.yaml").write_text(
        yaml.safe_dump(
            BASE | {"sweep": {"size": {"old": {}, "new": {"codebook.size": 9}}}}, sort_keys=False
        )
    )

    def rows():
        before = contents(tmp_path)
        ended = softbow(
            *("run", config, "--data", images, "--store", warm, "--out", tmp_path / "out"),
            "--dry-run",
        )
        assert (ended.status, contents(tmp_path)) == (0, before)
        return [line.split()[:5] for line in ended.out.splitlines()[2:4]]

    assert rows() == [["old", "18", "1", "1", "40"], ["new", "18", "1", "0", "45"]]
    Path(entries(warm, "learn")[0], "zarr.json").write_text("{")
    assert rows()[0] == ["old", "18", "1", "0", "40"]


SWEEP = {
    "transform": {"pca": 8},
    "dataset": {"splits": {"kind": "kfold", "folds": 2}},
    "sweep": {
        "codebook.fit_on": ["train", "all"],
        "method": {
            "auto": {"coding.sigma": "auto"},
            "orders": {"pooling.kind": "mix_order", "pooling.orders": 2},
            "fisher": {"coding": "fisher", "codebook": {"kind": "gmm", "size": 2, "steps": 2}},
            "channels": {"channels": [{"name": "a"}, {"name": "b", "descriptor.patch": 24}]},
        },
    },
}


@pytest.mark.parametrize("start", ["empty", "warm"])
def test_a_dry_run_counts_the_entries_tasks_and_files_of_the_real_run(
    images, store, tmp_path, start, request
):
    if start == "warm":
        request.getfixturevalue("warm")
    (config := tmp_path / "c.yaml").write_text(yaml.safe_dump(BASE | SWEEP))
    command = ("run", config, "--data", images, "--store", store, "--out", tmp_path / "out")
    rows = [
        line.replace(",", "").split() for line in softbow(*command, "--dry-run").out.split("\n")
    ]
    planned = {row[0]: [int(n) for n in row[2:5]] for row in rows if row and row[0] in ORDER}

    def files(stage):
        return sum(path.is_file() for path in store.glob(f"{stage}/**/*"))

    before = {stage: (len(entries(store, stage)), files(stage)) for stage in ORDER}
    tasks = dict(re.findall(r"(\w+): (\d+) of \2 tasks", softbow(*command).err))
    assert planned == {
        stage: [len(entries(store, stage)) - count, int(tasks[stage]), files(stage) - old]
        for stage, (count, old) in before.items()
    }
