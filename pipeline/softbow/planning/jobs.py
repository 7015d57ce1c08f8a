"""Taking jobs, each one arm on one split, through the stages together."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from softbow.classifiers.base import Labels
from softbow.classifiers.linear import Linear
from softbow.classifiers.machines import KernelMachine
from softbow.codebooks.codebook import Memo
from softbow.coding.base import Coding
from softbow.core.arrays import IntArray
from softbow.core.items import Split
from softbow.datasets import fold_numbers
from softbow.model.encoder import Encoder
from softbow.planning.binding import BoundArm
from softbow.runtime.session import NotStored, Replan, Session
from softbow.runtime.tasks import Task
from softbow.stages.classify import BaseKernel, fit_machine
from softbow.stages.encode import Signatures, plan_encoding
from softbow.stages.kernel import Tiling
from softbow.stages.learn import CodebookFit, learn_codebooks
from softbow.stages.out_of_core import Trainer
from softbow.stages.smooth import Smoothing, plan_draws
from softbow.storage.about import brief
from softbow.storage.store import Damaged, Entry, Unwritable, digest

TUNING_FOLDS = 4


@dataclass(eq=False)
class Job:
    study: BoundArm
    split: Split
    fit_indices: list[IntArray]
    """For each channel, the items that its vocabulary is learned from."""
    siblings: list[Split]
    """All splits of the arm, which share a kernel matrix wherever they share signatures."""
    error: Exception | None = None
    lessons: list[CodebookFit] = field(default_factory=list)
    smoothings: list[Smoothing] = field(default_factory=list)
    signatures: list[Signatures] = field(default_factory=list)
    tilings: list[Tiling] = field(default_factory=list)
    result: Entry | None = None

    @cached_property
    def indices(self) -> IntArray:
        return np.sort(np.concatenate([self.split.train, self.split.val, self.split.test]))

    def bases(self) -> list[BaseKernel]:
        apart = getattr(self.study.arm.classifier, "combine", None) == "mkl"
        bases = []
        for number, channel in enumerate(self.study.channels):
            parts = channel.pooling.part_names()
            for part, name in enumerate(parts if apart else [""]):
                span = range(part, part + 1) if apart else range(len(parts))
                name = ".".join(filter(None, [channel.name, name]))
                bases.append(BaseKernel(name, number, span, channel.kernel))
        return bases


def jobs_of(study: BoundArm, splits: list[Split]) -> list[Job]:
    def fit_indices(split: Split) -> list[IntArray]:
        return [study.fit_indices(split, channel.codebook.fit_on) for channel in study.channels]

    return [Job(study, split, fit_indices(split), splits, study.error) for split in splits]


class Plan(Memo):
    """One attempt at some jobs. Equal questions get the same object, and so the same tasks."""

    def __init__(self, session: Session, jobs: Sequence[Job]) -> None:
        super().__init__()
        self.session, self.jobs = session, jobs

    def carry_out(self, *, signature_disk: float = np.inf, for_export: bool = False) -> None:
        """A model is made from its training signatures, so `for_export` has them stored."""
        session, jobs = self.session, self.jobs
        self.each(jobs, self._open)
        self.each(jobs, lambda job: [lesson.projection for lesson in job.lessons])
        session.compute()
        self.each(jobs, lambda job: [lesson.codebook for lesson in job.lessons])
        learn_codebooks(session, [one for job in jobs if not job.error for one in job.lessons])
        self.each(jobs, self._plan_curves)
        session.compute()
        self.each(jobs, self._name_results)
        going = [job for job in jobs if not job.error and (job.result or not for_export)]
        batches = _batches(going, signature_disk)
        too_large = _signature_bytes({s for job in going for s in job.signatures}) > signature_disk
        for number, batch in enumerate(batches):
            self._classify(batch, for_export)
            if too_large:
                self._drop(batch, [job for later in batches[number + 1 :] for job in later])
        session.compute()

    def each(self, jobs: Sequence[Job], step: Callable[[Job], object]) -> None:
        """One job's failure does not stop the others."""
        for job in jobs:
            try:
                if job.error is None:
                    step(job)
            except (Damaged, Replan, Unwritable):
                raise
            except Exception as error:
                job.error = error

    def _open(self, job: Job) -> None:
        job.lessons = [self._lesson(job, n) for n in range(len(job.study.channels))]

    def _lesson(self, job: Job, number: int) -> CodebookFit:
        session, seed, channel = self.session, job.study.arm.seed, job.study.channels[number]
        extraction, indices = job.study.extractions[number], job.fit_indices[number]
        return self.once(
            (extraction, digest(indices), seed, channel.transform, channel.codebook),
            lambda: CodebookFit(
                session, extraction, indices, channel.transform, channel.codebook, seed
            ),
        )

    def _plan_curves(self, job: Job) -> None:
        pairs = zip(job.lessons, job.study.channels, strict=True)
        job.smoothings = [self._smoothing(lesson, channel.coding) for lesson, channel in pairs]
        for smoothing in job.smoothings:
            _ = smoothing.curves

    def _smoothing(self, lesson: CodebookFit, coding: Coding) -> Smoothing:
        extraction, indices, seed = lesson.extraction, lesson.indices, lesson.seed
        draws = self.once(
            (extraction, digest(indices), seed),
            lambda: plan_draws(self.session, extraction, indices, seed),
        )
        return self.once((lesson, coding), lambda: Smoothing(lesson, draws, coding))

    def _name_results(self, job: Job) -> None:
        job.signatures = [self._signatures(job, n) for n in range(len(job.smoothings))]
        for smoothing in job.smoothings:
            self.session.check(smoothing.error)
        if job.study.supervised:
            labels = self._labels(job)
            job.result = self.session.store.entry(
                "classify",
                job.study.arm.classifier,
                [signatures.key for signatures in job.signatures],
                [(base.name, base.kernel) for base in job.bases()],
                (job.split.train, job.split.val, job.split.test),
                (labels.truth, labels.folds, labels.multilabel),
            )

    def _signatures(self, job: Job, number: int) -> Signatures:
        smoothing = job.smoothings[number]
        lesson, encoder = (
            smoothing.lesson,
            Encoder(smoothing.coding, job.study.channels[number].pooling),
        )
        source = (lesson.extraction, lesson.learned, encoder)
        shape = encoder.shape(smoothing.words, lesson.dimensions)
        return self.once(source, lambda: Signatures(self.session, *source, *shape))

    def _labels(self, job: Job) -> Labels:
        listing, split, seed = job.study.corpus.listing, job.split, job.study.arm.seed

        def draw() -> Labels:
            items = [listing.items[index] for index in split.train.tolist()]
            folds = fold_numbers(items, listing.truth[split.train], TUNING_FOLDS, seed, "tuning")
            truth = listing.truth[np.concatenate([split.train, split.val])]
            return Labels(truth, folds, listing.multilabel)

        return self.once((listing, id(split), seed), draw)

    def _tiling(self, job: Job, number: int) -> Tiling:
        channels, signatures = job.study.channels, job.signatures[number]
        shared = channels[number].codebook.fit_on == "all"
        splits = job.siblings if shared else [job.split]

        def tile() -> Tiling:
            anchors = np.unique(np.concatenate([split.train for split in splits]))
            scored = np.concatenate([part for split in splits for part in (split.val, split.test)])
            return Tiling(
                signatures, channels[number].kernel, anchors, np.setdiff1d(scored, anchors)
            )

        return self.once((signatures, channels[number].kernel, *map(id, splits)), tile)

    def _classify(self, jobs: list[Job], for_export: bool) -> None:
        """Encoding, tiles and machines go in one graph, so that no worker waits for a stage."""
        session = self.session
        needs: list[tuple[Signatures, IntArray]] = []

        def find_needs(job: Job) -> None:
            wanted = job.result is None or session.missing(job.result)
            if wanted and isinstance(job.study.arm.classifier, KernelMachine):
                job.tilings = [self._tiling(job, n) for n in range(len(job.signatures))]
            if for_export or (wanted and not job.tilings):
                needs.extend((signatures, job.indices) for signatures in job.signatures)

        self.each(jobs, find_needs)
        tilings = dict.fromkeys(tiling for job in jobs for tiling in job.tilings)
        needs += [(tiling.signatures, tiling.needed()) for tiling in tilings]
        plan_encoding(session, needs)
        for tiling in tilings:
            tiling.plan()
        self.each(jobs, self._plan_machine)
        session.compute()
        self._isolate(jobs)
        self.each(jobs, self._finish)

    def _plan_machine(self, job: Job) -> None:
        session, machine = self.session, job.study.arm.classifier
        if job.tilings and job.result and session.missing(job.result):
            tiles = [tiling.tiles for tiling in job.tilings]
            entries = [tile.entry for channel in tiles for tile in channel]
            session.check(*entries)
            problem = (machine, job.bases(), tiles, job.split, self._labels(job), _about(job))
            task = Task(
                "classify", fit_machine, job.result, *problem, after=session.writers(entries)
            )
            session.plan(task, job.result)

    def _isolate(self, jobs: list[Job]) -> None:
        """If a pass that several arms shared has failed, try again with a pass for each."""
        session = self.session
        failed = (
            e.stage == "encode" and not isinstance(why, NotStored)
            for e, why in session.failures.items()
        )
        if session.share_passes and any(failed) and len({job.study for job in jobs}) > 1:
            session.share_passes = False
            session.failures.clear()
            raise Replan

    def _finish(self, job: Job) -> None:
        session, classifier = self.session, job.study.arm.classifier
        for signatures in job.signatures:
            signatures.tally()
        if job.result is None or session.missing(job.result):
            for signatures in job.signatures:
                session.check(*signatures.rows(job.indices).entries())
            if job.result and isinstance(classifier, Linear):
                trainer = Trainer(session, classifier, job.signatures)
                trainer.fit(job.result, job.split, self._labels(job), _about(job))

    def _drop(self, scored: list[Job], later: list[Job]) -> None:
        """Free what this run stored for signatures that no later job needs."""
        kept = {s for job in self.jobs if job.result is None for s in job.signatures}
        kept |= {s for job in later for s in job.signatures}
        entries = {
            p.entry for job in scored for s in job.signatures if s not in kept for p in s.pieces
        }
        tilings = {
            tiling for job in scored for tiling in job.tilings if tiling.signatures not in kept
        }
        entries |= {tile.entry for tiling in tilings for tile in tiling.tiles}
        for entry in entries & self.session.computed:
            self.session.store.discard(entry.path)


def _batches(jobs: list[Job], disk: float) -> list[list[Job]]:
    """Cut the jobs where their signatures would pass `disk`. Those of one vocabulary stay close."""
    order = {job.signatures[0].learned: None for job in jobs}
    places = {learned: place for place, learned in enumerate(order)}
    batches: list[list[Job]] = [[]]
    held: set[Signatures] = set()
    for job in sorted(jobs, key=lambda job: places[job.signatures[0].learned]):
        more = held | set(job.signatures)
        if held and more != held and _signature_bytes(more) > disk:
            batches.append([])
            more = set(job.signatures)
        batches[-1].append(job)
        held = more
    return batches


def _signature_bytes(signatures: set[Signatures]) -> int:
    return sum(one.item_bytes * len(one.extraction.digests) for one in signatures)


def _about(job: Job) -> str:
    return f"{job.study.corpus.listing.name}, {brief(job.study.arm.classifier)}"
