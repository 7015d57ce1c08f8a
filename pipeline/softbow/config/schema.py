"""Which sections a config has, and the keys that belong to no method."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, ByteSize, Field, PositiveInt

from softbow.classifiers import CLASSIFIERS
from softbow.classifiers.kernels import KernelName
from softbow.codebooks import CODEBOOKS
from softbow.coding import CODINGS
from softbow.core.registry import Registry
from softbow.core.section import Section, is_null
from softbow.datasets import DATASETS
from softbow.datasets.splits import SPLITS
from softbow.descriptors import DESCRIPTORS
from softbow.descriptors.transform import Transform
from softbow.pooling import POOLINGS


class ArmKeys(Section):
    """The keys of an arm outside its sections."""

    seed: int = Field(0, ge=0, description="Splits, samples and codebooks all derive from it.")


class ChannelKeys(Section):
    """The keys of a channel besides its name and its sections."""

    kernel: KernelName | None = Field(None, description="By default, the classifier's.")
    only: Literal["color", "measurements", "learned"] | None = Field(
        None,
        description="`color` leaves the channel out when the images are grey and `range` is auto. "
        "`measurements` keeps it only with a given `range`, or with bands that are not RGB. "
        "`learned` leaves it out when the first channel has shipped words.",
    )


class SweepKeys(Section):
    """The keys that hold for a whole sweep."""

    descriptor_disk: ByteSize = Field(
        ByteSize(50 * 10**9),
        ge=0,
        description="Descriptors that would take more, or over half of the free disk, are not "
        "kept. They are computed again where they are needed.",
    )
    signature_disk: ByteSize = Field(
        ByteSize(20 * 10**9),
        ge=0,
        description="A sweep whose signatures would take more drops them once they are scored.",
    )
    max_arms: PositiveInt = Field(10_000, description="A sweep with more arms is refused.")


class Report(Section):
    """How the results are shown."""

    title: str | None = Field(None, description="By default, the name of the config.")
    rows: str | None = Field(None, description="The axis down the side of a paper's table.")
    columns: str | None = Field(None, description="The axis along its top.")
    metric: Literal["accuracy", "balanced_accuracy", "map"] | None = Field(
        None, description="The score that ranks arms. By default, the one that suits the dataset."
    )
    baseline: str | None = Field(
        None, description="The arm that the others are compared with. By default, the best."
    )
    published: Annotated[
        dict[str, str] | str, BeforeValidator(lambda given: {} if is_null(given) else given)
    ] = Field({}, description="Figures in percent to print beside ours, by arm name.")


FAMILIES = {
    "dataset": DATASETS,
    "splits": SPLITS,
    "descriptor": DESCRIPTORS,
    "transform": Registry(Transform),
    "codebook": CODEBOOKS,
    "coding": CODINGS,
    "pooling": POOLINGS,
    "classifier": CLASSIFIERS,
}
CHANNEL_SECTIONS = ("descriptor", "transform", "codebook", "coding", "pooling")
ARM_KEYS = ("dataset", *CHANNEL_SECTIONS, "channels", "classifier", *ArmKeys.key_types())
SWEEP_KEYS = ("sweep", "arms", "report", *SweepKeys.key_types())
ALTERNATIVE_KEYS = {"beta": "sigma", "sigma": "beta"}
"""Two ways to say one thing: overriding either clears the other."""
