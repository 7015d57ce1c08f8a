"""The PASCAL VOC action classification task (Everingham et al.)."""

import re
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Literal, NamedTuple
from xml.etree import ElementTree

from pydantic import Field

from softbow.core.arrays import FloatArray, IntArray
from softbow.core.errors import InputError, reason
from softbow.core.items import Item, Part
from softbow.datasets.base import Dataset
from softbow.datasets.files import look_up, read_lines
from softbow.datasets.listing import Listing
from softbow.datasets.readers.shards.index import Indexer
from softbow.datasets.readers.shards.members import index_here
from softbow.datasets.splits import Given, SplitScheme

LISTS = "ImageSets/Action"
ADDED_IN = {"jumping": 2011}


class Person(NamedTuple):
    place: str
    """The list and the line that first name this person."""
    flags: dict[str, int]
    """For each action: 1 yes, -1 no, 0 not told."""


class VocAction(Dataset):
    """PASCAL VOC actions from a VOCdevkit folder: each item is a person, with any actions."""

    kind: Literal["voc_action"] = "voc_action"
    context: float = Field(
        0.0, ge=0, description="Widen each box on every side by this fraction of its size."
    )
    year: int | None = Field(
        None, ge=2010, description="Keep the images and actions of the challenge up to this year."
    )
    train_set: str = Field("train", description="The image set to train on, such as trainval.")
    test_set: str = Field("val", description="The image set to test on.")

    @staticmethod
    def years_at(path: str) -> list[Path]:
        """Find VOC<year> folders with action lists: at `path`, in it, or in its VOCdevkit."""
        patterns = (LISTS, f"VOC*/{LISTS}", f"VOCdevkit/VOC*/{LISTS}")
        return sorted(lists.parents[1] for each in patterns for lists in Path(path).glob(each))

    def scan(self, indexer: Indexer) -> Listing:
        if not (years := self.years_at(self.path)):
            raise InputError(f"{self.path} has no {LISTS} folder. Give the VOCdevkit folder.")
        root = next((folder for folder in years if folder.name == f"VOC{self.year}"), years[-1])
        annotation = cache(_annotation)
        sets: dict[Part, str] = {"train": self.train_set, "test": self.test_set}
        actions: set[str] = set()
        items, parts = [], []
        for part, image_set in sets.items():
            for (image, index), person in sorted(self._persons(root, image_set).items()):
                path = root / "Annotations" / f"{image}.xml"
                box = self._box(path, annotation(path), index, person.place)
                labels = tuple(sorted(name for name, flag in person.flags.items() if flag == 1))
                told = labels if any(person.flags.values()) else None
                name = f"JPEGImages/{image}.jpg"
                items.append(Item(f"{name}#{index}", str(root / name), told, image, box))
                parts.append(part)
                actions.update(person.flags)
        files = look_up(item.path for item in items)
        if not any(file.stamp for file in files):
            raise InputError(f"{root}/JPEGImages has none of the listed images. Unpack them there.")
        listing = Listing.of(self.title, items, files, self.reader(), parts=parts)
        return replace(listing, classes=sorted(actions), multilabel=True)

    def listing(self, indexer: Indexer = index_here) -> Listing:
        listing = super().listing(indexer)
        if not listing.given or self.splits not in (None, Given()):
            return listing  # Only the challenge's own test set gives its result files.
        files = partial(_result_files, listing.items, listing.classes, self.test_set)
        return replace(listing, result_files=files)

    def split_scheme(self, listing: Listing) -> SplitScheme:
        if self.splits is None and not listing.given:
            raise InputError(
                f'dataset.test_set: "{self.test_set}" or "{self.train_set}" has no labels, so '
                "there is nothing to score. Set dataset.splits.kind=kfold, or test on val."
            )
        return super().split_scheme(listing)

    def _persons(self, root: Path, image_set: str) -> dict[tuple[str, int], Person]:
        persons: dict[tuple[str, int], Person] = {}
        for path in sorted((root / LISTS).glob("[!.]*_*.txt")):
            action, _, ending = path.stem.partition("_")
            if ending != image_set or (self.year and self.year < ADDED_IN.get(action, 0)):
                continue
            for number, line in read_lines(str(path)):
                place = f"{path}, line {number}"
                if not (match := re.fullmatch(r"([\w-]+)\s+(\d+)\s+(-1|0|\+?1)", line)):
                    raise InputError(f"{place}: expected an image, a person, and 1, 0 or -1.")
                image, index, flag = match.groups()
                if not self.year or image[:4] <= str(self.year):
                    person = persons.setdefault((image, int(index)), Person(place, {}))
                    person.flags[action] = int(flag)
        if not persons:
            raise InputError(
                f"{root / LISTS} lists no person in <action>_{image_set}.txt. "
                "Check dataset.train_set, dataset.test_set and dataset.year."
            )
        return persons

    def _box(
        self, path: Path, annotation: ElementTree.Element, index: int, place: str
    ) -> tuple[int, int, int, int]:
        """Turn VOC's 1-based, closed box into a 0-based, open one, widened and then clipped."""
        objects = annotation.findall("object")
        if not 1 <= index <= len(objects):
            raise InputError(f"{place}: there is no person {index}; {path} has {len(objects)}.")
        width, height = (_number(path, annotation, f"size/{side}") for side in ("width", "height"))
        xmin, ymin, xmax, ymax = (
            _number(path, annotation, f"object[{index}]/bndbox/{edge}")
            for edge in ("xmin", "ymin", "xmax", "ymax")
        )
        if max(xmin, 1) > min(xmax, width) or max(ymin, 1) > min(ymax, height):
            raise InputError(
                f"{path}: object[{index}]/bndbox, ({xmin}, {ymin}) to ({xmax}, {ymax}), "
                f"is empty or outside the {width}x{height} image. Fix the box."
            )
        dx, dy = (round(self.context * side) for side in (xmax - xmin + 1, ymax - ymin + 1))
        left, top = max(xmin - 1 - dx, 0), max(ymin - 1 - dy, 0)
        return left, top, min(xmax + dx, width), min(ymax + dy, height)


def _annotation(path: Path) -> ElementTree.Element:
    try:
        return ElementTree.parse(path).getroot()
    except ElementTree.ParseError as error:
        raise InputError(f"{path}: malformed XML, {error}. Fix or restore it.") from None
    except OSError as error:
        raise InputError(f"{path}: {reason(error)}, but the action lists name it.") from None


def _number(path: Path, annotation: ElementTree.Element, element: str) -> int:
    try:
        return round(float(annotation.findtext(element, "")))
    except (ValueError, OverflowError):
        raise InputError(f"{path}: {element} is missing or not a number. Fix it.") from None


def _result_files(
    items: list[Item], classes: list[str], image_set: str, test: IntArray, decisions: FloatArray
) -> dict[str, str]:
    """Write the challenge's files, whose lines are an image, a person and a confidence."""
    persons = [f"{items[index].group} {items[index].name.rpartition('#')[2]}" for index in test]
    return {
        f"comp9_action_{image_set}_{action}.txt": "".join(
            f"{person} {score:.6f}\n" for person, score in zip(persons, scores, strict=True)
        )
        for action, scores in zip(classes, decisions.T, strict=True)
    }
