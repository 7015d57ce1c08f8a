"""label.html: one file in which a person labels the suggested items, and saves a table of all."""

import math
from collections.abc import Sequence
from pathlib import Path

from softbow.core.items import Item
from softbow.datasets.listing import Listing
from softbow.report.files import csv_line, write_file
from softbow.report.page import render
from softbow.report.sheets import picture_of
from softbow.storage.keys import digest

LABELS = "labels.csv"
"""The name under which the page saves its table."""
SIDE = 640


def write_label_page(
    path: Path,
    listing: Listing,
    suggestions: Sequence[tuple[int, str | None, float]],
    commands: list[str],
) -> None:
    """Write the page. Each suggestion is an item's index, a guess and its probability."""
    columns = _columns(listing)
    shown = [
        {
            "row": index,
            "name": listing.names[index],
            "picture": picture_of(listing.reader, listing.items[index], SIDE),
            "guess": guess,
            "probability": None if math.isnan(probability) else probability,
        }
        for index, guess, probability in suggestions
    ]
    labels = [item.labels[0] if item.labels else "" for item in listing.items]
    data = {
        # The browser keeps the answers under this key, so that each round starts afresh.
        "key": digest(listing.names, labels, [index for index, *_ in suggestions]),
        "file": LABELS,
        "header": ",".join([*columns, "label"]),
        "rows": [csv_line(row)[:-1] for row in zip(*columns.values(), strict=True)],
        "labels": labels,
        "shown": shown,
    }
    title = "Label these images"
    write_file(
        path, [render("label.html", title=title, data=data, commands=commands, scripted=True)]
    )


def _columns(listing: Listing) -> dict[str, Sequence[object]]:
    """Give all that a table needs to list the same items, but for their labels."""
    items = listing.items
    parts: list[str | None] = ["test" if item.held_out else "train" for item in items]
    for part, indices in vars(listing.given[0]).items() if listing.given else ():
        for index in indices.tolist():
            parts[index] = part
    columns: dict[str, Sequence[object]] = {
        "path": [item.location for item in items],
        "row": [item.row for item in items],
        "box": [_box(item) for item in items],
        "group": [item.group for item in items],
        "split": parts if {*parts} != {"train"} else [],
    }
    return {name: cells for name, cells in columns.items() if {*cells} - {None}}


def _box(item: Item) -> str | None:
    return " ".join(map(str, item.box)) if item.box else None
