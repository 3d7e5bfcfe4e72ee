"""Estimating the ground under a flight, in the vertical datum of the photos."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Protocol

import numpy as np

from rail_gis.array_types import Array
from rail_gis.geo.photogrammetry.camera import Camera
from rail_gis.geo.photogrammetry.terrain import GroundSurface, TerrainModel

ASSUMED_HEIGHT_M = 50
_TAKE_OFF_SIGMA_M = 4.0  # the take-off point is seldom level with the track
_DATUM_TOLERANCE_M = 2.5
_TAKE_OFF_TOLERANCE_M = 12
_MIN_POINTS = 50
_MIN_NADIR_SINE = np.sin(np.radians(80))
_UNCALIBRATED_FOCAL_SIGMA, _MAX_TAGGED_FOCAL_ERROR = 0.03, 0.07  # as fractions of the focal length
_MAX_UNEXPLAINED_HEIGHT = 0.2  # of the flying height, between the ground and the take-off point


class _PhotoMetadata(Protocol):
    """The part of `sources.base.Photo` that this module reads. The sources import this module."""

    @property
    def take_off_m(self) -> float | None: ...


def get_take_off_m(photos: Sequence[_PhotoMetadata]) -> float | None:
    """Return the median height of the photos' take-off points, or None if no tag gives one."""
    heights_m = [photo.take_off_m for photo in photos if photo.take_off_m is not None]
    return float(np.median(heights_m)) if heights_m else None


def estimate_ground_from_metadata(
    photos: Sequence[_PhotoMetadata], cameras: Sequence[Camera], model: TerrainModel | None
) -> GroundSurface:
    """Estimate the ground without decoding any photo.

    Args:
        photos: The photos, whose take-off heights give the ground level.
        cameras: Their recorded cameras. Without a take-off height, they are `ASSUMED_HEIGHT_M` above ground.
        model: A terrain model. It is shifted if it disagrees with that level.
    """
    take_off_m = get_take_off_m(photos)
    positions = np.array([camera.position for camera in cameras])
    ground = GroundSurface(float(np.median(positions[:, 2])) - ASSUMED_HEIGHT_M, ASSUMED_HEIGHT_M / 2.5)
    if take_off_m is not None:
        ground = GroundSurface(take_off_m, _TAKE_OFF_SIGMA_M)
    if model is None:
        return ground
    terrain_m = model.sample_heights(positions[:, :2])
    terrain_m = (
        terrain_m[np.isfinite(terrain_m)] if np.isfinite(terrain_m).any() else np.nanmedian(model.heights_m)
    )
    shift_m = ground.level_m - float(np.median(terrain_m))
    if take_off_m is not None:
        has_same_datum = np.abs(terrain_m - ground.level_m).min() < _TAKE_OFF_TOLERANCE_M
    else:
        has_same_datum = np.median(positions[:, 2]) - np.median(terrain_m) > 10
    if has_same_datum:
        return replace(ground, level_m=float(np.median(terrain_m)), model=model)
    return replace(ground, model=model, model_shift_m=shift_m, model_sigma_m=ground.level_sigma_m)


def refine_ground(ground: GroundSurface, points: Array) -> GroundSurface:
    """Return `ground` refined by (N, 3) tie `points`, which also reveal a terrain model's datum offset."""
    if len(points) < _MIN_POINTS:
        return ground
    ground = replace(ground, level_m=float(np.percentile(points[:, 2], 35)), points=points)
    if ground.model is None:
        return ground
    offsets_m = points[:, 2] - ground.model.sample_heights(points[:, :2])
    if np.isfinite(offsets_m).sum() < _MIN_POINTS:
        return ground
    shift_m = float(np.nanpercentile(offsets_m, 40))
    return replace(ground, model_shift_m=shift_m * (abs(shift_m) > _DATUM_TOLERANCE_M), model_sigma_m=1.0)


def solve_focal_from_take_off(
    take_off_m: float, recorded: Sequence[Camera], adjusted: Sequence[Camera], ground: GroundSurface
) -> list[Camera] | None:
    """Return the recorded cameras with the focal length that puts the ground at the take-off height.

    Looking straight down, a longer lens and a lower ground give the same photos. Where the ground lies
    too far from that height for the lens to be the cause, the focal length stays, and its uncertainty covers
    both explanations. None where the photos or a calibration determine it.
    """
    lens = recorded[0].lens
    is_nadir = np.median([camera.rotation[2, 2] for camera in adjusted]) < -_MIN_NADIR_SINE
    has_one_lens = all(camera.lens == lens for camera in recorded)
    if not (
        is_nadir
        and has_one_lens
        and ground.points is not None
        and lens.focal_relative_sigma >= _UNCALIBRATED_FOCAL_SIGMA
    ):
        return None
    camera_height_m = np.median([camera.position[2] for camera in adjusted])
    if camera_height_m <= max(take_off_m, ground.level_m):
        return None
    focal_px = np.multiply(
        adjusted[0].lens.focal_px, (camera_height_m - take_off_m) / (camera_height_m - ground.level_m)
    )
    change = abs(float(np.log(focal_px[0] / lens.focal_px[0])))
    if lens.is_uncertain:
        solved_lens = replace(
            lens,
            focal_px=tuple(focal_px),
            focal_relative_sigma=_TAKE_OFF_SIGMA_M / (camera_height_m - take_off_m),
        )
    elif change < _MAX_TAGGED_FOCAL_ERROR:
        solved_lens = replace(
            lens, focal_px=tuple(focal_px), focal_relative_sigma=_UNCALIBRATED_FOCAL_SIGMA / 3
        )
    elif change > _MAX_UNEXPLAINED_HEIGHT and ground.model is None:
        solved_lens = replace(lens, focal_relative_sigma=change)
    else:
        return None
    return [replace(camera, lens=solved_lens) for camera in recorded]


def compute_heights_above_ground(ground: GroundSurface, cameras: Sequence[Camera]) -> list[float]:
    """Return each camera's height above the point where its optical axis meets `ground`; at least 3 m."""
    return [
        max(float(camera.position[2] - aim[2]), 3)
        for camera, aim in zip(cameras, compute_aim_points(ground, cameras), strict=True)
    ]


def compute_aim_points(ground: GroundSurface, cameras: Sequence[Camera]) -> Array:
    """Return the (N, 3) points where the cameras' optical axes meet `ground`."""
    points = np.concatenate(
        [ground.intersect_rays(camera.position, camera.rotation[None, :, 2]) for camera in cameras]
    )
    return np.column_stack([points[:, :2], ground.sample_heights(points[:, :2])[0]])
