"""Loading a fitted model from the store into a self-contained pipeline, and calibrating it."""

from dataclasses import replace

import numpy as np

from softbow.core.errors import as_run_error, reason
from softbow.core.version import versions
from softbow.model.pipeline import FittedPipeline
from softbow.model.record import TrainingRecord, item_fields, short_digests
from softbow.planning.binding import ExtractedArm
from softbow.planning.fitting import ArmRun, PlanOrError, plan_or_raise
from softbow.planning.jobs import JobPlan, stored_pipeline
from softbow.planning.scoring import fit_notes, run_reductions
from softbow.planning.session import ResultsByKey, Session
from softbow.stages.score import plan_calibration
from softbow.storage.decision_blocks import Decisions

EXAMPLES = 500
"""How many training items a model can show as similar ones."""


def collect_model(session: Session, run: ArmRun) -> tuple[FittedPipeline, list[Decisions]]:
    """Return the calibrated model, and the held-out decisions that it was calibrated on."""
    assert run.final is not None
    try:
        final = plan_or_raise(session, run.final)
    except Exception as error:
        raise as_run_error(error) from error.__cause__
    folds, extracted = run.calibration_fits, run.plan.extracted
    pipeline = stored_pipeline(extracted.bound, final).load()
    model = replace(pipeline, record=_record(extracted, final))
    if not run.plan.bound.supervised:
        return model, []
    assert final.classify is not None
    session.note(*fit_notes(session.read(final.classify.fit).attrs))
    held_out = ResultsByKey(range(len(folds)), lambda n: _decisions(session, folds[n]))
    if not held_out.values:
        causes = [
            *map(reason, held_out.errors.values()),
            "the classes have too few items or groups.",
        ]
        session.note(f"The model gives no probabilities, since no fold can be fitted: {causes[0]}")
        return model, []
    task = plan_calibration(list(held_out), run.dataset, model.classifier.is_balanced())
    [calibration] = run_reductions(session.executor, [task])
    return replace(model, calibration=calibration), list(held_out)


def _decisions(session: Session, fit: PlanOrError) -> Decisions:
    classify = plan_or_raise(session, fit).classify
    assert classify is not None
    return classify.decisions


def _record(extracted: ExtractedArm, plan: JobPlan) -> TrainingRecord:
    listing, train, kernels = extracted.bound.listing, plan.data.split.train, plan.data.kernels
    attrs = plan.classify.fit.entry.attrs() if plan.classify else {}
    pairs = zip(kernels, attrs.get("weights", [1.0] * len(kernels)), strict=True)
    examples = train[np.sort(listing.ranking(train)[:EXAMPLES])]
    probes, digests = extracted.bound.dataset.probes, extracted.descriptors[0].digests
    return TrainingRecord(
        versions=versions(),
        weights=[(base.columns.start, base.columns.stop, weight) for base, weight in pairs],
        longest_side=max(probe.original_side for probe in probes.values()) or None,
        bands=sorted({probe.file_bands for probe in probes.values()} - {0}),
        pixel_sizes=sorted({probe.pixel_sizes for probe in probes.values() if probe.pixel_sizes}),
        examples=[item_fields(listing.items[index]) for index in examples.tolist()],
        digests=short_digests([digests[index] for index in train.tolist()]),
    )
