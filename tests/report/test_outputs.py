import io
import json
import statistics
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import yaml
from rich.console import Console

from softbow.core.items import Split
from softbow.report.outcome import SplitOutcome
from softbow.report.outputs import write_outputs
from softbow.report.terminal import print_summary
from tests.report.synthetic import make_arm, make_dataset, make_outcome, make_sweep


def read(path):
    return pd.read_csv(path, dtype=str, keep_default_na=False)


def printed(outcome, out):
    console = Console(file=io.StringIO(), width=120)
    print_summary(outcome, write_outputs(outcome, out), console)
    return [" ".join(line.split()) for line in console.file.getvalue().splitlines()]


def with_scores(outcome, *scores):
    for arm, values in zip(outcome.arms, scores, strict=True):
        for split, value in zip(arm.splits, values, strict=True):
            split.values["balanced_accuracy"] = value
    return outcome


def test_columns_are_there_even_when_nothing_was_measured(tmp_path):
    outcome = make_sweep({"method": ["a"]})
    outcome.arms[0].splits = [SplitOutcome()] * 3
    write_outputs(outcome, tmp_path)
    assert (tmp_path / "results.csv").read_text().splitlines()[:2] == [
        "arm,method,split,status,accuracy,balanced_accuracy,map,"
        "sigma,reconstruction_error,dimensions,fit_on,error",
        "a,a,0,ok,,,,,,,train,",
    ]
    assert (tmp_path / "summary.csv").read_text().splitlines()[0] == (
        "arm,method,status,accuracy_mean,accuracy_std,balanced_accuracy_mean,"
        "balanced_accuracy_std,map_mean,map_std,sigma,reconstruction_error,dimensions,fit_on,error"
    )


def test_summary_is_the_mean_and_sample_deviation_of_the_results(tmp_path):
    outcome = make_sweep({"method": ["z", "a"]})
    for number, split in enumerate(outcome.arms[0].splits):
        split.values |= {"weight.color": number**2, "C": 10.0**number, "sigma": 0.1}
    tables = write_outputs(outcome, tmp_path)
    first, scores = tables.summary.iloc[0], tables.results.query("arm == 'z'")["map"].tolist()
    assert tables.summary["arm"].tolist() == ["z", "a"]
    assert first["map_mean"] == pytest.approx(statistics.mean(scores))
    assert first["map_std"] == pytest.approx(statistics.stdev(scores))
    assert (first["weight.color"], first["C"], first["sigma"]) == (5 / 3, 10, 0.1)
    for name in "results", "summary":
        on_disk = pd.read_csv(tmp_path / f"{name}.csv").drop(columns="error")
        pd.testing.assert_frame_equal(on_disk, getattr(tables, name).drop(columns="error"))


def test_one_split_has_no_deviation(tmp_path):
    write_outputs(make_outcome([make_arm(make_dataset(splits=1))]), tmp_path)
    assert read(tmp_path / "summary.csv")["accuracy_std"].tolist() == [""]


def test_only_a_list_axis_of_numbers_is_numeric(tmp_path):
    axes = {"coding.lambda": ["1e-4", "2"], "coding.neighbors": ["5", "all"], "sigma": ["007"]}
    config = {"sweep": {**axes, "sigma": {"007": {}}}}
    summary = write_outputs(make_sweep(axes, config=config), tmp_path).summary
    assert summary["coding.lambda"].tolist() == [0.0001, 0.0001, 2, 2]
    assert summary["coding.neighbors"].tolist() == ["5", "all"] * 2
    assert summary["sweep.sigma"].tolist() == ["007"] * 4
    assert summary["sigma"].isna().all()


def test_an_arm_with_a_failed_split_is_not_ranked(tmp_path):
    outcome = with_scores(make_sweep({"m": ["a", "b", "c"]}), [0.5] * 3, [0.6] * 3, [0.9] * 3)
    outcome.arms[2].splits[1] = SplitOutcome("out of memory")
    lines = printed(outcome, tmp_path)
    assert {"b 60.00 ± 0.00", "Difference from b", "c failed", "c failed: out of memory"} <= set(
        lines
    )
    last = read(tmp_path / "summary.csv").iloc[2]
    assert (last["status"], last["accuracy_mean"], last["error"]) == ("failed", "", "out of memory")
    assert read(tmp_path / "results.csv")["status"].tolist()[6:] == ["ok", "failed", "ok"]


def test_differences_are_paired_by_split(tmp_path):
    outcome = with_scores(make_sweep({"m": ["a", "b"]}), [0.5, 0.6, 0.7], [0.51, 0.62, 0.73])
    assert "a -2.00 -6.97 to +2.97 0.225 no evidence" in printed(outcome, tmp_path)
    assert "| a | 60.00 ± 10.00 | -2.00 ± 1.00 |" in (tmp_path / "summary.md").read_text("utf-8")


def test_arms_are_compared_within_a_dataset_only(tmp_path):
    datasets = {"0": make_dataset(), "1": make_dataset(size=10)}
    arms = [make_arm(d, {"seed": seed, "m": m}) for seed, d in datasets.items() for m in "ab"]
    outcome = with_scores(make_outcome(arms), *([score] * 3 for score in (0.5, 0.6, 0.9, 0.7)))
    write_outputs(outcome, tmp_path)
    pairs = read(tmp_path / "comparisons.csv")[["arm", "baseline"]].to_numpy().tolist()
    assert pairs == [["0, a", "0, b"], ["1, b", "1, a"]]
    assert set(read(tmp_path / "splits.csv")["dataset"]) == {"pets (seed 0)", "pets (seed 1)"}


def test_a_papers_table_has_published_figures_beside_ours(tmp_path):
    outcome = make_sweep({"method": ["Hard", "Soft"], "set": ["A", "B"]})
    outcome.rows, outcome.columns = "method", "set"
    with_scores(outcome, *([score] * 3 for score in (0.1, 0.2, 0.3, 0.4)))
    outcome.arms[2].published = "82.70 ± 0.39"
    lines = printed(outcome, tmp_path)
    assert {"method A Published B", "Soft 30.00 ± 0.00 82.70 ± 0.39 40.00 ± 0.00"} <= set(lines)
    row = "| Soft | 30.00 ± 0.00 | 82.70 ± 0.39 | **40.00 ± 0.00** |"
    assert row in (tmp_path / "summary.md").read_text(encoding="utf-8")
    row = r"Soft & 30.00 $\pm$ 0.00 & 82.70 $\pm$ 0.39 & \textbf{40.00 $\pm$ 0.00} \\"
    assert row in (tmp_path / "summary.tex").read_text(encoding="utf-8")


def test_names_stay_text_in_every_format(tmp_path):
    lines = printed(make_sweep({"m": ["[/b]a_b$c%", "<b>x|y</b>", "\x1b[2J:cat:"]}), tmp_path)
    assert [line.split()[0] for line in lines[4:7]] == ["[/b]a_b$c%", "<b>x|y</b>", "[2J:cat:"]
    latex, markdown = ((tmp_path / f"summary.{e}").read_text("utf-8") for e in ("tex", "md"))
    assert r"{[}/b{]}a\_b\$c\% &" in latex
    assert r"\textless{}b\textgreater{}x\textbar{}y" in latex
    assert r"| \[/b\]a_b\$c% |" in markdown
    assert r"| \<b\>x\|y\</b\> |" in markdown


def test_predictions_reproduce_the_accuracy(tmp_path):
    dataset = make_dataset(["NA", "007", "-1", "猫"])
    results = write_outputs(make_sweep({"m": ["a", "b"]}, dataset), tmp_path).results
    rows = read(tmp_path / "predictions.csv")
    assert list(rows) == ["arm", "split", "path", "truth", "label", "score", "probability", "group"]
    assert set(rows["label"]) == set(dataset.classes)
    right = (rows["truth"] == rows["label"]).groupby([rows["arm"], rows["split"]]).mean()
    np.testing.assert_allclose(right, results["accuracy"])


def test_several_labels_are_joined_and_the_score_is_the_winners(tmp_path):
    dataset = make_dataset(splits=1)
    first = dataset.splits[0].test[0]
    dataset.items[first] = dataset.items[first]._replace(labels=("cat", "eel"))
    arm = make_arm(dataset)
    write_outputs(make_outcome([arm]), tmp_path)
    row = read(tmp_path / "predictions.csv").iloc[0]
    assert (row["truth"], float(row["score"])) == (
        "cat;eel",
        max(arm.splits[0].decisions.read()[0]),
    )


def test_items_are_listed_with_their_part_reason_and_copies(tmp_path):
    dataset = make_dataset(["a", "b"], size=3)
    dataset.splits = [Split(np.array([0, 3]), np.array([1]), np.array([2, 4]))]
    dataset.skipped, dataset.duplicates = {5: "truncated"}, [[0, 1], [2, 3]]
    write_outputs(make_outcome([make_arm(dataset)]), tmp_path)
    parts = read(tmp_path / "splits.csv").sort_values("path")["part"]
    assert parts.tolist() == ["train", "val", "test", "train", "test"]
    assert read(tmp_path / "skipped.csv").values.tolist() == [["b/2.jpg", "truncated", "pets"]]
    assert read(tmp_path / "duplicates.csv")["leaking_splits"].tolist() == ["0", "0", "1", "1"]


def test_config_and_record_are_read_back(tmp_path):
    config = {"dataset": {"classes": ["no", "007", "é"]}, "sweep": {"z": [1], "a": [1e-9]}}
    write_outputs(make_sweep({"m": ["a"]}, config=config), tmp_path)
    assert str(yaml.safe_load((tmp_path / "config.yaml").read_bytes())) == str(config)
    record = json.loads((tmp_path / "run.json").read_bytes())
    assert record["stages"]["classify"] == {"seconds": 0.5, "computed": 1, "reused": 2}
    assert (record["seconds"], record["versions"]["numpy"]) == (3.5, np.__version__)


def test_importing_the_report_loads_no_heavy_library():
    code = "import sys, softbow.report; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"pandas", "jinja2", "PIL", "matplotlib"} & set(loaded)
