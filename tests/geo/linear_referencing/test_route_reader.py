"""Routes from OpenStreetMap, DXF, LandXML and posts alone."""

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely
from scipy.special import fresnel

import rail_gis
from rail_gis.errors import InputError
from rail_gis.geo.linear_referencing.route_builder import build_routes
from rail_gis.geo.linear_referencing.route_sources import RouteSources
from rail_gis.inventory.routes import find_route

EAST, NORTH = 500_000, 5_600_000


def test_build_routes_reads_osm_tracks_and_milestones(tmp_path):
    def format_tags(tags):
        return "".join(f'<tag k="{key}" v="{value}"/>' for key, value in tags.items())

    nodes = [
        {"railway:position": "3.0"},
        {"railway:position": "4", "railway:position:exact": "4.112"},
        {"ref": "x"},
    ]
    ways = [
        ((1, 2), {"railway": "rail", "ref": "41"}),
        ((2, 3), {"railway": "rail", "ref": "41", "service": "siding"}),
        ((2, 3), {"railway": "platform", "ref": "2"}),
        ((1, 3), {"highway": "primary", "ref": "B1"}),
    ]
    path = tmp_path / "area.osm"
    path.write_text(
        '<?xml version="1.0"?><osm version="0.6">'
        + "".join(
            f'<node id="{i}" lon="9" lat="50.0{i}">{format_tags(t)}</node>' for i, t in enumerate(nodes, 1)
        )
        + "".join(
            f'<way id="{i}"><nd ref="{a}"/><nd ref="{b}"/>{format_tags(t)}</way>'
            for i, ((a, b), t) in enumerate(ways, 1)
        )
        + "</osm>"
    )
    (route,) = build_routes(RouteSources(path, path)).routes
    assert route.route_id == "41"
    assert route.measure_to_km_text([0, route.length_m]).tolist() == ["3.000", "4.112"]


def test_load_routes_reads_dxf_arc_in_stated_crs(tmp_path):
    entities = (
        f"0 ARC 8 AXIS 10 {EAST} 20 {NORTH} 40 1000 50 0 51 90 "
        f"0 LINE 8 FRAME 10 {EAST} 20 {NORTH} 11 {EAST + 50} 21 {NORTH}"
    )
    path, inventory = tmp_path / "plan.dxf", tmp_path / "inventory.gpkg"
    path.write_text("\n".join(f"0 SECTION 2 ENTITIES {entities} 0 ENDSEC 0 EOF".split()) + "\n")
    with pytest.raises(InputError, match="AXIS, FRAME"):
        rail_gis.load_routes(path, inventory, crs="EPSG:25832")
    with pytest.raises(InputError, match="--crs"):
        rail_gis.load_routes(path, inventory, layer="AXIS")
    for crs in ("EPSG:25832", "EPSG:32632"):  # the second differs from the existing inventory's
        result = rail_gis.load_routes(path, inventory, layer="AXIS", crs=crs)
        assert (result.crs, result.routes[0].length_m) == ("EPSG:25832", 1570.8)


def compute_clothoid_point(length_m):
    """Return the point on a left-turning clothoid that reaches radius 300 m after 120 m."""
    scale = np.sqrt(np.pi * 300 * 120)
    y, x = fresnel(length_m / scale)
    return np.array([EAST + 200 + x * scale, NORTH + y * scale])


def write_landxml(path, equations, namespace="http://www.landxml.org/schema/LandXML-1.2", spiral="clothoid"):
    east, north = compute_clothoid_point(120)
    path.write_text(
        f'<LandXML xmlns="{namespace}"><CoordinateSystem epsgCode="25832"/><Alignments>'
        f'<Alignment name=" A1 " staStart="-50"><CoordGeom>'
        f"<Line><Start>{NORTH} {EAST}</Start><End>{NORTH} {EAST + 200}</End></Line>"
        f'<Spiral spiType="{spiral}" length="120" rot="ccw" radiusStart="INF" radiusEnd="300">'
        f"<Start>{NORTH} {EAST + 200}</Start><End>{north} {east}</End></Spiral>"
        f"</CoordGeom>{equations}</Alignment></Alignments></LandXML>"
    )
    return path


@pytest.mark.parametrize(
    ("equations", "namespace", "first_station", "spiral_station"),
    [
        ('<StaEquation staInternal="180" staAhead="2000"/>', "landxml", "-0+050", "2+040"),
        (
            '<StaEquation staInternal="-830" staAhead="-830" staBack="NaN" desc="6"/>'
            '<StaEquation staInternal="180" staAhead="180" staBack="1010" desc="7"/>',
            "http://www.inframodel.fi/inframodel",
            "6+780",
            "7+040",
        ),
    ],
)
def test_build_routes_reads_landxml_stations(tmp_path, equations, namespace, first_station, spiral_station):
    network = build_routes(RouteSources(write_landxml(tmp_path / "design.xml", equations, namespace)))
    (route,) = network.routes
    assert (route.route_id, route.measure_to_km_text(0)[0], network.warnings) == ("A1", first_station, [])
    assert route.measure_to_point(route.parse_measure(spiral_station))[0] == pytest.approx(
        compute_clothoid_point(70), abs=0.002
    )


@pytest.mark.parametrize(
    ("equations", "spiral", "cause"),
    [
        ("", "weinerBogen", "weinerBogen"),
        ("<StaEquation/>", "clothoid", "staInternal"),
        ("<", "clothoid", "LandXML"),
    ],
)
def test_build_routes_raises_on_unusable_landxml(tmp_path, equations, spiral, cause):
    with pytest.raises(InputError, match=cause):
        build_routes(RouteSources(write_landxml(tmp_path / "design.xml", equations, spiral=spiral)))


def test_build_routes_matches_published_landxml_stations(real_data):
    directory = real_data / "routes/landxml"
    (route,) = build_routes(RouteSources(directory / "Alignment_STN02.xml", crs="EPSG:32633")).routes
    stations_m = pd.read_csv(directory / "Alignment_stationing_values_by_segment_type.csv")["From (mileage)"]
    expected = pd.read_csv(directory / "Alignment_horizontal.csv")[["Start Point X", "Start Point Y"]]
    points = route.measure_to_point([route.parse_measure(station_m, "m") for station_m in stations_m])
    assert np.linalg.norm(points - expected.to_numpy(), axis=1).max() < 0.01


def test_build_routes_interpolates_line_from_posts_alone(tmp_path):
    def compute_points(km):
        return np.c_[EAST + 800 * np.cos(km / 0.8), NORTH + 800 * np.sin(km / 0.8)]

    km = np.random.default_rng(0).permutation(np.arange(12) * 0.25)
    stated_km = np.where(km == 1, 2.1, km)
    fields = {"route": "9", "km": stated_km}
    gpd.GeoDataFrame(fields, geometry=shapely.points(compute_points(km)), crs=25832).to_file(
        tmp_path / "p.gpkg"
    )
    network = build_routes(RouteSources(tmp_path / "p.gpkg"))
    between_km = np.arange(0.1, 2.7, 0.1)
    (route,) = network.routes
    assert route.measure_to_point(route.km_to_measure(between_km)) == pytest.approx(
        compute_points(between_km), abs=1.5
    )
    assert [post.km_text for post in network.rejected_posts] == ["2.1"]


@pytest.mark.parametrize(("spacing_m", "max_accuracy_m"), [(100, 20), (400, 150), (1500, 160)])
def test_load_routes_stores_accuracy_that_covers_line_interpolated_from_posts(
    tmp_path, spacing_m, max_accuracy_m
):
    heading = 0.3 * np.sin(np.arange(3001) / 200)
    xy = np.c_[EAST + np.cos(heading).cumsum(), NORTH + np.sin(heading).cumsum()]
    measure_m = np.arange(0, 3001 if spacing_m < 1000 else 1501, spacing_m)
    posts = shapely.points(xy[measure_m] + (0, 5))
    gpd.GeoDataFrame({"km": measure_m / 1000}, geometry=posts, crs=25832).to_file(tmp_path / "p.gpkg")
    rail_gis.load_routes(tmp_path / "p.gpkg", tmp_path / "inventory.gpkg")
    route = find_route(tmp_path / "inventory.gpkg", "p")
    assert np.abs(route.project_points(xy[: measure_m[-1]])[1]).max() < route.accuracy_m < max_accuracy_m
