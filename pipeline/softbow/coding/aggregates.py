"""Fisher vectors, VLAD and super-vectors: what a cell's descriptors say about each word."""

from typing import Any, ClassVar, Literal

import numpy as np
from numpy import float32
from pydantic import Field, NonNegativeFloat

from softbow.codebooks.codebook import Codebook, Query
from softbow.codebooks.codes import Codes, Moments
from softbow.coding.assignment import Smoothed
from softbow.coding.base import Aggregating, Neighbors
from softbow.core.arrays import FloatArray, ratio

LEAST_PRIOR = 1e-6


def _shares(moments: Moments) -> FloatArray:
    """(cells, 1, 1): 1 over the number of descriptors in each cell."""
    return (1 / np.maximum(moments.mass.sum(axis=1), 1))[:, None, None].astype(float32)


class Fisher(Aggregating):
    """The improved Fisher vector (Perronnin et al., 2010): means first, then deviations."""

    kind: Literal["fisher"] = "fisher"

    default_power: ClassVar[float] = 0.5
    second_moments: ClassVar[bool] = True
    default_codebook: ClassVar[dict[str, Any]] = {"kind": "gmm", "size": 256}

    def covariances(self) -> tuple[str, ...]:
        return ("diagonal", "spherical", "shared")

    def values_per_word(self, dimensions: int) -> int:
        return 2 * dimensions

    def encode(self, query: Query) -> Codes:
        return query.codebook.mixture().memberships(query.framed)

    def aggregate(self, moments: Moments, codebook: Codebook) -> FloatArray:
        # u = sum q z / (n sqrt p) and v = sum q (z^2 - 1) / (n sqrt 2p), with z = (x - m) / s.
        assert moments.second is not None
        priors = codebook.state["priors"][:, None]
        gains = np.where(priors < LEAST_PRIOR, 0, np.maximum(priors, LEAST_PRIOR) ** -0.5)
        precisions = (codebook.scale**2 / codebook.state["variances"]).astype(float32)
        gains = gains.astype(float32) * _shares(moments)
        means = moments.first * (gains * np.sqrt(precisions))
        deviations = moments.second * precisions - moments.mass[..., None].astype(float32)
        deviations *= gains / float32(2**0.5)
        return np.stack([means, deviations], axis=1).reshape(len(means), -1)

    def slopes(self, relevance: FloatArray, moments: Moments, codebook: Codebook) -> Moments:
        assert moments.second is not None
        means, deviations = relevance.reshape(len(relevance), 2, *codebook.words.shape).swapaxes(
            0, 1
        )
        precisions = codebook.scale**2 / codebook.state["variances"]
        per_unit = ratio(deviations, moments.second * precisions - moments.mass[..., None])
        return Moments(-per_unit.sum(axis=2), ratio(means, moments.first), per_unit * precisions)


class Vlad(Aggregating, Smoothed):
    """VLAD (Jegou et al., 2010): each word's sum of residuals."""

    kind: Literal["vlad"] = "vlad"
    neighbors: Neighbors = Field(1, description="Above 1, descriptors are assigned softly.")
    intra: bool = Field(True, description="Scale each word's sum to norm 1.")

    thorough: ClassVar[bool] = True
    default_codebook: ClassVar[dict[str, Any]] = {"kind": "kmeans", "size": 256}

    def values_per_word(self, dimensions: int) -> int:
        return dimensions

    def aggregate(self, moments: Moments, codebook: Codebook) -> FloatArray:
        sums = moments.first
        if self.intra:
            norms = np.sqrt(np.einsum("ckd,ckd->ck", sums, sums))
            return (sums / np.maximum(norms, float32(1e-12))[..., None]).reshape(len(sums), -1)
        return (sums * float32(codebook.scale)).reshape(len(sums), -1)

    def slopes(self, relevance: FloatArray, moments: Moments, codebook: Codebook) -> Moments:
        first = ratio(relevance.reshape(moments.first.shape), moments.first)
        return Moments(np.zeros(moments.mass.shape), first, None)


class SuperVector(Aggregating, Smoothed):
    """The super-vector (Zhou et al., 2010): each word's share and mean residual."""

    kind: Literal["super_vector"] = "super_vector"
    neighbors: Neighbors = Field(1, description="Above 1, descriptors are assigned softly.")
    mass_weight: NonNegativeFloat = Field(
        0.5, description="The weight of the shares, in units of the words' spread."
    )

    thorough: ClassVar[bool] = True
    default_codebook: ClassVar[dict[str, Any]] = {"kind": "kmeans", "size": 256}

    def values_per_word(self, dimensions: int) -> int:
        return dimensions + 1

    def aggregate(self, moments: Moments, codebook: Codebook) -> FloatArray:
        # With p a word's share of the cell: [s sqrt p, sum q (x - word) / (n sqrt p)].
        shares = _shares(moments)
        roots = np.sqrt(moments.mass[..., None] * shares).astype(float32)
        weight = float32(self.mass_weight * np.sqrt(codebook.energies.mean()))
        residuals = moments.first * (shares / np.maximum(roots, float32(1e-12)))
        values = np.concatenate([weight * roots, residuals], axis=2) * float32(codebook.scale)
        return values.reshape(len(values), -1)

    def slopes(self, relevance: FloatArray, moments: Moments, codebook: Codebook) -> Moments:
        by_word = relevance.reshape(*moments.mass.shape, -1)
        mass, first = ratio(by_word[..., 0], moments.mass), ratio(by_word[..., 1:], moments.first)
        return Moments(mass, first, None)
