"""CPU time and peak memory of importing a generated rail register. Usage: DIRECTORY [ROW_COUNT].

The register has 134 rows for each route, on two tracks, as 200,000 rows over 1,500 routes have.
"""

import resource
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from pyproj import CRS

import rail_gis
from rail_gis.geo.linear_referencing.route import Route
from rail_gis.inventory.repository import store_routes

ROWS_PER_ROUTE, ROUTE_LENGTH_M, VERTEX_STEP_M = 400 / 3, 20_000, 100


def build_routes(route_count: int) -> list[Route]:
    along_m, crs = np.arange(0, ROUTE_LENGTH_M + 1, VERTEX_STEP_M), CRS("EPSG:25832")
    line = np.c_[400_000 + along_m, 5_400_000 + 200 * np.sin(along_m / 1500)]
    offsets_m = [(index % 10 * 21_000, index // 10 * 1000) for index in range(route_count)]
    return [
        Route.from_line(str(1000 + index), crs, line + offset_m) for index, offset_m in enumerate(offsets_m)
    ]


def build_register(row_count: int, route_count: int) -> pd.DataFrame:
    random = np.random.default_rng(0)
    rail_indices = np.arange(row_count) * 4 * route_count // row_count
    by_rail = pd.Series(rail_indices).groupby(rail_indices)
    length_km = ROUTE_LENGTH_M / 1000 / by_rail.transform("size")
    years = random.integers(1970, 2024, row_count)
    return pd.DataFrame(
        {
            "Asset Number": 10_000_000 + np.arange(row_count),
            "Route": 1000 + rail_indices // 4,
            "Track": 1 + rail_indices // 2 % 2,
            "Rail": np.where(rail_indices % 2, "right", "left"),
            "km from": (by_rail.cumcount() * length_km).round(3),
            "km to": ((by_rail.cumcount() + 1) * length_km).round(3),
            "Grade": random.choice(["R260", "900A", "R350HT"], row_count),
            "Profile": random.choice(["UIC 60", "S 54"], row_count),
            "Year Rolled": years,
            "Year Laid": years + 1,
            "Annual tonnage": random.integers(1, 30, row_count),
            "Vertical wear mm": random.uniform(0, 12, row_count).round(1),
            "Sleeper": "B70",
        }
    )


def main() -> None:
    directory, row_count = Path(sys.argv[1]), int(sys.argv[2]) if len(sys.argv) > 2 else 200_000
    route_count = round(row_count / ROWS_PER_ROUTE)
    inventory, register = directory / f"network-{row_count}.gpkg", directory / f"rails-{row_count}.csv"
    inventory.unlink(missing_ok=True)
    store_routes(inventory, build_routes(route_count))
    build_register(row_count, route_count).to_csv(register, index=False)
    start_s = time.process_time()
    result = rail_gis.import_register(inventory, register)
    cpu_s, peak_mb = time.process_time() - start_s, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"{result.imported} on {route_count} routes: {cpu_s:.1f} s of CPU, {peak_mb:.0f} MB at the peak")


if __name__ == "__main__":
    main()
