from types import SimpleNamespace

import numpy as np
import pytest
import shapely

from rail_gis.drone.coverage import limit_to_detections

CORRIDOR = shapely.box(0, -10, 1000, 10)
AREAS = dict.fromkeys(("poles", "equipment", "insulators"), CORRIDOR)


def test_limit_to_detections_keeps_only_ground_near_evidence_of_each_layer():
    pole = SimpleNamespace(label="pole", location=SimpleNamespace(point=np.array([100.0, 0, 400])))
    areas = limit_to_detections(AREAS, [pole])
    assert areas["poles"].bounds == areas["equipment"].bounds == pytest.approx((0, -10, 250, 10))
    assert areas["insulators"].is_empty


def test_limit_to_detections_covers_nothing_without_detections():
    assert all(area.is_empty for area in limit_to_detections(AREAS, []).values())
