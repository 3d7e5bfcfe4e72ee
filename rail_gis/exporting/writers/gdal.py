"""Writing GeoPackage and Shapefile, through GDAL. These are always new files, never an inventory."""

import errno
import re
import shutil
import sys
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any
from zipfile import ZIP_DEFLATED, ZipFile

import nanoarrow as na  # type: ignore[import-untyped, unused-ignore]
import numpy as np
import pandas as pd
import pyogrio
import shapely
from pyogrio.errors import DataLayerError, DataSourceError

from rail_gis.errors import RailGisError
from rail_gis.exporting.checksums import SIGNATURE_PLACEHOLDER, sign_archive, sign_file
from rail_gis.exporting.context import DICTIONARY_FIELDS, ExportContext
from rail_gis.exporting.layer_reader import LayerReader, RowBatch
from rail_gis.io.tables import DATA_DICTIONARY_TABLE
from rail_gis.schema.definitions import Field

SHAPEFILE_BYTES = 2 * 10**9
_NAME_BYTES, _TEXT_BYTES, _NUMBER_BYTES = 10, 254, 24
_GEOPACKAGE_OPTIONS = {"driver": "GPKG", "dataset_options": {"VERSION": "1.3"}}
_SHAPEFILE_OPTIONS = {"driver": "ESRI Shapefile", "encoding": "UTF-8"}
_ARROW_TYPES = {
    "TEXT": na.string(),
    "INTEGER": na.int64(),
    "REAL": na.float64(),
    "BOOLEAN": na.bool_(),
    "BLOB": na.binary(),
    "DATE": na.date32(),
    "DATETIME": na.timestamp("ms", "UTC"),
}


def write_geopackage(readers: Sequence[LayerReader], context: ExportContext) -> None:
    path = context.staging_directory / context.output.name
    for reader in readers:
        context.describe_layer(reader, reader.fields)
        layer_options = {"DESCRIPTION": reader.layer.description}
        for batch_index, (_, batch) in enumerate(reader.iter_batches(sys.maxsize)):
            arrays = {
                f.name: _build_arrow_array(f, values)
                for f, values in zip(reader.fields, batch.columns, strict=True)
            }
            _write_layer(
                path,
                reader,
                arrays,
                batch,
                append=batch_index > 0,
                layer_options=layer_options,
                **_GEOPACKAGE_OPTIONS,
            )
    columns = zip(DICTIONARY_FIELDS, zip(*context.dictionary, strict=True), strict=True)
    _write_arrays(
        path,
        {name: na.c_array(values, na.string()) for name, values in columns},
        layer=DATA_DICTIONARY_TABLE,
        layer_options={"DESCRIPTION": SIGNATURE_PLACEHOLDER},
        **_GEOPACKAGE_OPTIONS,
    )
    sign_file(path)


def write_shapefiles(readers: Sequence[LayerReader], context: ExportContext) -> None:
    for reader in readers:
        _write_shapefile(context.drop_binary_fields(reader), context)
    context.write_side_tables()


def write_zipped_shapefiles(readers: Sequence[LayerReader], context: ExportContext) -> None:
    shapefile = context.output.with_name(f"{context.output.stem.removesuffix('.shp')}.shp")
    write_shapefiles(readers, replace(context, output=shapefile))
    files = sorted(context.staging_directory.iterdir())
    with ZipFile(
        context.staging_directory / context.output.name, "w", ZIP_DEFLATED, compresslevel=1
    ) as archive:
        for path in files:
            archive.write(path, path.name)
            path.unlink()
    sign_archive(context.staging_directory / context.output.name)


def shorten_field_names(names: Sequence[str]) -> list[str]:
    """Return distinct ASCII names of at most 10 characters. A name that already fits is kept."""
    short_names: dict[str, str] = {}
    for name in sorted(names, key=lambda name: len(name) > _NAME_BYTES or not name.isascii()):
        ascii_name = unicodedata.normalize("NFKD", name.replace("ß", "ss")).encode("ascii", "ignore").decode()
        ascii_name = re.sub(r"\W+", "_", ascii_name).strip("_") or "field"
        suffixes = (f"_{n}" if n > 1 else "" for n in count(1))
        candidates = (ascii_name[: _NAME_BYTES - len(suffix)] + suffix for suffix in suffixes)
        used = {short.casefold() for short in short_names.values()}
        short_names[name] = next(short for short in candidates if short.casefold() not in used)
    return [short_names[name] for name in names]


def _write_shapefile(reader: LayerReader, context: ExportContext) -> None:
    # dBase has no type for a time of day.
    fields = [replace(f, type="TEXT") if f.type == "DATETIME" else f for f in reader.fields]
    names = shorten_field_names([f.name for f in fields])
    context.describe_layer(reader, fields, names)
    widths = [min(reader.max_text_lengths.get(f.name, _NUMBER_BYTES), _TEXT_BYTES) or 1 for f in fields]
    row_counts: dict[Path, int] = {}
    for chunk_number, batch in reader.iter_batches(SHAPEFILE_BYTES // (1 + sum(widths))):
        path = context.get_layer_path(reader.layer.name, chunk_number).with_suffix(".shp")
        arrays = {}
        for field, name, width, values in zip(fields, names, widths, batch.columns, strict=True):
            if field.type == "TEXT" and reader.max_text_lengths.get(field.name, sys.maxsize) > _TEXT_BYTES:
                values = _truncate_texts(values, path.stem, field.name, row_counts.get(path, 0), context)
            arrays[name] = _build_arrow_array(field, values, width if field.type == "TEXT" else None)
        _write_layer(
            path, reader, arrays, batch, append=path in row_counts, layer=path.stem, **_SHAPEFILE_OPTIONS
        )
        row_counts[path] = row_counts.get(path, 0) + len(batch.geometries)
    if len(row_counts) > 1:
        context.warnings.append(
            f"{reader.layer.name} is too large for a Shapefile, and is split into {len(row_counts)} files."
        )


def _truncate_texts(
    values: Sequence[Any], table: str, name: str, rows_before: int, context: ExportContext
) -> list[Any]:
    """Truncate texts to the Shapefile limit, and add the full ones to `context.long_texts`."""
    texts = list(values)
    for index, text in enumerate(texts):
        if text and len(text.encode()) > _TEXT_BYTES:
            context.long_texts.append((table, rows_before + index + 1, name, text))
            texts[index] = text.encode()[: _TEXT_BYTES - 3].decode(errors="ignore") + "..."
    return texts


def _build_arrow_array(field: Field, values: Sequence[Any], width: int | None = None) -> Any:
    if field.type in ("DATE", "DATETIME"):
        codes, texts = pd.factorize(np.array(values, object))
        timestamps = pd.to_datetime(texts, format="ISO8601", utc=True).tz_localize(None).to_numpy()
        ticks = timestamps.astype("datetime64[D]" if field.type == "DATE" else "datetime64[ms]").astype(
            np.int64
        )
        values = np.array([*ticks.tolist(), None], object)[codes].tolist()
    metadata = {"GDAL:OGR:comment": field.description} | ({"GDAL:OGR:width": str(width)} if width else {})
    return na.c_array(values, na.Schema(_ARROW_TYPES[field.type], metadata=metadata))


def _write_layer(
    path: Path, reader: LayerReader, arrays: dict[str, Any], batch: RowBatch, **options: Any
) -> None:
    if reader.layer.geometry:
        arrays["geom"] = na.c_array(shapely.to_wkb(batch.geometries, flavor="iso").tolist(), na.binary())
        options |= {
            "geometry_name": "geom",
            "geometry_type": reader.layer.geometry,
            "crs": reader.crs.to_wkt(),
        }
    _write_arrays(path, arrays, **{"layer": reader.layer.name, **options})


def _write_arrays(path: Path, arrays: Mapping[str, Any], **options: Any) -> None:
    schema = na.struct({name: array.schema for name, array in arrays.items()})
    row_count = len(next(iter(arrays.values())))
    table = na.c_array_from_buffers(schema, row_count, [None], children=list(arrays.values()))
    try:
        pyogrio.write_arrow(na.ArrayStream(table), path, **options)
    except (DataLayerError, DataSourceError) as error:
        # GDAL passes on no error number. SQLite says why it failed, and has freed its journal by now.
        if "disk is full" in str(error) or not shutil.disk_usage(path.parent).free:
            raise OSError(errno.ENOSPC, str(error)) from error
        raise RailGisError(f"{path.name} cannot be written. Check its disk. GDAL reports: {error}") from error
