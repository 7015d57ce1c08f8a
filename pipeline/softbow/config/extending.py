"""`extends`: a config with those that it builds on."""

import os
from dataclasses import replace
from typing import Any

from softbow.config.assignments import Source
from softbow.config.reading import read_yaml
from softbow.config.shipped import find_config
from softbow.core.errors import InputError
from softbow.core.section import is_null

Layer = tuple[dict[str, Any], Source]
"""The keys of one config, and where they are from."""


def layers_of(tree: Any, source: Source, seen: tuple[str, ...] = ()) -> list[Layer]:
    """List a config after those that it extends, the first of which is the base."""
    if not isinstance(tree, dict):
        raise InputError(f"{source.name}: expected keys such as dataset, codebook and coding.")
    if is_null(name := tree.pop("extends", None)):
        return [(tree, source)]
    place = f"{source.name}: extends"
    if not isinstance(name, str) or "\0" in name:
        raise InputError(f"{place}: expected one file or shipped config, such as presets/fast.")
    try:
        file, _ = find_config(os.path.expandvars(name), source.folder or "")
    except InputError as error:
        raise InputError(f"{place}: {error}") from None
    if (path := os.path.realpath(file)) in seen:
        raise InputError(f"{place}: {name} is in a circle of configs that extend each other.")
    parent = Source(name, os.path.dirname(path), "base", source.generation - 1)
    earlier = layers_of(read_yaml(file), parent, (*seen, path))
    return [*earlier, (tree, replace(source, role="extension"))]
