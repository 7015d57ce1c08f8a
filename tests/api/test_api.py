import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import softbow
from tests.commands import TINY, fitted_on, saved
from tests.drawing import write_dataset

SCRIPT = f"""
import softbow

print("started")
overrides = {{"dataset.splits.folds": 2}}
tables = softbow.run({TINY}, data="photos", overrides=overrides, store="store", workers=1)
print(tables.summary["accuracy_mean"].item(), len(tables.results))
"""


@pytest.fixture(scope="module")
def paths(tmp_path_factory):
    folder = write_dataset(tmp_path_factory.mktemp("images"), per_class=4, side=48, color=True)
    return sorted(folder.glob("*/*"))


@pytest.fixture(scope="module")
def model(paths, tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    return softbow.load(saved(fitted_on(paths[0].parents[1], folder), folder))


def test_the_public_names_are_these_and_all_exist():
    names = ["BagOfWords", "dense_sift", "load", "optimal_sigma", "run", "soft_assign"]
    names += ["Classifier", "Coding", "Descriptor", "Intermediates", "Model", "Pooling", "register"]
    assert softbow.__all__ == sorted(names)
    assert all(callable(getattr(softbow, name)) for name in names)
    assert not hasattr(softbow, "absent")


def test_run_needs_no_main_guard_and_writes_only_the_store(tmp_path):
    write_dataset(tmp_path / "photos", per_class=4, side=48)
    (tmp_path / "script.py").write_text(SCRIPT)
    ended = subprocess.run([sys.executable, "script.py"], cwd=tmp_path, capture_output=True)
    assert ended.stdout == b"started\n1.0 2\n", ended.stderr.decode()
    assert sorted(os.listdir(tmp_path)) == ["photos", "script.py", "store"]


def test_paths_and_pixels_in_any_container_give_the_same_signatures(model, paths):
    expected, images = model.transform(paths), [np.asarray(Image.open(path)) for path in paths]
    texts = [str(path) for path in paths]
    for items in (
        images,
        np.stack(images),
        map(Image.open, paths),
        np.array(texts),
        pd.Series(texts, index=range(5, 17)),
        pd.DataFrame({"path": texts}),
    ):
        assert_array_equal(model.transform(items), expected)
    assert_array_equal(model.transform(paths[0]), expected[:1])
    assert_allclose(model.transform([image / 255 for image in images]), expected, atol=0.01)


def test_no_items_give_no_rows(model):
    assert model.transform([]).shape == (0, 12)
    assert model.decision_function([]).shape == (0, 3)
    assert model.predict([]).shape == (0,)


def test_decisions_do_not_depend_on_how_items_are_cut_into_blocks(model, paths, monkeypatch):
    expected = model.decision_function(paths)
    monkeypatch.setattr("softbow.api.model.BLOCK_BYTES", 5 * 4 * 12)
    assert_allclose(model.decision_function(paths), expected, atol=1e-5)


@pytest.mark.parametrize(
    ("items", "says"),
    [
        (["absent.png"], r"absent\.png: No such file"),
        ([__file__], r"test_api\.py: not a JPEG"),
        ([np.eye(32), np.ones((5, 32, 32))], "item 1: .*more than four bands"),
        ([None], "item 0: expected pixels"),
        ([[[1, 2], [3]]], "item 0: "),
        (np.eye(32), "Put a single image in a list"),
        (np.ones((32, 32, 3)), "Put a single image in a list"),
        (None, "not NoneType"),
    ],
)
def test_a_bad_item_raises_and_is_named(model, items, says):
    with pytest.raises(softbow.InputError, match=says):
        model.predict(items)


@pytest.mark.parametrize("level", [1, np.nan])
def test_an_image_that_is_flat_or_all_nodata_warns(model, level):
    with pytest.warns(UserWarning, match="item 0 is flat|pixels") as caught:
        assert np.isfinite(model.transform([np.full((32, 32), level)])).all()
    assert "item 0 is flat" in str(caught[0].message)
