"""Least-squares intersection of rays."""

import numpy as np

from rail_gis.array_types import Array


def build_ray_equations(origins: Array, rays: Array, sigmas_m: Array) -> tuple[Array, Array]:
    """Return each ray's term, (N, 3, 3) and (N, 3), of the normal equations for a point on it.

    Args:
        origins: (N, 3) ray origins in metres.
        rays: (N, 3) unit directions.
        sigmas_m: (N,) lateral standard deviations.
    """
    normal = (np.eye(3) - rays[:, :, None] * rays[:, None, :]) / sigmas_m[:, None, None] ** 2
    return normal, np.einsum("nij,nj->ni", normal, origins)


def solve_ray_equations(normal: Array, target: Array) -> Array:
    """Solve summed terms of `build_ray_equations`, for one point or a stack of points."""
    return np.asarray(np.linalg.solve(normal, target[..., None])[..., 0])


def compute_ray_distances_m(points: Array, origins: Array, rays: Array) -> Array:
    """Return the distances of `points` from unit `rays`; infinite behind the origin."""
    offsets = points - origins
    along_m = (offsets * rays).sum(axis=-1)
    return np.where(along_m > 0, np.linalg.norm(offsets - along_m[..., None] * rays, axis=-1), np.inf)


def compute_max_horizontal_sigma_m(covariance: Array) -> float:
    """Return the standard deviation along the major horizontal axis of a position `covariance`."""
    return float(np.sqrt(max(np.linalg.eigvalsh(covariance[:2, :2])[-1], 0)))


def estimate_unit_sigma(sum_of_squares: float, redundancy: int) -> float:
    """Return the a posteriori standard deviation of unit weight, shrunk towards 1 at low `redundancy`.

    It is at least 0.6, since an error common to all observations does not appear in the residuals.
    """
    return max(float(np.sqrt((sum_of_squares + 10) / (max(redundancy, 0) + 10))), 0.6)
