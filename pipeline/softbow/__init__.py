"""Soft-assignment bag-of-visual-words image classification."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from softbow import model as model
from softbow import releases
from softbow.core.errors import InputError as InputError
from softbow.core.errors import RunError as RunError
from softbow.core.version import __version__ as __version__

if TYPE_CHECKING:
    from softbow.api.estimator import BagOfWords as BagOfWords
    from softbow.api.functions import dense_sift as dense_sift
    from softbow.api.functions import optimal_sigma as optimal_sigma
    from softbow.api.functions import soft_assign as soft_assign
    from softbow.api.intermediates import Intermediates as Intermediates
    from softbow.api.model import Model as Model
    from softbow.api.model import load as load
    from softbow.api.running import run as run
    from softbow.classifiers.base import Classifier as Classifier
    from softbow.coding.base import Coding as Coding
    from softbow.core.plugins import register as register
    from softbow.descriptors.base import Descriptor as Descriptor
    from softbow.pooling.base import Pooling as Pooling

# Each name is imported when it is first used, so that `softbow --help` does not wait for NumPy.
_MODULES = {
    "BagOfWords": "api.estimator",
    "Classifier": "classifiers.base",
    "Coding": "coding.base",
    "Descriptor": "descriptors.base",
    "Intermediates": "api.intermediates",
    "Model": "api.model",
    "Pooling": "pooling.base",
    "dense_sift": "api.functions",
    "load": "api.model",
    "optimal_sigma": "api.functions",
    "register": "core.plugins",
    "run": "api.running",
    "soft_assign": "api.functions",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'softbow' has no attribute {name!r}")
    return getattr(import_module(f"softbow.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "InputError", "RunError", "__version__"]


releases.add_pickled_modules(__getattr__)
