"""One thread a task, so that workers never oversubscribe their CPUs and sums keep their order."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import lru_cache
from typing import Any

# Each library reads its variable once, when it is loaded.
ONE_THREAD = dict.fromkeys(
    (
        "OMP_NUM_THREADS",
        "OPENBLAS_NUM_THREADS",
        "MKL_NUM_THREADS",
        "BLIS_NUM_THREADS",
        "VECLIB_MAXIMUM_THREADS",
        "OPENCV_FOR_THREADS_NUM",
    ),
    "1",
)

_lock = threading.Lock()
_restore = ExitStack()
_tasks = 0


@contextmanager
def one_thread() -> Iterator[None]:
    """Hold BLAS, OpenMP and OpenCV to one thread. Our numba kernels start none.

    The limits belong to the process, and a worker of somebody else's cluster may run several tasks
    at once, so the last task to leave restores them. A library that is first loaded inside the
    block keeps its one thread.
    """
    global _tasks
    with _lock:
        if _tasks == 0:
            _limit_process()
        _tasks += 1
    try:
        # OpenMP alone keeps its limit for each calling thread.
        with _thread_pools(len(sys.modules)).select(user_api="openmp").limit(limits=1):
            yield
    finally:
        with _lock:
            _tasks -= 1
            if _tasks == 0:
                _restore.close()


def _limit_process() -> None:
    for name, value in ONE_THREAD.items():
        if name in os.environ:
            _restore.callback(os.environ.__setitem__, name, os.environ[name])
        else:
            _restore.callback(os.environ.pop, name, None)
        os.environ[name] = value
    _restore.enter_context(_thread_pools(len(sys.modules)).select(user_api="blas").limit(limits=1))
    if (cv2 := sys.modules.get("cv2")) and cv2.getNumThreads() > 1:
        _restore.callback(cv2.setNumThreads, cv2.getNumThreads())
        cv2.setNumThreads(1)


@lru_cache(maxsize=1)
def _thread_pools(modules_loaded: int) -> Any:
    """Finding the libraries takes milliseconds, so look again only after an import."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()
