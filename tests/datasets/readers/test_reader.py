import cv2
import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from softbow.core.errors import InputError
from softbow.core.items import Item
from softbow.datasets.readers import pixels
from softbow.datasets.readers.pixels import to_float
from softbow.datasets.readers.reader import Reader


@pytest.fixture
def photo(rng):
    coarse = rng.integers(0, 250, (6, 8, 3), np.uint8)
    return cv2.resize(coarse, (64, 48), interpolation=cv2.INTER_LINEAR)


def read(path, box=None, **settings):
    return Reader(**settings).read(Item("x", str(path), box=box))[0]


def turned(orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    return exif


@pytest.mark.parametrize("max_side", [None, 25])
@pytest.mark.parametrize("grey", [False, True])
def test_every_type_and_exposure_gives_the_same_image(tmp_path, photo, grey, max_side):
    photo = photo[..., 0] if grey else photo
    expected = Reader(max_side=max_side).convert(photo)
    assert expected.dtype == np.float32
    wide = photo.astype(np.uint16)
    for array in (photo, wide, wide * 16, wide * 257, photo / 255, np.float32(photo / 1e5)):
        tifffile.imwrite(tmp_path / "a.tif", array, photometric=None if grey else "rgb")
        image = read(tmp_path / "a.tif", max_side=max_side)
        assert_allclose(image, expected, atol=3e-7 if array.dtype.kind == "f" else 0, rtol=0)
        assert_array_equal(image, Reader(max_side=max_side).convert(array))


@pytest.mark.parametrize("name", ["a.png", "é 猫.bmp", "a.tif", "a.webp", "a.ppm", "a.jp2"])
def test_a_file_gives_its_rgb_values_over_their_maximum(tmp_path, photo, name):
    Image.fromarray(photo).save(tmp_path / name, lossless=True)
    assert_allclose(read(tmp_path / name), photo / photo.max(), atol=1e-7)


def test_a_tiff_in_planes_is_the_same_picture(tmp_path, photo):
    planes = np.moveaxis(photo, -1, 0).astype(np.uint16)
    tifffile.imwrite(tmp_path / "a.tif", planes, photometric="rgb", planarconfig="separate")
    assert_array_equal(read(tmp_path / "a.tif"), to_float(photo))


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.tif"])
def test_exif_rotation_is_applied_before_the_box(tmp_path, photo, name):
    options = {"quality": 100, "subsampling": 0} if name == "a.jpg" else {}
    Image.fromarray(np.rot90(photo)).save(tmp_path / name, exif=turned(6), **options)
    image = read(tmp_path / name, box=(10, 5, 99, 30), range=255)
    assert_allclose(image, photo[5:30, 10:] / 255, atol=0.02)


@pytest.mark.parametrize("orientation", [1, 6])
def test_a_large_jpeg_decoded_small_is_near_the_full_decoding(tmp_path, photo, orientation):
    large = Image.fromarray(cv2.resize(photo, (2403, 1801)))
    large.save(tmp_path / "a.jpg", exif=turned(orientation), quality=95)
    full = cv2.imread(str(tmp_path / "a.jpg"))[..., ::-1]
    expected = Reader(max_side=150, range=255).convert(full)
    assert_allclose(read(tmp_path / "a.jpg", max_side=150, range=255), expected, atol=0.03)


def test_shrinking_averages_areas_in_strips_or_whole_and_never_enlarges(photo, monkeypatch):
    means = (photo / 255).reshape(12, 4, 16, 4, 3).mean(axis=(1, 3))
    assert_allclose(Reader(max_side=16, range=255).convert(photo), means, atol=1e-6)
    whole = Reader(max_side=27).convert(photo)
    monkeypatch.setattr(pixels, "STRIP", 2000)
    assert_allclose(Reader(max_side=27).convert(photo), whole, atol=1e-6)
    assert Reader(max_side=500).convert(photo).shape == photo.shape


@pytest.mark.parametrize("color", [0, 128, (200, 100, 50)])
def test_one_level_of_noise_is_flat(color):
    flat = np.full((40, 40, 3), color, np.uint8)
    noisy = flat.copy()
    noisy[3, 3] += 1
    assert_array_equal(to_float(noisy), to_float(flat))
    assert not np.ptp(to_float(noisy), axis=(0, 1)).any()


@pytest.mark.parametrize("level", [0, 5, 200])
def test_one_level_of_8_bits_is_flat_in_any_type_but_faint_texture_is_not(level, rng):
    noisy = np.full((40, 40), level, np.uint8)
    noisy[3, 3] += 1
    for same in (noisy * np.uint16(257), noisy / np.float32(255)):
        assert_allclose(to_float(same), to_float(noisy), atol=1e-6)
    assert np.ptp(to_float(rng.random((40, 40)) / 1000)) > 0.9
    assert np.ptp(to_float(rng.integers(0, 200, (40, 40), np.uint16))) > 0.9


def test_negative_values_shift_a_stated_range_clips_and_a_mask_is_not_flat():
    assert to_float(np.array([[-2.0, 0, 6]])).tolist() == [[0, 0.25, 1]]
    assert to_float(np.array([[-2, 1, 6]]), range=4).tolist() == [[0, 0.25, 1]]
    assert to_float(np.array([[True, False]])).tolist() == [[1, 0]]


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.tif", "a.webp", "a.bmp", "a.gif"])
@pytest.mark.parametrize("kept", [0, 0.005, 0.1, 0.8])
def test_a_truncated_file_is_refused(tmp_path, photo, name, kept):
    Image.fromarray(photo).save(path := tmp_path / name)
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(InputError, match=r"empty|truncated|not a JPEG"):
        read(path)


@pytest.mark.parametrize("options", [{}, {"ome": True, "metadata": {"axes": "ZYX"}}])
def test_a_tiff_that_is_not_one_picture_is_refused(tmp_path, options):
    pages = np.ones((2, 9, 9), np.uint8)
    tifffile.imwrite(tmp_path / "a.tif", pages, photometric="minisblack", **options)
    with pytest.raises(InputError, match="several pages"):
        read(tmp_path / "a.tif")


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.tif"])
def test_too_many_pixels_are_refused_before_decoding(tmp_path, photo, name, monkeypatch):
    Image.fromarray(photo).save(tmp_path / name)
    assert read(tmp_path / name, max_pixels=64 * 48).shape == photo.shape
    monkeypatch.delattr(cv2, "imdecode")
    monkeypatch.delattr(tifffile, "imread")
    with pytest.raises(InputError, match=r"64x48 .* Raise dataset\.max_pixels"):
        read(tmp_path / name, max_pixels=64 * 48 - 1)


@pytest.mark.parametrize("arrays", [False, True])
def test_a_fault_of_the_file_system_passes_through(tmp_path, arrays):
    with pytest.raises(FileNotFoundError):
        read(tmp_path / "gone", arrays=arrays)


def test_the_digest_follows_content_and_box_and_grey_is_not_color(tmp_path, photo):
    for name in ("a.png", "b.png"):
        Image.fromarray(photo[..., [0, 0, 0]]).save(tmp_path / name)
    a, b = (Item(name, str(tmp_path / name)) for name in ("a.png", "b.png"))
    reader = Reader(max_side=32)
    assert reader.read(a)[1] == reader.read(b)[1] != reader.read(a._replace(box=(0, 0, 9, 9)))[1]
    assert reader.read(a)[0].shape == (24, 32)
    with pytest.raises(InputError, match="outside the 64x48 image"):
        reader.read(a._replace(box=(64, 0, 70, 9)))


def test_real_files_of_uncommon_forms_show_the_same_picture(data):
    pairs = [(f"exif/Landscape_{n}.jpg", "exif/Landscape_1.jpg") for n in (3, 6, 8)]
    pairs += [(f"pillow/hopper.{end}", "pillow/hopper.png") for end in ("gif", "webp", "jpg")]
    pairs += [("pillow/16bit.MM.cropped.tif", "pillow/16bit.cropped.tif")]
    pairs += [("pillow/tiff_strip_cmyk_jpeg.tif", "pillow/pil_sample_cmyk.jpg")]
    for pair in pairs:
        odd, plain = (read(data / "formats" / name, max_side=64) for name in pair)
        assert np.abs(odd - plain).mean() < 0.05, pair


def test_a_lab_tiff_is_converted_to_rgb(data):
    lab, rgb = (read(data / f"formats/pillow/hopper.{end}") for end in ("Lab.tif", "png"))
    assert np.corrcoef(lab.ravel(), rgb.ravel())[0, 1] > 0.95  # libtiff has a gamma of its own.


@pytest.mark.parametrize(
    ("options", "shape"),
    [
        ({"xmp": b'<x:xmpmeta><rdf:Description tiff:Orientation="6"/></x:xmpmeta>'}, (20, 30)),
        ({"exif": b"Exif\0\0broken"}, (20, 30)),
        (
            {"exif": b"Exif\0\0MM\0*\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0\x06" + bytes(6)},
            (30, 20),
        ),
    ],
    ids=["xmp", "broken exif", "exif"],
)
def test_a_large_jpeg_has_the_shape_of_a_small_one(tmp_path, photo, options, shape):
    for size in ((300, 200), (3000, 2000)):
        Image.fromarray(photo).resize(size).save(tmp_path / "a.jpg", **options)
        assert read(tmp_path / "a.jpg", max_side=30).shape[:2] == shape
