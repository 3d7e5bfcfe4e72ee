"""Small surveys beside one straight route, and helpers that read and edit an inventory."""

import sqlite3
from contextlib import closing
from datetime import date

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from pyproj import CRS

from rail_gis.geo.linear_referencing.route import Route
from rail_gis.inventory.repository import read_layer
from rail_gis.survey import Survey

UTM = CRS("EPSG:25832")
EAST, NORTH = 600_000.0, 5_600_000.0
ROUTE = Route.from_line("R1", UTM, [(EAST, NORTH), (EAST + 1000, NORTH)], km_from=12.0)
RAIL_OFFSET_M = {"left": -0.75, "right": 0.75}
CROP = b"\xff\xd8\xff\xd9"
OLD_MARK = {
    "mill": "THYSSEN",
    "steel_grade": "R260",
    "grade_basis": "sourced",
    "year": 1998,
    "profile": "60E1",
}
NEW_MARK = {
    "mill": "DO",
    "steel_grade": "R350HT",
    "grade_basis": "unverified",
    "year": 2024,
    "profile": "60E2",
}


def _make_frame(rows):
    return gpd.GeoDataFrame(rows, geometry="geometry", crs=UTM) if rows else gpd.GeoDataFrame(geometry=[])


def _make_survey(name, kind, year, sightings, coverage, **overrides):
    observations = [
        {"layer": layer, "key": key, "image": f"{key}.jpg", "label": layer, "score": 0.9, "crop": CROP}
        for layer, rows in sightings.items()
        for key in range(len(rows))
    ]
    return Survey(
        survey_id=name,
        kind=kind,
        name=name,
        source=f"/surveys/{name}",
        surveyed_on=year and date(year, 5, 12),
        crs=UTM,
        models={"model": "abc"},
        sightings={layer: _make_frame(rows) for layer, rows in sightings.items()},
        observations=pd.DataFrame(observations),
        coverage=_make_frame(coverage),
        images=10,
        **overrides,
    )


def make_flight(name, year, poles, *, covers=(-20, 400), bias=(0, 0, 0), height_m=8.0, **overrides):
    """Poles at these measures, 4 m right of the axis, each with two insulators and a cantilever."""

    def make_point(measure_m, offset_m, up_m):
        return shapely.Point(np.array([EAST + measure_m, NORTH - offset_m, 100 + up_m]) + bias)

    sightings = {
        "poles": [
            {"geometry": make_point(at, 4, 0), "height_m": height_m, "confidence": 0.9} for at in poles
        ],
        "insulators": [
            {"geometry": make_point(at, 3.5, up_m), "pole_key": key}
            for key, at in enumerate(poles)
            for up_m in (5.5, 7.0)
        ],
        "equipment": [
            {"geometry": make_point(at, 2, 6.5), "kind": "cantilever", "pole_key": key}
            for key, at in enumerate(poles)
        ],
    }
    area = shapely.box(EAST + covers[0], NORTH - 30, EAST + covers[1], NORTH + 30)
    coverage = [{"layer": layer, "geometry": area} for layer in sightings]
    photos = _make_frame(
        [{"name": "DJI_0001.JPG", "yaw": 90.0, "pitch": -90.0, "geometry": make_point(0, 0, 50)}]
    )
    return _make_survey(name, "flight", year, sightings, coverage, photos=photos, **overrides)


def make_run(
    name, year, *, fasteners=None, pieces=(), covers=(0, 100), track="1", track_offset_m=0.0, rail="left"
):
    """`fasteners` maps measures to conditions, and `pieces` lists (from, to, what the marks say)."""
    offset_m = track_offset_m + RAIL_OFFSET_M[rail]
    position = {"route": "R1", "track": track, "rail": rail}
    sightings = {
        "fasteners": [
            position
            | {
                "geometry": shapely.Point(ROUTE.measure_to_point([at], offset_m)[0]),
                "condition": condition,
                "side": "field",
                "accuracy_m": 0.03,
            }
            for at, condition in (fasteners or {}).items()
        ],
        "rail_segments": [
            position | marks | {"geometry": ROUTE.extract_line(start, end, offset_m)}
            for start, end, marks in pieces
        ],
    }
    interval = {
        "measure_from_m": covers[0],
        "measure_to_m": covers[1],
        "geometry": ROUTE.extract_line(*covers, offset_m),
    }
    return _make_survey(
        name, "run", year, sightings, [position | interval | {"layer": layer} for layer in sightings]
    )


def read_rows(path, layer, *fields):
    """The layer's rows along the route, as tuples with rounded numbers and None for NULL."""
    frame = (
        read_layer(path, layer).sort_values("measure_m", kind="stable")[list(fields)].round(3).astype(object)
    )
    return list(frame.where(frame.notna(), None).itertuples(index=False, name=None))


def read_column(path, layer, field):
    return [value for (value,) in read_rows(path, layer, field)]


def make_point_blob(measure_m, offset_m, *z):
    return (
        b"GP\0\1"
        + (25832).to_bytes(4, "little")
        + shapely.to_wkb(shapely.Point(EAST + measure_m, NORTH - offset_m, *z), flavor="iso")
    )


def execute_sql(path, sql, *parameters):
    """Run SQL as a GeoPackage editor would, with the functions that the spatial index needs."""
    with closing(sqlite3.connect(path)) as db, db:
        db.create_function("ST_IsEmpty", 1, lambda blob: False)
        for at, name in enumerate(("ST_MinX", "ST_MinY", "ST_MaxX", "ST_MaxY")):
            db.create_function(name, 1, lambda blob, at=at: shapely.from_wkb(blob[8:]).bounds[at])
        return db.execute(sql, parameters).fetchall()
