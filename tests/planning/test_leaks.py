"""Copies and words that could make a score too high."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scipy.ndimage import gaussian_filter

from softbow.classifiers.kda import Kda
from softbow.core.items import Item
from softbow.datasets.copies import grouped_with_copies
from softbow.datasets.files import File
from softbow.datasets.listing import Listing
from softbow.datasets.readers.reader import Reader
from tests.commands import TINY, read_rows, softbow
from tests.drawing import write_dataset

TRAIN = "train", "photos", "--out", "out", "--config", "tiny.yaml"
RUN = "run", "tiny.yaml", "--data", "photos", "--out", "out"


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("SOFTBOW_STORE", raising=False)
    Path("tiny.yaml").write_text(json.dumps(TINY | {"classifier": "kda"}))


def write_noise(folder, rng, count=8, turns=3):
    """Two classes of blurred noise. Each picture has some flipped and turned copies."""
    for label, number in np.ndindex(2, count):
        noise = gaussian_filter(rng.normal(size=(64, 64)), 1.5)
        image = Image.fromarray(np.uint8(np.clip(128 + 250 * noise, 0, 255)))
        Path(folder, str(label)).mkdir(parents=True, exist_ok=True)
        for turn, copy in enumerate([image, *map(image.transpose, list(Image.Transpose)[:turns])]):
            copy.save(f"{folder}/{label}/{number}-{turn}.png")


def divided():
    """Count the pictures that have copies in two parts of one split."""
    parts = {}
    for row in read_rows("out/splits.csv"):
        parts.setdefault((row["split"], row["path"].partition("-")[0]), set()).add(row["part"])
    return sum(len(own) > 1 for own in parts.values())


@pytest.mark.parametrize("splits", ["{folds: 4}", "{train: 8, repeats: 3}"])
def test_train_keeps_turned_copies_on_one_side_of_its_splits_and_inner_folds(
    rng, splits, monkeypatch
):
    write_noise("photos", rng)
    tuned, fit_kernels = [], Kda.fit_kernels
    monkeypatch.setattr(
        Kda, "fit_kernels", lambda *args: tuned.append(args[2]) or fit_kernels(*args)
    )
    ended = softbow(*TRAIN, "--set", f"dataset.splits={splits}")
    assert (ended.status, divided(), "Without the" in ended.out) == (0, 0, False)
    rows = read_rows("out/duplicates.csv")
    assert (len(rows), {row["leaking_splits"] for row in rows}) == (64, {"0"})
    assert all(one.grouped and np.ptp(one.folds.reshape(-1, 4), axis=1).max() == 0 for one in tuned)
    assert "copies: together" in Path("out/config.yaml").read_text()


@pytest.mark.parametrize(("copies", "listed"), [("null", 64), ("report", 64), ("ignore", 0)])
def test_a_run_only_reports_copies_unless_it_is_told_otherwise(rng, copies, listed):
    write_noise("photos", rng)
    assert softbow(*RUN, "--set", f"dataset.copies={copies}").status == 0
    assert (divided() > 0, len(read_rows("out/duplicates.csv"))) == (True, listed)


def test_the_datas_own_split_is_kept_and_scored_again_without_what_leaks(rng):
    write_noise("photos/train", rng, turns=0)
    write_noise("photos/test", rng, count=4, turns=0)
    for name in "0/0", "1/0":
        shutil.copy(f"photos/train/{name}-0.png", f"photos/test/{name}-copy.png")
    ended = softbow(*TRAIN)
    rows = [row for row in read_rows("out/predictions.csv") if "copy" not in row["path"]]
    score = 100 * np.mean([row["label"] == row["truth"] for row in rows])
    line = f"Without the 2 test items with a copy in training: {score:.1f}%."
    assert ended.out.splitlines()[2] == line
    assert line in Path("out/report.html").read_text()


def test_a_class_of_nothing_but_copies_is_still_trained_on_and_the_leak_is_said(rng):
    write_noise("photos", rng, count=1, turns=5)
    ended = softbow(*TRAIN)
    assert (ended.status, "Copies cannot be kept on one side" in ended.err) == (0, True)
    assert "Every test item has a copy" in ended.out


def test_a_few_copies_are_not_scored_when_they_are_left_out_alone(rng, monkeypatch):
    write_noise("photos", rng, count=20, turns=0)
    shutil.copy("photos/0/0-0.png", "photos/0/0-1.png")
    scored = set()
    monkeypatch.setattr(
        "softbow.classifiers.data.Labels.score",
        lambda labels, rows, _: scored.add(len(labels.folds) - len(rows)) or 0.0,
    )
    assert softbow(*TRAIN).status == 0
    assert scored == {0, 2}


def test_copies_join_the_groups_that_their_items_have():
    items = [
        Item(name, name, ("x",), group)
        for name, group in zip("abcdef", [*"ppqr", None, None], strict=True)
    ]
    listing = Listing.of("", items, [File("", "", 0)] * 6, Reader())
    groups = grouped_with_copies(listing, [[1, 2], [2, 4]]).groups.tolist()
    assert groups == [1, 1, 1, 2, 1, 0]


def test_including_the_test_part_changes_the_model_and_not_the_score():
    write_dataset("photos/train", per_class=4, side=48)
    write_dataset("photos/test", per_class=2, side=48, seed=1)
    written = []
    for flags in [], ["--include-test"]:
        assert softbow(*TRAIN, *flags).status == 0
        decided = [(row["label"], row["score"]) for row in read_rows("out/predictions.csv")]
        written.append([decided, Path("out/model.zarr/zarr.json").read_bytes()])
    assert [a == b for a, b in zip(*written, strict=True)] == [True, False]


def test_train_says_when_its_words_see_the_test_folds():
    write_dataset("photos", per_class=5, side=48)
    said = (softbow(*TRAIN, "--set", f"codebook.fit_on={on}").err for on in ("all", "train"))
    assert ["the test folds too" in text for text in said] == [True, False]
