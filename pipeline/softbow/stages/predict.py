"""Applying a saved model to new items, a block at a time. Nothing is fitted or stored."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import lru_cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from softbow.core.arrays import FloatArray
from softbow.core.errors import InputError, RunError
from softbow.core.items import DescriptorSet, Item
from softbow.datasets import Listing
from softbow.model.files import fingerprint, read_model
from softbow.model.pipeline import FittedPipeline
from softbow.runtime.executor import Executor
from softbow.runtime.isolation import find_crashers
from softbow.runtime.tasks import Task, WorkerLost
from softbow.storage.export import write_chunk

BLOCK_ITEMS = (8, 256)
BLOCK_BYTES = 32 << 20
"""The most that a block reads, and the most that its signatures take."""
WAVE_BLOCKS = 2048
"""Blocks are submitted this many at a time, which bounds what the driver holds."""


class Saved(NamedTuple):
    """What a worker needs to load a model."""

    folder: Path
    fingerprint: str


class Block(NamedTuple):
    first: int
    items: Sequence[Item]
    crashers: Mapping[int, str]
    """The items not to try, by their place in the block."""


class Answer(NamedTuple):
    """Places count from the block's first item."""

    first: int
    skipped: dict[int, str]
    blank: list[int]
    decisions: FloatArray | None = None
    """(items, classes), NaN for a skipped item."""


def decide(model: Saved, block: Block) -> Answer:
    fitted = _load(model)
    signatures, answer = _encode(fitted, block)
    decisions = fitted.decisions(signatures)
    decisions[list(answer.skipped)] = np.nan
    return answer._replace(decisions=decisions)


def export(model: Saved, block: Block, out: Path) -> Answer:
    signatures, answer = _encode(_load(model), block)
    signatures[list(answer.skipped)] = np.nan
    write_chunk(out, block.first, signatures)
    return answer


def block_length(listing: Listing, dimensions: int) -> int:
    """It is the same for every block, since a block is also a chunk of exported signatures."""
    length = int(np.clip(len(listing.items) // 64, *BLOCK_ITEMS))
    return max(1, min(length, BLOCK_BYTES // max(4 * dimensions, int(listing.sizes.mean()))))


def answers(
    pool: Executor,
    stage: str,
    work: Callable[..., Answer],
    model: Saved,
    items: Sequence[Item],
    length: int,
    *args: object,
) -> Iterator[Answer]:
    """Call `work(model, block, *args)` on blocks of `length` items, and answer in their order."""

    def attempt(blocks: Sequence[Block]) -> dict[int, Answer | Exception]:
        tasks = {block.first: Task(stage, work, model, block, *args) for block in blocks}
        results = pool.run(tasks.values())
        return {first: results[task] for first, task in tasks.items()}

    starts = range(0, len(items), length)
    for wave in range(0, len(starts), WAVE_BLOCKS):
        blocks = [Block(n, items[n : n + length], {}) for n in starts[wave : wave + WAVE_BLOCKS]]
        results = attempt(blocks)
        lost = [block for block in blocks if isinstance(results[block.first], WorkerLost)]
        results |= attempt(_with_crashers(pool, model, lost))
        for result in results.values():
            if isinstance(result, Exception):
                raise result
            yield result


def _with_crashers(pool: Executor, model: Saved, blocks: Sequence[Block]) -> list[Block]:
    trial = partial(_try_item, model)
    tasks = [Task("isolate", find_crashers, trial, block.items) for block in blocks]
    found = pool.run(tasks)
    for result in found.values():
        if isinstance(result, Exception):
            raise result
    return [b._replace(crashers=found[task]) for b, task in zip(blocks, tasks, strict=True)]


def _try_item(model: Saved, item: Item) -> None:
    _encode(_load(model), Block(0, [item], {}))


@lru_cache(maxsize=1)
def _load(model: Saved) -> FittedPipeline:
    fitted = read_model(model.folder)
    if fingerprint(model.folder) != model.fingerprint:
        raise RunError(f"{model.folder} was replaced while it was in use. Run the command again.")
    return fitted


def _encode(fitted: FittedPipeline, block: Block) -> tuple[FloatArray, Answer]:
    signatures = np.zeros((len(block.items), fitted.dimensions), np.float32)
    answer = Answer(block.first, dict(block.crashers), [])
    for place, item in enumerate(block.items):
        if place in block.crashers:
            continue
        try:
            content, _ = fitted.reader.read(item)
            signatures[place] = fitted.signature(content)
        except (InputError, OSError, MemoryError) as error:
            answer.skipped[place] = reason(error)
        else:
            if is_blank(fitted, content):
                answer.blank.append(place)
    return signatures, answer


def reason(error: Exception) -> str:
    """Why an item cannot be read, without its path."""
    if isinstance(error, MemoryError):
        return "it does not fit in memory"
    return getattr(error, "strerror", None) or str(error)


def is_blank(fitted: FittedPipeline, content: FloatArray | DescriptorSet) -> bool:
    """Whether an item is flat, or too small to give any descriptor."""
    if isinstance(content, DescriptorSet):
        return not content.values.any()
    height, width = content.shape[:2]
    counts = (channel.extractor.descriptor.count(width, height) for channel in fitted.channels)
    # The first row settles it for most images.
    return not any(counts) or all((part == content[0, 0]).all() for part in (content[0], content))
