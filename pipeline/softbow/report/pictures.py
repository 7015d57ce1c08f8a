"""The thumbnails and patches of the report, as data URIs within a budget of bytes."""

import base64
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from softbow.core.arrays import Array, FloatArray
from softbow.core.items import at_most_rgb
from softbow.report.outcome import Evidence, Mistake, TypicalWord

FOR, AGAINST = np.array([255, 110, 20]), np.array([30, 120, 255])
"""Orange and blue, which color-blind readers tell apart."""


@dataclass
class Gallery:
    """Each entry comes with its picture as a data URI."""

    arm: str
    doubts: list[tuple[Mistake, str]] = field(default_factory=list)
    mistakes: list[tuple[Mistake, str]] = field(default_factory=list)
    heats: list[tuple[Mistake, str]] = field(default_factory=list)
    words: dict[str, list[tuple[TypicalWord, str]]] = field(default_factory=dict)
    """By class. A word's patches are one picture, side by side."""
    omitted: int = 0


def gallery(evidence: Evidence, budget: int) -> Gallery:
    """Take the doubted labels, the mistakes and then the words, for as long as they fit."""
    shown = Gallery(evidence.arm)
    entries: list[tuple[list[Any], object, Array]] = [
        *((shown.doubts, doubt, doubt.picture) for doubt in evidence.doubts),
        *((shown.mistakes, mistake, mistake.picture) for mistake in evidence.mistakes),
        *((shown.heats, m, m.heat) for m in evidence.mistakes if m.heat is not None),
    ]
    for word in (word for word in evidence.words if len(word.patches)):
        entries.append((shown.words.setdefault(word.label, []), word, np.hstack([*word.patches])))
    for number, (target, entry, pixels) in enumerate(entries):
        budget -= len(uri := data_uri(pixels))
        if budget < 0:
            shown.omitted = len(entries) - number
            break
        target.append((entry, uri))
    shown.words = {label: words for label, words in shown.words.items() if words}
    return shown


def shrunk(image: FloatArray, side: int) -> Array:
    """Resize an image from 0 to 1 so that its longer side is `side`: (h, w, 3) uint8."""
    import cv2

    scale = side / max(image.shape[:2])
    size = [max(round(length * scale), 1) for length in image.shape[1::-1]]
    method = cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC
    pixels = np.rint(255 * cv2.resize(at_most_rgb(image), size, interpolation=method).clip(0, 1))
    return np.broadcast_to(np.atleast_3d(pixels), (*pixels.shape[:2], 3)).astype(np.uint8)


def overlaid(picture: Array, heat: FloatArray) -> Array:
    """Tint a grey copy of an RGB picture: orange where `heat` is positive, blue where negative."""
    import cv2

    resized = cv2.resize(heat, picture.shape[1::-1], interpolation=cv2.INTER_AREA)
    heat = resized.astype(float)[..., None]
    opacity = 0.75 * np.minimum(np.abs(heat) / (np.quantile(np.abs(heat), 0.99) or 1), 1)
    grey = 25 + 0.7 * picture.mean(axis=2, keepdims=True)
    return np.rint(grey + opacity * (np.where(heat > 0, FOR, AGAINST) - grey)).astype(np.uint8)


def data_uri(pixels: Array) -> str:
    """Encode (h, w, 3) uint8 pixels as a JPEG that a page can hold."""
    import cv2

    _, content = cv2.imencode(".jpg", pixels[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 85])
    return "data:image/jpeg;base64," + base64.b64encode(content.tobytes()).decode()
