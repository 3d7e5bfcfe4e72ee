"""Survey simulated railways twice, a year apart, through the real pipelines, and score IDs and changes.

    python benchmarks/repeat_surveys.py DIRECTORY [--seeds 2001 2002] [--run-m 150] [--flight-m 330]

The second flight is 1.5 m off and the second run 2 m. A third run takes the next track. What the
pipelines found is kept in DIRECTORY, so that a second call only stores and scores.

`unchanged` counts the true objects that both surveys found, and `kept` those with one ID in both. `false`
counts the rows of `changes` that were not planted, and `undoubted` those of them without a doubt.
"""

import argparse
import pickle
import shutil
from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

import rail_gis
from rail_gis.inventory.linking.matching import select_one_to_one
from rail_gis.inventory.repository import read_layer, read_routes, store_survey
from rail_gis.schema.layers import ASSETS

BIAS_M, OFFSET_M = 1.5, 2.0
WITHIN_M = {
    "poles": 1.0,
    "insulators": 0.5,
    "equipment": 2.0,
    "fasteners": 0.25,
    "rail_joints": 1.0,
    "rolling_marks": 0.6,
    "rail_segments": 3.0,
}


def load_survey(directory, kind, seed, **options):
    """Simulate and process one survey, and keep it as it reaches the inventory."""
    cache_path = directory / "survey.pickle"
    if not cache_path.exists():
        shutil.rmtree(directory, ignore_errors=True)
        simulate = rail_gis.simulate_flight if kind == "drone" else rail_gis.simulate_run
        simulate(directory / "images", seed, **options)
        rail_gis.load_routes(directory / "images/route.geojson", directory / "alone.gpkg")

        def cache_and_store(path, detected):
            detected = replace(detected, chunks=list(detected.chunks))
            cache_path.write_bytes(pickle.dumps(detected))
            return store_survey(path, detected)

        with patch(f"rail_gis.{kind}.pipeline.store_survey", cache_and_store):
            (rail_gis.process_flight if kind == "drone" else rail_gis.process_run)(
                directory / "images", directory / "alone.gpkg"
            )
    return pickle.loads(cache_path.read_bytes())


def read_truth(directory, layer):
    path = directory / "images/truth.gpkg"
    return gpd.read_file(path, layer=layer) if layer in set(gpd.list_layers(path)["name"]) else None


def match_true_ids(detected, true, layer):
    """The true object of each row, by position alone. Rows must lie in the truth's frame."""
    detected_points, true_points = (
        rows.geometry.centroid if layer == "rail_segments" else rows.geometry for rows in (detected, true)
    )
    i, j = shapely.STRtree(true_points.to_numpy()).query(
        detected_points.to_numpy(), "dwithin", WITHIN_M[layer]
    )
    for name in {"rail", "side", "kind"} & set(detected) & set(true):
        same = detected[name].to_numpy()[i] == true[name].to_numpy()[j]
        i, j = i[same], j[same]
    offsets = [
        np.nan_to_num(shapely.get_coordinates(rows.to_numpy(), include_z=True))
        for rows in (detected_points, true_points)
    ]
    gaps_m = np.linalg.norm(offsets[0][i] - offsets[1][j], axis=1)
    selected = select_one_to_one(i, j, gaps_m)
    return pd.Series(true["asset_id"].to_numpy()[j[selected]], detected.index[i[selected]])


def read_observation_ids(path, layer, survey_id):
    """An asset ID for each detection of a survey."""
    rows = read_layer(path, "observations").query("layer == @layer and survey_id == @survey_id")
    return (
        rows.set_index(["image", "x_min", "y_min", "x_max", "y_max"])["asset_id"]
        .groupby(level=[0, 1, 2, 3, 4])
        .first()
    )


def read_unbiased_assets(directory, layer):
    """A survey's own assets, moved back by the error that the simulator put in."""
    detected = read_layer(directory / "alone.gpkg", layer)
    if "rail" in detected:
        (route,) = read_routes(directory / "alone.gpkg")
        measure_m = detected["measure_m"] - (OFFSET_M if directory.name.endswith("2") else 0)
        return detected.set_geometry(
            shapely.points(route.measure_to_point(measure_m, detected["offset_m"])), crs=detected.crs
        )
    recorded, true = read_layer(directory / "alone.gpkg", "photos"), read_truth(directory, "photos")
    pairs = recorded.to_crs(true.crs).merge(true, on="name")
    shift = (pairs["geometry_y"].get_coordinates() - pairs["geometry_x"].get_coordinates()).mean()
    return detected.set_geometry(detected.to_crs(true.crs).translate(*shift))


def map_true_ids_to_assets(directory, path, layer, survey_id):
    """For each true object that a survey found, the ID that the shared inventory gave this finding."""
    detected, true = read_unbiased_assets(directory, layer), read_truth(directory, layer)
    if true is None or detected.empty:
        return pd.Series(dtype=object)
    objects = match_true_ids(detected.to_crs(true.crs), true, layer)
    if layer == "rail_segments":  # they have no observations: use the segment at that position
        segments = read_layer(path, layer).query("presence == 'present'").to_crs(true.crs)
        there = match_true_ids(segments, true, layer)
        return pd.Series(segments["asset_id"][there.index].to_numpy(), there.to_numpy()).loc[
            lambda ids: ids.index.isin(objects)
        ]
    shared = (
        read_observation_ids(path, layer, survey_id)
        .groupby(read_observation_ids(directory / "alone.gpkg", layer, survey_id))
        .first()
    )
    return pd.Series(
        shared.reindex(detected["asset_id"][objects.index]).to_numpy(), objects.to_numpy()
    ).dropna()


def score_surveys(directory, kind, layers, surveys, count):
    path, first, second = directory / f"{kind}.gpkg", directory / f"{kind}1", directory / f"{kind}2"
    path.unlink(missing_ok=True)
    rail_gis.load_routes(first / "images/route.geojson", path)
    store_survey(path, surveys[0])
    before = {layer: map_true_ids_to_assets(first, path, layer, surveys[0].survey_id) for layer in layers}
    for warning in store_survey(path, surveys[1]).warnings:
        print(f"{second}: {warning}")
    changes, planted = read_layer(path, "changes"), read_truth(second, "changes")
    for layer in layers:
        after = map_true_ids_to_assets(second, path, layer, surveys[1].survey_id)
        both = before[layer].index.intersection(after.index)
        count[layer].update(unchanged=len(both), kept=int((before[layer][both] == after[both]).sum()))
        count[layer]["assets"] += len(read_layer(path, layer))
        reported = changes.query("layer == @layer and change != 'not_covered'")
        for true in planted.query("layer == @layer").itertuples():
            asset_id = (before[layer] if true.change == "missing" else after).get(true.asset_id)
            rows = reported[(reported["change"] == true.change) & (reported["asset_id"] == asset_id)]
            if layer == "fasteners":
                rows = rows.query("new_value == @true.new_value and old_value == @true.old_value")
            count[layer].update(planted=1, reported=int(len(rows) > 0))
            reported = reported.drop(rows.index)
            if rows.empty:
                print(f"{second}: not reported: {true.change} {layer} {true.asset_id}")
        count[layer].update(false=len(reported), undoubted=int(reported["doubt"].isna().sum()))
    gaps = changes[changes["change"] == "not_covered"]
    for true in planted[planted["change"] == "not_covered"].itertuples():
        ends_m = 1000 * (gaps[["km_from", "km_to"]] - [true.km_from, true.km_to]).abs().max(axis=1)
        count["not covered"].update(planted=1, reported=int((ends_m < 2).any()))
    return path


def is_order_independent(path, surveys, layers):
    """Whether loading the later survey first gives the same assets and changes."""
    other = path.with_name("reversed.gpkg")
    other.unlink(missing_ok=True)
    rail_gis.load_routes(path.with_name(f"{path.stem}1") / "images/route.geojson", other)
    for detected in surveys[1::-1]:
        store_survey(other, detected)

    def read_state(file, layer):
        rows = (
            read_layer(file, layer)
            .to_wkt()
            .drop(columns=["asset_id", "pole_id", "predecessor_id"], errors="ignore")
        )
        return sorted(rows.to_csv(index=False).splitlines())

    return all(read_state(path, layer) == read_state(other, layer) for layer in (*layers, "changes"))


def count_changed_rows(path, detected, layers):
    """Count the existing rows that storing one more survey changes."""
    before = {layer: read_layer(path, layer).to_wkt() for layer in (*layers, "changes")}
    store_survey(path, detected)
    new_changes = len(read_layer(path, "changes")) - len(before["changes"])
    return new_changes + sum(
        len(rows.compare(read_layer(path, layer).to_wkt().reindex(rows.index)))
        for layer, rows in before.items()
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--seeds", type=int, nargs="+", default=[2001, 2002])
    parser.add_argument("--run-m", type=float, default=150)
    parser.add_argument("--flight-m", type=float, default=330)
    arguments = parser.parse_args()
    count, aerial = defaultdict(Counter), ["poles", "insulators", "equipment"]
    on_rail = [name for name in ASSETS if name not in aerial]
    for seed in arguments.seeds:
        directory = arguments.directory / str(seed)
        for kind, layers, length_m, error in (
            ("vehicle", on_rail, arguments.run_m, {"odometry_offset_m": OFFSET_M}),
            ("drone", aerial, arguments.flight_m, {"gnss_bias_m": BIAS_M}),
        ):
            if length_m:
                options = [{}, {"later": True, **error}]
                surveys = [
                    load_survey(directory / f"{kind}{n}", kind, seed, length_m=length_m, **more)
                    for n, more in enumerate(options, 1)
                ]
                path = score_surveys(directory, kind, layers, surveys, count)
                count["other"]["orders that differ"] += not is_order_independent(path, surveys, layers)
        if arguments.run_m:
            adjacent_run = load_survey(
                directory / "beside", "vehicle", seed, length_m=40, later=True, next_track=True
            )
            count["other"]["rows changed from the next track"] += count_changed_rows(
                directory / "vehicle.gpkg", adjacent_run, on_rail
            )
    other = count.pop("other")
    table = pd.DataFrame(count).T.fillna(0).astype(int)
    table.loc["all"] = table.sum()
    table["kept %"], table["false %"] = (
        100 * table["kept"] / table["unchanged"],
        100 * table["false"] / table["assets"],
    )
    print(table.round(2).to_string(), *(f"{name}: {value}" for name, value in other.items()), sep="\n")


if __name__ == "__main__":
    main()
