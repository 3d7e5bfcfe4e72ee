"""Reading a layer's fields and filtered rows for export, in batches."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import shapely
from pyproj import CRS, Transformer

from rail_gis.array_types import Array
from rail_gis.errors import InputError
from rail_gis.exporting.filters import ExportFilter
from rail_gis.exporting.owner_attributes import expand_owner_attributes
from rail_gis.inventory.redaction import PATH_FIELDS, create_path_redactor
from rail_gis.inventory.storage.connection import quote_identifier
from rail_gis.inventory.storage.tables import Tables, decode_geometries
from rail_gis.progress import Progress
from rail_gis.schema.definitions import Field, FieldType, Layer

_BATCH_ROWS = 50_000
_USER_COLUMN_DESCRIPTION = "A column that you added"
_TYPES_BY_DECLARATION: dict[str, FieldType] = {
    "BOOL": "BOOLEAN",
    "INT": "INTEGER",
    "REAL": "REAL",
    "DOUB": "REAL",
    "FLOAT": "REAL",
    "DATETIME": "DATETIME",
    "DATE": "DATE",
    "BLOB": "BLOB",
}
# SQLite lets an editor put any value into any column. Such a column is exported as text.
_TYPE_MISMATCH_SQL = {
    "INTEGER": "typeof({0}) <> 'integer'",
    "REAL": "typeof({0}) NOT IN ('real', 'integer') OR abs({0}) > 1e308",
    "BOOLEAN": "{0} NOT IN (0, 1)",
    "DATE": "date({0}, '+0 days') IS NOT {0}",
    "DATETIME": "datetime({0}) IS NULL OR {0} NOT GLOB '????-??-??*'",
    "BLOB": "typeof({0}) <> 'blob'",
}


@dataclass(frozen=True)
class RowBatch:
    """`columns` holds each field's values as SQLite returns them. `geometries` are in the export's CRS."""

    columns: list[Sequence[Any]]
    geometries: Array


@dataclass(frozen=True)
class LayerReader:
    """The filtered rows of a layer.

    `expressions` has the SQL of each field, and `max_text_lengths` each text column's longest value in bytes.
    """

    tables: Tables
    layer: Layer
    row_filter: ExportFilter
    crs: CRS
    fields: list[Field]
    expressions: dict[str, str]
    row_count: int
    max_text_lengths: dict[str, int]
    progress: Progress

    @classmethod
    def from_filter(
        cls, tables: Tables, layer: Layer, row_filter: ExportFilter, crs: CRS, progress: Progress
    ) -> LayerReader:
        fields, expressions = expand_owner_attributes(tables, layer, _list_fields(tables, layer))
        expressions = {f.name: quote_identifier(f.name) for f in fields} | expressions
        aggregates = ", ".join(_build_aggregate_sql(field, expressions[field.name]) for field in fields)
        query = (
            f"SELECT count(*), {aggregates} FROM {layer.name} WHERE {row_filter.build_where_clause(layer)}"
        )
        row_count, *results = tables.db.execute(query, row_filter.parameters).fetchone()
        max_text_lengths = {
            f.name: result or 0 for f, result in zip(fields, results, strict=True) if f.type == "TEXT"
        }
        fields = [replace(f, type="TEXT") if result else f for f, result in zip(fields, results, strict=True)]
        return cls(tables, layer, row_filter, crs, fields, expressions, row_count, max_text_lengths, progress)

    def add_empty_fields(self, fields: Sequence[Field]) -> LayerReader:
        """Return a reader that also has those of `fields` whose names are free, with NULL values."""
        names = {field.name.casefold() for field in self.fields}
        added = [field for field in fields if field.name not in names]
        expressions = self.expressions | {field.name: "NULL" for field in added}
        return replace(self, fields=[*self.fields, *added], expressions=expressions)

    def iter_batches(self, rows_per_chunk: int) -> Iterator[tuple[int, RowBatch]]:
        """Yield at least one batch, in `fid` order, each with the number of its file or sheet, from 1."""
        columns = [
            f"CAST({self.expressions[f.name]} AS TEXT)" if f.type == "TEXT" else self.expressions[f.name]
            for f in self.fields
        ]
        geometry_column = "geom" if self.layer.geometry else "NULL"
        cursor = self.tables.db.execute(
            f"SELECT {geometry_column}, {', '.join(columns)} FROM {self.layer.name} "
            f"WHERE {self.row_filter.build_where_clause(self.layer)} ORDER BY fid",
            self.row_filter.parameters,
        )
        if not self.row_count:
            yield 1, RowBatch([()] * len(columns), np.empty(0, object))
        done_count = 0
        while rows := cursor.fetchmany(min(_BATCH_ROWS, rows_per_chunk - done_count % rows_per_chunk)):
            blobs, *values = zip(*rows, strict=True)
            for index, field in enumerate(self.fields):
                if (self.layer.name, field.name) in PATH_FIELDS:
                    values[index] = tuple(map(create_path_redactor(self.tables.db), values[index]))
            yield (
                1 + done_count // rows_per_chunk,
                RowBatch([*values], self._transform_geometries(decode_geometries(np.array(blobs, object)))),
            )
            done_count += len(rows)
            self.progress(f"Exporting {self.layer.name}", done_count, self.row_count)

    def _transform_geometries(self, geometries: Array) -> Array:
        if self.crs == self.tables.crs:
            return geometries
        xyz = shapely.get_coordinates(geometries, include_z=True)  # heights keep their survey's datum
        transformer = Transformer.from_crs(self.tables.crs, self.crs, always_xy=True)
        xyz[:, 0], xyz[:, 1] = transformer.transform(xyz[:, 0].tolist(), xyz[:, 1].tolist())
        if not np.isfinite(xyz[:, :2]).all():
            raise InputError(f"{self.crs.name} is not defined at this location. Choose another --crs.")
        return np.asarray(shapely.set_coordinates(geometries, xyz))


def _build_aggregate_sql(field: Field, column: str) -> str:
    """Return SQL for a text column's maximum length in bytes, or for whether another has a type mismatch."""
    if field.type == "TEXT":
        return f"max(length(CAST({column} AS BLOB)))"
    return f"max({_TYPE_MISMATCH_SQL[field.type].format(column)}) FILTER (WHERE {column} IS NOT NULL)"


def _list_fields(tables: Tables, layer: Layer) -> list[Field]:
    """Return the schema's fields, then the user-added columns."""
    schema_names = {name.casefold() for name in ("fid", "geom", *layer.field_names)}
    user_fields = [
        Field(
            name,
            next(
                (
                    field_type
                    for token, field_type in _TYPES_BY_DECLARATION.items()
                    if token in declared.upper()
                ),
                "TEXT",
            ),
            _USER_COLUMN_DESCRIPTION,
        )
        for name, declared in tables.db.execute("SELECT name, type FROM pragma_table_info(?)", [layer.name])
        if name.casefold() not in schema_names
    ]
    return [*layer.fields, *user_fields]
