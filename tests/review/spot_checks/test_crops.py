from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import shapely
from pyproj import CRS

from rail_gis.geo.photogrammetry.camera import Lens
from rail_gis.geo.photogrammetry.stored_cameras import SHIFT_FIELDS, serialize_lens
from rail_gis.review.spot_checks.crops import select_best_photo


@pytest.mark.parametrize(("k1", "expected_px"), [(0.0, 1500), (-0.2, 1475)])
def test_select_best_photo_applies_stored_lens_distortion(tmp_path, k1, expected_px):
    lens = Lens((2000, 1500), (1000, 1000), (1000, 750), (k1, 0, 0, 0, 0))
    photo = {
        "name": "a.jpg",
        "yaw": 0,
        "pitch": -90,
        "roll": 0,
        "focal_px": 1000,
        "lens": serialize_lens(lens),
    }
    photo |= dict.fromkeys(SHIFT_FIELDS, 0.0) | {"geom": shapely.Point(500_000, 5_600_000, 50)}
    pole = {"geom": shapely.Point(500_000, 5_600_000, 0)}
    tables = SimpleNamespace(
        crs=CRS(25832),
        read_rows=lambda layer, *_: pd.DataFrame([photo if layer.name == "photos" else pole]),
        db=SimpleNamespace(execute=lambda *_: SimpleNamespace(fetchone=lambda: [str(tmp_path)])),
    )
    ring = select_best_photo(tables, "survey", shapely.Point(500_025, 5_600_000), 0.1)["ring"]
    assert np.mean(ring, axis=0) == pytest.approx([expected_px, 750], abs=1)
