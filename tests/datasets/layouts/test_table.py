import ntpath
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from softbow.core.errors import InputError
from softbow.datasets.layouts.auto import Auto
from softbow.datasets.layouts.table import Table, _item
from softbow.datasets.readers.reader import Reader
from softbow.datasets.sources import find_items

CLEAN = "path,label,group\nim/1.jpg,NA,p\nim/2.jpg,007,q\nim/é 3.jpg,1.0,\nim/4.jpg,,q\n"


@pytest.fixture
def table(tree, tmp_path):
    tree("im/1.jpg", "im/2.jpg", "im/é 3.jpg", "im/4.jpg")

    def make(text, encoding="utf-8", **keys):
        (tmp_path / "t.csv").write_bytes(text.encode(encoding))
        return Table(path=str(tmp_path / "t.csv"), **keys)

    return make


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n", ",,\n\n,,\n"),
        CLEAN.replace("path,label,group", '"File Name",Class,GROUP'),
        CLEAN.replace("/", "\\"),
        "Tiles, May\nimage\n\n" + CLEAN,
        CLEAN + CLEAN,
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(table, text):
    assert [(item.name, item.labels, item.group) for item in table(text).listing().items] == [
        ("im/1.jpg", ("NA",), "p"),
        ("im/2.jpg", ("007",), "q"),
        ("im/4.jpg", None, "q"),
        ("im/é 3.jpg", ("1.0",), None),
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("im/1.jpg,a\n", 'no "path" column'),
        ("path,label\n", "lists no items"),
        ("path,label,Label\nim/1.jpg,a,b\n", "line 1: two columns"),
        ("path,label\n\nim/1.jpg,a,b\n", "line 3: 3 cells under 2 headings"),
        ('path,label\nim/1.jpg,"a\nim/2.jpg,b\n', "line 2: .* double quotes"),
        ("path,label\n,a\n", "line 2: the path is empty"),
        ("path,label\n1.jpg,a\n", "line 2: .* nor is any other"),
        ("path,label\nim/1.jpg,a\nTotal,1\n", 'line 3: "Total" is not a file'),
        ("path,label\nim/1.jpg,a\n./im/1.jpg,b\n", "lines 2 and 3: .* different labels"),
        ("path,label,split\nim/1.jpg,a,tset\n", 'line 2: the split is "tset"'),
        ("path,label,box\nim/1.jpg,a,5 5 2 9\n", "line 2: .* not a box"),
        ("path;label;box\nim/1.jpg;a;0 0 1.200 9\n", "line 2: .* fraction or thousands"),
        ("path,label,box\nim/1.jpg,a,.1 .1 .9 .9\n", "line 2: .* in pixels"),
    ],
)
def test_an_ambiguous_table_is_refused_with_its_line(table, text, message):
    with pytest.raises(InputError, match=message):
        table(text).listing()


def test_another_encoding_is_refused_with_the_key(table):
    with pytest.raises(InputError, match=r"Save it as UTF-8.*dataset\.encoding"):
        table(CLEAN, "cp1252").listing()


@pytest.mark.parametrize("columns", ["box\n{}1 2 30 40", "xmin,ymin,xmax,ymax\n{}1,2,30.0,40"])
def test_a_box_makes_its_own_item_with_its_own_stamp(table, columns):
    listing = table("path," + columns.format("im/1.jpg,") + "\nim/1.jpg\n").listing()
    assert [item.box for item in listing.items] == [None, (1, 2, 30, 40)]
    assert listing.items[1].name == "im/1.jpg#1,2,30,40"
    assert len(set(listing.stamps)) == 2


def test_rows_of_one_item_give_it_several_labels_when_asked(table):
    text = "path,label\nim/1.jpg,a\nim/2.jpg,b\nim/1.jpg,b\n"
    listing = table(text, multilabel=True).listing()
    assert listing.multilabel
    assert listing.truth.toarray().tolist() == [[True, True], [False, True]]


def test_a_missing_file_keeps_its_row_and_an_unused_column_is_named(table, tmp_path):
    text = "path,label,patient\n1.jpg,a,p\n9.jpg,b,q\n"
    listing = table(text, root=str(tmp_path / "im")).listing()
    assert [stamp is None for stamp in listing.stamps] == [False, True]
    assert "not used: patient" in listing.notes[0]


def test_a_group_may_not_straddle_the_tables_split(table):
    rows = "im/1.jpg,a,train,p\nim/2.jpg,b,Train,q\nim/4.jpg,a,test,p\n"
    dataset = table("path,label,split,group\n" + rows)
    with pytest.raises(InputError, match='group "p" is in both train and test'):
        dataset.make_splits(dataset.listing(), np.ones(3, bool), 0)


def test_names_and_so_splits_are_the_same_on_windows(monkeypatch):
    monkeypatch.setattr("softbow.datasets.layouts.table.os", SimpleNamespace(path=ntpath))
    assert _item({"path": "a\\b/./c.png"}, "C:\\data").name == "a/b/c.png"


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "xlsx"])
def test_a_spreadsheet_reads_as_clean_text_does(table, tmp_path, encoding):
    expected = table(CLEAN).listing().items
    if encoding == "xlsx":
        rows = pd.read_csv(tmp_path / "t.csv", dtype=str, keep_default_na=False)
        rows.to_excel(tmp_path / "t.xlsx", index=False)
        dataset = Auto(path=str(tmp_path / "t.xlsx"))
    else:
        dataset = Auto(path=table(CLEAN, encoding).path, encoding=encoding)
    assert dataset.listing().items == expected


@pytest.mark.parametrize("start", ["{}", "im/{}", "/data/upload/im/{}.jpg", "s3://b/im/{}.jpg"])
def test_named_columns_ids_and_paths_of_another_machine_are_found(table, start):
    text = f"id,image,breed\n{start.format(1)},x,a\n{start.format(2)},y,b\n"
    listing = table(text, path_column="id", label_column="Breed").listing()
    assert [(i.name, i.labels) for i in listing.items] == [
        ("im/1.jpg", ("a",)),
        ("im/2.jpg", ("b",)),
    ]


def test_what_cannot_be_found_names_its_key(table, tree):
    with pytest.raises(InputError, match=r"1\.jpg is not a file.*dataset\.root"):
        table("path,label\n1.jpg,a\n").listing()
    with pytest.raises(InputError, match=r'dataset\.label_column.*Did you mean "label"'):
        table(CLEAN, label_column="lable").listing()
    tree("other/1.png")
    with pytest.raises(InputError, match=r"may be im/1\.jpg or other/1\.png.*dataset\.root"):
        table("path,label\n1,a\n").listing()


@pytest.mark.parametrize("separator", [" ", "|", "; "])
def test_a_label_made_of_labels_gets_a_note_and_a_separator_parts_it(table, separator):
    text = f"path,label\nim/1.jpg,a\nim/2.jpg,b\nim/4.jpg,a{separator}b\n"
    [note] = table(text).listing().notes
    listing = table(text, label_separator=note.split('"')[-2]).listing()
    assert (listing.classes, listing.multilabel, listing.notes) == (["a", "b"], True, [])
    assert listing.truth.toarray()[2].all()


def test_columns_of_0_and_1_are_labels_with_a_table_for_each_part(tree, tmp_path):
    for part in ("train", "valid", "test"):
        tree(f"{part}/1.jpg", f"{part}/2.jpg")
        (tmp_path / part / "_classes.csv").write_text("filename, a, b\n1.jpg, 1, 0\n2.jpg, 0, 1\n")
    listing = Auto(path=str(tmp_path)).listing()
    assert (listing.classes, listing.multilabel) == (["a", "b"], False)
    assert [listing.names[i] for i in listing.given[0].val] == ["valid/1.jpg", "valid/2.jpg"]
    assert listing.truth.argmax(axis=1).tolist() == [0, 1] * 3


def test_rows_can_be_excluded(table):
    listing = table(CLEAN, exclude=["2.*"]).listing()
    assert (len(listing.items), listing.classes) == (3, ["1.0", "NA"])


@pytest.mark.parametrize("cell", ["0.5", "maybe", "2"])
def test_one_odd_cell_does_not_drop_a_column_of_0_and_1(table, cell):
    rows = f"im/1.jpg,1,0,0\nim/2.jpg,0,1,0\nim/4.jpg,0,0,1\nim/é 3.jpg,1,0,{cell}\n"
    with pytest.raises(InputError, match=f'line 5: "{cell}" stands in "c"'):
        table("path,a,b,c\n" + rows).listing()


def test_two_encodings_of_an_accent_are_one_class(table):
    text = "path,label\nim/1.jpg,caf\u00e9\nim/2.jpg,cafe\u0301\nim/4.jpg,b\n"
    assert table(text).listing().classes == ["b", "caf\u00e9"]


def test_the_tables_of_the_parts_are_found_inside_a_wrapping_folder(tree, tmp_path):
    for part in ("w/train", "w/test"):
        tree(f"{part}/1.jpg", f"{part}/2.jpg")
        (tmp_path / part / "_classes.csv").write_text("filename,a,b\n1.jpg,1,0\n2.jpg,0,1\n")
    assert Auto(path=str(tmp_path)).listing().classes == ["a", "b"]


@pytest.mark.parametrize("paths", [("1", "2"), ("/x/9.jpg", "/x/im/1.jpg", "/x/im/2.jpg")])
def test_a_table_to_predict_is_resolved_as_one_to_train_on(table, paths):
    rows = "".join(f"{path},a\n" for path in paths)
    dataset = table("path,label\n" + rows)
    trained = {item.path for item in dataset.listing().items}
    assert {item.path for item in find_items([dataset.path], Reader()).items} == trained
    assert sum(path.endswith(("im/1.jpg", "im/2.jpg")) for path in trained) == 2
