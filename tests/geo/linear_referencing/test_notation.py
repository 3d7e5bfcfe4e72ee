import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rail_gis.errors import InputError
from rail_gis.geo.linear_referencing.notation import MILE_KM, format_address, parse_address


@pytest.mark.parametrize(
    ("text", "unit", "km"),
    [
        ("12.345", "km", 12.345),
        ("km 12,345", None, 12.345),
        ("12,3 + 45", "km", 12.345),
        ("29.2 +    11", "km", 29.211),
        ("-0,1 + -59", "km", -0.159),
        ("PK 375+989", "km", 375.989),
        ("-0+250", "km", -0.25),
        ("12345", "m", 12.345),
        ("101230045", "db", 12.345),
        ("99989940", "db", -0.159),
        ("80M 05ch", None, 80.0625 * MILE_KM),
        ("2 miles 440 yards", None, 2.25 * MILE_KM),
        ("mi:2.25", "km", 2.25 * MILE_KM),
        ("80.05", "miles.chains", 80.0625 * MILE_KM),
        (2.044, "miles.yards", 2.25 * MILE_KM),
        (-0.0016, "miles.yards", -16 * 0.0009144),
    ],
)
def test_parse_address_reads_each_notation(text, unit, km):
    assert parse_address(text, unit).km == pytest.approx(km)


@pytest.mark.parametrize(
    ("text", "unit", "cause"),
    [
        ("80.05", None, "ambiguous"),
        ("80.85", "miles.chains", "a mile has 80"),
        ("1.234,5", "km", "not a km address"),
        ("nan", "km", "not a km address"),
        ("9" * 400, "km", "too long"),
    ],
)
def test_parse_address_raises_on_invalid_text(text, unit, cause):
    with pytest.raises(InputError, match=cause):
        parse_address(text, unit)


@settings(derandomize=True, database=None, deadline=None)
@given(
    st.floats(-50, 2000),
    st.sampled_from([("12.345", 1), ("12,3 + 45", 1), ("12+345", 1), ("7m 54ch", 20.2), ("7m 1181yd", 1)]),
)
def test_format_address_round_trips(km, notation_and_resolution):
    notation, step_m = notation_and_resolution
    address = parse_address(format_address(km, notation))
    assert abs(address.km - km) * 1000 <= step_m / 2 + 1e-6
    assert address.notation == notation
    assert not address.in_overlength
