"""Zarr groups with checksums: the form of a store's entries and of a model.

Zarr does not notice a missing chunk or a flipped bit, so each array's checksum is kept in the
attributes, and the attributes have a checksum of their own.
"""

import json
import math
import os
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from softbow.core.arrays import Array
from softbow.core.atomic import check_writable
from softbow.core.errors import InputError, RunError, reason
from softbow.core.version import __version__
from softbow.storage.keys import as_json, digest

PAUSES = (0.05, 0.25, 1.0, 0.0)
"""The seconds after each try at a read that fails for a cause that may pass."""
IGNORED = ("zarr.json", ".DS_Store")

Value = TypeVar("Value")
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
    """Create a Zarr 3 group in which each array is one uncompressed chunk.

    Its few files are written directly, because Zarr takes milliseconds to create an array.
    """
    _write_node(path, node_type="group", attributes=header_of(arrays, attrs, format_version))
    for name, array in arrays.items():
        chunk = [max(length, 1) for length in array.shape]
        _write_node(
            path / name,
            node_type="array",
            shape=array.shape,
            data_type=array.dtype.name,
            chunk_grid={"name": "regular", "configuration": {"chunk_shape": chunk}},
            chunk_key_encoding={"name": "default", "configuration": {"separator": "."}},
            fill_value={"b": False, "c": [0, 0]}.get(array.dtype.kind, 0),
            codecs=[{"name": "bytes", "configuration": {"endian": "little"}}],
        )
        if array.size:
            (path / name / ("c" + ".0" * array.ndim)).write_bytes(array.ravel().view(np.uint8).data)


def header_of(arrays: Mapping[str, Array], attrs: Attrs, format_version: int) -> Attrs:
    """Make a group's Zarr attributes: the versions, `attrs`, and the checksums."""
    content = {"attrs": attrs, "arrays": {name: digest(array) for name, array in arrays.items()}}
    content = json.loads(json.dumps(content, default=as_json))
    header = {"format_version": format_version, "softbow": __version__, "checksum": digest(content)}
    return header | content


def _write_node(folder: Path, **metadata: Any) -> None:
    folder.mkdir(exist_ok=True)
    (folder / "zarr.json").write_text(json.dumps({"zarr_format": 3, **metadata}))


def read_header(group: Group) -> Attrs:
    """Read a group's Zarr attributes as they are, unchecked. Give {} if it has none."""
    with suppress(Damaged):
        return _read(group, "zarr.json", _attributes)
    return {}


def read_content(group: Group) -> tuple[Attrs, dict[str, str]]:
    """Read the `attrs` that a group was written with, and the checksum of each array."""
    return checked_content(group, _read(group, "zarr.json", _attributes))


def read_arrays(group: Group, names: Iterable[str] = ()) -> dict[str, Array]:
    """Read the named arrays, or else all, and check them."""
    sums = read_content(group)[1]
    return {n: checked_array(group, n, _read(group, n, _chunk), sums) for n in names or sums}


def checked_content(group: Group, header: Attrs) -> tuple[Attrs, dict[str, str]]:
    """Return a header's `attrs` and its arrays' checksums, or raise Damaged."""
    if digest({key: header.get(key) for key in ("attrs", "arrays")}) != header.get("checksum"):
        raise Damaged(group, "its attributes fail their checksum")
    return header["attrs"], header["arrays"]


def checked_array(group: Group, name: str, array: Array, checksums: Mapping[str, str]) -> Array:
    """Return an array, or raise Damaged."""
    if digest(array) != checksums[name]:
        raise Damaged(group, f'"{name}" fails its checksum')
    return array


def check_replaceable(path: Path, is_ours: Callable[[Attrs, str], object]) -> None:
    """Refuse an output that cannot be written, or that holds more than a group of softbow's.

    `is_ours` tells from the group's header whether a member of this name belongs in it.
    """
    check_writable(path if str(path) == "-" else path.parent)
    if not path.exists():
        return
    header = read_header(path)
    for file in sorted(path.iterdir()) if path.is_dir() else [path]:
        if not ("softbow" in header and (file.name in IGNORED or is_ours(header, file.name))):
            raise InputError(
                f"--out: softbow does not know {file} as its own, and would replace it. "
                "Move it, or choose another --out."
            )


def _read(group: Group, name: str, parse: Callable[[Path], Value]) -> Value:
    """Read a member of a group. Only one that is absent or malformed counts as damage."""
    path = Path(group, name)
    for pause in PAUSES:
        try:
            return parse(path)
        except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
            if pause != PAUSES[0]:
                break
            # An NFS client remembers that a name was absent, until its folder is listed.
            for folder in reversed(path.parents[:3]):
                with suppress(OSError):
                    os.listdir(folder)
        except (OSError, MemoryError) as error:
            if pause == PAUSES[-1] or isinstance(error, PermissionError | MemoryError):
                raise RunError(f"Cannot read {path}: {reason(error)}.") from error
            time.sleep(pause)
        except (ArithmeticError, KeyError, TypeError, ValueError):
            break
    raise Damaged(group, f'"{name}" cannot be read')


def _attributes(file: Path) -> Attrs:
    # Plain JSON, so that planning a run does not wait for Zarr.
    return dict(json.loads(file.read_bytes())["attributes"])


def _chunk(folder: Path) -> Array:
    """Read an array's one chunk directly, because Zarr takes milliseconds to open an array."""
    layout = json.loads((folder / "zarr.json").read_bytes())
    shape, dtype = layout["shape"], np.dtype(layout["data_type"])
    if 0 in shape:
        return np.empty(shape, dtype)
    with (folder / ("c" + ".0" * len(shape))).open("rb") as file:
        if os.fstat(file.fileno()).st_size != math.prod(shape) * dtype.itemsize:
            raise ValueError("the chunk has another size than its array")
        file.readinto((array := np.empty(shape, dtype)).reshape(-1).view(np.uint8).data)
    return array
