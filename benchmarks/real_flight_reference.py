"""Score an inventory of a real flight against reference positions.

    python benchmarks/real_flight_reference.py INVENTORY reference.csv

The reference has the columns `class`, `lon`, `lat` and `height_m`. It may list only part of the flight, so
poles beyond its first and last one, along the line, are not scored.
"""

import argparse
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from rail_gis.inventory.repository import read_layer

MATCH_RADIUS_M = 5.0  # half the distance between opposite poles; the reference is good to a few metres


def match_poles(poles, reference):
    """Return the one-to-one matches within `MATCH_RADIUS_M`, as rows of `poles` with their errors."""
    distances_m = cdist(poles.get_coordinates(), reference.get_coordinates())
    rows, columns = linear_sum_assignment(np.minimum(distances_m, MATCH_RADIUS_M))
    matches = poles.iloc[rows].assign(
        error_m=distances_m[rows, columns],
        height_error_m=poles["height_m"].to_numpy(float)[rows] - reference["height_m"].to_numpy()[columns],
    )
    return matches[matches["error_m"] < MATCH_RADIUS_M]


def select_scored_poles(poles, reference):
    """Return the poles within the extent of `reference` along its principal axis."""
    xy = reference.get_coordinates().to_numpy()
    axis = np.linalg.svd(xy - xy.mean(axis=0))[2][0]
    along_m, extent_m = poles.get_coordinates().to_numpy() @ axis, xy @ axis
    return poles[(along_m > extent_m.min() - MATCH_RADIUS_M) & (along_m < extent_m.max() + MATCH_RADIUS_M)]


def score_inventory(inventory, reference_file):
    """Return the figures by name. A pole is accepted if its status is `detected`."""
    poles, table = read_layer(inventory, "poles"), pd.read_csv(reference_file).query("`class` == 'pole'")
    points = gpd.points_from_xy(table["lon"], table["lat"], crs=4326)
    reference = gpd.GeoDataFrame(table, geometry=points).to_crs(poles.crs)
    poles = select_scored_poles(poles, reference)
    accepted = poles[poles["status"] == "detected"]
    matches, insulators = match_poles(accepted, reference), read_layer(inventory, "insulators")
    on_matched_poles = insulators[insulators["pole_id"].isin(matches["asset_id"])]
    return {
        "reference poles": len(reference),
        "accepted": len(matches),
        "found with any status": len(match_poles(poles, reference)),
        "accepted without a reference pole": len(accepted) - len(matches),
        "for review": len(poles) - len(accepted),
        "accepted and within accuracy_m": (matches["error_m"] <= matches["accuracy_m"]).sum(),
        "median horizontal error, m": matches["error_m"].median(),
        "median accuracy_m": matches["accuracy_m"].median(),
        "median height error, m": matches["height_error_m"].abs().median(),
        "accepted insulators on accepted poles": (on_matched_poles["status"] == "detected").sum(),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Score an inventory against reference positions.")
    parser.add_argument("inventory", type=Path)
    parser.add_argument("reference", type=Path)
    arguments = parser.parse_args()
    for name, value in score_inventory(arguments.inventory, arguments.reference).items():
        print(f"{name}: {value:.3g}")
