"""Time every command on a typical input and on one ten times as large, then against the alternatives.

    python -m benchmarks WORK [GROUP ...] [--scales 1 10]

Times are of whole processes, including start-up, with an empty result cache. It needs a checkout with
`tests/`, the `dev` extra, SAHI and weighted-levenshtein, about 25 GB in WORK, and two hours on two cores.
"""

# Only the standard library, since a child's peak memory counts that of its parent.
import argparse
import os
import shlex
import shutil
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

ROOT = Path(__file__).parents[1]
GENERATE_COMMAND = "python -m benchmarks.inputs"
# Each step is a name and a command, which runs in the group's directory. A step without a name is not timed.
GROUPS = {
    "start": [
        ("--help", "rail-gis --help"),
        ("mark", "rail-gis mark 'THYSEN 95 IX UIC 60 [SL]'"),
        ("demo", "rail-gis demo ."),
    ],
    "routes": [
        ("route", "rail-gis route lines.gpkg -o a.gpkg"),
        ("locate", "rail-gis locate a.gpkg --route 1100 --km 12.345"),
    ],
    "flight": [
        ("drone", "rail-gis drone photos -o a.gpkg"),
        ("place", "rail-gis place a.gpkg {boxes}"),
        ("detect", "rail-gis detect structures few -o boxes.json"),
        ("evaluate", "rail-gis evaluate structures few boxes.json"),
    ],
    "web": [
        ("", "rail-gis route route.gpkg -o a.gpkg"),
        ("check-run", "rail-gis check-run . -o a.gpkg"),
        ("vehicle", "rail-gis vehicle . -o a.gpkg"),
        ("frame", "rail-gis frame . {frame} -o frame.png"),
        ("confirm-sign", "rail-gis confirm-sign a.gpkg SL+S --grade R350HT"),
        ("labels", "rail-gis labels a.gpkg -o labels --model marks"),
        ("train", "rail-gis train marks -o models --labels labels/marks --steps {steps}"),
    ],
    "fasteners": [
        ("", "rail-gis route route.geojson -o a.gpkg"),
        ("vehicle", "rail-gis vehicle . -o a.gpkg"),
    ],
    "inventory": [
        ("info", "rail-gis info inventory.gpkg"),
        ("review", "rail-gis review inventory.gpkg"),
        ("spot-check", "rail-gis spot-check inventory.gpkg"),
        ("compare", "rail-gis compare inventory.gpkg register.csv"),
        ("plan", "rail-gis plan inventory.gpkg --budget 3000000"),
        ("band", "rail-gis band inventory.gpkg"),
        ("report", "rail-gis report inventory.gpkg -o report.html"),
        *[
            (f"export {suffix}", f"rail-gis export inventory.gpkg -o out.{suffix} --layer fasteners")
            for suffix in ("gpkg", "csv", "geojson", "shp", "xlsx")
        ],
        ("remove", "rail-gis remove inventory.gpkg run2"),
        ("restore", "rail-gis restore inventory.gpkg"),
    ],
    "boards": [("calibrate", "rail-gis calibrate . --corners 8x6 --square-mm 20 -o rig.json")],
    "simulate": [
        ("flight", "rail-gis simulate flight f --seed 9001 --length-m {length_m} --megapixels 3"),
        ("run", "rail-gis simulate run r --seed 9001 --length-m {length_m}"),
    ],
}
WITHOUT_INPUT = {"start", "simulate"}
# These print their own figures.
SCRIPTS = {
    "plugin": ["python -m benchmarks.map_speed {work}/map"],
    "cluster": ["python -m benchmarks.cluster_cost {work}/cluster"],
    "peers": [
        "rail-gis simulate flight {work}/peers/45 --seed 9001 --length-m 180 --megapixels 45",
        "python benchmarks/flight_speed.py {work}/peers/45",
        "rail-gis simulate run {work}/peers/run --seed 9001 --length-m 200",
        "python benchmarks/run_speed.py {work}/peers/run",
        "python benchmarks/fastener_speed.py {work}/peers/fasteners",
        "python benchmarks/parse_marks.py 20",
        "python -m benchmarks.store_speed",
    ],
}


def run_command(command, directory, show_output=False):
    """Run `command` in `directory`, and return its wall time in seconds and its peak memory in MB."""
    arguments = shlex.split(command)
    arguments[:1] = [sys.executable, *(["-m", "rail_gis"] if arguments[0] == "rail-gis" else [])]
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    started = time.perf_counter()
    process = subprocess.Popen(
        arguments, cwd=directory, env=environment, stdout=None if show_output else subprocess.DEVNULL
    )
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"The command failed in {directory}: {command}")
    return time.perf_counter() - started, usage.ru_maxrss / 1024


def format_pole_box_options(inventory):
    with closing(sqlite3.connect(inventory)) as db:
        rows = db.execute(
            "SELECT image, x_min, y_min, x_max, y_max FROM observations WHERE label = 'pole' AND asset_id = "
            "(SELECT asset_id FROM poles ORDER BY views DESC) GROUP BY image"
        )
        return " ".join("--box " + ",".join(map(str, row)) for row in rows)


def build_placeholders(command, directory, scale):
    return {
        "boxes": "{boxes}" in command and format_pole_box_options(directory / "a.gpkg"),
        "frame": next((path.relative_to(directory) for path in directory.glob("*/0001000.jpg")), ""),
        "steps": 20 * scale,
        "length_m": 30 * scale,
    }


def time_group(group, work_directory, scale):
    directory = work_directory / f"{group}-{scale}"
    shutil.rmtree(directory, ignore_errors=True)
    if group in WITHOUT_INPUT:
        directory.mkdir(parents=True)
    else:
        generation_cost = run_command(
            f"{GENERATE_COMMAND} {group} {shlex.quote(str(directory))} {scale}", ROOT
        )
        if group == "inventory":
            yield "store three runs", generation_cost
    for name, command in GROUPS[group]:
        cost = run_command(command.format(**build_placeholders(command, directory, scale)), directory)
        if name:
            yield name, cost


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("work", type=Path)
    parser.add_argument("groups", nargs="*", help=", ".join([*GROUPS, *SCRIPTS]))
    parser.add_argument("--scales", nargs="+", type=int, default=[1, 10])
    options = parser.parse_args()
    work_directory = options.work.resolve()
    for group in options.groups or [*GROUPS, *SCRIPTS]:
        if group in SCRIPTS:
            shutil.rmtree(work_directory / group, ignore_errors=True)
            for command in SCRIPTS[group]:
                run_command(command.format(work=shlex.quote(str(work_directory))), ROOT, show_output=True)
            continue
        baseline_s = {}
        for scale in options.scales[: 1 if group == "start" else None]:
            for name, (seconds, peak_mb) in time_group(group, work_directory, scale):
                growth = seconds / baseline_s.setdefault(name, seconds)
                print(
                    f"{group:<10}{name:<17}x{scale:<3}{seconds:8.2f} s{peak_mb:7.0f} MB{growth:6.1f} x",
                    flush=True,
                )


if __name__ == "__main__":
    main()
