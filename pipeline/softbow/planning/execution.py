"""Carrying out a plan: extract, fit, score, put the model together, and explain."""

import time
from typing import NamedTuple

from softbow.config.arm import Sweep
from softbow.core.errors import RunError
from softbow.datasets.listing import Listing
from softbow.model.pipeline import FittedPipeline
from softbow.planning.dry_run import check_resources
from softbow.planning.explaining import run_explain
from softbow.planning.final_model import collect_model
from softbow.planning.fitting import fit_arms
from softbow.planning.plan import Goal, Plan, make_plan
from softbow.planning.scoring import review_arms, score_groups, score_run
from softbow.planning.session import Session
from softbow.report.outcome import Outcome, StageTally
from softbow.report.scores import failed, failure
from softbow.runtime.executor import Executor
from softbow.storage.store import STAGES


class Result(NamedTuple):
    outcome: Outcome
    """It has no arms unless the goal was to score."""
    model: FittedPipeline | None


def execute(sweep: Sweep, executor: Executor, goal: Goal, listing: Listing | None = None) -> Result:
    """Plan a sweep and carry it out. A `listing` stands in for that of the arms' dataset."""
    started, earlier = time.perf_counter(), executor.seconds.copy()
    session = Session(executor, sweep.limits)
    plan = make_plan(session, sweep, goal, listing)
    check_resources(executor, plan)
    outcome, model = session.until_done(lambda: _fit_and_score(session, plan))
    for stage in STAGES:
        seconds = executor.seconds.get(stage, 0.0) - earlier[stage]
        outcome.stages[stage] = StageTally(seconds, *session.tally(stage))
    outcome.notes, outcome.seconds = session.notes, time.perf_counter() - started
    return Result(outcome, model)


def fit_model(sweep: Sweep, executor: Executor, listing: Listing | None = None) -> FittedPipeline:
    """Fit a sweep's only arm to all labelled items, and calibrate it, without scoring it."""
    goal = Goal(score=False, model=True, include_test=True)
    model = execute(sweep, executor, goal, listing).model
    assert model is not None
    return model


def _fit_and_score(session: Session, plan: Plan) -> Result:
    """Run the fits, score them, put any model together, and add what the report shows."""
    run = fit_arms(session, plan)
    outcome, model = score_run(session, run), None
    if run.goal.model:
        if errors := [failure(arm) for arm in outcome.arms if failed(arm)]:
            raise RunError(f"No model was saved: {errors[0]}")
        model, held_out = collect_model(session, run.arms[0])
        if outcome.arms and model.calibration and run.arms[0].plan.keeps_test_out:
            outcome.arms[0].calibration = model.calibration
            outcome.arms[0].calibration_decisions = held_out
        for arm in outcome.arms:
            is_of_model = run.arms[0].plan.keeps_test_out or arm.is_one_class
            score_groups(session.executor, arm, model.rule_for_groups() if is_of_model else None)
    review_arms(session.executor, outcome)
    run_explain(session, outcome, run)
    return Result(outcome, model)
