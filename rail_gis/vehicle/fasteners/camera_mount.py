"""Projection from a fastener camera's pixels to track coordinates."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from rail_gis.array_types import Array
from rail_gis.vehicle.frame_sources import FrameTransform
from rail_gis.vehicle.run_config import CameraConfig
from rail_gis.vehicle.stereo.rig import StereoIntrinsics

_DEFAULT_FASTENER_HEIGHT_M = -0.14  # of a clip, on a rail of 172 mm
_HEIGHT_TOLERANCE_M = 0.25  # above and below the fastener plane


@dataclass(frozen=True)
class CameraMount:
    """A camera's pose over the track, and its lens."""

    camera: CameraConfig
    framing: FrameTransform
    lens: StereoIntrinsics | None = None  # from a calibration

    def compute_positions_m(self, xyxy: Array, points_m: Array) -> Array:
        """Locate boxes by their stereo points, or else by intersecting their rays with the fastener plane.

        Args:
            xyxy: (N, 4) boxes in the model's pixels.
            points_m: (N, 3) stereo points in the camera's axes; NaN where unmatched.

        Returns:
            (N, 3) metres: to the right of and behind the frame's centre, and above the top of rail. The
            height is NaN unless stereo measured it or `fastener_height_m` is set.
        """
        configured_height_m = np.full(len(xyxy), self.camera.fastener_height_m, float)
        if self.camera.height_m is None:
            return np.column_stack(
                [self._normalize_centres(xyxy) * self.framing.extent_m, configured_height_m]
            )
        rays, centre = self._compute_rays(xyxy), self._compute_rotation()[:, 2]
        positions_m = rays * (self._plane_depth_m / rays[:, 2:])
        is_matched = ~np.isnan(points_m[:, 0])
        positions_m[is_matched] = self._rotate_upright(points_m[is_matched]) @ self._compute_rotation().T
        heights_m = np.where(is_matched, self.camera.height_m - positions_m[:, 2], configured_height_m)
        return np.column_stack([positions_m[:, :2] - centre[:2] * self._plane_depth_m / centre[2], heights_m])

    def compute_depth_range_m(self) -> tuple[float, float]:
        """Return the minimum and maximum depth of a fastener anywhere in the frame."""
        width, height = self.framing.size
        corners = np.array([[0, 0], [width, 0], [0, height], [width, height]])
        downward = self._compute_rays(np.tile(corners, 2))[:, 2].clip(0.3)
        nearest_m = max(self._plane_depth_m - _HEIGHT_TOLERANCE_M, self._plane_depth_m / 2)
        return nearest_m / downward.max(), (self._plane_depth_m + _HEIGHT_TOLERANCE_M) / downward.min()

    @property
    def _plane_depth_m(self) -> float:
        plane_m = self.camera.fastener_height_m
        return (self.camera.height_m or 0) - (_DEFAULT_FASTENER_HEIGHT_M if plane_m is None else plane_m)

    def _compute_rotation(self) -> Array:
        """Return the rotation from the upright image's axes to (right, behind, down)."""
        angles = [self.camera.tilt_deg, self.camera.lean_deg]
        return np.asarray(Rotation.from_euler("xy", angles, degrees=True).as_matrix())

    def _normalize_centres(self, xyxy: Array) -> Array:
        return np.asarray((xyxy[:, :2] + xyxy[:, 2:]) / 2 / self.framing.size - 0.5)

    def _rotate_upright(self, points: Array) -> Array:
        x, y, z = points.T
        for _ in range(self.framing.quarter_turns):
            x, y = y, -x
        return np.column_stack([x, y, z])

    def _compute_rays(self, xyxy: Array) -> Array:
        if self.lens:
            stored = self.framing.to_stored(xyxy)
            rays = self._rotate_upright(self.lens.pixel_to_ray((stored[:, :2] + stored[:, 2:]) / 2 - 0.5))
        else:
            rays = np.column_stack(
                [self._normalize_centres(xyxy) * self._compute_field_of_view(), np.ones(len(xyxy))]
            )
        return np.asarray(rays @ self._compute_rotation().T)

    def _compute_field_of_view(self) -> Array:
        """Return the image's width and height at unit depth, from its extent on the track."""
        angles = np.radians([self.camera.lean_deg, self.camera.tilt_deg])
        covered = np.array(self.framing.extent_m) * np.cos(angles[::-1]) / self._plane_depth_m
        # Solves tan(angle + half) - tan(angle - half) = covered for 2 tan(half).
        slope, secant = np.tan(angles), 1 / np.cos(angles) ** 2
        field = 2 * covered / (secant + np.hypot(secant, covered * slope))
        if self.camera.frame_width_m is None:  # square pixels
            field[0] = field[1] * self.framing.extent_m[0] / self.framing.extent_m[1]
        return np.asarray(field)
