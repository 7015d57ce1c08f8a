"""The tasks of `suggest`: what a model makes of unlabelled items, and which of them to label."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from softbow.classifiers.calibration import Calibration
from softbow.classifiers.kernels import KERNELS, KernelName
from softbow.core.arrays import BoolArray, FloatArray, IntArray
from softbow.neighbors.covering import COMPONENTS, cover, similarities
from softbow.stages.kernel import Tile, assemble
from softbow.storage.decision_blocks import Decisions


class Guesses(NamedTuple):
    """What a model makes of some items. Every array is (items,)."""

    labels: IntArray
    probabilities: FloatArray
    """Of those labels. NaN if too few labels could be held out to calibrate on."""
    margins: FloatArray
    """How far the highest decision value is above the next."""


class ChannelKernel(NamedTuple):
    """Where a channel's kernel matrix lies in the store."""

    name: KernelName
    tiles: list[Tile]
    parts: int


def guess(decisions: Decisions, calibration: Calibration | None) -> Guesses:
    values = decisions.read()
    sure = calibration.confidences(values) if calibration else np.full(len(values), np.nan)
    return Guesses(values.argmax(axis=1), sure, np.ptp(np.sort(values)[:, -2:], axis=1))


def choose(
    channels: Sequence[ChannelKernel],
    items: IntArray,
    is_labelled: BoolArray,
    weights: FloatArray,
    count: int,
) -> IntArray:
    """Choose unlabelled items that resemble those which no labelled one does, best first.

    `weights` says how much each unlabelled item counts.
    """
    kernels = []
    for name, tiles, parts in channels:
        sums = assemble(tiles, range(parts), items, items)
        kernels.append(KERNELS[name].finish(sums, KERNELS[name].width(sums)))
    similarity = similarities(kernels, max(COMPONENTS, count // 3))[:, ~is_labelled]
    covered = similarity[is_labelled].max(axis=0, initial=0)
    return items[~is_labelled][cover(similarity[~is_labelled], covered, weights, count)]
