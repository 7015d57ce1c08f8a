"""The classifier of a model that has seen one class only, and the pooling that it needs.

No config names them: `train` puts them in place of the config's when the data has one class.
"""

from typing import ClassVar, Literal

import numpy as np

from softbow.classifiers.base import Classifier, Cost, Parameters, ProblemSize, Trained
from softbow.classifiers.data import TrainingData
from softbow.core.arrays import FloatArray
from softbow.pooling.operators import Max


class MaxAndError(Max):
    """Max pooling, and then one more value: the mean of the largest reconstruction errors."""

    kind: Literal["max_and_error"] = "max_and_error"  # type: ignore[assignment]

    largest_errors: ClassVar[int] = 5


class OneClass(Classifier):
    """Decides between the class and all else by the geometric mean of the channels' errors.

    The second decision value is the logarithm of that mean over a threshold, and the first its
    negative. The threshold comes later, from fits whose words have not seen the items.
    """

    kind: Literal["one_class"] = "one_class"

    is_one_class: ClassVar[bool] = True

    def cost(self, size: ProblemSize) -> Cost:
        return Cost(4 * size.items * size.dimensions)

    def train(self, data: TrainingData) -> Trained:
        columns = np.array([base.columns.stop - 1 for base in data.kernels])
        parameters = {"columns": columns, "offsets": np.zeros(2, np.float32)}
        decisions = self.decisions(parameters, data.signatures(data.split.test), 2)
        fitted = {f"fitted-{name}": array for name, array in parameters.items()}
        return Trained({"decisions": decisions, **fitted}, {"values": {}})

    def decisions(self, parameters: Parameters, signatures: FloatArray, classes: int) -> FloatArray:
        logs = np.log(np.maximum(signatures[:, parameters["columns"]], np.float32(1e-12)))
        return (
            logs.mean(axis=1, keepdims=True) * np.array([-1, 1], np.float32) + parameters["offsets"]
        )


def novelty_of(decisions: FloatArray) -> FloatArray:
    """Turn (items, 2) decision values into the errors over their threshold, (items,)."""
    return np.exp(decisions[:, 1])


def at_least_as_novel(decisions: FloatArray, novelty: FloatArray) -> FloatArray:
    """Raise (items, 2) decision values to another (items,) measure of novelty, where it is above 1.

    Words reconstruct noise or an empty picture well, so the errors alone would call it normal.
    """
    logs = np.where(novelty > 1, np.log(novelty.clip(1)), np.float32("-inf"))
    return np.maximum(decisions[:, 1], logs)[:, None] * np.array([-1, 1], np.float32)
