"""The hashes that name entries and check their content."""

import json
from typing import Any

import numpy as np
from xxhash import xxh3_128


def digest(*parts: Any) -> str:
    """Hash arrays, config sections and JSON values.

    A section counts by its settings and its version, and a plug-in by its code as well.
    """
    return xxh3_128(json.dumps(parts, sort_keys=True, default=as_json).encode()).hexdigest()


def as_json(part: Any) -> Any:
    """Stand in for a dense or sparse array, bytes, a NumPy scalar or a section, in JSON."""
    if isinstance(part, np.ndarray):
        content = xxh3_128(np.ascontiguousarray(part).data).hexdigest() if part.size else ""
        return [part.dtype.str, part.shape, content]
    if hasattr(part, "toarray"):
        return [part.dtype.str, part.shape, _hash_as_dense(part) if all(part.shape) else ""]
    if isinstance(part, bytes):
        return part.hex()
    if isinstance(part, np.generic):
        return part.item()
    idle = [k for k in part.later_keys if getattr(part, k) == type(part).model_fields[k].default]
    settings = {key: value for key, value in part.settings().items() if key not in idle}
    return [settings, part.version, *([part.plugin.digest] if part.plugin else [])]


def _hash_as_dense(matrix: Any) -> str:
    """Hash a sparse matrix as its dense form would be hashed, a few rows at a time."""
    hasher, length = xxh3_128(), max(2**22 // matrix.shape[1], 1)
    for first in range(0, matrix.shape[0], length):
        hasher.update(matrix[first : first + length].toarray().data)
    return hasher.hexdigest()
