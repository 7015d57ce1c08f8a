"""The `train` command: score one arm, then fit it and save it with its report."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from softbow.config.arm import Sweep
from softbow.config.loading import load_config
from softbow.core.errors import InputError
from softbow.core.text import counted
from softbow.model.files import staged_model
from softbow.planning.execution import execute
from softbow.planning.plan import Goal
from softbow.report.folder import check_out
from softbow.report.headline import headline
from softbow.report.outcome import DatasetOutcome, Outcome
from softbow.report.outputs import write_outputs
from softbow.report.scores import rank
from softbow.runtime.executor import Executor


def chosen_arm(config: str, arm: str | None, data: str, overrides: Sequence[str]) -> Sweep:
    """Load a config, narrowed to one arm.

    `arm` may be the name that the arm has in the file, even if `overrides` rename it.
    """
    sweep = load_config(config, data=data, overrides=overrides)
    if arm is not None and all(other.name != arm for other in sweep.arms):
        with suppress(InputError):
            written = load_config(config).arm(arm).settings
            alone = load_config(written, data=data, overrides=overrides)
            report = alone.report.model_copy(update={"title": sweep.report.title})
            return replace(alone, report=report, file=sweep.file, limits=sweep.limits)
    return sweep.only(arm)


def train(sweep: Sweep, executor: Executor, goal: Goal, out: Path) -> Outcome:
    """Score a sweep of one arm, fit it, and write the model with its report.

    If anything fails, an earlier model and its report stay as they were.
    """
    check_out(out, sweep.file, for_model=True)
    with executor:
        outcome, model = execute(sweep, executor, goal)
    assert model is not None
    [ranking] = rank(outcome)
    outcome.title, outcome.scored_by = ranking.name, _scored_by(ranking.dataset)
    with executor.progress.doing("writing the report"):
        if ranking.best:
            score = headline(ranking.best, ranking.metric)._asdict() | {"method": outcome.scored_by}
            model = replace(model, record=replace(model.record, score=score))
        write_outputs(outcome, out, staged_model(out, model))
    return outcome


def _scored_by(dataset: DatasetOutcome) -> str:
    first, tested = dataset.splits[0], np.concatenate([split.test for split in dataset.splits])
    if len(dataset.splits) == 1:
        return f"on {counted(len(tested), 'test item')}"
    if np.array_equal(np.sort(tested), np.sort(np.r_[first.train, first.test])):
        return f"by {len(dataset.splits)}-fold cross-validation"
    return f"over {len(dataset.splits)} splits"
