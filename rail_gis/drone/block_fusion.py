"""The fusion stage: from the boxes of an `ImageBlock` to one 3D object per physical object."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rail_gis.array_types import Array
from rail_gis.drone.detection.track_distance import compute_track_distances, render_route_mask
from rail_gis.drone.detection_rays import DetectionRays, cast_rays
from rail_gis.drone.image_block import ImageBlock
from rail_gis.drone.multiview_fusion import FusedObject, fuse_detections
from rail_gis.geo.linear_referencing.route import Route
from rail_gis.vision.aerial_classes import LABELS

_MIN_OFF_TRACK_SCORE = 0.65  # such a box goes to review, since the track near it may have been missed


@dataclass(frozen=True)
class FusionResult:
    """The objects of a flight, before validation.

    Attributes:
        block: The block whose cameras located them.
        objects: The fused objects, pole keypoints included.
        rays: The retained boxes, which `FusedObject.rays` indexes.
        is_track_known: Per ray, whether its box lies near a segmented track or a route.
    """

    block: ImageBlock
    objects: list[FusedObject]
    rays: DetectionRays
    is_track_known: Array


def fuse_objects(block: ImageBlock, routes: Sequence[Route], labels: Sequence[str] = LABELS) -> FusionResult:
    """Filter the boxes of `labels` by distance from the track or `routes`, then associate and locate them."""
    class_ids = [LABELS.index(label) for label in labels]
    keep_masks, is_track_known = [], []
    for result, viewpoint in zip(block.photo_results, block.viewpoints, strict=True):
        detections, distance, camera = result.detections, result.track_distance, viewpoint.camera
        if routes and block.detector and len(detections):
            mask = render_route_mask(routes, camera, block.ground)
            scale = viewpoint.compute_metres_per_px()
            distance = np.fmin(
                distance, compute_track_distances(mask, detections.xyxy, camera.lens.size_px, scale)
            )
        is_near = (
            block.detector.is_near_track(detections, distance, viewpoint) if block.detector else distance == 0
        )
        is_plausible = is_near | (detections.score >= _MIN_OFF_TRACK_SCORE)
        keep_masks.append(is_plausible & np.isin(detections.class_id, class_ids))
        is_track_known.append((is_near & np.isfinite(distance))[keep_masks[-1]])
    all_detections = [result.detections for result in block.photo_results]
    rays = cast_rays(block.cameras, all_detections, keep_masks, block.has_tie_points, block.ground)
    weak_score_limit = block.detector.weak_score_limit if block.detector else 0
    objects = fuse_detections(rays, block.cameras, block.ground, weak_score_limit)
    return FusionResult(block, objects, rays, np.concatenate(is_track_known))
