"""How the `dask worker` processes that softbow starts are set up, on this machine and in jobs."""

import ctypes
import os
import platform
import sys

from softbow.core.threads import ONE_THREAD

# With no memory limit a worker neither spills nor pauses. Tasks are sized to fit. Dask always
# opens an HTTP port, so that gets no pages and stays on loopback.
WORKER_ARGUMENTS = "--nthreads 1 --memory-limit 0 --no-dashboard --dashboard-address 127.0.0.1:0"
WORKER_ENVIRONMENT = {
    **ONE_THREAD,
    "NUMBA_NUM_THREADS": "1",
    "PYTHONFAULTHANDLER": "1",
    "DASK_LOGGING__DISTRIBUTED": "warning",
    "DASK_DISTRIBUTED__WORKER__HTTP__ROUTES": "[]",
    # Sampling and measuring would take CPU from the tasks.
    "DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED": "False",
    "DASK_DISTRIBUTED__ADMIN__SYSTEM_MONITOR__INTERVAL": "1h",
    "DASK_DISTRIBUTED__ADMIN__TICK__INTERVAL": "1s",
    "DASK_DISTRIBUTED__ADMIN__TICK__LIMIT": "1h",
    # Keep NumPy's temporaries in one heap. Given back to the kernel, as Dask's default has it,
    # each would be zeroed and faulted in again, page by page.
    "MALLOC_TRIM_THRESHOLD_": str(512 * 2**20),
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_ARENA_MAX": "1",
}
MALLOC_OPTIONS = {"MALLOC_TRIM_THRESHOLD_": -1, "MALLOC_MMAP_MAX_": -4, "MALLOC_ARENA_MAX": -8}
"""The parameter of `mallopt` that each of these variables stands for."""


def use_one_heap() -> bool:
    """Have all later threads allocate from the main heap. Return False where there is no glibc.

    A driver does this before it starts a thread. Otherwise a forked worker's tasks would inherit
    another heap, which maps every large array anew.
    """
    return platform.libc_ver()[0] == "glibc" and set_malloc_option("MALLOC_ARENA_MAX")


def set_malloc_option(variable: str) -> bool:
    """Give this process what one of the MALLOC variables gives a new worker."""
    value = int(WORKER_ENVIRONMENT[variable])
    return bool(ctypes.CDLL(None).mallopt(MALLOC_OPTIONS[variable], value))


def python_path() -> dict[str, str]:
    """Return the environment in which a new Python finds the modules that this one does."""
    return {**os.environ, "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
