"""From an item to its pixels or its precomputed descriptors."""

from typing import Annotated, BinaryIO, ClassVar, Literal

from pydantic import Field
from xxhash import xxh3_128

from softbow.core.arrays import Array, FloatArray
from softbow.core.errors import InputError
from softbow.core.items import DescriptorSet, Item
from softbow.core.section import Section
from softbow.datasets.readers.arrays import describe, load
from softbow.datasets.readers.images import decode
from softbow.datasets.readers.pixels import bands, fitted, resized


class Reading(Section):
    """The keys of a dataset that decide its pixels."""

    max_side: int | None = Field(
        None, ge=1, description="Shrink each image whose longer side has more pixels than this."
    )
    range: Literal["auto"] | Annotated[float, Field(gt=0)] = Field(
        "auto", description="The pixel value of white; auto takes each image's own maximum."
    )
    max_pixels: int = Field(
        250_000_000,
        ge=1,
        description="An image with more pixels, or an array with more values, is not read.",
    )


class Reader(Reading):
    """Reads items. Bad content raises InputError with the reason alone; OSError passes through."""

    arrays: bool = Field(False, description="Whether items are descriptors computed elsewhere.")

    version: ClassVar[int] = 1
    """Raise it when a file that could be read before gives other values."""

    def read(self, item: Item) -> tuple[FloatArray | DescriptorSet, str]:
        """Give the item's image or descriptors, and a digest that equal items share."""
        if self.arrays:
            found = describe(**load(item, self.max_pixels))
            digest = xxh3_128(f"{found.values.shape}{found.extent}".encode())
            for array in (found.values, found.frames):
                digest.update(b"" if array is None else array.tobytes())
            return found, digest.hexdigest()
        with open(item.path, "rb") as file:
            return self.read_image(file, item.box)

    def read_image(
        self, file: BinaryIO, box: tuple[int, int, int, int] | None = None
    ) -> tuple[FloatArray | DescriptorSet, str]:
        """Do what `read` does, for an open image file."""
        max_side = None if box else self.max_side
        pixels, size, content = decode(file, max_pixels=self.max_pixels, max_side=max_side)
        digest = xxh3_128(content)
        if box:
            digest.update(repr(box).encode())
            return self.convert(_crop(pixels, box)), digest.hexdigest()
        return resized(bands(pixels), self.range, fitted(*size, max_side)), digest.hexdigest()

    def convert(self, array: Array) -> FloatArray | DescriptorSet:
        """Treat an array in memory as `read` treats the same values in a file."""
        if self.arrays:
            return describe(array)
        pixels = bands(array)
        return resized(pixels, self.range, fitted(pixels.shape[1], pixels.shape[0], self.max_side))


def _crop(pixels: Array, box: tuple[int, int, int, int]) -> Array:
    left, top, right, bottom = (max(0, edge) for edge in box)
    inside = pixels[top:bottom, left:right]
    if not inside.size:
        raise InputError(f"the box {box} is outside the {pixels.shape[1]}x{len(pixels)} image")
    return inside
