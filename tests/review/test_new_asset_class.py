from dataclasses import replace

import pytest

from rail_gis.review.actions import list_actions
from rail_gis.review.descriptions import describe_asset
from rail_gis.review.queue import build_fault_filter
from rail_gis.schema.asset_classes import ASSET_CLASSES, RAIL, build_condition_field

BALISES = replace(
    ASSET_CLASSES["rail_joints"],
    name="balises",
    display_name="balise",
    fields=(RAIL, build_condition_field("cracked")),
)


@pytest.mark.parametrize(
    ("condition", "expected_title", "offers_no_fault"),
    [
        ("cracked", "Balise: cracked, left rail", True),
        ("normal", "Normal balise, left rail", False),
        ("not_assessable", "Balise not assessed, left rail", True),
    ],
)
def test_title_and_actions_follow_asset_class(monkeypatch, condition, expected_title, offers_no_fault):
    monkeypatch.setitem(ASSET_CLASSES, "balises", BALISES)
    row = {"condition": condition, "rail": "left", "presence": "present"}
    assert describe_asset("balises", row) == expected_title
    assert ("no_fault" in [action.name for action in list_actions("balises", row)]) == offers_no_fault


def test_build_fault_filter_handles_single_fault_value():
    assert build_fault_filter(BALISES) == "condition IN ('cracked')"
