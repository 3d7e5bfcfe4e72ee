"""Migration of an inventory from an older format.

A field or layer that the schema declares with `since=N` is added to older files without further code.
Only values that existing rows need are written here, in `_DATA_FILLS`.
"""

import sqlite3
from collections.abc import Callable
from itertools import count
from pathlib import Path

import pandas as pd

from rail_gis.errors import InventoryError
from rail_gis.inventory.qgis_project.writer import refresh_map
from rail_gis.inventory.storage.connection import (
    FORMAT_TABLE,
    list_column_names,
    quote_identifier,
    read_inventory_id,
)
from rail_gis.inventory.storage.ddl import COMPUTED_TABLES, SURVEY_DATES, complete_schema, read_format_version
from rail_gis.inventory.storage.snapshots import ensure_snapshot
from rail_gis.inventory.storage.tables import Tables
from rail_gis.inventory.updating.asset_update import link_all_surveys
from rail_gis.schema.layers import (
    ASSETS,
    CHANGES,
    DERIVED_LAYERS,
    FORMAT_VERSION,
    LAYERS,
    PHOTOS,
    USER_FIELD_NAMES,
)


def migrate_inventory(tables: Tables, path: Path) -> None:
    """Bring the file to the current format, and recreate the derived layers that were deleted."""
    db = tables.db
    version = read_format_version(db, path)
    if version < FORMAT_VERSION:
        _check_layer_names(db, path, version)
        ensure_snapshot(tables, path, f"format-{FORMAT_VERSION}")
        _rename_conflicting_columns(db, version)
    needs_linking = not list_column_names(db, CHANGES.name)
    complete_schema(db)
    for step in range(version + 1, FORMAT_VERSION + 1):
        for fill in _DATA_FILLS.get(step, ()):
            fill(tables)
    if needs_linking:
        link_all_surveys(tables)
    db.execute(f"UPDATE {FORMAT_TABLE} SET format_version = ?", [FORMAT_VERSION])
    tables.flush_indexes()
    refresh_map(tables)


def _check_layer_names(db: sqlite3.Connection, path: Path, version: int) -> None:
    for name, layer in LAYERS.items():
        since = max(layer.since, 2) if name in DERIVED_LAYERS else layer.since
        if since > version and list_column_names(db, name):
            raise InventoryError(
                f"{path} has a layer of your own named {name}, and this Rail GIS needs that name. "
                "It was left untouched. Rename your layer, for example in QGIS's browser."
            )


def _rename_conflicting_columns(db: sqlite3.Connection, version: int) -> None:
    """Rename a user's column to `NAME_1` where a new field that the engine writes has its name."""
    for layer in LAYERS.values():
        columns = {name.lower(): name for name in list_column_names(db, layer.name)}
        for field in layer.fields:
            if field.since > version and field.name in columns and field.name not in USER_FIELD_NAMES:
                old_name = columns[field.name]
                suffix = next(f"_{index}" for index in count(1) if f"{field.name}_{index}" not in columns)
                new_name = old_name + suffix
                db.execute(
                    f"ALTER TABLE {layer.name} "
                    f"RENAME {quote_identifier(old_name)} TO {quote_identifier(new_name)}"
                )
                db.execute(
                    "UPDATE gpkg_data_columns SET column_name = ? WHERE table_name = ? AND column_name = ?",
                    [new_name, layer.name, old_name],
                )


def _fill_survey_dates(tables: Tables) -> None:
    tables.db.execute(
        f"INSERT INTO {SURVEY_DATES.name} (survey_id, given, linked) "
        "SELECT survey_id, date(surveyed_on), date(surveyed_on) FROM surveys"
    )


def _fill_inventory_id(tables: Tables) -> None:
    inventory_id = read_inventory_id(tables.db)
    if "inventory_id" not in list_column_names(tables.db, FORMAT_TABLE):
        tables.db.execute(f"ALTER TABLE {FORMAT_TABLE} ADD inventory_id TEXT")
    tables.db.execute(f"UPDATE {FORMAT_TABLE} SET inventory_id = ?", [inventory_id])


def _fill_photo_adjustment(tables: Tables) -> None:
    """Formats 1 and 2 recorded an unadjusted photo only in the text of `assumed`."""
    is_unmatched = tables.read_rows(PHOTOS)["assumed"].map(lambda text: "for want of matches" in str(text))
    tables.update_rows(PHOTOS, (~is_unmatched.astype(bool)).to_frame("is_adjusted"))


def _fill_origins(tables: Tables) -> None:
    """In formats 1 and 2, an asset without a computed position is one that a user added."""
    for name, computed in COMPUTED_TABLES.items():
        tables.db.execute(f"UPDATE {computed.name} SET origin = iif(geom IS NULL, 'user', 'survey')")
        origins = dict(
            tables.db.execute(
                f"SELECT {name}.fid, coalesce(computed.origin, 'user') FROM {name} "
                f"LEFT JOIN {computed.name} AS computed USING (asset_id)"
            )
        )
        tables.update_rows(ASSETS[name], pd.Series(origins, dtype=object).to_frame("origin"))


# Format -> the functions that fill its new fields. They run in order, after the layout is complete.
_DATA_FILLS: dict[int, tuple[Callable[[Tables], None], ...]] = {
    2: (_fill_survey_dates,),
    3: (
        _fill_inventory_id,
        _fill_photo_adjustment,
        _fill_origins,
    ),
}
