from dataclasses import replace

import geopandas as gpd
import numpy as np
import pytest
import shapely

from rail_gis.geo.linear_referencing.chainage import Chainage, Section
from rail_gis.geo.linear_referencing.notation import MILE_KM
from rail_gis.inventory.qgis_project.auxiliary_layers import list_round_addresses
from rail_gis.inventory.repository import read_layer, store_routes, store_survey
from tests.support.survey_factories import EAST, NORTH, ROUTE, UTM, make_flight


@pytest.mark.parametrize(
    ("sections", "notation", "min_spacing_m", "expected"),
    [
        ([(0, 1000, 11.8, 12.8)], "12.345", 500, [("12.000", 1000), ("12.500", 500)]),
        ([(0, 1000, -0.6, 0.4)], "12.345", 500, [("-0.500", 500), ("0.000", 50_000)]),
        (
            [(0, 500, 1.0, 1.5), (500, 1000, 3.0, 3.5)],
            "12+345",
            500,
            [("1+000", 1000), ("3+000", 1000), ("3+500", 500)],
        ),
        (
            [(0, 100, 1.6, 1.7), (100, 400, 1.7, 2.0, 1.6), (400, 500, 1.7, 1.8)],
            "12,3 + 45",
            100,
            [("1,6 + 0", 100), ("1,6 + 100", 100), ("1,7 + 0", 100), ("1,8 + 0", 100)],
        ),
        (
            [(0, 1000, 7 * MILE_KM, 7 * MILE_KM + 1)],
            "7m 54ch",
            400,
            [("7m 00ch", 1609), ("7m 20ch", 402), ("7m 40ch", 805)],
        ),
        ([(0, 1000, 12.1, 12.4)], "12.345", 1e6, []),
    ],
)
def test_list_round_addresses(sections, notation, min_spacing_m, expected):
    route = replace(ROUTE, chainage=Chainage([Section(*section) for section in sections], notation))
    measure_m, spacing_m = list_round_addresses(route, min_spacing_m)
    assert list(zip(route.measure_to_km_text(measure_m), np.round(spacing_m), strict=True)) == expected


def test_auxiliary_layers_follow_routes_and_photos(tmp_path):
    path = tmp_path / "inventory.gpkg"
    store_routes(path, [ROUTE])
    store_routes(path, [ROUTE.from_line("R1", UTM, [(EAST, NORTH), (EAST, NORTH - 100)], km_from=5.0)])
    times = {"name": ["a.jpg", "b.jpg", "c.jpg"], "taken_at": ["10:02", "10:01", "10:03"]}
    photos = gpd.GeoDataFrame(
        times, geometry=shapely.points([(EAST + at, NORTH, 50) for at in (1, 2, 3)]), crs=UTM
    )
    store_survey(path, replace(make_flight("flight", 2026, [10]), photos=photos))

    posts = read_layer(path, "km_posts")
    assert posts["km_text"].tolist()[::5] == ["5.000", "5.050", "5.100"]
    assert set(posts["bearing"]) == {180}
    assert (shapely.get_coordinates(read_layer(path, "flight_paths").geometry)[:, 0] - EAST).tolist() == [
        2,
        1,
        3,
    ]
