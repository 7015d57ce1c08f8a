"""What a config means: a sweep of arms, each with its channels."""

from collections.abc import Collection
from copy import deepcopy
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from softbow.classifiers.base import Classifier
from softbow.classifiers.kernels import KernelName
from softbow.codebooks.base import CodebookSource
from softbow.coding.base import Coding
from softbow.config.axes import Axis
from softbow.config.schema import Report, SweepKeys
from softbow.core.errors import InputError
from softbow.datasets.base import Dataset
from softbow.descriptors.base import Descriptor
from softbow.descriptors.transform import Transform
from softbow.model.encoder import Encoder, make_encoder
from softbow.pooling.base import Pooling
from softbow.storage.keys import digest


@dataclass(frozen=True)
class Channel:
    """One way from an item to a signature."""

    name: str
    """Empty when the config has no `channels`."""
    descriptor: Descriptor
    transform: Transform
    codebook: CodebookSource
    coding: Coding
    pooling: Pooling
    kernel: KernelName
    """The channel's own, else the classifier's, else linear."""
    only: Literal["color", "measurements", "learned"] | None
    """It is used only if the images have color or measurements, or if words are learned."""

    @property
    def encoder(self) -> Encoder:
        """The encoder as configured: a sigma may still be `auto`."""
        return make_encoder(self.coding if self.codebook.has_words else None, self.pooling)

    @property
    def vocabulary_key(self) -> str:
        """A hash of how the vocabulary is learned, whatever it is learned from."""
        codebook = self.codebook.model_copy(update={"fit_on": "all"})
        return digest(self.descriptor.for_keys(), self.transform, codebook)


@dataclass(frozen=True)
class Arm:
    """One point of a sweep."""

    name: str
    axes: dict[str, str] = field(hash=False)
    """Its label on each axis."""
    dataset: Dataset
    channels: tuple[Channel, ...]
    classifier: Classifier
    seed: int
    published: str | None
    settings: dict[str, Any] = field(hash=False, repr=False)
    """A config of this arm alone, with every default, as JSON values.

    Each entry of its `channels` holds what that channel does not inherit.
    """
    notes: tuple[str, ...] = field(default=(), compare=False)
    """Which of its settings were replaced or have no effect."""

    @property
    def supervised(self) -> bool:
        """Whether it has a classifier."""
        return self.classifier.needs != "nothing"

    def with_dataset(self, **keys: Any) -> "Arm":
        """Return the arm with other values for some keys of its dataset."""
        dataset = self.dataset.model_copy(update=keys)
        return replace(
            self, dataset=dataset, settings=self.settings | {"dataset": dataset.settings()}
        )

    def with_fit_on(self, fit_on: str, instead_of: Collection[str]) -> "Arm":
        """Return the arm with another `codebook.fit_on` in each channel that has one of these."""
        settings, channels = deepcopy(self.settings), []
        for channel, own in zip(self.channels, settings.get("channels") or [settings], strict=True):
            if channel.codebook.fit_on in instead_of:
                own.setdefault("codebook", {})["fit_on"] = fit_on
                codebook = channel.codebook.model_copy(update={"fit_on": fit_on})
                channel = replace(channel, codebook=codebook)
            channels.append(channel)
        return replace(self, channels=tuple(channels), settings=settings)


@dataclass(frozen=True)
class Sweep:
    """A whole config: its arms, and how their results are shown."""

    arms: list[Arm]
    axes: dict[str, Axis] = field(repr=False)
    report: Report
    """Its `title` is set, and its `rows` and `columns` are axes or None."""
    limits: SweepKeys
    base: dict[str, Any] = field(repr=False)
    """The settings before any label of the sweep applies, with every default."""
    file: Path | None
    overrides_splits: bool = False
    """Whether `--set` says how to split the data."""

    def arm(self, name: str | None) -> Arm:
        """Return the arm of this name. None stands for the only one."""
        arms = [arm for arm in self.arms if name in (None, arm.name)]
        if len(arms) == 1:
            return arms[0]
        cause = f"has {len(arms)} arms" if arms else f'has no arm "{name}"'
        names = ", ".join(f'"{arm.name}"' for arm in self.arms)
        raise InputError(f"{self.file or self.report.title}: {cause}. Give --arm one of: {names}.")

    def only(self, name: str | None) -> "Sweep":
        """Narrow the sweep to one of its arms."""
        arm = self.arm(name)
        axes = {name: axis.only([arm.axes[name]]) for name, axis in self.axes.items()}
        return replace(self, arms=[arm], axes=axes, base=arm.settings)
