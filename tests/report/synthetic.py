"""Outcomes made from random decisions, with scores that agree with those decisions."""

from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np

from softbow.core.items import Item, Split
from softbow.planning.scoring import review_arms, run_reductions
from softbow.report.outcome import (
    ArmOutcome,
    DatasetOutcome,
    Outcome,
    SigmaCurve,
    StageTally,
)
from softbow.runtime.executor import Executor
from softbow.stages.score import plan_scores
from softbow.storage.decision_blocks import DecisionBlock, Decisions
from softbow.storage.store import Store

NO_WORKERS = Executor(Store(Path("unused")), None)


def make_dataset(classes=("cat", "dog", "eel"), *, name="pets", size=8, splits=3):
    """`size` items a class. Each split trains on half of them."""
    rng = np.random.default_rng(0)
    items = [Item(f"{c}/{i}.jpg", f"/data/{c}/{i}.jpg", (c,)) for c in classes for i in range(size)]
    parts = []
    for _ in range(splits):
        train = np.concatenate([rng.permutation(size) < size // 2 for _ in classes])
        parts.append(Split(np.flatnonzero(train), np.arange(0), np.flatnonzero(~train)))
    truth = np.eye(len(classes), dtype=bool).repeat(size, axis=0)
    groups = np.zeros(len(items), int)
    return DatasetOutcome(name, items, list(classes), truth, groups, False, parts, {}, [], [])


def scored(dataset, test, decisions, **values):
    """The outcome of a split with these decisions on its test items."""
    held = Decisions(test, [DecisionBlock(test, decisions.copy)])
    [split] = run_reductions(NO_WORKERS, [plan_scores(held, dataset)])
    return replace(split, values=split.values | values, decisions=held)


def reviewed(outcome):
    """Add what a run computes from the decisions of its arms once they are ranked."""
    review_arms(NO_WORKERS, outcome)
    return outcome


def make_arm(dataset, axes=None, *, skill=1.5, settings=None, published=None, **values):
    """An arm whose decisions are noise, plus `skill` for the true class."""
    rng = np.random.default_rng(1)
    splits = []
    for split in dataset.splits:
        truth = dataset.truth[split.test]
        decisions = rng.normal(size=truth.shape) + skill * truth
        splits.append(scored(dataset, split.test, decisions, **{"dimensions": 2100.0} | values))
    name = ", ".join((axes or {}).values()) or "default"
    return ArmOutcome(name, axes or {}, settings or {}, "train", dataset, splits, [], published)


def make_outcome(arms, **fields):
    defaults = {
        "title": "A run",
        "config": {"seed": 0},
        "axes": list(arms[0].axes),
        "arms": arms,
        "rows": None,
        "columns": None,
        "metric": "balanced_accuracy",
        "evidence": [],
        "stages": {"extract": StageTally(2.5, 4, 0), "classify": StageTally(0.5, 1, 2)},
        "notes": [],
        "seconds": 3.5,
    }
    return reviewed(Outcome(**defaults | fields))


def make_sweep(axes, dataset=None, **fields):
    """The product of `axes`, in which each arm is more skilled than the one before."""
    dataset = dataset or make_dataset()
    points = [dict(zip(axes, labels, strict=True)) for labels in product(*axes.values())]
    skills = np.linspace(0.5, 3, len(points))
    arms = [make_arm(dataset, point, skill=s) for point, s in zip(points, skills, strict=True)]
    return make_outcome(arms, **fields)


def make_curve(label="kmeans, 100 words", best=0.1):
    sigmas = best * np.geomspace(1 / 16, 16, 33)
    optima = best * np.array([0.96, 0.98, 1.0, 1.02, 1.04])
    octaves = np.log2(sigmas / optima[:, None])
    dip = np.exp(-(octaves**2)) * np.where(octaves > 0, 0.25, 0.06)
    offsets = np.linspace(0, 0.02, 5)
    errors = np.where(octaves > 0, 0.4, 0.21) - dip + offsets[:, None]
    return SigmaCurve(label, sigmas, errors, optima, 0.15 + offsets, best)
