"""The two things that Dask's public API does not offer. A contract test covers each."""

import importlib
import signal
import sys
from types import ModuleType
from typing import Any


def import_jobqueue() -> ModuleType:
    """Import dask-jobqueue without letting it replace the handler of Ctrl-C.

    Its handler exits with status 0, and setting it fails outside the main thread.
    """
    if "dask_jobqueue" not in sys.modules:
        importlib.import_module("distributed")  # First, to keep what follows brief.
        install, signal.signal = signal.signal, lambda *_: None
        try:
            importlib.import_module("dask_jobqueue")
        finally:
            signal.signal = install
    return sys.modules["dask_jobqueue"]


def parse_worker_arguments(arguments: list[str]) -> dict[str, Any]:
    """Read options as `dask worker` does, and return those that differ from their defaults."""
    from distributed.cli.dask_worker import main

    given, defaults = (main.make_context("", ["address", *a]).params for a in (arguments, []))
    return {name: value for name, value in given.items() if value != defaults[name]}
