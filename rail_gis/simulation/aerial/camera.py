"""The simulator's camera model. It shares no code with `rail_gis.geo`, so that it can test that package."""

from dataclasses import dataclass, replace

import numpy as np

from rail_gis.array_types import Array


@dataclass(frozen=True)
class SimulatedCamera:
    """A camera in the scene's east, north and up. Angles are DJI's, with yaw from the scene's north."""

    position: Array
    yaw_deg: float
    pitch_deg: float
    roll_deg: float
    focal_px: float
    centre_px: tuple[float, float]
    size_px: tuple[int, int]
    k1: float = 0.0

    @property
    def axes(self) -> Array:
        """Rows: image right, image down, and the view direction."""
        yaw, pitch, roll = np.radians([self.yaw_deg, self.pitch_deg, self.roll_deg])
        forward = np.array([np.sin(yaw) * np.cos(pitch), np.cos(yaw) * np.cos(pitch), np.sin(pitch)])
        right = np.array([np.cos(yaw), -np.sin(yaw), 0])
        down = np.array([np.sin(yaw) * np.sin(pitch), np.cos(yaw) * np.sin(pitch), -np.cos(pitch)])
        return np.array(
            [np.cos(roll) * right + np.sin(roll) * down, np.cos(roll) * down - np.sin(roll) * right, forward]
        )

    def world_to_pixel(self, points: Array) -> tuple[Array, Array]:
        """Project (..., 3) scene `points`, and return (..., 2) pixels and (...) depths in metres."""
        camera_points = (points - self.position) @ self.axes.T
        normalized = camera_points[..., :2] / np.maximum(camera_points[..., 2:], 0.05)
        # Far outside the frame the polynomial would fold points back into it.
        distortion = 1 + self.k1 * np.minimum((normalized**2).sum(axis=-1, keepdims=True), 1.5)
        return normalized * distortion * self.focal_px + self.centre_px, camera_points[..., 2]

    def pixel_to_ray(self, pixels: Array) -> Array:
        """Return the (..., 3) rays through (..., 2) `pixels`, scaled to unit depth."""
        distorted = normalized = (pixels - self.centre_px) / self.focal_px
        for _ in range(6 if self.k1 else 0):
            normalized = distorted / (1 + self.k1 * (normalized**2).sum(axis=-1, keepdims=True))
        return np.asarray(normalized @ self.axes[:2] + self.axes[2])

    def crop_rows(self, top: int, count: int) -> SimulatedCamera:
        """Return this camera with its frame cropped to at most `count` rows from row `top`."""
        centre = (self.centre_px[0], self.centre_px[1] - top)
        return replace(self, centre_px=centre, size_px=(self.size_px[0], min(count, self.size_px[1] - top)))
