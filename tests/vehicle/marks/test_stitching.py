import numpy as np
import pytest

from rail_gis.vehicle.marks.stitching import MarkStrip


@pytest.mark.parametrize(
    ("strokes_px", "detected_px", "is_open"),
    [
        ([40, 47, 54], [40, 47, 54], False),
        ([40, 47, 54], [40, 47], True),
        ([40, 47, 54], [42, 52], True),
        ([40, 52], [40, 52], False),
        ([40, 52], [40], True),
        ([40, 52, 100], [40, 52], False),
    ],
)
def test_find_open_gaps_reports_miscounted_strokes(strokes_px, detected_px, is_open):
    pixels = np.full((40, 120, 3), 60, np.uint8)
    for x in strokes_px:
        pixels[9:31, x - 1 : x + 2] = 140
    boxes = np.array([(x - 3, 9, x + 3, 31) for x in detected_px], float)
    strip = MarkStrip(pixels, boxes, 0.0011, is_complete=True)
    assert bool(strip.find_open_gaps(np.ones(len(boxes), bool), ["I"] * len(boxes))) == is_open
