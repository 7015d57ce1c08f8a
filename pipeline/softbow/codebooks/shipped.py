"""The vocabularies that come with softbow. scripts/learn_vocabularies.py makes them."""

from functools import cache
from pathlib import Path
from typing import ClassVar, Literal

import numpy as np

from softbow.codebooks.base import CodebookSource
from softbow.core.learning import State

FILE = Path(__file__).with_name("vocabularies.npz")
"""Its arrays are named <key>-<array>. They were learned from photos of the SUN database."""


class ShippedWords(CodebookSource):
    """Principal axes and words that were learned from general photos. `fit_on: auto` picks them."""

    kind: Literal["shipped"] = "shipped"
    fit_on: Literal["shipped"] = "shipped"  # type: ignore[assignment]
    key: str

    has_axes: ClassVar[bool] = True

    def given(self) -> State:
        return shipped_vocabularies()[self.key]

    def brief(self, *without: str) -> str:
        return "shipped words"


@cache
def shipped_vocabularies() -> dict[str, State]:
    """Map a hash of each vocabulary's descriptor, transform and codebook to its arrays."""
    states: dict[str, State] = {}
    with np.load(FILE) as arrays:
        for name, array in arrays.items():
            key, _, part = name.partition("-")
            states.setdefault(key, {})[part] = array
    return states
