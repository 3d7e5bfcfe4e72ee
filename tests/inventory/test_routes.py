from dataclasses import replace

import geopandas as gpd
import numpy as np
import pytest
import shapely
from typer.testing import CliRunner

from rail_gis.cli import app
from rail_gis.errors import InputError
from rail_gis.inventory.repository import read_layer, store_routes, store_survey
from rail_gis.inventory.routes import find_route, load_routes
from rail_gis.vehicle.survey_builder import TrackSamples
from tests.support.survey_factories import ROUTE, make_flight


@pytest.fixture
def lines_path(tmp_path):
    """Two tracks, 4 m apart, whose fields have none of the names that are detected."""
    lines = [shapely.linestrings([(500_000, north), (501_000, north)]) for north in (5_600_000, 5_599_996)]
    fields = {"route": ["7", "7"], "anfang": [3.0, 3.0], "ende": [4.0, 4.0], "spur": ["1", "2"]}
    gpd.GeoDataFrame(fields, geometry=lines, crs=25832).to_file(tmp_path / "lines.gpkg")
    return tmp_path / "lines.gpkg"


def test_route_command_reads_named_km_and_track_fields(lines_path, tmp_path):
    inventory = tmp_path / "inventory.gpkg"
    options = ["--from-field", "anfang", "--to-field", "ENDE", "--track-field", "spur"]
    result = CliRunner().invoke(app, ["route", str(lines_path), "-o", str(inventory), *options])
    assert result.exit_code == 0, result.output
    route = find_route(inventory, "7")
    assert (route.basis, route.measure_to_km_text(250)[0]) == ("fields", "3.250")
    assert [route.get_track_offset(name, 250)[0] for name in "12"] == pytest.approx([0, 4])


def test_load_routes_stores_gauge_and_keeps_it_on_reload(lines_path, tmp_path):
    inventory = tmp_path / "inventory.gpkg"
    for gauge_mm, expected_mm, expected_offset_m in [
        (None, None, 0.75),
        (1000, 1000, 0.5325),
        (None, 1000, 0.5325),
        (1668, 1668, 0.8665),
    ]:
        load_routes(lines_path, inventory, gauge_mm=gauge_mm)
        route = find_route(inventory, None)
        assert (route.gauge_mm, route.rail_offset_m) == (expected_mm, pytest.approx(expected_offset_m))


@pytest.mark.parametrize("gauge_mm", [0, 1.435, 14_350, float("nan")])
def test_load_routes_raises_on_implausible_gauge(lines_path, tmp_path, gauge_mm):
    with pytest.raises(InputError, match="gauge in millimetres"):
        load_routes(lines_path, tmp_path / "inventory.gpkg", gauge_mm=gauge_mm)
    assert not (tmp_path / "inventory.gpkg").exists()


def test_pole_accuracy_includes_centreline_error_until_route_is_replaced(tmp_path):
    inventory, flight = tmp_path / "inventory.gpkg", make_flight("flight", 2025, [50])
    flight.sightings["poles"]["accuracy_m"] = 5.0
    store_routes(inventory, [replace(ROUTE, accuracy_m=12.0)])
    store_survey(inventory, flight)
    assert read_layer(inventory, "poles")["accuracy_m"].tolist() == [13.0]
    store_routes(inventory, [ROUTE])
    assert read_layer(inventory, "poles")["accuracy_m"].tolist() == [5.0]


def test_run_accuracy_includes_centreline_error():
    measure_m, zeros = np.array([0.0, 100.0]), np.zeros(2)
    track = TrackSamples(replace(ROUTE, accuracy_m=12.0), "1", measure_m, zeros, zeros + 5)
    assert track.build_address_fields(measure_m, zeros)["accuracy_m"].tolist() == [13.0, 13.0]
