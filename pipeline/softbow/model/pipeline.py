"""What an arm has learned, and the per-item code that sweeps, models and the estimator share."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from softbow.classifiers.kernels import KERNELS, KernelName
from softbow.classifiers.linear import decisions
from softbow.codebooks.codebook import Codebook
from softbow.core.arrays import FloatArray
from softbow.core.errors import InputError
from softbow.core.items import DescriptorSet
from softbow.core.learning import State
from softbow.datasets import Reader
from softbow.descriptors.base import Descriptor
from softbow.descriptors.transform import Transform
from softbow.model.encoder import Encoder, signatures


@dataclass(frozen=True)
class Extractor:
    """From what a reader gives to the descriptors that the store keeps."""

    descriptor: Descriptor
    dimensions: int
    positioned: bool
    """Whether descriptors have positions. Only those computed elsewhere may lack them."""

    def extract(self, content: FloatArray | DescriptorSet) -> DescriptorSet:
        """Raise InputError, with the reason alone, for an item that does not fit."""
        if not isinstance(content, DescriptorSet):
            self._check_count(self.descriptor.count(content.shape[1], content.shape[0]))
            return self.descriptor.describe(content)
        count, dimensions = content.values.shape
        self._check_count(count)
        if dimensions != self.dimensions:
            raise InputError(f"its descriptors have {dimensions} values, not {self.dimensions}")
        if self.positioned and content.frames is None:
            raise InputError("its descriptors have no positions, unlike those of the other items")
        return content

    def _check_count(self, count: int) -> None:
        if count > self.descriptor.max_count:
            raise InputError(
                f"it gives {count:,} descriptors, more than {self.descriptor.max_count:,}. "
                "Set dataset.max_side, or raise descriptor.max_count"
            )


@dataclass(frozen=True)
class Vocabulary:
    """A transform and a codebook, as learned."""

    transform: Transform
    projection: State | None
    state: State

    @cached_property
    def codebook(self) -> Codebook:
        return Codebook(self.state)

    def transformed(self, found: DescriptorSet) -> FloatArray:
        return self.transform.apply(found.values, found.unit, found.positions(), self.projection)

    def signatures(self, found: DescriptorSet, encoders: Sequence[Encoder]) -> list[FloatArray]:
        return signatures(self.transformed(found), found.positions(), self.codebook, encoders)


@dataclass(frozen=True)
class FittedChannel:
    name: str
    extractor: Extractor
    vocabulary: Vocabulary
    encoder: Encoder
    """Its coding is resolved: sigma is a number."""


@dataclass(frozen=True)
class Support:
    """One nonlinear kernel of a machine, over columns `first` onward of the whole signature."""

    kernel: KernelName
    width: float
    first: int
    signatures: FloatArray
    """(support items, columns)."""
    dual: FloatArray
    """(support items, classes), with the kernel's weight multiplied in."""

    def decisions(self, signatures: FloatArray) -> FloatArray:
        kernel = KERNELS[self.kernel]
        columns = signatures[:, self.first : self.first + self.signatures.shape[1]]
        return kernel.finish(kernel.sums(columns, self.signatures), self.width) @ self.dual


@dataclass(frozen=True)
class FittedPipeline:
    """All that is needed to go from a new item to its signature and decisions."""

    settings: dict[str, Any]
    """The arm's whole config, with every default. It is a record, and is never read back."""
    reader: Reader
    channels: list[FittedChannel]
    classes: list[str]
    multilabel: bool
    coefficients: FloatArray | None
    """(dimensions + 1, classes): every linear kernel at once, and the biases in the last row.
    None under `classifier: none`."""
    supports: list[Support]

    @property
    def dimensions(self) -> int:
        shapes = (c.encoder.shape(*c.vocabulary.state["words"].shape) for c in self.channels)
        return sum(parts * width for parts, width in shapes)

    def signature(self, content: FloatArray | DescriptorSet) -> FloatArray:
        """Of what `reader` gave: the parts of each channel, end to end."""
        extractors = {channel.extractor for channel in self.channels}
        found = {extractor: extractor.extract(content) for extractor in extractors}
        return np.concatenate(
            [
                channel.vocabulary.signatures(found[channel.extractor], [channel.encoder])[0]
                for channel in self.channels
            ],
            axis=None,
        )

    def decisions(self, signatures: FloatArray) -> FloatArray:
        """From (items, dimensions) signatures to (items, classes) decision values."""
        if self.coefficients is None:
            raise InputError("This model has no classifier: it was trained with classifier: none.")
        total = decisions(signatures, self.coefficients)
        for support in self.supports:
            total += support.decisions(signatures)
        return total
