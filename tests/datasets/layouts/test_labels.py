"""Tables and folders whose labels, groups or boxes could be misread."""

import json
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
import tifffile

from softbow.core.errors import InputError
from softbow.datasets.layouts.auto import Auto
from softbow.datasets.layouts.class_folders import part_named
from tests.commands import TINY, read_rows, softbow
from tests.drawing import write_dataset


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("SOFTBOW_STORE", raising=False)


def listed(columns, **keys):
    """List a table that pandas wrote, and give each item's labels, the notes and the items."""
    table = pd.DataFrame(columns)
    table.insert(0, "path", [f"{n}.jpg" for n in range(len(table))])
    for name in table.path:
        Path(name).touch()
    table.to_csv("table.csv", index=False)
    listing = Auto(path="table.csv", **keys).listing()
    return [item.labels for item in listing.items], " ".join(listing.notes), listing.items


def notes_of(*names):
    for path in (Path("data", name) for name in names):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    return " ".join(Auto(path="data").listing().notes)


@pytest.mark.parametrize(
    "heading", ["patient_id", "PatientID", "lesion", "Subject No", "patient.id", "StudyInstanceUID"]
)
def test_a_column_that_looks_like_groups_gets_a_note_and_can_be_named(heading):
    columns = {"label": [*"abab"], heading: [7, 7, 8, 8]}
    assert f"dataset.group_column={heading}" in listed(columns)[1]
    _, notes, items = listed(columns, group_column=heading)
    assert (notes, [item.group for item in items]) == ("", [*"7788"])
    with pytest.raises(InputError, match=r"dataset\.group_column: .* no column \"ward\""):
        listed(columns, group_column="ward")


def test_a_merged_cell_counts_for_each_of_its_rows():
    book = openpyxl.Workbook()
    rows = [
        ["Results"],
        ["path", "label", "group"],
        ["0.jpg", "a", "p"],
        ["1.jpg"],
        ["2.jpg", None, "q"],
        ["3.jpg", "b"],
    ]
    for row in rows:
        book.active.append(row)
    for cells in "A1:C1", "B3:B5", "C3:C4", "C5:C6":
        book.active.merge_cells(cells)
    book.save("table.xlsx")
    listed({"label": [*"aaaa"]})
    items = Auto(path="table.xlsx").listing().items
    assert [(*item.labels, item.group) for item in items] == [*zip("aaab", "ppqq", strict=True)]


@pytest.mark.parametrize(
    "columns",
    [
        {"a": [True, False, True], "b": [False, True, True]},
        {"a": [1.0, np.nan, 1.0], "b": [np.nan, 1.0, 1.0], "empty": [None] * 3},
        {"a": [1, -1, 1], "b": [-1, 1, 1]},
        {"a": ["yes", "no", "Yes"], "b": ["no", "yes", "yes"]},
        {"a": ["1", "NA", "1"], "b": ["NA", "1", "1"]},
        {"label": [["a"], ["b"], ["b", "a"]]},
        {"label": [*map(np.array, [["a"], ["b"], ["b", "a"]])]},
        {"label": [("a",), {"b"}, ("b", "a")]},
        {"label": ["a", "b", ["b", "a"]]},
        {"label": [*map(json.dumps, [["a"], ["b"], ["a", "b"]])]},
    ],
)
def test_several_labels_are_read_as_people_write_them_and_the_guess_is_said(columns):
    for separator in None, ",":
        labels, notes, _ = listed(columns, label_separator=separator)
        assert (labels, "taken as" in notes) == ([("a",), ("b",), ("a", "b")], True)


def test_label_column_takes_a_list_of_columns():
    columns = {"label": [*"xyz"], "A": [1, 0, 0], "B": [0, 1, 0], "portable": [1, 1, 0]}
    assert listed(columns, label_column=["a", "B"])[0] == [("A",), ("B",), ()]
    with pytest.raises(InputError, match='no column "C"'):
        listed(columns, label_column=["A", "C"])
    with pytest.raises(InputError, match='line 2: "x" stands in "label"'):
        listed(columns, label_column=["A", "label"])


def test_one_and_one_point_zero_are_one_class_and_that_is_said():
    labels, notes, _ = listed({"label": ["1", "1.0", "2.0", "1.5"]})
    assert (labels, '"1.0" and "1"' in notes) == ([("1",), ("1",), ("2.0",), ("1.5",)], True)


@pytest.mark.parametrize(
    ("labels", "noted"), [([0, 1, -1], True), (["a", "b", "N/A"], True), ([1, -1], False)]
)
def test_a_label_that_may_mean_none_gets_a_note(labels, noted):
    assert ("has no label" in listed({"label": labels})[1]) == noted


@pytest.mark.parametrize(
    ("headings", "noted"),
    [
        ("x y width height", True),
        ("bbox", True),
        ("bbox_x bbox_w", True),
        ("x0 y0 x1 y1", True),
        ("width height", False),
    ],
)
def test_boxes_that_are_not_read_get_a_note(headings, noted):
    notes = listed({"label": [*"ab"]} | dict.fromkeys(headings.split(), 9))[1]
    assert ("whole images are used" in notes) == noted


def test_only_whole_words_name_a_part_of_a_split():
    others = "contest oval restraint devices latest intervals valley not_for_training"
    assert {*map(part_named, others.split())} == {None}
    names = "seg_train trainval train2017 TestSet testset TEST_IMAGES myValidation valid-set"
    assert [*map(part_named, names.split())] == ["train"] * 3 + ["test"] * 3 + ["val"] * 2


def test_classes_that_hold_the_same_folders_get_a_note():
    names = (f"fold{n}/{label}/0.jpg" for n in (1, 2) for label in ("checks", "stripes"))
    assert '"checks" and "stripes" are folders in more than one' in notes_of(*names)


def test_masks_with_the_stem_of_their_image_get_a_note_with_the_exclude():
    assert 'dataset.exclude=["*.png"]' in notes_of("a/0.png", "a/0.tif", "b/1.tif", "b/1.png")


def test_a_gif_beside_a_png_is_the_mask_and_so_is_what_lies_in_ground_truth():
    notes = notes_of("a/0.png", "a/0.gif", "a/ground_truth/0.png", "b/1.png")
    assert ('["*.gif"]' in notes, '["*ground_truth/*"]' in notes) == (True, True)


def test_groups_have_one_spelling_and_rows_without_one_are_said():
    _, notes, items = listed({"label": [*"abab"], "group": ["1", "1.0", "", "2"]})
    assert [item.group for item in items] == ["1", "1", None, "2"]
    assert ("one group" in notes, "such as line 4" in notes) == (True, True)


def test_brackets_that_hold_no_list_stay_one_class():
    labels, notes, _ = listed({"label": ["[a, b]", "(1, 2)", "[0, 5)"]})
    assert (labels, "write a list" in notes) == ([("[a, b]",), ("(1, 2)",), ("[0, 5)",)], True)


def test_a_model_reads_a_table_like_the_one_it_was_trained_on_and_a_plain_one():
    paths = sorted(write_dataset("photos", per_class=5, side=48).glob("*/*"))
    names = [str(path.relative_to("photos")) for path in paths]
    Path("lists").mkdir()
    table = pd.DataFrame({"Bild": names, "Größe": [f"é{path.parent.name}" for path in paths]})
    table.to_csv("lists/own.csv", index=False, encoding="utf-16")
    table.assign(Bild=paths).set_axis(["path", "label"], axis=1).to_csv("plain.csv", index=False)
    keys = {"path_column": "Bild", "label_column": "Größe", "encoding": "utf-16", "root": "photos"}
    Path("tiny.yaml").write_text(json.dumps(TINY | {"dataset": keys}))
    assert softbow("train", "lists/own.csv", "--config", "tiny.yaml", "--out", "model").status == 0
    for name in "lists/own.csv", "plain.csv":
        assert softbow("predict", "model", name).status == 0
        rows = read_rows("predictions.csv")
        assert [row["truth"] for row in rows] == [row["label"] for row in rows] == [*table["Größe"]]
        assert "on 15 items" in softbow("evaluate", "model", name).out
        assert "(15 items)" in softbow("encode", "model", name).out


@pytest.mark.parametrize(
    ("bands", "said"), [("all", "Skipped"), ([4, 5], "5 bands, and the training images 6")]
)
def test_another_count_of_bands_is_skipped_or_warned_of(rng, bands, said):
    def write(name, count):
        pixels = rng.integers(255, size=(32, 32, count), dtype=np.uint8)
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        tifffile.imwrite(name, pixels, photometric="minisblack", planarconfig="contig")

    for name in ["six.tif", *(f"chips/{n % 2}/{n}.tif" for n in range(10))]:
        write(name, 6)
    write("five.tif", 5)
    config = TINY | {"dataset": {"bands": bands}, "descriptor": "color_moments"}
    Path("tiny.yaml").write_text(json.dumps(config))
    assert softbow("train", "chips", "--config", "tiny.yaml", "--out", "model").status == 0
    ended = softbow("predict", "model", "six.tif", "five.tif")
    [line] = [line for line in ended.err.splitlines() if "five.tif" in line]
    assert (ended.status, said in line, "six.tif" in ended.err) == (0, True, False)
    assert "5 bands, and the training images 6" in line
