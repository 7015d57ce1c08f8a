"""Reducing stored decision values to scores, calibrations and reviews, a chunk of items at a time.

Nothing is stored. A plan's last task gives the driver a few numbers for each item, and the memory
in its estimate is that of all the decision values behind it.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from softbow.classifiers import metrics
from softbow.classifiers.calibration import Calibration, calibrate, sample_step
from softbow.classifiers.metrics import Predictions, Thresholds
from softbow.classifiers.review import Classes, Review
from softbow.core.arrays import BoolArray, FloatArray, IntArray
from softbow.core.seeds import stream
from softbow.core.truth import Truth, class_sizes, dense
from softbow.report.outcome import ArmOutcome, DatasetOutcome, SplitOutcome
from softbow.runtime.tasks import Estimate, Task, plan_total
from softbow.storage.decision_blocks import Decisions, chunk_edges

OPERATIONS = 3000
"""Scoring and reviewing a decision value takes as long as this many."""
LEAST_TO_CALIBRATE = 10
MOST_RESAMPLED = 2000
"""Of more items or groups, about this many are bootstrapped, and the spread is scaled."""


def plan_scores(decisions: Decisions, dataset: DatasetOutcome) -> Task:
    """Plan the `SplitOutcome` of one fit, without its `decisions`."""
    chunks = [chunk for [chunk] in _chunks([decisions], dataset)]
    truth = dataset.truth[decisions.items]
    predicted = [
        _chunk_task("classify", predict_chunk, chunk, dataset.truth[chunk.items])
        for chunk in chunks
    ]
    thresholds = Task("classify", thresholds_of, (truth, predicted))
    counts = [_chunk_task("classify", count_reaching, chunk, thresholds) for chunk in chunks]
    args = truth, predicted, thresholds, plan_total("classify", sum, counts), dataset.multilabel
    return Task("classify", split_outcome, args, estimate=_size([decisions], dataset))


def plan_calibration(
    held_out: Sequence[Decisions], dataset: DatasetOutcome, balanced: bool
) -> Task:
    """Plan the `Calibration` that the decisions of some folds give."""
    items, chunks = _plan_sample(held_out, dataset)
    args = chunks, dataset.truth[items], np.ones(len(items), bool), dataset.multilabel, balanced
    return Task("classify", fit_calibration, args, estimate=_size(held_out, dataset))


def plan_review(arm: ArmOutcome) -> Task:
    """Plan the `Review` of all splits."""
    dataset, (calibrations, are_independent) = arm.dataset, _plan_calibrations(arm, "explain")
    held_out = [one.unshifted() for one in (*arm.held_out(), *arm.calibration_decisions)]
    independent = np.zeros(len(dataset.items), bool)
    for decisions, is_independent in zip(held_out, are_independent, strict=False):
        independent[decisions.items] = is_independent
    calibrations += [arm.calibration] * len(arm.calibration_decisions)
    sizes = class_sizes(dataset.truth)
    classes = Classes(sizes, dataset.multilabel, arm.is_balanced, arm.threshold_classes())
    blocks = []
    for chunk in _chunks(held_out, dataset):
        items = _union(chunk)
        about = dataset.truth[items], independent[items], classes
        estimate = Estimate(items=len(items))
        blocks.append(Task("explain", review, (chunk, calibrations, *about), estimate=estimate))
    return Task("explain", Review.joined, (blocks,), estimate=_size(held_out, dataset))


def plan_probabilities(arm: ArmOutcome) -> Task:
    """Plan, for each split, the probability of each test item's label.

    A split gets None if only its own labels could calibrate it.
    """
    splits = []
    for decisions, *how in zip(arm.held_out(), *_plan_calibrations(arm, "classify"), strict=True):
        chunks = plan_chunks(label_probabilities, decisions, arm.dataset, how[0]) if how[1] else []
        splits.append(Task("classify", _joined, (chunks,)))
    return Task("classify", list, (splits,), estimate=_size(arm.held_out(), arm.dataset))


def _plan_calibrations(arm: ArmOutcome, stage: str) -> tuple[list[Any], list[bool]]:
    """Give each split the model's calibration, or else plan one from the other splits' items.

    With too few of those it is from the split's own, and the second list has False.
    """
    dataset, tested = arm.dataset, arm.held_out()
    if arm.calibration:
        return [arm.calibration] * len(tested), [True] * len(tested)
    (items, chunks), calibrations, are_independent = _plan_sample(tested, dataset), [], []
    for decisions in tested:
        others = ~np.isin(items, decisions.items, kind="table")
        are_independent.append(enough := bool(others.sum() >= LEAST_TO_CALIBRATE))
        used = others | (not enough)
        args = chunks, dataset.truth[items], used, dataset.multilabel, arm.is_balanced
        calibrations.append(Task(stage, fit_calibration, args))
    return calibrations, are_independent


def plan_map_deviations(arm: ArmOutcome) -> Task:
    """Plan the `map_deviations` of an arm, from each item's mean decision values over splits."""
    dataset, tested = arm.dataset, _union(arm.held_out())
    _, firsts, units = np.unique(dataset.units(tested), return_index=True, return_inverse=True)
    share = min(MOST_RESAMPLED / len(firsts), 1.0)
    kept = (stream("resampled").random(len(tested)) < share)[firsts[units]]
    first_rows, items = (np.cumsum(kept) - 1)[firsts[units]][kept], tested[kept]
    sample = [d.only(np.intersect1d(d.items, items, assume_unique=True)) for d in arm.held_out()]
    chunks = [Task("explain", mean_values, (chunk,)) for chunk in _chunks(sample, dataset)]
    args = dataset.truth[items], chunks, first_rows, share
    return Task("explain", map_deviations, args, estimate=_size(arm.held_out(), dataset))


def plan_chunks(
    function: Callable[..., Any], decisions: Decisions, dataset: DatasetOutcome, *args: Any
) -> list[Task]:
    """Plan `function(chunk, *args)` for each chunk of one fit's decisions."""
    estimate = _size([decisions], dataset)
    chunks = _chunks([decisions], dataset)
    return [Task("classify", function, (chunk, *args), estimate=estimate) for [chunk] in chunks]


def predict_chunk(decisions: Decisions, truth: Truth) -> tuple[Predictions, FloatArray]:
    values = decisions.read()
    return Predictions.of(truth, values), metrics.true_values(truth, values)


def thresholds_of(truth: Truth, predicted: list[tuple[Predictions, FloatArray]]) -> Thresholds:
    return Thresholds.of(truth, [values for _, values in predicted])


def count_reaching(decisions: Decisions, thresholds: Thresholds) -> IntArray:
    return thresholds.count_reaching(decisions.read())


def split_outcome(
    truth: Truth,
    predicted: list[tuple[Predictions, FloatArray]],
    thresholds: Thresholds,
    reaching: IntArray,
    multilabel: bool,
) -> SplitOutcome:
    predictions = Predictions.joined([block for block, _ in predicted])
    precisions = thresholds.average_precisions(reaching)
    values = metrics.scores(truth, predictions, precisions, multilabel=multilabel)
    return SplitOutcome(None, values, precisions, predictions)


def fit_calibration(
    chunks: list[FloatArray], truth: Truth, used: BoolArray, multilabel: bool, balanced: bool
) -> Calibration:
    return calibrate(
        np.concatenate(chunks)[used], dense(truth)[used], multilabel=multilabel, balanced=balanced
    )


def review(
    chunk: list[Decisions],
    calibrations: list[Calibration],
    truth: Truth,
    independent: BoolArray,
    classes: Classes,
) -> Review:
    means = mean_values(chunk, [calibration.probabilities for calibration in calibrations])
    return Review.of(_union(chunk), means, dense(truth), independent, classes)


def label_probabilities(decisions: Decisions, calibration: Calibration) -> FloatArray:
    values = decisions.read()
    chances = calibration.probabilities(values - np.array(decisions.shifts, np.float32))
    return chances[np.arange(len(values)), values.argmax(axis=1)].astype(np.float32)


def _joined(chunks: list[FloatArray]) -> FloatArray | None:
    return np.concatenate(chunks) if chunks else None


def mean_values(
    chunk: list[Decisions], transforms: Sequence[Callable[[FloatArray], FloatArray]] = ()
) -> FloatArray:
    """Average each item's decision values over the fits that have it, each transformed first."""
    items, sums = _union(chunk), np.empty(0, np.float32)
    counts = np.zeros((len(items), 1), np.float32)
    for number, decisions in enumerate(chunk):
        if len(rows := items.searchsorted(decisions.items)):
            values = transforms[number](decisions.read()) if transforms else decisions.read()
            sums = sums if sums.size else np.zeros((len(items), values.shape[1]), np.float32)
            sums[rows] += values
            counts[rows] += 1
    sums /= counts
    return sums


def map_deviations(
    truth: Truth, chunks: list[FloatArray], units: IntArray, share: float
) -> FloatArray:
    maps = metrics.resampled_maps(dense(truth), np.concatenate(chunks), units)
    return np.sqrt(share) * (maps - np.nanmean(maps))


def _plan_sample(
    held_out: Sequence[Decisions], dataset: DatasetOutcome
) -> tuple[IntArray, list[Task]]:
    """Plan to read enough rows to calibrate on. Return their items, and a task for each chunk."""
    step = sample_step(sum(len(decisions.items) for decisions in held_out), len(dataset.classes))
    samples = [decisions.unshifted().only(decisions.items[::step]) for decisions in held_out]
    parts = [chunk for sample in samples for [chunk] in _chunks([sample], dataset)]
    chunks = [Task("classify", Decisions.read, (chunk,)) for chunk in parts]
    return np.concatenate([sample.items for sample in samples]), chunks


def _chunks(held_out: Sequence[Decisions], dataset: DatasetOutcome) -> Iterator[list[Decisions]]:
    """Yield, for each chunk of items that a task can take, every fit's decisions on them."""
    for first, stop in pairwise(chunk_edges(held_out, len(dataset.classes))):
        if len(_union(chunk := [decisions.between(first, stop) for decisions in held_out])):
            yield chunk


def _union(held_out: Sequence[Decisions]) -> IntArray:
    items = np.sort(np.concatenate([decisions.items for decisions in held_out]), kind="stable")
    return items[np.diff(items, prepend=-1) > 0]


def _chunk_task(stage: str, function: Callable[..., Any], chunk: Decisions, *args: Any) -> Task:
    return Task(stage, function, (chunk, *args), estimate=Estimate(items=len(chunk.items)))


def _size(held_out: Sequence[Decisions], dataset: DatasetOutcome) -> Estimate:
    return Estimate(memory=4 * len(dataset.classes) * sum(len(d.items) for d in held_out))
