"""Process simulated runs' web cameras, and score the rails against the simulator's truth.

    python benchmarks/score_run.py RUN [RUN ...]

The runs are summed, once with all four cameras and once with the field sides alone. Only status
`detected` counts as right.
"""

import sys
import tempfile
from collections import Counter
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd

from rail_gis import load_routes, process_run
from rail_gis.rolling_marks.catalogue import load_catalogue

FIELDS = ["steel_grade", "year", "profile", "mill"]
LAYERS = ["rail_segments", "rail_joints", "rolling_marks"]
SIDES = {"both sides": ("field", "gauge"), "the field side": ("field",)}
END_M, MARK_M = 0.25, 0.6


def copy_web_cameras(run, directory, sides=("field", "gauge")):
    """Link the run into `directory` with only these web cameras, and return an inventory with its route."""
    head, *cameras = (run / "run.toml").read_text().split("[[camera]]")
    selected = [
        text for text in cameras if '"web"' in text and any(f'side = "{side}"' in text for side in sides)
    ]
    (directory / "run.toml").write_text("[[camera]]".join([head, *selected]))
    for path in run.resolve().iterdir():
        if path.name != "run.toml":
            (directory / path.name).symlink_to(path)
    load_routes(run / "route.geojson", directory / "inventory.gpkg")
    return directory / "inventory.gpkg"


def compare_fields(first, second, fields):
    """Compare two rows field by field. Unknown equals unknown."""
    return [first[f] == second[f] or (pd.isna(first[f]) and pd.isna(second[f])) for f in fields]


def find_nearest(rows, expected, within_m):
    gaps_m = 1000 * (rows["km"] - expected["km"]).abs()
    return rows.loc[gaps_m.idxmin()] if len(rows) and gaps_m.min() <= within_m else None


def score_segments(layers, truth, count):
    segments = layers["rail_segments"]
    detected = segments[segments["status"] == "detected"]
    for _, expected in truth["rail_segments"].iterrows():
        length_m = 1000 * (expected["km_to"] - expected["km_from"])
        count.update(length=length_m, plugs=int(expected["is_repair"]))
        common_km = np.minimum(detected["km_to"], expected["km_to"]) - np.maximum(
            detected["km_from"], expected["km_from"]
        )
        for row, common_m in (1000 * common_km[common_km > 0]).items():
            segment = detected.loc[row]
            equal = compare_fields(segment, expected, FIELDS)
            wrong = any(not ok and pd.notna(segment[field]) for ok, field in zip(equal, FIELDS, strict=True))
            count.update(right=common_m * all(equal), wrong=common_m * wrong)
            # Odometry moves both ends of a segment by centimetres, which is not a misreading.
            count["misread"] += common_m * (wrong and common_m > END_M)
            is_plug = expected["is_repair"] and pd.notna(segment["is_repair"]) and segment["is_repair"]
            count["plugs found"] += bool(is_plug and all(equal) and common_m > length_m / 3)
    count["repairs"] += int(detected["is_repair"].eq(True).sum())
    ends = pd.DataFrame({"km": [*segments["km_from"], *segments["km_to"]]})
    for _, expected in truth["rail_joints"].iterrows():
        is_detected = find_nearest(layers["rail_joints"], expected, 1.0) is not None
        count.update(
            {
                "joints": 1,
                "joints seen": is_detected,
                "ends": is_detected and find_nearest(ends, expected, END_M) is not None,
            }
        )
    count["joints reported"] += len(layers["rail_joints"])


def score_marks(layers, truth, count):
    fields, segments = [*FIELDS, "month"], layers["rail_segments"]
    marks = layers["rolling_marks"]
    for _, expected in truth["rolling_marks"].iterrows():
        count["marks"] += 1
        mark = find_nearest(marks[marks["side"] == expected["side"]], expected, MARK_M)
        if mark is not None:
            count["raw"] += mark["raw_text"].replace(" ", "") == expected["text"].replace(" ", "")
            count["parsed"] += all(compare_fields(mark, expected, fields))
        under = segments[(segments["km_from"] <= expected["km"]) & (segments["km_to"] >= expected["km"])]
        count["voted"] += any(
            segment["status"] == "detected" and all(compare_fields(segment, expected, fields))
            for _, segment in under.iterrows()
        )


def print_report(count):
    def print_fraction(label, numerator, denominator, unit=""):
        percent = (
            f"{100 * count[numerator] / count[denominator]:7.2f} %" if count[denominator] else "      - %"
        )
        print(f"{label:<52}{percent}  ({count[numerator]:.0f} of {count[denominator]:.0f}{unit})")

    print_fraction("length with right grade, year, profile and mill", "right", "length", " m")
    print_fraction("length with a wrong value and status detected", "wrong", "length", " m")
    print_fraction(f"  leaving out overlaps under {END_M} m at the ends", "misread", "length", " m")
    print_fraction("plug rails found", "plugs found", "plugs")
    print_fraction("repairs that are plugs", "plugs found", "repairs")
    print_fraction("joints seen", "joints seen", "joints")
    print_fraction("reported joints that are real", "joints seen", "joints reported")
    print_fraction(f"segment ends within {END_M} m of a seen joint", "ends", "joints seen")
    for stage in ("raw", "parsed", "voted"):
        print_fraction(f"whole marks right: {stage}", stage, "marks")


def describe_runs(runs):
    segments, marks = (
        pd.concat([gpd.read_file(run / "truth.gpkg", layer=layer, ignore_geometry=True) for run in runs])
        for layer in ("rail_segments", "rolling_marks")
    )
    catalogue, distinct = load_catalogue(), marks.drop_duplicates("text")
    listed = distinct["mill"].isin(catalogue.mills) & distinct["profile"].isin(catalogue.profiles)
    outside = ~listed | distinct["steel_grade"].isna()
    print(
        f"{(segments['km_to'] - segments['km_from']).sum():.1f} km of simulated rail: "
        f"{len(segments)} segments, "
        f"{segments['is_repair'].sum()} plugs, {len(marks)} marks, {len(distinct)} distinct, "
        f"{outside.mean():.1%} of those outside the catalogue"
    )


def score_inventory(inventory, run, count):
    files = [
        {layer: gpd.read_file(path, layer=layer) for layer in LAYERS}
        for path in (inventory, run / "truth.gpkg")
    ]
    for rail in ("left", "right"):
        layers, truth = ({name: rows[rows["rail"] == rail] for name, rows in file.items()} for file in files)
        score_segments(layers, truth, count)
        score_marks(layers, truth, count)


def main(runs):
    describe_runs(runs)
    for name, sides in SIDES.items():
        count = Counter()
        for run in runs:
            with tempfile.TemporaryDirectory() as directory:
                inventory = copy_web_cameras(run, Path(directory), sides)
                process_run(Path(directory), inventory)
                score_inventory(inventory, run, count)
        print(f"\nFilmed from {name}")
        print_report(count)


if __name__ == "__main__":
    main([Path(run) for run in sys.argv[1:]]) if sys.argv[1:] else sys.exit(__doc__)
