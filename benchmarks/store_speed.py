"""Time storing three runs over the same fasteners, beside a plain pyogrio write, and at a tenth of the size.

    python -m benchmarks.store_speed [FASTENERS]

Each fastener has one observation a run. Later runs are 2 m off and have new faults. Every step has a
process of its own, so that its peak memory shows; making the input is not timed. A million need 2 GB of disk.
"""

import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyogrio

from rail_gis.geo.linear_referencing.route import Route
from rail_gis.inventory.repository import store_routes, store_survey
from rail_gis.inventory.storage.ddl import SIGHTING_TABLES
from rail_gis.inventory.storage.update_context import read_geodataframe
from rail_gis.inventory.transaction import open_transaction
from rail_gis.schema.layers import ASSETS, OBSERVATIONS
from tests.support.survey_factories import EAST, NORTH, UTM
from tests.support.synthetic_track import SyntheticTrack

SURVEYS = 3
STORED = {
    "fasteners": ASSETS["fasteners"],
    "sightings": SIGHTING_TABLES["fasteners"],
    "observations": OBSERVATIONS,
}


def read_clocks_s():
    return np.array([time.perf_counter(), time.process_time()])


def time_store(path, route, length_m, year):
    railway, covers = (
        SyntheticTrack.generate(0, length_m),
        list(pairwise(np.arange(0, length_m + 2000, 2000))),
    )
    for earlier in range(year + 1):
        railway = railway.with_wear(earlier, 0.002, 0.1)
    run = railway.make_run(f"run {year}", 2020 + year, covers, offset_m=2.0 * year, web=False, route=route)
    spent_s = -read_clocks_s()

    def iter_chunks():
        spent_s[:] += read_clocks_s()
        for chunk in run.chunks:
            spent_s[:] -= read_clocks_s()
            yield chunk
            spent_s[:] += read_clocks_s()
        spent_s[:] -= read_clocks_s()

    store_survey(path, replace(run, chunks=iter_chunks()))
    return spent_s + read_clocks_s()


def time_pyogrio_write(path, name):
    with open_transaction(path, write=False) as tables:
        rows = read_geodataframe(tables, STORED[name])
    baseline_path, started_s = path.with_name("plain.gpkg"), read_clocks_s()
    pyogrio.write_dataframe(rows, baseline_path, layer=name)
    spent_s = read_clocks_s() - started_s
    baseline_path.unlink()
    return spent_s


def run_with_peak_memory(step, *arguments):
    return step(*arguments), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def measure_step(label, step, *arguments):
    with ProcessPoolExecutor(1) as process:
        spent_s, peak_mb = process.submit(run_with_peak_memory, step, *arguments).result()
    print(f"  {label:<24}{spent_s[0]:6.1f} s, {spent_s[1]:5.1f} s of CPU, peak {peak_mb:.0f} MB", flush=True)
    return spent_s


def print_ratios(label, ratios):
    print("{}: {:.1f} times as long, {:.1f} times the CPU".format(label, *ratios), flush=True)


def time_all_runs(fasteners):
    print(f"{fasteners:,} fasteners a run")
    length_m = fasteners * 0.15
    along_m = np.arange(0, length_m + 100, 20)
    route = Route.from_line("R1", UTM, np.c_[EAST + 2000 * np.sin(along_m / 5000), NORTH + along_m])
    with TemporaryDirectory() as directory:
        path = Path(directory) / "inventory.gpkg"
        store_routes(path, [route])
        runs_s = [measure_step("run 1", time_store, path, route, length_m, 0)]
        baseline_s = {
            name: measure_step(f"pyogrio, {name}", time_pyogrio_write, path, name) for name in STORED
        }
        runs_s += [
            measure_step(f"run {y + 1}", time_store, path, route, length_m, y) for y in range(1, SURVEYS)
        ]
        print(f"  the file has {path.stat().st_size / 1e6:.0f} MB")
    print_ratios("  Run 1 against pyogrio's same rows", runs_s[0] / sum(baseline_s.values()))
    print_ratios("  Run 1 against pyogrio's fasteners alone", runs_s[0] / baseline_s["fasteners"])
    return sum(runs_s)


def main(fasteners=1_000_000):
    tenth_s = time_all_runs(fasteners // 10)
    print_ratios("Ten times the input", time_all_runs(fasteners) / tenth_s)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
