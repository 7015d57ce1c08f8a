"""The store: a folder of small Zarr groups, each written once, whole, under the hash of its inputs.

Zarr does not notice a missing chunk or a flipped bit, so each array's checksum is kept in the
attributes, and the attributes have a checksum of their own.
"""

import errno
import json
import os
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from xxhash import xxh3_128

from softbow.core.arrays import Array
from softbow.core.errors import InputError, RunError, refuse_url
from softbow.core.version import __version__

FORMAT_VERSION = 1
MARKER = "softbow-store.json"
UNFINISHED = ".unfinished-"

Attrs = dict[str, Any]


class Damaged(RunError):
    """A group is missing, or is not as it was written."""

    def __init__(self, path: Path, reason: str) -> None:
        super().__init__(path, reason)
        self.path, self.reason = path, reason

    def __str__(self) -> str:
        return f"{self.path} is damaged: {self.reason}."


class Unwritable(RunError):
    """The store takes no more. No other arm would fare better."""


def digest(*parts: Any) -> str:
    """Hash arrays, config sections and JSON values."""
    return xxh3_128(json.dumps(parts, sort_keys=True, default=_plain).encode()).hexdigest()


def _plain(part: Any) -> Any:
    if isinstance(part, np.ndarray):
        content = xxh3_128(np.ascontiguousarray(part).data).hexdigest() if part.size else ""
        return [part.dtype.str, part.shape, content]
    if isinstance(part, np.generic):
        return part.item()
    return [part.settings(), getattr(part, "version", 1)]


def write_group(path: Path, arrays: Mapping[str, Array], attrs: Attrs) -> None:
    import zarr

    content = {"attrs": attrs, "arrays": {name: digest(array) for name, array in arrays.items()}}
    content = json.loads(json.dumps(content, default=_plain))
    header = {"format_version": FORMAT_VERSION, "softbow": __version__, "checksum": digest(content)}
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


def read_attrs(path: Path) -> Attrs:
    return dict(_content(path)["attrs"])


def read_arrays(path: Path, names: Iterable[str] | None = None) -> dict[str, Array]:
    checksums, arrays = _content(path)["arrays"], {}
    for name in checksums if names is None else names:
        with _blaming(path, f'"{name}" cannot be read'):
            arrays[name] = _read_chunk(path / name)
        if digest(arrays[name]) != checksums[name]:
            raise Damaged(path, f'"{name}" fails its checksum')
    return arrays


def _read_chunk(folder: Path) -> Array:
    """An array is one raw chunk, and Zarr takes milliseconds to open one."""
    layout = json.loads((folder / "zarr.json").read_bytes())
    shape, dtype = layout["shape"], np.dtype(layout["data_type"])
    if 0 in shape:
        return np.empty(shape, dtype)
    return np.fromfile(folder / ("c" + ".0" * len(shape)), dtype).reshape(shape)


def _content(path: Path) -> Attrs:
    # Plain JSON, so that planning a run does not wait for Zarr.
    with _blaming(path, "its attributes cannot be read"):
        stored = json.loads((path / "zarr.json").read_bytes())["attributes"]
        content = {"attrs": stored["attrs"], "arrays": stored["arrays"]}
        intact = digest(content) == stored["checksum"]
    if not intact:
        raise Damaged(path, "its attributes fail their checksum")
    return content


@contextmanager
def _blaming(path: Path, reason: str) -> Iterator[None]:
    try:
        yield
    except PermissionError as error:
        raise RunError(f"Cannot read {path}: {error.strerror}.") from error
    except MemoryError:
        raise
    except Exception as error:
        raise Damaged(path, reason) from error


class Entry(NamedTuple):
    """The place of one task's result. It is all that a task needs to read or write it."""

    root: Path
    stage: str
    key: str

    @property
    def path(self) -> Path:
        return self.root / self.stage / self.key

    def exists(self) -> bool:
        return os.path.isdir(f"{self.root}/{self.stage}/{self.key}")

    def attrs(self) -> Attrs:
        return read_attrs(self.path)

    def arrays(self, *names: str) -> dict[str, Array]:
        return read_arrays(self.path, names or None)

    def content(self) -> str:
        """A hash of the arrays, for the keys of what is computed from them."""
        return digest(_content(self.path)["arrays"])

    def write(self, arrays: Mapping[str, Array], /, **attrs: Any) -> None:
        """Publish by one rename, unless another task was first."""
        unfinished = self.path.with_name(UNFINISHED + os.urandom(8).hex())
        try:
            write_group(unfinished, arrays, attrs)
            unfinished.rename(self.path)
        except OSError as error:
            if error.errno not in (errno.ENOTEMPTY, errno.EEXIST):
                raise _unwritable(self.root, error) from error
        finally:
            shutil.rmtree(unfinished, ignore_errors=True)


@dataclass(frozen=True)
class Store:
    root: Path

    def entry(self, stage: str, *inputs: Any) -> Entry:
        return Entry(self.root, stage, digest(FORMAT_VERSION, *inputs))

    def check(self) -> None:
        """Refuse a path that cannot be a store, or a store of a newer format."""
        if self.root.exists() and not self.root.is_dir():
            raise InputError(f"--store: {self.root} is not a folder. Choose another --store.")
        with suppress(OSError, json.JSONDecodeError, UnicodeError, KeyError, TypeError):
            version = json.loads((self.root / MARKER).read_bytes())["format_version"]
            if version > FORMAT_VERSION:
                raise InputError(
                    f"{self.root} is a store of format {version}, and softbow {__version__} reads "
                    f"up to format {FORMAT_VERSION}. Upgrade softbow, or choose another --store."
                )

    def prepare(self) -> None:
        """Create the store if need be, and show that it can be written."""
        marker = self.root / (UNFINISHED + os.urandom(8).hex())
        try:
            self.root.mkdir(parents=True, exist_ok=True)
            marker.write_text(json.dumps({"format_version": FORMAT_VERSION}) + "\n")
            marker.replace(self.root / MARKER)
        except OSError as error:
            with suppress(OSError):
                marker.unlink()
            raise _unwritable(self.root, error) from error

    def discard(self, path: Path) -> None:
        """Remove an entry so that no reader sees half of it."""
        leaving = path.with_name(UNFINISHED + os.urandom(8).hex())
        try:
            path.rename(leaving)
        except FileNotFoundError:
            return
        except OSError as error:
            raise _unwritable(self.root, error) from error
        shutil.rmtree(leaving, ignore_errors=True)


def default_store(given: str | os.PathLike[str] | None) -> Store:
    path = given or os.environ.get("SOFTBOW_STORE") or "softbow-store"
    refuse_url("--store", path)
    store = Store(Path(path).expanduser().absolute())
    store.check()
    return store


def _unwritable(root: Path, error: OSError) -> Unwritable:
    return Unwritable(
        f"Cannot write to the store {root}: {error.strerror or error}. "
        "Fix that or choose another --store, and run again: finished work is kept."
    )
