"""Linking the register's point entries to assets. An entry that no survey observes is an asset of its own."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import shapely

from rail_gis.array_types import Array
from rail_gis.inventory.assets.edit_detection import compare_cells
from rail_gis.inventory.linking.matching import add_xyz_columns, compare_fields, is_covered, select_one_to_one
from rail_gis.inventory.linking.register_editions import find_superseded
from rail_gis.inventory.storage.ddl import COMPUTED_TABLES, ENTRY_TABLES, SIGHTING_TABLES
from rail_gis.inventory.storage.tables import build_in_clause
from rail_gis.inventory.storage.update_context import UpdateContext, generate_asset_ids
from rail_gis.schema.asset_classes import ASSET_CLASSES, RUN_LAYERS
from rail_gis.schema.layers import ASSETS, COVERAGE

_COORDINATE_RADIUS_M = 5.0
_CHAINAGE_RADIUS_M, _MAX_LATERAL_M = 15.0, 20.0  # a third of a span; the width of a station
_REGISTER_MARGIN_M = 5.0  # added to the coverage margin, for the register's position error
_LINK_COLUMNS = ["asset_id", "missed_by"]


@dataclass(frozen=True)
class EntryLinks:
    """The result of `link_entries`.

    Attributes:
        affected_ids: The assets to derive again.
        renamed: By `fid`, the sightings of new assets that take the ID of the register's asset, with
            `survey_id`, `old_id` and `asset_id`.
    """

    affected_ids: list[str]
    renamed: pd.DataFrame


def link_entries(context: UpdateContext, name: str) -> EntryLinks | None:
    """Store `asset_id` and `missed_by` of the entries of the point layer `name`. None if it has none."""
    tables = context.tables
    stored = tables.read_rows(ENTRY_TABLES[name])
    if stored.empty:
        return None
    entries, is_work = stored.assign(missed_by=None), stored["origin"] == "work"
    entries.loc[~is_work, "asset_id"] = None
    work, listed = entries[is_work], stored[~is_work]
    entries.loc[is_work, "missed_by"] = _find_covering_surveys(context, name, work, 0.0)
    renamed = pd.DataFrame(columns=["survey_id", "old_id", "asset_id"])
    if len(listed):
        listed = listed[~find_superseded(listed, context)]
        asset_ids, is_observed, renamed = _assign_asset_ids(context, name, listed)
        entries.loc[listed.index, "asset_id"] = asset_ids
        unobserved = listed[~is_observed]
        survey_ids = _find_covering_surveys(context, name, unobserved, _REGISTER_MARGIN_M)
        is_built_later = unobserved["laid_year"].to_numpy() >= context.get_years(survey_ids)
        entries.loc[unobserved.index, "missed_by"] = np.where(is_built_later, np.array(None), survey_ids)
    is_changed = compare_cells(stored, entries, _LINK_COLUMNS).any(axis=1)
    tables.update_rows(ENTRY_TABLES[name], entries.loc[is_changed, _LINK_COLUMNS])
    affected = pd.concat([stored["asset_id"][is_changed | is_work], entries["asset_id"][is_changed]])
    return EntryLinks(affected.dropna().tolist(), renamed)


def _assign_asset_ids(
    context: UpdateContext, name: str, entries: pd.DataFrame
) -> tuple[Array, Array, pd.DataFrame]:
    """Return each entry's asset ID, whether a survey observed it, and `EntryLinks.renamed`."""
    tables, previous_ids = context.tables, entries["asset_id"].to_numpy()
    sightings = tables.read_rows(SIGHTING_TABLES[name])
    by_date = sightings.iloc[np.argsort(context.get_ranks(sightings["survey_id"].to_numpy()), kind="stable")]
    observed = by_date.drop_duplicates("asset_id", keep="last")
    asset_ids = _match_entries(entries, observed)
    is_observed = pd.notna(asset_ids)

    has_own_asset = pd.notna(previous_ids) & ~entries["asset_id"].isin(observed["asset_id"]).to_numpy()
    where, parameters = build_in_clause("asset_id", asset_ids[is_observed])
    existing_ids = tables.query_column(
        f"SELECT asset_id FROM {COMPUTED_TABLES[name].name} WHERE {where}", parameters
    )
    is_renamed = is_observed & has_own_asset & ~pd.Index(asset_ids).isin(existing_ids)
    new_ids = sightings["asset_id"].map(
        dict(zip(asset_ids[is_renamed], previous_ids[is_renamed], strict=True))
    )
    renamed = sightings[["survey_id"]].assign(old_id=sightings["asset_id"], asset_id=new_ids)[new_ids.notna()]
    keeps_id = has_own_asset & (is_renamed | ~is_observed)
    asset_ids[keeps_id] = previous_ids[keeps_id]

    if (is_unlinked := pd.isna(asset_ids)).any():  # an older edition's asset, or one that a user added
        others = tables.read_rows(ASSETS[name], "origin IS NOT 'survey' OR survey_id IS NULL")
        others = others[~others["asset_id"].isin([*asset_ids, *observed["asset_id"]])]
        asset_ids[is_unlinked] = _match_entries(entries[is_unlinked], others)
    is_new = pd.isna(asset_ids)
    asset_ids[is_new] = generate_asset_ids(int(is_new.sum()))
    return asset_ids, is_observed, renamed


def _match_entries(entries: pd.DataFrame, assets: pd.DataFrame) -> Array:
    """Return the `asset_id` that each entry matches, one to one and nearest first, or None."""
    points, asset_points = entries["geom"].to_numpy(), assets["geom"].to_numpy()
    i, j = shapely.STRtree(asset_points).query(points, "dwithin", _MAX_LATERAL_M)
    distance_m = shapely.distance(points[i], asset_points[j])
    along_m = np.abs(entries["measure_m"].to_numpy()[i] - assets["measure_m"].to_numpy()[j])
    side = entries["side"].map({"left": -1, "right": 1}).to_numpy(float)[i]
    is_opposite = side * (assets["offset_m"].to_numpy()[j] - entries["track_offset_m"].to_numpy()[i]) < 0
    by_km = (entries["by_km"].to_numpy()[i] == 1) & np.isfinite(along_m)
    is_near = np.where(
        by_km, (along_m <= _CHAINAGE_RADIUS_M) & ~is_opposite, distance_m <= _COORDINATE_RADIUS_M
    )
    is_near &= ~compare_fields(
        entries, assets, i, j, ("kind", "track", "rail") if "rail" in assets else ("kind",)
    )[0]
    i, j, distance_m = i[is_near], j[is_near], distance_m[is_near]
    selected = select_one_to_one(i, j, distance_m)
    asset_ids = np.full(len(entries), None)
    asset_ids[i[selected]] = assets["asset_id"].to_numpy()[j[selected]]
    return asset_ids


def _find_covering_surveys(
    context: UpdateContext, name: str, entries: pd.DataFrame, extra_margin_m: float
) -> Array:
    """Return the latest survey whose coverage contains each entry, or None."""
    asset_class, is_on_rail = ASSET_CLASSES[name], name in RUN_LAYERS
    margin_m = max(asset_class.coverage_margin_m, asset_class.match_tolerance_m) + extra_margin_m
    survey_ids = np.full(len(entries), None)
    if entries.empty:
        return survey_ids
    coverage = context.tables.read_rows(COVERAGE, "layer = ?", [name])
    coverage["rank"] = context.get_ranks(coverage["survey_id"].to_numpy())
    points = entries if is_on_rail else add_xyz_columns(entries)
    for (_, route, track), areas in coverage.groupby(["rank", "route", "track"], dropna=False):
        on_track = ((points["route"] == route) & (points["track"] == track)).to_numpy() | (not is_on_rail)
        indices = np.flatnonzero(on_track)[is_covered(points[on_track], areas, margin_m)]
        survey_ids[indices] = areas["survey_id"].iloc[0]
    return survey_ids
