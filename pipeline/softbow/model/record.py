"""What a model remembers of its training, besides what it decides with."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from softbow.core.arrays import Array
from softbow.core.items import Item, Member, Pixels, Shard
from softbow.core.text import counted

MUCH_LARGER, OTHER_SCALE = 4, 1.4
"""The factors by which an image's side, and its pixels on the ground, may differ without remark."""


@dataclass(frozen=True)
class TrainingRecord:
    """The score, the versions and some facts about the training items. Any may be missing."""

    versions: dict[str, str] = field(default_factory=dict)
    score: dict[str, Any] | None = None
    """`metric`, `value`, `low`, `high`, `chance` and `method`."""
    weights: list[tuple[int, int, float]] = field(default_factory=list)
    """The first column, the end and the weight of each kernel's part of the signature."""
    longest_side: int | None = None
    """In pixels, among the training images that were probed."""
    bands: list[int] = field(default_factory=list)
    """The numbers of bands that the files of those images had."""
    pixel_sizes: list[tuple[float, float]] = field(default_factory=list)
    """If they were georeferenced: the meters of a pixel in the file, and after resizing."""
    examples: list[dict[str, Any]] = field(default_factory=list)
    """Some of the training items, each with the fields of an `Item`."""
    digests: Array = field(default_factory=lambda: np.empty(0, np.uint64))
    """The `short_digests` of all training items."""
    recall_notes: list[str] = field(default_factory=list)
    """Which of the recalls that were asked for cannot be promised, and why."""

    def example_items(self) -> list[Item]:
        items = []
        for fields in self.examples:
            values: Any = {k: tuple(v) if isinstance(v, list) else v for k, v in fields.items()}
            if "member" in values:
                shard, name, start, size, details = values["member"]
                details = tuple(details) if isinstance(details, list) else details
                values["member"] = Member(Shard(*shard), name, start, size, details)
            items.append(Item(**values))
        return items

    def differences(self, image: object, *, chooses_bands: bool) -> list[str]:
        """Say in what an image's size, bands or scale differ from those of the training images."""
        if not isinstance(image, Pixels):
            return []
        remarks, bands = [], image.file_bands
        if self.longest_side and max(image.original) > MUCH_LARGER * self.longest_side:
            remarks.append(
                "the picture is many times larger than the training images, of about "
                f"{self.longest_side} pixels. If it holds many scenes, label it in parts with "
                "softbow predict --tile"
            )
        # Grey, RGB and either with alpha are all plain pictures, unless bands are chosen.
        bands_matter = chooses_bands or max([bands, *self.bands]) > 4
        if self.bands and bands not in self.bands and bands_matter:
            remarks.append(
                f"the file has {counted(bands, 'band')}, and the training images {self.bands[-1]}. "
                "Check that the same ones are used"
            )
        if self.pixel_sizes and (sizes := image.pixel_sizes()):
            known = np.array(self.pixel_sizes)
            if not known[:, 1].min() / OTHER_SCALE < sizes[1] < known[:, 1].max() * OTHER_SCALE:
                remarks.append(
                    f"its pixels are {sizes[0]:.3g} m wide, and those of the training images "
                    f"{np.median(known[:, 0]):.3g} m, so its labels may be wrong. Resample it to "
                    "that size, such as with gdalwarp -tr, and use tiles as large as those images"
                )
        return remarks


def item_fields(item: Item) -> dict[str, Any]:
    """Describe an item in JSON's types."""
    fields = item._asdict()
    if member := fields.pop("member"):
        fields["member"] = [member.shard._replace(local_copy=None), *member[1:]]
    return fields


def short_digests(digests: list[str | None]) -> Array:
    """Keep 64 bits of the digest of each item's content."""
    return np.array([int((digest or "0")[:16], 16) for digest in digests], np.uint64)
