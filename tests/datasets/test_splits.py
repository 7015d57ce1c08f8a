import numpy as np
import pytest

from softbow.core.errors import InputError
from softbow.core.items import Item
from softbow.core.seeds import hashes
from softbow.datasets.files import File
from softbow.datasets.folds import fold_numbers, unit_names
from softbow.datasets.layouts.auto import Auto
from softbow.datasets.listing import Listing
from softbow.datasets.readers.reader import Reader
from softbow.datasets.splits import Given, KFold, PerClass


def listing_of(counts, group=lambda label, n: None):
    items = [
        Item(f"{label}/{n}.jpg", f"/data/{label}/{n}.jpg", (label,), group(label, n))
        for label, count in counts.items()
        for n in range(count)
    ]
    return Listing.of("data", items, [File(item.path, "", 1) for item in items], Reader())


def draw(listing, splits, seed=0, bad=()):
    readable = ~np.isin(np.arange(len(listing.items)), bad)
    return Auto(path="/data", splits=splits).make_splits(listing, readable, seed)


def groups(listing, indices):
    return {listing.items[index].group for index in indices}


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({"train": "100"}, PerClass(train=100)),
        ({"repeats": 2}, PerClass(repeats=2)),
        ({"folds": "3"}, KFold(folds=3)),
        ({"train": "a.txt", "test": "b.txt"}, Given(train="a.txt", test="b.txt")),
        ("given", Given()),
        ("null", None),
    ],
)
def test_the_keys_say_which_kind_is_meant(given, expected):
    dataset = Auto.model_validate({"path": "x", "splits": given, "classes": ["a", "b"]})
    assert dataset.splits == expected
    assert {Auto.model_validate(dataset.settings())} == {dataset}


def test_per_class_takes_its_counts_and_differs_by_repeat_and_seed():
    listing, splits = listing_of({"a": 30, "b": 12}), PerClass(train=10, test=5, repeats=3)
    drawn = draw(listing, splits) + draw(listing, splits, seed=1)
    for split in drawn:
        assert listing.truth[split.train].sum(axis=0).tolist() == [10, 10]
        assert listing.truth[split.test].sum(axis=0).tolist() == [5, 2]
        assert not set(split.train) & set(split.test)
    assert len({tuple(split.train) for split in drawn}) == 6


@pytest.mark.parametrize("splits", [PerClass(train=8), PerClass(train=8, test=4), KFold()])
def test_one_bad_file_brings_at_most_one_item_into_each_part(splits):
    listing = listing_of({"a": 23, "b": 17})
    clean = draw(listing, splits)
    for bad in range(40):
        for before, after in zip(clean, draw(listing, splits, bad=[bad]), strict=True):
            assert bad not in [*after.train, *after.test]
            assert len(set(after.train) - set(before.train)) <= 1
            assert len(set(after.test) - set(before.test)) <= 1


@pytest.mark.parametrize("splits", [PerClass(train=8), KFold()])
def test_an_unreadable_file_splits_as_if_it_were_absent(splits):
    with_bad = draw(listing_of({"a": 20, "b": 21}), splits, bad=[40])
    without = draw(listing_of({"a": 20, "b": 20}), splits)
    assert [s.test.tolist() for s in with_bad] == [s.test.tolist() for s in without]


def test_folds_test_each_item_once_and_are_even_by_class():
    listing = listing_of({"a": 23, "b": 5, "c": 11})
    splits = draw(listing, None)
    assert sorted(np.concatenate([split.test for split in splits])) == list(range(39))
    assert all(sorted([*split.train, *split.test]) == list(range(39)) for split in splits)
    counts = [listing.truth[split.test].sum(axis=0) for split in splits]
    assert np.ptp(counts, axis=0).tolist() == [1, 0, 1]


@pytest.mark.parametrize("splits", [PerClass(train=10), KFold()])
@pytest.mark.parametrize("group", [lambda c, n: f"{c}{n // 7}", lambda c, n: f"{n // 7}"])
def test_groups_never_straddle_and_every_class_is_on_both_sides(splits, group):
    listing = listing_of({"a": 60, "b": 40}, group)
    for split in draw(listing, splits):
        assert not groups(listing, split.train) & groups(listing, split.test)
        assert listing.truth[split.train].toarray().any(axis=0).all()
        assert listing.truth[split.test].toarray().any(axis=0).all()


@pytest.mark.parametrize("seed", range(30))
def test_fold_numbers_fill_every_fold_they_can_for_any_labels(seed):
    rng = np.random.default_rng(seed)
    count, folds = seed, rng.integers(2, 6)
    items = [Item(str(n), "", group=str(rng.integers(8))) for n in range(count)]
    fold = fold_numbers(hashes(unit_names(items), seed), rng.random((count, 4)) < 0.3, folds)
    units = {item.group for item in items}
    assert len({(item.group, k) for item, k in zip(items, fold, strict=True)}) == len(units)
    assert set(fold) == set(range(min(folds, len(units))))


@pytest.mark.parametrize(
    ("splits", "group", "message"),
    [
        (PerClass(train=6), None, 'train is 6, but class "b" has 6 images'),
        (KFold(folds=7), None, 'folds is 7, but class "b" has 6 images'),
        (KFold(), lambda c, n: str(n % 3), "groups of data fill only 3"),
        (KFold(), lambda c, n: "x" if c == "b" else str(n), 'class "b" has no training item'),
        (PerClass(train=2), lambda c, n: c, "from every group"),
        (Given(), None, "no split of its own"),
    ],
)
def test_an_impossible_split_is_refused(splits, group, message):
    with pytest.raises(InputError, match=message):
        draw(listing_of({"a": 20, "b": 6}, group or (lambda c, n: None)), splits)


def test_list_files_name_items_in_the_usual_ways(tmp_path):
    train, test = tmp_path / "train.txt", tmp_path / "test.txt"
    splits = Given(train=str(train), test=str(test))
    listing = listing_of({"a": 3, "b": 3, "c": 1}).of_classes(["a", "b"])
    train.write_text("\ufeffa\\0.jpg\r\n\r\n./b/0.jpg 1\r\nc/0.jpg\r\n")
    test.write_text("a/1\n/data/b/2.jpg\n")
    [split] = draw(listing, splits)
    assert (split.train.tolist(), split.test.tolist()) == ([0, 3], [1, 5])

    test.write_text("a/1.jpg\na/9.jpg\n")
    with pytest.raises(InputError, match=r'test.txt, line 2: "a/9.jpg" is not an item'):
        draw(listing, splits)
    test.write_text("a/0.jpg\n")
    with pytest.raises(InputError, match=r'"a/0.jpg" is in both train and test'):
        draw(listing, splits)
