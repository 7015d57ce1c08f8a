"""Recognizing a dataset's layout."""

from typing import Literal

from softbow.core.errors import InputError
from softbow.datasets.base import Dataset
from softbow.datasets.files import ARRAYS, IMAGES, check_exists, is_zarr, suffix
from softbow.datasets.layouts.flowers17 import Flowers17
from softbow.datasets.layouts.folders import list_folder
from softbow.datasets.layouts.precomputed import Arrays
from softbow.datasets.layouts.table import Table, Tabular, tables_at
from softbow.datasets.layouts.voc_action import VocAction
from softbow.datasets.listing import Listing
from softbow.datasets.readers.shards.index import Indexer
from softbow.datasets.readers.shards.members import index_here
from softbow.datasets.splits import SplitScheme


class Auto(Tabular):
    """Whichever of the other kinds is found at `path`."""

    kind: Literal["auto"] = "auto"

    def listing(self, indexer: Indexer = index_here) -> Listing:
        check_exists(self.top, "dataset.path: ")
        return layout.listing(indexer) if (layout := self._layout()) else super().listing(indexer)

    def scan(self, indexer: Indexer) -> Listing:
        return list_folder(self, indexer, arrays=None)

    def split_scheme(self, listing: Listing) -> SplitScheme:
        layout = self._published_layout()
        return layout.split_scheme(listing) if layout else super().split_scheme(listing)

    def _advice(self, listing: Listing) -> str:
        return layout._advice(listing) if (layout := self._layout()) else super()._advice(listing)

    def _layout(self) -> Dataset | None:
        """Recognize the layout at `path`, and return it with these keys. None for class folders."""
        settings = {key: value for key, value in self if key != "kind"}
        if tables_at(self.path):
            if suffix(self.path) in IMAGES | ARRAYS:
                raise InputError(
                    f"dataset.path: {self.path} is not a dataset. "
                    "Give a folder, a table or a Zarr array."
                )
            return Table(**settings)
        return Arrays(**settings) if is_zarr(self.path) else self._published_layout()

    def _published_layout(self) -> Dataset | None:
        settings = {k: v for k, v in self if k != "kind" and k in Dataset.model_fields}
        if Flowers17.is_at(self.path):
            return Flowers17(**settings)
        return VocAction(**settings) if VocAction.years_at(self.path) else None
