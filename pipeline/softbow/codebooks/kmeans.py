"""Minibatch k-means, with batches that grow to the whole sample."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from pydantic import Field, PositiveInt

from softbow.codebooks.base import CodebookLearner
from softbow.codebooks.codebook import Codebook, runs
from softbow.codebooks.codes import Codes, Moments
from softbow.core.arrays import FloatArray
from softbow.core.learning import State, batch, summed

SEEDING_ROUNDS = 256
SPARES = 64
"""Each shard offers this many of its worst-served descriptors as places for empty words."""


class KMeans(CodebookLearner):
    """Minibatch k-means from k-means++ seeds."""

    kind: Literal["kmeans"] = "kmeans"
    steps: PositiveInt | Literal["auto"] = Field(
        "auto",
        description="The number of minibatch steps. `auto` is 12, or 20 for up to 256 words, "
        "where steps cost little and each word matters more.",
    )
    exact: bool = Field(False, description="Never search with 8-bit arithmetic.")

    def step_count(self) -> int:
        if self.steps != "auto":
            return self.steps
        return 20 if self.size <= 256 else 12

    def start_count(self) -> int:
        return max(4 * self.size, 2048)

    def start(self, values: FloatArray, rng: np.random.Generator) -> State:
        return {"words": values[seed_rows(values, self.size, rng)]}

    def statistics(self, state: State, shard: FloatArray, step: int) -> State:
        values = minibatch(shard, step, self.step_count(), self.size)
        book = Codebook(state)
        moments = Moments.zeros(1, book.words, second=False)
        errors = np.zeros(len(values))
        for rows, query in zip(runs(len(values)), book.queries(values), strict=True):
            words, distances = query.nearest(1, exact=self.exact)
            moments.add(Codes.of(np.ones_like(distances), words), query.values, book.words)
            errors[rows] = distances[:, 0]
        worst = np.argpartition(-errors, SPARES)[:SPARES] if len(errors) > SPARES else slice(None)
        return {
            "mass": moments.mass[0],
            "first": moments.first[0],
            "spares": values[worst],
            "spare_errors": errors[worst],
        }

    def update(self, state: State, statistics: Sequence[State], step: int) -> State:
        mass = summed(statistics, "mass")
        words = state["words"] + summed(statistics, "first") / np.maximum(mass, 1)[:, None]
        errors = np.concatenate([part["spare_errors"] for part in statistics])
        worst = np.argsort(-errors, kind="stable")[: np.count_nonzero(errors)]
        empty = np.flatnonzero(mass == 0)[: len(worst)]
        spares = np.concatenate([part["spares"] for part in statistics])
        words[empty] = spares[worst[: len(empty)]]
        return {"words": words.astype(np.float32)}


def minibatch(shard: FloatArray, step: int, steps: int, size: int) -> FloatArray:
    """A quarter of the shard in the first half of the steps, then a half, then all of it.

    Early steps move far whatever the noise. A small shard is always taken whole.
    """
    parts = 4 if 2 * step < steps - 1 else 2 if 5 * step < 4 * (steps - 1) else 1
    return batch(shard, step, max(1, min(parts, len(shard) // (4 * size))))


def seed_rows(values: FloatArray, size: int, rng: np.random.Generator) -> list[int]:
    """k-means++: draw rows in proportion to their squared distance from those drawn before.

    Above 256 words, a round draws several at once, so that the cost stays a few matrix products.
    """
    book = Codebook({"words": values})
    errors = np.full(len(values), np.inf)
    chosen: list[int] = []
    latest = rng.integers(len(values), size=1)
    while True:
        chosen.extend(latest.tolist())
        if len(chosen) == size:
            return chosen
        products = book.framed[latest] @ book.framed.T
        distances = (book.energies[latest, None] - 2 * products).min(axis=0) + book.energies
        errors = np.minimum(errors, np.maximum(distances, 1e-30))
        errors[latest] = 0
        count = min(-(-size // SEEDING_ROUNDS), size - len(chosen))
        # The first arrivals of exponential clocks are a weighted draw without replacement.
        latest = np.argpartition(-errors / rng.exponential(size=len(errors)), count - 1)[:count]
