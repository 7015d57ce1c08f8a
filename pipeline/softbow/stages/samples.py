"""Seeded samples of stored descriptors, which depend on the items and not on their blocks."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from softbow.core.arrays import IntArray
from softbow.core.items import DescriptorSet
from softbow.core.seeds import stream
from softbow.stages.extracted import DescriptorRows, StoredDescriptors
from softbow.storage.descriptor_blocks import nonflat_rows
from softbow.storage.keys import digest


class Pick(NamedTuple):
    """What a task takes from one block: some items, their names, and how many of each."""

    rows: DescriptorRows
    names: list[str]
    quotas: list[int]


@dataclass(frozen=True, eq=False)
class Sample:
    """How many descriptors to take from each of some items, which are in listing order."""

    descriptors: StoredDescriptors
    indices: IntArray
    quotas: IntArray

    @classmethod
    def even(cls, descriptors: StoredDescriptors, indices: IntArray, count: int, seed: int) -> Self:
        """Sample up to `count` descriptors, equally from all items as far as each has enough."""
        available = descriptors.nonflat_counts[indices]
        low, high = 0, int(available.max(initial=0))
        while low < high:
            level = (low + high + 1) // 2
            fits = np.minimum(available, level).sum() <= count
            low, high = (level, high) if fits else (low, level - 1)
        quotas, fuller = np.minimum(available, low), np.flatnonzero(available > low)
        order = descriptors.plan.listing.ranking(indices[fuller], seed, "sample")
        quotas[fuller[order[: count - quotas.sum()]]] += 1
        return cls(descriptors, indices[quotas > 0], quotas[quotas > 0])

    @classmethod
    def capped(cls, descriptors: StoredDescriptors, indices: IntArray, most: int) -> Self:
        """Sample up to `most` descriptors from each item."""
        return cls(descriptors, indices, descriptors.nonflat_counts[indices].clip(0, most))

    def __len__(self) -> int:
        return int(self.quotas.sum())

    def key(self) -> str:
        """Hash the items' names, contents and quotas."""
        names, digests = self.descriptors.plan.listing.loose_names, self.descriptors.digests
        items = [(names[index], digests[index]) for index in self.indices[self.order].tolist()]
        return digest(self.descriptors.plan.key, items, self.quotas[self.order])

    @cached_property
    def order(self) -> IntArray:
        """The places of its items in the order that they would have as loose files."""
        places = self.descriptors.plan.listing.loose_places
        return np.argsort(self.indices if places is None else places[self.indices])

    def operations(self) -> float:
        """Estimate the work of getting the items' descriptors."""
        plan = self.descriptors.plan
        return plan.operations(len(self.indices)) / (1 if plan.dropped else 8)

    def shards(self, count: int) -> list["Sample"]:
        """Divide the items among at most `count` samples, in their `order`."""
        parts = map(np.sort, self.shard_places(count))
        return [Sample(self.descriptors, self.indices[part], self.quotas[part]) for part in parts]

    def shard_places(self, count: int) -> list[IntArray]:
        return np.array_split(self.order, min(count, len(self.indices)))

    def picks(self) -> list[Pick]:
        """Say what to take from each block, in a form that a task can be given."""
        plan, picks = self.descriptors.plan, []
        owners = np.searchsorted([block.stop for block in plan.blocks], self.indices, "right")
        numbers, firsts = np.unique(owners, return_index=True)
        parts = (np.split(array, firsts)[1:] for array in (self.indices, self.quotas))
        for number, indices, quotas in zip(numbers.tolist(), *parts, strict=True):
            names = [plan.listing.loose_names[index] for index in indices.tolist()]
            rows = self.descriptors.rows(number, indices.tolist())
            picks.append(Pick(rows, names, quotas.tolist()))
        return picks


def picked(picks: Sequence[Pick], seed: int) -> Iterator[DescriptorSet]:
    """Draw each item's quota from its descriptors that are not flat."""
    for pick in picks:
        for descriptors, name, quota in zip(pick.rows.read(), pick.names, pick.quotas, strict=True):
            assert descriptors is not None
            nonflat = nonflat_rows(descriptors.values)
            chosen = stream(seed, "sample", name).choice(nonflat, quota, replace=False)
            frames = None if descriptors.frames is None else descriptors.frames[chosen]
            yield replace(descriptors, values=descriptors.values[chosen], frames=frames)


def gather(picks: Sequence[Pick], seed: int) -> DescriptorSet:
    """Draw all items' quotas as one set, of extent 1 by 1."""
    sets = list(picked(picks, seed))
    values = np.concatenate([one.values for one in sets])
    if sets[0].frames is None:
        return DescriptorSet(values, None, (1.0, 1.0), sets[0].unit)
    positions = np.concatenate([np.asarray(one.positions()) for one in sets])
    return DescriptorSet(values, np.pad(positions, ((0, 0), (0, 1))), (1.0, 1.0), sets[0].unit)


def regathered(parts: Sequence[DescriptorSet], starts: IntArray, quotas: IntArray) -> DescriptorSet:
    """Take some items' rows, from these starts on, out of gathered sets that follow each other."""
    edges = np.cumsum([0, *(len(part.values) for part in parts)])
    numbers = edges.searchsorted(starts, "right") - 1
    spans = [
        (parts[n], slice(at, at + quota))
        for n, at, quota in zip(numbers, starts - edges[numbers], quotas, strict=True)
    ]
    values, frames = np.concatenate([part.values[rows] for part, rows in spans]), parts[0].frames
    if frames is not None:
        frames = np.concatenate([np.asarray(part.frames)[rows] for part, rows in spans])
    return replace(parts[0], values=values, frames=frames)


def shuffled(parts: Sequence[DescriptorSet], seed: int, first_name: str) -> DescriptorSet:
    """Join gathered sets, in an order that the name of their first item decides."""
    values, frames = np.concatenate([part.values for part in parts]), parts[0].frames
    order = stream(seed, "shuffle", first_name).permutation(len(values))
    if frames is not None:
        frames = np.concatenate([np.asarray(part.frames) for part in parts])[order]
    return replace(parts[0], values=values[order], frames=frames)
