"""The configs of datasets on which no figure was measured, run small on drawn images."""

import numpy as np
import pytest
from PIL import Image

from softbow.config.loading import load_config
from tests.commands import read_rows, softbow
from tests.drawing import annotate, draw

ACTIONS = ("phoning", "running", "walking")
SMALL = ("codebook.size=24", "codebook.sample=2000")


@pytest.fixture(autouse=True)
def stand_ins(tmp_path, monkeypatch):
    monkeypatch.setenv("SOFTBOW_DATA", str(tmp_path))
    monkeypatch.chdir(tmp_path)


def run(name, *settings):
    """The rows of the results, once every arm is known to have some."""
    overrides = [f"--set={setting}" for setting in (*SMALL, *settings)]
    ended = softbow("run", name, *overrides, "--store", "store", "--out", "out")
    assert ended.status == 0, ended.err
    rows = read_rows("out/results.csv")
    assert {row["arm"] for row in rows} == {arm.name for arm in load_config(name).arms}
    return rows


@pytest.mark.parametrize(
    "name", ["all", "caltech101-three-scales", "caltech11-mix-order", "uiuc8-mix-order"]
)
def test_lius_configs_tell_grey_and_color_stripes_apart(name, tmp_path, rng):
    classes = ("Faces", "ketch", "watch")
    for dataset in ("caltech101", "scene15", "uiuc8"):
        for label, folder in enumerate(tmp_path / dataset / title for title in classes):
            folder.mkdir(parents=True)
            for number in range(6):
                image = draw(label, rng, side=48 + 8 * number, color=number % 2)
                Image.fromarray(image).save(folder / f"{number}.jpg")
    few = "dataset.splits={train: 4, test: 2, repeats: 1}", f"dataset.classes={list(classes)}"
    assert {float(row["accuracy"]) for row in run(f"liu2011/{name}", *few)} == {1}


def test_the_voc_config_scores_persons_and_writes_the_challenges_files(tmp_path, rng):
    root = tmp_path / "voc_action/VOC2010"
    for folder in ("Annotations", "JPEGImages", "ImageSets/Action"):
        (root / folder).mkdir(parents=True)
    for part, numbers in {"train": range(15), "val": range(15, 21)}.items():
        for number in numbers:
            Image.fromarray(draw(number % 3, rng, side=96)).save(
                root / f"JPEGImages/2010_{number}.jpg"
            )
            annotate(root, f"2010_{number}", [(1, 1, 90, 96)], size=(96, 96))
        for label, action in enumerate(ACTIONS):
            lines = (f"2010_{n} 1 {1 if n % 3 == label else -1}\n" for n in numbers)
            (root / f"ImageSets/Action/{action}_{part}.txt").write_text("".join(lines))
    rows = run("koniusz2011/voc2010-action")
    assert {float(row["map"]) for row in rows} == {1}
    files = list((tmp_path / "out").rglob("comp9_action_val_running.txt"))
    assert len(files) == len(rows)
    for file in files:
        images, _, scores = np.loadtxt(file, str).T
        assert set(images[scores.astype(float).argsort()[-2:]]) == {"2010_16", "2010_19"}
