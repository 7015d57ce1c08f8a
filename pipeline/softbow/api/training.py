"""The `train` command: score one arm, then fit it and save it with its report."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import compress
from pathlib import Path

import numpy as np

from softbow.config.arm import Sweep
from softbow.config.loading import load_config
from softbow.core.errors import InputError
from softbow.core.items import Split, has_many_unlabelled
from softbow.core.text import NAMED, counted
from softbow.core.truth import class_sizes
from softbow.datasets.splits import are_folds_of
from softbow.model.files import staged_model
from softbow.model.pipeline import FittedPipeline
from softbow.planning.execution import execute
from softbow.planning.one_class import ENOUGH_ITEMS
from softbow.planning.plan import Goal
from softbow.report.folder import check_out
from softbow.report.headline import headline
from softbow.report.outcome import DatasetOutcome, Outcome
from softbow.report.outputs import write_outputs
from softbow.report.scores import rank
from softbow.runtime.executor import Executor

EVALUATE = (
    "For a score that holds, label 100 or more images that are drawn at random, keep them out of "
    "training, and give them to softbow evaluate."
)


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
    outcome.caveats = [*_caveats(ranking.dataset, model), *model.record.recall_notes]
    outcome.notes = [*dict.fromkeys(outcome.notes + outcome.caveats)]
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
    if not are_folds_of(labelled := np.union1d(first.train, first.test), dataset.splits):
        return f"over {len(dataset.splits)} splits"
    method = f"by {len(dataset.splits)}-fold cross-validation"
    is_of_all = len(tested) == len(labelled) and not has_many_unlabelled(dataset.items)
    return method if is_of_all else f"{method} on {counted(len(tested), 'labelled item')}"


def _one_class_caveats(split: Split) -> Iterator[str]:
    if not len(split.test):
        yield (
            "There is no score, since there is nothing to catch. Give good and defective items "
            "to softbow evaluate."
        )
    if len(split.train) < ENOUGH_ITEMS:
        yield (
            f"From {counted(len(split.train), 'item')} of one class, it may call nearly anything "
            f"normal. Give it {ENOUGH_ITEMS} or more, or find other classes with softbow suggest."
        )


def _caveats(dataset: DatasetOutcome, model: FittedPipeline) -> list[str]:
    """Say what a cross-validation on few labels does not show, and how to get a score that does."""
    first, tested = dataset.splits[0], np.concatenate([split.test for split in dataset.splits])
    if model.classifier.is_one_class:
        return [*_one_class_caveats(first)]
    if not (model.classes and are_folds_of(np.union1d(first.train, first.test), dataset.splits)):
        return []
    if not len(tested):
        return [f"There is no score, since too few classes have a second item or group. {EVALUATE}"]
    caveats = []
    if untested := [*compress(dataset.classes, class_sizes(dataset.truth[tested]) == 0)]:
        names = ", ".join(untested[:NAMED] + ["..."] * (len(untested) > NAMED))
        caveats.append(f"The score leaves out classes with no second item or group: {names}.")
    if has_many_unlabelled(dataset.items):
        caveats.append(
            "The score is of the labelled items alone. If they were chosen, as by suggest, they "
            "are no random sample, and the model may do much better or worse on the rest. "
            + EVALUATE
        )
    return caveats
