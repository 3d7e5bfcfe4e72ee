"""Time `vehicle` on 2048 x 2048 frames against Ultralytics: `python benchmarks/fastener_speed.py DIRECTORY`.

It needs the `train` extra. DIRECTORY caches the rendered frames, which the run repeats at new km. YOLO11n has
random weights here, which cost the same time as trained ones. Both timings exclude imports.
"""

import os
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from rail_gis import load_routes, process_run
from rail_gis.execution.executor import get_cpu_count
from rail_gis.simulation.alignment import Alignment
from rail_gis.simulation.vehicle.fastener_run import Mount, simulate_fastener_run
from rail_gis.simulation.vehicle.trackbed_renderer import Trackbed

RENDERED_FRAME_COUNT, FRAME_COUNT, BASELINE_FRAME_COUNT = 20, 1000, 100
STEP_M, SPACING_MM = (
    1.54,
    616,
)  # the rendered frames span 50 sleepers, so the spacing stays even when they repeat


def render_run(directory, frames=FRAME_COUNT, side_px=2048):
    bed = replace(Trackbed.sample_random(np.random.default_rng(1)), spacing_mm=SPACING_MM, grey=False)
    simulate_fastener_run(directory, 1, bed, Mount(side_px), RENDERED_FRAME_COUNT * STEP_M)
    for number in range(RENDERED_FRAME_COUNT, frames):
        (directory / f"left/{number:06d}.jpg").unlink(missing_ok=True)
        os.link(
            directory / f"left/{number % RENDERED_FRAME_COUNT:06d}.jpg", directory / f"left/{number:06d}.jpg"
        )
    first_km = pd.read_csv(directory / "odometry.csv")["km"][0]
    (directory / "odometry.csv").write_text(
        f"frame,km\n0,{first_km}\n{frames},{first_km + frames * STEP_M / 1000}\n"
    )
    Alignment(1, frames * STEP_M).write_route(directory / "route.geojson")


def measure_ms_per_frame(process_frames):
    started = np.array([time.perf_counter(), time.process_time()])
    frames = process_frames()
    return 1000 * (np.array([time.perf_counter(), time.process_time()]) - started) / frames


def main(run_directory, scratch):
    if not run_directory.exists():
        render_run(run_directory)
    load_routes(run_directory / "route.geojson", scratch / "a.gpkg")
    rail_gis_ms = measure_ms_per_frame(lambda: process_run(run_directory, scratch / "a.gpkg").images)

    os.environ.update(YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false", YOLO_CONFIG_DIR=str(scratch))
    import torch
    from ultralytics import YOLO

    model, frames = YOLO("yolo11n.yaml"), sorted(run_directory.glob("left/*.jpg"))[:BASELINE_FRAME_COUNT]
    model.predict(frames[0], imgsz=640, verbose=False)
    torch.set_num_threads(get_cpu_count())  # Ultralytics would leave a core idle
    baseline_ms = measure_ms_per_frame(
        lambda: sum(len(model.predict(frame, imgsz=640, verbose=False)) for frame in frames)
    )
    for name, (wall, cpu) in {"Rail GIS": rail_gis_ms, "Ultralytics": baseline_ms}.items():
        print(f"{name}: {wall:.1f} ms a frame, and {cpu:.1f} ms of CPU time")
    print(f"Ratio {baseline_ms[0] / rail_gis_ms[0]:.1f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        main(Path(sys.argv[1]).resolve(), Path(directory))
