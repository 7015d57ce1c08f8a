"""What happens to descriptors between the store and the codebook."""

from collections.abc import Sequence
from typing import ClassVar, Self

import numpy as np
from numpy import float32
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from softbow.core.arrays import Array, FloatArray
from softbow.core.jit import jit
from softbow.core.learning import State, summed
from softbow.core.section import Section, refuse
from softbow.core.vector_math import use_widest_vectors


class Transform(Section):
    """Changes to each descriptor, applied in the order of these keys."""

    root: bool = Field(False, description="RootSIFT: square roots, with the norm kept.")
    pca: PositiveInt | None = Field(None, description="Keep this many principal components.")
    whiten: bool = Field(False, description="Give each component the same variance.")
    xy: NonNegativeFloat = Field(
        0.0,
        description="Spatial Coordinate Coding: append x and y, from -0.5 to 0.5, times this.",
    )
    scale: PositiveFloat = Field(
        1.0, description="Multiply by this. Sigma, beta and lambda are in the resulting units."
    )

    version: ClassVar[int] = 1
    """Covers `Projection` too."""

    @model_validator(mode="after")
    def _check_scale(self) -> Self:
        if not 1e-30 <= self.scale <= 1e30:
            raise refuse("scale", "descriptors are float32, so keep it between 1e-30 and 1e30")
        return self

    def projection(self) -> "Projection | None":
        """The part that has to be learned, if there is one."""
        return Projection(size=self.pca, whiten=self.whiten) if self.pca or self.whiten else None

    def dimensions(self, given: int) -> int:
        return (self.pca or given) + (2 if self.xy else 0)

    def apply(
        self, values: Array, unit: float, positions: FloatArray | None, projection: State | None
    ) -> FloatArray:
        """Turn stored values, and positions as fractions of the extent, into float32 rows."""
        values = np.require(values, np.uint8 if values.dtype == np.uint8 else float32, ["C", "W"])
        mean = projection["mean"] if projection else np.zeros(values.shape[1])
        out = _centered(values, float32(unit), self.root, np.array(mean, float32))
        if projection is not None:
            out = out @ projection["axes"]
        if self.xy and positions is not None:
            out = np.concatenate([out, float32(self.xy) * (positions - float32(0.5))], axis=1)
        if self.scale != 1:
            out *= float32(self.scale)
        return out


@jit
def _centered(values: Array, unit: float32, root: bool, mean: FloatArray) -> FloatArray:
    """Scale each row by `unit`, take its roots if wanted, and subtract `mean`, in one pass."""
    use_widest_vectors()
    out = np.empty(values.shape, float32)
    for row in range(len(values)):
        mass = energy = float32(0)
        for i in range(len(mean)):
            out[row, i] = value = float32(values[row, i]) * unit
            mass += abs(value)
            energy += value * value
        if root:  # sqrt(x / |x|_1) has norm 1. Multiplying by |x|_2 keeps faint patches faint.
            gain = energy / mass if mass > 0 else float32(0)
            for i in range(len(mean)):
                out[row, i] = np.copysign(np.sqrt(abs(out[row, i]) * gain), out[row, i])
        for i in range(len(mean)):
            out[row, i] -= mean[i]
    return out


class Projection(Section):
    """Learns principal axes in one step, from each shard's first and second moments."""

    size: int | None
    whiten: bool

    def step_count(self) -> int:
        return 1

    def start_count(self) -> int:
        return 1024

    def start(self, values: FloatArray, rng: np.random.Generator) -> State:
        return {"mean": values.mean(axis=0, dtype=np.float64)}

    def statistics(self, state: State, shard: FloatArray, step: int) -> State:
        centered = shard - state["mean"]
        return {
            "count": np.array(len(shard)),
            "sum": centered.sum(axis=0),
            "products": centered.T @ centered,
        }

    def update(self, state: State, statistics: Sequence[State], step: int) -> State:
        count = summed(statistics, "count")
        shift = summed(statistics, "sum") / count
        covariance = summed(statistics, "products") / count - np.outer(shift, shift)
        variances, axes = np.linalg.eigh(covariance)
        variances, axes = variances[::-1][: self.size], axes[:, ::-1][:, : self.size]
        axes = axes * np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(len(variances))])
        if self.whiten and variances[0] > 0:
            # The floor keeps a constant dimension from being blown up into noise.
            axes /= np.sqrt(np.maximum(variances, 1e-6 * variances[0]))
        return {
            "mean": (state["mean"] + shift).astype(float32),
            "axes": np.ascontiguousarray(axes, float32),
        }
