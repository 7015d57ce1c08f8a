"""Satellite, microscope and thermal images, transparency, and the formats of phones."""

import io
import time

import cv2
import numpy as np
import pytest
import rasterio
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from softbow.core.errors import InputError, MissingExtra
from softbow.core.items import Item
from softbow.datasets.files import look_up
from softbow.datasets.readers import images
from softbow.datasets.readers.reader import Reader

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")

CODECS = [
    *({"compress": name} for name in ("lzw", "deflate", "zstd", "packbits", "lzma", "lerc")),
    {"compress": "lzw", "predictor": 2, "interleave": "band"},
    {"compress": "deflate", "tiled": True, "blockxsize": 16, "blockysize": 16, "bigtiff": "yes"},
    {"compress": "lzw", "endianness": "big"},
    {"driver": "COG", "blocksize": 128},
]


@pytest.fixture
def scene(rng):
    """(48, 64, 13) smooth levels from 0.1 to 0.9."""
    bands = [cv2.resize(rng.uniform(0.1, 0.9, (6, 8)), (64, 48)) for _ in range(13)]
    return np.dstack(bands)


@pytest.fixture
def read(tmp_path):
    def read_file(name="a.tif", **settings):
        return Reader(**settings).read(Item(name, str(tmp_path / name)))[0]

    return read_file


@pytest.fixture
def geotiff(tmp_path):
    def write(pixels, driver="GTiff", **options):
        bands = np.atleast_3d(pixels).transpose(2, 0, 1)
        shape = dict(zip(("count", "height", "width"), bands.shape, strict=True))
        with rasterio.open(
            tmp_path / "a.tif", "w", driver, dtype=bands.dtype, **shape, **options
        ) as f:
            f.write(bands)

    return write


@pytest.mark.parametrize("codec", CODECS, ids=str)
@pytest.mark.parametrize("dtype", ["uint8", "uint16", "int16", "float32"])
def test_whatever_gdal_writes_is_its_pixels(geotiff, read, scene, codec, dtype):
    for count in (1, 2, 3, 4, 13):
        pixels = (250 * np.tile(scene[..., :count], (3, 3, 1))).astype(dtype)
        geotiff(pixels, **codec)
        assert_allclose(read(bands="all", range=250), pixels.squeeze() / 250, atol=1e-6)


@pytest.mark.parametrize(
    "options",
    [
        {"compress": "jpeg"},
        {"compress": "jpeg", "photometric": "ycbcr"},
        {"compress": "jpeg", "interleave": "band"},
        {"compress": "webp"},
        {"driver": "COG", "compress": "jpeg"},
    ],
    ids=str,
)
def test_lossy_codecs_are_near_their_pixels(geotiff, read, scene, options):
    geotiff(np.uint8(255 * scene[..., :3]), **options)
    assert np.abs(read(range=255) - scene[..., :3]).mean() < 0.03


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.uint16, np.float32])
def test_min_is_white_is_inverted_at_every_depth(tmp_path, read, scene, dtype):
    picture = scene[..., 0] > 0.5
    white = 1 if dtype in (bool, np.float32) else np.iinfo(dtype).max
    tifffile.imwrite(tmp_path / "a.tif", (~picture * white).astype(dtype), photometric="miniswhite")
    assert_array_equal(read(), picture)


@pytest.mark.parametrize("mode", ["P", "CMYK", "YCbCr"])
def test_other_color_spaces_become_rgb(tmp_path, read, scene, mode):
    image = Image.fromarray(np.uint8(255 * scene[..., :3])).convert(mode)
    image.save(tmp_path / "a.tif")
    assert_allclose(read(range=255), np.asarray(image.convert("RGB")) / 255, atol=0.02)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_tiff_is_turned_as_a_png_is(tmp_path, read, scene, orientation):
    image, exif = Image.fromarray(np.uint8(255 * scene[..., :3])), Image.Exif()
    exif[0x0112] = orientation
    image.save(tmp_path / "a.png", exif=exif)
    tifffile.imwrite(tmp_path / "a.tif", np.asarray(image), extratags=[(274, "H", 1, orientation)])
    assert_array_equal(read(), read("a.png"))


@pytest.mark.parametrize("kind", ["ome", "imagej"])
def test_channel_pages_are_bands(tmp_path, read, scene, kind):
    pixels = np.uint16(4000 * scene[..., :5])
    pages = pixels.transpose(2, 0, 1)
    tifffile.imwrite(tmp_path / "a.tif", pages, metadata={"axes": "CYX"}, **{kind: True})
    assert_allclose(read(bands=[5, 1], range=4000), pixels[..., [4, 0]] / 4000, atol=1e-6)
    assert read().remarks[0].startswith("of 5 bands, only bands 1 to 3 are used")
    assert read(bands="all", max_side=20).shape == (15, 20, 5)
    with pytest.raises(InputError, match="band 6, but it has 5"):
        read(bands=6)


@pytest.mark.parametrize(
    ("value", "tag", "key"),
    [(-9999, -9999, None), (np.nan, None, None), (7, None, 7), (-3.4e38,) * 3],
)
def test_nodata_takes_no_part_in_the_range(geotiff, read, scene, value, tag, key):
    pixels = np.float32(scene[..., 0])
    expected = pixels[16:] / pixels[16:].max()
    pixels[:16] = value
    geotiff(pixels, nodata=tag)
    image = read(nodata=key)
    assert_allclose(image[16:], expected, atol=1e-6)
    assert_allclose(image[:16], expected.mean(), atol=1e-5)


@pytest.mark.parametrize(("outlier", "dtype"), [(65535, "u2"), (-9999, "i2"), (1e30, "f4")])
def test_a_few_outliers_do_not_set_the_range(scene, outlier, dtype):
    pixels = (1000 * scene[..., 0]).astype(dtype)
    expected = pixels[3:] / pixels.max()
    pixels[:3, :3] = outlier
    image = Reader().convert(pixels)
    assert_allclose(image[3:], expected, atol=0.02)
    assert "clipped" in image.remarks[0]


@pytest.mark.parametrize(("offset", "span", "dtype"), [(29315, 300, "u2"), (293.15, 20, "f4")])
def test_an_offset_does_not_set_the_range(scene, offset, span, dtype):
    pixels = (offset + span * scene[..., 0]).astype(dtype)
    expected = (pixels - pixels.min()) / np.ptp(pixels)
    assert_allclose(Reader().convert(pixels), expected, atol=1e-4)
    assert_allclose(Reader(range=[offset, offset + span]).convert(pixels), scene[..., 0], atol=0.01)


def test_a_picture_of_8_bits_is_only_divided_by_its_maximum_in_any_type(rng):
    stars, fog = rng.integers(0, 9, (40, 40), np.uint8), rng.integers(240, 250, (40, 40), np.uint8)
    stars[5, 5] = 255
    for picture in (stars, fog):
        for copy in (picture, picture * np.uint16(257), picture * np.uint16(16), picture / 255):
            assert_allclose(Reader().convert(copy), picture / picture.max(), atol=1e-6)


@pytest.mark.parametrize("mode", ["RGBA", "LA"])
@pytest.mark.parametrize("name", ["a.png", "a.tif", "a.webp"])
def test_hidden_color_never_matters(tmp_path, read, scene, rng, mode, name):
    colors = np.uint8(255 * scene[..., : len(mode) - 1])
    alpha = np.repeat([0, 128, 255], 16)[:, None, None] * np.ones((48, 64, 1))
    expected = (colors * alpha / 255 + 204 * (1 - alpha / 255)).squeeze() / 255
    colors[:16] = rng.integers(0, 256, colors[:16].shape)
    pixels = np.dstack([colors, np.uint8(alpha)])
    Image.fromarray(pixels).save(tmp_path / name, lossless=True, exact=True)
    assert_allclose(read(name, range=255), expected, atol=0.003)
    assert_array_equal(Reader().convert(pixels), read(name))


@pytest.mark.parametrize("ink", [0, 255])
@pytest.mark.parametrize("name", ["a.png", "a.gif"])
def test_ink_on_a_transparent_canvas_is_seen(tmp_path, read, ink, name):
    pixels = np.full((20, 20, 4), ink, np.uint8)
    pixels[..., 3] = 255 * np.eye(20)
    Image.fromarray(pixels).save(tmp_path / name)
    assert abs(read(name)[0, 0] - read(name)[0, 1]) > 0.19


def test_an_infrared_band_is_not_alpha_even_if_the_file_says_so(geotiff, read, scene):
    pixels = np.uint8(255 * scene[..., :4])
    geotiff(pixels, photometric="rgb", alpha="yes")
    assert_array_equal(read(), Reader().convert(pixels[..., :3]))
    assert "of 4 bands" in read().remarks[0]
    assert_array_equal(read(bands=4), Reader().convert(pixels[..., 3]))


def test_avif_and_heic_are_read(tmp_path, read, scene, monkeypatch):
    import pillow_heif

    image = Image.fromarray(np.uint8(255 * scene[..., :3]))
    image.save(tmp_path / "a.avif", quality=95)
    pillow_heif.from_pillow(image).save(file := io.BytesIO(), quality=95)
    (tmp_path / "a.heic").write_bytes(file.getvalue())
    for name in ("a.avif", "a.heic"):
        assert np.abs(read(name, range=255) - scene[..., :3]).mean() < 0.02
    monkeypatch.setattr(images, "find_spec", lambda name: None)
    with pytest.raises(MissingExtra, match=r"\.\[heic\]"):
        read("a.heic")


@pytest.mark.parametrize(("keys", "shape"), [({}, (96, 128)), ({"max_side": 100}, (75, 100))])
def test_min_side_enlarges_and_gives_way_to_max_side(scene, keys, shape):
    assert Reader(min_side=96, **keys).convert(scene[..., 0]).shape == shape
    assert_array_equal(Reader(min_side=48).convert(scene[..., 0]), Reader().convert(scene[..., 0]))


@pytest.mark.parametrize("rows", [1, 16, 40])
def test_nodata_that_is_not_declared_is_clipped_at_any_share(scene, rows):
    pixels = np.int16(1000 * scene[..., 0])
    expected = pixels[rows:] / pixels[rows:].max()
    pixels[:rows] = -9999
    image = Reader().convert(pixels)
    assert_allclose(image[rows:], expected, atol=1e-6)
    assert "clipped" in image.remarks[0]


def test_the_limit_of_float32_is_nodata_however_it_is_rounded(geotiff, read, scene):
    pixels = np.float32(scene[..., 0])
    pixels[:16] = np.finfo(np.float32).min
    geotiff(pixels, nodata=-3.4e38)
    assert_allclose(read(range=1)[:16], pixels[16:].mean(), atol=1e-5)


def test_hot_pixels_of_every_level_leave_the_picture_its_contrast(scene):
    pixels = np.uint16(1000 * np.tile(scene[..., 0], (5, 5)))
    pixels[0, :40] = np.linspace(1500, 65535, 40)
    assert Reader().convert(pixels)[1:].max() > 0.25


def test_the_quick_look_at_a_few_pixels_changes_no_range(rng, monkeypatch):
    pictures = [
        rng.gamma(rng.uniform(0.2, 9), 50, (90, 90)) + rng.choice([-300, 0, 400, 9000])
        for _ in range(200)
    ]
    quick = [Reader().convert(picture) for picture in pictures]
    monkeypatch.setattr("softbow.datasets.readers.pixels._is_spread", lambda *_: False)
    assert_array_equal(quick, [Reader().convert(picture) for picture in pictures])


def test_a_band_that_is_only_guessed_to_be_alpha_is_named_and_can_be_used(scene):
    pixels = np.uint8(255 * scene[..., :4])
    pixels[:30, :, 3] = 255
    assert Reader().convert(pixels).remarks[0].startswith("band 4 is taken for alpha")
    assert_allclose(Reader(bands="all").convert(pixels), pixels / 255, atol=1e-6)


@pytest.mark.parametrize("levels", [65535, [3000, 4000], 10])
def test_a_range_that_misses_the_pixels_is_named(scene, levels):
    pixels = np.uint16(1000 * scene[..., 0])
    assert "outside dataset.range" in Reader(range=levels).convert(pixels).remarks[0]
    assert not Reader(range=4095).convert(pixels).remarks


@pytest.mark.parametrize("exif", [b"not a block", b"II*\0\xff", b"MM\0*\0\0\0\x08\0\x09"])
@pytest.mark.filterwarnings("ignore:.*EXIF")
def test_a_broken_exif_block_does_not_matter_with_alpha(tmp_path, read, scene, exif):
    image = Image.fromarray(np.uint8(255 * scene[..., :4]))
    image.save(tmp_path / "a.png", exif=b"Exif\0\0" + exif)
    image.save(tmp_path / "b.png")
    assert_array_equal(read("a.png"), read("b.png"))


@pytest.mark.parametrize("count", [2, 4, 5])
def test_a_band_of_jpeg_2000_is_alpha_only_if_the_file_says_so(geotiff, read, scene, count):
    pixels = np.uint8(255 * scene[..., :count])
    pixels[:30, :, -1] = 255
    geotiff(pixels, "JP2OpenJPEG", codec="jp2", reversible=True, quality=100)
    assert_array_equal(read(), Reader().convert(pixels[..., : 1 if count == 2 else 3]))
    assert read().remarks[0].startswith(f"of {count} bands")
    if count < 5:
        geotiff(pixels, "JP2OpenJPEG", codec="jp2", reversible=True, quality=100, alpha="on")
        assert_array_equal(read(), Reader().convert(pixels))


@pytest.mark.parametrize("mode", ["1", "L", "P", "RGB", "RGBA", "CMYK", "YCbCr", "I;16", "F"])
@pytest.mark.parametrize("compression", ["raw", "tiff_lzw"])
def test_a_box_of_a_tiff_is_that_part_of_the_whole(tmp_path, read, scene, mode, compression):
    image = Image.fromarray(np.uint8(255 * scene[..., :3]))
    image.convert("L" if mode == "I;16" else mode).convert(mode).save(
        tmp_path / "a.tif", compression=compression
    )
    box = Reader(range=255).read(Item("", str(tmp_path / "a.tif"), box=(5, 7, 70, 30)))[0]
    assert_array_equal(box, read(range=255)[7:30, 5:])


def test_only_a_file_with_a_position_or_a_mask_needs_rasterio(tmp_path, read, scene, monkeypatch):
    monkeypatch.setattr("softbow.datasets.readers.gdal.opened", None)
    tifffile.imwrite(tmp_path / "a.tif", np.float32(scene[..., 0]))
    assert_allclose(read(range=1), scene[..., 0], atol=1e-6)


def test_a_jpeg_2000_of_luma_and_chroma_becomes_rgb(tmp_path, read, scene):
    Image.fromarray(np.uint8(255 * scene[..., :3])).convert("YCbCr").save(tmp_path / "a.jp2")
    assert np.abs(read("a.jp2", range=255) - scene[..., :3]).mean() < 0.03


@pytest.mark.parametrize("bits", [10, 12, 14, 16])
def test_alpha_is_opaque_at_the_top_of_its_bits(tmp_path, read, scene, bits):
    pixels = np.uint16(np.dstack([scene[..., :3], np.ones(scene.shape[:2])]) * (2**bits - 1))
    tifffile.imwrite(tmp_path / "a.tif", pixels, photometric="rgb", extrasamples=["assocalpha"])
    tifffile.imwrite(tmp_path / "b.tif", pixels[..., :3], photometric="rgb")
    assert_array_equal(read("a.tif"), read("b.tif"))


@pytest.mark.parametrize("box", [None, (0, 0, 32, 32)])
@pytest.mark.parametrize("sidecar", ["msk", "aux.xml"])
def test_a_changed_sidecar_changes_the_stamp_and_the_digest(tmp_path, scene, sidecar, box):
    path, pixels, seen = str(tmp_path / "a.tif"), np.uint8(10 * scene[..., 0]), []
    tifffile.imwrite(path, pixels)
    for level in None, 3, 7:  # Not the mean, which is what fills a hole.
        time.sleep(0.02)  # A file's times have ticks of several milliseconds.
        if level and sidecar == "msk":
            tifffile.imwrite(f"{path}.msk", np.uint8(255 * (pixels != level)))
        elif level:
            band = f'<PAMRasterBand band="1"><NoDataValue>{level}</NoDataValue></PAMRasterBand>'
            (tmp_path / "a.tif.aux.xml").write_text(f"<PAMDataset>{band}</PAMDataset>")
        image, digest = Reader().read(Item("a", path, box=box))
        seen += [look_up([path])[0].stamp, digest, image.tobytes()]
    assert len(set(seen)) == 9
