"""The ground truth and the result of a simulation."""

from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any

import geopandas as gpd

from rail_gis.simulation.alignment import CRS

SURVEY_DATE = date(2026, 5, 12)
LATER_DATE = SURVEY_DATE.replace(year=SURVEY_DATE.year + 1)
Truth = dict[str, list[dict[str, Any]]]
"""Layer -> rows, each with a `geometry`."""


@dataclass(frozen=True)
class SimulationResult:
    """The result of `simulate_flight` or `simulate_run`.

    Attributes:
        folder: The output directory.
        images: The number of photos or frames written.
        truth: The number of rows in each non-empty layer of `truth.gpkg`.
    """

    folder: str
    images: int
    truth: dict[str, int]


def write_ground_truth(
    staging_directory: Path, output_directory: Path, image_count: int, truth: Truth
) -> SimulationResult:
    """Write `truth.gpkg` into `staging_directory`, which is later renamed to `output_directory`."""
    row_counts = {layer: len(rows) for layer, rows in truth.items() if rows}
    for layer in row_counts:
        frame = gpd.GeoDataFrame(truth[layer], crs=CRS)
        frame = frame.astype({"month": "Int64"} if "month" in frame else {})
        frame.to_file(staging_directory / "truth.gpkg", layer=layer, VERSION="1.3")
    return SimulationResult(str(output_directory), image_count, row_counts)
