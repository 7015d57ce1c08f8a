"""The files that have a row for each item."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import repeat
from pathlib import PurePosixPath

import numpy as np

from softbow.core.items import Item
from softbow.core.text import counted
from softbow.report.files import csv_lines
from softbow.report.folder import safe_name
from softbow.report.outcome import ArmOutcome, DatasetOutcome
from softbow.report.review import Review
from softbow.report.scores import Ranking, decided

NAMED = 10
"""How many items of a kind the terminal names. The output files name them all."""

CsvRows = Iterator[tuple[object, ...]]


def listings(
    arms: list[ArmOutcome], rankings: list[Ranking], reviews: dict[str, Review]
) -> dict[str, Iterator[str]]:
    """Each file's name and its lines, which are made as they are read."""
    return {
        "predictions.csv": csv_lines(
            ["arm", "split", "path", "truth", "label", "score"], _predictions(arms)
        ),
        "splits.csv": csv_lines(["split", "path", "part", "truth", "dataset"], _splits(rankings)),
        "skipped.csv": csv_lines(["path", "reason", "dataset"], _skipped(rankings)),
        "duplicates.csv": csv_lines(
            ["set", "path", "truth", "leaking_splits", "dataset", "similarity", "labels_differ"],
            _duplicates(rankings),
        ),
        "label_issues.csv": csv_lines(
            ["path", "truth", "label", "probability", "dataset", "doubtful"],
            _label_issues(rankings, reviews),
        ),
    }


def result_files(arms: list[ArmOutcome]) -> dict[str, list[str]]:
    """A challenge's own result files, as result_files/<arm>/<name>."""
    files = {}
    folders: set[str] = set()
    for arm in arms:
        folder = safe_name(arm.name)
        while folder.casefold() in folders:
            folder += f"-{len(folders)}"
        folders.add(folder.casefold())
        for number, test, decisions in decided(arm):
            place = [folder, f"split-{number}"] if len(arm.splits) > 1 else [folder]
            for name, text in arm.dataset.result_files(test, decisions).items():
                parts = map(safe_name, PurePosixPath(name).parts)
                files["/".join(["result_files", *place, *parts])] = [text]
    return files


def leaking_splits(dataset: DatasetOutcome) -> list[int]:
    """For each set of duplicates, the splits that test on one copy and learn from another."""
    counts = [0] * len(dataset.duplicates)
    for split in dataset.splits if counts else []:
        seen, tested = {*split.train.tolist(), *split.val.tolist()}, set(split.test.tolist())
        for number, copies in enumerate(dataset.duplicates):
            counts[number] += not seen.isdisjoint(copies) and not tested.isdisjoint(copies)
    return counts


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
    """Name the first few items that are skipped, blank or on both sides of a split."""
    items, leaks = dataset.items, zip(dataset.duplicates, leaking_splits(dataset), strict=True)
    leaking = [", ".join(items[i].name for i in same[:4]) for same, count in leaks if count]
    flat = "is flat or smaller than a patch. It is kept, but says nothing."
    lines = []
    for kind, found in {
        "skipped": [f"Skipped {items[i].name}: {why}." for i, why in dataset.skipped.items()],
        "blank": [f"{items[index].name} {flat}" for index in dataset.blank],
        "identical": [f"Identical items on both sides of a split: {names}." for names in leaking],
    }.items():
        lines += found[:NAMED]
        if len(found) > NAMED:
            lines.append(f"{len(found) - NAMED:,} more {kind} items are listed in the outputs.")
    return lines


def remark_lines(remarks: Iterable[tuple[str, str]]) -> list[str]:
    """Make one line of each distinct remark, from pairs of an item's name and a remark."""
    names = defaultdict(list)
    for name, text in remarks:
        names[text].append(name)
    return [
        f"{these[0]}{f' and {len(these) - 1:,} more' if these[1:] else ''}: {text}."
        for text, these in names.items()
    ]


def truth(item: Item) -> str:
    return ";".join(item.labels or ())


def _predictions(arms: list[ArmOutcome]) -> CsvRows:
    for arm in arms:
        items, classes = arm.dataset.items, arm.dataset.classes
        for number, test, decisions in decided(arm):
            tested = [items[index] for index in test.tolist()]
            yield from zip(
                repeat(arm.name),
                repeat(str(number)),
                [item.name for item in tested],
                map(truth, tested),
                [classes[winner] for winner in np.argmax(decisions, axis=1).tolist()],
                decisions.max(axis=1).tolist(),
            )


def _splits(rankings: list[Ranking]) -> CsvRows:
    for ranking in rankings:
        for number, split in enumerate(ranking.dataset.splits):
            for part, indices in ("train", split.train), ("val", split.val), ("test", split.test):
                for index in indices.tolist():
                    item = ranking.dataset.items[index]
                    yield number, item.name, part, truth(item), ranking.name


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


def _label_issues(rankings: list[Ranking], reviews: dict[str, Review]) -> CsvRows:
    for ranking in (ranking for ranking in rankings if ranking.best):
        items, classes = ranking.dataset.items, ranking.dataset.classes
        for index, label, probability, doubtful in reviews[ranking.name].label_issues():
            item = items[index]
            yield (
                item.name,
                truth(item),
                classes[label],
                round(probability, 6),
                ranking.name,
                doubtful,
            )
