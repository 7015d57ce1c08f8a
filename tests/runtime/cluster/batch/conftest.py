import os
import sys

import pytest
import yaml

from tests.commands import softbow
from tests.drawing import write_dataset
from tests.runs import BASE

CONFIG = BASE | {"sweep": {"method": {"svm": {}, "linear": {"classifier.kind": "linear"}}}}


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    """A folder with the config, and the store and outputs of a local run."""
    folder = tmp_path_factory.mktemp("local")
    write_dataset(folder / "images")
    config = CONFIG | {"dataset": BASE["dataset"] | {"path": "images"}}
    (folder / "c.yaml").write_text(yaml.safe_dump(config))
    ended = softbow("run", folder / "c.yaml", "--store", folder / "store", "--out", folder / "out")
    assert ended.status == 0
    return folder


@pytest.fixture
def arguments(local, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", os.path.dirname(sys.executable), prepend=os.pathsep)
    return [local / "c.yaml", "--store", tmp_path / "store", "--out", tmp_path / "out"]
