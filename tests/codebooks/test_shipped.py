from pathlib import Path

import pytest

from softbow.codebooks.shipped import FILE, shipped_vocabularies
from softbow.config.loading import load_config
from softbow.runtime.cluster.target import Target
from tests.drawing import write_dataset
from tests.runs import computed, numbers, run

FAST = {"dataset.splits.folds": 2}


def test_the_file_is_small_and_has_the_words_of_every_channel_of_the_presets():
    arms = (
        load_config(f"presets/{name}", data=".").arm(None)
        for name in ("accurate", "fast", "texture")
    )
    # A channel that is `only: learned` is left out when the words are shipped ones.
    keys = {c.vocabulary_key for arm in arms for c in arm.channels if c.only != "learned"}
    assert keys == set(shipped_vocabularies()), "Run scripts/learn_vocabularies.py."
    assert FILE.stat().st_size < 2e6


@pytest.mark.parametrize(
    ("overrides", "fit_on", "says"),
    [
        ({}, "shipped", "ship with softbow"),
        ({"codebook.size": 4}, "train", "learned from this data"),
        ({"transform.root": False}, "train", "learned from this data"),
    ],
)
def test_words_are_learned_where_the_shipped_ones_do_not_fit(
    images, store, overrides, fit_on, says
):
    outcome = run(images, store, FAST | overrides, config="presets/fast")
    assert outcome.arms[0].fit_on == fit_on
    assert says in outcome.said


def test_only_added_images_are_described_and_encoded(tmp_path, store):
    run(write_dataset(tmp_path / "photos", per_class=4), store, FAST, config="presets/fast")
    photos = tmp_path / "photos"
    Path(write_dataset(tmp_path / "more", per_class=1, seed=1), "class1/00.png").rename(
        photos / "class1/new.png"
    )
    found = computed(run(photos, store, FAST, config="presets/fast"))
    assert found == {"extract": 1, "encode": 1, "kernel": 1, "classify": 2}


def test_a_light_run_on_workers_equals_a_serial_one(images, tmp_path):
    serial, parallel = (
        numbers(run(images, tmp_path / name, FAST, config="presets/fast", target=target))
        for name, target in [("serial", None), ("parallel", Target(2))]
    )
    assert serial == parallel
