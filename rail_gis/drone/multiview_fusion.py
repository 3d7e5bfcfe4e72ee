"""Fusing the boxes of many photos into one 3D object per physical object."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np
from scipy.spatial import KDTree

from rail_gis.array_types import Array
from rail_gis.drone.association import GATE_SIGMA, associate_detections
from rail_gis.drone.class_priors import CLASS_PRIORS, ClassPrior
from rail_gis.drone.detection_rays import DetectionRays
from rail_gis.drone.localization import ObjectLocation, localize_object
from rail_gis.geo.photogrammetry.bundle_adjustment import TiePoints
from rail_gis.geo.photogrammetry.camera import Camera
from rail_gis.geo.photogrammetry.terrain import GroundSurface
from rail_gis.geo.photogrammetry.triangulation import compute_ray_distances_m, estimate_unit_sigma
from rail_gis.vision.aerial_classes import LABELS, STRUCTURE_CLASSES

_WEAK_SEARCH_RADIUS_M = 15  # the position error of an object with fewer than three views


@dataclass(frozen=True)
class FusedObject:
    """One physical object, with the boxes that show it.

    Attributes:
        label: Its class name.
        rays: The rows of `DetectionRays` that located it.
        location: Its position.
        support: The sum of those rows' scores.
        extra_rays: Further rows that show it, but are truncated or fit poorly.
        keypoint_rays: For a pole, the number of photos that show its foot or its top.
    """

    label: str
    rays: Array
    location: ObjectLocation
    support: float
    extra_rays: list[int]
    keypoint_rays: int = 0


def stack_points(objects: Sequence[FusedObject]) -> Array:
    """Return the (N, 3) reference points of `objects`."""
    return np.reshape([fused_object.location.point for fused_object in objects], (-1, 3))


def fuse_detections(
    rays: DetectionRays,
    cameras: Sequence[Camera],
    ground: GroundSurface,
    weak_score_limit: float = 0,
) -> list[FusedObject]:
    """Associate and locate the `rays` of each class, and merge duplicates.

    Args:
        rays: The boxes of all photos.
        cameras: One per photo.
        ground: The ground surface.
        weak_score_limit: A second-stage box with a lower score only supports what a stronger box shows.
    """
    fused_objects = []
    for label, prior in CLASS_PRIORS.items():
        class_id = LABELS.index(label)
        min_seed_score = 0 if label in STRUCTURE_CLASSES else weak_score_limit
        rows = np.flatnonzero((rays.class_id == class_id) & ~rays.is_cut)
        groups = [rows[members] for members in associate_detections(rays[rows], prior, min_seed_score)]
        is_cut_seed = (rays.class_id == class_id) & rays.is_cut & (rays.score >= min_seed_score)
        groups += list(np.flatnonzero(is_cut_seed)[:, None])
        groups.sort(
            key=lambda object_rays: (
                -len(object_rays),
                rays.is_cut[object_rays[0]],
                -rays.score[object_rays].sum(),
            )
        )
        candidates = [
            FusedObject(
                label,
                object_rays,
                localize_object(rays[object_rays], prior, cameras, ground),
                rays.score[object_rays].sum(),
                [],
            )
            for object_rays in groups
        ]
        fused_objects += _rescale_sigmas(_merge_duplicates(candidates, rays, prior, cameras), rays, prior)
    return fused_objects


def _rescale_sigmas(
    fused_objects: list[FusedObject], rays: DetectionRays, prior: ClassPrior
) -> list[FusedObject]:
    """Scale the standard deviations of one class by its ray residuals on this flight."""
    is_redundant = [not prior.is_on_ground and len(fused_object.rays) > 2 for fused_object in fused_objects]
    sum_of_squares, redundancy = 0.0, 0
    for fused_object in compress(fused_objects, is_redundant):
        object_rays = rays[fused_object.rays]
        distances_m = compute_ray_distances_m(
            fused_object.location.centre, object_rays.origin, object_rays.ray
        )
        sum_of_squares += np.sum(
            (distances_m / np.hypot(object_rays.pose_sigma_m, prior.centre_scatter_m)) ** 2
        )
        redundancy += 2 * len(object_rays) - 3
    factors = np.where(is_redundant, estimate_unit_sigma(sum_of_squares, redundancy), 1).tolist()
    return [
        replace(
            fused_object,
            location=replace(fused_object.location, sigma_m=fused_object.location.sigma_m * factor),
        )
        for fused_object, factor in zip(fused_objects, factors, strict=True)
    ]


def _merge_duplicates(
    fused_objects: list[FusedObject], rays: DetectionRays, prior: ClassPrior, cameras: Sequence[Camera]
) -> list[FusedObject]:
    """Merge each object into an earlier, better supported one that its boxes also show."""
    if not fused_objects:
        return []
    centres = np.array([fused_object.location.centre for fused_object in fused_objects])
    tree, keep_mask = KDTree(centres[:, :2]), np.ones(len(fused_objects), bool)
    for index, fused_object in enumerate(fused_objects):
        search_radius_m = (
            GATE_SIGMA * (fused_object.location.sigma_m + prior.centre_scatter_m)
            + (len(fused_object.rays) < 3) * _WEAK_SEARCH_RADIUS_M
        )
        for other in sorted(tree.query_ball_point(centres[index, :2], search_radius_m)):
            if (
                other < index
                and keep_mask[other]
                and _is_duplicate(fused_object, fused_objects[other], rays, prior, cameras)
            ):
                extra_rays = fused_objects[other].extra_rays + fused_object.rays.tolist()
                fused_objects[other] = replace(fused_objects[other], extra_rays=extra_rays)
                keep_mask[index] = False
                break
    return [fused_object for fused_object, keep in zip(fused_objects, keep_mask, strict=True) if keep]


def _is_duplicate(
    fused_object: FusedObject,
    better: FusedObject,
    rays: DetectionRays,
    prior: ClassPrior,
    cameras: Sequence[Camera],
) -> bool:
    """Return whether the boxes of `fused_object` show `better`."""
    object_rays = rays[fused_object.rays]
    if np.isin(object_rays.photo, rays.photo[better.rays]).all() and len(object_rays) > 1:
        return False  # the same photos show both, side by side
    distances_m = compute_ray_distances_m(better.location.centre, object_rays.origin, object_rays.ray)
    sigma_m = np.hypot(object_rays.pose_sigma_m, prior.centre_scatter_m)
    if len(object_rays) > 1 or np.isin(object_rays.photo, rays.photo[better.rays]).any():
        return bool(np.median(distances_m / sigma_m) < (1.6 * GATE_SIGMA if len(object_rays) > 1 else 1))
    if object_rays.is_cut[0]:
        # A truncated box may show only the object's end.
        return bool(
            distances_m[0] < GATE_SIGMA * sigma_m[0] + 0.75 * compute_object_size_m(better, rays, cameras)
        )
    return bool(distances_m[0] < 2 * GATE_SIGMA * sigma_m[0])


def compute_object_size_m(fused_object: FusedObject, rays: DetectionRays, cameras: Sequence[Camera]) -> float:
    """Return the median of the longer side of the object's boxes, in metres."""
    object_rays = rays[fused_object.rays]
    scales = [
        cameras[photo].compute_metres_per_px(fused_object.location.centre) for photo in object_rays.photo
    ]
    return float(np.median((object_rays.xyxy[:, 2:] - object_rays.xyxy[:, :2]).max(axis=1) * scales))


def build_object_tie_points(
    points: Sequence[Sequence[tuple[FusedObject, float]]], rays: DetectionRays, cameras: Sequence[Camera]
) -> TiePoints:
    """Convert objects to tie points.

    Args:
        points: Per tie point, vertically aligned objects from the lowest up, each with its standard
            deviation in metres from that vertical.
        rays: The rays that the objects index.
        cameras: One per photo.
    """
    rows = [
        (
            photo,
            point,
            *pixel,
            sigma_m / cameras[photo].compute_metres_per_px(fused_object.location.centre),
            fused_object.location.centre[2] - stack[0][0].location.centre[2],
        )
        for point, stack in enumerate(points)
        for fused_object, sigma_m in stack
        for photo, pixel in zip(rays.photo[fused_object.rays], fused_object.location.centre_px, strict=True)
    ]
    table = np.array(rows).reshape(-1, 6)
    table = table[np.isfinite(table).all(axis=1)]
    return TiePoints(
        table[:, 0].astype(int), table[:, 1].astype(int), table[:, 2:4], table[:, 4], table[:, 5]
    )
