"""Glyph masks and typesetting for rolling marks."""

import re
import string
from dataclasses import dataclass
from functools import cache
from itertools import product
from pathlib import Path

import cv2
import matplotlib
import numpy as np
from numpy.random import Generator
from PIL import Image, ImageDraw, ImageFont

from rail_gis.array_types import Array

GRADE_LINES = [f"[{''.join(lines)}]" for count in (1, 2, 3) for lines in product("SL", repeat=count)]
MARK_CLASSES = [*string.digits, *string.ascii_uppercase, "-", ".", *GRADE_LINES, "<K>", "joint"]
_FONTS = Path(matplotlib.get_data_path()) / "fonts" / "ttf"
HELD_OUT_TYPEFACES = [_FONTS / "cmss10.ttf", _FONTS / "DejaVuSansMono.ttf", _FONTS / "DejaVuSans.ttf"]
"""The typefaces of simulated runs. They are excluded from training."""
_CAP_HEIGHT_PX = 64


@dataclass(frozen=True)
class Lettering:
    """The typeface, size, spacing and relief of one mill's marks."""

    typeface: Path
    height_mm: float
    stretch: float
    stroke_mm: float
    spacing_mm: float
    word_gap_mm: float
    line_pitch_mm: float
    line_alignment: float  # where a short line sits along a long one: 0 left, 0.5 centred
    relief_mm: float

    @classmethod
    def sample_random(cls, rng: Generator, typeface: Path) -> Lettering:
        spacing_mm = rng.uniform(4.5, 12)
        return cls(
            typeface,
            height_mm=rng.uniform(20, 28),
            stretch=rng.uniform(0.72, 1.1),
            stroke_mm=rng.uniform(2.2, 4.0),
            spacing_mm=spacing_mm,
            word_gap_mm=spacing_mm + rng.uniform(20, 58),
            line_pitch_mm=rng.uniform(8, 12),
            line_alignment=float(rng.choice([0.5, 0.5, 0.0])),
            relief_mm=rng.uniform(0.6, 1.3),
        )


@dataclass(frozen=True)
class Glyph:
    """One embossed character. `left_mm` is its offset from the start of its text."""

    label: str
    mask: Array
    left_mm: float
    width_mm: float
    height_mm: float


def typeset_text(text: str, style: Lettering) -> list[Glyph]:
    """Lay out `text`, such as `DO [SL+S] 12 54E2`, in `style`, and return its glyphs from left to right."""
    glyphs, left_mm = [], 0.0
    for label in re.findall(r"\[[SL]+\]|<K>|.", text.replace("+", "][")):
        if label == " ":
            left_mm += style.word_gap_mm - style.spacing_mm
            continue
        px_per_mm = _CAP_HEIGHT_PX / style.height_mm
        is_sign = label in GRADE_LINES
        mask = (
            _render_grade_lines(label, style, px_per_mm)
            if is_sign
            else _render_character(label, style, px_per_mm)
        )
        height_mm, width_mm = np.array(mask.shape) / px_per_mm
        glyphs.append(Glyph(label, mask, left_mm, width_mm, height_mm))
        left_mm += width_mm + style.spacing_mm + 5 * is_sign
    return glyphs


def _render_grade_lines(label: str, style: Lettering, px_per_mm: float) -> Array:
    lengths = [round((50 if line == "L" else 25) * px_per_mm) for line in label[1:-1]]
    pitch, stroke = round(style.line_pitch_mm * px_per_mm), round(style.stroke_mm * px_per_mm)
    height = pitch * (len(lengths) - 1) + stroke
    mask = np.zeros((max(height, _CAP_HEIGHT_PX), max(lengths)), np.uint8)
    for row, length in enumerate(lengths):
        top = (len(mask) - height) // 2 + row * pitch
        left = round((max(lengths) - length) * style.line_alignment)
        mask[top : top + stroke, left : left + length] = 255
    return mask


def _render_character(label: str, style: Lettering, px_per_mm: float) -> Array:
    shape, stroke_px = _compute_signed_distance(style.typeface, label.strip("<>"))
    shape = cv2.resize(shape, None, fx=style.stretch, fy=1)
    target_stroke_px = style.stroke_mm * px_per_mm
    # An engraver's cutter gives every typeface about the same stroke, with round corners.
    grow_px = np.clip((target_stroke_px - stroke_px) / 2, -0.2 * stroke_px, 4)
    mask = np.clip((cv2.GaussianBlur(shape, (0, 0), 1.2) + grow_px) * 255 + 128, 0, 255).astype(np.uint8)
    columns = np.flatnonzero(mask.any(axis=0))
    mask = mask[5:-5, columns[0] : columns[-1] + 1]
    if label == "<K>":
        mask = np.pad(np.pad(mask, 12), round(target_stroke_px), constant_values=255)
        mask = cv2.resize(mask, None, fx=0.72, fy=0.72, interpolation=cv2.INTER_AREA)
    return np.asarray(mask)


@cache
def _compute_signed_distance(typeface: Path, character: str) -> tuple[Array, float]:
    """Return the signed distance to the character's outline, and the typeface's stroke, in pixels."""
    font = ImageFont.truetype(typeface, 100)
    font = font.font_variant(size=100 * (_CAP_HEIGHT_PX - 2) / -font.getbbox("H", anchor="ls")[1])

    def rasterize_distance(text: str) -> Array:
        image = Image.new("L", (2 * _CAP_HEIGHT_PX, _CAP_HEIGHT_PX + 16))
        ImageDraw.Draw(image).text((16, _CAP_HEIGHT_PX + 7), text, 255, font, anchor="ls")
        ink = (np.asarray(image) > 127).astype(np.uint8)
        inside, outside = (cv2.distanceTransform(mask, cv2.DIST_L2, 5) for mask in (ink, 1 - ink))
        return np.asarray(inside - outside)

    return rasterize_distance(character), 1.8 * float(rasterize_distance("L").max())
