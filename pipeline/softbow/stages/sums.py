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

from softbow.classifiers.hyperplanes import BLOCK_BYTES
from softbow.core.arrays import FloatArray, IntArray
from softbow.core.learning import State
from softbow.core.truth import Truth
from softbow.runtime.tasks import Estimate, Task, plan_total
from softbow.stages.encode import Encoding
from softbow.storage.keys import digest
from softbow.storage.signature_blocks import JoinedSignatures

LEAST_BLOCKS = 4
PASS_SUMS, PASS_BYTES = 8, 128 * 2**20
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
        self._asked: dict[Hashable, Task] = {}
        self._passes: list[tuple[JoinedSignatures, list[int], list[tuple[Summand, Task]]]] = []
        self._open: dict[Hashable, tuple[list[tuple[Summand, Task]], int]] = {}

    def ask(self, kind: str, encodings: Sequence[Encoding], summand: Summand, size: int) -> Task:
        """Return the task whose result will be the sum, of `size` bytes, once `plan` is called.

        Only classifiers of one `kind` share a pass, so that one kind's failure spares the others.
        """
        function, indices, truth, weights, args = summand
        source = kind, *(encoding.key for encoding in encodings), truth.shape[1]
        key = source, function, digest(indices, truth.indptr, truth.indices, weights), args
        if key in self._asked:
            return self._asked[key]
        members, total = self._open.get(source, ([], 0))
        if not 0 < len(members) < PASS_SUMS or total + size > PASS_BYTES:
            edges, members, total = block_edges(encodings, truth.shape[1]), [], 0
            if size > PASS_BYTES:  # So large a result is worth making only of a full block.
                edges = [*edges[: -1 : max(round(edges[-1] / len(indices)), 1)], edges[-1]]
            joined = JoinedSignatures([encoding.signatures for encoding in encodings])
            self._passes.append((joined, edges, members))
        task = self._asked[key] = Task("classify", itemgetter(len(members)))
        members.append((summand, task))
        self._open[source] = members, total + size
        return task

    def plan(self) -> None:
        """Give each task that `ask` has returned its input, and start collecting anew."""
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
    # No entry of the channel with the most is then read for two blocks.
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


def _plan_block(
    signatures: JoinedSignatures, summands: list[Summand], first: int, stop: int
) -> Task | None:
    parts = [summand.between(first, stop) for summand in summands]
    if not (items := sum(len(part.indices) for part in parts)):
        return None
    args = signatures.around(np.array([first, stop - 1])), parts
    return Task("classify", sum_block, args, estimate=Estimate(items=items))
