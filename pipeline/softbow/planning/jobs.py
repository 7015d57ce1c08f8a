"""Jobs, each one arm on one split, and the plan of the last stages for each."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from softbow.classifiers.data import Labels
from softbow.core.arrays import IntArray
from softbow.core.items import Split
from softbow.datasets.folds import fold_numbers
from softbow.datasets.listing import Listing
from softbow.datasets.splits import NOTHING
from softbow.model.encoder import Encoder
from softbow.model.pipeline import FittedPipeline
from softbow.planning.binding import BoundArm, ExtractedArm
from softbow.report.outcome import SigmaCurve
from softbow.runtime.tasks import Task
from softbow.stages.classify import FitPlan, StoredPipeline, StoredTrainingData
from softbow.stages.encode import Encoding
from softbow.stages.learn import CodebookFit
from softbow.storage.keys import digest

TUNING_FOLDS = 4
FEW_IN_GROUPS = 0.2
"""With a smaller share of items in groups, such as some copies, the rest are enough to tune on."""


class ChannelJob(NamedTuple):
    """One channel of a job, as configured. Jobs that have an equal one share its signatures."""

    codebook: CodebookFit
    encoder: Encoder
    with_error: bool
    """Whether its reconstruction error is measured."""


@dataclass(frozen=True, eq=False)
class Job:
    """One arm on one split."""

    bound: BoundArm
    split: Split
    channels: list[ChannelJob]
    unlabelled: IntArray
    """The items without labels that its classifier learns from."""
    kernel_splits: list[tuple[Split, ...]]
    """For each channel, the splits that share its signatures, and so its kernel matrix."""
    cv_splits: Sequence[Split] = ()
    """The splits of its cross-validation, whose fits may share their sums."""
    keeps_signatures: bool = False
    """Whether its signatures are needed afterwards, as a model's are."""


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
    classify: FitPlan | None
    keeps_signatures: bool

    @property
    def results(self) -> list[Task]:
        """The tasks whose entries the job is run for."""
        errors = [channel.error for channel in self.channels if channel.error]
        fitted = [self.classify.fit, *self.classify.decide] if self.classify else []
        return errors + (self.signatures if self.keeps_signatures or not fitted else []) + fitted


def make_job(
    arm: ExtractedArm, split: Split, splits: Sequence[Split], words_from: Split | None = None
) -> Job:
    """Make the job for one of an arm's `splits`. `words_from` is a split whose words it reuses."""
    channels, kernel_splits, seed = [], [], arm.bound.arm.seed
    for channel, descriptors in zip(arm.bound.channels, arm.descriptors, strict=True):
        fit_on = "train" if words_from else channel.codebook.fit_on
        indices = arm.fit_indices(words_from or split, fit_on)
        methods = channel.transform, channel.codebook
        fit = CodebookFit(descriptors, indices, digest(indices), *methods, seed)
        alone = len(arm.bound.arm.channels) == 1
        with_error = alone or bool(channel.coding.sigma_neighbors())
        channels.append(ChannelJob(fit, channel.encoder, with_error))
        sharing = [split] if channel.codebook.fit_on == "train" and not words_from else splits
        kernel_splits.append(tuple(map(arm.with_unlabelled, sharing)))
    unlabelled = np.setdiff1d(arm.with_unlabelled(split).train, split.train, assume_unique=True)
    return Job(arm.bound, split, channels, unlabelled, kernel_splits, splits)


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
    result = plan.classify.fit.entry if plan.classify else None
    return StoredPipeline(bare, channels, result, plan.data)


def indices_of(split: Split) -> IntArray:
    """Return all items of a split, sorted."""
    return np.sort(np.concatenate([split.train, split.val, split.test]), kind="stable")


def tuning_labels(listing: Listing, split: Split, unit_hashes: IntArray) -> Labels:
    """Return the labels that a classifier may see, with the training items dealt to inner folds."""
    truth = listing.truth[known := np.concatenate([split.train, split.val])]
    folds = fold_numbers(unit_hashes[split.train], truth[: len(split.train)], TUNING_FOLDS)
    in_groups = (groups := listing.groups[split.train]) > 0
    are_few = 0 < in_groups.mean() < FEW_IN_GROUPS
    grouped = bool(in_groups.any() and not are_few)
    places = None if listing.loose_places is None else listing.loose_places[known]
    few = in_groups if are_few else None
    return Labels(truth, folds, listing.multilabel, grouped, few, places, groups, listing.classes)


def outer_folds(job: Job) -> list[IntArray]:
    """Group the training rows by the fold that tests them. Give [] unless each is tested once."""
    row_of = np.full(len(job.bound.listing.items), -1)
    row_of[job.split.train] = np.arange(len(job.split.train))
    folds = [rows for other in job.cv_splits if len(rows := row_of[other.test]) and rows.min() >= 0]
    counts = np.bincount(np.concatenate([NOTHING, *folds]), minlength=len(job.split.train))
    return folds if (counts == 1).all() else []
