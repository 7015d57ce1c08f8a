"""Faults that could end in a wrong result with status 0."""

import errno
import io
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import zarr
from PIL import Image

from softbow.core.errors import InputError
from softbow.planning import plan
from softbow.report.sigma_plots import error_curves
from softbow.runtime.cluster.target import Target
from softbow.storage import groups
from tests.commands import TINY, fitted_on, saved, softbow
from tests.drawing import write_dataset
from tests.runs import BASE, computed, numbers, run, stored

MACHINE_FAULTS = [
    ImportError("no codec"),
    MemoryError(),
    AttributeError("no such function"),
    OSError(errno.EMFILE, "Too many open files"),
    OSError(errno.ENOSPC, "No space left on device"),
]

# As a Linux NFS client does, remember that a name was absent until its folder is listed.
NFS_CLIENT = """
import errno, os, sys

absent, store = set(), {store!r}

def look_up(path):
    path = os.fspath(path) if isinstance(path, (str, os.PathLike)) else ""
    if path.startswith(store + "/") and "/." not in path and "/logs" not in path:
        for name in (path, *(path[:i] for i in range(len(store) + 1, len(path)) if path[i] == "/")):
            if name in absent or not os.access(name, os.F_OK):
                absent.add(name)
                raise FileNotFoundError(errno.ENOENT, "No such file or directory", path)

def hook(event, args):
    if event in ("open", "os.listdir"):
        look_up(args[0])
    if event in ("os.listdir", "os.rename"):
        folder = os.fspath(args[0]) if event == "os.listdir" else os.path.dirname(args[1])
        absent.difference_update([name for name in absent if os.path.dirname(name) == folder])

def stat(path, *args, stat=os.stat, **keys):
    look_up(path)
    return stat(path, *args, **keys)

def mkdir(path, *args, mkdir=os.mkdir, **keys):
    absent.discard(os.fspath(path))
    return mkdir(path, *args, **keys)

sys.addaudithook(hook)
os.stat, os.mkdir = stat, mkdir
"""


@pytest.fixture
def once_listed(monkeypatch):
    """Have the next run call a function between listing its data and reading it."""

    def install(function):
        def bind(*args, bind=plan.bind, **keys):
            monkeypatch.setattr(plan, "bind", bind)
            bound = bind(*args, **keys)
            function()
            return bound

        monkeypatch.setattr(plan, "bind", bind)

    return install


def test_a_link_that_is_switched_does_not_poison_the_store(images, store, tmp_path, once_listed):
    other, link = write_dataset(tmp_path / "v2", per_class=6, side=48, seed=1), tmp_path / "images"

    def point_at(folder):
        link.unlink(missing_ok=True)
        link.symlink_to(folder)

    point_at(images)
    expected = numbers(run(link, tmp_path / "clean"))
    once_listed(lambda: point_at(other))
    with pytest.raises(InputError, match="it changed after the run had listed it"):
        run(link, store)
    point_at(images)
    assert numbers(run(link, store)) == expected


def test_a_file_that_is_rewritten_with_its_old_date_is_named(own_images, store, once_listed):
    file = own_images / "class1/02.png"
    content, status = file.read_bytes(), file.stat()

    def rewrite():
        file.write_bytes(bytes(len(content)))
        os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))

    once_listed(rewrite)
    assert "Skipped class1/02.png: it changed after" in run(own_images, store).said


def test_rows_of_a_zarr_array_that_changes_are_not_used(tmp_path, store, rng, once_listed):
    labels = {"labels": ["a", "b"] * 6}
    array = zarr.create_array(tmp_path / "t.zarr", data=rng.random((12, 9, 4)), attributes=labels)
    once_listed(lambda: array.__setitem__(0, 1))
    with pytest.raises(InputError, match="it changed after"):
        run(tmp_path / "t.zarr", store)


def test_a_probed_image_that_is_deleted_at_the_start_is_skipped(own_images, store, once_listed):
    once_listed((own_images / "class0/00.png").unlink)
    outcome = run(own_images, store, target=Target(workers=1))
    assert numbers(outcome)
    assert outcome.arms[0].dataset.skipped == {0: "No such file or directory"}


@pytest.mark.parametrize("fault", MACHINE_FAULTS, ids=repr)
@pytest.mark.parametrize("place", ["cv2.imdecode", "softbow.descriptors.grid_sift.histograms"])
def test_a_fault_of_the_machine_skips_no_image(images, tmp_path, monkeypatch, fault, place):
    monkeypatch.chdir(tmp_path)
    model, calls = saved(fitted_on(images, tmp_path), tmp_path / "model"), iter(range(15))
    module, _, name = place.rpartition(".")

    function = getattr(sys.modules[module], name)

    def failing(*args, **keys):
        if next(calls, None) is None:
            raise fault
        return function(*args, **keys)

    monkeypatch.setattr(place, failing)
    Path("c.json").write_text(json.dumps(BASE))
    copy = shutil.copytree(images, "copy")
    for command in (("predict", model, images), ("run", "c.json", "--data", copy)):
        ended = softbow(*command)
        assert ended.status == 1
        assert "Skipped" not in ended.err
        assert "damaged" not in ended.err + ended.out
    assert not Path("predictions.csv").exists()


def test_a_folder_with_a_runs_files_keeps_its_images(own_images, store, clean):
    for name in ("run.json", "config.yaml"):
        (own_images / "class0" / name).write_text("{}")
    assert numbers(run(own_images, store)) == clean.numbers


@pytest.mark.parametrize("lent", [{"root": True, "scale": 9}, {"pca": 6, "whiten": True}, {}])
def test_lent_words_bring_their_transform(images, store, tmp_path, lent):
    lender = saved(fitted_on(images, tmp_path, TINY | {"transform": lent}), tmp_path / "model")
    config = BASE | {"codebook": {"kind": "file", "path": str(lender)}}
    outcome = run(images, store, {"transform": {"scale": 0.1}}, config=config)
    assert numbers(outcome) == numbers(run(images, store, {"transform": lent}, config=config))
    assert any('so that replaces "scale=0.1"' in note for note in outcome.notes)


@pytest.mark.parametrize(("folder", "used"), [("test", False), ("val", False), ("train", True)])
def test_an_unlabelled_test_part_has_no_say_in_the_codebook(images, tmp_path, folder, used):
    def words():
        config = TINY | {"codebook": {"size": 8}}
        return fitted_on(tmp_path / "data", tmp_path, config).channels[0].vocabulary.state["words"]

    shutil.copytree(images, tmp_path / "data/train")
    (tmp_path / "data/testing").mkdir()
    shutil.copy(images / "class0/00.png", tmp_path / "data/testing")
    before = words()
    new = write_dataset(tmp_path / "new", per_class=3, side=48, seed=1) / "class1"
    shutil.copytree(new, tmp_path / "data" / folder, dirs_exist_ok=True)
    assert np.array_equal(words(), before) != used


def test_unlabelled_items_in_a_test_list_have_no_say_either(own_images, store, tmp_path):
    names = sorted(str(path.relative_to(own_images)) for path in own_images.glob("*/*"))
    (tmp_path / "train.txt").write_text("\n".join(names[::2]))
    (tmp_path / "test.txt").write_text("\n".join(names[1::2]))
    splits = {"kind": "given"} | {part: tmp_path / f"{part}.txt" for part in ("train", "test")}
    before = numbers(run(own_images, store, {"dataset.splits": splits}))
    shutil.copy(own_images / names[1], own_images / "loose.png")
    (tmp_path / "test.txt").write_text("\n".join([*names[1::2], "loose.png"]))
    assert numbers(run(own_images, store, {"dataset.splits": splits})) == before


@pytest.mark.parametrize(
    ("overrides", "said"),
    [
        ({"coding": "vlad", "pooling.kind": "sum"}, "pooling.kind: sum is replaced by average"),
        ({"coding": {"kind": "vlad", "beta": 3}}, "coding.beta has no effect with neighbors: 1"),
        ({"coding": {"kind": "llc", "sigma": 3}}, "coding.sigma has no effect with neighbors: 5"),
        ({"descriptor.points": 9}, "descriptor.points has no effect with detector: grid"),
        ({"classifier.mkl_norm": 3}, "classifier.mkl_norm has no effect with combine: average"),
        ({"classifier.combine": "mkl"}, "classifier.combine has no effect with a single kernel"),
        ({"pooling.signed": "keep"}, "pooling.signed has no effect with coding: soft"),
        ({"codebook": "none"}, 'The coding "soft beta=10" has no effect with codebook: none'),
        ({"channels": [{"name": "a"}, {"name": "b", "only": "color"}]}, '"b" is left out'),
        (
            {"sweep": {"coding.kind": ["soft", "hard"], "coding.neighbors": [2]}},
            "coding.neighbors has no effect with kind hard",
        ),
        (
            {"sweep": {"coding.neighbors": [8, 9]}},
            'same decision values: "coding.neighbors=8", "coding.neighbors=9"',
        ),
    ],
    ids=range(11),
)
def test_a_setting_that_is_replaced_or_ignored_is_named(images, warm, overrides, said):
    if "channels" in overrides:
        images = shutil.copytree(images, warm.parent / "grey")
        for path in images.glob("*/*"):
            Image.open(path).convert("L").save(path)
    outcome = run(images, warm, overrides)
    assert any(said in note for note in outcome.notes)


def test_plain_settings_get_no_note(images, warm):
    assert run(images, warm, {"sweep": {"coding": ["soft", "vlad"]}}).notes == []


def test_sigma_curves_that_differ_are_drawn_apart(images, warm):
    sweep = {
        "codebook.fit_on": ["train", "all"],
        "dataset.max_side": [40, 48],
        "coding.beta": [1, 2],
    }
    titles = [figure.title for figure in error_curves(run(images, warm, {"sweep": sweep}).arms)]
    assert len(set(titles)) == len(titles) == 4
    assert titles[0].endswith("(fit_on train, max_side 40)")


@pytest.mark.parametrize("number", [errno.EMFILE, errno.EIO, errno.ESTALE], ids=os.strerror)
@pytest.mark.parametrize("times", [1, 10**6])
def test_an_error_in_reading_deletes_no_entry(images, warm, clean, monkeypatch, number, times):
    failures = iter(range(times))

    def flaky(path, *args, open=io.open, **keys):
        if "/classify/" in str(path) and next(failures, None) is not None:
            raise OSError(number, os.strerror(number))
        return open(path, *args, **keys)

    with monkeypatch.context() as patch:
        patch.setattr(groups, "PAUSES", (0.002, 0.001, 0))
        patch.setattr(io, "open", flaky)
        outcome = run(images, warm)
    error = outcome.arms[0].splits[0].error
    assert error is None if times == 1 else error.endswith(f"{os.strerror(number)}.")
    assert (computed(outcome), stored(warm)) == ({}, clean.stored)


def test_hosts_that_remember_absent_names_share_a_store(
    images, store, clean, tmp_path, in_new_processes
):
    in_new_processes(NFS_CLIENT.format(store=str(store)))
    (config := tmp_path / "c.json").write_text(json.dumps(BASE))
    command = sys.executable, "-m", "softbow", "run", config, "--data", images, "--store", store
    ended = subprocess.run(
        [*command, "--workers", "2"], cwd=tmp_path, capture_output=True, text=True
    )
    assert (ended.returncode, "damaged" in ended.stderr) == (0, False), ended.stderr
    assert stored(store) == clean.stored
