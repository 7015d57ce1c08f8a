"""Running a config: what `softbow run` and `softbow.run` share."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from softbow.api.workspace import Workspace
from softbow.config.loading import Sweep, load_config
from softbow.core.errors import InputError
from softbow.core.text import console
from softbow.model.files import GROUP
from softbow.planning.runner import score
from softbow.report import Tables, check_out, write_outputs
from softbow.report.outcome import Outcome
from softbow.report.tables import tabulate
from softbow.runtime.cluster import Target
from softbow.storage.store import default_store

PathLike = str | os.PathLike[str]


def run(
    config: PathLike | Mapping[str, Any],
    *,
    data: PathLike | None = None,
    overrides: Mapping[str, Any] | Sequence[str] | None = None,
    out: PathLike | None = None,
    store: PathLike | None = None,
    workers: int | None = None,
    client: Any = None,
) -> Tables:
    """Score every arm of a config, as `softbow run` does.

    Parameters
    ----------
    config
        A YAML file, the name of a shipped config such as "presets/fast", or a dict.
    data
        Replaces `dataset.path`.
    overrides
        Dotted keys and their values, such as `{"codebook.size": 256}`.
    out
        The folder for the tables and the report. With None, they are not written.
    store
        Where finished work is kept. By default `$SOFTBOW_STORE`, else `./softbow-store`.
    workers
        How many local processes to compute with. By default, one for each CPU.
    client
        A `distributed.Client` to compute with instead. It is left running.

    Returns
    -------
    Tables
        `.summary` is a DataFrame with a row for each arm, and `.results` one with a row for each
        arm and split. An arm that failed has the `status` "failed", and does not raise.
    """
    sweep = load_config(config, data=data, overrides=overrides)
    where = Target(workers=workers, client=client)
    workspace = Workspace(default_store(as_path(store)), where, console(stderr=True))
    return run_sweep(sweep, workspace, as_path(out))[1]


def run_sweep(sweep: Sweep, workspace: Workspace, out: Path | None) -> tuple[Outcome, Tables]:
    if out is not None:
        check_out(out, sweep.file)
        if (out / GROUP).exists():
            raise InputError(f"--out: {out} holds a model and its report. Choose another --out.")
    with workspace.pool() as pool:
        outcome = score(sweep, workspace.store, pool)
    return outcome, tabulate(outcome) if out is None else write_outputs(outcome, out)


def as_path(path: PathLike | None) -> Path | None:
    return None if path is None else Path(path).expanduser()
