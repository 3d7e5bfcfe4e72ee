"""Generate timing inputs at the typical size times SCALE: `python -m benchmarks.inputs NAME DIRECTORY SCALE`.

Images are rendered once, next to DIRECTORY, and repeated at new positions. The synthetic track and the
chessboard renderer are deliberately those of the tests, so run this from the root of a checkout.
"""

import re
import shutil
import sys
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import cv2
import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

import rail_gis
from benchmarks.fastener_speed import render_run as render_fasteners
from rail_gis.geo.linear_referencing.route import Route
from rail_gis.inventory.repository import store_routes, store_survey
from tests.support.survey_factories import EAST, NORTH, UTM
from tests.support.synthetic_track import SyntheticTrack
from tests.vehicle.stereo.test_stereo import CHESS, make_rig, render_pair

SEED = 9001
WEB_STEP_M = 0.25


def render_once(directory, simulate, **options):
    if not (directory / "truth.gpkg").exists():
        shutil.rmtree(directory, ignore_errors=True)
        simulate(directory, SEED, **options)
    return directory


def generate_flight(directory, scale):
    """200 photos of 12 MP, as strips of 50 that lie side by side, and a `few` to use as plain images."""
    source = render_once(directory.with_name("rendered-flight"), rail_gis.simulate_flight, length_m=480)
    for strip in range(4 * scale):
        (directory / f"photos/{strip}").mkdir(parents=True)
        for photo in sorted(source.glob("*.[jJ][pP][gG]")):
            head, lon, tail = re.split(rb'(?<=GpsLongitude=")([^"]+)', photo.read_bytes(), maxsplit=1)
            moved = f"{float(lon) + 0.012 * strip:+0{len(lon)}.9f}".encode()
            (directory / f"photos/{strip}" / photo.name).write_bytes(head + moved + tail)
    (directory / "few").mkdir()
    for photo in sorted(directory.glob("photos/0/*"))[: 4 * scale]:
        (directory / "few" / photo.name).hardlink_to(photo)


def generate_web(directory, scale):
    """1 km from one web camera."""
    run = render_once(
        directory.with_name("rendered-run"), rail_gis.simulate_run, length_m=200, both_sides=False
    )
    head, camera, *_ = (run / "run.toml").read_text().split("[[camera]]")
    (directory / "run.toml").write_text(f"{head}[[camera]]{camera}")
    route, name = re.search(r'route = "(.*)"', head)[1], re.search(r'frames = "(.*)"', camera)[1]
    frames, length_m = sorted((run / name).iterdir()), 1000 * scale
    steps = range(round(length_m / WEB_STEP_M))
    (directory / name).mkdir()
    for number in steps:
        (directory / name / f"{number:07d}.jpg").hardlink_to(frames[number % len(frames)])
    # The frames must keep their recording direction, or the marks' characters would not be merged.
    steps = steps[:: 1 if '"rising"' in head else -1]
    rows = (f"{number},{(1 + step * WEB_STEP_M) / 1000:.6f}\n" for number, step in enumerate(steps))
    (directory / "odometry.csv").write_text("frame,km\n" + "".join(rows))
    line = shapely.linestrings([(EAST, NORTH), (EAST + length_m + 2, NORTH)])
    gpd.GeoDataFrame({"route": [route]}, geometry=[line], crs=UTM).to_file(directory / "route.gpkg")


def generate_fasteners(directory, scale):
    """10 km from one fastener camera of 1024 x 1024 px."""
    render_fasteners(directory, round(6500 * scale), 1024)


def generate_routes(directory, scale):
    """150 winding routes of 20 km, each in ten sections with a point every 20 m."""
    rng, rows = np.random.default_rng(SEED), []
    for number in range(150 * scale):
        heading = rng.uniform(0, 7) + np.sin(np.arange(1001) / rng.uniform(30, 200))
        xy = 20 * np.c_[np.cos(heading), np.sin(heading)].cumsum(axis=0) + rng.uniform(-15e4, 15e4, 2)
        for section in range(10):
            line = shapely.linestrings(xy[100 * section : 100 * section + 101] + np.array([EAST, NORTH]))
            rows.append(
                {
                    "route": f"{1000 + number}",
                    "km_from": 2 * section,
                    "km_to": 2 * section + 2,
                    "geometry": line,
                }
            )
    gpd.GeoDataFrame(rows, crs=UTM).to_file(directory / "lines.gpkg")


def generate_boards(directory, scale):
    """Ten pairs of chessboard photos."""
    rng, board = np.random.default_rng(SEED), cv2.blur(np.uint8(CHESS), (3, 3))
    for number in range(10 * scale):
        pair = render_pair(make_rig((-0.04, 0, 0)), board, rng.uniform(-25, 25, 3) / (1, 1, 3), 0.45, 0.001)
        for side, pixels in zip(("left", "right"), pair, strict=True):
            cv2.imwrite(directory / f"{side}{number}.png", pixels)


def generate_inventory(directory, scale):
    """Three runs, a year apart, over 15 km with 100,000 fasteners, and the owner's register of the rails."""
    length_m = 15_000 * scale
    measures_m = np.arange(0, length_m + 100, 20)
    route = Route.from_line("R1", UTM, np.c_[EAST + 300 * np.sin(measures_m / 500), NORTH + measures_m])
    railway, covers = (
        SyntheticTrack.generate(SEED, length_m, faulty=0.005),
        list(pairwise(range(0, length_m + 1, 500))),
    )
    batch = (railway.segments["measure_from_m"] // 1000).astype(int)  # rails are laid a kilometre at a time
    segments = railway.segments.assign(
        year=1975 + batch * 7 % 47,
        mill=np.array(["DO", "HY", "TSTG"])[batch % 3],
        steel_grade=np.array(["R260", "R260", "R200", None])[batch % 4],
        profile="60E1",
    )
    railway = replace(railway, segments=segments)
    store_routes(directory / "inventory.gpkg", [route])
    for year in range(3):
        railway = railway.with_wear(year, 0.002, 0.1)
        run = railway.make_run(f"run{year}", 2024 + year, covers, offset_m=2.0 * year, route=route)
        store_survey(directory / "inventory.gpkg", replace(run, models={"fasteners": "0"}))
    km = np.arange(0, length_m - 25, 25) / 1000
    register = pd.DataFrame({"from": km, "to": km + 0.025, "rolled": 1998, "laid": 1999, "tonnage": 400})
    register.round(3).to_csv(directory / "register.csv", index_label="id")


if __name__ == "__main__":
    name, target, scale = sys.argv[1:]
    Path(target).mkdir(parents=True)
    globals()[f"generate_{name}"](Path(target), int(scale))
