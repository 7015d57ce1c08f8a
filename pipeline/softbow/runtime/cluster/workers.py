"""The program that a local run and each job start: a few workers, and a parent that keeps them.

The parent imports everything once and forks, so a worker and each successor of a crashed one
start in milliseconds. A job passes the arguments of `dask worker`. A local run passes none and
sends them as a line of JSON on standard input, so that the imports need not wait for its scheduler.
"""

import ctypes
import faulthandler
import gc
import importlib
import json
import logging
import multiprocessing
import os
import platform
import signal
import sys
import tempfile
import time
from contextlib import suppress
from multiprocessing.connection import wait
from typing import Any

from softbow.core.threads import ONE_THREAD

TASKS_MODULE = "softbow.planning.preload"
FALSE_STARTS = 3
JOB_GRACE_SECONDS = 3

# The options of `dask worker` that a job may pass, and their names in `distributed.Worker`.
WORKER_OPTIONS = {
    "scheduler": "scheduler",
    "contact_address": "contact_address",
    "death_timeout": "death_timeout",
    "host": "host",
    "interface": "interface",
    "local_directory": "local_directory",
    "preload": "preload",
    "tls_ca_file": "tls_ca_file",
    "tls_cert": "tls_cert",
    "tls_key": "tls_key",
    "worker_port": "port",
}


def main() -> None:
    started, parent = time.time(), os.getppid()
    _prepare_process()
    if len(sys.argv) == 1:
        if line := sys.stdin.readline():
            keep_workers(**json.loads(line), driver=parent)
        return

    from dask.utils import parse_timedelta

    given = parse_arguments(sys.argv[1:])
    options = {name: given[flag] for flag, name in WORKER_OPTIONS.items() if given[flag]}
    deadline = started + parse_timedelta(given["lifetime"]) if given["lifetime"] else None
    keep_workers(given["name"], int(given["n_workers"] or 1), options, deadline=deadline)


def parse_arguments(arguments: list[str]) -> dict[str, Any]:
    """Read a command line as `dask worker` does."""
    from distributed.cli.dask_worker import main as dask_worker

    return dict(dask_worker.make_context("worker", list(arguments)).params)


def keep_workers(
    name: str,
    workers: int,
    options: dict[str, Any],
    *,
    deadline: float | None = None,
    driver: int | None = None,
) -> None:
    """Replace each worker that dies, until all have left of their own accord or `driver` is gone.

    Only deaths before joining the scheduler are capped: Dask fails a task that keeps killing.
    """
    from softbow.runtime.cluster.worker import work

    context: Any = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
    running: dict[Any, tuple[Any, Any]] = {}
    false_starts, terminated = 0, False

    def leave(number: int, frame: object) -> None:
        nonlocal terminated
        terminated = True  # Python ignores the exit if the signal falls inside a fork.
        sys.exit(0)

    def start() -> None:
        joined, tell = context.Pipe(duplex=False)
        process = context.Process(target=work, args=(name, options, deadline, tell))
        process.start()
        tell.close()
        running[process.sentinel] = process, joined

    signal.signal(signal.SIGTERM, leave)
    if folder := options.get("local_directory"):
        os.makedirs(folder, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="softbow-", dir=folder) as scratch:
        options = {**options, "local_directory": scratch}
        try:
            for _ in range(workers):
                start()
            while running and not terminated and driver in (None, os.getppid()):
                for sentinel in wait(list(running), timeout=0.25):
                    process, joined = running.pop(sentinel)
                    process.join()
                    if process.exitcode == 0:
                        continue
                    try:
                        joined.recv()
                        false_starts = 0
                    except EOFError:
                        false_starts += 1
                    if false_starts >= FALSE_STARTS * workers:
                        sys.exit(1)
                    if process.exitcode < 0:
                        cause = signal.strsignal(-process.exitcode)
                        print(f"Worker {process.pid} died: {cause}", file=sys.stderr)
                    start()
        finally:
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            _stop([process for process, _ in running.values()], 0 if driver else JOB_GRACE_SECONDS)


def _stop(processes: list[Any], grace: float) -> None:
    end = time.monotonic() + grace
    for process in processes:
        process.terminate()
    for process in processes:
        process.join(max(0, end - time.monotonic()))
        process.kill()
    for process in processes:
        process.join()


def _prepare_process() -> None:
    """Set up and import what every worker inherits."""
    os.environ.update(ONE_THREAD, NUMBA_NUM_THREADS="1")
    faulthandler.enable()
    if platform.libc_ver()[0] == "glibc":
        # Keep numpy's temporaries in one heap. Given back to the kernel, each would be zeroed and
        # faulted in again, page by page.
        trim_threshold, mmap_threshold, arena_max = -1, -3, -8
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(trim_threshold, 256 * 2**20)
        mallopt(mmap_threshold, 32 * 2**20)
        mallopt(arena_max, 1)
    gc.disable()
    importlib.import_module("softbow.runtime.cluster.worker")
    with suppress(ImportError):  # the first task raises it again, where the user sees it
        importlib.import_module(TASKS_MODULE)
    logging.getLogger("distributed").setLevel(logging.WARNING)
    gc.freeze()
    gc.enable()


if __name__ == "__main__":
    main()
    sys.stdout.flush()
    os._exit(0)  # the driver is waiting, and unloading the libraries takes longer than the rest
