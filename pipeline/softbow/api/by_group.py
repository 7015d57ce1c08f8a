"""`predict --by-group`: a row for each patient, slide or part, from the decisions on its items."""

from collections.abc import Iterator

import numpy as np

from softbow.api.model_runner import ModelRunner
from softbow.classifiers.calibration import SURE
from softbow.classifiers.groups import GroupTotals
from softbow.core.errors import InputError
from softbow.datasets.listing import Listing
from softbow.model.pipeline import FittedPipeline, Judged
from softbow.stages.predict import EncodedBlock, judge

COLUMNS = ["group", "label", "score", "probability", "flag", "items", "novelty"]


def group_rows(runner: ModelRunner, listing: Listing) -> Iterator[list[object]]:
    """Yield a row for each group, in the order of their first items.

    Blank and unreadable items are left out. A group's novelty is the highest of its items'.
    An item with no group is a group by itself, and so are the tiles of one image.
    """
    fitted, items = runner.fitted, listing.items
    if fitted.multilabel:
        raise InputError("--by-group needs a model with one label an item. Leave it out.")
    if not (grouped := sum(bool(item.group or item.is_tile) for item in items)):
        raise InputError("--by-group needs a table with a group column, or --tile.")
    if grouped < len(items):
        runner.note(f"Items with no group get a row each: {len(items) - grouped:,}.")
    rule = fitted.rule_for_groups()
    runner.note(f"Groups are decided {rule.brief(fitted.classes)}.")
    if fitted.group_rule is None and not fitted.classifier.is_one_class:
        runner.note("The model was trained without groups, so no rule was chosen for them.")
    if fitted.classifier.recalls():
        runner.note("classifier.recall holds for items, and not for groups.")
    numbers: dict[str, int] = {}
    groups = np.array([numbers.setdefault(i.group or i.name, len(numbers)) for i in items])
    totals = GroupTotals.empty(len(numbers), len(fitted.classes), [rule.background])
    unfamiliar, blank = np.zeros((2, len(numbers)), int)
    highest = np.full(len(numbers), np.nan, np.float32)
    size = 50 + 8 * len(fitted.classes)
    for indices, result in runner.run("predict", listing, judge_for_groups, item_bytes=size):
        (decisions, _, flags, novelty), own = result.output, groups[indices]
        used = ~np.isin(flags, ["blank", "unreadable"])
        totals.add(own[used], decisions[used])
        np.add.at(unfamiliar, own, flags == "unfamiliar")
        np.add.at(blank, own, flags == "blank")
        np.fmax.at(highest, own, novelty)
    values = rule.decisions(totals)
    chances = (rule.calibration or fitted).probabilities(values)
    for name, row in numbers.items():
        if not (count := int(totals.counts[row])):
            yield [name, None, None, None, "blank" if blank[row] else "unreadable", 0, None]
            continue
        best = int(values[row].argmax())
        is_unfamiliar = best == 1 if fitted.classifier.is_one_class else 2 * unfamiliar[row] > count
        flag = "unfamiliar" if is_unfamiliar else "uncertain" * bool(chances[row, best] < SURE)
        label, chance = fitted.classes[best], np.float32(chances[row, best])
        yield [name, label, values[row, best], chance, flag, count, highest[row]]


def judge_for_groups(fitted: FittedPipeline, block: EncodedBlock) -> Judged:
    """Judge a block. A rule that was learned for groups has thresholds of its own."""
    judged = judge(fitted, block)
    decisions = fitted.unshifted(judged.decisions) if fitted.group_rule else judged.decisions
    return judged._replace(decisions=decisions)
