"""The package's entry point: read a register file and locate its rows on an inventory's routes."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from rail_gis.comparison.register.addressing import locate_entries
from rail_gis.comparison.register.geometry import InventoryExtent
from rail_gis.comparison.register.options import REGISTER_LAYERS, RegisterOptions, build_layer_error
from rail_gis.comparison.register.reader import RegisterFile, read_register_file
from rail_gis.comparison.register.records import format_row_warning, parse_entries, resolve_asset_types
from rail_gis.comparison.register.track_assignment import TrackIndex
from rail_gis.errors import InputError
from rail_gis.inventory.storage.tables import Tables

ENTRY_COLUMNS = {
    "register_row": "The line number in the file, or the feature number from 1",
    "layer": "The asset layer, one of `REGISTER_LAYERS`",
    "kind": "The kind of equipment",
    "owner_id": "The owner's asset ID, as text",
    "route": "The route's ID",
    "track": "The track's name; the inventory's spelling if `track_is_known`",
    "track_is_known": "Whether the inventory has this track on this route",
    "rail": "`left` or `right`; null stands for both",
    "side": "`left` or `right` of the track, looking towards rising km",
    "by_km": "Whether the position comes from km, and not from coordinates",
    "from_m": "The measure of the start, in metres",
    "to_m": "The measure of the end, in metres; `from_m` for a point",
    "offset_m": "Metres right of the route's centreline; null if `by_km`",
    "geom": "The geometry in the inventory's CRS; if the file has none, the centreline point at `from_m`",
    "mill": "As written in the register",
    "steel_grade": "As written in the register",
    "profile": "As written in the register",
    "year": "The rolling year",
    "laid_year": "The laying year",
    "tonnage_mgt": "Million gross tonnes since laying",
    "height_m": "The height above ground, in metres",
    "error": "Null if the entry is located; else `invalid` (malformed) or `off_route` (on no loaded route)",
    "remark": "The explanation of `error`, for users",
}
"""The columns of `LocatedRegister.entries`. An unknown value is null."""


@dataclass(frozen=True)
class LocatedRegister:
    """A register's rows, parsed and located.

    Attributes:
        entries: `ENTRY_COLUMNS`, in file order. A row with a disjoint multi-line gives one entry per line.
        tracks: The inventory's routes and tracks, on which the entries are located.
        row_count: The number of data rows in the file.
        headings: The heading that each field was read from.
        unread_headings: The headings of the other columns.
        is_layer_assumed: Whether nothing names the asset type, so that all entries are taken as poles.
        warnings: Messages about skipped rows and unreadable values.
    """

    entries: pd.DataFrame
    tracks: TrackIndex
    row_count: int
    headings: dict[str, str]
    unread_headings: list[str]
    is_layer_assumed: bool
    warnings: list[str]


def load_register(path: Path, tables: Tables, options: RegisterOptions) -> LocatedRegister:
    """Read a register, and locate its rows. Nothing is written.

    Args:
        path: A CSV file, an XLSX workbook or a vector file.
        tables: The open inventory, which provides the CRS, routes and tracks.
        options: What the user states about the register.

    Raises:
        InputError: The file cannot be read, most rows have the same fault, or no row can be located.
    """
    check_not_inventory(path, options.inventory)
    return locate_register(
        read_register_file(path, options.columns, options.sheet, options.layer), tables, options
    )


def check_not_inventory(path: Path, inventory: Path) -> None:
    """Raise `InputError` if `path` is the inventory. Opening it through GDAL would release its lock."""
    if path.exists() and inventory.exists() and path.samefile(inventory):
        raise InputError(f"{path} is the inventory itself. Give the owner's register after it.")


def locate_register(
    file: RegisterFile, tables: Tables, options: RegisterOptions, types: pd.DataFrame | None = None
) -> LocatedRegister:
    """Parse and locate the rows of `file`, as `load_register` does.

    Args:
        file: The register's cells.
        tables: The open inventory.
        options: What the user states about the register.
        types: Each row's `layer` and `kind`, by line number. None infers them.
    """
    path = file.path
    if not file.has_position:
        raise InputError(
            f"{path} has no position column. Add km, km_from and km_to, or lon and lat; "
            "or name its columns, as in --column km=HEADING."
        )
    entries = parse_entries(file).join(resolve_asset_types(file, options.layer) if types is None else types)
    is_layer_assumed = bool(entries["layer"].isna().all())
    if is_layer_assumed and "rail" in file.table:
        raise build_layer_error(path)
    entries = (
        entries.assign(layer="poles") if is_layer_assumed else _filter_layers(file, entries, options.layer)
    )
    tracks = TrackIndex.from_tables(tables)
    extent = InventoryExtent.from_tables(tables, options.inventory)
    entries = locate_entries(file, entries, extent, tracks, options)[list(ENTRY_COLUMNS)]
    _check_entries(file, entries.set_index("register_row"))
    return LocatedRegister(
        entries, tracks, len(file.table), file.headings, file.unread_headings, is_layer_assumed, file.warnings
    )


def _filter_layers(file: RegisterFile, entries: pd.DataFrame, layer: str | None) -> pd.DataFrame:
    """Return the entries of `layer`, or of all `REGISTER_LAYERS` if it is None, and warn of the others."""
    is_malformed = entries.index.isin(list(file.row_errors)) & entries["layer"].isna()
    if len(lines := entries.index[is_malformed]):
        file.warnings.append(format_row_warning(lines, file.row_errors[lines[0]]))
        entries = entries[~is_malformed]
    is_selected = entries["layer"].isin([layer] if layer else REGISTER_LAYERS)
    if not is_selected.any():
        raise InputError(f"{file.path} lists no {layer} in its column {file.headings['type']}. Omit --layer.")
    if not layer and len(lines := entries.index[~is_selected]):
        types = ", ".join(file.get_text_column("type")[lines].fillna("none").unique()[:5])
        file.warnings.append(format_row_warning(lines, f"skipped, as no survey detects its type ({types})"))
    return entries[is_selected]


def _check_entries(file: RegisterFile, entries: pd.DataFrame) -> None:
    """Raise if no entry is located. Warn of those that are not, and of duplicate IDs."""
    failed = entries[entries["error"].notna()]
    if len(failed) == len(entries):
        example = format_row_warning(failed.index, failed["remark"].iloc[0])
        raise InputError(f"{file.path}: no row can be located. {example}")
    file.warnings.extend(
        format_row_warning(rows.index, rows["remark"].iloc[0]) for _, rows in failed.groupby("error")
    )
    points = entries[entries["layer"] != "rail_segments"].dropna(subset="owner_id")
    if len(duplicates := points[points.duplicated(["layer", "route", "owner_id"])]):
        cause = f"the ID {duplicates['owner_id'].iloc[0]} occurs twice"
        file.warnings.append(format_row_warning(duplicates.index, cause))
