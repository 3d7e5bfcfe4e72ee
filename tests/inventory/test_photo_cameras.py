import lzma
import sqlite3
from contextlib import closing
from pathlib import Path

import pandas as pd
import shapely
from pyproj import CRS

from rail_gis.geo.photogrammetry.camera import Lens
from rail_gis.geo.photogrammetry.stored_cameras import SHIFT_FIELDS, build_stored_cameras, serialize_lens
from rail_gis.inventory.repository import read_layer

FORMAT_1_ARCHIVE = Path(__file__).parents[1] / "inventory/format-1.gpkg.xz"


def test_build_stored_cameras_keeps_distortion_and_shift():
    lens = Lens((400, 300), (350, 351), (198, 152), (-0.2, 0.1, 0.001, 0, 0))
    columns = {"yaw": [30, None], "pitch": -45, "roll": 0, "focal_px": 350, "lens": serialize_lens(lens)}
    photos = pd.DataFrame(columns | dict.fromkeys(SHIFT_FIELDS, 0.5))
    camera, unknown = build_stored_cameras(photos, [shapely.Point(500_000, 5_400_000, 440)] * 2, CRS(25832))
    assert (camera.lens, camera.position.tolist(), unknown) == (lens, [500_000.5, 5_400_000.5, 440.5], None)


def test_migration_fills_is_adjusted(tmp_path):
    inventory = tmp_path / "old.gpkg"
    inventory.write_bytes(lzma.decompress(FORMAT_1_ARCHIVE.read_bytes()))
    with closing(sqlite3.connect(inventory)) as db, db:
        for name in ("ST_IsEmpty", "ST_MinX", "ST_MinY", "ST_MaxX", "ST_MaxY"):
            db.create_function(name, 1, lambda geometry: 1)  # the spatial index's triggers call them
        db.executemany(
            "INSERT INTO photos (name, assumed) VALUES (?, ?)",
            [("a", None), ("b", "looking straight down; the recorded pose, for want of matches")],
        )
    assert read_layer(inventory, "photos").set_index("name")["is_adjusted"][["a", "b"]].tolist() == [1, 0]
