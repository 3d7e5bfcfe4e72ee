"""Inserting, replacing and deleting one survey's rows."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from rail_gis.inventory.linking.sighting_history import SurveyChange
from rail_gis.inventory.storage.connection import quote_identifier
from rail_gis.inventory.storage.ddl import SURVEY_DATES
from rail_gis.inventory.storage.snapshots import ensure_snapshot
from rail_gis.inventory.storage.tables import Tables, build_in_clause
from rail_gis.inventory.storage.update_context import UpdateContext
from rail_gis.inventory.updating.asset_update import derive_rail_segments, link_all_surveys, update_assets
from rail_gis.inventory.updating.entry_records import has_entries, update_records
from rail_gis.inventory.updating.ingestion import StagedSurvey, build_table_rows
from rail_gis.inventory.updating.work_records import apply_order_edits, reopen_orders
from rail_gis.schema.layers import COVERAGE, OBSERVATIONS, PHOTOS, SKIPPED, SURVEYS, Layer

# The columns that identify a row across reprocessing.
_ROW_KEYS = {
    COVERAGE: ["layer", "track", "rail", "side"],
    PHOTOS: ["name"],
    SKIPPED: ["item"],
    OBSERVATIONS: ["asset_id", "image"],
}
_MAX_RENEWED_FRACTION, _MIN_RENEWED_COUNT = 0.7, 4


def store_results(tables: Tables, path: Path, staged_survey: StagedSurvey) -> list[str]:
    """Store `staged_survey` unless identical results are stored. Return the warnings."""
    survey, row, survey_filter = (
        staged_survey.survey,
        staged_survey.build_survey_row(),
        ("survey_id = ?", [staged_survey.survey.survey_id]),
    )
    row["image_digests"] = " ".join(survey.image_digests) or None
    for duplicate_id in survey.duplicate_ids:
        ensure_snapshot(tables, path, "reprocessing")
        delete_results(tables, duplicate_id)
    earlier = tables.read_rows(SURVEYS, *survey_filter)
    if earlier["digest"].tolist() == row["digest"].tolist():
        origin = ["source", "image_digests"]
        if earlier[origin].fillna("").to_numpy().tolist() != row[origin].fillna("").to_numpy().tolist():
            tables.update_rows(SURVEYS, row[origin].set_axis(earlier.index))
        return []
    old_coverage, user_rows = tables.read_rows(COVERAGE, *survey_filter), {}
    if len(earlier):
        ensure_snapshot(tables, path, "reprocessing")
        user_rows = {layer: _delete_survey_rows(tables, layer, survey.survey_id) for layer in _ROW_KEYS}
    since = _write_survey_row(tables, row, earlier)
    tables.insert_rows(COVERAGE, staged_survey.coverage)
    tables.insert_rows(PHOTOS, build_table_rows(PHOTOS, survey.photos, survey.survey_id))
    skipped = pd.DataFrame([(skip.item, skip.reason) for skip in survey.skipped], columns=["item", "reason"])
    tables.insert_rows(SKIPPED, build_table_rows(SKIPPED, skipped, survey.survey_id))

    context = UpdateContext(tables, reprocessed_id=survey.survey_id if len(earlier) else None)
    update_assets(
        context,
        SurveyChange(survey.survey_id, since, staged_survey.get_linking_tables(), old_coverage),
        staged_survey,
    )
    for layer, rows in user_rows.items():
        _restore_user_columns(tables, layer, survey.survey_id, rows)
    return [*dict.fromkeys(context.warnings), *_iter_survey_warnings(context, survey.survey_id)]


def delete_results(tables: Tables, survey_id: str) -> None:
    survey_filter = "survey_id = ?", [survey_id]
    if has_entries(tables, survey_id):
        reopen_orders(tables, tables.read_rows(SURVEY_DATES, *survey_filter)["order_id"].dropna())
        update_records(tables, [], [survey_id])
        return
    old_coverage, since = (
        tables.read_rows(COVERAGE, *survey_filter),
        tables.read_rows(SURVEY_DATES, *survey_filter)["linked"],
    )
    for layer in (SURVEYS, SURVEY_DATES, *_ROW_KEYS):
        tables.delete_where(layer, *survey_filter)
    update_assets(
        UpdateContext(tables), SurveyChange(survey_id, min(since.fillna(""), default=""), {}, old_coverage)
    )


def apply_survey_edits(tables: Tables, path: Path) -> None:
    """Apply users' edits that affect other rows: of survey dates, deleted surveys, orders and drawn rail."""
    dates = f"SELECT survey_id, linked FROM {SURVEY_DATES.name}"
    linked, current_dates = dict(tables.db.execute(dates)), UpdateContext(tables).dates
    deleted = linked.keys() - current_dates.keys()
    redated = [(date, name) for name, date in current_dates.items() if linked.get(name, date) != date]
    if deleted or redated:
        ensure_snapshot(tables, path, "remove" if deleted else "redating")
    for survey_id in deleted:
        delete_results(tables, survey_id)
    if redated:
        tables.db.executemany(f"UPDATE {SURVEY_DATES.name} SET linked = ? WHERE survey_id = ?", redated)
    if apply_order_edits(tables, path) or redated:
        link_all_surveys(tables)
    derive_rail_segments(UpdateContext(tables), [])


def _write_survey_row(tables: Tables, row: pd.DataFrame, earlier: pd.DataFrame) -> str:
    """Write `row`, keeping a user's name and date. Return the earliest date that it had."""
    survey_filter, (original_date,) = ("survey_id = ?", row["survey_id"].tolist()), row["surveyed_on"]
    old = tables.read_rows(SURVEY_DATES, *survey_filter)
    date = old["linked"].iloc[0] if old["given"].tolist() == [original_date] else original_date
    if earlier.empty:
        tables.insert_rows(SURVEYS, row)
    else:
        tables.update_rows(SURVEYS, row.drop(columns="name").assign(surveyed_on=date).set_axis(earlier.index))
    tables.delete_where(SURVEY_DATES, *survey_filter)
    tables.insert_rows(SURVEY_DATES, row[["survey_id"]].assign(given=original_date, linked=date))
    return str(min(day or "" for day in (date, *old["linked"])))


def _iter_survey_warnings(context: UpdateContext, survey_id: str) -> Iterator[str]:
    if not context.dates[survey_id] and len(context.dates) > 1:
        yield (
            "It has no date, so it counts as the oldest survey and reports no changes. "
            "Enter `surveyed_on` in the layer `surveys`; the next survey or `rail-gis info` applies it."
        )
    (segment_count, renewed_m), (_, covered_m) = (
        context.tables.db.execute(
            f"SELECT count(*), total(measure_to_m - measure_from_m) FROM {table} "
            "layer = 'rail_segments' AND survey_id = ?",
            [survey_id],
        ).fetchone()
        for table in ("changes WHERE change = 'changed' AND", "coverage WHERE")
    )
    if segment_count >= _MIN_RENEWED_COUNT and renewed_m > _MAX_RENEWED_FRACTION * covered_m:
        yield (
            f"{renewed_m:.0f} of {covered_m:.0f} m of rail read as renewed. If they are not, check `track` "
            "and `facing` in run.toml and the log's km, and process the run again."
        )


def _delete_survey_rows(tables: Tables, layer: Layer, survey_id: str) -> pd.DataFrame:
    """Delete a survey's rows of `layer`, and return those with a value in a user column."""
    filled = " OR ".join(
        [*(f"{quote_identifier(name)} NOT NULL" for name in tables.list_user_columns(layer)), "0"]
    )
    user_rows = tables.read_rows(layer, f"survey_id = ? AND ({filled})", [survey_id])
    tables.delete_where(layer, "survey_id = ?", [survey_id])
    return user_rows


def _restore_user_columns(tables: Tables, layer: Layer, survey_id: str, user_rows: pd.DataFrame) -> None:
    if user_rows.empty:
        return
    key, user_columns = _ROW_KEYS[layer], tables.list_user_columns(layer)
    where, parameters = build_in_clause(key[0], user_rows[key[0]].dropna())
    rows = tables.read_rows(layer, f"survey_id = ? AND {where}", [survey_id, *parameters])[key]
    rows = (
        rows.reset_index()
        .merge(user_rows[[*key, *user_columns]].drop_duplicates(key), on=key)
        .set_index("fid")
    )
    tables.update_rows(layer, rows[user_columns], user_columns)
