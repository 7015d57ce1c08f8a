"""The base class of poolings."""

from typing import ClassVar, Literal, Protocol

import numpy as np
from pydantic import Field, PositiveFloat

from softbow.codebooks.codes import Codes
from softbow.core import plugins
from softbow.core.arrays import FloatArray
from softbow.core.section import Section
from softbow.pooling.normalization import Norm, chi2_map, normalize_rows, raise_to
from softbow.pooling.pyramid import Pyramid, cell_count, regions


class Accumulator(Protocol):
    """Pools the codes of one item, which arrive some descriptors at a time."""

    def add(self, codes: Codes, positions: FloatArray) -> None:
        """Take the codes of descriptors at (n, 2) positions, as fractions of the item's extent."""

    def finish(self) -> FloatArray:
        """Return the pooled values, (parts, cells, values)."""


class Pooling(Section):
    """A way to reduce the codes in each cell of a spatial pyramid to one value for each word.

    A plug-in defines `pool`, and inherits the keys for the pyramid and for normalization. The
    built-in kinds define `accumulator`, and never hold all of an item's codes.

    Attributes
    ----------
    needs_probabilities : bool
        Whether codes must lie between 0 and 1.
    replaceable_by_aggregation : bool
        Whether a coding with its own formula, such as VLAD, may be used in place of this pooling.
    """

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

    needs_probabilities: ClassVar[bool] = False
    replaceable_by_aggregation: ClassVar[bool] = False
    largest_errors: ClassVar[int] = 0
    """If not 0, a signature ends with the mean of so many of the largest reconstruction errors."""

    def pool(self, codes: FloatArray) -> FloatArray:
        """Pool the codes of one cell. An empty cell gets zeros without a call.

        Parameters
        ----------
        codes : float32 array of shape (n, k)
            The codes of the descriptors in the cell.

        Returns
        -------
        array of shape (k,)
            One value for each word.
        """
        raise NotImplementedError("define pool(self, codes)")

    def accumulator(self, words: int) -> Accumulator:
        """Start pooling an item whose codes have this many values."""
        return _AllCodes(self, words)

    def shares(self, codes: FloatArray, relevance: FloatArray) -> FloatArray:
        """Divide the (parts, k) relevance of a cell's values among its (n, k) codes, giving (n,).

        By default a word's relevance goes to the descriptors in proportion to their codes.
        """
        sizes = np.abs(codes) + np.float32(1e-20)
        return sizes @ (relevance.sum(axis=0) / sizes.sum(axis=0, dtype=float))

    def part_names(self) -> list[str]:
        """Name the parts of a signature, which MKL can weight separately."""
        return [""]

    def unsigned(self, codes: Codes) -> Codes:
        """Apply the key `signed` to codes that may be negative."""
        if self.signed == "keep":
            return codes
        weights = np.maximum(codes.weights, 0) if self.signed == "positive" else abs(codes.weights)
        return codes._replace(weights=weights)

    def normalized(self, pooled: FloatArray, default_power: float) -> FloatArray:
        """Turn pooled (parts, cells, values) into a signature, (parts, width)."""
        pooled = raise_to(pooled, default_power if self.power == "auto" else self.power)
        if self.cell_norm != "none":
            by_cell = np.ascontiguousarray(pooled.swapaxes(0, 1))
            normalize_rows(by_cell.reshape(len(by_cell), -1), self.cell_norm)
            pooled = np.ascontiguousarray(by_cell.swapaxes(0, 1))
        normalize_rows(pooled.reshape(1, -1), self.norm)
        signature = pooled.reshape(len(pooled), -1)
        return chi2_map(signature) if self.feature_map == "chi2" else signature


class _AllCodes:
    """Keeps an item's codes as a dense matrix, for a plug-in's `pool`."""

    def __init__(self, pooling: Pooling, words: int) -> None:
        self.pooling, self.words = pooling, words
        self.codes = [np.empty((0, words), np.float32)]
        self.positions = [np.empty((0, 2), np.float32)]

    def add(self, codes: Codes, positions: FloatArray) -> None:
        self.codes.append(codes.dense(self.words))
        self.positions.append(positions)

    def finish(self) -> FloatArray:
        codes, layout = np.vstack(self.codes), regions(self.pooling.pyramid)
        cells = layout.cells[layout.region_of(np.vstack(self.positions))[:, 0]]
        pooled = np.zeros((1, cell_count(self.pooling.pyramid), self.words), np.float32)
        with plugins.calling(self.pooling):
            for cell in np.unique(cells):
                values = self.pooling.pool(codes[(cells == cell).any(axis=1)])
                pooled[0, cell] = plugins.checked(values, "pooled values", (self.words,))
        return pooled
