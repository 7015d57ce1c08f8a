"""Datasets whose folders name the classes."""

from typing import Literal

from softbow.core.errors import InputError
from softbow.core.items import Item, Part
from softbow.datasets.base import Dataset
from softbow.datasets.files import ARRAYS, IMAGES, UNDECODED, File, suffix, walk
from softbow.datasets.listing import PARTS, Listing


class Folders(Dataset):
    """Images in one folder per class, or in `train/<class>`, `val/<class>` and `test/<class>`."""

    kind: Literal["folders"] = "folders"

    def scan(self) -> Listing:
        return list_folder(self, arrays=False)


def list_folder(dataset: Dataset, *, arrays: bool | None) -> Listing:
    """List images or arrays, or with `arrays=None` whichever there are more of."""
    images = IMAGES | UNDECODED
    found = walk(dataset.path, {True: ARRAYS, False: images, None: ARRAYS | images}[arrays])
    if not found:
        wanted = ".npy, .npz or .zarr arrays" if arrays else "images"
        raise InputError(f"{dataset.path} holds no {wanted}. Check the path.")
    notes = []
    if arrays is None:
        count = sum(suffix(name) in ARRAYS for name, _ in found)
        arrays = 2 * count > len(found)
        if 0 < count < len(found):
            found = [pair for pair in found if (suffix(pair[0]) in ARRAYS) == arrays]
            used, other = ("arrays", "folders") if arrays else ("images", "arrays")
            notes.append(f"Of images and arrays, the {used} are used; dataset.kind={other} swaps.")

    parts = _part_folders(found)
    items, item_parts = [], []
    labellings: dict[str, tuple[str]] = {}
    for name, file in found:
        folders = name.split("/")[:-1]
        part = parts.get(folders.pop(0)) if parts and folders else None
        in_class = folders and (part or not parts)
        labels = labellings.setdefault(folders[0], (folders[0],)) if in_class else None
        items.append(Item(name, file.path, labels))
        item_parts.append(part)

    if labellings and (loose := [item.name for item in items if item.labels is None]):
        notes.append(f"Outside the class folders, so unlabelled: {len(loose)}, such as {loose[0]}.")
    files, reader = [file for _, file in found], dataset.reader(arrays=arrays)
    return Listing.of(dataset.title, items, files, reader, parts=item_parts, notes=notes)


def _part_folders(found: list[tuple[str, File]]) -> dict[str, Part]:
    """Tell whether the top folders are a split's parts. Beside "car", "train" is a class."""
    tops = {name.partition("/")[0] for name, _ in found if "/" in name}
    parts = {top: PARTS[top.lower()] for top in tops if top.lower() in PARTS}
    return parts if len(parts) == len(tops) or {"train"} < set(parts.values()) else {}
