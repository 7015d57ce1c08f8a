"""A model on disk: one Zarr group, `model.zarr`, in the folder that also has its report.

The attributes say how to go from an item to its decisions, and the arrays hold what was learned.
"""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from softbow.coding import CODINGS
from softbow.core.arrays import Array
from softbow.core.atomic import check_replaceable, replacing
from softbow.core.errors import InputError
from softbow.core.learning import State
from softbow.core.section import Section, kind_of, suggestion
from softbow.core.version import __version__
from softbow.datasets import Reader
from softbow.descriptors import DESCRIPTORS
from softbow.descriptors.transform import Transform
from softbow.model.encoder import Encoder
from softbow.model.pipeline import Extractor, FittedChannel, FittedPipeline, Support, Vocabulary
from softbow.pooling import POOLINGS
from softbow.storage.store import (
    FORMAT_VERSION,
    Attrs,
    Damaged,
    read_arrays,
    read_attrs,
    write_group,
)

GROUP = "model.zarr"


def check_model_out(folder: Path) -> None:
    check_replaceable(folder / GROUP, lambda header: header["arrays"])


@contextmanager
def staged_model(folder: Path, fitted: FittedPipeline) -> Iterator[None]:
    """Write the model on entry, and put it in place of an earlier one if the block succeeds."""
    check_model_out(folder)
    with replacing(folder / GROUP) as path:
        write_group(path, _arrays(fitted), _attrs(fitted))
        yield


def read_model(folder: Path) -> FittedPipeline:
    with _opened(folder) as path:
        attrs, arrays = read_attrs(path), read_arrays(path)
    try:
        return _fitted(attrs, arrays)
    except (ValueError, KeyError) as error:
        raise InputError(
            f"{folder} was trained by softbow {_header(folder)['softbow']} with a method that "
            f"softbow {__version__} lacks or computes otherwise. Use that version, or train again."
        ) from error


def fingerprint(folder: Path) -> str:
    """A text that changes when the model is replaced by another."""
    return str(_header(folder).get("checksum"))


def read_vocabulary(folder: Path, channel: str | None) -> Vocabulary:
    channels = {found.name: found for found in read_model(folder).channels}
    if channel is None and len(channels) > 1:
        raise InputError(
            f"codebook.channel: {folder} has several channels. Choose from: {', '.join(channels)}."
        )
    if channel is not None and channel not in channels:
        fix = suggestion(channel, channels) if len(channels) > 1 else "Leave the key out."
        raise InputError(f'codebook.channel: {folder} has no channel "{channel}". {fix}')
    return channels[next(iter(channels)) if channel is None else channel].vocabulary


@contextmanager
def _opened(folder: Path) -> Iterator[Path]:
    if not (folder / GROUP).is_dir():
        cause = f"is not a model: it has no {GROUP}" if folder.exists() else "does not exist"
        raise InputError(f"{folder} {cause}. Give the folder that `softbow train` wrote.")
    version = _header(folder).get("format_version")
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise InputError(
            f"{folder} is a model of format {version}, and softbow {__version__} reads up to "
            f"format {FORMAT_VERSION}. Upgrade softbow."
        )
    try:
        yield folder / GROUP
    except Damaged as error:
        raise InputError(f"{error} Copy the model again, or train it again.") from error


def _header(folder: Path) -> Attrs:
    with suppress(OSError, ValueError, KeyError, TypeError):  # Reading the group reports these.
        return dict(json.loads((folder / GROUP / "zarr.json").read_bytes())["attributes"])
    return {}


def _arrays(fitted: FittedPipeline) -> dict[str, Array]:
    parts: dict[str, State] = {
        "linear": {} if fitted.coefficients is None else {"plane": fitted.coefficients}
    }
    for number, channel in enumerate(fitted.channels):
        parts[f"codebook{number}"] = channel.vocabulary.state
        parts[f"projection{number}"] = channel.vocabulary.projection or {}
    for number, support in enumerate(fitted.supports):
        parts[f"support{number}"] = {"signatures": support.signatures, "dual": support.dual}
    return {f"{part}-{name}": array for part in parts for name, array in parts[part].items()}


def _attrs(fitted: FittedPipeline) -> Attrs:
    return {
        "classes": fitted.classes,
        "multilabel": fitted.multilabel,
        "reader": fitted.reader.settings(),
        "channels": [
            {
                "name": channel.name,
                "descriptor": _versioned(channel.extractor.descriptor),
                "dimensions": channel.extractor.dimensions,
                "positioned": channel.extractor.positioned,
                "transform": channel.vocabulary.transform.settings(),
                "coding": _versioned(channel.encoder.coding),
                "pooling": _versioned(channel.encoder.pooling),
            }
            for channel in fitted.channels
        ],
        "supports": [
            {"kernel": support.kernel, "width": support.width, "first": support.first}
            for support in fitted.supports
        ],
        "config": fitted.settings,
    }


def _fitted(attrs: Attrs, arrays: dict[str, Array]) -> FittedPipeline:
    def part(prefix: str) -> State:
        names = (name for name in arrays if name.startswith(f"{prefix}-"))
        return {name.partition("-")[2]: arrays[name] for name in names}

    channels = [
        FittedChannel(
            channel["name"],
            Extractor(
                _method(channel["descriptor"], DESCRIPTORS),
                channel["dimensions"],
                channel["positioned"],
            ),
            Vocabulary(
                Transform(**channel["transform"]),
                part(f"projection{number}") or None,
                part(f"codebook{number}"),
            ),
            Encoder(_method(channel["coding"], CODINGS), _method(channel["pooling"], POOLINGS)),
        )
        for number, channel in enumerate(attrs["channels"])
    ]
    return FittedPipeline(
        settings=attrs["config"],
        reader=Reader(**attrs["reader"]),
        channels=channels,
        classes=attrs["classes"],
        multilabel=attrs["multilabel"],
        coefficients=part("linear").get("plane"),
        supports=[
            Support(**(support | part(f"support{number}")))
            for number, support in enumerate(attrs["supports"])
        ],
    )


def _versioned(method: Any) -> Attrs:
    return {"version": method.version, "settings": method.settings()}


def _method(stored: Attrs, methods: Sequence[type[Section]]) -> Any:
    """Raise KeyError unless one of `methods` is of the stored kind and computes as it did."""
    known = {(kind_of(method), getattr(method, "version", None)): method for method in methods}
    return known[stored["settings"]["kind"], stored["version"]].model_validate(stored["settings"])
