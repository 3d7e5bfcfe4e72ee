"""Test-time augmentation for the few fasteners that are not confidently normal, where all errors occur."""

from dataclasses import replace

import cv2
import numpy as np
from scipy.special import softmax

from rail_gis.array_types import Array
from rail_gis.vision.detections import Detections
from rail_gis.vision.model import Model

_WINDOW_M = (0.67, 0.45)  # includes the fastener on the other side of the rail
_MATCH_DISTANCE_M = 0.04
_FLIPS = [(1, 1), (-1, 1), (1, -1), (-1, -1)]
_SCALE_FACTORS = (1.0, 1.12)
MIN_PROBABILITY = 1e-4


def refine_classification(model: Model, pixels: Array, detections: Detections, rows: Array) -> Detections:
    """Replace the class probabilities of the boxes `rows` by the geometric mean over flips and scales."""
    size = np.round(np.divide(_WINDOW_M, model.card.metres_per_px)).astype(int)
    window_centres = np.column_stack([np.full(len(_FLIPS), 0.5), np.arange(len(_FLIPS)) + 0.5]) * size
    probability = detections.class_probability.copy()
    for row in rows:
        votes = [probability[[row]]]
        for scale_factor in _SCALE_FACTORS:
            windows = [
                _extract_window(pixels, detections.centre[row], size, scale_factor * np.array(flip))
                for flip in _FLIPS
            ]
            augmented = model.detect_objects(np.vstack(windows))
            distance_px = np.linalg.norm(augmented.centre[:, None] - window_centres, axis=2).min(axis=1)
            votes.append(
                augmented.class_probability[distance_px * model.card.metres_per_px < _MATCH_DISTANCE_M]
            )
        probability[row] = softmax(np.log(np.vstack(votes).clip(MIN_PROBABILITY)).mean(axis=0))
    return replace(detections, class_probability=probability)


def _extract_window(pixels: Array, centre_px: Array, size_px: Array, scale: Array) -> Array:
    matrix = np.column_stack([np.diag(scale), (size_px - 1) / 2 - scale * (centre_px - 0.5)])
    return np.asarray(cv2.warpAffine(pixels, matrix, size_px.tolist()))
