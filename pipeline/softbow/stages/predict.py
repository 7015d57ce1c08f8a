"""The predict stage: applying a saved model to new items, a block at a time. Nothing is stored."""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache, partial
from itertools import islice
from pathlib import Path
from threading import Lock
from typing import Any, NamedTuple

import numpy as np
from cachetools import LRUCache, cached

from softbow.core import plugins
from softbow.core.arrays import Array, FloatArray
from softbow.core.errors import RunError, reason
from softbow.core.items import DescriptorSet, Item, Items, at_most_rgb
from softbow.core.section import Section
from softbow.datasets.listing import Listing
from softbow.model.files import model_checksum, read_model, read_packed
from softbow.model.format import Packed, unpack
from softbow.model.pipeline import Content, FittedPipeline, Judged
from softbow.neighbors.copies import SIDE, thumbnail
from softbow.neighbors.similarity import sketch
from softbow.runtime.tasks import Estimate, Task
from softbow.stages.reading import naming, read_checked
from softbow.storage.export import Export, write_chunk
from softbow.storage.store import Entry, Store

BLOCK_ITEMS = (8, 256)
BLOCK_BYTES = 32 << 20
"""The most that a block reads, and the most that its signatures take."""

_loaded, _loading = LRUCache["SavedModel", FittedPipeline](1), Lock()


class SavedModel(NamedTuple):
    """What a worker needs to load a model."""

    folder: Path
    checksum: str
    plugins: tuple[Section, ...] = ()
    """They bring their code to the worker."""
    network: Path | None = None
    on_gpu: bool = False
    entry: Entry | None = None
    """Its copy in the store, for workers that do not see its folder."""

    def published(self, store: Store) -> "SavedModel":
        entry = store.entry("classify", "model", self.checksum)
        if not entry.exists():
            attrs, arrays, version = read_packed(self.folder)
            entry.write(arrays, about="a saved model", model=attrs, version=version)
        return self._replace(entry=entry)


class Encoded(NamedTuple):
    """One item on its way through a model."""

    number: int
    item: Item
    content: Content
    described: list[DescriptorSet]
    signature: FloatArray


class EncodedBlock(NamedTuple):
    """Consecutive items on their way through a model. The keys are their indices in the listing."""

    first: int
    items: Sequence[Item]
    signatures: FloatArray
    """(items, dimensions), NaN for a skipped item."""
    skipped: dict[int, str]
    blank: set[int]
    digests: dict[int, str]
    views: dict[int, Any]

    @property
    def indices(self) -> range:
        return range(self.first, self.first + len(self.items))


Use = Callable[[FittedPipeline, EncodedBlock], Any]
"""What a worker makes of a block. Only its result reaches the driver."""
View = Callable[[FittedPipeline, Encoded], Any]
"""What else to take from each item, such as a picture."""


class BlockResult(NamedTuple):
    """What became of one block. The keys are the indices of its items in the listing."""

    skipped: dict[int, str]
    blank: set[int]
    remarks: list[tuple[int, str]]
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
        args = model, first, (block := Items(items[first : first + length])), use, view
        estimate = Estimate(items=len(block))
        task = Task(
            stage, apply_model, args, estimate=estimate, isolate=(trial, block), on_gpu=model.on_gpu
        )
        tasks.append(task)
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
    signatures = np.full((len(items), fitted.dimensions), np.nan, np.float32)
    skipped = {first + place: why for place, why in crashers.items()}
    block, remarks = EncodedBlock(first, items, signatures, skipped, set(), {}, {}), []
    todo = {index: item for index, item in enumerate(items, first) if index not in skipped}
    fetching = zip(todo, fitted.reader.read_ahead([*todo.values()]), strict=True)
    size = max(extractor.descriptor.batch_size for extractor in fitted.extractors)
    while fetched := dict(islice(fetching, size)):
        batch = {}
        for index in fetched:
            with naming(todo[index]):
                read = read_checked(fitted.reader, fitted.extractors, todo[index], fetched[index])
            if isinstance(read, Exception):
                skipped[index] = reason(read)
            else:
                batch[index], block.digests[index] = read
        with naming(todo[min(fetched)]):
            descriptors = fitted.describe_batch([*batch.values()])
        for (index, content), described in zip(batch.items(), descriptors, strict=True):
            with naming(item := todo[index]):
                remarks += [(index, text) for text in fitted.remarks(content, described)]
                signatures[index - first] = signature = fitted.signature(described)
                if fitted.is_blank(content):
                    block.blank.add(index)
                if view:
                    encoded = Encoded(index, item, content, described, signature)
                    block.views[index] = view(fitted, encoded)
    return BlockResult(skipped, block.blank, remarks, use(fitted, block))


def decide(fitted: FittedPipeline, block: EncodedBlock) -> FloatArray:
    """Compute (items, classes) decision values, NaN for a skipped item."""
    skipped = np.isnan(block.signatures[:, :1])
    return np.where(skipped, np.float32("nan"), fitted.decisions(np.nan_to_num(block.signatures)))


def judge(fitted: FittedPipeline, block: EncodedBlock) -> Judged:
    """Give a block's items their decision values, probabilities, flags and novelty."""
    unusable = dict.fromkeys(block.blank, "blank") | dict.fromkeys(block.skipped, "unreadable")
    return fitted.judged(block.signatures, {n - block.first: why for n, why in unusable.items()})


def export(path: Path, compact: bool, fitted: FittedPipeline, block: EncodedBlock) -> None:
    """Write signatures to the export at `path`, through its embedding if that is `compact`."""
    rows = _embedding(path).vectors(block.signatures) if compact else block.signatures
    write_chunk(path, block.first, rows)


def signatures_of(fitted: FittedPipeline, block: EncodedBlock) -> FloatArray:
    return block.signatures


def sketches(gains: FloatArray, fitted: FittedPipeline, block: EncodedBlock) -> FloatArray:
    return sketch(block.signatures, gains)


def thumbnails_of(block: EncodedBlock) -> Array:
    """Stack a block's `grey_thumbnail` views. That of a skipped item is black."""
    black = np.zeros((SIDE, SIDE), np.uint8)
    return np.array([block.views.get(index, black) for index in block.indices])


def grey_thumbnail(fitted: FittedPipeline, item: Encoded) -> Array:
    """Draw an image as it was exposed, for maps and for finding copies."""
    return thumbnail(at_most_rgb(item.content) * np.float32(item.content.exposure))


@lru_cache(maxsize=1)
def _embedding(path: Path) -> Any:
    return Export(path).compact


def _try_item(model: SavedModel, item: Item) -> None:
    _load(model).reader.read(item)


def open_model(folder: Path, network: Path | None) -> tuple[SavedModel, FittedPipeline]:
    """Read a model, and keep it for the tasks that run in this process."""
    checksum, fitted = model_checksum(folder), read_model(folder, network)
    network = network and network.expanduser().absolute()
    on_gpu = any(extractor.descriptor.may_use_gpu() for extractor in fitted.extractors)
    model = SavedModel(folder.absolute(), checksum, fitted.plugins(), network, on_gpu)
    with _loading:
        _loaded[model] = fitted
    return model, fitted


@cached(_loaded, key=lambda model: model, lock=_loading)
def _load(model: SavedModel) -> FittedPipeline:
    for method in model.plugins:
        plugins.adopt(method)
    if entry := model.entry:
        packed = Packed((attrs := entry.attrs())["model"], entry.arrays(), attrs["version"])
        return unpack(packed, str(model.folder), str(model.network) if model.network else None)
    fitted = read_model(model.folder, model.network)
    if model_checksum(model.folder) != model.checksum:
        raise RunError(f"{model.folder} was replaced while it was in use. Run the command again.")
    return fitted
