"""Estimation of the sleeper spacing, which predicts where undetected fasteners are."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from rail_gis.array_types import Array

SAME_SLEEPER_M = 0.18  # twin sleepers under a joint are about 0.3 m apart
PITCH_RANGE_M = (0.4, 0.95)
_SMOOTHING_STEP_COUNT = 15
_MARGIN_M = 0.15  # a fastener nearer than this to the end of the frames may lie mostly outside them
_MAX_ADJACENT_PITCHES = 1.4
_IN_LINE_M = 0.05  # across the track, between successive fasteners of one seat
_EVIDENCE_RADIUS_M, _MIN_PATTERN_FASTENERS = 2.0, 3


@dataclass(frozen=True)
class Sleepers:
    """The sleepers of an interval, sorted by measure."""

    measure_m: Array
    number: Array  # from 1, continuing through intervals that were not recorded
    observed: Array  # False where only the spacing predicts one
    has_regular_spacing: bool = True

    def renumber_from(self, measure_m: float, number: int) -> Sleepers:
        """Shift the numbers so that the sleeper nearest to `measure_m` has `number`."""
        return replace(
            self, number=self.number + number - self.number[np.abs(self.measure_m - measure_m).argmin()]
        )


def find_sleepers(observed_m: Array, recorded_m: Array) -> Sleepers:
    """Return the sleepers at `observed_m`, and those that their spacing predicts in `recorded_m` (N, 2)."""
    pitch_m = estimate_pitches_m(observed_m)
    if pitch_m is None:
        return Sleepers(
            observed_m,
            np.arange(len(observed_m)) + 1,
            np.ones(len(observed_m), bool),
            has_regular_spacing=False,
        )
    expected = [np.zeros(0)]
    for from_m, to_m in recorded_m:
        inside = observed_m[np.searchsorted(observed_m, from_m) : np.searchsorted(observed_m, to_m, "right")]
        # An interval without fasteners continues the spacing from the nearest one.
        anchors = inside if len(inside) else observed_m[[np.abs(observed_m - from_m).argmin()]]
        candidates_m = _extrapolate_sleepers(anchors, np.interp(anchors, observed_m, pitch_m), from_m, to_m)
        expected.append(candidates_m[(candidates_m > from_m + _MARGIN_M) & (candidates_m < to_m - _MARGIN_M)])
    measure_m = np.concatenate([observed_m, *expected])
    order = np.argsort(measure_m)
    measure_m = measure_m[order]
    steps = np.maximum(np.round(np.diff(measure_m) / np.interp(measure_m[1:], observed_m, pitch_m)), 1)
    return Sleepers(measure_m, np.cumsum(np.r_[1, steps]).astype(int), order < len(observed_m))


def find_on_track(fasteners: pd.DataFrame) -> Array:
    """Return a mask of the detections where the frames demonstrably show a track.

    Other scenes give scattered false detections. A track gives a pattern: fasteners face each other across
    a rail, and follow each other in line one sleeper apart.

    Args:
        fasteners: Sorted by `sleeper`, with `rail`, `side`, `measure_m` and `offset_from_rail_m`.
    """
    in_pattern = fasteners.duplicated(["sleeper", "rail"], keep=False)
    seats = fasteners.groupby(["rail", "side"])[["measure_m", "offset_from_rail_m"]]
    for periods in (-1, 1):
        steps_m = seats.diff(periods).abs()
        in_pattern |= steps_m["measure_m"].between(*PITCH_RANGE_M) & (
            steps_m["offset_from_rail_m"] < _IN_LINE_M
        )
    pattern_m = np.sort(fasteners["measure_m"][in_pattern].to_numpy())
    first, last = (
        pattern_m.searchsorted(fasteners["measure_m"] + direction * _EVIDENCE_RADIUS_M)
        for direction in (-1, 1)
    )
    return np.asarray(last - first >= _MIN_PATTERN_FASTENERS)


def find_outliers(observed_m: Array, fastener_counts: Array) -> Array:
    """Return a mask of the single fasteners that lie between two adjacent sleepers, and so are on none."""
    pitch_m, is_outlier = estimate_pitches_m(observed_m), np.zeros(len(observed_m), bool)
    if pitch_m is not None and len(observed_m) > 2:
        is_between_adjacent = observed_m[2:] - observed_m[:-2] < _MAX_ADJACENT_PITCHES * pitch_m[1:-1]
        is_outlier[1:-1] = (
            is_between_adjacent
            & (fastener_counts[1:-1] == 1)
            & (np.minimum(fastener_counts[2:], fastener_counts[:-2]) > 1)
        )
    return is_outlier


def estimate_pitches_m(observed_m: Array) -> Array | None:
    """Return the local median spacing at each sleeper, or None if no step is within `PITCH_RANGE_M`."""
    steps = np.diff(observed_m)
    is_single_pitch = (steps > PITCH_RANGE_M[0]) & (steps < PITCH_RANGE_M[1])
    if not is_single_pitch.any():
        return None
    median_m = (
        pd.Series(steps[is_single_pitch]).rolling(_SMOOTHING_STEP_COUNT, center=True, min_periods=1).median()
    )
    return np.asarray(np.interp(observed_m, observed_m[1:][is_single_pitch], median_m))


def _extrapolate_sleepers(anchors_m: Array, pitch_m: Array, from_m: float, to_m: float) -> Array:
    """Return the expected measures between the anchors, and beyond them to `from_m` and `to_m`."""
    steps = np.round(np.diff(anchors_m) / pitch_m[1:]).astype(int)
    between = [
        np.linspace(anchors_m[index], anchors_m[index + 1], steps[index] + 1)[1:-1]
        for index in np.flatnonzero(steps > 1)
    ]
    before = np.arange(anchors_m[0] - pitch_m[0], from_m, -pitch_m[0])
    after = np.arange(anchors_m[-1] + pitch_m[-1], to_m, pitch_m[-1])
    return np.concatenate([before, *between, after])
