"""A `dask worker` in a fork of the driver, which spares it a second of imports."""

import faulthandler
import gc
import logging
import os
import sys
import traceback
from pathlib import Path

import dask
import psutil
from distributed.cli import dask_worker

from softbow.core.jit import start_compiler
from softbow.core.threads import one_thread
from softbow.runtime.cluster.environment import (
    MALLOC_OPTIONS,
    WORKER_ENVIRONMENT,
    set_malloc_option,
)


def fork_worker(arguments: list[str], output: Path) -> psutil.Process:
    """Start a worker with no nanny, which appends what it prints to `output`."""
    with one_thread():
        start_compiler()
        if pid := os.fork():
            return psutil.Process(pid)
        try:
            _leave_driver(output)
            _apply_environment()
            dask_worker.main([*arguments, "--no-nanny"], standalone_mode=False)
        except Exception:
            traceback.print_exc()
        finally:
            os._exit(1)


def _leave_driver(output: Path) -> None:
    """Give up the driver's terminal, its Ctrl-C and its logs."""
    os.setsid()
    gc.freeze()  # Collecting the driver's objects would copy their pages and close their files.
    sys.stdout = sys.stderr = output.open("a", buffering=1, errors="backslashreplace")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    for descriptor in (1, 2):
        os.dup2(sys.stderr.fileno(), descriptor)
    logging.basicConfig(force=True)


def _apply_environment() -> None:
    """Do what WORKER_ENVIRONMENT does to a new process as it starts."""
    os.environ.update(WORKER_ENVIRONMENT)
    dask.config.refresh()
    logging.getLogger("distributed").setLevel(logging.WARNING)
    faulthandler.enable()
    for variable in MALLOC_OPTIONS:
        set_malloc_option(variable)
