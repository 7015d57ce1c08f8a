"""What every coding provides."""

from abc import abstractmethod
from typing import Any, ClassVar, Literal, Self

from pydantic import Field, PositiveInt

from softbow.codebooks.codebook import Codebook, Query
from softbow.codebooks.codes import Codes, Moments
from softbow.core.arrays import FloatArray
from softbow.core.section import Section

Neighbors = PositiveInt | Literal["all"]


class Coding(Section):
    """Gives each descriptor weights over the words."""

    kind: str

    version: ClassVar[int] = 1
    signed: ClassVar[bool] = False
    """Whether values may be negative. If not, they lie in [0, 1]."""
    power: ClassVar[float] = 1.0
    """What `pooling.power: auto` means."""
    default_codebook: ClassVar[dict[str, Any]] = {"kind": "kmeans"}

    @abstractmethod
    def encode(self, query: Query) -> Codes: ...

    def covariances(self) -> tuple[str, ...]:
        """The forms of mixture that the codebook may be, if it has to be one."""
        return ()

    def smoothing(self) -> Neighbors | None:
        """The neighbors of the soft assignment whose sigma curve bears on this coding."""
        return None

    def resolved(self, *, best_sigma: float | None, codebook_sigma: float | None) -> Self:
        """A copy with numbers in place of whatever is taken from the data."""
        return self

    def sigma_in_use(self) -> float | None:
        """Of a resolved coding."""
        return None


class Searching(Coding):
    """A coding that looks up nearest words."""

    exact: bool = Field(False, description="Never search with 8-bit arithmetic.")


class Aggregating(Coding):
    """A coding whose signature comes from the moments of each word's descriptors in a cell."""

    signed: ClassVar[bool] = True
    second_moments: ClassVar[bool] = False

    @abstractmethod
    def width(self, dimensions: int) -> int:
        """The number of values for one word and cell."""

    @abstractmethod
    def aggregate(self, moments: Moments, codebook: Codebook) -> FloatArray:
        """Turn moments, taken in the codebook's frame, into (cells, values)."""
