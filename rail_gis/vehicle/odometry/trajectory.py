"""The vehicle's path along the route, from a log of km, of distance with km fixes, or of GNSS."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from rail_gis.array_types import Array
from rail_gis.errors import InputError, RailGisError
from rail_gis.geo.crs import from_lonlat
from rail_gis.geo.linear_referencing.chainage import select_unique_measure
from rail_gis.geo.linear_referencing.map_matching import MAX_LATERAL_DISTANCE_M, match_to_track
from rail_gis.geo.linear_referencing.notation import get_default_unit, parse_address
from rail_gis.geo.linear_referencing.route import Route
from rail_gis.io.tables import Table
from rail_gis.io.timestamps import read_times
from rail_gis.vehicle.odometry.fix_quality import find_invalid_fixes
from rail_gis.vehicle.odometry.log_reader import MAX_GAP_S, OdometryLog
from rail_gis.vehicle.odometry.track_assignment import assign_tracks
from rail_gis.vehicle.run_config import RunConfig

_WHEEL_ERROR = 0.002  # of the distance from the nearest fix, once drift is spread
_UNCHECKED_WHEEL_ERROR = 0.01  # with a single fix, which cannot show drift
_MAX_DRIFT = 0.05
_FIX_TOLERANCE_M = 5.0
_MIN_BASELINE_M = 100.0  # over less, the fixes' error exceeds the wheel's drift
_SPIKE_M = 2.0
_SPIKE_RATE = 10
_NOMINAL_SPEED_M_S = 15.0
_UNOBSERVED_ACCELERATION_M_S2 = 0.1
_TICK_TOLERANCE = 1e-5
_GAP_STEPS = 5  # rows missing from a log before the frames between count as bridged
_GAP_ERROR = 0.1  # of the distance to the nearer row, as the speed in a gap is unknown
_DIRECTIONS = {"1": 1, "f": 1, "forward": 1, "0": 1, "-1": -1, "r": -1, "reverse": -1, "backward": -1}


@dataclass(frozen=True)
class Trajectory:
    """The odometer's measure at increasing ticks. Where `measure_m` is NaN, `reason` is set."""

    ticks: Array
    measure_m: Array
    error_m: Array  # in addition to the run's `accuracy_m`
    bridged: Array
    reason: Array
    is_gnss: bool = False

    def interpolate_ticks(self, ticks: Array) -> tuple[Array, Array, Array, Array]:
        """Interpolate the measure, its error, `bridged` and the reason. A frame needs both rows around it."""
        last = len(self.ticks) - 1
        before = (np.searchsorted(self.ticks, ticks + _TICK_TOLERANCE) - 1).clip(0, last)
        after = np.searchsorted(self.ticks, ticks - _TICK_TOLERANCE).clip(0, last)
        duration = self.ticks[after] - self.ticks[before]
        fraction = (ticks - self.ticks[before]) / np.where(duration > 0, duration, np.inf)
        step_m = self.measure_m[after] - self.measure_m[before]
        measure_m = self.measure_m[before] + fraction * step_m
        reason = np.where(np.isnan(self.measure_m[before]), self.reason[before], self.reason[after])

        outside = ~((ticks >= self.ticks[0] - _TICK_TOLERANCE) & (ticks <= self.ticks[-1] + _TICK_TOLERANCE))
        measure_m[outside], reason[outside] = np.nan, "the odometry log does not reach this frame"

        in_gap = duration > _GAP_STEPS * (np.median(np.diff(self.ticks)) if last else np.inf)
        gap_error_m = in_gap * _GAP_ERROR * np.abs(step_m) * np.minimum(fraction, 1 - fraction)
        error_m = np.maximum(self.error_m[before], self.error_m[after]) + gap_error_m
        return measure_m, error_m, self.bridged[before] | self.bridged[after] | in_gap, reason

    def compute_clock_error_m(self, ticks: Array, sigma: float) -> Array:
        """Return how far the vehicle moves from each of `ticks` within `sigma` ticks."""
        is_valid = np.isfinite(self.measure_m)
        if not is_valid.any():
            return np.zeros(len(ticks))
        shifted = ticks + np.array([[-sigma], [0], [sigma]])
        measures_m = np.interp(shifted, self.ticks[is_valid], self.measure_m[is_valid])
        return np.asarray(np.abs(np.diff(measures_m, axis=0)).max(axis=0))


def estimate_trajectory(run: RunConfig, log: OdometryLog, route: Route) -> Trajectory:
    """Estimate the trajectory from the best source in the log: distance with km fixes, else km, else GNSS."""
    value_counts = log.table.cells.notna().sum()
    if value_counts.get("km") and value_counts.get("distance_m", 0) > value_counts["km"]:
        return _estimate_from_distance(run, _trim_to_distance_rows(log), route)
    if value_counts.get("km"):
        return _estimate_from_km(log.filter_rows(log.table.cells["km"].notna().to_numpy()), route)
    if value_counts.get("lon") and value_counts.get("lat"):
        return _estimate_from_gnss(run, log, route)
    raise InputError(f"{log.table.path} has no km and no position in any row. Add at least one km fix.")


def _trim_to_distance_rows(log: OdometryLog) -> OdometryLog:
    """Return the rows from the first `distance_m` to the last. Those between may lack one."""
    is_finite = log.table.cells["distance_m"].notna().to_numpy()
    trimmed = log.filter_rows(
        (log.ticks >= log.ticks[is_finite][0]) & (log.ticks <= log.ticks[is_finite][-1])
    )
    if trimmed.table.cells["km"].isna().all():
        raise InputError(f"{log.table.path}: no km fix lies among the rows with distance_m. Add one.")
    return trimmed


def _estimate_from_km(log: OdometryLog, route: Route) -> Trajectory:
    ticks = log.ticks
    km, measure_m, reason = _convert_km_to_measures(log.table, ticks, route)
    spikes = _find_spikes(ticks, measure_m)
    reason[spikes] = [f"km {value} in the log is far from the rows around it" for value in km[spikes]]
    measure_m[spikes] = np.nan
    if np.isfinite(measure_m).all() and _has_metre_resolution(km):
        # The km changes less often than the frames, so interpolate between the ticks at which it changes.
        changes = np.flatnonzero(np.diff(km))
        change_ticks = np.r_[ticks[0], (ticks[changes] + ticks[changes + 1]) / 2, ticks[-1]]
        change_measures_m = np.r_[
            measure_m[0], (measure_m[changes] + measure_m[changes + 1]) / 2, measure_m[-1]
        ]
        measure_m = np.interp(ticks, change_ticks, change_measures_m)
    return Trajectory(ticks, measure_m, np.zeros(len(ticks)), np.zeros(len(ticks), bool), reason)


def _has_metre_resolution(km: Array) -> bool:
    steps_m = np.abs(np.diff(km)) * 1000
    is_integral = np.allclose(km * 1000, np.round(km * 1000), rtol=0, atol=1e-6)
    return bool(
        is_integral and (steps_m == 0).any() and steps_m.any() and np.median(steps_m[steps_m > 0]) < 1.5
    )


def _find_spikes(ticks: Array, measure_m: Array) -> Array:
    """Return the rows whose measure jumps and returns immediately, as a mistyped km does."""
    rows = np.flatnonzero(np.isfinite(measure_m))
    steps = np.diff(measure_m[rows])
    if len(rows) < 4 or not steps.any():
        return rows[:0]
    rates = np.abs(steps) / np.diff(ticks[rows])
    is_jump = (np.abs(steps) > _SPIKE_M) & (rates > _SPIKE_RATE * np.median(rates[rates > 0]))
    inner = is_jump[:-1] & is_jump[1:] & (steps[:-1] * steps[1:] < 0)
    return np.asarray(rows[np.r_[is_jump[0] & ~is_jump[1], inner, is_jump[-1] & ~is_jump[-2]]])


def _convert_km_to_measures(table: Table, ticks: Array, route: Route) -> tuple[Array, Array, Array]:
    """Return each row's km, measure and reason for having none. Raises if no km is on the route."""
    km, candidates = _read_km(table, route)
    measure_m = _resolve_repeats(ticks, candidates)
    reason = np.full(len(km), None, object)
    for row in np.flatnonzero(np.isnan(measure_m)):
        text = table.cells["km"].iloc[row]
        if np.isnan(km[row]):
            reason[row] = f"'{text!s:.40}' in the log is not a km"
        elif np.isfinite(candidates[row]).any():
            reason[row] = f"km {text} repeats on route {route.route_id}: write it like 1,6 + 400"
        else:
            reason[row] = (
                f"km {text} is off route {route.route_id}: {route.chainage.explain_missing_km(km[row])}"
            )
    in_metres = np.isfinite(route.km_to_measure(km / 1000)).mean() > 0.5 > np.isfinite(measure_m).mean()
    if np.isnan(measure_m).all() or (in_metres and _has_steps_in_metres(ticks, km)):
        advice = "The values look like metres: write km" if in_metres else "Check the log and the run's route"
        row = np.isnan(measure_m).argmax()
        raise InputError(f"{table.path}, line {table.cells.index[row]}: {reason[row]}. {advice}.")
    return km, measure_m, reason


def _has_steps_in_metres(ticks: Array, km: Array) -> bool:
    """Whether the values change by more than 50 m a frame, or a second, if read as km."""
    return len(km) > 1 and bool(np.nanmedian(np.abs(np.diff(km) / np.diff(ticks))) > 0.05)


def _read_km(table: Table, route: Route) -> tuple[Array, Array]:
    """Return each row's km, and its (N, K) candidate measures."""
    unit = get_default_unit(route.chainage.notation)
    km = table.read_numbers("km", strict=False)  # a number without a unit takes it from the column's name
    candidates = route.chainage.km_to_measures(km)
    for row in np.flatnonzero(np.isnan(km)):
        try:
            address = parse_address(table.cells["km"].iloc[row], unit)
        except RailGisError:
            continue  # the row keeps NaN, and is reported
        km[row], candidates[row] = address.km, route.chainage.address_to_measures(address)
    return km, candidates


def _resolve_repeats(ticks: Array, candidates: Array) -> Array:
    """Where a km occurs twice, select the candidate that continues the motion of the unambiguous rows."""
    measure_m = select_unique_measure(candidates)
    possible = np.flatnonzero(np.isfinite(candidates).any(axis=1))
    for rows in (possible, possible[::-1]):
        for index in np.flatnonzero(np.isnan(measure_m[rows[1:]])) + 1:
            row, last, earlier = rows[index], rows[index - 1], rows[max(int(index) - 2, 0)]
            if np.isnan(measure_m[last]):
                continue
            rate = (measure_m[last] - measure_m[earlier]) / ((ticks[last] - ticks[earlier]) or 1)
            expected_m = measure_m[last] + np.nan_to_num(rate) * (ticks[row] - ticks[last])
            measure_m[row] = candidates[row, np.nanargmin(np.abs(candidates[row] - expected_m))]
    return measure_m


def _estimate_from_distance(run: RunConfig, log: OdometryLog, route: Route) -> Trajectory:
    distance_m, rows = _compute_signed_distance_m(log), np.arange(len(log.ticks))
    travelled_m = np.r_[0, np.cumsum(np.abs(np.diff(distance_m)))]
    has_km = log.table.cells["km"].notna().to_numpy()
    fix_m, reason = np.full(len(rows), np.nan), np.full(len(rows), None, object)
    _, fix_m[has_km], reason[has_km] = _convert_km_to_measures(
        log.table.filter_rows(has_km), log.ticks[has_km], route
    )
    fixes = np.flatnonzero(np.isfinite(fix_m))

    wheel_m, route_m = np.diff(distance_m[fixes]), np.diff(fix_m[fixes])
    direction = np.sign(np.sign(wheel_m * route_m).sum()) or run.ahead
    agree = (
        np.abs(route_m - direction * wheel_m) <= _MAX_DRIFT * np.diff(travelled_m[fixes]) + _FIX_TOLERANCE_M
    )
    if len(agree) and not agree.any():
        cause = f"is {abs(route_m[0]):.0f} m from the fix before, but distance_m differs by {wheel_m[0]:g}"
        log.table.raise_for_invalid_rows("km", rows == fixes[1], cause)
    if not agree.all():  # rows beyond the outer fixes take the result of the nearest pair
        pairs = [
            (np.searchsorted(fixes, rows, side) - 1).clip(0, len(agree) - 1) for side in ("left", "right")
        ]
        reason[~agree[np.array(pairs)].any(axis=0)] = (
            "the km fixes around it disagree with distance_m by over 5 %"
        )

    baseline_m2 = (wheel_m[agree] ** 2).sum()
    is_calibrated = baseline_m2 >= _MIN_BASELINE_M**2
    scale = (wheel_m * route_m)[agree].sum() / baseline_m2 if is_calibrated else direction
    drift_m = np.interp(travelled_m, travelled_m[fixes], (fix_m - scale * distance_m)[fixes])
    error_m = np.minimum(*_compute_anchor_distances(travelled_m, fixes)) * (
        _WHEEL_ERROR if is_calibrated else _UNCHECKED_WHEEL_ERROR
    )
    measure_m = np.where(pd.isna(reason), scale * distance_m + drift_m, np.nan)
    return Trajectory(log.ticks, measure_m, error_m, np.zeros(len(rows), bool), reason)


def _compute_signed_distance_m(log: OdometryLog) -> Array:
    """Return the distance at every row, decreasing while the vehicle reverses."""
    logged = log.table.read_numbers("distance_m")
    is_finite = np.isfinite(logged)
    distance_m = np.interp(log.ticks, log.ticks[is_finite], logged[is_finite])
    if "direction" not in log.table:
        return np.asarray(distance_m)
    labels = log.table.cells["direction"].ffill().bfill().astype(str).str.lower()
    sign = labels.str.replace(r"^\+|\.0$", "", regex=True).map(_DIRECTIONS).to_numpy(float)
    log.table.raise_for_invalid_rows("direction", np.isnan(sign), "is neither forward (1) nor reverse (-1)")
    return np.concatenate([[0], np.cumsum(np.abs(np.diff(distance_m)) * sign[1:])])


def _compute_anchor_distances(values: Array, anchors: Array) -> tuple[Array, Array]:
    """Return the distance of each sorted value to the previous and the next anchor; infinite if none."""
    bounds = np.r_[-np.inf, values[anchors], np.inf]
    before = bounds[np.searchsorted(bounds, values, "right") - 1]
    return values - before, bounds[np.searchsorted(bounds, values)] - values


def _estimate_from_gnss(run: RunConfig, log: OdometryLog, route: Route) -> Trajectory:
    lon, lat = log.table.read_numbers("lon"), log.table.read_numbers("lat")
    measure_m, lateral_m = _project_onto_track(run, route, lon, lat)
    if not (np.abs(lateral_m) <= MAX_LATERAL_DISTANCE_M).any():
        swapped = (np.abs(_project_onto_track(run, route, lat, lon)[1]) <= MAX_LATERAL_DISTANCE_M).any()
        advice = "lon and lat are swapped: exchange the headings" if swapped else "check the run's route"
        raise InputError(
            f"{log.table.path}: no position is within {MAX_LATERAL_DISTANCE_M:.0f} m of the track "
            f"on route {route.route_id}; {advice}."
        )
    lateral_m[find_invalid_fixes(log.table)] = np.nan
    if not (np.abs(lateral_m) <= MAX_LATERAL_DISTANCE_M).any():
        raise InputError(
            f"{log.table.path}: its fix quality marks every position on route {route.route_id} as no fix, "
            "dead reckoning or imprecise. Add km fixes, or correct the quality columns."
        )
    seconds = _estimate_elapsed_s(
        log, np.where(np.abs(lateral_m) <= MAX_LATERAL_DISTANCE_M, measure_m, np.nan)
    )
    match = match_to_track(seconds, measure_m, lateral_m)
    since_s, until_s = _compute_anchor_distances(seconds, np.flatnonzero(~match.is_outlier))
    is_unlocated = np.isnan(match.measure_m) | (since_s + until_s > MAX_GAP_S)
    reason = np.full(len(is_unlocated), None, object)
    reason[is_unlocated] = f"no GNSS position with a valid fix near that moment is on route {route.route_id}"
    bridge_m = (
        np.where(is_unlocated, 0, since_s)
        * np.where(is_unlocated, 0, until_s)
        * _UNOBSERVED_ACCELERATION_M_S2
        / 2
    )
    # The error across the track shows a bias that the scatter does not.
    bias_m = pd.Series(np.abs(lateral_m)).mask(match.is_outlier).ffill().to_numpy()
    error_m = np.sqrt(match.noise_m**2 + bias_m**2 + bridge_m**2)
    bridged = match.is_outlier & np.isfinite(lon + lat)  # a row without a position is only a sparse log
    return Trajectory(
        log.ticks, np.where(is_unlocated, np.nan, match.measure_m), error_m, bridged, reason, is_gnss=True
    )


def _project_onto_track(run: RunConfig, route: Route, lon: Array, lat: Array) -> tuple[Array, Array]:
    measure_m, offset_m = route.project_points(from_lonlat(route.crs, lon, lat))
    lateral_m = offset_m - np.nan_to_num(assign_tracks(run, route, measure_m)[1])
    return measure_m, np.where(np.isfinite(route.measure_to_km(measure_m)), lateral_m, np.nan)


def _estimate_elapsed_s(log: OdometryLog, measure_m: Array) -> Array:
    """Return each row's seconds since the first. A log without times assumes `_NOMINAL_SPEED_M_S`."""
    if log.time_format:
        return np.asarray(log.ticks - log.ticks[0])
    if "time" in log.table and log.table.cells["time"].notna().all():
        seconds = read_times(log.table)[0]
        if (np.diff(seconds) > 0).all():
            return np.asarray(seconds - seconds[0])
    is_finite = np.isfinite(measure_m)
    rates = np.abs(np.diff(measure_m[is_finite]) / np.diff(log.ticks[is_finite]))
    metres_per_frame = np.median(rates[rates > 0]) if rates.any() else 1.0
    return np.asarray((log.ticks - log.ticks[0]) * metres_per_frame / _NOMINAL_SPEED_M_S)
