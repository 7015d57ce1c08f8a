"""Running a config: what `softbow run` and `softbow.run` share."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from softbow.config.arm import Sweep
from softbow.config.loading import load_config
from softbow.core.text import console
from softbow.planning.execution import execute
from softbow.planning.plan import Goal
from softbow.report.folder import check_out
from softbow.report.outcome import Outcome
from softbow.report.outputs import write_outputs
from softbow.report.tables import Tables, tabulate
from softbow.runtime.cluster.target import Target
from softbow.runtime.executor import Executor
from softbow.storage.store import open_store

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
    target = Target(workers=workers, client=client)
    executor = Executor(open_store(store), target, console(stderr=True))
    return run_sweep(sweep, executor, None if out is None else Path(os.path.expanduser(out)))[1]


def run_sweep(sweep: Sweep, executor: Executor, out: Path | None) -> tuple[Outcome, Tables]:
    """Score a sweep, and write its files to `out` if that is given."""
    if out is not None:
        check_out(out, sweep.file)
    with executor:
        outcome = execute(sweep, executor, Goal()).outcome
    with executor.progress.doing("writing the report"):
        return outcome, tabulate(outcome) if out is None else write_outputs(outcome, out)
