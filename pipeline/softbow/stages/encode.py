"""The encode stage: one task turns a block's descriptors into the signatures of several arms."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from softbow.core.arrays import FloatArray, IntArray
from softbow.model.encoder import Encoder
from softbow.runtime.session import Session
from softbow.runtime.tasks import Task
from softbow.stages.extract import Block, Extraction
from softbow.stages.learn import Learned, load
from softbow.storage.about import brief
from softbow.storage.descriptor_blocks import read_block
from softbow.storage.signature_blocks import SignatureWriter, read_rows
from softbow.storage.store import Entry, digest

PIECE_BYTES = 64 * 2**20
PASS_BYTES = 512 * 2**20
"""The most that the open pieces of one task may hold, were they dense."""


class Piece(NamedTuple):
    """A block, or as much of one as makes a modest entry."""

    entry: Entry
    indices: range


class Rows(NamedTuple):
    """Some items' signatures in one channel, as a task finds them."""

    pieces: list[tuple[Entry, IntArray]]
    parts: int
    width: int

    def length(self) -> int:
        return sum(len(rows) for _, rows in self.pieces)

    def entries(self) -> list[Entry]:
        return [entry for entry, _ in self.pieces]

    def key(self) -> str:
        return digest([(entry.key, rows) for entry, rows in self.pieces])

    def read(self, part: int, out: FloatArray | None = None) -> FloatArray:
        out = np.empty((self.length(), self.width), np.float32) if out is None else out
        first = 0
        for entry, rows in self.pieces:
            read_rows(entry, part, rows, out[first : first + len(rows)])
            first += len(rows)
        return out


def read_whole(channels: Sequence[Rows]) -> FloatArray:
    """The parts of each channel, end to end."""
    out = np.empty((channels[0].length(), sum(c.parts * c.width for c in channels)), np.float32)
    first = 0
    for rows in channels:
        for part in range(rows.parts):
            rows.read(part, out[:, first : first + rows.width])
            first += rows.width
    return out


@dataclass(eq=False)
class Signatures:
    """Those of every item of a corpus under one vocabulary and encoder."""

    session: Session
    extraction: Extraction
    learned: Learned
    encoder: Encoder
    parts: int
    width: int

    @property
    def item_bytes(self) -> int:
        return 4 * self.parts * self.width

    @cached_property
    def pieces(self) -> list[Piece]:
        extraction, encoder = self.extraction, self.encoder
        method = digest(extraction.key, *self.learned[1:], encoder.coding, encoder.pooling)
        return [
            Piece(self.session.store.entry("encode", method, extraction.digests[a:b]), range(a, b))
            for block in extraction.blocks
            for a, b in piece_bounds(block.indices, self.item_bytes)
        ]

    @cached_property
    def key(self) -> str:
        return digest([piece.entry.key for piece in self.pieces])

    @cached_property
    def starts(self) -> IntArray:
        return np.array([piece.indices.start for piece in self.pieces])

    def tally(self) -> None:
        """Count the stored pieces as reused, even if a stored result spared the reading of them."""
        for piece in self.pieces:
            self.session.found(piece.entry)

    def by_piece(self, indices: IntArray) -> Iterator[tuple[Piece, IntArray]]:
        """Deal sorted item indices to the pieces that hold them."""
        owners = np.searchsorted(self.starts, indices, side="right") - 1
        numbers, firsts = np.unique(owners, return_index=True)
        for number, held in zip(numbers.tolist(), np.split(indices, firsts)[1:], strict=True):
            yield self.pieces[number], held

    def rows(self, indices: IntArray) -> Rows:
        pieces = [
            (piece.entry, held - piece.indices.start) for piece, held in self.by_piece(indices)
        ]
        return Rows(pieces, self.parts, self.width)


def piece_bounds(block: range, item_bytes: int) -> list[tuple[int, int]]:
    count = min(-(-len(block) * item_bytes // PIECE_BYTES), len(block))
    edges = [block.start + len(block) * number // count for number in range(count + 1)]
    return list(pairwise(edges))


def plan_encoding(session: Session, needs: Iterable[tuple[Signatures, IntArray]]) -> None:
    """Plan the missing pieces of these items. Arms that share a vocabulary share a task."""
    passes: dict[tuple[Extraction, Learned, Block], dict[Signatures, dict[Piece, None]]]
    passes = defaultdict(lambda: defaultdict(dict))
    for signatures, indices in needs:
        extraction = signatures.extraction
        for piece, _ in signatures.by_piece(indices):
            if piece.entry not in session.failures and session.missing(piece.entry):
                block = extraction.blocks[extraction.block_of[piece.indices.start]]
                passes[extraction, signatures.learned, block][signatures][piece] = None
    for (extraction, learned, block), wanted in passes.items():
        for group in _groups(wanted, len(block.indices), shared=session.share_passes):
            outputs = [(signatures.encoder, list(wanted[signatures])) for signatures in group]
            source = (extraction.entry(block), block.indices, extraction.about)
            task = Task("encode", encode_block, *source, learned, outputs)
            session.plan(task, *(piece.entry for _, pieces in outputs for piece in pieces))


def _groups(wanted: Iterable[Signatures], items: int, *, shared: bool) -> list[list[Signatures]]:
    groups: list[list[Signatures]] = []
    room = 0
    # Equal codings go side by side, where they share their codes.
    for signatures in sorted(wanted, key=lambda one: repr(one.encoder.coding)):
        size = min(items * signatures.item_bytes, PIECE_BYTES)
        if size > room or not shared:
            groups.append([])
            room = PASS_BYTES
        groups[-1].append(signatures)
        room -= size
    return groups


def encode_block(
    block: Entry,
    indices: range,
    about: str,
    learned: Learned,
    outputs: list[tuple[Encoder, list[Piece]]],
) -> None:
    """A skipped item keeps its row, which is all zeros."""
    vocabulary = load(learned)
    words = vocabulary.state["words"].shape
    writers: dict[Piece, SignatureWriter] = {}
    for index, found in zip(indices, read_block(block), strict=True):
        due = [(e, piece) for e, pieces in outputs for piece in pieces if index in piece.indices]
        encoders = [encoder for encoder, _ in due]
        if found is None or not due:
            signatures = [np.zeros(encoder.shape(*words), np.float32) for encoder in encoders]
        else:
            signatures = vocabulary.signatures(found, encoders)
        for (encoder, piece), signature in zip(due, signatures, strict=True):
            writers.setdefault(piece, SignatureWriter(len(signature))).add(signature)
            if index == piece.indices[-1]:
                method = f"{words[0]} words, {brief(encoder.coding)}, {brief(encoder.pooling)}"
                writers.pop(piece).write(piece.entry, f"{about}, {method}")
