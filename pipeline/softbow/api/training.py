"""The `train` command: score one arm, then fit it and save it with its report."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from softbow.config.arm import Sweep
from softbow.config.loading import load_config
from softbow.core.errors import InputError, RunError
from softbow.core.text import counted
from softbow.datasets.listing import Listing
from softbow.datasets.splits import TooManyFolds
from softbow.model.files import GROUP, check_model_out, staged_model
from softbow.model.pipeline import FittedPipeline
from softbow.planning.binding import BoundArm
from softbow.planning.fitting import check_fit, fit
from softbow.planning.scoring import score
from softbow.planning.session import Session
from softbow.report.folder import check_out, holds_a_run
from softbow.report.headline import headline
from softbow.report.outcome import DatasetOutcome, Outcome
from softbow.report.outputs import write_outputs
from softbow.report.scores import rank
from softbow.runtime.executor import Executor

TEST_IS_KEPT_OUT = "The model does not learn from the test part. --include-test adds it."


def chosen_arm(config: str, arm: str | None, data: str, overrides: Sequence[str]) -> Sweep:
    """Load a config, narrowed to one arm. That may be named as it is without `overrides`."""
    sweep = load_config(config, data=data, overrides=overrides)
    if arm is not None and all(other.name != arm for other in sweep.arms):
        with suppress(InputError):
            written = load_config(config).arm(arm).settings
            alone = load_config(written, data=data, overrides=overrides)
            report = alone.report.model_copy(update={"title": sweep.report.title})
            return replace(alone, report=report, file=sweep.file, limits=sweep.limits)
    return sweep.only(arm)


def train(
    sweep: Sweep, executor: Executor, out: Path, *, include_test: bool, keep_splits: bool
) -> Outcome:
    """Score a sweep of one arm, fit it, and write the model with its report.

    If anything fails, an earlier model and its report stay as they were.
    """
    check_out(out, sweep.file)
    check_model_out(out)
    if holds_a_run(out) and not (out / GROUP).exists():
        raise InputError(f"--out: {out} holds the results of a run. Choose another --out.")
    with executor:
        sweep, listing, keep_test_out = sweep_to_score(
            sweep, executor, include_test=include_test, keep_splits=keep_splits
        )
        fits: list[FittedPipeline] = []

        def fit_model(sweep: Sweep, outcome: Outcome) -> None:
            [scored] = outcome.arms
            for error in filter(None, (split.error for split in scored.splits)):
                raise RunError(f"No model was saved: {error}")
            fitted, held_out = fit(
                sweep.arm(None),
                executor,
                include_test=include_test,
                listing=listing,
                scored_splits=scored.dataset.splits,
                limits=sweep.limits,
            )
            fits.append(fitted)
            if keep_test_out:
                scored.calibration, scored.training = fitted.calibration, held_out

        outcome = _scored(sweep, listing, executor, fit_model)
    outcome.notes[:0] = [TEST_IS_KEPT_OUT] * keep_test_out
    fitted, [ranking] = fits[-1], rank(outcome)
    outcome.title, outcome.method = ranking.name, _method(ranking.dataset)
    if ranking.best:
        found = headline(ranking.best, ranking.metric)._asdict() | {"method": outcome.method}
        fitted = replace(fitted, record=replace(fitted.record, score=found))
    write_outputs(outcome, out, staged_model(out, fitted))
    return outcome


def sweep_to_score(
    sweep: Sweep, executor: Executor, *, include_test: bool, keep_splits: bool
) -> tuple[Sweep, Listing, bool]:
    """Return the sweep as `train` scores it, its items, and whether a test part is kept out.

    The data's own split wins over the config's, unless `include_test` or `keep_splits` is set.
    """
    arm, keep_test_out = sweep.arm(None), False
    executor.progress.say(*(listing := arm.dataset.listing()).overview())
    if arm.classifier.needs != "nothing" and not include_test:
        keep_test_out = arm.dataset.split_scheme(listing).has_test_part
        if listing.given and not (keep_test_out or keep_splits):
            sweep, keep_test_out = _changed(sweep, {"dataset.splits": {"kind": "given"}}), True
    bound = check_fit(
        Session(executor), sweep.arm(None), include_test=include_test, listing=listing
    )
    if keep_test_out:
        sweep = _fitted_on_train(sweep, bound)
        executor.progress.say(TEST_IS_KEPT_OUT)
    return sweep, listing, keep_test_out


def _scored(
    sweep: Sweep, listing: Listing, executor: Executor, then: Callable[[Sweep, Outcome], None]
) -> Outcome:
    """Score the sweep, with fewer folds if a class or its groups cannot fill them all.

    That is known only once the unreadable items are.
    """
    try:
        return score(sweep, executor, partial(then, sweep), listing)
    except TooManyFolds as error:
        if (folds := error.folds) < 2:
            raise
        executor.progress.say(note := f"Scoring with only {folds} folds, since {error.cause}.")
    fewer = _changed(sweep, {"dataset.splits": {"kind": "kfold", "folds": folds}})
    outcome = _scored(fewer, listing, executor, then)
    outcome.notes.insert(0, note)
    return outcome


def _method(dataset: DatasetOutcome) -> str:
    tested = [index for split in dataset.splits for index in split.test.tolist()]
    if len(dataset.splits) == 1:
        return f"on {counted(len(tested), 'test item')}"
    if sorted(tested) == sorted([*dataset.splits[0].train, *dataset.splits[0].test]):
        return f"by {len(dataset.splits)}-fold cross-validation"
    return f"over {len(dataset.splits)} splits"


def _fitted_on_train(sweep: Sweep, bound: BoundArm) -> Sweep:
    channels = [channel for channel in bound.channels if channel.codebook.fit_on == "all"]
    places = (f"channels.{channel.name}." if channel.name else "" for channel in channels)
    return _changed(sweep, {f"{place}codebook.fit_on": "train" for place in places})


def _changed(sweep: Sweep, overrides: Mapping[str, Any]) -> Sweep:
    old = sweep.arm(None)
    new = load_config(old.settings, overrides=overrides).arm(None)
    new = replace(new, name=old.name, axes=old.axes, published=old.published)
    return replace(sweep, arms=[new]).only(None)
