import json

import pytest
from typer.testing import CliRunner

import rail_gis
from rail_gis.cli import app

LINE = {
    "type": "Feature",
    "properties": {"route": "W1", "km_from": 12.0, "km_to": 13.112},
    "geometry": {"type": "LineString", "coordinates": [[-3.0, 51.0], [-3.0, 51.01]]},
}


def invoke_command(*arguments):
    result = CliRunner().invoke(app, [*map(str, arguments), "--json"])
    return result.exit_code, json.loads(result.stdout.splitlines()[-1])


@pytest.fixture(scope="module")
def inventory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("routes")
    (directory / "line.geojson").write_text(json.dumps(LINE))
    exit_code, result = invoke_command(
        "route", directory / "line.geojson", "-o", directory / "inv.gpkg", "--crs", "EPSG:27700"
    )
    assert (exit_code, result["crs"], result["routes"][0]["km_to"]) == (0, "EPSG:27700", "13.112")
    return directory / "inv.gpkg"


def test_locate_converts_in_both_directions(inventory):
    _, location = invoke_command("locate", inventory, "--route", "w1", "--km", "12,5 + 56")
    assert (location["lon"], location["lat"]) == pytest.approx((-3.0, 51.005), abs=1e-6)
    _, location = invoke_command("locate", inventory, "--route", "W1", "--lonlat", -2.9999, 51.005)
    assert (location["km_text"], location["offset_m"]) == ("12.556", pytest.approx(7.0, abs=0.05))


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        (["--route", "W2", "--km", "12.5"], "closest: W1"),
        (["--route", "W1", "--km", "-0.5"], "runs from 12.000 to 13.112"),
        (["--route", "W1", "--lonlat", 51.005, -3.0], "longitude first"),
        (["--route", "W1", "--km", "12500"], "in metres, write 12.500"),
        (["--route", "W1"], "either"),
    ],
)
def test_locate_rejects_invalid_arguments(inventory, arguments, expected_message):
    exit_code, result = invoke_command("locate", inventory, *arguments)
    assert exit_code == 2
    assert expected_message in result["message"]


def test_route_command_passes_gauge(monkeypatch):
    def load_routes(*_, gauge_mm, **__):
        raise rail_gis.InputError(str(gauge_mm))

    monkeypatch.setattr(rail_gis, "load_routes", load_routes)
    assert invoke_command("route", "line.shp", "-o", "inv.gpkg", "--gauge-mm", 1000)[1]["message"] == "1000.0"


def test_route_command_rejects_crs_change(inventory):
    exit_code, result = invoke_command(
        "route", inventory.with_name("line.geojson"), "-o", inventory, "--crs", "EPSG:32630"
    )
    assert exit_code == 2
    assert "already in" in result["message"]
