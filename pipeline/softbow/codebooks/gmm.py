"""Gaussian mixtures by expectation and maximization, from a few steps of k-means."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from pydantic import Field, PositiveInt

from softbow.codebooks.base import CodebookLearner
from softbow.codebooks.codebook import Codebook
from softbow.codebooks.codes import Codes, Moments
from softbow.codebooks.kmeans import KMeans, minibatch
from softbow.core.arrays import FloatArray
from softbow.core.learning import State, summed

KMEANS_STEPS = 6
VARIANCE_FLOOR = 1e-2
"""No variance falls below this share of the sample's, in that dimension."""


class GaussianMixture(CodebookLearner):
    """A Gaussian mixture. The words are its means."""

    kind: Literal["gmm"] = "gmm"
    covariance: Literal["shared", "spherical", "diagonal"] = Field(
        "diagonal",
        description="`shared` is the reduced mixture of Koniusz eq. 3, with equal weights and one "
        "sigma. The others are eq. 1, with a sigma for each word or each word and dimension.",
    )
    steps: PositiveInt = Field(16, description="The number of minibatch EM steps.")

    def covariance_form(self) -> str:
        return self.covariance

    def step_count(self) -> int:
        return KMEANS_STEPS + self.steps

    def start_count(self) -> int:
        return self._kmeans().start_count()

    def start(self, values: FloatArray, rng: np.random.Generator) -> State:
        spread = values.var(axis=0, dtype=np.float64)
        spread = np.maximum(spread, 1e-3 * spread.mean() or 1e-12)
        return self._kmeans().start(values, rng) | {"floor": VARIANCE_FLOOR * spread}

    def statistics(self, state: State, shard: FloatArray, step: int) -> State:
        if step < KMEANS_STEPS:
            return self._kmeans().statistics(state, shard, step)
        book = Codebook(state)
        moments = Moments.zeros(1, book.words, second=True)
        for query in book.queries(minibatch(shard, step - KMEANS_STEPS, self.steps, self.size)):
            if "variances" in state:
                codes = book.mixture().memberships(query.framed)
            else:
                words, distances = query.nearest(1)
                codes = Codes.of(np.ones_like(distances), words)
            moments.add(codes, query.framed, book.framed)
        assert moments.second is not None
        return {"mass": moments.mass[0], "first": moments.first[0], "second": moments.second[0]}

    def update(self, state: State, statistics: Sequence[State], step: int) -> State:
        if step < KMEANS_STEPS:
            return state | self._kmeans().update(state, statistics, step)
        scale, floor = Codebook(state).scale, state["floor"]
        mass = summed(statistics, "mass")[:, None]
        shifts = scale * summed(statistics, "first") / np.maximum(mass, 1e-9)
        scatter = scale**2 * summed(statistics, "second") - mass * shifts**2
        if self.covariance != "diagonal":
            scatter, floor = scatter.mean(axis=1, keepdims=True), floor.mean()
        pooled = scatter.sum(axis=0) / mass.sum()
        priors: FloatArray
        if self.covariance == "shared":
            variances, priors = np.tile(pooled, (self.size, 1)), np.ones(self.size)
        else:
            # A tenth of an average descriptor keeps an empty component alive and finite.
            variances, priors = (scatter + 0.1 * pooled) / (mass + 0.1), mass[:, 0] + 0.1
        return state | {
            "words": (state["words"] + shifts).astype(np.float32),
            "variances": np.maximum(variances, floor),
            "priors": priors / priors.sum(),
        }

    def _kmeans(self) -> KMeans:
        # These are the early steps of a long run, which take small batches.
        return KMeans(size=self.size, steps=4 * KMEANS_STEPS)
