"""Jobs, each one arm on one split, and the plan of the last stages for each."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from softbow.classifiers.data import Labels
from softbow.core.arrays import IntArray
from softbow.core.errors import InputError
from softbow.core.items import Split
from softbow.datasets.folds import fold_numbers
from softbow.datasets.listing import Listing
from softbow.model.encoder import Encoder
from softbow.model.pipeline import FittedPipeline
from softbow.planning.binding import BoundArm, ExtractedArm
from softbow.report.outcome import SigmaCurve
from softbow.runtime.cluster import resources
from softbow.runtime.tasks import Task
from softbow.stages.classify import StoredPipeline, StoredTrainingData, problem_size
from softbow.stages.encode import Encoding
from softbow.stages.learn import CodebookFit
from softbow.storage.keys import digest

TUNING_FOLDS = 4


class ChannelJob(NamedTuple):
    """One channel of a job, as configured. Jobs that have an equal one share its signatures."""

    fit: CodebookFit
    encoder: Encoder
    with_error: bool
    """Whether its reconstruction error is measured."""


@dataclass(frozen=True, eq=False)
class Job:
    """One arm on one split."""

    bound: BoundArm
    split: Split
    channels: list[ChannelJob]
    sharing: list[tuple[Split, ...]]
    """For each channel, the splits that share its signatures, and so its kernel matrix."""


class ChannelPlan(NamedTuple):
    """The plan for one channel's signatures, with its sigma curve and its reconstruction error."""

    encoding: Encoding
    curve: SigmaCurve | None
    error: Task | None


class JobPlan(NamedTuple):
    """The plan for a job's signatures and classifier. Its vocabularies are stored."""

    channels: list[ChannelPlan]
    data: StoredTrainingData
    signatures: list[Task]
    """The tasks that encode the job's items."""
    tiles: list[Task]
    classify: Task | None

    @property
    def results(self) -> list[Task]:
        """The tasks whose entries the job is run for."""
        errors = [channel.error for channel in self.channels if channel.error]
        return errors + ([self.classify] if self.classify else self.signatures)


def make_job(
    read: ExtractedArm, split: Split, splits: list[Split], other: Split | None = None
) -> Job:
    """Make the job of one of an arm's splits. With `other`, it takes that split's vocabulary."""
    channels, sharing, seed = [], [], read.bound.arm.seed
    for channel, descriptors in zip(read.bound.channels, read.descriptors, strict=True):
        indices = read.fit_indices(other or split, "train" if other else channel.codebook.fit_on)
        methods = channel.transform, channel.codebook
        fit = CodebookFit(descriptors, indices, digest(indices), *methods, seed)
        alone = len(read.bound.arm.channels) == 1
        with_error = alone or bool(channel.coding.sigma_neighbors())
        channels.append(ChannelJob(fit, channel.encoder, with_error))
        sharing.append((split,) if channel.codebook.fit_on == "train" else tuple(splits))
    return Job(read.bound, split, channels, sharing)


def stored_pipeline(bound: BoundArm, plan: JobPlan) -> StoredPipeline:
    """Say where all that a job has learned lies in the store."""
    arm, listing, encodings = bound.arm, bound.listing, [c.encoding for c in plan.channels]
    channels = [
        (channel.name, e.descriptors.plan.extractor, e.vocabulary, e.encoder)
        for channel, e in zip(bound.channels, encodings, strict=True)
    ]
    classifier = bound.classifier_for(plan.data.split)
    labelling = listing.classes if plan.classify else [], listing.multilabel, classifier
    bare = FittedPipeline(arm.settings, listing.reader, [], *labelling, {})
    return StoredPipeline(bare, channels, plan.classify.entry if plan.classify else None, plan.data)


def indices_of(split: Split) -> IntArray:
    """Return all items of a split, sorted."""
    return np.sort(np.concatenate([split.train, split.val, split.test]))


def tuning_labels(listing: Listing, split: Split, seed: int) -> Labels:
    """Return the labels that a classifier may see, with the training items dealt to inner folds."""
    items = [listing.items[index] for index in split.train.tolist()]
    folds = fold_numbers(items, listing.truth[split.train], TUNING_FOLDS, seed, "tuning")
    known = np.concatenate([split.train, split.val])
    grouped = any(item.group is not None for item in items)
    return Labels(listing.truth[known], folds, listing.multilabel, grouped)


def check_memory(bound: BoundArm, splits: list[Split], worker_memory: int) -> None:
    """Refuse an arm whose classifier would not fit in the process that it runs in."""
    kernels = bound.base_kernels()
    for split in splits:
        classifier = bound.classifier_for(split)
        on_driver = classifier.needs == "blocks"
        holder = "the driver" if on_driver else "a worker"
        memory = resources.memory() if on_driver else worker_memory
        cost = classifier.cost(problem_size(split, kernels, len(bound.listing.classes)))
        if cost.memory > memory:
            raise InputError(
                f"{bound.arm.name}: fitting {classifier.kind} to {len(split.train):,} items needs "
                f"{cost.memory / 1e9:,.1f} GB, and {holder} has {memory / 1e9:,.1f} GB. "
                + cost.advice
            )
