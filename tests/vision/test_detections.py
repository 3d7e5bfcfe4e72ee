import cv2
import numpy as np
import pytest

from rail_gis.vision.detections import Detections
from rail_gis.vision.ensemble import vote_on_boxes
from rail_gis.vision.tiling import detect_tiled


def make_detections(*rows, score=0.9):
    return Detections(
        np.array(rows, float).reshape(-1, 4), np.full(len(rows), score), np.ones((len(rows), 1))
    )


def detect_blobs(pixels):
    """A fake detector, in which each grey value is one object."""
    rectangles = [cv2.boundingRect((pixels == value).view(np.uint8)) for value in np.unique(pixels)[1:]]
    return make_detections(*[(x, y, x + width, y + height) for x, y, width, height in rectangles])


@pytest.mark.parametrize(
    "objects",
    [
        pytest.param([(240, 20, 260, 40)], id="whole in two tiles"),
        pytest.param([(200, 20, 260, 40)], id="whole in one, cut in the other"),
        pytest.param([(20, 100, 480, 120)], id="longer than a tile"),
        pytest.param([(100, 100, 400, 400)], id="cut by four tiles"),
        pytest.param([(20, 100, 480, 200), (240, 130, 255, 150)], id="a small one inside a cut one"),
        pytest.param([(0, 0, 30, 30), (470, 470, 500, 500)], id="at the image's own edge"),
    ],
)
def test_detect_tiled_returns_one_complete_box_per_object(objects):
    pixels = np.zeros((500, 500), np.uint8)
    for value, (left, top, right, bottom) in enumerate(objects, 1):
        pixels[top:bottom, left:right] = value
    assert sorted(map(tuple, detect_tiled(detect_blobs, pixels, 300, 60).xyxy)) == objects


@pytest.mark.parametrize(
    ("votes", "expected"),
    [(1, [(0, 0, 14, 10), (50, 50, 60, 60)]), (2, [(2, 0, 12, 10)]), (3, [(4, 0, 10, 10)])],
)
def test_vote_on_boxes_keeps_area_with_enough_votes(votes, expected):
    predictions = [
        make_detections((0, 0, 10, 10), score=0.6),
        make_detections((2, 0, 12, 10)),
        make_detections((4, 0, 14, 10), (50, 50, 60, 60), score=0.3),
    ]
    agreed = vote_on_boxes(predictions, votes)
    assert sorted(map(tuple, agreed.xyxy)) == expected
    assert agreed.score[0] == pytest.approx(0.6)


def test_detections_mirror_and_remap_classes():
    detections = Detections(np.array([[10.0, 0, 30, 5], [0, 0, 1, 1]]), np.ones(2), np.eye(2))
    assert detections.mirror_boxes(100).xyxy[0].tolist() == [70, 0, 90, 5]
    assert detections.remap_classes(["pole", "cow"], ["signal", "pole"]).class_id.tolist() == [1]
