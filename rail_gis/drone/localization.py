"""Estimating an object's 3D position from its boxes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import least_squares

from rail_gis.array_types import Array
from rail_gis.drone.association import build_normal_equations
from rail_gis.drone.class_priors import ClassPrior
from rail_gis.drone.detection_rays import DetectionRays
from rail_gis.geo.photogrammetry.camera import Camera
from rail_gis.geo.photogrammetry.terrain import GroundSurface
from rail_gis.geo.photogrammetry.triangulation import compute_max_horizontal_sigma_m, solve_ray_equations

_RING_ANGLES_RAD = np.arange(8) * np.pi / 4
_RING = np.column_stack([np.cos(_RING_ANGLES_RAD), np.sin(_RING_ANGLES_RAD), np.zeros(8)])
_RADIUS_M = (0.22, 0.15)  # a pole's nominal radius, and its standard deviation
_TOP_RADIUS_RATIO = 0.7  # relative to the radius at the foot
_EDGE_SIGMA_M = 0.04
_EDGE_RELATIVE_SIGMA = 0.04  # of the box's extent: a long box's ends are less precise than its sides
_STEP_M = 1e-3


@dataclass(frozen=True)
class ObjectLocation:
    """An object's position in the inventory's CRS.

    Attributes:
        point: The reference point: the foot of an upright object, else its centre.
        centre: The centre.
        sigma_m: The horizontal standard deviation, from the boxes alone.
        height_m: The height of an upright object, if the views determine it.
        centre_px: (views, 2) observed pixel of `centre`. Perspective shifts it from a tall box's centre.
        ends_px: (views, 2, 2) observed pixels of an upright object's foot and top.
    """

    point: Array
    centre: Array
    sigma_m: float
    height_m: float | None
    centre_px: Array
    ends_px: Array | None = None

    @property
    def top(self) -> Array:
        """The top of an upright object; for any other, its centre."""
        return np.asarray(2 * self.centre - self.point)


def localize_object(
    rays: DetectionRays, class_prior: ClassPrior, cameras: Sequence[Camera], ground: GroundSurface
) -> ObjectLocation:
    """Triangulate one object from its `rays`. `cameras` is indexed by `rays.photo`."""
    _, normal, target = build_normal_equations(rays, class_prior)
    centre = solve_ray_equations(normal.sum(axis=0), target.sum(axis=0))
    if class_prior.is_on_ground:
        return _fit_upright_column(
            rays, class_prior, [cameras[photo] for photo in rays.photo], centre, ground
        )
    sigma_m = compute_max_horizontal_sigma_m(np.linalg.inv(normal.sum(axis=0)))
    return ObjectLocation(centre, centre, sigma_m, None, (rays.xyxy[:, :2] + rays.xyxy[:, 2:]) / 2)


def _fit_upright_column(
    rays: DetectionRays,
    class_prior: ClassPrior,
    cameras: Sequence[Camera],
    centre: Array,
    ground: GroundSurface,
) -> ObjectLocation:
    """Fit the foot, the height and the radius of a vertical, tapered column to the boxes' edges."""
    (ground_m,), (ground_sigma_m,) = ground.sample_heights(centre[None, :2])
    base = np.array([*centre[:2], ground_m])
    prior = np.array([0, 0, 0, 2 * class_prior.centre_height_m, _RADIUS_M[0]])
    prior_sigmas = np.array(
        [100, 100, max(ground_sigma_m, 0.4), 2 * class_prior.centre_height_sigma_m, _RADIUS_M[1]]
    )
    px_per_m = 1 / np.abs([camera.compute_metres_per_px(centre) for camera in cameras])
    extent_px = np.tile(rays.xyxy[:, 2:] - rays.xyxy[:, :2], 2)
    sigmas_px = (
        _EDGE_RELATIVE_SIGMA * extent_px + (np.hypot(_EDGE_SIGMA_M, rays.pose_sigma_m) * px_per_m)[:, None]
    )

    def project_boxes(columns: Array) -> Array:
        rim = columns[:, None, 4:] * _RING
        feet = base + columns[:, None, :3]
        outline = np.concatenate(
            [feet + rim, feet + columns[:, None, 3:4] * (0, 0, 1) + _TOP_RADIUS_RATIO * rim], axis=1
        )
        pixels = np.stack([camera.world_to_pixel(outline) for camera in cameras], axis=1)
        return np.concatenate([pixels.min(axis=2), pixels.max(axis=2)], axis=2)

    def compute_residuals(columns: Array) -> Array:
        edge_residuals = np.nan_to_num((project_boxes(columns) - rays.xyxy) / sigmas_px, nan=100).reshape(
            len(columns), -1
        )
        return np.hstack([edge_residuals, (columns - prior) / prior_sigmas])

    def compute_jacobian(column: Array) -> Array:
        stepped = compute_residuals(column + _STEP_M * np.eye(6, 5, -1))
        return np.asarray((stepped[1:] - stepped[0]).T / _STEP_M)

    start = prior + np.array([0, 0, centre[2] - ground_m - class_prior.centre_height_m, 0, 0])
    fit = least_squares(
        lambda column: compute_residuals(column[None])[0],
        start,
        compute_jacobian,
        loss="soft_l1",
        f_scale=1.5,
        max_nfev=25,
    )
    covariance = np.linalg.inv(fit.jac.T @ fit.jac + np.diag(1e-2 / prior_sigmas**2))
    foot = base + fit.x[:3]
    centre = foot + np.array([0, 0, fit.x[3] / 2])
    edge_errors_px = np.nan_to_num(rays.xyxy - project_boxes(fit.x[None])[0]).reshape(-1, 2, 2)
    height_m = float(fit.x[3]) if covariance[3, 3] < class_prior.centre_height_sigma_m**2 else None
    centre_px = np.array([camera.world_to_pixel(centre) for camera in cameras]) + edge_errors_px.mean(axis=1)
    # On each image axis, each end follows the edge of the box that it lies nearer to.
    ends_px = np.array([camera.world_to_pixel(np.array([foot, 2 * centre - foot])) for camera in cameras])
    ends_px += np.where(ends_px[:, :1] < ends_px[:, 1:], edge_errors_px, edge_errors_px[:, ::-1])
    return ObjectLocation(
        foot, centre, compute_max_horizontal_sigma_m(covariance), height_m, centre_px, ends_px
    )
