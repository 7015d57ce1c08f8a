import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from softbow.config.loading import load_config
from softbow.model.files import read_model
from tests.commands import TINY, contents, read_rows, refusal, softbow
from tests.drawing import write_dataset

TRAIN = ("train", "photos", "--out", "model", "--config", "tiny.yaml")


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("SOFTBOW_STORE", raising=False)
    Path("tiny.yaml").write_text(json.dumps(TINY))


def coefficients_after(*args):
    ended = softbow(*TRAIN, *args)
    assert ended.status == 0, ended
    return read_model(Path("model")).parameters.get("coefficients")


def test_train_prints_a_cross_validated_score_and_saves_a_model_with_its_report():
    write_dataset("photos", per_class=5, side=48)
    ended = softbow(*TRAIN)
    assert ended.status == 0
    assert ended.out.splitlines()[1:] == [
        "Balanced accuracy 100.0% (95% interval 79.6 to 100.0; chance is 33.3), "
        "by 5-fold cross-validation.",
        "To review: nothing stands out",
        "Report: model/report.html",
        "Model: model",
        "Next: softbow predict model NEW-IMAGES",
    ]
    shown = ended.out + ended.err + Path("model/report.html").read_text().split("<details>")[0]
    assert not re.findall(r"\barms?\b|fit_on|>default<|tiny", shown, re.I)
    assert len(read_rows("model/results.csv")) == 5
    assert read_model(Path("model")).classes == ["class0", "class1", "class2"]


@pytest.mark.parametrize("channels", ["null", "[{name: a, codebook: {fit_on: all}}, {name: b}]"])
def test_the_test_part_has_no_say_in_the_model_unless_it_is_included(channels):
    settings = ("--set", f"channels={channels}")
    write_dataset("photos/train", per_class=4, side=48)
    write_dataset("photos/test", per_class=2, side=48, seed=1)
    blind, included = coefficients_after(*settings), coefficients_after(*settings, "--include-test")
    write_dataset("photos/test", per_class=2, side=48, seed=2)
    assert not np.array_equal(coefficients_after(*settings, "--include-test"), included)
    assert_array_equal(coefficients_after(*settings), blind)
    assert [row["fit_on"] for row in read_rows("model/results.csv")] == ["train"]
    recorded = load_config("model/config.yaml").arm(None).channels
    assert {channel.codebook.fit_on for channel in recorded} == {"train"}


@pytest.mark.parametrize(
    ("given", "few", "fit_on", "warned"),
    [("auto", 7, "train", False), ("auto", 6, "all", False), ("all", 7, "all", True)],
)
def test_few_items_are_not_scored_unawares_on_residuals_from_a_shared_codebook(
    given, few, fit_on, warned, monkeypatch
):
    monkeypatch.setattr("softbow.core.sizes.FOR_SHARED_WORDS", few)
    write_dataset("photos", per_class=2, side=48)
    coefficients_after("--set", "coding=vlad", "--set", f"codebook.fit_on={given}")
    assert read_rows("model/summary.csv")[0]["fit_on"] == fit_on
    assert ("far too low" in Path("model/report.html").read_text()) == warned


def test_folds_are_lowered_to_what_the_readable_items_fill():
    write_dataset("photos", per_class=4, side=48)
    Path("photos/class1/00.png").write_bytes(b"")
    ended = softbow(*TRAIN)
    assert ended.status == 0
    assert 'only 3 folds, since class "class1" has 3 images' in ended.err
    assert "only 3 folds" in Path("model/report.html").read_text()
    assert len(read_rows("model/results.csv")) == 3


def test_folds_are_lowered_to_the_number_of_groups():
    paths = sorted(write_dataset("photos", per_class=6, side=48).glob("*/*"))
    rows = [f"{path},{path.parent.name},{n % 2}\n" for n, path in enumerate(paths)]
    Path("table.csv").write_text("".join(["path,label,group\n", *rows]))
    assert softbow("train", "table.csv", *TRAIN[2:]).status == 0
    assert len(read_rows("model/results.csv")) == 2


def test_a_class_of_one_image_is_learned_and_left_out_of_the_score():
    write_dataset("photos", per_class=3, side=48)
    for name in "01", "02":
        Path(f"photos/class0/{name}.png").unlink()
    assert "no second item or group: class0." in softbow(*TRAIN).out
    assert {row["truth"] for row in read_rows("model/predictions.csv")} == {"class1", "class2"}
    assert 'class "class0" has 1 image' in softbow("run", "presets/fast", "--data=photos").err


def test_an_arm_of_a_finished_run_becomes_a_model():
    write_dataset("photos", per_class=3, side=48)
    sweep = ("--set", "sweep.codebook.size=[5, 7]", "--set", "dataset.splits.folds=2")
    softbow("run", "tiny.yaml", "--data", "photos", "--out", "run", *sweep)
    train = (*TRAIN[:4], "--config", "run/config.yaml")
    assert '"codebook.size=5", "codebook.size=7"' in refusal(*train)
    assert softbow(*train, "--arm", "codebook.size=7").status == 0
    assert read_model(Path("model")).dimensions == 7
    assert read_rows("model/summary.csv") == read_rows("run/summary.csv")[1:]


def test_unlabelled_images_train_an_encoder_that_does_not_predict():
    shutil.move(write_dataset("all", side=48) / "class0", "photos")
    assert coefficients_after("--set", "classifier=none") is None
    assert softbow("encode", "model", "photos").status == 0
    assert "Use softbow encode" in refusal("predict", "model", "photos")


def test_training_again_replaces_the_model_and_keeps_the_users_files():
    write_dataset("photos", per_class=2, side=48)
    coefficients_after("--set", "transform.pca=8")
    Path("model/notes.txt").write_text("mine")
    assert len(coefficients_after("--set", "codebook.size=6")) == 7
    assert Path("model/notes.txt").read_text() == "mine"
    assert not list(Path("model/model.zarr").glob("projection*"))


@pytest.mark.parametrize("name", ["report.html", "model.zarr", "model.zarr/notes.txt"])
def test_a_users_file_in_the_way_stops_training_before_it_starts(name, tmp_path):
    write_dataset("photos", per_class=2, side=48)
    Path("model", name).parent.mkdir(parents=True)
    Path("model", name).write_text("mine")
    before = contents(tmp_path)
    assert "Move it" in refusal(*TRAIN)
    assert contents(tmp_path) == before


def test_a_failure_leaves_the_earlier_model_and_its_report(monkeypatch):
    write_dataset("photos", per_class=2, side=48)
    coefficients_after()
    before = contents(Path("model"))
    monkeypatch.setattr("softbow.coding.assignment.Soft.encode", lambda self, query: 1 / 0)
    ended = softbow(*TRAIN, "--set", "coding=soft")
    assert ended.status == 1
    assert "No model was saved" in ended.err
    assert contents(Path("model")) == before


def test_a_run_and_a_model_never_share_a_folder():
    write_dataset("photos", per_class=5, side=48)
    run = ("run", "tiny.yaml", "--data", "photos", "--out")
    assert softbow(*run, "results").status == softbow(*TRAIN).status == 0
    before = contents(Path("results")), contents(Path("model"))
    assert "holds the results of a run" in refusal(*TRAIN, "--out", "results")
    assert "holds a model" in refusal(*run, "model")
    assert (contents(Path("results")), contents(Path("model"))) == before


def test_the_datas_own_split_wins_over_the_configs_but_not_over_set():
    write_dataset("photos/train", per_class=3, side=48)
    write_dataset("photos/test", per_class=2, side=48, seed=1)
    Path("tiny.yaml").write_text(json.dumps(TINY | {"dataset": {"splits": {"folds": 2}}}))
    coefficients_after()
    assert all(row["path"].startswith(row["part"]) for row in read_rows("model/splits.csv"))
    for text in (
        "dataset.splits.folds=3",
        " dataset.splits = {folds: 3}",
        "dataset={splits: {folds: 3}}",
        "sweep.dataset.splits.folds=[3]",
    ):
        coefficients_after("--set", text)
        assert len(read_rows("model/results.csv")) == 3


def test_an_arm_is_found_by_its_written_name_when_set_changes_its_axis():
    write_dataset("photos", per_class=5, side=48)
    sweep = {"dataset": {"path": "photos"}, "sweep": {"codebook.size": [6, 8]}}
    Path("tiny.yaml").write_text(json.dumps(TINY | sweep))
    assert coefficients_after("--arm", "codebook.size=8", "--set", "codebook.size=5").shape == (
        6,
        3,
    )


@pytest.mark.parametrize(
    ("flag", "url"), [("--store", "ftp://me:pw@x/y"), ("--out", "s3://bucket/x")]
)
def test_a_url_is_not_taken_for_a_folder(flag, url):
    write_dataset("photos", per_class=5, side=48)
    assert "looks like a URL" in (line := refusal(*TRAIN, flag, url))
    assert "pw" not in line
    assert not Path(url.partition("/")[0]).exists()


def test_a_channel_whose_patches_outgrow_the_images_is_left_out():
    write_dataset("photos", per_class=5, side=22)
    coefficients_after("--set", "channels=[{name: small}, {name: large, descriptor: {patch: 24}}]")
    assert [channel.name for channel in read_model(Path("model")).channels] == ["small"]


def test_a_final_fit_that_is_too_large_is_refused_before_any_fold(monkeypatch):
    write_dataset("photos", per_class=5, side=48)
    between_a_fold_and_all = 4 * 14 * (2 * 15 + 3 * 14)
    monkeypatch.setattr(
        "softbow.runtime.cluster.resources.memory", lambda: 2 * between_a_fold_and_all
    )
    assert "fitting svm to 15 items needs" in refusal(*TRAIN)
    assert not Path("softbow-store").exists()


def test_the_linear_classifier_is_held_to_a_workers_memory(monkeypatch):
    write_dataset("photos", per_class=5, side=48)
    monkeypatch.setattr("softbow.runtime.cluster.resources.memory", lambda: 1000)
    assert "a worker has" in refusal(*TRAIN, "--set", "classifier=linear")


def test_a_run_that_is_too_large_for_the_driver_is_refused_before_any_work(monkeypatch):
    write_dataset("photos", per_class=5, side=48)
    monkeypatch.setattr("softbow.planning.memory.ITEM_BYTES", 10**12)
    assert re.search("15 items in 6 fits needs 15,000.* dataset.classes", refusal(*TRAIN))
    assert not Path("softbow-store").exists()
