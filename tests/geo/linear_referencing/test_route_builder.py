import geopandas as gpd
import numpy as np
import pyogrio
import pytest
import shapely
from pyproj import CRS

from rail_gis.errors import InputError
from rail_gis.geo.crs import to_lonlat
from rail_gis.geo.linear_referencing.route import compute_addresses
from rail_gis.geo.linear_referencing.route_builder import build_routes
from rail_gis.geo.linear_referencing.route_sources import RouteSources

EAST, NORTH = 500_000, 5_600_000


def make_eastward_line(from_m, to_m, north_m=0):
    return shapely.linestrings([(EAST + from_m, NORTH + north_m), (EAST + to_m, NORTH + north_m)])


def make_post(measure_m, north_m=3):
    return shapely.points(EAST + measure_m, NORTH + north_m)


def compute_km(route, *east_m):
    return compute_addresses([route], [(EAST + m, NORTH) for m in east_m])["km"].tolist()


def approximate_km(*km, within_m=0.01):
    return pytest.approx(list(km), abs=within_m / 1000, nan_ok=True)


@pytest.fixture
def write_layer(tmp_path):
    def write_features(geometry, name="lines.gpkg", crs=25832, **fields):
        gpd.GeoDataFrame(fields, geometry=list(geometry), crs=25832).to_crs(crs).to_file(tmp_path / name)
        return tmp_path / name

    return write_features


def build_single_route(*paths, **options):
    (route,) = build_routes(RouteSources(*paths, **options), "EPSG:25832").routes
    return route


@pytest.mark.parametrize(("name", "crs"), [("a.geojson", 4326), ("a.shp", 3857), ("a.gpkg", 31467)])
def test_build_routes_handles_unordered_lines_negative_km_gap_and_jump(write_layer, name, crs):
    lines = [make_eastward_line(1500, 2000), make_eastward_line(1000, 0), make_eastward_line(2000, 3000)]
    path = write_layer(lines, name, crs, ROUTE=[10000.0] * 3, km_from=[1.0, 1.5, 0.4], km_to=[0.5, 2.5, -0.6])
    route = build_single_route(path)
    assert route.route_id == "10000"
    assert compute_km(route, 100, 1200, 1600, 2900) == approximate_km(2.4, np.nan, 0.9, -0.5, within_m=0.1)
    assert route.project_points([(EAST + 100, NORTH + 2)])[1] == pytest.approx([2], abs=0.1)
    with pytest.raises(InputError, match="hole"):
        route.parse_measure("1.2")


def test_build_routes_orients_reversed_line_by_adjacent_lines(write_layer):
    lines = [make_eastward_line(0, 100), make_eastward_line(1000, 100), make_eastward_line(1000, 1100)]
    route = build_single_route(write_layer(lines, km_from=[0, 0.1, 1], km_to=[0.1, 1, 1.1]))
    assert compute_km(route, 50, 200, 1050) == approximate_km(0.05, 0.2, 1.05)


def test_build_routes_calibrates_closed_ring(write_layer):
    ring = shapely.points(EAST, NORTH + 500).buffer(500).exterior
    route = build_single_route(
        write_layer([shapely.linestrings(ring.coords)], km_from=[0], km_to=[ring.length / 1000])
    )
    assert route.measure_to_km([0, 1000, route.length_m]).tolist() == approximate_km(0, 1, ring.length / 1000)


def test_build_routes_projects_named_tracks_onto_centreline(write_layer):
    lines = [make_eastward_line(1000, 0, -4.5), make_eastward_line(0, 600), make_eastward_line(600, 1000)]
    route = build_single_route(
        write_layer(lines, track=["2", "1", "1"], km_from=[1, 0, 0.6], km_to=[0, 0.6, 1])
    )
    assert route.length_m == pytest.approx(1000)
    assert [route.get_track_offset(name, 300)[0] for name in "123"] == pytest.approx(
        [0, 4.5, np.nan], nan_ok=True
    )


def test_build_routes_merges_unnamed_double_track(write_layer):
    turnout = shapely.linestrings([(EAST, NORTH), (EAST + 80, NORTH + 4)])
    route = build_single_route(
        write_layer(
            [
                make_eastward_line(0, 2000),
                turnout,
                make_eastward_line(80, 1200, 4),
                make_eastward_line(2600, 1500, -4),
            ]
        )
    )
    assert route.basis == "length"
    assert route.length_m == pytest.approx(2600, abs=1)


def test_build_routes_names_unnamed_tracks_by_side(write_layer):
    lines = [
        make_eastward_line(0, 2000),
        make_eastward_line(1500, 100, -4),
        make_eastward_line(300, 900, -9),
        make_eastward_line(200, 800, 5),
    ]
    route = build_single_route(write_layer(lines))
    offsets_m = {track.name: route.get_track_offset(track.name, 500)[0] for track in route.tracks}
    assert offsets_m == pytest.approx({"right 1": 4, "right 2": 9, "left 1": -5})


def test_build_routes_averages_endpoint_of_two_tracks(write_layer):
    lines = [
        make_eastward_line(0, 600),
        make_eastward_line(600, 1000),
        make_eastward_line(0, 601.6, -4),
        make_eastward_line(601.6, 1000, -4),
    ]
    route = build_single_route(
        write_layer(lines, track=list("1122"), km_from=[0, 0.6] * 2, km_to=[0.6, 1] * 2)
    )
    assert route.parse_measure("0.6") == pytest.approx(600.8)


def test_build_routes_counts_length_from_start_km(write_layer):
    route = build_single_route(
        write_layer([make_eastward_line(0, 500), make_eastward_line(500, 900)]), start_km="12+300"
    )
    assert (route.route_id, route.basis, route.measure_to_km_text(600)[0]) == ("lines", "length", "12+900")


@pytest.mark.filterwarnings("ignore:Measured")
@pytest.mark.parametrize(("name", "per_km"), [("m.gpkg", 1), ("m.shp", 1000)])
def test_build_routes_reads_m_values_with_jump(tmp_path, name, per_km):
    vertices = [(0, 7.0), (200, 6.8), (500, 6.5), (500, 6.4), (900, 6.0)]
    text = ", ".join(f"{EAST + east_m} {NORTH} {km * per_km}" for east_m, km in vertices)
    wkb = shapely.to_wkb(shapely.from_wkt([f"LINESTRING M ({text})"]), flavor="iso")
    pyogrio.raw.write(tmp_path / name, wkb, [], [], geometry_type="Measured LineString", crs="EPSG:25832")
    route = build_single_route(tmp_path / name)
    assert route.basis == "m_values"
    assert compute_km(route, 100, 499, 501) == approximate_km(6.9, 6.501, 6.399)


def test_build_routes_assigns_posts_to_nearest_line_and_lists_outliers(write_layer):
    lines = write_layer([make_eastward_line(3000, 0), make_eastward_line(0, 3000, 30)], ref=["A", "B"])
    texts = {m: f"{10 + m / 1000:.1f}".replace(".", ",") for m in range(200, 3000, 200)}
    texts |= {800: "11,8", 1400: "11.4;55.0", 2000: "unknown"}
    points = [*map(make_post, texts), make_post(500, 28), make_post(2500, 28), make_post(900, 400)]
    posts = write_layer(points, "posts.gpkg", **{"railway:position": [*texts.values(), "52.5", "50.5", "1"]})
    result = build_routes(RouteSources(lines, posts))
    assert compute_km(result.routes[0], 50, 800, 2950) == approximate_km(10.05, 10.8, 12.95)
    assert compute_km(result.routes[1], 1000) == approximate_km(52)
    assert sorted(post.km_text for post in result.rejected_posts) == ["1", "11,8", "55.0", "unknown"]


def test_build_routes_finds_jump_from_posts_and_stops_at_gap(write_layer):
    measure_m = np.arange(100, 3000, 200)
    posts = write_layer(
        map(make_post, measure_m), "posts.gpkg", km=measure_m / 1000 + 0.5 * (measure_m > 1600)
    )
    route = build_single_route(
        write_layer([make_eastward_line(0, 3000), make_eastward_line(4000, 4500)]), posts
    )
    assert compute_km(route, 1500, 1700, 4200) == approximate_km(1.5, 2.2, np.nan)


def test_build_routes_smooths_only_noisy_posts(write_layer):
    rng, km, lines = (
        np.random.default_rng(0),
        np.arange(1, 100) * 0.2,
        write_layer([make_eastward_line(0, 20_100)]),
    )
    scattered = build_single_route(
        lines, write_layer(map(make_post, km * 1000 + rng.normal(0, 12, 99)), "a.gpkg", km=km)
    )
    assert compute_km(scattered, *km * 1000) == approximate_km(*km, within_m=6)
    wandering_m = km * 1000 + np.cumsum(rng.normal(0, 2, 99))
    assert compute_km(
        build_single_route(lines, write_layer(map(make_post, wandering_m), "b.gpkg", km=km)), *wandering_m
    ) == approximate_km(*km)


def test_build_routes_reads_posts_from_semicolon_csv(write_layer, tmp_path):
    lines = write_layer([make_eastward_line(0, 900)])
    lonlat = to_lonlat(gpd.read_file(lines).crs, np.array([(EAST + 100, NORTH), (EAST + 600, NORTH)]))
    rows = [f"{km};{lon};{lat}".replace(".", ",") for km, (lon, lat) in zip((4.0, 4.5), lonlat, strict=True)]
    (tmp_path / "posts.csv").write_text("\n".join(["KM;Longitude;Latitude", *rows]))
    assert compute_km(build_single_route(lines, tmp_path / "posts.csv"), 300) == approximate_km(4.2)


@pytest.mark.parametrize(
    ("fields", "options", "cause"),
    [
        ({"km_from": [1000], "km_to": [2000]}, {}, "--unit"),
        ({"km_from": [1], "km_to": [9]}, {}, "8000 m, but its line is 1000 m"),
        ({"km_from": ["one"], "km_to": ["2"]}, {}, "not a km address"),
        ({"km_from": [1]}, {}, "--to-field"),
        ({"nr": [1]}, {"id_field": "number"}, "no field number.*nr"),
        ({}, {"km_field": "km"}, "--posts"),
        ({}, {"start_km": 12345}, "looks like metres"),
    ],
)
def test_build_routes_raises_on_invalid_fields_or_options(write_layer, fields, options, cause):
    with pytest.raises(InputError, match=cause):
        build_single_route(write_layer([make_eastward_line(0, 1000)], **fields), **options)


@pytest.mark.parametrize(
    ("xy", "crs", "cause"),
    [
        ([(50.5, 9), (50.5, 9.01)], 4326, "longitude and latitude look swapped"),
        ([(NORTH, EAST), (NORTH, EAST + 900)], 25832, "easting and northing look swapped"),
        ([(9, 50.5), (9.1, 50.5)], 25832, "look like degrees"),
        ([(4_500_000, NORTH), (4_500_900, NORTH)], 25832, "far outside"),
    ],
)
def test_build_routes_raises_when_coordinates_contradict_crs(tmp_path, xy, crs, cause):
    gpd.GeoSeries([shapely.linestrings(xy)], crs=crs).to_file(tmp_path / "a.gpkg")
    with pytest.raises(InputError, match=cause):
        build_routes(RouteSources(tmp_path / "a.gpkg"), CRS(25832))


@pytest.mark.parametrize(
    ("header", "kms", "cause"),
    [("km,lat,lon", (4, 4.5), "latitude are swapped"), ("km,lon,lat", (4000, 4500), "in metres")],
)
def test_build_routes_raises_on_swapped_or_misscaled_posts(write_layer, tmp_path, header, kms, cause):
    lonlat = to_lonlat(CRS(25832), np.array([(EAST + 100, NORTH), (EAST + 600, NORTH)]))
    np.savetxt(tmp_path / "posts.csv", np.c_[kms, lonlat], "%f", ",", header=header, comments="")
    with pytest.raises(InputError, match=cause):
        build_single_route(write_layer([make_eastward_line(0, 900)]), tmp_path / "posts.csv")


def test_build_routes_raises_on_unusable_file(write_layer, tmp_path):
    write_layer([make_eastward_line(0, 1000)], "bare.shp").with_suffix(".prj").unlink()
    (tmp_path / "metres.geojson").write_text(shapely.to_geojson(make_eastward_line(0, 1000)))
    (tmp_path / "notes.gpkg").write_text("no vector file")
    write_layer([make_post(0)], "points.gpkg")
    causes = {"bare.shp": "coordinate system", "metres.geojson": "longitude and latitude"}
    causes |= {"notes.gpkg": "cannot be read", "points.gpkg": "no lines", "absent.shp": "no such file"}
    for name, cause in causes.items():
        with pytest.raises(InputError, match=cause):
            build_single_route(tmp_path / name)


@pytest.mark.parametrize("line", ["5510", "5830", "6340"])
def test_build_routes_matches_deutsche_bahn_section_ends(real_data, line):
    (path,) = (real_data / "routes/db").glob(f"line_{line}*")
    route, rows = build_single_route(path), gpd.read_file(path).to_crs(25832).query("richtung != '2'")
    for texts, section in rows.groupby(["von_km_l", "bis_km_l"]):
        measures_m = route.project_points(section.get_coordinates().to_numpy())[0]
        assert [route.parse_measure(text) for text in texts] == pytest.approx(
            [measures_m.min(), measures_m.max()], abs=1
        )


def test_build_routes_reads_deutsche_bahn_overlength_at_route_end(real_data):
    result = build_routes(RouteSources(real_data / "routes/db/line_2819_overlength_1900m.geojson"))
    (route,), (warning,) = result.routes, result.warnings
    assert "several ranges (1,6 + 34 to 1,6 + 400;" in warning
    assert route.parse_measure("1,6 + 1900") - route.parse_measure("1,6 + 0") == pytest.approx(1900, abs=2)
    assert route.parse_measure("1,8 + 0") == pytest.approx(route.length_m, abs=1)
    with pytest.raises(InputError, match="ambiguous"):
        route.parse_measure("1.8")


def test_build_routes_calibrates_by_network_rail_mileposts(real_data, tmp_path):
    path = real_data / "routes/network-rail/waymarks.gpkg"
    posts = gpd.read_file(path).query("ELR == 'SAC'").sort_values("WAYMARK_VA")
    line = shapely.linestrings(posts.get_coordinates().to_numpy())
    gpd.GeoDataFrame({"ELR": ["SAC"]}, geometry=[line], crs=posts.crs).to_file(tmp_path / "line.gpkg")
    (route,) = build_routes(RouteSources(tmp_path / "line.gpkg", path)).routes
    quarter = posts[np.isclose(posts["WAYMARK_VA"], 274.044, rtol=0)].get_coordinates().to_numpy()
    assert route.measure_to_point(route.parse_measure("274m 20ch")) == pytest.approx(quarter, abs=15)
    with pytest.raises(InputError, match="ambiguous"):
        route.parse_measure("274.044")
