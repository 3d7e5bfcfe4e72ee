"""Along-track alignment of the passes over the same sleepers: several cameras, or a vehicle that reverses."""

import numpy as np
import pandas as pd

from rail_gis.array_types import Array
from rail_gis.geo.linear_referencing import intervals
from rail_gis.schema.asset_classes import FAULTS
from rail_gis.vehicle.fasteners.classification import CLEAR_FAULT_ODDS, SEAT_COLUMNS
from rail_gis.vehicle.fasteners.sleeper_spacing import SAME_SLEEPER_M, estimate_pitches_m

_MIN_STEP_M = 0.05  # a shorter step between frames is odometry noise at a standstill
_MIN_SHARED_SLEEPERS, _SMOOTHING_SLEEPERS = 3, 9
_MIN_CORRECTION_M = 0.05  # a smaller offset is within the scatter of the boxes
_SLEEPER_OFFSETS = (0, -1, 1, -2, 2)  # in order of preference


def compute_pass_numbers(measure_m: Array) -> Array:
    """Return, for frames in recording order, how often the vehicle has reversed before each."""
    steps_m = pd.Series(np.diff(measure_m, prepend=measure_m[:1]))
    direction = np.sign(steps_m.where(steps_m.abs() > _MIN_STEP_M)).ffill()
    return np.asarray((direction.diff().abs() > 0).cumsum())


class PassAligner:
    """Shifts each pass onto those before it. A pass keeps its last shift beyond the shared sleepers."""

    def __init__(self) -> None:
        self._shifts_m: dict[tuple[int, int], float] = {}
        self.max_shift_m = 0.0

    def append_aligned(self, aligned: pd.DataFrame | None, boxes: pd.DataFrame) -> pd.DataFrame:
        """Return `aligned` followed by `boxes`, whose `measure_m` is corrected by `camera` and `pass`."""
        boxes = boxes.reset_index(drop=True)
        first_row = 0 if aligned is None else len(aligned)
        result = pd.concat([aligned, boxes], ignore_index=True)
        measure_m = result["measure_m"].to_numpy(copy=True)
        is_aligned = np.arange(len(result)) < first_row
        for key, rows in sorted(boxes.groupby(["camera", "pass"]).indices.items()):
            pass_rows = first_row + rows
            shift_m = np.full(len(rows), self._shifts_m.get(key, 0.0))
            is_reference = is_aligned & (result[["camera", "pass"]].to_numpy() != key).any(axis=1)
            if is_reference.any():
                shift_m += _estimate_shift_m(
                    result.iloc[pass_rows].assign(measure_m=measure_m[pass_rows] + shift_m),
                    result[is_reference].assign(measure_m=measure_m[is_reference]),
                )
            self._shifts_m[key] = float(shift_m[measure_m[pass_rows].argmax()])
            self.max_shift_m = max(self.max_shift_m, float(np.abs(shift_m).max()))
            measure_m[pass_rows] += shift_m
            is_aligned[pass_rows] = True
        return result.assign(measure_m=measure_m)


def _estimate_shift_m(boxes: pd.DataFrame, reference: pd.DataFrame) -> Array:
    """Return the shift of each box onto the sleepers of `reference`; 0 if they share too few."""
    sleepers_m, reference_m = _locate_sleepers_m(boxes), _locate_sleepers_m(reference)
    pitches_m = estimate_pitches_m(reference_m)
    if pitches_m is None:
        return np.zeros(len(boxes))
    pitch_m = float(np.median(pitches_m))
    offsets_m = reference_m[pd.Index(reference_m).get_indexer(sleepers_m, "nearest")] - sleepers_m
    is_shared = np.abs(offsets_m) < 0.6 * pitch_m
    if is_shared.sum() < _MIN_SHARED_SLEEPERS:
        return np.zeros(len(boxes))
    unwrapped_m = pd.Series(np.unwrap(offsets_m[is_shared], period=pitch_m))
    smooth_m = unwrapped_m.rolling(_SMOOTHING_SLEEPERS, 1, center=True).median()
    smooth_m -= pitch_m * round(smooth_m.median() / pitch_m)
    shift_m = np.interp(boxes["measure_m"], sleepers_m[is_shared], smooth_m)
    # The spacing gives the shift only modulo the pitch. Faults in both passes resolve the rest.
    shift_m += pitch_m * max(
        _SLEEPER_OFFSETS,
        key=lambda offset: _count_shared_faults(boxes, shift_m + offset * pitch_m, reference),
    )
    return np.asarray(shift_m * (np.abs(shift_m).max() > _MIN_CORRECTION_M))


def _locate_sleepers_m(boxes: pd.DataFrame) -> Array:
    sleeper = intervals.group_by_gap(boxes["measure_m"].to_numpy(), SAME_SLEEPER_M)
    return np.asarray(boxes["measure_m"].groupby(sleeper).median())


def _count_shared_faults(boxes: pd.DataFrame, shift_m: Array, reference: pd.DataFrame) -> int:
    """Count the sleepers on which `boxes`, shifted, and `reference` show a clear fault on the same seat."""
    faults, reference_faults = (
        rows.loc[
            rows["is_complete"] & (rows[list(FAULTS)].max(axis=1) > CLEAR_FAULT_ODDS),
            [*SEAT_COLUMNS, "measure_m"],
        ]
        .astype(dict.fromkeys(SEAT_COLUMNS, str))
        .sort_values("measure_m")
        for rows in (boxes.assign(measure_m=boxes["measure_m"] + shift_m), reference)
    )
    pairs = pd.merge_asof(
        faults,
        reference_faults.assign(is_shared=True),
        "measure_m",
        by=SEAT_COLUMNS,
        direction="nearest",
        tolerance=SAME_SLEEPER_M,
    ).dropna()
    return len(_locate_sleepers_m(pairs))
