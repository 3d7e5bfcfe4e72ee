"""Immediate writes to an inventory, each as one atomic SQL statement.

A layer's data provider is not used, because it switches the journal mode to WAL and back, which invalidates
the layers that are reading the file. Every function raises `DatabaseError` if its statement fails. Call
`checkpoint_wal` after the last write.
"""

from __future__ import annotations

import time
from collections.abc import Mapping
from pathlib import Path
from struct import pack
from typing import Any

from qgis.core import QgsPoint, QgsSqliteUtils

from .queries import DatabaseError, Row, execute_sql

_CHECKPOINT_TIMEOUT_S = 2.0  # the GUI thread is blocked meanwhile
_CHECKPOINT_RETRY_INTERVAL_S = 0.05


def update_rows(inventory: Path, table: str, values_by_fid: Mapping[int, Row]) -> None:
    """Assign the given field values to each row of `table`."""
    assignments = []
    for name in {name for values in values_by_fid.values() for name in values}:
        column = _quote_identifier(name)
        cases = " ".join(
            f"WHEN {fid:d} THEN {_quote_literal(values[name])}"
            for fid, values in values_by_fid.items()
            if name in values
        )
        assignments.append(f"{column} = CASE fid {cases} ELSE {column} END")
    fids = ", ".join(map(_quote_literal, values_by_fid))
    sql = f"UPDATE {_quote_identifier(table)} SET {', '.join(assignments)} WHERE fid IN ({fids})"  # nosec B608
    execute_sql(inventory, sql)


def insert_point(inventory: Path, table: str, point: QgsPoint, values: Row) -> None:
    """Insert a row with the field `values` and the geometry `point`, which is in the inventory's CRS."""
    (crs_row,) = execute_sql(
        inventory, "SELECT srs_id FROM gpkg_geometry_columns WHERE table_name = 'routes'"
    )
    header = pack("<2sBBi", b"GP", 0, 1, crs_row["srs_id"])  # version 1, little-endian, no envelope
    row = values | {"geom": header + bytes(point.asWkb())}
    columns, literals = ", ".join(map(_quote_identifier, row)), ", ".join(map(_quote_literal, row.values()))
    sql = f"INSERT INTO {_quote_identifier(table)} ({columns}) VALUES ({literals})"  # nosec B608
    execute_sql(inventory, sql)


def delete_row(inventory: Path, table: str, fid: int) -> None:
    execute_sql(inventory, f"DELETE FROM {_quote_identifier(table)} WHERE fid = {fid:d}")  # nosec B608


def checkpoint_wal(inventory: Path) -> list[str]:
    """Move committed changes from the write-ahead log into the GeoPackage, so that a copy contains them.

    Returns:
        A warning for the user if the checkpoint is incomplete after retries; otherwise an empty list.
    """
    deadline = time.monotonic() + _CHECKPOINT_TIMEOUT_S
    while True:
        try:
            # A FULL checkpoint would block for GDAL's much longer busy timeout.
            (status,) = execute_sql(inventory, "PRAGMA wal_checkpoint(PASSIVE)")
            if not status["busy"] and status["checkpointed"] == status["log"]:  # both are -1 without WAL
                return []
            cause = "another connection is reading the inventory"
        except DatabaseError as error:
            cause = str(error)
        if time.monotonic() >= deadline:
            return [
                f"The change is saved, but only in {inventory.name}-wal ({cause}). "
                f"Close the inventory in all programs before copying {inventory.name}."
            ]
        time.sleep(_CHECKPOINT_RETRY_INTERVAL_S)


def _quote_identifier(name: str) -> str:
    return str(QgsSqliteUtils.quotedIdentifier(name))


def _quote_literal(value: Any) -> str:
    if isinstance(value, str):
        return str(QgsSqliteUtils.quotedString(value))
    if isinstance(value, bytes):
        return f"X'{value.hex()}'"
    return "NULL" if value is None else repr(value + 0)  # the addition converts a bool to an int
