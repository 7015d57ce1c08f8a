"""Binding arms to their data: listing it, suiting the channels to it, and splitting its items."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from softbow.classifiers.base import Classifier
from softbow.classifiers.data import BaseKernel
from softbow.classifiers.ridge import for_size
from softbow.config.arm import Arm, Channel
from softbow.core.arrays import BoolArray, IntArray
from softbow.core.errors import InputError
from softbow.core.items import Split
from softbow.datasets.listing import Listing
from softbow.descriptors.base import Descriptor
from softbow.planning.probing import ProbedDataset, probe_dataset
from softbow.report.outcome import DatasetOutcome
from softbow.stages.extract import Extraction, StoredDescriptors, plan_extract, unenlarged_entries
from softbow.stages.learn import given_codebook
from softbow.storage.keys import digest
from softbow.storage.store import Store

MOST_UNREADABLE = 0.1
LIGHT_ITEMS = 400


@dataclass(frozen=True, eq=False)
class BoundArm:
    """An arm with its dataset, its channels as suited to that, and an extraction for each."""

    arm: Arm
    dataset: ProbedDataset
    channels: list[Channel]
    extractions: list[Extraction]
    notes: list[str]

    @property
    def listing(self) -> Listing:
        return self.dataset.listing

    @property
    def supervised(self) -> bool:
        return self.arm.classifier.needs != "nothing"

    def classifier_for(self, split: Split) -> Classifier:
        """Return the arm's classifier, or what stands in for it with so many training items."""
        return for_size(self.arm.classifier, len(split.train), [c.kernel for c in self.channels])

    def base_kernels(self, words: Sequence[int] | None = None) -> list[BaseKernel]:
        """List the kernels that get a weight. `words` are each channel's, if not as configured."""
        kernels: list[BaseKernel] = []
        for number, channel in enumerate(self.channels):
            length = self.extractions[number].extractor.dimensions
            size = words[number] if words else _configured_words(channel, length)
            parts, width = channel.encoder.shape(size, channel.transform.dimensions(length))
            names = channel.pooling.part_names() if self.arm.classifier.has_part_weights() else [""]
            for part, name in enumerate(names):
                span = range(part, part + parts // len(names))
                first = kernels[-1].columns.stop if kernels else 0
                columns = slice(first, first + len(span) * width)
                title = ".".join(filter(None, [channel.name, name]))
                kernels.append(BaseKernel(title, number, span, channel.kernel, columns))
        return kernels


@dataclass(frozen=True, eq=False)
class ExtractedArm:
    """A bound arm with the descriptors of each channel. Before extraction, it has none."""

    bound: BoundArm
    descriptors: Sequence[StoredDescriptors] = ()

    @cached_property
    def skipped(self) -> dict[int, str]:
        """The reason for each item that could not be read, by its index."""
        return dict(sorted(pair for found in self.descriptors for pair in found.skipped.items()))

    @cached_property
    def readable(self) -> BoolArray:
        return ~np.isin(np.arange(len(self.bound.listing.items)), list(self.skipped))

    def fit_indices(self, split: Split, fit_on: str) -> IntArray:
        """Return the items whose descriptors a vocabulary is learned from."""
        if fit_on != "train":
            return np.flatnonzero(self.readable)
        listing, dataset = self.bound.listing, self.bound.arm.dataset
        chosen = self.readable & ~listing.labelled
        if self.bound.supervised and chosen.any():
            held_out = np.r_[split.val, split.test, dataset.split_scheme(listing).held_out(listing)]
            chosen[held_out] = False
            chosen &= ~np.isin(listing.groups, np.setdiff1d(listing.groups[held_out], [0]))
        chosen[split.train] = True
        return np.flatnonzero(chosen)

    def check_skipped(self) -> None:
        """Refuse a dataset with more unreadable items than its config allows."""
        listing, skipped = self.bound.listing, self.skipped
        for index, why in list(skipped.items())[:1]:
            first = f"{listing.items[index].path}: {why}."
            if self.bound.arm.dataset.on_error == "fail":
                raise InputError(f"{first} Fix it, or set dataset.on_error=skip.")
            if len(skipped) > MOST_UNREADABLE * len(listing.items):
                raise InputError(
                    f"{len(skipped):,} of the {len(listing.items):,} items of {listing.name} "
                    f"cannot be read, which is more than a tenth. The first is {first}"
                )

    def outcome(self, splits: list[Split]) -> DatasetOutcome:
        """Describe the dataset as this arm saw it, for the report."""
        blank, digests = [], {}
        for descriptors in self.descriptors[:1]:
            blank = np.flatnonzero(self.readable & (descriptors.nonflat_counts == 0)).tolist()
            digests = {i: d for i, d in enumerate(descriptors.digests) if d and self.readable[i]}
        return DatasetOutcome.of(self.bound.listing, splits, self.skipped, blank, digests)


def bind(
    arms: Sequence[Arm], store: Store, listing: Listing | None, *, isolated: bool
) -> list[BoundArm]:
    """List and probe each dataset once, and plan extraction. A `listing` replaces the arms'."""
    datasets: dict[str, ProbedDataset] = {}
    extractions: dict[object, Extraction] = {}
    bound = []
    for arm in arms:
        key = digest(arm.dataset.model_copy(update={"splits": None, "on_error": "skip"}))
        if key not in datasets:
            datasets[key] = probe_dataset(listing or arm.dataset.listing(), isolated=isolated)
        dataset, notes = datasets[key], [*arm.notes, *datasets[key].listing.notes]
        channels = dataset.adapted(arm.channels, notes)
        for descriptor in (channel.descriptor for channel in channels):
            if (key, descriptor) not in extractions:
                light = len(arms) == 1 and is_light(dataset.listing, channels)
                extractions[key, descriptor] = _plan_blocks(store, dataset, descriptor, light)
        own = [extractions[key, channel.descriptor] for channel in channels]
        bound.append(BoundArm(arm, dataset, channels, own, notes))
    return bound


def is_light(listing: Listing, channels: Sequence[Channel]) -> bool:
    """Tell whether there are few items and no words to learn, so that a run takes seconds."""
    shipped = all(channel.codebook.fit_on == "shipped" for channel in channels)
    return shipped and len(listing.items) <= LIGHT_ITEMS


def _plan_blocks(
    store: Store, dataset: ProbedDataset, descriptor: Descriptor, light: bool
) -> Extraction:
    """Plan extraction. In a light run each item is a block, so that adding one redoes no other."""
    plan = partial(plan_extract, store, dataset.listing, *dataset.measure(descriptor))
    usual = plan(dataset.block_shares(descriptor))
    pairs = zip(usual.tasks, unenlarged_entries(store, usual), strict=True)
    if not light or all(task.entry.exists() or plain.exists() for task, plain in pairs):
        return usual
    return plan(np.ones(len(dataset.listing.items)))


def split_items(arms: Sequence[ExtractedArm]) -> list[DatasetOutcome]:
    """Split each arm's readable items. Arms with the same splits get the same outcome."""
    outcomes: dict[str, DatasetOutcome] = {}
    keys = [
        digest(r.bound.arm.dataset, r.bound.arm.seed, r.bound.supervised, [*r.skipped])
        for r in arms
    ]
    # An arm whose extraction failed comes last, since it knows of no blank or duplicate items.
    for key, read in sorted(zip(keys, arms, strict=True), key=lambda pair: not pair[1].descriptors):
        if key not in outcomes:
            arm, listing, supervised = read.bound.arm, read.bound.listing, read.bound.supervised
            splits = arm.dataset.make_splits(listing, read.readable, arm.seed, classify=supervised)
            outcomes[key] = read.outcome(splits)
    return [outcomes[key] for key in keys]


def _configured_words(channel: Channel, dimensions: int) -> int:
    if learner := channel.codebook.learner():
        return learner.size
    return len(given_codebook(channel.codebook, channel.transform, dimensions).get("words", ()))
