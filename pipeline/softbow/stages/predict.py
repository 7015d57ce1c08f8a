"""The predict stage: applying a saved model to new items, a block at a time. Nothing is stored."""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from softbow.core import plugins
from softbow.core.arrays import Array, FloatArray
from softbow.core.atomic import atomic_write
from softbow.core.errors import RunError, reason
from softbow.core.items import DescriptorSet, Item, at_most_rgb
from softbow.core.section import Section
from softbow.datasets.listing import Listing
from softbow.model.files import model_checksum, read_model
from softbow.model.heat import heat_map
from softbow.model.pipeline import Content, FittedPipeline, original_size
from softbow.neighbors.copies import thumbnail
from softbow.neighbors.similarity import sketch
from softbow.report.folder import safe_name
from softbow.report.pictures import data_uri, overlaid, shrunk
from softbow.report.sheets import SHOWN
from softbow.runtime.tasks import Task
from softbow.stages.explain import HEAT_SIDE
from softbow.stages.extract import naming, read_checked
from softbow.storage.export import Export, write_chunk

BLOCK_ITEMS = (8, 256)
BLOCK_BYTES = 32 << 20
"""The most that a block reads, and the most that its signatures take."""


class SavedModel(NamedTuple):
    """What a worker needs to load a model."""

    folder: Path
    checksum: str
    plugins: tuple[Section, ...] = ()
    """They bring their code to the worker."""


class Encoded(NamedTuple):
    """One item on its way through a model."""

    number: int
    item: Item
    content: Content
    described: list[DescriptorSet]
    signature: FloatArray


Use = Callable[[FittedPipeline, int, FloatArray], Any]
"""What to do with a block's first index and its signatures, which are NaN for a skipped item."""
View = Callable[[FittedPipeline, Encoded], Any]
"""What else to take from each item, such as a picture."""


class BlockResult(NamedTuple):
    """What became of one block. The keys are the indices of its items in the listing."""

    skipped: dict[int, str]
    blank: set[int]
    remarks: dict[int, list[str]]
    digests: dict[int, str]
    views: dict[int, Any]
    output: Any


def block_length(listing: Listing, dimensions: int) -> int:
    """Choose one length for all blocks, since a block is also a chunk of exported signatures."""
    length = int(np.clip(len(listing.items) // 64, *BLOCK_ITEMS))
    return max(1, min(length, BLOCK_BYTES // max(4 * dimensions, int(listing.sizes.mean()))))


def plan_predict(
    stage: str, model: SavedModel, items: Sequence[Item], length: int, use: Use, view: View | None
) -> list[Task]:
    """Plan a task for each `length` items."""
    trial, tasks = partial(_try_item, model), []
    for first in range(0, len(items), length):
        args = model, first, (block := items[first : first + length]), use, view
        tasks.append(Task(stage, apply_model, args, isolate=(trial, block)))
    return tasks


def apply_model(
    model: SavedModel,
    first: int,
    items: Sequence[Item],
    use: Use,
    view: View | None,
    crashers: Mapping[int, str] = {},
) -> BlockResult:
    """Encode a block whose first item has this index, and use its signatures."""
    fitted = _load(model)
    result = BlockResult({first + n: why for n, why in crashers.items()}, set(), {}, {}, {}, None)
    signatures = np.full((len(items), fitted.dimensions), np.nan, np.float32)
    extractors = [channel.extractor for channel in fitted.channels]
    for index, item in enumerate(items, first):
        with naming(item):
            if index in result.skipped:
                continue
            if isinstance(read := read_checked(fitted.reader, extractors, item), Exception):
                result.skipped[index] = reason(read)
                continue
            content, result.digests[index] = read
            described = fitted.describe(content, result.remarks.setdefault(index, []))
            signatures[index - first] = signature = fitted.signature(described)
            result.blank.update([index] * fitted.is_blank(content))
            if view:
                result.views[index] = view(
                    fitted, Encoded(index, item, content, described, signature)
                )
    return result._replace(output=use(fitted, first, signatures))


def decide(fitted: FittedPipeline, first: int, signatures: FloatArray) -> FloatArray:
    """Compute (items, classes) decision values, NaN for a skipped item."""
    skipped = np.isnan(signatures[:, :1])
    return np.where(skipped, np.float32("nan"), fitted.decisions(np.nan_to_num(signatures)))


def export(path: Path, compact: bool, fitted: FittedPipeline, first: int, rows: FloatArray) -> None:
    """Write signatures to the export at `path`, through its embedding if that is `compact`."""
    write_chunk(path, first, _embedding(path).vectors(rows) if compact else rows)


def sketches(gains: FloatArray, fitted: FittedPipeline, first: int, rows: FloatArray) -> FloatArray:
    return sketch(rows, gains)


def grey_thumbnail(fitted: FittedPipeline, item: Encoded) -> Array:
    """Draw an image as it was exposed, for maps and for finding copies."""
    return thumbnail(at_most_rgb(item.content) * np.float32(item.content.exposure))


def heat_name(number: int, item: Item) -> str:
    return f"{number:04}-{safe_name(Path(item.name).stem)}.npy"


def write_heat(folder: Path, fitted: FittedPipeline, encoded: Encoded) -> tuple[str, str] | None:
    """Save the heat map of an item's label. If the page shows the item, return its two pictures."""
    number, item, content, described, signature = encoded
    label = int(fitted.decisions(signature[None]).argmax())
    heat = heat_map(fitted, described, signature, label, original_size(content))
    with atomic_write(folder / heat_name(number, item)) as path, path.open("wb") as file:
        np.save(file, heat)
    if number >= SHOWN:
        return None
    picture = shrunk(np.full_like(heat, 0.5) if fitted.reader.arrays else content, HEAT_SIDE)
    return "" if fitted.reader.arrays else data_uri(picture), data_uri(overlaid(picture, heat))


@lru_cache(maxsize=1)
def _embedding(path: Path) -> Any:
    return Export(path).compact


def _try_item(model: SavedModel, item: Item) -> None:
    _load(model).reader.read(item)


@lru_cache(maxsize=1)
def _load(model: SavedModel) -> FittedPipeline:
    for method in model.plugins:
        plugins.adopt(method)
    fitted = read_model(model.folder)
    if model_checksum(model.folder) != model.checksum:
        raise RunError(f"{model.folder} was replaced while it was in use. Run the command again.")
    return fitted
