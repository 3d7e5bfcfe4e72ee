"""Linking the sightings of the runs on one track into assets."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import shapely

from rail_gis.array_types import Array
from rail_gis.inventory.assets.asset_merge import read_pinned_positions
from rail_gis.inventory.linking.correspondences import Sightings
from rail_gis.inventory.linking.matching import INTERVAL_COLUMNS, MARK_IDENTITY_COLUMNS
from rail_gis.inventory.linking.run_registration import (
    MAX_GROSS_SHIFT_M,
    NO_SHIFT,
    RunShift,
    estimate_gross_shift_m,
    register_run,
)
from rail_gis.inventory.linking.sighting_history import SightingHistory, SurveyChange, select_linking_columns
from rail_gis.inventory.storage.ddl import END_SHIFTS, SIGHTING_TABLES
from rail_gis.inventory.storage.tables import build_in_clause
from rail_gis.inventory.storage.update_context import UpdateContext, generate_asset_ids
from rail_gis.schema.asset_classes import ASSET_CLASSES, RUN_LAYERS
from rail_gis.schema.layers import ASSETS, COVERAGE

TrackKey = tuple[str | None, str | None]
"""A route's ID and a track's name."""

TRACK_WHERE_CLAUSE = "route IS ? AND track IS ?"
_SEGMENT_LAYER = "rail_segments"
_POINT_LAYERS = [name for name in RUN_LAYERS if name != _SEGMENT_LAYER]
_DEFAULT_ACCURACY_M, _SAME_LOG_ACCURACY_M = 1.0, 0.05
_MIN_AMBIGUOUS_LENGTH_M = 20.0  # shorter intervals, as at a run's ends, give no warning


def list_affected_tracks(context: UpdateContext, survey_change: SurveyChange) -> list[TrackKey]:
    """List the tracks on which the changed survey has, or had, sightings or coverage."""
    where, parameters = ("survey_id = ?", [survey_change.survey_id]) if survey_change.survey_id else ("1", [])
    tracks = {
        track
        for table in (*(SIGHTING_TABLES[name].name for name in RUN_LAYERS), COVERAGE.name)
        for track in context.tables.db.execute(
            f"SELECT DISTINCT route, track FROM {table} WHERE {where}", parameters
        )
    }
    for rows in (*(survey_change.sightings.get(name) for name in RUN_LAYERS), survey_change.old_coverage):
        if rows is not None:
            tracks.update(rows[["route", "track"]].drop_duplicates().itertuples(index=False, name=None))
    return sorted(tracks - {(None, None)}, key=str)


class TrackLinker:
    """Links the runs on one track that a `SurveyChange` affects.

    Attributes:
        histories: Each layer's sightings, which `link_surveys` updates.
        surveys: The IDs of the runs to link, oldest first.
    """

    def __init__(self, context: UpdateContext, survey_change: SurveyChange, track: TrackKey) -> None:
        self._context, self._survey_change, self._track = context, survey_change, track
        self._coverage = context.tables.read_rows(COVERAGE, TRACK_WHERE_CLAUSE, track)
        incoming = {
            name: self._select_track_rows(survey_change.sightings[name])
            for name in RUN_LAYERS
            if name in survey_change.sightings
        }
        extents = self._compute_run_extents(incoming)
        boxes = pd.Series(
            shapely.box(extents["min"] - MAX_GROSS_SHIFT_M, 0, extents["max"] + MAX_GROSS_SHIFT_M, 1),
            extents.index,
        )
        self.surveys = survey_change.list_affected_surveys(context, boxes)
        affected = extents[extents.index.isin([*self.surveys, survey_change.survey_id])]
        measure_range_m = [
            affected["min"].min() - 2 * MAX_GROSS_SHIFT_M,
            affected["max"].max() + 2 * MAX_GROSS_SHIFT_M,
        ]
        on_track, surveys = build_in_clause("survey_id", extents.index)
        self.histories = {}
        for name in RUN_LAYERS:
            near = [-np.inf, np.inf] if name == _SEGMENT_LAYER else measure_range_m
            where, parameters = f"{TRACK_WHERE_CLAUSE} AND measure_m BETWEEN ? AND ?", [*track, *near]
            history = self.histories[name] = SightingHistory(
                context,
                ASSETS[name],
                survey_change.survey_id,
                incoming.get(name),
                f"{on_track} AND {where}",
                surveys + parameters,
            )
            if name != _SEGMENT_LAYER:
                history.pins = select_linking_columns(
                    ASSETS[name], read_pinned_positions(context, ASSETS[name], where, parameters)
                )
        self._shifts: dict[str, RunShift] = {}

    def link_surveys(self) -> None:
        if self._survey_change.survey_id in self.surveys and any(
            len(h.outdated) for h in self.histories.values()
        ):
            self._inherit_ids(str(self._survey_change.survey_id))
        for history in self.histories.values():
            history.unlink_surveys([*self.surveys, self._survey_change.survey_id])
        self._copy_segment_readings_to_marks()
        for survey_id in self.surveys:
            self._link_run(survey_id)
        self._assign_asset_ids()

    def _select_track_rows(self, rows: pd.DataFrame) -> pd.DataFrame:
        route, track = self._track
        return rows[(rows["route"].to_numpy() == route) & (rows["track"].to_numpy() == track)]

    def _compute_run_extents(self, incoming: dict[str, pd.DataFrame]) -> pd.DataFrame:
        """Return each run's `min` and `max` measure on the track. The queries use an index."""
        ends: list[tuple[Any, ...]] = []
        for name in RUN_LAYERS:
            for aggregate, column in zip(
                ("min", "max"), INTERVAL_COLUMNS if name == _SEGMENT_LAYER else ["measure_m"] * 2, strict=True
            ):
                ends += self._context.tables.db.execute(
                    f"SELECT survey_id, (SELECT {aggregate}({column}) FROM {SIGHTING_TABLES[name].name} "
                    f"WHERE survey_id = surveys.survey_id AND {TRACK_WHERE_CLAUSE}) FROM surveys",
                    self._track,
                )
        old = self._survey_change.old_coverage
        for rows in (
            self._coverage,
            *incoming.values(),
            *([] if old is None else [self._select_track_rows(old)]),
        ):
            for survey_id, survey_rows in rows.groupby("survey_id"):
                measure_m = survey_rows[
                    INTERVAL_COLUMNS if INTERVAL_COLUMNS[0] in survey_rows else ["measure_m"]
                ].to_numpy()
                ends += [(survey_id, measure_m.min()), (survey_id, measure_m.max())]
        table = pd.DataFrame(ends, columns=["survey_id", "measure_m"]).astype({"measure_m": float}).dropna()
        return table.groupby("survey_id")["measure_m"].agg(["min", "max"])

    def _inherit_ids(self, survey_id: str) -> None:
        """Give a reprocessed run's sightings their previous IDs, allowing for a corrected odometry log."""
        new = {name: history.select_survey(survey_id) for name, history in self.histories.items()}
        moved = self._estimate_log_correction(survey_id)
        new = {name: _shift_measures(rows, moved) for name, rows in new.items()}
        old = {name: self.histories[name].outdated.assign(shift_m=0.0, origin=0) for name in _POINT_LAYERS}
        shift = register_run({name: new[name] for name in _POINT_LAYERS}, old, _SAME_LOG_ACCURACY_M)
        for name, history in self.histories.items():
            history.inherit_ids(_shift_measures(new[name], shift))

    def _estimate_log_correction(self, survey_id: str) -> RunShift:
        if self._survey_change.old_coverage is None:
            return NO_SHIFT
        new_m, old_m = (
            np.array([rows[INTERVAL_COLUMNS[0]].min(), rows[INTERVAL_COLUMNS[1]].max()])
            for rows in (
                self._coverage[self._coverage["survey_id"] == survey_id],
                self._select_track_rows(self._survey_change.old_coverage),
            )
        )
        same_length = abs(np.ptp(new_m) - np.ptp(old_m)) < 0.1 + 0.01 * np.ptp(new_m)
        return RunShift(new_m, old_m - new_m, np.zeros(2)) if same_length else NO_SHIFT

    def _copy_segment_readings_to_marks(self) -> None:
        """Match marks by their rail segment's voted reading, because a single mark may be misread."""
        marks, segments = self.histories["rolling_marks"], self.histories[_SEGMENT_LAYER].rows
        segments = segments[segments[list(MARK_IDENTITY_COLUMNS)].notna().any(axis=1)].sort_values(
            INTERVAL_COLUMNS[0]
        )
        by_rail = dict(iter(segments.groupby(["survey_id", "rail"])))
        readings = []
        for rail, rows in marks.rows.groupby(["survey_id", "rail"]):
            if rail in by_rail:
                measure_m = rows["measure_m"].to_numpy()
                enclosing = by_rail[rail].iloc[
                    (by_rail[rail][INTERVAL_COLUMNS[0]].searchsorted(measure_m) - 1).clip(0)
                ]
                inside = (enclosing[INTERVAL_COLUMNS[0]].to_numpy() <= measure_m) & (
                    measure_m <= enclosing[INTERVAL_COLUMNS[1]].to_numpy()
                )
                readings.append(enclosing.set_axis(rows.index)[inside])
        for name in MARK_IDENTITY_COLUMNS if readings else ():
            voted = pd.concat([rows[name] for rows in readings])
            marks.set_column(voted.index, name, voted.to_numpy())

    def _link_run(self, survey_id: str) -> None:
        new = {name: self.histories[name].select_survey(survey_id) for name in _POINT_LAYERS}
        existing = {
            name: _apply_stored_shifts(self.histories[name].select_latest_before(survey_id))
            for name in _POINT_LAYERS
        }
        if handheld_ids := self._context.handheld_ids:
            # A phone's position is too inexact to tell one mark from the next, or to register a run.
            existing = {
                name: rows[~rows["survey_id"].isin(handheld_ids) & (survey_id not in handheld_ids)]
                for name, rows in existing.items()
            }
        shift = self._shifts[survey_id] = self._register_run(survey_id, new, existing)
        for name in _POINT_LAYERS:
            history, sightings = self.histories[name], _shift_measures(new[name], shift)
            history.set_column(
                sightings.index,
                "shift_m",
                _null_if_zero(shift.interpolate_shift(new[name]["measure_m"].to_numpy())),
            )
            pairs = history.match_sightings(sightings, existing[name])
            history.link_sightings(
                sightings, existing[name], pairs, survey_id, self._coverage, self._to_survey_frame
            )
            if ASSET_CLASSES[name].is_on_sleepers:
                matched = new[name].iloc[pairs[0]]
                ambiguous = matched[~shift.is_confident_at(matched["measure_m"].to_numpy())]
                history.set_column(ambiguous.index, "loose", 1)
                if self._survey_change.survey_id in (survey_id, *existing[name]["survey_id"].unique()):
                    self._context.warnings += self._warn_ambiguous_sleepers(
                        np.sort(ambiguous["measure_m"].to_numpy())
                    )

    def _register_run(self, survey_id: str, new: Sightings, existing: Sightings) -> RunShift:
        history = self.histories[_SEGMENT_LAYER]
        segments, earlier = history.select_survey(survey_id), history.select_earlier(survey_id)
        earlier = earlier.assign(
            **{end: earlier[end] + earlier[name].fillna(0) for end, name in END_SHIFTS.items()}
        )
        gross_m = estimate_gross_shift_m(segments, earlier)
        if gross_m:
            new = {
                name: _shift_measures(rows, NO_SHIFT.add_gross_shift(gross_m)) for name, rows in new.items()
            }
            existing = {name: rows.assign(shift_m=0.0) for name, rows in existing.items()}
            self._context.warnings.append(
                f"Two runs on track {self._track[1]} differ by {abs(gross_m):.0f} m in their km. The older "
                "one's km stand. If its log is the wrong one, correct it and process that run again."
            )
        shift = register_run(
            new, existing, np.hypot(_compute_accuracy_m(new), _compute_accuracy_m(existing))
        ).add_gross_shift(gross_m)
        for end, name in END_SHIFTS.items():
            history.set_column(
                segments.index, name, _null_if_zero(shift.interpolate_shift(segments[end].to_numpy()))
            )
        return shift

    def _to_survey_frame(self, survey_id: str, rows: pd.DataFrame) -> pd.DataFrame:
        shift = self._shifts.get(survey_id)
        if shift is None:
            survey_rows = pd.concat(
                [self.histories[name].select_survey(survey_id) for name in _POINT_LAYERS]
            ).sort_values("measure_m")
            knots = (
                survey_rows["measure_m"].to_numpy(),
                survey_rows["shift_m"].fillna(0).to_numpy(),
                np.zeros(len(survey_rows)),
            )
            shift = RunShift(*knots) if len(survey_rows) else NO_SHIFT
        return rows.assign(measure_m=shift.to_run_measures(rows["measure_m"].to_numpy()))

    def _assign_asset_ids(self) -> None:
        for name in _POINT_LAYERS:
            history = self.histories[name]
            rows, _, gap_m = history.assign_asset_ids(_apply_stored_shifts(history.rows))
            if ASSET_CLASSES[name].is_on_sleepers:
                # A fastener that a user added has no sightings that could register the run.
                for survey_id, survey_rows in history.rows.iloc[rows[gap_m > _SAME_LOG_ACCURACY_M]].groupby(
                    "survey_id"
                ):
                    is_confident = self._shifts.get(survey_id, NO_SHIFT).is_confident_at(
                        survey_rows["measure_m"].to_numpy()
                    )
                    history.set_column(survey_rows.index[~is_confident], "loose", 1)
        segments = self.histories[_SEGMENT_LAYER]  # provisional IDs, until the segments are derived
        unassigned = segments.rows.index[segments.rows["asset_id"].isna()]
        segments.set_column(unassigned, "asset_id", generate_asset_ids(len(unassigned)))
        segments.rows["is_first"] = False

    def _warn_ambiguous_sleepers(self, measure_m: Array) -> Iterator[str]:
        route = self._context.routes.get(str(self._track[0]))
        length_m = np.diff(measure_m).clip(max=1).sum()
        if route and length_m > _MIN_AMBIGUOUS_LENGTH_M:
            first, last = route.measure_to_km_text(measure_m[[0, -1]].clip(0, route.length_m))
            yield (
                f"On {length_m:.0f} m of track {self._track[1]}, between km {first} and {last}, nothing "
                "ties two runs to the same sleepers, so a fastener may be compared with its neighbour. "
                "Changes there carry a doubt. A web camera, or an exact log with its `accuracy_m`, "
                "would settle it."
            )


def _compute_accuracy_m(run: Sightings) -> float:
    stated = pd.concat([rows["accuracy_m"] for rows in run.values()]).dropna()
    return float(stated.median()) if len(stated) else _DEFAULT_ACCURACY_M


def _shift_measures(rows: pd.DataFrame, shift: RunShift) -> pd.DataFrame:
    names = rows.columns.intersection(["measure_m", *INTERVAL_COLUMNS])
    return rows.assign(
        **{name: rows[name] + shift.interpolate_shift(rows[name].to_numpy()) for name in names}
    )


def _apply_stored_shifts(rows: pd.DataFrame) -> pd.DataFrame:
    shift_m = rows["shift_m"].fillna(0)
    return rows.assign(measure_m=rows["measure_m"] + shift_m, shift_m=shift_m)


def _null_if_zero(shift_m: Array) -> Array:
    return np.where(shift_m == 0, np.nan, shift_m)
