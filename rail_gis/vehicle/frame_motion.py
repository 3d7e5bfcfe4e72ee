"""Measuring how far the ground moves between overlapping frames."""

from collections.abc import Iterator
from dataclasses import replace

import cv2
import numpy as np

from rail_gis.array_types import Array
from rail_gis.errors import UnusableImageError
from rail_gis.vehicle.fasteners.camera_mount import CameraMount
from rail_gis.vehicle.ground_tracking import Keyframe, correlate_images, track_ground
from rail_gis.vehicle.marks.web_detection import get_image_direction
from rail_gis.vehicle.recording import Recording

MAX_TRACKED_STEP_FRACTION = 0.4  # of a frame's length; a longer step could be confused with the next sleeper

_IMAGE_PX = 224  # the longer side at which frames are matched
_MIN_TRACKED_SHIFT_PX = 4


def get_ground_direction(recording: Recording) -> complex:
    """Return the ground's movement in the upright image, going to rising km, as right + down * 1j."""
    run, camera = recording.run, recording.camera
    return -get_image_direction(run, camera) if camera.is_side_view else run.ahead * 1j


def measure_steps(recording: Recording, rows: Array) -> Array:
    """Return the ground's (N, 2) movement (right, down) since the previous of the consecutive `rows`.

    It is in metres at the configured scale, in the upright image, and NaN where the frames do not match.
    """
    view = _PlanView(recording)
    frames = recording.source.iter_frames(rows, view.framing)
    images = (None if pixels is None else view.rectify_frame(pixels) for pixels in frames)
    return np.asarray(np.array(list(track_ground(images))) * view.metres_per_px)


def measure_motions(recording: Recording, row_pairs: Array, are_close: bool) -> Iterator[tuple[Array, float]]:
    """Measure the ground's movement in the upright image, lazily, for each pair of frames.

    Args:
        recording: The camera's frames, and the settings that scale them.
        row_pairs: (N, 2) ascending rows of `recording.source`.
        are_close: Whether the log puts the frames within `MAX_TRACKED_STEP_FRACTION` of each other. Points
            are then tracked too, which tolerates the perspective and rotation that correlation does not.

    Yields:
        The movement (right, down) in metres at the configured scale, and the margin of `correlate_images`,
        or 1 if tracked points confirm the movement.
    """
    view = _PlanView(recording)
    for batch in recording.source.iter_batches(row_pairs, view.framing):
        try:
            first, second = (view.rectify_frame(batch.read_model_input(index)) for index in (0, 1))
        except UnusableImageError:
            yield np.zeros(2), 0.0  # it is listed as skipped when it is processed
            continue
        shift_px, margin = correlate_images(first, second)
        for guess_px in (shift_px, np.zeros(2)) if are_close else ():
            tracked_px = Keyframe(first).measure_shift(second, guess_px)
            if tracked_px is not None and np.hypot(*tracked_px) > _MIN_TRACKED_SHIFT_PX:
                shift_px, margin = tracked_px, 1.0
                break
        yield shift_px * view.metres_per_px, margin


class _PlanView:
    """The small, grey and rectified image in which a camera's frames are matched."""

    def __init__(self, recording: Recording) -> None:
        extent_m = np.array(recording.framing.extent_m)
        width, height = np.maximum(extent_m * _IMAGE_PX / extent_m.max(), 32).round().astype(int).tolist()
        self.framing = replace(recording.framing, size=(width, height))
        self.metres_per_px = extent_m / self.framing.size
        self._homography = _compute_rectification(CameraMount(recording.camera, self.framing))
        # Above and below the web lies ground at other distances, which moves at other speeds.
        self._rows = slice(height // 5, -(height // 5)) if recording.camera.is_side_view else slice(None)

    def rectify_frame(self, pixels: Array) -> Array:
        """Convert upright BGR `pixels` of `framing.size`."""
        grey = cv2.cvtColor(pixels, cv2.COLOR_BGR2GRAY)
        plan = cv2.warpPerspective(grey, self._homography, self.framing.size, borderMode=cv2.BORDER_REPLICATE)
        return np.asarray(plan[self._rows])


def _compute_rectification(mount: CameraMount) -> Array:
    """Return the homography from a slanted camera's upright image to a plan of the same size."""
    size = np.array(mount.framing.size)
    corners = size * np.array([[0, 0], [1, 0], [1, 1], [0, 1]])
    ground_m = mount.compute_positions_m(np.tile(corners, 2), np.full((4, 3), np.nan))[:, :2]
    plan_px = ((ground_m - ground_m.mean(axis=0)) / mount.framing.extent_m + 0.5) * size
    return np.asarray(cv2.getPerspectiveTransform(corners.astype(np.float32), plan_px.astype(np.float32)))
