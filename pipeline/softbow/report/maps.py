"""The map of a large image's tiles: a picture with a legend, and rasters for a GIS."""

import colorsys
from pathlib import Path
from typing import Any, NamedTuple
from xml.sax.saxutils import escape

import numpy as np

from softbow.core.arrays import Array, FloatArray, IntArray
from softbow.core.atomic import atomic_write
from softbow.core.text import one_line
from softbow.datasets.readers.boxes import is_tiff
from softbow.datasets.tiles import TileGrid
from softbow.report.drawing import font_file

ENDINGS = (".png", "-classes.tif", "-probabilities.tif")
PICTURE_SIDE, LINE, LEGEND_CLASSES = 1200, 26, 40
COLORS = "1f77e4 f08a1d 1fa35c e03a3a 9467bd e6d229 2ac3d9 e377c2 8c564b a5d65a"
SCALE, TIEPOINTS, MATRIX, KEYS, KEY_NUMBERS, KEY_TEXTS = 33550, 33922, 34264, 34735, 34736, 34737
GDAL_METADATA, GDAL_NODATA = 42112, 42113
PIXEL_IS_POINT = [1025, 0, 1, 2]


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


def write_map(stem: Path, found: TileMap, classes: list[str]) -> None:
    """Write a file for each of `ENDINGS`. A raster has one pixel for each tile."""
    import tifffile

    shape = len(found.grid.tops), len(found.grid.lefts)
    rows, columns = found.grid.raster_shape()
    picture, by_class, by_probability = (Path(f"{stem}{ending}") for ending in ENDINGS)
    tags, palette = _georeferencing(found.grid), colors(len(classes))
    options: dict[str, Any] = {"compression": "zlib", "metadata": None, "software": "softbow"}
    numbers: Array = found.numbers.reshape(shape)[:rows, :columns].astype(
        np.uint8 if len(classes) < 256 else np.uint16
    )
    table = np.zeros((3, 256**numbers.itemsize), np.uint16)
    table[:, : len(palette)] = palette.T * np.uint16(257)
    with atomic_write(by_class) as path:
        nodata: Any = GDAL_NODATA, "s", 0, "0"
        tifffile.imwrite(path, numbers, colormap=table, extratags=[*tags, nodata], **options)
    item = '<Item name="DESCRIPTION" sample="{}" role="description">{}</Item>'  # Escaped twice.
    names = "".join(item.format(n, escape(escape(one_line(c)))) for n, c in enumerate(classes))
    tags += [(GDAL_METADATA, "s", 0, f"<GDALMetadata>{names}</GDALMetadata>".encode())]
    tags += [(GDAL_NODATA, "s", 0, "nan")]
    bands = np.where(
        numbers > 0, found.probabilities.T.reshape(-1, *shape)[:, :rows, :columns], np.nan
    )
    with atomic_write(by_probability) as path:
        options |= {"photometric": "minisblack", "planarconfig": "separate"}
        tifffile.imwrite(path, bands.astype(np.float32), extratags=tags, **options)
    with atomic_write(picture) as path:
        _with_legend(_mosaic(found, palette), found.numbers, classes).save(path, "PNG")


def _georeferencing(grid: TileGrid) -> list[Any]:
    """Carry a GeoTIFF's tags over to pixels that are `stride` wide and centered on the tiles."""
    import tifffile

    with open(grid.item.path, "rb") as file:
        if not is_tiff(file):
            return []
        with tifffile.TiffFile(file) as tiff:
            codes = SCALE, TIEPOINTS, MATRIX, KEYS, KEY_NUMBERS, KEY_TEXTS
            found = {c: v for c in codes if (v := tiff.pages.first.tags.valueof(c)) is not None}
    origin = np.add((grid.lefts[0], grid.tops[0]), np.subtract(grid.size, grid.stride) / 2)
    keys = np.ravel(found.get(KEYS, ())).tolist()
    if any(keys[first : first + 4] == PIXEL_IS_POINT for first in range(4, len(keys), 4)):
        origin += (grid.stride - 1) / 2  # Coordinates are then those of the pixels' centers.
    if SCALE in found:
        found[SCALE] = np.multiply(found[SCALE], (grid.stride, grid.stride, 1))
    if TIEPOINTS in found:
        found[TIEPOINTS] = points = np.reshape(found[TIEPOINTS], (-1, 6)).astype(float)
        points[:, :2] = (points[:, :2] - origin) / grid.stride
    if MATRIX in found:
        to_source = np.diag([grid.stride, grid.stride, 1.0, 1.0])
        to_source[:2, 3] = origin
        found[MATRIX] = np.reshape(found[MATRIX], (4, 4)) @ to_source
    tags = [(KEY_TEXTS, "s", 0, found.pop(KEY_TEXTS).encode())] if KEY_TEXTS in found else []
    for code, values in found.items():
        tags.append(
            (code, "H" if code == KEYS else "d", np.size(values), np.ravel(values).tolist())
        )
    return tags


def _mosaic(found: TileMap, palette: Array) -> Array:
    """Draw each pixel from the tile whose center is nearest: its grey, tinted by its class."""
    grid, side = found.grid, found.thumbnails.shape[1]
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
    grey, numbers = found.thumbnails[tiles, inside[1][:, None], inside[0]], found.numbers[tiles]
    tinted = 0.55 * palette[numbers] + 0.45 * grey[..., None]
    shown = (numbers > 0) & np.outer(seen[1], seen[0])
    return np.where(shown[..., None], tinted, 255).astype(np.uint8)


def _with_legend(mosaic: Array, numbers: IntArray, classes: list[str]) -> Any:
    """Put the commonest classes beside the picture, with their shares of the tiles."""
    from PIL import Image, ImageDraw, ImageFont

    shares, palette = np.bincount(numbers) / len(numbers), colors(len(classes))
    shown = [n for n in np.argsort(-shares, kind="stable")[:LEGEND_CLASSES] if shares[n]]
    names = ["blank or unreadable", *classes]
    lines = [f"{one_line(names[n])[:40]} ({shares[n]:.1%})" for n in shown]
    font, left = ImageFont.truetype(font_file(), 16), mosaic.shape[1] + LINE
    width = left + 2 * LINE + round(max(map(font.getlength, lines)))
    picture = Image.new("RGB", (width, max(len(mosaic), LINE * (len(lines) + 1))), "white")
    picture.paste(Image.fromarray(mosaic))
    draw = ImageDraw.Draw(picture)
    for row, (number, line) in enumerate(zip(shown, lines, strict=True)):
        top = LINE * row + LINE // 2
        draw.rectangle((left, top, left + 18, top + 18), tuple(palette[number].tolist()), "grey")
        draw.text((left + LINE, top - 1), line, "black", font)
    return picture
