"""The distance of a box from the track, and the score threshold at that distance."""

from collections.abc import Sequence

import cv2
import numpy as np

from rail_gis.array_types import Array
from rail_gis.geo.linear_referencing.route import Route
from rail_gis.geo.photogrammetry.camera import Camera
from rail_gis.geo.photogrammetry.terrain import GroundSurface

UNIT_M = 60
"""The paper's unit is the photo diagonal. This is a typical one on the ground, so limits suit any height."""
_MASK_PX = 512
_MIN_TRACK_FRACTION = 0.004  # of the photo's area; smaller connected components are noise
_ROUTE_HALF_WIDTH_M = 6.0  # a centreline lies between its tracks, and is often metres off
_AREA_WEIGHT = 0.175


def compute_track_distances(
    mask: Array, xyxy: Array, size_px: tuple[int, int], metres_per_px: float
) -> Array:
    """Return the distance of each box's bottom centre from the track, in `UNIT_M`; NaN without a track.

    Args:
        mask: A boolean track mask of the full photo, at any resolution.
        xyxy: (N, 4) boxes in the photo's pixels.
        size_px: The photo's width and height.
        metres_per_px: The ground sample distance at the photo's centre.
    """
    shape = np.round(np.array(size_px) * _MASK_PX / max(size_px)).astype(int)
    track = cv2.resize(mask.view(np.uint8), np.maximum(shape, 1), interpolation=cv2.INTER_NEAREST)
    _, patch, stats, _ = cv2.connectedComponentsWithStats(track)
    track = track * (stats[:, cv2.CC_STAT_AREA] > _MIN_TRACK_FRACTION * track.size)[patch]
    if not track.any():
        return np.full(len(xyxy), np.nan)
    distances = cv2.distanceTransform(1 - track, cv2.DIST_L2, 3) * (
        metres_per_px * max(size_px) / _MASK_PX / UNIT_M
    )
    feet = np.column_stack([(xyxy[:, 0] + xyxy[:, 2]) / 2, xyxy[:, 3]]) / size_px
    columns, rows = np.clip((feet * shape).astype(int), 0, shape - 1).T
    return np.asarray(distances[rows, columns])


def render_route_mask(routes: Sequence[Route], camera: Camera, ground: GroundSurface) -> Array:
    """Return a boolean mask, at most `_MASK_PX` wide, of the routes projected into the photo."""
    scale = _MASK_PX / max(camera.lens.size_px)
    mask = np.zeros(np.round(np.array(camera.lens.size_px[::-1]) * scale).astype(int), np.uint8)
    aim_xy = ground.intersect_rays(camera.position, camera.rotation[None, :, 2])[:, :2]
    for route in routes:
        (measure_m,), (offset_m,) = route.project_points(aim_xy)
        measures_m = measure_m + np.arange(-200, 200, 3)
        if abs(offset_m) > 300 or not len(
            measures_m := measures_m[np.isfinite(route.measure_to_km(measures_m))]
        ):
            continue
        xy = route.measure_to_point(measures_m)
        points = np.column_stack([xy, ground.sample_heights(xy)[0]])
        points = points[camera.is_in_frame(points, -0.2 * max(camera.lens.size_px))]
        radii_px = _ROUTE_HALF_WIDTH_M / camera.compute_metres_per_px(points) * scale
        for centre, radius_px in zip(camera.world_to_pixel(points) * scale, radii_px, strict=True):
            cv2.circle(mask, centre.astype(int), int(min(radius_px, _MASK_PX)), 1, -1)
    return mask.view(bool)


def compute_score_threshold(distance: Array, min_score: float, limits: Sequence[float]) -> Array:
    """Evaluate the paper's equation 2: `min_score` up to the first limit, rising to 1 at the second."""
    return np.asarray(np.interp(np.nan_to_num(distance), limits, [min_score, 1]))


def fit_limits(distance: Array, score: Array, missed_count: int, min_score: float) -> tuple[float, float]:
    """Return the two limits of equation 2, in `UNIT_M`, by the grid search of the paper's equations 3 and 4.

    Args:
        distance: The true positives' distances from the track, in `UNIT_M`.
        score: Their scores.
        missed_count: The number of false negatives.
        min_score: The model's score threshold.
    """
    grid = np.round(np.arange(0, 1.001, 0.01), 2)

    def compute_objective(limits: tuple[float, float]) -> float:
        excluded_area = 1 - sum(limits) / 2
        recall = np.sum(score >= compute_score_threshold(distance, min_score, limits)) / (
            len(score) + missed_count
        )
        return float(1 / (_AREA_WEIGHT / excluded_area + (1 - _AREA_WEIGHT) / max(recall, 1e-9)))

    return max(
        ((float(near), float(far)) for near in grid for far in grid if near < far), key=compute_objective
    )
