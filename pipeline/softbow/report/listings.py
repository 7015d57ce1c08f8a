"""The files that have a row for each item."""

from collections import Counter
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import NamedTuple

import numpy as np

from softbow.core.arrays import Array
from softbow.core.items import Item
from softbow.core.text import NAMED, counted
from softbow.report import operating_points
from softbow.report.files import csv_block, csv_lines, text_field, text_fields
from softbow.report.folder import safe_name
from softbow.report.outcome import ArmOutcome, DatasetOutcome, GroupOutcome
from softbow.report.scores import Ranking

BLOCK_ROWS = 5000

CsvRows = Iterator[tuple[object, ...]]


class Fields(NamedTuple):
    """A dataset's texts as CSV fields, made once for all the rows that repeat them."""

    paths: Array
    truths: Array
    classes: Array

    @classmethod
    def of(cls, dataset: DatasetOutcome) -> "Fields":
        labellings = [item.labels for item in dataset.items]
        truths = {labels: text_field(";".join(labels or ())) for labels in set(labellings)}
        paths = text_fields([item.name for item in dataset.items])
        columns = paths, [*map(truths.get, labellings)], text_fields(dataset.classes)
        return cls(*(np.array(column, object) for column in columns))


def listings(arms: list[ArmOutcome], rankings: list[Ranking]) -> dict[str, Iterator[str]]:
    """Give each file's name and its text, which is made piece by piece as it is read."""
    fields = {id(ranking.dataset): Fields.of(ranking.dataset) for ranking in rankings}
    points = (row for r in rankings if r.best for row in operating_points.rows(r.best, r.name))
    files = {
        "predictions.csv": _predictions(arms, fields),
        "splits.csv": _splits(rankings, fields),
        "skipped.csv": csv_lines(["path", "reason", "dataset"], _skipped(rankings)),
        "duplicates.csv": csv_lines(
            ["set", "path", "truth", "leaking_splits", "dataset", "similarity", "labels_differ"],
            _duplicates(rankings),
        ),
        "label_issues.csv": _label_issues(rankings, fields),
        "operating_points.csv": csv_lines(operating_points.COLUMNS, points),
    }
    if groups := arms[0].groups:  # Only a model's one arm has them.
        files["groups.csv"] = _groups(arms[0].dataset, groups)
    return files


def result_files(arms: list[ArmOutcome]) -> dict[str, list[str]]:
    """A challenge's own result files, as result_files/<arm>/<name>."""
    files = {}
    folders: set[str] = set()
    for arm in arms:
        folder = safe_name(arm.name)
        while folder.casefold() in folders:
            folder += f"-{len(folders)}"
        folders.add(folder.casefold())
        for number, decisions in enumerate(split.decisions for split in arm.splits):
            if decisions is None or arm.dataset.result_files is None:
                continue
            place = [folder, f"split-{number}"] if len(arm.splits) > 1 else [folder]
            for name, text in arm.dataset.result_files(decisions.items, decisions.read()).items():
                parts = map(safe_name, PurePosixPath(name).parts)
                files["/".join(["result_files", *place, *parts])] = [text]
    return files


def leaking_splits(dataset: DatasetOutcome) -> list[int]:
    """For each set of duplicates, the splits that test on one copy and learn from another."""
    if not dataset.duplicates:
        return []
    set_of = {index: number for number, same in enumerate(dataset.duplicates) for index in same}
    leaks = Counter(
        n for split in dataset.splits for n in {set_of[i] for i in dataset.leaking(split)}
    )
    return [leaks[number] for number in range(len(dataset.duplicates))]


def labels_differ(dataset: DatasetOutcome, copies: list[int]) -> bool:
    """Tell whether the labelled items of a set of duplicates disagree."""
    return len({dataset.items[index].labels for index in copies} - {None}) > 1


def duplicates_summary(dataset: DatasetOutcome) -> str:
    """Count the sets of duplicates, and those that cross a split or differ in label."""
    crossing = sum(map(bool, leaking_splits(dataset)))
    differing = sum(labels_differ(dataset, copies) for copies in dataset.duplicates)
    parts = [f"{counted(len(dataset.duplicates), 'set')} of duplicates"]
    parts += [f"{crossing:,} on both sides of a split"] * bool(crossing)
    return ", ".join(parts + [f"{differing:,} with different labels"] * bool(differing))


def item_warnings(dataset: DatasetOutcome) -> list[str]:
    """Name the first few items that are skipped, blank or copied to both sides of a split."""
    items, leaks = dataset.items, zip(dataset.duplicates, leaking_splits(dataset), strict=True)
    leaking = [
        f"{'Copies' if dataset.similarities.keys() & same else 'Identical items'} on both sides of "
        f"a split: {', '.join(items[index].name for index in same[:4])}."
        for same, count in leaks
        if count
    ]
    flat = "is flat or smaller than a patch. It is kept, but says nothing."
    lines = []
    for kind, texts in {
        "skipped": [f"Skipped {items[i].name}: {why}." for i, why in dataset.skipped.items()],
        "blank": [f"{items[index].name} {flat}" for index in dataset.blank],
        "duplicate": leaking,
    }.items():
        lines += texts[:NAMED]
        if len(texts) > NAMED:
            lines.append(f"{len(texts) - NAMED:,} more {kind} items are listed in the outputs.")
    return lines


def truth(item: Item) -> str:
    return ";".join(item.labels or ())


def _predictions(arms: list[ArmOutcome], fields: dict[int, Fields]) -> Iterator[str]:
    yield "arm,split,path,truth,label,score,probability,group\n"
    for arm in arms:
        paths, truths, classes = fields[id(arm.dataset)]
        groups = np.array(text_fields([group or "" for group in arm.dataset.given_groups]), object)
        for number, test, predictions in arm.predicted():
            chances = arm.splits[number].probabilities
            for rows in _blocks(len(test)):
                texts = paths[test[rows]], truths[test[rows]], classes[predictions.labels[rows]]
                scores = [*map(str, predictions.scores[rows].tolist())]
                sure = "" if chances is None else _rounded(chances[rows])
                own = groups[test[rows]] if len(groups) else ""
                yield csv_block(text_field(arm.name), str(number), *texts, scores, sure, own)


def _groups(dataset: DatasetOutcome, groups: GroupOutcome) -> Iterator[str]:
    truths, labels = ([dataset.classes[n] for n in own] for own in (groups.classes, groups.labels))
    rows = zip(groups.names, truths, labels, *groups[3:], strict=True)
    return csv_lines(["group", "truth", "label", "score", "probability", "items"], rows)


def _rounded(probabilities: Array) -> list[str]:
    return [*map(str, probabilities.astype(float).round(6).tolist())]


def _splits(rankings: list[Ranking], fields: dict[int, Fields]) -> Iterator[str]:
    yield "split,path,part,truth,dataset\n"
    for ranking in rankings:
        paths, truths, _ = fields[id(ranking.dataset)]
        for number, split in enumerate(ranking.dataset.splits):
            for part, indices in vars(split).items():
                for rows in _blocks(len(indices)):
                    names, labels = paths[indices[rows]], truths[indices[rows]]
                    yield csv_block(str(number), names, part, labels, text_field(ranking.name))


def _skipped(rankings: list[Ranking]) -> CsvRows:
    for ranking in rankings:
        for index, reason in sorted(ranking.dataset.skipped.items()):
            yield ranking.dataset.items[index].name, reason, ranking.name


def _duplicates(rankings: list[Ranking]) -> CsvRows:
    for ranking in rankings:
        dataset = ranking.dataset
        for number, leaks in enumerate(leaking_splits(dataset)):
            differ = int(labels_differ(dataset, dataset.duplicates[number]))
            for index in dataset.duplicates[number]:
                item = dataset.items[index]
                similarity = round(dataset.similarities.get(index, 1.0), 4)
                yield number, item.name, truth(item), leaks, ranking.name, similarity, differ


def _label_issues(rankings: list[Ranking], fields: dict[int, Fields]) -> Iterator[str]:
    yield "path,truth,label,probability,dataset,doubtful\n"
    for ranking in rankings:
        if not (review := ranking.best and ranking.best.review):
            continue
        (paths, truths, classes), order = fields[id(ranking.dataset)], review.worst_first()
        for rows in (order[block] for block in _blocks(len(order))):
            items = review.items[rows]
            texts = paths[items], truths[items], classes[review.labels[rows]]
            probabilities = _rounded(review.probabilities[rows])
            doubtful = np.array(["False", "True"], object)[review.doubtful[rows].astype(int)]
            yield csv_block(*texts, probabilities, text_field(ranking.name), doubtful)


def _blocks(rows: int) -> Iterator[slice]:
    return (slice(first, first + BLOCK_ROWS) for first in range(0, rows, BLOCK_ROWS))
