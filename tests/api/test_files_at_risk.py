"""Exports that are not whole, outputs that were edited, and input that is too much."""

import json
import os
import shutil
from pathlib import Path
from typing import Literal

import numpy as np
import pytest
from PIL import Image

from softbow import Classifier, register
from softbow.config.loading import load_config
from softbow.core.errors import InputError
from tests.commands import TINY, contents, fitted_on, refusal, saved, softbow


@pytest.fixture(scope="module")
def model(images, tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    return saved(fitted_on(images, folder), folder)


@pytest.fixture(autouse=True)
def project(own_images, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("SOFTBOW_STORE", raising=False)
    Path("tiny.yaml").write_text(json.dumps(TINY))


@pytest.mark.parametrize(
    "name", ["signatures", "paths", "labels", "stamps", "gains", "mean", "axes"]
)
def test_an_export_that_lacks_a_chunk_of_any_array_is_refused(model, name):
    assert softbow("encode", model, "images", "--dimensions=4", "--out=all.zarr").status == 0
    next(
        p for p in Path("all.zarr", name).rglob("*") if p.is_file() and p.name != "zarr.json"
    ).unlink()
    assert f'files of "{name}" are missing' in refusal("search", model, "all.zarr", "images")


def test_search_names_the_matches_that_have_changed_or_gone(model):
    softbow("encode", model, "images", "--out=all.zarr")
    search = "search", model, "all.zarr", shutil.copytree("images", "queries")
    assert "since it was encoded" not in softbow(*search).err
    os.remove("images/class0/00.png")
    shutil.copy("images/class0/01.png", "images/class1/01.png")
    said = softbow(*search).err
    assert "class0/00.png: a match whose file has gone" in said
    assert "class1/01.png: a match whose file has changed" in said


@pytest.mark.parametrize("heading", [",checked", ""])
@pytest.mark.parametrize(
    ("command", "table"),
    [
        ("predict MODEL images", "predictions.csv"),
        ("predict MODEL images --all-scores", "predictions.csv"),
        ("predict MODEL images/class0/00.png --tile=32 --map=out", "out/legend.csv"),
        ("search MODEL images images", "matches.csv"),
        ("explain MODEL images/class0 --out=out", "out/heat.csv"),
        ("evaluate MODEL images --out=out", "out/label_issues.csv"),
        ("train images --config=tiny.yaml --out=out", "out/predictions.csv"),
    ],
)
def test_a_table_with_a_users_column_is_not_replaced(model, command, table, heading):
    command = command.replace("MODEL", str(model)).split()
    assert softbow(*command).status == 0
    header, *rows = Path(table).read_text().splitlines()
    Path(table).write_text("\n".join([header + heading, *(f"{row},ok" for row in rows)]))
    before = contents(Path())
    assert "Move it" in refusal(*command)
    assert contents(Path()) == before


def test_a_plugins_decide_cannot_change_what_the_heat_map_is_drawn_from(registries):
    @register
    class Means(Classifier):
        kind: Literal["means"] = "means"

        def fit(self, signatures, truth):
            return {"means": signatures.T @ truth}

        def decide(self, parameters, signatures):
            values = signatures @ parameters["means"]
            signatures[:] = parameters["means"][:] = 0
            return values

    fitted = fitted_on("images", Path("scratch"), TINY | {"classifier": "means"})
    fitted.decisions(signatures := np.ones((1, 12), np.float32))
    assert (signatures.all(), fitted.parameters["means"].any()) == (True, True)


def test_too_many_tiles_are_refused_at_once(model):
    Image.new("L", (12_000, 12_000)).save("large.png")
    assert "143,256,961 tiles" in refusal("predict", model, "large.png", "--tile=32", "--stride=1")


@pytest.mark.parametrize(
    ("settings", "sizes"),
    [
        (
            ["dataset.splits={kind: per_class, repeats: 2}", "sweep.dataset.splits.train=[3,6]"],
            [3, 6],
        ),
        (["sweep.dataset.splits.train=[3,6]", "dataset.splits=per_class"], [3, 6]),
        (["dataset.splits={repeats: 2}", "sweep.dataset.splits.train=[3,6]"], [3, 6]),
        (["dataset.splits={train: 4, repeats: 2}", "sweep.dataset.splits.train=[3,6]"], None),
        (["dataset.splits.train=3", "sweep.dataset.splits.train=[3,6]"], None),
        (["dataset.splits.train=4", "sweep.size={few: {dataset.splits.train: 3}}"], None),
        (["sweep.dataset.splits.train=[3,6]", "sweep.size={few: {dataset.splits.train: 3}}"], None),
    ],
)
def test_a_sweep_that_is_set_takes_effect_or_is_refused(settings, sizes):
    if sizes:
        arms = load_config({}, data=".", overrides=settings).arms
        assert [arm.dataset.splits.train for arm in arms] == sizes
    else:
        with pytest.raises(InputError, match=r"dataset\.splits\.train: sweep\..* sets this too"):
            load_config({}, data=".", overrides=settings)


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("predict MODEL images/class0/00.png --tile=32 --map=out", "out/00-classes.tif"),
        ("explain MODEL images/class0/00.png --out=out", "out/heat.csv"),
    ],
)
def test_an_edited_map_or_explanation_is_not_replaced(model, command, name):
    command = command.replace("MODEL", str(model)).split()
    assert [softbow(*command).status for _ in range(2)] == [0, 0]
    Path(name).write_bytes(Path(name).read_bytes() + b"\n")
    assert "was edited" in refusal(*command)
    record = Path("out/.softbow-files.json")
    record.write_text(json.dumps([*json.loads(record.read_text())]))  # As 0.2.0 wrote it.
    assert softbow(*command).status == 0


def test_a_truth_column_that_the_user_added_is_kept(model):
    softbow("predict", model, "images")
    assert "kept" not in softbow("predict", model, "images/class0/00.png").err
    header, row = Path("predictions.csv").read_text().splitlines()
    Path("predictions.csv").write_text(edited := f"{header},truth\n{row},class2\n")
    assert "kept as predictions-1.csv" in softbow("predict", model, "images/class0/00.png").err
    assert Path("predictions-1.csv").read_text() == edited
