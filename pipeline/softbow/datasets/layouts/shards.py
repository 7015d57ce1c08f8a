"""Datasets in shards: archives of class folders, WebDataset, Parquet, and Zarr arrays of images."""

import os
import posixpath
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import compress
from statistics import median

from softbow.core.errors import InputError
from softbow.core.items import Item, Member, Part, Shard
from softbow.core.text import counted
from softbow.datasets.base import Dataset
from softbow.datasets.files import (
    SHARDS,
    TABLES,
    File,
    look_up,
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
from softbow.datasets.layouts.shard_names import (
    merged_config_notes,
    missing_shard_notes,
    numbered_series,
    unpaired_part_notes,
)
from softbow.datasets.listing import PARTS, Listing
from softbow.datasets.readers.shards.index import Index, Indexer
from softbow.datasets.readers.shards.members import shard_of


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
        self.names += (name + member.after_path for member in members)
        self.members += members
        for heading in dict.fromkeys([*self.columns, *index.columns]):
            shared: dict[str, str] = {}  # A million equal labels become one text.
            texts = index.columns.get(heading, [""] * len(members))
            self.columns.setdefault(heading, [""] * first).extend(
                map(shared.setdefault, texts, texts)
            )
        self.summaries[shard] = replace(index, members=[], columns={})
        self.places[shard] = range(first, len(self.members))


def list_shards(
    dataset: Dataset, root: str, paths: Sequence[str], indexer: Indexer, *, arrays: bool | None
) -> Listing:
    """List the items of some shards, in the order in which they lie."""
    notes: list[str] = []
    all_names = {path: path[len(root) :].lstrip("/") for path in sorted(set(paths))}
    names = dict(compress(all_names.items(), dataset.kept([*all_names.values()], notes)))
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

    losses += missing_shard_notes([*all_names.values()])

    of_rows = contents.members[0].shard.format in ("parquet", "zarr")
    keep, arrays = choose_items(dataset, contents.names, None if of_rows else arrays, notes)
    notes += merged_config_notes([*names.values()]) if of_rows else []
    class_columns = [*{h: None for i in contents.summaries.values() for h in i.class_columns}]
    parents = {member.name.rpartition("/")[0] for member in contents.members}
    labelling = labels_from_columns(
        dataset,
        contents.columns,
        class_columns,
        contents.names,
        notes,
        of_rows=of_rows,
        has_folders=len(parents) > 1,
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
    if not any(parts) and len(names) > 1:
        notes += unpaired_part_notes(
            [*names.values()], {label for own in {*labels} for label in own or ()}
        )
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
    if not labelling and any(suffix(f"a{ending}") in TABLES for ending in passed_over):
        notes.append(
            "A table inside an archive is not read. If it has the labels, give the table itself, "
            f"with paths such as {contents.names[0]}."
        )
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
    may_be_classes = len(names) > 1 and not numbered_series(names.values())
    stems = (posixpath.splitext(posixpath.basename(name))[0] for name in names.values())
    named_parts = {*map(part_named, stems)}
    have_one_folder = len({member.name.rpartition("/")[0] for member in contents.members}) == 1
    folders, as_classes, unused = {}, [], []
    for shard, places in contents.places.items():
        folder, stem = posixpath.split(posixpath.splitext(names[shard.path])[0])
        parents = Counter(contents.members[place].name.rpartition("/")[0] for place in places)
        is_flat = have_one_folder or 2 * parents[""] > len(places)
        is_part = len(named_parts - {None}) > 1 and not (is_flat and None in named_parts)
        has_parts = any(part_named(parent.partition("/")[0]) for parent in parents)
        if is_part and (part := part_named(stem)) and not has_parts:
            folder = posixpath.join(folder, part)
        elif may_be_classes and is_flat:
            folder = posixpath.join(folder, stem)
            as_classes.append(names[shard.path])
        elif may_be_classes and not folder and not any(p.split("/")[0] == stem for p in parents):
            unused.append(names[shard.path])
        folders[shard] = posixpath.join(folder, "")
    for name in as_classes[:1]:
        notes.append(f"An archive with no class folders, such as {name}, counts as a folder.")
    for name in unused[:1]:
        notes.append(
            f"The classes are the folders inside an archive such as {name}. If it is a class "
            "itself, put it in a folder of that class's name."
        )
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
    """Give each item the part that a column says, or its shard's path, or its own first folder."""
    if any(given):
        return given
    parts = {
        path: next(filter(None, map(part_named, n.split("/")[::-1])), None)
        for path, n in names.items()
    }
    if len({*parts.values()} - {None}) < 2:
        inner = [PARTS.get(member.name.partition("/")[0].lower()) for member in members]
        return inner if all(inner) and len({*inner}) > 1 else given
    if others := [names[path] for path, part in parts.items() if part is None]:
        notes.append(
            f"In no part of the split: {counted(len(others), 'shard')}, such as {others[0]}."
        )
    return [parts[member.shard.path] for member in members]
