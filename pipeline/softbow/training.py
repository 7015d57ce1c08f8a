"""The `train` command: score one arm, then fit it and save it with its report."""

import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from softbow.config.loading import Sweep, load_config
from softbow.errors import InputError, RunError
from softbow.outcome import Outcome
from softbow.report import Tables, check_out, write_outputs
from softbow.stages.pool import Pool
from softbow.stages.runner import fit, own_split, score
from softbow.storage.entries import Store
from softbow.storage.models import check_model_out, staged_model
from softbow.workspace import Workspace

FEWER_FOLDS = re.compile(r"dataset\.splits\.folds is \d+, (but .*)\. Set \S+\.folds=(\d+)", re.S)


def train(
    sweep: Sweep, workspace: Workspace, out: Path, *, include_test: bool
) -> tuple[Outcome, Tables]:
    """`sweep` has one arm. If anything fails, an earlier model and its report stay as they were."""
    check_out(out, sweep.file)
    check_model_out(out)
    notes: list[str] = []
    with workspace.pool() as pool:
        if own_split(sweep.arm(None)) and not include_test:
            sweep = _blind_to_test(sweep)
            notes.append("The model does not learn from the test part. --include-test adds it.")
            pool.say(notes[-1])
        sweep, outcome = _scored(sweep, workspace.store, pool)
        for split in outcome.arms[0].splits:
            if split.error is not None:
                raise RunError(f"No model was saved: {split.error}")
        fitted = fit(sweep.arm(None), workspace.store, pool, include_test=include_test)
    outcome.notes[:0] = notes
    with staged_model(out, fitted):
        return outcome, write_outputs(outcome, out)


def _scored(sweep: Sweep, store: Store, pool: Pool) -> tuple[Sweep, Outcome]:
    """Where the splits ask for fewer folds, take that advice.

    How many a class or its groups can fill is known only once the unreadable items are.
    """
    try:
        return sweep, score(sweep, store, pool)
    except InputError as error:
        if not (advice := FEWER_FOLDS.search(str(error))):
            raise
    cause, folds = advice.groups()
    pool.say(note := f"Scoring with only {folds} folds, since {cause.removeprefix('but ')}.")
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
