"""Every row's km range is on the route, or is reported with its cause."""

import sqlite3
from contextlib import closing
from itertools import pairwise

import geopandas as gpd
import numpy as np
import pyogrio
import pytest
import shapely

from rail_gis.errors import InputError
from rail_gis.geo.linear_referencing.notation import MILE_KM
from rail_gis.geo.linear_referencing.polyline import Polyline
from rail_gis.geo.linear_referencing.route_builder import build_routes
from rail_gis.geo.linear_referencing.route_sources import RouteSources

ORIGIN = np.array([500_000.0, 5_600_000.0])


def write_features(path, geometries, **fields):
    gpd.GeoDataFrame(fields, geometry=list(geometries), crs=25832).to_file(path)
    return path


def build_from_rows(directory, rows, names=("km_from", "km_to")):
    """Build route 7 from rows of (vertices relative to ORIGIN, km at the start, km at the end)."""
    vertices, *km = zip(*rows, strict=True)
    lines = [shapely.linestrings(ORIGIN + xy) for xy in vertices]
    path = write_features(directory / "lines.fgb", lines, route="7", **dict(zip(names, km, strict=True)))
    network = build_routes(RouteSources(path))
    return network.routes[0], network.warnings


def make_eastward_row(from_m, to_m, km_from, km_to):
    return [(from_m, 0), (to_m, 0)], km_from, km_to


def locate_km(route, km):
    return route.measure_to_point(route.parse_measure(km))[0] - ORIGIN


def generate_untidy_rows(seed, max_gap_m):
    """Return a winding line, and its rows: split, shuffled, reversed, with gaps, overlaps and hooks."""
    rng = np.random.default_rng(seed)
    heading = np.cumsum(np.repeat(rng.uniform(-1 / 400, 1 / 400, 12), 25) * 40)
    truth = Polyline(np.cumsum(40 * np.c_[np.cos(heading), np.sin(heading)], axis=0))
    lengths_m = rng.choice([150, 400, 1500], 12) * rng.uniform(0.7, 1.3, 12)
    bounds_m = np.r_[0, np.cumsum(lengths_m)] * min(1, truth.end_m / lengths_m.sum())
    rows = []
    for index in rng.permutation(12)[: rng.choice([9, 12])]:
        km = (20 + bounds_m[index : index + 2] / 1000).round(3)
        ends_m = (km - 20) * 1000 + rng.uniform(-max_gap_m, max_gap_m, 2) * (rng.random(2) < 0.5)
        split_m = np.linspace(*ends_m, rng.choice([2, 2, 3]))
        is_reversed = rng.random() < 0.5
        for from_m, to_m in pairwise(split_m):
            xy = truth.measure_to_point(truth.list_vertex_measures(from_m, to_m))
            if rng.random() < 0.3:
                xy = np.r_[xy, truth.measure_to_point(to_m - rng.uniform(1, 10), rng.uniform(-2, 2))]
            if rng.random() < 0.3:
                xy = np.r_[truth.measure_to_point(from_m + rng.uniform(1, 10), rng.uniform(-2, 2)), xy]
            rows.append((xy[::-1], *km[::-1]) if is_reversed else (xy, *km))
    return truth, rows


@pytest.mark.parametrize("seed", [*range(12), 174, 195, 199])
def test_build_routes_locates_every_untidy_row_within_20_m(tmp_path, seed):
    truth, rows = generate_untidy_rows(seed, max_gap_m=12)
    route, warnings = build_from_rows(tmp_path, rows)
    for _, *ends_km in rows:
        for km in np.linspace(*ends_km, 3).round(3):
            assert np.linalg.norm(locate_km(route, km) - truth.measure_to_point((km - 20) * 1000)) < 20
    assert warnings == []


@pytest.mark.parametrize("seed", range(20, 30))
def test_build_routes_locates_or_reports_rows_with_large_gaps(tmp_path, seed):
    _, rows = generate_untidy_rows(seed, max_gap_m=45)
    route, warnings = build_from_rows(tmp_path, rows)
    for low, high in {tuple(sorted(row[1:])) for row in rows}:
        if not any(f"km {low:.3f} to {high:.3f}" in warning for warning in warnings):
            lines = shapely.multilinestrings([shapely.linestrings(r[0]) for r in rows if min(r[1:]) == low])
            assert (
                shapely.distance(lines, shapely.points([locate_km(route, km) for km in (low, high)])).max()
                < 20
            )


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        pytest.param(
            [([(0, 0), (1006, 0), (1000, 0)], 0, 1), ([(1030, -1), (5000, -1)], 1.03, 5)],
            {1.015: (1015, 0), 2: (2000, -1)},
            id="hook before a gap",
        ),
        pytest.param(
            [make_eastward_row(0, 3000, 0, 3), ([(3000, 0), (2000, 30), (1400, 830)], 3, 5)],
            {2: (2000, 0), 4: (2000, 30), 5: (1400, 830)},
            id="switchback",
        ),
        pytest.param(
            [
                make_eastward_row(0, 3000, 0, 3),
                ([(1000, 300), (-1000, 300)], 6, 8),
                ([(2500, 300), (2000, 300)], 4.5, 5),
            ],
            {1: (1000, 0), 4.5: (2500, 300), 7: (0, 300)},
            id="holes in a horseshoe",
        ),
        pytest.param(
            [make_eastward_row(0, 1030, 0, 1), make_eastward_row(1000, 2000, 1, 2)],
            {1: (1015, 0), 1.01: (1025, 0)},
            id="overlap",
        ),
    ],
)
def test_build_routes_follows_km_order(tmp_path, rows, expected):
    route, warnings = build_from_rows(tmp_path, rows)
    for km, xy in expected.items():
        assert locate_km(route, km) == pytest.approx(xy, abs=5)
    assert warnings == []
    assert all(np.isnan(section.overlength_km) for section in route.chainage.sections)


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        (make_eastward_row(9000, 10_000, 0.5, 1.5), "km 0.500 to 1.500 is left out: it is out of order"),
        (make_eastward_row(9000, 10_000, 90, 91), "km 90.000 to 91.000 is left out: it is out of order"),
        (([(4000, 0), (4600, 800)], 4, 5), "km 4.000 to 5.000 is left out: its line branches off"),
        (
            make_eastward_row(9000, 10_100, 9, 10),
            "km 9.000 to 10.000 has km 10.000 100 m from its line's end",
        ),
        (
            ([(9045, 3), (9000, 0), (10_000, 0)], 9, 10),
            "km 9.000 to 10.000 doubles back at one end, and that hook of 45 m is cut off",
        ),
        (make_eastward_row(9000, 9000, 9, 10), "km 9.000 to 10.000 is left out: its line has no length"),
    ],
)
def test_build_routes_reports_contradictory_row_and_keeps_the_others(tmp_path, row, expected):
    rows = [make_eastward_row(0, 9000, 0, 9), row, make_eastward_row(10_000, 15_000, 10, 15)]
    route, warnings = build_from_rows(tmp_path, rows)
    assert any(expected in warning for warning in warnings), warnings
    assert route.measure_to_km_text([8000, 12_000]).tolist() == ["8.000", "12.000"]


def test_build_routes_writes_overlength_in_french_notation(tmp_path):
    rows = [make_eastward_row(0, 3200, 10, 13.2), make_eastward_row(3200, 5200, 13, 15)]
    route, _ = build_from_rows(tmp_path, rows, ("pkd", "pkf"))
    assert route.measure_to_km_text([500, 3100, 3300]).tolist() == ["10+500", "12+1100", "13+100"]


@pytest.mark.parametrize("last_posts", [{900: "8.1"}, {1000: "8.2"}, {900: "8.1", 1100: "8.3", 1300: "8.5"}])
def test_build_routes_counts_overlength_from_its_posts(tmp_path, last_posts):
    texts = {100: "7.6", 300: "7.8", 500: "8.0", 600: "8.0+100", 700: "8.0+200", 800: "8.0+300"} | last_posts
    lines = write_features(
        tmp_path / "lines.gpkg", [shapely.linestrings(np.add(ORIGIN, [(0, 0), (1400, 0)]))]
    )
    points = shapely.points(ORIGIN + [(east_m, 3) for east_m in texts])
    network = build_routes(
        RouteSources(lines, write_features(tmp_path / "posts.gpkg", points, km=list(texts.values())))
    )
    (route,) = network.routes
    assert route.measure_to_km_text([650, 890, 950]).tolist() == ["8,0 + 150", "8,0 + 390", "8,1 + 50"]
    assert route.parse_measure("8.0+100") == pytest.approx(600)
    assert network.rejected_posts == network.warnings == []


def test_build_routes_reads_each_waymark_in_its_own_unit(tmp_path):
    lines = [shapely.linestrings(np.add(ORIGIN, [(0, north_m), (2000, north_m)])) for north_m in (0, 500)]
    points = shapely.points(np.add(ORIGIN, [(0, 3), (1500, 3), (0, 503), (MILE_KM * 250, 503)]))
    fields = {"M_SYSTEM": list("KKMM"), "WAYMARK_VA": [20, 21.5, 2, 2.044]}
    sources = RouteSources(
        write_features(tmp_path / "lines.gpkg", lines, ELR=["AAA", "BBB"]),
        write_features(tmp_path / "posts.gpkg", points, **fields),
    )
    assert [route.measure_to_km_text(1000)[0] for route in build_routes(sources).routes] == [
        "21.000",
        "2m 1094yd",
    ]


def write_wkt_layer(directory, rows):
    """Write (WKT, km_from, km_to) rows to a GeoPackage column of type GEOMETRY, curves included."""
    table = "\n".join(["WKT,route,km_from,km_to", *(f'"{wkt}",7,{low},{high}' for wkt, low, high in rows)])
    (directory / "rows.csv").write_text(table)
    path = directory / "rows.gpkg"
    with pyogrio.open_arrow(directory / "rows.csv", columns=["route", "km_from", "km_to"]) as (_, stream):
        pyogrio.write_arrow(
            stream, path, geometry_name="wkb_geometry", geometry_type="Unknown", crs="EPSG:25832"
        )
    with closing(sqlite3.connect(path)) as connection:
        assert connection.execute("SELECT geometry_type_name FROM gpkg_geometry_columns").fetchone() == (
            "GEOMETRY",
        )
    return path


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    "wkt",
    [
        "LINESTRING ZM (500000 5600000 9 12000, 501000 5600000 9 13000)",
        "MULTILINESTRING M ((500000 5600000 12, 500500 5600000 12.5),"
        " (500500 5600000 12.5, 501000 5600000 13))",
        "COMPOUNDCURVE M ((500000 5600000 12, 500400 5600000 12.4),"
        " CIRCULARSTRING M (500400 5600000 12.4, 500700 5600005 12.7, 501000 5600020 13))",
        "GEOMETRYCOLLECTION M (LINESTRING M (500000 5600000 12, 500400 5600000 12.4),"
        " CIRCULARSTRING M (500400 5600000 12.4, 500700 5600005 12.7, 501000 5600020 13))",
    ],
)
def test_build_routes_reads_m_values_from_generic_column(tmp_path, wkt):
    (route,) = build_routes(RouteSources(write_wkt_layer(tmp_path, [(wkt, "", "")]))).routes
    assert route.basis == "m_values"
    assert route.measure_to_km([200, 700]) == pytest.approx([12.2, 12.7], abs=0.002)


RING = "(501000 5600000, 502000 5600000, 502000 5600100, 501000 5600000)"
LINE = "LINESTRING (501000 5600000, 502000 5600000)"
ARC = "CIRCULARSTRING (501000 5600000, 501500 5600005, 502000 5600020)"


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    ("wkt", "cause"),
    [
        (ARC, None),
        (f"MULTICURVE ({ARC})", None),
        (f"GEOMETRYCOLLECTION (POINT (501000 5600000), GEOMETRYCOLLECTION ({LINE}))", None),
        (f"GEOMETRYCOLLECTION ({ARC})", None),
        (f"GEOMETRYCOLLECTION (POINT (501000 5600000), GEOMETRYCOLLECTION (MULTICURVE ({ARC})))", None),
        (
            "GEOMETRYCOLLECTION Z (CIRCULARSTRING Z (501000 5600000 1, 501500 5600005 2, 502000 5600020 3))",
            None,
        ),
        ("", "empty or invalid"),
        ("MULTILINESTRING EMPTY", "empty or invalid"),
        ("LINESTRING (501000 5600000)", "empty or invalid"),
        ("MULTIPOINT (501000 5600000)", "a Point, not a line"),
        (f"CURVEPOLYGON ({RING})", "a Polygon, not a line"),
        (f"TIN (({RING}))", "geometry"),
        (f"POLYHEDRALSURFACE (({RING}))", "geometry"),
        (f"TRIANGLE ({RING})", "geometry"),
    ],
)
def test_build_routes_loads_or_reports_every_geometry_type(tmp_path, wkt, cause):
    rows = [("LINESTRING (500000 5600000, 501000 5600000)", 0, 1), (wkt, 1, 2)]
    network = build_routes(RouteSources(write_wkt_layer(tmp_path, rows)))
    assert network.routes[0].length_m == pytest.approx(1000 if cause else 2000, abs=1)
    assert len(network.warnings) == bool(cause)
    assert all(cause in warning and "km 1.000 to 2.000" in warning for warning in network.warnings)


def test_build_routes_raises_when_no_row_is_a_line(tmp_path):
    with pytest.raises(InputError, match="holds no lines"):
        build_routes(RouteSources(write_wkt_layer(tmp_path, [(f"POLYGON ({RING})", 0, 1), ("", 1, 2)])))


def test_build_routes_loads_sncf_line_in_order(real_data):
    def format_km(km):
        return f"{km:.3f}".replace(".", "+")

    path = real_data / "routes/sncf/line_420000.geojson"
    network = build_routes(RouteSources(path))
    (route,) = network.routes
    assert (route.route_id, route.measure_to_km_text(route.parse_measure("88"))[0]) == ("420000", "88+000")
    assert all(np.isnan(section.overlength_km) for section in route.chainage.sections)
    warnings_by_km = {
        km: [w for w in network.warnings if f"km {format_km(row.pkd)} to {format_km(row.pkf)}" in w]
        for row in gpd.read_file(path).to_crs(route.crs).itertuples()
        for km, xy in zip((row.pkd, row.pkf), shapely.get_coordinates(row.geometry)[[0, -1]], strict=True)
        if np.linalg.norm(route.measure_to_point(route.parse_measure(km))[0] - xy) > 20
    }
    # The adjacent rows draw each of these km over 40 m apart, so no position is within 20 m of both.
    expected = {208.92: "53 m from its line's end", 335.886: "105 m from", 391.216: "hook of 41 m"}
    assert warnings_by_km.keys() == expected.keys()
    assert all(any(cause in w for w in warnings_by_km[km]) for km, cause in expected.items())
