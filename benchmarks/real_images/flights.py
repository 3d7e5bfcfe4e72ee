"""Whole flights through `rail-gis drone`: one over a railway, and those over none."""

from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd

import rail_gis
from benchmarks.real_flight_reference import score_inventory, select_scored_poles
from benchmarks.real_flights import build_flight_cameras
from benchmarks.real_images.error_sheets import Error, write_error_sheets
from benchmarks.real_images.task import match_pairs
from rail_gis.inventory.repository import read_layer

INSULATOR_LABELS = Path(__file__).parents[1] / "data" / "korea_railway_insulators.csv"
"""The centres of the reference poles' 37 insulators, each in two frames. Model-labelled from enlarged crops,
before any detection was looked at. Only one strain insulator of pole 2 could be made out."""
MATCH_RADIUS_PX = 25  # about 0.45 m; a cantilever's two insulators lie about 38 px apart


def score_railway_flight(task):
    """Score the poles against `reference.csv`, and the accepted insulators against `INSULATOR_LABELS`."""
    inventory, reference_file = _clear_inventory(task), task.set_directory / "reference.csv"
    photo_directory = task.set_directory / "photos"
    photos, _, adjusted, crs = build_flight_cameras(photo_directory, inventory, models=task.models)
    camera_by_name = {photo.name: camera for photo, camera in zip(photos, adjusted, strict=True)}
    table = pd.read_csv(reference_file)
    reference = gpd.GeoSeries.from_xy(table["lon"], table["lat"], crs=4326).to_crs(crs)
    insulators = select_scored_poles(read_layer(inventory, "insulators"), reference)
    accepted = insulators[insulators["status"] == "detected"]
    labels = [
        observations for _, observations in pd.read_csv(INSULATOR_LABELS).groupby(["pole_id", "insulator"])
    ]
    label_rows, asset_rows = _match_insulators(labels, accepted, camera_by_name)

    errors = []
    for index in np.setdiff1d(np.arange(len(labels)), label_rows):
        observation = labels[index].iloc[0]
        xyxy = np.tile([observation.x_px, observation.y_px], 2) + MATCH_RADIUS_PX * np.array([-1, -1, 1, 1])
        errors.append(
            Error(
                photo_directory / observation.photo,
                xyxy,
                f"missed: pole {observation.pole_id} {observation.insulator}",
            )
        )
    false_ids = np.delete(accepted["asset_id"].to_numpy(), asset_rows)
    best = _read_best_observations(inventory)
    errors += _list_observations(best[best["asset_id"].isin(false_ids)], photo_directory)
    write_error_sheets(errors, task.output_directory)
    return {
        f"poles: {measure}": value for measure, value in score_inventory(inventory, reference_file).items()
    } | {
        "insulators: recall": len(label_rows) / len(labels),
        "insulators: precision": len(label_rows) / max(len(accepted), 1),
        "insulators: recall with any status": len(_match_insulators(labels, insulators, camera_by_name)[0])
        / len(labels),
        "items for review": rail_gis.review_queue(inventory).total,
    }


def score_flight_without_railway(task, photo_directory=".", dem=None):
    """Count the assets of any status, each of which is false. Both paths are relative to the set."""
    inventory, photos = _clear_inventory(task), task.set_directory / photo_directory
    result = rail_gis.process_flight(
        photos, inventory, dem=dem and task.set_directory / dem, models=task.models
    )
    write_error_sheets(_list_observations(_read_best_observations(inventory), photos), task.output_directory)
    return {"assets of any status": sum(result.assets.values())}


def _match_insulators(labels, insulators, camera_by_name):
    """Match by the mean distance, over a label's frames, from its centre to an asset's projected point."""
    points = insulators.get_coordinates(include_z=True).to_numpy()
    distances_px = [
        np.mean(
            [
                np.linalg.norm(
                    camera_by_name[observation.photo].world_to_pixel(points)
                    - (observation.x_px, observation.y_px),
                    axis=1,
                )
                for observation in observations.itertuples()
            ],
            axis=0,
        )
        for observations in labels
    ]
    return match_pairs(np.array(distances_px), MATCH_RADIUS_PX)


def _clear_inventory(task):
    inventory = task.output_directory / "inventory.gpkg"
    inventory.unlink(missing_ok=True)
    return inventory


def _read_best_observations(inventory):
    return read_layer(inventory, "observations").sort_values("score").drop_duplicates("asset_id", keep="last")


def _list_observations(observations, photo_directory):
    return [
        Error(
            photo_directory / row.image,
            np.array([row.x_min, row.y_min, row.x_max, row.y_max]),
            f"false {row.label} {row.score:.2f}",
        )
        for row in observations.itertuples()
    ]
