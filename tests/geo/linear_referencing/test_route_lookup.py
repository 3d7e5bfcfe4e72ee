from pathlib import Path

import pytest
from pyproj import CRS

from rail_gis.errors import InputError
from rail_gis.geo.linear_referencing.route import Route
from rail_gis.geo.linear_referencing.route_lookup import resolve_route


def resolve_among(route_ids, requested):
    routes = [Route.from_line(route_id, CRS(25832), [(0, 0), (100, 0)]) for route_id in route_ids]
    return resolve_route(routes, requested, Path("a.gpkg")).route_id


@pytest.mark.parametrize(
    ("route_ids", "requested", "expected"),
    [
        (["ab", "AB"], "AB", "AB"),
        (["SAC", "7"], "sac", "SAC"),
        (["Line 7", "7"], "line 7", "Line 7"),
        (["4010", "7"], "Strecke 04010", "4010"),
        (["4010", "7"], "4010.0", "4010"),
        (["7"], None, "7"),
    ],
)
def test_resolve_route_accepts_alternative_notations(route_ids, requested, expected):
    assert resolve_among(route_ids, requested) == expected


@pytest.mark.parametrize(
    ("route_ids", "requested", "message"),
    [
        (["ab", "AB"], "Ab", "has no route Ab"),
        (["4010", "7"], "4011", r"closest: 4010"),
        (["4010", "7"], None, "has 2 routes. Choose one with --route: 4010, 7"),
        ([], None, "has no routes"),
    ],
)
def test_resolve_route_raises_unless_exactly_one_matches(route_ids, requested, message):
    with pytest.raises(InputError, match=message):
        resolve_among(route_ids, requested)
