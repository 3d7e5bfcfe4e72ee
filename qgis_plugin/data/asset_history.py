"""Queries for an asset's observations and history."""

from __future__ import annotations

from pathlib import Path

from qgis.core import QgsExpression
from qgis.PyQt.QtCore import QDateTime, Qt

from .queries import Row, build_equality_filter, build_in_filter, format_value, read_internal_rows, read_rows

_SIGHTING_FIELDS = ("condition", "kind", "text", "mill", "steel_grade", "year", "profile")
_MAX_MARK_COUNT = 8
_MAX_ORDER_ASSET_COUNT = 20


def read_asset_observations(inventory: Path, table: str, assets: list[Row]) -> list[Row]:
    """Return the observations of `assets`, newest first, then by score.

    For segments, include those of their rolling marks.
    """
    ids = [asset["asset_id"] for asset in assets]
    if table == "rail_segments":
        ids += [mark["asset_id"] for segment in assets for mark in _read_segment_marks(inventory, segment)]
    dates_by_survey = {
        survey["survey_id"]: survey["surveyed_on"] or "" for survey in read_rows(inventory, "surveys")
    }
    rows = [
        row | {"surveyed_on": dates_by_survey.get(row["survey_id"], "")}
        for row in read_rows(inventory, "observations", build_in_filter("asset_id", ids))
    ]
    return sorted(
        rows, key=lambda row: (row["surveyed_on"], bool(row["crop"]), row["score"] or 0), reverse=True
    )


def read_row_observations(inventory: Path, table: str, row: Row) -> list[Row]:
    """Return the observations of the asset that `row` is or refers to, or of a work order's assets."""
    if row.get("asset_id"):
        return read_asset_observations(inventory, table, [row])
    if not (row.get("asset_ids") and row["layer"]):
        return []
    asset_filter = build_in_filter(
        "asset_id", row["asset_ids"].replace(" ", "").split(",")[:_MAX_ORDER_ASSET_COUNT]
    )
    return read_asset_observations(inventory, row["layer"], read_rows(inventory, row["layer"], asset_filter))


def read_asset_history(inventory: Path, table: str, asset: Row) -> list[tuple[str, str]]:
    """Return (date, description) for each sighting, change and decision of `asset`, newest first."""
    surveys = {survey["survey_id"]: survey for survey in read_rows(inventory, "surveys")}
    events = []
    for sighting in read_internal_rows(inventory, f"{table}_seen", "asset_id", asset["asset_id"] or ""):
        if survey := surveys.get(sighting["survey_id"]):
            values = " ".join(
                _format_enum_value(sighting[name])
                for name in (["text"] if sighting.get("text") else _SIGHTING_FIELDS)
                if sighting.get(name)
            )
            events.append(
                (survey["surveyed_on"], f"Seen by {survey['name']}" + (f": {values}" if values else ""))
            )
    for change in read_rows(inventory, "changes", build_equality_filter(asset_id=asset["asset_id"] or "")):
        if change["change"]:  # a row without one no longer holds
            events.append((change["surveyed_on"], _describe_change(change)))
    decisions = [
        *read_rows(inventory, "past_decisions", build_equality_filter(asset_id=asset["asset_id"] or "")),
        asset,
    ]
    events += [
        (format_local_time(row["reviewed_at"]), _describe_decision(row))
        for row in decisions
        if row["reviewed_at"]
    ]
    return [
        (date or "undated", description)
        for date, description in sorted(events, key=lambda event: event[0] or "")[::-1]
    ]


def format_local_time(utc_timestamp: str) -> str:
    return str(
        QDateTime.fromString(utc_timestamp, Qt.DateFormat.ISODateWithMs)
        .toLocalTime()
        .toString("yyyy-MM-dd HH:mm")
    )


def _read_segment_marks(inventory: Path, segment: Row) -> list[Row]:
    start, end = (QgsExpression.quotedValue(segment[name]) for name in ("measure_from_m", "measure_to_m"))
    same_rail = build_equality_filter(
        **{name: segment[name] for name in ("route", "track", "rail", "survey_id")}
    )
    marks = read_rows(
        inventory, "rolling_marks", f"{same_rail} AND measure_m >= {start} AND measure_m <= {end}"
    )
    return sorted(marks, key=lambda mark: -(mark["confidence"] or 0))[:_MAX_MARK_COUNT]


def _describe_decision(row: Row) -> str:
    if row["status"] in ("confirmed", "rejected"):
        description = row["status"].capitalize()
    else:
        description = "Site visit requested" if row.get("site_visit") else "Reviewed"
    return f"{description} by {format_value(row['reviewed_by'])}"


def _describe_change(change: Row) -> str:
    text = _format_enum_value(change["change"]).capitalize()
    if change["change"] == "moved":
        return f"{text} by {format_value(change['distance_m'])} m"
    if change["change"] == "contradicted":
        recorded, seen = (format_value(change[name]) for name in ("old_value", "new_value"))
        return f"Recorded as {recorded}, but seen as {seen}"
    if change["change"] == "changed":
        old_value, new_value = (_format_enum_value(change[name]) for name in ("old_value", "new_value"))
        return f"{text} from {old_value} to {new_value}"
    return text


def _format_enum_value(value: object) -> str:
    return format_value(value).replace("_", " ")
