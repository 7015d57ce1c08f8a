"""Oxford Flowers 17 (Nilsback and Zisserman, 2006) in its official layout."""

import os
from dataclasses import replace
from typing import Literal

import numpy as np

from softbow.core.arrays import BoolArray
from softbow.core.errors import InputError
from softbow.core.items import Item, Split
from softbow.core.seeds import ranking
from softbow.core.truth import first_classes
from softbow.datasets.base import Dataset
from softbow.datasets.files import look_up
from softbow.datasets.folds import places
from softbow.datasets.listing import Listing
from softbow.datasets.readers.images import as_input_error
from softbow.datasets.readers.shards.index import Indexer
from softbow.datasets.splits import Given, SplitScheme

CLASSES = (
    "daffodil", "snowdrop", "lily_valley", "bluebell", "crocus", "iris", "tigerlily", "tulip",
    "fritillary", "sunflower", "daisy", "coltsfoot", "dandelion", "cowslip", "buttercup",
    "windflower", "pansy",
)  # fmt: skip
PER_CLASS = 80
COUNT = PER_CLASS * len(CLASSES)


class Flowers17(Dataset):
    """Oxford Flowers 17: `jpg/image_0001.jpg` and on, split by `datasplits.mat` if it is there."""

    kind: Literal["flowers17"] = "flowers17"

    @staticmethod
    def is_at(path: str) -> bool:
        """Recognize the layout, but not any folder of files that are numbered in this way."""
        folder = _images(path)
        exist = [os.path.exists(f"{folder}/image_{n:04}.jpg") for n in (0, 1, COUNT, COUNT + 1)]
        named = os.path.basename(os.path.abspath(folder)) == "jpg"
        return named and exist == [False, True, True, False]

    def scan(self, indexer: Indexer) -> Listing:
        folder = _images(self.path)
        names = [f"image_{number:04}.jpg" for number in range(1, COUNT + 1)]
        files = look_up(os.path.join(folder, name) for name in names)
        if not any(file.stamp for file in files):
            raise InputError(f"{self.path} has no jpg/{names[0]}. Unpack 17flowers.tgz there.")
        items = [
            Item(f"jpg/{name}", file.path, (CLASSES[index // PER_CLASS],))
            for index, (name, file) in enumerate(zip(names, files, strict=True))
        ]
        listing = Listing.of(self.title, items, files, self.reader())
        for place in (os.path.dirname(os.path.abspath(folder)), folder):
            if os.path.exists(path := os.path.join(place, "datasplits.mat")):
                return replace(listing, given=_official_splits(path))
        note = "There is no datasplits.mat, so three 40/20/20 splits are drawn from the seed."
        return replace(listing, notes=[note]) if self.splits in (None, Given()) else listing

    def split_scheme(self, listing: Listing) -> SplitScheme:
        if self.splits in (None, Given()) and not listing.given:
            return Drawn()
        return super().split_scheme(listing)


class Drawn(Given):
    """Three splits of the official sizes: 40, 20 and 20 images of each class."""

    def draw(self, listing: Listing, usable: BoolArray, seed: int) -> list[Split]:
        names, classes = listing.names, first_classes(listing.truth)
        quarters = (places(classes, ranking(names, seed, repeat)) // 20 for repeat in range(3))
        given = [Split(*map(np.flatnonzero, (q < 2, q == 2, q == 3))) for q in quarters]
        return super().draw(replace(listing, given=given), usable, seed)


def _images(path: str) -> str:
    inner = os.path.join(path, "jpg")
    return inner if os.path.isdir(inner) else path


def _official_splits(path: str) -> list[Split]:
    from scipy.io import loadmat

    reason = f"{path} must hold trn1 to tst3, with images from 1 to {COUNT}. Download it again."
    with as_input_error(reason):
        stored = loadmat(path)
        splits = [
            [np.unique(stored[f"{part}{n}"]).astype(np.intp) - 1 for part in ("trn", "val", "tst")]
            for n in (1, 2, 3)
        ]
        if any(part[0] < 0 or part[-1] >= COUNT for parts in splits for part in parts):
            raise InputError(reason)
    return [Split(*parts) for parts in splits]
