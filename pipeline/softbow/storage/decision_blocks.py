"""The decision values of one fit on its test items, which only tasks read whole."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from softbow.core.arrays import FloatArray, IntArray
from softbow.storage.store import Entry

CHUNK_VALUES = 2**22
"""About how many decision values a task takes, unless one block has more."""


class DecisionBlock(NamedTuple):
    """Some sorted items, and a function that reads their (items, classes) decision values."""

    items: IntArray
    read: Callable[[], FloatArray]
    start: int = 0
    """The index from which on it has items. The blocks of an arm's splits start alike."""

    @classmethod
    def stored(cls, items: IntArray, entry: Entry, start: int = 0) -> "DecisionBlock":
        return cls(items, partial(_read_entry, entry), start)


class Decisions(NamedTuple):
    """Some sorted items, and the blocks that hold their decision values, in order."""

    items: IntArray
    blocks: list[DecisionBlock]
    shifts: Sequence[float] = (0.0,)
    """What `classifier.recall` has added to each class's values."""

    def plus(self, offsets: Sequence[float]) -> "Decisions":
        """Add an offset to each class's values."""
        added = (b._replace(read=partial(_add, b.read, offsets)) for b in self.blocks)
        return self._replace(blocks=[*added]) if any(offsets) else self

    def unshifted(self) -> "Decisions":
        """Take the shifts out, since probabilities do not depend on a threshold."""
        return self.plus([-shift for shift in self.shifts])._replace(shifts=(0.0,))

    def only(self, items: IntArray) -> "Decisions":
        """Narrow these down to some of their items, and to the blocks that those lie in."""
        starts = np.array([block.start for block in self.blocks], int)
        numbers = np.unique(np.searchsorted(starts, items, side="right") - 1)
        return Decisions(items, [self.blocks[number] for number in numbers.tolist()], self.shifts)

    def between(self, first: int, stop: int) -> "Decisions":
        """Narrow these down to the items from index `first` to before `stop`."""
        return self.only(self.items[slice(*self.items.searchsorted([first, stop]))])

    def read(self) -> FloatArray:
        """Read the values of the items, (items, classes)."""
        parts = [b.read()[np.isin(b.items, self.items, assume_unique=True)] for b in self.blocks]
        return parts[0] if len(parts) == 1 else np.concatenate(parts)


def chunk_edges(held_out: Sequence[Decisions], classes: int) -> list[int]:
    """Cut the indices of all items into chunks that one task can take, between blocks."""
    values: Counter[int] = Counter()
    for block in (block for decisions in held_out for block in decisions.blocks):
        values[block.start] += len(block.items) * classes
    edges, total = [0], 0
    for start in sorted(values):
        if total >= CHUNK_VALUES:
            edges, total = [*edges, start], 0
        total += values[start]
    return [*edges, max(int(decisions.items.max(initial=0)) for decisions in held_out) + 1]


def _add(read: Callable[[], FloatArray], offsets: Sequence[float]) -> FloatArray:
    return read() + np.array(offsets, np.float32)


def _read_entry(entry: Entry) -> FloatArray:
    return entry.arrays("decisions")["decisions"]
