"""The classify stage: one task fits a classifier for one job, and decides its test items.

The task is given the labels of the training and validation items alone. The driver scores.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import chain, pairwise
from typing import Any, NamedTuple

import numpy as np

from softbow.classifiers.base import Classifier, ProblemSize, Trained
from softbow.classifiers.data import BaseKernel, Labels, Sums
from softbow.classifiers.kernels import versioned
from softbow.core.arrays import Array, FloatArray, IntArray
from softbow.core.items import Split
from softbow.model.encoder import Encoder
from softbow.model.pipeline import Extractor, FittedChannel, FittedPipeline
from softbow.runtime.executor import Executor
from softbow.runtime.retries import results_of
from softbow.runtime.tasks import Estimate, Task
from softbow.stages.encode import Encoding
from softbow.stages.kernel import READ_OPERATIONS, Tile, assemble
from softbow.stages.learn import StoredVocabulary
from softbow.storage.signature_blocks import SignatureRows, StoredSignatures
from softbow.storage.store import Entry, Store

GROUP_BYTES = 256 * 2**20
GROUPS = (4, 64)
CHUNK_BYTES = 128 * 2**20

Chunk = list[SignatureRows]
"""A few consecutive items in each channel: as many as are read at a time."""


@dataclass
class StoredTrainingData:
    """The `TrainingData` of one job, read from the store."""

    split: Split
    labels: Labels
    kernels: list[BaseKernel]
    channels: list[StoredSignatures]
    tiles: list[list[Tile]]
    """Those of each channel, if the classifier needs a kernel."""
    executor: Any = None
    """Set on the driver, if the classifier needs blocks."""

    def signatures(self, indices: IntArray) -> FloatArray:
        return next(_each([[channel.select(indices) for channel in self.channels]]))

    def chunks(self, base: BaseKernel, indices: IntArray) -> Iterator[FloatArray]:
        channel = self.channels[base.channel]
        count = -(-4 * len(indices) * len(base.parts) * channel.width // CHUNK_BYTES)
        runs = np.array_split(indices, max(min(count, len(indices)), 1))
        return (channel.select(run).read(base.parts) for run in runs)

    def kernel_sums(self, base: BaseKernel, rows: IntArray) -> FloatArray:
        return assemble(self.tiles[base.channel], base.parts, rows, self.split.train)

    def sum_blocks(
        self, function: Callable[..., Sums], indices: IntArray, by_item: Sequence[Array], *args: Any
    ) -> Sums:
        terms = self._plan_blocks(sum_chunks, function, indices, by_item, args)
        while len(terms) > 1:  # In fours, so that no worker holds every gradient.
            terms = [Task("classify", added, (terms[n : n + 4],)) for n in range(0, len(terms), 4)]
        [sums] = results_of(self.executor, terms)
        return sums[0], sums[1]

    def map_blocks(self, function: Callable[..., Array], indices: IntArray, *args: Any) -> Array:
        tasks = self._plan_blocks(map_chunks, function, indices, [], args)
        return np.concatenate([*chain(*results_of(self.executor, tasks))])

    def groups(self, indices: IntArray) -> list[list[IntArray]]:
        """Cut sorted items into chunks, and those into the groups that one task each goes through.

        Sums are taken group by group, so the number of groups must not depend on the workers.
        """
        finest = max(self.channels, key=lambda channel: len(channel.entries))
        chunks = [held for _, held in finest.locate(indices)]
        size = 4 * len(indices) * self.kernels[-1].columns.stop
        count = 2 * int(np.ceil(np.clip(size / GROUP_BYTES, *GROUPS) / 2))
        edges = np.cumsum([0, *map(len, chunks)])
        cuts = np.unique(np.searchsorted(edges, np.linspace(0, len(indices), count + 1)))
        return [chunks[first:stop] for first, stop in pairwise(cuts.tolist())]

    def _plan_blocks(
        self, reducer: Any, function: Any, indices: IntArray, by_item: Sequence[Array], args: Any
    ) -> list[Task]:
        # Dask runs a task beside its inputs. A copy of `args` for each worker spreads the tasks.
        copies = [Task("classify", tuple, (args,)) for _ in range(self.executor.count_workers())]
        tasks = []
        for number, group in enumerate(self.groups(indices)):
            chunks = [[channel.select(held) for channel in self.channels] for held in group]
            rows = [[array[np.searchsorted(indices, held)] for array in by_item] for held in group]
            shared = copies[number % len(copies)]
            tasks.append(Task("classify", reducer, (function, chunks, rows, shared)))
        return tasks


class StoredPipeline(NamedTuple):
    """A job's pipeline while its vocabularies and its classifier are still in the store."""

    bare: FittedPipeline
    """It has no channels and no parameters."""
    channels: list[tuple[str, Extractor, StoredVocabulary, Encoder]]
    result: Entry | None
    data: StoredTrainingData

    def load(self) -> FittedPipeline:
        """Read what was learned. A kernel machine also reads its training signatures."""
        channels = [FittedChannel(n, x, stored.load(), e) for n, x, stored, e in self.channels]
        if self.result is None:
            return replace(self.bare, channels=channels)
        trained = Trained(self.result.arrays(), self.result.attrs())
        parameters = self.bare.classifier.fitted_form(trained, self.data)
        return replace(self.bare, channels=channels, parameters=parameters)


def plan_classify(
    store: Store,
    classifier: Classifier,
    data: StoredTrainingData,
    encodings: Sequence[Encoding],
    after: list[Task],
) -> Task:
    """Plan one fit, after the tasks that write the tiles or the signatures that it needs."""
    split, labels = data.split, data.labels
    entry = store.entry(
        "classify",
        classifier,
        [encoding.key for encoding in encodings],
        [(base.name, versioned(base.kernel)) for base in data.kernels],
        (split.train, split.val, split.test),
        (labels.truth, labels.folds, labels.multilabel, *classifier.also_reads(labels)),
    )
    size = problem_size(split, data.kernels, labels.truth.shape[1])
    cost, on_driver = classifier.cost(size), classifier.needs == "blocks"
    subtasks = cost.passes * (4 * len(data.groups(split.train)) // 3 + 2) if on_driver else 0
    disk = 4 * size.classes * (size.items if classifier.needs == "kernel" else size.dimensions)
    about = encodings[0].descriptors.plan.listing.about(classifier.brief())
    values = size.training_items * (size.dimensions if on_driver else size.training_items)
    operations = cost.passes * values * (4 * READ_OPERATIONS + 4 * size.classes)
    estimate = Estimate(disk, cost.memory, 2, subtasks=subtasks, operations=operations)
    return Task.writing(
        entry, train, classifier, data, about, after=after, estimate=estimate, on_driver=on_driver
    )


def problem_size(split: Split, kernels: list[BaseKernel], classes: int) -> ProblemSize:
    """Count what a classifier is fitted to on this split."""
    items = len(split.train) + len(split.val) + len(split.test)
    return ProblemSize(len(split.train), items, kernels[-1].columns.stop, classes, len(kernels))


def train(
    entry: Entry,
    classifier: Classifier,
    data: StoredTrainingData,
    about: str,
    executor: Executor | None = None,
) -> None:
    """Fit the classifier, and store what it gives."""
    arrays, attrs = classifier.train(replace(data, executor=executor))
    entry.write(arrays, about=about, **attrs)


def map_chunks(function: Any, chunks: list[Chunk], rows: list[list[Array]], args: Any) -> list[Any]:
    """Call `function` on the signatures of each chunk, with its rows of other arrays."""
    return [function(read, *own, *args) for read, own in zip(_each(chunks), rows, strict=True)]


def sum_chunks(function: Any, chunks: list[Chunk], rows: list[list[Array]], args: Any) -> Sums:
    """Add up what `map_chunks` gives, holding one term at a time."""
    return added(function(read, *own, *args) for read, own in zip(_each(chunks), rows, strict=True))


def added(terms: Any) -> Sums:
    """Add pairs of a number and an array, in order."""
    return reduce(lambda total, term: (total[0] + term[0], total[1] + term[1]), terms)


def _each(chunks: list[Chunk]) -> Iterator[FloatArray]:
    """Read each chunk, with its channels side by side, over the one before it.

    New memory for each would cost as much as the reading.
    """
    edges = np.cumsum([0, *(rows.shape()[1] for rows in chunks[0])])
    room = np.empty((max(chunk[0].shape()[0] for chunk in chunks), edges[-1]), np.float32)
    for chunk in chunks:
        out = room[: chunk[0].shape()[0]]
        for rows, (first, stop) in zip(chunk, pairwise(edges), strict=True):
            rows.read(out=out[:, first:stop])
        yield out
