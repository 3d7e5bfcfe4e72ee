"""Replacing routes, and recomputing the addresses that depend on them."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import geopandas as gpd
import pandas as pd

from rail_gis.geo.linear_referencing.route import Route
from rail_gis.inventory.assets.addressing import update_addresses, update_coverage_measures
from rail_gis.inventory.assets.asset_merge import list_pinned_ids
from rail_gis.inventory.assets.edit_detection import compare_cells
from rail_gis.inventory.linking.matching import is_on_rail
from rail_gis.inventory.storage.ddl import COMPUTED_TABLES, ENTRY_TABLES, SIGHTING_TABLES
from rail_gis.inventory.storage.snapshots import ensure_snapshot
from rail_gis.inventory.storage.tables import BATCH_ROW_COUNT, Tables, build_in_clause
from rail_gis.inventory.storage.update_context import UpdateContext, read_routes_by_id
from rail_gis.inventory.updating.asset_update import derive_points, derive_rail_segments
from rail_gis.inventory.updating.coverage_gaps import store_coverage_gaps
from rail_gis.inventory.updating.defect_writer import write_defects
from rail_gis.inventory.updating.ingestion import build_route_rows
from rail_gis.schema.layers import ASSETS, COVERAGE, ROUTES
from rail_gis.schema.register_layers import DEFECTS


def replace_routes(tables: Tables, path: Path, routes: Sequence[Route]) -> None:
    old, stored, rows = read_routes_by_id(tables), tables.read_rows(ROUTES), build_route_rows(routes)
    before = dict(iter(stored.groupby("route")))
    changed = [name for name, group in rows.groupby("route") if not _has_same_rows(group, before.get(name))]
    if changed:
        outdated, user_columns = stored[stored["route"].isin(changed)], tables.list_user_columns(ROUTES)
        if len(outdated):
            ensure_snapshot(tables, path, "route")
        tables.delete_rows(ROUTES, outdated.index.tolist())
        tables.insert_rows(
            ROUTES,
            _copy_user_columns(rows[rows["route"].isin(changed)], outdated, user_columns),
            user_columns,
        )
        _update_all_addresses(UpdateContext(tables), old, changed)


def _copy_user_columns(rows: pd.DataFrame, old: pd.DataFrame, user_columns: list[str]) -> pd.DataFrame:
    """Copy `user_columns` to each new line from the nearest `old` line of the same route and track."""
    rows = rows.assign(**{name: pd.Series(None, rows.index, object) for name in user_columns})
    lines = dict(iter(old.groupby([old["route"], old["track"].fillna("")]))) if user_columns else {}
    for track_key, new in rows.groupby([rows["route"], rows["track"].fillna("")]):
        if track_key in lines:
            midpoints = gpd.GeoSeries(new["geom"]).interpolate(0.5, normalized=True)
            _, nearest = gpd.GeoSeries(lines[track_key]["geom"]).sindex.nearest(midpoints, return_all=False)
            rows.loc[new.index, user_columns] = lines[track_key][user_columns].to_numpy()[nearest]
    return rows


def _has_same_rows(new: pd.DataFrame, old: pd.DataFrame | None) -> bool:
    if old is None or len(old) != len(new):
        return False
    return not compare_cells(new, old, ["geom", *ROUTES.field_names]).any(axis=None)


def _update_all_addresses(context: UpdateContext, old: Mapping[str, Route], changed: list[str]) -> None:
    tables, new = context.tables, context.routes
    on_changed, routes = build_in_clause("route", changed)
    on_changed = f"(route IS NULL OR {on_changed})"
    for table in (COVERAGE, ENTRY_TABLES[DEFECTS.name]):
        intervals = tables.read_rows(table, f"{on_changed} AND measure_from_m NOT NULL", routes)
        tables.update_rows(table, update_coverage_measures(intervals, old, new))
    for name, layer in ASSETS.items():
        # A pole may be nearer to a new route than to its own.
        where, parameters = (on_changed, routes) if is_on_rail(layer) else ("1", [])
        for table in (SIGHTING_TABLES[name], ENTRY_TABLES[name]):
            fids = tables.query_column(f"SELECT fid FROM {table.name} WHERE {where}", parameters)
            for start in range(0, len(fids), BATCH_ROW_COUNT):
                rows = tables.read_rows(table, *build_in_clause("fid", fids[start : start + BATCH_ROW_COUNT]))
                tables.update_rows(table, update_addresses(rows, old, new))
        query = f"SELECT {{}} FROM {COMPUTED_TABLES[name].name} WHERE {where}"
        if layer.geometry == "LineString":
            derive_rail_segments(
                context, tables.db.execute(query.format("DISTINCT route, track"), parameters).fetchall()
            )
        else:
            ids = tables.query_column(query.format("asset_id"), parameters)
            derive_points(context, name, ids + list_pinned_ids(context, layer, "0"))
    write_defects(context)
    store_coverage_gaps(
        context, tables.query_column("SELECT DISTINCT survey_id FROM changes WHERE change = 'not_covered'")
    )
