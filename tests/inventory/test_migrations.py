"""Inventories that the released versions wrote: two flights and two runs each, then edited.

The format-2 file has rows in every layer, with decisions, a plan, a comparison, and a user's own column,
layer, style and trigger.
"""

import lzma
import sqlite3
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pyogrio
import pytest

import rail_gis
from rail_gis import InventoryError
from rail_gis.geo.linear_referencing.route import Route
from rail_gis.inventory.repository import read_layer, store_routes, store_survey
from rail_gis.inventory.storage.ddl import HIDDEN_TABLES
from rail_gis.inventory.storage.snapshots import list_snapshots
from rail_gis.schema.layers import FORMAT_VERSION, LAYERS, Field, Layer
from tests.support.survey_factories import EAST, NORTH, UTM, execute_sql, make_flight, read_rows


@pytest.fixture
def unpack_inventory(tmp_path):
    def unpack_format(version):
        path = tmp_path / "old.gpkg"
        path.write_bytes(lzma.decompress(Path(__file__).with_name(f"format-{version}.gpkg.xz").read_bytes()))
        return path

    return unpack_format


def read_cells(path):
    """Map (table, fid, column) to the stored value, for the layers, the hidden tables and users' tables."""
    cells = {}
    with closing(sqlite3.connect(path)) as db:
        tables = "SELECT t.name FROM sqlite_master AS t, pragma_table_info(t.name) AS c WHERE c.name = 'fid'"
        for (table,) in db.execute(tables).fetchall():
            cursor = db.execute(f"SELECT * FROM {table}")
            columns = [column[0].lower() for column in cursor.description]
            cells |= {
                (table, row[0], name): v for row in cursor for name, v in zip(columns, row, strict=True)
            }
    return cells


# Format 1 left these NULL until the next survey. Linking fills them in.
FILLED_IN_FORMAT_1 = {
    *(("poles", 5, column) for column in ("route", "km", "km_text", "measure_m", "offset_m", "edited")),
    ("poles", 1, "edited"),
    ("fasteners", 3, "edited"),
    ("fasteners", 3, "review_reason"),
    ("gpkgext_rail_gis_fasteners_machine", 3, "review_reason"),
}


@pytest.mark.parametrize(("version", "filled_cells"), [(1, FILLED_IN_FORMAT_1), (2, set())])
def test_migration_keeps_every_column_of_every_layer(unpack_inventory, version, filled_cells):
    path = unpack_inventory(version)
    before = read_cells(path)
    assert rail_gis.info(path).format_version == FORMAT_VERSION

    after = read_cells(path)
    changed = {cell: value for cell, value in before.items() if after[cell] != value}
    assert changed == dict.fromkeys(filled_cells)
    assert set(pyogrio.list_layers(path)[:, 0]) >= set(LAYERS)
    (snapshot,) = list_snapshots(path)
    assert execute_sql(snapshot, "SELECT format_version FROM gpkgext_rail_gis") == [(version,)]
    assert read_cells(snapshot) == before


def test_schema_declares_since_for_everything_that_format_2_lacks(unpack_inventory):
    stored = {(table, column) for table, _, column in read_cells(unpack_inventory(2))}
    for layer in (*LAYERS.values(), *HIDDEN_TABLES):
        for field in layer.fields:
            assert ((layer.name, field.name) in stored) == (max(layer.since, field.since) <= 2), field


def test_migration_from_format_1_links_surveys_and_keeps_styles(unpack_inventory):
    path = unpack_inventory(1)
    assert read_rows(path, "poles", "measure_m", "status", "presence", "owner_id", "note") == [
        (50, "confirmed", "present", "12-1", "leans"),
        (110, "detected", "missing", None, None),
        (170, "detected", "present", None, None),
        (300, "confirmed", "present", None, None),
    ]
    assert set(read_rows(path, "changes", "change", "layer")) >= {
        ("missing", "poles"),
        ("changed", "fasteners"),
        ("changed", "rail_segments"),
    }
    assert execute_sql(path, "SELECT count(*) FROM layer_styles WHERE styleQML LIKE '%200,0,200%'") == [(1,)]


def test_migration_from_format_2_refreshes_only_the_engines_triggers_and_project(unpack_inventory):
    path = unpack_inventory(2)
    execute_sql(path, "DROP TRIGGER rail_gis_poles_added")
    execute_sql(
        path, "CREATE TRIGGER rail_gis_poles_added AFTER INSERT ON poles BEGIN SELECT 'outdated'; END"
    )
    execute_sql(path, """UPDATE qgis_projects SET content = '', metadata = '{"rail_gis_hash": "outdated"}'""")
    store_survey(path, make_flight("flight-2027", 2027, [50, 170, 230]))

    triggers = dict(execute_sql(path, "SELECT name, sql FROM sqlite_master WHERE type = 'trigger'"))
    assert "randomblob" in triggers["rail_gis_poles_added"]
    assert "log_visit" in triggers
    assert execute_sql(path, "SELECT content <> '' FROM qgis_projects") == [(1,)]
    assert execute_sql(path, "SELECT styleQML FROM layer_styles WHERE styleName = 'Mine'") == [("<qgis/>",)]
    assert read_rows(path, "poles", "status", "height_m", "note", "owner_id", "last_seen")[0] == (
        ("confirmed", 8.5, "leans", "12-1", "2027-05-12")
    )


def test_migration_adds_declared_fields_and_layers_beside_users_columns(unpack_inventory, monkeypatch):
    path, routes = unpack_inventory(2), LAYERS["routes"]
    execute_sql(path, "ALTER TABLE routes ADD Gauge TEXT DEFAULT 'broad'")
    gauge = Field("gauge", "REAL", "The gauge", since=3)
    monkeypatch.setitem(LAYERS, "routes", replace(routes, fields=(*routes.fields, gauge)))
    monkeypatch.setitem(LAYERS, "depots", Layer("depots", "Point", "Depots", (Field("name", "TEXT", ""),), 3))
    assert read_layer(path, "depots").columns.tolist() == ["name", "geometry"]
    assert execute_sql(path, "SELECT gauge, Gauge_1 FROM routes") == [(None, "broad")]


def test_users_columns_on_map_layers_survive_migration_and_a_new_route(unpack_inventory):
    path = unpack_inventory(2)
    for layer in ("km_posts", "flight_paths"):
        execute_sql(path, f"ALTER TABLE {layer} ADD note TEXT")
        execute_sql(path, f"UPDATE {layer} SET note = 'mine' WHERE fid = (SELECT min(fid) FROM {layer})")
    store_routes(path, [Route.from_line("R1", UTM, [(EAST, NORTH), (EAST + 500, NORTH)], km_from=12.0)])
    assert read_layer(path, "km_posts")["note"].fillna("").tolist() == ["mine", *[""] * 50]
    assert read_layer(path, "flight_paths")["note"].fillna("").tolist() == ["mine", ""]


def test_migration_rejects_users_layer_with_a_new_layers_name(unpack_inventory):
    path = unpack_inventory(1)
    execute_sql(path, "CREATE TABLE Changes (what TEXT)")
    before = path.read_bytes()
    with pytest.raises(InventoryError, match="layer of your own named changes"):
        rail_gis.info(path)
    assert path.read_bytes() == before


def test_read_only_inventory_of_format_2_is_read_and_left_unchanged(unpack_inventory, monkeypatch):
    path = unpack_inventory(2)
    before = path.read_bytes()
    monkeypatch.setattr("os.access", lambda *_: False)
    assert rail_gis.info(path).layers["poles"] == 5
    assert (path.read_bytes(), list(path.parent.iterdir())) == (before, [path])


def test_restore_accepts_the_snapshot_from_before_the_migration(unpack_inventory):
    path = unpack_inventory(2)
    (snapshot,) = rail_gis.info(path).snapshots
    assert rail_gis.restore(path).discarded == {}
    assert rail_gis.info(path).snapshots[0] == snapshot
