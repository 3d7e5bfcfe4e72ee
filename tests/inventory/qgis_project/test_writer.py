"""The stored map, without QGIS. tests/qgis_plugin opens it in QGIS."""

import json
from io import BytesIO
from zipfile import ZipFile

import pytest

from rail_gis import remove_survey
from rail_gis.inventory.qgis_project.styles import parse_xml, read_map_definition, read_styles
from rail_gis.inventory.qgis_project.writer import refresh_map
from rail_gis.inventory.repository import store_survey
from rail_gis.inventory.transaction import open_transaction
from rail_gis.schema.layers import LAYERS
from tests.support.survey_factories import NEW_MARK, OLD_MARK, execute_sql, make_run


@pytest.fixture
def inventory(inventory):
    store_survey(inventory, make_run("first", 2026, pieces=[(0, 50, OLD_MARK)]))
    return inventory


def refresh_inventory_map(path):
    with open_transaction(path, write=True) as tables:
        refresh_map(tables)


def read_project(path):
    ((content,),) = execute_sql(path, "SELECT content FROM qgis_projects WHERE name = 'Rail GIS'")
    return parse_xml(ZipFile(BytesIO(bytes.fromhex(content))).read("Rail GIS.qgs").decode())


def read_class_colors(path, name):
    ((qml,),) = execute_sql(path, "SELECT styleQML FROM layer_styles WHERE styleName = ?", name)
    root = parse_xml(qml)
    symbols = {symbol.get("name"): symbol for symbol in root.iter("symbol")}
    classes = [
        rule for rule in root.iterfind("renderer-v2/rules/rule") if rule.get("symbol").startswith("class")
    ]
    return {rule.get("label"): symbols[rule.get("symbol")][1][0].get("v") for rule in classes}


def test_map_definition_references_are_valid():
    definition = read_map_definition()
    listed = {layer["table"] for layer in definition["layers"]}
    drawn = {name for name, layer in LAYERS.items() if layer.geometry}
    assert drawn <= listed <= LAYERS.keys()
    assert {style.layer for style in read_styles() if style.is_default} == drawn
    styles = {(style.layer, style.name) for style in read_styles()}
    styles |= {("rail_segments", name) for name in definition["classed"]}
    assert all(
        set(view["shows"]) <= listed and view["styles"].items() <= styles for view in definition["views"]
    )
    forms, fields = definition["forms"], {name for layer in LAYERS.values() for name in layer.field_names}
    named = [*forms["tabs"].values(), *(forms[key] for key in forms if key != "tabs")]
    assert {name for names in named for name in names} <= fields


def test_project_shows_fastener_coverage_only_without_rail_segments(inventory):
    def read_coverage_state():
        project = read_project(inventory)
        node = project.find(".//layer-tree-layer[@id='rail_gis_layer_coverage']")
        manager = project.find(".//maplayer[id='rail_gis_layer_coverage']/map-layer-style-manager")
        return node.get("checked"), manager.get("current")

    store_survey(inventory, make_run("second", 2026, fasteners={60.0: "normal"}, covers=(55, 65)))
    assert read_coverage_state() == ("Qt::Unchecked", "Default")
    remove_survey(inventory, "first")
    assert read_coverage_state() == ("Qt::Checked", "Fasteners")


def test_refresh_map_is_idempotent(inventory):
    before = inventory.read_bytes()
    refresh_inventory_map(inventory)
    assert inventory.read_bytes() == before


def test_categorized_style_keeps_colors(inventory):
    before = read_class_colors(inventory, "Mill and year")
    store_survey(inventory, make_run("second", 2027, pieces=[(50, 100, NEW_MARK)], covers=(50, 100)))
    after = read_class_colors(inventory, "Mill and year")
    assert list(after) == ["DO 2024", "THYSSEN 1998"]
    assert after["THYSSEN 1998"] == before["THYSSEN 1998"] != after["DO 2024"]


def test_refresh_map_adds_user_columns_and_tolerates_broken_styles(inventory):
    execute_sql(inventory, 'ALTER TABLE poles ADD COLUMN "Mast & Nr." TEXT')
    execute_sql(inventory, "UPDATE layer_styles SET styleQML = '<qgis' WHERE f_table_name = 'photos'")
    execute_sql(inventory, "INSERT INTO qgis_projects VALUES ('Mine', ?, 'no archive')", json.dumps({}))
    refresh_inventory_map(inventory)
    assert read_project(inventory).find(".//attributeEditorField[@name='Mast & Nr.']") is not None
    assert execute_sql(inventory, "SELECT styleQML FROM layer_styles WHERE f_table_name = 'photos'") == [
        ("<qgis",)
    ]


def test_refresh_map_updates_renamed_data_sources(inventory):
    renamed = inventory.rename(inventory.with_name("Süd & Ost.gpkg"))
    refresh_inventory_map(renamed)
    assert {source.text.split("|")[0] for source in read_project(renamed).iter("datasource")} == {
        "./Süd & Ost.gpkg"
    }
