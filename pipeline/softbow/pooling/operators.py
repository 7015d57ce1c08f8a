"""Pooling: from the codes in each cell to one value for each word."""

from abc import abstractmethod
from typing import ClassVar, Literal

import numpy as np
from numpy import float32
from pydantic import Field, PositiveFloat, PositiveInt

from softbow.codebooks.codes import Codes
from softbow.core.arrays import FloatArray, IntArray
from softbow.core.jit import jit
from softbow.core.section import Section
from softbow.core.vector_math import larger, smaller, use_widest_vectors
from softbow.pooling.normalization import Norm
from softbow.pooling.pyramid import Pyramid


class Pooling(Section):
    kind: str
    pyramid: Pyramid = Field(
        (1, 2, 4), description="The levels: 2 is 2x2 cells, and 3x1 is three rows."
    )
    signed: Literal["auto", "magnitude", "positive", "keep"] = Field(
        "auto",
        description="What is pooled of codes that may be negative. `auto` is `magnitude`, but "
        "refuses a kernel or feature map that is meant for histograms.",
    )
    power: PositiveFloat | Literal["auto"] = Field(
        "auto", description="Raise magnitudes to this. `auto` is 0.5 for Fisher vectors, else 1."
    )
    cell_norm: Norm = Field("none", description="Normalize each cell, after the power.")
    norm: Norm = Field("l2", description="Then normalize the whole signature.")
    feature_map: Literal["none", "chi2"] = Field(
        "none",
        description="`chi2` triples the signature so that its dot products approximate the "
        "additive chi-squared kernel. Use it with `norm: l1`.",
    )

    version: ClassVar[int] = 1
    needs_probabilities: ClassVar[bool] = False
    suits_moments: ClassVar[bool] = True
    """Whether a coding that aggregates by its own formula may stand in for this pooling."""

    def part_names(self) -> list[str]:
        """The parts of a signature, which MKL can weight separately."""
        return [""]

    def start(self, cells: int, words: int) -> FloatArray:
        return np.zeros((cells, words), float32)

    @abstractmethod
    def add(self, totals: FloatArray, codes: Codes, cells: IntArray) -> None:
        """Count each code in each of its (n, levels) `cells`."""

    def merge(self, totals: FloatArray, by_region: FloatArray, cells: IntArray) -> None:
        """Count the totals of `by_region` in each of their (by_region, levels) `cells`."""
        self.add(totals, Codes.of(by_region), cells)

    def finish(self, totals: FloatArray, cells: IntArray) -> FloatArray:
        """Return (parts, cells, words). `cells` are those of all the item's descriptors."""
        return totals[None]

    def unsigned(self, codes: Codes) -> Codes:
        if self.signed == "keep":
            return codes
        weights = np.maximum(codes.weights, 0) if self.signed == "positive" else abs(codes.weights)
        return codes._replace(weights=weights)


class Max(Pooling):
    """The largest code of each word, or 0 if that is larger."""

    kind: Literal["max"] = "max"

    def add(self, totals: FloatArray, codes: Codes, cells: IntArray) -> None:
        _add_largest(*codes, cells, totals)


class Sum(Pooling):
    """The sum of each word's codes."""

    kind: Literal["sum"] = "sum"

    def add(self, totals: FloatArray, codes: Codes, cells: IntArray) -> None:
        _add_up(*codes, cells, totals)


class Average(Sum):
    """The mean of each word's codes over the descriptors of a cell."""

    kind: Literal["average"] = "average"  # type: ignore[assignment]

    def finish(self, totals: FloatArray, cells: IntArray) -> FloatArray:
        counts = np.bincount(cells.ravel(), minlength=len(totals))
        return (totals / np.maximum(counts, 1).astype(float32)[:, None])[None]


class Presence(Pooling):
    """The probability that a word is present (Liu eq. 7): 1 - prod(1 - code)."""

    kind: Literal["presence"] = "presence"

    needs_probabilities: ClassVar[bool] = True
    suits_moments: ClassVar[bool] = False

    def add(self, totals: FloatArray, codes: Codes, cells: IntArray) -> None:
        with np.errstate(divide="ignore"):
            logarithms = np.log1p(-np.minimum(codes.weights, 1))
        _add_up(codes.starts, codes.words, logarithms, cells, totals)

    def merge(self, totals: FloatArray, by_region: FloatArray, cells: IntArray) -> None:
        _add_up(*Codes.of(by_region), cells, totals)

    def finish(self, totals: FloatArray, cells: IntArray) -> FloatArray:
        return np.abs(np.expm1(totals))[None]


class MixOrder(Pooling):
    """Mix-order max pooling (Liu section 3.4): each word's largest, second largest... code.

    All orders are normalized together, so that the rarer ones stay the smaller.
    """

    kind: Literal["mix_order"] = "mix_order"
    orders: PositiveInt = Field(9, description="Orders 1 to this. A missing code counts as 0.")

    suits_moments: ClassVar[bool] = False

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

    def finish(self, totals: FloatArray, cells: IntArray) -> FloatArray:
        return totals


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
