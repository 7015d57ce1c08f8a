"""The labels, groups and splits in the columns of a shard: Parquet's, Zarr's or a WebDataset's."""

from collections.abc import Sequence
from typing import NamedTuple

from softbow.core.errors import InputError
from softbow.core.items import Part
from softbow.core.text import suggestion
from softbow.datasets.base import Dataset
from softbow.datasets.layouts.labels import (
    Columns,
    Labels,
    column_notes,
    flag_columns,
    groups_in_cells,
    label_notes,
    labels_in_cells,
    labels_in_flags,
)
from softbow.datasets.layouts.rows import COLUMNS, heading_key
from softbow.datasets.layouts.table import Tabular
from softbow.datasets.listing import PARTS

USUAL = {"label": ("cls", *COLUMNS["label"]), "group": COLUMNS["group"], "split": COLUMNS["split"]}
PLAIN = ("cls", "label", "class")
LONGEST_LABEL = 100


class Labelling(NamedTuple):
    labels: Sequence[Labels]
    groups: Sequence[str | None]
    parts: Sequence[Part | None]


def labels_from_columns(
    dataset: Dataset,
    columns: Columns,
    class_columns: list[str],
    names: list[str],
    notes: list[str],
    *,
    of_rows: bool,
    has_folders: bool,
) -> Labelling | None:
    """Read the columns as a table's are read. Give None if folders are to name the classes.

    `class_columns` are the headings that the files say hold classes. In an archive that
    `has_folders`, only a plain name such as `cls` overrules those, since other texts may be
    licenses or boxes.
    """
    keys = dataset if isinstance(dataset, Tabular) else Tabular(kind="table", path=dataset.path)
    by_key, named = {heading_key(heading): heading for heading in columns}, keys.named_columns()
    used: dict[str, str] = {}
    for role, usual in USUAL.items():
        if (heading := named.get(role)) and heading_key(heading) not in by_key:
            fix = suggestion(heading, columns) if columns else "It has none."
            raise InputError(f'dataset.{role}_column: {dataset.path} has no "{heading}". {fix}')
        candidates = [heading_key(heading or "")] if role in named else usual
        if key := next((key for key in candidates if key in by_key), None):
            used[role] = by_key[key]
    if "split" in used and not PARTS.keys() & {text.lower() for text in {*columns[used["split"]]}}:
        del used["split"]  # Such as a "subset" that names the sources.
    if "label" not in used and "label" not in named:
        if len(free := [heading for heading in class_columns if heading not in used.values()]) == 1:
            used["label"] = free[0]
            notes.append(f'The labels are in "{free[0]}". dataset.label_column names another.')
        elif texts := [h for h in ("txt", "json") if _are_labels(columns.get(h, []))]:
            used["label"] = texts[0]
    if not of_rows and "label" in used and "label" not in named:
        heading = used["label"]
        if has_folders and heading_key(heading) not in PLAIN:
            notes.append(f"The folders give the labels, unless dataset.label_column={heading}.")
            del used["label"]
        elif heading != "cls":
            notes.append(f'The labels are the samples\' "{heading}".')
    # Only the fields of .json files can be columns of 0 and 1, groups or splits.
    has_fields = bool(columns.keys() - {"txt"}) and not has_folders
    if not (of_rows or has_fields) and "label" not in used | named:
        if "group" in named:
            raise InputError(f"{dataset.path}: dataset.group_column needs dataset.label_column.")
        if fields := [heading for heading in columns if heading not in ("txt", "json")]:
            shown = ", ".join(fields[:20])
            notes.append(f"Without dataset.label_column, these fields are not used: {shown}.")
        return None

    def column(role: str) -> list[str]:
        return columns[used[role]] if role in used else [""] * len(names)

    def place(row: int) -> str:
        return names[row]

    unused = {heading: texts for heading, texts in columns.items() if heading not in used.values()}
    listed = keys.label_column if isinstance(keys.label_column, tuple) else None
    if flags := [] if "label" in used else flag_columns(dataset.path, unused, place, listed, notes):
        labels = labels_in_flags({heading: unused.pop(heading) for heading in flags}, notes)
    else:
        labels = labels_in_cells(column("label"), keys.label_separator, notes)
    classes = sorted({label for own in set(labels) for label in own or ()})
    notes += label_notes(classes, keys.label_separator)
    numbers = [label for label in classes if label.isdecimal()]
    if used.get("label") in class_columns and 0 < len(numbers) < len(classes):
        where = names[next(row for row, own in enumerate(labels) if numbers[0] in (own or ()))]
        notes.append(
            f'Beside classes with names, "{numbers[0]}" is a class of its own, as in {where}. '
            "Check that each file's metadata names all the classes."
        )
    if classes and (count := labels.count(None)):
        notes.append(f"Items with no label: {count:,}, such as {names[labels.index(None)]}.")
    groups = groups_in_cells(column("group"), place, notes)
    notes += column_notes([*unused], has_groups=any(groups), has_boxes=True)
    for text in {*column("split")} - {""}:
        if text.lower() not in PARTS:
            where = names[column("split").index(text)]
            raise InputError(
                f'{dataset.path}, {where}: the split is "{text}". Use train, val or test.'
            )
    return Labelling(labels, groups, [PARTS.get(text.lower()) for text in column("split")])


def _are_labels(texts: list[str]) -> bool:
    """Tell labels from captions and annotations, which are long or seldom repeat."""
    distinct = {*texts} - {""}
    is_short = all(len(text) <= LONGEST_LABEL and "\n" not in text for text in distinct)
    return is_short and 2 < 2 * len(distinct) <= sum(map(bool, texts))
