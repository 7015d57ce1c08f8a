"""The demo's images: turned, rescaled and relit crops of pictures that scikit-image ships.

Each picture is a class. Training crops come from its top-left and bottom-right quarters and test
crops from the other two, so no pixel is in both.
"""

from pathlib import Path

import cv2
import numpy as np
from skimage import data

from softbow.core.arrays import Array, FloatArray
from softbow.core.atomic import atomic_write
from softbow.core.seeds import stream

PICTURES = {
    "astronaut": data.astronaut,
    "brick": data.brick,
    "cat": data.chelsea,
    "coffee": data.coffee,
    "coins": data.coins,
    "galaxies": data.hubble_deep_field,
    "grass": data.grass,
    "gravel": data.gravel,
    "moon": data.moon,
    "tissue": data.immunohistochemistry,
}
QUARTERS = {"train": [(0, 0), (1, 1)], "test": [(0, 1), (1, 0)]}
COUNTS = {"train": 20, "test": 80}
SIDE = 80
ZOOMS = (0.8, 1.25)
DEGREES = 30


def write_images(folder: Path) -> None:
    """Write `train/<class>` and `test/<class>`. Earlier ones stay, so that the store is reused."""
    if folder.exists():
        return
    with atomic_write(folder) as new:
        for label, picture in PICTURES.items():
            for part, count in COUNTS.items():
                (new / part / label).mkdir(parents=True)
                for number, crop in enumerate(crops(picture(), part, count, label)):
                    file = new / part / label / f"{number:02}.png"
                    file.write_bytes(cv2.imencode(".png", crop)[1].tobytes())


def crops(picture: Array, part: str, count: int, *salt: object) -> list[Array]:
    grey = cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY) if picture.ndim == 3 else picture
    height, width = grey.shape[0] // 2, grey.shape[1] // 2
    regions = [
        grey[row * height :, column * width :][:height, :width] / np.float32(255)
        for row, column in QUARTERS[part]
    ]
    rng = stream("demo", part, *salt)
    return [_relit(_cut(regions[number % 2], rng), rng) for number in range(count)]


def _cut(region: FloatArray, rng: np.random.Generator) -> FloatArray:
    zoom, degrees = np.exp(rng.uniform(*np.log(ZOOMS))), rng.uniform(-DEGREES, DEGREES)
    reach = SIDE / zoom / np.sqrt(2)
    center = rng.uniform(reach, np.array(region.shape[::-1]) - reach)
    warp = cv2.getRotationMatrix2D(tuple(center), degrees, zoom)
    warp[:, 2] += SIDE / 2 - center
    return np.asarray(cv2.warpAffine(region, warp, (SIDE, SIDE)))


def _relit(crop: FloatArray, rng: np.random.Generator) -> Array:
    """Change the gamma, light it from one side, and add sensor noise."""
    slope = np.tensordot(rng.uniform(-0.3, 0.3, 2), np.indices(crop.shape) / SIDE - 0.5, 1)
    lit = crop ** rng.uniform(0.7, 1.4) * (rng.uniform(0.7, 1) + slope)
    return np.round(255 * np.clip(lit + rng.normal(0, 0.01, crop.shape), 0, 1)).astype(np.uint8)
