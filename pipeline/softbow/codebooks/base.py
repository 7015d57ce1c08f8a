"""What every way of making a codebook provides."""

from collections.abc import Sequence
from typing import ClassVar, Literal, Self

import numpy as np
from pydantic import Field, PositiveInt, model_validator

from softbow.core.arrays import FloatArray
from softbow.core.learning import State
from softbow.core.section import Section, refuse

SAMPLE_PER_WORD = 256
SAMPLE_RANGE = (100_000, 400_000)


class CodebookSource(Section):
    kind: str
    fit_on: Literal["train", "all", "auto"] = Field(
        "train",
        description="Learn transform, words and sigma from each split's training items, "
        "or once from the unlabelled descriptors of all items. "
        "`auto` is `all` from 1,000 items up.",
    )

    version: ClassVar[int] = 1

    def covariance_form(self) -> str | None:
        """The form of the variances that come with the words, if any do."""
        return None

    def given(self) -> State | None:
        """The codebook, if there is nothing to learn."""
        return None

    def sample_count(self) -> int:
        return SAMPLE_RANGE[0]


class CodebookLearner(CodebookSource):
    """Words learned from a sample, by the steps of `softbow.core.learning`."""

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

    def sample_count(self) -> int:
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
