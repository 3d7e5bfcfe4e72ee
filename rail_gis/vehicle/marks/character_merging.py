"""Merging character detections across overlapping frames, since a mark is often longer than a frame.

`x_m` increases towards the image's right, which is the reading direction whichever way the vehicle moved.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from rail_gis.array_types import Array
from rail_gis.rolling_marks.edit_distance import SAME_SHAPE
from rail_gis.rolling_marks.transcription import Reading
from rail_gis.vision.detections import Detections

_SPACE_M = 0.0065  # the minimum excess of a word gap over a letter gap
_MAX_LETTER_GAP_M = 0.02
_MARK_GAP_M = 0.4
_MAX_SLIP_M = 0.045  # the odometry error between two frames
_POSITION_TOLERANCE_M = 0.004
_EDGE_PX = 2
_FRAME_MARGIN_M = 0.015
_TRUNCATED_WEIGHT = 0.1  # a character cut by the frame's edge looks like another
CONFIDENT_SCORE = 0.6


@dataclass
class Character:
    """One character on the rail."""

    box_m: Array  # left, top, right, bottom, from its best detection
    weight: float  # of that detection
    evidence: Array  # per class
    score: float
    boxes: list[tuple[int, int]] = field(default_factory=list)  # frame and row of each detection

    @property
    def x_m(self) -> float:
        return float(self.box_m[0] + self.box_m[2]) / 2

    @property
    def is_complete(self) -> bool:
        """Whether its best detection is not truncated by the frame's edge."""
        return self.weight == self.score


def merge_characters(
    frames: Sequence[Detections], left_m: Sequence[float], width_px: int, metres_per_px: float
) -> tuple[list[Character], list[float]]:
    """Merge the detections of overlapping frames into characters.

    Args:
        frames: Each frame's character detections, in pixels.
        left_m: Each frame's left edge according to the odometry.
        width_px: The width of a frame.
        metres_per_px: Its scale.

    Returns:
        The characters from left to right, and each frame's left edge after aligning them.
    """
    characters: list[Character] = []
    edges_m, slip_m = [], 0.0
    for frame, (detections, edge_m) in enumerate(zip(frames, left_m, strict=True)):
        is_complete = (detections.xyxy[:, 0] > _EDGE_PX) & (detections.xyxy[:, 2] < width_px - _EDGE_PX)
        boxes_m = detections.xyxy.astype(float) * metres_per_px
        boxes_m[:, ::2] += edge_m + slip_m
        if characters and is_complete.any():
            shift_m = _estimate_shift_m(characters, boxes_m[is_complete], detections.class_id[is_complete])
            boxes_m[:, ::2] += shift_m
            slip_m += shift_m
        edges_m.append(edge_m + slip_m)
        for row, box_m in enumerate(boxes_m):
            score = float(detections.score[row])
            weight = score * (1 if is_complete[row] else _TRUNCATED_WEIGHT)
            detection = Character(
                box_m, weight, weight * detections.class_probability[row], score, [(frame, row)]
            )
            _merge_detection(characters, detection)
    # Drop a truncated character if another frame covers its position and has no complete one there.
    inner_m = [
        (edge_m + _FRAME_MARGIN_M, edge_m + width_px * metres_per_px - _FRAME_MARGIN_M) for edge_m in edges_m
    ]
    characters = [
        character
        for character in characters
        if character.is_complete
        or not any(left < character.box_m[0] and character.box_m[2] < right for left, right in inner_m)
    ]
    return sorted(characters, key=lambda character: character.x_m), edges_m


def _estimate_shift_m(existing: Sequence[Character], boxes_m: Array, class_id: Array) -> float:
    """Return the small shift that aligns the most boxes with `existing` characters of their class."""
    existing_m = np.array([character.x_m for character in existing])
    is_same_class = np.array([character.evidence.argmax() for character in existing])[:, None] == class_id
    shifts = (existing_m[:, None] - boxes_m[:, ::2].mean(axis=1))[is_same_class]
    shifts = np.append(shifts[np.abs(shifts) < _MAX_SLIP_M], 0.0)
    matches = (np.abs(shifts[:, None] - shifts[:-1]) < _POSITION_TOLERANCE_M).sum(axis=1)
    return float(shifts[(matches - 2 * np.abs(shifts) / _MAX_SLIP_M).argmax()])


def _merge_detection(characters: list[Character], detection: Character) -> None:
    """Merge `detection` into the character that it overlaps, or append it to `characters`."""
    if characters:
        boxes_m = np.array([character.box_m for character in characters])
        overlap_m = np.minimum(boxes_m[:, 2:], detection.box_m[2:]) - np.maximum(
            boxes_m[:, :2], detection.box_m[:2]
        )
        smaller = np.minimum(boxes_m[:, 2:] - boxes_m[:, :2], detection.box_m[2:] - detection.box_m[:2])
        # The allowance matters for an I, which is hardly wider than a box is uncertain.
        fraction = ((overlap_m + _POSITION_TOLERANCE_M) / (smaller + _POSITION_TOLERANCE_M)).min(axis=1)
        # Two strokes in one frame are two characters, however narrowly they are spaced.
        frame = detection.boxes[0][0]
        fraction[
            [character.boxes[-1][0] == frame for character in characters]
            & (overlap_m[:, 0] < _POSITION_TOLERANCE_M / 2)
        ] = 0
        if fraction.max() > 0.5:
            match = characters[fraction.argmax()]
            match.evidence = match.evidence + detection.evidence
            match.boxes += detection.boxes
            if detection.weight > match.weight:
                match.box_m, match.weight, match.score = detection.box_m, detection.weight, detection.score
            return
    characters.append(detection)


def split_marks(characters: Sequence[Character], joints_m: Sequence[float]) -> Iterator[list[Character]]:
    """Split at long gaps and at joints, and drop what lies above or below each line of text."""
    boxes_m = np.array([character.box_m for character in characters]).reshape(-1, 4)
    segment_index = np.searchsorted(np.sort(joints_m), boxes_m[:, 0])
    is_split = (boxes_m[1:, 0] - boxes_m[:-1, 2] > _MARK_GAP_M) | (np.diff(segment_index) > 0)
    for rows in filter(len, np.split(np.arange(len(characters)), np.flatnonzero(is_split) + 1)):
        top, bottom = np.median(boxes_m[rows, 1::2], axis=0)
        centre_m = boxes_m[rows, 1::2].mean(axis=1)
        if line := [characters[row] for row in rows[(centre_m > top) & (centre_m < bottom)]]:
            yield line


def to_reading(characters: Sequence[Character], classes: Sequence[str]) -> Reading:
    """Return the symbols, confidences and word gaps of a line. `classes` are the model's class names."""
    symbols, confidence = [], []
    for character in characters:
        symbol = classes[int(character.evidence.argmax())]
        # The parser decides between O and 0 by field, so their probabilities are added.
        shapes = next((pair for pair in SAME_SHAPE if symbol in pair), [symbol])
        fraction = sum(character.evidence[classes.index(shape)] for shape in shapes if shape in classes)
        score_factor = min(character.score / CONFIDENT_SCORE, 1) * (1 if character.is_complete else 0.5)
        symbols.append(symbol)
        confidence.append(float(score_factor * fraction / character.evidence.sum()))
    return Reading(tuple(symbols), tuple(confidence), _find_word_gaps(characters))


def _find_word_gaps(characters: Sequence[Character]) -> frozenset[int]:
    """Mills space their letters differently, so a word gap is one that is wide for this mark."""
    boxes_m = np.array([character.box_m for character in characters])
    gaps_m = boxes_m[1:, 0] - boxes_m[:-1, 2]
    letter_gap_m = np.clip(np.percentile(gaps_m, 35), 0, _MAX_LETTER_GAP_M) if len(gaps_m) else 0
    return frozenset((np.flatnonzero(gaps_m > 1.1 * letter_gap_m + _SPACE_M) + 1).tolist())
