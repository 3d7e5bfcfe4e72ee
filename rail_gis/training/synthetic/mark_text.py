"""Random mark texts, with distorted glyphs that extend the available typefaces."""

import string
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator

from rail_gis.simulation.textures import choose_item
from rail_gis.simulation.vehicle.glyphs import GRADE_LINES, Glyph, Lettering, typeset_text

# Confusable characters, and the commonest ones in real marks, are oversampled.
_CHARACTERS = [*string.ascii_uppercase, *string.digits * 3, *"IIVXEENSTDOU000168-.", "<K>"]
_SIGNS = [*GRADE_LINES, *GRADE_LINES[:6] * 2]
_MONTHS = ["II", "III", "VII", "VIII", "XII", "IV", "VI", "IX", "XI", "UIC"]
_MM_PER_CHARACTER = 17


def generate_standard_line(rng: Generator, typeface: Path, length_mm: float) -> tuple[float, list[Glyph]]:
    """Return the relief in millimetres and the glyphs of one line, in the simulator's lettering."""
    style = Lettering.sample_random(rng, typeface)
    return style.relief_mm, typeset_text(_generate_text(rng, length_mm), style)


def generate_varied_line(rng: Generator, typeface: Path, length_mm: float) -> tuple[float, list[Glyph]]:
    """Like `generate_standard_line`, with wider ranges of size, spacing and shape."""
    spacing_mm = rng.uniform(2, 11)
    style = replace(
        Lettering.sample_random(rng, typeface),
        height_mm=rng.uniform(19, 31),
        stretch=rng.uniform(0.68, 1.25),
        stroke_mm=rng.uniform(1.8, 4.8),
        spacing_mm=spacing_mm,
        word_gap_mm=spacing_mm + rng.uniform(6, 28),
        line_pitch_mm=rng.uniform(6.5, 13),
        line_alignment=choose_item(rng, [0.5, 0.5, 0.0, 1.0]),
        relief_mm=rng.uniform(0.5, 1.4),
    )
    glyphs = typeset_text(_generate_text(rng, length_mm), style)
    return style.relief_mm, [_distort_glyph(rng, glyph) for glyph in glyphs if glyph.left_mm < length_mm]


def _generate_text(rng: Generator, length_mm: float) -> str:
    words: list[str] = []
    while sum(len(word) + 1 for word in words) * _MM_PER_CHARACTER < 1.2 * length_mm:
        kind = rng.random()
        if kind < 0.2:
            words.append("".join(choose_item(rng, _SIGNS) for _ in range(rng.integers(1, 3))))
        elif kind < 0.35:
            words.append(choose_item(rng, _MONTHS))
        else:
            words.append("".join(choose_item(rng, _CHARACTERS) for _ in range(rng.integers(2, 9))))
    return " ".join(words)


def _distort_glyph(rng: Generator, glyph: Glyph) -> Glyph:
    """Warp a glyph, and add a slash or a dot to some zeros."""
    mask = glyph.mask
    height, width = mask.shape
    if glyph.label in GRADE_LINES:
        # Lines are not always centred on the letters, nor as long as the standard says.
        raised = cv2.warpAffine(mask, np.array([[1, 0, 0], [0, 1, rng.normal(0, 1.0)]]), (width, height))
        return replace(glyph, mask=raised, width_mm=glyph.width_mm * rng.uniform(0.9, 1.05))
    if glyph.label == "0" and (kind := rng.random()) < 0.35:
        mask, centre = mask.copy(), np.array([width, height]) / 2
        half_length = centre * ((0.55, -0.55) if kind < 0.15 else (0, rng.uniform(0, 0.2)))
        ends = [
            tuple(end.round().astype(int).tolist()) for end in (centre - half_length, centre + half_length)
        ]
        cv2.line(mask, ends[0], ends[1], 255, int(rng.integers(5, 9) if kind < 0.15 else rng.integers(7, 14)))
    x, y = np.linspace(0, 1, width, dtype=np.float32), np.linspace(0, 1, height, dtype=np.float32)[:, None]
    stem, waist, round_x, round_y, lean = rng.normal(0, [0.04, 0.04, 0.025, 0.015, 0.03]).tolist()
    from_x = x + stem * np.sin(np.pi * x) + round_x * np.sin(2 * np.pi * x) + lean * (y - 0.5)
    from_y = y + waist * np.sin(np.pi * y) + round_y * np.sin(2 * np.pi * y) + 0 * x
    return replace(glyph, mask=cv2.remap(mask, from_x * (width - 1), from_y * (height - 1), cv2.INTER_LINEAR))
