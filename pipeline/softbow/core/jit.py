"""The numba decorator for every compiled function, with a cache that many machines can share."""

import os
import pickle
import sys
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numba.extending
import numpy as np
from numba.core import caching, codegen, compiler, serialize
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys
from platformdirs import user_cache_path
from xxhash import xxh3_64_hexdigest, xxh3_128_digest

from softbow.core.atomic import atomic_write
from softbow.core.errors import Unwritable
from softbow.core.interrupts import uninterrupted
from softbow.core.version import __version__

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
        flags = codegen.get_host_cpu_features()  # On some virtual machines, numba turns AVX off.
    return frozenset(flag[1:] for flag in flags.split(",") if flag.startswith("+"))


@cache
def cache_folder() -> Path:
    """A folder outside the install, one for each release and kind of CPU."""
    cpu = xxh3_64_hexdigest(",".join(sorted(cpu_features())).encode())
    return Path(_config.CACHE_DIR or user_cache_path("softbow")) / f"kernels-{__version__}-{cpu}"


def is_cache_empty() -> bool:
    """Tell whether nothing has been compiled for this kind of CPU yet."""
    return not os.path.exists(cache_folder())


class _Cache(caching.NullCache):
    """One function's machine code, in files with checksums. Any fault only means compiling again.

    numba's own cache raises on a full disk, runs damaged code, and does not notice a change to a
    function in another file that has been inlined.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        names = function.__globals__.values()
        modules = {n.__module__ for n in names if type(n).__module__.startswith("numba.core.")}
        files = [sys.modules[name].__file__ for name in sorted(modules - {function.__module__})]
        sources = [Path(str(file)).read_bytes() for file in (function.__code__.co_filename, *files)]
        self.name = f"{function.__module__}.{function.__name__}"
        self.version = xxh3_64_hexdigest(b"".join(sources)), numba.__version__, sys.version

    def has(self, signature: Any) -> bool:
        return os.path.exists(self._file(signature))

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        # numba's own cache also imports all that compiling needs, which takes a third of a second.
        rtsys.initialize(target_context)
        with suppress(Exception):
            content = self._file(sig).read_bytes()
            if xxh3_128_digest(content[16:]) == content[:16]:
                return compiler.CompileResult._rebuild(target_context, *pickle.loads(content[16:]))
        return None

    def save_overload(self, sig: Any, cres: Any) -> None:
        *parts, environments = cres._reduce()
        # An environment that holds no constant is never read, and loading it imports its module.
        content = serialize.dumps((*parts, tuple(each for each in environments if each.consts)))
        with suppress(Unwritable), atomic_write(self._file(sig)) as path:
            path.write_bytes(xxh3_128_digest(content) + content)

    def _file(self, signature: Any) -> Path:
        target = cpu_target.target_context.codegen()
        key = ascii([self.version, str(signature), target.magic_tuple()])
        return cache_folder() / f"{self.name}.{xxh3_64_hexdigest(key.encode())}"


def jit(function: Function) -> Function:
    """Compile on first use. Of the workers that need it at once, one compiles and the rest load."""
    options = {"nogil": True, "no_cfunc_wrapper": True, "error_model": "numpy"}
    dispatcher = _njit(fastmath=FAST_MATH, **options)(function)
    dispatcher._cache, load_or_compile = _Cache(function), uninterrupted()(dispatcher.compile)

    def compile_in_turn(signature: Any) -> Any:
        if dispatcher._cache.has(signature):
            return load_or_compile(signature)
        from filelock import FileLock

        lock = cache_folder() / f"{function.__module__}.{function.__name__}.lock"
        with ExitStack() as stack:
            # The lock only saves work, so a file system without locks does without.
            with suppress(OSError, NotImplementedError):
                stack.enter_context(FileLock(lock, timeout=COMPILE_WAIT_SECONDS))
            return load_or_compile(signature)

    dispatcher.compile = compile_in_turn
    return cast(Function, dispatcher)


def start_compiler() -> None:
    """Do the set-up that numba needs before the first compiled function runs."""
    rtsys.initialize(cpu_target.target_context)
    if is_cache_empty():
        cpu_target.target_context.refresh()


def inline(function: Function) -> Function:
    """Mark a scalar formula that kernels call inside their vectorized loops."""
    return cast(Function, _njit(inline="always", fastmath=FAST_MATH, error_model="numpy")(function))
