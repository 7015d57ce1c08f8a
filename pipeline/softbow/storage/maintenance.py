"""Listing and checking the entries of a store."""

import os
import re
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from softbow.core import buckets
from softbow.core.atomic import UNFINISHED
from softbow.core.errors import InputError
from softbow.core.text import suggestion
from softbow.releases import UNNAMED_ENTRIES
from softbow.storage.groups import Damaged
from softbow.storage.store import STAGES, Entry, Store, map_reads

OURS = re.compile(rf"[0-9a-f]{{32}}|{re.escape(UNFINISHED)}[0-9a-f]{{16}}")
DAY = 86400
ABANDONED_AFTER = 3600
"""Seconds after which an unfinished entry is taken to have lost its writer."""


class ListedEntry(NamedTuple):
    """An entry with what it holds, its bytes, and the seconds since it was written."""

    entry: Entry
    about: str
    size: int
    age: float

    @property
    def dataset(self) -> str:
        """The name that `about` starts with, if it has one."""
        name, comma, _ = self.about.partition(", ")
        return name if comma and name not in UNNAMED_ENTRIES else ""

    def is_older_than(self, days: float) -> bool:
        """Tell whether it is this old, and is not still being written."""
        return self.age >= max(days * DAY, ABANDONED_AFTER * self.entry.key.startswith(UNFINISHED))


def list_entries(store: Store, stages: Sequence[str] = ()) -> Iterator[ListedEntry]:
    """List the entries of these stages, or else of all. A user's own files are passed over."""
    for stage in stages:
        if stage not in STAGES:
            raise InputError(f'--stage: there is no stage "{stage}". {suggestion(stage, STAGES)}')
    if store.marker() is None:
        raise InputError(f"{store.root} is not a softbow store. Give one with --store.")
    for stage in dict.fromkeys(stages or STAGES):
        yield from (_list_objects if store.is_remote else _list_folders)(store, stage)


def verify(store: Store) -> Iterator[Damaged | None]:
    """Read each finished entry against its checksums, and yield what is wrong with it."""
    entries = (listed.entry for listed in list_entries(store))
    finished = (entry for entry in entries if not entry.key.startswith(UNFINISHED))
    return map_reads(store.root, _damage, finished, ahead=4)


def _list_folders(store: Store, stage: str) -> Iterator[ListedEntry]:
    for entry in (Entry(store.root, stage, key) for key in sorted(store.keys(stage))):
        if OURS.fullmatch(entry.key) and entry.exists() and not os.path.islink(entry):
            with suppress(FileNotFoundError):  # A run may be dropping or publishing it.
                age = max(time.time() - os.path.getmtime(entry), 0)
                yield ListedEntry(entry, _about(entry), _size(entry), age)


def _list_objects(store: Store, stage: str) -> Iterator[ListedEntry]:
    def listed(one: buckets.Object) -> ListedEntry:
        entry = Entry(store.root, stage, os.path.basename(one.url))
        return ListedEntry(entry, _about(entry), one.size, max(time.time() - one.modified, 0))

    present = buckets.list_objects(f"{store.root}/{stage}", nested=False)
    return buckets.map_ahead(
        listed, (o for o in present if OURS.fullmatch(os.path.basename(o.url)))
    )


def _damage(entry: Entry) -> Damaged | None:
    try:
        entry.arrays()
    except Damaged as error:
        return error
    return None


def _about(entry: Entry) -> str:
    try:
        return "unfinished" if entry.key.startswith(UNFINISHED) else entry.attrs().get("about", "")
    except Damaged:
        return "damaged"


def _size(entry: Entry) -> int:
    files = (os.path.join(folder, name) for folder, _, names in os.walk(entry) for name in names)
    return sum(os.lstat(file).st_size for file in files)
