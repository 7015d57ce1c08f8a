"""Today's softbow against the recordings of earlier ones: 01 of release 0.1.0, 04 of 0.2.0."""

import json
import os
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
import zarr
from numpy.testing import assert_allclose

from softbow import BagOfWords, load
from softbow.config.loading import load_config
from softbow.datasets.files import look_up
from softbow.planning.fitting import fit_arms, plan_or_raise
from softbow.planning.plan import Goal, make_plan
from softbow.planning.session import Session
from softbow.runtime.executor import Executor
from softbow.storage.store import Store
from tests.commands import read_rows, softbow
from tests.golden.recording import SAVED, images, run_sweep, stamped_by_name
from tests.golden.versions import versions

RECORDINGS = sorted((Path(__file__).parents[1] / "fixtures/recordings").glob("*.tar.xz"))
# Each kind of entry, by its stage and the start of an array's or an attribute's name. A kind is
# computed from those before it.
KINDS = [
    ("extract", "counts"),
    ("learn", "axes"),
    ("learn", "words"),
    ("smooth", "counts"),
    ("smooth", "sigmas"),
    ("smooth", "error"),
    ("encode", "counts"),
    ("kernel", "part0"),
    ("classify", "plane"),
    ("classify", "decisions"),
]
# These kinds are computed only while a later one is missing.
NEEDED_FOR = {KINDS[3]: KINDS[4:6], KINDS[6]: KINDS[7:], KINDS[7]: KINDS[8:]}


@pytest.fixture(scope="module", params=RECORDINGS, ids=lambda path: path.name[:2])
def unpacked(request, tmp_path_factory):
    shutil.unpack_archive(request.param, folder := tmp_path_factory.mktemp("recording"))
    return folder


@pytest.fixture
def recording(unpacked, tmp_path, monkeypatch):
    """Work in a copy of a recording, and tell whether it has today's versions."""
    # softbow replaces files and never writes into them, so links will do.
    shutil.copytree(unpacked, tmp_path, copy_function=os.link, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return json.loads(Path("versions.json").read_text()).items() <= versions().items()


def header(entry):
    return json.loads((entry / "zarr.json").read_text())["attributes"]


def kind_of(entry):
    names = {*(stored := header(entry))["arrays"], *stored["attrs"]}
    return next((k for k in KINDS if k[0] == entry.parent.name and k[1] in names), None)


def values_of(entry):
    """What an entry holds, in a form that changes little when rounding does."""
    attrs, group = header(entry)["attrs"], zarr.open_group(entry, mode="r")
    values = {name: group[name][...] for name in header(entry)["arrays"]}
    for name in [name for name in values if name.startswith("mask")]:
        mask = np.unpackbits(values.pop(name), bitorder="little").astype(np.float32)
        mask[mask > 0] = values[name.replace("mask", "values")]
        values[name.replace("mask", "values")] = mask
    values.pop("dual", None)  # Other dual coefficients can give the same decisions.
    numbers = {key: attrs[key] for key in ("unit", "sigmas", "errors", "error") if key in attrs}
    return values | numbers | attrs.get("values", {})


def test_the_last_recording_has_every_method_at_its_version(tmp_path):
    shutil.unpack_archive(RECORDINGS[-1], tmp_path)
    assert json.loads((tmp_path / "versions.json").read_text()) == versions()
    used = {"reader", "transform"}
    for arm in load_config(tmp_path / "config.json").arms:
        used.add(f"classifier {arm.classifier.kind}")
        for channel in arm.channels:
            used.add(f"kernel {channel.kernel}")
            for family in ("descriptor", "codebook", "coding", "pooling"):
                used.add(f"{family} {getattr(channel, family).kind}")
    assert used == set(versions())


@pytest.mark.parametrize("kind", KINDS, ids=" ".join)
def test_an_entry_that_is_computed_again_has_the_same_key_and_values(recording, kind):
    """Its inputs are the recorded ones, so rounding on another CPU cannot build up."""
    golden = {}
    for entry in list(Path("store").glob("*/*")):
        if (found := kind_of(entry)) == kind:
            golden[entry] = values_of(entry)
        if found == kind or found in NEEDED_FOR.get(kind, ()):
            shutil.rmtree(entry)
    assert golden
    with stamped_by_name(), Executor(Store(Path("store").absolute()), None) as executor:
        sweep, session = load_config("config.json"), Session(executor)
        for arm in fit_arms(session, make_plan(session, sweep, Goal())).arms:
            plan_or_raise(session, arm.scored[0])
    for entry, expected in golden.items():
        if not recording and not entry.exists():
            continue  # A version was raised, and so the key has changed.
        assert entry.exists(), "A key has changed, though no version has."
        found, about = values_of(entry), header(entry)["attrs"]["about"]
        assert found.keys() == expected.keys()
        for name, value in expected.items():
            error = np.linalg.norm(np.subtract(found[name], value, dtype=float))
            scale = np.linalg.norm(np.asarray(value, float))
            assert error <= 2e-3 * scale, f"{about}: {name} has changed. Raise the version."


def test_a_recorded_store_is_reused_and_gives_the_same_results(recording):
    """An arm whose classifier has a later version is fitted again, and nothing else is computed."""
    raised = {
        name
        for name, _ in json.loads(Path("versions.json").read_text()).items() - versions().items()
    }
    arms = load_config("config.json").arms
    refitted = [arm.name for arm in arms if f"classifier {arm.classifier.kind}" in raised]
    # Earlier softbows looked for copies in another way.
    pictures = sum("pairs" not in header(e)["attrs"] for e in Path("store/explain").iterdir())
    stages = run_sweep()
    assert stages.pop("explain")["reused"] == pictures
    assert stages.pop("classify")["computed"] == len(refitted)
    assert {name: stage["computed"] for name, stage in stages.items()} == dict.fromkeys(
        ["extract", "learn", "smooth", "encode", "kernel"], 0
    )
    for found, expected in zip(read_rows("out/results.csv"), read_rows("results.csv"), strict=True):
        for column, text in () if found["arm"] in refitted else expected.items():
            assert found[column] == text or float(found[column]) == pytest.approx(float(text))


def test_a_file_is_stamped_as_in_the_first_release(tmp_path):
    (file := tmp_path.resolve() / "image.png").write_text("pixels")
    status = file.stat()
    [found] = look_up([str(file)])
    assert found.stamp == f"{file}|6|{status.st_mtime_ns}|{status.st_ctime_ns}"


def test_recorded_models_and_pickles_decide_as_they_did(recording):
    for arm in SAVED:
        folder, expected = Path("saved", arm), np.load(f"saved/{arm}/expected.npz")
        pickled = {file.stem: pickle.loads(file.read_bytes()) for file in folder.glob("*.pickle")}
        assert type(pickled["estimator"]) is BagOfWords
        again = "estimator", pickle.loads(pickle.dumps(pickled["estimator"]))
        for name, model in [("model", load(folder)), *pickled.items(), again]:
            assert_allclose(model.transform(images()), expected[f"{name} signatures"], atol=2e-3)
            if arm != "none":
                decisions = expected[f"{name} decisions"]
                assert_allclose(model.decision_function(images()), decisions, atol=2e-3)
                assert (model.predict(images()) == model.classes_[decisions.argmax(axis=1)]).all()


def test_a_recorded_export_is_known_as_ours_and_has_the_same_layout(recording):
    before = {name: array[...] for name, array in zarr.open_group("signatures.zarr").arrays()}
    assert softbow("encode", "saved/soft", "images", "--out", "signatures.zarr").status == 0
    after = zarr.open_group("signatures.zarr")
    assert_allclose(after["signatures"][...], before["signatures"], atol=2e-3)
    assert all((after[name][...] == before[name]).all() for name in ("paths", "labels"))


def test_a_kda_model_of_the_first_release_decides_as_it_did(tmp_path, monkeypatch):
    """The presets use `kda`, whose version has been raised. Release 0.1.0 wrote this fixture."""
    shutil.unpack_archive(RECORDINGS[0], tmp_path)
    shutil.unpack_archive(RECORDINGS[0].parents[1] / "released_kda.tar.xz", tmp_path / "kda")
    monkeypatch.chdir(tmp_path)
    expected = np.load("kda/decisions.npz")
    models = {
        "model": load("kda"),
        "estimator": pickle.loads(Path("kda/estimator.pickle").read_bytes()),
    }
    for name, model in models.items():
        assert_allclose(model.decision_function(images()), expected[name], atol=2e-3)
