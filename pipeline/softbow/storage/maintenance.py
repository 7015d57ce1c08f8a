"""Listing, checking and pruning a store."""

import os
import re
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from softbow.core.errors import InputError
from softbow.core.section import suggestion
from softbow.storage.store import MARKER, UNFINISHED, Damaged, Store, read_arrays, read_attrs

if TYPE_CHECKING:
    from rich.console import Console

STAGES = ("extract", "learn", "smooth", "encode", "kernel", "classify", "explain")
OURS = re.compile(rf"[0-9a-f]{{32}}|{re.escape(UNFINISHED)}[0-9a-f]{{16}}")
DAY = 86400
ABANDONED_AFTER = 3600
"""Seconds after which an unfinished entry is taken to have lost its writer."""


class Stored(NamedTuple):
    path: Path
    about: str
    size: int
    age: float

    @property
    def unfinished(self) -> bool:
        return self.path.name.startswith(UNFINISHED)


def list_entries(store: Store, console: "Console") -> None:
    describe(list(_walk(store, STAGES)), console)


def verify(store: Store, console: "Console") -> int:
    """Read every entry against its checksums, name the damaged ones, and count them."""
    entries, damaged = [entry for entry in _walk(store, STAGES) if not entry.unfinished], 0
    for entry in entries:
        try:
            read_arrays(entry.path)
        except Damaged as error:
            console.print(str(error), markup=False, highlight=False, soft_wrap=True)
            damaged += 1
    fix = " A run that needs one computes it again." if damaged else ""
    console.print(f"{len(entries):,} entries checked, {damaged:,} damaged.{fix}", highlight=False)
    return damaged


def select(store: Store, stages: Sequence[str], older_than_days: float | None) -> list[Stored]:
    """The entries of these stages, or else of all, that were written long enough ago."""
    for stage in stages:
        if stage not in STAGES:
            raise InputError(f'--stage: there is no stage "{stage}". {suggestion(stage, STAGES)}')
    return [
        entry
        for entry in _walk(store, list(dict.fromkeys(stages)) or STAGES)
        if entry.age >= max((older_than_days or 0) * DAY, ABANDONED_AFTER * entry.unfinished)
    ]


def describe(selection: Sequence[Stored], console: "Console") -> None:
    """Print a row for the entries that share a stage and parameters."""
    from rich import box
    from rich.filesize import decimal
    from rich.table import Column, Table
    from rich.text import Text

    groups = defaultdict(list)
    for entry in selection:
        groups[entry.path.parent.name, entry.about].append(entry)
    numbers = (Column(name, justify="right", no_wrap=True) for name in ("Entries", "Size", "Days"))
    table = Table("Stage", *numbers, "Parameters", box=box.SIMPLE_HEAD, show_edge=False)
    for (stage, about), entries in groups.items():
        size, age = sum(e.size for e in entries), min(e.age for e in entries)
        table.add_row(stage, f"{len(entries):,}", decimal(size), f"{age / DAY:.1f}", Text(about))
    if groups:
        console.print(table)
    total = decimal(sum(entry.size for entry in selection))
    console.print(f"{len(selection):,} entries, {total}", highlight=False)


def delete(store: Store, selection: Iterable[Stored]) -> None:
    for entry in selection:
        store.discard(entry.path)


def _walk(store: Store, stages: Iterable[str]) -> Iterator[Stored]:
    if not (store.root / MARKER).is_file():
        raise InputError(f"{store.root} is not a softbow store. Give one with --store.")
    for stage in stages:
        for path in sorted((store.root / stage).glob("*")):
            if OURS.fullmatch(path.name) and path.is_dir() and not path.is_symlink():
                with suppress(FileNotFoundError):  # A run may be dropping or publishing it.
                    age = max(time.time() - path.stat().st_mtime, 0)
                    yield Stored(path, _about(path), _size(path), age)


def _about(path: Path) -> str:
    if path.name.startswith(UNFINISHED):
        return "unfinished"
    try:
        return str(read_attrs(path).get("about", ""))
    except Damaged:
        return "damaged"


def _size(path: Path) -> int:
    files = (os.path.join(folder, name) for folder, _, names in os.walk(path) for name in names)
    return sum(os.lstat(file).st_size for file in files)
