"""A flight's boxes as rays in the inventory's CRS."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rail_gis.array_types import Array
from rail_gis.drone.class_priors import CLASS_PRIORS
from rail_gis.geo.photogrammetry.camera import Camera
from rail_gis.geo.photogrammetry.terrain import GroundSurface
from rail_gis.vision.aerial_classes import LABELS
from rail_gis.vision.detections import Detections

_EDGE_MARGIN = 0.004  # as a fraction of the photo's longer side; a box within it may be truncated
_ADJUSTED_SIGMA_RAD = 0.0007  # the relative ray error between photos that share tie points
_MAX_RELATIVE_SIGMA_RAD = 0.04  # the rest of a larger uncertainty is common to all photos of a camera


@dataclass(frozen=True)
class DetectionRays:
    """Column arrays with one row per box.

    Attributes:
        photo: The index of its photo.
        box: Its index among that photo's detections.
        xyxy: (N, 4) left, top, right and bottom in the photo's pixels.
        score: The detection score times the class probability.
        class_id: The index into `LABELS`.
        is_cut: Whether the photo's edge may truncate it.
        origin: (N, 3) camera position.
        ray: (N, 3) unit direction through the box's centre.
        prior_point: (N, 3) point where the ray passes its class's nominal height.
        prior_sigma_m: The standard deviation of that height.
        pose_sigma_m: The ray's lateral standard deviation at that range, relative to other photos.
    """

    photo: Array
    box: Array
    xyxy: Array
    score: Array
    class_id: Array
    is_cut: Array
    origin: Array
    ray: Array
    prior_point: Array
    prior_sigma_m: Array
    pose_sigma_m: Array

    def __getitem__(self, rows: Array) -> DetectionRays:
        return DetectionRays(*(column[rows] for column in vars(self).values()))

    def __len__(self) -> int:
        return len(self.photo)


def cast_rays(
    cameras: Sequence[Camera],
    detections: Sequence[Detections],
    keep_masks: Sequence[Array],
    has_tie_points: Array,
    ground: GroundSurface,
) -> DetectionRays:
    """Return the rays of the retained boxes. Each argument but `ground` has one entry per photo.

    Args:
        cameras: The photo's camera.
        detections: Its boxes.
        keep_masks: Which of those boxes to retain.
        has_tie_points: Whether its camera was adjusted on tie points.
        ground: The ground surface.
    """
    centre_heights_m, centre_sigmas_m = np.array(
        [(CLASS_PRIORS[label].centre_height_m, CLASS_PRIORS[label].centre_height_sigma_m) for label in LABELS]
    ).T
    columns_by_photo = []
    for photo, camera in enumerate(cameras):
        boxes = detections[photo][keep_masks[photo]]
        size, class_id = np.array(camera.lens.size_px), boxes.class_id
        rays = camera.pixel_to_ray(boxes.centre)
        prior_points = ground.intersect_rays(camera.position, rays, centre_heights_m[class_id])
        range_m = np.minimum(np.linalg.norm(prior_points - camera.position, axis=1), 300)
        sigmas_rad = np.minimum(camera.compute_ray_sigmas_rad(rays), _MAX_RELATIVE_SIGMA_RAD)
        unadjusted_sigmas_m = np.hypot(sigmas_rad * range_m, camera.position_sigma_m)
        columns_by_photo.append(
            (
                np.full(len(boxes), photo),
                np.flatnonzero(keep_masks[photo]),
                boxes.xyxy,
                boxes.score * boxes.class_probability.max(axis=1),
                class_id,
                np.hstack([boxes.xyxy[:, :2], size - boxes.xyxy[:, 2:]]).min(axis=1)
                < _EDGE_MARGIN * size.max(),
                np.tile(camera.position, (len(boxes), 1)),
                rays,
                prior_points,
                np.hypot(ground.sample_heights(prior_points[:, :2])[1], centre_sigmas_m[class_id]),
                _ADJUSTED_SIGMA_RAD * range_m if has_tie_points[photo] else unadjusted_sigmas_m,
            )
        )
    return DetectionRays(*map(np.concatenate, zip(*columns_by_photo, strict=True)))
