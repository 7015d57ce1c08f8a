"""Deciding for a group of items, such as a patient's tiles, from the decisions on its items."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from softbow.classifiers.calibration import Calibration, calibrate
from softbow.classifiers.metrics import tuning_score
from softbow.core.arrays import FloatArray, IntArray

MOST_BACKGROUNDS = 10
"""Of more classes, only the most frequent are tried as the background."""


class GroupRule(NamedTuple):
    """How the decision values of a group's items become the group's.

    With no `background`, they are averaged. With one, such as healthy tissue, each class gets its
    largest lead over that class, so one item can decide its group.
    """

    background: int | None = None
    offsets: Sequence[float] = (0.0,)
    calibration: Calibration | None = None

    def brief(self, classes: Sequence[str]) -> str:
        if self.background is None:
            return "by the mean of their items' decisions, so one item seldom decides"
        return f'by the item that is least like "{classes[self.background]}"'

    def decisions(self, totals: "GroupTotals") -> FloatArray:
        """Compute the (groups, classes) decision values. Those of a group with no item are NaN."""
        if self.background is None:
            values = totals.sums / np.where(totals.counts, totals.counts, np.nan)[:, None]
        else:
            values = np.where(totals.counts[:, None], totals.leads[self.background], np.nan)
        values = values + self.offsets
        return (values - values.mean(axis=1, keepdims=True)).astype(np.float32)


@dataclass
class GroupTotals:
    """What the rules need of each group's decisions."""

    counts: IntArray
    sums: FloatArray
    """(groups, classes)."""
    leads: dict[int, FloatArray]
    """For some backgrounds, the largest (groups, classes) difference from its decision value."""

    @classmethod
    def empty(cls, groups: int, classes: int, backgrounds: Sequence[int | None]) -> "GroupTotals":
        shape = groups, classes
        leads = {label: np.full(shape, -np.inf) for label in backgrounds if label is not None}
        return cls(np.zeros(groups, int), np.zeros(shape), leads)

    def add(self, groups: IntArray, decisions: FloatArray) -> None:
        """Count the (items, classes) decision values of items in these (items,) groups."""
        np.add.at(self.counts, groups, 1)
        np.add.at(self.sums, groups, decisions)
        for label, leads in self.leads.items():
            np.maximum.at(leads, groups, decisions - decisions[:, [label]])

    def only(self, rows: IntArray) -> "GroupTotals":
        leads = {label: leads[rows] for label, leads in self.leads.items()}
        return GroupTotals(self.counts[rows], self.sums[rows], leads)


def fit_rule(totals: GroupTotals, classes: IntArray, *, balanced: bool) -> GroupRule | None:
    """Choose the rule that does best on held-out groups of these classes, and calibrate it.

    Give None unless two classes have groups.
    """
    truth = classes[:, None] == np.arange(totals.sums.shape[1])
    if len(present := np.flatnonzero(truth.any(axis=0))) < 2:
        return None
    rules, scores = [], []
    for rule in map(GroupRule, [None, *totals.leads]):
        # Each class's threshold lies midway between its own groups and the other classes'.
        means = np.array([rule.decisions(totals)[classes == c].mean(axis=0) for c in present])
        own, midpoints = means[:, present].diagonal(), means.mean(axis=0)
        others = (means.sum(axis=0)[present] - own) / (len(present) - 1)
        midpoints[present] = (own + others) / 2
        midpoints[~truth.any(axis=0)] = midpoints[present].mean()
        if balanced or rule.background is not None:
            rule = rule._replace(offsets=(-midpoints).tolist())
        rules.append(rule)
        scores.append(tuning_score(truth, rule.decisions(totals), multilabel=False))
    best = rules[int(np.argmax(scores))]
    decisions = best.decisions(totals)
    return best._replace(
        calibration=calibrate(decisions, truth, multilabel=False, balanced=balanced)
    )


def group_classes(groups: IntArray, classes: IntArray) -> tuple[IntArray, list[int]]:
    """Give each group its class, from its items' groups and classes, and list possible backgrounds.

    A group whose items have one class gets that class. If every mixed group has one class beside
    the same background class, it gets the former. Other groups, and unused numbers, get -1.
    """
    pairs, count = np.unique([groups, classes], axis=1), int(groups.max()) + 1
    labels, kinds = np.full(count, -1), np.bincount(pairs[0], minlength=count)
    labels[pairs[0]] = np.where(kinds[pairs[0]] == 1, pairs[1], -1)
    frequent = np.argsort(-np.bincount(classes), kind="stable")[:MOST_BACKGROUNDS].tolist()
    for background in frequent if kinds.max() == 2 else ():
        rest = pairs[:, pairs[1] != background]
        if len(np.unique(rest[0])) == rest.shape[1]:
            labels[rest[0]] = rest[1]
            return labels, [background]
    return labels, frequent
