"""Carrying out `suggest`: fit to the labels that there are, and choose the items to label next."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from softbow.config.arm import Sweep
from softbow.core import sizes
from softbow.core.arrays import FloatArray, IntArray
from softbow.core.errors import InputError
from softbow.core.items import Split
from softbow.core.seeds import hashes
from softbow.core.truth import class_sizes
from softbow.datasets.copies import grouped_with_copies
from softbow.datasets.listing import Listing
from softbow.datasets.splits import NOTHING, folds_of_few_labels
from softbow.planning.binding import ExtractedArm
from softbow.planning.copies import with_copies
from softbow.planning.fitting import plan_or_raise
from softbow.planning.jobs import make_job
from softbow.planning.plan import bind_arms, list_datasets
from softbow.planning.runner import learn_vocabularies, run_extract, run_jobs
from softbow.planning.scoring import run_reductions
from softbow.planning.session import Session
from softbow.report.listings import item_warnings
from softbow.runtime.executor import Executor
from softbow.runtime.retries import results_of
from softbow.runtime.tasks import Task
from softbow.stages.kernel import plan_kernel
from softbow.stages.score import plan_calibration, plan_chunks
from softbow.stages.suggest import ChannelKernel, Guesses, choose, guess


class Suggestion(NamedTuple):
    item: int
    guess: str | None
    probability: float


def suggest_items(sweep: Sweep, executor: Executor, count: int) -> tuple[Listing, list[Suggestion]]:
    """Choose the items of a sweep's only dataset that should be labelled next.

    Items are named by their whole paths, as in the page's table, so each round reuses the store.
    """
    session, arm = Session(executor, sweep.limits), sweep.arm(None)
    arm = replace(arm.with_dataset(copies="together"), classifier=arm.classifier.for_guessing())
    [listing] = list_datasets(session, [arm])
    if listing.multilabel:
        raise InputError(
            f"{arm.dataset.path} has items with several labels. suggest takes one each."
        )
    if listing.labelled.all():
        raise InputError(
            f"Every item of {arm.dataset.path} has a label, so there is nothing to suggest. Put "
            "new images beside the class folders, or list them in a table with an empty label."
        )
    listing = replace(listing, items=[i._replace(name=i.whole_name) for i in listing.items])
    [bound] = bind_arms(session, [arm], [listing])

    def attempt() -> list[Suggestion]:
        [extracted] = with_copies(session, [run_extract(session, [bound])[bound]])
        executor.progress.say(*item_warnings(extracted.outcome([])))
        grouped = grouped_with_copies(listing, extracted.copies.sets)
        return _suggest(session, replace(extracted, bound=bound.with_listing(grouped)), count)

    return listing, session.until_done(attempt)


def _suggest(session: Session, arm: ExtractedArm, count: int) -> list[Suggestion]:
    listing, candidates = arm.bound.listing, _candidates(arm)
    if not len(candidates):
        raise InputError(
            f"{listing.name} has nothing to suggest: each of its unlabelled items is blank, "
            "unreadable, in a test part or a copy of a labelled one."
        )
    if len(candidates) < count:
        session.note(f"Only {len(candidates):,} items can be suggested, and not {count:,}.")
    known = Split(np.flatnonzero(arm.readable & listing.labelled), NOTHING, NOTHING)
    guesses = _guesses(session, arm, known, candidates)
    weights: FloatArray = np.ones(len(candidates))
    if guesses:  # From nearly 0 for the surest item to 1 for the least sure.
        weights -= guesses.margins.argsort(kind="stable").argsort() / len(candidates)
    sample, weights = _sample(listing, candidates, weights, max(sizes.FOR_SUGGESTING, 2 * count))
    labelled = known.train[listing.ranking(known.train)[: sizes.FOR_SUGGESTING]]
    items = np.union1d(candidates[sample], labelled)
    args = _kernels(session, arm, known, items), items, listing.labelled[items], weights, count
    [chosen] = results_of(session.executor, [Task("explain", choose, args)])
    if not guesses:
        return [Suggestion(index, None, np.nan) for index in chosen.tolist()]
    rows = zip(chosen.tolist(), candidates.searchsorted(chosen), strict=True)
    return [
        Suggestion(index, listing.classes[guesses.labels[row]], float(guesses.probabilities[row]))
        for index, row in rows
    ]


def _candidates(arm: ExtractedArm) -> IntArray:
    """List the items that may be suggested. Of a set of copies with no label, that is the first."""
    listing = arm.bound.listing
    usable = arm.readable & ~arm.is_blank & ~listing.labelled
    usable &= [not item.held_out for item in listing.items]
    for same in arm.copies.sets:
        free = [index for index in same if usable[index]]
        usable[free[int(not listing.labelled[same].any()) :]] = False
    return np.flatnonzero(usable)


def _guesses(
    session: Session, arm: ExtractedArm, known: Split, candidates: IntArray
) -> Guesses | None:
    """Fit to the labelled items, if they are of two classes or more, and decide the candidates."""
    listing, seed = arm.bound.listing, arm.bound.arm.seed
    if not arm.bound.supervised or np.count_nonzero(class_sizes(listing.truth[known.train])) < 2:
        return None
    splits = [replace(known, test=candidates), *folds_of_few_labels(listing, known.train, seed)]
    splits = splits[:2] if len(known.train) > sizes.FOR_KERNEL else splits
    fits = run_jobs(session, [make_job(arm, split, splits, known) for split in splits])
    plans = [plan_or_raise(session, fit) for fit in fits.results.values()]
    decided, *held_out = [plan.classify.decisions for plan in plans if plan.classify]
    dataset, balanced = arm.outcome([]), arm.bound.arm.classifier.is_balanced()
    calibration = plan_calibration(held_out, dataset, balanced) if held_out else None
    chunks = run_reductions(session.executor, plan_chunks(guess, decided, dataset, calibration))
    return Guesses(*map(np.concatenate, zip(*chunks, strict=True)))


def _sample(
    listing: Listing, candidates: IntArray, weights: FloatArray, most: int
) -> tuple[IntArray, FloatArray]:
    """Keep at most so many candidates, the weightier ones more often. Give their rows and weights.

    This is priority sampling (Duffield, Lund and Thorup, 2007), so weighted sums stay unbiased.
    """
    if len(candidates) <= most:
        return np.arange(len(candidates)), weights
    priorities = weights / ((hashes(listing.loose_names, "suggest")[candidates] + 1.0) / 2**64)
    order = np.argsort(-priorities, kind="stable")
    return (rows := np.sort(order[:most])), np.maximum(weights[rows], priorities[order[most]])


def _kernels(
    session: Session, arm: ExtractedArm, known: Split, items: IntArray
) -> list[ChannelKernel]:
    """Store each channel's kernel between these items, and all signatures for the next round."""
    jobs, kernels, tasks = make_job(arm, known, [known]).channels, [], list[Task]()
    planned = learn_vocabularies(session, jobs)
    for channel, job in zip(arm.bound.channels, jobs, strict=True):
        encoding, among = planned[job].encoding, Split(items, NOTHING, NOTHING)
        tiling = plan_kernel(session.store, encoding, channel.kernel, [among])
        tiles = [tile for tile, _ in tiling]
        kernels.append(ChannelKernel(channel.kernel, tiles, encoding.signatures.parts))
        tasks += [*(task for _, task in tiling), *encoding.tasks]
    session.compute(tasks)
    session.check(tasks)
    return kernels
