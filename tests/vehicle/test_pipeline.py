"""Whole runs with the bundled models."""

import shutil

import geopandas as gpd
import numpy as np
import pytest
import shapely

from rail_gis import load_routes, process_run, simulate_run
from rail_gis.inventory.repository import read_layer

MARK_FIELDS = ["mill", "steel_grade", "year", "profile"]


def test_process_run_matches_simulated_truth(tmp_path):
    run, inventory = tmp_path / "run", tmp_path / "inventory.gpkg"
    simulate_run(run, 100, length_m=30, both_sides=False)
    truth = {
        layer: gpd.read_file(run / "truth.gpkg", layer=layer) for layer in ("rail_segments", "fasteners")
    }
    (run / "truth.gpkg").unlink()
    damaged = run / "left_field" / "000050.jpg"
    damaged.write_bytes(damaged.read_bytes()[:5000])
    load_routes(run / "route.geojson", inventory)

    result = process_run(run, inventory)

    assert [skip.item for skip in result.skipped] == ["left_field/000050.jpg"]
    segments = read_layer(inventory, "rail_segments")
    for _, expected in truth["rail_segments"].query("km_to - km_from > 0.01").iterrows():
        rail_segments = segments[segments["rail"] == expected["rail"]]
        segment = rail_segments[
            (rail_segments["km_from"] < expected["km"]) & (rail_segments["km_to"] > expected["km"])
        ].iloc[0]
        assert (segment["status"], *segment[MARK_FIELDS]) == ("detected", *expected[MARK_FIELDS])
        assert segment.geometry.hausdorff_distance(expected.geometry) < 0.4
    assert result.assets["fasteners"] == pytest.approx(len(truth["fasteners"]), abs=4)
    crops = read_layer(inventory, "observations").dropna(subset="crop")
    assert set(read_layer(inventory, "rolling_marks")["asset_id"]) <= set(crops["asset_id"])


def test_process_run_locates_real_frames_on_real_route(tmp_path, real_data):
    line = real_data / "routes/db/line_5830_passau_obertraubling.geojson"
    run, inventory = tmp_path / "run", tmp_path / "inventory.gpkg"
    shutil.copytree(real_data / "fasteners-topdown/images/val", run / "top")
    numbers = sorted(int(path.stem.removeprefix("imageyolo")) for path in (run / "top").iterdir())
    # The frames do not follow each other, so the log sets them 10 m apart.
    (run / "odometry.csv").write_text("frame,km\n" + "".join(f"{n},{20 + n / 100}\n" for n in numbers))
    (run / "run.toml").write_text(
        'route = "5830"\ntrack = "1"\ntrack_offset_m = 0\ndate = 2026-05-12\nfacing = "rising"\n'
        '[[camera]]\nname = "top"\nframes = "top"\nsees = "fasteners"\nrail = "both"\nforward = "up"\n'
        "frame_length_m = 2.0\nframe_width_m = 3.4\n"
    )
    load_routes(line, inventory)

    process_run(run, inventory)

    fasteners = read_layer(inventory, "fasteners").query("condition != 'not_assessable'")
    labels = (real_data / "fasteners-topdown/labels/val").glob("*.txt")
    labelled = sum(int((np.loadtxt(path, ndmin=2)[:, 0] == 0).sum()) for path in labels)
    assert len(fasteners) == pytest.approx(labelled, rel=0.1)
    assert (fasteners["condition"] == "normal").mean() > 0.95
    assert fasteners.groupby(["rail", "side"]).size().min() > labelled / 5
    axis = shapely.union_all(gpd.read_file(line).to_crs(fasteners.crs).geometry)
    assert fasteners.distance(axis).between(0.5, 1.05).all()
    assert fasteners["km"].between(20.538, 20.662).all()
