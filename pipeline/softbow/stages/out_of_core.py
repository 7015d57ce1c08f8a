"""The classify stage for `linear`: the driver steers L-BFGS, and workers sum over signatures."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from softbow.classifiers.base import Labels
from softbow.classifiers.linear import Linear, Spread, decisions, squared_hinge
from softbow.classifiers.metrics import tuning_score
from softbow.core.arrays import BoolArray, FloatArray, IntArray
from softbow.core.items import Split
from softbow.runtime.session import ATTEMPTS, Session
from softbow.runtime.tasks import Task, WorkerLost
from softbow.stages.encode import Rows, Signatures, read_whole
from softbow.storage.store import Entry

GROUP_BYTES = 256 * 2**20
GROUPS = (4, 64)


class Group(NamedTuple):
    """What one task goes through, a chunk at a time. A chunk has the rows of each channel."""

    chunks: list[list[Rows]]
    rows: slice
    """Its place among the items."""


def group_count(total_bytes: float) -> int:
    """It must not depend on the workers, since sums are taken group by group."""
    return 2 * int(np.ceil(np.clip(total_bytes / GROUP_BYTES, *GROUPS) / 2))


def chunks_of(channels: Sequence[Signatures], indices: IntArray) -> list[list[Rows]]:
    """Cut sorted items at the pieces of the channel whose pieces are shortest."""
    finest = max(channels, key=lambda signatures: len(signatures.pieces))
    return [[channel.rows(held) for channel in channels] for _, held in finest.by_piece(indices)]


@dataclass
class Trainer:
    session: Session
    linear: Linear
    channels: list[Signatures]

    def fit(self, entry: Entry, split: Split, labels: Labels, about: str) -> None:
        groups = self._groups(split.train)
        sums = self._sum(moments, groups, lambda rows: ())
        count = len(split.train)
        mean = sums[1] / count
        spread = Spread(count, mean, max(sums[0] / count - float(mean @ mean), 0.0))
        cost = self.linear.C
        coefficients: FloatArray = np.zeros((len(mean) + 1, labels.truth.shape[1]))
        if cost == "auto":
            cost, coefficients = self._tune(
                np.concatenate([split.train, split.val]), labels, spread, coefficients
            )
        coefficients = self._minimize(
            groups, labels.training, spread, cost, coefficients, self.linear.steps
        )
        arrays = {
            "decisions": self._decide(split.test, coefficients),
            "plane": coefficients.astype(np.float32),
        }
        entry.write(arrays, about=about, values={"C": cost})
        self.session.computed.add(entry)

    def _tune(
        self, indices: IntArray, labels: Labels, spread: Spread, coefficients: FloatArray
    ) -> tuple[float, FloatArray]:
        """Try rising costs, each from the last solution. Passes are dear: one rehearsal must do."""
        costs = self.linear.candidates(spread)
        best, chosen = -np.inf, (costs[len(costs) // 2], coefficients)
        for fit, held in labels.inner_folds()[:1]:
            groups, steps = self._groups(indices[fit]), -(-self.linear.steps // 2)
            for cost in costs:
                coefficients = self._minimize(
                    groups, labels.truth[fit], spread, cost, coefficients, steps
                )
                found = self._decide(indices[held], coefficients)
                if (
                    score := tuning_score(labels.truth[held], found, multilabel=labels.multilabel)
                ) > best:
                    best, chosen = score, (cost, coefficients)
        return chosen

    def _minimize(
        self,
        groups: list[Group],
        truth: BoolArray,
        spread: Spread,
        cost: float,
        coefficients: FloatArray,
        steps: int,
    ) -> FloatArray:
        weights = self.linear.item_weights(truth).astype(np.float32)

        def loss(coefficients: FloatArray) -> tuple[float, FloatArray]:
            sent = Task(
                "classify", np.asarray, coefficients
            )  # Once for a worker, not once for a task.
            return self._sum(hinge, groups, lambda rows: (truth[rows], weights[rows], sent))

        return self.linear.minimize(loss, spread, cost, coefficients, steps)

    def _decide(self, indices: IntArray, coefficients: FloatArray) -> FloatArray:
        if not len(indices):
            return np.zeros((0, coefficients.shape[1]), np.float32)
        sent = Task("classify", np.asarray, coefficients.astype(np.float32))
        parts = [
            Task("classify", decide, group.chunks, sent, roaming=True)
            for group in self._groups(indices)
        ]
        return np.asarray(self._result(Task("classify", np.concatenate, parts)))

    def _groups(self, indices: IntArray) -> list[Group]:
        chunks = chunks_of(self.channels, indices)
        edges = np.cumsum([0, *(chunk[0].length() for chunk in chunks)])
        count = group_count(len(indices) * sum(channel.item_bytes for channel in self.channels))
        cuts = np.unique(np.searchsorted(edges, np.linspace(0, len(indices), count + 1))).tolist()
        return [
            Group(chunks[first:stop], slice(edges[first], edges[stop]))
            for first, stop in pairwise(cuts)
        ]

    def _sum(
        self,
        function: Callable[..., tuple[float, FloatArray]],
        groups: list[Group],
        arguments: Callable[[slice], tuple[Any, ...]],
    ) -> tuple[float, FloatArray]:
        terms = [
            Task("classify", function, g.chunks, *arguments(g.rows), roaming=True) for g in groups
        ]
        while len(terms) > 1:  # In fours, so that no worker holds every gradient.
            terms = [Task("classify", added, terms[n : n + 4]) for n in range(0, len(terms), 4)]
        number, array = self._result(terms[0])
        return number, array

    def _result(self, task: Task) -> Any:
        for _ in range(ATTEMPTS):
            if not isinstance(result := self.session.run([task])[task], WorkerLost):
                break
        if isinstance(result, Exception):
            raise result
        return result


def added(terms: Sequence[tuple[float, FloatArray]]) -> tuple[float, FloatArray]:
    return sum(number for number, _ in terms), sum((a for _, a in terms[1:]), terms[0][1])


def moments(chunks: list[list[Rows]]) -> tuple[float, FloatArray]:
    """The sum of squared norms, and the sum of signatures."""
    total: tuple[float, FloatArray] = (0.0, np.zeros(1))
    for signatures in map(read_whole, chunks):
        energy = np.einsum("ij,ij->i", signatures, signatures).sum(dtype=np.float64)
        total = added([total, (float(energy), signatures.sum(axis=0, dtype=np.float64))])
    return total


def hinge(
    chunks: list[list[Rows]], truth: BoolArray, weights: FloatArray, coefficients: FloatArray
) -> tuple[float, FloatArray]:
    total, first = (0.0, np.zeros_like(coefficients)), 0
    for signatures in map(read_whole, chunks):
        rows, first = slice(first, first + len(signatures)), first + len(signatures)
        total = added([total, squared_hinge(signatures, truth[rows], weights[rows], coefficients)])
    return total


def decide(chunks: list[list[Rows]], coefficients: FloatArray) -> FloatArray:
    return np.concatenate([decisions(read_whole(chunk), coefficients) for chunk in chunks])
