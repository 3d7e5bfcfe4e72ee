import numpy as np
import pytest

from rail_gis.vehicle.marks.character_merging import merge_characters, split_marks, to_reading
from rail_gis.vehicle.marks.stitching import MarkStrip
from rail_gis.vision.detections import Detections

TEXT = "WORKINGTON 88 VIII UIC 60"
CLASSES = sorted(set(TEXT + "F") - {" "})


def iter_character_boxes_mm(text):
    left = 100
    for letter in text:
        width = 4 if letter == "I" else 16
        if letter != " ":
            yield letter, np.array([left, 70, left + width, 94], float)
        left += width + 7


def make_frame_detections(left_mm):
    """A 340 mm frame at 1 mm a pixel. Every character that its edge cuts is misread."""
    boxes, classes = [np.zeros((0, 4))], []
    for letter, box in iter_character_boxes_mm(TEXT):
        box[::2] -= left_mm
        if box[2] > 5 and box[0] < 335:
            classes.append(CLASSES.index("F" if box[0] < 0 or box[2] > 340 else letter))
            boxes.append(box.clip(0, 340)[None])
    return Detections(np.vstack(boxes), np.full(len(classes), 0.8), np.eye(len(CLASSES))[classes])


@pytest.mark.parametrize("direction", [1, -1])
@pytest.mark.parametrize("slip_mm", [0, 3, -15])
def test_merge_characters_joins_mark_longer_than_frame(direction, slip_mm):
    for phase_mm in range(0, 250, 9):
        lefts_mm = (np.arange(-250, 750, 250) + phase_mm)[::direction]
        logged_m = (lefts_mm + slip_mm * np.arange(4)) / 1000
        characters, _ = merge_characters(
            [make_frame_detections(left) for left in lefts_mm], logged_m, 340, 0.001
        )
        (mark,) = split_marks(characters, [])
        assert to_reading(mark, CLASSES).text == TEXT


def test_split_marks_splits_at_joint():
    characters, _ = merge_characters([make_frame_detections(0)], [0.0], 340, 0.001)
    assert [to_reading(mark, CLASSES).text for mark in split_marks(characters[:6], [0.19])] == ["WORK", "IN"]


@pytest.mark.parametrize(
    ("patch", "is_unobstructed"),
    [
        (None, True),
        ((slice(None), slice(330, 360), 5), False),
        ((slice(80, 83), slice(330, 380), 200), False),
    ],
)
def test_mark_strip_is_unobstructed_only_on_clean_web(patch, is_unobstructed):
    pixels = np.random.default_rng(0).integers(36, 44, (170, 600, 3), np.uint8)
    boxes = np.array([box for _, box in iter_character_boxes_mm("DO 12 S49")])
    for left, top, right, _ in boxes.astype(int):
        pixels[top : top + 4, left:right] = 200
    if patch:
        pixels[patch[:2]] = patch[2]
    assert MarkStrip.from_frames([(0.0, pixels)], boxes / 1000, 0.001).is_unobstructed() is is_unobstructed
    assert not MarkStrip.from_frames([(0.0, pixels[:, :340])], boxes / 1000, 0.001).is_unobstructed()
