"""Scoring a run's fits on the workers, and putting together its outcome."""

import math
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from softbow.classifiers.base import Classifier
from softbow.classifiers.groups import GroupRule
from softbow.classifiers.metrics import one_class_auroc
from softbow.config.document import document_of
from softbow.core import plugins
from softbow.core.errors import InputError, reason
from softbow.core.text import counted
from softbow.planning.fitting import ArmRun, Run, decisions_of, one_class_offsets, plan_or_raise
from softbow.planning.jobs import JobPlan
from softbow.planning.session import ResultsByKey, Session
from softbow.report.outcome import ArmOutcome, Outcome, SplitOutcome
from softbow.report.scores import rank
from softbow.runtime.executor import Executor
from softbow.runtime.retries import checked, run_with_retries
from softbow.runtime.tasks import Results, Task, WorkerLost, graph_of, run_here
from softbow.stages.groups import Groups, plan_group_scores
from softbow.stages.score import plan_map_deviations, plan_probabilities, plan_review, plan_scores
from softbow.storage.decision_blocks import Decisions
from softbow.storage.groups import Attrs
from softbow.storage.keys import digest

DRIVER_DECISION_BYTES = 4 * 2**20
"""So few decision values are reduced in the driver, which is quicker than asking a worker."""


def score_run(session: Session, run: Run) -> Outcome:
    """Score each arm on each split. A split that fails does not stop the others."""
    scored = [arm for arm in run.arms if arm.scored]
    fits = {(a, s): fit for a, arm in enumerate(scored) for s, fit in enumerate(arm.scored)}
    keys = list(fits)  # The numbers of an arm and of a split.
    jobs = ResultsByKey(keys, lambda key: plan_or_raise(session, fits[key]))

    def decided(key: tuple[int, int]) -> Decisions | None:
        if not ((classify := jobs[key].classify) and len(classify.decisions.items)):
            return None
        return decisions_of(session, jobs[key]).plus(one_class_offsets(session, scored[key[0]]))

    read = ResultsByKey(keys, decided)
    decisions = {key: one for key, one in read.values.items() if one is not None}
    tasks = {key: plan_scores(one, scored[key[0]].dataset) for key, one in decisions.items()}
    results = _reduce(session.executor, tasks.values())

    def outcome_of(key: tuple[int, int]) -> SplitOutcome:
        scores = checked(results[tasks[key]]) if key in tasks else SplitOutcome()
        scores.decisions = read[key]
        return _with_measures(session, scored[key[0]], jobs[key], scores)

    splits = ResultsByKey(keys, outcome_of)
    if keys and all(isinstance(splits.errors.get(key), InputError) for key in keys):
        raise InputError(str(splits.errors[keys[0]]))
    arms = [
        _arm_outcome(arm, [splits.results[a, number] for number in range(len(arm.scored))])
        for a, arm in enumerate(scored)
    ]
    session.note(*_identical_arms(scored))
    sweep, report = run.sweep, run.sweep.report
    config, metric = document_of(sweep) if arms else {}, report.metric or "balanced_accuracy"
    layout = report.rows, report.columns, metric
    outcome = Outcome(str(report.title), config, list(sweep.axes), arms, *layout)
    outcome.baseline, outcome.store = report.baseline, str(session.store.root)
    return outcome


def review_arms(executor: Executor, outcome: Outcome) -> None:
    """List the doubtful labels of each dataset's best arm, and score it without leaked copies.

    Also give every arm its probabilities, and estimate how an mAP varies with the test items.
    """
    for arm in outcome.arms:
        for _, test, predictions in arm.predicted() if arm.is_one_class else ():
            arm.splits[0].values |= one_class_auroc(arm.dataset.truth[test], predictions)
    calibrated = [arm for arm in outcome.arms if arm.held_out() and not arm.is_one_class]
    by_arm = run_reductions(executor, [*map(plan_probabilities, calibrated)])
    for arm, by_split in zip(calibrated, by_arm, strict=True):
        for split in (split for split in arm.splits if split.decisions is not None):
            split.probabilities = by_split.pop(0)
    rankings = rank(outcome)
    best = [ranking.best for ranking in rankings if ranking.best and not ranking.best.is_one_class]
    by_map = [arm for ranking in rankings if ranking.metric == "map" for arm in ranking.ranked]
    results = run_reductions(executor, [*map(plan_review, best), *map(plan_map_deviations, by_map)])
    for arm, review in zip(best, results, strict=False):
        arm.review = review
    for arm, deviations in zip(by_map, results[len(best) :], strict=True):
        arm.map_deviations = deviations
    for ranking in rankings:
        if ranking.best and ranking.dataset.duplicates:
            ranking.best.without_leaks = _without_leaks(executor, ranking.best, ranking.metric)


def score_groups(executor: Executor, arm: ArmOutcome, rule: GroupRule | None) -> None:
    """Score a model's groups, if the items of each share a label and any of them were tested.

    With no `rule`, each split's groups are decided by the rule that suits the others.
    """
    groups, tested = Groups.of(arm.dataset), arm.held_out()
    if groups and not groups.are_pure:
        executor.progress.say("Groups get no score, since some have items of several classes.")
    elif groups and any((groups.numbers[d.items] >= 0).any() for d in tested):
        task = plan_group_scores(groups, tested, rule, arm.is_balanced)
        [arm.groups] = run_reductions(executor, [task])


def _without_leaks(executor: Executor, arm: ArmOutcome, metric: str) -> tuple[float, int] | None:
    leaking = [arm.dataset.leaking(split) for split in arm.dataset.splits]
    if not (count := len(np.unique(np.concatenate(leaking)))):
        return None
    pairs = zip(arm.held_out(), leaking, strict=True)
    rest = (held.only(held.items[~np.isin(held.items, items)]) for held, items in pairs)
    splits = run_reductions(
        executor, [plan_scores(held, arm.dataset) for held in rest if len(held.items)]
    )
    scores = [split.values[metric] for split in splits if metric in split.values]
    return float(np.mean(scores)) if scores else math.nan, count


def run_reductions(executor: Executor, tasks: Sequence[Task]) -> list[Any]:
    """Run tasks that reduce decision values, and list their results or raise the first failure."""
    results = _reduce(executor, tasks)
    return [checked(results[task]) for task in tasks]


def _reduce(executor: Executor, tasks: Collection[Task]) -> Results:
    small = [task for task in tasks if task.estimate.memory <= DRIVER_DECISION_BYTES]
    large = [task for task in tasks if task.estimate.memory > DRIVER_DECISION_BYTES]
    return run_here(graph_of(small), small) | run_with_retries(executor, large)


def _with_measures(
    session: Session, run: ArmRun, plan: JobPlan, scores: SplitOutcome
) -> SplitOutcome:
    """Add to a split's scores what was measured of its channels, and what tuning chose."""
    values: dict[str, float] = {"dimensions": plan.data.kernels[-1].columns.stop}
    for channel, (encoding, _, error) in zip(run.plan.bound.channels, plan.channels, strict=True):
        suffix, coding = f".{channel.name}" * (len(plan.channels) > 1), encoding.encoder.coding
        if coding and (sigma := coding.sigma_in_use()) is not None:
            values[f"sigma{suffix}"] = sigma
        if coding:
            measured = session.read(error).attrs["error"] if error else math.nan
            values[f"reconstruction_error{suffix}"] = measured
    if plan.classify is None:
        return SplitOutcome(values=values)
    attrs = session.read(plan.classify.fit).attrs
    if not run.final and plan.data.split is run.plan.splits[0]:
        recalls = (f"In the first split: {note}" for note in attrs.get("recall_notes", ()))
        session.note(*recalls, *self_training_notes(attrs))
    values = scores.values | values | attrs["values"]
    return replace(scores, values=values)


def self_training_notes(attrs: Attrs) -> list[str]:
    """Say what a fit's attributes tell of self-training."""
    if joined := attrs.get("self_trained"):
        return [
            f"Self-training: {counted(joined, 'unlabelled item')} helped, under guessed labels. "
            "classifier.self_training=false turns that off."
        ]
    left_out = (
        "Self-training is left out, since held-out labels are guessed no better than by chance."
    )
    return [left_out] * (joined == 0)


def _arm_outcome(run: ArmRun, results: list[SplitOutcome | Exception]) -> ArmOutcome:
    first, arm = run.scored[0], run.plan.bound.arm
    splits = [_failure(run, one) if isinstance(one, Exception) else one for one in results]
    curves = [c.curve for c in first.channels if c.curve] if isinstance(first, JobPlan) else []
    sources = {channel.codebook.fit_on for channel in run.plan.bound.channels}
    fit_on = next(key for key in ("all", "train", "shipped") if key in sources)
    described = arm.name, arm.axes, arm.settings, fit_on
    return ArmOutcome(
        *described,
        run.dataset,
        splits,
        curves,
        arm.published,
        **rule_of(arm.classifier),
    )


def rule_of(classifier: Classifier) -> dict[str, Any]:
    """Give the fields of an `ArmOutcome` that tell how a classifier decides."""
    kinds = {"is_balanced": classifier.is_balanced(), "is_one_class": classifier.is_one_class}
    return {"recalled": [*classifier.recalls()], **kinds}


def _failure(run: ArmRun, error: Exception) -> SplitOutcome:
    arm = run.plan.bound.arm
    of_channels = (m for c in arm.channels for m in (c.descriptor, c.coding, c.pooling))
    methods = [arm.classifier, *of_channels] if isinstance(error, WorkerLost) else []
    suspects = dict.fromkeys(plugins.title(method) for method in methods if method.plugin)
    return SplitOutcome(", or check ".join([reason(error), *suspects]))


def _identical_arms(runs: list[ArmRun]) -> list[str]:
    """Name the arms whose settings differ only in ways that have no effect."""
    names = defaultdict(list)
    for run in runs:
        tasks = [p.classify.fit for p in run.scored if isinstance(p, JobPlan) and p.classify]
        if len(runs) > 1 and tasks and all(task.entry.exists() for task in tasks):
            contents = [task.entry.summary().content for task in tasks]
            key = digest(contents, [split.test for split in run.plan.splits])
            names[key].append(run.plan.bound.arm.name)
    same = ('", "'.join(group) for group in names.values() if len(group) > 1)
    return [f'These arms give exactly the same decision values: "{group}".' for group in same]
