"""The descriptors of a block of items, as one entry.

values (n, d) and frames (n, 3) hold all items end to end. Attributes give, for each item, its
count of descriptors, how many of them are not flat (`lively`), its extent and its content's digest.
Release 0.1.0 wrote no `remarks`.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from softbow.core.arrays import Array, IntArray
from softbow.core.items import DescriptorSet
from softbow.storage.groups import Attrs
from softbow.storage.store import Entry


def write_block(
    entry: Entry,
    sets: Sequence[DescriptorSet | None],
    *,
    positioned: bool,
    digests: Sequence[str | None],
    skipped: Mapping[int, str],
    about: str,
    remarks: Sequence[tuple[int, str]] = (),
    values: bool = True,
) -> None:
    """Store the descriptors of some items, or without `values` only the attributes.

    `sets` has None for each item that was skipped.
    """
    kept = [found for found in sets if found is not None]
    arrays = {"values": np.concatenate([found.values for found in kept])} if kept and values else {}
    if arrays and positioned:
        arrays["frames"] = np.concatenate([np.asarray(found.frames) for found in kept])
    entry.write(
        arrays,
        about=about,
        unit=kept[0].unit if kept else 1.0,
        counts=[found and len(found.values) for found in sets],
        lively=[len(nonflat_rows(found.values)) if found else 0 for found in sets],
        extents=[found and found.extent for found in sets],
        digests=digests,
        skipped=list(skipped.items()),
        remarks=remarks,
    )


def read_block(entry: Entry) -> list[DescriptorSet | None]:
    """Read each item's descriptors, or None if it was skipped."""
    attrs, arrays = entry.attrs(), entry.arrays()
    sets: list[DescriptorSet | None] = []
    first = 0
    for count, extent in zip(attrs["counts"], attrs["extents"], strict=True):
        if count is None:
            sets.append(None)
            continue
        rows, first = slice(first, first + count), first + count
        frames = arrays["frames"][rows] if "frames" in arrays else None
        sets.append(DescriptorSet(arrays["values"][rows], frames, tuple(extent), attrs["unit"]))
    return sets


def nonflat_rows(values: Array) -> IntArray:
    """List the descriptors that are not all zero."""
    if values.dtype == np.uint8 and values.shape[1] % 8 == 0 and values.size:
        # Eight bytes at a time, and most descriptors are settled by their first eight.
        words = np.ascontiguousarray(values).view(np.uint64)
        found = words[:, 0] != 0
        found[~found] = words[~found].any(axis=1)
        return np.flatnonzero(found)
    return np.flatnonzero(values.any(axis=1))


def block_attrs(digests: Sequence[str | None], nonflat_counts: list[int]) -> Attrs:
    """Make the attributes that the driver reads of a block in which no item is skipped."""
    return {"digests": digests, "lively": nonflat_counts, "skipped": []}
