import numpy as np
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st
from pyproj import CRS

from rail_gis.errors import InputError
from rail_gis.geo.linear_referencing.calibration import normalize_sections
from rail_gis.geo.linear_referencing.chainage import Chainage, Section
from rail_gis.geo.linear_referencing.line_merging import Centreline
from rail_gis.geo.linear_referencing.polyline import Polyline
from rail_gis.geo.linear_referencing.route import (
    Route,
    Track,
    compute_addresses,
    routes_from_frame,
    routes_to_frame,
)

UTM = CRS.from_epsg(25832)
deterministic = settings(derandomize=True, database=None, deadline=None, max_examples=60)


@st.composite
def generate_routes(draw):
    """Curved routes with negative km, gaps and over-lengths, in every metric notation."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    heading = rng.uniform(0, 6.3) + np.cumsum(rng.normal(0, 0.02, 80))
    centreline = Polyline(
        np.cumsum(rng.uniform(5, 200, (80, 1)) * np.c_[np.cos(heading), np.sin(heading)], axis=0)
    )
    jumps_m = draw(st.lists(st.sampled_from([0, 11, 300, -0.7, -10, -100, -400]), min_size=1, max_size=5))
    ends_m, km, sections = (
        np.linspace(0, centreline.end_m, len(jumps_m) + 1),
        draw(st.floats(-6, 0) | st.floats(0, 300)),
        [],
    )
    for from_m, to_m, jump_m in zip(ends_m, ends_m[1:], jumps_m, strict=False):
        sections.append(Section(from_m, to_m, km, km + (to_m - from_m) / 1000 * rng.uniform(0.99, 1.01)))
        km = sections[-1].km_to + jump_m / 1000
    notation = draw(st.sampled_from(["12.345", "12,3 + 45", "12+345"]))
    return Route(
        "R", UTM, centreline, Chainage(normalize_sections(Centreline(centreline, []), sections), notation)
    )


def list_boundary_measures(route):
    edges_m = [section.from_m for section in route.chainage.sections]
    near_m = np.add.outer(edges_m, [-1.2, -0.6, -0.3, 0, 0.3, 0.6, 5]).ravel()
    return np.r_[near_m.clip(0), np.linspace(0, route.length_m, 15)]


@deterministic
@given(generate_routes())
def test_km_text_round_trips_through_parse_measure(route):
    measure_m = list_boundary_measures(route)
    assert [route.parse_measure(text) for text in route.measure_to_km_text(measure_m)] == pytest.approx(
        measure_m, abs=1.3
    )


@deterministic
@given(generate_routes())
def test_km_to_measures_includes_original_measure(route):
    measure_m = list_boundary_measures(route)
    candidates = route.chainage.km_to_measures(route.measure_to_km(measure_m))
    assert np.nanmin(np.abs(candidates - measure_m[:, None]), axis=1).max() < 0.01


@deterministic
@given(generate_routes(), st.floats(-20, 20))
def test_project_points_agrees_with_shapely(route, offset_m):
    points = route.measure_to_point(np.linspace(1, route.length_m - 1, 200), offset_m)
    measure_m, projected_offset_m = route.project_points(points)
    line = shapely.linestrings(route.centreline.xy)
    assert np.abs(projected_offset_m) == pytest.approx(
        shapely.distance(line, shapely.points(points)), abs=1e-6
    )
    assert route.measure_to_point(measure_m, projected_offset_m) == pytest.approx(points, abs=1e-3)


@deterministic
@given(generate_routes())
def test_route_round_trips_through_frame(route):
    (stored,) = routes_from_frame(routes_to_frame([route]).iloc[::-1])
    measure_m = list_boundary_measures(route)
    assert stored.measure_to_point(measure_m) == pytest.approx(route.measure_to_point(measure_m), abs=1e-5)
    assert list(stored.measure_to_km_text(measure_m)) == list(route.measure_to_km_text(measure_m))


def test_compute_addresses_selects_nearest_route_and_track():
    north = Route.from_line("N", UTM, [(0, 0), (0, 1000)], 5.0)
    north.tracks.append(Track("2", np.array([(4.0, 0), (4, 1000)])))
    other = Route.from_line("O", UTM, [(60, 1000), (60, 0)])
    addresses = compute_addresses(
        [north, other], [(4.7, 100), (-3, 100), (50, 100), (-200, 100), (0, 1050), (np.nan, 0)]
    )
    assert addresses["route"].fillna("").tolist() == ["N", "N", "O", "", "", ""]
    assert addresses["track"].fillna("").tolist() == ["2", "", "", "", "", ""]
    assert addresses["offset_m"][:3].tolist() == pytest.approx([4.7, -3, 10])
    assert addresses["km_text"][:3].tolist() == ["5.100", "5.100", "0.900"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1.05", r"ambiguous.*'0,9 \+ 150' or '1,0 \+ 50'"),
        ("2.1", "km jump from 2.000 to 2.200"),
        ("9", "runs from 0.000 to 3.100"),
        ("0,3 + 250", "no over-length"),
    ],
)
def test_parse_measure_error_names_cause(text, cause):
    centreline = Polyline(np.array([(0.0, 0), (3000, 0)]))
    sections = [Section(0, 1100, 0, 1.1), Section(1100, 2100, 1, 2), Section(2100, 3000, 2.2, 3.1)]
    with pytest.raises(InputError, match=cause):
        Route(
            "R", UTM, centreline, Chainage(normalize_sections(Centreline(centreline, []), sections))
        ).parse_measure(text)
