"""Finding a pretrained network's files, and what they say, without importing torch."""

import json
import os
from contextlib import suppress
from functools import cache, partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

from xxhash import xxh3_128

from softbow.core.errors import InputError, RunError, reason
from softbow.core.text import last_line
from softbow.releases import CORRECTED, NETWORK_READINGS

INSTALL = 'pip install ".[deep]"'
PREPROCESSING = "preprocessor_config.json"
FILES = ["config.json", PREPROCESSING, "model*.safetensors", "model.safetensors.index.json"]
IMAGENET = {"image_mean": [0.485, 0.456, 0.406], "image_std": [0.229, 0.224, 0.225]}


class Weights(NamedTuple):
    """A network on disk."""

    folder: Path
    revision: str | None
    """The commit on the hub. None for a local folder."""
    digest: str
    """A hash of the weights, the architecture and the normalization of pixels."""
    config: dict[str, Any]
    normalization: dict[str, list[float]]
    size: int
    uncorrected: bool
    """Whether its family's corrections are left out. See `releases.NETWORK_READINGS`."""


def is_installed() -> bool:
    """Tell whether the extra that runs networks is there."""
    return all(find_spec(name) for name in ("torch", "transformers"))


def find_weights(model: str, revision: str | None, digest: str | None = None) -> Weights:
    """Look in a folder, or else in the hub's cache. Download only what the cache lacks.

    With a model's `digest`, the files are read in the way that gives it.
    """
    if not is_installed():
        raise InputError(f"{model} needs torch and transformers. In softbow's folder: {INSTALL}")
    if os.path.isabs(model) and not os.path.isdir(model):
        raise InputError(
            f"The network's folder {model} does not exist. Check descriptor.model, or for a "
            "trained model say where its network is now with --network."
        )
    folder = Path(model) if os.path.isdir(model) else _snapshot(model, revision)
    if not (files := sorted(folder.glob("model*.safetensors"))):
        raise InputError(f"descriptor.model: {model} has no model.safetensors. No other is read.")
    files += [folder / "config.json", *folder.glob(PREPROCESSING)]
    try:
        stamps = tuple((file, file.stat().st_size, file.stat().st_ctime_ns) for file in files)
        read = partial(_read, folder, None if os.path.isdir(model) else folder.name, stamps)
        readings = (read(**options) for options in ({}, *NETWORK_READINGS))
        return next((one for one in readings if digest in (None, one.digest)), read())
    except (OSError, ValueError, TypeError) as error:
        place = getattr(error, "filename", None) or f"the JSON in {folder}"
        raise InputError(f"descriptor.model: cannot read {place}: {reason(error)}.") from error


def _snapshot(model: str, revision: str | None) -> Path:
    from huggingface_hub import snapshot_download, try_to_load_from_cache

    with suppress(OSError, ValueError):
        cached = try_to_load_from_cache(model, "config.json", revision=revision)
        if isinstance(cached, str) and _is_whole(folder := Path(cached).parent):
            _fetch_preprocessing(model, folder.name)
            return folder
    try:
        return Path(snapshot_download(model, revision=revision, allow_patterns=FILES))
    except Exception as error:
        status = getattr(getattr(error, "response", None), "status_code", None)
        unknown = isinstance(error, ValueError) or status in (401, 403, 404)
        raise (InputError if unknown else RunError)(
            f"descriptor.model: {model} is no folder, and cannot be downloaded from Hugging Face "
            f"({last_line(reason(error).partition(chr(10))[0])}). Check the name, or give a folder."
        ) from error


@cache
def _fetch_preprocessing(model: str, commit: str) -> None:
    """Fetch the file that other programs leave out of the cache, unless the hub has none."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    if try_to_load_from_cache(model, PREPROCESSING, revision=commit) is None:
        with suppress(Exception):  # A run then says that ImageNet's colors are assumed.
            hf_hub_download(model, PREPROCESSING, revision=commit)


def _is_whole(folder: Path) -> bool:
    names = ["model.safetensors"]
    if (index := folder / "model.safetensors.index.json").exists():
        names = json.loads(index.read_bytes())["weight_map"].values()
    return all((folder / name).exists() for name in names)


@cache
def _read(
    folder: Path,
    revision: str | None,
    stamps: tuple[tuple[Path, int, int], ...],
    uncorrected: bool = False,
    assumes_colors: bool = False,
) -> Weights:
    config, given = dict(json.loads((folder / "config.json").read_bytes())), {}
    if (folder / PREPROCESSING).exists() and not assumes_colors:
        given = dict(json.loads((folder / PREPROCESSING).read_bytes()))
    normalization = {key: given.get(key) or default for key, default in IMAGENET.items()}
    if not given.get("do_normalize", True):
        normalization = {"image_mean": [0, 0, 0], "image_std": [1, 1, 1]}
    described = {
        k: v for k, v in config.items() if k not in ("_name_or_path", "transformers_version")
    }
    config = config.get("vision_config", config)
    corrected = ["corrected"] * (config.get("model_type") in CORRECTED and not uncorrected)
    hasher = xxh3_128(json.dumps([described, normalization, *corrected], sort_keys=True).encode())
    size = 0
    for file in (file for file, _, _ in stamps if file.suffix == ".safetensors"):
        with file.open("rb") as content:
            while chunk := content.read(1 << 24):
                hasher.update(chunk)
                size += len(chunk)
    return Weights(folder, revision, hasher.hexdigest(), config, normalization, size, uncorrected)
