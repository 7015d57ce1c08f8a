"""Cutting large images into tiles, each of which is an item with a box."""

from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np

from softbow.core.errors import InputError, is_items_fault
from softbow.core.items import Item
from softbow.datasets.listing import Listing

MOST_TILES = 5_000_000
"""The driver holds about 300 bytes for each."""


class TileGrid(NamedTuple):
    """The tiles of one image, which follow each other in a listing, row by row."""

    item: Item
    first: int
    lefts: list[int]
    tops: list[int]
    size: tuple[int, int]
    """A tile's width and height."""
    stride: int

    @property
    def indices(self) -> slice:
        return slice(self.first, self.first + len(self.tops) * len(self.lefts))

    def raster_shape(self) -> tuple[int, int]:
        """Count the rows and columns of a raster whose pixels are `stride` apart.

        The last tile of each is moved back to the image's edge. It is left out if the center of its
        pixel would then lie outside the image.
        """
        columns, rows = (
            len(starts) - (starts[0] + (len(starts) - 1) * self.stride - starts[-1] >= side / 2)
            for starts, side in zip((self.lefts, self.tops), self.size, strict=True)
        )
        return rows, columns


def tiled(listing: Listing, side: int, stride: int) -> tuple[Listing, list[TileGrid]]:
    """List the tiles of each image. One that cannot be read stays as it is, to be skipped."""
    if listing.reader.arrays:
        raise InputError("--tile: this model was trained on descriptors, and not on images.")
    items, owners, grids = list[Item](), list[int](), []
    for number, item in enumerate(listing.items):
        try:
            size = listing.reader.size(item)
        except (InputError, OSError) as error:
            if not is_items_fault(error):
                raise
            size = 0, 0
        left, top, right, bottom = np.clip(item.box or (0, 0, *size), 0, size * 2).tolist()
        if (width := min(side, right - left)) <= 0 or (height := min(side, bottom - top)) <= 0:
            items.append(item._replace(labels=None))
        else:
            lefts = _starts(left, right - width, stride)
            tops = _starts(top, bottom - height, stride)
            if (count := len(items) + len(lefts) * len(tops)) > MOST_TILES:
                raise InputError(
                    f"--tile: up to {item.name} there are {count:,} tiles, and one run takes "
                    f"{MOST_TILES:,}. Raise --stride, or give fewer images at a time."
                )
            grids.append(TileGrid(item, len(items), lefts, tops, (width, height), stride))
            boxes = ((x, y, x + width, y + height) for y, x in product(tops, lefts))
            items += [
                Item(item.name, item.path, None, item.group, box, is_tile=True, member=item.member)
                for box in boxes
            ]
        owners += [number] * (len(items) - len(owners))
    stamps, sizes = [listing.stamps[owner] for owner in owners], np.full(len(items), 3 * side**2)
    return replace(listing, items=items, stamps=stamps, sizes=sizes, classes=[]), grids


def _starts(first: int, last: int, stride: int) -> list[int]:
    """Step from `first`, and end with a tile that is flush with the edge."""
    return [*range(first, last, stride), last]
