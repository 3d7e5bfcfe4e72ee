"""Deriving `rail_segments` from sightings and entries, while preserving their IDs."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby
from operator import attrgetter
from typing import Any

import numpy as np
import pandas as pd
import shapely

from rail_gis.array_types import Array
from rail_gis.inventory.assets.addressing import locate_by_measure
from rail_gis.inventory.assets.asset_merge import AssetMerger
from rail_gis.inventory.assets.point_state import apply_confirmed_grades
from rail_gis.inventory.assets.rail_segments import (
    MIN_GAP_M,
    RailSegment,
    RailState,
    Reading,
    SegmentSighting,
    compute_overlap_m,
    find_conflicting_fields,
    find_contradicted_fields,
)
from rail_gis.inventory.assets.register_overlay import Contradiction, overlay_entries
from rail_gis.inventory.linking.matching import (
    INTERVAL_COLUMNS,
    compare_fields,
    find_pairs_along_rail,
    have_conflicting_marks,
    select_one_to_one,
)
from rail_gis.inventory.linking.register_editions import find_superseded
from rail_gis.inventory.storage.ddl import COMPUTED_TABLES, END_SHIFTS, ENTRY_TABLES, SIGHTING_TABLES
from rail_gis.inventory.storage.tables import coerce_column_types
from rail_gis.inventory.storage.update_context import UpdateContext, generate_asset_ids
from rail_gis.inventory.updating.change_detection import (
    describe_contradictions,
    detect_renewal_changes,
    store_changes,
)
from rail_gis.inventory.updating.handheld_marks import apply_handheld_marks
from rail_gis.inventory.updating.rail_measurements import compute_measurements
from rail_gis.schema.asset_classes import ROLLING_MARK_FIELDS
from rail_gis.schema.layers import ASSETS, OWNER_FIELD_NAMES

_LAYER = ASSETS["rail_segments"]
_MARK_COLUMNS = [field.name for field in ROLLING_MARK_FIELDS]
_OWNER_COLUMNS = [*OWNER_FIELD_NAMES, "owner_attributes"]
_OVERLAID_ORIGINS = ("register", "user")
_MIN_OVERLAP_FRACTION = 0.7
_VERTEX_STEP_M = 5.0
_SAME_ORIGIN_BONUS_M = 0.001  # breaks ties between equal overlaps


def write_track_segments(context: UpdateContext, where: str, parameters: Sequence[Any]) -> pd.DataFrame:
    """Derive and write the segments that `where` selects. Return the sightings whose `asset_id` changed."""
    source_rows = _read_sources(context, where, parameters)
    sighting_rows = source_rows[source_rows["is_measurement"] != 1]
    merger = AssetMerger(context, _LAYER, _list_segment_ids(context, where, parameters))
    sightings, rejected_ids = _build_sightings(sighting_rows, merger)
    rails, contradictions = _build_rail_states(sighting_rows.drop(rejected_ids.index), sightings)
    segments = [segment for rail in rails for segment in (*rail.present, *rail.replaced)]
    state = _derive_segment_rows(segments, sighting_rows, context)
    state = _add_entry_values(state, segments, source_rows[source_rows["origin"] != "survey"], context)
    asset_ids = dict(
        zip(segments, _assign_asset_ids(segments, rails, state, merger, sighting_rows["rank"]), strict=True)
    )
    predecessors = [segment.predecessor and asset_ids.get(segment.predecessor) for segment in segments]
    state = state.assign(predecessor_id=predecessors).set_axis(pd.Index(list(asset_ids.values()), object))
    state, photo_changes = apply_handheld_marks(context, state, where, parameters)

    renewals = [renewal for rail in rails for renewal in rail.renewals if renewal.new in asset_ids]
    context.renewed.update(asset_ids[renewal.old] for renewal in renewals if renewal.old in asset_ids)
    context.renewed.update(state.index[state["origin"].isin(_OVERLAID_ORIGINS)])
    context.renewed.update(state["predecessor_id"][state["origin"] == "work"].dropna())
    merger.inherit_user_values(_find_parent_ids(asset_ids, merger))
    assets = merger.write_assets(state, _find_replaced_ids(merger, state))
    changes = [detect_renewal_changes(renewals, asset_ids, sighting_rows, assets, context)]
    if contradictions:
        changes.append(describe_contradictions(contradictions, asset_ids, sighting_rows, assets, context))
    changes_where = f"layer = 'rail_segments' AND field NOT NULL AND {where}"
    store_changes(context, pd.concat([*changes, *photo_changes]), changes_where, parameters)

    current_ids = pd.Series(
        dict(_map_sightings_to_assets(rails, asset_ids)) | rejected_ids.to_dict(), dtype=object
    ).reindex(sighting_rows.index)
    links = sighting_rows[["survey_id"]].assign(old_id=sighting_rows["asset_id"], asset_id=current_ids)
    is_relinked = current_ids.notna() & (current_ids != sighting_rows["asset_id"])
    return links[is_relinked & (sighting_rows["origin"] == "survey")]


def _read_sources(context: UpdateContext, where: str, parameters: Sequence[Any]) -> pd.DataFrame:
    """Read the sightings and the current entries. An entry's index is its negated `fid`."""
    sightings = context.tables.read_rows(SIGHTING_TABLES[_LAYER.name], where, parameters)
    entries = context.tables.read_rows(ENTRY_TABLES[_LAYER.name], where, parameters)
    listed = entries[(entries["origin"] == "register") & (entries["is_measurement"] != 1)]
    entries = entries.drop(listed.index[find_superseded(listed, context)])
    rows = pd.concat([sightings.assign(origin="survey"), entries.set_axis(-entries.index)])
    survey_ids = rows["survey_id"].to_numpy()
    return rows.assign(rank=context.get_ranks(survey_ids), survey_year=context.get_years(survey_ids))


def _list_segment_ids(context: UpdateContext, where: str, parameters: Sequence[Any]) -> list[str]:
    """List the track's segments, and all that users added, which may have no track."""
    computed_query = f"SELECT asset_id FROM {COMPUTED_TABLES[_LAYER.name].name} WHERE geom NOT NULL"
    user_query = f"SELECT asset_id FROM {_LAYER.name} WHERE survey_id IS NULL AND asset_id NOT NULL"
    return context.tables.query_column(
        f"{user_query} EXCEPT {computed_query} UNION {computed_query} AND {where}", parameters
    )


def _build_rail_states(
    sighting_rows: pd.DataFrame, sightings: dict[int, SegmentSighting]
) -> tuple[list[RailState], list[Contradiction]]:
    """Apply each rail's runs and work in date order, and overlay drawn rail and registers, newest first."""
    by_rail: dict[int, list[SegmentSighting]] = defaultdict(list)
    for fid, key in sighting_rows.groupby(["route", "track", "rail"], dropna=False).ngroup().items():
        by_rail[key].append(sightings[fid])
    rails, contradictions = [], []
    for _, sources in sorted(by_rail.items()):
        rails.append(rail := RailState())
        dated = sorted((s for s in sources if s.origin not in _OVERLAID_ORIGINS), key=attrgetter("rank"))
        for (_, origin), record in groupby(dated, attrgetter("rank", "origin")):
            if origin == "survey":
                rail.apply_run(record)
            else:
                for work in record:
                    rail.apply_work(work)
        overlaid = [s for s in sources if s.origin in _OVERLAID_ORIGINS]
        overlaid.sort(key=lambda s: (s.origin != "user", -s.rank, s.to_m - s.from_m, s.from_m))
        contradictions += overlay_entries(rail, overlaid)
    return rails, contradictions


def _extract_readings(rows: pd.DataFrame) -> list[Reading]:
    names = list(rows)
    return [
        {name: value for name, value in zip(names, row, strict=True) if value is not None}
        for row in rows.astype(object).to_numpy(na_value=None).tolist()
    ]


def _build_sightings(
    sighting_rows: pd.DataFrame, merger: AssetMerger
) -> tuple[dict[int, SegmentSighting], pd.Series]:
    """Return all sightings by `fid`, and the asset IDs of those that match a rejected segment."""
    entered = (
        merger.assets[_MARK_COLUMNS]
        .where(merger.edits[_MARK_COLUMNS])
        .assign(laid_year=merger.select_user_values()["laid_year"])
    )
    entered = entered.dropna(how="all")
    user_values = dict(zip(entered.index, _extract_readings(entered), strict=True))
    sighting_rows = sighting_rows.assign(
        **{end: sighting_rows[end] + sighting_rows[name].fillna(0) for end, name in END_SHIFTS.items()}
    )
    sightings = {
        row.Index: SegmentSighting(
            row.Index,
            row.asset_id,
            row.measure_from_m,
            max(row.measure_to_m, row.measure_from_m + 0.01),
            reading,
            row.status == "review",
            user_values.get(row.asset_id, {}),
            row.origin,
            row.rank,
            int(row.survey_year) if row.survey_year > 0 else None,
            int(row.laid_year) if row.laid_year > 0 else None,
            row.is_repair == 1,
        )
        for row, reading in zip(
            sighting_rows.itertuples(), _extract_readings(sighting_rows[_MARK_COLUMNS]), strict=True
        )
    }
    rejected = merger.computed[(merger.assets["status"] == "rejected") & merger.computed["geom"].notna()]
    rejected = rejected[~rejected["origin"].isin([*_OVERLAID_ORIGINS, "work"])]
    readings, rejected_ids = _extract_readings(rejected[_MARK_COLUMNS]), {}
    for i, j, gap_m in zip(*find_pairs_along_rail(sighting_rows, rejected, 0.0), strict=True):
        sighting = sightings[sighting_rows.index[i]]
        is_match = bool(sighting.reading) == bool(readings[j]) and not find_conflicting_fields(
            sighting.reading, readings[j]
        )
        if (
            -gap_m > _MIN_OVERLAP_FRACTION * (sighting.to_m - sighting.from_m)
            and is_match
            and sighting.origin == "survey"
        ):
            rejected_ids[sighting.fid] = rejected.index[j]
    return sightings, pd.Series(rejected_ids, dtype=object)


def _derive_segment_rows(
    segments: list[RailSegment], sighting_rows: pd.DataFrame, context: UpdateContext
) -> pd.DataFrame:
    state = (
        sighting_rows.loc[[segment.get_main_sighting().fid for segment in segments]]
        .drop(columns="asset_id")
        .reset_index(drop=True)
    )
    intervals = np.array([(segment.from_m, segment.to_m) for segment in segments]).reshape(-1, 2)
    has_new_ends = (intervals != state[INTERVAL_COLUMNS].to_numpy()).any(axis=1) & state["route"].isin(
        list(context.routes)
    )
    dates = dict(
        zip(sighting_rows.index, context.get_iso_dates(sighting_rows["survey_id"].to_numpy()), strict=True)
    )
    # A run without a reading does not confirm that a read segment is still present.
    days = [
        [
            date
            for s in segment.sightings
            if s.origin == "survey"
            and (s.reading or not (segment.reading or segment.get_work()))
            and (date := dates[s.fid])
        ]
        for segment in segments
    ]
    state = state.drop(columns=_MARK_COLUMNS).assign(
        **pd.DataFrame([_complete_reading(segment) for segment in segments], state.index, _MARK_COLUMNS),
        **dict(zip(INTERVAL_COLUMNS, intervals.T, strict=True)),
        presence=["replaced" if segment.replaced else "present" for segment in segments],
        first_seen=[min(group, default=None) for group in days],
        last_seen=[max(group, default=None) for group in days],
    )
    # The remainder of a long segment is not a repair plug, however short it is.
    non_repair_fids = set(sighting_rows.index[sighting_rows["is_repair"] == 0])
    state.loc[
        [any(s.fid in non_repair_fids and s.reading for s in segment.sightings) for segment in segments],
        "is_repair",
    ] = 0
    state = coerce_column_types(_LAYER, state).drop(columns="asset_id")
    if has_new_ends.any():
        geometry_rows = pd.concat(
            [_build_geometries(rows, context) for _, rows in state[has_new_ends].groupby("route")]
        )
        state.loc[geometry_rows.index, geometry_rows.columns] = geometry_rows
    return apply_confirmed_grades(state, context)


def _complete_reading(segment: RailSegment) -> Reading:
    """Return the segment's reading, with the unread fields from a register entry that agrees with it."""
    entry = segment.entry
    if entry is None or entry.reading is segment.reading or find_contradicted_fields(entry, segment.reading):
        return segment.reading
    return {**entry.reading, **segment.reading}


def _add_entry_values(
    state: pd.DataFrame, segments: list[RailSegment], entries: pd.DataFrame, context: UpdateContext
) -> pd.DataFrame:
    """Add the owner's fields, the laying year of completed work, and wear and annual tonnage."""
    if entries.empty:
        return state
    entry_fids = [segment.entry.fid if segment.entry else 0 for segment in segments]
    work_fids = [work.fid if (work := segment.get_work()) else 0 for segment in segments]
    listed, work_rows = (entries.reindex(fids).set_axis(state.index) for fids in (entry_fids, work_fids))
    state = state.assign(**listed[_OWNER_COLUMNS], entry_fid=entry_fids, work_rank=work_rows["rank"])
    state["laid_year"] = state["laid_year"].fillna(work_rows["laid_year"])
    return state.assign(**compute_measurements(state, entries[entries["origin"] == "register"], context))


def _build_geometries(rows: pd.DataFrame, context: UpdateContext) -> pd.DataFrame:
    """Build lines and addresses for segments with new ends, at their sightings' lateral offsets."""
    route = context.routes[rows["route"].iloc[0]]
    from_m, to_m = rows[INTERVAL_COLUMNS].to_numpy().T
    xy, owner = shapely.get_coordinates(rows["geom"].to_numpy(), return_index=True)
    vertex_measures_m, offset_m = route.project_points(xy)
    starts = owner.searchsorted(np.arange(len(rows) + 1))
    counts = 2 + ((to_m - from_m) / _VERTEX_STEP_M).astype(int)
    along_m = [np.linspace(*ends) for ends in zip(from_m, to_m, counts, strict=True)]
    offsets_m = [
        np.interp(along, vertex_measures_m[start:end], offset_m[start:end])
        for along, start, end in zip(along_m, starts[:-1], starts[1:], strict=True)
    ]
    points = route.measure_to_point(np.concatenate(along_m), np.concatenate(offsets_m))
    return locate_by_measure(rows.assign(measure_m=(from_m + to_m) / 2), context.routes).assign(
        geom=shapely.linestrings(points, indices=np.repeat(np.arange(len(rows)), counts)),
        km_from=route.measure_to_km(from_m.clip(0, route.length_m)),
        km_to=route.measure_to_km(to_m.clip(0, route.length_m)),
        length_m=(to_m - from_m).round(2),
    )


def _assign_asset_ids(
    segments: list[RailSegment],
    rails: list[RailState],
    state: pd.DataFrame,
    merger: AssetMerger,
    ranks: pd.Series,
) -> Array:
    """Return each segment's ID: its oldest sighting's, else a matching stored segment's, else a new one."""
    row_indices = {segment: row for row, segment in enumerate(segments)}
    existing = merger.list_match_candidates()
    rejected = set(merger.assets.index[merger.assets["status"] == "rejected"])
    stored = set(existing["asset_id"]) - rejected
    candidates = [
        (
            row_indices[segment],
            sighting.asset_id,
            0 if sighting.asset_id in stored else 2,
            ranks[sighting.fid],
        )
        for rail in rails
        for sighting, segment in rail.segment_by_sighting.items()
        if segment in row_indices and (sighting.asset_id not in rejected or sighting is segment.sightings[0])
    ]
    i, j, gap_m = find_pairs_along_rail(state, existing, 0.0)
    is_read, was_read = (rows[_MARK_COLUMNS].notna().any(axis=1).to_numpy() for rows in (state, existing))
    is_match = ~have_conflicting_marks(state, existing, i, j) & (is_read[i] >= was_read[j])
    is_match &= (is_read[i] == was_read[j]) | ~existing["asset_id"].isin(rejected).to_numpy()[j]
    origin, old_origin = state["origin"].to_numpy()[i], existing["origin"].to_numpy()[j]
    # A corrected register entry is the same rail, whatever its marks say now.
    differs = compare_fields(state, existing, i, j, ("origin", "owner_id", "laid_year"))[0]
    is_match |= (origin == "register") & ~differs & ~compare_fields(state, existing, i, j, ("owner_id",))[1]
    # New rail takes no ID from the rail that it replaces, nor surveyed rail from a rejected entry.
    is_match &= ((origin != "work") & (old_origin != "work")) | ~compare_fields(
        state, existing, i, j, ("survey_id",)
    )[0]
    is_match &= (origin == old_origin) | ~existing["asset_id"].isin(rejected).to_numpy()[j]
    gap_m = gap_m - _SAME_ORIGIN_BONUS_M * (origin == old_origin)
    is_match &= -gap_m > np.minimum(state["length_m"].to_numpy()[i], existing["length_m"].to_numpy()[j]) / 2
    ids = existing["asset_id"].to_numpy()
    candidates += [
        (row, ids[old], 1, gap)
        for row, old, gap in zip(i[is_match], j[is_match], gap_m[is_match], strict=True)
    ]
    table = pd.DataFrame(candidates, columns=["row", "id", "kind", "cost"]).sort_values(
        ["kind", "cost"], kind="stable"
    )
    selected = table.iloc[
        select_one_to_one(table["row"].to_numpy(), table["id"].to_numpy(), np.arange(len(table)))
    ]
    asset_ids = generate_asset_ids(len(segments))
    asset_ids[selected["row"].to_numpy(int)] = selected["id"].to_numpy()
    return asset_ids


def _find_parent_ids(asset_ids: dict[RailSegment, str], merger: AssetMerger) -> pd.Series:
    parents = {}
    for segment, name in asset_ids.items():
        while name not in merger.computed.index and name not in parents and segment.parent:
            segment = segment.parent
            if asset_ids.get(segment) in merger.computed.index:
                parents[name] = asset_ids[segment]
    return pd.Series(parents, pd.Index(parents, object), object)


def _find_replaced_ids(merger: AssetMerger, state: pd.DataFrame) -> pd.Index:
    """Return the segments that are retained only for their user data and that present rail overlaps."""
    orphans = merger.computed[~merger.computed.index.isin(state.index) & merger.computed["geom"].notna()]
    present = state[state["presence"] == "present"]
    i, j, gap_m = find_pairs_along_rail(orphans, present, 0.0)
    is_replaced = (
        np.bincount(i, -gap_m, len(orphans)) > _MIN_OVERLAP_FRACTION * orphans["length_m"].to_numpy()
    )
    # An entry's ends are stated, so any overlap with it would double the length.
    has_entry = (orphans["origin"].to_numpy()[i] != "survey") | (present["origin"].to_numpy()[j] != "survey")
    is_replaced[i[has_entry & (-gap_m > MIN_GAP_M)]] = True
    return orphans.index[is_replaced]


def _map_sightings_to_assets(
    rails: list[RailState], asset_ids: dict[RailSegment, str]
) -> Iterator[tuple[int, str]]:
    """Yield each sighting's `fid` and the ID of the segment that it overlaps most."""
    for rail in rails:
        best_segment: dict[SegmentSighting, RailSegment] = {}
        for segment in (*rail.present, *rail.replaced):
            for sighting in segment.sightings:
                if compute_overlap_m(segment, sighting) >= compute_overlap_m(
                    best_segment.get(sighting, segment), sighting
                ):
                    best_segment[sighting] = segment
        for sighting, segment in rail.segment_by_sighting.items():
            overlapping = [segment] if segment in asset_ids else rail.find_overlapping(sighting)
            overlapping = [s for s in overlapping if s.sightings[0].origin not in _OVERLAID_ORIGINS]
            if overlapping:
                best_segment[sighting] = max(
                    overlapping, key=lambda segment: compute_overlap_m(segment, sighting)
                )
        yield from ((sighting.fid, asset_ids[segment]) for sighting, segment in best_segment.items())
