"""Soft-assignment bag-of-visual-words image classification."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from softbow.core.errors import InputError as InputError
from softbow.core.errors import RunError as RunError
from softbow.core.version import __version__ as __version__

if TYPE_CHECKING:
    from softbow.api.estimator import BagOfWords
    from softbow.api.functions import dense_sift, optimal_sigma, soft_assign
    from softbow.api.running import run
    from softbow.model.trained import load

__all__ = ["BagOfWords", "dense_sift", "load", "optimal_sigma", "run", "soft_assign"]

# Each name is imported when it is first used, so that `softbow --help` does not wait for NumPy.
_MODULES = {
    "BagOfWords": "api.estimator",
    "dense_sift": "api.functions",
    "load": "model.trained",
    "optimal_sigma": "api.functions",
    "run": "api.running",
    "soft_assign": "api.functions",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'softbow' has no attribute {name!r}")
    return getattr(import_module(f"softbow.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "InputError", "RunError", "__version__"]
