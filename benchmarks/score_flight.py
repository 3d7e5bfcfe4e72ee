"""Score processed flights against the simulator's truth, pooled over all pairs of files.

    python benchmarks/score_flight.py INVENTORY TRUTH [INVENTORY TRUTH ...]

Only status `detected` counts as found. Matches are one to one: in 3D for what a pole carries, else in plan.
"""

import sys
from collections import defaultdict

import geopandas as gpd
import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

MATCH_RADIUS_M = defaultdict(lambda: 1.0, insulator=0.3, switch=2.0)
IN_3D = ("insulator", "electrical_component")


def read_assets(path, crs=None):
    layers = {"poles": "pole", "insulators": "insulator", "equipment": None}
    frames = [gpd.read_file(path, layer=layer) for layer in layers]
    frames = [
        frame.assign(kind=kind or frame["kind"]) for frame, kind in zip(frames, layers.values(), strict=True)
    ]
    joined = pd.concat(frames, ignore_index=True)
    return joined.to_crs(crs) if crs else joined


def match_assets(assets, true, kind):
    """Return the horizontal error and the stated accuracy of each match."""
    predicted, expected = (frame.get_coordinates(include_z=True).to_numpy() for frame in (assets, true))
    axes = slice(3 if kind in IN_3D else 2)
    distances_m = cdist(predicted[:, axes], expected[:, axes])
    rows, columns = linear_sum_assignment(np.minimum(distances_m, 2 * MATCH_RADIUS_M[kind]))
    is_match = distances_m[rows, columns] <= MATCH_RADIUS_M[kind]
    errors_m = np.linalg.norm((predicted[rows] - expected[columns])[:, :2], axis=1)
    return np.column_stack([errors_m, assets["accuracy_m"].to_numpy()[rows]])[is_match]


def main(paths):
    counts, matches = defaultdict(lambda: np.zeros(3, int)), defaultdict(list)
    for inventory, truth in zip(paths[::2], paths[1::2], strict=True):
        true = read_assets(truth)
        assets = read_assets(inventory, true.crs)
        for kind, rows in true.groupby("kind"):
            predicted = assets[assets["kind"] == kind]
            detected = predicted[predicted["status"] == "detected"]
            counts[kind] += (len(rows), len(detected), len(predicted) - len(detected))
            matches[kind].append(match_assets(detected, rows, kind))
    print(f"{'':<22}true detected review     F1  median m  95 % m  within accuracy_m")
    for kind, (true, detected, review) in counts.items():
        errors_m, stated_m = np.concatenate(matches[kind]).T
        line = f"{kind:<22}{true:>4}{detected:>9}{review:>7}{2 * len(errors_m) / (true + detected):>7.3f}"
        if len(errors_m):
            median_m, high_m = np.percentile(errors_m, [50, 95])
            line += f"{median_m:>10.3f}{high_m:>8.3f}"
            line += f"{np.mean(errors_m <= stated_m):>9.1%} of {np.median(stated_m):.2f} m"
        print(line)


if __name__ == "__main__":
    main(sys.argv[1:])
