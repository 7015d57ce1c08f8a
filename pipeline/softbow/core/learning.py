"""The loop that k-means, mixtures, dictionaries and PCA share.

A step maps each shard of a sample to sufficient statistics and reduces them in shard order.
The pipeline runs the shards on different workers.
"""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from softbow.core.arrays import Array, FloatArray
from softbow.core.seeds import stream

State = dict[str, Array]


class Learner(Protocol):
    """A method that learns a state, which is a dict of arrays, in a fixed number of steps."""

    def step_count(self) -> int:
        """Return how many times `statistics` and `update` are called."""

    def start_count(self) -> int:
        """Return how many descriptors `start` should be given."""

    def start(self, values: FloatArray, rng: np.random.Generator) -> State:
        """Make the first state from some (n, d) descriptors."""

    def statistics(self, state: State, shard: FloatArray, step: int) -> State:
        """Reduce one (n, d) shard to the sums that `update` needs."""

    def update(self, state: State, statistics: Sequence[State], step: int) -> State:
        """Make the next state from the statistics of all shards."""


def start_rows(learner: Learner, shard: FloatArray, total: int) -> FloatArray:
    """Take a shard's share of the descriptors that a learner starts from. Shards are shuffled."""
    return shard[: -(-learner.start_count() * len(shard) // total)].copy()


def start(learner: Learner, seed: int, *rows: FloatArray) -> State:
    """Make a learner's first state from the `start_rows` of all shards."""
    return learner.start(np.concatenate(rows), stream(seed, "start"))


def summed(statistics: Sequence[State], name: str) -> FloatArray:
    """Add up one statistic over the shards, in their order and in float64."""
    total = np.zeros(statistics[0][name].shape)
    for part in statistics:
        total += part[name]
    return total


def batch(shard: FloatArray, step: int, parts: int) -> FloatArray:
    """Cut a shard into `parts`, and return the one that this step uses."""
    return np.array_split(shard, parts)[step % parts]
