"""Whole runs on data and configs that are wrong or odd."""

import re
import shutil

import numpy as np
import pytest
import yaml
from PIL import Image

from softbow.core.errors import InputError
from softbow.model.encoder import CodebookEncoder
from softbow.runtime.executor import Executor
from tests.commands import read_rows, refusal, softbow
from tests.runs import BASE, computed, entries, numbers, run, stored


@pytest.fixture
def command(images, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "c.yaml").write_text(yaml.safe_dump(BASE))
    return ["run", "c.yaml", "--store", "store", "--out", "out", "--data"]


def write_arrays(folder, rng, shape):
    for label in range(2):
        (folder / f"class{label}").mkdir(parents=True)
        for number in range(6):
            np.save(folder / f"class{label}/{number}.npy", rng.normal(3 * label, 1, shape))
    return folder


@pytest.mark.parametrize(
    ("settings", "says"),
    [
        (["coding.neighbours=3"], 'Did you mean "neighbors"?'),
        (["codebook.size=many"], "codebook.size"),
        (["dataset.splits.train=6"], 'class "class0" has 6 images'),
        (["dataset.classes=[class0]"], "one class"),
        (["coding={kind: soft, sigma: 1, beta: 1}"], "sigma"),
        (["codebook={kind: file, path: nowhere.npy}"], "nowhere.npy"),
        (["codebook={kind: file, path: '${SOFTBOW_NOT_SET}'}"], "SOFTBOW_NOT_SET"),
    ],
    ids=str,
)
def test_bad_input_is_refused_in_one_line_before_any_work(command, images, store, settings, says):
    assert says in refusal(*command, images, *(f"--set={setting}" for setting in settings))
    assert not store.exists()


def test_a_missing_path_and_a_folder_of_broken_files_are_refused(command, own_images, store):
    assert "nowhere does not exist" in refusal(*command, "nowhere")
    for path in own_images.glob("*/*"):
        path.write_bytes(b"")
    assert "its items cannot be read, such as class" in refusal(*command, own_images)
    assert not store.exists()


def test_more_words_than_descriptors_is_refused_once_they_are_counted(command, images, warm):
    line = refusal(*command, images, "--set", "codebook.size=301")
    assert "codebook.size is 301" in line
    assert "300 descriptors" in line


def test_a_codebook_may_shrink_instead(images, warm):
    outcome = run(images, warm, {"codebook.size": 301, "codebook.shrink": True})
    assert outcome.arms[0].splits[0].values["dimensions"] == 4 * 5
    assert "so it has 4" in outcome.notes[0]


def test_a_kernel_that_would_not_fit_is_refused_with_a_way_out(command, images, store, monkeypatch):
    monkeypatch.setattr(Executor, "memory_per_worker", lambda executor: 2000)
    small = *command, images, "--set", "codebook.size=2", "--set", "pooling.pyramid=[1]"
    assert "classifier.kind=linear" in refusal(*small)
    assert not store.exists()
    assert softbow(*small, "--set", "classifier={kind: linear, steps: 2}").status == 0


def test_an_arm_that_is_refused_does_not_stop_the_rest(command, images, warm):
    assert softbow(*command, images, "--set", "sweep.codebook.size=[301, 8]").status == 1
    assert [row["status"] for row in read_rows("out/summary.csv")] == ["failed", "ok"]


def test_an_arm_that_fails_in_a_shared_pass_does_not_stop_the_rest(
    images, store, clean, monkeypatch
):
    def failing(encoders, *item, signatures=CodebookEncoder.signatures):
        if any(encoder.pooling.kind == "sum" for encoder in encoders):
            raise ZeroDivisionError("on purpose")
        return signatures(encoders, *item)

    monkeypatch.setattr(CodebookEncoder, "signatures", staticmethod(failing))
    outcome = run(images, store, {"sweep": {"pooling.kind": ["sum", "max"]}})
    assert outcome.arms.pop(0).splits[0].error == "ZeroDivisionError: on purpose"
    assert list(numbers(outcome).values()) == list(clean.numbers.values())


def test_unreadable_images_are_named_by_every_run_and_shift_no_label(
    command, own_images, clean, store
):
    (own_images / "class0" / "00a.jpg").write_bytes(b"")
    (own_images / "class1" / "03a.png").write_bytes(
        (own_images / "class1/03.png").read_bytes()[:99]
    )
    assert numbers(run(own_images, store)) == clean.numbers
    ended = softbow(*command, own_images)
    names = ["class0/00a.jpg", "class1/03a.png"]
    assert ended.status == 0
    assert all(f"Skipped {name}: " in ended.err for name in names)
    assert [row["path"] for row in read_rows("out/skipped.csv")] == names
    assert "00a.jpg" in refusal(*command, own_images, "--set", "dataset.on_error=fail")


def test_more_than_a_tenth_unreadable_stops_the_run(own_images, store):
    for number in range(3):
        (own_images / "class0" / f"bad{number}.jpg").write_text("not an image")
    with pytest.raises(InputError, match=r"3 of the 21 items .* more than a tenth.*bad0\.jpg"):
        run(own_images, store)
    assert entries(store, "learn") == []


def test_flat_and_tiny_images_are_named_and_give_finite_results(own_images, store, rng):
    Image.new("L", (48, 48), 90).save(own_images / "class0" / "flat.png")
    Image.fromarray(rng.integers(0, 255, (8, 8), np.uint8)).save(own_images / "class1" / "tiny.png")
    outcome = run(own_images, store, {"dataset.splits": {"kind": "kfold", "folds": 2}})
    assert "class0/flat.png is flat" in outcome.said
    assert "class1/tiny.png is flat or smaller than a patch" in outcome.said
    for entry in entries(store, "encode", "classify"):
        assert all(np.isfinite(array).all() for array in entry.arrays().values())
    assert [len(split.decisions.read()) for split in outcome.arms[0].splits] == [11, 9]


def test_images_that_are_all_smaller_than_a_patch_are_refused(images, store):
    with pytest.raises(InputError, match=r"smaller than a patch.*descriptor\.patch"):
        run(images, store, {"descriptor.patch": 64})


def test_the_same_file_on_both_sides_of_a_split_is_reported(own_images, warm, images):
    dataset = run(images, warm).arms[0].dataset
    train, test = (
        dataset.items[part[0]].name for part in vars(dataset.splits[0]).values() if len(part)
    )
    shutil.copy(own_images / train, own_images / test)
    assert (
        f"both sides of a split: {', '.join(sorted([train, test]))}" in run(own_images, warm).said
    )


def test_test_items_never_reach_what_is_learned(own_images, store, tmp_path):
    overrides = {"transform.pca": 8, "coding.sigma": "auto", "classifier.C": "auto"}
    overrides["classifier.kernel"] = "chi2"
    dataset = run(own_images, store, overrides).arms[0].dataset
    for index in dataset.splits[0].test:
        path = dataset.items[index].path
        Image.open(path).rotate(30).save(path)
    run(own_images, other := tmp_path / "other", overrides)
    assert stored(other, "learn", "smooth") == stored(store, "learn", "smooth")
    [before], [after] = entries(store, "classify"), entries(other, "classify")
    assert before.attrs() == after.attrs()
    assert np.array_equal(before.arrays()["dual"], after.arrays()["dual"])
    assert not np.array_equal(before.arrays()["decisions"], after.arrays()["decisions"])


def test_unlabelled_rows_teach_the_codebook_unless_their_group_is_held_out(own_images, store):
    rows = ["path,label,group,split"]
    for label, number in np.ndindex(3, 6):
        part = "test" if number > 3 else "train"
        cells = ["", f"g{number}", ""] if number in (0, 5) else [label, f"g{number}", part]
        cells[1] = "g4" if number == 5 else cells[1]
        rows.append(",".join(map(str, [f"class{label}/{number:02}.png", *cells])))
    (table := own_images / "table.csv").write_text("\n".join(rows))

    def after_changing(name):
        Image.open(own_images / name).rotate(30).save(own_images / name)
        return run(table, store, {"dataset.splits": {"kind": "given"}})

    [split] = after_changing("class0/01.png").arms[0].dataset.splits
    assert (len(split.train), len(split.test)) == (9, 3)
    assert "learn" not in computed(after_changing("class0/05.png"))
    assert "learn" in computed(after_changing("class0/00.png"))


def test_arrays_without_positions_get_no_pyramid(tmp_path, store, rng):
    outcome = run(write_arrays(tmp_path / "arrays", rng, (20, 5)), store, {"transform.pca": 9})
    values = outcome.arms[0].splits[0].values
    assert (values["dimensions"], values["accuracy"]) == (8, 1)
    assert "all components are kept" in outcome.notes[0]
    assert "no positions" in outcome.notes[1]


@pytest.mark.parametrize(("shape", "says"), [((4, 4, 6), "6 values, not 5"), ((16, 5), "no pos")])
def test_an_array_unlike_the_rest_is_skipped(tmp_path, store, rng, shape, says):
    folder = write_arrays(tmp_path / "arrays", rng, (4, 4, 5))
    np.save(folder / "class0" / "0.npy", rng.normal(size=shape))
    [arm] = run(folder, store).arms
    assert list(arm.dataset.skipped) == [0]
    assert says in arm.dataset.skipped[0]
    assert arm.splits[0].values["dimensions"] == 8 * 5


def test_given_words_of_another_dimension_are_refused(command, images, rng):
    np.save("words.npy", rng.random((4, 64)))
    line = refusal(*command, images, "--set", "codebook={kind: file, path: words.npy}")
    assert "descriptors of 64 values, and not 128" in line


def test_without_a_terminal_each_stage_gets_a_line_in_order(images, store):
    lines = run(images, store, {"transform.pca": 8, "coding.sigma": "auto"}).said.splitlines()
    line = r"\d\d:\d\d:\d\d (\w+): (\d+) of \2 tasks, ([\d,.]+ items a second, )?0 s left"
    matches = [re.fullmatch(line, text) for text in lines[1:]]
    stages = [None, *(match[1] for match in matches)]
    assert [match[1] for match in matches if match[3]] == [
        "extract",
        "encode",
    ]
    assert lines[0] == "images: 18 images in 3 classes: class0 (6), class1 (6), class2 (6)"
    assert stages[1:] == [
        "extract",
        "explain",
        "learn",
        "smooth",
        "encode",
        "kernel",
        "classify",
        "explain",
    ]
