"""Compare a real flight as video with its photos, or measure the cost of 4K video at 30 fps.

    python -m benchmarks.drone_video FLIGHT WORK [CASE ...]

FLIGHT holds `photos/` and `frames.srt`, which has one cue for each photo at 1 fps. Files in WORK are reused.
"""

import argparse
import os
import re
import subprocess
import sys
from pathlib import Path

import av
import cv2
import numpy as np
from scipy.spatial import KDTree

from rail_gis.inventory.repository import read_layer
from rail_gis.telemetry.srt import read_srt


def remove_angles(text):
    return re.sub(r"\[gb_yaw[^]]*\]", "", text)


def remove_camera(text):
    return re.sub(r"\[(focal_len|rel_alt)[^]]*?( abs_alt[^]]*)?\]", r"\2", remove_angles(text))


def round_positions(text):
    return re.sub(r"(?<=itude: )[-\d.]+", lambda number: f"{float(number[0]):.4f}", remove_camera(text))


SRT_EDITS = {
    "video": str,
    "no-angles": remove_angles,
    "positions-only": remove_camera,
    "four-decimals": round_positions,
}


def encode_video(path, images, frame_rate, options):
    """Encode each of `images` as one second of video."""
    if path.exists():
        return
    with av.open(path.with_suffix(".part"), "w", "mp4") as container:
        stream = container.add_stream("libx264", frame_rate, {"preset": "superfast"} | options)
        for index, pixels in enumerate(images):
            if not index:
                stream.cctx.height, stream.cctx.width = pixels.shape[:2]
            frame = av.VideoFrame.from_ndarray(pixels, "bgr24").reformat(format="yuv420p")
            for number in range(index * frame_rate, (index + 1) * frame_rate):
                frame.pts = number
                container.mux(stream.encode(frame))
        container.mux(stream.encode())
    path.with_suffix(".part").rename(path)


def run_drone(source, inventory, *options):
    """Process `source` into a new inventory, and return the CPU seconds and the peak memory in MB."""
    inventory.unlink(missing_ok=True)
    process = subprocess.Popen([sys.executable, "-m", "rail_gis", "drone", source, "-o", inventory, *options])
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"The command failed for {source}")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def compare_poles(reference, inventory):
    expected, actual = read_layer(reference, "poles"), read_layer(inventory, "poles")
    for name, poles, others in (("photos", expected, actual), ("video", actual, expected)):
        detected = poles[poles["status"] == "detected"]
        distances_m, _ = KDTree(others.get_coordinates()).query(detected.get_coordinates())
        print(f"  {len(detected)} detected of {len(poles)} poles from the {name}; distances to the other's:")
        print(
            f"  {np.sort(distances_m).round(2).tolist()}; median accuracy_m {detected['accuracy_m'].median()}"
        )


def measure_cost(flight, photos, work, duration_s):
    """Each photo is an intra frame, followed by 29 repeats of it. The log is the real one."""
    video, log = work / f"4k-{duration_s}.mp4", work / f"4k-{duration_s}.srt"
    options = {"preset": "ultrafast", "qp": "18", "g": "30", "coder": "1"}
    encode_video(video, map(cv2.imread, photos[:duration_s]), 30, options)
    log.write_text("\n\n".join((flight / "frames.srt").read_text().split("\n\n")[:duration_s]))
    cpu_s, peak_mb = run_drone(video, work / "cost.gpkg")
    keyframe_count = len(read_layer(work / "cost.gpkg", "photos"))
    print(
        f"{len(read_srt(log).rows)} s of 4K: {keyframe_count} keyframes, {cpu_s:.1f} s CPU, {peak_mb:.0f} MB"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("flight", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("cases", nargs="*", default=[*SRT_EDITS, "28"], help="A name, or seconds of 4K.")
    arguments = parser.parse_args()
    flight, work = arguments.flight, arguments.work
    work.mkdir(parents=True, exist_ok=True)
    photos = sorted((flight / "photos").glob("*.jpg"))
    for case in arguments.cases:
        if case.isdecimal():
            measure_cost(flight, photos, work, int(case))
            continue
        if not (work / "photos.gpkg").exists():
            run_drone(flight / "photos", work / "photos.gpkg")
        encode_video(work / "frames.mp4", map(cv2.imread, photos), 1, {"crf": "18"})
        (work / f"{case}.srt").write_text(SRT_EDITS[case]((flight / "frames.srt").read_text()))
        cpu_s, peak_mb = run_drone(
            work / "frames.mp4", work / f"{case}.gpkg", "--poses", work / f"{case}.srt"
        )
        print(f"{case}: {cpu_s:.0f} s CPU, {peak_mb:.0f} MB")
        compare_poles(work / "photos.gpkg", work / f"{case}.gpkg")


if __name__ == "__main__":
    main()
