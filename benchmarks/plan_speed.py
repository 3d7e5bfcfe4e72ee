"""Measure the CPU time of planning a synthetic rail register, with 133 rows on each route.

python benchmarks/plan_speed.py DIR ROW_COUNT
"""

import resource
import shutil
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from pyproj import CRS

import rail_gis
from rail_gis.geo.linear_referencing.route import Route
from rail_gis.inventory.repository import store_routes

ROWS_PER_ROUTE = 200_000 / 1500
ROUTE_KM = 10


def build_inventory(inventory: Path, row_count: int) -> None:
    """Import two tracks on each curved route, with a random age, tonnage and wear for every row."""
    rng, routes = np.random.default_rng(0), []
    for index in range(round(row_count / ROWS_PER_ROUTE)):
        heading_rad = rng.normal(0, 0.04, ROUTE_KM * 20 + 2).cumsum()
        xy = 50 * np.c_[np.cos(heading_rad), np.sin(heading_rad)].cumsum(axis=0)
        origin = (350_000 + index % 15 * 20_000, 5_300_000 + index // 15 * 6_000)
        routes.append(Route.from_line(f"R{index}", CRS("EPSG:25832"), xy + origin))
    store_routes(inventory, routes)
    position, rail_index = np.divmod(np.arange(row_count), 4 * len(routes))
    step_km = ROUTE_KM / (position.max() + 1)
    laid_year = rng.integers(1975, 2026, row_count)
    register = {
        "owner_id": 10_000_000 + np.arange(row_count),
        "route": [f"R{index}" for index in rail_index // 4],
        "track": rail_index // 2 % 2 + 1,
        "rail": np.where(rail_index % 2, "right", "left"),
        "km_from": (position * step_km).round(3),
        "km_to": ((position + 1) * step_km).round(3),
        "steel_grade": rng.choice(["R200", "R260", "R350HT"], row_count),
        "profile": rng.choice(["54E1", "60E1"], row_count),
        "laid_year": laid_year,
        "annual_tonnage_mgt": rng.integers(2, 20, row_count),
        "vertical_wear_mm": (rng.uniform(0, 0.3, row_count) * (2026 - laid_year)).round(1),
    }
    pd.DataFrame(register).to_csv(inventory.with_suffix(".csv"), index=False)
    rail_gis.import_register(inventory, inventory.with_suffix(".csv"))


def main() -> None:
    directory, row_count = Path(sys.argv[1]), int(sys.argv[2])
    imported, planned = directory / f"register-{row_count}.gpkg", directory / "planned.gpkg"
    if not imported.exists():
        build_inventory(imported, row_count)
    shutil.copy(imported, planned)
    plan = rail_gis.plan  # imports the modules before timing
    for name in ("first plan", "second plan"):
        start_s = time.process_time()
        order_count = sum(work_list.orders for work_list in plan(planned).lists)
        print(f"{name}: {order_count:,} orders in {time.process_time() - start_s:.1f} s of CPU")
    print(f"peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.2f} GB")


if __name__ == "__main__":
    main()
