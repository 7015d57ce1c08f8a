"""The part of the extract stage that indexes shards, before their items can be listed."""

import json
from contextlib import suppress

import numpy as np

from softbow.core.items import Shard
from softbow.datasets.readers.shards.access import download
from softbow.datasets.readers.shards.index import Index
from softbow.datasets.readers.shards.members import index_shard
from softbow.runtime.tasks import Task
from softbow.storage.store import Entry, Store

VERSION = 2
"""Raise it when a change alters an index."""


def plan_index(store: Store, shard: Shard, about: str) -> Task:
    entry = store.entry("extract", "index", VERSION, shard.stamp, shard.column)
    return Task.writing(entry, write_index, shard, about, counted=False)


def write_index(entry: Entry, shard: Shard, about: str) -> None:
    """Store a shard's index as JSON, after making its `local_copy` if it is to have one."""
    if shard.local_copy:
        with suppress(OSError):  # With no room for the copy, the bucket is read again.
            download(shard)
    text = json.dumps(vars(index_shard(shard)), separators=(",", ":"))
    entry.write({"index": np.frombuffer(text.encode(), np.uint8)}, about=about)


def read_index(entry: Entry) -> Index:
    return Index(**json.loads(entry.arrays()["index"].tobytes()))
