"""Fastener counts of simulated trolley videos with 3 m of GNSS noise and a clock error of 2 s."""

import argparse
import tempfile
from pathlib import Path

import geopandas as gpd
import numpy as np

from rail_gis import load_routes, process_run
from rail_gis.inventory.repository import read_layer
from rail_gis.simulation.vehicle.trolley_run import simulate_trolley_run


def score_run(directory: Path, seed: int, length_m: float) -> str:
    run, inventory = directory / "run", directory / "inventory.gpkg"
    simulate_trolley_run(run, seed, length_m)
    truth = gpd.read_file(run / "truth.gpkg")
    (run / "truth.gpkg").unlink()
    load_routes(run / "route.geojson", inventory)
    result = process_run(run, inventory)
    fasteners = read_layer(inventory, "fasteners")
    quantiles = np.linspace(0, 1, 50)
    errors_m = 1000 * np.abs(np.quantile(fasteners["km"], quantiles) - np.quantile(truth["km"], quantiles))
    return (
        f"seed {seed}: {len(fasteners)} of {len(truth)} fasteners ({len(fasteners) / len(truth) - 1:+.2%}), "
        f"{(fasteners['condition'] == 'normal').sum()} normal, error up to {errors_m.max():.1f} m, "
        f"accuracy_m {fasteners['accuracy_m'].median():.1f}. {' '.join(result.warnings)}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seeds", type=int, nargs="*", default=[1, 2, 3, 4])
    parser.add_argument("--length-m", type=float, default=200)
    arguments = parser.parse_args()
    for seed in arguments.seeds:
        with tempfile.TemporaryDirectory() as directory:
            print(score_run(Path(directory), seed, arguments.length_m), flush=True)


if __name__ == "__main__":
    main()
