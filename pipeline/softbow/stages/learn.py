"""The learn stage: principal axes, then words, from shards of a sample that stay on the workers."""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from softbow.codebooks.base import CodebookLearner, CodebookSource
from softbow.core import learning
from softbow.core.arrays import FloatArray, IntArray
from softbow.core.errors import InputError
from softbow.core.learning import Learner, State
from softbow.descriptors.transform import Transform
from softbow.model.pipeline import Vocabulary
from softbow.runtime.session import Session
from softbow.runtime.tasks import Task
from softbow.stages.extract import Extraction
from softbow.stages.samples import Pick, Sample, gather
from softbow.storage.about import brief
from softbow.storage.store import Damaged, Entry

PROJECTION_SAMPLE = 100_000
LEAST_PER_WORD = 40
SHARD_PRODUCTS = 10**10
"""About this many multiplications compare a shard with the words: a tenth of a second or more."""
SHARD_BYTES = 128 * 2**20
MOST_SHARDS = 16
WAVE_BYTES = 384 * 2**20
"""The most that one worker holds of the samples of codebooks that are learned side by side."""
PCA = "pca_"


class Learned(NamedTuple):
    """A stored vocabulary, known by its content, so that two codebooks can never mix."""

    entry: Entry
    content: str
    transform: Transform


@lru_cache(maxsize=2)
def load(learned: Learned) -> Vocabulary:
    arrays = learned.entry.arrays()
    if learned.entry.content() != learned.content:
        raise Damaged(learned.entry.path, "it was replaced during this run")
    projection = {
        name[len(PCA) :]: arrays.pop(name) for name in list(arrays) if name.startswith(PCA)
    }
    return Vocabulary(learned.transform, projection or None, arrays)


@dataclass(eq=False)
class CodebookFit:
    """The learning of one vocabulary from the items at `indices`."""

    session: Session
    extraction: Extraction
    indices: IntArray
    transform: Transform
    source: CodebookSource
    seed: int

    @property
    def dimensions(self) -> int:
        return self.transform.dimensions(self.extraction.extractor.dimensions)

    @cached_property
    def projection(self) -> Entry | None:
        learner = self.transform.projection()
        if learner is None:
            return None
        rooted, sample = Transform(root=self.transform.root), self._sample(PROJECTION_SAMPLE)
        entry = self.session.store.entry("learn", learner, rooted, sample.key(), self.seed)
        if self.session.missing(entry):
            state = self._steps(learner, sample.shards(4), rooted, None)
            about = f"{self.extraction.about}, PCA {self.transform.pca or 'of all'}"
            self.session.plan(Task("learn", publish, entry, state, None, about), entry)
        return entry

    @cached_property
    def codebook(self) -> Entry:
        """Ask once the projection is stored."""
        session, projection = self.session, self.projection
        if projection is not None:
            session.check(projection)
        frame = (self.transform, projection and projection.content())
        if not isinstance(self.source, CodebookLearner):
            words = given_codebook(self.source, self.dimensions)
            entry = session.store.entry("learn", words, *frame)
            session.want(entry, publish, words, projection, brief(self.source))
            return entry
        learner = self._sized(self.source)
        sample = self._sample(learner.sample_count())
        method = learner.model_copy(update={"fit_on": "all", "shrink": False, "sample": "auto"})
        entry = session.store.entry("learn", method, sample.key(), self.seed, *frame)
        if session.missing(entry):
            shards = sample.shards(shard_count(len(sample), learner.size, self.dimensions))
            state = self._steps(learner, shards, self.transform, projection)
            about = f"{self.extraction.about}, {brief(learner)}"
            session.plan(Task("learn", publish, entry, state, projection, about), entry)
        return entry

    @cached_property
    def learned(self) -> Learned:
        self.session.check(self.codebook)
        return Learned(self.codebook, self.codebook.content(), self.transform)

    def _sample(self, count: int) -> Sample:
        sample = Sample.even(self.extraction, self.indices, count, self.seed)
        if not len(sample):
            raise InputError(
                f"{self.extraction.corpus.listing.name}: the items to learn from are flat, or "
                "smaller than a patch. Check them, or lower descriptor.patch."
            )
        return sample

    def _sized(self, learner: CodebookLearner) -> CodebookLearner:
        available = int(self.extraction.nonflat_counts[self.indices].sum())
        name = self.extraction.corpus.listing.name
        if learner.shrink and available < LEAST_PER_WORD * learner.size:
            # A power of two, so that splits of about the same size agree.
            size = 2 ** int(math.log2(max(available // LEAST_PER_WORD, 1)))
            self.session.note(
                f"{name} is too small for a codebook of {learner.size} words, so it has {size}."
            )
            learner = learner.model_copy(update={"size": size})
        if 0 < available < learner.size:
            raise InputError(
                f"codebook.size is {learner.size}, but the items of {name} to learn from have "
                f"{available} descriptors. Lower it, or set codebook.shrink=true."
            )
        return learner

    def _steps(
        self, learner: Learner, shards: list[Sample], transform: Transform, projection: Entry | None
    ) -> Task:
        """`softbow.core.learning.learn`, with a task for each call."""
        total = sum(map(len, shards))
        held = [Task("learn", shard, s.picks(), self.seed, transform, projection) for s in shards]
        rows = [Task("learn", learning.start_rows, learner, values, total) for values in held]
        state = Task("learn", learning.start, learner, self.seed, *rows)
        for step in range(learner.step_count()):
            sums = [Task("learn", learner.statistics, state, values, step) for values in held]
            state = Task("learn", learner.update, state, sums, step)
        return state


def learn_codebooks(session: Session, lessons: Sequence[CodebookFit]) -> None:
    """Compute what is planned, in waves of as many codebooks as the workers' memory allows."""
    sizes = {
        lesson.codebook: 4 * lesson.source.sample_count() * lesson.dimensions
        for lesson in lessons
        if session.writers([lesson.codebook])
    }
    wave: list[Entry] = []
    for entry, size in sizes.items():
        room = WAVE_BYTES * (session.pool.size() if session.pool else 1)
        if wave and sum(sizes[other] for other in wave) + size > room:
            session.compute(wave)
            wave = []
        wave.append(entry)
    session.compute()


def shard_count(descriptors: int, words: int, dimensions: int) -> int:
    """An even number. It must not depend on the workers, since sums are taken shard by shard."""
    for_speed = min(descriptors * words * dimensions / SHARD_PRODUCTS, MOST_SHARDS)
    return 2 * math.ceil(max(for_speed, 4 * descriptors * dimensions / SHARD_BYTES) / 2)


def given_codebook(source: CodebookSource, dimensions: int) -> State:
    """A model's words come with the principal axes that they lie in, if it has any."""
    path = getattr(source, "path", "")
    if os.path.isdir(path):
        from softbow.model.files import read_vocabulary

        lent = read_vocabulary(Path(path), getattr(source, "channel", None))
        state = lent.state | _prefixed(lent.projection or {})
    else:
        state = source.given() or {}
    if (found := state["words"].shape[1]) != dimensions:
        raise InputError(
            f"codebook.path: the words in {path} have {found} values, but the descriptors have "
            f"{dimensions} after their transform. Use the settings that the words were made with."
        )
    return state


def _prefixed(projection: State) -> State:
    return {PCA + name: array for name, array in projection.items()}


def shard(
    picks: list[Pick], seed: int, transform: Transform, projection: Entry | None
) -> FloatArray:
    found = gather(picks, seed)
    axes = projection.arrays() if projection else None
    return transform.apply(found.values, found.unit, found.positions(), axes)


def publish(entry: Entry, state: State, projection: Entry | None, about: str) -> None:
    """A codebook is stored with a copy of its projection, which makes it a whole vocabulary."""
    if not all(np.isfinite(array).all() for array in state.values()):
        raise InputError("The descriptors are too large for float32. Lower transform.scale.")
    axes = projection.arrays() if projection else {}
    variances = state.get("variances")
    shared = variances is not None and np.ptp(variances) == 0
    entry.write(
        _prefixed(axes) | state,
        about=about,
        words=len(state.get("words", ())),
        mixture=variances is not None,
        sigma=math.sqrt(state["variances"].flat[0]) if shared else None,
    )
