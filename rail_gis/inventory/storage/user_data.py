"""The values that users entered into an inventory, which no processing can recreate."""

import sqlite3
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from rail_gis.inventory.storage.connection import list_column_names, quote_identifier
from rail_gis.inventory.storage.ddl import COMPUTED_TABLES, SURVEY_DATES
from rail_gis.schema.asset_classes import ASSET_CLASSES
from rail_gis.schema.layers import ASSETS, LAYERS, USER_FIELD_NAMES


class UserValue(NamedTuple):
    layer: str
    row_key: Any  # identifies the row in every snapshot of the inventory
    field: str
    value_hash: int


# Table, SQL for the row key, the fields that a user fills in, and an SQL condition on the rows.
_USER_FIELDS = (
    ("work_orders", "order_id", ("state",), "state <> 'open'"),
    ("work_orders", "order_id", ("notes", "done_on"), "1"),
    ("work_orders", "order_id", ("geom", "action", "reason", "cost"), "rule IS NULL"),
    ("spot_checks", "survey_id || item", ("answer", "note"), "1"),
    ("confirmed_signs", "sign", ("steel_grade",), "1"),
    ("layer_styles", "id", ("styleQML",), "coalesce(owner, '') NOT GLOB 'Rail GIS *'"),
    ("qgis_projects", "name", ("content",), "NOT instr(coalesce(metadata, ''), 'rail_gis_hash')"),
)
_ROW_KEYS = {**dict.fromkeys(ASSETS, "asset_id"), "work_orders": "order_id", "surveys": "survey_id"}
_DECISION_FIELDS = ("condition", "status", "reviewed_by", "reviewed_at")


def read_user_values(db: sqlite3.Connection) -> set[UserValue]:
    """Read every edit, decision, note, own column and own layer from an inventory of any format."""
    values: set[UserValue] = set()
    for name in ASSETS:
        # A user field that imports also derive counts only as an edit.
        names = sorted(set(USER_FIELD_NAMES) - set(list_column_names(db, COMPUTED_TABLES[name].name)))
        values.update(_read_asset_edits(db, name), _read_values(db, name, "asset_id", names))
    for table, row_key, fields, where in _USER_FIELDS:
        values.update(_read_values(db, table, row_key, fields, where))
    for name, asset_class in ASSET_CLASSES.items():
        # An expired decision counts as a copy of the one that was stored on the asset.
        if asset_class.fault_values and list_column_names(db, COMPUTED_TABLES[name].name):
            where = f"asset_id IN (SELECT asset_id FROM {COMPUTED_TABLES[name].name})"
            past_decisions = _read_values(db, "past_decisions", "asset_id", _DECISION_FIELDS, where)
            values.update(value._replace(layer=name) for value in past_decisions)
    if list_column_names(db, SURVEY_DATES.name):
        original_date_query = f"SELECT given FROM {SURVEY_DATES.name} WHERE survey_id = surveys.survey_id"
        is_redated = f"date(surveyed_on) IS NOT ({original_date_query})"
        values.update(_read_values(db, "surveys", "survey_id", ["surveyed_on"], is_redated))
    for (table,) in db.execute(
        "SELECT name FROM sqlite_master WHERE type = 'table' "
        "AND name NOT IN ('layer_styles', 'qgis_projects') "
        "AND name NOT GLOB 'gpkg*' AND name NOT GLOB 'rtree_*' AND name NOT GLOB 'sqlite_*'"
    ).fetchall():
        columns = list_column_names(db, table)
        if table in LAYERS:
            schema_columns = ("fid", "geom", *LAYERS[table].field_names)
            for column in (column for column in columns if column not in schema_columns):
                # Other layers' rows are renumbered when they are rewritten, so the value is its own key.
                values.update(
                    _read_values(db, table, _ROW_KEYS.get(table, quote_identifier(column)), [column])
                )
        else:
            values.update(_read_values(db, table, quote_identifier(columns[0]), columns))
    return values


def _read_values(
    db: sqlite3.Connection, table: str, row_key: str, fields: Sequence[str], where: str = "1"
) -> Iterator[UserValue]:
    """Yield the non-NULL values of those of `fields` that the table has."""
    if not (fields := [column for column in list_column_names(db, table) if column in fields]):
        return
    columns = [quote_identifier(field) for field in fields]
    for key, *row in db.execute(
        f"SELECT {row_key}, {', '.join(columns)} FROM {quote_identifier(table)} "
        f"WHERE ({where}) AND ({' OR '.join(f'{column} NOT NULL' for column in columns)})"
    ):
        for field, value in zip(fields, row, strict=True):
            if value is not None:
                yield UserValue(table, key, field, hash(value))


def _read_asset_edits(db: sqlite3.Connection, name: str) -> Iterator[UserValue]:
    """Yield the values that differ from what the engine wrote, and a rejection for each deleted asset."""
    computed = COMPUTED_TABLES[name].name
    shared = set(list_column_names(db, computed)) - {"fid", "asset_id", "origin"}
    if not (fields := [column for column in list_column_names(db, name) if column in shared]):
        return
    computed_columns, asset_columns = (
        ", ".join(f"{table}.{field}" for field in fields) for table in ("machine", "asset")
    )
    for asset_id, edited, *row in db.execute(
        f"SELECT asset_id, edited, {asset_columns}, {computed_columns} FROM {name} AS asset "
        f"LEFT JOIN {computed} AS machine "
        f"USING (asset_id) WHERE edited NOT NULL OR ({asset_columns}) IS NOT ({computed_columns})"
    ):
        edited_fields = str(edited).replace(" ", "").split(",")
        for field, value, computed_value in zip(fields, row, row[len(fields) :], strict=False):
            if value != computed_value or field in edited_fields:
                yield UserValue(name, asset_id, field, hash(value))
    for (asset_id,) in db.execute(f"SELECT asset_id FROM {computed} EXCEPT SELECT asset_id FROM {name}"):
        yield UserValue(name, asset_id, "status", hash("rejected"))
