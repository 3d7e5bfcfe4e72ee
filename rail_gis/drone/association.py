"""Association: grouping the boxes of one class, from different photos, that show the same object."""

import heapq

import numpy as np
from scipy.spatial import KDTree

from rail_gis.array_types import Array
from rail_gis.drone.class_priors import ClassPrior
from rail_gis.drone.detection_rays import DetectionRays
from rail_gis.geo.photogrammetry.terrain import MIN_RAY_SLOPE
from rail_gis.geo.photogrammetry.triangulation import (
    build_ray_equations,
    compute_ray_distances_m,
    solve_ray_equations,
)

GATE_SIGMA = 3.0
"""A ray that misses a point by more standard deviations than this belongs to another object."""
_MAX_SEARCH_RADIUS_M = 40
_MAX_NEIGHBOURS = 160


def build_normal_equations(rays: DetectionRays, prior: ClassPrior) -> tuple[Array, Array, Array]:
    """Return each ray's lateral standard deviation in metres, (N, 3, 3) normal matrix and (N, 3) right side.

    The equations include a weak prior on the class's nominal height, which locates a single-view object.
    """
    sigma_m = np.hypot(rays.pose_sigma_m, prior.centre_scatter_m)
    normal, target = build_ray_equations(rays.origin, rays.ray, sigma_m)
    prior_weight = 0.5 / rays.prior_sigma_m**2
    normal[:, 2, 2] += prior_weight
    target[:, 2] += prior_weight * rays.prior_point[:, 2]
    return sigma_m, normal + 1e-12 * np.eye(3), target + 1e-12 * rays.prior_point


def associate_detections(rays: DetectionRays, prior: ClassPrior, min_seed_score: float = 0) -> list[Array]:
    """Return each object's row indices, best supported first, with at most one box per photo.

    A box that scores under `min_seed_score` can join a group, but starts none.
    """
    if not len(rays):
        return []
    search = _GroupSearch(rays, prior)
    queue = [search.find_best_group(seed) for seed in np.flatnonzero(rays.score >= min_seed_score).tolist()]
    heapq.heapify(queue)
    groups = []
    while queue:
        _, seed, rows = heapq.heappop(queue)
        if search.is_unassigned[rows].all():
            search.is_unassigned[rows] = False
            groups.append(rows)
        elif search.is_unassigned[seed]:
            heapq.heappush(queue, search.find_best_group(seed))
    return groups


class _GroupSearch:
    """The state of a greedy search for groups of rays that intersect."""

    def __init__(self, rays: DetectionRays, prior: ClassPrior) -> None:
        self.rays = rays
        self.sigma_m, self.normal, self.target = build_normal_equations(rays, prior)
        self.is_unassigned = np.ones(len(rays), bool)
        inverse_slope = np.linalg.norm(rays.ray[:, :2], axis=1) / np.maximum(-rays.ray[:, 2], MIN_RAY_SLOPE)
        self.search_radius_m = np.minimum(
            GATE_SIGMA * (1.5 * inverse_slope * rays.prior_sigma_m + 2 * self.sigma_m), _MAX_SEARCH_RADIUS_M
        )
        self.tree = KDTree(rays.prior_point[:, :2])

    def find_best_group(self, seed: int) -> tuple[float, int, Array]:
        """Intersect the ray `seed` with each neighbour, and choose the point that the most photos support.

        Returns:
            A heap entry: the negated support, `seed` and the group's row indices.
        """
        rays = self.rays
        distances_m, neighbours = self.tree.query(
            rays.prior_point[seed, :2], _MAX_NEIGHBOURS, distance_upper_bound=self.search_radius_m[seed]
        )
        neighbours = np.sort(
            neighbours[np.isfinite(distances_m)]
        )  # sorted rows are in the order of the photos
        neighbours = neighbours[self.is_unassigned[neighbours] & (rays.photo[neighbours] != rays.photo[seed])]
        points = solve_ray_equations(
            self.normal[neighbours] + self.normal[seed], self.target[neighbours] + self.target[seed]
        )
        plausible = np.abs(points[:, 2] - rays.prior_point[seed, 2]) < GATE_SIGMA * rays.prior_sigma_m[seed]
        points = points[plausible & (self._compute_support(points, np.array([seed]))[:, 0] > 0)]
        if not len(points):
            return -float(rays.score[seed]) / 100, seed, np.array([seed])
        starts = np.flatnonzero(np.diff(rays.photo[neighbours], prepend=-1))
        point = points[
            np.maximum.reduceat(self._compute_support(points, neighbours), starts, axis=1)
            .sum(axis=1)
            .argmax()
        ]
        for _ in range(2):
            support = self._compute_support(point[None], neighbours)[0]
            order = np.argsort(-support)
            best = order[np.unique(rays.photo[neighbours[order]], return_index=True)[1]]
            rows = np.append(seed, neighbours[best[support[best] > 0]])
            point = solve_ray_equations(self.normal[rows].sum(axis=0), self.target[rows].sum(axis=0))
        return -float(self._compute_support(point[None], rows).sum()) if len(rows) > 1 else 0.0, seed, rows

    def _compute_support(self, points: Array, rows: Array) -> Array:
        """Return (points, rows) weights: a box's score where its ray hits the point, 0 at the gate."""
        residuals = (
            compute_ray_distances_m(points[:, None], self.rays.origin[rows], self.rays.ray[rows])
            / self.sigma_m[rows]
        )
        return np.asarray(np.maximum(1 - (residuals / GATE_SIGMA) ** 2, 0) * self.rays.score[rows])
