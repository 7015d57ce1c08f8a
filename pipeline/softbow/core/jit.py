"""The numba decorator for every compiled function, with a cache that many machines can share."""

import os
import sys
import tempfile
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numba.extending
import numpy as np
from filelock import FileLock
from llvmlite.binding import get_host_cpu_features
from platformdirs import user_cache_path
from xxhash import xxh3_64_hexdigest

Function = TypeVar("Function", bound=Callable[..., Any])

# Sums may be reordered, which lets loops vectorize. Infinities and NaN keep their meaning.
FAST_MATH = {"reassoc", "contract", "nsz", "arcp"}
COMPILE_WAIT_SECONDS = 60

# glibc gives freed memory back to the system until it has seen a larger block freed. Faulting it in
# again for each item would take longer than the arithmetic. This block is never touched.
np.empty(30 << 20, np.uint8)

intrinsic: Any = numba.extending.intrinsic
"""Untyped, since callers leave out the typing context that an intrinsic is defined with."""
_config: Any = numba.config
_njit: Any = numba.njit


@cache
def cpu_features() -> frozenset[str]:
    """The instruction sets that kernels are compiled for."""
    flags = _config.CPU_FEATURES
    if flags is None:
        flags = get_host_cpu_features().flatten()
    return frozenset(flag[1:] for flag in flags.split(",") if flag.startswith("+"))


@cache
def cache_folder() -> Path:
    """A writable folder outside the install, one for each kind of CPU."""
    cpu = xxh3_64_hexdigest(",".join(sorted(cpu_features())).encode())
    folder = Path(_config.CACHE_DIR or user_cache_path("softbow")) / f"kernels-{cpu}"
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
    return folder if os.access(folder, os.W_OK) else Path(tempfile.mkdtemp(prefix="softbow-"))


def _imported_code(function: Callable[..., Any]) -> str:
    """A digest of the files that the function's module takes compiled code from.

    numba watches only a kernel's own file, and would go on using an old copy of that code.
    """
    names = function.__globals__.values()
    modules = {name.__module__ for name in names if type(name).__module__.startswith("numba.core.")}
    files = (sys.modules[name].__file__ for name in sorted(modules - {function.__module__}))
    return xxh3_64_hexdigest(b"".join(Path(str(file)).read_bytes() for file in files))


def jit(function: Function) -> Function:
    """Compile on first use. Of the workers that need it at once, one compiles and the rest load."""
    folder = cache_folder() / _imported_code(function)
    users_folder, _config.CACHE_DIR = _config.CACHE_DIR, str(folder)
    try:
        dispatcher: Any = _njit(
            cache=True, nogil=True, no_cfunc_wrapper=True, fastmath=FAST_MATH, error_model="numpy"
        )(function)
    finally:
        _config.CACHE_DIR = users_folder
    load_or_compile = dispatcher.compile
    lock = cache_folder() / f"{function.__module__}.{function.__name__}.lock"

    def compile_in_turn(signature: Any) -> Any:
        with ExitStack() as stack:
            # The lock only saves work, so a file system without locks does without.
            with suppress(OSError, NotImplementedError):
                stack.enter_context(FileLock(lock, timeout=COMPILE_WAIT_SECONDS))
            return load_or_compile(signature)

    dispatcher.compile = compile_in_turn
    return cast(Function, dispatcher)


def inline(function: Function) -> Function:
    """Mark a scalar formula that kernels call inside their vectorized loops."""
    return cast(Function, _njit(inline="always", fastmath=FAST_MATH, error_model="numpy")(function))
