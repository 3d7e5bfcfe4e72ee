"""Every writing command rejects a file that is not a supported inventory, before any processing."""

import json

import pyogrio
import pytest
from typer.testing import CliRunner

from rail_gis.cli import app
from rail_gis.inventory.storage.snapshots import take_snapshot
from rail_gis.resources import get_resource_directory
from tests.support.survey_factories import execute_sql, make_flight

SAMPLE, INV = get_resource_directory("sample_data"), "inventory.gpkg"
WRITING_COMMANDS = [
    ["demo", "."],
    ["route", SAMPLE / "route.geojson", "-o", INV],
    ["drone", SAMPLE / "flight", "-o", INV],
    ["vehicle", SAMPLE / "run", "-o", INV],
    ["info", INV],
    ["remove", INV, "run"],
    ["restore", INV],
    ["confirm-sign", INV, "SL", "--grade", "R260"],
    ["spot-check", INV],
    ["plan", INV],
    ["compare", INV, "register.csv"],
    # These only migrate an inventory, and write beside it.
    ["review", INV],
    ["report", INV, "-o", "report.html"],
    ["export", INV, "-o", "export.csv"],
    ["labels", INV, "-o", "labels"],
]
INVALID_FILE_WRITERS = {
    "text": lambda path: path.write_text("km;pole\n12,1;7\n"),
    "GeoPackage": lambda path: pyogrio.write_dataframe(
        make_flight("a", 2026, [50]).photos, path, layer="routes"
    ),
    "SQLite": lambda path: execute_sql(path, "CREATE TABLE surveys (name)"),
    "directory": lambda path: path.mkdir(),
}


def read_contents(directory):
    return {path: path.is_file() and path.read_bytes() for path in directory.rglob("*")}


@pytest.mark.parametrize("kind", [*INVALID_FILE_WRITERS, "newer"])
def test_commands_reject_invalid_inventory_before_processing(inventory, kind, monkeypatch):
    monkeypatch.chdir(inventory.parent)
    path = inventory.rename(inventory.with_name(INV))
    path.with_name("register.csv").write_text("pole;km\n1;12.1\n")
    take_snapshot(path, "test")
    if kind == "newer":
        execute_sql(path, "UPDATE gpkgext_rail_gis SET format_version = 99")
    else:
        path.unlink()
        INVALID_FILE_WRITERS[kind](path)
    before = read_contents(path.parent)
    for arguments in WRITING_COMMANDS:
        done = CliRunner().invoke(app, [*map(str, arguments), "--json"])
        assert done.exit_code == 2, (arguments, done.exception)
        events = [json.loads(line) for line in done.stdout.splitlines()]
        assert [event["event"] for event in events] == ["error"], arguments
        assert events[0]["message"].startswith(INV), arguments
        assert ("newer Rail GIS" if kind == "newer" else "not a Rail GIS inventory") in events[0]["message"]
        assert read_contents(path.parent) == before, arguments
