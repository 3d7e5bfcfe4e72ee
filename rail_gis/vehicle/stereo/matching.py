"""Matching boxes of the left image in the right one. Only windows around the boxes are rectified."""

import cv2
import numpy as np

from rail_gis.array_types import Array
from rail_gis.vehicle.stereo.rig import LEFT, RIGHT, Rig

_MIN_CORRELATION = 0.6  # normalised cross-correlation
_MIN_PEAK_MARGIN = 0.08  # over every other peak
_MIN_CONTRAST = 1.0
_ROW_TOLERANCE_PX = 1  # a rig shakes, and no calibration is perfect
_MAX_PATCH_PX = 128


def triangulate_boxes(
    rig: Rig, left: Array, right: Array, xyxy: Array, range_m: tuple[float, float]
) -> Array:
    """Triangulate the centre of each box.

    Args:
        rig: The calibration.
        left: The left image, grey and as stored.
        right: The right image, likewise.
        xyxy: (N, 4) boxes in the left image.
        range_m: The minimum and maximum depth to search.

    Returns:
        (N, 3) metres in the left camera's axes; NaN where the match is weak or ambiguous.
    """
    corners = xyxy[:, [[0, 1], [2, 1], [2, 3], [0, 3]]].reshape(-1, 2) - 0.5
    corners = rig.rectify_points(LEFT, corners).reshape(-1, 4, 2)
    centres = rig.rectify_points(LEFT, (xyxy[:, :2] + xyxy[:, 2:]) / 2 - 0.5)
    max_disparity_px, min_disparity_px = (rig.focal_px * rig.baseline_m / depth_m for depth_m in range_m)
    disparities = [
        _measure_disparity_px(rig, left, right, centre, size, min_disparity_px, max_disparity_px)
        for centre, size in zip(centres, np.ptp(corners, axis=1), strict=True)
    ]
    return rig.disparity_to_points(centres, np.array(disparities))


def _measure_disparity_px(
    rig: Rig,
    left: Array,
    right: Array,
    centre_px: Array,
    size_px: Array,
    min_disparity_px: float,
    max_disparity_px: float,
) -> float:
    step = max(1.0, size_px.max() / _MAX_PATCH_PX)
    size = np.maximum(np.round(size_px / step), 5).astype(int)
    corner = centre_px - step * (size - 1) / 2
    patch = rig.rectify_window(LEFT, left, corner, size, step)
    if patch.std() < _MIN_CONTRAST:
        return np.nan
    search_margin = np.array([int((max_disparity_px - min_disparity_px) / step) + 2, 2 * _ROW_TOLERANCE_PX])
    strip = rig.rectify_window(
        RIGHT, right, corner - (max_disparity_px, step * _ROW_TOLERANCE_PX), size + search_margin, step
    )
    return max_disparity_px - step * _find_peak(
        cv2.matchTemplate(strip, patch, cv2.TM_CCOEFF_NORMED).max(axis=0)
    )


def _find_peak(correlation: Array) -> float:
    """Return the subsample position of the maximum; NaN if it is weak, ambiguous or at an end."""
    best = int(correlation.argmax())
    if not 0 < best < len(correlation) - 1 or correlation[best] < _MIN_CORRELATION:
        return np.nan
    inner = correlation[1:-1]
    peaks = np.sort(inner[(inner > correlation[:-2]) & (inner >= correlation[2:])])
    if len(peaks) > 1 and peaks[-1] - peaks[-2] < _MIN_PEAK_MARGIN:
        return np.nan
    before, peak, after = correlation[best - 1 : best + 2].tolist()
    return best + float(0.5 * (before - after) / (before - 2 * peak + after))
