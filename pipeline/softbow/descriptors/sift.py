"""Grey and Opponent SIFT, on a grid of one or several scales or at interest points."""

from collections.abc import Iterator
from functools import lru_cache
from typing import ClassVar, Literal, Self

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveInt, model_validator

from softbow.core.arrays import FloatArray
from softbow.core.items import DescriptorSet
from softbow.core.section import refuse
from softbow.descriptors import grid_sift
from softbow.descriptors.base import Descriptor

LUMA = np.array([0.299, 0.587, 0.114], np.float32)
OPPONENT = (np.array([[1, -1, 0], [1, 1, -2], [1, 1, 1]]) / np.sqrt([[2], [6], [3]])).astype("f4")
BLUR_PER_PATCH = 1 / 24

Sizes = PositiveInt | tuple[PositiveInt, ...]


def grey(image: FloatArray) -> FloatArray:
    if image.ndim == 2:
        return image
    return image @ LUMA if image.shape[2] == 3 else image.mean(axis=2)


def _each(sizes: Sizes) -> tuple[int, ...]:
    return sizes if isinstance(sizes, tuple) else (sizes,)


class Grid(Descriptor):
    """A descriptor of square patches on a regular grid."""

    patch: Sizes = Field(16, description="The side of a patch in pixels, or one for each scale.")
    step: Sizes = Field(8, description="The distance between patches, or one for each scale.")

    dtype: ClassVar[type] = np.uint8

    @model_validator(mode="after")
    def _check_scales(self) -> Self:
        patches, steps = _each(self.patch), _each(self.step)
        if len(patches) == 0 or min(patches) < 4:
            raise refuse("patch", "a patch has 4x4 cells, so its side is at least 4 pixels")
        if len(steps) not in (1, len(patches)):
            raise refuse("step", f"give one step, or one for each of the {len(patches)} patches")
        return self

    def scales(self) -> list[tuple[int, int]]:
        """The patch and step of each scale."""
        patches, steps = _each(self.patch), _each(self.step)
        return list(zip(patches, steps * (len(patches) // len(steps)), strict=True))

    def expected_count(self, width: int, height: int) -> int:
        return sum(
            max((width - patch) // step + 1, 0) * max((height - patch) // step + 1, 0)
            for patch, step in self.scales()
        )

    def frames(self, width: int, height: int) -> FloatArray:
        """The center and side of each patch: scale by scale, then row by row."""
        return np.concatenate([_frames(width, height, *scale) for scale in self.scales()])


@lru_cache(maxsize=16)
def _frames(width: int, height: int, patch: int, step: int) -> FloatArray:
    xs, ys = (grid_sift.origins(side, patch, step) + patch / 2 for side in (width, height))
    frames = np.empty((len(ys), len(xs), 3), np.float32)
    frames[..., 0], frames[..., 1], frames[..., 2] = xs, ys[:, None], patch
    return frames.reshape(-1, 3)


class DenseSift(Grid):
    """SIFT of the grey image: 128 values."""

    kind: Literal["dense_sift"] = "dense_sift"
    detector: Literal["grid", "harris_laplace"] = Field(
        "grid", description="Where patches lie. Interest points bring their own sizes."
    )
    points: PositiveInt = Field(2300, description="The most interest points kept in an image.")
    blur: NonNegativeFloat = Field(
        0.0,
        description="Gaussian blur in pixels before the finest scale of a grid. "
        "Coarser scales get more, in proportion to their patches.",
    )
    gradient: Literal["central", "forward"] = Field(
        "central",
        description="The differences taken on a grid. `forward` ones, between adjacent pixels, "
        "see finer texture and more noise.",
    )
    contrast: NonNegativeFloat = Field(
        0.01, description="Descriptors of patches with less contrast fade toward zero."
    )
    opposite: float = Field(
        0.0,
        ge=0,
        le=1,
        description="The share of a gradient's vote that the opposite orientation also gets, on a "
        "grid. With 1, an edge from dark to light equals one from light to dark.",
    )

    later_keys: ClassVar = ("opposite",)
    dimensions: ClassVar[int] = 128
    any_bands: ClassVar[bool] = True

    def has_faded(self, descriptors: DescriptorSet) -> bool:
        rows = descriptors.values[:: len(descriptors.values) // 128 + 1].astype(np.float32)
        strong = np.einsum("ij,ij->i", rows, rows) * descriptors.unit**2 > 0.25
        return self.detector == "grid" and int(strong.sum()) < 0.02 * len(rows)

    def expected_count(self, width: int, height: int) -> int:
        return super().expected_count(width, height) if self.detector == "grid" else self.points

    def unused_keys(self) -> dict[str, str]:
        of_grid = ["patch", "step", "blur", "gradient", "opposite"]
        keys = ["points"] if self.detector == "grid" else of_grid
        return dict.fromkeys(keys, f"detector: {self.detector}")

    def planes(self, image: FloatArray) -> list[FloatArray]:
        return [grey(image)]

    def describe(self, image: FloatArray) -> DescriptorSet:
        values, frames = self.unrounded(image)
        extent = (image.shape[1], image.shape[0])
        return DescriptorSet(grid_sift.to_bytes(values), frames, extent, grid_sift.BYTE_UNIT)

    def unrounded(self, image: FloatArray) -> tuple[FloatArray, FloatArray]:
        """The float32 values, of norm at most 1, and their frames."""
        if self.detector == "grid":
            frames = self.frames(image.shape[1], image.shape[0])
            planes = [_join(list(self._on_grid(plane)), axis=0) for plane in self.planes(image)]
        else:
            from softbow.descriptors import harris_laplace, point_sift

            frames = harris_laplace.detect(grey(image), limit=self.points)
            planes = [point_sift.histograms(plane, frames) for plane in self.planes(image)]
        return grid_sift.normalize(_join(planes, axis=1), self.contrast), frames

    def _on_grid(self, plane: FloatArray) -> Iterator[FloatArray]:
        finest = min(self.scales())[0]
        for patch, step in self.scales():
            sigma = (self.blur**2 + BLUR_PER_PATCH**2 * (patch**2 - finest**2)) ** 0.5
            central, blurred = self.gradient == "central", _blurred(plane, sigma)
            yield grid_sift.histograms(
                blurred, patch, step, central=central, opposite=self.opposite
            )


class OpponentSift(DenseSift):
    """SIFT of the three opponent color channels, normalized together: 384 values."""

    kind: Literal["opponent_sift"] = "opponent_sift"  # type: ignore[assignment]

    dimensions: ClassVar[int] = 384
    any_bands: ClassVar[bool] = False

    def planes(self, image: FloatArray) -> list[FloatArray]:
        rgb = image if image.ndim == 3 else np.dstack([image] * 3)
        return [rgb @ channel for channel in OPPONENT]


def _blurred(plane: FloatArray, sigma: float) -> FloatArray:
    if sigma == 0:
        return plane
    import cv2

    return np.asarray(cv2.GaussianBlur(plane, (0, 0), sigma, borderType=cv2.BORDER_REPLICATE))


def _join(arrays: list[FloatArray], *, axis: int) -> FloatArray:
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays, axis=axis)
