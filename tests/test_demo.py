import json
import shutil
import subprocess
import sys
from pathlib import Path

import geopandas as gpd
import numpy as np
import pytest
from scipy.spatial import KDTree

from rail_gis.inventory.repository import read_layer
from rail_gis.resources import get_resource_directory

ROOT = Path(__file__).parents[1]
# The command, failing on any attempt to reach a network or to import torch.
GUARDED_MAIN = """
import os, sys
def guard(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo") or (event == "import" and arguments[0] == "torch"):
        print("forbidden:", event, arguments[0], file=sys.stderr)
        os._exit(9)
sys.addaudithook(guard)
from rail_gis.cli import main
main()
"""


def run_command(*arguments, **options):
    return subprocess.run(
        [sys.executable, "-c", GUARDED_MAIN, *arguments], capture_output=True, text=True, **options
    )


@pytest.fixture(scope="module")
def wheel_directory(tmp_path_factory):
    """The wheel, unpacked. A command that starts in this directory runs that code."""
    directory = tmp_path_factory.mktemp("site")
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", directory], cwd=ROOT, check=True
    )
    shutil.unpack_archive(next(directory.glob("*.whl")), directory, "zip")
    return directory


@pytest.fixture(scope="module")
def demo(tmp_path_factory, wheel_directory):
    directory = tmp_path_factory.mktemp("demo") / "Zürich line"
    process = run_command("demo", directory, "--json", cwd=wheel_directory)
    assert process.returncode == 0, process.stderr
    return directory, [json.loads(line) for line in process.stdout.splitlines()]


def read_truth(layer, crs):
    return gpd.read_file(ROOT / "tests/sample_truth.gpkg", layer=layer).to_crs(crs)


def test_demo_prints_progress_then_result(demo):
    directory, events = demo
    assert {event["event"] for event in events[:-1]} == {"progress"}
    assert events[-1]["flight"]["skipped"] == events[-1]["run"]["skipped"] == []
    assert sorted(path.name for path in directory.iterdir()) == ["inventory.gpkg", "map.png"]
    assert read_layer(directory / "inventory.gpkg", "surveys")["simulated"].all()


@pytest.mark.parametrize(
    ("layer", "tolerance_m", "min_fraction"),
    [("poles", 1, 1), ("insulators", 0.7, 0.85), ("rail_joints", 0.25, 1)],
)
def test_demo_detects_each_asset_once_within_tolerance(demo, layer, tolerance_m, min_fraction):
    detected = read_layer(demo[0] / "inventory.gpkg", layer).query("status == 'detected'")
    expected, has_z = read_truth(layer, detected.crs), bool(detected.has_z.all())
    distance_m, nearest = KDTree(expected.get_coordinates(include_z=has_z)).query(
        detected.get_coordinates(include_z=has_z)
    )
    assert len(set(nearest[distance_m < tolerance_m])) >= min_fraction * max(len(expected), len(detected))


def test_demo_reads_grade_and_year_of_every_rail_segment(demo):
    detected = read_layer(demo[0] / "inventory.gpkg", "rail_segments").sort_values(["rail", "km_from"])
    expected = read_truth("rail_segments", detected.crs).sort_values(["rail", "km_from"])
    fields = ["rail", "steel_grade", "year", "profile"]
    assert detected[fields].to_numpy().tolist() == expected[fields].to_numpy().tolist()
    assert detected["km_from"].to_numpy() == pytest.approx(expected["km_from"], abs=0.0003)


def test_demo_counts_fasteners_once_and_classifies_faults(demo):
    detected = read_layer(demo[0] / "inventory.gpkg", "fasteners")
    expected = read_truth("fasteners", detected.crs)
    assert len(detected) == pytest.approx(len(expected), abs=4)
    nearest = KDTree(detected.get_coordinates()).query(expected.get_coordinates())[1]
    is_correct = detected["condition"].to_numpy()[nearest] == expected["condition"]
    assert is_correct.mean() > 0.99
    assert np.mean(is_correct[expected["condition"].str.startswith("missing")]) > 0.85


def test_demo_rerun_keeps_assets(wheel_directory, demo):
    before = read_layer(demo[0] / "inventory.gpkg", "poles")
    assert "Simulated flight" in run_command("demo", demo[0], cwd=wheel_directory, check=True).stdout
    assert read_layer(demo[0] / "inventory.gpkg", "poles").equals(before)


@pytest.mark.parametrize("name", ["drone", "vehicle"])
def test_survey_command_exits_2_for_missing_directory(tmp_path, name):
    process = run_command(name, tmp_path / "absent", "-o", tmp_path / "a.gpkg")
    assert (process.returncode, process.stderr.count("\n")) == (2, 1)
    assert "absent" in process.stderr
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("model", "category"), [("structures", "pole"), ("tracks", "track")])
def test_detect_writes_coco(tmp_path, model, category):
    run_command(
        "detect",
        model,
        get_resource_directory("sample_data") / "flight",
        "-o",
        tmp_path / "a.json",
        check=True,
    )
    coco = json.loads((tmp_path / "a.json").read_text())
    names = {row["id"]: row["name"] for row in coco["categories"]}
    assert (
        sum(names[box["category_id"]] == category and box["score"] > 0.5 for box in coco["annotations"]) > 10
    )


def test_wheel_includes_small_sample_that_demo_uses(wheel_directory, demo):
    assert sum(path.stat().st_size for path in wheel_directory.glob("rail_gis/sample_data/**/*.*")) < 7e6
    assert (
        read_layer(demo[0] / "inventory.gpkg", "surveys")["source"].str.contains(wheel_directory.name).all()
    )
