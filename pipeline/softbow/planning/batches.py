"""Running a sweep in parts: batches that fit `signature_disk`, and waves that fit the memory."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import NamedTuple, TypeVar

from softbow.planning.jobs import JobPlan
from softbow.storage.store import Entry

WAVE_BYTES = 384 * 2**20
"""The most that one worker holds of the codebooks or the fits that are learned side by side."""

Work = TypeVar("Work")


class Batch(NamedTuple):
    """Jobs to run together, and the signatures and tiles that may be deleted after them."""

    plans: list[JobPlan]
    deletable: set[Entry]


def plan_batches(plans: Sequence[JobPlan], disk: float) -> list[Batch]:
    """Cut jobs into batches whose signatures fit in `disk`. Those of one vocabulary stay close."""
    if sum(_sizes(plans).values()) <= disk:
        return [Batch(list(plans), set())]
    by_vocabulary = defaultdict(list)
    for plan in plans:
        by_vocabulary[plan.channels[0].encoding.vocabulary].append(plan)
    batches: list[Batch] = []
    held: dict[str, float] = {}
    for plan in chain(*by_vocabulary.values()):
        more = held | _sizes([plan])
        if not held or (more != held and sum(more.values()) > disk):
            batches.append(Batch([], set()))
            more = _sizes([plan])
        batches[-1].plans.append(plan)
        held = more
    needed = {task.entry for plan in plans for task in plan.results}
    for batch in reversed(batches):
        used = {task.entry for plan in batch.plans for task in plan.signatures + plan.tiles}
        batch.deletable.update(used - needed)
        needed |= used
    return batches


def waves(sizes: Mapping[Work, float], workers: int) -> Iterator[list[Work]]:
    """Cut work into groups that so many workers can hold, given the bytes of each piece."""
    wave, held = list[Work](), 0.0
    for work, size in sizes.items():
        if wave and held + size > WAVE_BYTES * workers:
            yield wave
            wave, held = [], 0.0
        wave.append(work)
        held += size
    yield wave


def _sizes(plans: Iterable[JobPlan]) -> dict[str, float]:
    """Map the key of each distinct encoding to the most bytes that it can take."""
    encodings = {c.encoding.key: c.encoding for plan in plans for c in plan.channels}
    return {key: sum(task.estimate.disk for task in e.tasks) for key, e in encodings.items()}
