"""All that softbow does only so that what earlier releases wrote still opens and gives the same.

Other modules call these functions where they read a pickle, a model, a store, an export or a table
of predictions. It imports no library, so that `import softbow` stays quick.
"""

import json
import os
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from types import ModuleType
from typing import Any

Attrs = dict[str, Any]
"""JSON values, or else arrays, by name."""

PICKLED_CLASSES = {
    "fitted": "Extractor Fitted FittedChannel Support Vocabulary",
    "codebooks.packing": "PackedWords Shortlists",
    "datasets.reader": "Reader",
    "pooling.encoder": "Encoder",
    "estimator": "",
}
"""The modules that the pickles of 0.1.0 name and that are gone, with their private classes."""
KEYLESS_SHARDS = 16
"""Up to 0.2.0 a sample had at most so many shards. Only a larger number is part of a key."""
UNNAMED_ENTRIES = ("sigma curve", "reconstruction error")
"""How 0.1.0 began the descriptions of some entries, where others have their dataset's name."""
CORRECTED = ("dinov3_vit", "aimv2_vision_model", "vit_mae")
"""The families of networks whose tokens 0.2.0 got wrong. A model of that release keeps those."""
NETWORK_READINGS = (
    {"assumes_colors": True},
    {"uncorrected": True},
    {"uncorrected": True, "assumes_colors": True},
)
"""How 0.2.0 may have read a network: with ImageNet's colors in place of its own, or uncorrected."""


def add_pickled_modules(public: Callable[[str], Any]) -> None:
    """Let 0.1.0's pickles find the `public` classes, and plain objects in place of the others."""
    for name, classes in PICKLED_CLASSES.items():
        module = sys.modules[f"softbow.{name}"] = ModuleType(f"softbow.{name}")
        for title in classes.split():
            setattr(module, title, type(title, (), {"__init__": lambda *_: None}))
    for name in ("softbow.estimator", "softbow.model"):
        vars(sys.modules[name])["__getattr__"] = public


def unpickled(state: Attrs) -> Attrs:
    """Turn the objects that 0.1.0 pickled into the state of a model of format 1."""
    if (fitted := state.get("_fitted")) is None:
        return state
    states, channels = {"linear": {} if fitted.plane is None else {"plane": fitted.plane}}, []
    for number, channel in enumerate(fitted.channels):
        states[f"codebook{number}"] = channel.vocabulary.state
        states[f"projection{number}"] = channel.vocabulary.projection or {}
        methods = {"descriptor": channel.extractor.descriptor, **vars(channel.encoder)}
        channels.append(
            {"name": channel.name, "transform": channel.vocabulary.transform.settings()}
            | vars(channel.extractor)
            | {family: _first_version(method.settings()) for family, method in methods.items()}
        )
    for number, support in enumerate(fitted.supports):
        states[f"support{number}"] = {k: vars(support).pop(k) for k in ("signatures", "dual")}
    attrs = vars(fitted) | {
        "reader": vars(fitted.reader)["__dict__"],
        "channels": channels,
        "supports": [vars(support) for support in fitted.supports],
        "config": fitted.settings,
    }
    arrays = {f"{part}-{k}": v for part in states for k, v in states[part].items()}
    return {"attrs": attrs, "arrays": arrays, "format_version": 1}


def migrated(attrs: Attrs, arrays: Attrs, version: int) -> tuple[Attrs, Attrs]:
    """Bring a model's attributes and arrays from this format version to the current one.

    Format 1 named no classifier, and had no versions for readers and transforms. It had neither a
    calibration nor a record of its training, and format 2 may lack them.
    """
    attrs = {"calibration": None, "training": {}} | attrs
    if version > 1:
        return attrs, arrays
    attrs = attrs | {
        "reader": _first_version(attrs["reader"]),
        "channels": [c | {"transform": _first_version(c["transform"])} for c in attrs["channels"]],
        "classifier": _first_version(attrs["config"]["classifier"]),
        "parameters": {"supports": attrs["supports"]},
        "training": {"versions": {"softbow": "0.1.0"}},
    }
    names = {name: f"classifier-{name}" for name in arrays if name.startswith("support")}
    names["linear-plane"] = "classifier-coefficients"
    return attrs, {names.get(name, name): array for name, array in arrays.items()}


def digest_suffix(file_format: str, raster: Any, image: Any, is_masked: bool) -> bytes:
    """Return what to add to an image's digest if an earlier release may have read other pixels.

    Whatever that release computed from the image is then not reused.
    """
    has_alpha, suffix = raster.alpha != "none", b""
    if image.remarks or has_alpha or file_format == "Tiff":
        suffix += b"2"  # It may differ from 0.1.0.
    is_jpeg2000_alpha = file_format == "Jpeg2K" and image.file_bands in (2, 4)
    is_deep_alpha = file_format == "Tiff" and has_alpha and raster.pixels.dtype == "uint16"
    if is_masked or is_jpeg2000_alpha or is_deep_alpha:
        suffix += b"3"  # It may differ from 0.2.0.
    return suffix


def block_entry(entry: Any, without_min_side: Any, items: Iterable[Any], min_side: int) -> Any:
    """Choose the entry of a block of images' descriptors, given what earlier releases stored.

    0.1.0 had no `min_side`, and its block serves if no image is to be enlarged. A block with a file
    that its release may have misread gets another key, and so is extracted again.
    """
    for stored in dict.fromkeys([entry, without_min_side]):
        with suppress(OSError, ValueError, KeyError, TypeError):
            with open(os.path.join(stored, "zarr.json"), "rb") as file:
                header = json.load(file)["attributes"]
            if any(_may_be_misread(item, header["softbow"]) for item in items):
                return entry._replace(key=entry.key[::-1])
            sizes = filter(None, header["attrs"]["extents"])
            if stored == entry or all(min(size) >= min_side for size in sizes):
                return stored
    return entry


def least_chunks(header: Attrs, name: str, chunks: int) -> int:
    """Count the chunks that an array of an export with this header must have.

    0.1.0 left out the signatures of skipped items, and 0.2.0 all chunks that hold only zeros.
    """
    if header.get("whole") or (name == "signatures" and "model" in header):
        return chunks
    return {"signatures": 0, "labels": 0, "gains": 1, "mean": 1}.get(name, chunks)


def is_first_predictions_header(columns: list[str]) -> bool:
    """Tell whether these are the columns that `predict` wrote in 0.1.0."""
    by_class = all(name.startswith("score.") for name in columns[3:])
    return columns[:3] == ["path", "label", "score"] and by_class


def _may_be_misread(item: Any, release: str) -> bool:
    """0.1.0 read only JPEGs and opaque 8-bit PNGs as now, and 0.2.0 missed masks and alpha."""
    if release not in ("0.1.0", "0.2.0") or not os.path.isfile(item.path):
        return False
    if release == "0.2.0":
        if (ending := os.path.splitext(item.path)[1].lower()) not in (".tif", ".tiff", ".svs"):
            return ending == ".jp2"
        import tifffile

        with tifffile.TiffFile(item.path) as tiff:
            has_mask = tiff.pages.is_multipage or os.path.exists(f"{item.path}.msk")
            has_alpha = any(tiff.pages.first.extrasamples) or "ColorMap" in tiff.pages.first.tags
        return has_mask or has_alpha or item.box is not None
    with open(item.path, "rb") as file:
        start = file.read(1 << 16)
    if start.startswith(b"\x89PNG") and b"IDAT" in start[26:]:
        return start[24] > 8 or start[25] not in (0, 2, 3) or b"tRNS" in start.partition(b"IDAT")[0]
    return not start.startswith(b"\xff\xd8\xff")


def _first_version(settings: Attrs) -> Attrs:
    return {"version": 1, "settings": settings}
