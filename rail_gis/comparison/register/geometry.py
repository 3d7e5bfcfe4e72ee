"""Reading a register's coordinates, and projecting them onto routes."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from pyproj import CRS

from rail_gis.array_types import Array
from rail_gis.comparison.register.reader import RegisterFile
from rail_gis.errors import InputError
from rail_gis.geo.crs import WGS84, parse_crs
from rail_gis.geo.linear_referencing.route import NEAR_ROUTE_M, Route, compute_addresses
from rail_gis.inventory.storage.tables import Tables
from rail_gis.schema.layers import ROUTES, SURVEYS

_MAX_DISTANCE_M = 500.0
_VERTEX_STEP_M = 25.0


@dataclass(frozen=True)
class InventoryExtent:
    """The inventory's CRS, and a spatial index of its routes and surveyed areas."""

    crs: CRS
    tree: shapely.STRtree

    @classmethod
    def from_tables(cls, tables: Tables, inventory: Path) -> InventoryExtent:
        geometries = pd.concat([tables.read_rows(layer)["geom"] for layer in (ROUTES, SURVEYS)]).dropna()
        if geometries.empty:
            raise InputError(f"{inventory} has no route or survey. Load a route, or process a survey, first.")
        return cls(tables.crs, shapely.STRtree(geometries.to_numpy()))

    def is_near(self, geometries: Array) -> Array:
        """Return a mask of the `geometries` within `_MAX_DISTANCE_M` of a route or survey."""
        is_finite = np.isfinite(shapely.bounds(geometries)).all(axis=1)
        is_near = np.zeros(len(geometries), bool)
        is_near[
            np.flatnonzero(is_finite)[self.tree.query(geometries[is_finite], "dwithin", _MAX_DISTANCE_M)[0]]
        ] = True
        return is_near


def build_geometries(register: RegisterFile, extent: InventoryExtent, crs_option: str | None) -> Array:
    """Return each row's geometry in the inventory's CRS, or None.

    Raises:
        InputError: The CRS is unknown, the axes are swapped in most rows, or no row is near `extent`.
    """
    geometries, crs = _read_geometries(register)
    geometries[shapely.is_empty(geometries)] = None
    if not pd.notna(geometries).any():
        return geometries
    if crs_option and not (crs and "lon" in register.table and parse_crs(crs_option).is_projected):
        crs = parse_crs(crs_option)
    if crs is None and (np.abs(shapely.total_bounds(geometries)) <= 180).all():
        crs = WGS84
    if crs is None:
        suggestion = f"They fit {extent.crs.to_string()}; if that is it, add --crs {extent.crs.to_string()}"
        remedy = suggestion if extent.is_near(geometries).any() else "Give it with --crs, such as EPSG:25832"
        raise InputError(f"{register.path} does not state its coordinate system. {remedy}.")
    projected, swapped = (
        _transform_geometries(s, crs, extent.crs)
        for s in (geometries, shapely.transform(geometries, np.fliplr))
    )
    is_near = extent.is_near(projected)
    if (is_swapped := ~is_near & extent.is_near(swapped)).any():
        axes = "longitude and latitude" if crs.is_geographic else "easting and northing"
        lines, cause = register.table.cells.index[is_swapped], f"{axes} are swapped"
        if is_swapped.sum() > is_near.sum():
            raise InputError(
                f"{register.path}, line {lines[0]}: {cause}. "
                "Swap them back, or name the columns the other way round with --column."
            )
        register.row_errors.update(dict.fromkeys(lines, cause))
    if not is_near.any():
        raise InputError(
            f"{register.path}: read as {crs.name}, no row lies within {_MAX_DISTANCE_M:.0f} m of a route or "
            "survey. Check that it is this line's register, or give its true CRS with --crs."
        )
    projected[~np.isfinite(shapely.bounds(projected)).all(axis=1)] = None
    return projected


def _read_geometries(register: RegisterFile) -> tuple[Array, CRS | None]:
    """Return the geometries in the register's CRS, and that CRS if the file states it."""
    table = register.table
    if register.geometries is not None and register.geometries.notna().any():
        crs = register.geometries.crs
        is_defined = (
            crs is not None and (crs.is_projected or crs.is_geographic) and "Undefined" not in crs.name
        )
        return np.array(register.geometries.to_numpy()), crs if is_defined else None
    crs_names = register.get_text_column("crs").dropna().unique()
    if len(crs_names) > 1:
        raise InputError(
            f"{table.path} mixes {crs_names[0]} and {crs_names[1]}. Keep to one coordinate system."
        )
    crs = parse_crs(crs_names[0]) if len(crs_names) else None
    if "lon" in table and "lat" in table:
        return _read_points(register, "lon", "lat"), crs if crs and crs.is_geographic else WGS84
    if "x" in table and "y" in table:
        return _read_points(register, "x", "y"), crs
    geometries = shapely.from_wkt(register.get_text_column("wkt").to_numpy(), on_invalid="ignore")
    return shapely.force_2d(geometries), crs


def _read_points(register: RegisterFile, *fields: str) -> Array:
    texts = (
        register.table.cells[field].map(_convert_to_decimal_degrees, "ignore").astype("string")
        for field in fields
    )
    xy = np.column_stack([register.read_position_numbers(str(column.name), column) for column in texts])
    has_position = np.isfinite(xy).all(axis=1) & xy.any(axis=1)  # 0, 0 stands for an unknown position
    return np.asarray(np.where(has_position, shapely.points(np.nan_to_num(xy)), np.array(None)))


def _convert_to_decimal_degrees(text: str) -> str:
    """Convert `49°38'49.9"N` or `49.647 N` to decimal degrees. Other text is returned unchanged."""
    if not re.search("[NSEOW°]", text):
        return text
    match = re.fullmatch(r"([NSEOW-]?)\s*(\d[\d.,\s°'\"\N{PRIME}\N{DOUBLE PRIME}]*?)\s*([NSEOW]?)", text)
    components = re.findall(r"\d+(?:\.\d+)?", text.replace(",", "."))
    if not match or len(components) > 3:
        return text
    degrees = sum(float(component) / 60**index for index, component in enumerate(components))
    return f"{-degrees if {*match[1], *match[3]} & {*'SW-'} else degrees:.9f}"


def _transform_geometries(geometries: Array, source: CRS, target: CRS) -> Array:
    return np.array(gpd.GeoSeries(geometries, crs=source).to_crs(target).to_numpy())


def project_onto_routes(geometries: pd.Series, routes: Mapping[str, Route]) -> pd.DataFrame:
    """Return each geometry's `route`, `from_m`, `to_m` and `offset_m`, by the route of most vertices."""
    xy, row_indices = shapely.get_coordinates(
        shapely.segmentize(geometries.to_numpy(), _VERTEX_STEP_M), return_index=True
    )
    vertex_counts = (
        compute_addresses(list(routes.values()), xy)
        .groupby([row_indices, "route"])
        .size()
        .sort_values(kind="stable")
    )
    route_ids = pd.Series(dict(vertex_counts.index.tolist()), dtype=object).reindex(range(len(geometries)))
    vertices = pd.DataFrame({"measure_m": np.nan, "offset_m": np.nan}, row_indices)
    for route_id in route_ids.dropna().unique():
        is_on_route = route_ids.to_numpy()[row_indices] == route_id
        measure_m, offset_m = routes[route_id].project_points(xy[is_on_route])
        measure_m[np.abs(offset_m) > NEAR_ROUTE_M] = np.nan
        vertices.loc[is_on_route] = np.c_[measure_m.clip(0, routes[route_id].length_m), offset_m]
    measures = vertices.groupby(level=0).agg(
        from_m=("measure_m", "min"), to_m=("measure_m", "max"), offset_m=("offset_m", "median")
    )
    return measures.assign(route=route_ids).set_axis(geometries.index)
