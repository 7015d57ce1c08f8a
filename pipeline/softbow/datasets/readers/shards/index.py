"""What a shard holds, in the form in which the store keeps it."""

import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from softbow.core.items import Member, Shard

LONGEST_CELL = 1000
"""A longer text is no label and no group, and is cut to this many characters."""


@dataclass
class Index:
    """The members of one shard that may be items, in the order in which they lie."""

    members: list[tuple[str, int, int, Any]] = field(default_factory=list)
    """The name, start, size and details of each, as in `Member`."""
    columns: dict[str, list[str]] = field(default_factory=dict)
    """What is said of the members, such as their labels: under each heading, a text for each."""
    class_columns: list[str] = field(default_factory=list)
    """The headings of the columns that the file declares to hold classes."""
    samples: list[list[int]] = field(default_factory=list)
    """The places of the images of each WebDataset sample that has several."""
    without_image: list[str] = field(default_factory=list)
    """The keys of the WebDataset samples that have none."""
    others: dict[str, int] = field(default_factory=dict)
    """How many other members have each suffix."""
    notes: list[str] = field(default_factory=list)
    damage: str | None = None
    """Why some or all members could not be listed."""
    lost_bytes: int | None = None
    """How many bytes those took, if that is known."""

    def members_of(self, shard: Shard) -> list[Member]:
        return [
            Member(shard, name, start, size, tuple(more) if type(more) is list else more)
            for name, start, size, more in self.members
        ]


Indexer = Callable[[Sequence[Shard]], Iterable[tuple[Shard, Index]]]
"""Gives each shard's index, in order. The shard comes back too, with any `local_copy`."""


def cell_text(value: object) -> str:
    """Write a value as a table's cell would hold it. A missing one is empty."""
    if isinstance(value, list):
        return json.dumps([cell_text(one) for one in value], ensure_ascii=False)
    return "" if value is None or value != value else str(value).strip()[:LONGEST_CELL]
