from types import SimpleNamespace

import cv2
import numpy as np

from rail_gis.vehicle.fasteners.search_regions import RailRegionDetector
from rail_gis.vision.detections import Detections


class SquareModel:
    """A model that finds white squares, and notes how wide its images were."""

    card = SimpleNamespace(metres_per_px=0.005)

    def __init__(self):
        self.widths = []

    def detect_objects(self, pixels):
        self.widths.append(pixels.shape[1])
        stats = cv2.connectedComponentsWithStats(np.uint8(pixels[..., 0] > 250))[2][1:].astype(np.float32)
        xyxy = np.hstack([stats[:, :2], stats[:, :2] + stats[:, 2:4]])
        return Detections(xyxy, np.ones(len(xyxy)), np.ones((len(xyxy), 1)))


def render_frame(lefts_px):
    pixels = np.full((200, 600, 3), 120, np.uint8)
    for left in lefts_px:
        pixels[20:44, left : left + 24] = pixels[140:164, left : left + 24] = 255
    return pixels


def list_full_frame_searches(*frames):
    model = SquareModel()
    detector, is_full_frame = RailRegionDetector(model, rail_count=2), []
    for lefts_px in frames:
        assert sorted(set(detector(render_frame(lefts_px)).xyxy[:, 0])) == list(lefts_px)
        is_full_frame.append(model.widths[-1] == 600)
    return is_full_frame


LEFT_EDGES_PX = np.array([110, 160, 410, 460])


def test_rail_region_detector_searches_full_frame_only_when_rails_move():
    assert list_full_frame_searches(
        LEFT_EDGES_PX, LEFT_EDGES_PX + 5, LEFT_EDGES_PX + 30, LEFT_EDGES_PX + 30
    ) == [True, False, True, False]
    assert list_full_frame_searches(LEFT_EDGES_PX, LEFT_EDGES_PX - 100) == [True, True]


def test_rail_region_detector_searches_full_frame_after_occluded_side():
    assert list_full_frame_searches(LEFT_EDGES_PX[1:], LEFT_EDGES_PX, LEFT_EDGES_PX) == [True, True, False]
