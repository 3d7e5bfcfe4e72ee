import json

import cv2
import numpy as np
import pytest

from rail_gis import detect
from rail_gis.errors import InputError
from rail_gis.vision.detections import Detections, compute_iou
from rail_gis.vision.model_card import ModelCard
from rail_gis.vision.prediction import detect_in_file


class SquareDetector:
    """Finds white squares of 20 to 70 px, as a network finds objects near its training size."""

    card = ModelCard(name="components", classes=["insulator"], metres_per_px=0.016, plain_image_px=128)

    def detect_objects(self, pixels, threshold):
        stats = cv2.connectedComponentsWithStats((pixels[..., 0] > 127).view(np.uint8))[2][1:, :4]
        stats = stats[((stats[:, 2:] >= 20) & (stats[:, 2:] <= 70)).all(axis=1)]
        xyxy = np.hstack([stats[:, :2], stats[:, :2] + stats[:, 2:]]).astype(float)
        return Detections(xyxy, np.full(len(xyxy), 0.9), np.ones((len(xyxy), 1)))


@pytest.mark.parametrize(
    ("shape", "expected"),
    [
        ((2160, 3840), [[100, 100, 150, 150], [600, 300, 900, 600], [1800, 400, 3200, 1800]]),
        ((90, 120), [[20, 20, 60, 60]]),
        ((300, 400), []),
    ],
)
def test_detect_in_file_finds_each_size_once(tmp_path, shape, expected):
    pixels = np.zeros((*shape, 3), np.uint8)
    for left, top, right, bottom in expected:
        pixels[top:bottom, left:right] = 255
    cv2.imwrite(tmp_path / "a.jpg", pixels)
    detections, _ = detect_in_file(SquareDetector(), tmp_path / "a.jpg")
    assert len(detections) == len(expected)
    assert (compute_iou(np.reshape(expected, (-1, 4)), detections.xyxy).max(axis=1, initial=0) > 0.85).all()


def test_detect_replaces_only_its_own_output(tmp_path):
    cv2.imwrite(tmp_path / "a.png", np.zeros((64, 64, 3), np.uint8))
    output = tmp_path / "boxes.json"
    for _ in range(2):
        detect("components", tmp_path / "a.png", output)
    assert json.loads(output.read_text())["annotations"] == []
    output.write_text('{"annotations": []}')
    with pytest.raises(InputError, match="did not write"):
        detect("components", tmp_path / "a.png", output)
    assert output.read_text() == '{"annotations": []}'
