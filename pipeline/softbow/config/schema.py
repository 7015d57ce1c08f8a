"""Which sections a config has, and the keys that belong to no method."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, Literal, TypeVar

from pydantic import BeforeValidator, ByteSize, Field, PositiveInt, ValidationError
from pydantic_core import ErrorDetails

from softbow.classifiers import CLASSIFIERS
from softbow.classifiers.kernels import KernelName
from softbow.codebooks import CODEBOOKS
from softbow.coding import CODINGS
from softbow.core.errors import InputError
from softbow.core.section import NULLS, Section, kind_of
from softbow.datasets import DATASETS, SPLITS
from softbow.datasets.splits import with_kind
from softbow.descriptors import DESCRIPTORS
from softbow.descriptors.transform import Transform
from softbow.pooling import POOLINGS

S = TypeVar("S", bound=Section)


class ArmKeys(Section):
    """The keys of an arm outside its sections."""

    seed: int = Field(0, ge=0, description="Splits, samples and codebooks all derive from it.")


class ChannelKeys(Section):
    """The keys of a channel besides its name and its sections."""

    kernel: KernelName | None = Field(None, description="By default, the classifier's.")
    only: Literal["color"] | None = Field(
        None, description="`color` leaves the channel out when the images are grey."
    )


class SweepKeys(Section):
    """The keys that hold for a whole sweep."""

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
    published: Annotated[
        dict[str, str] | str, BeforeValidator(lambda given: {} if is_null(given) else given)
    ] = Field({}, description="Figures in percent to print beside ours, by arm name.")


@dataclass(frozen=True)
class Family:
    """The methods that may fill one section. The first is the default."""

    methods: tuple[type[Section], ...]
    infer: Callable[[Any], Any] = dict
    """Adds to a mapping the kind that its keys imply."""

    @cached_property
    def kinds(self) -> dict[str, type[Section]]:
        return {kind_of(m): m for m in self.methods if "kind" in m.model_fields}

    @cached_property
    def keys(self) -> list[str]:
        return list(dict.fromkeys(key for method in self.methods for key in method.keys()))  # noqa: SIM118

    def method(self, given: Mapping[str, Any]) -> type[Section]:
        stated = {key: value for key, value in given.items() if not is_null(value)}
        return self.kinds.get(self.infer(stated).get("kind"), self.methods[0])


FAMILIES = {
    "dataset": Family(DATASETS),
    "splits": Family(SPLITS, with_kind),
    "descriptor": Family(DESCRIPTORS),
    "transform": Family((Transform,)),
    "codebook": Family(CODEBOOKS),
    "coding": Family(CODINGS),
    "pooling": Family(POOLINGS),
    "classifier": Family(CLASSIFIERS),
}
CHANNEL_SECTIONS = ("descriptor", "transform", "codebook", "coding", "pooling")
ARM_KEYS = ("dataset", *CHANNEL_SECTIONS, "channels", "classifier", *ArmKeys.keys())
SWEEP_KEYS = ("sweep", "arms", "report", *SweepKeys.keys())
RIVALS = {"beta": "sigma", "sigma": "beta"}
"""Two ways to say one thing: overriding either clears the other."""


def is_null(value: Any) -> bool:
    return value is None or (isinstance(value, str) and value in NULLS)


def validated(method: type[S], given: Mapping[str, Any], place: Callable[[str], str]) -> S:
    """Validate a section. `place` says where a key was written, for the message."""
    try:
        return method.model_validate(given)
    except ValidationError as error:
        errors = error.errors()
    first = errors[0]
    if first["type"] == "refused":
        key, reason = first["ctx"]["key"], first["msg"]
    else:
        key = str(first["loc"][0])
        reason = _reason([e for e in errors if e["loc"][:1] == (key,)], given.get(key))
    raise InputError(f"{place(key)}: {reason}{'' if reason.endswith(('.', '?')) else '.'}")


def flow(value: Any) -> str:
    """A value on one line, much as it is written in YAML."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {flow(part)}" for key, part in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(flow, value)) + "]"
    return "null" if value is None else str(value)


def _reason(errors: list[ErrorDetails], value: Any) -> str:
    """One sentence from the complaints of each member of a union."""
    if errors[0]["type"] == "missing" or value == "":
        return "has no value. Give it one."
    if errors[0]["type"] == "value_error":
        return errors[0]["msg"].removeprefix("Value error, ")
    plain = {
        "int_parsing": "a whole number",
        "int_type": "a whole number",
        "float_parsing": "a number",
        "float_type": "a number",
        "bool_parsing": "true or false",
        "bool_type": "true or false",
        "string_type": "text",
        "tuple_type": "a list",
        "too_short": "a list that is not empty",
        "dict_type": "a mapping",
        "byte_size": "a size such as 5 GB",
        "byte_size_unit": "a size such as 5 GB",
    }
    wanted = [plain.get(e["type"], e["msg"].removeprefix("Input should be ")) for e in errors]
    shown = flow(value)
    shown = shown if len(shown) <= 60 else f"{shown[:57]}..."
    return f'is "{" ".join(shown.split())}", but must be {" or ".join(dict.fromkeys(wanted))}'
