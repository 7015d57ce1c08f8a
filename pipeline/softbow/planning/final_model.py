"""Loading a fitted model from the store into a self-contained pipeline, and calibrating it."""

from dataclasses import replace

import numpy as np

from softbow.core.errors import as_run_error, reason
from softbow.core.truth import first_classes
from softbow.core.version import versions
from softbow.datasets.folds import places
from softbow.model.pipeline import FittedPipeline
from softbow.model.record import TrainingRecord, item_fields, short_digests
from softbow.neighbors.novelty import MOST_ITEMS, Novelty
from softbow.neighbors.similarity import channel_gains
from softbow.planning.binding import ExtractedArm
from softbow.planning.fitting import ArmRun, decisions_of, one_class_offsets, plan_or_raise
from softbow.planning.jobs import JobPlan, stored_pipeline
from softbow.planning.scoring import run_reductions, self_training_notes
from softbow.planning.session import ResultsByKey, Session
from softbow.stages.groups import Groups, plan_rule
from softbow.stages.novelty import plan_novelty
from softbow.stages.score import plan_calibration
from softbow.storage.decision_blocks import Decisions
from softbow.storage.signature_blocks import JoinedSignatures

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
    session.note(*self_training_notes(attrs := session.read(final.classify.fit).attrs))
    novelty = _novelty(session, run, final, model)
    if model.classifier.is_one_class:
        offsets = np.array(one_class_offsets(session, run), np.float32)
        parameters = model.parameters | {"offsets": offsets}
        return replace(model, parameters=parameters, novelty=novelty.of_density_alone()), []
    model = replace(model, novelty=novelty, shifts=attrs.get("shifts", model.shifts))
    fits = ResultsByKey(range(len(folds)), lambda n: decisions_of(session, folds[n]))
    if not (held_out := list(fits)):
        causes = [*map(reason, fits.errors.values()), "the classes have too few items or groups."]
        session.note(f"The model gives no probabilities, since no fold can be fitted: {causes[0]}")
        return model, []
    tasks = [plan_calibration(held_out, run.dataset, balanced := model.classifier.is_balanced())]
    if groups := Groups.of(run.dataset):
        tasks.append(plan_rule(groups, held_out, balanced))
    calibration, *rules = run_reductions(session.executor, tasks)
    return replace(model, calibration=calibration, group_rule=next(iter(rules), None)), held_out


def _novelty(session: Session, run: ArmRun, final: JobPlan, model: FittedPipeline) -> Novelty:
    """Learn what is familiar from some training items, to which each class gives in turn."""
    assert final.classify is not None
    listing, train = run.plan.bound.listing, final.data.split.train
    turns = places(first_classes(listing.truth[train]), order := listing.ranking(train, "novelty"))
    items = np.sort(train[order[np.argsort(turns[order], kind="stable")][:MOST_ITEMS]])
    units = run.dataset.units(items)
    units = units if units.any() else np.arange(len(items))  # One group cannot be left out.
    gains = channel_gains(model.record.weights, model.dimensions)
    signatures, about = JoinedSignatures(final.data.channels), listing.about("a model's novelty")
    task = plan_novelty(final.classify.fit.entry, signatures, gains, items, units, about)
    session.compute([task])
    return Novelty.from_arrays(session.read(task).entry.arrays())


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
        recall_notes=attrs.get("recall_notes", []),
    )
