"""The semi-supervised loop on a typeface and a lighting that the bundled model was not trained on.

    python benchmarks/finetune_marks.py DIRECTORY [MINUTES]

It renders two runs, fine-tunes on pseudo-labels from the first, and scores the characters read in the
second. An interrupted call resumes from DIRECTORY.
"""

import sys
from dataclasses import replace
from pathlib import Path

import cv2
import geopandas as gpd
import numpy as np
import shapely
import simplejpeg

import rail_gis
from rail_gis.inventory.repository import read_layer
from rail_gis.rolling_marks.edit_distance import EditCosts, compute_edit_path
from rail_gis.rolling_marks.transcription import split_symbols
from rail_gis.simulation.textures import add_sensor_noise
from rail_gis.simulation.vehicle.glyphs import HELD_OUT_TYPEFACES
from rail_gis.simulation.vehicle.rail_segments import build_web, generate_rail
from rail_gis.simulation.vehicle.web_renderer import Lighting, render_web

TYPEFACE = HELD_OUT_TYPEFACES[0].with_name("DejaVuSerif-Italic.ttf")
RUNS = {"training": (1, 1000), "scored": (2, 600)}  # seed and metres
FRAME_PX, STEP_PX = 340, 250  # at 1 mm a pixel
BLUE_AND_AMBER = np.array([[0, 1, 0], [0, 0.25, 0.6], [0, 0, 1]])  # in place of the green and red lamps
SETTINGS = """route = "line"\ntrack = "1"\ntrack_offset_m = 0\nfacing = "rising"\ndate = 2026-05-12
[[camera]]\nname = "web"\nframes = "web"\nsees = "web"\nrail = "right"\nside = "field"\nframe_length_m = 0.34
"""


def render_run(directory, seed, length_m):
    """Write the run unless it is there. Return each mark's centre, its text, and whether it is clear."""
    rng = np.random.default_rng([seed, 8])
    segments = generate_rail(rng, length_m, ["field"])
    segments = [
        replace(segment, lettering=replace(segment.lettering, typeface=TYPEFACE)) for segment in segments
    ]
    web, marks = build_web(rng, segments, [False] * (len(segments) - 1), "field", 1)
    if not (directory / "run.toml").exists():
        (directory / "web").mkdir(parents=True, exist_ok=True)
        light = Lighting("red-green", 62, 420, 30, 0.1, 0.05, 0.3, 1.1, 2.5, (1, 1, 1), (1.4, 0.5, 1, 1.4, 1))
        lefts_mm = range(0, 1000 * length_m, STEP_PX)
        for number, left_mm in enumerate(lefts_mm):
            pixels = cv2.transform(render_web(rng, web, light, left_mm, FRAME_PX, 1)[0], BLUE_AND_AMBER)
            (directory / "web" / f"{number}.jpg").write_bytes(
                simplejpeg.encode_jpeg(add_sensor_noise(rng, pixels, 2), 85, "BGR")
            )
        rows = (f"{number},{(left + FRAME_PX / 2) / 1e6:.6f}\n" for number, left in enumerate(lefts_mm))
        (directory / "odometry.csv").write_text("frame,km\n" + "".join(rows))
        line = shapely.linestrings([(500_000, 5_600_000), (500_001 + length_m, 5_600_000)])
        gpd.GeoDataFrame(geometry=[line], crs=25832).to_file(directory / "line.gpkg")
        (directory / "run.toml").write_text(SETTINGS)
    obstacles_m = np.array([position_mm / 1000 for position_mm, _, _ in web.obstacles])
    return [(at_m, segment.text, np.abs(obstacles_m - at_m).min() > 0.45) for at_m, segment in marks]


def ensure_inventory(run, inventory, models=None):
    if not inventory.exists() or read_layer(inventory, "surveys").empty:
        rail_gis.load_routes(run / "line.gpkg", inventory)
        rail_gis.process_run(run, inventory, models=models)
    return inventory


def describe_character_error(inventory, truth):
    """Edits from the raw readings to the true texts, per true character. O is 0, and I is 1."""
    marks, rows = read_layer(inventory, "rolling_marks"), []
    for centre_m, text, is_clear in truth:
        near = marks["raw_text"][(marks["measure_m"] - centre_m).abs() < 0.6]
        read, true = (
            np.array(split_symbols(one.translate(str.maketrans("OI", "01"))), str)
            for one in ("".join(near), text)
        )
        costs = EditCosts(np.ones(len(read)), np.ones(len(true)), (read[:, None] != true).astype(float))
        rows.append((compute_edit_path(costs, range(len(true)))[0], len(true), is_clear))
    errors, counts, clear = np.array(rows).T
    return (
        f"{errors.sum() / counts.sum():.1%} of {counts.sum():.0f} characters; "
        f"{errors @ clear / (counts @ clear):.1%} of the {counts @ clear:.0f} in marks with no obstacle near"
    )


def main(directory, minutes):
    truth = {name: render_run(directory / name, *run) for name, run in RUNS.items()}
    print(
        "before:",
        describe_character_error(
            ensure_inventory(directory / "scored", directory / "before.gpkg"), truth["scored"]
        ),
        flush=True,
    )
    if not (directory / "labels").exists():
        (dataset,) = rail_gis.labels(
            ensure_inventory(directory / "training", directory / "training.gpkg"), directory / "labels"
        ).models
        print(
            f"labels: {dataset.labels} in images: {dataset.images}, from {dataset.decisions} decisions",
            flush=True,
        )
    if not minutes:
        return
    if not (directory / "models" / "marks.onnx").exists():
        trained = rail_gis.train(
            "marks", directory / "models", labels=[directory / "labels" / "marks"], minutes=minutes
        )
        print(f"{trained.steps} steps: {trained.verdict}", flush=True)
    after = ensure_inventory(directory / "scored", directory / "after.gpkg", directory / "models")
    print("after:", describe_character_error(after, truth["scored"]))


if __name__ == "__main__":
    main(Path(sys.argv[1]), float(sys.argv[2]) if sys.argv[2:] else 5) if sys.argv[1:] else sys.exit(__doc__)
