import sqlite3
from contextlib import closing
from dataclasses import replace
from uuid import UUID

import pandas as pd
import pyogrio
import pytest
from pyproj import CRS

from rail_gis import RailGisError
from rail_gis.geo.linear_referencing.route import Route
from rail_gis.inventory.repository import (
    read_inventory_crs,
    read_layer,
    read_routes,
    store_routes,
    store_survey,
)
from rail_gis.inventory.storage import connection
from rail_gis.survey import Skipped
from tests.support.survey_factories import (
    CROP,
    EAST,
    NORTH,
    OLD_MARK,
    ROUTE,
    UTM,
    execute_sql,
    make_flight,
    make_run,
    read_column,
    read_rows,
)


def test_store_survey_writes_addresses_observations_and_skipped(inventory):
    skipped = [Skipped("it's; cut.jpg", "truncated")]
    survey = make_flight("a", 2026, [50, 110], skipped=skipped, height_datum="ellipsoid")
    survey.sightings["poles"]["status"] = ["review", None]
    result = store_survey(inventory, survey)

    assert (result.assets, result.to_review) == ({"poles": 2, "insulators": 4, "equipment": 2}, 1)
    assert read_rows(inventory, "poles", "route", "km", "offset_m", "status", "presence", "last_seen") == [
        ("R1", 12.05, 4.0, "review", "present", "2026-05-12"),
        ("R1", 12.11, 4.0, "detected", "present", "2026-05-12"),
    ]
    first, second = read_column(inventory, "poles", "asset_id")
    assert UUID(first).version == 4
    assert read_column(inventory, "insulators", "pole_id") == [first, first, second, second]
    evidence = read_layer(inventory, "observations").query("asset_id == @second")
    assert evidence[["image", "crop"]].values.tolist() == [["1.jpg", CROP]]
    assert read_layer(inventory, "skipped")["item"].tolist() == ["it's; cut.jpg"]
    assert read_layer(inventory, "surveys")["height_datum"].tolist() == ["ellipsoid"]
    assert read_layer(inventory, "photos").geometry.z.tolist() == [150]


def test_store_survey_updates_spatial_index_count_and_extent(inventory):
    store_survey(inventory, make_flight("a", 2026, [50, 110, 170]))
    store_survey(inventory, make_flight("a", 2026, [51, 110]))
    info = pyogrio.read_info(inventory, layer="poles")
    assert info["features"] == 2
    assert info["total_bounds"] == pytest.approx((EAST + 51, NORTH - 4, EAST + 110, NORTH - 4), abs=1)
    box = (EAST + 50.5, NORTH - 9, EAST + 52, NORTH)
    assert pyogrio.read_dataframe(inventory, layer="poles", bbox=box)["measure_m"].tolist() == [51]
    assert execute_sql(inventory, "SELECT count(*) FROM rtree_poles_geom") == [(2,)]


def test_store_is_idempotent(inventory):
    def store_all():
        store_routes(inventory, [ROUTE])
        store_survey(inventory, make_run("r", 2026, fasteners={5: "normal"}, pieces=[(0, 50, OLD_MARK)]))
        return store_survey(inventory, make_flight("f", 2026, [50])), inventory.read_bytes()

    assert store_all() == store_all()


def test_store_survey_replaces_earlier_results(inventory):
    store_survey(inventory, make_flight("a", 2026, [50, 80]))
    first_id, _ = read_column(inventory, "poles", "asset_id")
    store_survey(inventory, make_flight("a", 2026, [50.3, 110], height_m=7.0))
    assert read_rows(inventory, "poles", "measure_m", "height_m") == [(50.3, 7.0), (110, 7.0)]
    assert read_column(inventory, "poles", "asset_id")[0] == first_id
    assert [len(read_layer(inventory, name)) for name in ("surveys", "photos", "observations")] == [1, 1, 8]


def test_store_survey_without_sightings(inventory):
    assert store_survey(inventory, make_run("r", None)).assets == {"fasteners": 0, "rail_segments": 0}
    assert read_layer(inventory, "coverage")["measure_to_m"].tolist() == [100, 100]


def test_store_routes_addresses_existing_assets(tmp_path):
    path = tmp_path / "new folder" / "inventory.gpkg"
    assert (read_inventory_crs(path), read_routes(path)) == (None, [])
    store_survey(path, make_flight("a", 2026, [50]))
    assert read_rows(path, "poles", "route", "km") == [(None, None)]
    store_routes(path, [ROUTE])
    assert read_rows(path, "poles", "route", "km", "edited") == [("R1", 12.05, None)]
    assert (read_inventory_crs(path), [route.route_id for route in read_routes(path)]) == (UTM, ["R1"])


@pytest.mark.parametrize(
    ("line", "fastener", "segment", "covered"),
    [
        ([(EAST - 100, NORTH), (EAST + 900, NORTH)], (0.105, "left"), (0.1, 0.15, "left"), [100, 200]),
        ([(EAST + 1000, NORTH), (EAST, NORTH)], (0.995, "right"), (0.95, 1.0, "right"), [900, 1000]),
    ],
    ids=["other start", "other direction"],
)
def test_store_routes_recomputes_addresses_and_keeps_positions(inventory, line, fastener, segment, covered):
    store_survey(inventory, make_run("r", 2026, fasteners={5: "normal"}, pieces=[(0, 50, OLD_MARK)]))
    before = read_layer(inventory, "fasteners")[["asset_id", "geometry"]]
    store_routes(inventory, [Route.from_line("R1", UTM, line)])
    assert read_rows(inventory, "fasteners", "km", "rail") == [fastener]
    assert read_rows(inventory, "rail_segments", "km_from", "km_to", "rail") == [segment]
    assert read_layer(inventory, "coverage")[["measure_from_m", "measure_to_m"]].values.tolist()[0] == covered
    assert read_layer(inventory, "fasteners")[["asset_id", "geometry"]].equals(before)


def test_store_survey_keeps_custom_crs(tmp_path):
    local = CRS("+proj=tmerc +lon_0=10.3 +k=1 +x_0=500000 +ellps=GRS80 +units=m")
    for name in ("a", "b"):
        store_survey(tmp_path / "local.gpkg", replace(make_flight(name, 2026, [50]), crs=local))
    assert read_inventory_crs(tmp_path / "local.gpkg").equals(local)


def _write_other_geopackage(path):
    path.unlink()
    pyogrio.write_dataframe(make_flight("a", 2026, [50]).photos, path, layer="routes")


@pytest.mark.parametrize(
    ("corrupt_file", "message"),
    [
        (lambda path: path.write_text("km;pole\n12,1;7\n"), "not a Rail GIS inventory"),
        (_write_other_geopackage, "not a Rail GIS inventory"),
        (lambda path: execute_sql(path, "UPDATE gpkgext_rail_gis SET format_version = 99"), "newer Rail GIS"),
        (
            lambda path: execute_sql(path, "ALTER TABLE equipment DROP COLUMN kind"),
            "lost the field equipment.kind",
        ),
        (lambda path: path.write_bytes(path.read_bytes()[:50_000]), "restore a copy"),
    ],
    ids=["text", "foreign", "newer", "field deleted", "truncated"],
)
def test_store_survey_rejects_invalid_file(inventory, corrupt_file, message):
    corrupt_file(inventory)
    before = inventory.read_bytes()
    with pytest.raises(RailGisError, match=message) as error:
        store_survey(inventory, make_flight("a", 2026, [50]))
    assert inventory.name in str(error.value)
    assert inventory.read_bytes() == before


def test_read_inventory_crs_requires_gpkg_suffix(tmp_path):
    with pytest.raises(RailGisError, match=r"ends in \.gpkg"):
        read_inventory_crs(tmp_path / "poles.shp")


def test_store_survey_rejects_other_crs(inventory):
    with pytest.raises(RailGisError, match=r"zone 32N, and the new data in .* zone 33N"):
        store_survey(inventory, replace(make_flight("a", 2026, [50]), crs=CRS("EPSG:25833")))


def test_store_survey_raises_when_locked(inventory, monkeypatch):
    monkeypatch.setattr(connection, "LOCK_TIMEOUT_S", 0.01)
    before = inventory.read_bytes()
    with closing(sqlite3.connect(inventory)) as other:
        other.execute("BEGIN IMMEDIATE")
        with pytest.raises(RailGisError, match="locked by another program"):
            store_survey(inventory, make_flight("a", 2026, [50]))
    assert inventory.read_bytes() == before


@pytest.mark.parametrize(
    ("frames", "message"),
    [
        ({"sightings": {"trees": pd.DataFrame()}}, "no asset layer trees"),
        ({"sightings": {"poles": pd.DataFrame({"height_m": [8]})}}, "poles lack the column geometry"),
        ({"observations": pd.DataFrame({"layer": ["poles"], "image": "a.jpg"})}, "lack the column key"),
        ({"coverage": pd.DataFrame({"geometry": [None]})}, "coverage lack the column layer"),
        ({"coverage": pd.DataFrame({"geometry": [None], "layer": "poles", "area": 1})}, "no field area"),
    ],
)
def test_store_survey_checks_frames_against_the_schema(inventory, frames, message):
    with pytest.raises(ValueError, match=message):
        store_survey(inventory, replace(make_flight("a", 2026, [50]), **frames))


def test_store_survey_writes_nothing_on_invalid_value(inventory):
    before = inventory.read_bytes()
    survey = make_flight("a", 2026, [50])
    survey.sightings["equipment"]["kind"] = "windmill"
    with pytest.raises(ValueError, match="windmill"):
        store_survey(inventory, survey)
    assert inventory.read_bytes() == before


def test_store_survey_checkpoints_wal(inventory, tmp_path):
    with closing(sqlite3.connect(inventory)) as editor:
        editor.executescript("PRAGMA journal_mode = WAL; SELECT * FROM poles")
        store_survey(inventory, make_flight("a", 2026, [50]))
        (tmp_path / "copy.gpkg").write_bytes(inventory.read_bytes())
        assert editor.execute("PRAGMA journal_mode").fetchone() == ("wal",)
    assert read_column(tmp_path / "copy.gpkg", "poles", "km") == [12.05]
