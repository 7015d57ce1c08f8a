"""The `train` command: score one arm, then fit it and save it with its report."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from softbow.api.workspace import Workspace
from softbow.classifiers.base import Supervised
from softbow.config.arm import Sweep
from softbow.config.loading import load_config
from softbow.core.errors import InputError, RunError, TooManyFolds
from softbow.datasets import Given
from softbow.model.files import GROUP, check_model_out, staged_model
from softbow.planning.runner import fit, score
from softbow.report import Tables, check_out, write_outputs
from softbow.report.outcome import Outcome
from softbow.runtime.executor import Executor
from softbow.storage.store import Store

TEST_IS_KEPT_OUT = "The model does not learn from the test part. --include-test adds it."


def chosen_arm(config: str, arm: str | None, data: str, overrides: Sequence[str]) -> Sweep:
    """`data` and `overrides` can rename arms, so a name is also sought without them."""
    sweep = load_config(config, data=data, overrides=overrides)
    if arm is not None and all(other.name != arm for other in sweep.arms):
        with suppress(InputError):
            written = load_config(config).arm(arm).settings
            alone = load_config(written, data=data, overrides=overrides)
            return replace(alone, title=sweep.title, file=sweep.file)
    return sweep.only(arm)


def train(
    sweep: Sweep, workspace: Workspace, out: Path, *, include_test: bool, keep_splits: bool
) -> tuple[Outcome, Tables]:
    """`sweep` has one arm. If anything fails, an earlier model and its report stay as they were.

    The data's own split wins over the config's, unless `include_test` or `keep_splits` is set.
    """
    check_out(out, sweep.file)
    check_model_out(out)
    if (out / "run.json").exists() and not (out / GROUP).exists():
        raise InputError(f"--out: {out} holds the results of a run. Choose another --out.")
    arm, blind = sweep.arm(None), False
    if isinstance(arm.classifier, Supervised) and not include_test:
        listing = arm.dataset.listing()
        blind = isinstance(arm.dataset.protocol(listing), Given)
        if listing.given and not (blind or keep_splits):
            sweep, blind = _changed(sweep, {"dataset.splits": {"kind": "given"}}), True
    with workspace.pool() as pool:
        if blind:
            sweep = _blind_to_test(sweep)
            pool.say(TEST_IS_KEPT_OUT)
        sweep, outcome = _scored(sweep, workspace.store, pool)
        for split in outcome.arms[0].splits:
            if split.error is not None:
                raise RunError(f"No model was saved: {split.error}")
        fitted = fit(sweep.arm(None), workspace.store, pool, include_test=include_test)
    if blind:
        outcome.notes.insert(0, TEST_IS_KEPT_OUT)
    with staged_model(out, fitted):
        return outcome, write_outputs(outcome, out)


def _scored(sweep: Sweep, store: Store, pool: Executor) -> tuple[Sweep, Outcome]:
    """Where the splits ask for fewer folds, take that advice.

    How many a class or its groups can fill is known only once the unreadable items are.
    """
    try:
        return sweep, score(sweep, store, pool)
    except TooManyFolds as error:
        if (folds := error.folds) < 2:
            raise
        pool.say(note := f"Scoring with only {folds} folds, since {error.cause}.")
    fewer = _changed(sweep, {"dataset.splits": {"kind": "kfold", "folds": folds}})
    sweep, outcome = _scored(fewer, store, pool)
    outcome.notes.insert(0, note)
    return sweep, outcome


def _blind_to_test(sweep: Sweep) -> Sweep:
    channels = sweep.arm(None).channels
    places = (f"channels.{channel.name}." if channel.name else "" for channel in channels)
    return _changed(sweep, {f"{place}codebook.fit_on": "train" for place in places})


def _changed(sweep: Sweep, overrides: Mapping[str, Any]) -> Sweep:
    old = sweep.arm(None)
    new = load_config(old.settings, overrides=overrides).arm(None)
    new = replace(new, name=old.name, axes=old.axes, published=old.published)
    return replace(sweep, arms=[new]).only(None)
