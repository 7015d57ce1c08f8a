"""The classify stage: fitting a classifier for one job, and deciding its test items.

A fit is given the labels of the training and validation items alone.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from softbow.classifiers.base import Classifier, ProblemSize, Trained
from softbow.classifiers.data import BaseKernel, Labels
from softbow.classifiers.hyperplanes import decisions
from softbow.classifiers.kernels import versioned
from softbow.core.arrays import FloatArray, IntArray
from softbow.core.items import Split
from softbow.core.truth import dense
from softbow.model.encoder import Encoder
from softbow.model.pipeline import Extractor, FittedChannel, FittedPipeline
from softbow.runtime.tasks import Estimate, Task
from softbow.stages.encode import Encoding
from softbow.stages.kernel import Tile, assemble
from softbow.stages.learn import StoredVocabulary
from softbow.stages.sums import block_edges, read_union
from softbow.storage.decision_blocks import DecisionBlock, Decisions
from softbow.storage.groups import Damaged
from softbow.storage.signature_blocks import JoinedSignatures, StoredSignatures
from softbow.storage.store import Entry, Store

CHUNK_BYTES = 128 * 2**20


@dataclass
class StoredTrainingData:
    """The `TrainingData` of one job, read from the store."""

    split: Split
    labels: Labels
    kernels: list[BaseKernel]
    channels: list[StoredSignatures]
    tiles: list[list[Tile]]
    """Those of each channel, if the classifier needs a kernel."""
    outer_folds: list[IntArray]
    """As in `BlockData`, if the classifier needs blocks."""
    unlabelled: IntArray

    def signatures(self, indices: IntArray) -> FloatArray:
        return JoinedSignatures(self.channels).read(indices)

    def chunks(self, base: BaseKernel, indices: IntArray) -> Iterator[FloatArray]:
        channel = self.channels[base.channel]
        count = -(-4 * len(indices) * len(base.parts) * channel.width // CHUNK_BYTES)
        runs = np.array_split(indices, max(min(count, len(indices)), 1))
        return (channel.select(run).read(base.parts) for run in runs)

    def kernel_sums(self, base: BaseKernel, rows: IntArray) -> FloatArray:
        columns = np.concatenate([self.split.train, self.unlabelled])
        return assemble(self.tiles[base.channel], base.parts, rows, columns)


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


class FitPlan(NamedTuple):
    """The plan for one classifier."""

    classifier: Classifier
    fit: Task
    """For `ridge` and `linear`, `planning/solving.py` replaces its function with `write_fit`."""
    decide: list[Task]
    """The tasks that decide the test items, unless `fit` does."""
    decisions: Decisions
    about: str


class Output(NamedTuple):
    """One entry to write: the decision values of some items under the coefficients of a fit."""

    entry: Entry
    fit: Entry
    indices: IntArray


def plan_classify(
    store: Store,
    classifier: Classifier,
    data: StoredTrainingData,
    encodings: Sequence[Encoding],
    after: list[Task],
) -> FitPlan:
    """Plan one fit, after the tasks that write the tiles or the signatures that it needs."""
    split, labels = data.split, data.labels
    in_blocks, truth = classifier.needs == "blocks", labels.truth
    truth = (truth.shape, truth.indptr, truth.indices) if in_blocks else truth  # Quicker to hash.
    entry = store.entry(
        "classify",
        classifier,
        [encoding.key for encoding in encodings],
        [(base.name, versioned(base.kernel)) for base in data.kernels],
        (split.train, split.val, split.test),
        (truth, labels.folds, labels.multilabel, *classifier.also_reads(labels)),
        *data.outer_folds,
        *([("unlabelled", data.unlabelled, labels.groups)] if len(data.unlabelled) else []),
    )
    size = problem_size(split, data.kernels, labels.truth.shape[1])
    cost = classifier.cost(size)
    disk = 4 * size.classes * (size.items if classifier.needs == "kernel" else size.dimensions)
    about = encodings[0].descriptors.plan.listing.about(classifier.brief())
    tuned = {key: 1.0 for key, value in classifier if value == "auto"}
    arrays, attrs = 1 if in_blocks else 2, {"values": tuned}
    estimate = Estimate(disk + cost.states, cost.memory, arrays, attrs, operations=cost.operations)
    if not in_blocks:
        fit = Task.writing(entry, train, classifier, data, about, after=after, estimate=estimate)
        block = DecisionBlock.stored(split.test, entry)
        return FitPlan(classifier, fit, [], Decisions(split.test, [block]), about)
    fit = Task.writing(entry, placeholder_fit, after=after, estimate=estimate)
    planned = list(_plan_decide(store, fit, split.test, encodings, size, about))
    decide, blocks = [task for task, _ in planned], [block for _, block in planned]
    return FitPlan(classifier, fit, decide, Decisions(split.test, blocks), about)


def problem_size(split: Split, kernels: list[BaseKernel], classes: int) -> ProblemSize:
    """Count what a classifier is fitted to on this split."""
    items = len(split.train) + len(split.val) + len(split.test)
    return ProblemSize(len(split.train), items, kernels[-1].columns.stop, classes, len(kernels))


def _plan_decide(
    store: Store,
    fit: Task,
    test: IntArray,
    encodings: Sequence[Encoding],
    size: ProblemSize,
    about: str,
) -> Iterator[tuple[Task, DecisionBlock]]:
    """Plan a task for each block of test items. Fits to the same signatures share the pass."""
    joined, keys = JoinedSignatures([e.signatures for e in encodings]), [e.key for e in encodings]
    for first, stop in pairwise(block_edges(encodings, size.classes)):
        if not len(indices := test[slice(*test.searchsorted([first, stop]))]):
            continue
        entry = store.entry("classify", fit.entry.key, "decisions", indices)
        values, operations = len(indices) * size.classes, 2 * size.dimensions * (size.classes + 30)
        memory = 4 * (values + len(indices) * size.dimensions)
        estimate = Estimate(4 * values, memory, 1, {}, len(indices), 0, len(indices) * operations)
        task = Task.sharing(
            *(entry, decide_block, Output(entry, fit.entry, indices)),
            *(joined.around(np.array([first, stop - 1])), about),
            after=[fit, *(task for encoding in encodings for task in encoding.tasks_of(indices))],
            estimate=estimate,
            merge_key=(*keys, first, stop),
            counted=False,
        )
        yield task, DecisionBlock.stored(indices, entry, first)


def train(entry: Entry, classifier: Classifier, data: StoredTrainingData, about: str) -> None:
    """Fit a classifier that needs no blocks, and store what it gives."""
    labels = replace(data.labels, truth=dense(data.labels.truth))
    write_fit(entry, classifier.train(replace(data, labels=labels)), about)


def write_fit(entry: Entry, trained: Trained, about: str) -> None:
    entry.write(trained.arrays, about=about, **trained.attrs)


def placeholder_fit(entry: Entry) -> None:
    """Stand in for a fit in blocks. It is called only if the fit's entry has since gone."""
    raise Damaged(entry, "it is missing")


def decide_block(outputs: list[Output], signatures: JoinedSignatures, about: str) -> None:
    """Read a block of signatures once, and store each output's decision values."""
    blocks = read_union(signatures, [output.indices for output in outputs])
    for output, block in zip(outputs, blocks, strict=True):
        values = decisions(block, output.fit.arrays("plane")["plane"])
        output.entry.write({"decisions": values}, about=f"{about}, decisions")
