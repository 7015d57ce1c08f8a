"""The whole method as a scikit-learn classifier and transformer."""

import os
import tempfile
from collections.abc import Mapping
from dataclasses import replace
from numbers import Integral
from pathlib import Path
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin
from sklearn.utils import check_consistent_length, check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d

from softbow.api.inputs import Input, as_inputs, holds_descriptors, in_callers_terms, input_listing
from softbow.api.model import Model
from softbow.config.arm import Sweep
from softbow.config.loading import load_config
from softbow.config.schema import ALTERNATIVE_KEYS, ARM_KEYS, FAMILIES
from softbow.core import plugins
from softbow.core.arrays import Array, FloatArray
from softbow.core.errors import InputError
from softbow.model.files import staged_model
from softbow.model.pipeline import FittedPipeline
from softbow.model.record import TrainingRecord
from softbow.planning.execution import fit_model
from softbow.runtime.cluster import resources
from softbow.runtime.cluster.target import Target
from softbow.runtime.executor import Executor
from softbow.storage.store import Store, open_store

SECTIONS = tuple(key for key in ARM_KEYS if key != "seed")
Section = Mapping[str, Any] | str | None


class BagOfWords(ClassifierMixin, TransformerMixin, BaseEstimator):
    """Bag-of-visual-words classification of images, given as paths or arrays of any sizes.

    Parameters
    ----------
    config
        A YAML file, the name of a shipped config such as "presets/fast", or a dict.
    dataset, descriptor, transform, codebook, coding, pooling, classifier, channels
        Overrides of those sections. A dict with `kind` replaces the section, and one without
        merges. `set_params(codebook__size=256)` sets one key.
    store
        A folder in which fits share their work. By default each fit has a temporary one.
    n_jobs
        Worker processes for `fit`; -1 is one for each CPU, and -2 one fewer. By default none.
    random_state
        Replaces the config's `seed`, unless it is None.

    Attributes
    ----------
    classes_ : ndarray
        The sorted labels. A fit with no `y`, or with `classifier="none"`, has none.
    """

    __module__ = "softbow"  # Pickles name the class by this, and so outlive any move.

    def __init__(
        self,
        config: Any = None,
        *,
        dataset: Section = None,
        descriptor: Section = None,
        transform: Section = None,
        codebook: Section = None,
        coding: Section = None,
        pooling: Section = None,
        classifier: Section = None,
        channels: Any = None,
        store: Any = None,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.config = config
        self.dataset = dataset
        self.descriptor = descriptor
        self._transform_section = transform  # The name `transform` belongs to the method.
        self.codebook = codebook
        self.coding = coding
        self.pooling = pooling
        self.classifier = classifier
        self.channels = channels
        self.store = store
        self.n_jobs = n_jobs
        self.random_state = random_state

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        params: dict[str, Any] = super().get_params(deep=False)
        params["transform"] = self._transform_section
        for name in SECTIONS if deep else ():
            if isinstance(section := params[name], Mapping):
                params |= {f"{name}.{key}".replace(".", "__"): section[key] for key in section}
        return params

    def set_params(self, **params: Any) -> Self:
        for key in sorted(params, key=lambda key: "__" in key):
            name, *address = key.split("__")
            value = params[key]
            if address and name in SECTIONS:
                section = self.get_params()[name]
                if address == ["kind"] and name in FAMILIES:
                    plugins.refresh()
                    section = _inherited(section, FAMILIES[name].kinds.get(value))
                value = _with_key(section, address, value)
            elif address:
                raise InputError(f"Invalid parameter {key!r}: {name} is not a section.")
            if name == "transform":
                self._transform_section = value
            else:
                super().set_params(**{name: value})
        return self

    def fit(self, X: Any, y: Any = None, groups: Any = None) -> Self:
        """Learn from the items `X`. Those of one group stay together while the classifier tunes."""
        inputs = as_inputs(X)
        if not inputs:
            raise InputError("X has no items. Give paths or arrays.")
        check_consistent_length(inputs, y, groups)
        with tempfile.TemporaryDirectory(prefix="softbow-") as folder:
            sweep = self._sweep(scratch := Path(folder), supervised=y is not None)
            arm = sweep.arm(None)
            classes, labels = _numbered(y if arm.supervised else None)
            reader = arm.dataset.reader(arrays=holds_descriptors(arm.dataset, inputs))
            nothing = [None] * len(inputs)
            units = nothing if groups is None else [str(group) for group in column_or_1d(groups)]
            listing = input_listing(inputs, labels or nothing, units, reader, scratch)
            store = Store(scratch / "store") if self.store is None else open_store(self.store)
            with Executor(store, self._target()) as executor:
                executor.visible.append([scratch])
                try:
                    fitted = fit_model(sweep, executor, listing)
                except InputError as error:
                    raise InputError(in_callers_terms(str(error), inputs)) from None
        self._model = Model(
            replace(fitted, reader=reader, record=_of_inputs(fitted, inputs, classes))
        )
        if classes is not None:
            self.classes_ = classes
        elif hasattr(self, "classes_"):
            del self.classes_
        return self

    def transform(self, X: Any) -> FloatArray:
        """Compute the float32 signatures, (items, dimensions)."""
        check_is_fitted(self)
        return self._model.transform(X)

    def decision_function(self, X: Any) -> FloatArray:
        """Compute (items, classes) values; for two classes (items,), positive for the second."""
        check_is_fitted(self)
        decisions = self._model.decision_function(X)
        return (decisions[:, 1] - decisions[:, 0]) / 2 if decisions.shape[1] == 2 else decisions

    def predict(self, X: Any) -> Array:
        """Return the class with the highest decision value, (items,)."""
        check_is_fitted(self)
        winners = self._model.decision_function(X).argmax(axis=1)
        return self.classes_[winners]

    def predict_proba(self, X: Any) -> FloatArray:
        """Compute each class's probability, (items, classes), calibrated by cross-validation."""
        check_is_fitted(self)
        return self._model.predict_proba(X)

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write a model that `softbow.load` and the commands accept. Its classes become text.

        Parameters
        ----------
        folder : path
            It is created, or else an earlier model in it is replaced.
        """
        check_is_fitted(self)
        if (folder := Path(folder).expanduser()).joinpath("run.json").exists():
            raise InputError(f"{folder} holds a report of other results. Choose another folder.")
        classes = [str(label) for label in getattr(self, "classes_", ())]
        with staged_model(folder, replace(self._model._fitted, classes=classes)):
            pass

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_model")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        tags.input_tags.three_d_array = tags.input_tags.string = True
        tags.target_tags.required = False
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        check_is_fitted(self)
        columns = range(self._model.transform([]).shape[1])
        return np.array([f"bagofwords{column}" for column in columns], object)

    def _sweep(self, scratch: Path, *, supervised: bool) -> Sweep:
        params = self.get_params(deep=False)
        overrides = {name: params[name] for name in SECTIONS if params[name] is not None}
        overrides |= {"dataset.on_error": "fail", "dataset.splits": None}
        if not supervised:
            overrides["classifier"] = "none"
        if isinstance(self.random_state, Integral):
            overrides["seed"] = self.random_state
        elif self.random_state is not None:
            overrides["seed"] = check_random_state(self.random_state).randint(2**31)
        config = {} if self.config is None else self.config
        sweep = load_config(config, data=scratch, overrides=overrides)
        if len(sweep.arms) > 1:
            raise InputError(f"config has {len(sweep.arms)} arms. Give one with no sweep.")
        return sweep

    def _target(self) -> Target | None:
        if self.n_jobs in (None, 1):
            return None
        if isinstance(self.n_jobs, Integral) and self.n_jobs < 0:
            return Target(workers=max(resources.default_workers() + 1 + self.n_jobs, 1))
        return Target(workers=self.n_jobs)


def _of_inputs(
    fitted: FittedPipeline, inputs: list[Input], classes: Array | None
) -> TrainingRecord:
    """Keep only the examples that were given as paths, under those and their own labels."""
    paths = {str(Path(given).absolute()) for given in inputs if isinstance(given, str)}
    names = dict(zip(fitted.classes, map(str, () if classes is None else classes), strict=True))
    examples = [
        item | {"name": item["path"], "labels": [names[n] for n in item["labels"] or ()]}
        for item in fitted.record.examples
        if item["path"] in paths
    ]
    return replace(fitted.record, examples=examples)


def _inherited(section: Any, method: Any) -> Any:
    """Keep the keys of a section that a method of another kind has too."""
    if method is None or not isinstance(section, Mapping):
        return section
    known = method.key_types()
    return {key: value for key, value in section.items() if key.partition(".")[0] in known}


def _with_key(section: Any, address: list[str], value: Any) -> Any:
    """Copy a section, or a list of channels, with one key set."""
    if isinstance(section, list | tuple):
        name, *rest = address
        if all(channel.get("name") != name for channel in section):
            raise InputError(f'channels: no channel is named "{name}".')
        return [_with_key(c, rest, value) if c.get("name") == name else c for c in section]
    keys = {"kind": section} if isinstance(section, str) else dict(section or {})
    if address[-1] in ALTERNATIVE_KEYS:
        keys.pop(".".join([*address[:-1], ALTERNATIVE_KEYS[address[-1]]]), None)
    return keys | {".".join(address): value}


def _numbered(y: Any) -> tuple[Array | None, list[tuple[str]]]:
    """Return the sorted classes, and each item's label as a text that sorts in the same order."""
    if y is None:
        return None, []
    y = column_or_1d(y, warn=True)
    check_classification_targets(y)
    classes, numbers = np.unique(y, return_inverse=True)
    if len(classes) < 2:
        raise InputError("y has one class. Give items of two classes or more.")
    return classes, [(str(number).zfill(len(str(len(classes)))),) for number in numbers]
