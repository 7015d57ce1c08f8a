"""From one item's descriptors to its signatures, with coding and pooling fused."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from softbow.codebooks.codebook import Codebook, Query, runs
from softbow.codebooks.codes import Codes, Moments
from softbow.coding.base import Aggregating, Coding
from softbow.core.arrays import FloatArray, IntArray
from softbow.pooling.normalization import CHI2_MAP_FACTOR, chi2_map, normalize_rows, raise_to
from softbow.pooling.operators import Pooling
from softbow.pooling.pyramid import cell_count, regions


@dataclass(frozen=True)
class Encoder:
    """A coding and a pooling. Its signatures are (parts, width)."""

    coding: Coding
    pooling: Pooling

    def shape(self, words: int, dimensions: int) -> tuple[int, int]:
        width = cell_count(self.pooling.pyramid) * words
        if isinstance(self.coding, Aggregating):
            width *= self.coding.width(dimensions)
        if self.pooling.feature_map == "chi2":
            width *= CHI2_MAP_FACTOR
        return len(self.pooling.part_names()), width

    def normalized(self, pooled: FloatArray) -> FloatArray:
        """Turn (parts, cells, values) into a signature."""
        pooling, parts = self.pooling, len(pooled)
        pooled = raise_to(pooled, self.coding.power if pooling.power == "auto" else pooling.power)
        if pooling.cell_norm != "none":
            by_cell = np.ascontiguousarray(pooled.swapaxes(0, 1))
            normalize_rows(by_cell.reshape(len(by_cell), -1), pooling.cell_norm)
            pooled = np.ascontiguousarray(by_cell.swapaxes(0, 1))
        normalize_rows(pooled.reshape(1, -1), pooling.norm)
        signature = pooled.reshape(parts, -1)
        return chi2_map(signature) if pooling.feature_map == "chi2" else signature


class _PooledCodes:
    def __init__(self, encoder: Encoder, codebook: Codebook) -> None:
        self.pooling, self.signed = encoder.pooling, encoder.coding.signed
        self.cells = regions(self.pooling.pyramid).cells
        self.totals = self.pooling.start(len(self.cells), len(codebook))

    def add(self, query: Query, codes: Codes, by_region: IntArray) -> None:
        codes = self.pooling.unsigned(codes) if self.signed else codes
        self.pooling.add(self.totals, codes, by_region)

    def finish(self, by_region: IntArray) -> FloatArray:
        totals = self.pooling.start(cell_count(self.pooling.pyramid), self.totals.shape[-1])
        self.pooling.merge(totals, self.totals, self.cells)
        return self.pooling.finish(totals, self.cells[by_region[:, 0]])


class _PooledMoments:
    def __init__(self, coding: Aggregating, pooling: Pooling, codebook: Codebook) -> None:
        self.coding, self.codebook = coding, codebook
        self.cells = regions(pooling.pyramid).cells
        self.moments = Moments.zeros(len(self.cells), codebook.words, second=coding.second_moments)

    def add(self, query: Query, codes: Codes, by_region: IntArray) -> None:
        self.moments.add(codes, query.framed, self.codebook.framed, by_region)

    def finish(self, by_region: IntArray) -> FloatArray:
        return self.coding.aggregate(self.moments.merged(self.cells), self.codebook)[None]


def signatures(
    values: FloatArray,
    positions: FloatArray | None,
    codebook: Codebook,
    encoders: Sequence[Encoder],
) -> list[FloatArray]:
    """Encode one item with encoders that share a codebook, and so their distances and codes.

    `values` are transformed descriptors, and `positions` fractions of the item's extent.
    """
    positions = np.zeros((len(values), 2), np.float32) if positions is None else positions
    pyramids = {encoder.pooling.pyramid for encoder in encoders}
    by_region = {pyramid: regions(pyramid).region_of(positions) for pyramid in pyramids}
    pools: list[_PooledCodes | _PooledMoments] = [
        _PooledMoments(encoder.coding, encoder.pooling, codebook)
        if isinstance(encoder.coding, Aggregating)
        else _PooledCodes(encoder, codebook)
        for encoder in encoders
    ]
    for rows in runs(len(values)):
        query, coding = Query(codebook, values[rows]), None
        for encoder, pool in zip(encoders, pools, strict=True):
            if encoder.coding != coding:
                coding, codes = encoder.coding, encoder.coding.encode(query)
            pool.add(query, codes, by_region[encoder.pooling.pyramid][rows])
    return [
        encoder.normalized(pool.finish(by_region[encoder.pooling.pyramid]))
        for encoder, pool in zip(encoders, pools, strict=True)
    ]
