"""What a config means: a sweep of arms, each with its channels."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from softbow.classifiers.base import Classifier
from softbow.classifiers.kernels import KernelName
from softbow.codebooks.base import CodebookSource
from softbow.coding.base import Coding
from softbow.config.document import narrowed_document
from softbow.core.errors import InputError
from softbow.datasets import Dataset
from softbow.descriptors.base import Descriptor
from softbow.descriptors.transform import Transform
from softbow.pooling.operators import Pooling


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
    only: Literal["color"] | None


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


@dataclass(frozen=True)
class Sweep:
    title: str
    arms: list[Arm]
    axes: list[str]
    rows: str | None
    columns: str | None
    metric: str | None
    signature_disk: int
    """In bytes. Above it, signatures are dropped once they are scored."""
    document: dict[str, Any] = field(repr=False)
    """What config.yaml holds: it gives the same arms from any folder."""
    file: Path | None

    def arm(self, name: str | None) -> Arm:
        """The arm of this name. None stands for the only one."""
        found = [arm for arm in self.arms if name in (None, arm.name)]
        if len(found) == 1:
            return found[0]
        cause = f"has {len(found)} arms" if found else f'has no arm "{name}"'
        names = ", ".join(f'"{arm.name}"' for arm in self.arms)
        raise InputError(f"{self.file or self.title}: {cause}. Give --arm one of: {names}.")

    def only(self, name: str | None) -> "Sweep":
        """The sweep of one of the arms."""
        arms = [self.arm(name)]
        return replace(self, arms=arms, document=narrowed_document(self.document, arms))
