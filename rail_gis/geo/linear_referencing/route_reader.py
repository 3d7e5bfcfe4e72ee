"""Reading of centrelines and km posts from users' files, with detection of their fields."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import pyogrio
import shapely

from rail_gis.errors import InputError
from rail_gis.geo.crs import WGS84, explain_crs_mismatch, parse_crs
from rail_gis.geo.linear_referencing.curves import linearize_collections
from rail_gis.geo.linear_referencing.landxml import is_landxml, read_alignments
from rail_gis.geo.linear_referencing.m_values import restore_m_values
from rail_gis.geo.linear_referencing.osm import OSM_SUFFIXES, read_osm_posts, read_osm_tracks
from rail_gis.io.tables import read_table
from rail_gis.io.vector import VectorFile, open_vector_file

# Field names that need no option, best first: ours, Deutsche Bahn's, OpenStreetMap's, Network Rail's, SNCF's.
ID_FIELDS = ("route", "route_id", "strecke_nr", "ref", "elr", "code_ligne", "line", "line_id", "name")
FROM_FIELDS = (
    "km_from",
    "von_km_i",
    "von_km_l",
    "from_km",
    "km_start",
    "start_km",
    "von_km",
    "pkd",
    "pk_debut_r",
    "pk_debut",
)
TO_FIELDS = (
    "km_to",
    "bis_km_i",
    "bis_km_l",
    "to_km",
    "km_end",
    "end_km",
    "bis_km",
    "pkf",
    "pk_fin_r",
    "pk_fin",
)
TRACK_FIELDS = ("track", "richtung")
KM_FIELDS = ("km", "km_i", "km_l", "railway:position", "waymark_va", "pk", "chainage")

_LINES, _POINTS = 1, 0  # dimensions
_FORMATS_WITHOUT_M = (".geojson", ".json", ".kml", ".gpx")
TABLE_SUFFIXES = (".csv", ".tsv", ".txt")
_ARC_STEP_DEG = 0.2  # GDAL's default of 4 degrees cuts 0.6 m inside a curve of radius 1000 m


class NoGeometryError(InputError):
    """The file has no geometry of the requested dimension."""


def read_lines(path: Path, layer: str | None = None, crs: str | None = None) -> gpd.GeoDataFrame:
    """Return the file's rows, one geometry part to a row, with their M values.

    Args:
        path: A vector, OpenStreetMap or LandXML file.
        layer: The layer to read, or a DXF file's CAD layer. None selects the only one with lines.
        crs: The CRS of a file that states none. If it is used, the frame's `attrs["crs_assigned"]` is true.

    Raises:
        NoGeometryError: If no row is a line.
    """
    return _read_geometries(path, _LINES, layer, crs)


def read_posts(
    path: Path, km_field: str | None, id_field: str | None, crs: str | None = None
) -> gpd.GeoDataFrame:
    """Return the points of a vector file, or of a table with lon and lat. `crs` is as in `read_lines`."""
    if path.suffix.lower() not in TABLE_SUFFIXES:
        return select_geometries(_read_geometries(path, _POINTS, None, crs), _POINTS)
    km, route = km_field or "km", id_field or "route"
    columns = {
        "lon": ("longitude", "long", "lng"),
        "lat": ("latitude",),
        km: () if km_field else KM_FIELDS,
        route: ID_FIELDS,
    }
    table = read_table(path, columns, required=("lon", "lat", km), text=(km, route))
    lon, lat = table.read_numbers("lon"), table.read_numbers("lat")
    table.raise_for_invalid_rows("lon", np.abs(lon) > 360, "is no longitude in degrees")
    table.raise_for_invalid_rows(
        "lat", np.abs(lat) > 90, "is no latitude in degrees; perhaps it is swapped with lon"
    )
    if not np.isfinite(lon + lat).any():
        raise InputError(f"{path} has no row with both lon and lat. Give the filled table.")
    posts = gpd.GeoDataFrame(table.cells, geometry=gpd.points_from_xy(lon, lat), crs=WGS84)
    return _validate_crs(path, posts[np.isfinite(lon + lat)])


def select_geometries(frame: gpd.GeoDataFrame, dimension: int) -> gpd.GeoDataFrame:
    """Return the rows with a finite, non-empty geometry of `dimension`: 0 for points, 1 for lines."""
    geometries = frame.geometry.to_numpy()
    is_finite = np.isfinite(shapely.bounds(geometries)).all(axis=1) & np.isfinite(shapely.length(geometries))
    return frame[(shapely.get_dimensions(geometries) == dimension) & is_finite]


def find_field(
    path: Path, frame: gpd.GeoDataFrame, requested: str | None, default_names: Sequence[str]
) -> str | None:
    """Return the field `requested` or, if that is None, the first of `default_names` that has values."""
    fields = {str(name).casefold(): str(name) for name in frame.columns if name != frame.geometry.name}
    if requested is None:
        return next(
            (fields[n] for n in default_names if n in fields and frame[fields[n]].notna().any()), None
        )
    if requested.casefold() not in fields:
        raise InputError(f"{path} has no field {requested}. Name one of: {', '.join(fields.values())}.")
    return fields[requested.casefold()]


def read_text_column(frame: gpd.GeoDataFrame, field: str | None) -> list[str]:
    """Return a field as text, empty where null. Integral floats have no decimals."""
    return [_format_cell(value) for value in frame[field]] if field else [""] * len(frame)


def _format_cell(value: Any) -> str:
    if pd.isna(value):
        return ""
    return str(int(value)) if isinstance(value, float) and value.is_integer() else str(value).strip()


def _read_geometries(path: Path, dimension: int, layer: str | None, crs: str | None) -> gpd.GeoDataFrame:
    with open_vector_file(path) as file:
        frame = _explode_collections(_read_features(file, dimension, layer))
    if select_geometries(frame, dimension).empty:
        expected = "lines. Give the centrelines, or km posts with a km field" if dimension else "points"
        raise NoGeometryError(f"{path} holds no {expected}.")
    # LandXML's epsgCode is typed by hand, and may contradict the coordinates.
    if crs and (
        frame.crs is None
        or (is_landxml(path) and explain_crs_mismatch(frame.crs, frame.get_coordinates().to_numpy()))
    ):
        frame = frame.set_crs(parse_crs(crs), allow_override=True)
        frame.attrs["crs_assigned"] = True
    _validate_crs(path, select_geometries(frame, dimension))
    return frame


def _read_features(file: VectorFile, dimension: int, layer: str | None) -> gpd.GeoDataFrame:
    path, suffix = file.path, file.path.suffix.lower()
    if suffix in OSM_SUFFIXES:
        return read_osm_tracks(path) if dimension else read_osm_posts(path)
    if is_landxml(path):
        return read_alignments(path)
    gdal_layer = None if suffix == ".dxf" else layer or _select_layer(path, dimension)
    pyogrio.set_gdal_config_options({"OGR_ARC_STEPSIZE": str(_ARC_STEP_DEG)})
    frame = file.read_layer(gdal_layer)
    if not isinstance(frame, gpd.GeoDataFrame):
        return gpd.GeoDataFrame(geometry=[])
    frame["geometry"] = gpd.GeoSeries(linearize_collections(frame.geometry.to_numpy()), crs=frame.crs)
    if dimension and suffix == ".dxf":
        return _select_cad_layer(path, frame, layer)
    if dimension and suffix not in _FORMATS_WITHOUT_M:
        geometries = restore_m_values(path, gdal_layer, frame.geometry.to_numpy())
        frame["geometry"] = gpd.GeoSeries(geometries, crs=frame.crs)
    return frame


def _select_cad_layer(path: Path, frame: gpd.GeoDataFrame, layer: str | None) -> gpd.GeoDataFrame:
    names = sorted(set(select_geometries(frame, _LINES)["Layer"]))
    if layer in names:
        return frame[frame["Layer"] == layer].reset_index(drop=True)
    if len(names) > 1 or layer not in (None, "entities"):  # GDAL's name for all CAD layers together
        raise InputError(f"{path} has lines on the CAD layers {', '.join(names)}. Choose one with --layer.")
    return frame


def _explode_collections(frame: gpd.GeoDataFrame) -> gpd.GeoDataFrame:
    """Return one row for each part of every collection, however nested. Empty rows are kept."""
    while True:
        geometries = frame.geometry.to_numpy()
        is_collection = (shapely.get_type_id(geometries) >= shapely.GeometryType.MULTIPOINT) & ~frame.is_empty
        if not is_collection.any():
            return frame
        parts = frame[is_collection].explode(index_parts=False)
        frame = pd.concat([frame[~is_collection], parts]).sort_index(kind="stable").reset_index(drop=True)


def _select_layer(path: Path, dimension: int) -> str | None:
    layers = [(name, kind) for name, kind in pyogrio.list_layers(path) if kind]
    names = [name for name, kind in layers if ("Line" if dimension else "Point") in kind or kind == "Unknown"]
    names = names or [name for name, kind in layers if "Collection" in kind]
    if len(names) > 1:
        names = [
            name for name in names if pyogrio.read_info(path, name, force_feature_count=True)["features"]
        ]
    if len(names) > 1:
        remedy = "Choose one with --layer" if dimension else "Save the posts to a file of their own"
        raise InputError(f"{path} has several layers that fit: {', '.join(names)}. {remedy}.")
    return names[0] if names else None


def _validate_crs(path: Path, frame: gpd.GeoDataFrame) -> gpd.GeoDataFrame:
    """Return `frame`, or raise `InputError` if its CRS is absent or contradicts its coordinates."""
    if frame.crs is None or not (frame.crs.is_projected or frame.crs.is_geographic):
        raise InputError(
            f"{path} does not say which coordinate system it is in. State it with --crs, such as "
            "--crs EPSG:25832, or put the shapefile's .prj beside it."
        )
    if frame.crs.is_geographic and (np.abs(frame.total_bounds) > [360, 90, 360, 90]).any():
        raise InputError(
            f"{path} should hold longitude and latitude, in that order, but reaches "
            f"{frame.total_bounds[2]:.0f}, {frame.total_bounds[3]:.0f}. Assign its true coordinate system."
        )
    if cause := explain_crs_mismatch(frame.crs, frame.bounds.to_numpy().reshape(-1, 2)):
        raise InputError(f"{path}: {cause}. Correct them, or assign its true coordinate system.")
    return frame
