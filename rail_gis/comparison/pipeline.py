"""Comparing an inventory with the owner's asset register."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from rail_gis.comparison.attribute_transfer import transfer_register_attributes
from rail_gis.comparison.differences import MatchTolerances, build_entry_differences
from rail_gis.comparison.point_matching import compare_points
from rail_gis.comparison.range_matching import compare_ranges
from rail_gis.comparison.register.loading import LocatedRegister, load_register
from rail_gis.comparison.register.options import RegisterOptions, build_layer_error
from rail_gis.comparison.register.track_assignment import TrackIndex
from rail_gis.comparison.repository import RegisterScope, read_assets, read_coverage, replace_differences
from rail_gis.errors import InputError
from rail_gis.geo.linear_referencing.notation import Unit
from rail_gis.inventory.storage.tables import Tables
from rail_gis.inventory.transaction import open_transaction
from rail_gis.progress import Progress, ignore_progress
from rail_gis.schema.asset_classes import RUN_LAYERS
from rail_gis.schema.audit_layers import RESULTS
from rail_gis.schema.layers import ASSETS, Layer

_COORDINATE_TOLERANCE_M, _KM_TOLERANCE_M = 2.0, 5.0  # registers round km to ten metres
_RESULTS_BY_ERROR = {"invalid": "not_placed", "off_route": "not_surveyed"}


@dataclass(frozen=True)
class LayerComparison:
    """The totals of one layer.

    Attributes:
        layer: The layer's name.
        counts: The number of rows written to `comparison`, by `result`.
        lengths_m: For rail segments, the metres of rail, by `result`.
    """

    layer: str
    counts: dict[str, int]
    lengths_m: dict[str, float]


@dataclass(frozen=True)
class CompareResult:
    """The result of `compare`.

    Attributes:
        inventory: The inventory's path.
        register: The register's path.
        rows: The number of data rows in the register.
        columns: The heading that each field was read from.
        unread: The headings of the columns that were not read.
        layers: The totals of each compared layer.
        warnings: Messages about skipped rows, unreadable values and unknown tracks.
    """

    inventory: str
    register: str
    rows: int
    columns: dict[str, str]
    unread: list[str]
    layers: list[LayerComparison]
    warnings: list[str]


def compare(
    inventory: Path | str,
    register: Path | str,
    *,
    layer: str | None = None,
    sheet: str | None = None,
    route: str | None = None,
    track: str | None = None,
    crs: str | None = None,
    unit: Unit | None = None,
    columns: Mapping[str, str] | None = None,
    tolerance_m: float | None = None,
    reach_m: float = 20.0,
    progress: Progress = ignore_progress,
) -> CompareResult:
    """Compare an inventory with the owner's asset register.

    The differences replace those of earlier comparisons on the same layers and routes, in the layer
    `comparison`. Matched assets receive the register's `owner_id`, `laid_year` and `tonnage_mgt`.

    Args:
        inventory: The inventory GeoPackage.
        register: A CSV file, an XLSX workbook or a vector file.
        layer: The asset layer that the register lists, such as `poles`. None infers it.
        sheet: The worksheet or vector layer to read, if the file has several.
        route: The route of the rows that name none.
        track: The track of the rows that name none.
        crs: The CRS of the register's coordinates, such as `EPSG:25832`.
        unit: The unit of chainage values that are plain numbers.
        columns: Maps a field to its heading, as in `{"owner_id": "Tag"}`. An empty heading ignores the field.
        tolerance_m: The distance in metres beyond which a matched asset is `displaced`. None stands for 2
            by coordinates and 5 by km.
        reach_m: The search radius for a match, in metres. It is at least `tolerance_m`.
        progress: Called with the stage, the steps done and the total.

    Returns:
        The totals of each layer, the column mapping and the warnings.

    Raises:
        InputError: An option is invalid, or the register cannot be read or located. Nothing is stored.
        InventoryError: The inventory cannot be opened or written.
    """
    inventory, path = Path(inventory), Path(register)
    tolerances = _build_tolerances(tolerance_m, reach_m)
    options = RegisterOptions(inventory, layer, sheet, route, track, crs, unit, columns or {})
    with open_transaction(inventory, write=True) as tables:
        progress("Comparing", 0, 2)
        located = load_register(path, tables, options)
        progress("Comparing", 1, 2)
        warnings = located.warnings + _list_track_warnings(located)
        layers = [
            _compare_layer(tables, ASSETS[name], entries, located.tracks, tolerances, path.name)
            for name, entries in located.entries.groupby("layer")
        ]
        if located.is_layer_assumed:
            _check_lists_poles(path, layers[0].counts)
            warnings.append("The register names no asset type and fits the poles. For others, give --layer.")
        progress("Comparing", 2, 2)
    return CompareResult(
        str(inventory),
        str(path),
        located.row_count,
        located.headings,
        located.unread_headings,
        layers,
        warnings,
    )


def _build_tolerances(tolerance_m: float | None, reach_m: float) -> MatchTolerances:
    for option, value_m in (("--tolerance", tolerance_m), ("--reach", reach_m)):
        if value_m is not None and not 0 < value_m <= 1000:
            raise InputError(f"{option} {value_m:g} is out of range. Give metres, above 0 and up to 1000.")
    return MatchTolerances(
        tolerance_m or _COORDINATE_TOLERANCE_M, tolerance_m or _KM_TOLERANCE_M, max(reach_m, tolerance_m or 0)
    )


def _check_lists_poles(path: Path, counts: Mapping[str, int]) -> None:
    """Raise unless a third of the entries are at a pole. `displaced` is no evidence: poles are frequent."""
    at_pole_count = sum(counts[result] for result in ("matched", "conflict", "ambiguous"))
    if not at_pole_count or 2 * at_pole_count < counts["displaced"] + counts["only_in_register"]:
        raise build_layer_error(path)


def _list_track_warnings(register: LocatedRegister) -> list[str]:
    """Return a warning for each route on which the register names tracks that the inventory lacks."""
    entries = register.entries
    is_on_track = entries["layer"].isin(RUN_LAYERS) & entries["error"].isna() & entries["track"].notna()
    return [
        f"Track {', '.join(unknown[:5])} of route {route_id} counts as not surveyed. "
        f"The inventory's tracks there: {', '.join(register.tracks.list_names(route_id)) or 'none'}."
        for route_id, tracks in entries[is_on_track].groupby("route")["track"]
        if (unknown := sorted(set(tracks) - set(register.tracks.list_names(route_id))))
    ]


def _compare_layer(
    tables: Tables,
    layer: Layer,
    entries: pd.DataFrame,
    tracks: TrackIndex,
    tolerances: MatchTolerances,
    register_name: str,
) -> LayerComparison:
    """Match one layer's entries, transfer their attributes and store the differences."""
    scope = RegisterScope.from_entries(entries)
    entries = entries if layer.name in RUN_LAYERS else entries.assign(rail=None)
    located, failed = entries[entries["error"].isna()], entries[entries["error"].notna()]
    assets, coverage = read_assets(tables, layer, tracks, scope), read_coverage(tables, layer)
    if layer.geometry == "LineString":
        match = compare_ranges(located, assets, coverage, tolerances)
    else:
        match = compare_points(located, assets, coverage, tracks, tolerances)
    differences = [
        match.differences,
        transfer_register_attributes(tables, layer, assets, match.register_rows, located),
        build_entry_differences(failed, failed["error"].map(_RESULTS_BY_ERROR), failed["remark"]),
    ]
    rows = replace_differences(tables, layer, pd.concat(differences), tracks, scope, register_name)
    # A pair with several conflicting fields has a row for each, but its length counts once.
    distinct = rows.drop_duplicates(["result", "asset_id", "register_row", "rail", "measure_m"])
    lengths_m = distinct.groupby("result")["length_m"].sum().round(1)
    return LayerComparison(
        layer.name,
        {result: int((rows["result"] == result).sum()) for result in RESULTS},
        {result: float(length_m) for result, length_m in lengths_m.items() if length_m},
    )
