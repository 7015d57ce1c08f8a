"""Finding an item's stored descriptors by its content, whichever block they were stored with.

A block's key changes when a file is moved or a neighbor is added. A network's tokens cost too much
to compute again for that, so an index says where each item's are.
"""

from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache

import numpy as np

from softbow.core.items import DescriptorSet
from softbow.core.seeds import hashes
from softbow.storage.descriptor_blocks import read_block
from softbow.storage.groups import Attrs, Damaged
from softbow.storage.store import Entry, Store, map_reads


def write_index(store: Store, keys: Iterable[str], methods: Collection[str]) -> Entry | None:
    """Index the blocks with these keys that one of these methods gave. Give None if none did."""
    entries = [Entry(store.root, "extract", key) for key in sorted(keys)]
    blocks, columns = list[str](), []
    for entry, attrs in zip(entries, map_reads(store.root, _attrs, entries), strict=True):
        if (method := attrs.get("method")) in methods:
            digests = [text or "" for text in attrs["digests"]]
            places = np.full(len(digests), len(blocks)), np.arange(len(digests))
            columns.append((hashes(digests, method), *places))
            blocks.append(entry.key)
    if not blocks:
        return None
    items, numbers, rows = map(np.concatenate, zip(*columns, strict=True))
    index, order = store.entry("extract", "index", blocks), np.argsort(items, kind="stable")
    arrays = {"items": items[order], "blocks": numbers[order], "rows": rows[order]}
    index.write(arrays, about="stored descriptors, an index for one run", blocks=blocks)
    return index


class EarlierDescriptors:
    """Reads items' descriptors through an index. What is missing or damaged is just not found."""

    def __init__(self, index: Entry | None) -> None:
        self._index, self._block = index, lru_cache(8)(_block)

    def find(self, methods: Sequence[str], digest: str) -> list[DescriptorSet] | None:
        """Return an item's descriptors under each method, or None unless all are stored."""
        with suppress(Damaged, LookupError):
            return [self._read(self._index, m, digest) for m in methods] if self._index else None
        return None

    def _read(self, index: Entry, method: str, digest: str) -> DescriptorSet:
        keys, arrays = _index(index)
        place = arrays["items"].searchsorted(item := hashes([digest], method)[0])
        if arrays["items"][place] == item:
            block = self._block(index._replace(key=keys[arrays["blocks"][place]]))
            if (stored := block[arrays["rows"][place]])[0] == digest:
                # A copy, so that its block need not be held.
                return replace(stored[1], values=stored[1].values.copy())
        raise LookupError


def _attrs(entry: Entry) -> Attrs:
    with suppress(Damaged):
        return entry.attrs()
    return {}


@lru_cache(maxsize=1)
def _index(entry: Entry) -> tuple[list[str], Attrs]:
    return entry.attrs()["blocks"], entry.arrays()


def _block(entry: Entry) -> list[tuple[str | None, DescriptorSet]]:
    return list(zip(entry.attrs()["digests"], read_block(entry), strict=True))  # type: ignore[arg-type]
