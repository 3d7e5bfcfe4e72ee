"""Process the fastener cameras of simulated runs, and score them against the truth, summed over the runs.

    python benchmarks/score_fasteners.py RUN [RUN ...] [--models DIR] [--spoil HOW]
    python benchmarks/score_fasteners.py --render KIND [--seeds FIRST LAST] [--spoil HOW]

RUN comes from `rail-gis simulate run`. Only status `detected` counts as a fault found.
"""

import argparse
import subprocess
import tempfile
from collections import Counter
from dataclasses import replace
from pathlib import Path

import cv2
import geopandas as gpd
import numpy as np
import pandas as pd
from scipy.stats import binomtest

from rail_gis import load_routes, process_run
from rail_gis.inventory.repository import read_layer
from rail_gis.schema.asset_classes import FAULTS
from rail_gis.simulation.textures import add_sensor_noise, to_uint8
from rail_gis.simulation.vehicle.fastener_renderer import HELD_OUT_SYSTEMS
from rail_gis.simulation.vehicle.fastener_run import Mount, simulate_fastener_run
from rail_gis.simulation.vehicle.trackbed_renderer import Trackbed
from rail_gis.vehicle.run_config import read_run_config

SAME_KM = 0.25 / 1000
LENGTH_M = 40
MOUNTS = {
    "pale-blocks": Mount(),
    "unfamiliar": Mount(),
    "mono": Mount(400, 1.0, 0.8),
    "slant": Mount(400, 0.7, 0.8, tilt_deg=25),
    "stereo": Mount(500, 1.0, 0.8, baseline_m=0.12),
}


def render_run(kind, seed, directory):
    bed = Trackbed.sample_random(np.random.default_rng([seed, 4]))
    if kind == "pale-blocks":
        bed = replace(bed, fastening=replace(bed.fastening, block=bed.bearer_colour))
    if kind == "unfamiliar":
        bed = replace(
            bed, fastening=replace(bed.fastening, system=HELD_OUT_SYSTEMS[seed % len(HELD_OUT_SYSTEMS)])
        )
    simulate_fastener_run(directory, seed, bed, MOUNTS[kind], LENGTH_M, 0 if kind == "unfamiliar" else 0.02)
    return directory


def relit(pixels, lighting, rng):
    y, x = np.ogrid[-1 : 1 : pixels.shape[0] * 1j, -1 : 1 : pixels.shape[1] * 1j]
    if lighting == "lamp":  # one weak lamp over the left rail
        light = 0.1 + 0.8 * np.exp(-((x + 0.6) ** 2 + y**2) / 0.7)
    else:  # sunlight, and the vehicle's shadow across the frame
        light = 0.2 + 0.9 * np.clip(40 * (x * rng.normal() + y - rng.normal(0, 0.4)), 0, 1)
    return add_sensor_noise(rng, to_uint8(pixels * light[..., None].astype(np.float32)), 1)


def copy_fastener_cameras(run, copy, degradation):
    """Link the run into `copy` with only its fastener cameras, and apply `degradation` to the frames."""
    copy.mkdir()
    head, *cameras = (run / "run.toml").read_text().split("[[camera]]")
    text = "[[camera]]".join([head, *(text for text in cameras if '"fasteners"' in text)])
    for path in run.iterdir():
        if path.name != "run.toml":
            (copy / path.name).symlink_to(path.resolve())
    frames = next(camera.frames for camera in read_run_config(run).cameras if camera.sees == "fasteners")
    degraded = {None: frames, "video": "spoilt.mp4"}.get(degradation, "spoilt")
    if degradation == "video":
        encoder_options = ["-c:v", "libx264", "-preset", "veryfast", "-crf", "34", copy / degraded]
        subprocess.run(
            ["ffmpeg", "-v", "error", "-i", copy / frames / "%06d.jpg", *encoder_options], check=True
        )
    elif degradation:
        (copy / degraded).mkdir()
        for number, path in enumerate(sorted((copy / frames).iterdir())):
            cv2.imwrite(
                copy / degraded / path.name,
                relit(cv2.imread(path), degradation, np.random.default_rng(number)),
            )
    (copy / "run.toml").write_text(text.replace(f'frames = "{frames}"', f'frames = "{degraded}"'))
    return copy


def match_to_truth(detected, truth):
    """Return each true fastener with the fields of the detected one at its position, as `*_found`."""
    detected, truth = (
        rows.astype({"rail": str, "side": str}).sort_values("km") for rows in (detected, truth)
    )
    near = {"on": "km", "by": ["rail", "side"], "direction": "nearest", "tolerance": SAME_KM}
    return pd.merge_asof(truth, detected.assign(at_km=detected["km"]), suffixes=("", "_found"), **near)


def count_matches(detected, truth):
    pairs = match_to_truth(detected, truth)
    expected, predicted, is_detected = (
        pairs["condition"],
        pairs["condition_found"],
        pairs["status"] == "detected",
    )
    hidden = expected == "not_assessable"
    count = Counter(fasteners=len(truth), hidden=hidden.sum(), miscounted=abs(len(detected) - len(truth)))
    count["false faults"] = (detected["condition"].isin(FAULTS) & (detected["status"] == "detected")).sum()
    for fault in FAULTS:
        right = ((expected == fault) & (predicted == fault) & is_detected).sum()
        count.update({fault: (expected == fault).sum(), f"{fault} found": right, "false faults": -right})
    count["faults"] = expected.isin(FAULTS).sum()
    count["faults called normal"] = (expected.isin(FAULTS) & (predicted == "normal") & is_detected).sum()
    count["hidden called normal"] = (hidden & (predicted == "normal")).sum()
    count["visible, not assessed"] = (~hidden & (predicted == "not_assessable")).sum()
    count["without a point"], count["to review"] = (
        predicted.isna().sum(),
        (detected["status"] == "review").sum(),
    )
    return count, pairs


def print_report(count, pairs):
    denominators = {
        **dict.fromkeys(["miscounted", "without a point"], "fasteners"),
        **{f"{fault} found": fault for fault in FAULTS},
        "faults called normal": "faults",
        "hidden called normal": "hidden",
        **dict.fromkeys(["false faults", "visible, not assessed", "to review"], "fasteners"),
    }
    for numerator, denominator in denominators.items():
        if count[denominator]:
            low, high = binomtest(int(count[numerator]), int(count[denominator])).proportion_ci(
                method="wilson"
            )
            print(
                f"{numerator:<32}{count[numerator] / count[denominator]:8.2%}  "
                f"{count[numerator]} of {count[denominator]} "
                f"(95 %: {low:.2%} to {high:.2%})"
            )
    if "lateral_m_found" in pairs:
        for name in ("lateral_m", "height_m"):
            errors_mm = 1000 * (pairs[f"{name}_found"].astype(float) - pairs[name]).abs().dropna()
            print(
                f"{name}: {len(errors_mm)} placed, off by {errors_mm.median():.1f} mm at the median, "
                f"{errors_mm.quantile(0.95):.1f} mm at 95 %"
            )
        print(
            f"along the track: {(1e6 * (pairs['at_km'] - pairs['km']).abs()).median():.1f} mm at the median"
        )


def main(scratch):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("runs", type=Path, nargs="*")
    parser.add_argument("--models", type=Path)
    parser.add_argument("--spoil", choices=["video", "lamp", "shadow"])
    parser.add_argument("--render", choices=MOUNTS)
    parser.add_argument("--seeds", type=int, nargs=2, default=(3001, 3008))
    options = parser.parse_args()
    seeds = range(options.seeds[0], options.seeds[1] + 1) if options.render else []
    runs = [*options.runs, *(render_run(options.render, seed, scratch / f"seed{seed}") for seed in seeds)]
    total, all_pairs = Counter(), []
    for number, run in enumerate(runs):
        inventory = scratch / f"{number}.gpkg"
        load_routes(run / "route.geojson", inventory)
        process_run(
            copy_fastener_cameras(run, scratch / str(number), options.spoil), inventory, models=options.models
        )
        count, pairs = count_matches(
            read_layer(inventory, "fasteners"), gpd.read_file(run / "truth.gpkg", layer="fasteners")
        )
        total.update(count)
        all_pairs.append(pairs)
    print_report(total, pd.concat(all_pairs))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        main(Path(directory))
