"""Running a sweep, and putting together its outcome."""

import math
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from softbow.classifiers.metrics import average_precisions, scores
from softbow.config.arm import Sweep
from softbow.config.document import document_of
from softbow.core import plugins
from softbow.core.arrays import FloatArray
from softbow.core.errors import InputError, reason
from softbow.datasets.listing import Listing
from softbow.planning.binding import BoundArm, ExtractedArm, split_items
from softbow.planning.explaining import run_explain
from softbow.planning.jobs import JobPlan, check_memory, make_job
from softbow.planning.runner import bind_arms, run_extract, run_jobs
from softbow.planning.session import ResultsByKey, Session
from softbow.report.listings import item_warnings
from softbow.report.outcome import ArmOutcome, DatasetOutcome, Outcome, SplitOutcome, StageTally
from softbow.runtime.executor import Executor
from softbow.runtime.tasks import WorkerLost
from softbow.storage.store import STAGES, Entry

HELD_BYTES = 2**20
"""Smaller arrays of decisions are kept once read. Larger ones are read again when needed."""

Finish = Callable[[Outcome], None]


class ArmRun(NamedTuple):
    """An arm that has been run, with the plan of its job on each split, or what made it fail."""

    bound: BoundArm
    dataset: DatasetOutcome
    plans: list[JobPlan | Exception]


def score(
    sweep: Sweep, executor: Executor, finish: Finish | None = None, listing: Listing | None = None
) -> Outcome:
    """Run every arm on every split, and score it.

    `finish` is called before pictures are drawn. A `listing` stands in for the arms' own.
    """
    started, before, session = (
        time.perf_counter(),
        executor.seconds.copy(),
        Session(executor, sweep.limits),
    )
    arms = checked_arms(session, sweep, listing)
    outcome = session.until_done(
        lambda: _outcome(session, sweep, run_arms(session, sweep, arms), finish)
    )
    computed = Counter(entry.stage for entry in session.computed)
    reused = Counter(entry.stage for entry in session.found - session.computed)
    for stage in STAGES:
        seconds = executor.seconds.get(stage, 0.0) - before[stage]
        outcome.stages[stage] = StageTally(seconds, computed[stage], reused[stage])
    outcome.notes, outcome.seconds = session.notes, time.perf_counter() - started
    return outcome


def checked_arms(session: Session, sweep: Sweep, listing: Listing | None = None) -> list[BoundArm]:
    """Bind the arms, and refuse whatever can be seen to be wrong before any work."""
    arms, memory = bind_arms(session, sweep.arms, listing), session.executor.memory_per_worker()
    for arm, dataset in zip(arms, split_items([ExtractedArm(arm) for arm in arms]), strict=True):
        check_memory(arm, dataset.splits, memory)
    return arms


def run_arms(session: Session, sweep: Sweep, arms: list[BoundArm]) -> list[ArmRun]:
    """Run the stages from extract to classify."""
    read = run_extract(session, arms)
    datasets = split_items([read.values.get(arm) or ExtractedArm(arm) for arm in arms])
    for dataset in {id(dataset): dataset for dataset in datasets}.values():
        session.executor.progress.say(*item_warnings(dataset))
    splits = {arm: dataset.splits for arm, dataset in zip(arms, datasets, strict=True)}
    keys = [(arm, split) for arm in arms for split in splits[arm]]
    jobs = ResultsByKey(keys, lambda key: make_job(read[key[0]], key[1], splits[key[0]]))
    planned = run_jobs(session, list(jobs), session.limits.signature_disk)
    plans = ResultsByKey(keys, lambda key: planned[jobs[key]]).results
    return [
        ArmRun(arm, dataset, [plans[arm, split] for split in dataset.splits])
        for arm, dataset in zip(arms, datasets, strict=True)
    ]


def _outcome(session: Session, sweep: Sweep, runs: list[ArmRun], finish: Finish | None) -> Outcome:
    arms, errors = [], list[Exception | None]()
    for run in runs:
        numbers = range(len(run.plans))
        scored = ResultsByKey(numbers, partial(_split_outcome, session, run))
        errors += map(scored.errors.get, numbers)
        splits = [scored.values.get(n) or _failure(run, scored.errors[n]) for n in numbers]
        first, arm = run.plans[0], run.bound.arm
        curves = [c.curve for c in first.channels if c.curve] if isinstance(first, JobPlan) else []
        sources = {c.codebook.fit_on for c in run.bound.channels}
        fit_on = next(key for key in ("all", "train", "shipped") if key in sources)
        results = run.dataset, splits, curves, arm.published
        arms.append(ArmOutcome(arm.name, arm.axes, arm.settings, fit_on, *results))
    if all(isinstance(error, InputError) for error in errors):
        raise InputError(str(errors[0]))
    session.note(*_identical_arms(runs))
    report, metric = sweep.report, sweep.report.metric or "balanced_accuracy"
    title, config = str(report.title), document_of(sweep)
    outcome = Outcome(title, config, list(sweep.axes), arms, report.rows, report.columns, metric)
    outcome.baseline, outcome.store = report.baseline, str(session.store.root)
    if finish:
        finish(outcome)
    run_explain(session, outcome, {run.bound.arm.name: (run.bound, run.plans) for run in runs})
    return outcome


def _failure(run: ArmRun, error: Exception) -> SplitOutcome:
    arm = run.bound.arm
    methods = [
        arm.classifier,
        *(m for c in arm.channels for m in (c.descriptor, c.coding, c.pooling)),
    ]
    suspects = {
        plugins.title(m): None for m in methods if m.plugin and isinstance(error, WorkerLost)
    }
    return SplitOutcome(", or check ".join([reason(error), *suspects]))


def _identical_arms(runs: list[ArmRun]) -> list[str]:
    """Name the arms whose settings differ only in ways that have no effect."""
    names = defaultdict(list)
    for run in runs:
        tasks = [p.classify for p in run.plans if isinstance(p, JobPlan) and p.classify]
        if len(runs) > 1 and tasks and all(task.entry.exists() for task in tasks):
            contents = tuple(task.entry.summary().content for task in tasks)
            names[contents].append(run.bound.arm.name)
    same = ('", "'.join(group) for group in names.values() if len(group) > 1)
    return [f'These arms give exactly the same decision values: "{group}".' for group in same]


def _split_outcome(session: Session, run: ArmRun, number: int) -> SplitOutcome:
    if isinstance(plan := run.plans[number], Exception):
        raise plan
    session.check(plan.results)
    values: dict[str, float] = {"dimensions": plan.data.kernels[-1].columns.stop}
    for channel, (encoding, _, error) in zip(run.bound.channels, plan.channels, strict=True):
        suffix, coding = f".{channel.name}" * (len(plan.channels) > 1), encoding.encoder.coding
        if coding and (sigma := coding.sigma_in_use()) is not None:
            values[f"sigma{suffix}"] = sigma
        if coding:
            found = session.read(error).attrs["error"] if error else math.nan
            values[f"reconstruction_error{suffix}"] = found
    if plan.classify is None:
        return SplitOutcome(values=values)
    result, truth = session.read(plan.classify), run.dataset.truth[plan.data.split.test]
    decisions = _decisions(result.entry)
    values = scores(truth, decisions, multilabel=run.dataset.multilabel) | values
    read = decisions.view if decisions.nbytes < HELD_BYTES else partial(_decisions, result.entry)
    precisions = average_precisions(truth, decisions)
    return SplitOutcome(None, values | result.attrs["values"], precisions, read)


def _decisions(result: Entry) -> FloatArray:
    return result.arrays("decisions")["decisions"]
