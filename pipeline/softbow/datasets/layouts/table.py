"""Datasets that a CSV file lists."""

import os
import posixpath
import re
from collections import Counter
from typing import ClassVar, Literal, NamedTuple

from pydantic import Field

from softbow.core.errors import InputError
from softbow.core.items import Item, Part
from softbow.datasets.base import Dataset
from softbow.datasets.files import ARRAYS, File, look_up, suffix
from softbow.datasets.layouts.rows import EDGES, TableRows, read_rows
from softbow.datasets.listing import PARTS, Listing


class Table(Dataset):
    """A CSV file with a `path` and a `label`, and optionally a `group`, a `split` and a `box`."""

    paths: ClassVar[tuple[str, ...]] = ("path", "root")

    kind: Literal["table"] = "table"
    root: str | None = Field(
        None, description="The folder that the table's paths start from; by default, its own."
    )
    multilabel: bool = Field(
        False, description="Whether an item may have several labels, each on a row of its own."
    )

    def scan(self) -> Listing:
        return list_table(self, root=self.root, multilabel=self.multilabel)


class ListedItem(NamedTuple):
    line: int
    item: Item
    part: str


def list_table(
    dataset: Dataset, *, root: str | None = None, multilabel: bool = False, arrays: bool = False
) -> Listing:
    path = dataset.path
    if (rows := read_rows(path)) is None:
        raise InputError(f'{path} has no "path" column. Start it with the header: path,label')
    listed = read_entries(path, rows, root or os.path.dirname(path))
    entries = _merge(path, listed, multilabel=multilabel)
    items = [entry.item for entry in entries]
    arrays = arrays or 2 * sum(suffix(item.path) in ARRAYS for item in items) > len(items)
    files = files_of(path, entries)
    has_split = any(entry.part for entry in entries)
    parts = [_part(path, entry) for entry in entries] if has_split else []

    notes = []
    if len(entries) < len(listed) and not multilabel:
        repeat = min(set(listed) - set(entries))
        notes.append(
            f"Rows that repeat an item are dropped: {len(listed) - len(entries)}, "
            f"such as line {repeat.line} ({repeat.item.name})."
        )
    if rows.unused:
        hint = "" if any(item.group for item in items) else ' Only "group" keeps items together.'
        notes.append(f"Columns that are not used: {', '.join(rows.unused)}.{hint}")
    labels = sorted({label for item in items for label in item.labels or ()})
    spellings = Counter(label.casefold() for label in labels)
    if alike := [label for label in labels if spellings[label.casefold()] > 1]:
        notes.append(f"These differ only in case, but are separate classes: {', '.join(alike)}.")
    reader = dataset.reader(arrays=arrays)
    return Listing.of(dataset.title, items, files, reader, parts=parts, notes=notes)


def read_entries(path: str, rows: TableRows, root: str) -> list[ListedItem]:
    """Make an item of every row, in order."""
    entries = []
    for line, cells in rows.cells:
        try:
            entries.append(ListedItem(line, _item(cells, root), cells.get("split", "").lower()))
        except InputError as error:
            raise InputError(f"{path}, line {line}: {error}") from None
    if not entries:
        raise InputError(f"{path} lists no items. Add a row for each.")
    return entries


def files_of(path: str, entries: list[ListedItem]) -> list[File]:
    """Stamp each entry's file. A few may be missing, but not all, nor what is no file's name."""
    files = look_up(entry.item.path for entry in entries)
    missing = [entry for entry, file in zip(entries, files, strict=True) if file.stamp is None]
    if len(missing) == len(entries):
        raise InputError(
            f"{path}, line {missing[0].line}: {missing[0].item.path} is not a file, nor is any "
            "other that is listed. Make the paths absolute, or relative to the list's folder."
        )
    for line, item, _ in missing:
        if not re.search(r"\.[A-Za-z]\w{1,4}$", item.path):
            raise InputError(f'{path}, line {line}: "{item.name}" is not a file. Fix or drop it.')
    shares = Counter(entry.item.path for entry in entries if entry.item.row is not None)
    return [
        file._replace(size=file.size // shares[file.path]) if file.path in shares else file
        for file in files
    ]


def _item(cells: dict[str, str], root: str) -> Item:
    if not cells["path"]:
        raise InputError("the path is empty. Fill it in, or drop the row.")
    name = posixpath.normpath(cells["path"].replace("\\", "/"))
    path = os.path.abspath(os.path.join(root, os.path.expanduser(name)))
    box, row = _box(cells), None
    if cells.get("row") and suffix(name) == ".zarr":
        if not cells["row"].isdecimal():
            raise InputError(f'the row is "{cells["row"]}". Give a whole number, from 0.')
        row = int(cells["row"])
        name += f"#{row}"
    if box:
        name += "#" + ",".join(map(str, box))
    label = cells.get("label")
    return Item(name, path, (label,) if label else None, cells.get("group") or None, box, row)


def _box(cells: dict[str, str]) -> tuple[int, int, int, int] | None:
    if cells.get("box"):
        texts = re.split(r"[\s,;]+", cells["box"].strip("[]() "))
    elif any(cells.get(edge) for edge in EDGES):
        texts = [cells[edge] for edge in EDGES]
    else:
        return None
    for text in texts:
        if re.fullmatch(r"[1-9]\.\d{3}", text):
            raise InputError(f'"{text}" may be a fraction or thousands. Give whole pixels.')
    try:
        left, top, right, bottom = (round(float(text)) for text in texts)
    except (ValueError, OverflowError):
        left = top = right = bottom = 0
    if right <= max(left, 0) or bottom <= max(top, 0) or max(right, bottom) == 1:
        raise InputError(
            f'"{" ".join(texts)}" is not a box. Give left, top, right and bottom in pixels.'
        )
    return left, top, right, bottom


def _part(path: str, entry: ListedItem) -> Part | None:
    if entry.part not in PARTS and entry.item.labels:
        raise InputError(
            f'{path}, line {entry.line}: the split is "{entry.part}". Use train, val or test.'
        )
    return PARTS.get(entry.part)


def _merge(path: str, entries: list[ListedItem], *, multilabel: bool) -> list[ListedItem]:
    """Join the rows of each item, which must agree. Sort, so the rows' order changes nothing."""
    merged: dict[object, ListedItem] = {}
    for entry in entries:
        item = entry.item
        key = (item.path, item.box, item.row)
        first = merged.setdefault(key, entry)
        if first is entry:
            continue
        place = f"{path}, lines {first.line} and {entry.line}: {item.name}"
        if item.group != first.item.group or PARTS.get(entry.part) != PARTS.get(first.part):
            raise InputError(f"{place} is listed twice, in two groups or splits. Drop one row.")
        if item.labels != first.item.labels:
            if not multilabel:
                raise InputError(
                    f"{place} is listed twice, with different labels. Drop one row, "
                    "or set dataset.kind=table and dataset.multilabel=true."
                )
            labels = tuple(sorted({*(item.labels or ()), *(first.item.labels or ())}))
            merged[key] = first._replace(item=first.item._replace(labels=labels))
    return sorted(merged.values(), key=lambda entry: entry.item.name)
