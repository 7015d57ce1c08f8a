"""Datasets of any size, cut from Scene-15. Crops of one scene are alike, so scores run high."""

import cv2
import numpy as np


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
