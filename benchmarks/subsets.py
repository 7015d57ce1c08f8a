"""Small folders of links, drawn from four datasets."""

import numpy as np


def class_lists(data):
    """Map each dataset's name to the files of each of its classes."""

    def folders(path):
        return [sorted(folder.iterdir()) for folder in sorted(path.iterdir()) if folder.is_dir()]

    flowers = sorted(data.glob("flowers17/jpg/*.jpg"))
    return {
        "Scene-15": folders(data / "scene15"),
        "Flowers 17": [flowers[first : first + 80] for first in range(0, 1360, 80)],
        "Caltech-101, a third": folders(data / "caltech101-part")[::3],
        "tiles": folders(data / "tiles/images"),
    }


def images_of(classes):
    """Give the paths of all classes as one array, and their labels as another."""
    labels = [f"{label:02}" for label, paths in enumerate(classes) for _ in paths]
    return np.array([str(path) for paths in classes for path in paths]), np.array(labels)


def shuffled(classes, seed=0):
    rng = np.random.default_rng(seed)
    return [[paths[index] for index in rng.permutation(len(paths))] for paths in classes]


def linked(folder, classes, rows=slice(None)):
    """Link these rows of each class into a folder of its own."""
    for label, paths in enumerate(classes):
        (folder / f"{label:02}").mkdir(parents=True, exist_ok=True)
        for path in paths[rows]:
            (folder / f"{label:02}" / f"{path.parent.name}-{path.name}").symlink_to(path)
    return folder
