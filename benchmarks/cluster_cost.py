"""Measure the time per kilometre on a local Dask cluster: `python -m benchmarks.cluster_cost WORK`."""

import sys
import time
from pathlib import Path

import psutil
from distributed import LocalCluster

import rail_gis
from benchmarks import inputs
from rail_gis.execution.executor import get_cpu_count

SURVEYS = {"web": ("route.gpkg", 1, 1), "fasteners": ("route.geojson", 0.2, 2), "flight": (None, 1, 2)}
"""Survey name -> route file, scale of the generated input, and length in km."""


def measure_cpu_seconds():
    """Return the CPU time of this process, which includes the scheduler, and that of the workers."""
    process = psutil.Process()
    return sum(process.cpu_times()[:2]), sum(
        sum(child.cpu_times()[:2]) for child in process.children(recursive=True)
    )


def main(work_directory):
    with LocalCluster(
        n_workers=get_cpu_count(), threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    ) as dask:
        for name, (route, scale, km) in SURVEYS.items():
            directory = work_directory / name
            directory.mkdir(parents=True)
            getattr(inputs, name)(directory, scale)
            if route:
                rail_gis.load_routes(directory / route, directory / "a.gpkg")
            process = rail_gis.process_run if route else rail_gis.process_flight
            started, before = time.perf_counter(), measure_cpu_seconds()
            process(directory, directory / "a.gpkg", scheduler=dask.scheduler_address)
            seconds = time.perf_counter() - started
            local_s, worker_s = (
                after - first for first, after in zip(before, measure_cpu_seconds(), strict=True)
            )
            print(
                f"{name:<10}a km takes {seconds / km:.1f} s, with {worker_s / km:.1f} CPU s on the workers "
                f"and {local_s / km:.1f} in the command and the scheduler",
                flush=True,
            )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
