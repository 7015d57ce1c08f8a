"""Datasets in shards: archives of class folders, WebDataset, Parquet, and Zarr arrays of images."""

import fnmatch
import glob
import os
import posixpath
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import compress
from statistics import median

from braceexpand import braceexpand

from softbow.core import buckets
from softbow.core.errors import InputError
from softbow.core.items import Item, Member, Part, Shard
from softbow.core.text import counted
from softbow.datasets.base import Dataset
from softbow.datasets.files import (
    SHARDS,
    File,
    is_pattern,
    look_up,
    pattern_root,
    refuse_containers,
    suffix,
)
from softbow.datasets.layouts.class_folders import (
    MASK_RANK,
    choose_items,
    part_named,
    read_folders,
    sidecar_notes,
)
from softbow.datasets.layouts.labels import Columns
from softbow.datasets.layouts.samples import labels_from_columns
from softbow.datasets.listing import Listing
from softbow.datasets.readers.shards.index import Index, Indexer
from softbow.datasets.readers.shards.members import shard_of

SHARD_NUMBER = re.compile(r"\d{3,}(?=\D*$)")


@dataclass
class Contents:
    """What the indexes of a dataset's shards say together."""

    names: list[str] = field(default_factory=list)
    members: list[Member] = field(default_factory=list)
    columns: Columns = field(default_factory=dict)
    summaries: dict[Shard, Index] = field(default_factory=dict)
    """Each shard's index, without its members and its columns."""
    places: dict[Shard, range] = field(default_factory=dict)
    """Where each shard's members are in `members`."""

    def add(self, name: str, shard: Shard, index: Index) -> None:
        members, first = index.members_of(shard), len(self.members)
        self.names += (name + member.suffix for member in members)
        self.members += members
        for heading in dict.fromkeys([*self.columns, *index.columns]):
            shared: dict[str, str] = {}  # A million equal labels become one text.
            texts = index.columns.get(heading, [""] * len(members))
            self.columns.setdefault(heading, [""] * first).extend(
                map(shared.setdefault, texts, texts)
            )
        self.summaries[shard] = replace(index, members=[], columns={})
        self.places[shard] = range(first, len(self.members))


def find_shards(path: str) -> tuple[str, list[str]]:
    """Give the folder that names start from, and the shards that a path or a pattern names."""
    if not is_pattern(path):
        return os.path.dirname(path), [path]
    root, paths = pattern_root(path), list[str]()
    present = [one.url for one in buckets.list_objects(root)] if buckets.is_url(root) else None
    try:
        patterns = [root + rest for rest in braceexpand(path[len(root) :])]
    except ValueError:
        raise InputError(f"{path} does not exist, and its braces do not pair up.") from None
    for pattern in patterns:
        if not re.search(r"[*?\[]", pattern[len(root) :]):
            paths.append(pattern)
        elif present is None:
            paths += glob.glob(glob.escape(root) + pattern[len(root) :], recursive=True)
        else:
            depth = None if "**" in pattern else pattern.count("/")
            matches = fnmatch.filter(
                present, glob.escape(root) + pattern[len(root) :].replace("**/", "*")
            )
            paths += [url for url in matches if depth in (None, url.count("/"))]
    refuse_containers(paths)
    if not (shards := [one for one in paths if suffix(one) in SHARDS]):
        raise InputError(
            f"{path} does not exist, and as a pattern it matches no .tar, .zip or .parquet file."
        )
    return root, shards


def list_shards(
    dataset: Dataset, root: str, paths: Sequence[str], indexer: Indexer, *, arrays: bool | None
) -> Listing:
    """List the items of some shards, in the order in which they lie."""
    notes: list[str] = []
    names = {path: path[len(root) :].lstrip("/") for path in sorted(set(paths))}
    names = dict(compress(names.items(), dataset.kept([*names.values()], notes)))
    contents = _indexed(dataset, names, indexer)
    damages = {
        shard: _damage(contents, shard) for shard, i in contents.summaries.items() if i.damage
    }
    if not contents.members:
        for shard in damages:
            raise InputError(f"{shard.path}: {contents.summaries[shard].damage}. Copy it again.")
        inner = {ending for index in contents.summaries.values() for ending in index.others}
        fix = "Unpack it once: it holds more shards." if inner & {*SHARDS} else "Check the path."
        raise InputError(f"{dataset.path} holds no {'arrays' if arrays else 'images'}. {fix}")
    losses = [f"{names[shard.path]}: {damage}." for shard, damage in damages.items()]
    losses += [
        f"{names[s.path]}: {note}" for s, i in contents.summaries.items() for note in i.notes
    ]

    of_rows = contents.members[0].shard.format in ("parquet", "zarr")
    keep, arrays = choose_items(dataset, contents.names, None if of_rows else arrays, notes)
    declared = [*{h: None for index in contents.summaries.values() for h in index.class_columns}]
    tops = {member.name.rpartition("/")[0] for member in contents.members} - {""}
    labelling = labels_from_columns(
        dataset,
        contents.columns,
        declared,
        contents.names,
        notes,
        of_rows=of_rows,
        has_folders=bool(tops),
    )
    is_tabular = labelling is not None
    if labelling:
        _drop_further_images(contents, keep, losses)
        folders = dict.fromkeys(contents.places, "")
    else:
        folders = _unpacked_in(contents, names, notes)
    members = _with_loose_names(contents, folders, keep)
    if labelling:
        labels, groups = [*compress(labelling.labels, keep)], [*compress(labelling.groups, keep)]
        parts = _parts(members, [*compress(labelling.parts, keep)], names, notes)
    else:
        loose = [folders[m.shard] + m.name for m in compress(contents.members, keep)]
        (labels, parts), groups = read_folders(loose, [], notes), [None] * len(members)
        del loose
    # One archive's items are named as its folder's would be. A row needs its number.
    is_alone = len(names) == 1 and dataset.path in names and members[0].shard.format != "parquet"
    has_own = is_alone and members[0].shard.unpacked_in is not None
    items = [
        Item(member.name if has_own else name, member.shard.path, own, group, member=member)
        for name, member, own, group in zip(
            compress(contents.names, keep), members, labels, groups, strict=True
        )
    ]
    # What was lost stands as one unreadable item, so that it reaches skipped.csv.
    items += [
        Item(names[s.path], s.path, member=Member(s, "", -1, 0, d)) for s, d in damages.items()
    ]
    files = {shard.path: File(shard.path, shard.stamp, shard.size) for shard in contents.places}
    passed_over = sum(
        (Counter(index.others) for index in contents.summaries.values()), Counter[str]()
    )
    if nested := sum(passed_over[ending] for ending in SHARDS):
        losses.append(f"Archives inside an archive are not read: {nested:,}. Unpack the outer one.")
    if labelling:
        passed_over -= Counter({end: passed_over[end] for end in (".cls", ".txt", ".json")})
    listing = Listing.of(
        dataset.title,
        items,
        [files[item.path] for item in items],
        dataset.reader(arrays=arrays),
        parts=[*parts, *[None] * len(damages)],
        notes=losses + notes + sidecar_notes(passed_over),
    )
    return replace(listing, passed_over=passed_over, losses=losses, is_tabular=is_tabular)


def _indexed(dataset: Dataset, names: dict[str, str], indexer: Indexer) -> Contents:
    shards = []
    for file in look_up(names):
        if file.stamp is None:
            raise InputError(f"{file.path} does not exist. Check the path.")
        shards.append(shard_of(file, getattr(dataset, "path_column", None)))
    if len(kinds := {shard.format == "parquet": shard.path for shard in shards}) > 1:
        raise InputError(
            f"{dataset.path} holds both archives and Parquet files. Give a pattern for one kind, "
            f"such as '{os.path.dirname(kinds[False])}/*{suffix(kinds[False])}'."
        )
    contents = Contents()
    for shard, index in indexer(shards):
        contents.add(names[shard.path], shard, index)
    return contents


def _damage(contents: Contents, shard: Shard) -> str:
    """Say what is wrong with a shard, and how many items that has cost, as far as can be told."""
    index, members = contents.summaries[shard], contents.members
    count = sum(not isinstance(members[place].details, str) for place in contents.places[shard])
    whole = [
        len(places) for s, places in contents.places.items() if not contents.summaries[s].damage
    ]
    text = f"{index.damage}. {counted(count, 'item')} can be read from it"
    if index.lost_bytes and count:
        lost = max(round(count * index.lost_bytes / max(shard.size - index.lost_bytes, 1)), 1)
        return f"{text}, and about {lost:,} lost, to judge by their bytes"
    if whole and (lost := round(median(whole)) - count) > 0:
        return f"{text}, and about {lost:,} lost, to judge by the other shards"
    return f"{text}, and at least {max(len(contents.places[shard]) - count, 1):,} lost"


def _drop_further_images(contents: Contents, keep: list[bool], notes: list[str]) -> None:
    """Keep one image of each WebDataset sample: that whose name has the fewest dots."""
    dropped, names = [], contents.names
    for shard, index in contents.summaries.items():
        for sample in index.samples:
            places = [p for place in sample if keep[p := contents.places[shard][place]]]
            places.sort(key=lambda p: (names[p].count("."), MASK_RANK.get(suffix(names[p]), 0)))
            dropped += [(places[0], other) for other in places[1:]]
    for _, place in dropped:
        keep[place] = False
    for used, other in dropped[:1]:
        notes.append(
            f"Of a sample's images one is used, such as {names[used]} and not {names[other]}. "
            f"That leaves out {len(dropped):,}. dataset.exclude can choose others."
        )
    if keys := [(s, key) for s, index in contents.summaries.items() for key in index.without_image]:
        first = f"{keys[0][1]} in {os.path.basename(keys[0][0].path)}"
        notes.append(f"Samples with no image are left out: {len(keys):,}, such as {first}.")


def _unpacked_in(contents: Contents, names: dict[str, str], notes: list[str]) -> dict[Shard, str]:
    """Give each archive the folder that it is read as if unpacked in.

    That is its parent folder, or a subfolder named after it if its name is a class or a split.
    """
    numbers = sorted({int(m[0]) for name in names.values() if (m := SHARD_NUMBER.search(name))})
    are_numbered = len(numbers) > 1 and numbers[-1] - numbers[0] < len(numbers)
    stems = (posixpath.splitext(posixpath.basename(name))[0] for name in names.values())
    is_split = len({*map(part_named, stems)} - {None}) > 1
    folders, as_classes = {}, []
    for shard, places in contents.places.items():
        folder, stem = posixpath.split(posixpath.splitext(names[shard.path])[0])
        tops = {
            contents.members[place].name.rpartition("/")[0].partition("/")[0] for place in places
        }
        if is_split and (part := part_named(stem)) and not any(map(part_named, tops)):
            folder = posixpath.join(folder, part)
        elif len(names) > 1 and tops == {""} and not are_numbered:
            folder = posixpath.join(folder, stem)
            as_classes.append(names[shard.path])
        folders[shard] = posixpath.join(folder, "")
    if as_classes:
        notes.append(f"An archive with no folders, such as {as_classes[0]}, counts as a folder.")
    return folders


def _with_loose_names(
    contents: Contents, folders: dict[Shard, str], keep: list[bool]
) -> list[Member]:
    """List the kept members. If their loose names tell them apart, their shards carry those."""
    members = contents.members
    loose = {
        folders[member.shard] + member.name for member in compress(members, keep) if member.name
    }
    if len(loose) < sum(keep):
        return list(compress(members, keep))
    del loose
    shards = {shard: shard._replace(unpacked_in=folder) for shard, folder in folders.items()}
    return [Member(shards[member.shard], *member[1:]) for member in compress(members, keep)]


def _parts(
    members: list[Member], given: list[Part | None], names: dict[str, str], notes: list[str]
) -> list[Part | None]:
    """Give each item the part that a column says, or else the name or the folder of its shard."""
    if any(given):
        return given
    parts = {
        path: next(filter(None, map(part_named, n.split("/")[::-1])), None)
        for path, n in names.items()
    }
    if len({*parts.values()} - {None}) < 2:
        return given
    if others := [names[path] for path, part in parts.items() if part is None]:
        notes.append(
            f"In no part of the split: {counted(len(others), 'shard')}, such as {others[0]}."
        )
    return [parts[member.shard.path] for member in members]
