import json

import geopandas as gpd
import numpy as np
import pytest
from orthority.camera import BrownCamera
from orthority.param_io import _rpy_to_opk
from rasterio.crs import CRS

import rail_gis
from rail_gis.simulation.aerial.camera import SimulatedCamera
from rail_gis.simulation.aerial.flight import _reference_yaw_to_true_north
from rail_gis.simulation.alignment import Alignment, to_lonlat


@pytest.mark.parametrize(("yaw", "pitch"), [(0, -45), (123, -60), (-70, -90), (200, -30)])
def test_camera_projection_matches_orthority(yaw, pitch):
    """The input is the yaw from true north, so the grid convergence is checked too."""
    alignment = Alignment(3, 100)
    camera = SimulatedCamera(np.array([5.0, -7, 40]), yaw, pitch, 0, 3000, (2010, 1490), (4000, 3000), -0.06)
    lon, lat = to_lonlat(alignment.origin + camera.position[:2])
    rpy = np.radians([0, pitch + 90, _reference_yaw_to_true_north(camera, alignment).yaw_deg])
    opk = _rpy_to_opk(rpy, (lat, lon, 40), CRS.from_epsg(25832), CRS.from_epsg(4326))
    reference = BrownCamera(
        (4000, 3000), 3000, (4000, 3000), cx=10 / 4000, cy=-10 / 4000, k1=-0.06, xyz=camera.position, opk=opk
    )
    points = camera.position + 50 * camera.pixel_to_ray(
        np.random.default_rng(0).uniform(0, camera.size_px, (50, 2))
    )
    assert camera.world_to_pixel(points)[0] == pytest.approx(
        reference.world_to_pixel(points.T).T + 0.5, abs=0.1
    )


def test_camera_roll_matches_dji_convention():
    right = SimulatedCamera(np.zeros(3), 0, -30, 2, 1, (0, 0), (1, 1)).axes[0]
    assert right == pytest.approx((0.999, -0.017, -0.030), abs=1e-3)


def test_simulate_run_is_deterministic(tmp_path):
    results = [rail_gis.simulate_run(tmp_path / name, 4, length_m=10) for name in "ab"]
    assert results[0].images == 4 * 40 + 7
    for path in (tmp_path / "a").rglob("*.jpg"):
        assert path.read_bytes() == (tmp_path / "b" / path.relative_to(tmp_path / "a")).read_bytes()
    assert set(gpd.read_file(tmp_path / "a/truth.gpkg", layer="rail_segments")["rail"]) == {"left", "right"}


def test_simulate_flight_labels_every_true_class(tmp_path):
    rail_gis.simulate_flight(tmp_path, 1, length_m=80, megapixels=0.1)
    labels = json.loads((tmp_path / "labels.json").read_text())
    labelled = {labels["categories"][box["category_id"] - 1]["name"] for box in labels["annotations"]}
    assert labelled == {
        "pole",
        "insulator",
        *gpd.read_file(tmp_path / "truth.gpkg", layer="equipment")["kind"],
    }


def test_simulate_flight_leaves_no_directory_when_interrupted(tmp_path):
    def raise_interrupt(*_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        rail_gis.simulate_flight(tmp_path / "flight", length_m=20, megapixels=0.05, progress=raise_interrupt)
    assert list(tmp_path.iterdir()) == []


def test_simulate_run_raises_when_directory_not_empty(tmp_path):
    (tmp_path / "run.toml").write_text("mine")
    with pytest.raises(rail_gis.RailGisError, match="not empty"):
        rail_gis.simulate_run(tmp_path)
    assert (tmp_path / "run.toml").read_text() == "mine"
