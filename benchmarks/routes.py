"""Chainage and GNSS matching on real railway data.

python benchmarks/routes.py DATA/routes [--plot FILE.png]
"""

import argparse
import tempfile
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from matplotlib.figure import Figure

from rail_gis.geo.crs import from_lonlat
from rail_gis.geo.linear_referencing.route import compute_addresses
from rail_gis.geo.linear_referencing.route_builder import build_routes
from rail_gis.geo.linear_referencing.route_sources import RouteSources
from rail_gis.vehicle.odometry.frame_positions import locate_frames
from rail_gis.vehicle.run_config import RunConfig

LOGS = ("log_28876_L36-B.csv", "log_29083_L36-A.csv")
LOG_STEP_S = 0.4


def format_errors(errors_m):
    errors_m = np.abs(errors_m)
    median, percentile_95 = np.percentile(errors_m, [50, 95])
    return (
        f"n {len(errors_m)}, median {median:.2f} m, 95 % {percentile_95:.2f} m, worst {errors_m.max():.2f} m"
    )


def measure_section_end_errors(path, route):
    """How far the place found for each end's address is, along the route, from where the file draws it."""
    rows = gpd.read_file(path).to_crs(route.crs)
    errors = []
    # Rows that repeat one range are one section, so only their outer ends carry its addresses.
    for (track, *texts), section in rows.groupby(["richtung", "von_km_l", "bis_km_l"]):
        measures_m = route.project_points(shapely.get_coordinates(section.geometry.to_numpy()))[0]
        for text, end_m in zip(texts, (measures_m.min(), measures_m.max()), strict=True):
            errors.append((route.route_id, track, text, route.parse_measure(text) - end_m))
    return errors


def measure_round_trip_errors(route):
    """Place to written address and back, every half metre within 30 m of each jump."""
    jumps_m = [after.from_m for _, after in route.chainage.list_breaks()]
    measure_m = np.add.outer(jumps_m, np.arange(-30, 30, 0.5)).ravel()
    addresses = (
        compute_addresses([route], route.measure_to_point(measure_m))
        .assign(start_m=measure_m)
        .dropna(subset="km")
    )
    return [
        route.parse_measure(text) - at_m
        for text, at_m in zip(addresses["km_text"], addresses["start_m"], strict=True)
    ]


def score_deutsche_bahn(directory, axes):
    ends, trips, jumps = [], [], 0
    for path in sorted(directory.glob("*.geojson")):
        (route,) = build_routes(RouteSources(path)).routes
        ends += measure_section_end_errors(path, route)
        trips += measure_round_trip_errors(route)
        jumps += len(route.chainage.list_breaks())
        along_m = np.arange(0, route.length_m, 10)
        if route.route_id != "2819":
            km_m = route.measure_to_km(along_m) * 1000
            axes.plot(along_m / 1000, km_m - km_m[0] - along_m, label=route.route_id)
    ends = pd.DataFrame(ends, columns=["route", "track", "address", "error_m"])
    print(f"db, section ends: {format_errors(ends['error_m'])}")
    print("  over 1 m:", ends[ends["error_m"].abs() > 1].round(1).to_numpy().tolist())
    print(f"db, round trips across {jumps} jumps: {format_errors(trips)}")
    axes.set(title="DB: km less length", xlabel="length, km", ylabel="m")


def score_sncf_row_ends(path):
    """Print the distance from each row's end to the position that the route gives its km."""
    (route,) = build_routes(RouteSources(path)).routes
    errors_m = [
        np.linalg.norm(route.measure_to_point(route.parse_measure(km))[0] - xy)
        for row in gpd.read_file(path).to_crs(route.crs).itertuples()
        for km, xy in zip((row.pkd, row.pkf), shapely.get_coordinates(row.geometry)[[0, -1]], strict=True)
    ]
    print(f"sncf, row ends: {format_errors(errors_m)}; {np.less_equal(errors_m, 20).sum()} within 20 m")


def score_posts_alone(path, work_directory):
    """Print the distance of every fifth waymark from the line that is interpolated through the others."""
    posts = gpd.read_file(path).sort_values(["ELR", "WAYMARK_VA"])
    held_out = posts.iloc[2::5]
    posts.drop(held_out.index).to_file(work_directory / "waymarks.gpkg")
    result = build_routes(RouteSources(work_directory / "waymarks.gpkg"))
    located = compute_addresses(result.routes, held_out.to_crs(result.crs).get_coordinates(), 500)
    located = located.dropna(subset="offset_m")
    print(f"network rail, {len(held_out)} posts left out: {format_errors(located['offset_m'])}")
    accuracy_m = {route.route_id: route.accuracy_m for route in result.routes}
    covered_count = (located["offset_m"].abs() <= located["route"].map(accuracy_m)).sum()
    print(f"  {covered_count} of {len(located)} within their route's accuracy_m: {accuracy_m}")


def score_openstreetmap(directory, db_line, work_directory, axes):
    posts = gpd.read_file(directory / "milestones.geojson").drop(columns="last_check")
    posts["truth"] = pd.to_numeric(posts["railway:position:exact"].fillna(posts["railway:position"]))
    # A km often has a post at each side of the line. Both go, or the twin would give the answer away.
    rank = posts.groupby(["on_line_ref", "railway:position"], dropna=False).ngroup()
    held_out = posts[rank % 5 == 4].dropna(subset="truth")
    posts.drop(held_out.index).drop(columns=["truth", "on_line_ref"]).to_file(
        work_directory / "posts.geojson"
    )
    result = build_routes(RouteSources(directory / "tracks.geojson", work_directory / "posts.geojson"))
    routes = {route.route_id: route for route in result.routes if route.basis == "posts"}
    errors_m = []
    for route_id, route_posts in held_out.to_crs(result.crs).groupby("on_line_ref"):
        if route_id in routes:
            km = compute_addresses(
                [routes[route_id]], shapely.get_coordinates(route_posts.geometry.to_numpy())
            )["km"]
            errors_m += ((km - route_posts["truth"].to_numpy()) * 1000).dropna().tolist()
    print(f"osm, against the {len(held_out)} posts left out: {format_errors(errors_m)}")
    print(f"osm, posts rejected: {len(result.rejected_posts)} of {len(posts) - len(held_out)}")

    (official,) = build_routes(RouteSources(db_line), result.crs).routes
    along_m = np.arange(0, routes["6340"].length_m, 100)
    true_km = compute_addresses([official], routes["6340"].measure_to_point(along_m))["km"]
    difference_m = (routes["6340"].measure_to_km(along_m) - true_km) * 1000
    print(f"osm, line 6340 against DB's km every 100 m: {format_errors(difference_m.dropna())}")
    route_posts = shapely.get_coordinates(
        posts[posts["on_line_ref"] == "6340"].to_crs(result.crs).geometry.to_numpy()
    )
    post_km = compute_addresses([official], route_posts)["km"]
    axes.plot(
        post_km,
        (posts["truth"][posts["on_line_ref"] == "6340"].to_numpy() - post_km) * 1000,
        ".",
        label="posts",
    )
    axes.plot(true_km, difference_m, label="route")
    axes.set(title="OSM line 6340 less DB's km", xlabel="km", ylabel="m", ylim=(-250, 250))


def locate_log_positions(log, route, work_directory):
    """Place one frame for each step of a log."""
    log.to_csv(work_directory / "odometry.csv", index=False)
    times = pd.to_datetime(log["timestamp"], format="ISO8601")
    seconds = (times - times.iloc[0]).dt.total_seconds().to_numpy()
    camera = {"name": "top", "frames": "top", "sees": "fasteners", "rail": "both", "forward": "up"}
    camera |= {"frame_length_m": 2, "fps": 1 / LOG_STEP_S, "start_time": log["timestamp"].iloc[0]}
    settings = {"route": route.route_id, "track": "1", "track_offset_m": 0, "facing": "rising"}
    run = RunConfig.model_validate({**settings, "folder": work_directory, "camera": [camera]})
    return seconds, next(locate_frames(run, [np.round(seconds / LOG_STEP_S)], route))


def score_infrabel(directory, work_directory, panels):
    logs = [pd.read_csv(directory / name) for name in LOGS]
    tracks = gpd.read_file(directory / "network_airport.geojson").to_crs(31370)
    tracks = tracks[tracks.geom_type == "LineString"]
    # The file names no lines, so line 36 is taken to be the tracks that run along the first log.
    corridor = shapely.linestrings(from_lonlat(tracks.crs, logs[0]["longitude"], logs[0]["latitude"])).buffer(
        12
    )
    line = tracks[tracks.intersection(corridor).length > 0.6 * tracks.length]
    line.assign(route="36")[["route", "geometry"]].to_file(work_directory / "line.gpkg")
    (route,) = build_routes(RouteSources(work_directory / "line.gpkg")).routes
    log_positions = []
    for name, log, axes in zip(LOGS, logs, panels, strict=True):
        seconds, positions = locate_log_positions(log, route, work_directory)
        raw_m, offset_m = route.project_points(from_lonlat(route.crs, log["longitude"], log["latitude"]))
        raw_speed, speed = (np.diff(m) / np.diff(seconds) for m in (raw_m, positions.measure_m))
        raw_jump, jump = (np.nanmax(np.abs(np.diff(v))) * LOG_STEP_S for v in (raw_speed, speed))
        print(
            f"infrabel, {name}: {positions.is_located.sum()} of {len(log)} located, "
            f"{positions.bridged.sum()} bridged; "
            f"positions up to {np.abs(offset_m).max():.0f} m beside the centreline; "
            "largest change between "
            f"two steps {jump:.2f} m (raw {raw_jump:.2f} m)"
        )
        axes.plot(seconds[1:], np.abs(raw_speed), ".", color="0.7", label="raw")
        axes.plot(seconds[1:], np.abs(speed), label="matched")
        axes.plot(seconds[1:], np.where(positions.bridged[1:], np.abs(speed), np.nan), "r.", label="bridged")
        axes.set(title=name, xlabel="s", ylabel="m/s", ylim=(0, 40))
        log_positions.append(positions)

    # Nothing says where the train was while it strayed, so the clean log is given the other one's strays.
    outliers = np.flatnonzero(log_positions[1].bridged)
    logs[0].loc[outliers, "latitude"] += 0.001
    corrupted = locate_log_positions(logs[0], route, work_directory)[1]
    errors_m = (corrupted.measure_m - log_positions[0].measure_m)[outliers]
    within = np.mean(np.abs(errors_m) <= corrupted.accuracy_m[outliers])
    print(
        f"infrabel, those strays in the clean log: {format_errors(errors_m)}; {within:.0%} within accuracy_m"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--plot", type=Path)
    arguments = parser.parse_args()
    figure = Figure((16, 10), layout="constrained")
    panels = figure.subplots(2, 2)
    with tempfile.TemporaryDirectory() as work_directory:
        score_deutsche_bahn(arguments.data / "db", panels[0, 0])
        score_sncf_row_ends(arguments.data / "sncf/line_420000.geojson")
        score_posts_alone(arguments.data / "network-rail/waymarks.gpkg", Path(work_directory))
        db_line = next((arguments.data / "db").glob("line_6340*"))
        score_openstreetmap(arguments.data / "osm-erfurt-halle", db_line, Path(work_directory), panels[0, 1])
        score_infrabel(arguments.data / "infrabel", Path(work_directory), panels[1])
    if arguments.plot:
        for axes in panels.flat:
            axes.legend()
        figure.savefig(arguments.plot, dpi=90)


if __name__ == "__main__":
    main()
