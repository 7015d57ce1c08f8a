"""The thumbnails and patches of the report, as data URIs within a budget of bytes."""

import base64
import io
from dataclasses import dataclass, field

import numpy as np

from softbow.core.arrays import Array
from softbow.report.outcome import Evidence, Mistake, TypicalWord


@dataclass
class Gallery:
    arm: str
    mistakes: list[tuple[Mistake, str]] = field(default_factory=list)
    words: dict[str, list[tuple[TypicalWord, str]]] = field(default_factory=dict)
    """By class. A word's patches are one picture, side by side."""
    omitted: int = 0


def gallery(evidence: Evidence, budget: int) -> Gallery:
    """Take the mistakes and then the words, in order, for as long as they fit."""
    shown = Gallery(evidence.arm)
    entries: list[Mistake | TypicalWord] = [*evidence.mistakes]
    entries += [word for word in evidence.words if len(word.patches)]
    for number, entry in enumerate(entries):
        uri = _jpeg(entry.picture if isinstance(entry, Mistake) else np.hstack([*entry.patches]))
        budget -= len(uri)
        if budget < 0:
            shown.omitted = len(entries) - number
            break
        if isinstance(entry, Mistake):
            shown.mistakes.append((entry, uri))
        else:
            shown.words.setdefault(entry.label, []).append((entry, uri))
    return shown


def _jpeg(pixels: Array) -> str:
    from PIL import Image

    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, "JPEG", quality=85)
    return "data:image/jpeg;base64," + base64.b64encode(buffer.getvalue()).decode()
