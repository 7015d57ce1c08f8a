"""Datasets that are folders of files, or else of archives or shards."""

import os
from collections import Counter
from dataclasses import replace
from itertools import compress
from operator import attrgetter
from typing import Literal

from softbow.core.errors import InputError
from softbow.core.items import Item
from softbow.datasets.base import Dataset
from softbow.datasets.files import (
    ARRAYS,
    IMAGES,
    SHARDS,
    UNDECODED,
    is_pattern,
    is_shard,
    refuse_containers,
    suffix,
    walk,
)
from softbow.datasets.layouts.class_folders import choose_items, read_folders, sidecar_notes
from softbow.datasets.layouts.shard_names import find_shards
from softbow.datasets.layouts.shards import list_shards
from softbow.datasets.listing import Listing
from softbow.datasets.readers.shards.index import Indexer


class Folders(Dataset):
    """Images in one folder per class, or in `train/<class>`, `val/<class>` and `test/<class>`."""

    kind: Literal["folders"] = "folders"

    def scan(self, indexer: Indexer) -> Listing:
        return list_folder(self, indexer, arrays=False)


def list_folder(dataset: Dataset, indexer: Indexer, *, arrays: bool | None) -> Listing:
    """List images or arrays, or with `arrays=None` whichever there are more of.

    Shards are read if the path names them, or if the folder has no loose items.
    """
    if is_pattern(dataset.path) or is_shard(dataset.path):
        return list_shards(dataset, *find_shards(dataset.path), indexer, arrays=arrays)
    images = IMAGES | UNDECODED
    listed, others = walk(
        dataset.path, {True: ARRAYS, False: images, None: ARRAYS | images}[arrays]
    )
    shards = [name for name in others if suffix(name) in SHARDS]
    passed_over = Counter(os.path.splitext(name)[1] for name in others)
    if not listed:
        refuse_containers([os.path.join(dataset.path, name) for name in others])
        if shards:
            paths = [os.path.join(dataset.path, name) for name in shards]
            listing = list_shards(dataset, dataset.path, paths, indexer, arrays=arrays)
            beside = Counter({k: n for k, n in passed_over.items() if k.lower() not in SHARDS})
            return replace(listing, passed_over=Counter(listing.passed_over) + beside)
        wanted = ".npy, .npz or .zarr arrays" if arrays else "images"
        raise InputError(f"{dataset.path} holds no {wanted}. Check the path.")
    losses = [
        f"Beside loose images, shards are not read: {len(shards):,}, such as {name}. "
        f"To read them, give '{dataset.path}/**/*{suffix(name)}'."
        for name in shards[:1]
    ]
    notes = [*losses]
    keep, arrays = choose_items(dataset, [name for name, _ in listed], arrays, notes)
    listed = list(compress(listed, keep))
    names, files = [name for name, _ in listed], [file for _, file in listed]
    labels, parts = read_folders(names, others, notes)
    items = list(map(Item, names, map(attrgetter("path"), files), labels))
    notes += sidecar_notes(passed_over) if files[0].member else []
    reader = dataset.reader(arrays=arrays)
    listing = Listing.of(dataset.title, items, files, reader, parts=parts, notes=notes)
    return replace(listing, passed_over=passed_over, losses=losses)
