"""A hash of a plug-in's code, which changes whenever its results may."""

import dis
import pickle
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache, partial
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

from xxhash import xxh3_128

from softbow.core.registry import kind_of
from softbow.core.section import Section

WRAPPED = ("__wrapped__", "__func__", "py_func", "fget", "func")
"""Where decorators, such as those of functools and numba, keep the function that they wrap."""
BOOKKEEPING = re.compile(r"__(?!private_attributes__).*|_abc_impl|model_config|plugin")
"""The names that Python, pydantic and softbow add to a class or a module."""


class Fingerprint(NamedTuple):
    """The hash, and the names of the modules whose code went into it."""

    digest: str
    modules: set[str]


def fingerprint(method: type[Section]) -> Fingerprint:
    """Hash a class with its file, and with the functions and values that it uses.

    The code is read from memory, since a notebook has no file. Installed libraries, other than the
    class's own package, count by name alone. So does the rest of a script.
    """
    home, modules = method.__module__, set()
    hasher = xxh3_128(kind_of(method).encode())
    if home != "__main__":
        hasher.update(_source(sys.modules.get(home)))
    stack: list[Any] = [method]
    seen: dict[int, Any] = {}
    while stack:
        thing = stack.pop()
        if isinstance(thing, str | bytes | int | float | None):
            hasher.update(ascii(thing).encode())
        elif id(thing) not in seen:
            seen[id(thing)] = thing
            if isinstance(thing, FunctionType | type | ModuleType):
                if not _is_own(module := _module_of(thing), home):
                    stack += [module, thing.__name__, getattr(thing, "__wrapped__", None)]
                    continue
                modules.add(module)
            stack += _parts(thing, home)
    return Fingerprint(hasher.hexdigest(), modules - {"__main__"})


def _parts(thing: Any, home: str) -> list[Any]:
    """List what the behavior of an object depends on."""
    if isinstance(thing, CodeType):
        return [thing.co_code, thing.co_names, thing.co_consts]
    if isinstance(thing, FunctionType):
        used = [thing.__globals__.get(name) for name in _names(thing.__code__, "LOAD_GLOBAL")]
        used += [_import_own(name, home) for name in _names(thing.__code__, "IMPORT_NAME")]
        cells = [cell.cell_contents for cell in thing.__closure__ or ()]
        return [thing.__code__, thing.__defaults__, thing.__kwdefaults__, *cells, *used]
    if isinstance(thing, type | ModuleType):
        members = [
            (name, member)
            for name, member in vars(thing).items()
            if not BOOKKEEPING.fullmatch(name) or isinstance(member, FunctionType)
        ]
        return [*getattr(thing, "__bases__", ()), *members]
    if isinstance(thing, Mapping):
        return list(thing.items())
    if isinstance(thing, list | tuple):
        return list(thing)
    if isinstance(thing, set | frozenset):
        return sorted(thing, key=repr)
    if isinstance(thing, partial):
        return [thing.func, thing.args, thing.keywords]
    if wrapped := [getattr(thing, name) for name in WRAPPED if hasattr(thing, name)]:
        return wrapped
    if _is_own(type(thing).__module__, home):
        return [type(thing), getattr(thing, "__dict__", None)]
    with suppress(Exception):  # Arrays and most other data pickle. Locks and open files do not.
        return [xxh3_128(pickle.dumps(thing)).digest()]
    return [type(thing)]


def _names(code: CodeType, operation: str) -> Iterator[str]:
    """List the names to which the code, with that nested in it, applies an operation."""
    yield from (step.argval for step in dis.get_instructions(code) if step.opname == operation)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant, operation)


def _import_own(name: str, home: str) -> ModuleType | None:
    """Import what a function imports when it runs, if that is the user's own code."""
    with suppress(Exception):  # The function then fails by itself.
        return import_module(name) if _is_own(name, home) else None
    return None


def _module_of(thing: Any) -> str:
    return str(thing.__name__ if isinstance(thing, ModuleType) else thing.__module__)


def _is_own(module: str, home: str) -> bool:
    """Tell whether a module is the user's own code, as opposed to an installed library."""
    package = module.partition(".")[0]
    if package in ("__main__", home.partition(".")[0]):
        return True
    spec = None if package in sys.modules else find_spec(package)
    file = getattr(sys.modules.get(package), "__file__", spec and spec.origin)
    folders = Path(file or "site-packages").parts
    installed = not {"site-packages", "dist-packages"}.isdisjoint(folders)
    return not (installed or package == "softbow" or package in sys.stdlib_module_names)


@cache
def _source(module: ModuleType | None) -> bytes:
    try:
        return Path(str(module and module.__file__)).read_bytes()
    except (AttributeError, OSError):
        return b""
