"""The base classes of codebooks."""

from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar, Literal, Self

import numpy as np
from pydantic import Field, PositiveInt, model_validator

from softbow.core.arrays import FloatArray
from softbow.core.learning import State
from softbow.core.section import Section, refuse

SAMPLE_PER_WORD = 256
SAMPLE_RANGE = (100_000, 400_000)


class CodebookSource(Section):
    """Where a channel's words come from: the `codebook` section of a config."""

    kind: str
    fit_on: Literal["train", "all", "auto"] = Field(
        "train",
        description="Learn transform, words and sigma from each split's training items "
        "and the unlabelled ones outside a test part, or once from the descriptors of all items. "
        "`auto` takes a vocabulary that ships with softbow, below 1,000 items, if one has these "
        "settings. Otherwise it is `all` on more items or mostly unlabelled ones, or else `train`.",
    )

    has_words: ClassVar[bool] = True
    has_axes: ClassVar[bool] = False
    """Whether `given` includes the transform's principal axes."""

    def learner(self) -> "CodebookLearner | None":
        """Return the method that learns the words, or None if nothing is to be learned."""
        return None

    def source_model(self) -> tuple[Path, str | None] | None:
        """Return the folder and the channel of the model whose vocabulary this is, if any."""
        return None

    def given(self) -> State:
        """Return the state of a codebook that is neither learned nor taken from a model."""
        return {}

    def covariance_form(self) -> str | None:
        """Return the form of the variances that are learned with the words, if any are."""
        return None


class NoCodebook(CodebookSource):
    """No words and no coding: the descriptors themselves are pooled."""

    kind: Literal["none"] = "none"

    has_words: ClassVar[bool] = False


class CodebookLearner(CodebookSource):
    """Words that are learned from a sample of descriptors, by the steps of `core.learning`.

    With no steps, they are descriptors drawn at random.
    """

    size: PositiveInt = Field(1000, description="The number of words.")
    sample: PositiveInt | Literal["auto"] = Field(
        "auto",
        description="The most descriptors to learn from. "
        "`auto` is 256 a word, from 100,000 to 400,000, and at least 16 a word.",
    )
    shrink: bool = Field(
        False,
        description="With fewer than 40 descriptors a word, learn fewer words and say so.",
    )

    @model_validator(mode="after")
    def _check_sample(self) -> Self:
        if self.sample_count() < self.size:
            raise refuse("sample", f"{self.sample} descriptors cannot give {self.size} words")
        return self

    def learner(self) -> Self:
        return self

    def sample_count(self) -> int:
        """Return the most descriptors to learn from."""
        if self.sample != "auto":
            return self.sample
        return max(int(np.clip(SAMPLE_PER_WORD * self.size, *SAMPLE_RANGE)), 16 * self.size)

    def step_count(self) -> int:
        return 0

    def start_count(self) -> int:
        return self.size

    def start(self, values: FloatArray, rng: np.random.Generator) -> State:
        return {"words": values[rng.choice(len(values), self.size, replace=False)]}

    def statistics(self, state: State, shard: FloatArray, step: int) -> State:
        return {}

    def update(self, state: State, statistics: Sequence[State], step: int) -> State:
        return state


class RandomWords(CodebookLearner):
    """Descriptors drawn at random: Koniusz and Mikolajczyk's RDSS."""

    kind: Literal["random"] = "random"
