"""The Scene-15 images, descriptors and codebooks that the rows share."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np

from softbow.codebooks import GaussianMixture, KMeans
from softbow.descriptors.sift import DenseSift
from softbow.descriptors.transform import Transform
from tests.reference import learn


@dataclass
class Workload:
    folder: Path
    quick: bool

    def size(self, full, quick):
        return quick if self.quick else full

    @cached_property
    def rounds(self):
        return self.size(15, 1)

    @cached_property
    def images(self):
        """A seeded draw, each 300x240 and from 0 to 1."""
        paths = np.random.default_rng(0).permutation(sorted(self.folder.glob("*/*.jpg")))
        pixels = (cv2.imread(str(path), 0) for path in paths[: self.size(300, 12)])
        return [cv2.resize(grey, (300, 240)).astype(np.float32) / 255 for grey in pixels]

    @cached_property
    def items(self):
        """The values and positions of the images that nothing is learned from."""
        found = map(DenseSift().describe, self.images[: self.size(20, 2)])
        return [(item.floats(), item.positions()) for item in found]

    @cached_property
    def values(self):
        return np.vstack([values for values, _ in self.items])

    @cached_property
    def sample(self):
        """Shuffled descriptors of the other images, without the flat ones."""
        others = self.images[len(self.items) :]
        values = np.vstack([DenseSift().describe(image).floats() for image in others])
        return np.random.default_rng(0).permutation(values[values.any(axis=1)])[:256_000]

    def learn_words(self, size):
        return learn(KMeans(size=size, steps=6), [self.sample[:80_000]], seed=0)["words"]

    @cached_property
    def words(self):
        return self.learn_words(1000)

    @cached_property
    def reduced(self):
        """The items after PCA to 80 dimensions, and 256 diagonal Gaussians learned on the like."""
        transform, sample = Transform(pca=80), self.sample[:80_000]
        axes = learn(transform.projection(), [sample], seed=0)
        learner = GaussianMixture(size=256, steps=self.size(16, 2))
        mixture = learn(learner, [transform.apply(sample, 1, None, axes)], seed=0)
        return [(transform.apply(v, 1, None, axes), xy) for v, xy in self.items], mixture
