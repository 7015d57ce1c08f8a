"""The base class of every config section, and the messages for its invalid keys."""

import re
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any, ClassVar, NamedTuple, TypeVar, get_args

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator
from pydantic_core import ErrorDetails, PydanticCustomError

from softbow.core.errors import InputError
from softbow.core.text import suggestion

NULLS = ("null", "Null", "NULL", "~", "")
# As text, such as 1e5, it would be refused where a whole number is wanted.
WHOLE_POWER = re.compile(r"\d+(\.\d*)?[eE]\+?\d{1,2}")


S = TypeVar("S", bound="Section")


class Plugin(NamedTuple):
    """Where a plug-in was defined, and a hash of its code."""

    file: str
    digest: str


def refuse(key: str, reason: str) -> PydanticCustomError:
    """Make the error for one key of the section that is being validated."""
    return PydanticCustomError("refused", "{reason}", {"key": key, "reason": reason})


class Section(BaseModel):
    """The immutable, validated keys of one part of a config, such as its `coding`.

    YAML scalars arrive as text and each field converts its own, so `1e-4` is a number where a
    number is wanted and `no` or `007` stays text where text is wanted.
    """

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, serialize_by_alias=True, defer_build=True
    )

    version: ClassVar[int] = 1
    """Raise it when a change alters what is computed, so that stored values are not reused."""
    later_keys: ClassVar[tuple[str, ...]] = ()
    """Keys added without a new `version`. At its default, such a key changes no store key."""
    plugin: ClassVar[Plugin | None] = None
    """Set on a class from outside softbow, by `softbow.register`."""

    @classmethod
    def accepts_version(cls, version: int) -> bool:
        """Tell whether a model that was saved with `version` of this class can still be used."""
        return version == cls.version

    @classmethod
    @cache
    def key_types(cls) -> dict[str, Any]:
        """Map each key, as a config spells it, to its type."""
        return {field.alias or name: field.annotation for name, field in cls.model_fields.items()}

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, given: Any) -> Any:
        if not isinstance(given, Mapping):
            return given
        types, checked = cls.key_types(), dict(given)
        for key, value in given.items():
            if key not in types:
                raise refuse(str(key), f"unknown key. {suggestion(str(key), types)}")
            allowed = (types[key], *get_args(types[key]))
            if isinstance(value, bool) and bool not in allowed:
                raise refuse(key, f"{value} is not a value for this key")
            if is_null(value) and type(None) in allowed:
                checked[key] = None
            elif isinstance(value, str) and str not in allowed and WHOLE_POWER.fullmatch(value):
                checked[key] = float(value)
        return checked

    def settings(self) -> dict[str, Any]:
        """Return every key, defaults included, as JSON values that validate to an equal section."""
        return self.model_dump(mode="json", serialize_as_any=True)

    def unused_keys(self) -> dict[str, str]:
        """Map each key that has no effect to the setting that makes it so."""
        return {}

    def brief(self, *without: str) -> str:
        """Name the kind and the keys that differ from their defaults, such as "soft beta=10"."""
        changed = self.model_dump(mode="json", exclude_defaults=True, exclude={"kind", *without})
        keys = (f"{key}={f'{v:.4g}' if isinstance(v, float) else v}" for key, v in changed.items())
        return " ".join([*filter(None, [getattr(self, "kind", None)]), *keys])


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
        reason = _requirement([e for e in errors if e["loc"][:1] == (key,)], given.get(key))
    raise InputError(f"{place(key)}: {reason}{'' if reason.endswith(('.', '?')) else '.'}")


def flow(value: Any) -> str:
    """Write a value on one line, much as it is written in YAML."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {flow(part)}" for key, part in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(flow, value)) + "]"
    return "null" if value is None else str(value)


def _requirement(errors: list[ErrorDetails], value: Any) -> str:
    """Make one sentence from the errors of each member of a union."""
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
