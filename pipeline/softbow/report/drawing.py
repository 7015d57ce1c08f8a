"""A drawing: a few kinds of shape, in points from the top left. It is written as SVG or PDF."""

import io
from dataclasses import dataclass, field
from functools import cache
from typing import Any, NamedTuple
from xml.sax.saxutils import escape

from softbow.core.text import one_line

FONT, FONT_SIZE = "Vera", 7.0
FONT_FAMILY = "DejaVu Sans, Bitstream Vera Sans, Verdana, sans-serif"
"""These have the widths of the font that PDFs embed."""
PALETTE = ("#1f62c4", "#e0701a", "#12936f", "#c74d9c", "#8565d6", "#b39700", "#2aaecb", "#808893")
COLORS = {f"c{number}": color for number, color in enumerate(PALETTE)} | {
    "ink": "#1b2230",
    "quiet": "#636c7a",
    "grid": "#e3e6eb",
    "wrong": "#cf3f2e",
    "white": "#ffffff",
}
"""By name. The page's style sheet replaces some of them on a dark screen."""


class Text(NamedTuple):
    """A line of text, whose middle height lies at `y`."""

    x: float
    y: float
    text: str
    anchor: float = 0.0
    """The share of its width that lies before the place: 0, 0.5 or 1."""
    color: str = "ink"
    upward: bool = False
    size: float = FONT_SIZE


class Line(NamedTuple):
    """A line through points. With a width of 0, the filled polygon that they span."""

    points: list[tuple[float, float]]
    color: str
    width: float = 1.0
    dashed: bool = False
    opacity: float = 1.0
    tip: str = ""


class Circle(NamedTuple):
    """A ring. With a width of 0, a disk."""

    x: float
    y: float
    radius: float
    color: str
    width: float = 0.0
    tip: str = ""


@dataclass
class Drawing:
    """Shapes, the later over the earlier. It grows downward as charts are added."""

    width: float
    height: float = 0.0
    shapes: list[Text | Line | Circle] = field(default_factory=list)

    def add(self, *shapes: Text | Line | Circle) -> None:
        self.shapes += shapes

    def missing_letters(self) -> set[str]:
        """Return the characters that the PDF's font lacks."""
        texts = (one_line(shape.text) for shape in self.shapes if isinstance(shape, Text))
        return {c for text in texts for c in text if ord(c) not in _font().face.charToGlyph}

    def svg(self, title: str) -> str:
        width, height = f"{self.width:.0f}", f"{self.height:.0f}"
        return (
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}pt" height="{height}pt" '
            f'viewBox="0 0 {width} {height}" font-family="{FONT_FAMILY}" fill="currentColor" '
            f'stroke-linejoin="round" role="img"><desc>{escape(one_line(title))}</desc>\n'
            + "\n".join(map(_element, self.shapes))
            + "\n</svg>\n"
        )

    def pdf(self, title: str) -> bytes:
        from reportlab.pdfgen.canvas import Canvas

        size, file = (self.width, self.height), io.BytesIO()
        canvas = Canvas(file, size, invariant=True, initialFontName=_font().fontName)
        canvas.setTitle(one_line(title))
        canvas.setLineJoin(1)
        canvas.transform(1, 0, 0, -1, 0, self.height)
        for shape in self.shapes:
            canvas.saveState()
            _paint(canvas, shape)
            canvas.restoreState()
        canvas.save()
        return file.getvalue()


def text_width(text: str) -> float:
    """Measure a text in points. A character that the font lacks counts as a square."""
    widths = _font().face.charWidths
    return float(sum(widths.get(ord(c), 1000) for c in one_line(text))) * FONT_SIZE / 1000


@cache
def _font() -> Any:
    from reportlab.pdfbase.pdfmetrics import registerFont
    from reportlab.pdfbase.ttfonts import TTFont

    registerFont(font := TTFont(FONT, "Vera.ttf"))
    return font


def _element(shape: Text | Line | Circle) -> str:
    style = f'class="{shape.color}" color="{COLORS[shape.color]}"'
    if isinstance(shape, Text):
        anchor = ("start", "middle", "end")[int(2 * shape.anchor)]
        place = f"translate({shape.x:.1f} {shape.y:.1f})" + " rotate(-90)" * shape.upward
        return (
            f'<text transform="{place}" y="{0.35 * shape.size:.1f}" font-size="{shape.size:g}" '
            f'text-anchor="{anchor}" {style}>{escape(one_line(shape.text))}</text>'
        )
    style += f' fill="none" stroke="currentColor" stroke-width="{shape.width}"' * bool(shape.width)
    tip = f"<title>{escape(one_line(shape.tip))}</title>" * bool(shape.tip)
    if isinstance(shape, Circle):
        place = f'cx="{shape.x:.1f}" cy="{shape.y:.1f}" r="{shape.radius}"'
        return f"<circle {place} {style}>{tip}</circle>"
    style += ' stroke-dasharray="3 2"' * shape.dashed
    style += f' opacity="{shape.opacity:.2f}"' * (shape.opacity < 1)
    points = " ".join(f"{x:.1f},{y:.1f}" for x, y in shape.points)
    return f'<polyline points="{points}" {style}>{tip}</polyline>'


def _paint(canvas: Any, shape: Text | Line | Circle) -> None:
    canvas.setFillColor(COLORS[shape.color])
    canvas.setStrokeColor(COLORS[shape.color])
    if isinstance(shape, Text):
        axes = (0, -1, -1, 0) if shape.upward else (1, 0, 0, -1)
        canvas.transform(*axes, shape.x, shape.y)
        canvas.setFont(FONT, shape.size)
        width = canvas.stringWidth(text := one_line(shape.text))
        canvas.drawString(-shape.anchor * width, -0.35 * shape.size, text)
        return
    path = canvas.beginPath()
    if isinstance(shape, Circle):
        path.circle(shape.x, shape.y, shape.radius)
    else:
        path.moveTo(*shape.points[0])
        for point in shape.points[1:]:
            path.lineTo(*point)
        canvas.setDash([3, 2] * shape.dashed)
        canvas.setStrokeAlpha(shape.opacity)
        canvas.setFillAlpha(shape.opacity)
    canvas.setLineWidth(shape.width)
    canvas.drawPath(path, stroke=bool(shape.width), fill=not shape.width)


def font_file() -> str:
    """Return the path of the TrueType font that PDFs embed."""
    return str(_font().face.filename)
