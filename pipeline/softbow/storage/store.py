"""The store: a folder of small Zarr groups, each written once under the hash of its inputs."""

import json
import os
import shutil
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from softbow.core.arrays import Array
from softbow.core.atomic import atomic_write, refuse_url, temporary_name, unwritable
from softbow.core.errors import InputError
from softbow.core.version import __version__
from softbow.storage.groups import Attrs, read_arrays, read_content, write_group
from softbow.storage.keys import digest

STORE_FORMAT = 1
MARKER = "softbow-store.json"
STAGES = ("extract", "learn", "smooth", "encode", "kernel", "classify", "explain")


class Entry(NamedTuple):
    """The place of one task's result. It is all that a task needs to read or write it."""

    root: Path
    stage: str
    key: str

    def __fspath__(self) -> str:
        return os.path.join(self.root, self.stage, self.key)

    def exists(self) -> bool:
        return os.path.isdir(self)

    def attrs(self) -> Attrs:
        return read_content(self)[0]

    def arrays(self, *names: str) -> dict[str, Array]:
        """Read the named arrays, or else all."""
        return read_arrays(self, names)

    def summary(self) -> "Stored":
        """Read all but the arrays."""
        attrs, checksums = read_content(self)
        return Stored(self, attrs, digest(checksums))

    def write(self, arrays: Mapping[str, Array], /, **attrs: Any) -> None:
        """Publish the entry by one rename, unless another task was first."""
        with atomic_write(Path(self), store=self.root) as path:
            write_group(path, arrays, attrs, STORE_FORMAT)

    def discard(self) -> None:
        """Remove the entry, if it is there, so that no reader sees half of it."""
        try:
            shutil.rmtree(Path(self).rename(temporary_name(Path(self))), ignore_errors=True)
        except FileNotFoundError:
            pass
        except OSError as error:
            raise unwritable(error, self.root, store=True) from error


class Stored(NamedTuple):
    """What the driver knows of an entry that has been written."""

    entry: Entry
    attrs: Attrs
    content: str
    """A hash of its arrays, for the keys of what is computed from them."""


@dataclass(frozen=True)
class Store:
    """A folder with a subfolder of entries for each stage. It is created when first written."""

    root: Path

    def entry(self, stage: str, *inputs: Any) -> Entry:
        """Name the entry that is computed from these inputs. Nothing is read."""
        return Entry(self.root, stage, digest(STORE_FORMAT, *inputs))

    def keys(self, stage: str) -> set[str]:
        """List the keys of a stage's entries."""
        # Listing each folder also makes an NFS client forget the names that it found absent.
        with suppress(FileNotFoundError):
            if stage in os.listdir(self.root):
                return set(os.listdir(self.root / stage))
        return set()

    def free_bytes(self) -> int:
        """Return the room that is left on the store's disk."""
        nearest = next(folder for folder in (self.root, *self.root.parents) if folder.exists())
        return shutil.disk_usage(nearest).free

    def prepare(self) -> None:
        """Create the store if need be, and show that it can be written."""
        with atomic_write(self.root / MARKER, store=self.root) as path:
            path.write_text(json.dumps({"format_version": STORE_FORMAT}) + "\n")


def open_store(given: str | os.PathLike[str] | None) -> Store:
    """Return the given store, or else the default one. Refuse a store of a newer format."""
    refuse_url("--store", path := given or os.environ.get("SOFTBOW_STORE") or "softbow-store")
    root = Path(os.path.expanduser(path)).absolute()
    if root.exists() and not root.is_dir():
        raise InputError(f"--store: {root} is not a folder. Choose another --store.")
    with suppress(OSError, json.JSONDecodeError, UnicodeError, KeyError, TypeError):
        if (version := json.loads((root / MARKER).read_bytes())["format_version"]) > STORE_FORMAT:
            raise InputError(
                f"{root} is a store of format {version}, and softbow {__version__} reads "
                f"up to format {STORE_FORMAT}. Upgrade softbow, or choose another --store."
            )
    return Store(root)
