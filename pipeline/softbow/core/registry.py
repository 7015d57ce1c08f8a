"""Finding a method's class by the `kind` that a config or a model names."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from softbow.core.section import Section, is_null, refuse
from softbow.core.text import suggestion


class Registry:
    """The methods of one family, such as the codings. The first is the default.

    `infer` adds to a mapping of keys the kind that those keys imply.
    """

    def __init__(self, *methods: type[Section], infer: Callable[[Any], Any] = dict) -> None:
        self.default, self.infer = methods[0], infer
        self.kinds = {kind_of(m): m for m in methods if "kind" in m.model_fields}

    def __iter__(self) -> Iterator[type[Section]]:
        return iter(self.kinds.values() or [self.default])

    @property
    def keys(self) -> list[str]:
        """The keys that any of the methods has."""
        return list(dict.fromkeys(key for method in self for key in method.key_types()))

    def method(self, given: Mapping[str, Any]) -> type[Section]:
        """Return the class that a mapping names or implies, or else the default."""
        stated = {key: value for key, value in given.items() if not is_null(value)}
        return self.kinds.get(self.infer(stated).get("kind"), self.default)

    def build(self, given: Any) -> Any:
        """Validate a mapping, or a bare kind, as one of the methods. Other values pass through."""
        given = {"kind": given} if isinstance(given, str) else given
        if not isinstance(given, Mapping):
            return given
        if "kind" in given and (kind := str(given["kind"])) not in self.kinds:
            raise refuse("kind", f'unknown kind "{kind}". {suggestion(kind, self.kinds)}')
        return self.method(given).model_validate(given)


def kind_of(method: type[Section]) -> str:
    """Return the name by which a config asks for this class."""
    return str(method.model_fields["kind"].default)
