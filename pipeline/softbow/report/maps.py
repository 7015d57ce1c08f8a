"""The map of a large image's tiles: a picture with a legend, and rasters for a GIS."""

import colorsys
import io
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from softbow.core.arrays import Array, FloatArray, IntArray
from softbow.core.atomic import atomic_write
from softbow.core.text import one_line
from softbow.datasets.readers.images import format_of
from softbow.datasets.readers.reader import Reader
from softbow.datasets.tiles import TileGrid

ENDINGS = (".png", "-classes.tif", "-probabilities.tif")
PICTURE_SIDE, LEGEND_CLASSES = 1200, 40
COLORS = "1f77e4 f08a1d 1fa35c e03a3a 9467bd e6d229 2ac3d9 e377c2 8c564b a5d65a"
NO_POSITION = "its maps have no position, since it has no georeferencing and no valid world file"
NO_CRS = "its maps keep its position, but it names no coordinate system. Set that in your GIS"


class TileMap(NamedTuple):
    """What became of the tiles of one image, row by row."""

    grid: TileGrid
    numbers: IntArray
    """Each tile's class, from 1. A blank or unreadable tile has 0."""
    probabilities: FloatArray
    """(tiles, classes)."""
    thumbnails: Array
    """(tiles, side, side) uint8."""


def colors(count: int) -> Array:
    """Return (count + 1, 3) uint8 colors. The first is white, for no class."""
    listed = [[255] * 3, *(list(bytes.fromhex(color)) for color in COLORS.split())]
    more = (
        colorsys.hsv_to_rgb(0.618 * n % 1, 0.4 + n % 3 / 4, 255 - n % 2 * 110) for n in range(count)
    )
    return np.array([*listed, *more], np.uint8)[: count + 1]


def write_map(stem: Path, tiles: TileMap, classes: list[str]) -> list[str]:
    """Write a file for each of `ENDINGS`, and say what the rasters' position lacks.

    A raster has one pixel for each tile.
    """
    from softbow.datasets.readers import gdal
    from softbow.report.drawing import legend_picture

    grid, palette = tiles.grid, colors(len(classes))
    shape, (rows, columns) = (len(grid.tops), len(grid.lefts)), grid.raster_shape()
    # The rasters' pixels are `stride` wide, and centered on the tiles.
    origin = np.add((grid.lefts[0], grid.tops[0]), np.subtract(grid.size, grid.stride) / 2)
    with Reader(max_pixels=2**62).open(grid.item) as file:
        is_row = not file.read(1)
        position = {} if is_row else gdal.georeferencing(file, format_of(file), origin, grid.stride)
    numbers = tiles.numbers.reshape(1, *shape)[:, :rows, :columns]
    numbers = numbers.astype(np.min_scalar_type(len(classes)))
    probabilities = tiles.probabilities.T.reshape(-1, *shape)[:, :rows, :columns]
    probabilities = np.where(numbers > 0, probabilities, np.float32("nan"))
    shares = np.bincount(tiles.numbers) / len(tiles.numbers)
    names = ["blank or unreadable", *map(one_line, classes)]
    commonest = [n for n in np.argsort(-shares, kind="stable")[:LEGEND_CLASSES] if shares[n]]
    legend = [(f"{names[n][:40]} ({shares[n]:.1%})", palette[n]) for n in commonest]
    contents = (
        _side_by_side(_mosaic(tiles, palette), legend_picture(legend)),
        gdal.geotiff(numbers, palette=palette, nodata=0, **position),
        gdal.geotiff(probabilities, names=names[1:], nodata=np.nan, **position),
    )
    for ending, content in zip(ENDINGS, contents, strict=True):
        with atomic_write(Path(f"{stem}{ending}")) as path:
            path.write_bytes(content)
    return [] if position.get("crs") else [NO_CRS if position else NO_POSITION]


def _side_by_side(left: Array, right: Array) -> bytes:
    """Encode two (h, w, 3) uint8 pictures as one PNG."""
    size = left.shape[1] + right.shape[1], max(len(left), len(right))
    picture, file = Image.new("RGB", size, "white"), io.BytesIO()
    picture.paste(Image.fromarray(left))
    picture.paste(Image.fromarray(right), (left.shape[1], 0))
    picture.save(file, "PNG")
    return file.getvalue()


def _mosaic(result: TileMap, palette: Array) -> Array:
    """Draw each pixel from the tile whose center is nearest: its grey, tinted by its class."""
    grid, side = result.grid, result.thumbnails.shape[1]
    starts = [np.subtract(edges, edges[0]) for edges in (grid.lefts, grid.tops)]
    scale = PICTURE_SIDE / max(starts[0][-1] + grid.size[0], starts[1][-1] + grid.size[1])
    nearest, inside, seen = [], [], []
    for edges, length in zip(starts, grid.size, strict=True):
        places = (np.arange(max(round((edges[-1] + length) * scale), 1)) + 0.5) / scale
        nearest.append(np.searchsorted((edges[1:] + edges[:-1] + length) / 2, places))
        shares = (places - edges[nearest[-1]]) / length
        inside.append((shares * side).astype(int).clip(0, side - 1))
        seen.append((shares >= 0) & (shares < 1))
    tiles = nearest[1][:, None] * len(grid.lefts) + nearest[0]
    grey, numbers = result.thumbnails[tiles, inside[1][:, None], inside[0]], result.numbers[tiles]
    tinted = (0.55 * palette).astype(np.uint8)[numbers] + (0.45 * grey).astype(np.uint8)[..., None]
    shown = (numbers > 0) & np.outer(seen[1], seen[0])
    return np.where(shown[..., None], tinted, np.uint8(255))
