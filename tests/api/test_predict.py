import os
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest
import zarr
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from softbow import load
from softbow.core.errors import RunError
from softbow.core.items import Item
from softbow.model.files import model_checksum
from softbow.runtime.executor import Executor
from softbow.runtime.retries import results_of
from softbow.runtime.tasks import WorkerLost
from softbow.stages import predict
from softbow.storage.store import Store
from tests.commands import TINY, contents, fitted_on, read_rows, refusal, saved, softbow


@pytest.fixture
def model(stripes):
    return stripes


@pytest.fixture(autouse=True)
def paths(new):
    return new


def test_predictions_follow_the_order_given_and_equal_those_in_python(model, paths, monkeypatch):
    monkeypatch.setattr("softbow.api.model_runner.WAVE_BYTES", 4000)
    Path("list.txt").write_text(f"{paths[9]}\n{paths[2]}\n")
    ended = softbow("predict", model, paths[-1], "list.txt", "new", "--all-scores")
    assert ended.out.startswith("Predictions: predictions.csv (24 items")
    given, rows = [paths[-1], paths[9], paths[2], *paths], read_rows("predictions.csv")
    columns = ["score", *(f"score.class{n}" for n in range(3))]
    first = ["path", "label", "score", "probability", "flag", "truth"]
    assert list(rows[0]) == [*first, *columns[1:], "novelty"]
    assert [(row["path"], row["label"]) for row in rows] == [(p, p.split("/")[1]) for p in given]
    scores = np.array([[row[name] for name in columns] for row in rows], float)
    assert_allclose(scores[:, 1:], load(model).decision_function(given), atol=1e-5)
    assert_array_equal(scores[:, 0], scores[:, 1:].max(axis=1))
    probabilities = load(model).predict_proba(given).max(axis=1)
    assert_allclose([float(row["probability"]) for row in rows], probabilities, atol=1e-5)
    assert [row["truth"] for row in rows] == ["", "", "", *(p.split("/")[1] for p in paths)]


def test_a_handful_of_items_starts_no_cluster_and_leaves_no_store(model, paths, monkeypatch):
    monkeypatch.setattr("softbow.runtime.executor.connect", None)
    assert softbow("predict", model, paths[0], workers=True).status == 0
    assert sorted(os.listdir()) == ["new", "predictions.csv"]


def test_signatures_written_by_workers_equal_those_in_python(model, paths):
    assert softbow("encode", model, "new", "--workers", 2, workers=True).status == 0
    group = zarr.open_group("signatures.zarr", mode="r")
    assert group["signatures"].nchunks == 3
    assert_array_equal(group["signatures"][:], load(model).transform(paths))
    assert group["paths"][:].tolist() == paths
    assert group["labels"][:].tolist() == [path.split("/")[1] for path in paths]


def test_unreadable_items_are_named_and_keep_their_rows(model, paths):
    signatures = load(model).transform(paths)
    Path(paths[0]).write_bytes(b"")
    Path(paths[10]).unlink()
    Path("list.txt").write_text("\n".join(paths))
    signatures[[0, 10]] = np.nan
    for command in ("predict", "encode"):
        ended = softbow(command, model, "list.txt")
        assert "(19 items, 2 skipped" in ended.out
        assert f"Skipped {paths[0]}: the file is empty" in ended.err
        assert f"Skipped {paths[10]}: No such file" in ended.err
    rows = read_rows("predictions.csv")
    assert rows[10] == dict.fromkeys(rows[0], "") | {"path": paths[10], "flag": "unreadable"}
    labels = ["" if n in (0, 10) else path.split("/")[1] for n, path in enumerate(paths)]
    assert [row["label"] for row in rows] == labels
    assert_array_equal(zarr.open_group("signatures.zarr", mode="r")["signatures"][:], signatures)


def test_flat_and_tiny_images_get_finite_scores_and_a_warning(model, paths, rng):
    Image.new("L", (48, 48), 90).save("flat.png")
    Image.fromarray(rng.integers(256, size=(8, 8), dtype=np.uint8)).save("tiny.png")
    ended = softbow("predict", model, "flat.png", paths[0], "tiny.png")
    warned = [line.split()[0] for line in ended.err.splitlines() if "flat or too small" in line]
    assert warned == ["flat.png", "tiny.png"]
    assert np.isfinite([float(row["score"]) for row in read_rows("predictions.csv")]).all()
    blank = [(row["flag"], row["probability"]) for row in read_rows("predictions.csv")[::2]]
    assert blank == [("blank", "")] * 2


def test_odd_file_names_stay_text(model, paths):
    names = ["=1+1.png", "[red]é 猫.png", os.fsdecode(b"\xe9.png")]
    for name in names:
        shutil.copy(paths[0], name)
    softbow("predict", model, *names)
    softbow("encode", model, *names)
    spelt = ["[red]é 猫.png", "\\udce9.png"]
    assert [row["path"] for row in read_rows("predictions.csv")] == ["'=1+1.png", *spelt]
    stored = zarr.open_group("signatures.zarr", mode="r")["paths"][:]
    assert stored.tolist() == ["=1+1.png", *spelt]


def test_an_item_that_crashes_its_process_is_skipped_alone(model, paths, tmp_path, monkeypatch):
    def deadly(saved_model, item):
        if item.name == "deadly":
            os.kill(os.getpid(), signal.SIGKILL)

    def work(model, first, items, use, view, crashers=(), apply=predict.apply_model):
        if "deadly" in [item.name for n, item in enumerate(items) if n not in crashers]:
            raise WorkerLost
        return apply(model, first, items, use, view, dict(crashers))

    monkeypatch.setattr(predict, "_try_item", deadly)
    monkeypatch.setattr(predict, "apply_model", work)
    items = [Item("deadly" if n == 5 else path, path) for n, path in enumerate(paths[:8])]
    with Executor(Store(tmp_path / "store"), None) as executor:
        source = predict.SavedModel(model, model_checksum(model))
        tasks = predict.plan_predict("predict", source, items, 4, predict.decide, None)
        first, second = results_of(executor, tasks)
    assert (first.skipped, list(second.skipped)) == ({}, [5])
    assert "crashes" in second.skipped[5]
    expected = load(model).decision_function(paths[4:8])
    expected[1] = np.nan
    assert_allclose(second.output, expected, atol=1e-5)


def test_a_model_that_is_replaced_midway_is_not_mixed_with_the_first(model, paths):
    with pytest.raises(RunError, match="was replaced"):
        predict.apply_model(
            predict.SavedModel(model, "another"), 0, [Item("a", paths[0])], None, None
        )


@pytest.mark.parametrize("command", ["predict", "encode"])
def test_an_earlier_output_is_replaced_only_by_a_whole_one(command, model, paths, tmp_path):
    assert softbow(command, model, "new", "--out", "out").status == 0
    Path("empty.png").touch()
    before = contents(tmp_path)
    ended = softbow(command, model, "empty.png", "--out", "out")
    assert ended.status == 2
    assert "No item could be read" in ended.err
    assert contents(tmp_path) == before
    assert softbow(command, model, paths[0], "--out", "out").status == 0
    assert contents(tmp_path) != before


@pytest.mark.parametrize("command", ["predict", "encode"])
@pytest.mark.parametrize("out", ["new", "labels.csv", "labels.csv/inside", "mine.zarr"])
def test_a_users_file_is_never_replaced(command, out, model, tmp_path):
    Path("labels.csv").write_text("path,label\n")
    zarr.create_group("mine.zarr").create_array("signatures", data=np.ones(3))
    before = contents(tmp_path)
    assert refusal(command, model, "new", "--out", out).startswith("--out: ")
    assert contents(tmp_path) == before


def test_an_array_that_the_user_added_to_the_signatures_is_not_lost(model):
    softbow("encode", model, "new")
    zarr.open_group("signatures.zarr").create_array("clusters", data=np.ones(3))
    assert "signatures.zarr/clusters" in refusal("encode", model, "new")


def test_swapped_arguments_are_refused(model):
    assert "new is not a model" in refusal("predict", "new", model)


def test_a_model_of_descriptors_predicts_arrays_and_names_a_wrong_dimension(tmp_path, rng):
    for label in range(2):
        Path(f"tokens/{label}").mkdir(parents=True)
        for number in range(4):
            np.save(f"tokens/{label}/{number}.npy", rng.normal(3 * label, size=(4, 4, 6)))
    model = saved(fitted_on("tokens", tmp_path, TINY), tmp_path / "model")
    np.save("wide.npy", np.ones((4, 4, 7)))
    ended = softbow("predict", model, "tokens", "wide.npy")
    assert "Skipped wide.npy: its descriptors have 7 values, not 6" in ended.err
    assert [row["label"] for row in read_rows("predictions.csv")] == [*"00001111", ""]
