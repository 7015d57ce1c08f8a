"""The ways to divide labelled items into training, validation and test."""

import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from softbow.core.arrays import BoolArray, IntArray
from softbow.core.errors import InputError
from softbow.core.items import Item, Split
from softbow.core.registry import Registry
from softbow.core.section import Section, refuse
from softbow.core.seeds import hashes
from softbow.core.text import counted
from softbow.core.truth import class_sizes, first_classes, unit_counts
from softbow.datasets.files import read_lines
from softbow.datasets.folds import fold_numbers, places, unit_names
from softbow.datasets.listing import Listing

NOTHING = np.empty(0, np.intp)


class TooManyFolds(InputError):
    """The items can be split, but into no more than `folds` folds."""

    def __init__(self, asked: int, cause: str, fix: str, folds: int) -> None:
        super().__init__(f"dataset.splits.folds is {asked}, but {cause}. {fix}")
        self.cause, self.folds = cause, folds

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return InputError, (str(self),)


class SplitScheme(Section):
    """A way to split a dataset: the `dataset.splits` section of a config."""

    has_test_part: ClassVar[bool] = False
    """Whether the data sets test items aside, which a trained model then does not learn from."""

    def draw(self, listing: Listing, usable: BoolArray, seed: int) -> list[Split]:
        """Divide the items that are `usable`: readable and labelled."""
        raise NotImplementedError

    def held_out(self, listing: Listing) -> IntArray:
        """List the items that the data sets aside, of which unlabelled ones are in no split."""
        return np.flatnonzero([item.held_out for item in listing.items])


class Drawn(SplitScheme):
    """Splits that are drawn from the seed and the items' names."""

    by: Literal["name", "stem"] = Field(
        "name", description="With `stem` suffixes have no say, so x.png and x.npy fall alike."
    )

    def items(self, listing: Listing, indices: IntArray) -> list[Item]:
        """Give these items the names that they are drawn by."""
        items = [listing.items[index] for index in indices.tolist()]
        return (
            items
            if self.by == "name"
            else [i._replace(name=stem(i.loose_name), member=None) for i in items]
        )


def stem(name: str) -> str:
    """Drop a name's suffixes, which both x.npy and x.png.npy have in addition to x."""
    return re.sub(r"(\.[A-Za-z][A-Za-z0-9]{1,3})?(\.np[yz]|\.zarr)?$", "", name, count=1)


class PerClass(Drawn):
    """Random splits that train on the same number of items from each class."""

    kind: Literal["per_class"] = "per_class"
    train: int = Field(30, ge=1, description="Training items of each class.")
    test: int | None = Field(
        None, ge=1, description="The most test items of each class; by default, all the others."
    )
    repeats: int = Field(10, ge=1, description="How many splits to draw.")

    def draw(self, listing: Listing, usable: BoolArray, seed: int) -> list[Split]:
        if listing.multilabel:
            raise InputError(
                f"dataset.splits: per_class needs one label an item, and {listing.name} has items "
                "with several or none. Use kind: kfold or kind: given."
            )
        label, count = _smallest_class(listing, usable)
        if count <= self.train:
            raise InputError(
                f'dataset.splits.train is {self.train}, but class "{label}" has '
                f"{_count(listing, count)}, which leaves none to test. "
                "Lower it, or use kind: kfold."
            )
        return [self._split(listing, usable, seed, repeat) for repeat in range(self.repeats)]

    def _split(self, listing: Listing, usable: BoolArray, *salt: object) -> Split:
        indices = np.flatnonzero(usable)
        items = self.items(listing, indices)
        classes = first_classes(listing.truth)[indices]
        units = hashes(unit_names(items), *salt)
        grouped = any(item.group is not None for item in items)
        if grouped:
            order = np.lexsort((hashes((item.loose_name for item in items), *salt), units))
        else:
            order = np.argsort(units, kind="stable")
        train = places(classes, order) < self.train
        test = ~np.isin(units, units[train]) if grouped else ~train
        if self.test is not None:
            # From the far end, so that replacing a training item leaves the test alone.
            test &= places(classes * 2 + test, order[::-1]) < self.test
        for missing in np.setdiff1d(np.arange(len(listing.classes)), classes[test]):
            raise InputError(
                f"dataset.splits.train is {self.train}, which takes items from every group of "
                f'class "{listing.classes[missing]}" and leaves none to test. '
                "Lower it, or use kind: kfold."
            )
        return Split(indices[train], NOTHING, indices[test])


class KFold(Drawn):
    """Cross-validation: each item is tested once, in folds that are even by class."""

    kind: Literal["kfold"] = "kfold"
    folds: int = Field(5, ge=2, description="How many folds, and so how many splits.")

    def draw(self, listing: Listing, usable: BoolArray, seed: int) -> list[Split]:
        label, count = _smallest_class(listing, usable)
        if count < self.folds:
            fix = f"Set dataset.splits.folds={count}" if count > 1 else "Add more"
            cause = f'class "{label}" has {_count(listing, count)}'
            fix += ", or leave the class out with dataset.classes."
            raise TooManyFolds(self.folds, cause, fix, count)
        indices = np.flatnonzero(usable)
        units = hashes(unit_names(self.items(listing, indices)), seed)
        fold = fold_numbers(units, listing.truth[indices], self.folds)
        if (groups := int(np.count_nonzero(np.bincount(fold)))) < self.folds:
            fix = f"Set dataset.splits.folds={groups}." if groups > 1 else "Add another group."
            cause = f"the groups of {listing.name} fill only {groups}"
            raise TooManyFolds(self.folds, cause, fix, groups)
        return [Split(indices[fold != k], NOTHING, indices[fold == k]) for k in range(self.folds)]


def folds_of_few_labels(listing: Listing, labelled: IntArray, seed: int) -> list[Split]:
    """Make up to five folds however small the classes are. A class of one item is never tested.

    Nor is a class of one group. There are no folds unless two classes can be tested.
    """
    units, truth = listing.unit_hashes(seed)[labelled], listing.truth[labelled]
    counts = unit_counts(truth, units)
    if np.count_nonzero(counts > 1) < 2:
        return []
    is_tested = ~np.isin(units, units[truth[:, counts == 1].nonzero()[0]])
    fold = np.full(len(labelled), -1)
    fold[is_tested] = fold_numbers(units[is_tested], truth[is_tested], KFold().folds)
    numbers = np.unique(fold[is_tested])
    return [Split(labelled[fold != k], NOTHING, labelled[fold == k]) for k in numbers]


def are_folds_of(items: IntArray, splits: Sequence[Split]) -> bool:
    """Tell whether splits each divide just these items, and test none of them twice."""
    tested = np.concatenate([NOTHING, *(split.test for split in splits)])
    divide = all(np.array_equal(np.union1d(split.train, split.test), items) for split in splits)
    is_held_out = len(splits) == 1 and len(tested)
    return bool(splits) and divide and not is_held_out and len(np.unique(tested)) == len(tested)


class Given(SplitScheme):
    """The data's own splits, or one split from files that list an item on each line."""

    paths: ClassVar[tuple[str, ...]] = ("train", "val", "test")
    has_test_part: ClassVar[bool] = True

    kind: Literal["given"] = "given"
    train: str | None = Field(None, description="A file that lists the training items.")
    val: str | None = Field(None, description="A file that lists the items to tune on.")
    test: str | None = Field(None, description="A file that lists the test items.")

    @model_validator(mode="after")
    def _check_lists(self) -> Self:
        if (self.train or self.val or self.test) and not (self.train and self.test):
            raise refuse("test" if self.train else "train", "list files need both train and test")
        return self

    def draw(self, listing: Listing, usable: BoolArray, seed: int) -> list[Split]:
        splits = [self._listed(listing)] if self.train else listing.given
        if not splits:
            raise InputError(
                f"dataset.splits: {listing.name} has no split of its own. "
                "Give train and test list files, or use kind: kfold."
            )
        for split in splits:
            _check_apart(listing, split)
        return [
            Split(*(part[usable[part]] for part in (split.train, split.val, split.test)))
            for split in splits
        ]

    def held_out(self, listing: Listing) -> IntArray:
        splits = [self._listed(listing)] if self.train else []
        return np.concatenate([super().held_out(listing), *(np.r_[s.val, s.test] for s in splits)])

    def _listed(self, listing: Listing) -> Split:
        known: dict[str, list[int]] = defaultdict(list)
        for index, item in enumerate([*listing.items, *listing.left_out]):
            for key in {item.name, os.path.splitext(item.name)[0], item.loose_name, item.location}:
                known[key] += [index] if index < len(listing.items) else []
        lists = (self.train, self.val, self.test)
        return Split(*(_read_list(path, known, listing) if path else NOTHING for path in lists))


def with_kind(given: Any) -> Any:
    """Let the keys of a mapping that names no kind say which is meant."""
    if not isinstance(given, Mapping) or "kind" in given:
        return given
    sizes = [str(given[key]) for key in ("train", "test") if given.get(key) is not None]
    if "val" in given or any(not size.lstrip("-").replace(".", "").isdigit() for size in sizes):
        return {"kind": "given", **given}
    return {"kind": "per_class" if sizes or "repeats" in given else "kfold", **given}


SPLITS = Registry(PerClass, KFold, Given, infer=with_kind)


def _read_list(path: str, known: Mapping[str, list[int]], listing: Listing) -> IntArray:
    indices = []
    for number, line in read_lines(path):
        name = line.strip('"').replace("\\", "/")
        # As the dataset names it, or relative to the list, and perhaps with a label after it.
        spellings = (
            spelling
            for text in (name, *name.rsplit(maxsplit=1)[:1])
            for spelling in (
                text,
                posixpath.normpath(text).lstrip("/"),
                os.path.normpath(os.path.join(os.path.dirname(path), text)),
            )
        )
        matches = next((known[spelling] for spelling in spellings if spelling in known), None)
        if matches is None:
            raise InputError(
                f'{path}, line {number}: "{line}" is not an item of {listing.name}. '
                f'Name items as in "{listing.items[0].name}".'
            )
        indices += matches
    return np.unique(np.array(indices, np.intp))


def _check_apart(listing: Listing, split: Split) -> None:
    """Refuse an item in two parts, and a group in two parts."""
    part_of: dict[str, str] = {}
    for part, indices in (("train", split.train), ("val", split.val), ("test", split.test)):
        items = [listing.items[index] for index in indices.tolist()]
        for item, unit in zip(items, unit_names(items), strict=True):
            if part_of.setdefault(unit, part) != part:
                what = f'"{item.name}"' if item.group is None else f'group "{item.group}"'
                raise InputError(
                    f"{listing.name}: {what} is in both {part_of[unit]} and {part}. "
                    "Keep it in one, or use dataset.splits.kind=kfold."
                )


def _smallest_class(listing: Listing, usable: BoolArray) -> tuple[str, int]:
    counts = class_sizes(listing.truth[usable])
    return listing.classes[counts.argmin()], int(counts.min())


def _count(listing: Listing, count: int) -> str:
    return counted(count, "array" if listing.reader.arrays else "image")
