"""A model on disk: one Zarr group, `model.zarr`, in the folder that also has its report."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from softbow.core.atomic import atomic_write
from softbow.core.errors import InputError
from softbow.core.text import suggestion
from softbow.model.format import Packed, check_format, pack, unpack
from softbow.model.pipeline import FittedPipeline, Vocabulary
from softbow.storage import groups

GROUP = "model.zarr"


def check_model_out(folder: Path) -> None:
    """Refuse a folder in which a model would replace something other than an earlier model."""
    groups.check_replaceable(folder / GROUP, lambda header: header.get("arrays", ()))


@contextmanager
def staged_model(folder: Path, fitted: FittedPipeline) -> Iterator[None]:
    """Write the model on entry, and put it in place of an earlier one if the block succeeds."""
    check_model_out(folder)
    attrs, arrays, version = pack(fitted)
    with atomic_write(folder / GROUP) as path:
        groups.write_group(path, arrays, attrs, version)
        yield


def read_model(folder: Path) -> FittedPipeline:
    """Read the model in a folder that `softbow train` wrote."""
    if not (group := folder / GROUP).is_dir():
        cause = f"is not a model: it has no {GROUP}" if folder.exists() else "does not exist"
        raise InputError(f"{folder} {cause}. Give the folder that `softbow train` wrote.")
    check_format(version := groups.read_header(group).get("format_version", 1), str(folder))
    try:
        packed = Packed(groups.read_content(group)[0], groups.read_arrays(group), version)
    except groups.Damaged as error:
        raise InputError(f"{error} Copy the model again, or train it again.") from error
    return unpack(packed, str(folder))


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
