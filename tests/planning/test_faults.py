"""Each fault ends in the results of a clean run, at once or in the run after a clear error."""

import errno
import io
import json
import multiprocessing
import os
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from itertools import count
from pathlib import Path
from time import monotonic, sleep

import psutil
import pytest
import yaml

from softbow.core.errors import RunError
from softbow.core.seeds import ranking
from softbow.core.threads import one_thread
from softbow.datasets.readers.reader import Reader
from softbow.model.files import read_model
from softbow.planning.probing import PROBES
from softbow.runtime.executor import Executor
from softbow.runtime.isolation import find_crashers
from softbow.runtime.tasks import WorkerLost
from softbow.storage import groups
from softbow.storage.store import STAGES
from tests.commands import read_rows, softbow
from tests.runs import BASE, computed, entries, numbers, run, stored
from tests.storage.damage import DAMAGES

# A forked driver starts with everything imported and compiled. It cannot start a cluster.
FORK = multiprocessing.get_context("fork")
pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")

CRASHING_IMAGE = """
import os, signal, sys

def crash(event, args):
    if event == "open" and str(args[0]).endswith({name!r}):
        signal.raise_signal(signal.SIGSEGV)  # In this thread, as a real one is.

sys.addaudithook(crash)
"""

# The worker that is about to publish signatures signals the driver, and then hangs.
SIGNALLING_WORKER = """
import os, sys, time

driver = int(os.environ.setdefault("FIRST_PROCESS", str(os.getpid())))

def interrupt(event, args):
    if event == "os.rename" and "/encode/" in os.fspath(args[1]):
        with open({note!r}, "w") as note:
            print(os.getpid(), file=note)
        os.kill(driver, {number})
        time.sleep(100)

sys.addaudithook(interrupt)
"""


@pytest.fixture
def command(images, store, tmp_path):
    (config := tmp_path / "c.yaml").write_text(yaml.safe_dump(BASE))
    return ["run", config, "--data", images, "--store", store, "--out", tmp_path / "out"]


def in_a_process(*args):
    command = [sys.executable, "-m", "softbow", *map(str, args)]
    default = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # A background job ignores it.
    return subprocess.run(command, capture_output=True, text=True, preexec_fn=default)


def in_a_fork(function):
    """The child's exit status, and what it returned."""
    receiver, sender = FORK.Pipe(duplex=False)
    child = FORK.Process(target=lambda: sender.send(function()))
    with one_thread():  # A fork of OpenCV's idle threads would hang.
        child.start()
    child.join()
    return child.exitcode, receiver.recv() if receiver.poll() else None


@contextmanager
def failing_writes(store, number, *, after=0):
    """Let the first few writes under `store` through, and fail the rest. Root ignores modes."""
    allowed = iter(range(after))

    def guarded(function):
        def call(path, *args, **options):
            writes = function.__name__ != "open" or set(args[0] if args else "") & set("wxa")
            inside = str(path).startswith(f"{store}/")
            if writes and inside and next(allowed, None) is None:
                raise OSError(number, os.strerror(number))
            return function(path, *args, **options)

        return call

    with pytest.MonkeyPatch.context() as patch:
        for module, name in ((io, "open"), (os, "mkdir"), (os, "rename"), (os, "replace")):
            patch.setattr(module, name, guarded(getattr(module, name)))
        yield


def test_a_driver_that_is_killed_in_each_stage_in_turn_loses_nothing(images, store, clean):
    def killed_in(stage):
        def die(event, args):
            if event == "os.rename" and parent(args[1]) == stage:
                os.kill(os.getpid(), signal.SIGKILL)

        sys.addaudithook(die)
        run(images, store)

    def parent(path):
        return os.path.basename(os.path.dirname(path))

    order = "extract", "explain", *STAGES[1:-1]  # Copies are looked for before any learning.
    for number, stage in enumerate(order):
        assert in_a_fork(lambda stage=stage: killed_in(stage)) == (-signal.SIGKILL, None)
        assert list(store.glob(f"{stage}/.unfinished-*/zarr.json"))
        assert {entry.stage for entry in entries(store)} == set(order[:number])
    outcome = run(images, store)
    assert (numbers(outcome), stored(store)) == (clean.numbers, clean.stored)
    assert computed(outcome) == {"classify": 1}


@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_a_signal_to_the_driver_ends_its_busy_worker_and_the_next_run_goes_on(
    command, images, store, clean, in_new_processes, tmp_path, number, status
):
    in_new_processes(SIGNALLING_WORKER.format(number=int(number), note=str(tmp_path / "worker")))
    ended = in_a_process(*command, "--workers", 1)
    assert (ended.returncode, ended.stdout) == (status, "")
    assert "Traceback" not in ended.stderr
    assert ("Finished work is kept" in ended.stderr) == (number == signal.SIGINT)
    with suppress(psutil.NoSuchProcess):
        worker, deadline = psutil.Process(int((tmp_path / "worker").read_text())), monotonic() + 30
        while worker.status() != psutil.STATUS_ZOMBIE:
            assert monotonic() < deadline
            sleep(0.05)
    outcome = run(images, store)
    assert (numbers(outcome), stored(store)) == (clean.numbers, clean.stored)
    assert not {"extract", "learn"} & set(computed(outcome))


def test_a_disk_that_fills_at_any_point_gives_one_line_and_loses_nothing(
    command, images, store, clean
):
    stages = set()
    for _ in range(50):
        with failing_writes(store, errno.ENOSPC, after=24):
            ended = softbow(*command)
        if ended.status == 0:
            break
        assert ended.status == 1
        assert ended.err.splitlines()[-1].startswith(f"Cannot write to the store {store}: No space")
        assert not list(store.glob("*/.unfinished-*"))
        stages.add(entries(store, *STAGES[:-1])[-1].stage)
    assert len(stages) >= 4
    assert stored(store) == clean.stored
    assert numbers(run(images, store)) == clean.numbers


def test_a_read_only_store_serves_what_it_has_and_refuses_more(command, warm, clean):
    with failing_writes(warm, errno.EROFS):
        assert softbow(*command).status == 0
        ended = softbow(*command, "--set", "seed=1")
    assert ended.status == 1
    [_overview, line] = ended.err.splitlines()
    assert line.startswith(f"Cannot write to the store {warm}: Read-only file system.")
    assert stored(warm) == clean.stored


def run_in_step(images, store):
    """Wait for the other run before publishing, so that each entry is raced for."""

    def wait(event, args):
        if event == "os.rename" and os.path.dirname(args[1]) == str(store / "learn"):
            run_in_step.barrier.wait(60)

    sys.addaudithook(wait)
    run_in_step.barrier.wait(60)
    return numbers(run(images, store))


def test_two_runs_share_a_store(images, store, clean, monkeypatch):
    monkeypatch.setattr(run_in_step, "barrier", FORK.Barrier(2), raising=False)
    with one_thread(), ProcessPoolExecutor(2, FORK) as pool:
        assert list(pool.map(run_in_step, [images] * 2, [store] * 2)) == [clean.numbers] * 2
    assert stored(store) == clean.stored
    assert not list(store.glob("*/.unfinished-*"))


def test_entries_that_are_pruned_during_a_run_are_computed_again(images, store, clean, monkeypatch):
    from softbow.stages.kernel import compute_tile

    def prune_first(*args):
        monkeypatch.undo()
        for stage in ("extract", "learn", "encode"):
            shutil.rmtree(store / stage, ignore_errors=True)
        compute_tile(*args)

    monkeypatch.setattr("softbow.stages.kernel.compute_tile", prune_first)
    assert (numbers(run(images, store)), stored(store)) == (clean.numbers, clean.stored)


@pytest.mark.parametrize("damage", DAMAGES)
@pytest.mark.parametrize("pattern", ["*/c.*", "zarr.json"], ids=["chunks", "attributes"])
def test_damage_to_every_entry_is_noticed_and_repaired(images, warm, clean, damage, pattern):
    for entry in entries(warm):
        if not (files := [file for file in Path(entry).glob(pattern) if file.stat().st_size]):
            shutil.rmtree(entry)
        for file in files:
            damage(file)
    outcome = run(images, warm)
    assert (numbers(outcome), stored(warm)) == (clean.numbers, clean.stored)
    for stage in STAGES:
        assert any(note.startswith(f"{warm / stage}/") for note in outcome.notes)


def test_damaged_signatures_are_repaired_under_the_linear_classifier(images, warm):
    overrides = {"classifier": {"kind": "linear", "C": 1, "steps": 2}}
    expected = numbers(run(images, warm, overrides))
    shutil.rmtree(warm / "classify")
    next(Path(entries(warm, "encode")[0]).glob("values0/c.*")).unlink()
    outcome = run(images, warm, overrides)
    assert (numbers(outcome), computed(outcome)) == (expected, {"encode": 1, "classify": 1})


def test_a_disk_that_spoils_every_write_ends_the_run(images, store, monkeypatch):
    def spoiling(path, *content, write=groups.write_group):
        write(path, *content)
        if path.parent.name == "learn":
            next(path.glob("*/c.*")).unlink()

    monkeypatch.setattr(groups, "write_group", spoiling)
    with pytest.raises(RunError, match=r"learn/.* is damaged.*Check the disk"):
        run(images, store)


def test_a_task_that_always_kills_its_worker_fails_its_own_arm_alone(images, warm, monkeypatch):
    def run_on_one_worker(pool, tasks, run=Executor.run):
        """As in Dask, the tasks that wait on the dying worker are lost too."""
        tasks = list(tasks)
        if any(task.stage == "classify" and task.args[1].C == 1 for task in tasks):
            return dict.fromkeys(tasks, WorkerLost("a worker died"))
        return run(pool, tasks)

    monkeypatch.setattr(Executor, "run", run_on_one_worker)
    shutil.rmtree(warm / "kernel")
    outcome = run(images, warm, {"sweep": {"classifier.C": [1, 2]}})
    assert [arm.splits[0].error for arm in outcome.arms] == ["a worker died", None]


def test_a_passing_read_error_is_not_remembered(images, store, clean, monkeypatch):
    def flaky(reader, item, fetched=None, read=Reader.read):
        if item.name == "class1/02.png":
            raise OSError(errno.EIO, os.strerror(errno.EIO))
        return read(reader, item, fetched)

    with monkeypatch.context() as patch:
        patch.setattr(Reader, "read", flaky)
        assert run(images, store).arms[0].dataset.skipped == {8: "Input/output error"}
    outcome = run(images, store)
    assert numbers(outcome) == clean.numbers
    assert computed(outcome)["extract"] == 1


def test_an_unforeseen_error_names_the_item(images, store, monkeypatch):
    monkeypatch.setattr("softbow.descriptors.sift.DenseSift.describe", lambda self, image: 1 / 0)
    error = run(images, store).arms[0].splits[0].error
    assert error == f"{images}/class0/00.png: ZeroDivisionError: division by zero"


@pytest.mark.usefixtures("quick_restarts")
def test_an_image_that_crashes_its_reader_is_skipped_and_tried_again_by_the_next_run(
    command, images, store, clean, in_new_processes, tmp_path
):
    names = sorted(path.relative_to(images).as_posix() for path in images.glob("*/*"))
    index = ranking(names, "probe")[PROBES - 1]  # The driver looks at this one too.
    in_new_processes(CRASHING_IMAGE.format(name=names[index]))
    ended = in_a_process(*command, "--workers", 2)
    reason = "it crashes the process that reads it (Segmentation fault)"
    assert ended.returncode == 0
    assert f"Skipped {names[index]}: {reason}." in ended.stderr
    [row] = read_rows(tmp_path / "out/skipped.csv")
    assert (row["path"], row["reason"]) == (names[index], reason)
    assert numbers(run(images, store)) == clean.numbers


def test_an_item_is_blamed_only_if_it_also_crashes_alone():
    seen = []

    def work(item):
        seen.append(item)
        if item == "guilty" or seen[-2:] == ["poison", "bystander"]:
            os._exit(3)
        raise ValueError(item)

    items = ["fine", "guilty", "poison", "bystander", "guilty"]
    _, found = in_a_fork(lambda: find_crashers(work, items))
    assert found == dict.fromkeys([1, 4], "it crashes the process that reads it (exit status 3)")


@pytest.mark.parametrize("retraining", [False, True])
def test_a_kill_among_trains_renames_leaves_a_whole_model(images, warm, tmp_path, retraining):
    (config := tmp_path / "c.yaml").write_text(yaml.safe_dump(BASE))
    train, out = ("train", images, "--config", config, "--store", warm, "--out"), tmp_path / "out"

    def killed_at(number):
        renames = iter(range(number))

        def die(event, args):
            final = event == "os.rename" and "/.unfinished-" not in os.path.dirname(args[1])
            if final and str(args[1]).startswith(str(out)) and next(renames, None) is None:
                os.kill(os.getpid(), signal.SIGKILL)

        sys.addaudithook(die)
        return softbow(*train, out).status

    softbow(*train, tmp_path / "new")
    softbow(*train, tmp_path / "old", "--set", "codebook.size=5")
    for number in count():
        shutil.rmtree(out, ignore_errors=True)
        if retraining:
            shutil.copytree(tmp_path / "old", out)
        if in_a_fork(partial(killed_at, number)) == (0, 0):
            break
        if retraining:
            dimensions = read_model(out).dimensions
            complete = json.loads((out / "run.json").read_text())["complete"]
            assert not complete or read_rows(out / "results.csv")[0]["dimensions"] == str(
                dimensions
            )
        if number < 7:  # The later renames are all those of the report's files.
            assert softbow(*train, out).status == 0
            assert read_model(out).dimensions == 40
    assert number > 12
