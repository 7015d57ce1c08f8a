"""Datasets of descriptors that were computed elsewhere."""

import os
from collections import Counter
from typing import ClassVar, Literal

from softbow.core.errors import InputError
from softbow.core.items import Item
from softbow.datasets.files import is_zarr, look_up
from softbow.datasets.layouts.folders import list_folder
from softbow.datasets.layouts.shard_names import find_shards
from softbow.datasets.layouts.shards import list_shards
from softbow.datasets.layouts.table import Tabular, list_table, tables_at
from softbow.datasets.listing import PARTS, Listing
from softbow.datasets.readers import zarr_arrays
from softbow.datasets.readers.shards.index import Indexer


class Arrays(Tabular):
    """Descriptors computed elsewhere: a file per item, in folders or a table, or a Zarr array."""

    kind: Literal["arrays"] = "arrays"

    holds_descriptors: ClassVar[bool] = True

    def scan(self, indexer: Indexer) -> Listing:
        if not is_zarr(self.path):
            lister = list_table if tables_at(self.path).get(self.path) == "" else list_folder
            return lister(self, indexer, arrays=True)
        if zarr_arrays.holds_images(self.path):
            return list_shards(self, *find_shards(self.path), indexer, arrays=False)
        return self._rows()

    def _rows(self) -> Listing:
        [file] = look_up([self.path])
        count, columns = zarr_arrays.read_columns(self.path, file.size)
        if not count:
            raise InputError(f"{self.path} holds no items. Check the path.")
        base = os.path.basename(os.path.abspath(self.path))
        names = columns.get("names") or [f"{base}#{row}" for row in range(count)]
        labels, groups, parts = (
            columns.get(column, [""] * count) for column in ("labels", "groups", "splits")
        )
        [(name, times)] = Counter(names).most_common(1)
        if times > 1:
            raise InputError(f'{self.path}: {times} items are named "{name}". Make names unique.')
        for part in sorted(set(parts)):
            if part and part.lower() not in PARTS:
                raise InputError(f'{self.path}: "{part}" is in splits. Use train, val or test.')
        items = [
            Item(name, self.path, (label,) if label else None, group or None, row=row)
            for row, (name, label, group) in enumerate(zip(names, labels, groups, strict=True))
        ]
        files = [file._replace(size=file.size // count)] * count
        given = [PARTS.get(part.lower()) for part in parts]
        return Listing.of(self.title, items, files, self.reader(arrays=True), parts=given)

    def _advice(self, listing: Listing) -> str:
        if is_zarr(self.path):
            return 'It needs "labels", as an array or an attribute, with two classes or more.'
        return super()._advice(listing)
