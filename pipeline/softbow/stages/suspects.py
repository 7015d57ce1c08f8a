"""Finding the items that crash a process, by trying them in one that can be spared."""

import os
import pickle
import signal
import subprocess
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import cloudpickle

from softbow.cluster.connection import last_line
from softbow.errors import RunError


def find_crashers(function: Callable[[Any], Any], items: Sequence[Any]) -> dict[int, str]:
    """Call `function` on each item in a child process. An item must crash it twice, once alone."""
    crashers, first = {}, 0
    while first < len(items):
        survived, _ = _try(function, items[first:])
        first += survived
        if first < len(items):
            survived, status = _try(function, items[first : first + 1])
            if not survived:
                cause = signal.strsignal(-status) if status < 0 else f"exit status {status}"
                crashers[first] = f"it crashes the process that reads it ({cause})"
            first += 1
    return crashers


def _try(function: Callable[[Any], Any], items: Sequence[Any]) -> tuple[int, int]:
    """Count the items that the child got through, and give its exit status."""
    child = subprocess.run(
        [sys.executable, "-P", "-m", __name__],
        input=cloudpickle.dumps((function, list(items))),
        env={**os.environ, "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
        capture_output=True,
    )
    if not child.stdout:
        cause = last_line(child.stderr.decode(errors="replace"))
        raise RunError(f"A worker crashed, and the process to find out why did not start: {cause}")
    return len(child.stdout) - 1, child.returncode


def _child() -> None:
    marks = os.dup(1)
    os.dup2(2, 1)  # Whatever a library prints must not count as a mark.
    function, items = pickle.load(sys.stdin.buffer)
    os.write(marks, b".")
    for item in items:
        with suppress(Exception):
            function(item)
        os.write(marks, b".")


if __name__ == "__main__":
    _child()
