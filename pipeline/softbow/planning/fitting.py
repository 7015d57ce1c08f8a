"""Running a plan's fits: those that are scored, the model's, and those that calibrate it."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from softbow.classifiers.one_class import novelty_of
from softbow.config.arm import Sweep
from softbow.core import sizes
from softbow.core.items import Split
from softbow.neighbors.novelty import threshold
from softbow.planning.copies import with_copies
from softbow.planning.jobs import Job, JobPlan, make_job
from softbow.planning.plan import ArmPlan, Goal, Plan, decide_splits, keeps_copies_together
from softbow.planning.runner import run_extract, run_jobs
from softbow.planning.session import ResultsByKey, Session
from softbow.report.listings import item_warnings
from softbow.report.outcome import DatasetOutcome
from softbow.storage.decision_blocks import Decisions

WORDS_SEE_ALL = (
    "The words are learned once from all images, the test folds too, but from none of their labels."
)

PlanOrError = JobPlan | Exception
"""The plan of a job that has been run, or what kept it from being planned."""


class ArmRun(NamedTuple):
    """An arm whose fits have been run. Their results are in the store."""

    plan: ArmPlan
    dataset: DatasetOutcome
    scored: list[PlanOrError]
    """One for each split, if the goal is to score."""
    final: PlanOrError | None = None
    calibration_fits: Sequence[PlanOrError] = ()


class Run(NamedTuple):
    sweep: Sweep
    goal: Goal
    arms: list[ArmRun]


def fit_arms(session: Session, plan: Plan) -> Run:
    """Run the stages from extract to classify."""
    if plan.goal.model and plan.goal.score and plan.arms[0].bound.learns_from_all:
        session.note(WORDS_SEE_ALL)
    plan = extract_and_split(session, plan)
    datasets = describe_datasets(plan.arms)
    for dataset in {id(dataset): dataset for dataset in datasets}.values():
        session.executor.progress.say(*item_warnings(dataset))

    def job_of(key: tuple[ArmPlan, Split]) -> Job:
        arm, split = key
        if split is arm.final:
            return _final_job(arm)
        return make_job(arm.extracted_or_raise(), split, arm.splits)

    scored = {arm: arm.splits if plan.goal.score else [] for arm in plan.arms}
    keys = [(arm, split) for arm in plan.arms for split in (*scored[arm], arm.final) if split]
    jobs = ResultsByKey(keys, job_of)
    planned = run_jobs(session, list(jobs), session.limits.signature_disk)
    fits = ResultsByKey(keys, lambda key: planned[jobs[key]]).results

    runs = []
    for arm, dataset in zip(plan.arms, datasets, strict=True):
        run = ArmRun(arm, dataset, [fits[arm, split] for split in scored[arm]])
        if arm.final:
            run = run._replace(final=fits[arm, arm.final])
            run = run._replace(calibration_fits=_run_calibration_folds(session, run))
        runs.append(run)
    return Run(plan.sweep, plan.goal, runs)


def extract_and_split(session: Session, plan: Plan) -> Plan:
    """Give each arm its descriptors and its copies, and decide the splits again if those matter."""
    results = run_extract(session, [arm.bound for arm in plan.arms])
    extracted = with_copies(session, [results.values.get(a.bound, a.extracted) for a in plan.arms])
    errors = [results.errors.get(arm.bound) for arm in plan.arms]
    if any(arm.skipped or keeps_copies_together(arm) for arm in extracted):
        plan = decide_splits(session, plan.sweep, plan.goal, extracted)
        extracted = [arm.extracted for arm in plan.arms]
    triples = zip(plan.arms, extracted, errors, strict=True)
    return plan._replace(arms=[replace(a, extracted=own, error=e) for a, own, e in triples])


def plan_or_raise(session: Session, fit: PlanOrError) -> JobPlan:
    """Return the plan of a job whose results are stored, or raise what made it fail."""
    if isinstance(fit, Exception):
        raise fit
    session.check(fit.results)
    return fit


def decisions_of(session: Session, fit: PlanOrError) -> Decisions:
    """Return a job's stored decisions on its test items, or raise what made it fail."""
    classify = plan_or_raise(session, fit).classify
    assert classify is not None
    return classify.decisions._replace(
        shifts=session.read(classify.fit).attrs.get("shifts", (0.0,))
    )


def one_class_offsets(session: Session, run: ArmRun) -> list[float]:
    """Give the offsets that put a one-class model's threshold where its held-out items say."""
    if not run.plan.bound.arm.classifier.is_one_class:
        return [0.0]
    folds = (decisions_of(session, fit).read() for fit in run.calibration_fits)
    offset = math.log(threshold(novelty_of(np.concatenate([*folds]).astype(float))))
    return [offset, -offset]


def describe_datasets(arms: list[ArmPlan]) -> list[DatasetOutcome]:
    """Describe each arm's data for the report. Arms with the same splits get the same outcome."""
    outcomes: dict[int, DatasetOutcome] = {}
    # An arm whose extraction failed comes last, since it knows of no blank or duplicate items.
    for arm in sorted(arms, key=lambda arm: not arm.extracted.descriptors):
        if id(arm.splits) not in outcomes:
            outcomes[id(arm.splits)] = arm.extracted.outcome(arm.splits)
    return [outcomes[id(arm.splits)] for arm in arms]


def _final_job(arm: ArmPlan) -> Job:
    """Make the model's job. If a test part is kept out, it reuses the first split's words."""
    assert arm.final is not None
    scored = arm.splits[0] if arm.keeps_test_out else None
    job = make_job(arm.extracted_or_raise(), arm.final, [arm.final], scored)
    return replace(job, cv_splits=arm.splits, keeps_signatures=True)


def _run_calibration_folds(session: Session, run: ArmRun) -> list[PlanOrError]:
    """Cross-validate the model's classifier, as it was tuned, on the model's training items.

    With many items that costs too much, so the scored fits serve, or else one fold does. Folds
    share the model's codebook, unless they were scored with their own or residuals need a new one.
    """
    arm, final, folds = run.plan, run.final, run.plan.calibration_splits
    if not (isinstance(final, JobPlan) and final.classify) or session.has_failed(final.results):
        return []
    if not any(len(fold.test) for fold in folds):
        return []
    bound, count = arm.bound, len(final.data.split.train)
    has_many_items, folds_were_scored = count > sizes.FOR_KERNEL, folds is arm.splits
    if has_many_items and folds_were_scored:
        return run.scored
    # Residuals to words that were learned from a few items say nothing of those very items.
    residuals = any(c.coding.aggregates and c.codebook.learner() for c in bound.channels)
    relearns_words = folds_were_scored or (residuals and count < sizes.FOR_SHARED_WORDS)
    relearns_words |= bound.arm.classifier.is_one_class
    tuned = bound.arm.classifier.as_tuned(session.read(final.classify.fit).attrs["values"])
    bound, jobs = replace(bound, arm=replace(bound.arm, classifier=tuned)), []
    for fold in folds[:1] if has_many_items else folds:
        job = make_job(arm.extracted, fold, folds)
        if not relearns_words:
            shared = _final_job(arm)
            job = replace(job, channels=shared.channels, kernel_splits=shared.kernel_splits)
        jobs.append(replace(job, bound=bound))
    return list(run_jobs(session, jobs).results.values())
