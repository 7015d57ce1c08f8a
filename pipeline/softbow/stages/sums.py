"""Sums over blocks of signatures, for the classifiers that hold no kernel matrix.

Blocks depend on the data alone, and are added in a fixed order. Sums over the same signatures share
a pass, which changes none of them.
"""

from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import reduce
from itertools import pairwise
from operator import add, itemgetter
from typing import NamedTuple

import numpy as np

from softbow.classifiers.hyperplanes import BLOCK_BYTES, LEAST_BLOCKS
from softbow.core.arrays import FloatArray, IntArray
from softbow.core.learning import State
from softbow.core.truth import Truth
from softbow.runtime.tasks import Estimate, Task, plan_total
from softbow.stages.encode import Encoding
from softbow.storage.keys import digest
from softbow.storage.signature_blocks import JoinedSignatures

GATHERED_BLOCKS, MOST_GATHERING = 8, 48
"""One task reads a sample's rows from so many blocks, or from more to keep to so many tasks."""
PASS_SUMS, RESULT_BYTES = 8, 128 * 2**20
"""The most sums that share a pass, and the most bytes that their results may take together."""


class Summand(NamedTuple):
    """What to add up: `function(signatures, truth, weights, *args)` of blocks of sorted items."""

    function: Callable[..., State]
    indices: IntArray
    truth: Truth
    weights: FloatArray
    args: tuple[Hashable, ...]

    def between(self, first: int, stop: int) -> "Summand":
        """Keep the items from index `first` to before `stop`."""
        rows = slice(*self.indices.searchsorted([first, stop]))
        indices, truth, weights = self.indices[rows], self.truth[rows], self.weights[rows]
        return Summand(self.function, indices, truth, weights, self.args)


class Passes:
    """Collects the sums that some fits ask for, and then plans them in as few passes as it can."""

    def __init__(self) -> None:
        self._gathered: dict[Hashable, list[Task]] = {}
        self._asked: dict[Hashable, Task] = {}
        self._passes: list[tuple[JoinedSignatures, list[int], list[tuple[Summand, Task]]]] = []
        self._open: dict[Hashable, tuple[list[tuple[Summand, Task]], int]] = {}

    def request_sum(
        self, kind: str, encodings: Sequence[Encoding], summand: Summand, size: int
    ) -> Task:
        """Return a task for the sum, which has `size` bytes. It lacks its input until `plan`.

        Only classifiers of one `kind` share a pass, so that one kind's failure spares the others.
        """
        function, indices, truth, weights, args = summand
        source = kind, *(encoding.key for encoding in encodings), truth.shape[1]
        key = source, function, digest(indices, truth.indptr, truth.indices, weights), args
        if key in self._asked:
            return self._asked[key]
        members, total = self._open.get(source, ([], 0))
        if not 0 < len(members) < PASS_SUMS or total + size > RESULT_BYTES:
            edges, members, total = block_edges(encodings, truth.shape[1]), [], 0
            if size > RESULT_BYTES:
                edges = _widened(edges, indices)
            joined = JoinedSignatures([encoding.signatures for encoding in encodings])
            self._passes.append((joined, edges, members))
        task = self._asked[key] = Task("classify", itemgetter(len(members)))
        members.append((summand, task))
        self._open[source] = members, total + size
        return task

    def gather(self, encodings: Sequence[Encoding], indices: IntArray) -> list[Task]:
        """Plan to read the signatures of a few sorted items, in chunks. Fits may share these."""
        key = *(encoding.key for encoding in encodings), digest(indices)
        if key not in self._gathered:
            signatures = JoinedSignatures([encoding.signatures for encoding in encodings])
            count = -(-len(block_edges(encodings, 0)) // GATHERED_BLOCKS)
            chunks = np.array_split(indices, min(count, MOST_GATHERING, len(indices)) or 1)
            calls = ((signatures.around(chunk), chunk) for chunk in chunks if len(chunk))
            self._gathered[key] = [Task("classify", JoinedSignatures.read, args) for args in calls]
        return self._gathered[key]

    def plan(self) -> None:
        """Give each task that `request_sum` has returned its input, and start collecting anew."""
        for signatures, edges, members in self._passes:
            summands = [summand for summand, _ in members]
            blocks = [_plan_block(signatures, summands, *ends) for ends in pairwise(edges)]
            total = plan_total("classify", add_sums, blocks)
            for _, task in members:
                task.args = (total,)
        self._asked, self._passes, self._open = {}, [], {}


def block_edges(encodings: Sequence[Encoding], classes: int) -> list[int]:
    """Cut all items into an even number of blocks, each of which a task can hold.

    Return the index of each block's first item, and then the number of items.
    """
    items, channels = len(encodings[0].descriptors.digests), [e.signatures for e in encodings]
    size = 4 * items * (classes + sum(channel.parts * channel.width for channel in channels))
    count = 2 * -(-max(LEAST_BLOCKS, -(-size // BLOCK_BYTES)) // 2)
    # Cut between the entries of the channel that has the most, so that none is read twice.
    starts = np.append(max((channel.starts for channel in channels), key=len), items)
    return [*np.unique(starts[starts.searchsorted(np.linspace(0, items, count + 1))]).tolist()]


def read_union(signatures: JoinedSignatures, wanted: list[IntArray]) -> Iterator[FloatArray]:
    """Read the signatures of several sets of sorted items at once, and yield those of each set.

    Each is valid until the next is asked for, since new memory costs as much as the reading.
    """
    union = reduce(np.union1d, wanted)
    block = signatures.read(union)
    most = max((len(indices) for indices in wanted if len(indices) < len(union)), default=0)
    room = np.empty((most, block.shape[1]), np.float32)
    for indices in wanted:
        rows = union.searchsorted(indices)
        yield block if len(rows) == len(union) else block.take(rows, 0, room[: len(rows)], "clip")


def sum_block(signatures: JoinedSignatures, summands: list[Summand]) -> list[State]:
    """Give each summand's term for one block. It is empty if the block has none of its items."""
    blocks = read_union(signatures, [summand.indices for summand in summands])
    return [
        function(block, truth, weights, *args) if len(indices) else {}
        for block, (function, indices, truth, weights, args) in zip(blocks, summands, strict=True)
    ]


def add_sums(terms: list[list[State]]) -> list[State]:
    """Add up, in order, what `sum_block` gave for several blocks."""
    present = ([term for term in of_one_sum if term] for of_one_sum in zip(*terms, strict=True))
    return [
        {name: reduce(add, (term[name] for term in some)) for name in some[0]} if some else {}
        for some in present
    ]


def _widened(edges: list[int], indices: IntArray) -> list[int]:
    """Join blocks while these items alone fit in one, so that fewer large results are made."""
    rows, most, kept = indices.searchsorted(edges), 1.1 * max(np.diff(edges)), [0]
    for number in range(1, len(edges) - 1):
        if rows[number + 1] - rows[kept[-1]] > most:
            kept.append(number)
    return [edges[number] for number in (*kept, -1)]


def _plan_block(
    signatures: JoinedSignatures, summands: list[Summand], first: int, stop: int
) -> Task | None:
    parts = [summand.between(first, stop) for summand in summands]
    if not (items := sum(len(part.indices) for part in parts)):
        return None
    args = signatures.around(np.array([first, stop - 1])), parts
    return Task("classify", sum_block, args, estimate=Estimate(items=items))
