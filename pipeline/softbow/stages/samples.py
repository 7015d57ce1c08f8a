"""Seeded samples of stored descriptors, which depend on the items and not on their blocks."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from softbow.core.arrays import IntArray
from softbow.core.items import DescriptorSet
from softbow.core.seeds import ranking, stream
from softbow.stages.extract import Extraction
from softbow.storage.descriptor_blocks import read_block
from softbow.storage.store import Entry, digest


class Pick(NamedTuple):
    """What a task takes from one block."""

    entry: Entry
    rows: list[int]
    names: list[str]
    quotas: list[int]


@dataclass(frozen=True, eq=False)
class Sample:
    """How many descriptors to take from each of some items, which are in listing order."""

    extraction: Extraction
    indices: IntArray
    quotas: IntArray

    @classmethod
    def even(cls, extraction: Extraction, indices: IntArray, count: int, seed: int) -> Self:
        """Up to `count` descriptors, with as many from each item as its own number allows."""
        available = extraction.nonflat_counts[indices]
        low, high = 0, int(available.max(initial=0))
        while low < high:
            level = (low + high + 1) // 2
            fits = np.minimum(available, level).sum() <= count
            low, high = (level, high) if fits else (low, level - 1)
        quotas, fuller = np.minimum(available, low), np.flatnonzero(available > low)
        names = (extraction.corpus.names[index] for index in indices[fuller].tolist())
        quotas[fuller[ranking(names, seed, "sample")[: count - quotas.sum()]]] += 1
        return cls(extraction, indices[quotas > 0], quotas[quotas > 0])

    def __len__(self) -> int:
        return int(self.quotas.sum())

    def key(self) -> str:
        names, digests = self.extraction.corpus.names, self.extraction.digests
        items = [(names[index], digests[index]) for index in self.indices.tolist()]
        return digest(self.extraction.key, items, self.quotas)

    def shards(self, count: int) -> list["Sample"]:
        parts = np.array_split(np.arange(len(self.indices)), min(count, len(self.indices)))
        return [Sample(self.extraction, self.indices[part], self.quotas[part]) for part in parts]

    def picks(self) -> list[Pick]:
        owner, picks = self.extraction, {}
        for index, quota in zip(self.indices.tolist(), self.quotas.tolist(), strict=True):
            number = owner.block_of[index]
            block = owner.blocks[number]
            if number not in picks:
                picks[number] = Pick(owner.entry(block), [], [], [])
            picks[number].rows.append(index - block.indices.start)
            picks[number].names.append(owner.corpus.names[index])
            picks[number].quotas.append(quota)
        return list(picks.values())


def picked(picks: Sequence[Pick], seed: int) -> Iterator[DescriptorSet]:
    """Each item's share, drawn from its descriptors that are not flat."""
    for pick in picks:
        block = read_block(pick.entry)
        for row, name, quota in zip(pick.rows, pick.names, pick.quotas, strict=True):
            found = block[row]
            assert found is not None
            nonflat_counts = np.flatnonzero(found.values.any(axis=1))
            chosen = stream(seed, "sample", name).choice(nonflat_counts, quota, replace=False)
            frames = None if found.frames is None else found.frames[chosen]
            yield DescriptorSet(found.values[chosen], frames, found.extent, found.unit)


def gather(picks: Sequence[Pick], seed: int) -> DescriptorSet:
    """All items' shares as one shuffled set, of extent 1 by 1."""
    sets = list(picked(picks, seed))
    order = stream(seed, "shuffle", picks[0].names[0]).permutation(sum(len(s.values) for s in sets))
    values = np.concatenate([found.values for found in sets])[order]
    if sets[0].frames is None:
        return DescriptorSet(values, None, (1.0, 1.0), sets[0].unit)
    positions = np.concatenate([np.asarray(found.positions()) for found in sets])[order]
    return DescriptorSet(values, np.pad(positions, ((0, 0), (0, 1))), (1.0, 1.0), sets[0].unit)
