"""The learn stage: principal axes, then words, from shards of a sample that stay on the workers."""

import math
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from softbow.codebooks.base import CodebookLearner, CodebookSource
from softbow.core import learning
from softbow.core.arrays import FloatArray, IntArray
from softbow.core.errors import InputError
from softbow.core.items import DescriptorSet
from softbow.core.learning import Learner, State
from softbow.descriptors.transform import Transform
from softbow.model.files import read_vocabulary
from softbow.model.pipeline import Vocabulary
from softbow.releases import KEYLESS_SHARDS
from softbow.runtime.tasks import Estimate, Task
from softbow.stages.extracted import StoredDescriptors
from softbow.stages.samples import Pick, Sample, gather, regathered, shuffled
from softbow.storage.groups import Attrs, Damaged
from softbow.storage.store import Entry, Store, Stored

PROJECTION_SAMPLE = 100_000
LEAST_PER_WORD = 40
SHARD_PRODUCTS = 10**10
"""About this many multiplications compare a shard with the words: a tenth of a second or more."""
SHARD_BYTES = 128 * 2**20
BLOCKS_PER_TASK, GATHERING_TASKS = 4, 512
"""A task gathers from so many blocks, or from more if a sample would take more tasks than this."""
PCA = "pca_"


@dataclass(frozen=True)
class CodebookFit:
    """What one vocabulary is learned from, and how. Jobs with equal fits share the vocabulary."""

    descriptors: StoredDescriptors
    indices: IntArray = field(compare=False)
    indices_digest: str
    transform: Transform
    source: CodebookSource
    seed: int

    @property
    def dimensions(self) -> int:
        """The length of a transformed descriptor."""
        return self.transform.dimensions(self.descriptors.plan.extractor.dimensions)

    def sample(self, count: int) -> Sample:
        """Sample up to `count` descriptors of the items."""
        if not len(sample := Sample.even(self.descriptors, self.indices, count, self.seed)):
            raise InputError(
                f"{self.descriptors.plan.listing.name}: the items to learn from are flat, or "
                "smaller than a patch. Check them, and the descriptor, such as descriptor.patch."
            )
        return sample


class StoredVocabulary(NamedTuple):
    """A vocabulary in the store. Later keys hold its content, so two codebooks can never mix."""

    entry: Entry
    content: str
    transform: Transform
    words: int
    is_mixture: bool
    sigma: float | None
    """That of a mixture whose Gaussians all have the same."""

    @classmethod
    def of(cls, stored: Stored, transform: Transform) -> "StoredVocabulary":
        words, mixture, sigma = (stored.attrs[key] for key in ("words", "mixture", "sigma"))
        return cls(stored.entry, stored.content, transform, words, mixture, sigma)

    @property
    def key_parts(self) -> tuple[str, Transform]:
        return self.content, self.transform

    @lru_cache(maxsize=2)  # noqa: B019
    def load(self) -> Vocabulary:
        """Read the vocabulary. A process keeps the last two."""
        arrays = self.entry.arrays()
        if self.entry.summary().content != self.content:
            raise Damaged(self.entry, "it was replaced during this run")
        axes = {name[len(PCA) :]: arrays.pop(name) for name in [*arrays] if name.startswith(PCA)}
        return Vocabulary(self.transform, axes or None, arrays)


def plan_projection(store: Store, fit: CodebookFit) -> Task | None:
    """Plan the learning of principal axes, if the transform has any."""
    learner = fit.transform.projection()
    if learner is None or fit.source.source_model() or fit.source.has_axes:
        return None
    rooted, sample = Transform(root=fit.transform.root), fit.sample(PROJECTION_SAMPLE)
    entry = store.entry("learn", learner, rooted, sample.key(), fit.seed)
    state = _plan_steps(learner, sample, 4, fit.seed, rooted, None)
    about = f"{fit.descriptors.plan.about}, PCA {fit.transform.pca or 'of all'}"
    length = fit.descriptors.plan.extractor.dimensions
    operations = 8 * length**2 * len(sample) + sample.operations()
    estimate = Estimate(
        4 * length * fit.dimensions, 4 * length * len(sample), 2, operations=operations
    )
    return Task.writing(entry, write_vocabulary, state, None, about, estimate=estimate)


def plan_learn(store: Store, fit: CodebookFit, projection: Stored | None) -> Task:
    """Plan the codebook, given the stored principal axes."""
    axes = projection and projection.entry
    frame = fit.transform, projection and projection.content
    state: State | Task
    if (learner := fit.source.learner()) is None:
        state = given_codebook(fit.source, fit.transform, fit.descriptors.plan.extractor.dimensions)
        entry = store.entry("learn", state, *frame)
        about = f"{fit.descriptors.plan.about}, {fit.source.brief()}"
        attrs, arrays, held, operations = _attrs(state), len(state), 0, 0.0
    else:
        learner = sized(fit, learner)
        sample = fit.sample(learner.sample_count())
        method = learner.model_copy(update={"fit_on": "all", "shrink": False, "sample": "auto"})
        count = shard_count(len(sample), learner.size, fit.dimensions)
        sharding = [count] if count > KEYLESS_SHARDS else []
        entry = store.entry("learn", method, sample.key(), fit.seed, *frame, *sharding)
        state = _plan_steps(learner, sample, count, fit.seed, fit.transform, axes)
        about = f"{fit.descriptors.plan.about}, {learner.brief()}"
        mixture = learner.covariance_form()
        attrs = {"words": learner.size, "mixture": bool(mixture), "sigma": 1.0}
        arrays, held = 4 if mixture else 1, 4 * len(sample) * fit.dimensions
        operations = held * learner.size * learner.step_count() / 8 + sample.operations()
    disk = 4 * attrs["words"] * fit.dimensions * (3 if attrs["mixture"] else 1)
    estimate = Estimate(disk, held, arrays + 2 * bool(axes), attrs, operations=operations)
    return Task.writing(entry, write_vocabulary, state, axes, about, estimate=estimate)


def sized(fit: CodebookFit, learner: CodebookLearner) -> CodebookLearner:
    """Lower the codebook's size to suit the descriptors, if `shrink` allows it."""
    available = int(fit.descriptors.nonflat_counts[fit.indices].sum())
    if learner.shrink and available < LEAST_PER_WORD * learner.size:
        # A power of two, so that splits of about the same size agree.
        size = 2 ** int(math.log2(max(available // LEAST_PER_WORD, 1)))
        return learner.model_copy(update={"size": size})
    if 0 < available < learner.size:
        name = fit.descriptors.plan.listing.name
        raise InputError(
            f"codebook.size is {learner.size}, but the items of {name} "
            f"to learn from have {available} descriptors. Lower it, or set codebook.shrink=true."
        )
    return learner


def shard_count(descriptors: int, words: int, dimensions: int) -> int:
    """Choose an even number of shards. It sets the order of sums, so it ignores the workers."""
    for_speed = descriptors * words * dimensions / SHARD_PRODUCTS
    return 2 * math.ceil(max(for_speed, 4 * descriptors * dimensions / SHARD_BYTES) / 2)


def given_codebook(source: CodebookSource, transform: Transform, length: int) -> State:
    """Read a codebook that is not learned, for descriptors of this length before the transform.

    A model's words come with their principal axes.
    """
    if origin := source.source_model():
        vocabulary = read_vocabulary(*origin)
        state = vocabulary.state | _prefixed(vocabulary.projection or {})
    elif not (state := source.given()):
        return state
    expected, actual = state["words"].shape[1], transform.dimensions(length)
    if f"{PCA}axes" in state:
        expected, actual = len(state[f"{PCA}axes"]), length
    if expected != actual:
        raise InputError(
            f"codebook.path: its words are for descriptors of {expected} values, and not {actual}. "
            "Use the descriptor and the transform that they were made with."
        )
    return state


def _plan_gathering(sample: Sample, count: int, seed: int) -> list[list[Task]]:
    """Plan the tasks that gather each of at most `count` shards of a sample."""
    on_gpu = sample.descriptors.plan.reads_on_gpu

    def gathering(picks: list[Pick], shards: int) -> list[Task]:
        length = max(BLOCKS_PER_TASK, len(picks) * shards // GATHERING_TASKS)
        runs = (picks[n : n + length] for n in range(0, len(picks), length))
        return [Task("learn", gather, (run, seed), on_gpu=on_gpu) for run in runs]

    if (np.diff(sample.order) > 0).all():
        shards = sample.shards(count)
        return [gathering(shard.picks(), len(shards)) for shard in shards]
    # The items lie in another order than as loose files, so each shard has some of every block.
    parts, starts = gathering(sample.picks(), 1), np.cumsum(sample.quotas) - sample.quotas
    spans = ((starts[places], sample.quotas[places]) for places in sample.shard_places(count))
    return [[Task("learn", regathered, (parts, *span))] for span in spans]


def _plan_steps(
    learner: Learner,
    sample: Sample,
    count: int,
    seed: int,
    transform: Transform,
    axes: Entry | None,
) -> Task:
    """Plan a task for each call of a learner's start, statistics and update. Return the last."""
    total, names, held = len(sample), sample.descriptors.plan.listing.loose_names, []
    gathering = _plan_gathering(sample, count, seed)
    for parts, places in zip(gathering, sample.shard_places(count), strict=True):
        first_name = names[sample.indices[places[0]]]
        held.append(Task("learn", make_shard, (parts, first_name, seed, transform, axes)))
    rows = [Task("learn", learning.start_rows, (learner, values, total)) for values in held]
    state = Task("learn", learning.start, (learner, seed, *rows))
    for step in range(learner.step_count()):
        sums = [Task("learn", learner.statistics, (state, values, step)) for values in held]
        state = Task("learn", learner.update, (state, sums, step))
    return state


def make_shard(
    parts: list[DescriptorSet], first_name: str, seed: int, transform: Transform, axes: Entry | None
) -> FloatArray:
    """Shuffle the gathered parts of one shard of a sample, and transform them: (n, d)."""
    shard, projection = shuffled(parts, seed, first_name), axes.arrays() if axes else None
    return transform.apply(shard.values, shard.unit, shard.positions(), projection)


def write_vocabulary(entry: Entry, state: State, axes: Entry | None, about: str) -> None:
    """Store a learned state. A codebook gets a copy of its axes, so that it is whole by itself."""
    if not all(np.isfinite(array).all() for array in state.values()):
        raise InputError("The descriptors are too large for float32. Lower transform.scale.")
    entry.write(_prefixed(axes.arrays() if axes else {}) | state, about=about, **_attrs(state))


def _attrs(state: State) -> Attrs:
    variances = state.get("variances")
    shared = variances is not None and np.ptp(variances) == 0
    sigma = math.sqrt(state["variances"].flat[0]) if shared else None
    return {"words": len(state.get("words", ())), "mixture": variances is not None, "sigma": sigma}


def _prefixed(projection: State) -> State:
    return {PCA + name: array for name, array in projection.items()}
