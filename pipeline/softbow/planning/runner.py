"""Scoring a sweep, and fitting one arm for good."""

import time
from collections.abc import Sequence
from functools import partial

import numpy as np

from softbow.classifiers.metrics import average_precisions, scores
from softbow.config.arm import Arm, Sweep
from softbow.core.arrays import FloatArray
from softbow.core.errors import InputError, RunError
from softbow.core.items import Split
from softbow.datasets import Given, Listing
from softbow.datasets.splits import NOTHING
from softbow.model.pipeline import FittedPipeline
from softbow.planning.binding import (
    BoundArm,
    dataset_outcome,
    divide,
    open_studies,
    read_items,
    warnings,
)
from softbow.planning.estimate import refuse_large_kernels
from softbow.planning.fitting import export
from softbow.planning.jobs import Job, Plan, jobs_of
from softbow.report.outcome import ArmOutcome, DatasetOutcome, Outcome, SplitOutcome
from softbow.runtime.executor import Executor
from softbow.runtime.session import Session
from softbow.stages.explain import explain
from softbow.storage.store import Entry, Store

HELD_BYTES = 2**20
"""Smaller arrays of decisions are kept once read. Larger ones are read again when needed."""


def score(sweep: Sweep, store: Store, pool: Executor) -> Outcome:
    """Run every arm on every split. Bad input is refused before any work where it can be seen."""
    started, session = time.perf_counter(), Session(store, pool)
    studies = open_studies(session, sweep.arms)
    for study, dataset in zip(studies, divide(studies), strict=True):
        refuse_large_kernels(study, dataset.splits, pool.memory())

    def attempt() -> Outcome:
        read_items(session, studies)
        datasets = divide(studies)
        for dataset in {id(dataset): dataset for dataset in datasets}.values():
            for line in warnings(dataset):
                pool.say(line)
        by_arm = [
            jobs_of(study, dataset.splits) for study, dataset in zip(studies, datasets, strict=True)
        ]
        jobs = [job for arm_jobs in by_arm for job in arm_jobs]
        plan = Plan(session, jobs)
        plan.carry_out(signature_disk=sweep.signature_disk)
        found: dict[Job, SplitOutcome] = {}
        plan.each(jobs, lambda job: found.update({job: _split_outcome(session, job)}))
        if all(isinstance(job.error, InputError) for job in jobs):
            raise InputError(str(jobs[0].error))
        found |= {job: SplitOutcome(reason(job.error)) for job in jobs if job.error}
        arms = [
            _arm_outcome(arm_jobs, dataset, [found[job] for job in arm_jobs])
            for arm_jobs, dataset in zip(by_arm, datasets, strict=True)
        ]
        outcome = Outcome(
            title=sweep.title,
            config=sweep.document,
            axes=sweep.axes,
            arms=arms,
            rows=sweep.rows,
            columns=sweep.columns,
            metric=sweep.metric or "balanced_accuracy",
            evidence=[],
            stages={},
            notes=session.notes,
            seconds=0.0,
        )
        outcome.evidence = explain(session, outcome, {j[0].study.arm.name: j[0] for j in by_arm})
        return outcome

    outcome = session.until_done(attempt)
    outcome.stages, outcome.seconds = session.tallies(), time.perf_counter() - started
    return outcome


def fit(
    arm: Arm,
    store: Store,
    pool: Executor,
    *,
    include_test: bool = False,
    listing: Listing | None = None,
) -> FittedPipeline:
    """Fit on all labelled items but the test part of a given split.

    A `listing` stands in for that of the arm's dataset.
    """
    session = Session(store, pool)
    [study] = open_studies(session, [arm], listing)
    whole = include_test or listing is not None
    refuse_large_kernels(study, [_last_job(study, whole).split], pool.memory())

    def attempt() -> FittedPipeline:
        read_items(session, [study])
        job = _last_job(study, whole)
        for line in warnings(dataset_outcome(study, [job.split])):
            pool.say(line)
        Plan(session, [job]).carry_out(for_export=True)
        if job.error is not None:
            raise job.error if isinstance(job.error, InputError) else RunError(reason(job.error))
        return export(job)

    return session.until_done(attempt)


def reason(error: Exception | None) -> str:
    return (
        str(error)
        if isinstance(error, InputError | RunError)
        else f"{type(error).__name__}: {error}"
    )


def _last_job(study: BoundArm, whole: bool) -> Job:
    arm, listing, readable = study.arm, study.corpus.listing, study.readable
    if not whole and study.supervised and isinstance(arm.dataset.protocol(listing), Given):
        # The vocabulary is the one that was scored, so the signatures are already stored.
        scored = arm.dataset.make_splits(listing, readable, arm.seed)[0]
        split = Split(np.union1d(scored.train, scored.val), NOTHING, NOTHING)
        fit_indices = [study.fit_indices(scored, "train")] * len(study.channels)
        return Job(study, split, fit_indices, [split], study.error)
    used = readable & listing.labelled if study.supervised else readable
    if study.supervised and np.count_nonzero(listing.truth[used].any(axis=0)) < 2:
        raise InputError(
            f"{listing.name}: a classifier needs readable items of two classes or more."
        )
    return jobs_of(study, [Split(np.flatnonzero(used), NOTHING, NOTHING)])[0]


def _split_outcome(session: Session, job: Job) -> SplitOutcome:
    session.check(*(smoothing.error for smoothing in job.smoothings))
    values: dict[str, float] = {"dimensions": sum(s.parts * s.width for s in job.signatures)}
    for channel, smoothing in zip(job.study.channels, job.smoothings, strict=True):
        suffix = f".{channel.name}" if len(job.smoothings) > 1 else ""
        if (sigma := smoothing.coding.sigma_in_use()) is not None:
            values[f"sigma{suffix}"] = sigma
        values[f"reconstruction_error{suffix}"] = smoothing.error.attrs()["error"]
    if job.result is None:
        return SplitOutcome(values=values)
    session.check(job.result)
    listing, decisions = job.study.corpus.listing, _decisions(job.result)
    truth = listing.truth[job.split.test]
    return SplitOutcome(
        values=scores(truth, decisions, multilabel=listing.multilabel)
        | values
        | job.result.attrs()["values"],
        average_precisions=average_precisions(truth, decisions),
        decisions=decisions.view
        if decisions.nbytes < HELD_BYTES
        else partial(_decisions, job.result),
    )


def _decisions(result: Entry) -> FloatArray:
    return result.arrays("decisions")["decisions"]


def _arm_outcome(
    jobs: Sequence[Job], dataset: DatasetOutcome, splits: list[SplitOutcome]
) -> ArmOutcome:
    study, arm = jobs[0].study, jobs[0].study.arm
    curves = [] if jobs[0].error else [one.curve for one in jobs[0].smoothings if one.curve]
    fit_on = "all" if any(c.codebook.fit_on == "all" for c in study.channels) else "train"
    return ArmOutcome(
        arm.name, arm.axes, arm.settings, fit_on, dataset, splits, curves, arm.published
    )
