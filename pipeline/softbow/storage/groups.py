"""Zarr groups with checksums: the form of a store's entries and of a model.

Zarr does not notice a missing chunk or a flipped bit, so each array's checksum is kept in the
attributes, and the attributes have a checksum of their own.
"""

import json
import os
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from softbow.core.arrays import Array
from softbow.core.atomic import check_writable
from softbow.core.errors import InputError, RunError, reason
from softbow.core.version import __version__
from softbow.storage.keys import as_json, digest

IGNORED = ("zarr.json", ".DS_Store")

Attrs = dict[str, Any]
Group = os.PathLike[str]
"""A store's entry, or the path of another group."""


class Damaged(RunError):
    """A group is missing, or is not as it was written."""

    def __init__(self, group: Any, cause: str) -> None:
        super().__init__(group, cause)
        self.group, self.cause = group, cause

    def __str__(self) -> str:
        return f"{os.fspath(self.group)} is damaged: {self.cause}."


def write_group(path: Path, arrays: Mapping[str, Array], attrs: Attrs, format_version: int) -> None:
    """Create a group in which each array is one uncompressed chunk."""
    import zarr

    content = {"attrs": attrs, "arrays": {name: digest(array) for name, array in arrays.items()}}
    content = json.loads(json.dumps(content, default=as_json))
    header = {"format_version": format_version, "softbow": __version__, "checksum": digest(content)}
    group = zarr.create_group(zarr.storage.LocalStore(path), attributes=header | content)
    for name, array in arrays.items():
        group.create_array(
            name,
            shape=array.shape,
            dtype=array.dtype,
            chunks=tuple(max(length, 1) for length in array.shape),
            compressors=None,
            chunk_key_encoding={"name": "default", "separator": "."},
            config={"write_empty_chunks": True},
        )[...] = array


def read_header(group: Group) -> Attrs:
    """Read a group's Zarr attributes as they are, unchecked. Give {} if that is not possible."""
    with suppress(OSError, ValueError, KeyError, TypeError):
        return dict(json.loads(Path(group, "zarr.json").read_bytes())["attributes"])
    return {}


def read_content(group: Group) -> tuple[Attrs, dict[str, str]]:
    """Read the `attrs` that a group was written with, and the checksum of each array."""
    # Plain JSON, so that planning a run does not wait for Zarr.
    with _as_damage(group, "its attributes cannot be read"):
        stored = json.loads(Path(group, "zarr.json").read_bytes())["attributes"]
        intact = digest({key: stored[key] for key in ("attrs", "arrays")}) == stored["checksum"]
    if not intact:
        raise Damaged(group, "its attributes fail their checksum")
    return stored["attrs"], stored["arrays"]


def read_arrays(group: Group, names: Iterable[str] = ()) -> dict[str, Array]:
    """Read the named arrays, or else all, and check them."""
    checksums, arrays = read_content(group)[1], {}
    for name in names or checksums:
        with _as_damage(group, f'"{name}" cannot be read'):
            arrays[name] = _read_chunk(Path(group, name))
        if digest(arrays[name]) != checksums[name]:
            raise Damaged(group, f'"{name}" fails its checksum')
    return arrays


def check_replaceable(path: Path, members: Callable[[Attrs], Collection[str]]) -> None:
    """Refuse an output that cannot be written, or that holds more than a group of softbow's.

    `members` names the arrays that belong in the group, given its header.
    """
    check_writable(path.parent)
    if not path.exists() or (path.is_dir() and not any(path.iterdir())):
        return
    ours = {*members(read_header(path))}
    found = path.iterdir() if ours else [path]
    if foreign := [file for file in found if not ours or file.name not in {*ours, *IGNORED}]:
        raise InputError(
            f"--out: softbow does not know {min(foreign)} as its own, and would replace it. "
            "Move it, or choose another --out."
        )


def _read_chunk(folder: Path) -> Array:
    """Read an array's one chunk directly, because Zarr takes milliseconds to open an array."""
    layout = json.loads((folder / "zarr.json").read_bytes())
    shape, dtype = layout["shape"], np.dtype(layout["data_type"])
    if 0 in shape:
        return np.empty(shape, dtype)
    return np.fromfile(folder / ("c" + ".0" * len(shape)), dtype).reshape(shape)


@contextmanager
def _as_damage(group: Group, cause: str) -> Iterator[None]:
    try:
        yield
    except PermissionError as error:
        raise RunError(f"Cannot read {os.fspath(group)}: {reason(error)}.") from error
    except MemoryError:
        raise
    except Exception as error:
        raise Damaged(group, cause) from error
