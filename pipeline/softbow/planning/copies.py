"""Finding the copies among each arm's items, once those have been read."""

from dataclasses import replace
from functools import cache

from softbow.core.errors import reason
from softbow.datasets.copies import Copies
from softbow.planning.binding import ExtractedArm
from softbow.planning.session import ResultsByKey, Session
from softbow.runtime.tasks import Task
from softbow.stages import copies


def with_copies(session: Session, arms: list[ExtractedArm]) -> list[ExtractedArm]:
    """Give each arm its `copies`. Arms that have read the same items share one search."""
    searching = [a for a in arms if a.descriptors and a.bound.arm.dataset.copies != "ignore"]
    first_of = {(arm.bound.listing, *arm.skipped): arm for arm in reversed(searching)}
    searches = {arm: _plan_search(session, arm) for arm in first_of.values()}
    # To count the thumbnails that are reused.
    session.missing(
        drawing for tasks in searches.values() for task in tasks[:1] for drawing in task.after
    )
    session.compute(task for tasks in searches.values() for task in tasks)

    @cache
    def copies_of(arm: ExtractedArm) -> Copies:
        stored = ResultsByKey(searches[arm], session.read)
        if error := next(iter(stored.errors.values()), None):
            name = arm.bound.listing.name
            session.note(f"Only identical duplicates are found in {name}: {reason(error)}")
        return Copies.of(arm.digests, (pair for one in stored for pair in one.attrs["pairs"]))

    sets = {arm: copies_of(first_of[arm.bound.listing, *arm.skipped]) for arm in searching}
    return [replace(arm, copies=sets[arm]) if arm in sets else arm for arm in arms]


def _plan_search(session: Session, arm: ExtractedArm) -> list[Task]:
    is_images = not arm.bound.listing.reader.arrays
    return copies.plan_copies(session.store, arm.descriptors[0]) if is_images else []
