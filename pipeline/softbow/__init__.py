"""Soft-assignment bag-of-visual-words image classification."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from softbow.errors import InputError as InputError
from softbow.errors import RunError as RunError
from softbow.version import __version__ as __version__

if TYPE_CHECKING:
    from softbow.api import run
    from softbow.estimator import BagOfWords
    from softbow.functions import dense_sift, optimal_sigma, soft_assign
    from softbow.model import load

__all__ = ["BagOfWords", "dense_sift", "load", "optimal_sigma", "run", "soft_assign"]

# Each name is imported when it is first used, so that `softbow --help` does not wait for NumPy.
_MODULES = {
    "BagOfWords": "estimator",
    "dense_sift": "functions",
    "load": "model",
    "optimal_sigma": "functions",
    "run": "api",
    "soft_assign": "functions",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'softbow' has no attribute {name!r}")
    return getattr(import_module(f"softbow.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "InputError", "RunError", "__version__"]
