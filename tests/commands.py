"""Running the `softbow` command in the tests' own process, and small models to run it with."""

import csv
import io
import re
import signal
import sys
from contextlib import nullcontext, redirect_stderr, redirect_stdout
from typing import NamedTuple
from unittest import mock

from softbow import cli
from softbow.config.loading import load_config
from softbow.model.files import staged_model
from softbow.planning.execution import fit_model
from softbow.runtime.executor import Executor
from softbow.storage.store import Store

FOUND = re.compile(
    r"\S+: [\d,]+ (image|array)s? (in \d+ class|with no labels)|Its own split|Other files, passed"
)
TINY = {
    "codebook": {"kind": "random", "size": 12, "fit_on": "all"},
    "coding": {"kind": "hard"},
    "pooling": {"pyramid": [1]},
    "classifier": {"C": 10},
}


class Ended(NamedTuple):
    status: int
    out: str
    err: str


def no_workers():
    """Have every executor that is made run its tasks in this process."""

    def start(executor, *args, start=Executor.__init__):
        start(executor, *args)
        executor.target = None

    return mock.patch.object(Executor, "__init__", start)


def softbow(*args, typed="", workers=False):
    """Unless `workers` is set, tasks run in this process too, which saves starting a cluster."""
    out, err = (io.TextIOWrapper(io.BytesIO(), "utf-8", "backslashreplace") for _ in range(2))
    handler = signal.getsignal(signal.SIGTERM)
    try:
        with (
            nullcontext() if workers else no_workers(),
            mock.patch.object(sys, "argv", ["softbow", *map(str, args)]),
            mock.patch.object(sys, "stdin", io.TextIOWrapper(io.BytesIO(typed.encode()), "utf-8")),
            redirect_stdout(out),
            redirect_stderr(err),
        ):
            cli.main()
    except SystemExit as ending:
        return Ended(
            ending.code or 0, *(stream.detach().getvalue().decode() for stream in (out, err))
        )
    finally:
        signal.signal(signal.SIGTERM, handler)
    raise AssertionError("the command did not exit")


def refusal(*args, **options):
    """The one line with which the command refuses its input, after any about what it found."""
    ended = softbow(*args, **options)
    assert ended.status == 2, ended
    [line] = [line for line in ended.err.splitlines() if not FOUND.match(line)]
    return line


def fitted_on(data, scratch, config=TINY):
    with Executor(Store(scratch / "store"), None) as executor:
        return fit_model(load_config(config, data=data), executor)


def saved(fitted, folder):
    with staged_model(folder, fitted):
        return folder


def read_rows(path):
    with open(path, encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
