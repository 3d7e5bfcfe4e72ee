"""Address fields (route, km, measure, offset) computed from geometry or from a measure."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import shapely

from rail_gis.array_types import Array
from rail_gis.geo.linear_referencing.route import Route, compute_addresses

_BEFORE_BREAK_M = 0.002  # an interval that ends at a chainage break ends with the incoming km
_OPPOSITE_RAIL = {"left": "right", "right": "left"}


def compute_address_fields(rows: pd.DataFrame, routes: Mapping[str, Route]) -> pd.DataFrame:
    """Compute the address fields of the `rows` that have a `geom`.

    Args:
        rows: Asset rows with `geom` in the inventory's CRS. Rows with a `rail` column keep their `route` and
            `track`; others take the nearest. Rows with a `km_from` column are lines.
        routes: The loaded routes by ID.

    Returns:
        The address columns, with the index of `rows`. Lines also get their ends and `length_m`.
    """
    rows = rows[rows["geom"].notna()]
    geometries = rows["geom"].to_numpy()
    is_line = "km_from" in rows
    xy = shapely.get_coordinates(
        shapely.line_interpolate_point(geometries, 0.5, normalized=True) if is_line else geometries
    )
    has_route = rows["route"].isin(list(routes)).to_numpy() & ("rail" in rows)
    nearest = compute_addresses(list(routes.values()), xy[~has_route])
    columns = {name: np.full(len(rows), np.nan if nearest[name].dtype == float else None) for name in nearest}
    for name, values in columns.items():
        values[~has_route] = nearest[name].to_numpy(
            values.dtype, na_value=np.nan if values.dtype == float else None
        )
    columns["route"][has_route] = rows["route"].to_numpy()[has_route]
    if "rail" in rows:
        columns["track"] = np.where(rows["track"].notna(), rows["track"], columns["track"])
    if is_line:
        columns |= {
            name: np.full(len(rows), np.nan)
            for name in ("km_from", "km_to", "measure_from_m", "measure_to_m")
        }
        columns["length_m"] = shapely.length(geometries)

    for route_id, indices in pd.Series(columns["route"]).groupby(columns["route"]).indices.items():
        route = routes[route_id]
        measure_m, columns["offset_m"][indices] = route.project_points(xy[indices])
        if is_line:
            ends = [
                route.project_points(shapely.get_coordinates(shapely.get_point(geometries[indices], end)))[0]
                for end in (0, -1)
            ]
            start_m, end_m = np.sort(ends, axis=0)
            columns["measure_from_m"][indices], columns["km_from"][indices] = (
                start_m,
                route.measure_to_km(start_m),
            )
            columns["measure_to_m"][indices], columns["km_to"][indices] = end_m, route.measure_to_km(end_m)
        columns["measure_m"][indices] = measure_m
        columns["km"][indices], columns["km_text"][indices] = (
            route.measure_to_km(measure_m),
            route.measure_to_km_text(measure_m),
        )
    return pd.DataFrame(
        {name: pd.Series(values, rows.index, values.dtype) for name, values in columns.items()}
    )


def locate_by_measure(rows: pd.DataFrame, routes: Mapping[str, Route]) -> pd.DataFrame:
    """Compute `geom`, `km` and `km_text` for `rows` from their `route`, `measure_m` and `offset_m`."""
    measure_m, offset_m = rows["measure_m"].to_numpy(float), rows["offset_m"].to_numpy(float)
    km, (km_text, points) = np.full(len(rows), np.nan), np.full((2, len(rows)), None)
    for route_id, indices in rows.groupby("route").indices.items():
        route = routes[route_id]
        points[indices] = shapely.points(route.measure_to_point(measure_m[indices], offset_m[indices]))
        on_route_m = measure_m[indices].clip(0, route.length_m)
        km[indices], km_text[indices] = route.measure_to_km(on_route_m), route.measure_to_km_text(on_route_m)
    columns = {"geom": points, "measure_m": measure_m, "km": km, "km_text": km_text}
    return pd.DataFrame(
        {name: pd.Series(values, rows.index, values.dtype) for name, values in columns.items()}
    )


def build_rail_lines(rows: pd.DataFrame, routes: Mapping[str, Route]) -> pd.DataFrame:
    """Compute lines along `route` at `offset_m`, from `measure_from_m` to `measure_to_m`, with addresses."""
    from_m, to_m, offset_m = rows[["measure_from_m", "measure_to_m", "offset_m"]].to_numpy(float).T
    lines, (km_from, km_to) = np.full(len(rows), None), np.full((2, len(rows)), np.nan)
    for route_id, indices in rows.groupby("route").indices.items():
        route = routes[route_id]
        along_m = list(
            map(route.centreline.list_vertex_measures, from_m[indices], to_m[indices], strict=True)
        )
        owners = np.repeat(np.arange(len(indices)), list(map(len, along_m)))
        xy = route.measure_to_point(np.concatenate(along_m), offset_m[indices][owners])
        lines[indices] = shapely.linestrings(xy, indices=owners)
        km_from[indices] = route.measure_to_km(from_m[indices].clip(0, route.length_m))
        km_to[indices] = route.measure_to_km(to_m[indices].clip(max=route.length_m) - _BEFORE_BREAK_M)
    return locate_by_measure(rows.assign(measure_m=(from_m + to_m) / 2), routes).assign(
        geom=lines, km_from=km_from.round(5), km_to=km_to.round(5), length_m=(to_m - from_m).round(2)
    )


def update_addresses(rows: pd.DataFrame, old: Mapping[str, Route], new: Mapping[str, Route]) -> pd.DataFrame:
    """Return the sightings in `rows` with unchanged positions and their addresses on the `new` routes."""
    rows = rows.copy()
    if "rail" in rows:
        _flip_reversed_rows(rows, old, new)
    address = compute_address_fields(rows, new)
    rows.loc[address.index, address.columns] = address
    return rows


def update_coverage_measures(
    coverage: pd.DataFrame, old: Mapping[str, Route], new: Mapping[str, Route]
) -> pd.DataFrame:
    """Return the `coverage` intervals with unchanged positions and their measures on the `new` routes."""
    coverage = coverage[coverage["route"].isin(list(old))].copy()
    _flip_reversed_rows(coverage, old, new)
    interval_columns = ["measure_from_m", "measure_to_m"]
    for route_id, rows in coverage.groupby("route"):
        ends = [
            _transfer_measures(rows[name].to_numpy(), old[route_id], new[route_id])
            for name in interval_columns
        ]
        coverage.loc[rows.index, interval_columns] = np.sort(ends, axis=0).T
    return coverage


def _flip_reversed_rows(rows: pd.DataFrame, old: Mapping[str, Route], new: Mapping[str, Route]) -> None:
    """Swap rails and negate signed columns, in place, where the `new` route runs against the `old` one."""
    for route_id, group in rows[rows["route"].isin(list(old))].groupby("route"):
        measure_m = group["measure_from_m" if "measure_from_m" in rows else "measure_m"].to_numpy()
        start_m, ahead_m = (
            _transfer_measures(measure_m + step_m, old[route_id], new[route_id]) for step_m in (0.0, 1.0)
        )
        reversed_rows = group[ahead_m < start_m]
        rows.loc[reversed_rows.index, "rail"] = [_OPPOSITE_RAIL.get(rail) for rail in reversed_rows["rail"]]
        for name in rows.columns.intersection(["shift_m", "lateral_m"]):
            rows.loc[reversed_rows.index, name] *= -1
        if "km_from" in rows:
            rows.loc[reversed_rows.index, ["shift_m", "shift_to_m"]] = -reversed_rows[
                ["shift_to_m", "shift_m"]
            ].to_numpy()
            rows.loc[reversed_rows.index, "geom"] = shapely.reverse(reversed_rows["geom"].to_numpy())


def _transfer_measures(measure_m: Array, old: Route, new: Route) -> Array:
    return new.project_points(old.measure_to_point(measure_m))[0]
