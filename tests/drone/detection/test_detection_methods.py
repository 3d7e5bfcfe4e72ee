import numpy as np
import pytest

from rail_gis.drone.detection.track_distance import (
    compute_score_threshold,
    compute_track_distances,
    fit_limits,
)
from rail_gis.drone.detection.traction_groups import (
    cluster_traction_groups,
    compute_relative_distances,
    mask_outside_boxes,
)
from rail_gis.drone.localization import ObjectLocation
from rail_gis.drone.multiview_fusion import FusedObject
from rail_gis.drone.pole_keypoints import anchor_poles

POLE, CANTILEVER, FAR_POLE = (100, 100, 110, 300), (108, 110, 190, 160), (600, 100, 610, 300)


def test_relative_distance_follows_equation_1():
    assert compute_relative_distances(np.array([[0, 0, 10, 20], [12, 16, 22, 36.0]]))[0, 1] == pytest.approx(
        np.hypot(0.6, 0.4)
    )


def test_cluster_traction_groups_joins_pole_and_cantilever_and_keeps_isolated_pole():
    assert [rows.tolist() for rows in cluster_traction_groups(np.array([POLE, FAR_POLE, CANTILEVER]))] == [
        [0, 2],
        [1],
    ]
    assert cluster_traction_groups(np.zeros((0, 4))) == []


def test_mask_outside_boxes_keeps_only_box_pixels():
    assert mask_outside_boxes(np.ones((400, 400)), np.array([POLE, (-5, -5, 10, 10)])).sum() == 2000 + 100


def test_score_threshold_follows_equation_2():
    thresholds = compute_score_threshold(np.array([0, 0.1, 0.2, 0.3, 0.9, np.nan]), 0.25, (0.1, 0.3))
    assert thresholds == pytest.approx([0.25, 0.25, 0.625, 1, 1, 0.25])


def test_track_distance_uses_box_bottom_and_is_nan_without_track():
    mask, boxes = np.zeros((300, 400), bool), np.array([POLE, FAR_POLE], float)
    assert np.isnan(compute_track_distances(mask, boxes, (800, 600), 0.06)).all()
    mask[:, 40:60] = True
    assert compute_track_distances(mask, boxes, (800, 600), 0.06) == pytest.approx([0, 0.485], abs=0.03)


def test_fit_limits_encloses_true_detections():
    assert fit_limits(np.linspace(0, 0.2, 200), np.full(200, 0.3), 0, 0.25) == (0.2, 0.21)


def test_anchor_poles_merges_partial_box_of_same_pole():
    def build_object(label, rays, x, z):
        point = np.array([x, 0, z], float)
        centre = point + np.array([0, 0, 4 * (label == "pole")])
        return FusedObject(
            label, np.array(rays), ObjectLocation(point, centre, 0.05, None, np.zeros(2)), len(rays), []
        )

    objects = [
        build_object("pole", [3], 1, 0),
        build_object("pole", [0, 1, 2], 0.1, 0),
        build_object("pole_foot", [4, 5], 0, 0),
    ]
    (pole,) = anchor_poles(objects)
    assert (pole.rays.tolist(), pole.extra_rays) == ([0, 1, 2], [3])
