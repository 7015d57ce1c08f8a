"""Encoders, which turn one item's transformed descriptors into its signature."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self, cast

import numpy as np

from softbow.codebooks.codebook import Codebook, Query, runs
from softbow.codebooks.codes import Codes, Moments
from softbow.coding.base import Aggregating, Coding
from softbow.core.arrays import FloatArray
from softbow.pooling.base import Pooling
from softbow.pooling.normalization import CHI2_MAP_FACTOR
from softbow.pooling.pyramid import cell_count, regions


class Encoder(ABC):
    """A way from descriptors to a signature of shape (parts, width).

    Most signatures have one part. Those of `mix_order` pooling have one for each order.
    """

    coding: Coding | None
    pooling: Pooling

    @abstractmethod
    def values_per_cell(self, words: int, dimensions: int) -> int:
        """Return how many values one cell of the pyramid has."""

    @classmethod
    @abstractmethod
    def signatures(
        cls, encoders: Sequence[Self], values: FloatArray, positions: FloatArray, codebook: Any
    ) -> list[FloatArray]:
        """Encode one item with several encoders of this class, sharing what work they can.

        `values` are (n, d), and `positions` (n, 2) fractions of the item's width and height.
        """

    def shape(self, words: int, dimensions: int) -> tuple[int, int]:
        """Return (parts, width), for this many words and descriptors of this length."""
        width = cell_count(self.pooling.pyramid) * self.values_per_cell(words, dimensions)
        factor = CHI2_MAP_FACTOR if self.pooling.feature_map == "chi2" else 1
        return len(self.pooling.part_names()), factor * width


@dataclass(frozen=True)
class CodebookEncoder(Encoder):
    """Codes each descriptor against a codebook, and pools the codes."""

    coding: Coding
    pooling: Pooling

    def values_per_cell(self, words: int, dimensions: int) -> int:
        return words * self.coding.values_per_word(dimensions)

    @classmethod
    def signatures(
        cls, encoders: Sequence[Self], values: FloatArray, positions: FloatArray, codebook: Codebook
    ) -> list[FloatArray]:
        # All encoders share one search. Neighbors in the list with one coding share its codes.
        pools = [
            (_PooledMoments if e.coding.aggregates else _PooledCodes)(e, codebook) for e in encoders
        ]
        for rows in runs(len(values)):
            query, coding = Query(codebook, values[rows]), None
            for encoder, pool in zip(encoders, pools, strict=True):
                if encoder.coding != coding:
                    coding, codes = encoder.coding, encoder.coding.encode(query)
                pool.add(query, codes, positions[rows])
        return [
            encoder.pooling.normalized(pool.finish(), encoder.coding.default_power)
            for encoder, pool in zip(encoders, pools, strict=True)
        ]


@dataclass(frozen=True)
class ErrorEncoder(CodebookEncoder):
    """Pools the codes, and appends the mean of the largest reconstruction errors."""

    def values_per_cell(self, words: int, dimensions: int) -> int:
        return words + 1

    def errors(self, values: FloatArray, codebook: Codebook) -> FloatArray:
        """Compute each descriptor's squared distance from its weighted words (Koniusz eq. 5)."""
        rebuilt = (
            self.coding.encode(q).reconstruct(codebook.words) for q in codebook.queries(values)
        )
        return np.square(values - np.vstack([values[:0], *rebuilt])).sum(axis=1)

    @classmethod
    def signatures(
        cls, encoders: Sequence[Self], values: FloatArray, positions: FloatArray, codebook: Codebook
    ) -> list[FloatArray]:
        signatures = super().signatures(encoders, values, positions, codebook)
        for number, encoder in enumerate(encoders):
            largest = np.sort(encoder.errors(values, codebook))[-encoder.pooling.largest_errors :]
            error = largest.sum(keepdims=True) / np.float32(max(len(largest), 1))
            signatures[number] = np.hstack([signatures[number], error[None]])
        return signatures


@dataclass(frozen=True)
class DescriptorEncoder(Encoder):
    """Pools the descriptors themselves, with no codebook."""

    pooling: Pooling
    coding: None = None

    def values_per_cell(self, words: int, dimensions: int) -> int:
        return dimensions

    @classmethod
    def signatures(
        cls, encoders: Sequence[Self], values: FloatArray, positions: FloatArray, codebook: Any
    ) -> list[FloatArray]:
        signatures, codes = [], Codes.of(values)
        for pooling in (encoder.pooling for encoder in encoders):
            pool = pooling.accumulator(values.shape[1])
            pool.add(codes if pooling.signed == "auto" else pooling.unsigned(codes), positions)
            signatures.append(pooling.normalized(pool.finish(), 1.0))
        return signatures


def make_encoder(coding: Coding | None, pooling: Pooling) -> Encoder:
    """Return the encoder with this coding, or with None the one that uses no codebook."""
    if coding is None:
        return DescriptorEncoder(pooling)
    return (ErrorEncoder if pooling.largest_errors else CodebookEncoder)(coding, pooling)


class _PooledCodes:
    def __init__(self, encoder: CodebookEncoder, codebook: Codebook) -> None:
        self.encoder, self.pool = encoder, encoder.pooling.accumulator(len(codebook))
        self.finish = self.pool.finish

    def add(self, query: Query, codes: Codes, positions: FloatArray) -> None:
        signed = self.encoder.coding.signed
        self.pool.add(self.encoder.pooling.unsigned(codes) if signed else codes, positions)


class _PooledMoments:
    def __init__(self, encoder: CodebookEncoder, codebook: Codebook) -> None:
        self.coding, self.codebook = cast(Aggregating, encoder.coding), codebook
        self.regions = regions(encoder.pooling.pyramid)
        second = self.coding.second_moments
        self.moments = Moments.zeros(len(self.regions.cells), codebook.words, second=second)

    def add(self, query: Query, codes: Codes, positions: FloatArray) -> None:
        region = self.regions.region_of(positions)
        self.moments.add(codes, query.framed, self.codebook.framed, region)

    def finish(self) -> FloatArray:
        return self.coding.aggregate(self.moments.merged(self.regions.cells), self.codebook)[None]
