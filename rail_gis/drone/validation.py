"""Discarding false objects, and giving the others a confidence, an accuracy and review reasons."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial import KDTree

from rail_gis.drone.block_fusion import FusionResult
from rail_gis.drone.class_priors import CLASS_PRIORS
from rail_gis.drone.detection_rays import DetectionRays
from rail_gis.drone.multiview_fusion import FusedObject, compute_object_size_m, stack_points
from rail_gis.drone.pole_keypoints import anchor_poles
from rail_gis.drone.position_accuracy import compute_accuracy_m, compute_pose_sigma_m
from rail_gis.drone.visibility import Visibility
from rail_gis.vision.aerial_classes import COMPONENT_CLASSES, STRUCTURE_CLASSES

CONFIDENT_SCORE = 0.55
_BEST_VIEW_COUNT = 3
_MIN_SCORE = 0.4
_MIN_SINGLE_VIEW_SCORE = 0.5
_MIN_UNLOADED_POLE_SCORE = 0.7  # a pole that carries nothing needs this score to be accepted
_MIN_DETECTED_FRACTION = 0.4  # of the photos that should show an object
_POLE_HEIGHT_RANGE_M = (4, 20)
_MIN_MOUNTED_HEIGHT_M = 3.5
_MIN_HEIGHT_ABOVE_FEET_M = 2.5
_TRACK_LEVEL_RADIUS_M = 40  # over half a span; a gradient changes the level little within it
_MAX_ACCEPTED_SIGMA_M = 1.5
_MAX_HEIGHT_SIGMA = 0.12  # relative


@dataclass(frozen=True)
class ValidatedObject:
    """An object that becomes a sighting.

    Attributes:
        fused: The object.
        confidence: The mean score of its three best boxes.
        accuracy_m: The horizontal distance within which the true position lies with 95 % probability.
        review_reasons: Empty if it is accepted without review.
        is_near_track: Whether a photo shows it near a segmented track or a route.
        pole: The pole that carries it.
    """

    fused: FusedObject
    confidence: float
    accuracy_m: float
    review_reasons: list[str]
    is_near_track: bool
    pole: FusedObject | None = None


def validate_objects(fusion: FusionResult, visibilities: Sequence[Visibility]) -> list[ValidatedObject]:
    """Return the objects of `fusion` that are not noise, structures first.

    Args:
        fusion: The fused objects.
        visibilities: The visibility of structures, and that of components.
    """
    objects = [_drop_unknown_height(fusion, fused) for fused in anchor_poles(fusion.objects)]
    validated = []
    for classes, visibility in zip((STRUCTURE_CLASSES, COMPONENT_CLASSES), visibilities, strict=True):
        selected = [fused for fused in objects if fused.label in classes]
        expected_counts = np.minimum(
            visibility.count_viewing_photos(selected), fusion.block.source.max_view_count
        )
        validated += [
            result
            for fused, expected_count in zip(selected, expected_counts, strict=True)
            if (result := _validate_object(fusion, fused, int(expected_count)))
        ]
    if fusion.block.detector:
        validated = _assign_poles(_drop_low_mounted_objects(validated))
        return _validate_context(validated, is_multiview=fusion.block.source.max_view_count > 1)
    return _assign_poles(validated)


def _validate_object(fusion: FusionResult, fused: FusedObject, expected_count: int) -> ValidatedObject | None:
    """Return None for noise. `expected_count` is the number of photos that should show the object."""
    block, rays, location = fusion.block, fusion.rays[fused.rays], fused.location
    photo_count = len(np.unique(fusion.rays.photo[[*fused.rays, *fused.extra_rays]]))
    view_count = min(max(len(rays), fused.keypoint_rays), block.source.max_view_count)
    score = _compute_confidence(rays)
    if block.detector and _is_noise(fusion, fused, photo_count, expected_count):
        return None
    cameras = [block.cameras[photo] for photo in rays.photo]
    pose_sigma_m = compute_pose_sigma_m(location.centre, cameras, block.shift_sigma_m[rays.photo])
    gnss_sigma_m = np.median([block.photos[photo].position.sigma_m for photo in rays.photo])
    is_uncalibrated = pose_sigma_m > _MAX_ACCEPTED_SIGMA_M and any(camera.is_uncertain for camera in cameras)
    is_imprecise = np.hypot(location.sigma_m, pose_sigma_m) > _MAX_ACCEPTED_SIGMA_M
    is_near_track = bool(fusion.is_track_known[fused.rays].any())
    conditions = {
        "seen in one photo only": view_count == 1,
        "the camera's tilt or lens is unknown": is_uncalibrated,
        "the views are too alike to place it": view_count > 1 and is_imprecise and not is_uncalibrated,
        "no track was found near it": not is_near_track,
        f"found in {photo_count} of {expected_count} photos": block.detector
        and 1 < photo_count < _MIN_DETECTED_FRACTION * expected_count,
        "an unusual height for a pole": fused.label == "pole"
        and location.height_m is not None
        and not _POLE_HEIGHT_RANGE_M[0] < location.height_m < _POLE_HEIGHT_RANGE_M[1],
    }
    accuracy_m = compute_accuracy_m(location.sigma_m, pose_sigma_m, gnss_sigma_m)
    if block.detector and block.source.max_view_count > 1:
        # Beyond the range that any photo resolves, a review could not give it a usable position.
        is_beyond_range = not expected_count and (view_count == 1 or is_imprecise) and not is_uncalibrated
        if is_beyond_range or (view_count == 1 and not is_near_track):
            return None
    reasons = [reason for reason, applies in conditions.items() if applies]
    return ValidatedObject(fused, score, accuracy_m, reasons, is_near_track)


def _compute_confidence(rays: DetectionRays) -> float:
    """Return the mean score of the best views. Distant or occluded ones are no evidence against an object."""
    return float(np.sort(rays.score)[-_BEST_VIEW_COUNT:].mean())


def _drop_unknown_height(fusion: FusionResult, fused: FusedObject) -> FusedObject:
    """Return `fused`, without a height if that depends on an uncertain focal length or tilt."""
    rays = fusion.rays[fused.rays]
    cameras = [fusion.block.cameras[photo] for photo in rays.photo]
    relative_sigmas = np.array([camera.lens.focal_relative_sigma for camera in cameras])
    if not fused.keypoint_rays:
        # A box shows height as lean. The steeper the view, the more a tilt error has the same effect.
        tilts_rad = [np.hypot(camera.tilt_sigma_rad, camera.lens.centre_sigma) for camera in cameras]
        relative_sigmas = np.hypot(relative_sigmas, tilts_rad / np.hypot(*rays.ray[:, :2].T).clip(1e-6))
    if relative_sigmas.mean() > _MAX_HEIGHT_SIGMA:
        return replace(fused, location=replace(fused.location, height_m=None))
    return fused


def _is_noise(fusion: FusionResult, fused: FusedObject, photo_count: int, expected_count: int) -> bool:
    """Return whether an object has an impossible size or height, or too little support in the photos."""
    rays, prior, centre = fusion.rays[fused.rays], CLASS_PRIORS[fused.label], fused.location.centre
    if (
        not prior.size_m[0]
        < compute_object_size_m(fused, fusion.rays, fusion.block.cameras)
        < prior.size_m[1]
    ):
        return True
    (ground_m,), (ground_sigma_m,) = fusion.block.ground.sample_heights(centre[None, :2])
    if prior.max_pole_distance_m and centre[2] < ground_m - 2 * ground_sigma_m + _MIN_MOUNTED_HEIGHT_M:
        return True  # a shadow, or an object on the track
    score = _compute_confidence(rays)
    if max(len(rays), fused.keypoint_rays) == 1:
        return bool(rays.is_cut[0]) or score < _MIN_SINGLE_VIEW_SCORE or expected_count - photo_count >= 2
    return score < (CONFIDENT_SCORE if photo_count < _MIN_DETECTED_FRACTION * expected_count else _MIN_SCORE)


def _drop_low_mounted_objects(validated: Sequence[ValidatedObject]) -> list[ValidatedObject]:
    """Drop mounted objects near the level of the poles' feet, which is known even under brush."""
    feet = stack_points(
        [item.fused for item in validated if item.fused.label == "pole" and _has_enough_views(item)]
    )
    points = stack_points([item.fused for item in validated])
    neighbours = KDTree(feet[:, :2]).query_ball_point(points[:, :2], _TRACK_LEVEL_RADIUS_M)
    return [
        item
        for item, z_m, rows in zip(validated, points[:, 2], neighbours, strict=True)
        if not (CLASS_PRIORS[item.fused.label].max_pole_distance_m and rows)
        or z_m > np.median(feet[rows, 2]) + _MIN_HEIGHT_ABOVE_FEET_M
    ]


def _has_enough_views(item: ValidatedObject) -> bool:
    """Return whether three or more rays meet in the object. Two can meet by chance."""
    return max(len(item.fused.rays), item.fused.keypoint_rays) >= _BEST_VIEW_COUNT


def _assign_poles(validated: Sequence[ValidatedObject]) -> list[ValidatedObject]:
    """Give each object the nearest pole within its class's `max_pole_distance_m`."""
    poles = [item.fused for item in validated if item.fused.label == "pole"]
    distances_m, nearest = KDTree(stack_points(poles)[:, :2]).query(
        stack_points([item.fused for item in validated])[:, :2]
    )
    return [
        replace(item, pole=poles[index])
        if distance_m < CLASS_PRIORS[item.fused.label].max_pole_distance_m
        else item
        for item, distance_m, index in zip(validated, distances_m, nearest, strict=True)
    ]


def _is_distant_component(item: ValidatedObject) -> bool:
    """Return whether a component lies in the outer half of its pole's reach, where few are mounted."""
    if item.fused.label not in COMPONENT_CLASSES or item.pole is None:
        return False
    distance_m = np.linalg.norm((item.fused.location.point - item.pole.location.point)[:2])
    return bool(distance_m > CLASS_PRIORS[item.fused.label].max_pole_distance_m / 2)


def _validate_context(validated: Sequence[ValidatedObject], is_multiview: bool) -> list[ValidatedObject]:
    """Weigh each object by its surroundings: the track, the pole under it, and what a pole carries."""
    confident = [item for item in validated if item.confidence >= CONFIDENT_SCORE]
    loaded_poles = {id(item.pole) for item in confident if item.pole}
    credible_poles = loaded_poles | {id(item.fused) for item in confident}
    retained = []
    for item in validated:
        is_weak = item.confidence < CONFIDENT_SCORE
        is_unsupported = CLASS_PRIORS[item.fused.label].max_pole_distance_m > 0 and item.pole is None
        is_unloaded = (
            item.fused.label == "pole"
            and id(item.fused) not in loaded_poles
            and item.confidence < _MIN_UNLOADED_POLE_SCORE
        )
        if (
            (is_unsupported and (is_weak or (is_multiview and not _has_enough_views(item))))
            or ((is_unsupported or is_unloaded) and not item.is_near_track)
            or (is_weak and _is_distant_component(item))
        ):
            continue
        is_corroborated = _has_enough_views(item) and (
            id(item.pole) in credible_poles or id(item.fused) in loaded_poles
        )
        conditions = {
            "weakly detected": is_weak and not is_corroborated,
            "nothing was found on it": is_unloaded,
            "no pole was found under it": is_unsupported,
        }
        reasons = [reason for reason, applies in conditions.items() if applies]
        retained.append(replace(item, review_reasons=item.review_reasons + reasons))
    return retained
