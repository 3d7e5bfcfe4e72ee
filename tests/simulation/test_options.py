"""The options of `rail-gis simulate`, through the command line."""

import cv2
import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
from PIL import ExifTags, Image
from pyproj import Geod
from typer.testing import CliRunner

from rail_gis.cli import app

FLIGHT = ["flight", "--length-m", 10, "--megapixels", 1, "--step-m", 100, "--pitch-deg", -90]  # one photo
RUN = ["run", "--length-m", 10, "--field-side"]
PHOTO = "SIM_0001.JPG"


def run_simulation(output_directory, command, *options):
    arguments = ["simulate", command[0], output_directory, *command[1:], *options]
    result = CliRunner().invoke(app, list(map(str, arguments)))
    assert result.exit_code == 0, result.output
    return output_directory


def read_median_bgr(directory):
    return np.median(cv2.imread(directory / PHOTO), axis=(0, 1))


def read_lonlat(directory):
    with Image.open(directory / PHOTO) as image:
        tags = image.getexif().get_ifd(ExifTags.IFD.GPSInfo)
    return [
        np.array(tags[tag], float) @ (1, 1 / 60, 1 / 3600)
        for tag in (ExifTags.GPS.GPSLongitude, ExifTags.GPS.GPSLatitude)
    ]


def read_truth(directory, layer):
    return gpd.read_file(directory / "truth.gpkg", layer=layer)


@pytest.fixture(scope="module")
def summer_flight(tmp_path_factory):
    return run_simulation(tmp_path_factory.mktemp("flight"), FLIGHT, "--season", "summer")


@pytest.fixture(scope="module")
def default_run(tmp_path_factory):
    return run_simulation(tmp_path_factory.mktemp("run"), RUN)


def test_season_selects_ground_cover(summer_flight, tmp_path):
    blue, green, _ = read_median_bgr(summer_flight)
    assert green > blue + 20
    assert read_median_bgr(run_simulation(tmp_path, FLIGHT, "--season", "winter"))[0] > blue + 40


@pytest.mark.parametrize("option", ["--season", "--mast"])
def test_flight_rejects_unknown_choice(tmp_path, option):
    result = CliRunner().invoke(app, ["simulate", "flight", str(tmp_path / "flight"), option, "monsoon"])
    assert result.exit_code != 0
    assert f"Unknown {option[2:]} 'monsoon'" in result.output
    assert not list(tmp_path.iterdir())


def test_backgrounds_replaces_ground_cover(tmp_path):
    (tmp_path / "photos").mkdir()
    cv2.imwrite(tmp_path / "photos/magenta.png", np.full((64, 64, 3), (200, 0, 200), np.uint8))
    flight = run_simulation(
        tmp_path / "flight", FLIGHT, "--season", "summer", "--backgrounds", tmp_path / "photos"
    )
    blue, green, red = read_median_bgr(flight)
    assert min(blue, red) > green + 80


def test_gnss_bias_shifts_tags_but_not_truth(summer_flight, tmp_path):
    biased = run_simulation(tmp_path, FLIGHT, "--season", "summer", "--gnss-bias-m", 3)
    shift_m = Geod(ellps="GRS80").inv(*read_lonlat(summer_flight), *read_lonlat(biased))[2]
    assert shift_m == pytest.approx(3, abs=0.02)
    assert read_truth(biased, "photos").equals(read_truth(summer_flight, "photos"))


def test_next_track_runs_on_other_track_of_same_route(default_run, tmp_path):
    other_run = run_simulation(tmp_path, RUN, "--next-track")
    first, second = (read_truth(run, "fasteners") for run in (default_run, other_run))
    assert sorted([*first["track"].unique(), *second["track"].unique()]) == ["1", "2"]
    assert abs(first["offset_m"].mean() - second["offset_m"].mean()) == pytest.approx(4)
    assert (other_run / "route.geojson").read_bytes() == (default_run / "route.geojson").read_bytes()


def test_odometry_offset_shifts_log_but_not_truth(default_run, tmp_path):
    shifted_run = run_simulation(tmp_path, RUN, "--odometry-offset-m", -2)
    first_km, second_km = (pd.read_csv(run / "odometry.csv")["km"] for run in (default_run, shifted_run))
    assert (second_km - first_km).to_numpy() == pytest.approx(-0.002, abs=2e-6)
    assert read_truth(shifted_run, "fasteners").equals(read_truth(default_run, "fasteners"))
