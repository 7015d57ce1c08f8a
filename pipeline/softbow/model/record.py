"""What a model remembers of its training, besides what it decides with."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from softbow.core.arrays import Array


@dataclass(frozen=True)
class TrainingRecord:
    """All of it is optional, since the models of release 0.1.0 have none."""

    versions: dict[str, str] = field(default_factory=dict)
    score: dict[str, Any] | None = None
    """`metric`, `value`, `low`, `high`, `chance` and `method`."""
    weights: list[tuple[int, int, float]] = field(default_factory=list)
    """The first column, the end and the weight of each kernel's part of the signature."""
    longest_side: int | None = None
    """In pixels, among the training images that were probed."""
    bands: list[int] = field(default_factory=list)
    """The numbers of bands that the files of those images had."""
    examples: list[dict[str, Any]] = field(default_factory=list)
    """Some of the training items, each with the fields of an `Item`."""
    digests: Array = field(default_factory=lambda: np.empty(0, np.uint64))
    """The `short_digests` of all training items."""


def short_digests(digests: list[str | None]) -> Array:
    """Keep 64 bits of the digest of each item's content."""
    return np.array([int((digest or "0")[:16], 16) for digest in digests], np.uint64)
