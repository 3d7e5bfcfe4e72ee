from dataclasses import replace

import pytest

from rail_gis.inventory.qgis_project.styles import build_default_style
from rail_gis.schema.asset_classes import ASSET_CLASSES, FAULTS, RAIL, build_condition_field
from rail_gis.schema.layers import ASSETS, FORMAT_VERSION


@pytest.mark.parametrize("asset_class", ASSET_CLASSES.values(), ids=ASSET_CLASSES)
def test_asset_class_declaration_is_consistent(asset_class):
    assert (RAIL in asset_class.fields) == (asset_class.survey_kind == "run")
    assert (asset_class.geometry == "Point Z") == (asset_class.survey_kind == "flight")
    assert set(asset_class.correctable_fields) <= set(ASSETS[asset_class.name].field_names)
    assert asset_class.since <= FORMAT_VERSION


def test_fault_values_come_from_the_condition_field():
    assert ASSET_CLASSES["fasteners"].fault_values == FAULTS
    assert ASSET_CLASSES["poles"].fault_values == ()


def test_default_style_has_a_rule_for_each_fault_value():
    fields = (RAIL, build_condition_field("cracked", "loose_bolt"))
    asset_class = replace(ASSET_CLASSES["rail_joints"], display_name="balise", fields=fields)
    rules = {rule.label: rule.where for rule in build_default_style(asset_class).list_rules()}
    assert list(rules) == ["Balise", "No longer found", "To review", "Cracked", "Loose bolt"]
    assert rules["Cracked"] == f"condition = 'cracked' AND {rules['Balise']}"
