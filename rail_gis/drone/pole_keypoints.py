"""Refining poles with their foot and top keypoints, which the second stage detects to a few centimetres."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from rail_gis.drone.multiview_fusion import FusedObject, stack_points
from rail_gis.vision.aerial_classes import KEYPOINT_CLASSES

_SEARCH_RADIUS_M = 1.6
_PAIR_SEARCH_RADIUS_M = 5.0  # boxes that lack a pole's end displace it along the view by this much
_MAX_PAIR_OFFSET_M = 0.5  # horizontally, between the foot and the top of one pole
_MIN_PAIR_HEIGHT_M = 4.0
_HEIGHT_TOLERANCE_M = 2.5  # between a keypoint and the same end of the column fitted to the boxes
_DUPLICATE_DISTANCE_M = 0.4
_LEAN_SIGMA_M = 0.07  # the horizontal offset of a pole's top from its foot
_KEYPOINT_SIGMA_M = 0.04
_BOX_END_SIGMA_M = 0.2  # of a foot or top that is taken from the corner of a box
_MIN_BOX_SIGMA_M = 0.3  # a model's box error is correlated between the views of one pole


def _match_keypoints(
    fused_objects: Sequence[FusedObject],
) -> Iterator[tuple[FusedObject, FusedObject | None, FusedObject | None]]:
    """Yield each pole with its foot and top keypoints; None for a keypoint that was not detected."""
    keypoints = [
        fused_object
        for fused_object in fused_objects
        if fused_object.label in KEYPOINT_CLASSES and len(fused_object.rays) > 1
    ]
    tree = KDTree(stack_points(keypoints)[:, :2])
    poles = [fused_object for fused_object in fused_objects if fused_object.label == "pole"]
    pairs = _assign_keypoint_pairs(keypoints, poles)
    for index, pole in enumerate(poles):
        nearby = [keypoints[row] for row in tree.query_ball_point(pole.location.point[:2], _SEARCH_RADIUS_M)]
        foot, top = (
            max(
                (
                    keypoint
                    for keypoint in nearby
                    if keypoint.label == label and abs(keypoint.location.point[2] - z_m) < _HEIGHT_TOLERANCE_M
                ),
                key=lambda keypoint: keypoint.support,
                default=None,
            )
            for label, z_m in zip(
                KEYPOINT_CLASSES, (pole.location.point[2], pole.location.top[2]), strict=True
            )
        )
        yield (pole, *pairs[index]) if index in pairs and not (foot and top) else (pole, foot, top)


def _assign_keypoint_pairs(
    keypoints: Sequence[FusedObject], poles: Sequence[FusedObject]
) -> dict[int, tuple[FusedObject, FusedObject]]:
    """Return, by the index of the nearest pole, the best supported foot with a top straight above it."""
    points, pole_tree = stack_points(keypoints), KDTree(stack_points(poles)[:, :2])
    candidates = []
    for rows in sorted(KDTree(points[:, :2]).query_pairs(_MAX_PAIR_OFFSET_M)):
        low, high = sorted(rows, key=lambda row: points[row, 2])
        foot, top = keypoints[low], keypoints[high]
        distance_m, index = pole_tree.query(points[low, :2])
        if (
            [foot.label, top.label] == KEYPOINT_CLASSES
            and points[high, 2] - points[low, 2] > _MIN_PAIR_HEIGHT_M
            and distance_m < _PAIR_SEARCH_RADIUS_M
        ):
            candidates.append((int(index), (foot, top)))
    return dict(sorted(candidates, key=lambda item: sum(keypoint.support for keypoint in item[1])))


def build_plumb_lines(fused_objects: Sequence[FusedObject]) -> list[list[tuple[FusedObject, float]]]:
    """Return the poles' feet and tops as vertically aligned points for `build_object_tie_points`.

    Feature matches leave the roll of a straight flight about its path undetermined. Vertical poles fix it.
    """
    lines = []
    for pole, foot, top in _match_keypoints(fused_objects):
        if foot and top and min(len(foot.rays), len(top.rays)) > 2:
            # The lean is the same in all views, so it must not average out over them.
            top_sigma_m = float(np.hypot(_KEYPOINT_SIGMA_M, _LEAN_SIGMA_M * np.sqrt(len(top.rays))))
            lines.append([(foot, _KEYPOINT_SIGMA_M), (top, top_sigma_m)])
        elif len(pole.rays) > 2 and pole.location.height_m:
            sigma_m = _BOX_END_SIGMA_M * float(np.sqrt(len(pole.rays)))
            lines.append([(end, sigma_m) for end in _split_into_ends(pole)])
    return lines


def _split_into_ends(pole: FusedObject) -> Iterator[FusedObject]:
    """Yield the foot and the top that the pole's boxes give."""
    location = pole.location
    if location.ends_px is not None:
        for index, point in enumerate([location.point, location.top]):
            yield replace(
                pole, location=replace(location, centre=point, centre_px=location.ends_px[:, index])
            )


def anchor_poles(fused_objects: Sequence[FusedObject]) -> list[FusedObject]:
    """Return the objects without the keypoints, with each pole moved to agree with its keypoints."""
    poles = _merge_duplicate_poles([_anchor_pole(*ends) for ends in _match_keypoints(fused_objects)])
    return poles + [
        fused_object
        for fused_object in fused_objects
        if fused_object.label not in ("pole", *KEYPOINT_CLASSES)
    ]


def _merge_duplicate_poles(poles: list[FusedObject]) -> list[FusedObject]:
    """Merge poles at one position. A box around part of a pole gives a duplicate with the same foot."""
    poles = sorted(poles, key=lambda pole: -pole.support)
    tree = KDTree(stack_points(poles)[:, :2])
    duplicates: set[int] = set()
    for better, worse in sorted(tree.query_pairs(_DUPLICATE_DISTANCE_M)):
        if not duplicates & {better, worse}:
            duplicates.add(worse)
            extra = [*poles[better].extra_rays, *poles[worse].rays.tolist(), *poles[worse].extra_rays]
            poles[better] = replace(poles[better], extra_rays=extra)
    return [pole for index, pole in enumerate(poles) if index not in duplicates]


def _anchor_pole(pole: FusedObject, foot: FusedObject | None, top: FusedObject | None) -> FusedObject:
    """Return `pole` at the inverse-variance weighted mean of its box, foot and top positions."""
    if not foot and not top:
        return pole
    box_location, foot_m, top_m = pole.location, pole.location.point[2], pole.location.top[2]
    # The box and the top of a leaning pole do not lie above its foot.
    lean_m = max(
        _LEAN_SIGMA_M, np.linalg.norm((top.location.point - foot.location.point)[:2]) if foot and top else 0
    )
    # Boxes that lie beyond the search radius from the foot show only part of the pole.
    excess_m = (
        np.linalg.norm((foot.location.point - box_location.point)[:2]) - _SEARCH_RADIUS_M if foot else 0
    )
    estimates = [(box_location.point[:2], max(box_location.sigma_m, _MIN_BOX_SIGMA_M, lean_m, excess_m))]
    if foot:
        estimates.append((foot.location.point[:2], foot.location.sigma_m))
        foot_m = foot.location.point[2]
    if top:
        estimates.append((top.location.point[:2], np.hypot(top.location.sigma_m, lean_m)))
        top_m = top.location.point[2]
    weights = np.array([sigma_m**-2 for _, sigma_m in estimates])
    xy = np.average([position for position, _ in estimates], axis=0, weights=weights)
    location = replace(
        box_location,
        point=np.append(xy, foot_m),
        centre=np.append(xy, (foot_m + top_m) / 2),
        sigma_m=float(weights.sum() ** -0.5),
        height_m=float(top_m - foot_m) if top or box_location.height_m else None,
    )
    return replace(
        pole, location=location, keypoint_rays=max(len(keypoint.rays) for keypoint in (foot, top) if keypoint)
    )
