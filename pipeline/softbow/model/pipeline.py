"""The path from one item to its decision values, which sweeps, models and the estimator share."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from softbow.classifiers.base import Classifier, Parameters
from softbow.classifiers.calibration import Calibration
from softbow.classifiers.groups import GroupRule
from softbow.classifiers.one_class import at_least_as_novel, novelty_of
from softbow.codebooks.codebook import Codebook
from softbow.core import plugins
from softbow.core.arrays import Array, FloatArray
from softbow.core.errors import InputError, RunError
from softbow.core.items import DescriptorSet, Pixels
from softbow.core.learning import State
from softbow.core.section import Section
from softbow.core.text import suggestion
from softbow.datasets.readers.raster import MOSTLY_MISSING
from softbow.datasets.readers.reader import Reader
from softbow.descriptors.base import Descriptor
from softbow.descriptors.transform import Transform
from softbow.model.encoder import Encoder
from softbow.model.record import TrainingRecord
from softbow.neighbors.novelty import Novelty

FADED = (
    "nearly all descriptors fade for lack of contrast. "
    "Check dataset.range: [low, high], dataset.nodata and descriptor.contrast"
)

Content = Any
"""What a reader gives: an image as a float array, or a precomputed DescriptorSet."""


class Extractor(NamedTuple):
    """A descriptor, with the form that all of a dataset's descriptors must have."""

    descriptor: Descriptor
    dimensions: int
    positioned: bool
    """Whether descriptors have positions. Only precomputed ones may lack them."""

    def check(self, content: Content) -> None:
        """Raise InputError, with the reason alone, for an item that cannot be used."""
        descriptor = self.descriptor.shared_pass()
        if isinstance(content, DescriptorSet):
            count, dimensions = content.values.shape
            if dimensions != self.dimensions:
                raise InputError(f"its descriptors have {dimensions} values, not {self.dimensions}")
            if self.positioned and content.frames is None:
                raise InputError("its descriptors have no positions, unlike the other items'")
        else:
            descriptor.check_bands(content[0, 0].size, self.dimensions)
            count = descriptor.expected_count(content.shape[1], content.shape[0]) or 0
        if count > descriptor.max_count:
            raise InputError(
                f"it gives {count:,} descriptors, more than {descriptor.max_count:,}. "
                "Set dataset.max_side, or raise descriptor.max_count"
            )

    def conformed(self, descriptors: DescriptorSet) -> DescriptorSet:
        """Hold a plug-in's descriptors to the length that they had on the first images."""
        if len(descriptors.values) and (length := descriptors.values.shape[1]) != self.dimensions:
            raise RunError(f"its descriptors have {length} values, and {self.dimensions} elsewhere")
        return replace(
            descriptors, values=descriptors.values.reshape(len(descriptors.values), self.dimensions)
        )


def extract(extractors: Sequence[Extractor], contents: list[Content]) -> list[list[DescriptorSet]]:
    """Describe each checked item with each extractor. The extractors must share a pass."""
    if all(isinstance(content, DescriptorSet) for content in contents):
        return [[content] * len(extractors) for content in contents]
    outputs = [extractor.descriptor for extractor in extractors]
    with plugins.calling(outputs[0]):
        size, describe = outputs[0].batch_size, outputs[0].shared_pass().describe_batch
        batches = (contents[first : first + size] for first in range(0, len(contents), size))
        described = [sets for batch in batches for sets in describe(batch, outputs)]
        return [list(map(Extractor.conformed, extractors, sets)) for sets in described]


def original_size(content: Content) -> tuple[int, int]:
    """Return the width and height of an image before it was resized, or of descriptors' extent."""
    width, height = content.original if isinstance(content, Pixels) else content.extent
    return max(round(width), 1), max(round(height), 1)


def remarks_on(content: Content, extractor: Extractor, descriptors: DescriptorSet) -> list[str]:
    """List what the user should know of how an image was read, and of its descriptors."""
    if not isinstance(content, Pixels):
        return []
    faded = extractor.descriptor.has_faded(descriptors) and np.ptp(content) > 0
    return [*content.remarks, FADED] if faded else [*content.remarks]


@dataclass(frozen=True)
class Vocabulary:
    """A transform with its learned principal axes, and the state of a codebook if there is one."""

    transform: Transform
    projection: State | None
    state: State

    @cached_property
    def codebook(self) -> Codebook:
        return Codebook(self.state)

    def transformed(self, descriptors: DescriptorSet) -> FloatArray:
        """Apply the transform to stored descriptors, giving (n, d) float32."""
        return self.transform.apply(
            descriptors.values, descriptors.unit, descriptors.positions(), self.projection
        )

    def signatures(
        self, descriptors: DescriptorSet, encoders: Sequence[Encoder]
    ) -> list[FloatArray]:
        """Compute an item's (parts, width) signature under each encoder."""
        values, positions = self.transformed(descriptors), descriptors.positions()
        positions = np.zeros((len(values), 2), np.float32) if positions is None else positions
        return encoders[0].signatures(encoders, values, positions, self.state and self.codebook)


class FittedChannel(NamedTuple):
    """One way from an item to a signature, with all that was learned for it."""

    name: str
    extractor: Extractor
    vocabulary: Vocabulary
    encoder: Encoder
    """Its coding is resolved: sigma is a number."""

    def shape(self) -> tuple[int, int]:
        """Return the (parts, width) of its signature."""
        length = self.vocabulary.transform.dimensions(self.extractor.dimensions)
        return self.encoder.shape(len(self.vocabulary.state.get("words", ())), length)


class Judged(NamedTuple):
    """What a model says of some items. A blank or unreadable one has no probability or novelty."""

    decisions: FloatArray
    probabilities: FloatArray
    """Both are (items, classes)."""
    flags: Array
    novelty: FloatArray


@dataclass(frozen=True)
class FittedPipeline:
    """All that is needed to go from a new item to its signature and its decision values."""

    settings: dict[str, Any]
    """The whole config, with every default. It is only shown, and never run."""
    reader: Reader
    channels: list[FittedChannel]
    classes: list[str]
    multilabel: bool
    classifier: Classifier
    parameters: Parameters
    calibration: Calibration | None = None
    record: TrainingRecord = field(default_factory=TrainingRecord)
    notes: list[str] = field(default_factory=list)
    """What the user should be told when the model is opened."""
    novelty: Novelty | None = None
    group_rule: GroupRule | None = None
    shifts: Sequence[float] = (0.0,)
    """What `classifier.recall` has added to each class's decision values."""

    @cached_property
    def dimensions(self) -> int:
        """The length of a signature."""
        return sum(math.prod(channel.shape()) for channel in self.channels)

    @cached_property
    def extractors(self) -> list[Extractor]:
        """The distinct extractors of its channels."""
        return list(dict.fromkeys(channel.extractor for channel in self.channels))

    def plugins(self) -> tuple[Section, ...]:
        """List the methods that are plug-ins."""
        parts = (
            (c.extractor.descriptor, c.encoder.coding, c.encoder.pooling) for c in self.channels
        )
        methods = [self.classifier, *(method for part in parts for method in part)]
        return tuple(method for method in methods if method and method.plugin)

    def describe(self, content: Content, remarks: list[str] | None = None) -> list[DescriptorSet]:
        """Compute each channel's descriptors. What the user should know is added to `remarks`."""
        for extractor in self.extractors:
            extractor.check(content)
        [described] = self.describe_batch([content])
        if remarks is not None:
            remarks += self.remarks(content, described)
        return described

    def describe_batch(self, contents: list[Content]) -> list[list[DescriptorSet]]:
        """Give each checked item each channel's descriptors."""
        passes, described = defaultdict(list), [dict[Extractor, DescriptorSet]() for _ in contents]
        for extractor in self.extractors:
            passes[extractor.descriptor.shared_pass()].append(extractor)
        for extractors in passes.values():
            for own, sets in zip(described, extract(extractors, contents), strict=True):
                own.update(zip(extractors, sets, strict=True))
        return [[own[channel.extractor] for channel in self.channels] for own in described]

    def remarks(self, content: Content, described: Sequence[DescriptorSet]) -> list[str]:
        """List what the user should know of an item, such as how it differs from the training's."""
        differences = self.record.differences(content, chooses_bands=bool(self.reader.bands))
        return [*remarks_on(content, self.channels[0].extractor, described[0]), *differences]

    def signature(self, described: Sequence[DescriptorSet]) -> FloatArray:
        """Turn what `describe` gave into a signature, its channels concatenated: (dimensions,)."""
        pairs = zip(self.channels, described, strict=True)
        return np.concatenate([c.vocabulary.signatures(d, [c.encoder]) for c, d in pairs], None)

    def decisions(self, signatures: FloatArray) -> FloatArray:
        """Compute (items, classes) decision values from (items, dimensions) signatures."""
        decisions = self.classifier.decisions(self.parameters, signatures, len(self.classes))
        if self.classifier.is_one_class and self.novelty:
            return at_least_as_novel(decisions, self.novelty.of(signatures))
        return decisions

    def unshifted(self, decisions: FloatArray) -> FloatArray:
        return decisions - np.array(self.shifts, np.float32)

    def probabilities(self, decisions: FloatArray) -> FloatArray:
        """Compute (items, classes) probabilities, NaN if uncalibrated. A recall changes none."""
        if self.calibration is None:
            return np.full(decisions.shape, np.nan)
        return self.calibration.probabilities(self.unshifted(decisions))

    def rule_for_groups(self) -> GroupRule:
        """Return the rule that was learned. Without one, any item that is not normal decides."""
        return self.group_rule or GroupRule(0 if self.classifier.is_one_class else None)

    def judged(self, signatures: FloatArray, unusable: Mapping[int, str]) -> Judged:
        """Give items their decision values, their probabilities, their flags and their novelty.

        `unusable` maps some rows to "blank" or "unreadable". The latter's signatures are NaN.
        """
        skipped, signatures = np.isnan(signatures[:, :1]), np.nan_to_num(signatures)
        decisions = np.where(skipped, np.float32("nan"), self.decisions(signatures))
        probabilities = self.probabilities(decisions).astype(np.float32)
        flags, novelty = np.full(len(decisions), "", object), np.full(len(decisions), np.nan, "f4")
        if self.calibration:
            flags[:] = self.calibration.flags(self.unshifted(decisions), decisions.argmax(axis=1))
        if self.novelty:
            is_one_class = self.classifier.is_one_class
            novelty[:] = novelty_of(decisions) if is_one_class else self.novelty.of(signatures)
            flags[novelty > 1] = "unfamiliar"
        for row, flag in unusable.items():
            probabilities[row], novelty[row], flags[row] = np.nan, np.nan, flag
        return Judged(decisions, probabilities, flags, novelty)

    def column_of(self, label: str, place: str) -> int:
        """Find a class by its name. `place` says where that was given."""
        if label not in self.classes:
            fix = suggestion(label, self.classes)
            raise InputError(f'{place}: the model has no class "{label}". {fix}')
        return self.classes.index(label)

    def is_blank(self, content: Content) -> bool:
        """Tell whether an item is flat, mostly nodata, or too small to give any descriptor."""
        if isinstance(content, DescriptorSet):
            return not content.values.any()
        size = content.shape[1], content.shape[0]
        tiny = all(c.extractor.descriptor.expected_count(*size) == 0 for c in self.channels)
        # The first row settles it for most images.
        empty = tiny or MOSTLY_MISSING in content.remarks
        return empty or all((part == content[0, 0]).all() for part in (content[0], content))
