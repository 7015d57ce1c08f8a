"""Paths, names and settings of the machine that must give one line, or make no difference."""

import io
import json
import os
import resource
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import zarr
from numpy.testing import assert_array_equal
from PIL import Image

from softbow import BagOfWords, load
from tests.commands import TINY, fitted_on, read_rows, refusal, saved, softbow
from tests.planning.test_faults import in_a_fork
from tests.runs import BASE, stored

NOBODY = 65534
PLACES = [
    ("train", "{}", "--config", "c.json"),
    ("train", "images", "--config", "{}"),
    ("train", "images", "--config", "c.json", "--out", "{}"),
    ("train", "images", "--config", "c.json", "--store", "{}"),
    ("run", "c.json", "--data", "images", "--cluster", "{}"),
    ("run", "c.json", "--data", "images", "--plugin", "{}"),
    ("predict", "{}", "images"),
    ("predict", "model", "{}"),
    ("predict", "model", "images", "--out", "{}"),
    ("encode", "model", "images", "--out", "{}"),
    ("store", "ls", "--store", "{}"),
]


@pytest.fixture(scope="module")
def model(images, tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    return saved(fitted_on(images, folder), folder / "model")


@pytest.fixture(autouse=True)
def project(own_images, model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("SOFTBOW_STORE", raising=False)
    shutil.copytree(model, "model")
    Path("c.json").write_text(json.dumps(BASE))


def command(*args, **options):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True} | options
    return subprocess.run([sys.executable, "-m", "softbow", *args], **options)


@pytest.mark.parametrize("place", PLACES, ids=" ".join)
@pytest.mark.parametrize("path", ["loop/x", "x" * 300 + "/x"], ids=["loop", "long"])
def test_a_path_that_leads_nowhere_gets_one_line(place, path):
    os.symlink("loop", "loop")
    ended = softbow(*(word.format(path) for word in place))
    assert ended.status in (1, 2)
    assert path.partition("/")[0] in ended.err.splitlines()[-1]


@pytest.mark.skipif(os.geteuid() != 0, reason="changing the user needs root")
def test_a_folder_that_cannot_be_entered_is_named():
    def as_nobody():
        os.setuid(NOBODY)
        return softbow("store", "ls", "--store", "private/store")

    softbow("store", "ls")  # Imports what the other user may not be able to read.
    Path("private").mkdir(mode=0o700)
    _, ended = in_a_fork(as_nobody)
    assert (ended.status, ended.err) == (2, f"{Path.cwd()}/private/store: Permission denied.\n")


def test_a_full_standard_output_gets_one_line(warm):
    with open("/dev/full", "w") as full:
        ended = command("store", "ls", "--store", warm, stdout=full)
    assert (ended.returncode, ended.stderr) == (1, "Cannot go on: No space left on device.\n")


def test_sizes_that_are_only_claimed_are_refused_at_once():
    def limit():
        resource.setrlimit(resource.RLIMIT_AS, (8 << 30, 8 << 30))

    zarr.create_array("huge.zarr", shape=(10**10, 4, 8), chunks=(1, 4, 8), dtype="f4")
    os.truncate(next(Path("model").glob("*/codebook*/c.*")), 50 * 10**9)
    for args, cause in [
        (("train", "huge.zarr"), "claims 10,000,000,000 items"),
        (("predict", "model", "images"), "model.zarr is damaged"),
    ]:
        ended = command(*args, preexec_fn=limit)
        assert (ended.returncode, cause in ended.stderr) == (2, True), ended.stderr


def test_a_name_cannot_drive_the_terminal():
    name = "\x1b[2J\nFake"
    Path("images/class0", f"{name}.png").write_text("not an image")
    for ended in (
        softbow("train", "images", "--config", "c.json", "--out", name),
        softbow("predict", name, "images", "--out", f"{name}.csv"),
        softbow("predict", name, f"{name}/absent"),
    ):
        assert "[2J Fake" in ended.err
        assert "\x1b" not in ended.out + ended.err
        assert "\nFake" not in ended.out + ended.err


def test_a_dash_is_standard_output():
    ended = softbow("predict", "model", "images", "--out", "-")
    softbow("predict", "model", "images")
    assert ended.out == Path("predictions.csv").read_text()
    assert "cannot be -" in refusal("encode", "model", "images", "--out", "-")
    assert "cannot be -" in refusal("train", "images", "--out", "-")
    assert not Path("-").exists()


def test_predict_with_workers_writes_only_its_output(tmp_path):
    before = set(tmp_path.iterdir())
    assert softbow("predict", "model", "images", "--workers", 1, workers=True).status == 0
    assert set(tmp_path.iterdir()) - before == {tmp_path / "predictions.csv"}
    assert len(read_rows("predictions.csv")) == 18


def test_an_image_may_be_bytes_a_file_or_a_pillow_image():
    paths, model = sorted(Path("images").glob("*/*")), load("model")
    content = paths[0].read_bytes()
    for given in (content, io.BytesIO(content), Image.open(paths[0]), os.fsencode(paths[0])):
        assert_array_equal(model.transform(given), model.transform(paths[0]))
    labels, contents = [path.parent.name for path in paths], [path.read_bytes() for path in paths]
    first, second = (BagOfWords(TINY).fit(X, labels).transform(X) for X in (paths, contents))
    assert_array_equal(first, second)


def test_a_users_zarr_and_dask_settings_make_no_difference(clean):
    settings = {
        "ZARR_DEFAULT_ZARR_FORMAT": "2",
        "DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION": "True",
    }
    environment = os.environ | settings
    ended = command("run", "c.json", "--data", "images", "--workers", "1", env=environment)
    assert ended.returncode == 0, ended.stderr
    assert stored(Path("softbow-store"), "classify").items() <= clean.stored.items()
    assert command("encode", "model", "images", env=environment).returncode == 0
    assert zarr.open_group("signatures.zarr").metadata.zarr_format == 3


@pytest.mark.parametrize(("n_jobs", "workers"), [(-1, 4), (-2, 3), (-9, 1), (2, 2)])
def test_negative_n_jobs_count_back_from_the_cpus(monkeypatch, n_jobs, workers):
    monkeypatch.setattr("softbow.runtime.cluster.resources.default_workers", lambda: 4)
    assert BagOfWords(n_jobs=n_jobs)._target().workers == workers
