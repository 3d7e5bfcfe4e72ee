"""A calibrated pair of cameras. Axes are OpenCV's: x right, y down, z ahead, and pixel (0, 0) is a centre."""

from functools import cached_property
from pathlib import Path
from typing import Self

import cv2
import numpy as np
from pydantic import BaseModel, ConfigDict, PositiveFloat, PositiveInt, model_validator

from rail_gis.array_types import Array
from rail_gis.errors import InputError
from rail_gis.io.config import read_json

Vector = tuple[float, float, float]
LEFT, RIGHT = 0, 1


class StereoIntrinsics(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    size_px: tuple[PositiveInt, PositiveInt]
    focal_px: tuple[PositiveFloat, PositiveFloat]
    centre_px: tuple[float, float]
    distortion: tuple[float, float, float, float, float] = (0, 0, 0, 0, 0)  # k1, k2, p1, p2, k3

    @property
    def matrix(self) -> Array:
        return _build_camera_matrix(self.focal_px, self.centre_px)

    def pixel_to_ray(self, points_px: Array) -> Array:
        """Return the direction of each of N pixels, with z = 1."""
        if not len(points_px):
            return np.zeros((0, 3))
        normalized = cv2.undistortPoints(
            points_px.astype(float)[:, None], self.matrix, np.array(self.distortion)
        )
        return np.column_stack([normalized.reshape(-1, 2), np.ones(len(points_px))])


class Rig(BaseModel):
    """The contents of a calibration file. A point p of the left camera is R p + t in the right one.

    Rectified images share their rows and one focal length, and have their principal point at (0, 0). The
    right camera lies along their x axis, however the two are mounted.
    """

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    left: StereoIntrinsics
    right: StereoIntrinsics
    rotation_rad: Vector = (0, 0, 0)  # R, as an axis of that length
    translation_m: Vector

    @model_validator(mode="after")
    def _check_side_by_side(self) -> Self:
        if np.hypot(*self.translation_m[:2]) <= max(abs(self.translation_m[2]), 1e-3):
            raise ValueError("the cameras must be mounted side by side")
        return self

    @property
    def baseline_m(self) -> float:
        return float(np.linalg.norm(self.translation_m))

    @property
    def focal_px(self) -> float:
        return float(np.mean(self.left.focal_px))

    @cached_property
    def _rectifying_rotations(self) -> tuple[Array, Array]:
        """From each camera's axes to the rectified ones."""
        rotation = cv2.Rodrigues(np.array(self.rotation_rad, float))[0]
        x = -rotation.T @ self.translation_m / self.baseline_m
        y = np.cross(rotation[2] + (0, 0, 1), x)
        y /= np.linalg.norm(y)
        left_rotation = np.array([x, y, np.cross(x, y)])
        return left_rotation, left_rotation @ rotation.T

    def rectify_points(self, camera: int, points_px: Array) -> Array:
        rays = (self.left, self.right)[camera].pixel_to_ray(points_px) @ self._rectifying_rotations[camera].T
        return np.asarray(self.focal_px * rays[:, :2] / rays[:, 2:])

    def rectify_window(
        self, camera: int, pixels: Array, corner_px: Array, size_px: Array, step: float = 1
    ) -> Array:
        """Return one window of the rectified image, a pixel for each `step`. What lies outside is black."""
        lens = (self.left, self.right)[camera]
        window = _build_camera_matrix((self.focal_px / step,) * 2, -corner_px / step)
        maps = cv2.initUndistortRectifyMap(
            lens.matrix,
            np.array(lens.distortion),
            self._rectifying_rotations[camera],
            window,
            size_px.tolist(),
            cv2.CV_32FC1,
        )
        return np.asarray(cv2.remap(pixels, *maps, cv2.INTER_LINEAR))

    def disparity_to_points(self, rectified_px: Array, disparity_px: Array) -> Array:
        """Return (N, 3) points in the left camera's axes, from their positions in its rectified image."""
        rays = np.column_stack([rectified_px, np.full(len(rectified_px), self.focal_px)])
        return np.asarray(rays * (self.baseline_m / disparity_px)[:, None] @ self._rectifying_rotations[LEFT])

    def triangulate_points(self, left_px: Array, right_px: Array) -> Array:
        left, right = self.rectify_points(LEFT, left_px), self.rectify_points(RIGHT, right_px)
        rectified = np.column_stack([left[:, 0], (left[:, 1] + right[:, 1]) / 2])
        return self.disparity_to_points(rectified, left[:, 0] - right[:, 0])


def read_rig(path: Path) -> Rig:
    if not path.is_file():
        raise InputError(f"{path}: there is no such calibration file. Write it with `rail-gis calibrate`.")
    return read_json(path, Rig, "a stereo calibration as `rail-gis calibrate` writes it")


def _build_camera_matrix(focal_px: tuple[float, ...], centre_px: tuple[float, float] | Array) -> Array:
    return np.array([[focal_px[0], 0, centre_px[0]], [0, focal_px[1], centre_px[1]], [0, 0, 1]])
