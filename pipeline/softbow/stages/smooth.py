"""The smooth stage: sigma curves and reconstruction errors, from several draws of ten items."""

from collections.abc import Sequence

import numpy as np

from softbow.codebooks.codebook import Codebook
from softbow.coding.base import Coding, Neighbors
from softbow.coding.sigma import OCTAVES, reconstruction_error, sigma_curve
from softbow.core.arrays import FloatArray
from softbow.core.errors import InputError
from softbow.report.outcome import SigmaCurve
from softbow.runtime.tasks import Estimate, Task
from softbow.stages.extract import descriptor_bytes
from softbow.stages.learn import CodebookFit, StoredVocabulary
from softbow.stages.samples import Pick, Sample, gather, shuffled
from softbow.storage.descriptor_blocks import read_block, write_block
from softbow.storage.store import Entry, Store, Stored

DRAWS = 5
ITEMS_PER_DRAW = 10
DESCRIPTORS_PER_ITEM = 800
VERSION = 2
"""Raise it when a change alters the curves or the errors."""


def plan_draws(store: Store, fit: CodebookFit) -> list[Task]:
    """Plan the samples that sigma is measured on. All codebooks and codings get the same ones."""
    plan, tasks = fit.descriptors.plan, []
    if not len(indices := fit.indices[fit.descriptors.nonflat_counts[fit.indices] > 0]):
        raise InputError("The items to learn from are flat, or smaller than a patch.")
    order = indices[plan.listing.ranking(indices, fit.seed, "draw")]
    for draw in np.resize(order, (DRAWS, ITEMS_PER_DRAW)):
        sample = Sample.capped(fit.descriptors, np.unique(draw), DESCRIPTORS_PER_ITEM)
        entry, about = store.entry("smooth", sample.key(), fit.seed), f"{plan.about}, a draw"
        size = Estimate(len(sample) * descriptor_bytes(plan.listing.reader, plan.extractor), 0, 2)
        args = [one.picks()[0] for one in sample.shards(ITEMS_PER_DRAW)], fit.seed, about
        tasks.append(
            Task.writing(entry, write_draw, *args, estimate=size, on_gpu=plan.reads_on_gpu)
        )
    return tasks


def plan_smooth(
    store: Store, vocabulary: StoredVocabulary, draws: list[Task], coding: Coding
) -> list[Task]:
    """Plan the sigma curve of each draw, for a coding that has a sigma."""
    neighbors, tasks = coding.sigma_neighbors(), []
    estimate = Estimate(attrs={"sigmas": OCTAVES, "errors": OCTAVES, "best": 1.0, "least": 0.0})
    for draw in draws:
        entry = store.entry("smooth", VERSION, *vocabulary.key_parts, draw.entry.key, neighbors)
        args = vocabulary, draw.entry, neighbors
        tasks.append(Task.writing(entry, trace_curve, *args, after=[draw], estimate=estimate))
    return tasks


def plan_error(
    store: Store, vocabulary: StoredVocabulary, draws: list[Task], coding: Coding
) -> Task:
    """Plan the reconstruction error of a resolved coding, over all draws."""
    entries = [draw.entry for draw in draws]
    entry = store.entry("smooth", VERSION, *vocabulary.key_parts, [e.key for e in entries], coding)
    return Task.writing(entry, measure_error, vocabulary, entries, coding, after=draws)


def combined_curve(
    fit: CodebookFit, words: int, coding: Coding, curves: Sequence[Stored]
) -> SigmaCurve | None:
    """Put the stored curves of the draws together. The best sigma is their geometric mean."""
    if not curves:
        return None
    sigmas, errors, optima, least = (
        np.array([curve.attrs[key] for curve in curves])
        for key in ("sigmas", "errors", "best", "least")
    )
    label = [
        fit.descriptors.plan.about,
        fit.transform.brief(),
        fit.source.brief("size", "fit_on", "shrink"),
        f"{words} words, {coding.sigma_neighbors()} neighbors",
        f"seed {fit.seed}" if fit.seed else "",
    ]
    best = float(np.exp(np.log(optima).mean()))
    return SigmaCurve(", ".join(filter(None, label)), sigmas[0], errors, optima, least, best)


def resolved(coding: Coding, vocabulary: StoredVocabulary, curve: SigmaCurve | None) -> Coding:
    """Return the coding with numbers in place of `sigma: auto` and the like."""
    forms = coding.covariances()
    if forms and not (vocabulary.sigma if forms == ("shared",) else vocabulary.is_mixture):
        raise InputError(
            f"coding.kind is {coding.kind}, which needs the variances of a "
            f"{' or '.join(forms)} mixture, but codebook.path has none. Use codebook.kind=gmm."
        )
    return coding.resolved(
        best_sigma=curve.best if curve else None, codebook_sigma=vocabulary.sigma
    )


def write_draw(entry: Entry, picks: list[Pick], seed: int, about: str) -> None:
    """Store one draw's descriptors, as a block of one item."""
    descriptors = shuffled([gather(picks, seed)], seed, picks[0].names[0])
    positioned = descriptors.frames is not None
    write_block(entry, [descriptors], positioned=positioned, digests=[], skipped={}, about=about)


def trace_curve(
    entry: Entry, vocabulary: StoredVocabulary, draw: Entry, neighbors: Neighbors
) -> None:
    """Store one draw's reconstruction error over a range of sigmas, and its minimum."""
    curve = sigma_curve(*_values_and_codebook(vocabulary, draw), neighbors)
    about = f"{draw.attrs()['about']}, sigma curve, {neighbors} neighbors"
    sigmas, errors = curve.sigmas.tolist(), curve.errors.tolist()
    entry.write({}, about=about, sigmas=sigmas, errors=errors, best=curve.best, least=curve.least)


def measure_error(
    entry: Entry, vocabulary: StoredVocabulary, draws: list[Entry], coding: Coding
) -> None:
    """Store a coding's mean reconstruction error."""
    pairs = (_values_and_codebook(vocabulary, draw) for draw in draws)
    errors = [reconstruction_error([*book.queries(rows)], coding.encode) for rows, book in pairs]
    about = f"{draws[0].attrs()['about']}, reconstruction error, {coding.kind}"
    entry.write({}, about=about, error=np.mean(errors))


def _values_and_codebook(stored: StoredVocabulary, draw: Entry) -> tuple[FloatArray, Codebook]:
    [descriptors], vocabulary = read_block(draw), stored.load()
    assert descriptors is not None
    return vocabulary.transformed(descriptors), vocabulary.codebook
