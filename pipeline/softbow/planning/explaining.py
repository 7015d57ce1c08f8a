"""Running the explain stage, which adds near copies and pictures to an outcome."""

from functools import partial

from softbow.core.errors import reason
from softbow.planning.binding import BoundArm
from softbow.planning.fitting import Fit, Run
from softbow.planning.jobs import stored_pipeline
from softbow.planning.session import ResultsByKey, Session
from softbow.report.outcome import Outcome
from softbow.report.scores import rank
from softbow.stages import copies
from softbow.stages.classify import StoredPipeline
from softbow.stages.explain import plan_explain


def run_explain(session: Session, outcome: Outcome, run: Run) -> None:
    """Add near copies and pictures for each dataset of images."""
    fits = {arm.plan.bound.arm.name: (arm.plan.bound, arm.scored) for arm in run.arms}
    searches, pictures = [], []
    for ranking in rank(outcome):
        arm = ranking.best or ranking.arms[0]
        bound, plans = fits[arm.name]
        if isinstance(plans[0], Exception) or bound.listing.reader.arrays:
            continue
        encoding = plans[0].channels[0].encoding
        if len(bound.listing.items) > copies.MOST_ITEMS:
            session.note(f"Above {copies.MOST_ITEMS:,} items, only identical duplicates are found.")
        else:
            searches.append((ranking, copies.plan_copies(session.store, encoding.descriptors)))
        if ranking.best:
            pipeline_of = partial(_pipeline, session, bound, plans)
            planned = plan_explain(session.store, arm, encoding, pipeline_of, bound.arm.seed)
            pictures.append((arm, planned))
    wanted = [task for _, planned in pictures for task in planned.tasks]
    # To count the thumbnails that are reused.
    session.missing(drawn for _, tasks in searches for drawn in tasks[0].after)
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


def _pipeline(
    session: Session, bound: BoundArm, plans: list[Fit], split: int
) -> StoredPipeline | None:
    # Signatures that were dropped to save disk are not computed again for a few pictures.
    if isinstance(plan := plans[split], Exception) or session.missing(plan.signatures):
        return None
    return stored_pipeline(bound, plan)
