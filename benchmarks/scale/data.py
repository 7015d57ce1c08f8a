"""Datasets of any size, cut from Scene-15. Crops of one scene are alike, so scores run high."""

import io
import random
import tarfile
from itertools import cycle, islice

import cv2
import numpy as np
import tifffile
import zarr


def write_crops(scenes, folder, count, side, classes=None):
    """Write `count` distinct square crops, from all scenes in turn, unless they are there.

    A crop has its scene's class. With `classes`, so many scenes are used, and each is a class.
    """
    if folder.exists():
        return folder
    if classes:
        scenes = [scenes[number * len(scenes) // classes] for number in range(classes)]
    for number, scene in enumerate(scenes):
        image, rng = cv2.imread(str(scene), cv2.IMREAD_GRAYSCALE), np.random.default_rng(number)
        room = np.array(image.shape) - side + 1
        share = (number + 1) * count // len(scenes) - number * count // len(scenes)
        corners = np.unravel_index(rng.choice(room.prod(), share, replace=False), room)
        label = f"{scene.parent.name}-{scene.stem}" if classes else scene.parent.name
        (folder / label).mkdir(parents=True, exist_ok=True)
        for copy, (top, left) in enumerate(zip(*corners, strict=True)):
            name = folder / label / f"{scene.stem}-{copy}.jpg"
            cv2.imwrite(str(name), image[top : top + side, left : left + side])
    return folder


def write_photos(flowers, folder):
    """Write Flowers 17 as class folders at ImageNet's usual size, and list the files."""
    for number, flower in enumerate([] if folder.exists() else flowers):
        (folder / f"{number // 80:02}").mkdir(parents=True, exist_ok=True)
        photo = cv2.resize(cv2.imread(str(flower)), (500, 375), interpolation=cv2.INTER_AREA)
        cv2.imwrite(str(folder / f"{number // 80:02}" / flower.name), photo)
    return sorted(folder.glob("*/*"))


def write_shards(files, folder, length):
    """Shuffle files of class folders into WebDataset shards of `length`, unless they are there."""
    files = [] if folder.exists() else random.Random(0).sample(files, len(files))
    folder.mkdir(exist_ok=True)
    for number, first in enumerate(range(0, len(files), length)):
        with tarfile.open(folder / f"{number:05}.tar", "w", format=tarfile.USTAR_FORMAT) as shard:
            for file in files[first : first + length]:
                key, label = f"{file.parent.name}/{file.stem}", file.parent.name.encode()
                for ending, content in (".cls", label), (file.suffix, file.read_bytes()):
                    (header := tarfile.TarInfo(key + ending)).size = len(content)
                    shard.addfile(header, io.BytesIO(content))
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
