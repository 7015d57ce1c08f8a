"""Running the explain stage, which adds near copies and pictures to an outcome."""

from collections.abc import Mapping

from softbow.core.errors import reason
from softbow.planning.binding import BoundArm
from softbow.planning.jobs import JobPlan, stored_pipeline
from softbow.planning.session import ResultsByKey, Session
from softbow.report.outcome import Outcome
from softbow.report.scores import rank
from softbow.stages import copies
from softbow.stages.explain import plan_explain


def run_explain(
    session: Session, outcome: Outcome, firsts: Mapping[str, tuple[BoundArm, JobPlan]]
) -> None:
    """Do so for each dataset of images. `firsts` has each arm's first job, unless that failed."""
    searches, pictures = [], []
    for ranking in rank(outcome):
        arm = ranking.best or ranking.arms[0]
        if arm.name not in firsts or firsts[arm.name][0].listing.reader.arrays:
            continue
        bound, plan = firsts[arm.name]
        encoding = plan.channels[0].encoding
        if len(bound.listing.items) > copies.MOST_ITEMS:
            session.note(f"Above {copies.MOST_ITEMS:,} items, only identical duplicates are found.")
        else:
            searches.append((ranking, copies.plan_copies(session.store, encoding.descriptors)))
        if ranking.best:
            # Signatures that were dropped to save disk are not computed again for a few pictures.
            pipeline = None if session.missing(plan.signatures) else stored_pipeline(bound, plan)
            planned = plan_explain(session.store, arm, encoding, pipeline, bound.arm.seed)
            pictures.append((arm, planned))
    wanted = [task for _, planned in pictures for task in planned.tasks]
    session.compute([*wanted, *(task for _, tasks in searches for task in tasks)])
    for ranking, tasks in searches:
        found = ResultsByKey(tasks, session.read)
        ranking.dataset.add_copies(pair for stored in found for pair in stored.attrs["pairs"])
        for error in list(found.errors.values())[:1]:
            session.note(f"Only identical duplicates are found in {ranking.name}: {reason(error)}")
    for arm, planned in pictures:
        if errors := [*ResultsByKey(planned.tasks, session.read).errors.values()]:
            session.note(f"The report has no pictures for {arm.name}: {reason(errors[0])}")
        else:
            outcome.evidence.append(planned.evidence(arm))
