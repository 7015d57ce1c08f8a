"""What an arm will need, reckoned from a few items before any work."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from softbow.classifiers.linear import MEMORY, Linear
from softbow.classifiers.machines import KernelMachine
from softbow.codebooks.base import CodebookLearner
from softbow.core.errors import InputError
from softbow.core.items import Split
from softbow.model.encoder import Encoder
from softbow.planning.binding import BoundArm
from softbow.stages.encode import PIECE_BYTES, piece_bounds
from softbow.stages.kernel import panels
from softbow.stages.learn import WAVE_BYTES, given_codebook, shard_count
from softbow.stages.out_of_core import group_count

PROCESS_BYTES = 350 * 2**20
"""A worker with its libraries loaded."""
FIXED_TASKS = 20
"""Draws, curves and pictures."""


@dataclass
class Needs:
    dimensions: int = 0
    memory: int = 0
    """Of the hungriest process."""
    tasks: int = FIXED_TASKS
    files: int = 0
    """This and `tasks` are for one split from an empty store."""


def machine_bytes(study: BoundArm, splits: Sequence[Split]) -> int:
    """What the task that fits a kernel machine holds: every kernel, their sum, and its copies."""
    classifier = study.arm.classifier
    if not isinstance(classifier, KernelMachine):
        return 0
    apart = classifier.combine == "mkl"
    kernels = sum(len(c.pooling.part_names()) if apart else 1 for c in study.channels)
    sizes = [(len(s.train), len(s.train) + len(s.val) + len(s.test)) for s in splits]
    return max(4 * train * ((kernels + 1) * rows + 3 * train) for train, rows in sizes)


def refuse_large_kernels(study: BoundArm, splits: Sequence[Split], memory: int) -> None:
    if (needed := machine_bytes(study, splits)) > memory:
        raise InputError(
            f"{study.arm.name}: a kernel matrix for {len(splits[0].train):,} training items needs "
            f"{needed / 1e9:,.1f} GB, and a worker has {memory / 1e9:,.1f} GB. "
            "Use classifier.kind=linear, which needs none."
        )


def needs_of(
    study: BoundArm, splits: Sequence[Split], disk: dict[tuple[object, ...], float]
) -> Needs:
    """`disk` gets the most bytes of each thing stored, under a name that sharing arms agree on."""
    arm, split, count = study.arm, splits[0], len(study.corpus.names)
    needs, peaks = Needs(), [machine_bytes(study, splits)]
    for extraction in dict.fromkeys(study.extractions):
        disk["descriptors", extraction] = count * study.corpus.item_bytes(extraction.extractor)
        needs.tasks += len(extraction.blocks)
        needs.files += 5 * len(extraction.blocks)
    for channel, extraction in zip(study.channels, study.extractions, strict=True):
        source = channel.codebook
        dimensions = channel.transform.dimensions(extraction.extractor.dimensions)
        if isinstance(source, CodebookLearner):
            words, sample = source.size, source.sample_count()
            shards = shard_count(sample, words, dimensions)
            needs.tasks += (shards + 1) * (source.step_count() + 2)
            peaks.append(max(4 * sample * dimensions, WAVE_BYTES * (source.fit_on == "train")))
        else:
            words = len(given_codebook(source, dimensions)["words"])
        parts, width = Encoder(channel.coding, channel.pooling).shape(words, dimensions)
        needs.dimensions += parts * width
        pieces = sum(
            len(piece_bounds(block.indices, 4 * parts * width)) for block in extraction.blocks
        )
        needs.tasks += len(extraction.blocks)
        needs.files += (1 + 4 * parts) * pieces
        shared = source.fit_on == "all"
        name = (extraction, arm.seed, channel.transform, source, channel.coding, channel.pooling)
        disk["signatures", *name] = 4 * parts * width * count * (1 if shared else len(splits))
        peaks.append(4 * PIECE_BYTES)
        if isinstance(arm.classifier, KernelMachine):
            anchors = (
                np.unique(np.concatenate([s.train for s in splits])) if shared else split.train
            )
            sides = [panels(side, width) for side in (anchors, np.arange(count - len(anchors)))]
            tiles = len(sides[0]) * (len(sides[0]) + 1) // 2 + len(sides[0]) * len(sides[1])
            needs.tasks += tiles
            needs.files += (1 + 2 * parts) * tiles
            pairs = len(anchors) * (count - (len(anchors) - len(sides[0][0])) / 2)
            disk["kernels", channel.kernel, *name] = (
                4 * parts * pairs * (1 if shared else len(splits))
            )
            peaks.append(8 * width * len(sides[0][0]) + 2 * PIECE_BYTES)
    if isinstance(arm.classifier, Linear):
        groups = group_count(4 * needs.dimensions * len(split.train))
        needs.tasks += 3 * arm.classifier.steps * (4 * groups // 3 + 2)
        peaks.append(8 * (2 * MEMORY + 12) * needs.dimensions * len(study.corpus.listing.classes))
    needs.memory = PROCESS_BYTES + max(peaks)
    return needs
