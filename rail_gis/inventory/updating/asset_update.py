"""Updating the asset layers after a survey was added, replaced or removed."""

import json
from collections import defaultdict
from collections.abc import Iterable, Mapping

import pandas as pd

from rail_gis.inventory.assets.asset_merge import AssetMerger
from rail_gis.inventory.assets.point_entries import apply_entries, locate_contradictions
from rail_gis.inventory.assets.point_state import derive_current_state, flag_common_shifts, sort_by_precedence
from rail_gis.inventory.linking.entry_linker import link_entries
from rail_gis.inventory.linking.flight_linker import FlightLinker
from rail_gis.inventory.linking.run_linker import (
    TRACK_WHERE_CLAUSE,
    TrackKey,
    TrackLinker,
    list_affected_tracks,
)
from rail_gis.inventory.linking.sighting_history import SurveyChange
from rail_gis.inventory.storage.ddl import COMPUTED_TABLES, ENTRY_TABLES, SIGHTING_TABLES
from rail_gis.inventory.storage.tables import BATCH_ROW_COUNT, Tables, build_in_clause
from rail_gis.inventory.storage.update_context import UpdateContext
from rail_gis.inventory.updating import fastener_bulk_writer
from rail_gis.inventory.updating.change_detection import detect_point_changes, store_changes
from rail_gis.inventory.updating.coverage_gaps import store_coverage_gaps
from rail_gis.inventory.updating.defect_writer import write_defects
from rail_gis.inventory.updating.drawn_rail import convert_drawn_rail
from rail_gis.inventory.updating.ingestion import StagedSurvey
from rail_gis.inventory.updating.rail_segment_writer import write_track_segments
from rail_gis.schema.asset_classes import ASSET_CLASSES, FLIGHT_LAYERS, POINT_LAYERS, POLE_ID
from rail_gis.schema.layers import ASSETS, OBSERVATIONS

_SEGMENT_LAYER, _FASTENER_LAYER = "rail_segments", fastener_bulk_writer.LAYER_NAME
_MAX_SIGHTINGS_PER_ASSET = 8  # assumed when sizing a batch
_BATCH_ENTRY_COUNT = 20_000
_TRACK_LIST_WHERE_CLAUSE = (
    "(route, track) IN (SELECT json_extract(value, '$[0]'), json_extract(value, '$[1]') FROM json_each(?))"
)


def update_assets(
    context: UpdateContext, survey_change: SurveyChange, staged_survey: StagedSurvey | None = None
) -> None:
    """Replace the changed survey's sightings and observations by `staged_survey`'s, and rederive assets."""
    tables, tracks = context.tables, list_affected_tracks(context, survey_change)
    linkers: list[TrackLinker | FlightLinker] = [
        TrackLinker(context, survey_change, track) for track in tracks
    ]
    if _affects_flights(tables, survey_change):
        linkers.append(FlightLinker(context, survey_change))
    affected: dict[str, list[str]] = defaultdict(list)
    incoming: dict[str, list[pd.DataFrame]] = defaultdict(list)
    surveys = {survey_change.survey_id} - {None}
    while linkers:
        linker = linkers.pop()
        linker.link_surveys()
        surveys.update(linker.surveys)
        for name, history in linker.histories.items():
            tables.delete_rows(SIGHTING_TABLES[name], history.outdated.index.tolist())
            changed, new = history.select_relinked(), history.select_incoming()
            _store_links(tables, name, changed, affected)
            incoming[name].append(
                new.join(fastener_bulk_writer.find_unchanged(history)) if name == _FASTENER_LAYER else new
            )
            for ids in (new["asset_id"], history.outdated["asset_id"], history.pins["asset_id"]):
                affected[name] += ids.tolist()
        del linker, history
    if staged_survey:
        links = {name: pd.concat(incoming.pop(name)).sort_index() for name in list(incoming)}
        written_ids = _insert_staged_rows(context, staged_survey, links)
        affected[_FASTENER_LAYER] = [
            asset_id for asset_id in affected[_FASTENER_LAYER] if asset_id not in written_ids
        ]
    derive_layers(context, tracks, affected)
    if tracks:  # a run without any coverage is on no track, so no linker lists it
        query = "SELECT survey_id FROM surveys WHERE kind = 'run' EXCEPT SELECT survey_id FROM coverage"
        surveys.update(tables.query_column(query))
    store_coverage_gaps(context, sorted(map(str, surveys)))


def link_all_surveys(tables: Tables) -> None:
    """Link all surveys again, and derive every asset."""
    context = UpdateContext(tables)
    update_assets(context, SurveyChange())
    affected = {
        name: tables.query_column(f"SELECT asset_id FROM {COMPUTED_TABLES[name].name} ORDER BY fid")
        for name in POINT_LAYERS
    }
    derive_layers(context, list(_count_entries(tables)), affected)


def derive_layers(context: UpdateContext, tracks: Iterable[TrackKey], affected: dict[str, list[str]]) -> None:
    """Derive the rail on `tracks`, the defects and, in each point layer of `affected`, the listed assets."""
    for name in (name for name in POINT_LAYERS if name in affected):
        if links := link_entries(context, name):
            affected[name] += links.affected_ids
            _store_links(context.tables, name, links.renamed, affected)
        derive_points(context, name, affected[name])
    derive_rail_segments(context, tracks)
    write_defects(context)


def derive_points(context: UpdateContext, name: str, asset_ids: Iterable[str]) -> None:
    """Derive and write the state and the changes of `asset_ids` in the point layer `name`."""
    ids = list(dict.fromkeys(asset_ids))
    step = BATCH_ROW_COUNT // min(len(context.dates) + 1, _MAX_SIGHTINGS_PER_ASSET)
    for batch in (ids[start : start + step] for start in range(0, len(ids), step)):
        selected = build_in_clause("asset_id", batch)
        sightings = sort_by_precedence(
            name, context.tables.read_rows(SIGHTING_TABLES[name], *selected), context
        )
        state = derive_current_state(sightings, context)
        if name == "poles":
            flag_common_shifts(state, sightings)
        entries = context.tables.read_rows(ENTRY_TABLES[name], *selected)
        state, contradictions = apply_entries(state, sightings, entries, context)
        assets = AssetMerger(context, ASSETS[name], batch).write_assets(state)
        if ASSET_CLASSES[name].reports_changes:
            changes = detect_point_changes(ASSETS[name], sightings, assets, context)
            contradictions = locate_contradictions(ASSETS[name], contradictions, assets)
            store_changes(context, pd.concat([changes, contradictions]), *selected)


def derive_rail_segments(context: UpdateContext, tracks: Iterable[TrackKey]) -> None:
    """Derive the rail on `tracks`, and on those with newly drawn rail. Unsurveyed tracks go in batches."""
    if not (tracks := list(dict.fromkeys([*tracks, *convert_drawn_rail(context)]))):
        return
    query = f"SELECT DISTINCT route, track FROM {SIGHTING_TABLES[_SEGMENT_LAYER].name}"
    surveyed, entry_counts = set(context.tables.db.execute(query)), _count_entries(context.tables)
    batches: dict[int, list[TrackKey]] = defaultdict(list)
    total_count = 0
    for track in tracks:
        if track in surveyed or None in track:
            links = write_track_segments(context, TRACK_WHERE_CLAUSE, track)
            _store_links(context.tables, _SEGMENT_LAYER, links, defaultdict(list))
        else:
            total_count += entry_counts.get(track, _BATCH_ENTRY_COUNT // 100)
            batches[total_count // _BATCH_ENTRY_COUNT].append(track)
    for batch in batches.values():
        write_track_segments(context, _TRACK_LIST_WHERE_CLAUSE, [json.dumps(batch)])


def _count_entries(tables: Tables) -> dict[TrackKey, int]:
    query = f"SELECT route, track, count(*) FROM {ENTRY_TABLES[_SEGMENT_LAYER].name} GROUP BY 1, 2"
    return {(route, track): count for route, track, count in tables.db.execute(query)}


def _affects_flights(tables: Tables, survey_change: SurveyChange) -> bool:
    if survey_change.survey_id is None or set(survey_change.sightings) & set(FLIGHT_LAYERS):
        return True
    if (
        survey_change.old_coverage is not None
        and survey_change.old_coverage["layer"].isin(FLIGHT_LAYERS).any()
    ):
        return True
    sources = [SIGHTING_TABLES[name].name for name in FLIGHT_LAYERS] + [
        "(SELECT * FROM coverage WHERE route IS NULL)"
    ]
    return any(
        tables.query_column(f"SELECT 1 FROM {table} WHERE survey_id = ? LIMIT 1", [survey_change.survey_id])
        for table in sources
    )


def _store_links(tables: Tables, name: str, changed: pd.DataFrame, affected: dict[str, list[str]]) -> None:
    """Store the `changed` sightings' links, and update the observations and `pole_id`s that refer to them."""
    tables.update_rows(SIGHTING_TABLES[name], changed.drop(columns="survey_id"))
    affected[name] += [*changed["asset_id"], *changed["old_id"]]
    renamed = changed[changed["asset_id"] != changed["old_id"]]
    if renamed.empty:
        return
    new_id = renamed.groupby(["survey_id", "old_id"])["asset_id"].first()
    references = {None: (OBSERVATIONS, "asset_id")}
    pole_references = {
        other: (SIGHTING_TABLES[other], "pole_id")
        for other, asset_class in ASSET_CLASSES.items()
        if name == "poles" and POLE_ID in asset_class.fields
    }
    for layer, (table, column) in (references | pole_references).items():
        where, parameters = build_in_clause(column, renamed["old_id"].unique())
        query = f"SELECT fid, survey_id, {column}, asset_id FROM {table.name} WHERE {where}"
        rows = pd.DataFrame(
            tables.db.execute(query, parameters).fetchall(),
            columns=["fid", "survey_id", "old_id", "referrer_id"],
            dtype=object,
        ).set_index("fid")
        rows = rows.join(new_id.rename(column), ["survey_id", "old_id"]).dropna(subset=column)
        tables.update_rows(table, rows[[column]])
        if layer:
            affected.setdefault(layer, []).extend(rows["referrer_id"])


def _insert_staged_rows(
    context: UpdateContext, staged_survey: StagedSurvey, links: Mapping[str, pd.DataFrame]
) -> set[str]:
    """Store the sightings and observations. Return the IDs of the fasteners that were written in bulk."""
    tables, written_ids = context.tables, set[str]()
    for name, rows in staged_survey.iter_batches():
        if name == OBSERVATIONS.name:
            for layer, layer_rows in rows.groupby("layer"):
                ids = links[layer]["asset_id"].to_numpy()[layer_rows["key"].to_numpy(int)]
                tables.insert_rows(
                    OBSERVATIONS, layer_rows.assign(asset_id=pd.Series(ids, layer_rows.index, object))
                )
            continue
        layer_rows = links[name].loc[rows.index]
        if "pole_key" in rows:
            rows["pole_id"] = rows["pole_key"].map(links["poles"]["asset_id"])
        rows = rows.assign(**layer_rows)
        fids = tables.insert_rows(SIGHTING_TABLES[name], rows)
        if name == _FASTENER_LAYER:
            written_ids.update(
                rows["asset_id"][
                    fastener_bulk_writer.write_unchanged_fasteners(
                        context, staged_survey.survey.survey_id, rows, fids
                    )
                ]
            )
    return written_ids
