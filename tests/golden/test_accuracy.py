"""Liu's method on real images."""

import pytest

from tests.commands import read_rows, softbow


def test_part_of_scene15_scores_as_in_the_first_release(data, tmp_path):
    rows = ["path,label"]
    for folder in sorted(path for path in (data / "scene15").iterdir() if path.is_dir()):
        rows += [
            f"{folder.name}/{path.name},{folder.name}" for path in sorted(folder.iterdir())[:60]
        ]
    (table := tmp_path / "part.csv").write_text("\n".join(rows))
    settings = "kind=table", f"root={data / 'scene15'}", "splits.train=30", "splits.repeats=3"
    ended = softbow(
        *("run", "liu2011/scene15", "--data", table, "--set", "codebook.size=256"),
        *(f"--set=dataset.{setting}" for setting in settings),
        *("--store", tmp_path / "store", "--out", tmp_path / "out"),
    )
    assert ended.status == 0, ended
    [summary] = read_rows(tmp_path / "out/summary.csv")
    # Another kind of CPU finds other words, which moves the score as another seed of them does.
    assert float(summary["balanced_accuracy_mean"]) == pytest.approx(0.790, abs=0.02)
