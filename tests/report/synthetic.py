"""Outcomes made from random decisions, with scores that agree with those decisions."""

from itertools import product

import numpy as np

from softbow.core.items import Item, Split
from softbow.report.outcome import (
    ArmOutcome,
    DatasetOutcome,
    Outcome,
    SigmaCurve,
    SplitOutcome,
    StageTally,
)


def make_dataset(classes=("cat", "dog", "eel"), *, name="pets", size=8, splits=3):
    """`size` items a class. Each split trains on half of them."""
    rng = np.random.default_rng(0)
    items = [Item(f"{c}/{i}.jpg", f"/data/{c}/{i}.jpg", (c,)) for c in classes for i in range(size)]
    parts = []
    for _ in range(splits):
        train = np.concatenate([rng.permutation(size) < size // 2 for _ in classes])
        parts.append(Split(np.flatnonzero(train), np.arange(0), np.flatnonzero(~train)))
    truth = np.eye(len(classes), dtype=bool).repeat(size, axis=0)
    return DatasetOutcome(
        name, items, list(classes), truth, False, parts, {}, [], [], lambda *_: {}
    )


def make_arm(dataset, axes=None, *, skill=1.5, settings=None, published=None, **values):
    """An arm whose decisions are noise, plus `skill` for the true class."""
    rng = np.random.default_rng(1)
    splits = []
    for split in dataset.splits:
        truth = dataset.truth[split.test]
        decisions = rng.normal(size=truth.shape) + skill * truth
        right = truth[np.arange(len(truth)), decisions.argmax(axis=1)]
        hits = np.take_along_axis(truth, np.argsort(-decisions, axis=0), axis=0)
        precision = hits.cumsum(axis=0) / np.arange(1, len(hits) + 1)[:, None]
        precisions = (precision * hits).sum(axis=0) / hits.sum(axis=0)
        scores = {"map": precisions.mean(), "dimensions": 2100.0}
        if not dataset.multilabel:
            recalls = [right[members].mean() for members in truth.T]
            scores |= {"accuracy": right.mean(), "balanced_accuracy": np.mean(recalls)}
        splits.append(SplitOutcome(None, scores | values, precisions, decisions.copy))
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
    return Outcome(**defaults | fields)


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
