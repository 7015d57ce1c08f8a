"""The commands and the code of the guides, run as they are written."""

import re
import shlex
import shutil
import subprocess
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from PIL import Image

from softbow.datasets.demo import PICTURES, crops
from tests.commands import no_workers, read_rows, softbow
from tests.drawing import striped_part

DOCS = Path(__file__).parents[1] / "docs"


def follow(guide):
    names = {}
    text = (DOCS / guide).read_text(encoding="utf-8")
    for lead, language, block in re.findall(r"([^\n]*)\n\n```(\w+)\n(.*?)```", text, re.S):
        if language == "sh":
            for line in block.splitlines():
                source, _, line = line.rpartition("|")
                program, *args = shlex.split(line)
                ended = softbow(*args, typed=subprocess.check_output(source, shell=True, text=True))
                assert (program, ended.status) == ("softbow", 0), (line, ended)
        elif saved := re.search(r"`(\w+\.(py|yaml))`", lead):
            Path(saved[1]).write_text(block)
        elif language == "python":
            with no_workers():
                exec(block, names)
    return names


def others_than(label):
    return lambda _, names: [name for name in names if not name.startswith(label)]


@pytest.mark.usefixtures("registries")
def test_the_guides_lead_from_a_folder_to_right_answers(tmp_path, monkeypatch, blank_figures):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("SOFTBOW_STORE", raising=False)
    Path("new-photos").mkdir()
    for label in ("brick", "grass"):
        Path("photos", label).mkdir(parents=True)
        for number, crop in enumerate(crops(PICTURES[label](), "train", 10)):
            Image.fromarray(crop).save(f"photos/{label}/{number}.png")
        for number, crop in enumerate(crops(PICTURES[label](), "test", 2)):
            Image.fromarray(crop).save(f"new-photos/{label}{number}.jpg")
        shutil.copytree("new-photos", f"checked-photos/{label}", ignore=others_than(label))
    halves = [PICTURES[label]()[:80, -160:] for label in ("brick", "grass")]
    Image.fromarray(np.vstack(halves)).save("scene.tif")

    follow("walkthrough.md")
    assert [row["label"] for row in read_rows("predictions.csv")] == ["brick"] * 2 + ["grass"] * 2
    assert read_rows("evaluation/summary.csv")[0]["accuracy_mean"] == "1.0"
    tiles = [row["label"] for row in read_rows("tiles.csv")]
    assert (tiles[:3], tiles[6:]) == (["brick"] * 3, ["grass"] * 3)
    best = read_rows("matches.csv")[::5]
    assert [Path(row["path"]).parent.name for row in best] == ["brick"] * 2 + ["grass"] * 2

    with mock.patch("softbow.report.drawing.render", blank_figures):
        follow("research.md")
    curve = Path("curve/figures/learning-curve.csv")
    points = {(row["series"], float(row["x"])) for row in read_rows(curve)}
    assert points == {(name, size) for name in ("Localized soft", "Ranked") for size in (2, 4, 8)}
    assert curve.with_suffix(".pdf").read_bytes().startswith(b"%PDF")
    assert len(read_rows("curve/comparisons.csv")) == 3

    paths = sorted(map(str, Path("photos").glob("*/*")))
    names = follow("python.md")
    assert names["search"].predict(paths).tolist() == ["brick"] * 10 + ["grass"] * 10
    assert names["codes"].shape == (81, 41)

    follow("extending.md")
    labels = [row["label"] for row in read_rows("my-predictions.csv")]
    assert labels == ["brick"] * 2 + ["grass"] * 2


def test_the_guide_to_inspection_leads_to_the_defects(tmp_path, monkeypatch, rng):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("SOFTBOW_STORE", raising=False)
    Path("line").mkdir()
    Path("good-parts/good").mkdir(parents=True)
    for table, count, folders in (
        ("parts", 8, ["good-parts/good", "."]),
        ("later-parts", 2, ["line", "line"]),
    ):
        rows = ["path,label,group"]
        for label, folder, flaw in zip(
            ["good", "defective"], folders, [None, (20, 20)], strict=True
        ):
            for number in range(count):
                striped_part(rng, flaw).save(path := f"{folder}/{label}{number}.png")
                rows.append(f"{path},{label},{label}{number // 2}")
        Path(f"{table}.csv").write_text("\n".join(rows))

    follow("inspection.md")
    groups = {row["group"]: row["label"] for row in read_rows("parts-checked.csv")}
    assert groups == {"good0": "good", "defective0": "defective"}
    assert [row["label"] for row in read_rows("novelty.csv")] == ["not good"] * 2 + ["good"] * 2
