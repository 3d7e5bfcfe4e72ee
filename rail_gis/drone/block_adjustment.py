"""The adjustment stages: refining a block's cameras on feature matches, then on the detected objects."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress

import numpy as np

from rail_gis.drone.block_fusion import FusionResult, fuse_objects
from rail_gis.drone.calibration import Calibration, adjust_cameras
from rail_gis.drone.class_priors import CLASS_PRIORS
from rail_gis.drone.detection.photo_processing import PhotoJob, PhotoResult, process_photos
from rail_gis.drone.detection.two_stage_detector import Viewpoint
from rail_gis.drone.ground_estimation import compute_aim_points, compute_heights_above_ground, refine_ground
from rail_gis.drone.image_block import ImageBlock
from rail_gis.drone.multiview_fusion import build_object_tie_points
from rail_gis.drone.pair_matching import match_photos
from rail_gis.drone.pole_keypoints import build_plumb_lines
from rail_gis.drone.validation import CONFIDENT_SCORE
from rail_gis.drone.visibility import Visibility
from rail_gis.execution.executor import WorkerPool
from rail_gis.geo.linear_referencing.route import Route
from rail_gis.geo.photogrammetry.bundle_adjustment import TiePoints
from rail_gis.progress import Progress
from rail_gis.vision.aerial_classes import KEYPOINT_CLASSES, LABELS

_MAX_OBJECT_ROUNDS = 3  # of adjusting on the objects and fusing them again
_MAX_SCALE_RATIO = 1.3  # detection is repeated in a photo whose scale proves wrong by a larger factor


def adjust_on_features(block: ImageBlock, pool: WorkerPool, progress: Progress) -> ImageBlock:
    """Match neighbouring photos, adjust their cameras, and repeat detection where the scale was wrong.

    The scale is wrong where the take-off point lies far above or below the track.
    """
    aim_points = compute_aim_points(block.ground, block.cameras)
    pairs = match_photos(block.photos, block.photo_results, block.cameras, aim_points, pool, progress)
    adjusted = adjust_block(block, block.calibration.add_matches(pairs), progress)
    jobs = {
        index: PhotoJob(block.photos[index], new)
        for index, (old, new) in enumerate(zip(block.viewpoints, adjusted.viewpoints, strict=True))
        if block.detector
        and abs(np.log(new.compute_metres_per_px() / old.compute_metres_per_px())) > np.log(_MAX_SCALE_RATIO)
    }
    results = list(block.photo_results)
    for index, result in zip(
        jobs, process_photos(list(jobs.values()), block.detector, pool, progress), strict=True
    ):
        if isinstance(result, PhotoResult):
            results[index] = result
    return replace(adjusted, photo_results=results)


def adjust_on_objects(block: ImageBlock, routes: Sequence[Route], progress: Progress) -> FusionResult:
    """Alternate between fusing the objects and adjusting the cameras with them as tie points.

    Poles give the vertical. Objects also tie photos of snow, water or haze, which have no feature matches.
    """
    # If all photos have matches, only the poles enter the adjustment.
    labels = ["pole", *KEYPOINT_CLASSES] if block.has_tie_points.all() else LABELS
    fusion = fuse_objects(block, routes, labels)
    if _do_boxes_contradict_tags(fusion):
        block = adjust_block(block, block.calibration.reject_tags(~block.has_tie_points), progress)
        fusion = fuse_objects(block, routes)
    # With an unknown camera, boxes of different objects would be associated.
    is_usable = block.has_tie_points | ~block.calibration.has_uncertain_prior
    is_unmatched = ~block.has_tie_points & is_usable
    for round_index in range(_MAX_OBJECT_ROUNDS):
        points = build_plumb_lines(fusion.objects) + [
            [(fused_object, CLASS_PRIORS[fused_object.label].centre_scatter_m)]
            for fused_object in fusion.objects
            if len(fused_object.rays) > 1 and is_unmatched[fusion.rays.photo[fused_object.rays]].any()
        ]
        tie_points = build_object_tie_points(points, fusion.rays, block.cameras)
        if not is_usable[tie_points.photo].any():
            break
        block = adjust_block(block, block.calibration, progress, tie_points[is_usable[tie_points.photo]])
        is_converged = round_index >= is_unmatched.any() and not block.calibration.has_uncertain_prior.any()
        if is_converged or round_index == _MAX_OBJECT_ROUNDS - 1:
            break
        fusion = fuse_objects(block, routes, labels)
    return fuse_objects(block, routes)


def adjust_block(
    block: ImageBlock,
    calibration: Calibration,
    progress: Progress,
    object_tie_points: TiePoints | None = None,
) -> ImageBlock:
    """Return `block` with the cameras and the ground of a bundle adjustment from `calibration`."""
    progress("Adjusting poses", 0, 1)
    calibration, adjusted = adjust_cameras(calibration, object_tie_points)
    # Objects alone lie too high to show the ground.
    ground = (
        refine_ground(block.ground, adjusted.points) if len(calibration.tie_points.point) else block.ground
    )
    heights_m = compute_heights_above_ground(ground, adjusted.cameras)
    return replace(
        block,
        viewpoints=list(map(Viewpoint, adjusted.cameras, heights_m, strict=True)),
        shift_sigma_m=adjusted.shift_sigma_m,
        ground=ground,
        calibration=calibration,
    )


def _do_boxes_contradict_tags(fusion: FusionResult) -> bool:
    """Return whether, in overlapping photos without matches, most rays to poles meet no other ray."""
    block, rays = fusion.block, fusion.rays
    is_evidence = (~block.has_tie_points & ~block.calibration.has_uncertain_prior)[rays.photo]
    is_evidence &= ~rays.is_cut & (rays.score >= CONFIDENT_SCORE)
    poles = [pole for pole in fusion.objects if pole.label == "pole" and is_evidence[pole.rays].all()]
    single_view_poles = [pole for pole in poles if len(pole.rays) == 1]
    view_counts = Visibility(block.viewpoints, block.ground, np.inf).count_viewing_photos(single_view_poles)
    photos = [rays.photo[pole.rays[0]] for pole in compress(single_view_poles, view_counts > 1)]
    associated_count = sum(len(pole.rays) for pole in poles if len(pole.rays) > 2)
    return len(set(photos)) > 2 and len(photos) > associated_count
