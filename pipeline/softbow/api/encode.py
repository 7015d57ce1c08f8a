"""The `encode` command: the signatures of many items, whole or compact, as an export."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np

from softbow.api.model_runner import ModelRunner
from softbow.core.atomic import atomic_write
from softbow.core.seeds import ranking
from softbow.datasets.files import file_states
from softbow.datasets.listing import Listing
from softbow.model.format import identity
from softbow.neighbors.similarity import Embedding, channel_gains, compact_embedding
from softbow.report.listings import truth
from softbow.stages import predict
from softbow.storage.export import check_export_out, create_export, write_chunk

SAMPLE = 3072
"""The most items that the axes of compact signatures are learned from."""


def encode(runner: ModelRunner, sources: Sequence[str], out: Path, dimensions: int | None) -> str:
    """Write a signature for each item, in order, and say how many there are."""
    listing = runner.list_items(sources)
    check_export_out(out)
    compact = _learn_embedding(runner, listing, dimensions) if dimensions else None
    with atomic_write(out) as path:
        write_export(runner, listing, path, compact)
    return runner.summary


def write_export(
    runner: ModelRunner,
    listing: Listing,
    path: Path,
    compact: Embedding | None = None,
    *,
    quiet: bool = False,
) -> None:
    """Create an export at `path`, and have the workers fill it. A skipped item's row is NaN."""
    fitted, labels = runner.fitted, list(map(truth, listing.items))
    width = compact.axes.shape[1] if compact and compact.axes is not None else fitted.dimensions
    length = predict.block_length(listing, fitted.dimensions)
    stamps = file_states(listing.stamps)
    create_export(path, listing.names, labels, stamps, width, length, identity(fitted), compact)
    if not runner.shares_disk:
        size = 4 * fitted.dimensions
        for indices, result in runner.run(
            "encode", listing, predict.signatures_of, quiet=quiet, item_bytes=size
        ):
            write_chunk(
                path, indices.start, compact.vectors(result.output) if compact else result.output
            )
        return
    runner.executor.visible.append([path])
    use = partial(predict.export, path.absolute(), compact is not None)
    for _ in runner.run("encode", listing, use, quiet=quiet):
        pass


def _learn_embedding(runner: ModelRunner, listing: Listing, dimensions: int) -> Embedding:
    gains = channel_gains(runner.fitted.record.weights, runner.fitted.dimensions)
    chosen = np.isin(np.arange(len(listing.items)), ranking(listing.loose_names, "axes")[:SAMPLE])
    results = runner.run(
        "sample", listing.only(chosen), partial(predict.sketches, gains), quiet=True
    )
    return compact_embedding(np.vstack([result.output for _, result in results]), gains, dimensions)
