"""Test-time augmentation for a line of text with low confidence. Few frames have one, so it costs little."""

import cv2
import numpy as np

from rail_gis.array_types import Array
from rail_gis.vision.detections import Detections, compute_iou
from rail_gis.vision.model import Model

_SCALE_FACTOR = 1.16  # also moves each character against the network's cells
_ROWS_PX = 64
_MIN_CONFIDENCE = 0.9
_SECOND_PASS_THRESHOLD, _UNMATCHED_SCORE, _CONFIDENT_SCORE = 0.2, 0.1, 0.55  # scores
_MIN_MATCH_IOU, _MAX_NEW_IOU = 0.4, 0.2


def refine_characters(model: Model, pixels: Array, detections: Detections) -> Detections:
    """Detect the line of text again at a larger scale, and average the two passes.

    Args:
        model: The model of rolling marks.
        pixels: The frame at the model's scale.
        detections: The first pass, in those pixels. It is returned unchanged if it is confident.
    """
    is_text = detections.class_id != model.card.classes.index("joint")
    is_confident = (
        np.minimum(detections.score / _CONFIDENT_SCORE, 1)
        * detections.class_probability.max(axis=1, initial=0)
        >= _MIN_CONFIDENCE
    )
    if is_text.sum() < 2 or is_confident[is_text].all():
        return detections
    centre_px = float(np.median(detections.centre[is_text, 1]))
    on_line = is_text & (np.abs(detections.centre[:, 1] - centre_px) < _ROWS_PX / 6)
    enlarged = _detect_line(model, pixels, centre_px)
    if not len(enlarged) or not on_line.any():
        return detections
    first = detections[on_line]
    overlap = compute_iou(first.xyxy, enlarged.xyxy)
    second, matched = enlarged[overlap.argmax(axis=1)], overlap.max(axis=1) > _MIN_MATCH_IOU
    weight = (matched * second.score / (first.score + second.score))[:, None]
    averaged = Detections(
        first.xyxy,
        (first.score + np.where(matched, second.score, np.float32(_UNMATCHED_SCORE))) / 2,
        (1 - weight) * first.class_probability + weight * second.class_probability,
    )
    new = enlarged[(overlap.max(axis=0) < _MAX_NEW_IOU) & (enlarged.score > _CONFIDENT_SCORE)]
    return Detections.concatenate_all(
        [detections[~on_line], averaged[averaged.score > model.card.threshold], new]
    )


def _detect_line(model: Model, pixels: Array, centre_px: float) -> Detections:
    top_px = centre_px - _ROWS_PX / 2 / _SCALE_FACTOR
    # OpenCV puts a pixel's centre at whole numbers, boxes put its corner there.
    shift = (_SCALE_FACTOR - 1) / 2 - _SCALE_FACTOR * np.array([0, top_px])
    size = (round(pixels.shape[1] * _SCALE_FACTOR), _ROWS_PX)
    line = cv2.warpAffine(
        pixels, np.column_stack([_SCALE_FACTOR * np.eye(2), shift]), size, borderMode=cv2.BORDER_REPLICATE
    )
    detections = model.detect_objects(line, _SECOND_PASS_THRESHOLD)
    detections = detections[detections.class_id != model.card.classes.index("joint")]
    return detections.transform_boxes((1 / _SCALE_FACTOR, 1 / _SCALE_FACTOR), (0, top_px))
