"""Deriving the layer `defects` from the imported lists and the completed work."""

import numpy as np
import pandas as pd

from rail_gis.geo.linear_referencing.interval_join import join_overlapping_intervals
from rail_gis.inventory.assets.edit_detection import compare_cells
from rail_gis.inventory.linking.matching import add_intervals
from rail_gis.inventory.linking.register_editions import find_superseded
from rail_gis.inventory.storage.ddl import ENTRY_TABLES
from rail_gis.inventory.storage.tables import build_in_clause, coerce_column_types
from rail_gis.inventory.storage.update_context import UpdateContext
from rail_gis.inventory.updating.change_detection import locate_intervals
from rail_gis.schema.layers import ASSETS
from rail_gis.schema.register_layers import DEFECTS

_RAIL_LAYER = "rail_segments"
_MIDPOINT_WIDTH_M = 0.01


def write_defects(context: UpdateContext) -> None:
    """Update `defects` in place. A row that no list holds stays, without `presence`, for a user's note."""
    tables = context.tables
    entries, stored = (
        tables.read_rows(ENTRY_TABLES[DEFECTS.name]),
        tables.read_rows(DEFECTS, "origin NOT NULL"),
    )
    if entries.empty and stored.empty:
        return
    rows = _derive_defects(entries, context)
    fids = rows["defect_id"].map(dict(zip(stored["defect_id"], stored.index, strict=True)))
    existing = rows[fids.notna()].set_axis(fids.dropna().astype(int))
    is_changed = compare_cells(existing, stored.loc[existing.index], ["geom", *DEFECTS.field_names]).any(
        axis=1
    )
    tables.update_rows(DEFECTS, existing[is_changed])
    tables.retire_rows(DEFECTS, stored.drop(existing.index), ["presence"])
    tables.insert_rows(DEFECTS, rows[fids.isna()])


def _derive_defects(entries: pd.DataFrame, context: UpdateContext) -> pd.DataFrame:
    entries = entries.assign(rank=context.get_ranks(entries["survey_id"].to_numpy()))
    work, listed = entries[entries["origin"] == "work"], entries[entries["origin"] == "register"]
    rows = listed[~find_superseded(listed, context)].sort_values("rank", kind="stable")
    rows = rows.drop_duplicates("defect_id", keep="last")
    if rows.empty:
        return coerce_column_types(DEFECTS, rows)
    where, parameters = build_in_clause("route", rows["route"].unique())
    present_where = f"{where} AND presence = 'present' AND status IS NOT 'rejected'"
    carriers = _select_enclosing(
        rows, context.tables.read_rows(ASSETS[_RAIL_LAYER], present_where, parameters)
    )
    renewals = context.tables.read_rows(ENTRY_TABLES[_RAIL_LAYER], f"{where} AND origin = 'work'", parameters)
    renewals["rank"] = context.get_ranks(renewals["survey_id"].to_numpy())
    is_repaired = (
        (rows["defect_id"].map(work.groupby("defect_id")["rank"].max()).astype(float) > rows["rank"])
        | (_select_enclosing(rows, renewals.sort_values("rank"))["rank"] > rows["rank"])
        | (np.fmax(carriers["year"], carriers["laid_year"]) > context.get_years(rows["survey_id"].to_numpy()))
    )
    rows = rows.assign(
        asset_id=carriers["asset_id"].mask(is_repaired),
        offset_m=carriers["offset_m"].fillna(rows["offset_m"]),
        presence=np.where(is_repaired, "repaired", "present"),
        reported_on=context.get_iso_dates(rows["survey_id"].to_numpy()),
    )
    return coerce_column_types(DEFECTS, locate_intervals(rows, context))


def _select_enclosing(defects: pd.DataFrame, segments: pd.DataFrame) -> pd.DataFrame:
    """Return the last row of `segments` that contains each defect's midpoint, with the index of `defects`."""
    midpoints_m = (defects["measure_from_m"] + defects["measure_to_m"]) / 2
    segments = add_intervals(segments.dropna(subset="measure_from_m")).reset_index(drop=True)
    pairs = join_overlapping_intervals(
        defects.assign(from_m=midpoints_m - _MIDPOINT_WIDTH_M, to_m=midpoints_m + _MIDPOINT_WIDTH_M), segments
    )
    return segments.reindex(pairs.groupby("a")["b"].max().reindex(defects.index)).set_axis(defects.index)
