"""From an item to its pixels or its precomputed descriptors."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any, BinaryIO, ClassVar, Literal, Self, cast

import numpy as np
from pydantic import Field, PositiveInt, ValidationInfo, field_validator, model_validator
from xxhash import xxh3_128

from softbow.core.arrays import Array, FloatArray
from softbow.core.errors import InputError
from softbow.core.items import DescriptorSet, Item, Pixels
from softbow.core.section import Section, refuse
from softbow.datasets.files import sidecar_state
from softbow.datasets.readers import boxes
from softbow.datasets.readers.arrays import as_descriptor_set, load
from softbow.datasets.readers.images import decode, format_of
from softbow.datasets.readers.pixels import normalized, resized_shape
from softbow.datasets.readers.raster import FILLED, MASKED, Raster, clipped, composited_bands
from softbow.datasets.readers.shards.members import Fetched, file_part, read_ahead
from softbow.releases import digest_suffix


class Reading(Section):
    """The keys of a dataset that decide its pixels."""

    max_side: int | None = Field(
        None, ge=1, description="Shrink each image whose longer side has more pixels than this."
    )
    min_side: int | None = Field(
        None, ge=1, le=4096, description="Enlarge each image whose shorter side has fewer pixels."
    )
    range: Literal["auto"] | Annotated[float, Field(gt=0)] | tuple[float, float] = Field(
        "auto",
        description="The level of white, or of black and white. auto takes each image's own.",
    )
    bands: Annotated[tuple[PositiveInt, ...], Field(min_length=1)] | Literal["all"] | None = Field(
        None,
        description="The bands to use, from 1. By default the first three, or the first of two.",
    )
    nodata: float | None = Field(None, description="The level that stands for a missing pixel.")
    max_pixels: int = Field(
        250_000_000,
        ge=1,
        description="An image with more pixels, or an array with more values, is not read.",
    )

    @field_validator("bands", "nodata", mode="before")
    @classmethod
    def _spellings(cls, given: Any, info: ValidationInfo) -> Any:
        if info.field_name == "nodata":
            # NaN is nodata without being declared.
            return None if str(given).lower().lstrip(".") == "nan" else given
        return [given] if str(given).isdecimal() else given

    @model_validator(mode="after")
    def _check_range(self) -> Self:
        if isinstance(self.range, tuple) and self.range[0] >= self.range[1]:
            raise refuse("range", "give the level of black first, and then a higher one of white")
        return self


class Reader(Reading):
    """Reads items. Bad content raises an InputError that omits the path. OSError passes through."""

    arrays: bool = Field(False, description="Whether items are descriptors computed elsewhere.")

    version: ClassVar[int] = 1
    """Raise it when a file that could be read before gives other values."""
    later_keys: ClassVar = ("min_side", "bands", "nodata")

    def for_keys(self) -> Self:
        """Return a copy without `min_side`, for hashing into the store's keys.

        That setting changes only the images that it enlarges, so it enters their digests instead.
        """
        return self.model_copy(update={"min_side": None})

    def read(self, item: Item, fetched: Fetched = None) -> tuple[FloatArray | DescriptorSet, str]:
        """Give the item's image or descriptors, and a digest that equal items share.

        `fetched` is what `read_ahead` gave for it, if that was called.
        """
        if isinstance(content := self._content(item, fetched), np.ndarray):
            return self._read_row(item, content)
        if self.arrays:
            descriptors = as_descriptor_set(**load(item, self.max_pixels, content))
            digest = xxh3_128(f"{descriptors.values.shape}{descriptors.extent}".encode())
            for array in (descriptors.values, descriptors.frames):
                digest.update(b"" if array is None else array.tobytes())
            return descriptors, digest.hexdigest()
        with self.open(item, content) as file:
            if item.box is None:
                return self.read_image(file)
            raster = boxes.read_box(file, item.box, self.max_pixels, is_tile=item.is_tile)
            digest = boxes.content_hash(file)
            digest.update(repr(item.box).encode())
            image = self._image(raster, is_tile=item.is_tile)
            return image, self._final_digest(digest, file, raster, image)

    def read_ahead(self, items: Sequence[Item]) -> Iterator[Fetched]:
        """Fetch the items that are no local files, in few requests and while others are in use."""
        return read_ahead(items, self.max_pixels)

    def open(self, item: Item, fetched: Fetched = None) -> BinaryIO:
        """Open an item's image file. A row of an array has none, and gives an empty one."""
        if item.member is None:
            if Path(item.path).is_fifo():  # Opening it would wait for a writer.
                raise InputError("it is a pipe, and not a file")
            try:
                return open(item.path, "rb")
            except NotADirectoryError:
                if file_part(item.path) == item.path:
                    raise
                raise InputError("its archive has no such member, or is damaged") from None
        content = self._content(item, fetched)
        return boxes.MemberFile(content if isinstance(content, bytes) else b"", item.member)

    def size(self, item: Item) -> tuple[int, int]:
        """Return the width and height of an item's whole, upright image."""
        if isinstance(content := self._content(item, None), np.ndarray):
            return content.shape[1], len(content)
        with self.open(item, content) as file:
            return boxes.image_size(file, self.max_pixels)

    def _content(self, item: Item, fetched: Fetched) -> bytes | Array | None:
        if fetched is None and item.member:
            [fetched] = self.read_ahead([item])
        if isinstance(fetched, Exception):
            raise fetched
        return fetched

    def _read_row(self, item: Item, pixels: Array) -> tuple[FloatArray | DescriptorSet, str]:
        left, top, right, bottom = clipped(item.box, pixels.shape[1], len(pixels), self.max_pixels)
        image = self.convert(pixels := pixels[top:bottom, left:right])
        form = pixels.shape, pixels.dtype.name, cast(Pixels, image).shape
        return image, xxh3_128(repr(form).encode() + pixels.tobytes()).hexdigest()

    def read_image(self, file: BinaryIO) -> tuple[Pixels, str]:
        """Give an open file's image, and a digest that equal images share."""
        raster, size, content = decode(file, max_pixels=self.max_pixels, max_side=self.max_side)
        image = self._image(raster, size)
        return image, self._final_digest(xxh3_128(content), file, raster, image)

    def _final_digest(self, digest: Any, file: BinaryIO, raster: Raster, image: Pixels) -> str:
        """Complete the hash of a file's bytes with what else decides the item's pixels."""
        digest.update(digest_suffix(format_of(file), raster, image, MASKED in image.remarks))
        if FILLED in image.remarks and sidecar_state(getattr(file, "name", "")):
            digest.update(image.tobytes())
        if image.shape[1::-1] != resized_shape(*image.original, self.max_side, None):
            digest.update(repr(image.shape).encode())
        return str(digest.hexdigest())

    def convert(self, array: Array) -> FloatArray | DescriptorSet:
        """Treat an array in memory as `read` treats the same values in a file."""
        if self.arrays:
            return as_descriptor_set(array)
        if np.ndim(array) == 3 and array.shape[2] > max(4, len(array)) and self.bands is None:
            raise InputError(f"shaped {array.shape}: more than four bands. Put the bands last")
        return self._image(Raster(array))

    def _image(
        self, raster: Raster, size: tuple[int, int] | None = None, *, is_tile: bool = False
    ) -> Pixels:
        """Flatten, scale and resize a raster, which had this `size` before decoding reduced it."""
        remarks: list[str] = []
        white = None if self.range == "auto" else float(np.max(self.range))
        raster = raster if self.nodata is None else raster._replace(nodata=self.nodata)
        alpha_is_nodata = is_tile or bool(raster.pixel_size)
        pixels = composited_bands(raster, self.bands, white, alpha_is_nodata, remarks)
        size = size or (pixels.shape[1], len(pixels))
        image = normalized(
            pixels, self.range, resized_shape(*size, self.max_side, self.min_side), remarks
        )
        image.original, image.file_bands = size, np.atleast_3d(raster.pixels).shape[2]
        image.pixel_size = raster.pixel_size
        return image
