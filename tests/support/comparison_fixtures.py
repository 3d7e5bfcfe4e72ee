"""A surveyed double track on the route R1, which starts at km 12.

Poles stand right of it at 50, 100, 150 and 200 m, with coverage up to 400 m. Track 1, on the centreline,
was surveyed from 0 to 300 m, and the left rail of track 2, 4.5 m to the left, from 0 to 100 m.
"""

from dataclasses import replace
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from rail_gis.geo.crs import to_lonlat
from rail_gis.geo.linear_referencing.chainage import Chainage, Section
from rail_gis.inventory.repository import read_layer, store_routes, store_survey
from tests.support.survey_factories import NEW_MARK, OLD_MARK, ROUTE, UTM, make_flight, make_run

PLUG = {**OLD_MARK, "mill": "DO", "year": 2016, "is_repair": True}
LEFT_SEGMENTS = [(0, 120, OLD_MARK), (120, 126, PLUG), (126, 200, OLD_MARK), (200, 300, NEW_MARK)]
FASTENERS = {10.0: "normal", 10.6: "missing_clip", 11.2: "normal", 250.0: "missing_nut"}


def build_inventory(path):
    store_routes(path, [ROUTE])
    store_survey(path, make_flight("flight", 2025, [50, 100, 150, 200]))
    store_survey(path, make_run("left", 2025, pieces=LEFT_SEGMENTS, fasteners=FASTENERS, covers=(0, 300)))
    store_survey(path, make_run("right", 2025, pieces=[(0, 300, OLD_MARK)], covers=(0, 300), rail="right"))
    store_survey(path, make_run("next", 2025, pieces=[(0, 100, NEW_MARK)], track="2", track_offset_m=-4.5))


def build_inventory_with_jumps(path):
    """Km 12.1 to 12.3 occur twice, from 100 and from 300 m, and at 600 m km jumps from 12.4 to 13."""
    sections = [
        (0, 100, 12, 12.1),
        (100, 300, 12.1, 12.3, 12.0),
        (300, 600, 12.1, 12.4),
        (600, 1000, 13, 13.4),
    ]
    store_routes(path, [replace(ROUTE, chainage=Chainage(Section(*section) for section in sections))])
    store_survey(path, make_flight("flight", 2025, [50, 150, 350, 650]))
    store_survey(
        path, make_run("run", 2025, pieces=[(400, 600, OLD_MARK), (600, 900, NEW_MARK)], covers=(400, 900))
    )


def copy_inventory(builder, path):
    """Write the inventory that `builder` makes to `path`. Each builder runs once per process."""
    path.write_bytes(_build_bytes(builder))
    return path


@cache
def _build_bytes(builder):
    with TemporaryDirectory() as directory:
        builder(path := Path(directory) / "inventory.gpkg")
        return path.read_bytes()


def read_values(path, layer, *fields, where="fid > 0"):
    """Return rows in route order as tuples, with numbers rounded to integers and None for NULL."""
    frame = read_layer(path, layer).query(where).sort_values("measure_m", kind="stable")[list(fields)]
    frame = frame.round(0).astype(object)
    return list(frame.where(frame.notna(), None).itertuples(index=False, name=None))


def get_pole_lonlat(measure_m):
    return to_lonlat(UTM, ROUTE.measure_to_point([measure_m], 4))[0].tolist()


def write_register(inventory, text, name="register.csv", encoding="utf-8"):
    path = inventory.with_name(name)
    path.write_text(text, encoding=encoding)
    return path


def read_differences(inventory, *fields, where="fid > 0"):
    return read_values(inventory, "comparison", "result", *fields, where=where)


def read_directory(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}
