"""Windows, masks and positions of rasters, and GeoTIFFs for maps, through rasterio.

GDAL is given one driver and an opener, so it sees only the image and its .aux.xml sidecar.
No file can make it open another path or a URL.
"""

import io
import math
import os
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import rasterio
from affine import Affine, loadsw
from rasterio.enums import ColorInterp, MaskFlags
from rasterio.errors import NotGeoreferencedWarning, RasterioIOError

from softbow.core.arrays import Array
from softbow.core.errors import InputError
from softbow.datasets.readers.raster import Box, Raster, clipped, opencv_pixels

DRIVERS = {
    "Tiff": "GTiff",
    "Jpeg2K": "JP2OpenJPEG",
    "Jpeg": "JPEG",
    "Png": "PNG",
    "Bmp": "BMP",
    "Gif": "GIF",
}
SYCC = b"colr\x01\0\0\0\0\0\x12"
"""The box by which a JPEG 2000 file says that its bands are luma and chroma."""
METERS_PER_DEGREE = 111_320


@contextmanager
def opened(file: BinaryIO, file_format: str) -> Iterator[Any]:
    """Open a file on disk or in memory as a rasterio dataset."""
    path = getattr(file, "name", "")

    def opener(name: str, mode: str = "rb") -> BinaryIO:
        if name == "image" and isinstance(file, io.BytesIO):
            return io.BytesIO(file.getvalue())
        if name in ("image", "image.aux.xml") and path:
            return open(path + name.removeprefix("image"), "rb")
        raise FileNotFoundError(name)

    with (
        _ignore_missing_georeference(),
        rasterio.Env(GDAL_DISABLE_READDIR_ON_OPEN="TRUE", GDAL_NUM_THREADS=1),
        rasterio.open("image", driver=DRIVERS[file_format], opener=opener) as dataset,
    ):
        if dataset.get_tag_item("OVERVIEW_FILE", "OVERVIEWS"):  # Any look at a mask would open it.
            raise InputError("its metadata names another file. Save it without OVERVIEW_FILE")
        yield dataset


def read_window(dataset: Any, box: Box) -> Array:
    """Read the samples in a box, (h, w, bands)."""
    return np.moveaxis(dataset.read(window=_window(box)), 0, -1)


def with_mask_and_scale(raster: Raster, file: BinaryIO, dataset: Any, box: Box) -> Raster:
    """Add to the pixels of a box what GDAL knows of them. A mask may be in a .msk file."""
    valid, flags = None, dataset.mask_flag_enums[0]
    if flags == [MaskFlags.per_dataset]:
        valid = dataset.read_masks(1, window=_window(box))
    elif os.path.isfile(mask_path := f"{getattr(file, 'name', '')}.msk"):
        with open(mask_path, "rb") as mask_file, opened(mask_file, "Tiff") as mask:
            if mask.shape != dataset.shape:
                raise InputError("its .msk file has another size. Remove that, or make it again")
            valid = mask.read(1, window=_window(box))
    masked = None if valid is None else valid == 0
    return raster._replace(nodata=dataset.nodata, masked=masked, pixel_size=pixel_size(dataset))


def read_jpeg2000(file: BinaryIO, box: Box | None, max_pixels: int) -> Raster:
    """Read a JPEG 2000 file, or a box of it. A band is alpha only if the file says so."""
    with opened(file, "Jpeg2K") as dataset:
        box = clipped(box, dataset.width, dataset.height, max_pixels, dataset.count)
        pixels, colors = read_window(dataset, box), dataset.colorinterp
        if dataset.count == 3 and SYCC in file.read(256):  # GDAL would not convert it to RGB.
            file.seek(0)
            pixels = opencv_pixels(file.read())[box[1] : box[3], box[0] : box[2]]
        elif colors[0] == ColorInterp.palette:
            pixels = np.array([*dataset.colormap(1).values()], np.uint8)[pixels[..., 0]]
        has_alpha = colors[-1] in (ColorInterp.alpha, ColorInterp.palette)
        raster = Raster(pixels, "last" if has_alpha else "none")
        return with_mask_and_scale(raster, file, dataset, box)


def pixel_size(dataset: Any) -> float | None:
    """Return the side of a pixel on the ground in meters, if the raster has a coordinate system."""
    crs, side = dataset.crs, math.sqrt(abs(dataset.transform.determinant))
    if crs and crs.is_geographic:
        latitude = math.radians(dataset.transform.f)
        return side * METERS_PER_DEGREE * math.sqrt(abs(math.cos(latitude)))
    if crs and "Mercator_1SP" in crs.wkt:  # Web Mercator's meters are true only at the equator.
        side /= math.cosh(math.radians(dataset.transform.f / METERS_PER_DEGREE))
    return side * crs.linear_units_factor[1] if crs and crs.is_projected else None


def georeferencing(file: BinaryIO, file_format: str, origin: Array, step: int) -> dict[str, Any]:
    """Return the `crs` and the `transform` or `gcps` for a map of an image, or {} if it has none.

    The map starts at the image's pixel `origin`, and its pixels are `step` of those wide.
    """
    crs, transform, points = (
        None,
        _world_file(Path(file.name)) if hasattr(file, "name") else None,
        [],
    )
    if file_format in DRIVERS:
        # GDAL lacks some of TIFF's codecs, such as that of many slides.
        with suppress(RasterioIOError), opened(file, file_format) as dataset:
            points, crs = dataset.gcps[0], dataset.crs or dataset.gcps[1]
            transform = transform if dataset.transform.is_identity else dataset.transform
    to_image = Affine(step, 0, origin[0], 0, step, origin[1])
    if transform:
        return {"crs": crs, "transform": transform @ to_image}
    for point in points:
        point.col, point.row = ~to_image @ (point.col, point.row)
    return {"crs": crs or rasterio.CRS(), "gcps": points} if points else {}


def geotiff(
    bands: Array, *, palette: Array | None = None, names: Sequence[str] = (), **keys: Any
) -> bytes:
    """Encode (bands, h, w) values, with (colors, 3) colors for them or a name for each band."""
    keys |= dict(zip(("count", "height", "width"), bands.shape, strict=True))
    with _ignore_missing_georeference(), rasterio.MemoryFile() as file:
        with file.open(
            "GTiff", dtype=bands.dtype, compress="deflate", interleave="band", **keys
        ) as raster:
            if palette is not None:
                raster.write_colormap(1, dict(enumerate(palette.tolist())))
            raster.descriptions = names or raster.descriptions
            raster.write(bands)
        return bytes(file.read())


def _world_file(image: Path) -> Affine | None:
    """Read the a.jgw, a.jpgw or a.wld beside an a.jpg, which GDAL cannot do through an opener."""
    for ending in f"{image.suffix[:2]}{image.suffix[-1:]}w", f"{image.suffix}w", ".wld":
        for spelling in ending.lower(), ending.upper():
            with suppress(OSError, ValueError):
                return loadsw(image.with_suffix(spelling).read_text("utf-8-sig"))
    return None


def _ignore_missing_georeference() -> Any:
    return warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning)


def _window(box: Box) -> tuple[tuple[int, int], tuple[int, int]]:
    left, top, right, bottom = box
    return (top, bottom), (left, right)
