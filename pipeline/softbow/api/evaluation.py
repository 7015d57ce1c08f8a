"""The `evaluate` command: a saved model's score on labelled data, as a run's tables and report."""

import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import cast
from unicodedata import normalize

import numpy as np

from softbow.api.model import UNCALIBRATED
from softbow.api.model_runner import ModelRunner
from softbow.classifiers.metrics import average_precisions, scores
from softbow.config.loading import load_config
from softbow.core.arrays import FloatArray
from softbow.core.errors import InputError
from softbow.core.items import Split
from softbow.core.text import counted
from softbow.datasets.listing import Listing
from softbow.datasets.readers.reader import Reading
from softbow.datasets.splits import NOTHING
from softbow.model.files import GROUP
from softbow.model.pipeline import FittedPipeline
from softbow.model.record import short_digests
from softbow.neighbors.copies import SIDE, find_copies
from softbow.report.folder import check_out
from softbow.report.outcome import (
    ArmOutcome,
    DatasetOutcome,
    Evidence,
    Mistake,
    Outcome,
    SplitOutcome,
    StageTally,
)
from softbow.report.outputs import write_outputs
from softbow.stages import copies, explain
from softbow.stages.predict import decide, grey_thumbnail

SHOWN_CLASSES = 10


def evaluate(runner: ModelRunner, data: str, overrides: Sequence[str], out: Path) -> Outcome:
    """Score the model on the items whose classes it knows, and write the files of a run."""
    started, fitted = time.perf_counter(), runner.fitted
    check_out(out)
    if (out / GROUP).exists():
        raise InputError(f"--out: {out} holds a model and its report. Choose another --out.")
    listing, left_out = _labelled_listing(runner, data, overrides)
    dataset, decisions, digests = _decide(runner, listing)
    test = np.setdiff1d(np.flatnonzero(listing.labelled), [*dataset.skipped, *left_out])
    if not len(test):
        raise InputError(f"{data}: none of its labelled items can be read. Check the files.")
    dataset.splits, dataset.skipped = [Split(NOTHING, NOTHING, test)], left_out | dataset.skipped
    runner.note(*_warnings(fitted, dataset, digests))
    truth, decisions = dataset.truth[test], decisions[test]
    values = scores(truth, decisions, multilabel=dataset.multilabel) | {
        "dimensions": fitted.dimensions
    }
    split = SplitOutcome(None, values, average_precisions(truth, decisions), decisions.view)
    arm = ArmOutcome(
        "default", {}, fitted.settings, "train", dataset, [split], [], None, fitted.calibration
    )
    outcome = Outcome(listing.name, fitted.settings, [], [arm], None, None, "balanced_accuracy")
    if not fitted.reader.arrays:
        outcome.evidence = [_evidence(fitted, arm)]
    outcome.stages = {
        name: StageTally(seconds) for name, seconds in runner.executor.seconds.items()
    }
    outcome.notes, outcome.seconds = runner.notes, time.perf_counter() - started
    outcome.method = f"on {counted(len(test), 'item')}"
    write_outputs(outcome, out)
    return outcome


def _labelled_listing(
    runner: ModelRunner, data: str, overrides: Sequence[str]
) -> tuple[Listing, dict[int, str]]:
    """List the data under the model's classes, and say why each item of another is not scored."""
    classes, fitted = runner.classes(), runner.fitted
    for key in (text.partition("=")[0].strip() for text in overrides):
        section, name, *_ = *key.split("."), ""
        if section != "dataset" or name in ("", "splits", *Reading.model_fields):
            raise InputError(f"--set: {key} is fixed by the model. Only what is listed can be set.")
    listing = load_config({}, data=data, overrides=overrides).arm(None).dataset.listing()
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
        lost = f"Their {counted(len(left_out), 'item')}" if left_out else "They"
        runner.note(f"The model does not know these classes: {unknown}. {lost} are not scored.")
    if unlabelled := len(items) - int(listing.labelled.sum()):
        runner.note(f"Not scored, for lack of a label: {counted(unlabelled, 'item')}.")
    listing = replace(listing, items=items, classes=classes, multilabel=multilabel)
    return replace(listing, reader=fitted.reader), left_out


def _decide(
    runner: ModelRunner, listing: Listing
) -> tuple[DatasetOutcome, FloatArray, dict[int, str]]:
    """Describe the data as the model saw it, with each item's decision values and digest."""
    with_copies = not listing.reader.arrays and len(listing.items) <= copies.MOST_ITEMS
    thumbnails = np.zeros((len(listing.items) * with_copies, SIDE, SIDE), np.uint8)
    skipped, digests, blank, decisions = dict[int, str](), dict[int, str](), list[int](), []
    for _, result in runner.run(
        "predict", listing, decide, grey_thumbnail if with_copies else None
    ):
        skipped |= result.skipped
        digests |= result.digests
        blank += sorted(result.blank)
        decisions.append(result.output)
        for index, thumbnail in result.views.items():
            thumbnails[index] = thumbnail
    dataset = DatasetOutcome.of(listing, [], skipped, blank, digests)
    if with_copies:
        dataset.add_copies(find_copies(thumbnails, range(len(thumbnails))))
    return dataset, np.vstack(decisions), digests


def _warnings(
    fitted: FittedPipeline, dataset: DatasetOutcome, digests: dict[int, str]
) -> list[str]:
    test, notes = dataset.splits[0].test, [UNCALIBRATED] * (fitted.calibration is None)
    seen = test[np.isin(short_digests([digests[i] for i in test.tolist()]), fitted.record.digests)]
    if len(seen):
        notes.append(
            f"The model was trained on {len(seen):,} of these {len(test):,} items, such as "
            f"{dataset.items[seen[0]].name}, so the score is too high."
        )
    if not len(fitted.record.digests):
        notes.append("This model does not say what it was trained on. Check that these are new.")
    if absent := [dataset.classes[c] for c in np.flatnonzero(~dataset.truth[test].any(axis=0))]:
        shown = ", ".join(absent[:SHOWN_CLASSES])
        notes.append(f"The score leaves out {counted(len(absent), 'class')} with no item: {shown}.")
    return notes


def _evidence(fitted: FittedPipeline, arm: ArmOutcome) -> Evidence:
    def pictured(verdicts: list[explain.Verdict], heat_maps: int) -> list[Mistake]:
        found = []
        for number, verdict in enumerate(verdicts):
            image = cast(FloatArray, fitted.reader.read(arm.dataset.items[verdict[0]])[0])
            heat = explain.heat_picture(fitted, image) if number < heat_maps else None
            found.append(Mistake(*verdict, explain.middle_square(image), heat))
        return found

    mistakes = pictured(explain.worst_mistakes(arm)[0], explain.HEAT_MAPS)
    return Evidence(arm.name, mistakes, [], pictured(explain.doubted_labels(arm), 0))
