"""The base classes of codings."""

from abc import abstractmethod
from typing import Any, ClassVar, Literal, Self

from pydantic import Field, PositiveInt

from softbow.codebooks.codebook import Codebook, Query
from softbow.codebooks.codes import Codes, Moments
from softbow.core import plugins
from softbow.core.arrays import FloatArray
from softbow.core.errors import RunError
from softbow.core.section import Section

Neighbors = PositiveInt | Literal["all"]


class Coding(Section):
    """A way to give each descriptor a weight for each word.

    A plug-in defines `codes`. The built-in kinds define `encode`, which can return sparse codes
    and shares its search for the nearest words with the other arms of a sweep.

    Attributes
    ----------
    signed : bool
        Whether codes may be negative. If so, `pooling.signed` says what is pooled of them.
    default_power : float
        What `pooling.power: auto` means.
    default_codebook : dict
        The keys of the codebook, if the config names no kind for it.
    aggregates : bool
        Whether the coding has its own formula in place of pooling. See `Aggregating`.
    """

    kind: str

    signed: ClassVar[bool] = False
    default_power: ClassVar[float] = 1.0
    default_codebook: ClassVar[dict[str, Any]] = {"kind": "kmeans"}
    aggregates: ClassVar[bool] = False

    def codes(self, values: FloatArray, words: FloatArray) -> FloatArray:
        """Compute the codes of some descriptors.

        Parameters
        ----------
        values : float32 array of shape (n, d)
            Transformed descriptors. They need not be of one image, so code each row by itself.
        words : float32 array of shape (k, d)
            The codebook.

        Returns
        -------
        array of shape (n, k)
            The weight of each word for each descriptor.
        """
        raise NotImplementedError("define codes(self, values, words)")

    def encode(self, query: Query) -> Codes:
        """Compute the codes of a query's descriptors."""
        with plugins.calling(self):
            codes = self.codes(query.values.copy(), query.codebook.words.copy())
            codes = plugins.checked(codes, "codes", (len(query), len(query.codebook)))
            if not self.signed and (codes < 0).any():
                raise RunError("its codes are negative. If that is meant, add: signed = True")
        return Codes.of(codes)

    def values_per_word(self, dimensions: int) -> int:
        """Return how many values a cell has for each word, for descriptors of this length."""
        return 1

    def covariances(self) -> tuple[str, ...]:
        """List the forms of Gaussian mixture that will do, if the codebook has to be one."""
        return ()

    def sigma_neighbors(self) -> Neighbors | None:
        """Return the neighbors at which to trace the sigma curve, or None if it has no use."""
        return None

    def resolved(self, *, best_sigma: float | None, codebook_sigma: float | None) -> Self:
        """Return a copy in which `sigma: auto` and the like are replaced by these numbers."""
        return self

    def sigma_in_use(self) -> float | None:
        """Return the sigma of a coding that has been `resolved`, or None if it has none."""
        return None


class Searching(Coding):
    """A coding that looks up each descriptor's nearest words."""

    exact: bool = Field(False, description="Never search with 8-bit arithmetic.")


class Aggregating(Coding):
    """A coding whose signature comes from the moments of each word's descriptors in a cell."""

    signed: ClassVar[bool] = True
    aggregates: ClassVar[bool] = True
    second_moments: ClassVar[bool] = False

    @abstractmethod
    def aggregate(self, moments: Moments, codebook: Codebook) -> FloatArray:
        """Turn moments, taken in the codebook's frame, into (cells, values)."""

    @abstractmethod
    def slopes(self, relevance: FloatArray, moments: Moments, codebook: Codebook) -> Moments:
        """Turn the relevance of (cells, values) into that of one unit of each of the moments."""
