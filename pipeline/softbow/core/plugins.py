"""Methods from outside softbow: registering, sending to workers, and checking results."""

import inspect
import sys
import traceback
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from importlib.metadata import entry_points
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar, cast

import cloudpickle
import numpy as np

from softbow.core.arrays import Array
from softbow.core.errors import InputError, RunError, reason
from softbow.core.fingerprint import fingerprint
from softbow.core.registry import Registry, kind_of
from softbow.core.section import Plugin, Section

ENTRY_POINTS = "softbow.methods"

Method = TypeVar("Method", bound=type[Section])

_families: dict[type[Section], Registry] = {}
"""The registry of each base class that a plug-in may extend."""
_classes: dict[str, type[Section]] = {}
"""The plug-ins that this process has seen, by their digests."""


class PluginError(RunError):
    """A plug-in raised an exception or returned something unusable. No item is to blame."""


def extensible(base: type[Section], *methods: type[Section]) -> Registry:
    """Make a registry of `methods`, to which `register` adds other subclasses of `base`."""
    return _families.setdefault(base, Registry(*methods))


def register(method: Method) -> Method:
    """Make a class available to configs under its `kind`. Use it as a decorator.

    Parameters
    ----------
    method : type
        A subclass of `Coding`, `Descriptor`, `Pooling` or `Classifier`, with a field such as
        `kind: Literal["mine"] = "mine"`. Its other fields become keys of the config.

    Returns
    -------
    type
        The same class. It replaces an earlier plug-in of the same kind.
    """
    name = getattr(method, "__name__", repr(method))
    if not (isinstance(method, type) and issubclass(method, tuple(_families))):
        raise InputError(f"{name} must subclass softbow.Coding, Descriptor, Pooling or Classifier.")
    base, fields = _base_of(method), cast(Any, method).model_fields
    if fields["kind"].is_required():
        raise InputError(f'{name} needs a kind. Add a line: kind: Literal["mine"] = "mine"')
    for key, annotation in inspect.get_annotations(method).items():
        if hasattr(base, key) and "ClassVar" not in str(annotation):
            raise InputError(
                f'{name}: softbow.{base.__name__} has its own "{key}". To set that, leave out the '
                "annotation. For a key of the config, choose another name."
            )
    kinds, kind = _families[base].kinds, kind_of(method)
    if (earlier := kinds.get(kind)) and not earlier.plugin:
        raise InputError(f'{name}: softbow has its own kind "{kind}". Choose another.')
    if earlier and earlier.__module__ != method.__module__:
        warnings.warn(f'{name} replaces another plug-in of kind "{kind}".', stacklevel=2)
    method.model_rebuild()
    file = getattr(sys.modules.get(method.__module__), "__file__", None)
    method.plugin = Plugin(Path(file).name if file else "a notebook", "")
    # Pydantic's own hash refuses a field that is a list, and pickle finds classes by name alone.
    method.__hash__, method.__reduce__ = _hash, _reduce  # type: ignore[method-assign,assignment]
    kinds[kind] = method
    return method


def load_file(path: Path) -> None:
    """Run a Python file that registers plug-ins. It may import the modules beside it."""
    module = ModuleType(f"softbow_plugin_{path.stem.replace('.', '_')}")
    module.__file__ = file = str(path.absolute())
    sys.modules[module.__name__] = module
    sys.path.append(str(path.absolute().parent))
    before = _registered()
    try:
        exec(compile(path.read_bytes(), file, "exec"), vars(module))
    except Exception as error:
        cause = " ".join(reason(error).split()).rstrip(".")
        raise InputError(f"--plugin {path}{_line(error, path.name)}: {cause}.") from error
    if _registered() == before:
        raise InputError(f"--plugin {path}: it registers nothing. Add @softbow.register.")


def refresh() -> None:
    """Load the plug-ins of installed packages, and hash the code of all plug-ins as it is now.

    A notebook can redefine a plug-in's helper at any time, so each run starts with this.
    """
    _load_installed()
    for method in _registered():
        assert method.plugin is not None
        method.plugin = method.plugin._replace(digest=fingerprint(method).digest)
        _classes[method.plugin.digest] = method


def adopt(method: Section) -> None:
    """Register the class of a plug-in that a worker has been sent."""
    _families[_base_of(type(method))].kinds[kind_of(type(method))] = type(method)


def title(method: Any) -> str:
    """Name a plug-in in a message, such as 'the plug-in coding "triangle"'."""
    return f'the plug-in {_base_of(type(method)).__name__.lower()} "{method.kind}"'


@contextmanager
def calling(method: Section) -> Iterator[None]:
    """If the method is a plug-in, turn what the block raises into a PluginError that names it."""
    try:
        yield
    except (Exception, SystemExit) as error:
        if isinstance(error, PluginError) or not method.plugin:
            raise
        place = f"{title(method)} ({method.plugin.file}{_line(error, method.plugin.file)})"
        path = f": {error.filename}" if isinstance(error, OSError) and error.filename else ""
        raise PluginError(f"{place} failed: {reason(error)}{path}") from error


def checked(given: Any, name: str, shape: tuple[int, ...] | None, dtype: Any = np.float32) -> Array:
    """Return a plug-in's result as a contiguous array, if it is finite and has this shape."""
    array = np.asarray(given)
    if array.dtype.kind not in "buif":
        raise RunError(f"its {name} are not real numbers, but {type(given).__name__}")
    if shape is not None and array.shape != shape:
        raise RunError(f"its {name} have the shape {array.shape}, not {shape}")
    with np.errstate(over="ignore"):
        array = np.array(array, dtype, order="C")
    if not np.isfinite(array).all():
        raise RunError(f"its {name} have NaN or infinite values")
    return array


def _base_of(method: type[Section]) -> type[Section]:
    return next(base for base in _families if issubclass(method, base))


def _registered() -> list[type[Section]]:
    return [method for family in _families.values() for method in family if method.plugin]


def _line(error: BaseException, file: str) -> str:
    """Say at which line of `file` the error was raised, if it passed through that file."""
    frames = traceback.walk_tb(error.__traceback__)  # Pickled code keeps its file only as a global.
    lines = [line for at, line in frames if Path(at.f_globals.get("__file__", "")).name == file]
    return f", line {lines[-1]}" if lines else ""


@cache
def _load_installed() -> None:
    for point in entry_points(group=ENTRY_POINTS):
        try:
            if isinstance(method := point.load(), type) and method not in _registered():
                register(method)
        except Exception as error:
            warnings.warn(f"The plug-in {point.value} is left out: {reason(error)}", stacklevel=1)


def _hash(method: Section) -> int:
    return hash(type(method))


def _reduce(method: Section) -> tuple[Callable[..., Section], tuple[Any, ...]]:
    """Pickle a plug-in with its code, so that a worker runs the code that the keys describe."""
    assert method.plugin is not None
    with calling(method):
        code = _pickled(type(method), method.plugin)
    return _restore, (method.plugin.digest, code, method.settings())


@cache
def _pickled(method: type[Section], plugin: Plugin) -> bytes:
    modules = {
        name: sys.modules[name] for name in fingerprint(method).modules if name in sys.modules
    }
    with ExitStack() as stack:
        for name in modules.keys() - cloudpickle.list_registry_pickle_by_value():
            cloudpickle.register_pickle_by_value(modules[name])
            stack.callback(cloudpickle.unregister_pickle_by_value, modules[name])
        modules.pop(method.__module__, None)  # The others may be imported when a function runs.
        return bytes(cloudpickle.dumps((method, modules)))


def _restore(digest: str, code: bytes, settings: dict[str, Any]) -> Section:
    if digest not in _classes:
        _classes[digest], modules = cloudpickle.loads(code)
        for name, module in modules.items():
            if getattr(sys.modules.get(name), "__spec__", None) is None:
                sys.modules[name] = module
    return _classes[digest].model_validate(settings)
