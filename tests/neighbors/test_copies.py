import io
from itertools import combinations

import numpy as np
import pytest
from PIL import Image
from skimage import data as samples

from softbow.neighbors.copies import ImageIndex, find_copies, thumbnail
from tests.drawing import drawn_part


def as_jpeg(image, quality=75):
    image.save(file := io.BytesIO(), "JPEG", quality=quality)
    return Image.open(file)


def copies_of(thumbnails, rows):
    index = ImageIndex.of(np.array_split(thumbnails, 3), len(thumbnails))
    return list(find_copies(index, rows, thumbnails.__getitem__))


def pairs_among(images):
    thumbnails = np.array([thumbnail(np.asarray(image, np.float32) / 255) for image in images])
    return {(min(pair), max(pair)) for *pair, _ in copies_of(thumbnails, range(len(images)))}


def with_planted_copies(images):
    """Give the share of the images that are listed with each other, and the missed copies."""
    copies = [
        as_jpeg(image.transpose(turn)) for image, turn in zip(images, Image.Transpose, strict=False)
    ]
    copies += [as_jpeg(images[7]), images[8].resize((images[8].width * 2, images[8].height * 2))]
    pairs, count = pairs_among(images + copies), len(images)
    listed = {index for pair in pairs if pair[1] < count for index in pair}
    return len(listed) / count, {(n, count + n) for n in range(len(copies))} - pairs


def test_edited_copies_are_found_and_other_parts_of_the_same_picture_are_not():
    pictures = samples.camera(), samples.brick(), samples.grass(), samples.astronaut()[..., 1]
    corners = np.ndindex(2, 2)
    images = [
        Image.fromarray(p[256 * y :, 256 * x :][:256, :256]) for y, x in corners for p in pictures
    ]
    images[0].save(jpeg := io.BytesIO(), "JPEG", quality=30)
    images += [Image.open(jpeg), images[3].resize((100, 100)), images[4].crop((14, 6, 250, 240))]
    images += [Image.new("L", (64, 64), level) for level in (90, 91)]
    thumbnails = np.array([thumbnail(np.asarray(image, np.float32) / 255) for image in images])
    found = copies_of(thumbnails, range(len(images)))
    assert {frozenset(pair) for *pair, _ in found} == {*map(frozenset, [(0, 16), (3, 17), (4, 18)])}
    assert copies_of(thumbnails, range(4)) + copies_of(thumbnails, range(4, 21)) == found


@pytest.mark.parametrize("noise", [2, 6])
def test_parts_of_one_design_are_no_copies_but_their_turned_copies_are(rng, noise):
    share, missed = with_planted_copies(
        [Image.fromarray(drawn_part(rng, noise)) for _ in range(150)]
    )
    assert (share < 0.02, missed) == (True, set())


def test_distinct_magnetic_tiles_are_no_copies(data):
    """The set has each tile under several exposures, so one exposure gives distinct tiles."""
    paths = sorted(data.glob("tiles/images/*/exp2_*"))
    paths.remove(data / "tiles/images/Blowhole/exp2_num_108923.jpg")  # The same tile as 108741.
    share, missed = with_planted_copies([Image.open(path).convert("L") for path in paths])
    assert (len(paths) > 80, share < 0.02, missed) == (True, True, set())


@pytest.mark.parametrize("versions", [8, 16])
def test_all_turns_and_qualities_of_one_image_form_one_set(rng, versions):
    others = [
        Image.fromarray(rng.integers(255, size=(12, 12), dtype="u1")).resize((96, 96))
        for _ in range(140)
    ]
    image = Image.fromarray(samples.camera()).resize((128, 128))
    turns = [image, *map(image.transpose, Image.Transpose)]
    copies = [*turns, *map(as_jpeg, turns)][:versions]
    assert pairs_among(copies + others) == {*combinations(range(versions), 2)}
