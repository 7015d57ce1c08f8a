"""A model on disk: one Zarr group, `model.zarr`, in the folder that also has its report."""

import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from softbow.core.atomic import UNFINISHED, atomic_write, refuse_url
from softbow.core.errors import InputError
from softbow.core.text import suggestion
from softbow.datasets.files import check_exists
from softbow.model.format import Packed, check_format, pack, unpack
from softbow.model.pipeline import FittedPipeline, Vocabulary
from softbow.storage import groups

GROUP = "model.zarr"
ALTERNATE = ".b"
"""Ends the arrays' names on alternate saves, so that new arrays can lie beside the old ones."""
ARRAY_NAME = re.compile(
    r"(classifier|linear|training|novelty|(codebook|projection|support)\d+|\.unfinished)-.+"
)


def check_model_out(folder: Path) -> None:
    """Refuse a folder in which a model would replace something other than an earlier model."""
    groups.check_replaceable(folder / GROUP, lambda _, name: ARRAY_NAME.fullmatch(name))


@contextmanager
def staged_model(folder: Path, fitted: FittedPipeline) -> Iterator[None]:
    """Write the model on entry, and put it in place of an earlier one if the block succeeds.

    No rename replaces a folder in one step. So the new arrays move in beside the earlier ones,
    under other names, and the one file that lists them is replaced last.
    """
    check_model_out(folder)
    group, (attrs, arrays, version) = folder / GROUP, pack(fitted)
    earlier = groups.read_header(group).get("arrays")
    if earlier and not any(name.endswith(ALTERNATE) for name in earlier):
        arrays = {name + ALTERNATE: array for name, array in arrays.items()}
    with atomic_write(group if earlier is None else group / "zarr.json") as path:
        if earlier is None:
            groups.write_group(path, arrays, attrs, version)
            yield
            return
        with tempfile.TemporaryDirectory(prefix=UNFINISHED, dir=group) as new:
            groups.write_group(Path(new), arrays, attrs, version)
            yield
            for name in arrays:
                shutil.rmtree(group / name, ignore_errors=True)  # Left by a run that was killed.
                Path(new, name).rename(group / name)
            Path(new, "zarr.json").rename(path)
    for member in group.iterdir():
        if member.name not in arrays and ARRAY_NAME.fullmatch(member.name):
            shutil.rmtree(member) if member.is_dir() else member.unlink()


def read_model(folder: Path, network: Path | None = None) -> FittedPipeline:
    """Read the model in a folder that `softbow train` wrote, whose `network` may have moved."""
    return unpack(
        read_packed(folder), str(folder), str(network.expanduser().absolute()) if network else None
    )


def read_packed(folder: Path) -> Packed:
    refuse_url("MODEL", folder, "Copy its folder to this machine.")
    check_exists(str(folder))
    if not (group := folder / GROUP).is_dir():
        raise InputError(
            f"{folder} is not a model: it has no {GROUP}. "
            "Give the folder that `softbow train` wrote."
        )
    check_format(version := groups.read_header(group).get("format_version", 1), str(folder))
    try:
        arrays = {k.removesuffix(ALTERNATE): v for k, v in groups.read_arrays(group).items()}
        return Packed(groups.read_content(group)[0], arrays, version)
    except groups.Damaged as error:
        raise InputError(f"{error} Copy the model again, or train it again.") from error


def model_checksum(folder: Path) -> str:
    """Return a text that changes when the model is replaced by another."""
    return str(groups.read_header(folder / GROUP).get("checksum"))


def read_vocabulary(folder: Path, channel: str | None) -> Vocabulary:
    """Read the vocabulary of a model's named channel, or of its only one."""
    channels = {c.name: c.vocabulary for c in read_model(folder).channels if c.vocabulary.state}
    if not channels:
        raise InputError(f"codebook.path: the model in {folder} has no codebook. Give another.")
    if channel is None and len(channels) > 1:
        raise InputError(
            f"codebook.channel: {folder} has several channels. Choose from: {', '.join(channels)}."
        )
    if channel is not None and channel not in channels:
        fix = suggestion(channel, channels) if len(channels) > 1 else "Leave the key out."
        raise InputError(f'codebook.channel: {folder} has no channel "{channel}". {fix}')
    return channels[next(iter(channels)) if channel is None else channel]
