"""Datasets of any size, cut from Scene-15. Crops of one scene are alike, so scores run high."""

from itertools import cycle, islice

import cv2
import numpy as np
import tifffile
import zarr


def write_crops(scenes, folder, count, side):
    """Write `count` distinct square crops, from all scenes in turn, unless they are there."""
    if folder.exists():
        return folder
    for number, scene in enumerate(scenes):
        image, rng = cv2.imread(str(scene), cv2.IMREAD_GRAYSCALE), np.random.default_rng(number)
        room = np.array(image.shape) - side + 1
        share = (number + 1) * count // len(scenes) - number * count // len(scenes)
        corners = np.unravel_index(rng.choice(room.prod(), share, replace=False), room)
        (folder / scene.parent.name).mkdir(parents=True, exist_ok=True)
        for copy, (top, left) in enumerate(zip(*corners, strict=True)):
            name = folder / scene.parent.name / f"{scene.stem}-{copy}.jpg"
            cv2.imwrite(str(name), image[top : top + side, left : left + side])
    return folder


def write_mosaic(scenes, file, side):
    """Write a square, tiled TIFF, with a scene in each tile."""
    tiles = (cv2.resize(cv2.imread(str(scene), 0), (256, 256)) for scene in cycle(scenes))
    tiles = islice(tiles, (-(-side // 256)) ** 2)
    tifffile.imwrite(file, tiles, shape=(side, side), dtype="uint8", tile=(256, 256))


def repeat_rows(export, count):
    """Lengthen an export to `count` rows, by repeating those that it has."""
    for name in "signatures", "paths", "labels":
        rows = zarr.open_array(export / name)[...]
        chunks = (4096, *rows.shape[1:])
        longer = zarr.create_array(
            export / name,
            shape=(count, *rows.shape[1:]),
            chunks=chunks,
            dtype=rows.dtype,
            overwrite=True,
        )
        for first in range(0, count, 4096):
            longer[first : first + 4096] = rows[
                np.arange(first, min(first + 4096, count)) % len(rows)
            ]
