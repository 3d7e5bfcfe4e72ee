"""Applying marks from phone photos to the rail segments under them.

A lone mark says nothing about where its rail ends, so it never splits or renews a segment.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from rail_gis.inventory.assets.rail_segments import Reading, SegmentSighting, find_contradicted_fields
from rail_gis.inventory.storage.update_context import HANDHELD_SURVEYS_QUERY, UpdateContext
from rail_gis.inventory.updating.change_detection import locate_intervals
from rail_gis.schema.asset_classes import ROLLING_MARK_FIELDS
from rail_gis.schema.layers import ASSETS

_MARK_COLUMNS = [field.name for field in ROLLING_MARK_FIELDS]
_GRADE_COLUMNS = {"steel_grade", "grade_basis", "sign"}
_RAIL_COLUMNS = ["route", "track", "rail"]
_NEAR_END_REASON = "the photo was taken near the segment's end, so it may show the next rail"


def apply_handheld_marks(
    context: UpdateContext, state: pd.DataFrame, where: str, parameters: Sequence[Any]
) -> tuple[pd.DataFrame, list[pd.DataFrame]]:
    """Confirm and complete segments from the accepted marks of hand-held surveys, in date order.

    Args:
        context: The update's context.
        state: The derived rows of `rail_segments`, indexed by `asset_id`.
        where: An SQL condition on `route` and `track` that selects the tracks of `state`.
        parameters: Its parameters.

    Returns:
        `state` with the marks' values where it had none, and tables of rows for `changes`.
    """
    if not context.handheld_ids:
        return state, []
    marks = context.tables.read_rows(
        ASSETS["rolling_marks"],
        f"survey_id IN ({HANDHELD_SURVEYS_QUERY}) AND status IN ('detected', 'confirmed') AND {where}",
        parameters,
    ).dropna(subset=_RAIL_COLUMNS)
    state, contradictions = state.copy(), []
    for _, mark in marks.iloc[np.argsort(context.get_ranks(marks["survey_id"].to_numpy()))].iterrows():
        seen, day = _to_reading(mark), context.dates[mark["survey_id"]]
        segments = _find_nearby_segments(state, mark, context)
        if not seen or segments.empty:
            continue
        conflicts = {
            asset_id: find_contradicted_fields(_to_entry(segment), seen)
            for asset_id, segment in segments.iterrows()
        }
        matching_ids = [asset_id for asset_id, fields in conflicts.items() if not fields]
        if len(matching_ids) == 1:
            _complete_segment(state, matching_ids[0], seen, day)
        elif not matching_ids:
            contradictions += _describe_contradictions(
                segments.iloc[0], conflicts[segments.index[0]], mark, context
            )
    return state, [locate_intervals(pd.DataFrame(contradictions), context)] if contradictions else []


def _to_reading(row: pd.Series) -> Reading:
    values = row[_MARK_COLUMNS].dropna().to_dict()
    return {name: int(value) if isinstance(value, float) else value for name, value in values.items()}


def _to_entry(segment: pd.Series) -> SegmentSighting:
    laid_year = int(segment["laid_year"]) if pd.notna(segment["laid_year"]) else None
    interval_m = segment["measure_from_m"], segment["measure_to_m"]
    return SegmentSighting(
        0, "", *interval_m, _to_reading(segment), origin=segment["origin"], laid_year=laid_year
    )


def _find_nearby_segments(state: pd.DataFrame, mark: pd.Series, context: UpdateContext) -> pd.DataFrame:
    """Return the segments within the accuracy of `mark`, nearest first. None if one was laid after it."""
    distances_m = np.maximum(
        state["measure_from_m"] - mark["measure_m"], mark["measure_m"] - state["measure_to_m"]
    )
    is_near = (state[_RAIL_COLUMNS] == mark[_RAIL_COLUMNS]).all(axis=1) & (distances_m <= mark["accuracy_m"])
    segments = state.loc[distances_m[is_near & (state["presence"] == "present")].sort_values().index]
    day = context.get_day(mark["survey_id"])
    first_days = np.fmin(
        pd.to_datetime(segments["first_seen"]).to_numpy("datetime64[D]"),
        context.get_days(segments["survey_id"].to_numpy()),
    )
    is_renewal = segments["predecessor_id"].notna() | (segments["origin"] == "work")
    laid_years = segments["laid_year"].astype(float)
    is_newer = (is_renewal & ~(first_days <= day)) | (laid_years > pd.Timestamp(day).year)
    return segments[:0] if is_newer.any() else segments


def _complete_segment(state: pd.DataFrame, asset_id: str, seen: Reading, day: str | None) -> None:
    known = set(_to_reading(state.loc[asset_id]))
    if "steel_grade" in known:
        known |= _GRADE_COLUMNS
    for name in seen.keys() - known:
        state.loc[asset_id, name] = seen[name]
    if day:
        days = [day, *state.loc[asset_id, ["first_seen", "last_seen"]].dropna()]
        state.loc[asset_id, ["first_seen", "last_seen"]] = [min(days), max(days)]


def _describe_contradictions(
    segment: pd.Series, fields: Sequence[str], mark: pd.Series, context: UpdateContext
) -> list[dict[str, Any]]:
    """Return a row of `changes` for each of `fields`, unless a later run has read that rail."""
    if segment["origin"] == "survey" and context.get_day(segment["survey_id"]) > context.get_day(
        mark["survey_id"]
    ):
        return []
    from_m, to_m = mark["measure_m"] - mark["accuracy_m"], mark["measure_m"] + mark["accuracy_m"]
    is_inside = segment["measure_from_m"] <= from_m and to_m <= segment["measure_to_m"]
    return [
        mark[[*_RAIL_COLUMNS, "offset_m", "survey_id"]].to_dict()
        | {
            "change": "contradicted",
            "layer": "rail_segments",
            "asset_id": segment.name,
            "field": name,
            "old_value": str(segment[name]).removesuffix(".0"),
            "new_value": str(_to_reading(mark)[name.removeprefix("laid_")]),
            "earlier_survey_id": segment["survey_id"],
            "doubt": None if is_inside else _NEAR_END_REASON,
            "measure_from_m": mark["measure_m"],
            "measure_to_m": mark["measure_m"],
        }
        for name in fields
    ]
