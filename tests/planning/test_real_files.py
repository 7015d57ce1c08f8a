"""Runs on images that are not ordinary photos."""

from pathlib import Path
from unittest import mock

import cv2
import numpy as np
import pytest
import rasterio
import tifffile

from tests.commands import read_rows, softbow
from tests.runs import computed, numbers, run

FAST = "--config", "presets/fast", "--set", "dataset.splits.folds=2"


@pytest.fixture
def tiles(tmp_path, monkeypatch, rng):
    """Write two classes of textures that differ only in the brightness of their last band."""
    monkeypatch.chdir(tmp_path)

    def write(bands, side=40):
        for label, gain in (("dim", 1000), ("bright", 3000)):
            Path("data", label).mkdir(parents=True)
            for number in range(6):
                pixels = (
                    rng.random((bands, side, side))
                    * np.r_[[2000] * (bands - 1), gain][:, None, None]
                )
                options = {"photometric": "minisblack", "metadata": {"axes": "CYX"}}
                tifffile.imwrite(f"data/{label}/{number}.tif", np.uint16(pixels), **options)

    return write


def score(*settings):
    ended = softbow("train", "data", *FAST, *(f"--set=dataset.{s}" for s in settings))
    assert ended.status == 0, ended
    return float(read_rows("softbow-model/summary.csv")[0]["accuracy_mean"]), ended.err


@pytest.mark.parametrize("bands", [2, 13])
def test_a_preset_names_the_bands_that_it_drops_and_can_use_all(tiles, bands):
    tiles(bands)
    assert f"bright/0.tif and 11 more: of {bands} bands, only" in score()[1]
    assert f"of {bands} bands" in softbow("predict", "softbow-model", "data").err
    assert score("bands=all")[0] == 1
    assert "bands" not in softbow("predict", "softbow-model", "data").err
    assert all(row["label"] in row["path"] for row in read_rows("predictions.csv"))


def test_with_a_range_a_preset_sees_the_brightness_of_grey_images(tiles):
    tiles(1)
    accuracy, said = score("range=4095")
    assert accuracy == 1
    assert "data: 12 images in 2 classes: bright (6), dim (6)" in said.splitlines()[0]


def test_an_image_whose_descriptors_fade_is_named(tiles):
    tiles(1)
    score()
    pixels = tifffile.imread("data/dim/0.tif").squeeze().astype(np.float32)
    tifffile.imwrite("odd.tif", pixels + 1e5)
    assert "offset" in softbow("predict", "softbow-model", "odd.tif").err
    cv2.imwrite("faint.png", np.uint8(250 + np.indices((64, 64))[0] // 20))
    assert (
        "faint.png: nearly all descriptors fade"
        in softbow("predict", "softbow-model", "faint.png").err
    )


def test_min_side_computes_again_only_where_it_matters(images, warm, clean):
    assert computed(run(images, warm, {"dataset.min_side": 48})) == {}
    enlarged = run(images, warm, {"dataset.min_side": 60})
    assert numbers(enlarged) == numbers(run(images, warm.parent / "new", {"dataset.min_side": 60}))
    assert numbers(enlarged) != clean.numbers == numbers(run(images, warm))


def write_masked(path):
    profile = {"width": 48, "height": 48, "count": 1, "dtype": "uint8"}
    with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=True), rasterio.open(path, "w", **profile) as raster:
        raster.write(np.arange(48 * 48).reshape(1, 48, 48).astype(np.uint8))
        raster.write_mask(np.tri(48, k=20, dtype=bool))


@pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
@pytest.mark.parametrize(
    ("release", "is_masked", "again"),
    [("0.1.0", False, {"extract": 1}), ("0.2.0", False, {}), ("0.2.0", True, {"extract": 1})],
)
def test_blocks_that_a_release_may_have_misread_are_read_again(
    own_images, store, release, is_masked, again
):
    tifffile.imwrite(path := own_images / "class0/a.tif", cv2.imread(f"{own_images}/class0/00.png"))
    if is_masked:
        write_masked(path)
    with mock.patch("softbow.storage.groups.__version__", release):
        run(own_images, store)
    assert computed(run(own_images, store)) == again
    assert computed(run(own_images, store)) == {}
