import shutil
from collections import Counter

import numpy as np
import pytest
from PIL import Image
from scipy.io import savemat

from softbow.core.errors import InputError
from softbow.datasets.layouts.auto import Auto
from softbow.datasets.layouts.voc_action import VocAction
from tests.drawing import annotate

FLOWERS = [f"jpg/image_{number:04}.jpg" for number in range(1, 1361)]


def splits_of(dataset, seed=0):
    listing = dataset.listing()
    return listing, dataset.make_splits(listing, np.ones(len(listing.items), bool), seed)


def test_flowers_are_split_40_20_20_by_the_seed(tree):
    dataset = Auto(path=tree(*FLOWERS))
    listing, splits = splits_of(dataset)
    for split in splits:
        counts = [set(listing.truth[part].sum(axis=0)) for part in vars(split).values()]
        assert counts == [{40}, {20}, {20}]
    assert len({tuple(split.test) for split in splits + splits_of(dataset, 1)[1]}) == 6


def test_the_official_flower_splits_count_from_one(tree, tmp_path, rng):
    orders = [rng.permutation(1360) for _ in range(3)]
    parts = {"trn": slice(680), "val": slice(680, 1020), "tst": slice(1020, None)}
    stored = {f"{p}{n + 1}": orders[n][at] + 1 for n in range(3) for p, at in parts.items()}
    savemat(tmp_path / "datasplits.mat", stored)
    dataset = Auto(path=tree(*FLOWERS))
    tests = [split.test.tolist() for split in splits_of(dataset)[1]]
    assert tests == [sorted(order[1020:]) for order in orders]
    (tmp_path / "datasplits.mat").write_text("<html>")
    with pytest.raises(InputError, match=r"datasplits\.mat must hold"):
        dataset.listing()


def test_real_flowers_have_the_labels_of_their_table(data):
    layout, table = (
        Auto(path=str(data / "flowers17" / end)).listing() for end in ("", "split.csv")
    )
    assert layout.items == table.items


@pytest.fixture
def voc(tmp_path, rng):
    root = tmp_path / "VOCdevkit/VOC2012"
    for folder in ("Annotations", "JPEGImages", "ImageSets/Action"):
        (root / folder).mkdir(parents=True)
    for action, flags in {"phoning": (1, -1, -1), "walking": (1, -1, 1)}.items():
        lists = root / "ImageSets/Action"
        (lists / f"{action}_train.txt").write_text("2010_1  1 {}\n2010_1  2 {}\n".format(*flags))
        (lists / f"{action}_val.txt").write_text(f"2010_2  1 {flags[2]}\n")
    annotate(root, "2010_1", [(1, 1, 10, 20), (31, 11, 60, 30)])
    annotate(root, "2010_2", [(11, 11, 20, 30)])
    for image in ("2010_1", "2010_2"):
        noise = rng.integers(0, 255, (40, 50), np.uint8)
        Image.fromarray(noise).save(root / f"JPEGImages/{image}.jpg")
    return root


def test_persons_are_clipped_boxes_with_any_number_of_actions(voc, tmp_path):
    listing, [split] = splits_of(Auto(path=str(tmp_path)))
    assert [(item.box, item.labels, item.group) for item in listing.items] == [
        ((0, 0, 10, 20), ("phoning", "walking"), "2010_1"),
        ((30, 10, 50, 30), (), "2010_1"),
        ((10, 10, 20, 30), ("walking",), "2010_2"),
    ]
    assert (split.train.tolist(), split.test.tolist()) == ([0, 1], [2])
    assert listing.reader.read(listing.items[0])[0].shape == (20, 10)
    assert listing.result_files(split.test, np.array([[-0.5, 2]])) == {
        "comp9_action_val_phoning.txt": "2010_2 1 -0.500000\n",
        "comp9_action_val_walking.txt": "2010_2 1 2.000000\n",
    }
    wider = VocAction(path=str(voc), context=0.5, classes=("phoning",)).listing()
    assert wider.items[2].box == (5, 0, 25, 40)
    assert wider.truth.toarray().tolist() == [[True], [False], [False]]


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("Annotations/2010_2.xml", "</size>", "", r"2010_2.xml: malformed XML.* line 1"),
        ("Annotations/2010_2.xml", ">50<", ">5<", r"2010_2.xml: object\[1\]/bndbox.* outside"),
        ("Annotations/2010_2.xml", ">20<", "><", r"object\[1\]/bndbox/xmax is missing"),
        ("ImageSets/Action/walking_val.txt", "  1 ", "  4 ", "val.txt, line 1: .* no person 4"),
        ("ImageSets/Action/walking_val.txt", "  1 ", " ", "val.txt, line 1: expected"),
    ],
)
def test_a_bad_voc_file_is_named_with_its_place(voc, name, old, new, message):
    (voc / name).write_text((voc / name).read_text().replace(old, new))
    with pytest.raises(InputError, match=message):
        VocAction(path=str(voc)).listing()


def test_an_unlabelled_test_set_is_not_scored_on_training_persons(voc):
    for path in (voc / "ImageSets/Action").glob("*_val.txt"):
        path.write_text("2010_2  1 0\n")
    with pytest.raises(InputError, match=r"test_set: .* has no labels"):
        splits_of(VocAction(path=str(voc)))
    listing = VocAction(path=str(voc), splits={"kind": "kfold"}).listing()
    assert listing.result_files is None


def test_the_real_lists_give_the_persons_of_2010(data, voc):
    lists = voc / "ImageSets/Action"
    shutil.rmtree(lists)
    lists.symlink_to(data / "voc_action/VOC2012/ImageSets/Action")
    lines = (lists / "phoning_trainval.txt").read_text().splitlines()
    persons = Counter(line.split()[0] for line in lines if line.startswith("2010"))
    for image in persons:
        annotate(voc, image, [(1, 1, 20, 20)] * 20)
        shutil.copy(voc / "JPEGImages/2010_1.jpg", voc / f"JPEGImages/{image}.jpg")
    listing, [split] = splits_of(VocAction(path=str(voc), year=2010))
    assert (len(split.train), len(split.test), len(listing.classes)) == (301, 307, 9)
    assert Counter(item.group for item in listing.items) == persons
