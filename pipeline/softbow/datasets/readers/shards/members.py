"""The one way to an item's bytes, whether it is a file, an object, an archive's member or a row."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, groupby
from typing import Any, NamedTuple

import numpy as np

from softbow.core import buckets
from softbow.core.arrays import Array, BoolArray, FloatArray
from softbow.core.errors import InputError, is_items_fault
from softbow.core.items import Item, Member, Shard
from softbow.datasets.files import SHARDS, File, is_file, is_zarr, look_up, suffix
from softbow.datasets.readers.shards import parquet, tar, zarr_images
from softbow.datasets.readers.shards import zip as zip_archive
from softbow.datasets.readers.shards.access import (
    REQUEST_BYTES,
    local_path,
    read_span,
    recently_read,
)
from softbow.datasets.readers.shards.index import Index, Indexer

FORMATS: dict[str, Any] = {"tar": tar, "zip": zip_archive, "parquet": parquet, "zarr": zarr_images}
IN_SHARD = re.compile(r"(?is)(.*?\.(?:tar|zip))/.+|(.*?)#\d+(?:/.*)?")
"""The path of a member, with that of its shard."""
LARGEST_GAP = 2**14
"""Members with more bytes between them are asked for apart."""
AHEAD_BYTES = 64 * 2**20
LEAST_MEMBER_LIMIT = 2**20
"""A member may have as many bytes as `max_pixels` says, or this many if that is more."""
MOST_BLOCKS_PER_ROW_GROUP = 8
"""A row group or a chunk that would make more blocks than this is divided after all."""

Fetched = bytes | Array | Exception | None
"""An item's bytes, or its pixels if it is a row of an array. An exception says why it has none,
and None that it is a local file."""


def shard_of(file: File, column: str | None = None) -> Shard:
    assert file.stamp is not None
    name = SHARDS.get(suffix(file.path), "zarr")
    return Shard(file.path, file.stamp, file.size, name, column if name == "parquet" else None)


def index_shard(shard: Shard) -> Index:
    """List a shard's members. Damage is part of the index, and only a refusal is raised."""
    return FORMATS[shard.format].index(shard)


def index_here(shards: Sequence[Shard]) -> Iterator[tuple[Shard, Index]]:
    """Index shards in this process, and keep nothing."""
    return zip(shards, buckets.map_ahead(index_shard, shards, 4), strict=True)


def file_part(path: str) -> str:
    """Return the path of the shard that a member's path names, or else the path itself."""
    if (match := IN_SHARD.fullmatch(path)) and (shard := match[1] or match[2]):
        return shard if (is_file(shard) if suffix(shard) in SHARDS else is_zarr(shard)) else path
    return path


def locate(paths: Iterable[str], indexer: Indexer = index_here) -> list[File]:
    """Stamp files, objects and members, such as a.tar/cat/1.jpg or a.parquet#17."""
    files, places = look_up(paths), defaultdict(list)
    for place, file in enumerate(files):
        if file.stamp is None and (match := IN_SHARD.fullmatch(file.path)):
            places[match[1] or match[2]].append(place)
    holders = (
        f for f in look_up(places) if f.stamp and (suffix(f.path) in SHARDS or is_zarr(f.path))
    )
    shards = [*map(shard_of, holders)]
    for shard, index in indexer(shards) if shards else ():
        members = {}
        for member in index.members_of(shard):
            members[member.after_path] = members[member._replace(name="").after_path] = member
        for place in places[shard.path]:
            if found := members.get(files[place].path[len(shard.path) :]):
                files[place] = File(shard.path, shard.stamp, found.size, found)
    return files


def read_ahead(items: Sequence[Item], max_pixels: int) -> Iterator[Fetched]:
    """Yield the content of each item. Neighbors are read together, and a bucket in advance."""
    if not any(item.member for item in items):
        return iter([None] * len(items))
    runs = _runs(items, max(max_pixels, LEAST_MEMBER_LIMIT))
    remote = [run.size for run in runs if run.members and not local_path(run.members[0].shard)]
    ahead = (
        int(np.clip(AHEAD_BYTES // (max(remote) + 1), 1, buckets.CONCURRENT)) if remote[1:] else 0
    )
    return chain.from_iterable(buckets.map_ahead(lambda run: run.read(max_pixels), runs, ahead))


def block_ends(items: Sequence[Item], shares: FloatArray) -> tuple[BoolArray, BoolArray]:
    """Mark the items with which a block may end, and those with which it must.

    No block spans two shards, and a row group or a chunk lies in one block unless it is large.
    """
    may, must, first = np.ones(len(items), bool), np.zeros(len(items), bool), 0
    if not any(item.member for item in items):
        return may, must
    for shard, members in groupby((item.member for item in items), _container):
        for unit, same in groupby(members, _unit):
            stop = first + sum(1 for _ in same)
            if unit is not None and shares[first:stop].sum() <= MOST_BLOCKS_PER_ROW_GROUP:
                may[first : stop - 1] = False
            first = stop
        must[first - 1] = shard is not None or first < len(items)
    return may, must


class _Run(NamedTuple):
    """Members that one read gives. With none, it stands for one item whose `content` is known."""

    members: list[Member]
    content: Fetched = None

    @property
    def size(self) -> int:
        return sum(member.size for member in self.members)

    def read(self, max_pixels: int) -> list[Fetched]:
        if not self.members:
            return [self.content]
        shard = self.members[0].shard
        try:
            if shard.format != "object":
                return list(FORMATS[shard.format].read(self.members, max_pixels))
            whole = recently_read(
                shard.stamp, lambda: memoryview(bytes(read_span(shard, 0, shard.size)))
            )
            return [whole.obj] * len(self.members)
        except Exception as error:
            if not is_items_fault(error):
                raise
            return [error] * len(self.members)


def _runs(items: Sequence[Item], limit: int) -> list[_Run]:
    runs: list[_Run] = []
    for member in (item.member for item in items):
        if member is None:
            runs.append(_Run([]))
        elif fault := _fault(member, limit):
            runs.append(_Run([], InputError(fault)))
        elif runs and runs[-1].members and _continues(runs[-1].members, member):
            runs[-1].members.append(member)
        else:
            runs.append(_Run([member]))
    return runs


def _fault(member: Member, limit: int) -> str | None:
    """Say why a member is not to be read, from the index alone."""
    if isinstance(member.details, str):
        return member.details
    size = zip_archive.inflated_size(member) if member.shard.format == "zip" else 0
    if (
        member.shard.format in ("tar", "zip", "parquet")
        and (size := max(size, member.size)) > limit
    ):
        return f"its {size:,} bytes are too many to unpack. Raise dataset.max_pixels above that"
    return None


def _continues(run: list[Member], member: Member) -> bool:
    """Tell whether a member is read with those before it. Boxes name the same one again."""
    last = run[-1]
    if member.shard != last.shard or member.start == last.start:
        return member == last
    if _unit(member) is not None:
        return _unit(member) == _unit(last)
    is_next = 0 <= member.start - last.start - last.size <= LARGEST_GAP
    return is_next and member.start - run[0].start < REQUEST_BYTES


def _container(member: Member | None) -> Shard | None:
    return member.shard if member and member.shard.format != "object" else None


def _unit(member: Member | None) -> int | None:
    """Return the number of the row group or the chunk that a row is read with."""
    return member.details if member and isinstance(member.details, int) else None
