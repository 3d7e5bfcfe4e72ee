"""Queries that read an inventory as Python values, independently of the project's layers and filters."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from osgeo import gdal  # type: ignore[import-not-found]
from qgis.core import (
    QgsExpression,
    QgsFeature,
    QgsFeatureRequest,
    QgsProviderConnectionException,
    QgsProviderRegistry,
    QgsSqliteUtils,
    QgsVectorLayer,
)
from qgis.PyQt.QtCore import QByteArray, QDate, QDateTime, Qt, QVariant

from .engine_constants import INTERNAL_TABLE_PREFIX

Row = dict[str, Any]

_BUSY_TIMEOUT = ("SQLITE_BUSY_TIMEOUT", "2000")  # in ms; the GUI thread is blocked meanwhile


class DatabaseError(Exception):
    """An SQL statement failed. The message names the file and the cause that SQLite reported."""


def open_table(inventory: Path, table: str) -> QgsVectorLayer:
    """Open `table` as an unstyled, unfiltered layer outside the project."""
    layer_options = QgsVectorLayer.LayerOptions(loadDefaultStyle=False)
    layer_options.skipCrsValidation = True
    return QgsVectorLayer(f"{inventory}|layername={table}", table, "ogr", layer_options)


def require_table(inventory: Path, table: str) -> QgsVectorLayer:
    """Open `table` like `open_table`, but raise `DatabaseError` instead of returning an invalid layer."""
    layer = open_table(inventory, table)
    if not layer.isValid():
        # An invalid layer does not give the cause, but the same failure in SQL does.
        execute_sql(inventory, f"SELECT 1 FROM {QgsSqliteUtils.quotedIdentifier(table)} LIMIT 1")  # nosec B608
        raise DatabaseError(f"{inventory.name}: QGIS cannot open the table {table}.")
    return layer


def read_rows(inventory: Path, table: str, expression: str = "TRUE", limit: int = -1) -> list[Row]:
    """Return up to `limit` rows of `table` (-1: all) that match the QGIS `expression`."""
    return read_layer_rows(open_table(inventory, table), expression, limit)


def read_layer_rows(layer: QgsVectorLayer, expression: str, limit: int = -1) -> list[Row]:
    request = QgsFeatureRequest().setFlags(QgsFeatureRequest.Flag.NoGeometry).setLimit(limit)
    return [
        convert_feature_to_row(feature)
        for feature in layer.getFeatures(request.setFilterExpression(expression))
    ]


def read_internal_rows(inventory: Path, table: str, field: str, value: str) -> list[Row]:
    """Return the rows of the internal table with the suffix `table` whose `field` equals `value`.

    These tables are not layers, and are created on demand: a missing one has no rows.

    Raises:
        DatabaseError: The inventory cannot be read.
    """
    # `table` and `field` are the plugin's own constants, and `value` is quoted.
    name, literal = INTERNAL_TABLE_PREFIX + table, QgsSqliteUtils.quotedString(value)
    if not execute_sql(inventory, f"SELECT name FROM sqlite_master WHERE name = '{name}'"):  # nosec B608
        return []
    return execute_sql(inventory, f"SELECT * FROM {name} WHERE {field} = {literal}")  # nosec B608


def execute_sql(inventory: Path, sql: str) -> list[Row]:
    """Execute one statement through GDAL, and return its rows.

    Python's sqlite3 is not used, because closing its file handle would release the POSIX locks of QGIS.

    Raises:
        DatabaseError: The file cannot be opened, or the statement fails.
    """
    provider = QgsProviderRegistry.instance().providerMetadata("ogr")
    gdal.SetThreadLocalConfigOption(*_BUSY_TIMEOUT)
    gdal.ErrorReset()
    try:
        result = provider.createConnection(str(inventory), {}).execSql(sql)
    except QgsProviderConnectionException as error:
        # QGIS omits the cause if opening fails. Both messages quote the statement before the cause.
        message = gdal.GetLastErrorMsg() or str(error)
        cause = message.rpartition(sql)[2].lstrip("): \n")
        raise DatabaseError(f"{inventory.name}: {cause}") from error
    finally:
        gdal.SetThreadLocalConfigOption(_BUSY_TIMEOUT[0], None)
    return [dict(zip(result.columns(), map(convert_to_python, row))) for row in result.rows()]


def build_equality_filter(**values: Any) -> str:
    """Return a QGIS expression that matches the given field values. None matches NULL."""
    return " AND ".join(f'"{name}" IS {QgsExpression.quotedValue(value)}' for name, value in values.items())


def build_in_filter(field: str, values: Iterable[Any]) -> str:
    return f'"{field}" IN ({", ".join(map(QgsExpression.quotedValue, values)) or "NULL"})'


def read_distinct_values(layer: QgsVectorLayer, field: str) -> list[Any]:
    values = (convert_to_python(value) for value in layer.uniqueValues(layer.fields().indexOf(field)))
    return sorted(value for value in values if value is not None)


def convert_feature_to_row(feature: QgsFeature) -> Row:
    return {name: convert_to_python(value) for name, value in feature.attributeMap().items()}


def convert_to_python(value: Any) -> Any:
    if isinstance(value, QVariant):  # NULL in Qt 5
        return None
    if isinstance(value, QDateTime):
        return value.toUTC().toString(Qt.DateFormat.ISODateWithMs) or None
    if isinstance(value, QDate):
        return value.toString(Qt.DateFormat.ISODate) or None
    return bytes(value) if isinstance(value, QByteArray) else value


def format_value(value: Any) -> str:
    """Format a field value for display."""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:.3f}".rstrip("0").rstrip(".")
    return "unknown" if value is None else str(value)
