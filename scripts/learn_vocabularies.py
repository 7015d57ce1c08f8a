"""Learn the vocabularies that ship with the presets.

    python scripts/learn_vocabularies.py PHOTOS

PHOTOS is a folder of unlabelled photos. The shipped file is from 315 of the SUN database (Xiao,
Hays, Ehinger, Oliva and Torralba, 2010). Run this after changing a preset's descriptors,
transforms or codebooks, or raising the version of one.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np

from softbow.codebooks.shipped import FILE
from softbow.config.loading import load_config
from softbow.planning.execution import fit_model
from softbow.runtime.executor import Executor
from softbow.stages.learn import PCA
from softbow.storage.store import Store

PRESETS = ("presets/accurate", "presets/fast", "presets/texture")


def learn(photos, store):
    arrays = {}
    for preset in PRESETS:
        channels = {c.name: c for c in load_config(preset, data=photos).arm(None).channels}
        overrides = {f"channels.{name}.codebook.fit_on": "all" for name in channels}
        sweep = load_config(preset, data=photos, overrides=overrides | {"classifier": "none"})
        with Executor(store, None) as executor:
            pipeline = fit_model(sweep, executor)
        for name, _, vocabulary, _ in pipeline.channels:
            if channels[name].only == "learned":
                continue
            axes = {PCA + part: array for part, array in vocabulary.projection.items()}
            for part, array in (vocabulary.state | axes).items():
                arrays[f"{channels[name].vocabulary_key}-{part}"] = array.astype(np.float32)
    return arrays


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        np.savez_compressed(FILE, **learn(sys.argv[1], Store(Path(scratch))))
