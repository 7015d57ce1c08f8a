"""The store: small groups of arrays, each written once under the hash of its inputs.

In a folder each is a Zarr group, and in a bucket one object.
"""

import json
import os
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from softbow.core import buckets
from softbow.core.arrays import Array
from softbow.core.atomic import atomic_write, refuse_url, temporary_name, unwritable
from softbow.core.errors import InputError, RunError, Unwritable
from softbow.core.version import __version__
from softbow.storage import groups, objects
from softbow.storage.groups import Attrs
from softbow.storage.keys import digest

STORE_FORMAT = 1
MARKER = "softbow-store.json"
STAGES = ("extract", "learn", "smooth", "encode", "kernel", "classify", "explain")
UNLIMITED = 2**62

Value = TypeVar("Value")
Result = TypeVar("Result")


class Entry(NamedTuple):
    """The place of one task's result. It is all that a task needs to read or write it."""

    root: Path | str
    """A folder, or a URL."""
    stage: str
    key: str

    def __fspath__(self) -> str:
        return os.path.join(self.root, self.stage, self.key)

    @property
    def is_remote(self) -> bool:
        return buckets.is_url(self.root)

    def exists(self) -> bool:
        return bool(buckets.head(os.fspath(self))) if self.is_remote else os.path.isdir(self)

    def attrs(self) -> Attrs:
        return (objects if self.is_remote else groups).read_content(self)[0]

    def arrays(self, *names: str) -> dict[str, Array]:
        """Read the named arrays, or else all."""
        return (objects if self.is_remote else groups).read_arrays(self, names)

    def summary(self) -> "Stored":
        """Read all but the arrays."""
        attrs, checksums = (objects if self.is_remote else groups).read_content(self)
        return Stored(self, attrs, digest(checksums))

    def write(self, arrays: Mapping[str, Array], /, **attrs: Any) -> None:
        """Publish the entry by one rename or one request, unless another task was first."""
        if self.is_remote:
            with _writing_to_bucket():
                objects.write_object(self, arrays, attrs, STORE_FORMAT)
            return
        with atomic_write(Path(self), store=Path(self.root)) as path:
            groups.write_group(path, arrays, attrs, STORE_FORMAT)

    def discard(self) -> None:
        """Remove the entry, if it is there, so that no reader sees half of it."""
        discard([self])


class Stored(NamedTuple):
    """What the driver knows of an entry that has been written."""

    entry: Entry
    attrs: Attrs
    content: str
    """A hash of its arrays, for the keys of what is computed from them."""


@dataclass(frozen=True)
class Store:
    """A folder or a URL, with the entries of each stage below it. Writing creates it."""

    root: Path | str

    @property
    def is_remote(self) -> bool:
        return buckets.is_url(self.root)

    def entry(self, stage: str, *inputs: Any) -> Entry:
        """Name the entry that is computed from these inputs. Nothing is read."""
        return Entry(self.root, stage, digest(STORE_FORMAT, *inputs))

    def keys(self, stage: str) -> set[str]:
        """List the keys of a stage's entries."""
        if self.is_remote:
            return {
                os.path.basename(one.url) for one in buckets.list_objects(f"{self.root}/{stage}")
            }
        # Listing each folder also makes an NFS client forget the names that it found absent.
        with suppress(FileNotFoundError):
            if stage in os.listdir(self.root):
                return set(os.listdir(Path(self.root, stage)))
        return set()

    def free_bytes(self) -> int:
        """Return the room that is left on the store's disk."""
        if self.is_remote:
            return UNLIMITED
        folders = Path(self.root), *Path(self.root).parents
        return shutil.disk_usage(next(folder for folder in folders if folder.exists())).free

    def prepare(self) -> None:
        """Create the store if need be, and show that it can be written."""
        marker = json.dumps({"format_version": STORE_FORMAT}) + "\n"
        if self.is_remote:
            with _writing_to_bucket():
                buckets.put(f"{self.root}/{MARKER}", marker.encode(), replace=True)
            return
        with atomic_write(Path(self.root, MARKER), store=Path(self.root)) as path:
            path.write_text(marker)

    def marker(self) -> bytes | None:
        """Read the file that marks a store, if it is there."""
        with suppress(OSError):
            path = os.path.join(self.root, MARKER)
            return bytes(buckets.get(path)[0]) if self.is_remote else Path(path).read_bytes()
        return None


def open_store(given: str | os.PathLike[str] | None) -> Store:
    """Return the given store, or else the default one. Refuse a store of a newer format."""
    path = os.fspath(given or os.environ.get("SOFTBOW_STORE") or "softbow-store")
    if buckets.is_url(path):
        store = Store(url := buckets.absolute(path))
        is_file = isinstance(buckets.contact(url, "--store: "), buckets.Object)
    else:
        refuse_url("--store", path, "Give a folder, or a URL of s3://, gs:// or az:// as text.")
        store = Store(root := Path(os.path.expanduser(path)).absolute())
        is_file = root.exists() and not root.is_dir()
    if is_file:
        raise InputError(f"--store: {store.root} is not a folder. Choose another --store.")
    with suppress(json.JSONDecodeError, UnicodeError, KeyError, TypeError):
        if (version := json.loads(store.marker() or "")["format_version"]) > STORE_FORMAT:
            raise InputError(
                f"{store.root} is a store of format {version}, and softbow {__version__} reads "
                f"up to format {STORE_FORMAT}. Upgrade softbow, or choose another --store."
            )
    return store


def map_reads(
    root: Path | str, read: Callable[[Value], Result], values: Iterable[Value], ahead: int = 16
) -> Iterator[Result]:
    """Map a function that reads from the store at `root`. In a bucket, `ahead` calls overlap."""
    return buckets.map_ahead(read, values, ahead * buckets.is_url(root))


def discard(entries: Iterable[Entry]) -> None:
    """Remove those of one store's entries that are there, so that no reader sees half of one."""
    urls = []
    for entry in entries:
        try:
            if entry.is_remote:
                urls.append(os.fspath(entry))
                objects.forget(urls[-1])
            else:
                shutil.rmtree(Path(entry).rename(temporary_name(Path(entry))), ignore_errors=True)
        except FileNotFoundError:
            pass
        except OSError as error:
            raise unwritable(error, Path(entry.root), store=True) from error
    with _writing_to_bucket():
        buckets.delete(urls)


@contextmanager
def _writing_to_bucket() -> Iterator[None]:
    try:
        yield
    except RunError as error:
        raise Unwritable(f"Cannot write to the store: {error} Finished work is kept.") from None
