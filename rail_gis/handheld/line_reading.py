"""Reading the characters of a rectified line, as the consensus of several passes of the model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from rail_gis.array_types import Array
from rail_gis.handheld.line_search import (
    LETTER_PX,
    STRIP_HEIGHT_PX,
    Strip,
    compute_confidence,
    detect_characters,
    equalize_brightness,
    transform_points,
    warp_pixels,
)
from rail_gis.rolling_marks.transcription import Reading
from rail_gis.vehicle.marks.character_merging import Character, to_reading
from rail_gis.vehicle.marks.stitching import MarkStrip
from rail_gis.vision.detections import Detections
from rail_gis.vision.model import Model

_PADDING_PX = 16
_THRESHOLD, _MIN_MEAN_SCORE, _MIN_FAINT_SCORE = 0.15, 0.3, 0.12
_CONFIDENT_MEAN_SCORE = 0.5
_SHEARS = (-0.3, -0.15, 0.15, 0.3)
_STRETCHES = (0.8, 1.25, 1.55)
_CONTRASTS = (14.0, 26.0)  # the standard deviation of the text rows, in grey levels
# The horizontal and vertical scale of each pass. They also move the characters against the network's cells.
_PASS_SCALES = ((1.0, 1.0), (1.13, 1.0), (1.22, 1.12), (0.92, 0.93), (1.35, 1.05), (1.07, 1.1))
_MAX_OVERLAP_FRACTION = 0.4
_MAX_GAP = 6.0  # character heights
_EDGE_MARGIN = 0.6  # character heights; a nearer edge of the photo may cut a word


@dataclass(frozen=True)
class LineReading:
    """The characters of a line, and the (4, 2) corners of their outline in the photo's pixels."""

    reading: Reading
    corners_px: Array


@dataclass(frozen=True)
class _View:
    """How a strip is shown to the model."""

    shear: float = 0.0
    stretch: float = 1.0
    contrast: float | None = None


def read_line(model: Model, strip: Strip) -> LineReading | None:
    """Read `strip` with the model of rolling marks. Returns None if it shows no character."""
    pixels = equalize_brightness(strip.pixels)
    view = _select_view(model, pixels)
    pixels = _set_contrast(pixels, view.contrast)
    to_strip, width_px = _build_transform(view.stretch, 1.0, view.shear), pixels.shape[1] * view.stretch
    passes = []
    for x_scale, y_scale in _PASS_SCALES:
        detections = _detect_transformed(model, pixels, view.stretch * x_scale, y_scale, view.shear)
        centre = np.array([_PADDING_PX, STRIP_HEIGHT_PX / 2])
        scale = 1 / np.array([x_scale, y_scale])
        passes.append(detections.transform_boxes(scale, centre * (1 - scale)))
    metres_per_px = model.card.metres_per_px
    candidates = _merge_passes(passes, metres_per_px)
    characters = _select_densest_run([c for c in candidates if c.score >= _MIN_MEAN_SCORE], metres_per_px)
    if not characters:
        return None
    boxes_px = np.array([character.box_m for character in characters]) / metres_per_px
    reading = to_reading(characters, model.card.classes)
    upright = warp_pixels(pixels, to_strip, (round(width_px) + 2 * _PADDING_PX, STRIP_HEIGHT_PX))
    open_gaps = set(
        MarkStrip(upright, boxes_px, metres_per_px, True).find_open_gaps(
            np.ones(len(characters), bool), reading.symbols
        )
    )
    # A faint box between the characters, or close beside them, may be one more of them.
    for candidate in candidates:
        left_px, right_px = candidate.box_m[::2] / metres_per_px
        distance_px = np.maximum(boxes_px[:, 0] - right_px, left_px - boxes_px[:, 2]).min()
        if _MIN_FAINT_SCORE <= candidate.score < _MIN_MEAN_SCORE and -3 < distance_px < 1.5 * LETTER_PX:
            open_gaps.add(int(np.searchsorted(boxes_px[:, 0], left_px)))
    margins_px = {0: boxes_px[0, 0] - _PADDING_PX, len(characters): width_px + _PADDING_PX - boxes_px[-1, 2]}
    open_gaps |= {gap for gap, margin_px in margins_px.items() if margin_px < _EDGE_MARGIN * LETTER_PX}
    (left, top), (right, bottom) = boxes_px[:, :2].min(axis=0), boxes_px[:, 2:].max(axis=0)
    corners = np.array([[left, top], [right, top], [right, bottom], [left, bottom]])
    probabilities = tuple(_get_probabilities(character, model.card.classes) for character in characters)
    return LineReading(
        replace(reading, open_gaps=frozenset(open_gaps), probabilities=probabilities),
        transform_points(strip.to_photo @ to_strip, corners),
    )


def _get_probabilities(character: Character, classes: Sequence[str]) -> dict[str, float]:
    """Return the probability of each class. Their sum is below 1 if the character is faint."""
    total = min(character.score / _CONFIDENT_MEAN_SCORE, 1)
    return dict(zip(classes, (total * character.evidence / character.evidence.sum()).tolist(), strict=True))


def _select_view(model: Model, pixels: Array) -> _View:
    """Choose the contrast, shear and stretch, one after another, at which the model is most confident."""

    def compute_score(view: _View) -> float:
        detections = _detect_transformed(
            model, _set_contrast(pixels, view.contrast), view.stretch, 1, view.shear
        )
        return float(compute_confidence(detections).sum())

    best = _View()
    best_score = compute_score(best)
    for name, values in (("contrast", _CONTRASTS), ("shear", _SHEARS), ("stretch", _STRETCHES)):
        for view in [replace(best, **{name: value}) for value in values]:
            if (score := compute_score(view)) > best_score:
                best, best_score = view, score
    return best


def _set_contrast(pixels: Array, contrast: float | None) -> Array:
    if contrast is None:
        return pixels
    text_rows = pixels[(STRIP_HEIGHT_PX - LETTER_PX) // 2 : (STRIP_HEIGHT_PX + LETTER_PX) // 2]
    mean = text_rows.mean(axis=(0, 1))
    gain = contrast / (float(cv2.cvtColor(text_rows, cv2.COLOR_BGR2GRAY).std()) + 1)
    return np.asarray(np.clip(mean + gain * (pixels - mean), 0, 255).astype(np.uint8))


def _build_transform(x_scale: float, y_scale: float, shear: float) -> Array:
    """Return the (3, 3) transform to a strip from its padded, scaled and sheared copy."""
    centre_y = STRIP_HEIGHT_PX / 2
    return np.array(
        [
            [1 / x_scale, shear / y_scale, -_PADDING_PX / x_scale - shear * centre_y / y_scale],
            [0, 1 / y_scale, centre_y * (1 - 1 / y_scale)],
            [0, 0, 1],
        ]
    )


def _detect_transformed(
    model: Model, pixels: Array, x_scale: float, y_scale: float, shear: float
) -> Detections:
    """Return the characters on the centre line of a transformed copy of the strip `pixels`."""
    size = (round(pixels.shape[1] * x_scale) + 2 * _PADDING_PX, STRIP_HEIGHT_PX)
    detections = detect_characters(
        model, warp_pixels(pixels, _build_transform(x_scale, y_scale, shear), size), _THRESHOLD
    )
    x, y = detections.centre.T
    return detections[
        (np.abs(y - STRIP_HEIGHT_PX / 2) < LETTER_PX / 2) & (x > _PADDING_PX) & (x < size[0] - _PADDING_PX)
    ]


def _merge_passes(passes: Sequence[Detections], metres_per_px: float) -> list[Character]:
    """Merge the passes' boxes into characters, from left to right. A pass that lacks one scores it 0."""
    detections = Detections.concatenate_all(passes)
    pass_index = np.repeat(np.arange(len(passes)), [len(boxes) for boxes in passes])
    x, widths = detections.centre[:, 0], detections.size[:, 0]
    is_free, characters = np.ones(len(detections), bool), []
    for seed in np.argsort(-detections.score):
        if not is_free[seed]:
            continue
        rows = np.flatnonzero(is_free & (np.abs(x - x[seed]) < np.maximum(widths[seed], widths) / 2))
        is_free[rows] = False
        rows = rows[np.argsort(-detections.score[rows])]
        members = detections[rows[np.unique(pass_index[rows], return_index=True)[1]]]
        score = float(members.score.sum()) / len(passes)
        box_m = np.average(members.xyxy, axis=0, weights=members.score) * metres_per_px
        characters.append(Character(box_m, score, members.score @ members.class_probability, score))
    # A character's stem is sometimes detected a second time, as an I.
    kept: list[Character] = []
    for character in sorted(characters, key=lambda character: -character.score):
        left_m, right_m = character.box_m[::2]
        overlaps_m = [max(min(right_m, c.box_m[2]) - max(left_m, c.box_m[0]), 0) for c in kept]
        if sum(overlaps_m) < _MAX_OVERLAP_FRACTION * (right_m - left_m):
            kept.append(character)
    return sorted(kept, key=lambda character: character.x_m)


def _select_densest_run(characters: Sequence[Character], metres_per_px: float) -> list[Character]:
    """Split `characters` at long gaps, and return the run with the highest total score."""
    runs: list[list[Character]] = []
    for character in characters:
        if not runs or character.box_m[0] - runs[-1][-1].box_m[2] > _MAX_GAP * LETTER_PX * metres_per_px:
            runs.append([])
        runs[-1].append(character)
    return max(runs, key=lambda run: sum(character.score for character in run), default=[])
