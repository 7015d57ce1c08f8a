"""Running the explain stage, which adds pictures to an outcome."""

from functools import partial

from softbow.core.errors import reason
from softbow.planning.binding import BoundArm
from softbow.planning.fitting import PlanOrError, Run
from softbow.planning.jobs import stored_pipeline
from softbow.planning.session import ResultsByKey, Session
from softbow.report.outcome import Outcome
from softbow.report.scores import rank
from softbow.stages.classify import StoredPipeline
from softbow.stages.explain import plan_explain


def run_explain(session: Session, outcome: Outcome, run: Run) -> None:
    """Add the pictures of the best arm of each dataset of images."""
    fits = {arm.plan.bound.arm.name: (arm.plan.bound, arm.scored) for arm in run.arms}
    pictures = []
    for arm in (ranking.best for ranking in rank(outcome) if ranking.best):
        bound, plans = fits[arm.name]
        if not (isinstance(plans[0], Exception) or bound.listing.reader.arrays):
            encodings = [channel.encoding for channel in plans[0].channels]
            pipeline_of = partial(_pipeline, session, bound, plans)
            planned = plan_explain(session.store, arm, encodings, pipeline_of, bound.arm.seed)
            pictures.append((arm, planned))
    session.compute(task for _, planned in pictures for task in planned.tasks)
    for arm, planned in pictures:
        if errors := [*ResultsByKey(planned.tasks, session.read).errors.values()]:
            session.note(f"The report has no pictures for {arm.name}: {reason(errors[0])}")
        else:
            outcome.evidence.append(planned.evidence(arm))


def _pipeline(
    session: Session, bound: BoundArm, plans: list[PlanOrError], split: int
) -> StoredPipeline | None:
    # Signatures that were dropped to save disk are not computed again for a few pictures.
    if isinstance(plan := plans[split], Exception) or session.missing(plan.signatures):
        return None
    return stored_pipeline(bound, plan)
