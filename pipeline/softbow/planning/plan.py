"""The plan that `run`, `train`, the estimator and a dry run share: what is fitted to which items.

`make_plan` lists the data, probes a few items and decides the splits. It runs no task.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from softbow.config.arm import Arm, Sweep
from softbow.core import sizes
from softbow.core.arrays import IntArray
from softbow.core.errors import InputError
from softbow.core.items import Split, has_many_unlabelled
from softbow.core.truth import class_sizes, first_classes
from softbow.datasets.copies import grouped_with_copies
from softbow.datasets.folds import fold_numbers
from softbow.datasets.listing import Listing
from softbow.datasets.splits import NOTHING, Given, TooManyFolds, are_folds_of, folds_of_few_labels
from softbow.planning.binding import BoundArm, ExtractedArm, bind, is_small_run
from softbow.planning.indexing import stored_indexes
from softbow.planning.memory import SplitsByArm
from softbow.planning.one_class import ENOUGH_ITEMS, as_one_class, only_class
from softbow.planning.session import Session
from softbow.storage.keys import digest

CALIBRATION_FOLDS = 5
TEST_IS_KEPT_OUT = "The model does not learn from the test part. --include-test adds it."


class Goal(NamedTuple):
    """What a command wants of a sweep."""

    score: bool = True
    model: bool = False
    """Whether the sweep's only arm is also fitted to all the labelled items that it may see."""
    include_test: bool = False
    """Whether those include the data's own test part."""


@dataclass(frozen=True, eq=False)
class ArmPlan:
    """The splits that one arm is fitted on."""

    extracted: ExtractedArm
    splits: list[Split]
    """The splits that it is scored on. Arms with the same splits have the same list."""
    final: Split | None = None
    """The items of the model, if one is wanted."""
    calibration_splits: Sequence[Split] = ()
    """The folds of those items that calibrate the model. They may be `splits` themselves."""
    keeps_test_out: bool = False
    error: Exception | None = None
    """What made its extraction fail."""

    @property
    def bound(self) -> BoundArm:
        return self.extracted.bound

    def extracted_or_raise(self) -> ExtractedArm:
        """Return the arm with its descriptors, or raise what kept them from being extracted."""
        if self.error:
            raise self.error
        return self.extracted


class Plan(NamedTuple):
    sweep: Sweep
    """As it is run. For a model, its splits and `fit_on` may differ from the config's."""
    goal: Goal
    arms: list[ArmPlan]


def make_plan(session: Session, sweep: Sweep, goal: Goal, listing: Listing | None = None) -> Plan:
    """Plan a sweep as if all its items could be read. A `listing` stands in for the arms' own.

    A model that is also scored keeps copies together by default, and prefers the data's own split.
    """
    arms = sweep.arms
    listings = [listing] * len(arms) if listing else list_datasets(session, arms)
    if goal.model and goal.score:
        arm = arms[0].with_dataset(copies=arms[0].dataset.copies or "together")
        arms = [_prefer_given_split(arm, listings[0], sweep.overrides_splits)]
        if (name := only_class(arms[0], listings[0])) is not None:
            arms[0], listings[0] = as_one_class(arms[0], listings[0], name)
    if goal.model and _keeps_test_out(arms[0], listings[0], goal):
        session.note(TEST_IS_KEPT_OUT)
    bound = bind_arms(session, arms, listings)
    return decide_splits(session, sweep, goal, [ExtractedArm(arm) for arm in bound])


def splits_by_arm(arms: Iterable[ArmPlan]) -> SplitsByArm:
    """List the splits that each arm is fitted on, with any model's first."""
    return {arm.bound: [*filter(None, [arm.final]), *arm.splits] for arm in arms}


def decide_splits(session: Session, sweep: Sweep, goal: Goal, arms: list[ExtractedArm]) -> Plan:
    """Split each arm's readable items."""
    if goal.model:
        planned = _plan_model(session, arms[0], goal)
        return Plan(replace(sweep, arms=[planned.bound.arm]).only(None), goal, [planned])
    splits_by_key: dict[str, tuple[ExtractedArm, list[Split]]] = {}
    plans = []
    # An arm whose extraction failed comes last, since it knows of no copies.
    for extracted in sorted(arms, key=lambda arm: not arm.descriptors):
        if (key := _splits_key(extracted)) not in splits_by_key:
            splits_by_key[key] = _split_with_copies_grouped(session, extracted, _make_splits)
    for extracted in arms:
        grouped, splits = splits_by_key[_splits_key(extracted)]
        listing, own = grouped.bound.listing, extracted.bound.listing.reader
        bound = extracted.bound.with_listing(
            listing if listing.reader == own else replace(listing, reader=own)
        )
        plans.append(ArmPlan(replace(extracted, bound=bound), splits))
    return Plan(sweep, goal, plans)


def keeps_copies_together(arm: ExtractedArm) -> bool:
    bound = arm.bound
    return bool(arm.copies.sets) and bound.supervised and bound.arm.dataset.copies == "together"


def protocol_key(arm: Arm) -> str:
    """Hash what decides an arm's splits. How its images are resized has no say."""
    return digest(
        arm.dataset.model_copy(update={"max_side": None, "min_side": None}),
        arm.seed,
        arm.supervised,
    )


def _splits_key(extracted: ExtractedArm) -> str:
    return digest(protocol_key(extracted.bound.arm), [*extracted.skipped])


def list_datasets(session: Session, arms: Sequence[Arm]) -> list[Listing]:
    """Give each arm its listing. Each distinct dataset is listed once, and described."""
    listings, progress = dict[str, Listing](), session.executor.progress
    keys = [
        digest(a.dataset.model_copy(update={"splits": None, "on_error": "skip", "copies": None}))
        for a in arms
    ]
    for key, arm in zip(keys, arms, strict=True):
        if key not in listings:
            with progress.doing("listing the files"):
                listings[key] = arm.dataset.listing(
                    partial(stored_indexes, session, arm.dataset.title)
                )
            progress.say(*listings[key].overview())
    return [listings[key] for key in keys]


def _prefer_given_split(arm: Arm, listing: Listing, overrides_splits: bool) -> Arm:
    """Return the arm set to use the data's own split, if it has one and `--set` gave none.

    If there is a test part, the codebook is learned from the training part alone.
    """
    if arm.supervised and listing.given and not (overrides_splits or _has_test_part(arm, listing)):
        arm = arm.with_dataset(splits=Given())
    if not _has_test_part(arm, listing):
        return arm
    has_few_items = len(listing.items) < sizes.FOR_SHARED_WORDS
    return arm.with_fit_on("train", ["all"] if has_few_items else ["all", "auto"])


def _has_test_part(arm: Arm, listing: Listing) -> bool:
    return arm.supervised and arm.dataset.split_scheme(listing).has_test_part


def _keeps_test_out(arm: Arm, listing: Listing, goal: Goal) -> bool:
    return not goal.include_test and _has_test_part(arm, listing)


def bind_arms(session: Session, arms: Sequence[Arm], listings: Sequence[Listing]) -> list[BoundArm]:
    """Bind arms to their data, prepare the executor for them, and say what that changed."""
    executor = session.executor
    bound = bind(arms, listings, session.store, isolated=executor.target is not None)
    images = (arm for arm in bound if not arm.listing.reader.arrays)
    executor.reserve_for(channel.descriptor for arm in images for channel in arm.channels)
    if len(bound) == 1 and is_small_run(bound[0].listing, bound[0].channels):
        executor.prefer_forks()
    for dataset in dict.fromkeys(arm.dataset for arm in bound):
        probed = [dataset.listing.items[index].path for index in dataset.probes]
        executor.visible.append(probed)
    session.note(*(note for arm in bound for note in arm.notes))
    return bound


def _make_splits(extracted: ExtractedArm) -> tuple[ExtractedArm, list[Split]]:
    bound, readable = extracted.bound, extracted.readable
    dataset, seed = bound.arm.dataset, bound.arm.seed
    return extracted, dataset.make_splits(bound.listing, readable, seed, classify=bound.supervised)


def _split_with_copies_grouped(
    session: Session,
    arm: ExtractedArm,
    make_splits: Callable[[ExtractedArm], tuple[ExtractedArm, list[Split]]],
) -> tuple[ExtractedArm, list[Split]]:
    """Split an arm with each set of copies in one group, if that is wanted and can be done.

    The arm is returned too, since its groups or its number of folds may have changed. The data's
    own split stays as it is, and the groups then hold for the folds inside it.
    """
    if not keeps_copies_together(arm):
        return make_splits(arm)
    listing = grouped_with_copies(arm.bound.listing, arm.copies.sets)
    grouped = replace(arm, bound=arm.bound.with_listing(listing))
    if _has_test_part(arm.bound.arm, listing):
        return grouped, make_splits(arm)[1]
    try:
        return make_splits(grouped)
    except InputError as error:
        ungrouped = make_splits(arm)
        session.note(
            "Copies cannot be kept on one side of every split, so the score may be too high. "
            f"As groups, they lead to this: {error}"
        )
        return ungrouped


def _plan_model(session: Session, extracted: ExtractedArm, goal: Goal) -> ArmPlan:
    """Choose the items that a model is scored on, fitted to and calibrated on."""
    listing, supervised = extracted.bound.listing, extracted.bound.supervised
    keeps_test_out = _keeps_test_out(extracted.bound.arm, listing, goal)
    if extracted.bound.arm.classifier.is_one_class:
        return _plan_one_class(extracted, keeps_test_out)
    if goal.score or keeps_test_out:
        make_splits = partial(_split_with_fewer_folds, session)
        extracted, splits = _split_with_copies_grouped(session, extracted, make_splits)
    else:
        extracted, splits = _split_with_copies_grouped(session, extracted, lambda arm: (arm, []))
    if keeps_test_out:
        train = np.union1d(splits[0].train, splits[0].val)
    else:
        train = np.flatnonzero(extracted.readable & (listing.labelled | (not supervised)))
    if supervised and np.count_nonzero(class_sizes(listing.truth[train])) < 2:
        raise InputError(
            f"{listing.name}: a classifier needs readable items of two classes or more."
        )
    folds = _calibration_folds(extracted.bound, train, splits) if supervised else []
    return ArmPlan(extracted, splits, Split(train, NOTHING, NOTHING), folds, keeps_test_out)


def _plan_one_class(extracted: ExtractedArm, keeps_test_out: bool) -> ArmPlan:
    """Learn from the normal items alone, with folds of them for the threshold."""
    arm, listing = extracted.bound.arm, extracted.bound.listing
    is_normal = extracted.readable & (first_classes(listing.truth) == 0)
    final = split = Split(np.flatnonzero(is_normal), NOTHING, NOTHING)
    if _has_test_part(arm, listing):
        given = arm.dataset.split_scheme(listing).draw(listing, extracted.readable, arm.seed)[0]
        known = np.union1d(given.train, given.val)
        split = Split(
            known[is_normal[known]], NOTHING, np.union1d(given.test, known[~is_normal[known]])
        )
    final = replace(final, train=split.train) if keeps_test_out else final
    if keeps_copies_together(extracted):
        grouped = grouped_with_copies(listing, extracted.copies.sets)
        extracted = replace(extracted, bound=extracted.bound.with_listing(grouped))
    if not (folds := _calibration_folds(extracted.bound, split.train, [])):
        raise InputError(
            f"{listing.name}: a model of one class needs two items or groups that are no copies, "
            f"to set its threshold by. It should have {ENOUGH_ITEMS} or more."
        )
    return ArmPlan(extracted, [split], final, folds, keeps_test_out)


def _split_with_fewer_folds(
    session: Session, extracted: ExtractedArm
) -> tuple[ExtractedArm, list[Split]]:
    """Make the splits, with fewer folds if a class or the groups cannot fill them all.

    Where labels are scarce, the folds leave out small classes instead, or even test nothing.
    """
    while True:
        try:
            return _make_splits(extracted)
        except TooManyFolds as error:
            arm, listing = extracted.bound.arm, extracted.bound.listing
            if error.folds < 2 or has_many_unlabelled(listing.items):
                labelled = np.flatnonzero(extracted.readable & listing.labelled)
                folds = folds_of_few_labels(listing, labelled, arm.seed)
                return extracted, folds or [Split(labelled, NOTHING, NOTHING)]
            session.note(f"Scoring with only {error.folds} folds, since {error.cause}.")
            fewer = arm.dataset.split_scheme(listing).model_copy(update={"folds": error.folds})
            bound = replace(extracted.bound, arm=arm.with_dataset(splits=fewer))
            extracted = replace(extracted, bound=bound)


def _calibration_folds(bound: BoundArm, train: IntArray, scored: list[Split]) -> list[Split]:
    """Return the scored splits if they are folds of the training items, and else new folds."""
    if are_folds_of(train, scored):
        return scored
    units = bound.listing.unit_hashes(bound.arm.seed)[train]
    numbers = fold_numbers(units, bound.listing.truth[train], CALIBRATION_FOLDS)
    folds = (Split(train[numbers != n], NOTHING, train[numbers == n]) for n in np.unique(numbers))
    return [fold for fold in folds if len(fold.train)]
