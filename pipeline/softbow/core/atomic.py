"""Zarr groups outside the store, which appear whole and replace only softbow's own."""

import json
import os
import shutil
import tempfile
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from softbow.core.errors import InputError, RunError, refuse_url

IGNORED = {"zarr.json", ".DS_Store"}


def check_writable(path: Path) -> None:
    """Refuse a path at which nothing can be created. Nothing is."""
    refuse_url("--out", path)
    nearest = next(folder for folder in path.resolve().parents if folder.exists())
    try:
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise InputError(
            f"--out: cannot write in {nearest}: {error.strerror}. Choose another --out."
        ) from error


def check_replaceable(path: Path, members: Callable[[dict[str, Any]], Collection[str]]) -> None:
    """Refuse a place that cannot be written, or that holds more than a group which we wrote.

    `members` names the arrays that belong in the group, given its attributes. It may raise
    KeyError for a group of another kind.
    """
    check_writable(path)
    if not path.exists() or (path.is_dir() and not any(path.iterdir())):
        return
    try:
        ours = members(json.loads((path / "zarr.json").read_bytes())["attributes"])
        foreign = [entry for entry in path.iterdir() if entry.name not in {*ours, *IGNORED}]
    except (OSError, ValueError, KeyError, TypeError):
        foreign = [path]
    if foreign:
        raise InputError(
            f"--out: softbow does not know {min(foreign)} as its own, and would replace it. "
            "Move it, or choose another --out."
        )


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Give a new folder beside `path`, which takes its place if the block succeeds."""
    path = path.resolve()
    new, old = (path.with_name(f".softbow-{os.urandom(8).hex()}.tmp") for _ in range(2))
    try:
        new.mkdir(parents=True)
        yield new
        try:
            if path.exists():
                path.rename(old)
            new.rename(path)
        finally:
            if old.exists() and not path.exists():
                old.rename(path)
            shutil.rmtree(old, ignore_errors=True)
    except OSError as error:
        raise RunError(
            f"Cannot write {path}: {error.strerror or error}. Fix that or choose another --out."
        ) from error
    finally:
        shutil.rmtree(new, ignore_errors=True)
