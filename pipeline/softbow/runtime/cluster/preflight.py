"""What a worker must have before it is given tasks: our version, the data and the store."""

import os
import socket
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypedDict

from softbow.core.errors import RunError
from softbow.core.version import __version__


class Needs(TypedDict):
    """Plain values, so that a worker of any version can read them."""

    version: str
    visible: list[str]
    store: str
    token: str


@contextmanager
def needs_of_run(visible: Sequence[Path], store: Path) -> Iterator[Needs]:
    """Leave a token in the store for as long as the run lasts.

    It tells the driver's store from a folder of the same name on a node's own disk.
    """
    store = Path(store).absolute()
    try:
        store.mkdir(parents=True, exist_ok=True)
        handle, token = tempfile.mkstemp(prefix=".driver-", dir=store)
    except OSError as error:
        raise RunError(
            f"{store}: cannot write to the store ({error.strerror}). Choose another with --store."
        ) from error
    os.close(handle)
    try:
        paths = [str(Path(path).absolute()) for path in visible]
        yield Needs(version=__version__, visible=paths, store=str(store), token=token)
    finally:
        with suppress(OSError):
            os.unlink(token)


def problem(needs: Needs) -> str | None:
    """Say what this process lacks, if anything. It runs on the worker."""
    worker, store = f"A worker on {socket.gethostname()}", needs["store"]
    share = "Put it on a file system that every node mounts at the same path."
    if needs["version"] != __version__:
        return (
            f"{worker} has softbow {__version__}, but the driver has {needs['version']}. "
            "Install the same version on every node."
        )
    for path in needs["visible"]:
        if not os.access(path, os.R_OK):
            return f"{worker} cannot read {path}. {share}"
    if not os.path.isdir(store):
        return f"{worker} does not see the store {store}. {share}"
    try:
        # Writing first also refreshes what an NFS client remembers of the folder.
        tempfile.TemporaryFile(dir=store).close()
    except OSError as error:
        return f"{worker} cannot write to the store {store} ({error.strerror}). {share}"
    if not os.path.exists(needs["token"]):
        return f"{worker} sees another folder than the driver's at {store}. {share}"
    return None
