import pytest
from pyproj import CRS

from rail_gis.errors import InputError
from rail_gis.geo.crs import choose_crs


@pytest.mark.parametrize(
    ("lon", "lat", "preferred", "override", "expected"),
    [
        (11.0, 51.0, 25832, None, 25832),
        (11.0, 51.0, 31468, None, 31468),  # northing first
        (11.0, 51.0, 3857, None, 32632),
        (11.0, 51.0, 4326, None, 32632),
        (15.0, 51.0, 25832, None, 32633),
        (-74.0, 40.7, 2263, None, 32618),  # feet
        (151.0, -34.0, None, None, 32756),
        (13.0, 51.0, 25833, "EPSG:25832", 25832),
    ],
)
def test_choose_crs_selects_metric_crs_with_small_scale_error(lon, lat, preferred, override, expected):
    assert choose_crs(lon, lat, preferred and CRS.from_epsg(preferred), override).to_epsg() == expected


@pytest.mark.parametrize(
    ("override", "cause"), [("EPSG:3857", "distorts"), ("EPSG:4326", "metres"), ("utm", "no such")]
)
def test_choose_crs_raises_on_unsuitable_override(override, cause):
    with pytest.raises(InputError, match=cause):
        choose_crs(11.0, 51.0, None, override)
