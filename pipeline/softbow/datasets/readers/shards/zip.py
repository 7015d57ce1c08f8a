"""Zip archives. A member's start and size are those of its header and its packed content together.

`zipfile` reads the directory, once. It cannot read a member without doing so again, which takes
seconds for a million, so the members are inflated here.
"""

import struct
import zipfile
import zlib
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import BinaryIO

from softbow.core.errors import InputError
from softbow.core.items import Member, Shard
from softbow.datasets.readers.images import as_input_error
from softbow.datasets.readers.shards.access import open_shard, read_span
from softbow.datasets.readers.shards.archives import LONGEST_TEXT, IndexBuilder
from softbow.datasets.readers.shards.index import Index

ENCRYPTED, UTF8 = 0x1, 0x800
HEADER = struct.Struct("<4s22xHH")
"""A member's header: its signature, and the lengths of the name and the extras that follow."""
REPACK = "Pack the files again with zip -r or tar -cf"

Packing = tuple[bool, int, int, int]
"""Whether a member is deflated, its size before and after inflating, and its CRC."""


def index(shard: Shard) -> Index:
    builder = IndexBuilder()
    with open_shard(shard) as file:
        try:
            with as_input_error("it is cut short, or no zip file"):
                entries = sorted(zipfile.ZipFile(file).infolist(), key=lambda e: e.header_offset)
        except InputError as error:
            return Index(damage=str(error))
        ends = [*(entry.header_offset for entry in entries[1:]), shard.size]
        for entry, end in zip(entries, ends, strict=False):
            if entry.filename.endswith(("/", "\\")):
                continue
            if entry.volume:
                raise InputError(f"{shard.path} is split. Join it: zip -s 0 FILE --out whole.zip")
            if entry.flag_bits & ENCRYPTED:
                raise InputError(f"{shard.path} is encrypted. {REPACK}, with no password.")
            if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise InputError(f"{shard.path} uses a compression other than Deflate. {REPACK}.")
            start = max(entry.header_offset, 0)
            size = min(end - start, HEADER.size + 2**17 + entry.compress_size)
            packing = bool(entry.compress_type), entry.compress_size, entry.file_size, entry.CRC
            builder.add(
                _name(entry), start, size, packing, partial(_text, file, start, size, packing)
            )
    return builder.finish()


def read(members: Sequence[Member], max_pixels: int) -> list[bytes | InputError]:
    first, last = members[0].start, members[-1]
    content = read_span(last.shard, first, last.start + last.size)
    results: list[bytes | InputError] = []
    for member in members:
        try:
            results.append(_inflated(content[member.start - first :], member.details))
        except InputError as error:
            results.append(error)
    return results


def inflated_size(member: Member) -> int:
    return int(member.details[2])


def _name(entry: zipfile.ZipInfo) -> str:
    """Return a member's name. macOS writes UTF-8 without saying so."""
    with suppress(UnicodeError):
        return entry.filename if entry.flag_bits & UTF8 else entry.filename.encode("cp437").decode()
    return entry.filename


def _text(file: BinaryIO, start: int, size: int, packing: Packing) -> bytes:
    if max(packing[1:3]) > LONGEST_TEXT:
        raise InputError("too long")
    file.seek(start)
    return _inflated(memoryview(file.read(size)), packing)


def _inflated(record: memoryview, packing: Packing) -> bytes:
    """Unpack a member from its header on, to no more than the size that the directory gives."""
    is_deflated, packed_size, size, crc = packing
    with as_input_error("damaged in its archive"):
        signature, *lengths = HEADER.unpack_from(record)
        packed = record[HEADER.size + sum(lengths) :][:packed_size]
        content = zlib.decompressobj(-15).decompress(packed, size + 1) if is_deflated else packed
        if signature != b"PK\3\4" or len(content) != size or zlib.crc32(content) != crc:
            raise ValueError
        return bytes(content)
