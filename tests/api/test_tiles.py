import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import rasterio
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from rasterio.control import GroundControlPoint
from rasterio.transform import from_gcps

from softbow import load
from softbow.core.errors import InputError
from softbow.core.items import Item
from softbow.datasets.readers import boxes
from softbow.datasets.readers.reader import Reader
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
    bands = np.atleast_3d(pixels).transpose(2, 0, 1)
    keys = dict(zip(("count", "height", "width"), bands.shape, strict=True))
    keys |= {"crs": "EPSG:32633", "transform": WORLD, "dtype": bands.dtype}
    with rasterio.open("scene.tif", "w", **keys | options) as file:
        file.write(bands)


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
    centers = [WORLD @ (48 * x + 24, 48 * y + 24) for y, x in np.ndindex(LAYOUT.shape)]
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


def labels_of(model, name, *flags):
    ended = softbow("predict", model, name, "--tile=48", *flags)
    assert ended.status == 0, ended.err
    rows = read_rows("predictions.csv")
    return [-1 if row["flag"] == "blank" else int(row["label"][-1]) for row in rows], ended.err


@pytest.mark.parametrize("options", [{}, {"photometric": "ycbcr"}, {"interleave": "band"}], ids=str)
@pytest.mark.parametrize("tiled", [False, True])
def test_jpeg_in_a_tiff_is_read_in_windows(stripes, mosaic, options, tiled):
    write_geotiff(np.dstack([mosaic] * 3), compress="jpeg", blockysize=16, tiled=tiled, **options)
    assert labels_of(stripes, "scene.tif")[0] == LAYOUT.ravel().tolist()


@pytest.mark.parametrize(
    "kind", ["jpeg", "jpeg2000", "ome", "ome channels", "label first", "named"]
)
def test_a_slide_is_read_at_its_largest_level(stripes, mosaic, rng, kind):
    rgb, label = np.dstack([mosaic] * 3), rng.integers(0, 255, (20, 20, 3), np.uint8)
    name = "a.svs" if "jpeg" in kind else "a.ome.tif"
    with tifffile.TiffWriter(name) as tiff:
        if "jpeg" in kind:
            keys = {"description": "Aperio Image Library", "metadata": None}
            codec = "jpeg" if kind == "jpeg" else 33005
            tiff.write(rgb, tile=(32, 32), compression=codec, photometric="rgb", **keys)
            tiff.write(rgb[::4, ::4], **keys)
            tiff.write(rgb[::2, ::2], tile=(32, 32), **keys)
            tiff.write(label, subfiletype=1, description="Aperio\nlabel 20x20", metadata=None)
        else:
            if kind in ("label first", "named"):
                tiff.write(label, metadata={"Name": "label"})
            base, keys = rgb, {"tile": (32, 32)}
            small = rgb[::2, ::2]
            if kind == "named":
                keys["metadata"] = {"Name": "labelled macrophages"}
            if kind == "ome channels":
                base, small = base.transpose(2, 0, 1), small.transpose(2, 0, 1)
                keys |= {"photometric": "minisblack", "metadata": {"axes": "CYX"}}
            tiff.write(base, subifds=1, **keys)
            tiff.write(small, subfiletype=1, **keys)
            tiff.write(label)
    with mock.patch.object(boxes, "decode", None):
        assert labels_of(stripes, name, "--map=maps")[0] == LAYOUT.ravel().tolist()


def test_a_file_of_two_slides_is_refused(stripes, mosaic):
    with tifffile.TiffWriter("a.ome.tif") as tiff:
        for picture in mosaic, mosaic[:64]:
            tiff.write(picture, subifds=1)
            tiff.write(picture[::2, ::2], subfiletype=1)
    assert "several pages" in softbow("predict", stripes, "a.ome.tif", "--tile=48").err


@pytest.mark.parametrize("how", ["mask", "msk", "alpha", "sixth band", "png", "jp2"])
def test_masks_and_clear_alpha_count_as_nodata(stripes, mosaic, how):
    mosaic, valid = np.maximum(mosaic, 1), np.zeros(mosaic.shape, np.uint8)
    valid[:, :84] = 255
    write_geotiff(np.where(valid, mosaic, 0), nodata=0)
    assert labels_of(stripes, "scene.tif")[0] == [0, 1, -1, 2, -1, -1]
    expected, name = read_rows("predictions.csv"), "scene.png" if how == "png" else "scene.tif"
    if how == "png":
        Image.fromarray(np.dstack([mosaic, valid])).save(name)
    elif how == "sixth band":
        keys = {"planarconfig": "contig", "extrasamples": [0, 0, 0, 0, 2]}
        tifffile.imwrite(name, np.dstack([mosaic] * 5 + [valid]), photometric="minisblack", **keys)
    elif how in ("alpha", "jp2"):
        lossless = {"driver": "JP2OpenJPEG", "codec": "jp2", "reversible": True, "quality": 100}
        write_geotiff(np.dstack([mosaic, valid]), alpha="yes", **lossless if how == "jp2" else {})
    else:
        write_geotiff(mosaic)
        with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=how == "mask"), rasterio.open(name, "r+") as file:
            file.write_mask(valid)
        assert Path("scene.tif.msk").exists() == (how == "msk")
    assert "count as nodata" in labels_of(stripes, name, "--map=maps")[1]
    assert read_rows("predictions.csv") == [row | {"path": name} for row in expected]
    assert tifffile.imread("maps/scene-classes.tif").tolist() == [[1, 2, 0], [3, 0, 0]]


@pytest.mark.parametrize(
    ("name", "world"),
    [("a.jpg", "a.jgw"), ("a.PNG", "a.PGW"), ("a.tif", "a.tfw"), ("a.jpeg", "a.wld")],
)
def test_a_world_file_places_the_maps_and_a_lack_of_one_is_said(stripes, mosaic, name, world):
    Image.fromarray(mosaic).save(name)
    assert "its maps have no position" in labels_of(stripes, name, "--map=maps")[1]
    Path(world).write_text("0.5\n0\n0\n-0.5\n400000.25\n4999999.75\n")
    assert "names no coordinate system" in labels_of(stripes, name, "--map=maps")[1]
    with rasterio.open("maps/a-classes.tif") as classes:
        assert_allclose(classes.xy(1, 2), WORLD @ (120, 72))


@pytest.mark.parametrize("how", ["JP2OpenJPEG", "PNG", "points"])
def test_other_georeferencing_places_the_maps(stripes, mosaic, how):
    if how == "points":
        corners = [GroundControlPoint(y, x, *WORLD @ (x, y)) for x in (0, 144) for y in (0, 96)]
        write_geotiff(mosaic, transform=None, gcps=corners)
    else:
        write_geotiff(mosaic, driver=how, codec="jp2")
        assert Path("scene.tif.aux.xml").exists() == (how == "PNG")
    assert "its maps" not in labels_of(stripes, "scene.tif", "--map=maps")[1]
    with rasterio.open("maps/scene-classes.tif") as classes:
        points, crs = classes.gcps if how == "points" else (None, classes.crs)
        assert crs.to_epsg() == 32633
        assert_allclose(
            (from_gcps(points) if points else classes.transform) @ (2.5, 1.5), WORLD @ (120, 72)
        )


@pytest.mark.parametrize("how", ["image", "mask", "overview", "notes"])
def test_no_file_makes_gdal_open_another(stripes, mosaic, how):
    """Whoever opened the pipe would wait for ever, or here be let go and noticed."""
    os.mkfifo(pipe := os.path.abspath("pipe.tif"))
    virtual = (
        '<VRTDataset rasterXSize="144" rasterYSize="96"><Metadata><MDI key="INTERNAL_MASK_FLAGS_1">'
        '2</MDI></Metadata><VRTRasterBand dataType="Byte" band="1"><SimpleSource>'
        f"<SourceFilename>{pipe}</SourceFilename></SimpleSource></VRTRasterBand></VRTDataset>"
    )
    write_geotiff(mosaic)
    if how == "overview":
        with rasterio.open("scene.tif", "r+") as file:
            file.update_tags(ns="OVERVIEWS", OVERVIEW_FILE=pipe)
    elif how == "notes":
        item = f'<Metadata domain="OVERVIEWS"><MDI key="OVERVIEW_FILE">{pipe}</MDI></Metadata>'
        Path("scene.tif.aux.xml").write_text(f"<PAMDataset>{item}</PAMDataset>")
    else:
        Path("scene.tif" if how == "image" else "scene.tif.msk").write_text(virtual)
    with ThreadPoolExecutor() as threads:
        running, opened = threads.submit(read_a_tile), False
        while not running.done():
            with suppress(OSError):
                os.close(os.open(pipe, os.O_WRONLY | os.O_NONBLOCK))
                opened = True
    assert not opened
    assert isinstance(running.exception(), InputError)


def read_a_tile():
    return Reader().read(Item("", "scene.tif", box=(0, 0, 48, 48), is_tile=True))


def test_another_scale_than_the_training_images_is_named(rng, mosaic):
    for label, number in np.ndindex(2, 5):
        write_geotiff(draw(label, rng, side=48))
        os.renames("scene.tif", f"chips/class{label}/{number}.tif")
    assert softbow("train", "chips", "--config=presets/fast", "--out=model").status == 0
    write_geotiff(mosaic)
    assert " m wide" not in labels_of("model", "scene.tif")[1]
    degree = 0.5 / 111_320
    write_geotiff(
        mosaic, crs="EPSG:4326", transform=rasterio.Affine(2 * degree, 0, 9, 0, -degree, 60)
    )
    assert " m wide" not in labels_of("model", "scene.tif")[1]
    at_60_north = rasterio.Affine(1, 0, 1e6, 0, -1, 8_399_738)
    write_geotiff(mosaic, crs="EPSG:3857", transform=at_60_north)
    assert read_a_tile()[0].pixel_size == pytest.approx(0.5, rel=1e-3)
    write_geotiff(mosaic, transform=WORLD @ rasterio.Affine.scale(4))
    said = labels_of("model", "scene.tif")[1]
    assert "pixels are 2 m wide, and those of the training images 0.5 m" in said
