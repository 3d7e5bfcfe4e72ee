import numpy as np
import pytest

from rail_gis.geo.linear_referencing.route import Route
from rail_gis.geo.linear_referencing.route_builder import build_routes
from rail_gis.geo.linear_referencing.route_sources import RouteSources
from rail_gis.planning.rules.curves import find_tight_curves
from tests.support.survey_factories import UTM


def make_noisy_route(heading_rad, spacing_m, noise_m):
    xy = np.c_[np.cos(heading_rad).cumsum(), np.sin(heading_rad).cumsum()][::spacing_m]
    return Route.from_line("R", UTM, xy + np.random.default_rng(0).normal(0, noise_m, xy.shape))


@pytest.mark.parametrize(("spacing_m", "noise_m"), [(2, 0.1), (10, 0.5), (25, 1), (50, 1), (100, 1)])
@pytest.mark.parametrize("radius_m", [190, -300, 400, 650, np.inf])
def test_find_tight_curves_estimates_radius_on_coarse_noisy_line(radius_m, spacing_m, noise_m):
    route = make_noisy_route(np.clip(np.arange(2500) - 1030, 0, 400) / radius_m, spacing_m, noise_m)
    curves = [(curve.radius_m, curve.is_confident) for curve in find_tight_curves(route, 500)]
    assert curves == [(pytest.approx(abs(radius_m), rel=0.1), True)] * (abs(radius_m) < 500)


@pytest.mark.parametrize(
    ("xy", "expected_confidence"),
    [
        ([(0, 0), (3, 0)], []),
        ([(0, 0), (500, 0), (505, 5), (1000, 5)], []),
        ([(0, 0), (450, 0), (500, 0), (540, 25), (900, 250)], [False]),
    ],
    ids=["a stub", "a jog", "a corner"],
)
def test_find_tight_curves_is_not_confident_of_digitizing_errors(xy, expected_confidence):
    assert [
        curve.is_confident for curve in find_tight_curves(Route.from_line("R", UTM, xy), 500)
    ] == expected_confidence


def test_find_tight_curves_finds_none_under_250_m_on_real_main_line(real_data):
    (route,) = build_routes(
        RouteSources(real_data / "routes/db/line_5830_passau_obertraubling.geojson")
    ).routes
    curves = [curve for curve in find_tight_curves(route, 500) if curve.is_confident]
    assert 250 < min(curve.radius_m for curve in curves) < 500
