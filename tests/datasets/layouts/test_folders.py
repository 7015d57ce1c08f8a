import os
import pickle
import threading
import time

import numpy as np
import pytest

from softbow.core.errors import InputError
from softbow.datasets import files
from softbow.datasets.layouts.auto import Auto
from softbow.datasets.readers.reader import Reader
from softbow.datasets.sources import find_items


def labels(listing):
    return {item.name: item.labels for item in listing.items}


def test_clutter_is_neither_an_image_nor_a_class(tree, tmp_path):
    root = tree(
        *("a/1.jpg", "b/1.png", "a/Thumbs.db", "a/._1.jpg", ".DS_Store", "README.md"),
        *("__MACOSX/a/1.jpg", "b/.ipynb_checkpoints/1.png"),
        *("out/run.json", "out/config.yaml", "out/model.zarr/zarr.json"),
    )
    (tmp_path / "empty").mkdir()
    assert labels(Auto(path=root).listing()) == {"a/1.jpg": ("a",), "b/1.png": ("b",)}


def test_any_case_depth_script_or_link_is_found(tree, tmp_path):
    root = tree("007/B.JPG", "007/deep/er/c.jpeg", "café 猫/x y.tif", ".elsewhere/z.png")
    (tmp_path / "no").symlink_to(tmp_path / ".elsewhere")
    (tmp_path / "007/link.png").symlink_to(tmp_path / ".elsewhere/z.png")
    (tmp_path / "007/broken.png").symlink_to(tmp_path / "nowhere")
    (tmp_path / "007/deep/loop").symlink_to(tmp_path)
    listing = Auto(path=root).listing()
    stamps = dict(zip(labels(listing), listing.stamps, strict=True))
    assert list(stamps) == [
        *("007/B.JPG", "007/broken.png", "007/deep/er/c.jpeg", "007/link.png"),
        *("café 猫/x y.tif", "no/z.png"),
    ]
    assert listing.classes == ["007", "café 猫", "no"]
    assert listing.truth.argmax(axis=1).tolist() == [0, 0, 0, 0, 1, 2]
    assert stamps["007/broken.png"] is None
    assert stamps["007/link.png"] == stamps["no/z.png"] is not None
    assert pickle.loads(pickle.dumps(listing)).items == listing.items


def test_replacing_a_file_changes_its_stamp_alone_even_at_equal_size_and_mtime(tree, tmp_path):
    dataset = Auto(path=tree("a/1.jpg", "a/2.jpg"))
    before, path = dataset.listing().stamps, tmp_path / "a/2.jpg"
    status = path.stat()
    while path.stat().st_ctime_ns == status.st_ctime_ns:
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert np.equal(before, dataset.listing().stamps).tolist() == [True, False]


def test_part_folders_are_a_split_and_not_classes(tree):
    names = [f"{part}/{label}/1.jpg" for part in ("Test", "train", "valid") for label in "abc"]
    listing = Auto(path=tree(*names, "extra/a/1.jpg"), classes=("c", "a")).listing()
    [split] = listing.given
    parts = [[listing.items[i].name for i in part] for part in vars(split).values()]
    assert parts == [[f"{p}/a/1.jpg", f"{p}/c/1.jpg"] for p in ("train", "valid", "Test")]
    assert listing.classes == ["a", "c"]
    assert labels(listing)["extra/a/1.jpg"] is None


def test_validation_is_the_test_when_the_test_has_no_labels(tree):
    listing = Auto(path=tree("test/1.jpg", "train/a/1.jpg", "val/a/1.jpg")).listing()
    assert [part.tolist() for part in vars(listing.given[0]).values()] == [[1], [], [2]]


def test_train_beside_car_is_a_class(tree):
    assert Auto(path=tree("car/1.jpg", "train/x/1.jpg")).listing().classes == ["car", "train"]


def test_unlabelled_images_serve_an_encoder(tree):
    dataset = Auto(path=tree("1.jpg", "2.jpg", "3.jpg"))
    readable = np.array([True, False, True])
    [split] = dataset.make_splits(dataset.listing(), readable, 0, classify=False)
    assert [part.tolist() for part in vars(split).values()] == [[0, 2], [], []]


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["images/1.jpg", "labels.csv"], r'one class, "images".*labels\.csv'),
        (["1.jpg"], "no labels"),
        (["data.tar.gz"], "Repack it: gzip -dc .*data.tar.gz > .*data.tar$"),
        (["train.parquet"], "no Parquet file"),
        (["x/y/JPEGImages/1.jpg", "x/y/ImageSets/Action/a.txt"], "voc_action layout: give .*x/y "),
        (["notes.txt"], "holds no images"),
    ],
)
def test_a_folder_without_two_classes_is_refused_with_a_lead(tree, names, message):
    dataset = Auto(path=tree(*names))
    with pytest.raises(InputError, match=message):
        dataset.make_splits(dataset.listing(), np.ones(1, bool), 0)


def test_a_misspelt_class_is_refused(tree):
    with pytest.raises(InputError, match='Did you mean "forest"'):
        Auto(path=tree("forest/1.jpg", "city/1.jpg"), classes=("forrest", "city")).listing()


def test_sources_keep_their_order_their_repeats_and_names_that_open(tree, tmp_path, monkeypatch):
    monkeypatch.chdir(tree("d/b/1.jpg", "d/a/1.jpg", "z.png"))
    (tmp_path / "d/own.txt").write_text("b/1.jpg\r\n\r\na\\1.jpg\r\n")
    (tmp_path / "d/here.txt").write_text("z.png\n")
    (tmp_path / "d/table.csv").write_text("Path;split\nb/1.jpg;3\n")
    listing = find_items(["z.png", "d", "d/own.txt", "d/here.txt", "d/table.csv"], Reader())
    a, b = "d/a/1.jpg", "d/b/1.jpg"
    assert [item.name for item in listing.items] == ["z.png", a, b, b, a, "z.png", b]
    assert all(os.path.samefile(item.name, item.path) for item in listing.items)
    assert np.flatnonzero(listing.labelled).tolist() == [1, 2]
    assert listing.notes == ["Items given more than once keep all their rows: 4."]


def test_a_missing_source_or_one_of_the_wrong_sort_is_refused(tree):
    root = tree("a.npy")
    with pytest.raises(InputError, match="does not exist"):
        find_items([f"{root}/a.jpg"], Reader())
    with pytest.raises(InputError, match="trained on images"):
        find_items([f"{root}/a.npy"], Reader())


def test_a_typed_accent_finds_the_class_as_macos_spells_it(tree):
    root = tree("cafe\u0301/1.jpg", "b/1.jpg", "c/1.jpg")
    assert Auto(path=root, classes=("caf\u00e9", "b")).listing().classes == ["b", "cafe\u0301"]


@pytest.mark.parametrize(
    ("train", "test"),
    [
        ("seg_train/seg_train", "seg_test/seg_test"),
        ("archive/x/TrainSet", "archive/x/Testing images"),
        ("train/train", "test"),
        ("trainval", "test"),
        ("Training Data", "Validation Data"),
    ],
)
def test_a_split_is_found_by_its_folders_names_and_inside_wrappers(tree, train, test):
    names = [f"{part}/{label}/1.jpg" for part in (train, test) for label in "ab"]
    listing = Auto(path=tree(*names)).listing()
    [split] = listing.given
    assert [listing.names[i] for i in (*split.train, *split.test)] == names
    assert listing.overview()[1] == "Its own split: 2 train, 0 val, 2 test"
    assert listing.classes == ["a", "b"]


def test_classes_that_only_sound_like_parts_stay_classes(tree):
    names = ["strain/x/1.jpg", "strain/y/1.jpg", "contest/z/1.jpg", "contest/w/1.jpg"]
    assert Auto(path=tree(*names)).listing().classes == ["contest", "strain"]


def test_a_lone_folder_of_images_in_a_part_is_unlabelled(tree):
    root = tree(
        "train/a/images/1.jpg", "train/b/images/1.jpg", "val/images/1.jpg", "test/images/1.jpg"
    )
    listing = Auto(path=root).listing()
    assert (listing.classes, listing.given) == (["a", "b"], [])
    assert [item.held_out for item in listing.items] == [True, False, False, True]


def test_a_folder_with_no_image_is_named(tree):
    listing = Auto(path=tree("w/a/1.jpg", "w/b/1.jpg", "w/c/1.mrxs", "w/c/2.mrxs")).listing()
    assert '"w/c" is passed over: none of its 2 files, such as 1.mrxs' in listing.notes[1]
    assert listing.overview()[-1] == "Other files, passed over: 2 .mrxs"


@pytest.mark.parametrize("mask", ["a/1_mask.png", "a/1-GT.png", "a/masks/1.png", "masks/a/1.png"])
def test_masks_are_noticed_and_the_advice_leaves_them_out(tree, mask):
    root = tree("a/1.jpg", "b/1.jpg", mask)
    [note] = Auto(path=root).listing().notes
    listing = Auto(path=root, exclude=note.split('"')[1]).listing()
    assert (listing.names, listing.classes) == (["a/1.jpg", "b/1.jpg"], ["a", "b"])
    assert listing.notes == [f"dataset.exclude leaves out 1, such as {mask}."]
    assert "matches nothing" in Auto(path=root, exclude=["*.gif"]).listing().notes[-1]


@pytest.mark.parametrize("other", ["seg_test", "holdout"])
def test_parts_that_are_taken_for_classes_get_a_note(tree, other):
    names = [f"{part}/{label}/1.jpg" for part in ("seg_train", other) for label in "ab"]
    [note] = Auto(path=tree(*names, f"{other}/c/1.jpg")).listing().notes
    assert note.startswith(f'"{other}" and "seg_train" are taken as classes')


def test_a_class_with_no_image_is_named_inside_a_split(tree):
    root = tree("train/a/1.jpg", "train/b/1.jpg", "train/c/1.mrxs", "test/a/1.jpg")
    assert '"train/c" is passed over' in Auto(path=root).listing().notes[0]


def test_a_slow_disk_is_asked_for_many_files_at_once_and_lists_the_same(tmp_path, monkeypatch):
    for number in range(40):
        (tmp_path / f"{number}.png").touch()
    expected, threads = files.walk(str(tmp_path), {".png"}), set()

    def slow(path, real, stamp=files._stamp):
        threads.add(threading.get_ident())
        time.sleep(0.02)
        return stamp(path, real)

    monkeypatch.setattr(files, "_stamp", slow)
    monkeypatch.setattr(files, "STAMPED_TOGETHER", 4)
    assert files.walk(str(tmp_path), {".png"}) == expected
    assert len(threads) > 2
