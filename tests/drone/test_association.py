import numpy as np

from rail_gis.drone.association import associate_detections
from rail_gis.drone.class_priors import CLASS_PRIORS
from rail_gis.drone.detection_rays import cast_rays
from rail_gis.geo.photogrammetry.camera import Camera, Lens, gimbal_angles_to_rotation
from rail_gis.geo.photogrammetry.terrain import GroundSurface
from rail_gis.vision.aerial_classes import LABELS
from rail_gis.vision.detections import Detections

LENS = Lens((4000, 3000), (3000, 3000), (2000, 1500))
CAMERAS = [Camera(LENS, np.array([x, -28.0, 35]), gimbal_angles_to_rotation(0, -45, 0)) for x in (-8, 0, 8)]
FIRST, SECOND = (0, 0, 6.5), (0.6, 0.3, 7.4)


def associate_points(points_by_photo):
    """Return the sorted row indices of each group, for insulator boxes centred on the projected points."""
    detections = []
    for camera, points in zip(CAMERAS, points_by_photo, strict=True):
        pixels = camera.world_to_pixel(np.reshape(points, (-1, 3)))
        probability = np.eye(len(LABELS))[[LABELS.index("insulator")] * len(points)]
        detections.append(
            Detections(np.hstack([pixels - 10, pixels + 10]), np.ones(len(points)), probability)
        )
    keep_masks = [np.ones(len(points), bool) for points in points_by_photo]
    rays = cast_rays(CAMERAS, detections, keep_masks, np.ones(3, bool), GroundSurface(0, 1))
    return [sorted(rows.tolist()) for rows in associate_detections(rays, CLASS_PRIORS["insulator"])]


def test_associate_detections_separates_adjacent_objects():
    groups = associate_points([[FIRST, SECOND], [SECOND, FIRST], [FIRST, SECOND]])
    assert sorted(groups) == [[0, 3, 4], [1, 2, 5]]


def test_associate_detections_puts_best_supported_group_first():
    assert associate_points([[SECOND, FIRST], [FIRST], [FIRST]]) == [[1, 2, 3], [0]]


def test_associate_detections_takes_one_box_per_photo():
    groups = associate_points([[FIRST], [(0, 0.08, 6.5), FIRST], [FIRST]])
    assert groups == [[0, 2, 3], [1]]


def test_associate_detections_rejects_intersection_at_impossible_height():
    point = (0, -14, 22)
    assert sorted(associate_points([[point], [point], [point]])) == [[0], [1], [2]]


def test_associate_detections_returns_nothing_without_boxes():
    assert associate_points([[], [], []]) == []
