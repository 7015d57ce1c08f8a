"""An arm beside its data: which items can be read, and how they are split."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from softbow.classifiers.base import Supervised
from softbow.codebooks.base import CodebookLearner
from softbow.config.arm import Arm, Channel
from softbow.core.arrays import BoolArray, IntArray
from softbow.core.errors import InputError
from softbow.core.items import Split
from softbow.datasets import Listing
from softbow.model.pipeline import Extractor
from softbow.planning.probing import ProbedDataset, survey
from softbow.report.outcome import DatasetOutcome
from softbow.runtime.session import NotStored, Session
from softbow.stages.extract import Extraction, extract
from softbow.stages.learn import given_codebook
from softbow.storage.store import Damaged, digest

MOST_UNREADABLE = 0.1
NAMED = 10
"""How many items a note names. The output files name them all."""


@dataclass(eq=False)
class BoundArm:
    arm: Arm
    corpus: ProbedDataset
    channels: list[Channel]
    extractions: list[Extraction]
    """One for each channel."""
    error: Exception | None = None

    @property
    def supervised(self) -> bool:
        return isinstance(self.arm.classifier, Supervised)

    @property
    def skipped(self) -> dict[int, str]:
        return {i: why for extraction in self.extractions for i, why in extraction.skipped.items()}

    @property
    def readable(self) -> BoolArray:
        readable = np.ones(len(self.corpus.names), bool)
        readable[list(self.skipped)] = False
        return readable

    @cached_property
    def groups(self) -> IntArray:
        """A number for each item's group, or 0 if it has none."""
        numbers: dict[str | None, int] = {None: 0}
        items = self.corpus.listing.items
        return np.array([numbers.setdefault(item.group, len(numbers)) for item in items])

    def fit_indices(self, split: Split, fit_on: str) -> IntArray:
        """The items whose descriptors a vocabulary is learned from."""
        if fit_on == "all":
            return np.flatnonzero(self.readable)
        held_out = np.setdiff1d(self.groups[np.concatenate([split.val, split.test])], [0])
        chosen = self.readable & ~self.corpus.listing.labelled & ~np.isin(self.groups, held_out)
        chosen[split.train] = True
        return np.flatnonzero(chosen)


def open_studies(
    session: Session, arms: Sequence[Arm], listing: Listing | None = None
) -> list[BoundArm]:
    """List each dataset once. A `listing` stands in for that of the arms' dataset."""
    corpora: dict[str, ProbedDataset] = {}
    extractions: dict[tuple[ProbedDataset, Extractor], Extraction] = {}
    studies, apart = [], session.pool is None or session.pool.where is not None
    for arm in arms:
        key = digest(arm.dataset.model_copy(update={"splits": None, "on_error": "skip"}))
        if key not in corpora:
            corpora[key] = survey(listing or arm.dataset.listing(), apart=apart)
            for note in corpora[key].listing.notes:
                session.note(note)
            if session.pool is not None:
                session.pool.visible += [
                    Path(corpora[key].listing.items[i].path) for i in corpora[key].probes
                ]
        corpus = corpora[key]
        study = BoundArm(arm, corpus, corpus.suited(arm, session), [])
        for channel in study.channels:
            extractor = corpus.extractor(channel.descriptor)
            if (corpus, extractor) not in extractions:
                extractions[corpus, extractor] = Extraction(session, corpus, extractor)
            study.extractions.append(extractions[corpus, extractor])
            if not isinstance(channel.codebook, CodebookLearner):
                given_codebook(channel.codebook, channel.transform.dimensions(extractor.dimensions))
        studies.append(study)
    return studies


def read_items(session: Session, studies: Sequence[BoundArm]) -> None:
    """Extract all descriptors, and stop if too many items are unreadable."""
    extractions = dict.fromkeys(e for study in studies for e in study.extractions)
    extract(session, extractions)
    errors = {}
    for extraction in extractions:
        try:
            extraction.collect()
        except Exception as error:
            if isinstance(error, Damaged):
                raise
            errors[extraction] = error
    for study in studies:
        study.error = next((errors[e] for e in study.extractions if e in errors), None)
        if not isinstance(study.error, NotStored):
            _check_skipped(study)


def _check_skipped(study: BoundArm) -> None:
    listing, skipped = study.corpus.listing, study.skipped
    if not skipped:
        return
    index, reason = min(skipped.items())
    first = f"{listing.items[index].path}: {reason}."
    if study.arm.dataset.on_error == "fail":
        raise InputError(f"{first} Fix it, or set dataset.on_error=skip.")
    if len(skipped) > MOST_UNREADABLE * len(listing.items):
        raise InputError(
            f"{len(skipped):,} of the {len(listing.items):,} items of {listing.name} cannot be "
            f"read, which is more than a tenth. The first is {first}"
        )


def divide(studies: Sequence[BoundArm]) -> list[DatasetOutcome]:
    """Split each study's readable items. Studies with the same splits share an outcome."""
    outcomes: dict[str, DatasetOutcome] = {}
    keys = [digest(s.arm.dataset, s.arm.seed, s.supervised, sorted(s.skipped)) for s in studies]
    for key, study in zip(keys, studies, strict=True):
        if key not in outcomes:
            arm, listing = study.arm, study.corpus.listing
            splits = arm.dataset.make_splits(
                listing, study.readable, arm.seed, classify=study.supervised
            )
            outcomes[key] = dataset_outcome(study, splits)
    return [outcomes[key] for key in keys]


def dataset_outcome(study: BoundArm, splits: list[Split]) -> DatasetOutcome:
    listing, extraction, skipped = study.corpus.listing, study.extractions[0], study.skipped
    alike = defaultdict(list)
    for index, content in enumerate(extraction.digests):
        if index not in skipped:
            alike[content].append(index)
    return DatasetOutcome(
        name=listing.name,
        items=listing.items,
        classes=listing.classes,
        truth=listing.truth,
        multilabel=listing.multilabel,
        splits=splits,
        skipped=dict(sorted(skipped.items())),
        blank=[
            i for i in np.flatnonzero(extraction.nonflat_counts == 0).tolist() if i not in skipped
        ],
        duplicates=[indices for indices in alike.values() if len(indices) > 1],
        result_files=listing.result_files,
    )


def warnings(dataset: DatasetOutcome) -> list[str]:
    """What the user should hear of the items, whether or not they were read in this run."""
    names = [item.name for item in dataset.items]
    kinds = {
        "skipped": [f"Skipped {names[index]}: {why}." for index, why in dataset.skipped.items()],
        "blank": [
            f"{names[index]} is flat or smaller than a patch. It is kept, but says nothing."
            for index in dataset.blank
        ],
        "identical": [
            f"Identical items on both sides of a split: {', '.join(names[i] for i in same[:4])}."
            for same in _leaking(dataset)
        ],
    }
    lines = []
    for kind, found in kinds.items():
        lines += found[:NAMED]
        if len(found) > NAMED:
            lines.append(f"{len(found) - NAMED:,} more {kind} items are listed in the outputs.")
    return lines


def _leaking(dataset: DatasetOutcome) -> list[list[int]]:
    sides = np.zeros((len(dataset.splits), len(dataset.items)), np.int8)
    for side, split in zip(sides, dataset.splits, strict=True):
        side[split.train], side[split.val], side[split.test] = 1, 1, 2
    return [s for s in dataset.duplicates if (np.bitwise_or.reduce(sides[:, s], axis=1) == 3).any()]
