"""The `train` command: score one arm, then fit it and save it with its report."""

import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from softbow.classifiers.base import Supervised
from softbow.coding.base import Aggregating
from softbow.config.arm import Arm, Sweep
from softbow.config.loading import load_config
from softbow.errors import InputError, RunError
from softbow.outcome import Outcome
from softbow.report import Tables, check_out, write_outputs
from softbow.stages.pool import Pool
from softbow.stages.runner import fit, own_split, score
from softbow.storage.entries import Store
from softbow.storage.models import check_model_out, staged_model
from softbow.workspace import Workspace

FEW_ITEMS = 1000
FEWER_FOLDS = re.compile(r"dataset\.splits\.folds is \d+, (but .*)\. Set \S+\.folds=(\d+)", re.S)


def train(
    sweep: Sweep, workspace: Workspace, out: Path, *, include_test: bool
) -> tuple[Outcome, Tables]:
    """`sweep` has one arm. If anything fails, an earlier model and its report stay as they were."""
    check_out(out, sweep.file)
    check_model_out(out)
    with workspace.pool() as pool:
        if note := _why_blind_to_test(sweep.arm(None), include_test=include_test):
            sweep = _blind_to_test(sweep)
            pool.say(note)
        sweep, outcome = _scored(sweep, workspace.store, pool)
        for split in outcome.arms[0].splits:
            if split.error is not None:
                raise RunError(f"No model was saved: {split.error}")
        fitted = fit(sweep.arm(None), workspace.store, pool, include_test=include_test)
    if note:
        outcome.notes.insert(0, note)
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


def _why_blind_to_test(arm: Arm, *, include_test: bool) -> str | None:
    """The reason, if there is one, to learn codebooks from each split's training items alone."""
    if not isinstance(arm.classifier, Supervised):
        return None
    if not include_test and own_split(arm):
        return "The model does not learn from the test part. --include-test adds it."
    # Residuals sum to zero over the items that a codebook was fitted to. Among few items, that
    # sets each against the others of its class, and a test item among them scores far too low.
    residuals = (channel for channel in arm.channels if isinstance(channel.coding, Aggregating))
    shared = any(channel.codebook.fit_on == "all" for channel in residuals)
    if shared and len(arm.dataset.listing().items) < FEW_ITEMS:
        return "With so few items, a shared codebook would lower the score, so fit_on is train."
    return None


def _blind_to_test(sweep: Sweep) -> Sweep:
    channels = sweep.arm(None).channels
    places = (f"channels.{channel.name}." if channel.name else "" for channel in channels)
    return _changed(sweep, {f"{place}codebook.fit_on": "train" for place in places})


def _changed(sweep: Sweep, overrides: Mapping[str, Any]) -> Sweep:
    old = sweep.arm(None)
    new = load_config(old.settings, overrides=overrides).arm(None)
    new = replace(new, name=old.name, axes=old.axes, published=old.published)
    return replace(sweep, arms=[new]).only(None)
