"""The descriptors of a block of items, as one entry.

values (n, d) and frames (n, 3) hold all items end to end. Attributes give, for each item, its
count of descriptors, how many of them are not flat (`lively`), its extent and its content's digest.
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
    method: str | None = None,
) -> None:
    """Store the descriptors of some items, or without `values` only the attributes.

    `sets` has None for each item that was skipped. With a `method`, other blocks may take items
    from this one.
    """
    kept = [one for one in sets if one is not None]
    arrays = {"values": np.concatenate([one.values for one in kept])} if kept and values else {}
    if arrays and positioned:
        arrays["frames"] = np.concatenate([np.asarray(one.frames) for one in kept])
    entry.write(
        arrays,
        about=about,
        unit=kept[0].unit if kept else 1.0,
        counts=[one and len(one.values) for one in sets],
        lively=[len(nonflat_rows(one.values)) if one else 0 for one in sets],
        extents=[one and one.extent for one in sets],
        digests=digests,
        skipped=list(skipped.items()),
        remarks=remarks,
        **({"method": method} if method and arrays else {}),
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
        is_nonflat = words[:, 0] != 0
        is_nonflat[~is_nonflat] = words[~is_nonflat].any(axis=1)
        return np.flatnonzero(is_nonflat)
    return np.flatnonzero(values.any(axis=1))


def block_attrs(digests: Sequence[str | None], nonflat_counts: list[int]) -> Attrs:
    """Make the attributes that the driver reads of a block in which no item is skipped."""
    return {"digests": digests, "lively": nonflat_counts, "skipped": []}
