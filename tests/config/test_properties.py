"""Properties of the override rule, on random sweeps."""

import copy
import json
import random

import pytest

from softbow.config.document import document_of
from softbow.config.loading import load_config
from softbow.core.errors import InputError

CHOICES = {
    "seed": [1, 2],
    "dataset.path": ["a", "b"],
    "dataset.splits": [None, {"kind": "kfold"}, {"kind": "per_class", "train": 4}],
    "dataset.splits.repeats": [2, 3],
    "descriptor": ["segments", {"patch": [16, 24]}, {"kind": "opponent_sift", "step": 4}],
    "descriptor.step": [3, 5],
    "transform": [None, {"root": True}, {"xy": 0.5}],
    "transform.pca": [None, 32],
    "codebook": [{"kind": "gmm"}, {"size": 5}, {"kind": "random", "size": 6}],
    "codebook.kind": ["gmm", "kmeans"],
    "codebook.size": [8, 16],
    "coding": ["hard", "fisher", {"kind": "llc", "sigma": 0.3}, {"kind": "vlad"}, {"beta": 1}],
    "coding.kind": ["soft", "vlad", "llc"],
    "coding.neighbors": [2, "all"],
    "coding.beta": [0, 1e-5, 30],
    "coding.sigma": [0.1, 0.25],
    "pooling.kind": ["sum", "max"],
    "pooling.pyramid": [[1], [1, "3x1"], 2],
    "classifier": ["none", "kda", {"C": 10}],
    "channels": [
        None,
        [{"name": "a"}, {"name": "b", "coding.beta": 7, "codebook": {"size": 3}}],
        [{"name": "b", "coding": "vlad", "only": "color"}, {"name": "c", "codebook.kind": "gmm"}],
    ],
    "channels.b.codebook.size": [2, 4],
}


def some(rng, most):
    return {key: rng.choice(CHOICES[key]) for key in rng.sample([*CHOICES], rng.randint(0, most))}


def random_sweeps(seed, count=25):
    """Configs that load, with their overrides and sweeps. Many random ones rightly do not."""
    rng, found = random.Random(seed), 0
    for _ in range(20 * count):
        axes = {}
        for number in range(rng.randint(0, 3)):
            if rng.random() < 0.5:
                axes[key] = rng.sample(CHOICES[key := rng.choice([*CHOICES])], 2)
            else:
                axes[f"axis{number}"] = {f"{number}{label}": some(rng, 3) for label in "abc"}
        config = {"dataset": {"path": "data"}, **some(rng, 4), "sweep": axes}
        overrides, before = some(rng, 2), copy.deepcopy(config)
        try:
            sweep = load_config(config, overrides=overrides)
        except InputError:
            continue
        assert config == before
        yield config, overrides, sweep
        if (found := found + 1) == count:
            return
    pytest.fail("too few of the random configs load")


@pytest.mark.parametrize("seed", range(4))
def test_the_document_gives_the_same_arms_and_the_same_document(seed, run_again):
    for _, _, sweep in random_sweeps(seed):
        again = run_again(sweep)
        assert again.arms == sweep.arms
        assert document_of(again) == document_of(sweep)


@pytest.mark.parametrize("seed", range(4, 6))
def test_each_arm_runs_alone_from_its_settings_or_its_document(seed):
    for _, _, sweep in random_sweeps(seed):
        for arm in sweep.arms[:: 1 + len(sweep.arms) // 3]:
            alone = load_config(json.loads(json.dumps(arm.settings))).arm(None)
            for part in ("dataset", "channels", "classifier", "seed", "settings"):
                assert getattr(alone, part) == getattr(arm, part)
            assert load_config(document_of(sweep.only(arm.name))).arms == [arm]


@pytest.mark.parametrize("seed", range(6, 8))
def test_set_reaches_every_arm_and_changes_nothing_else(seed):
    for config, overrides, sweep in random_sweeps(seed):
        changed = load_config(config, overrides=overrides | {"dataset.max_side": 77})
        assert [arm.dataset.max_side for arm in changed.arms] == [77] * len(sweep.arms)
        for before, after in zip(sweep.arms, changed.arms, strict=True):
            after.settings["dataset"]["max_side"] = None
            assert after.settings == before.settings


@pytest.mark.parametrize("seed", range(8, 10))
def test_choosing_a_label_equals_filtering_the_arms(seed):
    for config, overrides, sweep in random_sweeps(seed):
        if "axis0" in sweep.axes and not overrides:
            chosen = load_config(config, overrides={"axis0": "0b"})
            assert chosen.arms == [arm for arm in sweep.arms if arm.axes["axis0"] == "0b"]
