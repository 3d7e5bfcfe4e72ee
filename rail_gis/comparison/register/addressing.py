"""Assigning a route, a track and measures to each register entry."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import shapely

from rail_gis.comparison.register.geometry import InventoryExtent, build_geometries, project_onto_routes
from rail_gis.comparison.register.km_columns import read_km_texts, resolve_measures
from rail_gis.comparison.register.options import RegisterOptions
from rail_gis.comparison.register.reader import RegisterFile
from rail_gis.comparison.register.records import map_distinct_texts
from rail_gis.comparison.register.track_assignment import TrackIndex
from rail_gis.errors import InputError
from rail_gis.geo.linear_referencing.route_lookup import match_name, resolve_route
from rail_gis.schema.asset_classes import RUN_LAYERS


def locate_entries(
    register: RegisterFile,
    entries: pd.DataFrame,
    extent: InventoryExtent,
    tracks: TrackIndex,
    options: RegisterOptions,
) -> pd.DataFrame:
    """Return `entries` with the position columns of `loading.ENTRY_COLUMNS`, under a new index.

    Point assets are located by coordinates if they have any. Rail segments are located by their km range,
    because their lines are often schematic.
    """
    if options.route:
        route = resolve_route(tracks.routes.values(), options.route, options.inventory)
        options = replace(options, route=route.route_id)
    km, is_rail = read_km_texts(register).loc[entries.index], entries["layer"] == "rail_segments"
    has_range = is_rail & km["end"].notna()
    geometries = pd.Series(np.full(len(register.table), None), register.table.cells.index, object)
    if not (has_range.all() and "track" in register.table):
        geometries[:] = build_geometries(register, extent, options.crs)
    geometries = geometries[entries.index]
    geometries[~is_rail] = shapely.centroid(geometries[~is_rail].to_numpy())
    by_km = km["start"].notna() & (geometries.isna() | has_range)
    if "km_to" in register.table or {"km_from", "length_m"} <= set(register.headings):
        end_field = "km_to" if "km_to" in register.table else "length_m"
        has_end = has_range | register.get_text_column(end_field)[entries.index].notna()
        register.reject_rows(end_field, entries.index[is_rail & by_km & ~has_end], "is empty")
    entries = entries.assign(geom=geometries, by_km=by_km, register_row=entries.index)
    entries["track"] = register.get_text_column("track")

    by_geometry = _explode_lines(entries[~by_km & geometries.notna()])
    groups = [by_geometry.assign(**project_onto_routes(by_geometry["geom"], tracks.routes))]
    if by_km.any():
        rows = km[by_km].assign(route=_resolve_route_ids(register, entries[by_km], tracks, options))
        measures = resolve_measures(register, rows, tracks.routes, options.unit)
        groups.append(entries[by_km].assign(route=rows["route"], **measures))
    without_position = entries[~by_km & geometries.isna()]
    groups.append(without_position.assign(error="invalid", remark="it has neither km nor coordinates"))
    entries = pd.concat(groups).sort_values("register_row", kind="stable", ignore_index=True)
    entries = entries.astype({"route": object, "track": object, "error": object, "remark": object})
    errors = entries["register_row"].map(register.row_errors).dropna()
    entries.loc[errors.index, ["from_m", "to_m", "geom", "error"]] = np.nan, np.nan, None, "invalid"
    entries.loc[errors.index, "remark"] = errors
    entries["geom"] = entries["geom"].to_numpy(object, na_value=None)
    off_route = entries["error"].isna() & entries["from_m"].isna() & (entries["layer"] == "rail_segments")
    entries.loc[off_route, ["error", "remark"]] = "off_route", "it is near no loaded route"

    entries = _normalize_track_names(entries, tracks, options.track)
    entries = _assign_tracks_from_geometry(register, entries, tracks)
    return _fill_missing_geometries(_assign_single_track(register, entries, tracks), tracks)


def _explode_lines(entries: pd.DataFrame) -> pd.DataFrame:
    """Merge the connected lines of each geometry, and return one entry for each remaining line."""
    parts, row_indices = shapely.get_parts(shapely.line_merge(entries["geom"].to_numpy()), return_index=True)
    lines = entries.iloc[row_indices].assign(geom=parts)
    others = entries[~entries.index.isin(lines.index)]
    return pd.concat([lines, others], ignore_index=True)


def _resolve_route_ids(
    register: RegisterFile, entries: pd.DataFrame, tracks: TrackIndex, options: RegisterOptions
) -> pd.Series:
    """Return each entry's route ID. The default is `options.route`, else the only listed or loaded one."""
    route_ids = map_distinct_texts(
        register.get_text_column("route")[entries.index], partial(match_name, names=tracks.routes)
    )
    is_missing, listed_ids = route_ids.isna(), route_ids.dropna().unique()
    if options.route is None and len(listed_ids) > 1:
        register.reject_rows("route", route_ids.index[is_missing], "is empty. Fill it in, or add --route")
    elif is_missing.any():
        route_ids[is_missing] = (
            options.route
            or next(iter(listed_ids), None)
            or resolve_route(tracks.routes.values(), None, options.inventory).route_id
        )
    return route_ids


def _normalize_track_names(
    entries: pd.DataFrame, tracks: TrackIndex, default_track: str | None
) -> pd.DataFrame:
    """Replace track names with the inventory's spelling, and add `track_is_known`."""
    entries = entries.assign(
        track=entries["track"].where(entries["track"].notna(), default_track), track_is_known=False
    )
    for route_id, group in entries.groupby("route"):
        names = tracks.list_names(route_id)
        entries.loc[group.index, "track"] = normalized = map_distinct_texts(
            group["track"], partial(match_name, names=names)
        )
        entries.loc[group.index, "track_is_known"] = normalized.isin(names)
    return entries


def _assign_tracks_from_geometry(
    register: RegisterFile, entries: pd.DataFrame, tracks: TrackIndex
) -> pd.DataFrame:
    """Take the track from the geometry where the register names none, or one that the inventory lacks."""
    nearest = tracks.assign_tracks(entries[_is_on_rail(entries) & entries["geom"].notna()]).reindex(
        entries.index
    )
    needs_track = entries["track"].isna() | ~(entries["track_is_known"] | entries["by_km"])
    entries = entries.assign(
        track=entries["track"].mask(needs_track & nearest["track"].notna(), nearest["track"])
    )
    if "rail" in register.table or "side" in register.table:
        return entries
    return entries.assign(rail=nearest["rail"].where(shapely.get_dimensions(entries["geom"].to_numpy()) == 1))


def _assign_single_track(register: RegisterFile, entries: pd.DataFrame, tracks: TrackIndex) -> pd.DataFrame:
    """Give entries with km but no track the route's only track. With several tracks, that is an error."""
    without_track = entries[_is_on_rail(entries) & entries["track"].isna() & entries["geom"].isna()]
    for route_id, group in without_track.groupby("route"):
        names = sorted(
            {*tracks.list_names(route_id), *entries["track"][entries["route"] == route_id].dropna()}
        )
        if len(names) < 2:
            entries.loc[group.index, "track"] = names[0] if names else None
        elif "track" in register.table:
            entries.loc[group.index, ["error", "remark"]] = "invalid", "it names no track"
        else:
            raise InputError(
                f"{register.path} names no track, and route {route_id} has {', '.join(names)}. "
                "Choose one with --track, or name the column with --column track=HEADING."
            )
    return entries


def _is_on_rail(entries: pd.DataFrame) -> pd.Series:
    return entries["layer"].isin(RUN_LAYERS) & entries["from_m"].notna()


def _fill_missing_geometries(entries: pd.DataFrame, tracks: TrackIndex) -> pd.DataFrame:
    """Give each located entry without geometry the centreline point at `from_m`."""
    geometries = np.array(entries["geom"].to_numpy(object, na_value=None))
    needs_geometry = entries["geom"].isna() & entries["from_m"].notna()
    for route_id, group in entries[needs_geometry].groupby("route"):
        geometries[group.index] = shapely.points(tracks.routes[route_id].measure_to_point(group["from_m"]))
    return entries.assign(geom=geometries)
