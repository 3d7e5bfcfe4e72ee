"""Checking a flight's tags against its images, and solving from the images what the tags get wrong."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from rail_gis.array_types import Array
from rail_gis.drone.ground_estimation import refine_ground, solve_focal_from_take_off
from rail_gis.drone.initial_cameras import estimate_initial_cameras
from rail_gis.drone.pair_matching import PhotoPair
from rail_gis.drone.pose_adjustment import adjust_in_blocks, build_tie_points, correct_gross_yaw
from rail_gis.geo.photogrammetry.bundle_adjustment import AdjustmentResult, TiePoints
from rail_gis.geo.photogrammetry.camera import Camera
from rail_gis.geo.photogrammetry.exif_intrinsics import ASSUMED_FOCAL_RELATIVE_SIGMA
from rail_gis.geo.photogrammetry.exif_pose import UNKNOWN_TILT_SIGMA_DEG
from rail_gis.geo.photogrammetry.terrain import GroundSurface

# A contradiction is blamed on the lens first, then on the attitude too.
TAGS_TRUSTED, LENS_RELEASED, ATTITUDE_RELEASED = range(3)
_CENTRE_SIGMAS = {LENS_RELEASED: 0.01, ATTITUDE_RELEASED: 0.1}  # in focal lengths
_RELEASED_YAW_SIGMA_DEG = 15


@dataclass(frozen=True)
class Calibration:
    """The input of a flight's bundle adjustment, whose priors are widened where the images contradict them.

    Attributes:
        recorded: Per photo, the camera that its tags give.
        ground: The ground as estimated from the tags.
        take_off_m: The take-off point's height in the cameras' datum, if known.
        pairs: The feature matches between photos.
        tie_points: `pairs`, chained into points.
        release_levels: Per photo, `TAGS_TRUSTED`, `LENS_RELEASED` or `ATTITUDE_RELEASED`.
        priors: Per photo, the camera that the adjustment starts from.
        yaw_corrections_deg: By photo index, the correction of a grossly wrong yaw in `priors`.
        is_take_off_checked: Whether the focal length of `priors` was checked against `take_off_m`.
    """

    recorded: Sequence[Camera]
    ground: GroundSurface
    take_off_m: float | None
    pairs: Sequence[PhotoPair]
    tie_points: TiePoints
    release_levels: Array
    priors: Sequence[Camera]
    yaw_corrections_deg: dict[int, float]
    is_take_off_checked: bool = False

    @classmethod
    def from_tags(
        cls, recorded: Sequence[Camera], ground: GroundSurface, take_off_m: float | None
    ) -> Calibration:
        """Return a calibration that trusts all tags and has no matches."""
        levels = np.full(len(recorded), TAGS_TRUSTED)
        return cls(recorded, ground, take_off_m, [], build_tie_points(recorded, []), levels, recorded, {})

    @property
    def has_uncertain_prior(self) -> Array:
        """Per photo, whether its tilt or its lens must be solved from the images."""
        return np.array([camera.is_uncertain for camera in self.priors])

    def add_matches(self, pairs: Sequence[PhotoPair]) -> Calibration:
        """Return a copy with the matches `pairs`, and priors that are initialized from them."""
        matched = replace(self, pairs=pairs, tie_points=build_tie_points(self.recorded, pairs))
        return matched.release_tags(self.release_levels)

    def reject_tags(self, is_contradicted: Array) -> Calibration:
        """Return a copy that trusts neither lens nor attitude of the photos in the mask `is_contradicted`."""
        return self.release_tags(np.where(is_contradicted, ATTITUDE_RELEASED, self.release_levels))

    def release_tags(self, levels: Array) -> Calibration:
        """Return a copy with the per-photo release `levels`, and the priors that follow from them."""
        released = list(map(_release_camera, self.recorded, levels, strict=True))
        initial = estimate_initial_cameras(released, self.pairs, self.take_off_m)
        priors, corrections_deg = correct_gross_yaw(initial, self.pairs)
        return replace(
            self,
            release_levels=levels,
            priors=priors,
            yaw_corrections_deg=corrections_deg,
            is_take_off_checked=False,
        )


def adjust_cameras(
    calibration: Calibration, object_tie_points: TiePoints | None = None
) -> tuple[Calibration, AdjustmentResult]:
    """Adjust on the matches and `object_tie_points`, releasing contradicted tags until the result fits.

    Returns:
        The calibration that the last adjustment started from, and that adjustment's result.
    """
    matches, take_off_m = calibration.tie_points, calibration.take_off_m
    tie_points = matches if object_tie_points is None else matches + object_tie_points
    while True:
        adjusted = adjust_in_blocks(calibration.priors, tie_points)
        is_released = adjusted.is_contradicted & (calibration.release_levels < ATTITUDE_RELEASED)
        if is_released.any():
            calibration = calibration.release_tags(calibration.release_levels + is_released)
            continue
        if calibration.is_take_off_checked or take_off_m is None or not len(matches.point):
            return calibration, adjusted
        ground = refine_ground(calibration.ground, adjusted.points)
        priors = solve_focal_from_take_off(take_off_m, calibration.priors, adjusted.cameras, ground)
        calibration = replace(calibration, priors=priors or calibration.priors, is_take_off_checked=True)
        if priors is None:
            return calibration, adjusted


def _release_camera(camera: Camera, level: int) -> Camera:
    if level == TAGS_TRUSTED:
        return camera
    centre_sigma = max(camera.lens.centre_sigma, _CENTRE_SIGMAS[level])
    camera = replace(
        camera,
        lens=replace(
            camera.lens, focal_relative_sigma=ASSUMED_FOCAL_RELATIVE_SIGMA, centre_sigma=centre_sigma
        ),
    )
    if level == LENS_RELEASED:
        return camera
    return replace(
        camera,
        tilt_sigma_rad=np.radians(UNKNOWN_TILT_SIGMA_DEG),
        yaw_sigma_rad=max(camera.yaw_sigma_rad, np.radians(_RELEASED_YAW_SIGMA_DEG)),
    )
