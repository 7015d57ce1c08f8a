"""Taking arms through the stages. A stage is planned from what the one before it stored."""

from collections.abc import Sequence
from functools import cache, partial
from itertools import chain

import numpy as np
from rich.filesize import decimal

from softbow.classifiers.data import Labels
from softbow.core.errors import InputError
from softbow.core.items import Split
from softbow.core.text import remark_lines
from softbow.datasets.listing import Listing
from softbow.model.encoder import make_encoder
from softbow.planning.batches import plan_batches, waves
from softbow.planning.binding import BoundArm, ExtractedArm
from softbow.planning.jobs import (
    ChannelJob,
    ChannelPlan,
    Job,
    JobPlan,
    indices_of,
    outer_folds,
    tuning_labels,
)
from softbow.planning.session import ResultsByKey, Session
from softbow.planning.solving import run_solvers
from softbow.runtime.tasks import Task
from softbow.stages import smooth
from softbow.stages.classify import StoredTrainingData, plan_classify
from softbow.stages.encode import plan_encode
from softbow.stages.extract import Extraction, reusing_earlier
from softbow.stages.extracted import stored_descriptors
from softbow.stages.kernel import plan_kernel
from softbow.stages.learn import CodebookFit, StoredVocabulary, plan_learn, plan_projection
from softbow.storage.earlier_descriptors import write_index
from softbow.storage.store import Entry, discard

FEW_BYTES = 2**26
"""Less than this is written without a look at the free disk."""


def run_extract(session: Session, arms: Sequence[BoundArm]) -> ResultsByKey[BoundArm, ExtractedArm]:
    """Store the descriptors of all items. Too many unreadable items end the run."""
    plans = dict.fromkeys(plan for arm in arms for plan in arm.extractions)
    to_run = _within_budget(session, list(plans))
    index = _index_of_earlier(session, [plan for plan in to_run.values() if plan.is_costly])
    session.compute(reusing_earlier(task, index) for plan in to_run.values() for task in plan.tasks)
    discard(filter(None, [index]))
    stored = ResultsByKey(
        plans, lambda p: stored_descriptors(to_run[p], session.read_all(to_run[p].tasks))
    )
    read = ResultsByKey(
        arms, lambda arm: ExtractedArm(arm, [stored[plan] for plan in arm.extractions])
    )
    for arm in read:
        arm.check_skipped()
        names, first = arm.bound.listing.names, arm.descriptors[0]
        session.note(*remark_lines((names[index], text) for index, text in first.remarks))
    return read


def _index_of_earlier(session: Session, plans: list[Extraction]) -> Entry | None:
    """If these extractions lack a block, index the other blocks that may hold its items."""
    tasks = [task for plan in plans for task in plan.tasks]
    if session.is_dry or not session.missing(tasks):
        return None
    others = session.stored_keys("extract") - {task.entry.key for task in tasks}
    return write_index(session.store, others, {plan.key for plan in plans})


def _within_budget(session: Session, plans: list[Extraction]) -> dict[Extraction, Extraction]:
    """Map each extraction to itself, or to one that stores no descriptors if the disk is short.

    Those that take longest to compute get the room first.
    """
    free, budget = session.store.free_bytes() / 2, float(session.limits.descriptor_disk)
    to_run = {}
    for plan in sorted(plans, key=lambda plan: -plan.operations(1)):
        missing = {task.entry for task in session.missing(plan.tasks)}
        numbers = [number for number, task in enumerate(plan.tasks) if task.entry in missing]
        size = sum(plan.tasks[number].estimate.disk for number in numbers)
        whole = sum(task.estimate.disk for task in plan.tasks)
        if not numbers or (whole <= budget and size <= max(free, FEW_BYTES)):
            to_run[plan], free, budget = plan, free - size, budget - whole
        else:
            to_run[plan] = plan.without_values(numbers)
            limit = "descriptor_disk" if whole > budget else "half of the free disk"
            session.note(
                f"Descriptors of {plan.about} ({decimal(int(whole))}) would exceed {limit}. "
                "They are not kept, but computed again where they are needed."
            )
    return to_run


def run_jobs(
    session: Session, jobs: Sequence[Job], signature_disk: float = np.inf
) -> ResultsByKey[Job, JobPlan]:
    """Run the stages from learn to classify. A job's `results` are then stored, or have failed."""
    encodings = learn_vocabularies(session, [channel for job in jobs for channel in job.channels])
    plans = _plan_jobs(session, jobs, encodings)
    session.missing(task for plan in plans for task in plan.signatures)  # To count those reused.
    batches = plan_batches(list(plans), signature_disk)
    for batch in batches:
        _check_disk(session, batch.plans)
    for batch in batches:
        _run_batch(session, batch.plans)
        discard(batch.deletable & session.computed)
    return plans


def _run_batch(session: Session, plans: list[JobPlan]) -> None:
    """Run encode, kernel and classify as one graph, and then the solvers that sum over blocks."""
    results = [task for plan in plans for task in plan.results]
    fits = [p.classify for p in plans if p.classify and p.classify.classifier.needs == "blocks"]
    later = {task.entry for fit in fits for task in (fit.fit, *fit.decide)}
    session.compute(task for task in session.missing(results) if task.entry not in later)
    if fits:
        run_solvers(session, [p for p in plans if p.classify and p.classify.fit.entry in later])
        session.compute(results)


def learn_vocabularies(
    session: Session, channels: list[ChannelJob]
) -> ResultsByKey[ChannelJob, ChannelPlan]:
    """Run the stages learn and smooth, after which each channel's signatures are planned."""
    return _run_smooth(session, channels, _run_learn(session, [c.codebook for c in channels]))


def _check_disk(session: Session, plans: list[JobPlan]) -> None:
    """Refuse jobs whose kernels and signatures cannot be stored.

    Pooled codes are not counted, since they may compress to a small part of their estimate.
    """
    encodings = {c.encoding.key: c.encoding for plan in plans for c in plan.channels}.values()
    pooled = (e for e in encodings if e.encoder.coding and not e.encoder.coding.aggregates)
    uncounted = {task.entry for encoding in pooled for task in encoding.tasks}
    tasks = session.missing(task for plan in plans for task in plan.results)
    needed = int(sum(task.estimate.disk for task in tasks if task.entry not in uncounted))
    if needed > max(free := session.store.free_bytes(), FEW_BYTES):
        raise InputError(
            f"--store: signatures and kernels need {decimal(needed)}, and the disk of "
            f"{session.store.root} has {decimal(free)} free. Free some, or choose another --store."
        )


def _run_learn(
    session: Session, fits: list[CodebookFit]
) -> ResultsByKey[CodebookFit, StoredVocabulary]:
    projections = ResultsByKey(fits, partial(plan_projection, session.store))
    session.compute(projections)

    def plan(fit: CodebookFit) -> Task:
        projection = projections[fit]
        return plan_learn(session.store, fit, session.read(projection) if projection else None)

    codebooks = ResultsByKey(fits, plan)
    sizes = {task: task.estimate.memory for task in session.missing(codebooks)}
    for wave in waves(sizes, session.executor.count_workers()):
        session.compute(wave)
    stored = ResultsByKey(
        fits, lambda f: StoredVocabulary.of(session.read(codebooks[f]), f.transform)
    )
    for fit, vocabulary in stored.values.items():
        if (learner := fit.source.learner()) and vocabulary.words < learner.size:
            session.note(
                f"{fit.descriptors.plan.listing.name} is too small for a codebook of "
                f"{learner.size} words, so it has {vocabulary.words}."
            )
    return stored


def _run_smooth(
    session: Session,
    channels: list[ChannelJob],
    vocabularies: ResultsByKey[CodebookFit, StoredVocabulary],
) -> ResultsByKey[ChannelJob, ChannelPlan]:
    """Choose each coding's sigma from its reconstruction errors, and then plan its signatures."""
    store, draws = session.store, cache(partial(smooth.plan_draws, session.store))

    def plan_curves(channel: ChannelJob) -> list[Task]:
        vocabulary, coding = vocabularies[channel.codebook], channel.encoder.coding
        if not (coding and coding.sigma_neighbors()):
            return []
        return smooth.plan_smooth(store, vocabulary, draws(channel.codebook), coding)

    curves = ResultsByKey(channels, plan_curves)
    session.compute(chain(*curves))

    def plan_signatures(channel: ChannelJob) -> ChannelPlan:
        fit, coding, curve, error = channel.codebook, channel.encoder.coding, None, None
        vocabulary, stored = vocabularies[fit], [*map(session.read, curves[channel])]
        if coding:
            curve = smooth.combined_curve(fit, vocabulary.words, coding, stored)
            coding = smooth.resolved(coding, vocabulary, curve)
        if coding and channel.with_error:
            error = smooth.plan_error(store, vocabulary, draws(fit), coding)
        encoder = make_encoder(coding, channel.encoder.pooling)
        return ChannelPlan(plan_encode(store, fit.descriptors, vocabulary, encoder), curve, error)

    return ResultsByKey(channels, plan_signatures)


def _plan_jobs(
    session: Session, jobs: Sequence[Job], channels: ResultsByKey[ChannelJob, ChannelPlan]
) -> ResultsByKey[Job, JobPlan]:
    units, tilings = cache(Listing.unit_hashes), cache(partial(plan_kernel, session.store))

    @cache
    def labels(listing: Listing, split: Split, seed: int) -> Labels:
        return tuning_labels(listing, split, units(listing, seed, "tuning"))

    def plan(job: Job) -> JobPlan:
        bound, classifier = job.bound, job.bound.classifier_for(job.split)
        if classifier is not bound.arm.classifier:
            session.note(
                f"Above classifier.kernel_items, the classifier is `{classifier.kind}`, which fits "
                "the same model with no kernel matrix"
                + ", and no self-training"
                * (bound.arm.classifier.uses_unlabelled() and not bound.listing.labelled.all())
                + "."
            )
        plans = [channels[channel] for channel in job.channels]
        needs_kernel = classifier.needs == "kernel"
        encodings, tiles = [plan.encoding for plan in plans], []
        for channel, encoding, splits in zip(
            bound.channels, encodings, job.kernel_splits, strict=True
        ):
            tiles.append(tilings(encoding, channel.kernel, splits) if needs_kernel else [])
        data = StoredTrainingData(
            job.split,
            labels(bound.listing, job.split, bound.arm.seed),
            bound.base_kernels([encoding.vocabulary.words for encoding in encodings]),
            [encoding.signatures for encoding in encodings],
            [[tile for tile, _ in tiling] for tiling in tiles],
            outer_folds(job) if classifier.needs == "blocks" else [],
            job.unlabelled,
        )
        indices = np.union1d(indices_of(job.split), job.unlabelled)
        signatures = [task for encoding in encodings for task in encoding.tasks_of(indices)]
        kernel = [task for tiling in tiles for _, task in tiling]
        classify = None
        if bound.supervised:
            classify = plan_classify(
                session.store, classifier, data, encodings, kernel or signatures
            )
        return JobPlan(plans, data, signatures, kernel, classify, job.keeps_signatures)

    return ResultsByKey(jobs, plan)
