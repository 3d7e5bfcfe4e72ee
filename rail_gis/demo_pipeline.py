"""The demo: processing the bundled simulated flight and run with the public API."""

import json
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from rail_gis.drone.pipeline import process_flight
from rail_gis.errors import InputError
from rail_gis.inventory.repository import read_inventory_crs, read_layer
from rail_gis.inventory.routes import load_routes
from rail_gis.io.atomic_write import check_output_path
from rail_gis.progress import Progress, ignore_progress
from rail_gis.reporting.overview_png import MAP_TITLE, draw_overview_png
from rail_gis.resources import get_resource_directory
from rail_gis.survey import SurveyResult
from rail_gis.vehicle.pipeline import process_run


@dataclass(frozen=True)
class DemoResult:
    """The result of `demo`.

    Attributes:
        inventory: The path of the inventory.
        picture: The path of the overview map, a PNG file.
        flight: The result of processing the drone flight.
        run: The result of processing the vehicle run.
        fastener_faults: The number of fasteners with a fault.
        rails: For each rail segment: its rail, its km range, and its grade, year, profile and mill.
    """

    inventory: str
    picture: str
    flight: SurveyResult
    run: SurveyResult
    fastener_faults: int
    rails: list[tuple[str, str, str]]


def demo(folder: Path = Path("demo"), *, progress: Progress = ignore_progress) -> DemoResult:
    """Process the bundled simulated survey into `inventory.gpkg`, and draw the overview `map.png`.

    Args:
        folder: The output directory. An earlier demo in it is updated.
        progress: Called with the stage, the items done and the total.

    Returns:
        The output paths and a summary of the detected assets.

    Raises:
        InputError: `folder` has an inventory with real data, or a `map.png` that Rail GIS did not write.
    """
    sample_directory = get_resource_directory("sample_data")
    inventory, map_path = Path(folder) / "inventory.gpkg", Path(folder) / "map.png"
    if not read_inventory_crs(inventory):
        check_output_path(map_path, signature=MAP_TITLE.encode())
    elif _has_real_data(inventory, sample_directory / "route.geojson"):
        raise InputError(f"{inventory} holds real surveys or routes. Give the demo another directory.")
    load_routes(sample_directory / "route.geojson", inventory)
    flight = process_flight(sample_directory / "flight", inventory, progress=progress)
    run = process_run(sample_directory / "run", inventory, progress=progress)
    draw_overview_png(inventory, map_path)
    fault_count = read_layer(inventory, "fasteners")["condition"].str.startswith("missing").sum()
    rails = [
        (
            row.rail,
            f"km {row.km_from:.3f} to {row.km_to:.3f}",
            " ".join(
                str(value) for value in (row.steel_grade, row.year, row.profile, row.mill) if pd.notna(value)
            )
            or "unknown",
        )
        for row in read_layer(inventory, "rail_segments").sort_values(["rail", "km_from"]).itertuples()
    ]
    return DemoResult(str(inventory), str(map_path), flight, run, int(fault_count), rails)


def _has_real_data(inventory: Path, sample_route_file: Path) -> bool:
    features = json.loads(sample_route_file.read_bytes())["features"]
    is_sample = read_layer(inventory, "routes")["route"].isin([f["properties"]["route"] for f in features])
    return not (is_sample.all() and read_layer(inventory, "surveys")["simulated"].fillna(False).all())
