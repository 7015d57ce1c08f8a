"""Binding arms to their data: listing it, suiting the channels to it, and splitting its items."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from softbow.classifiers.base import Classifier
from softbow.classifiers.data import BaseKernel
from softbow.classifiers.ridge import for_size
from softbow.config.arm import Arm, Channel
from softbow.core import sizes
from softbow.core.arrays import BoolArray, IntArray
from softbow.core.errors import InputError
from softbow.core.items import Split
from softbow.datasets.copies import Copies
from softbow.datasets.listing import Listing
from softbow.descriptors.base import Descriptor
from softbow.planning.probing import ProbedDataset, probe_dataset
from softbow.report.outcome import DatasetOutcome
from softbow.stages.extract import Extraction, plan_extract
from softbow.stages.extracted import StoredDescriptors
from softbow.stages.learn import given_codebook
from softbow.storage.store import Store

MOST_UNREADABLE = 0.1


@dataclass(frozen=True, eq=False)
class BoundArm:
    """An arm with its listed data, its channels adapted to that, and the plan to extract each."""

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
        return self.arm.supervised

    @property
    def learns_from_all(self) -> bool:
        """Whether a channel's words are learned from every item, whichever split is scored."""
        learned = (channel.codebook for channel in self.channels if channel.codebook.learner())
        return self.supervised and any(codebook.fit_on == "all" for codebook in learned)

    def with_listing(self, listing: Listing) -> "BoundArm":
        """Return the arm with the same items in other groups."""
        return replace(self, dataset=replace(self.dataset, listing=listing))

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
    copies: Copies = Copies([], {})  # noqa: RUF009

    @cached_property
    def skipped(self) -> dict[int, str]:
        """The reason for each item that could not be read, by its index."""
        return dict(sorted(pair for stored in self.descriptors for pair in stored.skipped.items()))

    @cached_property
    def readable(self) -> BoolArray:
        return ~np.isin(np.arange(len(self.bound.listing.items)), list(self.skipped))

    @cached_property
    def is_blank(self) -> BoolArray:
        """Whether each item was read, and is flat or gave no descriptor."""
        return self.readable & (
            self.descriptors[0].nonflat_counts == 0 if self.descriptors else False
        )

    @property
    def digests(self) -> list[str | None]:
        """Each item's digest, or None if it could not be read."""
        digests = list(self.descriptors[0].digests) if self.descriptors else []
        for index in self.skipped:
            digests[index] = None
        return digests

    def fit_indices(self, split: Split, fit_on: str) -> IntArray:
        """Return the items whose descriptors a vocabulary is learned from."""
        if fit_on != "train":
            return np.flatnonzero(self.readable)
        held_out = np.isin(np.arange(len(self.readable)), np.r_[split.val, split.test])
        chosen = self._may_learn_from(held_out)
        chosen[split.train] = True
        return np.flatnonzero(chosen)

    def with_unlabelled(self, split: Split) -> Split:
        """Add to a split's training part the unlabelled items that its classifier learns from."""
        bound = self.bound
        is_wanted = bound.classifier_for(split).uses_unlabelled() and not bound.listing.multilabel
        if not (is_wanted and len(self._unlabelled)):
            return split
        if split not in self._with_unlabelled:
            # Whatever has a label and is not trained on may be tested, here or by a later step.
            held_out = bound.listing.labelled.copy()
            held_out[split.train] = False
            allowed = self._may_learn_from(held_out, self.copies.sets)
            train = np.union1d(split.train, self._unlabelled[allowed[self._unlabelled]])
            self._with_unlabelled[split] = replace(split, train=train)
        return self._with_unlabelled[split]

    @cached_property
    def _with_unlabelled(self) -> dict[Split, Split]:
        return {}

    @cached_property
    def _unlabelled(self) -> IntArray:
        """A sample of the unlabelled items, from which each split takes those that it may see."""
        listing = self.bound.listing
        pool = np.flatnonzero(self._may_learn_from(np.zeros_like(self.readable)) & ~self.is_blank)
        return pool[listing.ranking(pool, "unlabelled")[: sizes.FOR_SELF_TRAINING]]

    def _may_learn_from(self, held_out: BoolArray, copies: Sequence[list[int]] = ()) -> BoolArray:
        """Mark the unlabelled items that share no group and no set of `copies` with `held_out`.

        What the data itself sets aside is held out too.
        """
        listing, dataset = self.bound.listing, self.bound.arm.dataset
        chosen = self.readable & ~listing.labelled
        if not (self.bound.supervised and chosen.any()):
            return chosen
        held_out = held_out.copy()
        held_out[dataset.split_scheme(listing).held_out(listing).astype(int)] = True
        for same in copies:
            held_out[same] = held_out[same].any()
        groups = np.setdiff1d(listing.groups[held_out], [0])
        return chosen & ~held_out & ~np.isin(listing.groups, groups)

    def check_skipped(self) -> None:
        """Refuse a dataset with more unreadable items than its config allows."""
        listing, skipped = self.bound.listing, self.skipped
        if not skipped:
            return
        index = min(skipped)
        first = f"{listing.items[index].location}: {skipped[index]}."
        if self.bound.arm.dataset.on_error == "fail":
            raise InputError(f"{first} Fix it, or set dataset.on_error=skip.")
        if len(skipped) > MOST_UNREADABLE * len(listing.items):
            raise InputError(
                f"{len(skipped):,} of the {len(listing.items):,} items of {listing.name} "
                f"cannot be read, which is more than a tenth. The first is {first}"
            )

    def outcome(self, splits: list[Split]) -> DatasetOutcome:
        """Describe the dataset as this arm saw it, for the report."""
        known = (
            self.skipped,
            np.flatnonzero(self.is_blank).tolist(),
            self.digests,
            self.copies,
            self.bound.extractions[0].listing,
        )
        return DatasetOutcome.of(self.bound.listing, splits, *known)


def bind(
    arms: Sequence[Arm], listings: Sequence[Listing], store: Store, *, isolated: bool
) -> list[BoundArm]:
    """Probe each dataset once, adapt each arm's channels to its data, and plan their extraction."""
    datasets = {
        listing: probe_dataset(listing, isolated=isolated) for listing in dict.fromkeys(listings)
    }
    extractions: dict[object, Extraction] = {}
    bound = []
    for arm, listing in zip(arms, listings, strict=True):
        dataset, notes = datasets[listing], [*arm.notes, *listing.notes]
        arm.classifier.check_classes(listing.classes, listing.multilabel)
        # With few labels, the folds would all learn their words from nearly the same items.
        has_few_labels = arm.supervised and 2 * listing.labelled.sum() < len(listing.items)
        shares_words = has_few_labels and not arm.dataset.split_scheme(listing).has_test_part
        channels = dataset.adapted(arm.channels, notes, shares_words=shares_words)
        descriptors = [channel.descriptor for channel in channels]
        small = len(arms) == 1 and is_small_run(listing, channels)
        for descriptor in descriptors:
            if (listing, descriptor) not in extractions:
                seeks_copies = descriptor == descriptors[0] and seeks_near_copies(arm, listing)
                extractions[listing, descriptor] = _plan_blocks(
                    store, dataset, descriptor, descriptors, small, seeks_copies
                )
        own = [extractions[listing, channel.descriptor] for channel in channels]
        bound.append(BoundArm(arm, dataset, channels, own, notes))
    return bound


def is_small_run(listing: Listing, channels: Sequence[Channel]) -> bool:
    """Tell whether there are few items and no words to learn, so that a run takes seconds."""
    shipped = all(channel.codebook.fit_on == "shipped" for channel in channels)
    return shipped and len(listing.items) <= sizes.IN_FORKS


def seeks_near_copies(arm: Arm, listing: Listing) -> bool:
    return arm.dataset.copies != "ignore" and not listing.reader.arrays


def _plan_blocks(
    store: Store,
    dataset: ProbedDataset,
    descriptor: Descriptor,
    of_arm: Sequence[Descriptor],
    is_small: bool,
    with_thumbnails: bool,
) -> Extraction:
    """Plan extraction. In a small run of loose files each is a block, so a new one redoes no other.

    In shards and buckets all descriptors `of_arm` get the same blocks, which are then read once.
    """
    listing, measures = dataset.listing, (*dataset.measure(descriptor), dataset.pixels())
    plan = partial(plan_extract, store, listing, *measures, with_thumbnails=with_thumbnails)
    if listing.is_packed:
        return plan(np.max([*map(dataset.block_shares, of_arm)], axis=0))
    usual = plan(dataset.block_shares(descriptor))
    if not is_small or store.is_remote or all(task.entry.exists() for task in usual.tasks):
        return usual
    return plan(np.ones(len(listing.items)))


def _configured_words(channel: Channel, dimensions: int) -> int:
    if learner := channel.codebook.learner():
        return learner.size
    return len(given_codebook(channel.codebook, channel.transform, dimensions).get("words", ()))
