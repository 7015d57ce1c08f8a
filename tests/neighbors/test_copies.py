import io

import numpy as np
from PIL import Image
from skimage import data

from softbow.neighbors.copies import find_copies, thumbnail


def test_edited_copies_are_found_and_other_parts_of_the_same_picture_are_not():
    pictures = data.camera(), data.brick(), data.grass(), data.astronaut()[..., 1]
    corners = np.ndindex(2, 2)
    images = [
        Image.fromarray(p[256 * y :, 256 * x :][:256, :256]) for y, x in corners for p in pictures
    ]
    images[0].save(jpeg := io.BytesIO(), "JPEG", quality=30)
    images += [Image.open(jpeg), images[3].resize((100, 100)), images[4].crop((14, 6, 250, 240))]
    images += [Image.new("L", (64, 64), level) for level in (90, 91)]
    thumbnails = np.array([thumbnail(np.asarray(image, np.float32) / 255) for image in images])
    found = list(find_copies(thumbnails, range(len(images))))
    assert {frozenset(pair) for *pair, _ in found} == {*map(frozenset, [(0, 16), (3, 17), (4, 18)])}
    assert [*find_copies(thumbnails, range(4)), *find_copies(thumbnails, range(4, 21))] == found
