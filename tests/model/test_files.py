import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import softbow
from softbow.api.model import Model
from softbow.coding import CODINGS
from softbow.core.errors import InputError
from softbow.core.section import Plugin
from softbow.descriptors.sift import DenseSift
from softbow.model.files import read_model, read_vocabulary, staged_model
from softbow.model.format import MODEL_FORMAT
from tests.commands import TINY, contents, fitted_on, saved
from tests.drawing import write_dataset

FIXTURES = Path(__file__).parents[1] / "fixtures"
METHODS = {
    "soft": {"coding": "soft", "transform": {"root": True, "pca": 8, "whiten": True, "xy": 0.5}},
    "hard": {"coding": "hard", "classifier": {"kind": "kda", "kernel": "chi2"}},
    "gmm": {"coding": "gmm", "codebook": {"size": 12}, "classifier": {"kind": "linear"}},
    "llc": {"coding": "llc", "pooling": {"pyramid": [1, "3x1"]}},
    "sparse": {"coding": {"kind": "sparse", "lambda": 0.2}},
    "fisher": {"coding": "fisher", "codebook": {"size": 12}},
    "vlad": {"coding": "vlad"},
    "super_vector": {"coding": "super_vector", "codebook": {"size": 12}},
    "channels": {
        "channels": [
            {"name": "grey", "kernel": "intersection"},
            {"name": "color", "descriptor": "opponent_sift", "codebook": {"size": 5}},
        ],
        "pooling": {"kind": "mix_order", "orders": 2},
        "classifier": {"combine": "mkl"},
    },
}


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    return write_dataset(tmp_path_factory.mktemp("images"), per_class=4, side=48, color=True)


@pytest.fixture(scope="module")
def fitted(images, tmp_path_factory):
    return fitted_on(images, tmp_path_factory.mktemp("fit"))


def test_every_coding_is_among_the_methods_tested():
    assert {coding.model_fields["kind"].default for coding in CODINGS} <= set(METHODS)


@pytest.mark.parametrize("method", METHODS)
def test_a_moved_model_decides_exactly_as_before_it_was_saved(method, images, tmp_path):
    fitted = fitted_on(images, tmp_path, TINY | METHODS[method])
    saved(fitted, tmp_path / "model").rename(tmp_path / "moved")
    shutil.rmtree(tmp_path / "store")
    paths = sorted(images.glob("*/*"))
    model = softbow.load(tmp_path / "moved")
    assert_array_equal(model.decision_function(paths), Model(fitted).decision_function(paths))
    assert model.predict(paths).tolist() == [path.parent.name for path in paths]


def test_damage_to_any_file_is_refused(fitted, tmp_path):
    model = saved(fitted, tmp_path / "model")
    for path, whole in contents(model).items():
        flipped = whole.replace(b"class1", b"class9", 1) if path.suffix else b"\1" + whole[1:]
        for damaged in {None, whole[: len(whole) // 2], flipped} - {whole}:
            path.unlink() if damaged is None else path.write_bytes(damaged)
            with pytest.raises(InputError, match=r"model\.zarr is damaged"):
                read_model(model)
            path.write_bytes(whole)
    assert read_model(model).classes == fitted.classes


def test_a_newer_format_is_refused_by_name(fitted, tmp_path):
    file = saved(fitted, tmp_path) / "model.zarr" / "zarr.json"
    file.write_text(json.dumps({"attributes": {"format_version": MODEL_FORMAT + 1}}))
    with pytest.raises(InputError, match=f"model of format {MODEL_FORMAT + 1}.*Upgrade"):
        read_model(tmp_path)


def test_a_model_whose_descriptor_has_since_changed_is_refused(fitted, tmp_path, monkeypatch):
    saved(fitted, tmp_path)
    monkeypatch.setattr(DenseSift, "version", DenseSift.version + 1)
    with pytest.raises(InputError, match="Use that version, or train again"):
        read_model(tmp_path)


def test_only_a_later_version_of_a_classifier_is_refused(fitted, tmp_path, monkeypatch):
    method = type(fitted.classifier)
    saved(fitted, tmp_path / "earlier")
    with monkeypatch.context() as patch:
        patch.setattr(method, "version", method.version + 1)
        assert read_model(tmp_path / "earlier").classifier == fitted.classifier
        saved(fitted, tmp_path / "later")
    with pytest.raises(InputError, match="Use that version, or train again"):
        read_model(tmp_path / "later")


def test_a_plugin_classifier_accepts_only_its_own_version():
    class Mine(softbow.Classifier):
        version, plugin = 2, Plugin("mine.py", "")

    assert [Mine.accepts_version(version) for version in (1, 2, 3)] == [False, True, False]


def test_an_interrupted_save_leaves_the_earlier_model(fitted, images, tmp_path):
    before = contents(model := saved(fitted, tmp_path / "model"))
    other = fitted_on(images, tmp_path, TINY | {"seed": 1})
    with pytest.raises(KeyboardInterrupt), staged_model(model, other):
        raise KeyboardInterrupt
    assert contents(model) == before
    assert read_model(saved(other, model)).settings["seed"] == 1
    assert [path.name for path in model.iterdir()] == ["model.zarr"]


def test_a_model_lends_its_codebook(images, tmp_path):
    fitted = fitted_on(images, tmp_path, TINY | METHODS["channels"])
    model = saved(fitted, tmp_path / "model")
    assert read_vocabulary(model, "color").state["words"].shape == (5, 384)
    with pytest.raises(InputError, match="Choose from: grey, color"):
        read_vocabulary(model, None)
    with pytest.raises(InputError, match='Did you mean "grey"'):
        read_vocabulary(model, "gray")
    codebook = {"kind": "file", "path": str(model), "channel": "grey"}
    [borrower] = fitted_on(images, tmp_path, TINY | {"codebook": codebook}).channels
    assert_array_equal(*(c.vocabulary.state["words"] for c in (borrower, fitted.channels[0])))


def test_borrowed_words_keep_the_axes_that_they_were_learned_in(images, tmp_path):
    config = TINY | {"transform": {"pca": 8}}
    lender = fitted_on(images, tmp_path, config)
    codebook = {"kind": "file", "path": str(saved(lender, tmp_path / "model"))}
    others = write_dataset(tmp_path / "others", classes=2, per_class=3, seed=5)
    borrower = fitted_on(others, tmp_path, config | {"codebook": codebook})
    axes = (fitted.channels[0].vocabulary.projection["axes"] for fitted in (borrower, lender))
    assert_array_equal(*axes)


def test_a_model_of_the_first_format_decides_as_it_did_when_written(tmp_path):
    folder = FIXTURES / "model-format-1"
    paths = sorted(write_dataset(tmp_path, per_class=2, color=True, seed=1).glob("*/*"))
    expected = np.loadtxt(folder / "decisions.csv", delimiter=",")
    model = softbow.load(folder)
    assert_allclose(model.decision_function(paths), expected, atol=0.01)
    assert model.predict(paths).tolist() == [path.parent.name for path in paths]
