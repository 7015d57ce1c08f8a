import json

import numpy as np
import pytest

from softbow.datasets import demo
from tests.commands import read_rows, softbow


@pytest.mark.parametrize("label", demo.PICTURES)
def test_no_pixel_is_in_both_a_training_and_a_test_crop(label, monkeypatch):
    monkeypatch.setattr(demo, "_relit", lambda crop, rng: crop)
    height, width = demo.PICTURES[label]().shape[:2]
    y, x = np.indices((height, width))
    checkers = np.where((y < height // 2) == (x < width // 2), 255, 51).astype(np.uint8)
    for part, level in ("train", 1.0), ("test", 0.2):
        assert np.allclose(demo.crops(checkers, part, demo.COUNTS[part], label), level, atol=1e-5)


def test_the_demo_tells_the_methods_apart_and_a_second_run_computes_nothing(tmp_path):
    command = ("demo", "--out", tmp_path / "out", "--store", tmp_path / "store")
    assert softbow(*command).status == 0
    scores = [float(row["accuracy_mean"]) for row in read_rows(tmp_path / "out" / "summary.csv")]
    differences = {row["arm"]: row for row in read_rows(tmp_path / "out" / "comparisons.csv")}
    assert float(differences["Localized soft"]["low"]) > 0
    assert float(differences["Localized soft"]["p"]) < 0.05
    assert all(0.5 < score < 0.95 for score in scores)
    assert softbow(*command).status == 0
    stages = json.loads((tmp_path / "out" / "run.json").read_text())["stages"]
    assert not any(stage["computed"] for stage in stages.values())
