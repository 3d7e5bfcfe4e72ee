"""The steps around the bundle adjustment: gross yaw correction, tie points and splitting into blocks."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

import cv2
import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from rail_gis.array_types import Array
from rail_gis.drone.pair_matching import PhotoPair
from rail_gis.geo.photogrammetry.bundle_adjustment import AdjustmentResult, TiePoints, adjust_bundle
from rail_gis.geo.photogrammetry.camera import Camera, rotate_about_vertical
from rail_gis.vision.features import FEATURE_PX

_GROSS_YAW_DEG = 12
_CORRECTED_YAW_SIGMA_RAD = np.radians(15)
_FEATURE_SIGMA_PX = 0.2  # in the reduced image
_MAX_BLOCK_PHOTOS = 250


def correct_gross_yaw(
    cameras: Sequence[Camera], pairs: Sequence[PhotoPair]
) -> tuple[list[Camera], dict[int, float]]:
    """Rotate the cameras whose yaw error is too large for the adjustment to converge.

    Projected onto the ground, two photos give the direction of their baseline. Its difference from the
    direction between the recorded positions is the yaw error.

    Returns:
        The cameras, and by photo index the clockwise correction in degrees.
    """
    errors_deg = defaultdict(list)
    for pair in pairs:
        first, second = (cameras[photo] for photo in pair.photos)
        baseline = complex(*(second.position - first.position)[:2])
        rays = np.stack([first.pixel_to_ray(pair.pixels[:, 0]), second.pixel_to_ray(pair.pixels[:, 1])])
        rays = rays[:, (rays[..., 2] < -0.2).all(axis=0)]
        if abs(baseline) < max(2, 8 * first.position_sigma_m) or rays.shape[1] < 12:
            continue
        ground_xy = np.ascontiguousarray(rays[..., :2] / -rays[..., 2:])
        matrix, inliers = cv2.estimateAffinePartial2D(ground_xy[1], ground_xy[0], ransacReprojThreshold=0.03)
        if matrix is not None and inliers.sum() >= 10:
            error = np.angle(complex(*matrix[:, 2]) / baseline)
            errors_deg[pair.photos[0]].append(np.degrees(error))
            errors_deg[pair.photos[1]].append(np.degrees(error - np.angle(complex(*matrix[:, 0]))))
    median_errors_deg = {
        photo: _compute_circular_median_deg(np.array(errors)) for photo, errors in errors_deg.items()
    }
    corrections_deg = {
        photo: error for photo, error in median_errors_deg.items() if abs(error) > _GROSS_YAW_DEG
    }
    corrected = list(cameras)
    for photo, correction_deg in corrections_deg.items():
        rotation = rotate_about_vertical(cameras[photo].rotation, correction_deg)
        corrected[photo] = replace(cameras[photo], rotation=rotation, yaw_sigma_rad=_CORRECTED_YAW_SIGMA_RAD)
    return corrected, corrections_deg


def _compute_circular_median_deg(angles_deg: Array) -> float:
    differences_deg = np.abs((angles_deg[:, None] - angles_deg + 180) % 360 - 180)
    return float((angles_deg[differences_deg.sum(axis=1).argmin()] + 180) % 360 - 180)


def build_tie_points(cameras: Sequence[Camera], pairs: Sequence[PhotoPair]) -> TiePoints:
    """Chain pairwise matches into tie points. A point with two features in one photo is dropped."""
    if not pairs:
        return TiePoints(np.zeros(0, int), np.zeros(0, int), np.zeros((0, 2)), np.zeros(0), np.zeros(0))
    features = np.concatenate([np.array(pair.photos, np.int64) << 20 | pair.features for pair in pairs])
    unique, first, ends = np.unique(features, return_index=True, return_inverse=True)
    links = sparse.coo_matrix((np.ones(len(features)), ends.reshape(-1, 2).T), (len(unique),) * 2)
    point, photo = connected_components(links, directed=False)[1].astype(np.int64), unique >> 20
    pixels = np.concatenate([pair.pixels for pair in pairs]).reshape(-1, 2)[first]
    sigmas_px = (
        np.array([max(1, max(camera.lens.size_px) / FEATURE_PX) for camera in cameras]) * _FEATURE_SIGMA_PX
    )
    observations, counts = np.unique(point * len(cameras) + photo, return_counts=True)
    ambiguous_points = observations[counts > 1] // len(cameras)
    return TiePoints(photo, point, pixels, sigmas_px[photo], np.zeros(len(photo)))[
        ~np.isin(point, ambiguous_points)
    ]


def adjust_in_blocks(cameras: Sequence[Camera], tie_points: TiePoints) -> AdjustmentResult:
    """Adjust `_MAX_BLOCK_PHOTOS` photos at a time, plus the photos tied to them, which bounds memory."""
    adjusted, sigmas_m, points = list(cameras), np.zeros(len(cameras)), []
    is_contradicted = np.zeros(len(cameras), bool)
    for core in _split_into_blocks(
        np.arange(len(cameras)), np.array([camera.position[:2] for camera in cameras])
    ):
        block = tie_points[np.isin(tie_points.point, tie_points.point[np.isin(tie_points.photo, core)])]
        photos = np.union1d(core, block.photo)
        result = adjust_bundle(
            [cameras[photo] for photo in photos], replace(block, photo=np.searchsorted(photos, block.photo))
        )
        points.append(result.points)
        for photo, row in zip(core, np.searchsorted(photos, core), strict=True):
            adjusted[photo], sigmas_m[photo] = result.cameras[row], result.shift_sigma_m[row]
            is_contradicted[photo] = result.is_contradicted[row]
    return AdjustmentResult(adjusted, np.concatenate(points), sigmas_m, is_contradicted)


def _split_into_blocks(photos: Array, xy: Array) -> Iterator[Array]:
    if len(photos) <= _MAX_BLOCK_PHOTOS:
        yield photos
        return
    coordinates = xy[photos, np.ptp(xy[photos], axis=0).argmax()]
    for half in np.array_split(photos[np.argsort(coordinates)], 2):
        yield from _split_into_blocks(half, xy)
