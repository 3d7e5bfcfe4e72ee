import pytest

from rail_gis.comparison.register.options import REGISTER_LAYERS
from rail_gis.comparison.register.value_aliases import (
    parse_asset_type,
    parse_side,
    parse_year,
)
from rail_gis.geo.linear_referencing.route_lookup import match_name
from rail_gis.rolling_marks.name_aliases import are_names_equivalent
from rail_gis.schema.asset_classes import ASSET_CLASSES


@pytest.mark.parametrize(
    ("field", "registered", "surveyed", "expected"),
    [
        ("profile", "UIC 60", "60E1", True),
        ("profile", "uic60", "60E1", True),
        ("profile", "60 E 1 (UIC 60)", "60E1", True),
        ("profile", "S 54", "54E3", True),
        ("profile", "60 kg/m", "60E2", True),
        ("profile", "UIC 54", "54E3", False),
        ("profile", "UIC 54 E", "54E1", False),
        ("steel_grade", "900A", "R260", True),
        ("steel_grade", "UIC 900 B", "R260Mn", True),
        ("steel_grade", "350 HT", "R350HT", True),
        ("steel_grade", "900A", "R260Mn", False),
        ("steel_grade", "R350LHT", "R350HT", False),
        ("mill", "voestalpine Donawitz", "DO", True),
        ("mill", "DO", "DONAWITZ", True),
        ("mill", "Třinec", "TRINEC", True),
        ("mill", "Krupp", "THYSSEN", False),
    ],
)
def test_are_names_equivalent_resolves_aliases(field, registered, surveyed, expected):
    assert are_names_equivalent(field, registered, surveyed) is expected


@pytest.mark.parametrize(
    "text",
    ["1998", "98", "1998.0", "1.998", "05/1998", "12.05.98", "1998-05-12", "19980512", "35927", "ca. 1998"],
)
def test_parse_year_accepts_each_notation(text):
    assert parse_year(text) == 1998


@pytest.mark.parametrize("text", ["vor 1990", "1998/2004", "2098", "198", "old"])
def test_parse_year_rejects_bounds_ranges_and_future(text):
    assert parse_year(text) is None


@pytest.mark.parametrize(
    ("text", "side"), [("L", "left"), ("rechte Schiene", "right"), ("li+re", "both"), ("low", None)]
)
def test_parse_side_reads_english_and_german(text, side):
    assert parse_side(text) == side


@pytest.mark.parametrize(
    ("text", "name"), [("Gleis 01", "1"), ("1.0", "1"), ("UP", "Up"), ("10", "10"), ("1a", "1a")]
)
def test_match_name_normalizes_track_names(text, name):
    assert match_name(text, ["1", "Up"]) == name


@pytest.mark.parametrize(
    ("text", "layer"), [("Masten", "poles"), ("Schienenstöße", "rail_joints"), ("master list", None)]
)
def test_parse_asset_type_returns_layer(text, layer):
    assert parse_asset_type(text)[0] == layer


@pytest.mark.parametrize("registered", ["113A", "CEN56", "CEN 56E1"])
def test_are_names_equivalent_accepts_british_profiles(registered):
    assert are_names_equivalent("profile", registered, "56E1")
    assert not are_names_equivalent("profile", registered, "60E1")


@pytest.mark.parametrize("layer", REGISTER_LAYERS)
def test_parse_asset_type_recognizes_each_comparable_class(layer):
    for name in (layer, ASSET_CLASSES[layer].display_name.title()):
        assert parse_asset_type(name) == (layer, None)
