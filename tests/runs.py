"""Running small sweeps, and reducing a run and its store to values that can be compared."""

import io

from rich.console import Console

from softbow.config.loading import load_config
from softbow.planning.execution import execute
from softbow.planning.plan import Goal
from softbow.runtime.executor import Executor
from softbow.storage.keys import digest
from softbow.storage.store import STAGES, Entry, Store

BASE = {
    "dataset": {"splits": {"kind": "per_class", "train": 4, "repeats": 1}},
    "codebook": {"size": 8, "steps": 2},
    "coding": {"beta": 10},
    "pooling": {"pyramid": [1, 2]},
    "classifier": {"C": 10},
}


def run(data, store, overrides=None, *, config=BASE, target=None):
    """The outcome also gets `said`, all that the terminal was told."""
    sweep, terminal = load_config(config, data=data, overrides=overrides), io.StringIO()
    with Executor(Store(store), target, Console(file=terminal, markup=False)) as executor:
        outcome = execute(sweep, executor, Goal()).outcome
    outcome.said = terminal.getvalue()
    return outcome


def numbers(outcome):
    """Every score, and a hash of every decision. All arms must have finished."""
    splits = {(arm.name, n): one for arm in outcome.arms for n, one in enumerate(arm.splits)}
    assert {key: split.error for key, split in splits.items() if split.error} == {}
    return {
        key: (split.values, split.decisions and digest(split.decisions.read()))
        for key, split in splits.items()
    }


def entries(store, *stages):
    return [
        Entry(store, stage, path.name)
        for stage in stages or STAGES
        for path in sorted(store.glob(f"{stage}/[!.]*"))
    ]


def stored(store, *stages):
    """A hash of all that each entry holds. Reading it fails if any is damaged."""
    return {entry[1:]: digest(entry.attrs(), entry.arrays()) for entry in entries(store, *stages)}


def computed(outcome):
    """How many entries each stage computed, apart from the report's pictures."""
    tallies = outcome.stages.items()
    return {stage: t.computed for stage, t in tallies if t.computed and stage != "explain"}


def results(folder):
    """The tables in a folder's `out`, and the entries of its `store`."""
    tables = [(folder / "out" / name).read_text() for name in ("results.csv", "predictions.csv")]
    return tables, stored(folder / "store")
