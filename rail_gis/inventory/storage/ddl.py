"""Creating and completing an inventory's tables, indexes, triggers and field domains."""

import sqlite3
from collections.abc import Collection, Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from uuid import uuid4

import numpy as np
from pyproj import CRS

from rail_gis.errors import InventoryError
from rail_gis.inventory.storage.connection import (
    FORMAT_TABLE,
    NOT_AN_INVENTORY_MESSAGE,
    is_empty_database,
    list_column_names,
    open_connection,
    quote_identifier,
    read_crs,
)
from rail_gis.schema.asset_classes import ASSET_CLASSES, MEASUREMENT_FIELDS, SERVICE_FIELDS, AssetClass
from rail_gis.schema.layers import (
    ASSETS,
    DERIVED_LAYERS,
    FORMAT_VERSION,
    LAYERS,
    OWNER_FIELD_NAMES,
    USER_FIELD_NAMES,
    Field,
    Layer,
)
from rail_gis.schema.register_layers import DEFECTS, ORIGIN, OWNER_ATTRIBUTES

SHIFT_XYZ = ["shift_east_m", "shift_north_m", "shift_up_m"]
END_SHIFTS = {"measure_from_m": "shift_m", "measure_to_m": "shift_to_m"}

# The columns that linking adds to a sighting. NULL means none, or false.
_LINK_FIELDS = {
    field.name: replace(field, since=2)
    for field in (
        Field("new_since", "TEXT", "The last earlier survey that covered its position without detecting it"),
        Field("missed_by", "TEXT", "The first later survey that covered its position without detecting it"),
        *(Field(name, "REAL", "The registration shift of its position") for name in SHIFT_XYZ),
        Field("moved_m", "REAL", "Its displacement since the previous sighting"),
        Field("shift_m", "REAL", "The registration shift of its measure, or of its start"),
        Field("shift_to_m", "REAL", "The registration shift of its end"),
        Field("loose", "BOOLEAN", "Whether the previous sighting may be of a neighbouring sleeper"),
    )
}


def _list_link_columns(asset_class: AssetClass) -> tuple[str, ...]:
    if asset_class.geometry == "LineString":
        return tuple(END_SHIFTS.values())
    shifts = (*SHIFT_XYZ, "moved_m") if asset_class.survey_kind == "flight" else ("shift_m",)
    return ("new_since", "missed_by", *shifts, *(["loose"] if asset_class.is_on_sleepers else []))


def _build_hidden_table(
    layer: Layer, suffix: str, excluded_fields: Iterable[str], link_columns: Iterable[str]
) -> Layer:
    excluded_names = {*excluded_fields, "edited", *(set(USER_FIELD_NAMES) - set(OWNER_FIELD_NAMES))}
    fields = [
        replace(field, since=3) if field.name in OWNER_FIELD_NAMES else field
        for field in layer.fields
        if field.name not in excluded_names
    ]
    fields += [_LINK_FIELDS[name] for name in link_columns]
    return replace(layer, name=f"{FORMAT_TABLE}_{layer.name}_{suffix}", fields=tuple(fields))


def _build_entry_table(layer: Layer) -> Layer:
    is_interval = "km_from" in layer.field_names
    table = _build_hidden_table(
        layer, "entries", _DERIVED_FIELDS, END_SHIFTS.values() if is_interval else ["missed_by"]
    )
    added = [
        field
        for field in (_INTERVAL_ENTRY_FIELDS if is_interval else _POINT_ENTRY_FIELDS)
        if field.name not in table.field_names
    ]
    return replace(table, fields=(*table.fields, *added), since=3)


_INTERVAL_ENTRY_FIELDS = (
    Field("is_measurement", "BOOLEAN", "Whether it states only wear or annual tonnage"),
)
_POINT_ENTRY_FIELDS = (
    Field("by_km", "BOOLEAN", "Whether its position comes from chainage, and not from coordinates"),
    Field("side", "TEXT", "`left` or `right` of its track"),
    Field("track_offset_m", "REAL", "The offset of that track from the route's centreline"),
    SERVICE_FIELDS[0],
)

LINKS = {name: _list_link_columns(asset_class) for name, asset_class in ASSET_CLASSES.items()}
# Each asset layer has three hidden tables: every survey's sightings, the last computed values, and the
# entries, which are what registers and completed work state without having observed it.
_DERIVED_FIELDS = ("presence", "first_seen", "last_seen", "predecessor_id")
_ENTRY_ONLY_FIELDS = (*OWNER_FIELD_NAMES, *(f.name for f in (ORIGIN, OWNER_ATTRIBUTES, *MEASUREMENT_FIELDS)))
SIGHTING_TABLES = {
    name: _build_hidden_table(layer, "seen", (*_DERIVED_FIELDS, *_ENTRY_ONLY_FIELDS), LINKS[name])
    for name, layer in ASSETS.items()
}
ENTRY_TABLES = {layer.name: _build_entry_table(layer) for layer in (*ASSETS.values(), DEFECTS)}
COMPUTED_TABLES = {
    name: _build_hidden_table(layer, "machine", (), {"loose"} & set(LINKS[name]))
    for name, layer in ASSETS.items()
}
SURVEY_DATES = Layer(
    f"{FORMAT_TABLE}_dates",
    None,
    "Survey dates, for detecting a user's correction",
    (
        Field("survey_id", "TEXT", "The survey", since=2),
        Field("given", "TEXT", "The date in its own files", since=2),
        Field("linked", "TEXT", "The date by which it is linked to the others", since=2),
        Field("order_id", "TEXT", "The order of completed work", since=3),
        Field("closes_order", "BOOLEAN", "Whether that work leaves nothing of the order to do", since=3),
    ),
)
HIDDEN_TABLES = (*SIGHTING_TABLES.values(), *COMPUTED_TABLES.values(), *ENTRY_TABLES.values(), SURVEY_DATES)

_CATALOG_TABLES = ("gpkg_contents", "gpkg_geometry_columns", "gpkg_extensions", "gpkg_ogr_contents")

_SUPPORT_DDL = f"""
CREATE TABLE {FORMAT_TABLE} (format_version INTEGER NOT NULL, inventory_id TEXT);
CREATE TABLE gpkg_data_columns (
    table_name TEXT NOT NULL, column_name TEXT NOT NULL, name TEXT, title TEXT, description TEXT,
    mime_type TEXT, constraint_name TEXT,
    CONSTRAINT pk_gdc PRIMARY KEY (table_name, column_name), CONSTRAINT gdc_tn UNIQUE (table_name, name));
CREATE TABLE gpkg_data_column_constraints (
    constraint_name TEXT NOT NULL, constraint_type TEXT NOT NULL, value TEXT, min NUMERIC,
    min_is_inclusive BOOLEAN, max NUMERIC, max_is_inclusive BOOLEAN, description TEXT,
    CONSTRAINT gdcc_ntv UNIQUE (constraint_name, constraint_type, value));
INSERT INTO gpkg_extensions
    SELECT name, NULL, 'gpkg_schema', 'http://www.geopackage.org/spec/#extension_schema', 'read-write'
    FROM sqlite_master WHERE name IN ('gpkg_data_columns', 'gpkg_data_column_constraints');
CREATE TABLE layer_styles (
    id INTEGER PRIMARY KEY AUTOINCREMENT NOT NULL, f_table_catalog TEXT, f_table_schema TEXT,
    f_table_name TEXT, f_geometry_column TEXT, styleName TEXT, styleQML TEXT, styleSLD TEXT,
    useAsDefault BOOLEAN, description TEXT, owner TEXT, ui TEXT,
    update_time DATETIME DEFAULT (strftime('%Y-%m-%dT%H:%M:%fZ', 'now')));
INSERT INTO gpkg_contents (table_name, data_type, identifier)
    VALUES ('layer_styles', 'attributes', 'layer_styles');
"""

# Plain SQL, so that it works in any editor. A pasted or split feature arrives with its original's ID.
_USER_INSERT_TRIGGER = """
CREATE TRIGGER rail_gis_{table}_added AFTER INSERT ON {table}
WHEN coalesce(NEW.asset_id, '') = '' OR (SELECT count(*) FROM {table} WHERE asset_id = NEW.asset_id) > 1
BEGIN
    UPDATE {table} SET
        asset_id = lower(printf('%s-%s-4%.3s-%x%.3s-%s', hex(randomblob(4)), hex(randomblob(2)),
            hex(randomblob(2)), 8 + (random() & 3), hex(randomblob(2)), hex(randomblob(6)))),
        status = coalesce(status, 'confirmed'), presence = coalesce(presence, 'present'),
        survey_id = NULL, edited = NULL, origin = 'user'
    WHERE fid = NEW.fid;
END
"""
# Reverts a change of `asset_id`, which would detach the asset from its sightings.
_ID_UPDATE_TRIGGER = """
CREATE TRIGGER rail_gis_{table}_id_changed AFTER UPDATE OF asset_id ON {table}
WHEN OLD.asset_id != '' AND NOT EXISTS (SELECT 1 FROM {table} WHERE asset_id = OLD.asset_id)
BEGIN
    UPDATE {table} SET asset_id = OLD.asset_id WHERE fid = NEW.fid;
END
"""


def create_if_absent(path: Path, crs: CRS) -> None:
    """Create an empty inventory in `crs`, unless `path` already has content."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with open_connection(path) as db:
        if not is_empty_database(db):
            return
        with _open_template(LAYERS.values(), crs) as source:
            source.executescript(f"BEGIN; {_SUPPORT_DDL}")
            source.execute(f"INSERT INTO {FORMAT_TABLE} VALUES (?, ?)", [FORMAT_VERSION, str(uuid4())])
            complete_schema(source)
            source.execute("COMMIT")
            # The lock outlasts the commit, so of two new writers only one copies.
            db.executescript("BEGIN EXCLUSIVE; PRAGMA locking_mode = EXCLUSIVE; COMMIT")
            if is_empty_database(db):
                source.backup(db)


def read_format_version(db: sqlite3.Connection, path: Path) -> int:
    """Return the format version. Raise `InventoryError` if the file is not an inventory or is newer."""
    if not list_column_names(db, FORMAT_TABLE):
        raise InventoryError(f"{path} {NOT_AN_INVENTORY_MESSAGE}")
    (version,) = db.execute(f"SELECT format_version FROM {FORMAT_TABLE}").fetchone()
    if version > FORMAT_VERSION:
        raise InventoryError(
            f"{path} has format {version}, and this Rail GIS knows only format {FORMAT_VERSION}. "
            "It was left untouched. Install a newer Rail GIS."
        )
    return int(version)


def is_current_format(db: sqlite3.Connection, path: Path) -> bool:
    """Return whether the file needs no migration. Raise `InventoryError` if it lost a layer or field."""
    is_complete = read_format_version(db, path) == FORMAT_VERSION
    for layer in (*LAYERS.values(), *HIDDEN_TABLES):
        columns = list_column_names(db, layer.name)
        missing = [field for field in layer.fields if field.name not in columns]
        is_complete &= not missing
        deleted = [field.name for field in missing if field.since == layer.since == 1]
        if deleted and layer.name not in DERIVED_LAYERS:
            subject = f"the field {layer.name}.{deleted[0]}" if columns else f"the layer {layer.name}"
            raise InventoryError(
                f"{path} has lost {subject}. Undo its renaming or deletion, or restore a copy."
            )
    return is_complete


def complete_schema(db: sqlite3.Connection) -> None:
    """Add whatever the schema declares and the file lacks, and recreate the engine's triggers."""
    _add_map_layers(db, [layer for layer in LAYERS.values() if not list_column_names(db, layer.name)])
    for layer in LAYERS.values():
        _complete_layer(db, layer)
    for layer in HIDDEN_TABLES:
        db.execute(
            f"CREATE TABLE IF NOT EXISTS {layer.name} (fid INTEGER PRIMARY KEY, "
            f"geom BLOB{_format_columns(layer)})"
        )
        for field in _list_missing_fields(db, layer):
            db.execute(f"ALTER TABLE {layer.name} ADD COLUMN {field.name} {field.type}")
    hidden_names = (layer.name for layer in HIDDEN_TABLES if layer is not SURVEY_DATES)
    for table in (*ASSETS, *hidden_names, "observations", "changes", "past_decisions"):
        db.execute(f"CREATE INDEX IF NOT EXISTS {table}_asset_id ON {table} (asset_id)")
    position_columns = "survey_id, route, track, measure_m"
    for layer in (*SIGHTING_TABLES.values(), *ENTRY_TABLES.values()):
        db.execute(f"CREATE INDEX IF NOT EXISTS {layer.name}_place ON {layer.name} ({position_columns})")
    triggers = "SELECT name FROM sqlite_master WHERE type = 'trigger' AND name GLOB 'rail_gis_*'"
    for (name,) in db.execute(triggers).fetchall():
        db.execute(f"DROP TRIGGER {quote_identifier(name)}")
    for table in ASSETS:
        for trigger in (_USER_INSERT_TRIGGER, _ID_UPDATE_TRIGGER):
            db.execute(trigger.format(table=table))


@contextmanager
def _open_template(layers: Collection[Layer], crs: CRS) -> Iterator[sqlite3.Connection]:
    """Open a temporary GeoPackage in which GDAL has created those of `layers` that have a geometry."""
    import pyogrio.raw
    from pyogrio.errors import DataLayerError, DataSourceError

    with TemporaryDirectory() as directory:
        path = Path(directory) / "empty.gpkg"
        try:
            for layer in (layer for layer in layers if layer.geometry):
                pyogrio.raw.write(
                    path,
                    geometry=np.empty(0, object),
                    field_data=[],
                    fields=[],
                    layer=layer.name,
                    driver="GPKG",
                    geometry_type=layer.geometry,
                    crs=crs.to_wkt(),
                    dataset_options={"VERSION": "1.3"},  # older GDALs warn about 1.4
                )
        except (DataLayerError, DataSourceError) as error:
            raise InventoryError(
                f"A temporary file in {Path(directory).parent} cannot be written. Free some space there."
            ) from error
        with closing(sqlite3.connect(path, isolation_level=None)) as db:
            db.executescript(
                " ".join(
                    [
                        "BEGIN;",
                        *(_format_table_ddl(db, layer) for layer in layers if layer.geometry),
                        "COMMIT",
                    ]
                )
            )
            yield db


def _format_columns(layer: Layer) -> str:
    return "".join(f", {field.name} {field.type}" for field in layer.fields)


def _format_table_ddl(db: sqlite3.Connection, layer: Layer) -> str:
    """Return SQL that recreates an empty table with its fields, which is faster than `ADD COLUMN`."""
    ddl_query = "SELECT sql FROM sqlite_master WHERE tbl_name = ? ORDER BY rowid"
    table, *triggers = (sql for (sql,) in db.execute(ddl_query, [layer.name]))
    return "; ".join(
        [f"DROP TABLE {layer.name}", f"{table.removesuffix(')')}{_format_columns(layer)})", *triggers, ""]
    )


def _add_map_layers(db: sqlite3.Connection, layers: list[Layer]) -> None:
    """Copy the tables, spatial indexes and triggers that GDAL makes for such layers."""
    names = [layer.name for layer in layers if layer.geometry]
    if not names:
        return
    srs_id, crs = read_crs(db)
    with _open_template(layers, crs) as source:
        for name in names:
            db.execute(f"DROP TABLE IF EXISTS rtree_{name}_geom")  # a plain DROP TABLE leaves it behind
            ddl_query = (
                "SELECT sql FROM sqlite_master WHERE tbl_name IN (?, ?) AND sql NOT NULL ORDER BY rowid"
            )
            for (sql,) in source.execute(ddl_query, [name, f"rtree_{name}_geom"]):
                db.execute(sql)
            for table in _CATALOG_TABLES:
                cursor = source.execute(f"SELECT * FROM {table} WHERE table_name = ?", [name])
                row = dict(zip((column[0] for column in cursor.description), cursor.fetchone(), strict=True))
                values = [srs_id if column == "srs_id" else value for column, value in row.items()]
                placeholders = ", ".join("?" * len(row))
                db.execute(
                    f"INSERT OR REPLACE INTO {table} ({', '.join(row)}) VALUES ({placeholders})", values
                )


def _complete_layer(db: sqlite3.Connection, layer: Layer) -> None:
    if not list_column_names(db, layer.name):
        db.execute(
            f"CREATE TABLE {layer.name} (fid INTEGER PRIMARY KEY AUTOINCREMENT NOT NULL"
            f"{_format_columns(layer)})"
        )
        db.execute(
            "INSERT OR REPLACE INTO gpkg_contents (table_name, data_type, identifier) "
            "VALUES (?, 'attributes', ?)",
            [layer.name, layer.name],
        )
    db.execute(
        "UPDATE gpkg_contents SET description = ? WHERE table_name = ? AND description = ''",
        [layer.description, layer.name],
    )
    for field in _list_missing_fields(db, layer):
        _add_field(db, layer.name, field)
    for field in layer.fields:
        _describe_field(db, layer.name, field)


def _list_missing_fields(db: sqlite3.Connection, layer: Layer) -> list[Field]:
    columns = list_column_names(db, layer.name)
    return [field for field in layer.fields if field.name not in columns]


def _add_field(db: sqlite3.Connection, table: str, field: Field) -> None:
    # A user's column of the same name, in any letter case, becomes the field.
    user_columns = [name for name in list_column_names(db, table) if name.lower() == field.name]
    change = (
        f"RENAME {quote_identifier(user_columns[0])} TO {field.name}"
        if user_columns
        else f"ADD {field.name} {field.type}"
    )
    db.execute(f"ALTER TABLE {table} {change}")


def _describe_field(db: sqlite3.Connection, table: str, field: Field) -> None:
    domain = f"{table}_{field.name}" if field.values else None
    db.execute(
        "INSERT OR IGNORE INTO gpkg_data_columns "
        "(table_name, column_name, description, mime_type, constraint_name) VALUES (?, ?, ?, ?, ?)",
        [table, field.name, field.description, "image/jpeg" if field.type == "BLOB" else None, domain],
    )
    db.executemany(
        "INSERT OR IGNORE INTO gpkg_data_column_constraints "
        "(constraint_name, constraint_type, value, description) VALUES (?, 'enum', ?, ?)",
        [(domain, value, value.replace("_", " ")) for value in field.values],
    )
