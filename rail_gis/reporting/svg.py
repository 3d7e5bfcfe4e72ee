"""SVG drawings as lists of elements, which the report's template writes out and escapes."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from rail_gis.reporting.symbology import Symbol

WIDTH = 700  # about the pixels of an A4 page between its margins, so that type prints at its size
CHARACTER_WIDTH = 5.6  # the width of a digit or capital in a label

# Each is drawn from its centre, in about 8 pixels.
_MARKERS = {
    "circle": "m-3 0a3 3 0 1 0 6 0a3 3 0 1 0-6 0z",
    "square": "m-3-3h6v6h-6z",
    "diamond": "m0-4.2l4.2 4.2l-4.2 4.2l-4.2-4.2z",
    "equilateral_triangle": "m0-4.4l4.4 7.6h-8.8z",
    "cross2": "m0-2l3-3l2 2l-3 3l3 3l-2 2l-3-3l-3 3l-2-2l3-3l-3-3l2-2z",
}


class SvgElement(NamedTuple):
    tag: str
    attributes: dict[str, str | float | None]
    text: str = ""
    tooltip: str = ""  # shown under the pointer
    link: str = ""


@dataclass
class SvgDrawing:
    title: str
    height: float
    width: float = WIDTH
    elements: list[SvgElement] = field(default_factory=list)

    def add_element(
        self, tag: str, text: str = "", tooltip: str = "", link: str = "", **attributes: str | float | None
    ) -> None:
        """`kind` is the element's CSS class, and `_` in another attribute's name stands for `-`."""
        written = {
            "class" if name == "kind" else name.replace("_", "-"): round(v, 1) if isinstance(v, float) else v
            for name, v in attributes.items()
        }
        self.elements.append(SvgElement(tag, written, text, tooltip, link))

    def add_label(self, x: float, y: float, text: str, kind: str | None = None) -> None:
        self.add_element("text", text, x=x, y=y, kind=kind)

    def add_bar(
        self, x: float, to_x: float, y: float, height: float, fill: str, tooltip: str = "", link: str = ""
    ) -> None:
        self.add_element(
            "rect", "", tooltip, link, x=x, y=y, width=max(to_x - x, 0.6), height=height, fill=fill
        )

    def add_line(self, points: Iterable[Iterable[float]], **attributes: str | float | None) -> None:
        self.add_element("path", "", "", "", d=format_path(points), fill="none", **attributes)

    def add_marker(self, x: float, y: float, symbol: Symbol, tooltip: str = "", link: str = "") -> None:
        outline = f"M{x:.1f} {y:.1f}{_MARKERS.get(symbol.shape, _MARKERS['circle'])}"
        self.add_element("path", "", tooltip, link, d=outline, fill=symbol.colour, kind="marker")


def format_path(points: Iterable[Iterable[float]]) -> str:
    return "M" + " ".join(f"{x:.1f} {y:.1f}" for x, y in points)


def get_fill(symbol: Symbol) -> str:
    return "url(#stripes)" if symbol.shape == "stripes" else symbol.colour


def draw_swatch(symbol: Symbol) -> SvgDrawing:
    """Return the drawing of `symbol` for a legend."""
    is_bar = symbol.shape in ("line", "stripes")
    drawing = SvgDrawing(symbol.label, 10, 20 if is_bar else 10)
    if is_bar:
        drawing.add_bar(0, 20, 0, 10, get_fill(symbol))
    elif symbol.shape == "ring":
        drawing.add_element("circle", cx=5, cy=5, r=3.8, stroke=symbol.colour, kind="ring")
    else:
        drawing.add_marker(5, 5, symbol)
    return drawing
