"""The loop that k-means, mixtures, dictionaries and PCA share.

A step maps each shard of a sample to sufficient statistics and reduces them in shard order.
The pipeline runs the shards on different workers; `learn` runs the same steps in one process.
"""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from softbow.core.arrays import Array, FloatArray
from softbow.core.seeds import stream

State = dict[str, Array]


class Learner(Protocol):
    def step_count(self) -> int: ...

    def start_count(self) -> int:
        """How many descriptors `start` would like."""

    def start(self, values: FloatArray, rng: np.random.Generator) -> State: ...

    def statistics(self, state: State, shard: FloatArray, step: int) -> State: ...

    def update(self, state: State, statistics: Sequence[State], step: int) -> State: ...


def start_rows(learner: Learner, shard: FloatArray, total: int) -> FloatArray:
    """A shard's share of the descriptors that a learner starts from. Shards are shuffled."""
    return shard[: -(-learner.start_count() * len(shard) // total)].copy()


def start(learner: Learner, seed: int, *rows: FloatArray) -> State:
    return learner.start(np.concatenate(rows), stream(seed, "start"))


def learn(learner: Learner, shards: Sequence[FloatArray], seed: int) -> State:
    total = sum(map(len, shards))
    state = start(learner, seed, *(start_rows(learner, shard, total) for shard in shards))
    for step in range(learner.step_count()):
        statistics = [learner.statistics(state, shard, step) for shard in shards]
        state = learner.update(state, statistics, step)
    return state


def summed(statistics: Sequence[State], name: str) -> FloatArray:
    total = np.zeros(statistics[0][name].shape)
    for part in statistics:
        total += part[name]
    return total


def batch(shard: FloatArray, step: int, parts: int) -> FloatArray:
    """The part of a shard whose turn it is."""
    return np.array_split(shard, parts)[step % parts]
