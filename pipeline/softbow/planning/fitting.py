"""Fitting the final model of one arm, as a pipeline that needs no store."""

import numpy as np

from softbow.classifiers.base import Trained
from softbow.config.arm import Arm
from softbow.core.errors import InputError, RunError, reason
from softbow.core.items import Split
from softbow.datasets.listing import Listing
from softbow.datasets.splits import NOTHING
from softbow.model.pipeline import FittedChannel, FittedPipeline
from softbow.planning.binding import BoundArm, ExtractedArm
from softbow.planning.jobs import JobPlan, check_memory, make_job
from softbow.planning.runner import bind_arms, run_extract, run_jobs
from softbow.planning.session import ResultsByKey, Session
from softbow.report.listings import item_warnings
from softbow.runtime.executor import Executor


def fit(
    arm: Arm, executor: Executor, *, include_test: bool = False, listing: Listing | None = None
) -> FittedPipeline:
    """Fit on all labelled items, except for the data's own test part unless it is included.

    A `listing` stands in for that of the arm's dataset.
    """
    session = Session(executor)
    bound = check_fit(session, arm, include_test=include_test, listing=listing)

    def attempt(_: object) -> FittedPipeline:
        read = run_extract(session, [bound])[bound]
        split, scored = final_split(read, include_test)
        executor.progress.say(*item_warnings(read.outcome([split])))
        job = make_job(read, split, [split], scored)
        return fitted_pipeline(session, bound, run_jobs(session, [job])[job])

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


def fitted_pipeline(session: Session, bound: BoundArm, plan: JobPlan) -> FittedPipeline:
    """Read what a job has learned from the store."""
    channels = [
        FittedChannel(channel.name, e.descriptors.plan.extractor, e.vocabulary.load(), e.encoder)
        for channel, (e, _, _) in zip(bound.channels, plan.channels, strict=True)
    ]
    arm, listing, classes, parameters = bound.arm, bound.listing, [], {}
    session.compute(plan.signatures)  # A stored result does not mean that they are still there.
    session.check(plan.signatures + plan.results)
    if plan.classify:
        trained = Trained(plan.classify.entry.arrays(), plan.classify.entry.attrs())
        classes, parameters = listing.classes, arm.classifier.fitted_form(trained, plan.data)
    labelling = classes, listing.multilabel, arm.classifier, parameters
    return FittedPipeline(arm.settings, listing.reader, channels, *labelling)
