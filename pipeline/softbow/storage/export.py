"""The Zarr group that `softbow encode` writes: `signatures`, `paths`, `labels` and `stamps`."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, cast

import numpy as np

from softbow.core.arrays import FloatArray, IntArray
from softbow.core.errors import InputError
from softbow.core.version import __version__
from softbow.neighbors.similarity import Embedding
from softbow.releases import least_chunks
from softbow.storage.groups import check_replaceable, read_header

EXPORT_FORMAT = 2
"""Only compact signatures need it. Whole ones are still written in format 1."""
MEMBERS = ("signatures", "paths", "labels", "stamps", *Embedding._fields)
READ_BYTES = 32 * 2**20
TEXTS_PER_CHUNK = 1 << 16


def check_export_out(path: Path) -> None:
    """Refuse a path at which an export would replace something other than an earlier export."""
    check_replaceable(path, lambda header, name: name in MEMBERS and "content" in header)


def create_export(
    path: Path,
    paths: Sequence[str],
    labels: Sequence[str],
    stamps: IntArray,
    dimensions: int,
    chunk_rows: int,
    model: str,
    compact: Embedding | None = None,
) -> None:
    """Write all but the signatures, whose rows read as NaN until they are written.

    `stamps` are the items' `file_states`. `model` identifies the model, and `compact` is the
    embedding that signatures go through, if any.
    """
    import zarr
    from zarr.codecs import ZstdCodec

    header: dict[str, Any] = {
        "softbow": __version__,
        "content": "signatures",
        "model": model,
        "folder": os.getcwd(),
        "whole": True,
    }
    header |= {"format_version": EXPORT_FORMAT if compact else 1}
    group = zarr.create_group(zarr.storage.LocalStore(path), zarr_format=3, attributes=header)
    options: Any = {"compressors": ZstdCodec(level=1, checksum=True)}
    options["config"] = {"write_empty_chunks": True}
    for name, array in ({"stamps": stamps} | (compact._asdict() if compact else {})).items():
        group.create_array(name, data=array, **options)
    group.create_array(
        "signatures",
        shape=(len(paths), dimensions),
        chunks=(chunk_rows, dimensions),
        dtype="float32",
        fill_value=np.nan,
        compressors=ZstdCodec(level=1, checksum=True),
        chunk_key_encoding={"name": "default", "separator": "."},
        dimension_names=("item", "dimension"),
    )
    for name, texts in ("paths", paths), ("labels", labels):
        # A file name that is not valid UTF-8 is written as in the CSV files.
        escaped = [text.encode(errors="backslashreplace").decode() for text in texts]
        group.create_array(
            name,
            shape=(len(texts),),
            chunks=(min(len(texts), TEXTS_PER_CHUNK),),
            dtype=str,
            dimension_names=("item",),
            **options,
        )[:] = np.array(escaped, object)


def write_chunk(path: Path, first: int, signatures: FloatArray) -> None:
    """Write the rows of one whole chunk, which no other task writes."""
    import zarr

    with zarr.config.set({"array.write_empty_chunks": True}):
        array = zarr.open_array(zarr.storage.LocalStore(path / "signatures"), mode="r+")
    array[first : first + len(signatures)] = signatures


def is_export(path: Path) -> bool:
    return "softbow" in (header := read_header(path)) and header.get("content") == "signatures"


class Export:
    """An export that is open for reading."""

    def __init__(self, path: Path) -> None:
        import zarr

        self.path, self.header = path, read_header(path)
        if (version := self.header["format_version"]) > EXPORT_FORMAT:
            raise InputError(f"{path} is an export of format {version}. Upgrade softbow.")
        with self._reading():
            self._group = cast(Any, zarr.open_group(zarr.storage.LocalStore(path), mode="r"))
            self._signatures = self._group["signatures"]
            self._check_whole(["paths", "labels", *(Embedding._fields if version > 1 else ())])
            self._check_whole(["stamps"] if self.header.get("whole") else [])
            parts = (self._group[name][...] for name in Embedding._fields)
            self.compact = Embedding(*parts) if version > 1 else None
        self.count, self.dimensions = self._signatures.shape

    def check_signatures(self) -> None:
        """Refuse an export that lacks some."""
        with self._reading():
            self._check_whole(["signatures"])

    def chunks(self, most_rows: int = 1 << 14) -> Iterator[FloatArray]:
        """Read all signatures in order, some at a time."""
        length = self._signatures.chunks[0]
        length *= max(min(READ_BYTES // (4 * self.dimensions), most_rows) // length, 1)
        for first in range(0, self.count, length):
            with self._reading():
                chunk = self._signatures[first : first + length]
            yield chunk

    def paths(self, indices: IntArray) -> dict[int, str]:
        """Read the paths of some rows."""
        with self._reading():
            texts = self._group["paths"].oindex[(wanted := np.unique(indices))]
        return dict(zip(wanted.tolist(), texts.tolist(), strict=True))

    def stamps(self, indices: IntArray) -> dict[int, int]:
        """Read the `file_states` of some rows, if the export has them."""
        with self._reading():
            wanted = np.unique(indices) if self.header.get("whole") else np.empty(0, int)
            stamps = self._group["stamps"].oindex[wanted].tolist() if len(wanted) else []
        return dict(zip(wanted.tolist(), stamps, strict=True))

    def _check_whole(self, names: list[str]) -> None:
        """Refuse an export that lacks a chunk, which Zarr would read as its fill value."""
        for name in names:
            array = self._group[name]
            if array.nchunks_initialized < least_chunks(self.header, name, array.nchunks):
                raise InputError(
                    f'{self.path} is damaged: files of "{name}" are missing. Encode it again.'
                )

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except InputError:
            raise
        except (KeyError, RuntimeError, ValueError) as error:
            raise InputError(f"{self.path} is damaged ({error}). Encode it again.") from error
