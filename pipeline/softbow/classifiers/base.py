"""What every classifier provides."""

from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np
from pydantic import Field

from softbow.core.arrays import BoolArray, FloatArray, IntArray
from softbow.core.section import Section


class Classifier(Section):
    kind: str

    version: ClassVar[int] = 1


class NoClassifier(Classifier):
    """Stop at the signatures. Labels are not needed."""

    kind: Literal["none"] = "none"


class Supervised(Classifier):
    class_weight: Literal["none", "balanced"] = Field(
        "none", description="`balanced` weights items so that every class counts the same."
    )

    def item_weights(self, truth: BoolArray) -> FloatArray:
        """Weights that average 1. An item with several labels takes that of the rarest."""
        if self.class_weight == "none":
            return np.ones(len(truth))
        weights = (truth / np.maximum(truth.sum(axis=0), 1)).max(axis=1)
        weights[weights == 0] = 1 / max(int(np.sum(weights == 0)), 1)
        return weights / weights.mean()


@dataclass(frozen=True)
class Labels:
    """What a classifier may know: the truth of the training items, then the validation items."""

    truth: BoolArray
    folds: IntArray
    """The inner fold of each training item."""
    multilabel: bool

    @property
    def training(self) -> BoolArray:
        return self.truth[: len(self.folds)]

    def inner_folds(self) -> list[tuple[IntArray, IntArray]]:
        """Rows to fit and rows to score while tuning: the validation items, or else each fold."""
        rows = np.arange(len(self.truth))
        if len(rows) > len(self.folds):
            return [(rows[: len(self.folds)], rows[len(self.folds) :])]
        folds = np.unique(self.folds)
        return [(rows[self.folds != k], rows[self.folds == k]) for k in folds if len(folds) > 1]


def decade(value: float) -> float:
    """The nearest power of ten. Tuning grids are placed by it, to suit signatures of any scale."""
    return float(10 ** np.round(np.log10(value))) if value > 1e-30 else 1.0
