"""Learning a model's `Novelty` from the stored signatures of some training items."""

import numpy as np

from softbow.core.arrays import FloatArray, IntArray
from softbow.neighbors import novelty
from softbow.neighbors.novelty import Novelty
from softbow.runtime.tasks import Task
from softbow.storage.signature_blocks import JoinedSignatures
from softbow.storage.store import Entry, Store

CHUNK_ITEMS = 64
VERSION = 1
"""Raise it when a change alters what is learned."""


def plan_novelty(
    fit: Entry,
    signatures: JoinedSignatures,
    gains: FloatArray,
    items: IntArray,
    units: IntArray,
    about: str,
) -> Task:
    """Plan the entry with the arrays of a `Novelty`, for the model whose classifier is `fit`."""
    entry = Store(fit.root).entry("classify", "novelty", VERSION, fit.key, items, units)
    chunks = np.array_split(items, -(-len(items) // CHUNK_ITEMS))
    parts = [Task("classify", measure, (signatures.around(rows), rows, gains)) for rows in chunks]
    return Task.writing(entry, write_novelty, parts, gains, units, about, counted=False)


def measure(
    signatures: JoinedSignatures, items: IntArray, gains: FloatArray
) -> tuple[FloatArray, FloatArray]:
    return novelty.measures(signatures.read(items), gains)


def write_novelty(
    entry: Entry,
    parts: list[tuple[FloatArray, FloatArray]],
    gains: FloatArray,
    units: IntArray,
    about: str,
) -> None:
    sketches, densities = map(np.concatenate, zip(*parts, strict=True))
    entry.write(Novelty.fit(gains, sketches, densities, units).arrays(), about=about)
