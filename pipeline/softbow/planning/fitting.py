"""Fitting the final model of one arm, as a pipeline that needs no store."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from softbow.classifiers.base import Classifier, Trained
from softbow.classifiers.calibration import HeldOut, calibrate
from softbow.config.arm import Arm
from softbow.config.schema import SweepKeys
from softbow.core.errors import InputError, RunError, reason
from softbow.core.items import Split
from softbow.core.seeds import ranking
from softbow.core.version import versions
from softbow.datasets.folds import fold_numbers
from softbow.datasets.listing import Listing
from softbow.datasets.splits import NOTHING
from softbow.model.pipeline import FittedPipeline
from softbow.model.record import TrainingRecord, short_digests
from softbow.planning.binding import BoundArm, ExtractedArm
from softbow.planning.jobs import Job, JobPlan, check_memory, make_job, stored_pipeline
from softbow.planning.probing import FEW_ITEMS
from softbow.planning.runner import bind_arms, run_extract, run_jobs
from softbow.planning.session import ResultsByKey, Session
from softbow.report.listings import item_warnings
from softbow.runtime.executor import Executor

FOLDS = 5
ITEMS_FOR_ALL_FOLDS = 5000
"""With more training items, one fold holds out enough to calibrate on."""
EXAMPLES = 500
"""How many training items a model can show as similar ones."""


class Fit(NamedTuple):
    """A fitted pipeline, with the decisions on its training items that it was calibrated on."""

    pipeline: FittedPipeline
    held_out: HeldOut | None


def fit(
    arm: Arm,
    executor: Executor,
    *,
    include_test: bool = False,
    listing: Listing | None = None,
    scored_splits: Sequence[Split] = (),
    limits: SweepKeys | None = None,
) -> Fit:
    """Fit on all labelled items, except for the data's own test part unless it is included.

    A `listing` stands in for that of the arm's dataset. If `scored_splits` are folds of those
    items, calibration uses their stored vocabularies.
    """
    session = Session(executor, limits)
    bound = check_fit(session, arm, include_test=include_test, listing=listing)

    def attempt(_: object) -> Fit:
        read = run_extract(session, [bound])[bound]
        split, scored = final_split(read, include_test)
        if not scored_splits:  # Otherwise scoring has given these warnings.
            executor.progress.say(*item_warnings(read.outcome([split])))
        job = make_job(read, split, [split], scored)
        plan = run_jobs(session, [job])[job]
        session.compute(plan.signatures)  # A stored result does not mean that they are still there.
        session.check(plan.signatures + plan.results)
        pipeline = replace(stored_pipeline(bound, plan).load(), record=_record(read, plan))
        if not plan.classify:
            return Fit(pipeline, None)
        tuned = bound.arm.classifier.as_tuned(Trained({}, plan.classify.entry.attrs()))
        jobs = _fold_jobs(read, job, tuned, list(scored_splits))
        if (held_out := _run_folds(session, jobs)) is None:
            return Fit(pipeline, None)
        truth, multilabel = bound.listing.truth[held_out.indices], pipeline.multilabel
        calibration = calibrate(held_out.decisions, truth, multilabel=multilabel)
        return Fit(replace(pipeline, calibration=calibration), held_out)

    fitted = session.until_done(lambda: ResultsByKey([None], attempt).results[None])
    if isinstance(fitted, Exception):
        raise fitted if isinstance(fitted, InputError) else RunError(reason(fitted))
    return fitted


def check_fit(
    session: Session, arm: Arm, *, include_test: bool, listing: Listing | None = None
) -> BoundArm:
    """Bind an arm, and refuse it before any work if its final fit would not fit in memory."""
    [bound] = bind_arms(session, [arm], listing)
    if len(bound.listing.classes) > 1:
        planned, _ = final_split(ExtractedArm(bound), include_test)
        check_memory(bound, [planned], session.executor.memory_per_worker())
    return bound


def final_split(read: ExtractedArm, include_test: bool) -> tuple[Split, Split | None]:
    """Return the items to fit on, and any scored split whose vocabulary is to be kept."""
    arm, listing, supervised = read.bound.arm, read.bound.listing, read.bound.supervised
    if supervised and not include_test and arm.dataset.split_scheme(listing).has_test_part:
        # With the vocabulary that was scored, the signatures are already stored.
        scored = arm.dataset.make_splits(listing, read.readable, arm.seed)[0]
        return Split(np.union1d(scored.train, scored.val), NOTHING, NOTHING), scored
    used = read.readable & listing.labelled if supervised else read.readable
    if supervised and np.count_nonzero(listing.truth[used].any(axis=0)) < 2:
        raise InputError(
            f"{listing.name}: a classifier needs readable items of two classes or more."
        )
    return Split(np.flatnonzero(used), NOTHING, NOTHING), None


def _fold_jobs(read: ExtractedArm, final: Job, tuned: Classifier, scored: list[Split]) -> list[Job]:
    """Make the jobs that cross-validate the tuned classifier on the final job's training items."""
    bound, listing, train = final.bound, final.bound.listing, final.split.train
    tested = np.sort(np.concatenate([NOTHING, *(split.test for split in scored)]))
    if not (stored := np.array_equal(tested, train)):
        items = [listing.items[index] for index in train.tolist()]
        numbers = fold_numbers(items, listing.truth[train], FOLDS, bound.arm.seed)
        scored = [Split(train[numbers != n], NOTHING, train[numbers == n]) for n in set(numbers)]
    folds = [split for split in scored if len(split.train)]
    # Residuals to words that were learned from a few items say nothing of those very items.
    residuals = any(c.coding.aggregates and c.codebook.learner() for c in bound.channels)
    relearn = stored or (residuals and len(train) < FEW_ITEMS)
    jobs = [make_job(read, f, folds) if relearn else replace(final, split=f) for f in folds]
    many = len(train) > ITEMS_FOR_ALL_FOLDS
    if many and stored:
        return jobs  # These were fitted for the score.
    bound = replace(bound, arm=replace(bound.arm, classifier=tuned))
    return [replace(job, bound=bound) for job in jobs[: 1 if many else None]]


def _run_folds(session: Session, jobs: list[Job]) -> HeldOut | None:
    plans = run_jobs(session, jobs)
    results = ResultsByKey(jobs, lambda job: session.read(plans[job].results[-1]).entry)
    if not results.values:
        causes = [*map(reason, results.errors.values()), "the items are all of one group."]
        session.note(f"The model gives no probabilities, since no fold can be fitted: {causes[0]}")
        return None
    indices = np.concatenate([job.split.test for job in results.values])
    return HeldOut(indices, np.vstack([e.arrays("decisions")["decisions"] for e in results]))


def _record(read: ExtractedArm, plan: JobPlan) -> TrainingRecord:
    listing, train, kernels = read.bound.listing, plan.data.split.train, plan.data.kernels
    attrs = plan.classify.entry.attrs() if plan.classify else {}
    pairs = zip(kernels, attrs.get("weights", [1.0] * len(kernels)), strict=True)
    examples = train[np.sort(ranking(listing.names[i] for i in train.tolist())[:EXAMPLES])]
    return TrainingRecord(
        versions=versions(),
        weights=[(base.columns.start, base.columns.stop, weight) for base, weight in pairs],
        longest_side=max(p.original_side for p in read.bound.dataset.probes.values()) or None,
        examples=[listing.items[index]._asdict() for index in examples.tolist()],
        digests=short_digests([read.descriptors[0].digests[index] for index in train.tolist()]),
    )
