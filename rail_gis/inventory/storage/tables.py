"""Reading and writing an inventory's tables in place."""

import json
import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from struct import pack
from typing import Any

import numpy as np
import pandas as pd
import shapely

from rail_gis.array_types import Array
from rail_gis.inventory.storage import rtree
from rail_gis.inventory.storage.connection import list_column_names, quote_identifier, read_crs
from rail_gis.schema.layers import Layer

BATCH_ROW_COUNT = 50_000  # rows that are held as Python objects at once
_ENVELOPE_BYTES = (0, 32, 48, 48, 64)
_POINT_WKB = b"\1\1\0\0\0"


def build_in_clause(column: str, values: Iterable[Any]) -> tuple[str, list[Any]]:
    """Return an SQL condition that `column` is one of any number of `values`, and its parameters."""
    return f"{column} IN (SELECT value FROM json_each(?))", [json.dumps(list(values))]


class Tables:
    """An open inventory. Its rows are data frames indexed by `fid`, with shapely objects in `geom`."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self.db = db
        srs_id, self.crs = read_crs(db)
        self._header = pack("<2sBBi", b"GP", 0, 1, srs_id)
        self.snapshot: Path | None = None  # of the state before this transaction
        self._changed: dict[str, bool] = {}  # table -> whether it has a spatial index
        self._boxes: dict[str, list[tuple[Array, Array]]] = defaultdict(list)

    def read_rows(self, layer: Layer, where: str = "1", parameters: Sequence[Any] = ()) -> pd.DataFrame:
        """Read the rows that `where` selects, typed by `coerce_column_types`, including user columns."""
        cursor = self.db.execute(f"SELECT * FROM {layer.name} WHERE {where} ORDER BY fid", parameters)
        return _fetch_rows(layer, cursor)

    def scan_rows(self, layer: Layer, where: str = "1", parameters: Sequence[Any] = ()) -> pd.DataFrame:
        """Read only the fields that `layer` declares, in batches and with interned text to save memory."""
        names = ", ".join(["fid", *["geom"] * bool(layer.geometry), *layer.field_names])
        cursor = self.db.execute(f"SELECT {names} FROM {layer.name} WHERE {where}", parameters)
        batches: list[pd.DataFrame] = []
        while not batches or len(batches[-1]) == BATCH_ROW_COUNT:
            batches.append(intern_text_columns(_fetch_rows(layer, cursor, BATCH_ROW_COUNT)))
        rows = pd.concat(batches)
        batches.clear()
        return rows.sort_index()

    def query_column(self, sql: str, parameters: Sequence[Any] = ()) -> list[Any]:
        """Run a query for one column, and return its values."""
        return [value for (value,) in self.db.execute(sql, parameters)]

    def list_user_columns(self, layer: Layer) -> list[str]:
        """List the columns that users added to `layer`."""
        schema_columns = {"fid", "geom", *layer.field_names}
        return [name for name in list_column_names(self.db, layer.name) if name not in schema_columns]

    def insert_rows(self, layer: Layer, rows: pd.DataFrame, user_columns: Sequence[str] = ()) -> Array:
        """Append the schema columns and `user_columns` of `rows`. Return the new `fid`s."""
        if rows.empty:
            return np.zeros(0, int)
        rows = rows.loc[:, rows.notna().any() | (rows.columns == "geom")]
        with self._suspend_triggers(layer):
            for start in range(0, len(rows), BATCH_ROW_COUNT):
                values = self._encode_columns(layer, rows.iloc[start : start + BATCH_ROW_COUNT], user_columns)
                self.db.executemany(
                    f"INSERT INTO {layer.name} ({', '.join(map(quote_identifier, values))}) "
                    f"VALUES ({', '.join('?' * len(values))})",
                    zip(*values.values(), strict=True),
                )
        fids = self._get_last_fids(len(rows))
        if "geom" in rows:
            self._queue_index_update(layer, fids, rows["geom"].to_numpy())
        return fids

    def copy_rows(
        self, layer: Layer, source: Layer, fids: Array, geometries: Array, constants: Mapping[str, Any]
    ) -> None:
        """Append the rows `fids` (ascending) of `source`, given their `geometries`, with `constants`."""
        names = ["geom", *(name for name in layer.field_names if name in source.field_names)]
        where, parameters = build_in_clause("fid", fids.tolist())
        targets, sources = ", ".join([*names, *constants]), ", ".join(names + ["?"] * len(constants))
        with self._suspend_triggers(layer):
            self.db.execute(
                f"INSERT INTO {layer.name} ({targets}) "
                f"SELECT {sources} FROM {source.name} WHERE {where} ORDER BY fid",
                [*constants.values(), *parameters],
            )
        self._queue_index_update(layer, self._get_last_fids(len(fids)), geometries)

    def update_rows(self, layer: Layer, rows: pd.DataFrame, user_columns: Sequence[str] = ()) -> None:
        """Overwrite the schema columns and `user_columns` that `rows` has. `rows` is indexed by `fid`."""
        if rows.empty:
            return
        values = self._encode_columns(layer, rows, user_columns)
        sql = (
            f"UPDATE {layer.name} SET "
            f"{', '.join(f'{quote_identifier(name)} = ?' for name in values)} WHERE fid = ?"
        )
        with self._suspend_triggers(layer):
            self.db.executemany(sql, zip(*values.values(), rows.index.tolist(), strict=True))
        if "geom" in rows:
            self._queue_index_update(layer, rows.index.to_numpy(), rows["geom"].to_numpy())

    def update_rows_from(
        self, layer: Layer, source: Layer, fids: Array, rows: pd.DataFrame, constants: Mapping[str, Any]
    ) -> None:
        """Like `update_rows`, with `constants`, and all other fields from the rows `fids` of `source`."""
        values = self._encode_columns(layer, rows) | {
            name: [value] * len(rows) for name, value in constants.items()
        }
        copied_columns = ", ".join(
            sorted({*layer.field_names} & {*source.field_names} - {"asset_id", *values})
        )
        sql = (
            f"UPDATE {layer.name} SET {', '.join(f'{name} = ?' for name in values)}, "
            f"({copied_columns}) = (SELECT {copied_columns} FROM {source.name} WHERE fid = ?) WHERE fid = ?"
        )
        with self._suspend_triggers(layer):
            self.db.executemany(sql, zip(*values.values(), fids.tolist(), rows.index.tolist(), strict=True))
        self._queue_index_update(layer, rows.index.to_numpy(), rows["geom"].to_numpy())

    def delete_where(self, layer: Layer, where: str, parameters: Sequence[Any] = ()) -> None:
        self.delete_rows(layer, self.query_column(f"SELECT fid FROM {layer.name} WHERE {where}", parameters))

    def delete_rows(self, layer: Layer, fids: Sequence[int]) -> None:
        if not fids:
            return
        with self._suspend_triggers(layer):
            self.db.executemany(f"DELETE FROM {layer.name} WHERE fid = ?", zip(fids))
        self._queue_index_update(layer, np.array(fids, int), np.full(len(fids), None))

    def retire_rows(self, layer: Layer, rows: pd.DataFrame, cleared_fields: Sequence[str]) -> None:
        """Delete `rows`. One with a value in a user column stays, with NULL in `cleared_fields`."""
        user_values = rows[self.list_user_columns(layer)]
        has_note = (user_values.notna() & user_values.ne("")).any(axis=1)
        self.delete_rows(layer, rows.index[~has_note].tolist())
        self.update_rows(layer, pd.DataFrame(dict.fromkeys(cleared_fields), rows.index[has_note]))

    def flush_indexes(self) -> None:
        """Bring the changed tables' spatial indexes, extents and counts up to date."""
        for table, indexed in self._changed.items():
            if self._boxes[table]:
                fids, boxes = map(np.concatenate, zip(*self._boxes.pop(table), strict=True))
                rtree.update_rtree(self.db, table, fids, boxes)
            if indexed:
                self.db.execute(
                    "UPDATE gpkg_contents SET (min_x, max_x, min_y, max_y) = (?,?,?,?) WHERE table_name = ?",
                    [*rtree.read_extent(self.db, table), table],
                )
            now, count = "strftime('%Y-%m-%dT%H:%M:%fZ', 'now')", f"(SELECT count(*) FROM {table})"
            self.db.execute(f"UPDATE gpkg_contents SET last_change = {now} WHERE table_name = ?", [table])
            self.db.execute(
                f"UPDATE gpkg_ogr_contents SET feature_count = {count} WHERE table_name = ?", [table]
            )
        self._changed.clear()

    def _get_last_fids(self, count: int) -> Array:
        (last,) = self.query_column("SELECT last_insert_rowid()")
        return np.arange(last - count, last) + 1

    def _encode_columns(
        self, layer: Layer, rows: pd.DataFrame, user_columns: Sequence[str] = ()
    ) -> dict[str, list[Any]]:
        # SQLite stores NaN as NULL, and a whole float in an INTEGER column as an integer.
        values = {name: rows[name].tolist() for name in (*layer.field_names, *user_columns) if name in rows}
        if "geom" in rows:
            values["geom"] = self._encode_geometries(rows["geom"].to_numpy())
        return values

    def _encode_geometries(self, geometries: Array) -> list[bytes | None]:
        xy = extract_point_coordinates(geometries)
        if xy is None:
            return [
                wkb and self._header + wkb for wkb in shapely.to_wkb(geometries, flavor="iso", byte_order=1)
            ]
        blobs = np.empty(len(xy), [("head", "V13"), ("xy", "<f8", 2)])
        blobs["head"], blobs["xy"] = self._header + _POINT_WKB, xy
        return list(blobs.view("V29").tolist())

    def _queue_index_update(self, layer: Layer, fids: Array, geometries: Array) -> None:
        if self._changed[layer.name]:
            self._boxes[layer.name].append((fids, shapely.bounds(geometries)[:, [0, 2, 1, 3]]))

    @contextmanager
    def _suspend_triggers(self, layer: Layer) -> Iterator[None]:
        """Drop the table's triggers temporarily; `flush_indexes` does their work in bulk.

        They would call back into Python five times per row. Other connections never see them missing.
        """
        triggers = self.db.execute(
            "SELECT name, sql FROM sqlite_master WHERE type = 'trigger' AND tbl_name = ? "
            "AND (name GLOB 'rtree_*' OR name GLOB 'trigger_*_feature_count_*' OR name GLOB 'rail_gis_*')",
            [layer.name],
        ).fetchall()
        for name, _ in triggers:
            self.db.execute(f"DROP TRIGGER {quote_identifier(name)}")
        self._changed[layer.name] = any(name.startswith("rtree_") for name, _ in triggers)
        yield
        for _, sql in triggers:
            self.db.execute(sql)


def coerce_column_types(layer: Layer, rows: pd.DataFrame) -> pd.DataFrame:
    """Give `rows` all of the layer's fields: numbers as floats with NaN, the others as objects with None."""
    fields = [field for field in layer.fields if field.name != rows.index.name]
    numbers = [field.name for field in fields if field.type in ("REAL", "INTEGER", "BOOLEAN")]
    others = [field.name for field in fields if field.name not in numbers] + ["geom"] * ("geom" in rows)
    objects = rows.reindex(columns=others).to_numpy(object, copy=True)
    objects[pd.isna(objects)] = None
    parts = [
        rows.drop(columns=[*numbers, *others], errors="ignore"),
        pd.DataFrame(_to_float_array(rows.reindex(columns=numbers)), rows.index, numbers),
        pd.DataFrame(objects, rows.index, others, object, copy=False),
    ]
    return pd.concat(parts, axis=1)[list(dict.fromkeys([*rows, *(field.name for field in fields)]))]


def intern_text_columns(rows: pd.DataFrame) -> pd.DataFrame:
    """Make equal strings in `rows` share one object, in place."""
    for name in rows.columns[rows.dtypes == np.dtype(object)].difference(["geom", "asset_id"]):
        codes, distinct = pd.factorize(rows[name].to_numpy())
        rows[name] = pd.Series(np.append(distinct, [None])[codes], rows.index, object)
    return rows


def extract_point_coordinates(geometries: Array) -> Array | None:
    """Return the (N, 2) coordinates if all `geometries` are 2D points, else None."""
    if (shapely.get_type_id(geometries) != 0).any() or shapely.has_z(geometries).any():
        return None
    xy: Array = shapely.get_coordinates(geometries)
    return xy if len(xy) == len(geometries) else None


def decode_geometries(blobs: Array) -> Array:
    wkb = np.empty(len(blobs), object)
    wkb[:] = [blob and blob[8 + _ENVELOPE_BYTES[blob[3] >> 1 & 7] :] for blob in blobs]
    geometries: Array = shapely.from_wkb(wkb)
    geometries[shapely.is_empty(geometries)] = None
    return geometries


def _to_float_array(columns: pd.DataFrame) -> Array:
    try:
        return np.asarray(columns.to_numpy(float))
    except TypeError, ValueError:  # SQLite lets an editor put text into any column
        return np.asarray(columns.apply(pd.to_numeric, errors="coerce").to_numpy(float, na_value=np.nan))


def _fetch_rows(layer: Layer, cursor: sqlite3.Cursor, max_row_count: int | None = None) -> pd.DataFrame:
    rows = pd.DataFrame(
        cursor.fetchmany(max_row_count) if max_row_count else cursor.fetchall(),
        columns=[column[0] for column in cursor.description],
        dtype=object,
    )
    if "geom" in rows:
        rows["geom"] = decode_geometries(rows["geom"].to_numpy())
    return coerce_column_types(layer, rows.set_index(rows.pop("fid").astype(int)))
