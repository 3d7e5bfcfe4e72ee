"""Writing CSV and GeoJSON."""

import csv
import json
import sys
from collections.abc import Sequence

import shapely

from rail_gis.errors import InputError
from rail_gis.exporting.context import (
    ExportContext,
    build_coordinate_columns,
    build_coordinate_fields,
    escape_formulas,
)
from rail_gis.exporting.layer_reader import LayerReader
from rail_gis.geo.crs import WGS84

_CSVT_TYPES = {"REAL": "Real", "INTEGER": "Integer64", "BOOLEAN": "Integer(Boolean)", "DATE": "Date"}


def write_csv_files(readers: Sequence[LayerReader], context: ExportContext) -> None:
    """Write UTF-8 with a byte order mark, for Excel, and a .csvt file with the column types, for QGIS."""
    for reader in map(context.drop_binary_fields, readers):
        fields = [*reader.fields, *build_coordinate_fields(reader)]
        context.describe_layer(reader, fields)
        path = context.get_layer_path(reader.layer.name)
        path.with_suffix(".csvt").write_text(
            ",".join(_CSVT_TYPES.get(f.type, "String") for f in fields) + "\n"
        )
        with path.open("w", encoding="utf-8-sig", newline="") as file:
            writer = csv.writer(file)
            writer.writerow(escape_formulas([f.name for f in fields]))
            for _, batch in reader.iter_batches(sys.maxsize):
                columns = [*batch.columns, *build_coordinate_columns(reader, batch)]
                columns = [
                    escape_formulas(c) if f.type == "TEXT" else c
                    for f, c in zip(fields, columns, strict=True)
                ]
                writer.writerows(zip(*columns, strict=True))
    context.write_side_tables()


def write_geojson_files(readers: Sequence[LayerReader], context: ExportContext) -> None:
    encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), check_circular=False).encode
    for reader in map(context.drop_binary_fields, readers):
        context.describe_layer(reader, reader.fields)
        names = [f.name for f in reader.fields]
        with context.get_layer_path(reader.layer.name).open("w", encoding="utf-8") as file:
            header = {"type": "FeatureCollection", "name": reader.layer.name, **_build_crs_member(reader)}
            file.write(f'{encode(header)[:-1]},"features":[')
            for batch_index, (_, batch) in enumerate(reader.iter_batches(sys.maxsize)):
                columns = [
                    [v if v is None else bool(v) for v in values] if f.type == "BOOLEAN" else values
                    for f, values in zip(reader.fields, batch.columns, strict=True)
                ]
                geometries = shapely.to_geojson(shapely.orient_polygons(batch.geometries))
                features = (
                    f'\n{{"type":"Feature","geometry":{geometry or "null"},'
                    f'"properties":{encode(dict(zip(names, row, strict=True)))}}}'
                    for geometry, row in zip(geometries, zip(*columns, strict=True), strict=True)
                )
                file.write("," * bool(batch_index) + ",".join(features))
            file.write("\n]}\n")
    context.write_side_tables()


def _build_crs_member(reader: LayerReader) -> dict[str, object]:
    """Return the GeoJSON member `crs`; nothing for WGS 84, which is the default."""
    if reader.crs.equals(WGS84, ignore_axis_order=True):
        return {}
    if not (authority := reader.crs.to_authority()):
        raise InputError("GeoJSON can name only a CRS with a code. Give one like EPSG:25832, or no --crs.")
    return {"crs": {"type": "name", "properties": {"name": "urn:ogc:def:crs:{}::{}".format(*authority)}}}
