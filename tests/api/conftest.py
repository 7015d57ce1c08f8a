import pytest

from tests.commands import fitted_on, saved
from tests.drawing import write_dataset


@pytest.fixture(scope="session")
def stripes(tmp_path_factory):
    """A saved model of three classes. Its training images lie beside it, in `images`."""
    folder = tmp_path_factory.mktemp("stripes")
    images = write_dataset(folder / "images", per_class=10, side=48)
    return saved(fitted_on(images, folder), folder / "model")


@pytest.fixture
def new(tmp_path, monkeypatch):
    """Work in a folder that has new images of those classes, in `new`."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("SOFTBOW_STORE", raising=False)
    return [str(p) for p in sorted(write_dataset("new", per_class=7, side=48, seed=1).glob("*/*"))]
