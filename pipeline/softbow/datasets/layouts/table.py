"""Datasets that a table lists."""

import os
import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, NamedTuple

from pydantic import Field

from softbow.core.buckets import absolute, is_url
from softbow.core.errors import InputError
from softbow.core.items import Item, Part
from softbow.datasets.base import Dataset
from softbow.datasets.files import (
    ARRAYS,
    IMAGES,
    SHARDS,
    File,
    is_file,
    read_bytes,
    refuse_container,
    suffix,
    walk,
)
from softbow.datasets.layouts.labels import (
    column_notes,
    flag_columns,
    groups_in_cells,
    label_notes,
    labels_in_cells,
    labels_in_flags,
)
from softbow.datasets.layouts.rows import EDGES, Cells, heading_key, read_rows
from softbow.datasets.listing import PARTS, Listing
from softbow.datasets.readers.shards.index import Indexer
from softbow.datasets.readers.shards.members import file_part, index_here, locate

ELSEWHERE = re.compile(r"/|\w+:/")
"""The start of an absolute path or of a URL."""


class Tabular(Dataset):
    """A kind of dataset that may be listed in a table."""

    paths: ClassVar[tuple[str, ...]] = ("path", "root")

    root: str | None = Field(
        None, description="The folder that the table's paths start from; by default, its own."
    )
    multilabel: bool = Field(
        False, description="Whether an item may have several labels, each on a row of its own."
    )
    path_column: str | None = Field(None, description="The heading of the paths or ids.")
    label_column: str | Annotated[tuple[str, ...], Field(min_length=1)] | None = Field(
        None, description="The heading of the labels, or a list of columns of 0 and 1."
    )
    group_column: str | None = Field(
        None, description="The heading of what keeps items on one side of every split."
    )
    label_separator: str | None = Field(
        None, description="The text between the labels of one cell, such as |."
    )
    encoding: str = Field("utf-8", description="The encoding of a CSV file, such as cp1252.")

    def named_columns(self) -> dict[str, str | None]:
        """Give the headings that the keys name. That of the labels is None if they are several."""
        named = {"path": self.path_column, "label": self.label_column, "group": self.group_column}
        return {k: v if isinstance(v, str) else None for k, v in named.items() if v}

    def listing(self, indexer: Indexer = index_here) -> Listing:
        listing = super().listing(indexer)
        for key in TABLE_KEYS:
            if not listing.is_tabular and getattr(self, key) != Tabular.model_fields[key].default:
                listing.notes.append(f"dataset.{key} has no effect: {self.title} is not a table.")
        return listing


TABLE_KEYS = [key for key in Tabular.model_fields if key not in Dataset.model_fields]


class Table(Tabular):
    """A table with a `path` and a `label`, and optionally a `group`, a `split` and a `box`."""

    kind: Literal["table"] = "table"

    def scan(self, indexer: Indexer) -> Listing:
        return list_table(self, indexer)


class ListedItem(NamedTuple):
    line: int
    item: Item
    part: str


def tables_at(path: str) -> dict[str, str]:
    """Find the tables at a path, each with the part of the split that it lists.

    A file is one table, whose part is "". A folder may have one for each part, as from Roboflow.
    """
    if is_file(path):
        return {} if suffix(path) in SHARDS else {path: ""}
    tables = sorted(Path(path).glob("*/_classes.csv"))
    if not tables and len(inner := [*Path(path).glob("[!._]*/")]) == 1:
        tables = sorted(inner[0].glob("*/_classes.csv"))
    return {str(t): t.parent.name for t in tables if t.parent.name.lower() in PARTS}


def keys_like(trained_on: Mapping[str, Any], path: str) -> dict[str, Any]:
    """Return the table keys that a model was trained with, less those that this table lacks.

    So `predict` reads both a table with the training table's headings and a plain one.
    """
    keys = {key: trained_on[key] for key in TABLE_KEYS if trained_on.get(key)}
    with suppress(UnicodeError):
        read_bytes(path).decode()
        keys.pop("encoding", None)
    encoding, heading = keys.get("encoding", "utf-8"), keys.get("path_column")
    if (rows := read_rows(path, encoding, {"path": heading}) if heading else None) is None:
        keys.pop("path_column", None)
        rows = read_rows(path, encoding)
    if rows is None:
        return {"encoding": encoding}
    headings = {*map(heading_key, rows.headings)}
    for key in keys.keys() & {"label_column", "group_column"}:
        names = [keys[key]] if isinstance(keys[key], str) else keys[key]
        if not headings >= {*map(heading_key, names)}:
            del keys[key]
    beside = (os.path.join(os.path.dirname(path), row["path"]) for _, row in islice(rows.cells, 20))
    if any_exists([*beside]) or not (is_url(root := keys.get("root", "")) or os.path.exists(root)):
        keys.pop("root", None)
    return keys


def list_table(dataset: Tabular, indexer: Indexer, *, arrays: bool = False) -> Listing:
    """List the items of the table, or of the tables, at the dataset's path."""
    path, listed, notes = dataset.path, [], list[str]()
    for table, part in (tables_at(path) or {path: ""}).items():
        for line, item, own in _read_table(table, dataset, notes):
            item = item._replace(name=posixpath.join(part, item.name))
            listed.append(ListedItem(line, item, part.lower() or own))
    multilabel = dataset.multilabel or dataset.label_separator is not None
    entries = _merge(path, listed, multilabel=multilabel)
    items = [entry.item for entry in entries]
    arrays = arrays or 2 * sum(suffix(item.path) in ARRAYS for item in items) > len(items)
    files = files_of(path, entries, indexer)
    has_split = any(entry.part for entry in entries)
    parts = [_part(path, entry) for entry in entries] if has_split else []

    if len(entries) < len(listed) and not multilabel:
        repeat = min(set(listed) - set(entries))
        notes.append(
            f"Rows that repeat an item are dropped: {len(listed) - len(entries)}, "
            f"such as line {repeat.line} ({repeat.item.name})."
        )
    labels = sorted({label for item in items for label in item.labels or ()})
    notes += label_notes(labels, dataset.label_separator)
    if dataset.label_separator and all(len(item.labels or ()) < 2 for item in items):
        notes.append(f'No item has several labels parted by "{dataset.label_separator}".')
    reader = dataset.reader(arrays=arrays)
    listing = Listing.of(dataset.title, items, files, reader, parts=parts, notes=notes)
    return replace(listing, is_tabular=True)


def _read_table(path: str, dataset: Tabular, notes: list[str]) -> list[ListedItem]:
    refuse_container(path)
    rows = read_rows(path, dataset.encoding, dataset.named_columns())
    if rows is None:
        sheets = " Only the first sheet is read." if suffix(path) == ".xlsx" else ""
        raise InputError(
            f'{path} has no "{dataset.path_column or "path"}" column. Start it with the header '
            "path,label, or name its columns with dataset.path_column and dataset.label_column."
            + sheets
        )
    cells, root = list(rows.cells), dataset.root or os.path.dirname(path)
    find_files(path, cells, root, notes)
    listed = dataset.label_column if isinstance(dataset.label_column, tuple) else None

    def column(name: str) -> list[str]:
        return [row.get(name, "") for _, row in cells]

    def place(row: int) -> str:
        return f"line {cells[row][0]}"

    others = {heading: column(f"={heading}") for heading in rows.unused}
    if flags := flag_columns(path, others, place, listed, notes):
        labels = labels_in_flags({heading: others[heading] for heading in flags}, notes)
    else:
        labels = labels_in_cells(column("label"), dataset.label_separator, notes)
    groups = groups_in_cells(column("group"), place, notes)
    entries = [
        entry._replace(item=entry.item._replace(labels=own, group=group))
        for entry, own, group in zip(read_entries(path, cells, root), labels, groups, strict=True)
    ]
    has_groups, has_boxes = any(e.item.group for e in entries), any(e.item.box for e in entries)
    unused = [heading for heading in rows.unused if heading not in flags]
    notes += column_notes(unused, has_groups=has_groups, has_boxes=has_boxes)
    return entries


def find_files(path: str, cells: list[Cells], root: str, notes: list[str]) -> None:
    """Repair the rows' paths if none exists: as ids of files, or as paths of another machine."""
    names = [row["path"].replace("\\", "/") for _, row in cells]
    # Beside a local table, a copy of the files is looked for before their bucket is asked.
    here = [absolute(name, root) for name in names if is_url(root) or not is_url(name)]
    if not names or any_exists(here):
        return
    if ELSEWHERE.match(names[0]):
        tried = names[:: len(names) // 20 + 1]
        for whole, cut in ((name, cut) for name in tried for cut in re.finditer("/+", name)):
            if is_file(os.path.join(root, whole[cut.end() :])):
                start = whole[: cut.end()]
                notes.append(f"Paths that start with {start} are looked for in {root or '.'}.")
                for (_, row), name in zip(cells, names, strict=True):
                    row["path"] = name.removeprefix(start)
                return
    elif suffix(names[0]) not in IMAGES | ARRAYS:
        by_stem = defaultdict(list)
        for name, _ in walk(root or ".", IMAGES | ARRAYS)[0]:
            for stem in {(bare := os.path.splitext(name)[0]), bare.rpartition("/")[2]}:
                by_stem[stem].append(name)
        for (line, row), name in zip(cells, names, strict=True):
            if len(candidates := by_stem[posixpath.normpath(name)]) > 1:
                raise InputError(
                    f'{path}, line {line}: "{name}" may be {candidates[0]} or {candidates[1]}. '
                    "Set dataset.root to the folder that is meant, or give whole names."
                )
            row["path"] = candidates[0] if candidates else row["path"]


def any_exists(paths: list[str]) -> bool:
    """Tell whether any of these files, or the shard of any member, exists. Few URLs are tried."""
    urls = [*filter(is_url, paths)]
    local = (path for path in paths if not is_url(path))
    if any(os.path.exists(path) or file_part(path) != path for path in local):
        return True
    return any(is_file(url) or file_part(url) != url for url in urls[:: len(urls) // 20 + 1])


def read_entries(path: str, rows: Iterable[Cells], root: str) -> list[ListedItem]:
    """Make an item of every row, in order."""
    entries = []
    for line, cells in rows:
        try:
            entries.append(ListedItem(line, _item(cells, root), cells.get("split", "").lower()))
        except InputError as error:
            raise InputError(f"{path}, line {line}: {error}") from None
    if not entries:
        raise InputError(f"{path} lists no items. Add a row for each.")
    return entries


def files_of(path: str, entries: list[ListedItem], indexer: Indexer) -> list[File]:
    """Record the size and times of each row's file.

    Raise InputError if no file exists, or if a cell is not a path.
    """
    files = locate((entry.item.path for entry in entries), indexer)
    missing = [entry for entry, file in zip(entries, files, strict=True) if file.stamp is None]
    if len(missing) == len(entries):
        raise InputError(
            f"{path}, line {missing[0].line}: {missing[0].item.path} is not a file, nor is any "
            "other that is listed. Make the paths relative to the list's folder, "
            "or set dataset.root to the folder that they start from."
        )
    for line, item, _ in missing:
        if not re.search(r"\.[A-Za-z]\w{1,4}$|#\d+$", item.path):
            raise InputError(f'{path}, line {line}: "{item.name}" is not a file. Fix or drop it.')
    shares = Counter(entry.item.path for entry in entries if entry.item.row is not None)
    return [
        file._replace(size=file.size // shares[file.path]) if file.path in shares else file
        for file in files
    ]


def _item(cells: dict[str, str], root: str) -> Item:
    if not cells["path"]:
        raise InputError("the path is empty. Fill it in, or drop the row.")
    name = cells["path"].replace("\\", "/")
    name = absolute(name) if is_url(name) else posixpath.normpath(name)
    path = absolute(name, root)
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
    """Make one row of all that list the same item, and sort by name. Refuse rows that disagree."""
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
                    "or set dataset.multilabel=true."
                )
            labels = tuple(sorted({*(item.labels or ()), *(first.item.labels or ())}))
            merged[key] = first._replace(item=first.item._replace(labels=labels))
    return sorted(merged.values(), key=lambda entry: entry.item.name)
