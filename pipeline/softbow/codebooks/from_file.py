"""Words that were learned elsewhere."""

import os
from pathlib import Path
from typing import ClassVar, Literal

import numpy as np
from pydantic import Field

from softbow.codebooks.base import CodebookSource
from softbow.core.errors import InputError, reason
from softbow.core.learning import State


class WordsFromFile(CodebookSource):
    """Words from a `.npy` file of shape (words, dimensions), or from a model."""

    paths: ClassVar[tuple[str, ...]] = ("path",)

    kind: Literal["file"] = "file"
    path: str = Field(description="The `.npy` file or the model's folder.")
    channel: str | None = Field(None, description="Which channel of a model that has several.")

    def source_model(self) -> tuple[Path, str | None] | None:
        return (Path(self.path), self.channel) if os.path.isdir(self.path) else None

    def given(self) -> State:
        try:
            words = np.load(Path(self.path), allow_pickle=False)
        except (OSError, ValueError, EOFError) as error:
            raise InputError(f"codebook.path: cannot read {self.path}: {reason(error)}") from error
        if not isinstance(words, np.ndarray) or words.ndim != 2 or words.size == 0:
            raise InputError(f"codebook.path: {self.path} must hold one (words, dimensions) array.")
        if words.dtype.kind not in "fiu" or not np.isfinite(words.astype(np.float32)).all():
            raise InputError(
                f"codebook.path: {self.path} holds values that are not finite numbers."
            )
        return {"words": words.astype(np.float32)}
