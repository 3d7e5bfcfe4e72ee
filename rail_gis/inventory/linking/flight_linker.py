"""Linking the sightings of all flights into assets."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import shapely

from rail_gis.array_types import Array
from rail_gis.inventory.assets.asset_merge import read_pinned_positions
from rail_gis.inventory.linking.flight_registration import MAX_SHIFT_M, FlightShift, register_flight
from rail_gis.inventory.linking.matching import XYZ, Pairs, find_pairs_in_space, match_assets
from rail_gis.inventory.linking.sighting_history import SightingHistory, SurveyChange, select_linking_columns
from rail_gis.inventory.storage.ddl import SHIFT_XYZ
from rail_gis.inventory.storage.tables import build_in_clause
from rail_gis.inventory.storage.update_context import UpdateContext
from rail_gis.schema.asset_classes import ASSET_CLASSES, FLIGHT_LAYERS
from rail_gis.schema.layers import ASSETS, COVERAGE

_GROUND_EQUIPMENT = ("signal", "switch")
_POLE_MOVE_THRESHOLD_M = ASSET_CLASSES["poles"].move_threshold_m
_NOISE_FACTOR = 5  # a move must exceed this multiple of the flight's median displacement
_MAX_MOVE_M = 5.0  # beyond this it is another pole; the next row is 9 m away
_HEIGHT_TOLERANCE_M = 0.9  # insulators on one mast hang farther apart than this
_BETTER_ACCURACY_RATIO = 0.5  # a flight this much more accurate keeps its own positions
_MISALIGNED_WARNING = (
    "Its poles cannot be registered onto the known ones, so no asset is reported as missing or new, and some "
    "may be stored twice. Check the flight's positions; if they are wrong, correct them or remove the survey."
)


class FlightLinker:
    """Links the flights that a `SurveyChange` affects.

    Attributes:
        histories: Each layer's sightings, which `link_surveys` updates.
        surveys: The IDs of the flights to link, oldest first.
    """

    def __init__(self, context: UpdateContext, survey_change: SurveyChange) -> None:
        self._context, self._survey_change = context, survey_change
        self._coverage = context.tables.read_rows(COVERAGE, *build_in_clause("layer", FLIGHT_LAYERS))
        self.histories = {
            name: SightingHistory(
                context, ASSETS[name], survey_change.survey_id, survey_change.sightings.get(name)
            )
            for name in FLIGHT_LAYERS
        }
        for name, history in self.histories.items():
            history.pins = select_linking_columns(ASSETS[name], read_pinned_positions(context, ASSETS[name]))
        self._boxes = self._compute_extents()
        self.surveys = survey_change.list_affected_surveys(context, self._boxes)
        self._shifts: dict[str, FlightShift] = {}

    def link_surveys(self) -> None:
        survey_id = str(self._survey_change.survey_id)
        if survey_id in self.surveys and any(len(history.outdated) for history in self.histories.values()):
            new = {name: history.select_survey(survey_id) for name, history in self.histories.items()}
            old = {name: history.outdated for name, history in self.histories.items()}
            flight_shift = register_flight(_select_anchors(new), _select_anchors(old), self._boxes[survey_id])
            for name, history in self.histories.items():
                history.inherit_ids(_shift_points(new[name], flight_shift.interpolate_shift(new[name])))
        for history in self.histories.values():
            history.unlink_surveys([*self.surveys, self._survey_change.survey_id])
        for survey_id in self.surveys:
            self._link_flight(survey_id)
        for history in self.histories.values():
            history.assign_asset_ids(_apply_stored_shifts(history.rows))

    def _compute_extents(self) -> pd.Series:
        corners = [rows for history in self.histories.values() for rows in (history.rows, history.outdated)]
        for areas in (self._coverage, self._survey_change.old_coverage):
            if areas is not None:
                areas = areas[areas["layer"].isin(FLIGHT_LAYERS)]
                x, y = shapely.bounds(areas["geom"].to_numpy()).reshape(-1, 2).T
                corners.append(pd.DataFrame({"survey_id": areas["survey_id"].repeat(2), "x": x, "y": y}))
        grouped = pd.concat([rows[["survey_id", "x", "y"]] for rows in corners]).groupby("survey_id")
        low, high = grouped.min() - MAX_SHIFT_M, grouped.max() + MAX_SHIFT_M
        return pd.Series(shapely.box(*low.to_numpy(float).T, *high.to_numpy(float).T), low.index)

    def _link_flight(self, survey_id: str) -> None:
        new = {name: history.select_survey(survey_id) for name, history in self.histories.items()}
        existing = {
            name: _apply_stored_shifts(history.select_latest_before(survey_id))
            for name, history in self.histories.items()
        }
        for name, rows in existing.items():
            existing[name] = rows[shapely.contains_xy(self._boxes[survey_id], rows["x"], rows["y"])]
        covered = shapely.union_all(
            self._coverage["geom"][self._coverage["survey_id"] == survey_id].to_numpy()
        )
        flight_shift = self._shifts[survey_id] = register_flight(
            _select_anchors(new), _select_anchors(existing), covered
        )
        accuracy_m, known_accuracy_m = (
            new["poles"]["accuracy_m"].median(),
            self._compute_best_accuracy_m(survey_id, existing["poles"]),
        )
        is_better = accuracy_m < _BETTER_ACCURACY_RATIO * known_accuracy_m
        combined_accuracy_m = np.hypot(accuracy_m, known_accuracy_m)
        is_misaligned = not len(flight_shift.xy) and self._is_misaligned(
            new["poles"], existing["poles"], covered, combined_accuracy_m
        )
        if survey_id == self._survey_change.survey_id:
            self._context.warnings += _warn_gnss_bias(flight_shift, combined_accuracy_m)
            self._context.warnings += [_MISALIGNED_WARNING] if is_misaligned else []
        coverage = self._coverage[:0] if is_misaligned else self._coverage

        moves = new["poles"][:0]
        for name, history in self.histories.items():  # poles come first: what they carry moves with them
            shift_m = flight_shift.interpolate_shift(new[name])
            sightings = _shift_points(new[name], shift_m)
            pairs = self._match_layer(
                history, _undo_pole_moves(sightings, moves), existing[name], bool(len(flight_shift.xy))
            )
            history.link_sightings(
                sightings, existing[name], pairs, survey_id, coverage, self._to_survey_frame
            )
            moved = self._record_moves(history, sightings, existing[name], pairs, bool(len(flight_shift.xy)))
            moves = moved if name == "poles" else moves
            for axis, values in zip(SHIFT_XYZ, shift_m.T, strict=True):
                if not is_better or axis == SHIFT_XYZ[2]:
                    history.set_column(sightings.index[values != 0], axis, values[values != 0])

    def _is_misaligned(
        self, new: pd.DataFrame, existing: pd.DataFrame, covered: Any, accuracy_m: float
    ) -> bool:
        """Return whether a position error may explain the poles of an unregistered flight that match none.

        That holds if unmatched poles of both sides lie within `accuracy_m` of each other, or if both sides
        have several poles in `covered`, the flight's coverage polygon, and none match.
        """
        existing = existing[existing["missed_by"].isna()]
        i, j, _ = self._match_layer(self.histories["poles"], new, existing, is_registered=False)
        new, existing = new.drop(new.index[i]), existing.drop(existing.index[j])
        covered_count = shapely.contains_xy(covered, existing["x"], existing["y"]).sum()
        if not len(i) and min(len(new), covered_count) > 1:
            return True
        return bool(accuracy_m > 0 and len(find_pairs_in_space(new, existing, accuracy_m)[0]))

    def _compute_best_accuracy_m(self, survey_id: str, poles: pd.DataFrame) -> float:
        """Return the median over `poles` of each one's best `accuracy_m` before `survey_id`."""
        earlier = self.histories["poles"].select_earlier(survey_id)
        return float(
            earlier[earlier["chain"].isin(poles["chain"])].groupby("chain")["accuracy_m"].min().median()
        )

    def _match_layer(
        self, history: SightingHistory, sightings: pd.DataFrame, existing: pd.DataFrame, is_registered: bool
    ) -> Pairs:
        new, old, gap_m = history.match_sightings(sightings, existing)
        if history.layer.name == "insulators" and is_registered:
            rise_m = sightings["z"].to_numpy()[new] - existing["z"].to_numpy()[old]
            level = (np.abs(rise_m - (np.median(rise_m) if len(new) else 0)) < _HEIGHT_TOLERANCE_M) | (
                gap_m < _HEIGHT_TOLERANCE_M
            )
            return new[level], old[level], gap_m[level]
        if history.layer.name != "poles":
            return new, old, gap_m
        unmatched_new = np.setdiff1d(np.arange(len(sightings)), new)
        unmatched = np.setdiff1d(np.flatnonzero(existing["missed_by"].isna()), old)
        moved_pairs = match_assets(
            history.layer, sightings.iloc[unmatched_new], existing.iloc[unmatched], _MAX_MOVE_M
        )
        return (
            np.r_[new, unmatched_new[moved_pairs[0]]],
            np.r_[old, unmatched[moved_pairs[1]]],
            np.r_[gap_m, moved_pairs[2]],
        )

    def _record_moves(
        self,
        history: SightingHistory,
        sightings: pd.DataFrame,
        existing: pd.DataFrame,
        pairs: Pairs,
        is_registered: bool,
    ) -> pd.DataFrame:
        """Set `moved_m`, and return the moved sightings with the shift back to their previous position."""
        current, previous = sightings.iloc[pairs[0]], existing.iloc[pairs[1]]
        back_m = previous[XYZ].to_numpy(float) - current[XYZ].to_numpy(float)
        distance_m = np.hypot(*back_m[:, :2].T)
        if is_registered:
            noise_m = _NOISE_FACTOR * np.median(distance_m) if len(distance_m) >= _NOISE_FACTOR else 0.0
        else:
            noise_m = np.nan_to_num(
                np.hypot(current["accuracy_m"].to_numpy(), previous["accuracy_m"].to_numpy()), nan=np.inf
            )
        has_moved = distance_m > np.maximum(noise_m, ASSET_CLASSES[history.layer.name].move_threshold_m)
        # An asset at a user's pinned position has not moved: its earlier position was wrong.
        has_moved &= ~current.index.isin(
            current.index[find_pairs_in_space(current, history.pins, _POLE_MOVE_THRESHOLD_M)[0]]
        )
        history.set_column(current.index[has_moved], "moved_m", distance_m[has_moved].round(2))
        return current[has_moved].assign(**dict(zip(SHIFT_XYZ, back_m[has_moved].T, strict=True)))

    def _to_survey_frame(self, survey_id: str, rows: pd.DataFrame) -> pd.DataFrame:
        anchors = _select_anchors(
            {name: history.select_survey(survey_id) for name, history in self.histories.items()}
        )
        stored = FlightShift(anchors[XYZ[:2]].to_numpy(float), anchors[SHIFT_XYZ].fillna(0).to_numpy(float))
        is_current = survey_id == next(reversed(self._shifts))
        return _shift_points(
            rows, -(self._shifts[survey_id] if is_current else stored).interpolate_shift(rows)
        )


def _select_anchors(flight: dict[str, pd.DataFrame]) -> pd.DataFrame:
    ground_equipment = flight["equipment"][flight["equipment"]["kind"].isin(_GROUND_EQUIPMENT)]
    return pd.concat([flight["poles"].assign(kind="pole"), ground_equipment])


def _shift_points(rows: pd.DataFrame, shift_m: Array) -> pd.DataFrame:
    return rows.assign(**dict(zip(XYZ, (rows[XYZ].to_numpy(float) + shift_m).T, strict=True)))


def _apply_stored_shifts(rows: pd.DataFrame) -> pd.DataFrame:
    return _shift_points(rows, rows[SHIFT_XYZ].fillna(0).to_numpy(float))


def _undo_pole_moves(rows: pd.DataFrame, moved_poles: pd.DataFrame) -> pd.DataFrame:
    i, j, _ = find_pairs_in_space(rows.drop(columns="kind", errors="ignore"), moved_poles, _MAX_MOVE_M)
    shift_m = np.zeros((len(rows), 3))
    shift_m[i] = moved_poles[SHIFT_XYZ].to_numpy(float)[j]
    return _shift_points(rows, shift_m)


def _warn_gnss_bias(flight_shift: FlightShift, accuracy_m: float) -> Iterator[str]:
    shift_m = np.median(np.hypot(*flight_shift.shift_m[:, :2].T)) if len(flight_shift.xy) else 0.0
    if shift_m > max(accuracy_m, _POLE_MOVE_THRESHOLD_M):
        yield (
            f"Its poles all lie {shift_m:.1f} m from the known ones, more than the two flights' stated "
            "accuracy. That is taken as a GNSS bias, not as a change. Check the RTK base's coordinates."
        )
