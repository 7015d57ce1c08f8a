"""Max, sum, average, presence and mix-order pooling."""

from abc import abstractmethod
from typing import ClassVar, Literal

import numpy as np
from numpy import float32
from pydantic import Field, PositiveInt

from softbow.codebooks.codes import Codes
from softbow.core.arrays import FloatArray, IntArray, ratio
from softbow.core.errors import InputError
from softbow.core.jit import jit
from softbow.core.vector_math import larger, smaller, use_widest_vectors
from softbow.pooling.base import Accumulator, Pooling
from softbow.pooling.pyramid import cell_count, regions


class Streaming(Pooling):
    """A pooling that keeps running totals: first for each region of an item, then for each cell."""

    replaceable_by_aggregation: ClassVar[bool] = True

    def accumulator(self, words: int) -> Accumulator:
        return _RunningTotals(self, words)

    def start(self, cells: int, words: int) -> FloatArray:
        """Make the totals of empty cells."""
        return np.zeros((cells, words), float32)

    @abstractmethod
    def add(self, totals: FloatArray, codes: Codes, cells: IntArray) -> None:
        """Count each code in each of its (n, levels) `cells`."""

    def merge(self, totals: FloatArray, by_region: FloatArray, cells: IntArray) -> None:
        """Count the totals of each region in each of its (regions, levels) `cells`."""
        self.add(totals, Codes.of(by_region), cells)

    def finish(self, totals: FloatArray, counts: IntArray) -> FloatArray:
        """Return (parts, cells, words), given how many descriptors each cell has."""
        return totals[None]


class _RunningTotals:
    def __init__(self, pooling: Streaming, words: int) -> None:
        self.pooling, self.regions = pooling, regions(pooling.pyramid)
        self.by_region = pooling.start(len(self.regions.cells), words)
        self.counts = np.zeros(cell_count(pooling.pyramid), int)

    def add(self, codes: Codes, positions: FloatArray) -> None:
        region = self.regions.region_of(positions)
        self.counts += np.bincount(self.regions.cells[region].ravel(), minlength=len(self.counts))
        self.pooling.add(self.by_region, codes, region)

    def finish(self) -> FloatArray:
        totals = self.pooling.start(len(self.counts), self.by_region.shape[-1])
        self.pooling.merge(totals, self.by_region, self.regions.cells)
        return self.pooling.finish(totals, self.counts)


class Max(Streaming):
    """The largest code of each word, or 0 if that is larger."""

    kind: Literal["max"] = "max"

    def add(self, totals: FloatArray, codes: Codes, cells: IntArray) -> None:
        _add_largest(*codes, cells, totals)

    def shares(self, codes: FloatArray, relevance: FloatArray) -> FloatArray:
        tied = codes == codes.max(axis=0)
        return tied @ (relevance[0] / tied.sum(axis=0))


class Sum(Streaming):
    """The sum of each word's codes."""

    kind: Literal["sum"] = "sum"

    def add(self, totals: FloatArray, codes: Codes, cells: IntArray) -> None:
        _add_up(*codes, cells, totals)

    def shares(self, codes: FloatArray, relevance: FloatArray) -> FloatArray:
        return codes @ ratio(relevance[0], codes.sum(axis=0, dtype=float))


class Average(Sum):
    """The mean of each word's codes over the descriptors of a cell."""

    kind: Literal["average"] = "average"  # type: ignore[assignment]

    def finish(self, totals: FloatArray, counts: IntArray) -> FloatArray:
        return (totals / np.maximum(counts, 1).astype(float32)[:, None])[None]


class Presence(Streaming):
    """The probability that a word is present (Liu eq. 7): 1 - prod(1 - code)."""

    kind: Literal["presence"] = "presence"

    needs_probabilities: ClassVar[bool] = True
    replaceable_by_aggregation: ClassVar[bool] = False

    def add(self, totals: FloatArray, codes: Codes, cells: IntArray) -> None:
        if codes.weights.min(initial=0) < 0 or codes.weights.max(initial=0) > 1.001:
            raise InputError("pooling.kind is presence, but the codes do not lie from 0 to 1.")
        with np.errstate(divide="ignore"):
            logarithms = np.log1p(-np.minimum(codes.weights, 1))
        _add_up(codes.starts, codes.words, logarithms, cells, totals)

    def merge(self, totals: FloatArray, by_region: FloatArray, cells: IntArray) -> None:
        _add_up(*Codes.of(by_region), cells, totals)

    def finish(self, totals: FloatArray, counts: IntArray) -> FloatArray:
        return np.abs(np.expm1(totals))[None]


class MixOrder(Streaming):
    """Mix-order max pooling (Liu section 3.4): each word's largest, second largest... code.

    All orders are normalized together, so that the rarer ones stay the smaller.
    """

    kind: Literal["mix_order"] = "mix_order"
    orders: PositiveInt = Field(9, description="Orders 1 to this. A missing code counts as 0.")

    replaceable_by_aggregation: ClassVar[bool] = False

    def part_names(self) -> list[str]:
        return [f"order{order + 1}" for order in range(self.orders)]

    def start(self, cells: int, words: int) -> FloatArray:
        return np.zeros((self.orders, cells, words), float32)

    def add(self, totals: FloatArray, codes: Codes, cells: IntArray) -> None:
        _add_in_order(*codes, cells, totals, 0)

    def merge(self, totals: FloatArray, by_region: FloatArray, cells: IntArray) -> None:
        # A region's second largest code cannot be a cell's largest, and so on.
        for order, largest in enumerate(by_region):
            _add_in_order(*Codes.of(largest), cells, totals, order)

    def finish(self, totals: FloatArray, counts: IntArray) -> FloatArray:
        return totals

    def shares(self, codes: FloatArray, relevance: FloatArray) -> FloatArray:
        winners = np.argsort(-codes, axis=0, kind="stable")[: self.orders]
        won = relevance[: len(winners)].ravel()
        return np.bincount(winners.ravel(), won, len(codes)).astype(float)


# Each kernel is compiled once for sparse codes and once for dense ones (words is None). The words
# are the inner loop, so that the dense form vectorizes.


@jit
def _add_largest(
    starts: IntArray, words: IntArray | None, weights: FloatArray, cells: IntArray, out: FloatArray
) -> None:
    use_widest_vectors()
    for row in range(len(cells)):
        first = np.uint64(starts[row])
        for level in range(cells.shape[1]):
            cell = np.uint64(cells[row, level])
            for j in range(np.uint64(starts[row + 1] - starts[row])):
                word = j if words is None else np.uint64(words[first + j])
                out[cell, word] = larger(out[cell, word], weights[first + j])


@jit
def _add_up(
    starts: IntArray, words: IntArray | None, weights: FloatArray, cells: IntArray, out: FloatArray
) -> None:
    use_widest_vectors()
    for row in range(len(cells)):
        first = np.uint64(starts[row])
        for level in range(cells.shape[1]):
            cell = np.uint64(cells[row, level])
            for j in range(np.uint64(starts[row + 1] - starts[row])):
                word = j if words is None else np.uint64(words[first + j])
                out[cell, word] += weights[first + j]


@jit
def _add_in_order(
    starts: IntArray,
    words: IntArray | None,
    weights: FloatArray,
    cells: IntArray,
    out: FloatArray,
    first_order: int,
) -> None:
    # Each order keeps the larger of what it has and what it is passed, and passes on the smaller.
    use_widest_vectors()
    passed = np.empty(out.shape[2], float32)
    for row in range(len(cells)):
        first, count = np.uint64(starts[row]), np.uint64(starts[row + 1] - starts[row])
        for level in range(cells.shape[1]):
            cell = np.uint64(cells[row, level])
            for j in range(count):
                passed[j] = weights[first + j]
            for order in range(np.uint64(first_order), np.uint64(len(out))):
                for j in range(count):
                    word = j if words is None else np.uint64(words[first + j])
                    kept, new = out[order, cell, word], passed[j]
                    out[order, cell, word], passed[j] = larger(kept, new), smaller(kept, new)
