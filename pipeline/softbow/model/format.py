"""A fitted pipeline as JSON values and named arrays: the form of model files and of pickles."""

from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from softbow.classifiers import CLASSIFIERS
from softbow.classifiers.calibration import Calibration
from softbow.classifiers.groups import GroupRule
from softbow.classifiers.one_class import MaxAndError, OneClass
from softbow.coding import CODINGS
from softbow.core import plugins
from softbow.core.arrays import Array
from softbow.core.errors import InputError
from softbow.core.registry import Registry
from softbow.core.section import Section
from softbow.core.version import __version__
from softbow.datasets.readers.reader import Reader
from softbow.descriptors import DESCRIPTORS
from softbow.descriptors.transform import Transform
from softbow.model.encoder import make_encoder
from softbow.model.pipeline import Extractor, FittedChannel, FittedPipeline, Vocabulary
from softbow.model.record import TrainingRecord
from softbow.neighbors.novelty import Novelty
from softbow.pooling import POOLINGS
from softbow.releases import migrated
from softbow.storage.groups import Attrs
from softbow.storage.keys import digest

MODEL_FORMAT = 3


class Packed(NamedTuple):
    """A model that refers to no class of softbow."""

    attrs: Attrs
    arrays: dict[str, Array]
    format_version: int = MODEL_FORMAT


def pack(fitted: FittedPipeline) -> Packed:
    """Reduce a pipeline to the settings of its methods and the arrays that they learned."""
    learned = {k: v for k, v in fitted.parameters.items() if isinstance(v, np.ndarray)}
    record = dict(vars(fitted.record))
    states, channels = {"classifier": learned, "training": {"digests": record.pop("digests")}}, []
    states["novelty"] = fitted.novelty.arrays() if fitted.novelty else {}
    for number, (name, extractor, vocabulary, encoder) in enumerate(fitted.channels):
        states[f"codebook{number}"] = vocabulary.state
        states[f"projection{number}"] = vocabulary.projection or {}
        channels.append(
            {
                "name": name,
                "descriptor": _packed(extractor.descriptor),
                "dimensions": extractor.dimensions,
                "positioned": extractor.positioned,
                "transform": _packed(vocabulary.transform),
                "coding": encoder.coding and _packed(encoder.coding),
                "pooling": _packed(encoder.pooling),
            }
        )
    attrs = {
        "classes": fitted.classes,
        "multilabel": fitted.multilabel,
        "reader": _packed(fitted.reader),
        "channels": channels,
        "classifier": _packed(fitted.classifier),
        "parameters": {k: v for k, v in fitted.parameters.items() if k not in learned},
        "config": fitted.settings,
        "calibration": fitted.calibration and fitted.calibration._asdict(),
        "training": record,
        "group_rule": (rule := fitted.group_rule) and [*rule[:2], [*(rule.calibration or ())]],
        "shifts": fitted.shifts,
    }
    return Packed(attrs, {f"{part}-{k}": v for part in states for k, v in states[part].items()})


def identity(fitted: FittedPipeline) -> str:
    """Hash what a model has learned and how it encodes, wherever and however it is saved."""
    methods = [fitted.reader.brief()]
    for _, extractor, vocabulary, encoder in fitted.channels:
        descriptor = extractor.descriptor.for_keys()
        parts = descriptor, vocabulary.transform, encoder.coding, encoder.pooling
        methods += [part.brief() for part in parts if part]
    return digest(pack(replace(fitted, novelty=None)).arrays, fitted.classes, methods)


def check_format(version: Any, name: str) -> None:
    """Refuse a model of a format that is newer than this softbow's."""
    if isinstance(version, int) and version > MODEL_FORMAT:
        raise InputError(
            f"{name} is a model of format {version}, and softbow {__version__} reads up to "
            f"format {MODEL_FORMAT}. Upgrade softbow."
        )


def unpack(packed: Packed, name: str, network: str | None = None) -> FittedPipeline:
    """Rebuild a pipeline of this or an earlier format.

    `name` is what messages call it, and `network` the folder in which its network now lies.
    """
    check_format(packed.format_version, name)
    plugins.refresh()
    attrs, arrays = migrated(*packed)
    notes: list[str] = []

    def state(part: str) -> dict[str, Array]:
        return {k.partition("-")[2]: v for k, v in arrays.items() if k.startswith(f"{part}-")}

    def method(stored: Attrs, registry: Registry) -> Any:
        return _unpacked(stored, registry, name, notes)

    reader, channels = method(attrs["reader"], Registry(Reader)), []
    for number, channel in enumerate(attrs["channels"]):
        descriptor = method(channel["descriptor"], DESCRIPTORS)
        descriptor = descriptor if reader.arrays else descriptor.moved(network).pinned([])
        extractor = Extractor(descriptor, channel["dimensions"], channel["positioned"])
        transform = method(channel["transform"], Registry(Transform))
        axes, codebook = state(f"projection{number}") or None, state(f"codebook{number}")
        coding = channel["coding"] and method(channel["coding"], CODINGS)
        encoder = make_encoder(coding, method(channel["pooling"], Registry(*POOLINGS, MaxAndError)))
        vocabulary = Vocabulary(transform, axes, codebook)
        channels.append(FittedChannel(channel["name"], extractor, vocabulary, encoder))
    if network and not any(channel.extractor.descriptor.provenance() for channel in channels):
        raise InputError(f"--network: {name} uses no network. Leave it out.")
    return FittedPipeline(
        attrs["config"],
        reader,
        channels,
        attrs["classes"],
        attrs["multilabel"],
        method(attrs["classifier"], Registry(*CLASSIFIERS, OneClass)),
        attrs["parameters"] | state("classifier"),
        Calibration(**attrs["calibration"]) if attrs["calibration"] else None,
        TrainingRecord(**attrs["training"] | state("training")),
        notes,
        Novelty.from_arrays(state("novelty")) if state("novelty") else None,
        GroupRule(rule[0], rule[1], Calibration(*rule[2]))
        if (rule := attrs.get("group_rule"))
        else None,
        attrs.get("shifts", FittedPipeline.shifts),
    )


def _packed(method: Section) -> Attrs:
    packed = {"version": method.version, "settings": method.settings()}
    if method.plugin:
        packed["plugin"] = {"title": plugins.title(method), **method.plugin._asdict()}
    return packed


def _unpacked(stored: Attrs, registry: Registry, name: str, notes: list[str]) -> Section:
    """Find a stored method among those that are registered. No file is ever imported for it."""
    kind, plugin = stored["settings"].get("kind"), stored.get("plugin")
    method = registry.kinds.get(kind) if kind else registry.default
    if plugin and not (method and method.plugin):
        raise InputError(
            f"{name} needs {plugin['title']}, from {plugin['file']}. Give its file with --plugin, "
            "install its package, or in Python define it first."
        )
    if plugin and method and method.plugin and method.plugin.digest != plugin["digest"]:
        notes.append(
            f"The code of {plugin['title']} has changed since {name} was trained. "
            "If it now computes other values, the results are wrong: train again."
        )
    with suppress(ValueError):
        if method and method.accepts_version(stored["version"]):
            return method.model_validate(stored["settings"])
    if plugin:
        raise InputError(f"The keys or the version of {plugin['title']} have changed. Train again.")
    raise InputError(
        f"{name} was trained with another version of {kind or registry.default.__name__.lower()} "
        f"than softbow {__version__} has. Use that version, or train again."
    )
