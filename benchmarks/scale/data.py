"""Datasets of any size from Scene-15. They are for measuring cost: their scores mean nothing."""

import os
import shutil
from pathlib import Path

import cv2
import numpy as np

CROP = 192
LINKED_PER_CLASS = 20


def write_crops(scenes: list[Path], small: Path, large: Path, times: int) -> None:
    """`large` gets so many distinct crops of each scene, half of them flipped; `small` one."""
    for number, scene in enumerate(scenes):
        image = cv2.imread(str(scene), cv2.IMREAD_GRAYSCALE)
        room = np.array(image.shape) - CROP + 1
        corners = np.random.default_rng(number).choice(room.prod(), times, replace=False)
        for folder in (small, large):
            (folder / scene.parent.name).mkdir(parents=True, exist_ok=True)
        for copy, (top, left) in enumerate(zip(*np.unravel_index(corners, room), strict=True)):
            crop = image[top : top + CROP, left : left + CROP][:, :: -1 if copy % 2 else 1]
            name = f"{scene.parent.name}/{scene.stem}-{copy}.jpg"
            cv2.imwrite(str(large / name), crop, [cv2.IMWRITE_JPEG_QUALITY, 85])
            if copy == 0:
                shutil.copy(large / name, small / name)


def write_links(scenes: list[Path], folder: Path, count: int) -> None:
    """Hard links to copies of a few scenes. Linking the originals would change their ctime."""
    classes = sorted({scene.parent for scene in scenes})
    for place, source in enumerate(classes):
        (target := folder / source.name).mkdir(parents=True)
        originals = [scene for scene in scenes if scene.parent == source][:LINKED_PER_CLASS]
        for number in range(len(range(place, count, len(classes)))):
            if number < len(originals):
                shutil.copy(originals[number], f"{target}/{number}.jpg")
            else:
                os.link(f"{target}/{number % len(originals)}.jpg", f"{target}/{number}.jpg")
