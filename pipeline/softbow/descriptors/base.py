"""What every descriptor provides."""

from abc import abstractmethod
from typing import ClassVar

from pydantic import Field, PositiveInt

from softbow.core.arrays import FloatArray
from softbow.core.items import DescriptorSet
from softbow.core.section import Section


class Descriptor(Section):
    """Turns an image into local descriptors."""

    kind: str
    max_count: PositiveInt = Field(
        1_000_000, description="An image that would give more descriptors is skipped."
    )

    version: ClassVar[int] = 1
    """Raise it when the values change, so that stored ones are not reused."""
    uses_color: ClassVar[bool] = False

    @property
    @abstractmethod
    def dimensions(self) -> int:
        """The length of one descriptor."""

    @abstractmethod
    def count(self, width: int, height: int) -> int:
        """How many descriptors an image of this size gives: exactly on a grid, else about."""

    @abstractmethod
    def describe(self, image: FloatArray) -> DescriptorSet:
        """Describe a float32 image in [0, 1], grey (h, w) or RGB (h, w, 3), as uint8 values."""
