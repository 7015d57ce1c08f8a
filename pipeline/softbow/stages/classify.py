"""The classify stage for kernel machines: one task for an arm and a split.

The task is given the truth of the training and validation items alone. Scoring is the driver's.
"""

from typing import NamedTuple

import numpy as np

from softbow.classifiers.base import Labels
from softbow.classifiers.kernels import KERNELS, KernelName
from softbow.classifiers.machines import KernelMachine, combined
from softbow.core.errors import InputError
from softbow.core.items import Split
from softbow.stages.kernel import Tile, assemble
from softbow.storage.store import Entry


class BaseKernel(NamedTuple):
    """A kernel that gets one weight: a channel, or under MKL one part of a channel."""

    name: str
    channel: int
    parts: range
    kernel: KernelName


def fit_machine(
    entry: Entry,
    machine: KernelMachine,
    bases: list[BaseKernel],
    tiles: list[list[Tile]],
    split: Split,
    labels: Labels,
    about: str,
) -> None:
    """`tiles` has a list for each channel."""
    rows, known = np.concatenate([split.train, split.val, split.test]), len(labels.truth)
    matrices, widths = [], []
    for base in bases:
        sums = assemble(tiles[base.channel], base.parts, rows, split.train)
        if not np.isfinite(sums).all():
            raise InputError("The kernel is too large for float32. Set pooling.norm to l2.")
        widths.append(KERNELS[base.kernel].width(sums[: len(split.train)]))
        matrices.append(KERNELS[base.kernel].finish(sums, widths[-1]))
    fitted = machine.fit([matrix[:known] for matrix in matrices], labels)
    dual, bias = (array.astype(np.float32) for array in fitted.solution)
    decisions = combined([matrix[known:] for matrix in matrices], fitted.weights) @ dual + bias
    values = {machine.regularization_key: fitted.regularization}
    if len(bases) > 1:
        shares = fitted.weights / fitted.weights.sum()
        values |= {f"weight.{base.name}": share for base, share in zip(bases, shares, strict=True)}
    entry.write(
        {"decisions": decisions, "dual": dual},
        about=about,
        values=values,
        bias=bias.tolist(),
        weights=fitted.weights.tolist(),
        widths=widths,
    )
