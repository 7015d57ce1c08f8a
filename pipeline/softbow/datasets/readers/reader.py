"""From an item to its pixels or its precomputed descriptors."""

from typing import Annotated, Any, BinaryIO, ClassVar, Literal, Self

import numpy as np
from pydantic import Field, PositiveInt, ValidationInfo, field_validator, model_validator
from xxhash import xxh3_128

from softbow.core.arrays import Array, FloatArray
from softbow.core.errors import InputError
from softbow.core.items import DescriptorSet, Item, Pixels
from softbow.core.section import Section, refuse
from softbow.datasets.readers import boxes
from softbow.datasets.readers.arrays import describe, load
from softbow.datasets.readers.images import TIFF, decode
from softbow.datasets.readers.pixels import fitted, resized
from softbow.datasets.readers.raster import Raster, flattened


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
    """Reads items. Bad content raises InputError with the reason alone; OSError passes through."""

    arrays: bool = Field(False, description="Whether items are descriptors computed elsewhere.")

    version: ClassVar[int] = 1
    """Raise it when a file that could be read before gives other values."""

    def settings(self) -> dict[str, Any]:
        # The first release lacked these keys, and its entries must keep their names.
        unset = (key for key in ("min_side", "bands", "nodata") if getattr(self, key) is None)
        return self.model_dump(mode="json", exclude={*unset})

    def for_keys(self) -> Self:
        """Return the reader as store keys name it: without `min_side`.

        That key changes only the images that it enlarges, so it enters their digests instead.
        """
        return self.model_copy(update={"min_side": None})

    def read(self, item: Item) -> tuple[FloatArray | DescriptorSet, str]:
        """Give the item's image or descriptors, and a digest that equal items share."""
        if self.arrays:
            found = describe(**load(item, self.max_pixels))
            digest = xxh3_128(f"{found.values.shape}{found.extent}".encode())
            for array in (found.values, found.frames):
                digest.update(b"" if array is None else array.tobytes())
            return found, digest.hexdigest()
        with open(item.path, "rb") as file:
            if item.box is None:
                return self.read_image(file)
            raster, digest = (
                boxes.read_box(file, item.box, self.max_pixels),
                boxes.content_hash(file),
            )
            digest.update(repr(item.box).encode())
            return self._with_digest(raster, None, digest, boxes.is_tiff(file))

    def read_image(self, file: BinaryIO) -> tuple[Pixels, str]:
        """Do what `read` does, for an open image file."""
        raster, size, content = decode(file, max_pixels=self.max_pixels, max_side=self.max_side)
        return self._with_digest(raster, size, xxh3_128(content), content.startswith(TIFF))

    def _with_digest(
        self, raster: Raster, size: tuple[int, int] | None, digest: Any, is_tiff: bool
    ) -> tuple[Pixels, str]:
        image = self._image(raster, size)
        # The first release read some such files otherwise. What it computed from them is not used.
        if image.remarks or raster.alpha != "none" or is_tiff:
            digest.update(b"2")
        if image.shape[1::-1] != fitted(*image.original, self.max_side, None):
            digest.update(repr(image.shape).encode())
        return image, digest.hexdigest()

    def convert(self, array: Array) -> FloatArray | DescriptorSet:
        """Treat an array in memory as `read` treats the same values in a file."""
        if self.arrays:
            return describe(array)
        if np.ndim(array) == 3 and array.shape[2] > max(4, len(array)) and self.bands is None:
            raise InputError(f"shaped {array.shape}: more than four bands. Put the bands last")
        return self._image(Raster(array), None)

    def _image(self, raster: Raster, size: tuple[int, int] | None) -> Pixels:
        """`size` is the width and height before any reduction in decoding."""
        remarks: list[str] = []
        white = None if self.range == "auto" else float(np.max(self.range))
        pixels = flattened(raster, self.bands, self.nodata, white, remarks)
        size = size or (pixels.shape[1], len(pixels))
        image = resized(pixels, self.range, fitted(*size, self.max_side, self.min_side), remarks)
        image.original, image.file_bands = size, np.atleast_3d(raster.pixels).shape[2]
        return image
