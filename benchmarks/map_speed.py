"""Measure the time that QGIS takes to load and render an inventory of a million fasteners.

    python -m benchmarks.map_speed DIRECTORY

Creates the synthetic DIRECTORY/million.gpkg unless it exists: 75 km of double track with 1 % faulty
fasteners, rail segments of 60 m, a rolling mark every 3 m, and poles with their components.
"""

import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import shapely
from pyproj import CRS

from rail_gis.geo.linear_referencing.route import Route
from rail_gis.inventory.qgis_project.writer import refresh_map
from rail_gis.inventory.repository import store_routes
from rail_gis.inventory.storage.update_context import generate_asset_ids
from rail_gis.inventory.transaction import open_transaction
from rail_gis.schema.layers import ASSETS, FAULTS
from tools import build_plugin, qgis_python

LENGTH_M = 75_000
RAILS = [
    (track, rail, centerline_m + side_m)
    for track, centerline_m in (("1", 2), ("2", -2))
    for rail, side_m in (("left", -0.75), ("right", 0.75))
]


def create_inventory(path: Path) -> None:
    heading = 0.6 * np.sin(np.arange(0, LENGTH_M + 100, 20) / 4000) + 0.3
    xy = np.cumsum(20 * np.column_stack([np.cos(heading), np.sin(heading)]), axis=0) + np.array([6e5, 5.6e6])
    route = Route.from_line("1000", CRS("EPSG:25832"), xy)
    store_routes(path, [route])
    rng = np.random.default_rng(0)

    def create_assets(step_m: float, offset_m: float, **fields: object) -> pd.DataFrame:
        measure_m = np.arange(0, LENGTH_M, step_m)
        location = {
            "geom": shapely.points(route.measure_to_point(measure_m, offset_m)),
            "route": route.route_id,
        }
        location |= {
            "measure_m": measure_m,
            "km": measure_m / 1000,
            "km_text": route.measure_to_km_text(measure_m),
        }
        provenance = {
            "asset_id": generate_asset_ids(len(measure_m)),
            "survey_id": "0" * 24,
            "presence": "present",
        }
        provenance |= {"first_seen": "2026-05-12", "last_seen": "2026-05-12", "confidence": 0.9, "views": 2}
        status = rng.choice(["detected", "review"], len(measure_m), p=[0.99, 0.01])
        return pd.DataFrame(location | provenance | {"offset_m": offset_m, "status": status} | fields)

    with open_transaction(path, write=True) as tables:
        for track, rail, offset_m in RAILS:
            for side, lateral_m in (("field", 0.12), ("gauge", -0.12)):
                rows = create_assets(0.6, offset_m + lateral_m, track=track, rail=rail, side=side)
                rows["condition"] = rng.choice(["normal", *FAULTS], len(rows), p=[0.99, 0.004, 0.003, 0.003])
                tables.insert_rows(ASSETS["fasteners"], rows)
            tables.insert_rows(
                ASSETS["rolling_marks"], create_assets(3, offset_m, track=track, rail=rail, reading="ok")
            )
            segments = create_assets(60, offset_m, track=track, rail=rail)
            tables.insert_rows(ASSETS["rail_joints"], segments)
            start_m, batch = (
                segments["measure_m"],
                np.cumsum(rng.random(len(segments)) < 0.05) + rng.integers(9),
            )
            segments = segments.assign(
                geom=[route.extract_line(from_m, from_m + 60, offset_m) for from_m in start_m],
                measure_from_m=start_m, measure_to_m=start_m + 60, length_m=60.0, profile="60E1",
                km_from=start_m / 1000, km_to=start_m / 1000 + 0.06,
                steel_grade=np.array(["R260", "R350HT", "R260", "R220", None])[batch % 5],
                grade_basis=np.array(["sourced", "unverified", "sourced", "unverified", None])[batch % 5],
                mill=np.array(["DO", "THYSSEN", "HY"])[batch % 3], year=1975 + batch * 7 % 50,
            )  # fmt: skip
            tables.insert_rows(ASSETS["rail_segments"], segments)
        for side in (-1, 1):
            for layer, offset_m in (("poles", 5.5), ("insulators", 5), ("insulators", 4.8), ("equipment", 4)):
                rows = create_assets(60, side * offset_m, kind="cantilever")
                tables.insert_rows(ASSETS[layer], rows.assign(geom=shapely.force_3d(rows["geom"], 100)))
        refresh_map(tables)


if __name__ == "__main__":
    directory = Path(sys.argv[1]).resolve()
    if not (directory / "million.gpkg").exists():
        create_inventory(directory / "million.gpkg")
    script = Path(__file__).with_name("map_speed_in_qgis.py")
    command = [
        *(qgis_python.find_qgis_command() or sys.exit(qgis_python.NOT_FOUND)),
        script,
        directory / "million.gpkg",
    ]
    with TemporaryDirectory() as plugins:
        build_plugin.write_plugin_source(Path(plugins))
        subprocess.run(
            command, env=os.environ | {"QT_QPA_PLATFORM": "offscreen", "PYTHONPATH": plugins}, check=True
        )
