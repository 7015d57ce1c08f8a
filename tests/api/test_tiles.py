from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import rasterio
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from softbow import load
from softbow.datasets.readers import boxes
from tests.commands import read_rows, softbow
from tests.drawing import draw

LAYOUT = np.array([[0, 1, 2], [2, -1, 0]])
WORLD = rasterio.Affine(0.5, 0, 4e5, 0, -0.5, 5e6)

pytestmark = pytest.mark.usefixtures("new")


@pytest.fixture
def mosaic(rng):
    """Two rows of three squares, of which one is black."""
    return np.block([[draw(n, rng, side=48) * np.uint8(n >= 0) for n in row] for row in LAYOUT])


def write_geotiff(pixels, **options):
    size = {"height": len(pixels), "width": pixels.shape[1], "count": 1, "dtype": pixels.dtype}
    with rasterio.open(
        "scene.tif", "w", crs="EPSG:32633", transform=WORLD, **size, **options
    ) as file:
        file.write(pixels, 1)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"compress": "lzw", "blockysize": 5},
        {"compress": "zstd", "tiled": True, "blockxsize": 32, "blockysize": 32},
    ],
    ids=["plain", "strips", "tiles"],
)
def test_each_tile_equals_its_crop_and_the_image_is_never_decoded_whole(stripes, mosaic, options):
    write_geotiff(mosaic, **options)
    with mock.patch.object(boxes, "decode", None):
        assert softbow("predict", stripes, "scene.tif", "--tile=48", "--stride=40").status == 0
    rows = read_rows("predictions.csv")
    edges = [[int(row[side]) for side in ("left", "top", "right", "bottom")] for row in rows]
    assert edges == [[x, y, x + 48, y + 48] for y in (0, 40, 48) for x in (0, 40, 80, 96)]
    crops = [mosaic[top:bottom, left:right] for left, top, right, bottom in edges]
    scores = load(stripes).decision_function(crops).max(axis=1)
    assert_allclose([float(row["score"]) for row in rows], scores, atol=1e-5)


@pytest.mark.parametrize("stride", [48, 24])
def test_the_rasters_open_in_place_and_are_empty_where_there_is_no_data(stripes, mosaic, stride):
    write_geotiff(mosaic, nodata=0)
    softbow("predict", stripes, "scene.tif", "--tile=48", f"--stride={stride}", "--map", "maps")
    centers = [WORLD * (48 * x + 24, 48 * y + 24) for y, x in np.ndindex(LAYOUT.shape)]
    with rasterio.open("maps/scene-classes.tif") as classes:
        assert (classes.crs.to_epsg(), classes.nodata) == (32633, 0)
        assert_allclose(classes.xy(0, 0), centers[0])
        assert_array_equal(np.ravel([*classes.sample(centers)]), LAYOUT.ravel() + 1)
    with rasterio.open("maps/scene-probabilities.tif") as raster:
        assert raster.descriptions == ("class0", "class1", "class2")
        assert_allclose(np.sum([*raster.sample(centers)], axis=1), [1, 1, 1, 1, np.nan, 1], 1e-5)
    assert [row["flag"] for row in read_rows("predictions.csv")].count("blank") >= 1
    assert Image.open("maps/scene.png").width > 1200


def test_boxes_share_one_decoding(stripes, mosaic):
    Image.fromarray(mosaic).save("scene.png")
    with mock.patch.object(boxes, "decode", side_effect=boxes.decode) as decode:
        softbow("predict", stripes, "scene.png", "--tile=48")
    assert (decode.call_count, len(read_rows("predictions.csv"))) == (1, 6)


def test_a_much_larger_image_gets_a_warning_without_tile(stripes, mosaic):
    tifffile.imwrite(Path("large.tif"), np.tile(mosaic, (2, 2)))
    assert "predict --tile" in softbow("predict", stripes, "large.tif").err
    assert "predict --tile" not in softbow("predict", stripes, "large.tif", "--tile=48").err


@pytest.mark.parametrize(("width", "columns"), [(100, 2), (130, 3), (144, 3)])
def test_each_pixel_of_a_raster_has_its_center_in_the_image(stripes, mosaic, width, columns):
    write_geotiff(mosaic[:, :width])
    softbow("predict", stripes, "scene.tif", "--tile=48", "--map", "maps")
    assert len(read_rows("predictions.csv")) == 6
    for name in ("classes", "probabilities"):
        with rasterio.open(f"maps/scene-{name}.tif") as raster:
            assert raster.shape == (2, columns)
