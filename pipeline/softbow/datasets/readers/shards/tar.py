"""Tar archives. A member's start and size are those of its content, which is read as it lies."""

import posixpath
import tarfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import BinaryIO

from softbow.core.errors import InputError
from softbow.core.items import Member, Shard
from softbow.datasets.files import COMPRESSORS, refuse_compressed
from softbow.datasets.readers.shards.access import open_shard, read_span
from softbow.datasets.readers.shards.archives import LONGEST_TEXT, IndexBuilder, normalized
from softbow.datasets.readers.shards.index import Index

BLOCK, RECORD, END = tarfile.BLOCKSIZE, tarfile.RECORDSIZE, 2 * tarfile.BLOCKSIZE
"""An archive ends with two blocks of zeros, and is then filled up to a whole record."""
CUT_SHORT = "it is cut short"


def index(shard: Shard) -> Index:
    """Go through the headers, and past any that are damaged."""
    builder, end, lost = IndexBuilder(), 0, 0
    with open_shard(shard, in_order=True) as file:
        start = file.read(BLOCK)
        for program, (_, magic) in COMPRESSORS.items():
            if start.startswith(magic) and b"ustar" not in start:
                refuse_compressed(shard.path, program)
        for header, is_after_global in _headers(file):
            # Archives that were joined end to end have an ending between them.
            is_joint = header.offset % RECORD == 0 and header.offset - end < RECORD + END
            lost += 0 if is_joint or is_after_global else header.offset - end
            end = header.offset_data + -(-header.size // BLOCK) * BLOCK * header.isreg()
            if header.issparse():  # Its stored size is not given.
                end = header.offset_data + -(-sum(n for _, n in header.sparse) // BLOCK) * BLOCK  # type: ignore[misc, union-attr]
            if not header.isdir():
                span = _content_of(header, builder, shard.size)
                builder.add(header.name, *span, partial(_text, file, *span))
        file.seek(min(end, shard.size))
        # Some programs write larger records, whose size is a power of two.
        rest = file.read(min(END + max(RECORD, shard.size & -shard.size), 2**21))
        is_at_end = not file.read(1)
    result = builder.finish()
    if len(rest) < END or (is_at_end and len(rest) < 3 * BLOCK and any(rest)):
        result.damage = CUT_SHORT
    elif lost := lost + (shard.size - end if any(rest) or not is_at_end else 0):
        result.damage, result.lost_bytes = "it is damaged" if end else "it is no tar file", lost
    return result


def read(members: Sequence[Member], max_pixels: int) -> list[bytes]:
    first, last = members[0].start, members[-1]
    content = read_span(last.shard, first, last.start + last.size)
    return [bytes(content[member.start - first :][: member.size]) for member in members]


def _headers(file: BinaryIO) -> Iterator[tuple[tarfile.TarInfo, bool]]:
    """Yield each header, and whether a global one precedes it, until the file ends."""
    file.seek(0)
    with suppress(tarfile.TarError), tarfile.TarFile(fileobj=file, ignore_zeros=True) as archive:
        known: dict[str, str] = {}
        while header := archive.next():
            archive.members.clear()  # type: ignore[attr-defined]  # It would keep them all.
            yield header, archive.pax_headers != known
            known = dict(archive.pax_headers or {})


def _content_of(
    header: tarfile.TarInfo, builder: IndexBuilder, end: int
) -> tuple[int, int, str | None]:
    """Give the start and the size of a member's content, or else why it has none."""
    if header.islnk() or header.issym():
        folder = posixpath.dirname(header.name) if header.issym() else ""
        if target := builder.members.get(normalized(posixpath.join(folder, header.linkname))):
            return target[1:]
        return header.offset, 0, "a link to no earlier member. Pack the files with tar -h"
    if not header.isreg() or header.issparse():
        return header.offset, 0, "not a plain file. Pack the files without --sparse"
    if header.offset_data + header.size > end:
        return header.offset, 0, "truncated: its archive ends before it does"
    return header.offset_data, header.size, None


def _text(file: BinaryIO, start: int, size: int, fault: str | None) -> bytes:
    if fault or size > LONGEST_TEXT:
        raise InputError(fault)
    file.seek(start)
    return file.read(size)
