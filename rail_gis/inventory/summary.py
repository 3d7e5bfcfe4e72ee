"""The summary of an inventory's content."""

from dataclasses import dataclass
from pathlib import Path

from rail_gis.inventory.repository import finalize_update
from rail_gis.inventory.storage.connection import is_writable
from rail_gis.inventory.storage.snapshots import list_snapshots
from rail_gis.inventory.transaction import open_transaction
from rail_gis.inventory.updating.survey_records import apply_survey_edits
from rail_gis.progress import Progress, ignore_progress
from rail_gis.schema.layers import FORMAT_VERSION, LAYERS


@dataclass(frozen=True)
class StoredSurvey:
    """One survey of an inventory.

    Attributes:
        survey_id: Its ID.
        name: Its name.
        kind: `flight` or `run`.
        surveyed_on: Its ISO date, if known.
        images: The number of images used.
    """

    survey_id: str
    name: str
    kind: str
    surveyed_on: str | None
    images: int


@dataclass(frozen=True)
class InventoryInfo:
    """The result of `info`.

    Attributes:
        inventory: The inventory's path.
        crs: Its CRS, such as `EPSG:25832`.
        format_version: Its format.
        routes: The IDs of its routes.
        surveys: Its surveys, oldest first.
        layers: The row count of each layer.
        snapshots: The paths of its snapshots, oldest first.
    """

    inventory: str
    crs: str
    format_version: int
    routes: list[str]
    surveys: list[StoredSurvey]  # oldest first
    layers: dict[str, int]  # layer -> rows
    snapshots: list[str]  # oldest first


def info(inventory: Path | str, *, progress: Progress = ignore_progress) -> InventoryInfo:
    """Summarize an inventory, after recovering it from a crash, migrating it and applying survey edits.

    Args:
        inventory: The inventory.
        progress: Accepted like in the other functions, and never called.

    Returns:
        Its CRS, routes, surveys, row counts and snapshots.

    Raises:
        InventoryError: The file is missing, locked, not an inventory, or of a newer format.
    """
    path = Path(inventory)
    writable = is_writable(path)
    with open_transaction(path, write=writable, require_checkpoint=False) as tables:
        snapshots = list_snapshots(path)  # before any change, which could lock out its second connection
        if writable:
            apply_survey_edits(tables, path)
            finalize_update(tables)
        surveys = tables.db.execute(
            "SELECT survey_id, name, kind, surveyed_on, images FROM surveys ORDER BY 4, 2"
        )
        return InventoryInfo(
            inventory=str(path),
            crs=tables.crs.to_string(),
            format_version=FORMAT_VERSION,
            routes=tables.query_column("SELECT DISTINCT route FROM routes ORDER BY 1"),
            surveys=[StoredSurvey(*row) for row in surveys],
            layers={name: tables.query_column(f"SELECT count(*) FROM {name}")[0] for name in LAYERS},
            snapshots=[
                str(snapshot) for snapshot in (*snapshots, tables.snapshot) if snapshot and snapshot.exists()
            ],
        )
