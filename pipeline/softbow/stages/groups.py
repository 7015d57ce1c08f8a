"""Choosing a model's rule for groups on held-out decisions, and scoring groups by it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from softbow.classifiers.groups import GroupRule, GroupTotals, fit_rule, group_classes
from softbow.core.arrays import IntArray
from softbow.core.truth import first_classes
from softbow.report.outcome import DatasetOutcome, GroupOutcome
from softbow.runtime.tasks import Estimate, Task
from softbow.storage.decision_blocks import Decisions

MOST_VALUES = 2**22
"""With more groups times classes than this, groups are neither scored nor given a rule."""


class Groups(NamedTuple):
    """The groups that the data gives its labelled items."""

    names: list[str]
    numbers: IntArray
    """Each item's group, or -1."""
    classes: IntArray
    """Each group's class, or -1."""
    backgrounds: list[int]
    are_pure: bool
    """Whether the items of each group have one class."""
    class_count: int

    @classmethod
    def of(cls, dataset: DatasetOutcome) -> "Groups | None":
        """Give None if there is no group of several items, or if items have several labels."""
        if dataset.multilabel or not dataset.given_groups:
            return None
        pairs = zip(dataset.given_groups, dataset.items, strict=True)
        given = [group if item.labels else None for group, item in pairs]
        names = sorted({*filter(None, given)})
        number_of = {name: number for number, name in enumerate(names)}
        numbers = np.array([number_of[group] if group else -1 for group in given])
        members = np.flatnonzero(numbers >= 0)
        if len(names) == len(members) or len(names) * len(dataset.classes) > MOST_VALUES:
            return None
        own = first_classes(dataset.truth)[members]
        classes, backgrounds = group_classes(numbers[members], own)
        are_pure = bool((classes[numbers[members]] == own).all())
        return cls(names, numbers, classes, backgrounds, are_pure, len(dataset.classes))

    def totals(self, fits: Sequence[Decisions], backgrounds: Sequence[int | None]) -> GroupTotals:
        """Add up the decisions of some fits, a block at a time."""
        totals = GroupTotals.empty(len(self.names), self.class_count, backgrounds)
        for decisions in fits:
            for block in decisions.blocks:
                wanted = np.isin(block.items, decisions.items) & (self.numbers[block.items] >= 0)
                totals.add(self.numbers[block.items[wanted]], block.read()[wanted])
        return totals


def plan_rule(groups: Groups, held_out: list[Decisions], balanced: bool) -> Task:
    """Plan the `GroupRule` of a model, or None."""
    return Task(
        "classify", learn_rule, (groups, held_out, balanced), estimate=_size(groups, held_out)
    )


def plan_group_scores(
    groups: Groups, tested: list[Decisions], rule: GroupRule | None, balanced: bool
) -> Task:
    """Plan a `GroupOutcome`. With no `rule`, one is fitted for each split, on the others."""
    args = groups, tested, rule, balanced
    return Task("classify", score_groups, args, estimate=_size(groups, tested))


def learn_rule(groups: Groups, held_out: list[Decisions], balanced: bool) -> GroupRule | None:
    totals = groups.totals([decisions.unshifted() for decisions in held_out], groups.backgrounds)
    rows = np.flatnonzero((totals.counts > 0) & (groups.classes >= 0))
    return fit_rule(totals.only(rows), groups.classes[rows], balanced=balanced)


def score_groups(
    groups: Groups, tested: list[Decisions], rule: GroupRule | None, balanced: bool
) -> GroupOutcome:
    if rule is None or rule.calibration:
        tested = [decisions.unshifted() for decisions in tested]
    totals = groups.totals(tested, [rule.background] if rule else groups.backgrounds)
    rows, is_done = np.flatnonzero(totals.counts), np.zeros(len(groups.names), bool)
    values, chances = np.zeros((2, len(groups.names), groups.class_count), np.float32)
    for decisions in tested:
        own = np.intersect1d(groups.numbers[decisions.items], rows[~is_done[rows]])
        others, is_done[own] = np.setdiff1d(rows, own), True
        used = rule or fit_rule(totals.only(others), groups.classes[others], balanced=balanced)
        values[own] = (used := used or GroupRule()).decisions(totals.only(own))
        chances[own] = used.calibration.probabilities(values[own]) if used.calibration else np.nan
    labels = values[rows].argmax(axis=1)
    names, best = [groups.names[row] for row in rows], (rows, labels)
    counts = np.bincount(groups.numbers[np.unique(np.concatenate([d.items for d in tested]))] + 1)
    return GroupOutcome(
        names, groups.classes[rows], labels, values[best], chances[best], counts[rows + 1]
    )


def _size(groups: Groups, fits: list[Decisions]) -> Estimate:
    return Estimate(memory=4 * groups.class_count * sum(len(one.items) for one in fits))
