"""The Zarr group that `softbow encode` writes: `signatures`, `paths` and `labels`."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import zarr
from zarr.codecs import ZstdCodec

from softbow.core.arrays import FloatArray
from softbow.core.version import __version__
from softbow.storage.groups import check_replaceable

EXPORT_FORMAT = 1
MEMBERS = ("signatures", "paths", "labels")
TEXTS_PER_CHUNK = 1 << 16


def check_export_out(path: Path) -> None:
    """Refuse a path at which an export would replace something other than an earlier export."""
    check_replaceable(path, lambda header, name: name in MEMBERS and "content" in header)


def create_export(
    path: Path, paths: Sequence[str], labels: Sequence[str], dimensions: int, chunk_rows: int
) -> None:
    """Write all but the signatures, whose rows read as NaN until they are written."""
    header = {"format_version": EXPORT_FORMAT, "softbow": __version__, "content": "signatures"}
    group = zarr.create_group(zarr.storage.LocalStore(path), zarr_format=3, attributes=header)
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
            compressors=ZstdCodec(checksum=True),
            dimension_names=("item",),
        )[:] = np.array(escaped, object)


def write_chunk(path: Path, first: int, signatures: FloatArray) -> None:
    """Write the rows of one whole chunk, which no other task writes."""
    array = zarr.open_array(zarr.storage.LocalStore(path / "signatures"), mode="r+")
    array[first : first + len(signatures)] = signatures
