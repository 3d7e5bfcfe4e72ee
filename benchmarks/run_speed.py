"""Time `vehicle` on web frames beside Ultralytics: `python benchmarks/run_speed.py RUN`.

RUN comes from `rail-gis simulate run`. It needs the `train` extra. YOLO11n has random weights here,
which cost the same time as trained ones. Both timings exclude imports.
"""

import os
import sys
import tempfile
import time
from pathlib import Path

from score_run import copy_web_cameras

from rail_gis.execution.executor import get_cpu_count
from rail_gis.vehicle.pipeline import process_run

BASELINE_FRAME_COUNT = 300


def main(run, scratch):
    inventory = copy_web_cameras(run, scratch)
    started = time.perf_counter()
    result = process_run(scratch, inventory)
    rail_gis_fps = result.images / (time.perf_counter() - started)

    os.environ.update(YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false", YOLO_CONFIG_DIR=str(scratch))
    import torch
    from ultralytics import YOLO

    model, frames = YOLO("yolo11n.yaml"), sorted(run.glob("*_field/*.jpg"))[:BASELINE_FRAME_COUNT]
    model.predict(frames[0], imgsz=640, verbose=False)
    torch.set_num_threads(get_cpu_count())  # Ultralytics would leave a core idle
    started = time.perf_counter()
    for frame in frames:
        model.predict(frame, imgsz=640, verbose=False)
    baseline_fps = len(frames) / (time.perf_counter() - started)
    print(
        f"Rail GIS: {rail_gis_fps:.0f} frames a second over {result.images}, "
        f"{result.km_per_hour:.0f} km/h per camera"
    )
    print(
        f"Ultralytics: {baseline_fps:.1f} frames a second over {len(frames)}; "
        f"ratio {rail_gis_fps / baseline_fps:.1f}"
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        main(Path(sys.argv[1]).resolve(), Path(directory))
