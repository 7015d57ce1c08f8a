"""The base of every config section, and the choice of a method by its `kind`."""

import re
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from typing import Any, get_args

from pydantic import BaseModel, BeforeValidator, ConfigDict, model_validator
from pydantic_core import PydanticCustomError

NULLS = ("null", "Null", "NULL", "~", "")
# As text, such as 1e5, it would be refused where a whole number is wanted.
WHOLE_POWER = re.compile(r"\d+(\.\d*)?[eE]\+?\d{1,2}")


def refuse(key: str, reason: str) -> PydanticCustomError:
    """Make the error for one key of the section that is being validated."""
    return PydanticCustomError("refused", "{reason}", {"key": key, "reason": reason})


def suggestion(word: str, choices: Iterable[str]) -> str:
    """Say which of `choices` was probably meant, or else list them."""
    choices = list(choices)
    close = get_close_matches(word.lower(), choices, n=1)
    close = close or [choice for choice in choices if choice.lower() == word.lower()]
    return f'Did you mean "{close[0]}"?' if close else f"Choose from: {', '.join(choices)}."


class Section(BaseModel):
    """Immutable, validated parameters.

    YAML scalars arrive as text and each field converts its own, so `1e-4` is a number where a
    number is wanted and `no` or `007` stays text where text is wanted.
    """

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, serialize_by_alias=True, defer_build=True
    )

    @classmethod
    def keys(cls) -> list[str]:
        return [field.alias or name for name, field in cls.model_fields.items()]

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, given: Any) -> Any:
        if not isinstance(given, Mapping):
            return given
        types = {field.alias or name: field.annotation for name, field in cls.model_fields.items()}
        checked = dict(given)
        for key, value in given.items():
            if key not in types:
                raise refuse(str(key), f"unknown key. {suggestion(str(key), types)}")
            allowed = (types[key], *get_args(types[key]))
            if isinstance(value, bool) and bool not in allowed:
                raise refuse(key, f"{value} is not a value for this key")
            if isinstance(value, str) and value in NULLS and type(None) in allowed:
                checked[key] = None
            elif isinstance(value, str) and str not in allowed and WHOLE_POWER.fullmatch(value):
                checked[key] = float(value)
        return checked

    def settings(self) -> dict[str, Any]:
        """Every parameter, defaults included, as JSON values that validate to an equal section."""
        return self.model_dump(mode="json", serialize_as_any=True)


def kind_of(method: type[Section]) -> str:
    return str(method.model_fields["kind"].default)


def one_of(*methods: type[Section]) -> BeforeValidator:
    """Validate a mapping as the method that its `kind` names. The first is the default.

    A bare name stands for that kind with its defaults.
    """

    def choose(given: Any) -> Any:
        if given is None or isinstance(given, methods):
            return given
        if isinstance(given, str):
            given = {"kind": given}
        if not isinstance(given, Mapping):
            raise ValueError(f"expected a mapping such as {{kind: {kind_of(methods[0])}}}")
        by_kind = {kind_of(method): method for method in methods}
        kind = str(given.get("kind", kind_of(methods[0])))
        if kind not in by_kind:
            raise refuse("kind", f'unknown kind "{kind}". {suggestion(kind, by_kind)}')
        return by_kind[kind].model_validate(given)

    return BeforeValidator(choose)
