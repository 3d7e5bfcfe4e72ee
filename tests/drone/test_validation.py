"""Validation of boxes that are projected from known objects, with chosen scores."""

from types import SimpleNamespace

import numpy as np
import pytest

from rail_gis.drone.block_fusion import FusionResult
from rail_gis.drone.detection.two_stage_detector import Viewpoint, extend_pole_boxes
from rail_gis.drone.detection_rays import cast_rays
from rail_gis.drone.multiview_fusion import fuse_detections
from rail_gis.drone.pole_keypoints import anchor_poles
from rail_gis.drone.validation import validate_objects
from rail_gis.drone.visibility import Visibility
from rail_gis.geo.photogrammetry.camera import Camera, Lens, gimbal_angles_to_rotation
from rail_gis.geo.photogrammetry.terrain import GroundSurface
from rail_gis.vision.aerial_classes import LABELS
from rail_gis.vision.detections import Detections

LENS = Lens((4000, 3000), (3000, 3000), (2000, 1500))
CAMERAS = [
    Camera(LENS, np.array([x, -28.0, 35]), gimbal_angles_to_rotation(0, -45, 0)) for x in (-9, -3, 3, 9)
]
VIEWPOINTS = [Viewpoint(camera, 35) for camera in CAMERAS]
GROUND = GroundSurface(0, 0.5)
POLE = np.array([[-0.2, 0, 0], [0.2, 0, 0], [-0.15, 0, 10], [0.15, 0, 10]])
INSULATOR = np.array([[0.5, 0, 6.4], [1.1, 0, 6.6]])


def project_box(camera, label, outline, score):
    pixels = camera.world_to_pixel(outline)
    xyxy = np.hstack([pixels.min(axis=0), pixels.max(axis=0)])
    return Detections(xyxy[None], np.array([score]), np.eye(len(LABELS))[[LABELS.index(label)]])


def cast_scene_rays(objects):
    """Return the rays of all boxes. An object is a label, an outline and its score in each photo."""
    detections = []
    for index, camera in enumerate(CAMERAS):
        boxes = Detections.concatenate_all(
            [project_box(camera, label, outline, scores[index]) for label, outline, scores in objects]
        )
        detections.append(boxes[boxes.score > 0])
    keep_masks = [boxes.score > 0 for boxes in detections]
    return cast_rays(CAMERAS, detections, keep_masks, np.ones(4, bool), GROUND)


def validate_scene(objects, is_near_track=True):
    """Return the review reasons by label."""
    rays = cast_scene_rays(objects)
    block = SimpleNamespace(
        detector=True,
        cameras=CAMERAS,
        ground=GROUND,
        shift_sigma_m=np.full(4, 0.1),
        photos=[SimpleNamespace(position=SimpleNamespace(sigma_m=0.02))] * 4,
        source=SimpleNamespace(max_view_count=np.inf),
    )
    fused = fuse_detections(rays, CAMERAS, GROUND, weak_score_limit=0.4)
    fusion = FusionResult(block, fused, rays, np.full(len(rays), is_near_track))
    validated = validate_objects(fusion, [Visibility(VIEWPOINTS, GROUND, 0.06)] * 2)
    return {item.fused.label: item.review_reasons for item in validated}


@pytest.mark.parametrize(
    ("scores", "expected"),
    [
        ([0.7, 0.35, 0.3, 0.2], []),
        ([0.6, 0.35, 0, 0], ["weakly detected"]),
        ([0.45, 0.25, 0.2, 0.2], None),
        ([0.35] * 4, None),
    ],
)
def test_validate_objects_gathers_weak_views_of_insulator_on_pole(scores, expected):
    reasons = validate_scene([("pole", POLE, [0.8] * 4), ("insulator", INSULATOR, scores)])
    assert reasons.get("insulator") == expected


def test_validate_objects_drops_weak_insulator_without_pole():
    assert validate_scene([("insulator", INSULATOR, [0.5] * 4)]) == {}


def test_validate_objects_keeps_off_track_pole_only_if_it_carries_something():
    pole, insulator = ("pole", POLE, [0.66] * 4), ("insulator", INSULATOR, [0.7] * 4)
    assert validate_scene([pole], is_near_track=False) == {}
    assert validate_scene([pole, insulator], is_near_track=False)["pole"] == ["no track was found near it"]


def test_anchor_poles_moves_displaced_pole_to_keypoint_pair():
    cube = np.array([[-0.2, 0, -0.2], [0.2, 0, 0.2]])
    rays = cast_scene_rays(
        [
            ("pole", POLE * (1, 1, 0.7) + (0, 3, 0), [0.8] * 4),
            ("pole_foot", cube, [0.5] * 4),
            ("pole_top", cube + POLE[2:].mean(axis=0), [0.5] * 4),
        ]
    )
    (pole,) = anchor_poles(fuse_detections(rays, CAMERAS, GROUND))
    assert pole.location.point == pytest.approx((0, 0, 0), abs=0.3)
    assert pole.location.height_m == pytest.approx(10, abs=0.2)


def test_validate_objects_drops_single_view_beyond_resolved_range():
    assert validate_scene([("pole", POLE + np.array([0, 50, 0]), [0.8, 0, 0, 0])]) == {}


@pytest.mark.parametrize(("low_m", "high_m"), [(0, 7), (3.5, 10), (0, 10)])
def test_extend_pole_boxes_covers_whole_mast(low_m, high_m):
    partial = np.column_stack([POLE[:, :2], POLE[:, 2].clip(low_m, high_m)])
    (extended,) = extend_pole_boxes(project_box(CAMERAS[1], "pole", partial, 1), VIEWPOINTS[1])
    (whole,) = project_box(CAMERAS[1], "pole", POLE, 1).xyxy
    assert extended[1] < whole[1] + 25
    assert extended[3] > whole[3] - 25
    assert extended[3] - extended[1] < 1.5 * (whole[3] - whole[1])
