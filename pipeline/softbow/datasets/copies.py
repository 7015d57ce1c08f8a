"""Sets of items that are identical or near copies, and keeping each set in one group."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeVar

from softbow.datasets.listing import Listing

Member = TypeVar("Member", bound=Hashable)


class Copies(NamedTuple):
    """Sorted sets of the indices of items that are copies of each other."""

    sets: list[list[int]]
    similarities: dict[int, float]
    """For each near copy, its highest correlation with another. Identical items have none."""

    @classmethod
    def of(
        cls, digests: Sequence[str | None], pairs: Iterable[tuple[int, int, float]] = ()
    ) -> "Copies":
        """Join the items of equal digests, and pairs of near copies with their similarity."""
        counts, alike = Counter(filter(None, digests)), defaultdict(list)
        if repeated := {text for text, count in counts.items() if count > 1}:
            for index in (index for index, text in enumerate(digests) if text in repeated):
                alike[digests[index]].append(index)
        links, similarities = list(alike.values()), dict[int, float]()
        identical = {index for same in links for index in same}
        for first, second, similarity in pairs:
            links.append([first, second])
            for index in {first, second} - identical:
                similarities[index] = max(similarity, similarities.get(index, 0))
        return cls(sorted(map(sorted, _connected(links))), similarities)


def grouped_with_copies(listing: Listing, sets: list[list[int]]) -> Listing:
    """Put each set of copies in one group, which takes in any groups that its items had."""
    items = list(listing.items)

    def unit(index: int) -> str:
        return items[index].group or f"copies of {items[index].loose_name}"

    joined = _connected([*map(unit, copies)] for copies in sets)
    group_of = {name: first for names in joined for first in [min(names)] for name in names}
    for index in {*listing.groups.nonzero()[0].tolist(), *(i for same in sets for i in same)}:
        items[index] = items[index]._replace(group=group_of.get(unit(index), unit(index)))
    return replace(listing, items=items)


def _connected(links: Iterable[Sequence[Member]]) -> list[list[Member]]:
    """Join the lists that have a member in common."""
    set_of: dict[Member, list[Member]] = {}
    for first, *others in links:
        set_of.setdefault(first, [first])
        for other in others:
            smaller, larger = sorted((set_of[first], set_of.setdefault(other, [other])), key=len)
            if smaller is not larger:
                larger += smaller
                set_of |= dict.fromkeys(smaller, larger)
    return list({id(members): members for members in set_of.values()}.values())
