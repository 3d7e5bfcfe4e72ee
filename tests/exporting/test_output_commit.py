"""Exports, reports and the demo replace only their own files, and name no local directory."""

import sqlite3
from contextlib import closing
from zipfile import ZipFile

import pytest
from pyogrio.errors import DataLayerError

from rail_gis import InputError, RailGisError, demo, export, report
from rail_gis.inventory.redaction import create_path_redactor
from tests.support.comparison_fixtures import read_directory
from tests.support.survey_factories import execute_sql


def append_row(path):
    path.write_bytes(path.read_bytes() + b"mine\n")


def add_member(path):
    with ZipFile(path, "a") as archive:
        archive.writestr("mine.txt", "mine")


@pytest.mark.parametrize(
    ("output_name", "edited_name", "modify"),
    [
        ("line.csv", "line_fasteners.csv", lambda path: path.write_text("mine")),
        ("line.csv", "line.csv", append_row),
        ("line.csv", "line.csv.data_dictionary.csv", append_row),
        ("line.shp", "line_poles.dbf", lambda path: path.write_text("mine")),
        ("line.gpkg", "line.gpkg", lambda path: execute_sql(path, "UPDATE poles SET status = 'rejected'")),
        ("line.xlsx", "line.xlsx", add_member),
        ("line.zip", "line.zip", add_member),
    ],
)
def test_export_rejects_users_file_and_edited_export(inventory, output_name, edited_name, modify):
    output = inventory.parent / "out" / output_name
    export(inventory, output, layers="poles")
    modify(output.with_name(edited_name))
    before = read_directory(output.parent)
    with pytest.raises(InputError, match=f"{edited_name} exists, and is not an earlier export"):
        export(inventory, output, layers="poles,fasteners")
    assert read_directory(output.parent) == before


@pytest.mark.parametrize("suffix", ["csv", "geojson", "shp"])
def test_export_replaces_exactly_the_earlier_exports_files(inventory, suffix):
    output = inventory.parent / "out" / f"-line 1.{suffix}"
    export(inventory, output)
    (user_file := output.with_stem("-line 1_notes")).write_text("mine")
    result = export(inventory, output, km_from=12.27, km_to=12.29)
    assert list(result.layers) == ["rail_segments"]
    assert sorted(map(str, output.parent.iterdir())) == sorted([*result.files, str(user_file)])


def test_export_keeps_edited_layer_that_it_does_not_write(inventory):
    export(inventory, output := inventory.with_name("line.shp"), layers="poles,fasteners")
    append_row(inventory.with_name("line_poles.dbf"))
    result = export(inventory, output, layers="fasteners", overwrite=True)
    assert ["line_poles.dbf was edited" in warning for warning in result.warnings] == [True]
    assert [path.name for path in output.parent.glob("line_*.shp")] == ["line_poles.shp"]


def test_export_replaces_geopackage_that_was_only_opened(inventory):
    export(inventory, output := inventory.with_name("line.gpkg"), layers="poles")
    execute_sql(output, "PRAGMA journal_mode = WAL")
    assert export(inventory, output, layers="fasteners").layers == {"fasteners": 4}


def test_export_translates_gdal_error_on_full_disk(inventory, monkeypatch):
    def raise_disk_full(*_, **__):
        raise DataLayerError("sqlite3_exec(COMMIT) failed: database or disk is full")

    monkeypatch.setattr("pyogrio.write_arrow", raise_disk_full)
    with pytest.raises(RailGisError, match=r"line\.gpkg cannot be written because the disk is full"):
        export(inventory, inventory.with_name("line.gpkg"))


def test_export_and_report_name_no_local_directory(inventory):
    execute_sql(
        inventory, "UPDATE surveys SET source = '/home/private/' || name, warnings = '/home/private/a.csv: x'"
    )
    execute_sql(
        inventory, "INSERT INTO skipped (item, reason) VALUES ('a.jpg', 'no image: /home/private/a.jpg')"
    )
    output_directory = inventory.parent / "out"
    export(inventory, output_directory / "line.csv", layers="all")
    report(inventory, output_directory / "report.html")
    contents = read_directory(output_directory)
    assert [name for name, content in contents.items() if b"private" in content] == []
    assert b"a.csv: x" in contents["report.html"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("/data/Line 5: north/run 1", "run 1"),
        (r"C:\Users\A B\run\top.mp4 is damaged; copy it", "top.mp4 is damaged; copy it"),
        (r"cannot read '\\server\share\a.jpg'", "cannot read 'a.jpg'"),
        ("top/000012.jpg at 80 km/h, 3 / 4 frames", "top/000012.jpg at 80 km/h, 3 / 4 frames"),
        (None, None),
    ],
)
def test_path_redactor_keeps_last_component(text, expected):
    with closing(sqlite3.connect(":memory:")) as db:
        db.execute("CREATE TABLE surveys AS SELECT '/data/Line 5: north/run 1' AS source")
        assert create_path_redactor(db)(text) == expected


def test_report_replaces_only_a_report(inventory):
    report(inventory, output := inventory.with_name("report.html"))
    report(inventory, output)
    output.write_text("<p>mine</p>")
    with pytest.raises(InputError, match="did not write it"):
        report(inventory, output)
    assert output.read_text() == "<p>mine</p>"


@pytest.mark.parametrize(
    ("name", "message"), [("inventory.gpkg", "holds real"), ("map.png", "did not write")]
)
def test_demo_rejects_real_inventory_and_users_map(inventory, name, message):
    content = inventory.read_bytes() if name == "inventory.gpkg" else b"mine"
    inventory.with_name(name).write_bytes(content)
    before = read_directory(inventory.parent)
    with pytest.raises(InputError, match=message):
        demo(inventory.parent)
    assert read_directory(inventory.parent) == before
