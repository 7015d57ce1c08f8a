"""The `evaluate` command: a saved model's score on labelled data, as a run's tables and report."""

import shutil
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from itertools import chain, compress
from pathlib import Path
from typing import Any, cast
from unicodedata import normalize

import numpy as np
from rich.filesize import decimal

from softbow.api.model import uncalibrated
from softbow.api.model_runner import ModelRunner
from softbow.config.loading import load_config
from softbow.core.arrays import FloatArray
from softbow.core.atomic import temporary_name
from softbow.core.buckets import absolute
from softbow.core.errors import InputError
from softbow.core.items import Split
from softbow.core.text import counted
from softbow.core.truth import class_sizes
from softbow.datasets.copies import Copies
from softbow.datasets.files import TABLES, suffix
from softbow.datasets.layouts.table import keys_like
from softbow.datasets.listing import Listing
from softbow.datasets.readers.reader import Reading
from softbow.datasets.sources import with_column_keys
from softbow.datasets.splits import NOTHING
from softbow.model.pipeline import FittedPipeline
from softbow.model.record import short_digests
from softbow.planning.scoring import review_arms, rule_of, run_reductions, score_groups
from softbow.report.folder import check_out
from softbow.report.outcome import (
    ArmOutcome,
    DatasetOutcome,
    Evidence,
    Mistake,
    Outcome,
    StageTally,
)
from softbow.report.outputs import write_outputs
from softbow.runtime.retries import results_of
from softbow.stages import copies, explain
from softbow.stages.predict import EncodedBlock, decide, grey_thumbnail, thumbnails_of
from softbow.stages.score import plan_scores
from softbow.storage.decision_blocks import DecisionBlock, Decisions
from softbow.storage.store import Entry, Store, discard

SHOWN_CLASSES = 10


def evaluate(runner: ModelRunner, data: str, overrides: Sequence[str], out: Path) -> Outcome:
    """Score the model on the items whose classes it knows, and write the files of a run."""
    started, fitted = time.perf_counter(), runner.fitted
    check_out(out)
    listing, left_out = _labelled_listing(runner, data, overrides)
    with _scratch_store(runner, out, 4 * len(listing.items) * len(listing.classes)) as store:
        dataset, blocks, digests = _decide(runner, listing, store)
        test = np.flatnonzero(listing.labelled)
        if not len(test := test[~np.isin(test, [*dataset.skipped, *left_out])]):
            raise InputError(f"{data}: none of its labelled items can be read. Check the files.")
        dataset.splits = [Split(NOTHING, NOTHING, test)]
        dataset.skipped = left_out | dataset.skipped
        runner.note(*_warnings(fitted, dataset, digests))
        outcome = _score(runner, dataset, Decisions(test, blocks, fitted.shifts))
    [arm] = outcome.arms
    if not fitted.reader.arrays:
        outcome.evidence = [_evidence(fitted, arm)]
    for stage, seconds in runner.executor.seconds.items():
        outcome.stages[stage] = StageTally(seconds)
    outcome.notes, outcome.seconds = runner.notes, time.perf_counter() - started
    outcome.scored_by = f"on {counted(len(test), 'item')}"
    with runner.executor.progress.doing("writing the report"):
        write_outputs(outcome, out)
    return outcome


@contextmanager
def _scratch_store(runner: ModelRunner, out: Path, size: int) -> Iterator[Store]:
    """Make room for the decision values: beside `out`, or in the store if workers are elsewhere."""
    is_local = runner.executor.is_local
    near = out.absolute() if is_local else Path(runner.executor.store.root)
    if not is_local:
        runner.executor.store.prepare()
    if not runner.shares_disk:
        store = Store(f"{runner.executor.store.root}/{temporary_name(near).name}")
        try:
            yield store
        finally:
            discard(Entry(store.root, "classify", key) for key in store.keys("classify"))
        return
    store = Store(temporary_name(next(f for f in (near, *near.parents) if f.is_dir()) / "scratch"))
    if size > store.free_bytes():
        raise InputError(
            f"Scoring needs {decimal(size)} for a while in {Path(store.root).parent}, which has "
            f"{decimal(store.free_bytes())} free. Free some, or choose another "
            + ("--out." if is_local else "--store.")
        )
    try:
        yield store
    finally:
        shutil.rmtree(store.root, ignore_errors=True)


def _labelled_listing(
    runner: ModelRunner, data: str, overrides: Sequence[str]
) -> tuple[Listing, dict[int, str]]:
    """List the data under the model's classes, and say why each item of another is not scored."""
    classes, fitted = runner.classes(), runner.fitted
    for key in (text.partition("=")[0].strip() for text in overrides):
        section, name, *_ = *key.split("."), ""
        if section != "dataset" or name in ("", "splits", "copies", *Reading.model_fields):
            raise InputError(f"--set: {key} is fixed by the model. Only what is listed can be set.")
    with runner.executor.progress.doing("listing the files"):

        def list_with(keys: Mapping[str, Any]) -> Listing:
            sweep = load_config({"dataset": keys} if keys else {}, data=data, overrides=overrides)
            return sweep.arm(None).dataset.listing(runner.indexer)

        path, trained_on, keys = absolute(data), fitted.settings.get("dataset", {}), {}
        if suffix(path) not in TABLES:
            listing = with_column_keys(list_with, trained_on)
        else:
            with suppress(
                InputError, OSError
            ):  # If the table needs other keys, --set may give them.
                keys = keys_like(trained_on, path)
            listing = list_with(keys)
    if listing.reader.arrays != fitted.reader.arrays:
        wanted = "arrays of descriptors" if fitted.reader.arrays else "images"
        raise InputError(f"{data}: this model was trained on {wanted}. Give it {wanted}.")
    if not listing.classes:
        raise InputError(f"{data} has no labels. Give a folder for each class, or use predict.")
    # macOS names folders with decomposed accents.
    spellings = {normalize("NFC", label): label for label in classes}
    known = {
        c: spellings[key] for c in listing.classes if (key := normalize("NFC", c)) in spellings
    }
    if fitted.classifier.is_one_class:
        if classes[0] not in known.values():
            raise InputError(
                f'{data}: no item is "{classes[0]}", the class that the model takes as normal. Its '
                f"classes are: {', '.join(listing.classes[:SHOWN_CLASSES])}. Rename one."
            )
        known = {c: known.get(c, classes[1]) for c in listing.classes}
    unknown = ", ".join([c for c in listing.classes if c not in known][:SHOWN_CLASSES])
    if not known:
        theirs = ", ".join(classes[:SHOWN_CLASSES])
        raise InputError(
            f"{data}: the model knows none of its classes ({unknown}). It has: {theirs}."
        )
    runner.executor.progress.say(*listing.overview())
    multilabel, items, left_out = listing.multilabel or fitted.multilabel, [], {}
    for index, item in enumerate(listing.items):
        labels = item.labels and tuple(known[label] for label in item.labels if label in known)
        if item.labels and not labels and not multilabel:
            left_out[index], labels = f'the model does not know the class "{item.labels[0]}"', None
        items.append(item._replace(labels=labels))
    if unknown:
        lost = f"their {counted(len(left_out), 'item')}" if left_out else "them"
        runner.note(f"The model does not know these classes: {unknown}. The scores omit {lost}.")
    if unlabelled := len(items) - int(listing.labelled.sum()):
        runner.note(f"Not scored, for lack of a label: {counted(unlabelled, 'item')}.")
    listing = replace(listing, items=items, classes=classes, multilabel=multilabel)
    return replace(listing, reader=fitted.reader), left_out


def _decide(
    runner: ModelRunner, listing: Listing, store: Store
) -> tuple[DatasetOutcome, list[DecisionBlock], list[str | None]]:
    """Have the workers put the decision values in `store`, and describe the data as they saw it.

    The last list has each item's digest.
    """
    with_copies = not listing.reader.arrays
    use = partial(store_decisions, store, with_copies)
    view = grey_thumbnail if with_copies else None
    skipped, digests, blank = dict[int, str](), [], list[int]()
    blocks, entries, ranges = [], [], []
    for indices, result in runner.run("predict", listing, use, view):
        skipped |= result.skipped
        digests += result.output
        blank += sorted(result.blank)
        entries.append(entry := store.entry("classify", indices.start))
        ranges.append(indices)
        blocks.append(DecisionBlock.stored(np.array(indices), entry, indices.start))
    searches = copies.plan_search(copies.Thumbnails(entries, ranges)) if with_copies else []
    sets = Copies.of(digests, chain(*results_of(runner.executor, searches)))
    dataset = DatasetOutcome.of(listing, [], skipped, blank, digests, sets)
    return dataset, blocks, digests


def store_decisions(
    store: Store, with_thumbnails: bool, fitted: FittedPipeline, block: EncodedBlock
) -> list[str | None]:
    """Store a block's decision values, and return its items' digests."""
    arrays = {"thumbnails": thumbnails_of(block)} if with_thumbnails else {}
    store.entry("classify", block.first).write(arrays | {"decisions": decide(fitted, block)})
    return [block.digests.get(index) for index in block.indices]


def _score(runner: ModelRunner, dataset: DatasetOutcome, decisions: Decisions) -> Outcome:
    fitted, executor = runner.fitted, runner.executor
    [split] = run_reductions(executor, [plan_scores(decisions, dataset)])
    split.values["dimensions"], split.decisions = fitted.dimensions, decisions
    arm = ArmOutcome(
        "default",
        {},
        fitted.settings,
        "train",
        dataset,
        [split],
        [],
        None,
        fitted.calibration,
        **rule_of(fitted.classifier),
    )
    outcome = Outcome(dataset.name, fitted.settings, [], [arm], None, None, "balanced_accuracy")
    review_arms(executor, outcome)
    score_groups(executor, arm, fitted.rule_for_groups())
    if dataset.result_files:  # They are written after the stored values have gone.
        block = DecisionBlock(decisions.items, decisions.read().copy)
        split.decisions = Decisions(decisions.items, [block])
    return outcome


def _warnings(
    fitted: FittedPipeline, dataset: DatasetOutcome, digests: list[str | None]
) -> list[str]:
    test, notes = dataset.splits[0].test, uncalibrated(fitted)
    seen = test[np.isin(short_digests([digests[i] for i in test.tolist()]), fitted.record.digests)]
    if len(seen):
        notes.append(
            f"The model was trained on {len(seen):,} of these {len(test):,} items, such as "
            f"{dataset.items[seen[0]].name}, so the score is too high."
        )
    if not len(fitted.record.digests):
        notes.append("This model does not say what it was trained on. Check that these are new.")
    if absent := list(compress(dataset.classes, class_sizes(dataset.truth[test]) == 0)):
        shown = ", ".join(absent[:SHOWN_CLASSES])
        notes.append(f"The score leaves out {counted(len(absent), 'class')} with no item: {shown}.")
    return notes


def _evidence(fitted: FittedPipeline, arm: ArmOutcome) -> Evidence:
    def pictured(verdicts: list[explain.Verdict], heat_maps: int) -> list[Mistake]:
        pictures = []
        for number, verdict in enumerate(verdicts):
            image = cast(FloatArray, fitted.reader.read(arm.dataset.items[verdict[0]])[0])
            heat = (
                explain.heat_picture(fitted, image, fitted.describe(image))
                if number < heat_maps
                else None
            )
            pictures.append(Mistake(*verdict, explain.middle_square(image), heat))
        return pictures

    mistakes = pictured(explain.worst_mistakes(arm)[0], explain.HEAT_MAPS)
    return Evidence(arm.name, mistakes, [], pictured(explain.doubted_labels(arm), 0))
