"""Draw the README's heat maps: three of the demo's classes, on a collage of their pictures.

    python scripts/draw_heat_map.py docs/heat.jpg

The pictures ship with scikit-image, and are CC0 or in the public domain.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image
from skimage import data

from softbow import load
from softbow.datasets.demo import write_images
from softbow.report.pictures import overlaid


def draw(scratch):
    write_images(scratch / "images")
    command = "train", scratch / "images", "--store", scratch / "store", "--out", scratch / "model"
    subprocess.run([sys.executable, "-m", "softbow", *command], check=True)
    # The training crops are from the top-left and bottom-right quarters. These are top-right ones.
    brick, grass, gravel = (f()[:256, 256:] for f in (data.brick, data.grass, data.gravel))
    y, x = np.mgrid[:256, :256]
    scene = np.where(np.hypot(x - 170, y - 160) < 70, gravel, np.where(x + y < 230, brick, grass))
    model, picture = load(scratch / "model"), np.dstack([scene] * 3)
    maps = [overlaid(picture, model.explain(scene, name)) for name in ("brick", "grass", "gravel")]
    gap = np.full((256, 8, 3), 255, np.uint8)
    return np.hstack([part for panel in (picture, *maps) for part in (gap, panel)][1:])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        Image.fromarray(draw(Path(folder))).save(sys.argv[1], quality=90)
