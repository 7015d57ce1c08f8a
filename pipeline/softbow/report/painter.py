"""A second process that loads matplotlib while a command computes, and then draws its figures."""

import atexit
import os
import pickle
import subprocess
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from softbow.core.threads import ONE_THREAD

_waiting: list[subprocess.Popen[bytes]] = []


def start() -> None:
    """Start the process, unless this one has matplotlib loaded, perhaps with a style in use."""
    if not _waiting and "matplotlib" not in sys.modules:
        command = [sys.executable, "-P", "-m", "softbow.report.drawing"]
        environment = os.environ | ONE_THREAD | {"PYTHONPATH": os.pathsep.join(sys.path)}
        pipes: Any = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        _waiting.append(subprocess.Popen(command, env=environment, start_new_session=True, **pipes))
        atexit.register(_waiting[0].kill)


def submit(figures: Sequence[Any], truetype: bool = False) -> Callable[[], list[Any]]:
    """Have the figures drawn, and return a function that waits for `drawing.render` of each.

    With no second process, or if that has died, the function draws them itself.
    """
    process: Any = _waiting.pop() if _waiting else None
    if process:
        atexit.unregister(process.kill)  # It now ends by itself, after its own children.
        with suppress(OSError), process.stdin:
            pickle.dump((figures, truetype), process.stdin)

    def rendered() -> list[Any]:
        if process:
            with suppress(EOFError, pickle.UnpicklingError), process.stdout:
                return list(pickle.load(process.stdout))
        from softbow.report.drawing import render

        return [render(figure, truetype) for figure in figures]

    return rendered
