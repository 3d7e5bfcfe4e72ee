"""Streaming detection of rolling marks and joints in the frames of one web camera."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import compress

import cv2
import numpy as np

from rail_gis.array_types import Array
from rail_gis.errors import ModelError
from rail_gis.rolling_marks.parser import Mark, MarkParser
from rail_gis.rolling_marks.transcription import Reading, is_grade_lines
from rail_gis.vehicle.frame_detection import DecodedFrame, FrameResult, FrameSequence
from rail_gis.vehicle.frame_sources import FrameTransform
from rail_gis.vehicle.marks.character_merging import (
    CONFIDENT_SCORE,
    Character,
    merge_characters,
    split_marks,
    to_reading,
)
from rail_gis.vehicle.marks.rail_segments import LocatedMark
from rail_gis.vehicle.marks.refinement import refine_characters
from rail_gis.vehicle.marks.search_region import find_search_rows
from rail_gis.vehicle.marks.stitching import MarkStrip
from rail_gis.vehicle.run_config import CameraConfig, RunConfig
from rail_gis.vision.detections import Detections
from rail_gis.vision.images import encode_crop
from rail_gis.vision.model import Model

_MIN_CHARACTER_COUNT, _MIN_UNPARSED_CHARACTER_COUNT = 3, 6
_MIN_SIGN_GAP_M = 0.035  # a short grade line of 25 mm, and a second word gap
_MIN_JOINT_CONTRAST = 4.0  # ballast gives about 2, and rendered joints 4.5 or more
_MIN_TEXT_BOX_COUNT = 3  # for a frame to count as showing text
_GREY_LEVEL_TOLERANCE = 0.3  # relative
_MAX_GROUP_FRAMES = 200  # frames; only clutter all along the web makes one so long


@dataclass(frozen=True)
class Evidence:
    """The boxes and the thumbnail of one detected mark or joint."""

    camera: str
    boxes: Array  # of type `BOX_DTYPE`
    crop: bytes


@dataclass(frozen=True)
class DetectedMark:
    located: LocatedMark
    mark: Mark
    confidence: float
    evidence: Evidence

    @property
    def measure_m(self) -> float:
        return self.located.measure_m


@dataclass(frozen=True)
class DetectedJoint:
    """A joint in one frame."""

    measure_m: float
    score: float
    evidence: Evidence
    is_distinct: bool  # False where the whole frame is as uneven as the joint, as ballast or a field is


def detect_web_batch(
    model: Model, frames: Sequence[DecodedFrame], _rail_count: int
) -> list[Detections | None]:
    """The `BatchDetector` of web cameras."""
    results = []
    for frame in frames:
        detections = model.detect_objects(frame.pixels)
        results.append(refine_characters(model, frame.pixels, detections) if len(detections) else detections)
    is_usable = np.array([not frame.is_blank for frame in frames], bool)
    if (has_text := np.array(list(map(len, results))) >= _MIN_TEXT_BOX_COUNT).any():
        # Clean web under dark-field light is featureless too, but as bright as the web around a mark.
        levels = np.array([frame.grey_level for frame in frames])
        text_level = np.median(levels[has_text])
        is_usable |= has_text | (np.abs(levels - text_level) <= _GREY_LEVEL_TOLERANCE * text_level + 1)
    return [detections if usable else None for detections, usable in zip(results, is_usable, strict=True)]


def detect_on_web(sequence: FrameSequence, parser: MarkParser) -> Iterator[DetectedMark | DetectedJoint]:
    """Yield the marks and joints of `sequence` in recording order. May narrow `sequence.framing`."""
    classes = sequence.model.card.classes
    if "joint" not in classes:
        raise ModelError(f"{sequence.model.weights}: it has no class `joint`. Give a model of rolling marks.")
    if rows := find_search_rows(sequence, parser):
        cropped_camera = sequence.camera.model_copy(update={"rows": rows})
        sequence.framing = FrameTransform.from_camera(
            cropped_camera, sequence.framing.stored, sequence.model.card.metres_per_px
        )
    reader = _WebReader(sequence, parser)
    for group in _group_consecutive(
        sequence.iter_results(_select_with_neighbours), sequence.camera.frame_length_m
    ):
        yield from reader.read_frames(group)


def get_image_direction(run: RunConfig, camera: CameraConfig) -> int:
    """Return 1 if chainage rises to the right in the web camera's frames, else -1."""
    front_is_right = (camera.rail == "right") == (camera.side == "field")
    return run.ahead * (1 if front_is_right else -1)


def _select_with_neighbours(frame_detections: Sequence[Detections]) -> Array:
    """Select the frames with detections and their neighbours, which may hold an undetected grade mark."""
    has_detections = np.array([True, *(len(detections) > 0 for detections in frame_detections), True])
    return np.asarray(has_detections[:-2] | has_detections[1:-1] | has_detections[2:])


def _group_consecutive(results: Iterable[FrameResult], frame_length_m: float) -> Iterator[list[FrameResult]]:
    """Group the consecutive frames whose images were kept."""
    group: list[FrameResult] = []
    for result in results:
        if group and (
            not result.jpeg
            or len(group) >= _MAX_GROUP_FRAMES
            or abs(result.measure_m - group[-1].measure_m) > 3 * frame_length_m
        ):
            yield group
            group = []
        if result.jpeg:
            group.append(result)
    yield group


def _is_other_text(reading: Reading) -> bool:
    """Return whether unparsed text is false detections or a stamped heat number, not a damaged mark."""
    symbols = reading.symbols
    digits = sum(symbol.isdigit() or symbol in "OI" for symbol in symbols)
    return len(symbols) < _MIN_UNPARSED_CHARACTER_COUNT or (
        digits > 0.6 * len(symbols) and not any(map(is_grade_lines, symbols))
    )


def measure_joint_contrast(pixels: Array, box_px: Array) -> float:
    """Return the strongest vertical edge within a box, as a multiple of that of the frame's median column."""
    smooth = cv2.GaussianBlur(pixels.astype(np.float32), (0, 0), 2)
    edges = np.abs(np.diff(smooth, axis=1)).mean(axis=(0, 2))
    left, right = np.clip(box_px[::2].astype(int), 0, len(edges) - 1)
    return float(edges[left : right + 1].max() / (np.median(edges) + 1e-6))


def _has_gap_for_sign(boxes_m: Array, reading: Reading) -> bool:
    """Return whether one word gap exceeds the others by the width of a grade mark."""
    word_starts = np.array(sorted(reading.gaps), int)
    gaps_m = np.sort(boxes_m[word_starts, 0] - boxes_m[word_starts - 1, 2])
    return len(gaps_m) > 1 and bool(gaps_m[-1] - gaps_m[-2] > _MIN_SIGN_GAP_M)


class _WebReader:
    def __init__(self, sequence: FrameSequence, parser: MarkParser) -> None:
        self.sequence, self.parser = sequence, parser
        camera = sequence.camera
        self.camera = camera.name
        self.rightward = get_image_direction(sequence.run, camera)
        self.classes = sequence.model.card.classes
        self.width_px = sequence.framing.size[0]
        self.metres_per_px = camera.frame_length_m / self.width_px

    def read_frames(self, group: Sequence[FrameResult]) -> Iterator[DetectedMark | DetectedJoint]:
        if not any(len(result.detections) for result in group):
            return
        left_m = [
            self.rightward * result.measure_m - self.sequence.camera.frame_length_m / 2 for result in group
        ]
        joints_m, text_results = [], []
        for result, edge_m in zip(group, left_m, strict=True):
            is_joint = result.detections.class_id == self.classes.index("joint")
            for row in np.flatnonzero(is_joint).tolist():
                joints_m.append(edge_m + float(result.detections.centre[row, 0]) * self.metres_per_px)
                yield self._build_joint(result, row, joints_m[-1])
            text_results.append(replace(result, detections=result.detections[~is_joint]))
        frame_detections = [result.detections for result in text_results]
        characters, left_m = merge_characters(frame_detections, left_m, self.width_px, self.metres_per_px)
        for line in split_marks(characters, joints_m):
            if len(line) >= _MIN_CHARACTER_COUNT and (mark := self._read_mark(line, text_results, left_m)):
                yield mark

    def _build_joint(self, result: FrameResult, row: int, x_m: float) -> DetectedJoint:
        pixels, box_px = result.decode_pixels(), result.detections.xyxy[row]
        evidence = Evidence(self.camera, result.to_box_records([row]), encode_crop(pixels, box_px))
        score = result.detections.score[row] * result.detections.class_probability[row].max()
        is_distinct = measure_joint_contrast(pixels, box_px) > _MIN_JOINT_CONTRAST
        return DetectedJoint(self.rightward * x_m, float(score), evidence, is_distinct)

    def _read_mark(
        self, line: Sequence[Character], group: Sequence[FrameResult], left_m: Sequence[float]
    ) -> DetectedMark | None:
        boxes_m = np.array([character.box_m for character in line])
        rows: dict[int, list[int]] = {}
        for frame, row in (box for character in line for box in character.boxes):
            rows.setdefault(frame, []).append(row)
        frame_range = range(max(min(rows) - 1, 0), min(max(rows) + 2, len(group)))
        strip = MarkStrip.from_frames(
            [(left_m[index], group[index].decode_pixels()) for index in frame_range],
            boxes_m,
            self.metres_per_px,
        )
        is_character = strip.is_raised() | [
            self._is_exempt_from_contrast_check(character) for character in line
        ]
        if is_character.sum() < _MIN_CHARACTER_COUNT:
            return None
        reading = to_reading(list(compress(line, is_character)), self.classes)
        may_hide_lines = _has_gap_for_sign(
            boxes_m[is_character], reading
        ) or not strip.shows_horizontal_edges(is_character)
        reading = replace(
            reading,
            is_unobstructed=strip.is_unobstructed(is_character),
            may_hide_lines=may_hide_lines,
            open_gaps=strip.find_open_gaps(is_character, reading.symbols),
        )
        mark, votes = self.parser.parse_reading(reading)
        if not votes and _is_other_text(reading):
            return None
        from_m, to_m = sorted(self.rightward * float(x_m) for x_m in boxes_m[is_character][[0, -1], [0, 2]])
        boxes = np.concatenate(
            [group[frame].to_box_records(frame_rows) for frame, frame_rows in rows.items()]
        )
        located = LocatedMark(from_m, to_m, str(self.sequence.camera.side), votes)
        evidence = Evidence(self.camera, boxes, strip.encode_thumbnail())
        return DetectedMark(located, mark, float(np.mean(reading.confidence)), evidence)

    def _is_exempt_from_contrast_check(self, character: Character) -> bool:
        """Grade lines are never dropped for being faint, since the mark would then read as R200."""
        return character.score >= CONFIDENT_SCORE or is_grade_lines(self.classes[character.evidence.argmax()])
