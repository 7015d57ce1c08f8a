"""Hard, soft, localized soft and mixture assignment."""

import math
from typing import Any, ClassVar, Literal, Self

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat, model_validator

from softbow.codebooks.codebook import Query
from softbow.codebooks.codes import Codes
from softbow.coding.base import Coding, Neighbors, Searching
from softbow.core.section import refuse
from softbow.core.vector_math import softmax


def soft_codes(
    query: Query, neighbors: Neighbors, sigma: float, *, exact: bool = False, thorough: bool = False
) -> Codes:
    """Weights in proportion to exp(-|x - word|^2 / (2 sigma^2)) over the nearest words.

    Liu et al., eq. 6; over all words it is their eq. 2 and Koniusz and Mikolajczyk's eq. 4.
    """
    beta = np.float32(0.5 * min(query.codebook.scale / max(sigma, 1e-300), 1e15) ** 2)
    if neighbors == "all":
        return Codes.of(softmax(query.closeness, beta))
    words, distances = query.nearest(neighbors, exact=exact, thorough=thorough)
    return Codes.of(softmax(-distances, beta), words)


def sigma_of(beta: float) -> float:
    return math.sqrt(0.5 / beta) if beta else math.inf


class Hard(Searching):
    """All weight on the nearest word (Liu eq. 1)."""

    kind: Literal["hard"] = "hard"

    def encode(self, query: Query) -> Codes:
        words, distances = query.nearest(1, exact=self.exact)
        return Codes.of(np.ones_like(distances), words)


class Smoothed(Searching):
    """A coding with Gaussian weights."""

    neighbors: Neighbors = Field(5, description="How many of the nearest words get weight.")
    sigma: PositiveFloat | Literal["auto", "codebook"] | None = Field(
        None,
        description="The Gaussians' deviation. `auto`, the default without `beta`, minimizes the "
        "reconstruction error (Koniusz eq. 6). `codebook` takes that of a shared-sigma mixture.",
    )
    beta: NonNegativeFloat | None = Field(
        None, description="1 / (2 sigma^2), in place of `sigma`. 0 gives equal weights."
    )
    sigma_scale: PositiveFloat = Field(1.0, description="Multiplies sigma, however it is given.")

    thorough: ClassVar[bool] = False
    """Whether near ties get a closer look. One residual at the wrong word turns two whole sums."""

    @model_validator(mode="after")
    def _check_smoothing(self) -> Self:
        if self.sigma is not None and self.beta is not None:
            raise refuse("beta", "both sigma and beta are given. They say the same, so keep one.")
        if self.sigma is None and self.beta is None:
            object.__setattr__(self, "sigma", "auto")
        return self

    def covariances(self) -> tuple[str, ...]:
        return ("shared",) if self.sigma == "codebook" else ()

    def unused_keys(self) -> dict[str, str]:
        keys = ["beta", "sigma_scale"] + ["sigma"] * (self.sigma != "auto")
        return dict.fromkeys(keys, "neighbors: 1") if self.neighbors == 1 else {}

    def sigma_neighbors(self) -> Neighbors | None:
        return None if self.neighbors == 1 else self.neighbors

    def resolved(self, *, best_sigma: float | None, codebook_sigma: float | None) -> Self:
        if self.sigma == "codebook":
            return self.model_copy(update={"sigma": codebook_sigma})
        return self.model_copy(update={"sigma": best_sigma}) if self.sigma == "auto" else self

    def sigma_in_use(self) -> float | None:
        if self.neighbors == 1:
            return None
        sigma = self.sigma if self.beta is None else sigma_of(self.beta)
        assert isinstance(sigma, float), "the coding is not resolved"
        return sigma * self.sigma_scale

    def encode(self, query: Query) -> Codes:
        sigma = self.sigma_in_use() or 0.0
        return soft_codes(query, self.neighbors, sigma, exact=self.exact, thorough=self.thorough)


class Soft(Smoothed):
    """Soft assignment: localized (Liu eq. 6), or with `neighbors: all` Koniusz eq. 4."""

    kind: Literal["soft"] = "soft"


class MixtureMembership(Coding):
    """Membership probabilities under the codebook's mixture (Koniusz eq. 2)."""

    kind: Literal["gmm"] = "gmm"
    sigma_floor: NonNegativeFloat | Literal["auto"] = Field(
        "auto",
        description="Smaller deviations are raised to this. 0 leaves the mixture as learned; "
        "`auto` is the best sigma of soft assignment over all words.",
    )
    sigma_scale: PositiveFloat = Field(1.0, description="Multiplies the floor.")

    default_codebook: ClassVar[dict[str, Any]] = {"kind": "gmm", "covariance": "spherical"}

    def covariances(self) -> tuple[str, ...]:
        return ("spherical", "diagonal", "shared")

    def sigma_neighbors(self) -> Neighbors | None:
        return "all" if self.sigma_floor == "auto" else None

    def resolved(self, *, best_sigma: float | None, codebook_sigma: float | None) -> Self:
        automatic = self.sigma_floor == "auto"
        return self.model_copy(update={"sigma_floor": best_sigma}) if automatic else self

    def sigma_in_use(self) -> float:
        return float(self.sigma_floor) * self.sigma_scale

    def encode(self, query: Query) -> Codes:
        scores = query.codebook.mixture(self.sigma_in_use()).log_joint(query.framed)
        return Codes.of(softmax(scores, np.float32(1)))
