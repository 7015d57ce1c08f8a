"""What is classified, and what is extracted from it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from softbow.core.arrays import Array, FloatArray, IntArray

Part = Literal["train", "val", "test"]


class Shard(NamedTuple):
    """A file or an object that holds items, as it was when it was listed."""

    path: str
    stamp: str
    size: int
    format: str
    """tar, zip, parquet or zarr, or "object" for one image in a bucket."""
    column: str | None = None
    """The column of a Parquet file that holds the images."""
    local_copy: str | None = None
    """Where this machine may have a copy of it."""
    unpacked_in: str | None = None
    """The folder of the dataset that its members would be in as loose files, if that is known."""


class Member(NamedTuple):
    """Where an item lies in a shard."""

    shard: Shard
    name: str
    """Its path in an archive. A row has that of the file that it was made from, or none."""
    start: int
    """Its first byte in an archive, or else its row."""
    size: int
    """The bytes that it takes in the shard."""
    details: Any = None
    """What else its format needs to read it. A text says why it cannot be read."""

    @property
    def after_path(self) -> str:
        """What follows its shard's path where it is named, such as "/cat/1.jpg" or "#17"."""
        is_row = self.shard.format in ("parquet", "zarr") and self.start >= 0
        return f"#{self.start}" * is_row + f"/{self.name}" * bool(self.name)


class Item(NamedTuple):
    """An image, a box in an image, or an array of descriptors."""

    name: str
    """Unique in its dataset and the same wherever the dataset lies: the `path` in outputs."""
    path: str
    """The absolute path or the URL of its file, which may be a shard."""
    labels: tuple[str, ...] | None = None
    """None if unlabelled. Empty if labelled as belonging to no class."""
    group: str | None = None
    box: tuple[int, int, int, int] | None = None
    """Left, top, right, bottom in pixels of the upright file; 0-based, right and bottom open."""
    row: int | None = None
    """The index along the first axis, when `path` is a Zarr array of many items."""
    held_out: bool = False
    """Whether it has no class, and the data puts it in a validation or test part."""
    is_tile: bool = False
    """Whether its box is one of a grid that covers the image."""
    member: Member | None = None
    """Its place in that file. None for a local file of its own."""

    @property
    def location(self) -> str:
        """Its path, and its place in a shard."""
        return self.path + self.member.after_path if self.member else self.path

    @property
    def whole_name(self) -> str:
        """The name that it has in a table of absolute paths."""
        box = ",".join(map(str, self.box or ()))
        return "#".join(
            filter(None, [self.location, "" if self.row is None else str(self.row), box])
        )

    @property
    def loose_name(self) -> str:
        """The name that it would have as a loose file. Splits and samples are drawn by this."""
        if self.member is None or (folder := self.member.shard.unpacked_in) is None:
            return self.name
        return folder + self.member.name


def has_many_unlabelled(items: Sequence[Item]) -> bool:
    """Tell whether over a tenth of the items have no label, apart from those of a test part."""
    return 10 * sum(item.labels is None and not item.held_out for item in items) > len(items)


class Items(list[Item]):
    """The items of a task. They are pickled column by column, which is several times as fast."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _from_columns, tuple(zip(*self, strict=True))


def _from_columns(*columns: tuple[Any, ...]) -> Items:
    return Items(map(Item._make, zip(*columns, strict=True)))


@dataclass(frozen=True, eq=False)
class Split:
    """Sorted indices of the items that fit a classifier, tune it, and score it."""

    train: IntArray
    val: IntArray
    test: IntArray


class Pixels(np.ndarray):
    """An image from 0 to 1, (h, w) or (h, w, bands), with how it was read."""

    exposure = 1.0
    """Its levels may have been stretched. Times this, it is as it was taken."""
    original = (0, 0)
    """Its width and height before it was resized."""
    file_bands = 0
    """How many bands it had, before some were chosen or taken for alpha."""
    pixel_size: float | None = None
    """The side of one of its file's pixels on the ground, in meters."""
    remarks: tuple[str, ...] = ()
    """What was dropped, replaced or guessed in reading it."""

    def pixel_sizes(self) -> tuple[float, float] | None:
        """Return the meters of a pixel in the file and after resizing, if they are known."""
        shrinkage = max(self.original) / max(self.shape[:2])
        return (self.pixel_size, self.pixel_size * shrinkage) if self.pixel_size else None


def at_most_rgb(image: FloatArray) -> FloatArray:
    """Give an image one band or three: the first three of more, or two and their mean."""
    if image.ndim == 3 and image.shape[2] == 2:
        return np.dstack([image, image.mean(axis=2)])
    return np.ascontiguousarray(image if image.ndim == 2 else image[..., :3])


@dataclass(frozen=True)
class DescriptorSet:
    """The local descriptors of one item, in the type that the store keeps."""

    values: Array
    """(n, d) uint8, float16 or float32. A row of zeros is a flat patch."""
    frames: FloatArray | None
    """(n, 3) float32: the x and y of each patch's center, and its side, in units of `extent`."""
    extent: tuple[float, float]
    """Width and height. Positions run from 0 to these."""
    unit: float = 1.0
    """What 1 in `values` stands for."""

    def floats(self) -> FloatArray:
        return np.multiply(self.values, np.float32(self.unit), dtype=np.float32)

    def positions(self) -> FloatArray | None:
        """The (n, 2) centers as fractions of the width and height."""
        if self.frames is None:
            return None
        # Column by column, since NumPy is slow along an axis of two.
        columns = (self.frames[:, axis] / np.float32(self.extent[axis]) for axis in (0, 1))
        return np.column_stack([*columns]).astype(np.float32, copy=False)
