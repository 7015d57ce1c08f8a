"""`predict --by-group`: a row for each patient, slide or part, from the decisions on its items."""

from collections.abc import Iterator

import numpy as np

from softbow.api.model_runner import ModelRunner
from softbow.classifiers.calibration import SURE
from softbow.classifiers.groups import Pooled
from softbow.core.arrays import Array, FloatArray
from softbow.core.errors import InputError
from softbow.datasets.listing import Listing
from softbow.model.pipeline import FittedPipeline
from softbow.stages.predict import EncodedBlock, judge

COLUMNS = ["group", "label", "score", "probability", "flag", "items"]
NO_RULE = (
    "This model was trained without groups to choose a rule on, so a group gets the mean of its "
    "items' decisions. One item then seldom decides it."
)


def group_rows(runner: ModelRunner, listing: Listing) -> Iterator[list[object]]:
    """Yield the rows, in the order of each group's first item. Blank and unreadable ones are out.

    An item with no group is a group by itself, and so are the tiles of one image.
    """
    fitted, items = runner.fitted, listing.items
    if fitted.multilabel:
        raise InputError("--by-group needs a model with one label an item. Leave it out.")
    if not (grouped := sum(bool(item.group or item.is_tile) for item in items)):
        raise InputError("--by-group needs a table with a group column, or --tile.")
    if grouped < len(items):
        runner.note(f"Items with no group get a row each: {len(items) - grouped:,}.")
    if fitted.group_rule is None and not fitted.classifier.is_one_class:
        runner.note(NO_RULE)
    numbers: dict[str, int] = {}
    groups = np.array([numbers.setdefault(i.group or i.name, len(numbers)) for i in items])
    rule = fitted.rule_for_groups()
    pooled = Pooled.empty(len(numbers), len(fitted.classes), [rule.background])
    unfamiliar, blank = np.zeros((2, len(numbers)), int)
    size = 50 + 4 * len(fitted.classes)
    for indices, result in runner.run("predict", listing, decisions_and_flags, item_bytes=size):
        (decisions, flags), own = result.output, groups[indices]
        used = ~np.isin(flags, ["blank", "unreadable"])
        pooled.add(own[used], decisions[used])
        np.add.at(unfamiliar, own, flags == "unfamiliar")
        np.add.at(blank, own, flags == "blank")
    values = rule.decisions(pooled)
    chances = (rule.calibration or fitted).probabilities(values)
    for name, row in numbers.items():
        if not (count := int(pooled.counts[row])):
            yield [name, None, None, None, "blank" if blank[row] else "unreadable", 0]
            continue
        best = int(values[row].argmax())
        is_unfamiliar = best == 1 if fitted.classifier.is_one_class else 2 * unfamiliar[row] > count
        flag = "unfamiliar" if is_unfamiliar else "uncertain" * bool(chances[row, best] < SURE)
        yield [
            name,
            fitted.classes[best],
            values[row, best],
            np.float32(chances[row, best]),
            flag,
            count,
        ]


def decisions_and_flags(fitted: FittedPipeline, block: EncodedBlock) -> tuple[FloatArray, Array]:
    """Judge a block. A rule that was learned for groups has thresholds of its own."""
    judged = judge(fitted, block)
    decisions = fitted.unshifted(judged.decisions) if fitted.group_rule else judged.decisions
    return decisions, judged.flags
