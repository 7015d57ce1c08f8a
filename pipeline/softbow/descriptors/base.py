"""The base class of descriptors."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, ClassVar

import numpy as np
from pydantic import Field, PositiveInt

from softbow.core import plugins
from softbow.core.arrays import FloatArray
from softbow.core.items import DescriptorSet, at_most_rgb
from softbow.core.section import Section


class Descriptor(Section):
    """A way to turn an image into local descriptors.

    A plug-in defines `descriptors`. The built-in kinds define `describe`, and store bytes.

    Attributes
    ----------
    dtype : type
        The type in which values are stored. `np.float16` halves the disk that they take.
    dimensions : int or None
        The length of one descriptor. With None, it is measured on a few of the images.
    batch_size : int
        The most images that `describe_batch` is given at a time.
    most_per_block : int
        The most images in one task.
    is_costly : bool
        Whether an image's stored descriptors are looked up by its content before any are computed.
    any_bands : bool
        Whether it takes (h, w, bands) images with two bands, or more than three.
    """

    kind: str
    max_count: PositiveInt = Field(
        1_000_000, description="An image that would give more descriptors is skipped."
    )

    dtype: ClassVar[type] = np.float32
    dimensions: ClassVar[int | None] = None
    batch_size: ClassVar[int] = 1
    most_per_block: ClassVar[int] = 256
    is_costly: ClassVar[bool] = False
    any_bands: ClassVar[bool] = False

    def descriptors(self, image: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Compute the local descriptors of one image.

        Parameters
        ----------
        image : float32 array of shape (h, w) or (h, w, 3)
            Grey or RGB pixels from 0 to 1. One dataset may have images of both sorts.

        Returns
        -------
        values : array of shape (n, d)
            `d` is the same for every image. A row of zeros marks a flat patch.
        xy : array of shape (n, 2)
            The center of each patch in pixels, from the top left corner.
        """
        raise NotImplementedError("define descriptors(self, image)")

    def load_resource(self) -> Any:
        """Load what is too slow to load for each image, such as a network's weights.

        Returns
        -------
        object
            What `resource()` gives from then on. Each process calls this once.
        """
        return None

    def external_content(self) -> Any:
        """Identify what the values depend on besides the keys and the code.

        Returns
        -------
        JSON value, array or None
            Such as the hash of a file of weights. It becomes part of the store's keys.
        """
        return None

    def resource(self) -> Any:
        """Return what `load_resource` gave in this process."""
        return _resource(self.shared_pass(), _resource_key(self, id(self)))

    def resource_bytes(self) -> int:
        """Estimate the memory that a worker needs for what it loads once."""
        return 0

    def most_workers(self) -> int | None:
        """Return how many local workers may compute it at once, such as one for each GPU."""
        return None

    def may_use_gpu(self) -> bool:
        """Tell whether its tasks are for the workers that have a GPU, if a cluster has any."""
        return self.most_workers() is not None

    def pinned(self, notes: list[str]) -> "Descriptor":
        """Fetch what it needs, and return a copy that names just that. Add any guess to `notes`."""
        return self

    def moved(self, folder: str | None) -> "Descriptor":
        """Return a saved model's copy for this machine, where its network may be in `folder`."""
        return self

    def for_keys(self) -> "Descriptor":
        """Return a copy without the settings that have no effect on the values, such as paths."""
        return self

    def operations(self, count: float, dimensions: int) -> float:
        """Estimate the time of `count` descriptors, as operations of a matrix product."""
        return count * (400 * dimensions + self.resource_bytes() / 20)

    def provenance(self) -> dict[str, str]:
        """Name whatever was learned elsewhere and is used here, each with its exact version."""
        return {}

    def expected_dimensions(self) -> int | None:
        """Say how long a descriptor is, or None if that has to be measured."""
        return self.dimensions

    def check_bands(self, bands: int, dimensions: int) -> None:
        """Refuse an image with so many bands, if its descriptors would not have this length."""

    def shared_pass(self) -> "Descriptor":
        """Return the descriptor whose `describe_batch` computes this one.

        Descriptors that return equal ones, such as two layers of a network, are computed together.
        """
        return self

    def expected_count(self, width: int, height: int) -> int | None:
        """Say how many descriptors an image of this size gives, or None if that is not known."""
        return None

    def describe_batch(
        self, images: Sequence[FloatArray], outputs: Sequence["Descriptor"]
    ) -> list[list[DescriptorSet]]:
        """Describe each image with each of `outputs`, whose `shared_pass` is this descriptor."""
        plain = (np.asarray(image) if self.any_bands else at_most_rgb(image) for image in images)
        return [[output.describe(image) for output in outputs] for image in plain]

    def patch_sizes(self, descriptors: DescriptorSet) -> FloatArray:
        """Give the width and height that each descriptor stands for, (n, 2)."""
        assert descriptors.frames is not None
        spacing = np.sqrt(np.prod(descriptors.extent) / max(len(descriptors.frames), 1))
        return np.where(
            descriptors.frames[:, 2:] > 0, descriptors.frames[:, 2:], [spacing, spacing]
        )

    def has_faded(self, descriptors: DescriptorSet) -> bool:
        """Tell whether nearly all of an image's descriptors are too faint to say much."""
        return False

    def describe(self, image: FloatArray) -> DescriptorSet:
        """Describe an image as `descriptors` does, in the form that the store keeps."""
        with plugins.calling(self):
            values, xy = self.descriptors(image.copy())
            if not len(values):
                values, xy = np.empty((0, 0)), np.empty((0, 2))
            shape = (len(values), np.shape(values)[-1])
            values = plugins.checked(values, "descriptors", shape, self.dtype)
            xy = plugins.checked(xy, "positions", (len(values), 2))
        return DescriptorSet(values, np.pad(xy, ((0, 0), (0, 1))), (image.shape[1], len(image)))


@lru_cache(maxsize=16)
def _resource_key(descriptor: Descriptor, identity: int) -> str:
    """Ask once for each object, since a hash of weights is slow. A new run has new objects."""
    return repr([descriptor.plugin, descriptor.external_content()])


@lru_cache(maxsize=4)
def _resource(descriptor: Descriptor, key: str) -> Any:
    return descriptor.load_resource()
