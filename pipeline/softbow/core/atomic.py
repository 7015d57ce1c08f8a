"""Writing a file or a folder so that it appears whole or not at all."""

import errno
import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from softbow.core.errors import InputError, Unwritable, reason

UNFINISHED = ".unfinished-"


def temporary_name(path: Path) -> Path:
    """Return an unused, hidden name in the same folder as `path`."""
    return path.with_name(UNFINISHED + os.urandom(8).hex())


@contextmanager
def atomic_write(path: Path, *, store: Path | None = None) -> Iterator[Path]:
    """Yield a name at which to create a file or a folder, and then rename that to `path`.

    If the block fails, `path` stays as it was. An earlier folder is replaced, except in a `store`,
    where the first writer of an entry wins.
    """
    path = path if store else Path(os.path.realpath(path))
    new, old = temporary_name(path), temporary_name(path)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield new
        if not store and new.is_dir() and path.is_dir():
            path.rename(old)
        new.replace(path)
    except OSError as error:
        if not (store and error.errno in (errno.ENOTEMPTY, errno.EEXIST)):
            raise unwritable(error, store or path, store=bool(store)) from error
    finally:
        if os.path.lexists(old) and not os.path.lexists(path):
            old.rename(path)
        with suppress(OSError):
            new.unlink()
        for folder in (new, old):
            shutil.rmtree(folder, ignore_errors=True)


def unwritable(error: OSError, path: Path, *, store: bool) -> Unwritable:
    """Make the error for a store, or an output, that cannot be written."""
    what, flag = (f"to the store {path}", "--store") if store else (path, "--out")
    return Unwritable(
        f"Cannot write {what}: {reason(error)}. "
        f"Fix that or choose another {flag}, and run again: finished work is kept."
    )


def check_writable(folder: Path, flag: str = "--out") -> None:
    """Refuse an output folder in which nothing could be created. It need not exist yet."""
    refuse_url(flag, folder, "Give a path on a file system.")
    if str(folder) == "-":
        raise InputError(f"{flag}: this command writes a folder, so it cannot be -. Give a name.")
    nearest = next(path for path in (folder, *folder.absolute().parents) if os.path.lexists(path))
    if not os.path.isdir(nearest):
        raise InputError(f"{flag}: {nearest} is not a folder. Choose another {flag}.")
    try:
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise InputError(
            f"{flag}: cannot write in {nearest}: {reason(error)}. Choose another {flag}."
        ) from error


def refuse_url(flag: str, path: str | os.PathLike[str], advice: str) -> None:
    """Refuse a URL, even after `Path` has folded its two slashes into one."""
    if re.match(r"(?i)[a-z][a-z0-9+]+:(/|$)", os.fspath(path)):
        shown = re.sub(r"(?<=/)[^/]*@|\?.*", "", os.fspath(path))  # Without any credentials.
        raise InputError(f"{flag}: {shown} looks like a URL. {advice}")
