import gc
import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import numpy as np
import pytest

from softbow.config.schema import FAMILIES
from softbow.core.jit import cache_folder
from softbow.report import drawing
from tests import s3
from tests.drawing import write_dataset
from tests.runs import numbers, run, stored


class Clean(NamedTuple):
    store: Path
    numbers: dict
    stored: dict


@pytest.fixture(scope="session", autouse=True)
def rare_collections():
    """Spare the garbage collector the libraries and the collected tests, as the command does."""
    gc.freeze()
    gc.set_threshold(100_000)


@pytest.fixture(scope="session", autouse=True)
def no_cloud():
    """Hide the machine's own cloud settings, so that no test can ask another address."""
    with mock.patch.dict(os.environ, s3.environment("127.0.0.1:9")):
        for name in "AWS_PROFILE", "AWS_SESSION_TOKEN", "AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT":
            os.environ.pop(name, None)
        yield


@pytest.fixture(scope="session", autouse=True)
def used_before():
    """Spare whichever test comes first the line about compiling."""
    cache_folder().mkdir(parents=True, exist_ok=True)


@pytest.fixture(scope="session", autouse=True)
def blank_figures():
    """Spare each run in this process the drawing of its figures. Yield the real function."""
    real = drawing.render
    with mock.patch.object(drawing, "render", return_value=("<svg/>", b"", set())):
        yield real


@pytest.fixture(scope="module")
def real_figures(blank_figures):
    with mock.patch.object(drawing, "render", blank_figures):
        yield


@pytest.fixture(scope="session")
def images(tmp_path_factory):
    """Three classes of six. Tests that change images use `own_images`."""
    return write_dataset(tmp_path_factory.mktemp("shared") / "images", per_class=6, side=48)


@pytest.fixture
def own_images(images, tmp_path):
    return shutil.copytree(images, tmp_path / "images")


@pytest.fixture(scope="session")
def clean(images, tmp_path_factory):
    """The base config, run with nothing in its way."""
    store = tmp_path_factory.mktemp("clean") / "store"
    return Clean(store, numbers(run(images, store)), stored(store))


@pytest.fixture
def store(tmp_path):
    return tmp_path / "store"


@pytest.fixture
def warm(clean, store):
    return shutil.copytree(clean.store, store)


@pytest.fixture
def in_new_processes(tmp_path, monkeypatch):
    """Have every Python that is started, workers included, run some code first."""

    def install(code):
        (folder := tmp_path / "site").mkdir()
        (folder / "sitecustomize.py").write_text(code)
        monkeypatch.syspath_prepend(folder)
        monkeypatch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)

    return install


@pytest.fixture
def quick_restarts(monkeypatch):
    """Fork each new worker from one that has imported Dask, for the tests that kill many."""
    monkeypatch.setenv("DASK_DISTRIBUTED__WORKER__MULTIPROCESSING_METHOD", "forkserver")


@pytest.fixture(scope="session")
def data():
    """The folder of real datasets."""
    if not os.environ.get("SOFTBOW_DATA"):
        pytest.skip("SOFTBOW_DATA is not set")
    return Path(os.environ["SOFTBOW_DATA"]).resolve()


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def registries(monkeypatch):
    """Forget the plug-ins that a test registers."""
    monkeypatch.setattr(sys, "path", [*sys.path])
    for family in FAMILIES.values():
        monkeypatch.setattr(family, "kinds", dict(family.kinds))


@pytest.fixture
def small_disk(tmp_path):
    """A file system of 64 kB."""
    (folder := tmp_path / "disk").mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=64k", "tmpfs", folder]
    if not shutil.which("mount") or subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("mounting needs root on Linux")
    yield folder
    subprocess.run(["umount", "--lazy", folder], check=True)
