"""Choosing the frames of a drone video to process: evenly spaced, sharp, and cheap to decode."""

from collections.abc import Sequence

import cv2
import numpy as np
import pandas as pd

from rail_gis.array_types import Array
from rail_gis.progress import Progress
from rail_gis.telemetry.flight_log import to_local_metres
from rail_gis.vision.images import resize_image
from rail_gis.vision.video import VideoReader
from rail_gis.vision.video_frames import map_frames

# One step is the spacing of photos in the flight guide, or a turn of the camera.
_STEP_HEIGHTS, _STEP_DEG = 0.3, 20
_REFERENCE_FOCAL_35_MM = 24
_MIN_HEIGHT_M, _UNKNOWN_HEIGHT_M, _MIN_STEP_M = 20, 35, 2
_MIN_STEPS, _MAX_INTRA_STEPS = 0.5, 1.35  # an intra frame is worth a longer step
_PROCESSING_COST = 15  # of one keyframe, in decoded frames
_SHARPNESS_WIDTH_PX = 1920
_MIN_SHARPNESS_RATIO = 0.75  # to the neighbouring keyframes
_NEIGHBOUR_COUNT, _ALTERNATIVE_COUNT = 7, 4


def plan_keyframes(poses: pd.DataFrame, decode_counts: Array) -> list[int]:
    """Return frame numbers about one step apart, at the least cost per metre. Nothing is decoded.

    Args:
        poses: `FlightLog` rows indexed by frame number, for the frames that have a position.
        decode_counts: `VideoReader.decode_counts`.
    """
    lonlat, decode_counts = poses[["lon", "lat"]].to_numpy(), decode_counts[poses.index]
    heights_m = poses["above_take_off_m"].fillna(poses["altitude_m"]).to_numpy()
    positions_m = np.column_stack([to_local_metres(lonlat, lonlat[0]), heights_m])
    angles_deg = poses[["yaw", "pitch"]].fillna(0).to_numpy()
    magnifications = (poses["focal_35_mm"].fillna(0) / _REFERENCE_FOCAL_35_MM).clip(1) * poses["zoom"].fillna(
        1
    ).clip(1)
    flying_heights_m = poses["above_take_off_m"].fillna(_UNKNOWN_HEIGHT_M).clip(_MIN_HEIGHT_M)
    steps_m = (_STEP_HEIGHTS * flying_heights_m / magnifications).clip(_MIN_STEP_M).to_numpy()
    rows = [0]
    while True:
        last = rows[-1]
        # Measured from the last keyframe, not along the path, so that hovering adds none.
        steps = np.maximum(
            np.linalg.norm(positions_m[last + 1 :] - positions_m[last], axis=1) / steps_m[last],
            np.abs(angles_deg[last + 1 :] - angles_deg[last]).max(axis=1) / _STEP_DEG,
        )
        if not (steps >= _MIN_STEPS).any():
            return list(poses.index[rows])
        rows.append(last + 1 + _select_next_frame(steps, decode_counts[last + 1 :]))


def _select_next_frame(steps: Array, decode_counts: Array) -> int:
    """Return an index into the following frames, which lie `steps` from the last keyframe."""
    reached = np.maximum.accumulate(steps)
    is_intra, is_far_enough = decode_counts == 1, steps >= _MIN_STEPS
    is_candidate = is_far_enough & (reached <= 1)
    if not (is_candidate & is_intra).any():
        is_candidate |= is_far_enough & is_intra & (reached <= _MAX_INTRA_STEPS)
    candidates = np.flatnonzero(is_candidate)
    if not len(candidates):
        return int(is_far_enough.argmax())
    # Within the last keyframe's group of pictures, decoding continues from that frame.
    costs = _PROCESSING_COST + np.minimum(decode_counts[candidates], candidates + 1)
    return int(candidates[np.argmin(costs / steps[candidates])])


def replace_blurred_keyframes(
    reader: VideoReader, keyframes: Sequence[int], located: Array, progress: Progress
) -> list[int]:
    """Replace each damaged or blurred keyframe by the sharpest of a few frames near it.

    Args:
        reader: The video.
        keyframes: The result of `plan_keyframes`.
        located: The ascending numbers of the frames that have a position.
        progress: The progress callback.
    """
    sharpness = _measure_frames(reader, keyframes, "Choosing frames", progress)
    references = sharpness.rolling(_NEIGHBOUR_COUNT, min_periods=1, center=True).quantile(0.75)
    rows = np.searchsorted(located, keyframes)
    # A keyframe's range ends a third of the way to each neighbour.
    margins = np.diff(rows) // 3
    starts, ends = rows - np.r_[0, margins], rows + np.r_[margins, 0]
    alternatives = {
        keyframes[index]: located[
            np.linspace(starts[index], ends[index], _ALTERNATIVE_COUNT).astype(int)
        ].tolist()
        for index in np.flatnonzero(sharpness <= _MIN_SHARPNESS_RATIO * references).tolist()
    }
    numbers = sorted({number for group in alternatives.values() for number in group} - set(keyframes))
    sharpness = pd.concat([sharpness, _measure_frames(reader, numbers, "Replacing blurred frames", progress)])
    return [max([number, *alternatives.get(number, [])], key=sharpness.__getitem__) for number in keyframes]


def _measure_frames(reader: VideoReader, numbers: Sequence[int], stage: str, progress: Progress) -> pd.Series:
    """Return the sharpness by frame number; 0 for a damaged frame."""
    values = []
    for value in map_frames(compute_sharpness, reader, numbers):
        values.append(0 if isinstance(value, str) else value)
        progress(stage, len(values), len(numbers))
    return pd.Series(values, pd.Index(numbers, dtype=int), float)


def compute_sharpness(pixels: Array) -> float:
    """Return the ratio of fine to coarse gradients in BGR `pixels`, along the more blurred axis.

    The ratio depends little on the scene's contrast.
    """
    scale = min(1, _SHARPNESS_WIDTH_PX / pixels.shape[1])
    width, height = (max(8, round(side * scale)) for side in pixels.shape[1::-1])
    fine = resize_image(cv2.extractChannel(pixels, 1), width, height)
    coarse = resize_image(fine, width // 4, height // 4)
    return float(np.min(_compute_rms_gradients(fine) / (_compute_rms_gradients(coarse) + 0.1)))


def _compute_rms_gradients(grey: Array) -> Array:
    shifted_pairs = (grey[1:], grey[:-1]), (grey[:, 1:], grey[:, :-1])
    return np.array([cv2.norm(*pair) / np.sqrt(grey.size) for pair in shifted_pairs])
