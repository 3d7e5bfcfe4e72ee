"""Storing, removing and reading routes and surveys. Each function uses one write transaction at most."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryFile

import geopandas as gpd
import pandas as pd
from pyproj import CRS

from rail_gis.errors import InputError
from rail_gis.geo.crs import parse_crs
from rail_gis.geo.linear_referencing.route import Route, routes_from_frame
from rail_gis.inventory.qgis_project.writer import refresh_map
from rail_gis.inventory.storage.connection import has_content
from rail_gis.inventory.storage.ddl import SIGHTING_TABLES, create_if_absent
from rail_gis.inventory.storage.snapshots import ensure_snapshot
from rail_gis.inventory.storage.tables import Tables
from rail_gis.inventory.storage.update_context import read_geodataframe
from rail_gis.inventory.storage.update_context import read_routes_by_id as read_routes_by_id
from rail_gis.inventory.survey_identity import sample_digests
from rail_gis.inventory.transaction import open_transaction
from rail_gis.inventory.updating.ingestion import StagedSurvey
from rail_gis.inventory.updating.route_replacement import replace_routes
from rail_gis.inventory.updating.survey_records import apply_survey_edits, delete_results, store_results
from rail_gis.io.atomic_write import translate_os_errors
from rail_gis.progress import Progress, ignore_progress
from rail_gis.schema.layers import ASSETS, LAYERS, ROUTES, SURVEYS
from rail_gis.survey import Survey, SurveyResult


@dataclass(frozen=True)
class RemovalResult:
    """The result of `remove_survey`.

    Attributes:
        inventory: The inventory's path.
        survey_id: The removed survey's ID.
        name: Its name.
        assets: The number of assets removed with it, per layer.
        kept: The number of assets that only it observed, and that stay because they have user data.
        snapshot: The path of a snapshot of the state before the removal.
    """

    inventory: str
    survey_id: str
    name: str
    assets: dict[str, int]  # layer -> assets that went with it
    kept: int  # assets that only it saw, and that stay because people have worked on them
    snapshot: str


def resolve_inventory_crs(path: Path, requested_crs: str | None) -> CRS | None:
    """Return the CRS of the inventory at `path`, or None if it has none yet.

    Raises:
        InputError: `requested_crs` is given and differs from the inventory's.
    """
    stored = read_inventory_crs(path)
    if stored and requested_crs and not stored.equals(parse_crs(requested_crs), ignore_axis_order=True):
        raise InputError(f"{path} is already in {stored.name}. Leave out --crs, or start a new file.")
    return stored


def read_inventory_crs(path: Path) -> CRS | None:
    """Return the CRS of the inventory at `path`, or None if the file is absent or empty.

    Raises:
        InputError: `path` does not exist and does not end in `.gpkg`.
        InventoryError: The file is not an inventory, or has a newer format.
    """
    if not Path(path).exists() and Path(path).suffix.lower() != ".gpkg":
        raise InputError(f"{path}: an inventory is a GeoPackage. Give a name that ends in .gpkg.")
    if not has_content(Path(path)):
        return None
    with open_transaction(Path(path), write=False) as tables:
        return tables.crs


def read_layer(path: Path, layer: str) -> gpd.GeoDataFrame:
    """Read `layer` from the inventory at `path`, indexed by `fid`. Without geometry it is a `DataFrame`."""
    if layer not in LAYERS:
        raise InputError(f"An inventory has no layer {layer!r}. Choose from {', '.join(LAYERS)}.")
    with open_transaction(Path(path), write=False) as tables:
        return read_geodataframe(tables, LAYERS[layer])


def read_routes(path: Path) -> list[Route]:
    """Read the routes of the inventory at `path`. The list is empty if there is no inventory yet."""
    return routes_from_frame(read_layer(path, ROUTES.name)) if read_inventory_crs(path) else []


def store_routes(path: Path, routes: Sequence[Route]) -> None:
    """Add routes, or replace those with the same IDs, and recompute the addresses of all assets."""
    create_if_absent(Path(path), routes[0].crs)
    with open_transaction(Path(path), write=True) as tables:
        _check_crs(path, tables, routes[0].crs)
        replace_routes(tables, Path(path), routes)
        finalize_update(tables)


def store_survey(path: Path, survey: Survey) -> SurveyResult:
    """Store a survey, replacing its earlier results. Storing identical results changes nothing.

    Args:
        path: The inventory, which is created if it does not exist.
        survey: The complete results, in the inventory's CRS.

    Raises:
        InputError: The survey's CRS is not the inventory's.
        ValueError: A frame of `survey` has a layer, column or value that the schema does not declare, or
            lacks a required column.
    """
    path, survey = Path(path), replace(survey, image_digests=sample_digests(survey.image_digests))
    routes = {route.route_id: route for route in read_routes(path)}
    path.parent.mkdir(parents=True, exist_ok=True)
    # The system's temporary directory is often in memory.
    with translate_os_errors(path), TemporaryFile(dir=path.parent) as staging_file:
        staged_survey = StagedSurvey(survey, routes, staging_file)
        create_if_absent(path, survey.crs)
        with open_transaction(path, write=True) as tables:
            _check_crs(path, tables, survey.crs)
            apply_survey_edits(tables, path)
            warnings = store_results(tables, path, staged_survey)
            finalize_update(tables)
            changes = (
                "SELECT change, count(*) FROM changes WHERE survey_id = ? AND change NOT NULL GROUP BY 1"
            )
            return SurveyResult(
                inventory=str(path),
                survey_id=survey.survey_id,
                images=survey.images,
                assets={name: staged_survey.counts[name] for name in ASSETS if name in staged_survey.counts},
                to_review=sum(
                    _count_review_assets(tables, name, survey.survey_id) for name in staged_survey.counts
                ),
                skipped=survey.skipped,
                warnings=[*staged_survey.warnings, *warnings],
                changes=dict(tables.db.execute(changes, [survey.survey_id])),
            )


def remove_survey(
    inventory: Path | str, survey: str, *, progress: Progress = ignore_progress
) -> RemovalResult:
    """Remove a survey, an imported register or completed work, as if it had never been stored.

    Args:
        inventory: The inventory. A snapshot of it is taken first.
        survey: The survey's ID or name.
        progress: Called with the stage, the steps done and their total.

    Returns:
        The numbers of removed and retained assets, and the snapshot's path.

    Raises:
        InputError: `survey` matches no survey, or several.
    """
    path = Path(inventory)
    with open_transaction(path, write=True) as tables:
        apply_survey_edits(tables, path)
        row = _find_survey(tables, path, survey)
        survey_id = row["survey_id"]
        progress("Removing", 0, 1)
        snapshot = ensure_snapshot(tables, path, "remove")
        counts_before, unobserved_before = _count_assets(tables), _count_assets(tables, "survey_id IS NULL")
        delete_results(tables, survey_id)
        finalize_update(tables)
        removed_counts = {
            name: counts_before[name] - count
            for name, count in _count_assets(tables).items()
            if count < counts_before[name]
        }
        retained_count = sum(_count_assets(tables, "survey_id IS NULL").values()) - sum(
            unobserved_before.values()
        )
        progress("Removing", 1, 1)
        return RemovalResult(str(path), survey_id, row["name"], removed_counts, retained_count, str(snapshot))


def finalize_update(tables: Tables) -> None:
    """Update the spatial indexes and the map. Call it last in every transaction that changes assets."""
    tables.flush_indexes()
    refresh_map(tables)


def _find_survey(tables: Tables, path: Path, id_or_name: str) -> pd.Series:
    surveys = tables.read_rows(SURVEYS).sort_values("surveyed_on")
    matches = surveys[surveys["survey_id"] == id_or_name.strip()]
    if matches.empty:
        matches = surveys[
            surveys["name"].fillna("").str.casefold() == Path(id_or_name.strip()).name.casefold()
        ]
    if len(matches) == 1:
        return matches.iloc[0]
    listed = (surveys if matches.empty else matches).tail(10)
    choice = "; ".join(f"{s.survey_id} ({s.name}, {s.surveyed_on or 'undated'})" for s in listed.itertuples())
    cause = "no survey" if matches.empty else f"{len(matches)} surveys named"
    raise InputError(
        f"{path} has {cause} {id_or_name!r}." + f" Give one of these IDs: {choice}." * bool(choice)
    )


def _count_assets(tables: Tables, where: str = "1") -> dict[str, int]:
    return {name: tables.query_column(f"SELECT count(*) FROM {name} WHERE {where}")[0] for name in ASSETS}


def _count_review_assets(tables: Tables, layer: str, survey_id: str) -> int:
    (count,) = tables.query_column(
        f"SELECT count(*) FROM {layer} AS asset WHERE status = 'review' AND EXISTS "
        f"(SELECT 1 FROM {SIGHTING_TABLES[layer].name} WHERE asset_id = asset.asset_id AND +survey_id = ?)",
        [survey_id],
    )
    return int(count)


def _check_crs(path: Path, tables: Tables, crs: CRS) -> None:
    if not tables.crs.equals(crs, ignore_axis_order=True):
        raise InputError(
            f"{path} is in {tables.crs.name}, and the new data in {crs.name}. "
            "Leave out --crs, or start a new inventory."
        )
