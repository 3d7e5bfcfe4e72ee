"""The camera model: conversion between pixels and rays in the world.

The world's axes are the grid's east, north and up, in metres. A camera's are image right, image down
and the view direction. Pixel (0, 0) covers the square from 0 to 1, on the sensor as stored.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation

from rail_gis.array_types import Array

_NED_TO_ENU = np.array([[0, 1, 0], [1, 0, 0], [0, 0, -1.0]])
_CAMERA_TO_GIMBAL = np.array([[0, 0, 1], [1, 0, 0], [0, 1, 0.0]])
_MIN_NADIR_COSINE = np.cos(np.radians(5))
_MAX_OFF_NADIR_RAD = np.radians(66)


@dataclass(frozen=True)
class Lens:
    """Camera intrinsics with Brown's distortion model. The first four names are stored as JSON keys.

    Attributes:
        size_px: The image's width and height.
        focal_px: The focal length along x and y.
        centre_px: The principal point.
        distortion: k1, k2, p1, p2 and k3, as in OpenCV.
        focal_relative_sigma: The focal length's relative standard deviation.
        centre_sigma: The principal point's standard deviation, in focal lengths.
    """

    size_px: tuple[int, int]
    focal_px: tuple[float, float]
    centre_px: tuple[float, float]
    distortion: tuple[float, ...] = (0, 0, 0, 0, 0)
    focal_relative_sigma: float = 0.005
    centre_sigma: float = 0.001

    @property
    def is_uncertain(self) -> bool:
        """Whether the focal length or the principal point is only an assumption."""
        return self.focal_relative_sigma > 0.1 or self.centre_sigma > 0.05

    def to_pixels(self, plane: Array) -> Array:
        """Return the pixels of (..., 2) points at unit depth; NaN outside the model's valid radius."""
        squared = (plane**2).sum(axis=-1, keepdims=True)
        distorted = plane * self.compute_radial_factor(squared) + self._compute_tangential_shift(plane)
        return np.where(
            squared <= self._radii[0][-1] ** 2, distorted * self.focal_px + self.centre_px, np.nan
        )

    def to_plane(self, pixels: Array) -> Array:
        """Return the undistorted points on the plane at unit depth of (..., 2) `pixels`."""
        undistorted_radii, distorted_radii = self._radii
        distorted = plane = (np.asarray(pixels, float) - self.centre_px) / self.focal_px
        for _ in range(4 if any(self.distortion[2:4]) else 1):
            radial = distorted - self._compute_tangential_shift(plane)
            radius = np.maximum(np.linalg.norm(radial, axis=-1, keepdims=True), 1e-12)
            plane = radial * np.interp(radius, distorted_radii, undistorted_radii) / radius
        return np.asarray(plane)

    def compute_radial_factor(self, squared_radius: Array) -> Array:
        k1, k2, _, _, k3 = self.distortion
        return 1 + squared_radius * (k1 + squared_radius * (k2 + squared_radius * k3))

    def _compute_tangential_shift(self, plane: Array) -> Array:
        coefficients = np.array([self.distortion[3], self.distortion[2]])
        return np.asarray(
            2 * plane * (plane @ coefficients)[..., None] + (plane**2).sum(-1, keepdims=True) * coefficients
        )

    @cached_property
    def _radii(self) -> tuple[Array, Array]:
        """Radii before and after distortion, over the range where the polynomial is increasing."""
        undistorted_radii = np.linspace(0, 4, 4001)
        distorted_radii = undistorted_radii * self.compute_radial_factor(undistorted_radii**2)
        end = np.argmax(np.append(np.diff(distorted_radii) <= 0, True)) + 1
        return undistorted_radii[:end], distorted_radii[:end]


@dataclass(frozen=True)
class Camera:
    """A lens with a pose.

    Attributes:
        lens: The intrinsics.
        position: East, north and up, in metres.
        rotation: A (3, 3) matrix whose columns are the camera's axes in the world.
        tilt_sigma_rad: The standard deviation of pitch and roll.
        yaw_sigma_rad: The standard deviation of yaw.
        position_sigma_m: The position's standard deviation relative to the flight's other photos.
    """

    lens: Lens
    position: Array
    rotation: Array
    tilt_sigma_rad: float = 0.0
    yaw_sigma_rad: float = 0.0
    position_sigma_m: float = 0.0

    def world_to_pixel(self, points: Array) -> Array:
        """Return the pixels of (..., 3) points; NaN for those behind the camera."""
        camera_points = (points - self.position) @ self.rotation
        return self.lens.to_pixels(
            camera_points[..., :2] / np.where(camera_points[..., 2:] > 1e-6, camera_points[..., 2:], np.nan)
        )

    def pixel_to_ray(self, pixels: ArrayLike) -> Array:
        """Return the unit directions through (..., 2) pixels."""
        rays = self.lens.to_plane(np.asarray(pixels)) @ self.rotation[:, :2].T + self.rotation[:, 2]
        return np.asarray(rays / np.linalg.norm(rays, axis=-1, keepdims=True))

    def is_in_frame(self, points: Array, margin_px: float = 0) -> Array:
        """Return whether (..., 3) `points` project at least `margin_px` inside the image."""
        pixels = self.world_to_pixel(points)
        inside = (pixels >= margin_px) & (pixels <= np.array(self.lens.size_px) - margin_px)
        return np.asarray(inside.all(axis=-1))

    def compute_metres_per_px(self, points: Array) -> Array:
        """Return the size of one pixel at the depth of (..., 3) `points`."""
        return np.asarray((points - self.position) @ self.rotation[:, 2] / self.lens.focal_px[0])

    def compute_nadir_homography(self) -> Array:
        """Return the homography from normalized image coordinates (0 to 1) to a nadir view of the same yaw.

        A shallow view is rectified only partly, so that its far edge is not magnified excessively.
        """
        size, focal = np.array(self.lens.size_px), np.array(self.lens.focal_px)
        to_plane = np.vstack(
            [np.column_stack([np.diag(size), np.negative(self.lens.centre_px)]) / focal[:, None], (0, 0, 1)]
        )
        down = -self.rotation[2]
        nadir_direction = down[:2] / max(float(np.hypot(*down[:2])), 1e-9)
        half_fov_rad = np.arctan(np.abs(nadir_direction) @ (size / 2 / focal))
        tilt_rad = min(np.arccos(np.clip(down[2], -1, 1)), max(_MAX_OFF_NADIR_RAD - half_fov_rad, 0))
        return np.asarray(
            Rotation.from_rotvec(
                tilt_rad * np.array([nadir_direction[1], -nadir_direction[0], 0])
            ).as_matrix()
            @ to_plane
        )

    @property
    def is_uncertain(self) -> bool:
        """Whether the tilt or the lens is only an assumption."""
        return self.has_uncertain_tilt or self.lens.is_uncertain

    @property
    def has_uncertain_tilt(self) -> bool:
        """Whether the tilt is only an assumption."""
        return bool(self.tilt_sigma_rad > np.radians(10))

    def compute_ray_sigmas_rad(self, rays: Array) -> Array:
        """Return the angular standard deviation of (..., 3) unit rays, from the attitude and the lens."""
        off_axis = np.linalg.norm(rays @ self.rotation[:, :2], axis=-1)
        common_rad = np.hypot(np.hypot(self.tilt_sigma_rad, 0.7 * self.yaw_sigma_rad), self.lens.centre_sigma)
        return np.asarray(np.hypot(common_rad, self.lens.focal_relative_sigma * off_axis))


def gimbal_angles_to_rotation(yaw_deg: float, pitch_deg: float, roll_deg: float) -> Array:
    """Return the `Camera.rotation` of gimbal angles.

    Args:
        yaw_deg: Clockwise from north.
        pitch_deg: Up from the horizon; -90 is nadir.
        roll_deg: About the view direction.
    """
    gimbal = Rotation.from_euler("ZYX", [yaw_deg, pitch_deg, roll_deg], degrees=True).as_matrix()
    return np.asarray(_NED_TO_ENU @ gimbal @ _CAMERA_TO_GIMBAL)


def aircraft_angles_to_rotation(yaw_deg: float, pitch_deg: float, roll_deg: float) -> Array:
    """Return the `Camera.rotation` of a nadir camera fixed in an aircraft, image top towards the nose."""
    nadir_mounting = gimbal_angles_to_rotation(0, 0, 0).T @ gimbal_angles_to_rotation(0, -90, 0)
    return np.asarray(gimbal_angles_to_rotation(yaw_deg, pitch_deg, roll_deg) @ nadir_mounting)


def opk_to_rotation(omega_deg: float, phi_deg: float, kappa_deg: float) -> Array:
    """Return the `Camera.rotation` of omega, phi and kappa, whose camera has y up and looks along -z."""
    rotation = Rotation.from_euler("XYZ", [omega_deg, phi_deg, kappa_deg], degrees=True).as_matrix()
    return np.asarray(rotation * (1, -1, -1))


def rotate_about_vertical(rotation: Array, clockwise_deg: float) -> Array:
    """Return a `Camera.rotation` rotated about the vertical by `clockwise_deg`, as seen from above."""
    return np.asarray(Rotation.from_euler("z", -clockwise_deg, degrees=True).as_matrix() @ rotation)


def rotation_to_gimbal_angles(rotation: Array) -> tuple[float, float, float]:
    """Invert `gimbal_angles_to_rotation`. Pitch may pass -90, so that roll stays small near nadir."""
    right, down, forward = rotation.T
    yaw = np.arctan2(forward[0], forward[1])
    if np.hypot(forward[0], forward[1]) < 1e-9:
        return float(np.degrees(np.arctan2(-right[1], right[0]))), -90.0 * -np.sign(forward[2]), 0.0
    pitch, roll = np.arcsin(np.clip(forward[2], -1, 1)), np.arctan2(-right[2], -down[2])
    if -forward[2] > _MIN_NADIR_COSINE and abs(roll) > np.pi / 2:
        yaw, pitch, roll = yaw - np.copysign(np.pi, yaw), -np.pi - pitch, roll - np.copysign(np.pi, roll)
    return float(np.degrees(yaw)), float(np.degrees(pitch)), float(np.degrees(roll))
