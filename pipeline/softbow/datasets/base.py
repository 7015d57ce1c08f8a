"""What every kind of dataset shares: its keys, and the checks on its splits."""

import fnmatch
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, ClassVar, Literal

import numpy as np
from pydantic import BeforeValidator, Field

from softbow.core.arrays import BoolArray
from softbow.core.errors import InputError
from softbow.core.items import Split
from softbow.core.section import is_null
from softbow.core.truth import class_sizes
from softbow.datasets.files import SHARDS, TABLES, check_exists, is_pattern, pattern_root, suffix
from softbow.datasets.listing import Listing
from softbow.datasets.readers.reader import Reader, Reading
from softbow.datasets.readers.shards.index import Indexer
from softbow.datasets.readers.shards.members import index_here
from softbow.datasets.splits import NOTHING, SPLITS, Given, KFold, PerClass, SplitScheme

LAYOUTS = {"ImageSets/Action": "voc_action", "jpg/image_1360.jpg": "flowers17"}


def _listed(given: object) -> object:
    return () if is_null(given) else [given] if isinstance(given, str) else given


class Dataset(Reading):
    """Where the items are, how to read them and how to split them.

    Each layout on disk is a subclass that defines `scan`.
    """

    paths: ClassVar[tuple[str, ...]] = ("path",)
    """The keys whose values are paths, which the config makes absolute."""
    holds_descriptors: ClassVar[bool] = False
    """Whether items are always precomputed descriptors, and never images."""

    kind: str
    path: str = Field(
        min_length=1,
        description="The dataset's folder, table, archive, shards or Zarr array. It may be a URL.",
    )
    name: str | None = Field(
        None, description="What outputs call the dataset; by default, the last part of its path."
    )
    classes: tuple[str, ...] | None = Field(
        None, min_length=1, description="The classes to keep; by default, all."
    )
    exclude: Annotated[tuple[str, ...], BeforeValidator(_listed)] = Field(
        (), description="Patterns such as *_mask.png, for the files or folders to leave out."
    )
    on_error: Literal["skip", "fail"] = Field(
        "skip", description="Whether an unreadable item is skipped and reported, or ends the run."
    )
    copies: Literal["together", "report", "ignore"] | None = Field(
        None,
        description="Whether copies stay on one side of every split, are only listed, or are not "
        "looked for. By default `together` for `train`, and else `report`.",
    )
    splits: Annotated[PerClass | KFold | Given | None, BeforeValidator(SPLITS.build)] = Field(
        None, description="By default, the data's own split if it has one, or else 5 folds."
    )

    @property
    def title(self) -> str:
        return self.name or os.path.basename(os.path.abspath(self.top))

    @property
    def top(self) -> str:
        """`path`, or if that is a pattern the folder that it lies in."""
        return pattern_root(self.path) if is_pattern(self.path) else self.path

    def scan(self, indexer: Indexer) -> Listing:
        """List the items of every class."""
        raise NotImplementedError

    def listing(self, indexer: Indexer = index_here) -> Listing:
        """List the items of the wanted classes. Only `indexer` reads files: the shards."""
        check_exists(self.top, "dataset.path: ")
        listing = self.scan(indexer)
        if self.exclude and not (keep := self.kept(listing.names, listing.notes)).all():
            listing = listing.only(keep)
        if self.exclude and not any(note.startswith("dataset.exclude") for note in listing.notes):
            listing.notes.append(
                f"dataset.exclude matches nothing. Names look like {listing.names[0]}."
            )
        if listing.reader.arrays and (unused := self.reader().brief("max_pixels")):
            listing.notes.append(f"{self.title} holds descriptors, so this is ignored: {unused}.")
        return listing.of_classes(self.classes) if self.classes else listing

    def kept(self, names: Sequence[str], notes: list[str]) -> BoolArray:
        """Mark the names that `exclude` leaves. A pattern may fit any run of a name's parts."""
        if not self.exclude:
            return np.ones(len(names), bool)
        globs = (glob.removeprefix("./").replace("**/", "").strip("/") for glob in self.exclude)
        pattern = re.compile("|".join(fnmatch.translate(f"*/{glob}/*") for glob in globs))
        keep = np.array([not pattern.match(f"/{name}/") for name in names])
        if not keep.any():
            raise InputError(f"dataset.exclude leaves out all of {self.path}. Narrow it.")
        if not keep.all():
            count, first = np.count_nonzero(~keep), names[int(keep.argmin())]
            notes.append(f"dataset.exclude leaves out {count:,}, such as {first}.")
        return keep

    def reader(self, *, arrays: bool = False) -> Reader:
        """Make the reader of this dataset's images, or with `arrays` of its descriptors."""
        return Reader(arrays=arrays, **{key: getattr(self, key) for key in Reading.model_fields})

    def split_scheme(self, listing: Listing) -> SplitScheme:
        """Return `splits`, or else the default for this listing."""
        return self.splits or (Given() if listing.given else KFold())

    def make_splits(
        self, listing: Listing, readable: BoolArray, seed: int, *, classify: bool = True
    ) -> list[Split]:
        """Split the readable, labelled items; or with nothing to classify, train on all."""
        if not readable.any():
            raise InputError(f"{self.path}: none of its items can be read. Check the files.")
        if not classify:
            return [Split(np.flatnonzero(readable), NOTHING, NOTHING)]
        if len(listing.classes) < 2:
            raise self._too_few_classes(listing)
        splits = self.split_scheme(listing).draw(listing, readable & listing.labelled, seed)
        for split in splits:
            if not len(split.test):
                raise InputError(
                    f"{self.path}: no test item is both labelled and readable. "
                    "Check them, or use dataset.splits.kind=kfold."
                )
            sizes = class_sizes(listing.truth[split.train])
            has_one_class = np.count_nonzero(sizes) == 1
            advice = " For a model of one class, use softbow train." if has_one_class else ""
            for missing in np.flatnonzero(sizes == 0):
                raise InputError(
                    f'{self.path}: class "{listing.classes[missing]}" has no training item in one '
                    "split. Check its spelling, give it items in more groups, or leave it out "
                    f"with dataset.classes.{advice}"
                )
        return splits

    def _too_few_classes(self, listing: Listing) -> InputError:
        classes = f'one class, "{listing.classes[0]}"' if listing.classes else "no labels"
        if self.classes:
            return InputError(f"dataset.classes leaves {classes}. Name two or more.")
        return InputError(f"{self.path} gives {classes}. {self._advice(listing)}")

    def _advice(self, listing: Listing) -> str:
        """Point to what in the folder looks like the dataset that was meant."""
        root = Path(self.path)
        if listing.is_tabular:
            return 'It needs a "label" column with two classes or more, or dataset.label_column.'
        fixes = [
            f"It holds the {kind} layout: give {place.parents[1]} with dataset.kind={kind}."
            for marker, kind in LAYOUTS.items()
            for depth in range(3)
            for place in sorted(root.glob("*/" * depth + marker))[:1]
        ]
        near = (
            str(path) for pattern in ("[!.]*.*", "[!.]*/[!.]*.*") for path in root.glob(pattern)
        )
        if tables := sorted(path for path in near if suffix(path) in TABLES):
            fixes.append(f"If the labels are in {' or '.join(tables[:3])}, give that file.")
        for ending in sorted(listing.passed_over.keys() & SHARDS)[:1]:
            fixes.append(f"If the data is in the {ending} files, give '{self.path}/**/*{ending}'.")
        if not (fixes or listing.classes):
            fixes = [
                "Put each class in its own folder, or let softbow suggest say what to label. "
                "If all are good parts, put them in one, such as good."
            ]
        return " ".join(fixes) or "Put the items of each class, two or more, in its own folder."
