import csv
import sqlite3
from contextlib import closing
from pathlib import Path

import geopandas as gpd
import numpy as np
import openpyxl
import pandas as pd
import pyogrio
import pytest
import shapely

from rail_gis import RailGisError, export
from rail_gis.exporting import layer_reader
from rail_gis.exporting.writers import gdal, xlsx
from rail_gis.inventory.repository import read_layer
from rail_gis.schema.layers import LAYERS
from tests.support.comparison_fixtures import read_directory
from tests.support.survey_factories import CROP, execute_sql

SUFFIXES = ["gpkg", "xlsx", "csv", "geojson", "shp"]
TEXTS = ["007", '=HYPERLINK("x")', "Süd; \"Öst\", 'a'\nb", "<r>x</r>"]


def read_exported_layer(output, layer, is_single=False):
    """Read a layer of an export as another program would."""
    if output.suffix == ".xlsx":
        header, *rows = openpyxl.load_workbook(output)[layer].values
        return pd.DataFrame(rows, columns=header, dtype=object)
    if output.suffix == ".gpkg":
        return pyogrio.read_dataframe(output, layer=layer)
    if layer in ("data_dictionary", "long_texts"):
        return pd.read_csv(f"{output}.{layer}.csv", dtype=object)
    path = output if is_single else output.with_stem(f"{output.stem}_{layer}")
    return pyogrio.read_dataframe(path, **{"KEEP_GEOM_COLUMNS": "YES"} if path.suffix == ".csv" else {})


def parse_geometries(rows):
    if "wkt" in rows:
        return shapely.from_wkt(rows["wkt"].to_numpy(object))
    if "geometry" in rows:
        return rows.geometry.to_numpy()
    return shapely.points(
        rows[[name for name in ("x", "lon", "y", "lat", "z") if name in rows]].to_numpy(float)
    )


@pytest.fixture
def edited_inventory(inventory):
    for column in (
        '"Prüfvermerk des Bezirks" TEXT(80)',
        '"Prüfvermerk des Landes" MEDIUMINT',
        "x REAL",
        "due DATE",
    ):
        execute_sql(inventory, f"ALTER TABLE poles ADD COLUMN {column}")
    for fid, text in enumerate(TEXTS, 1):
        execute_sql(inventory, 'UPDATE poles SET "Prüfvermerk des Bezirks" = ? WHERE fid = ?', text, fid)
    execute_sql(
        inventory,
        """UPDATE poles SET "Prüfvermerk des Landes" = -3, x = 0.1, due = '2031-02-01', site_visit = 1,
        owner_id = '10000', reviewed_at = '2026-03-04T05:06:07.000Z' WHERE fid = 2""",
    )
    return inventory


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_export_round_trips_in_each_format(edited_inventory, suffix, monkeypatch):
    monkeypatch.setattr(layer_reader, "_BATCH_ROWS", 5)
    output = edited_inventory.parent / "für alle" / f"Strecke 1.{suffix}"
    result = export(edited_inventory, output)
    assert result.layers == {"poles": 4, "insulators": 8, "equipment": 4, "fasteners": 4, "rail_segments": 6}
    assert sorted(result.files) == sorted(map(str, output.parent.iterdir()))
    dictionary = (
        read_exported_layer(output, "data_dictionary").dropna(subset="field").set_index(["layer", "field"])
    )
    for layer in result.layers:
        expected_rows, exported_rows = (
            read_layer(edited_inventory, layer).to_crs(result.crs),
            read_exported_layer(output, layer),
        )
        for name in expected_rows.columns.drop("geometry"):
            exported_as, field_type = dictionary.loc[(layer, name), ["exported_as", "type"]]
            expected, actual = expected_rows[name].dropna(), exported_rows[exported_as].replace("", None)
            assert actual.notna().tolist() == expected_rows[name].notna().tolist(), name
            if field_type in ("DATE", "DATETIME") or name == "reviewed_at":  # text in a Shapefile
                assert [*pd.to_datetime(actual.dropna(), utc=True)] == [*pd.to_datetime(expected, utc=True)]
            elif field_type == "TEXT":
                assert [text.removeprefix("'") for text in actual.dropna()] == expected.tolist()
            else:
                assert actual.dropna().astype(float).tolist() == pytest.approx(
                    expected.astype(float).tolist(), abs=1e-9
                )
        if layer == "poles" and suffix in ("csv", "xlsx"):
            exported_rows = exported_rows.assign(x=exported_rows["geom_x"])
        xyz = [
            shapely.get_coordinates(parse_geometries(rows), include_z=True)
            for rows in (expected_rows[["geometry"]], exported_rows)
        ]
        np.testing.assert_allclose(*xyz, rtol=0, atol=1e-8)
    assert dictionary.loc[("poles", "height_m"), "meaning"] == LAYERS["poles"].fields[1].description


@pytest.mark.parametrize(
    ("suffix", "crs"), [*((suffix, "EPSG:31467") for suffix in SUFFIXES), ("csv", "4326")]
)
def test_export_transforms_to_requested_crs(inventory, suffix, crs):
    export(inventory, output := inventory.with_name(f"a.{suffix}"), layers="poles", crs=crs)
    rows = read_exported_layer(output, "poles", is_single=True)
    geometries = gpd.GeoSeries(parse_geometries(rows), crs=rows["crs"][0] if "crs" in rows else rows.crs)
    expected_rows = read_layer(inventory, "poles").geometry.reset_index(drop=True)
    assert geometries.to_crs(expected_rows.crs).distance(expected_rows).max() < 0.01
    assert geometries.z.tolist() == expected_rows.z.tolist()


def test_export_never_writes_formulas(edited_inventory):
    execute_sql(
        edited_inventory,
        "UPDATE poles SET owner_id = 'a;@SUM(1)', review_reason = '-0+250', km_text = '-0.250'",
    )
    export(edited_inventory, edited_inventory.with_name("a.xlsx"), layers="poles")
    sheet = openpyxl.load_workbook(edited_inventory.with_name("a.xlsx"))["poles"]
    assert {cell.data_type for row in sheet for cell in row if isinstance(cell.value, str)} == {"s"}
    export(edited_inventory, edited_inventory.with_name("a.csv"), layers="poles")
    with edited_inventory.with_name("a.csv").open(encoding="utf-8-sig", newline="") as file:
        row = list(csv.DictReader(file))[1]
    names = ("Prüfvermerk des Bezirks", "owner_id", "review_reason", "km_text", "Prüfvermerk des Landes")
    assert [row[name] for name in names] == [f"'{TEXTS[1]}", "a;'@SUM(1)", "'-0+250", "-0.250", "-3"]


@pytest.mark.parametrize("suffix", ["shp", "xlsx"])
def test_export_keeps_long_text_in_side_table(inventory, suffix):
    execute_sql(inventory, "UPDATE poles SET review_reason = ? WHERE fid = 3", text := "ä" * 40_000)
    result = export(inventory, output := inventory.with_name(f"a.{suffix}"), layers="poles")
    chunks = read_exported_layer(output, "long_texts")
    assert ("".join(chunks["text"]), int(chunks["row"][0])) == (text, 3)
    assert "review_reason were too long" in result.warnings[0]


def test_export_splits_layer_at_format_limit(inventory, monkeypatch):
    monkeypatch.setattr(xlsx, "SHEET_ROWS", 3)
    monkeypatch.setattr(gdal, "SHAPEFILE_BYTES", 1000)
    ids = read_layer(inventory, "insulators")["asset_id"].tolist()
    export(inventory, book := inventory.with_name("a.xlsx"), layers="insulators")
    assert [
        i
        for name_suffix in ("", "_2", "_3")
        for i in read_exported_layer(book, f"insulators{name_suffix}")["asset_id"]
    ] == ids
    result = export(inventory, inventory.with_name("a.shp"), layers="insulators")
    files = [file for file in result.files if file.endswith(".shp")]
    assert len(files) > 1
    assert [i for file in files for i in pyogrio.read_dataframe(file)["asset_id"]] == ids


def test_export_writes_column_with_type_mismatch_as_text(inventory):
    execute_sql(inventory, "UPDATE poles SET height_m = 'about 8', last_seen = '12.5.2025' WHERE fid = 1")
    export(inventory, output := inventory.with_name("a.gpkg"))
    assert read_exported_layer(output, "poles")[["height_m", "last_seen"]][:2].to_numpy().tolist() == [
        ["about 8", "12.5.2025"],
        ["8.0", "2025-05-12"],
    ]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, {"poles": 3, "rail_segments": 6, "observations": 25}),
        ({"status": "all"}, {"poles": 4, "rail_segments": 6, "observations": 26}),
        ({"status": ["rejected,Confirmed"]}, {"poles": 2, "rail_segments": 0, "observations": 2}),
        ({"km_from": "12,1 + 20", "km_to": 12.2}, {"poles": 2, "rail_segments": 3, "observations": 11}),
        (
            {"km_from": "12+200", "km_to": "12120", "unit": "m"},
            {"poles": 2, "rail_segments": 3, "observations": 11},
        ),
        ({"route": "r1", "km_from": 12.25}, {"poles": 0, "rail_segments": 2, "observations": 3}),
    ],
)
def test_export_filters_by_status_route_and_km(inventory, options, expected):
    execute_sql(inventory, "UPDATE poles SET status = iif(fid = 1, 'rejected', 'confirmed') WHERE fid < 3")
    result = export(inventory, output := inventory.with_name("a.gpkg"), layers=expected, **options)
    assert result.layers == expected == {name: len(read_exported_layer(output, name)) for name in expected}
    assert set(read_exported_layer(output, "observations")["crop"]) == {CROP}


@pytest.mark.parametrize(
    ("km_from", "km_to", "measures"),
    [
        ("12,0 + 120", "12,1 + 0", [150]),
        ("12,1 + 10", 12.7, [350]),
        (12.7, 99, [650]),
        (12.14, 12.16, [150, 350]),
    ],
)
def test_export_km_filter_handles_jump_and_over_length(inventory_with_jumps, km_from, km_to, measures):
    export(
        inventory_with_jumps,
        output := inventory_with_jumps.with_name("a.csv"),
        layers="poles",
        km_from=km_from,
        km_to=km_to,
    )
    assert pd.read_csv(output)["measure_m"].round().tolist() == measures


@pytest.mark.parametrize("suffix", [*SUFFIXES, "zip"])
def test_export_writes_all_layers_over_earlier_export(inventory, suffix):
    output = inventory.parent / "out" / f"a.{suffix}"
    export(inventory, output, layers="poles,photos")
    result = export(inventory, output, layers="all")
    assert result.layers == {
        name: execute_sql(inventory, f"SELECT count(*) FROM {name}")[0][0] for name in LAYERS
    }
    assert sorted(result.files) == sorted(map(str, output.parent.iterdir()))


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("a.pdf", {}, "suffix selects the format"),
        ("a.csv", {"layers": "masts"}, "no layer 'masts'"),
        ("a.csv", {"status": "open"}, "no status 'open'"),
        ("a.csv", {"route": "R2"}, "no route R2"),
        ("a.csv", {"km_from": 12100, "km_to": 12200}, "add --unit m"),
        ("a.csv", {"km_from": 12.9}, "no asset to export"),
        ("a.csv", {"crs": "EPSG:5783"}, "neither projected nor geographic"),
        ("Süd #1 100%.gpkg", {"overwrite": True}, "is an inventory"),
        ("copy.gpkg", {"overwrite": True}, "is an inventory"),
        ("owner.xlsx", {}, "not an earlier export"),
        ("owner.csv", {}, "owner_poles.csv exists"),
        ("open.xlsx", {"overwrite": True}, "open in another program"),
    ],
)
def test_export_error_leaves_directory_unchanged(inventory, name, options, message):
    inventory.with_name("copy.gpkg").write_bytes(inventory.read_bytes())
    for other in ("owner.xlsx", "owner_poles.csv", "open.xlsx", "~$open.xlsx"):
        inventory.with_name(other).write_text("mine")
    before = read_directory(inventory.parent)
    with pytest.raises(RailGisError, match=message):
        export(inventory, inventory.with_name(name), **options)
    assert read_directory(inventory.parent) == before


def test_export_rejects_geopackage_in_use(inventory):
    export(inventory, output := inventory.with_name("a.gpkg"))
    with closing(sqlite3.connect(output)) as db:
        db.executescript("PRAGMA journal_mode = WAL; SELECT count(*) FROM poles")
        with pytest.raises(RailGisError, match="open in another program"):
            export(inventory, output, overwrite=True)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_export_cancellation_keeps_earlier_export(inventory, suffix):
    def cancel_at_fasteners(stage, done, total):
        if "fasteners" in stage:
            raise KeyboardInterrupt

    export(inventory, output := inventory.with_name(f"a.{suffix}"))
    before = read_directory(inventory.parent)
    with pytest.raises(KeyboardInterrupt):
        export(inventory, output, crs="EPSG:3857", progress=cancel_at_fasteners)
    assert read_directory(inventory.parent) == before


def test_export_rolls_back_when_one_file_is_locked(inventory, monkeypatch):
    export(inventory, output := inventory.with_name("a.shp"))
    before, rename = read_directory(inventory.parent), Path.replace

    def replace_unless_locked(source, target):
        if source == inventory.with_name("a_poles.shp"):
            raise PermissionError
        return rename(source, target)

    monkeypatch.setattr(Path, "replace", replace_unless_locked)
    with pytest.raises(RailGisError, match=r"a_poles\.shp is open"):
        export(inventory, output, crs="EPSG:3857")
    assert read_directory(inventory.parent) == before
