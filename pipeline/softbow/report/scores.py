"""Each arm's values over its splits, and the ranking of the arms on each dataset."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from softbow.core.arrays import FloatArray
from softbow.report.outcome import ArmOutcome, DatasetOutcome, Outcome

SCORES = {
    "accuracy": "Accuracy",
    "balanced_accuracy": "Balanced accuracy",
    "top5_accuracy": "Top-5 accuracy",
    "map": "mAP",
    "auroc": "AUROC",
}


def failed(arm: ArmOutcome) -> bool:
    return any(split.error is not None for split in arm.splits)


def failure(arm: ArmOutcome) -> str:
    """Each distinct reason for which a split of the arm failed."""
    return "; ".join(dict.fromkeys(split.error for split in arm.splits if split.error))


def per_split(arm: ArmOutcome, key: str) -> FloatArray:
    return np.array([split.values.get(key, np.nan) for split in arm.splits], float)


def measured(arm: ArmOutcome, key: str) -> FloatArray:
    """The values of the splits that have one. A failed arm has none: they would not compare."""
    values = per_split(arm, key)
    return values[:0] if failed(arm) else values[~np.isnan(values)]


def mean(arm: ArmOutcome, key: str) -> float | None:
    values = measured(arm, key)
    if not len(values):
        return None
    # Summing would blur a constant, such as a given sigma, in its last digit.
    return float(values[0] if (values == values[0]).all() else values.mean())


def deviation(arm: ArmOutcome, key: str) -> float | None:
    values = measured(arm, key)
    return float(values.std(ddof=1)) if len(values) > 1 else None


def value_keys(arms: Iterable[ArmOutcome]) -> list[str]:
    """Every key of the arms' values, in order of first appearance."""
    return list(dict.fromkeys(k for arm in arms for split in arm.splits for k in split.values))


def shared_labels(arms: list[ArmOutcome]) -> dict[str, str]:
    """The axes on which all of `arms` have the same label."""
    return {k: v for k, v in arms[0].axes.items() if all(arm.axes.get(k) == v for arm in arms)}


def describe(labels: dict[str, str]) -> str:
    """Name a point of the sweep. A list axis's label, such as 10, means little without its key."""
    return ", ".join(
        f"{axis.rpartition('.')[2]} {label}" if "." in axis or axis == "seed" else label
        for axis, label in labels.items()
    )


@dataclass(frozen=True)
class Ranking:
    """The arms that were scored on the same splits of one dataset."""

    name: str
    """The dataset's name, made unique in the run."""
    dataset: DatasetOutcome
    arms: list[ArmOutcome]
    """In sweep order."""
    metric: str
    ranked: list[ArmOutcome]
    """Best first, without the arms that failed or have no score."""

    @property
    def best(self) -> ArmOutcome | None:
        return self.ranked[0] if self.ranked else None

    def differences(self, arm: ArmOutcome) -> FloatArray:
        """The arm's score minus the best arm's, split by split. Empty for the best itself."""
        if self.best is None or arm is self.best or mean(arm, self.metric) is None:
            return np.empty(0)
        differences = per_split(arm, self.metric) - per_split(self.best, self.metric)
        return differences[~np.isnan(differences)]


def rank(outcome: Outcome) -> list[Ranking]:
    groups: dict[int, list[ArmOutcome]] = {}
    for arm in outcome.arms:
        groups.setdefault(id(arm.dataset), []).append(arm)
    namesakes = Counter(arms[0].dataset.name for arms in groups.values())
    rankings: dict[str, Ranking] = {}
    for arms in groups.values():
        dataset, name = arms[0].dataset, arms[0].dataset.name
        if namesakes[name] > 1 and (labels := describe(shared_labels(arms))):
            name = f"{name} ({labels})"
        if name in rankings:
            name = f"{name} ({len(rankings) + 1})"
        # A multilabel dataset has no accuracy, whatever ranks the others.
        keys = value_keys(arms)
        metric = next((k for k in ("auroc", outcome.metric, "map") if k in keys), outcome.metric)
        scored = [(score, arm) for arm in arms if (score := mean(arm, metric)) is not None]
        ranked = [arm for _, arm in sorted(scored, key=lambda pair: -pair[0])]
        rankings[name] = Ranking(name, dataset, arms, metric, ranked)
    return list(rankings.values())


def training_sizes(arms: list[ArmOutcome]) -> tuple[str, dict[str, int]] | None:
    """Find an axis that varies the training items a class, and the number at each of its labels."""
    schemes = [arm.settings.get("dataset", {}).get("splits") or {} for arm in arms]
    if any(scheme.get("kind") != "per_class" for scheme in schemes):
        return None
    for axis in arms[0].axes:
        sizes = {a.axes[axis]: s["train"] for a, s in zip(arms, schemes, strict=True)}
        agree = all(sizes[a.axes[axis]] == s["train"] for a, s in zip(arms, schemes, strict=True))
        points = {(arm.axes[axis], arm.dataset.name) for arm in arms}
        everywhere = len(points) == len(sizes) * len({name for _, name in points})
        if agree and everywhere and len(set(sizes.values())) == len(sizes) > 1:
            return axis, sizes
    return None


def at_full_size(rankings: list[Ranking]) -> list[Ranking]:
    """Of the points of a learning curve, keep those with the most training items."""
    if not (curve := training_sizes([arm for ranking in rankings for arm in ranking.arms])):
        return rankings
    axis, sizes = curve
    return [r for r in rankings if sizes[r.arms[0].axes[axis]] == max(sizes.values())]
