"""Small seeded textures that a tiny codebook tells apart, and the files around them."""

from pathlib import Path

import numpy as np
from PIL import Image


def draw(label, rng, *, classes=3, side=64, color=False):
    """Noisy uint8 stripes whose direction, and with `color` whose tint, depends on the class."""
    turn = (label + rng.uniform(-0.05, 0.05)) / classes
    y, x = np.indices((side, side))
    along = x * np.cos(np.pi * turn) + y * np.sin(np.pi * turn)
    image = 0.5 + 0.3 * np.sin(2 * np.pi * (along / rng.uniform(7, 11) + rng.random()))
    if color:
        image = image[..., None] * (0.7 + 0.3 * np.cos(2 * np.pi * (turn + np.arange(3) / 3)))
    image += rng.normal(0, 0.06, image.shape)
    return np.round(255 * image.clip(0, 1)).astype(np.uint8)


def striped_part(rng, flaw=None):
    """Draw stripes, with a patch of other stripes whose top left corner is at `flaw`."""
    image = draw(0, rng, side=96)
    if flaw:
        image[flaw[1] : flaw[1] + 24, flaw[0] : flaw[0] + 24] = draw(1.5, rng, side=24)
    return Image.fromarray(image)


def write_dataset(folder, *, classes=3, per_class=8, side=64, color=False, seed=0):
    """Write `folder/class0/00.png` and so on. An image does not depend on `per_class`."""
    folder = Path(folder)
    for label in range(classes):
        (folder / f"class{label}").mkdir(parents=True, exist_ok=True)
        for number in range(per_class):
            rng = np.random.default_rng([seed, label, number])
            image = draw(label, rng, classes=classes, side=side, color=color)
            Image.fromarray(image).save(folder / f"class{label}" / f"{number:02}.png")
    return folder


def annotate(root, image, boxes, size=(50, 40)):
    """Write the PASCAL VOC annotation of an image."""
    objects = "".join(
        "<object><bndbox><xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax>".format(*box)
        + "</bndbox></object>"
        for box in boxes
    )
    shape = "<size><width>{}</width><height>{}</height></size>".format(*size)
    (root / f"Annotations/{image}.xml").write_text(f"<annotation>{objects}{shape}</annotation>")


def drawn_part(rng, noise=6):
    """A (200, 200) picture of a solar cell: one design, under its own noise and small flaws."""
    import cv2

    cell = np.full((200, 200), 150, np.float32)
    cell[:, 5::12] -= 35
    cell[46:54] = cell[146:154] = 40
    for x, y in (0, 0), (0, 199), (199, 0), (199, 199):
        cv2.circle(cell, (x, y), 22, 20, -1)
    for _ in range(rng.integers(3)):
        start = rng.integers(20, 180, 2)
        cv2.line(cell, start.tolist(), (start + rng.integers(-25, 25, 2)).tolist(), 100, 1)
    grain = cv2.GaussianBlur(rng.standard_normal(cell.shape, np.float32), (0, 0), 1)
    return np.uint8(np.clip(cell * rng.uniform(0.9, 1.1) + 3.5 * noise * grain, 0, 255))
