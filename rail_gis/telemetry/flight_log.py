"""`FlightLog`, a drone's position and camera settings over time, and its interpolation."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.signal import savgol_filter

from rail_gis.array_types import Array
from rail_gis.errors import InputError

COLUMNS = ["lon", "lat", "altitude_m", "above_take_off_m", "yaw", "pitch", "roll", "focal_35_mm", "zoom"]
METRES_PER_DEGREE = 111_320
_MIN_GAP_S, _MAX_GAP_S = 3.0, 15.0  # the range of the longest interval that is interpolated
_MAX_HOLD_S = 1.0  # a position that is repeated for less is a stale fix, not hovering
_MAX_SPEED_M_S = 100.0
_COARSE_RESOLUTION_M = 5.0
_SMOOTHING_S = 11
_MIN_ROUNDED_ROWS = 5


@dataclass(frozen=True)
class FlightLog:
    """The rows of a drone's log that have a position.

    Attributes:
        path: The file.
        rows: Indexed by ascending time in seconds, with `COLUMNS`; NaN where unknown. `lon` and `lat` are
            WGS 84 degrees. `yaw`, `pitch` and `roll` are gimbal angles in degrees, with pitch -90 at nadir.
        epoch_s: The Unix time at which the index is 0, in the log's time zone; None if it has no dates.
        is_video_clock: Whether the index counts from the start of a video.
    """

    path: Path
    rows: pd.DataFrame
    epoch_s: float | None
    is_video_clock: bool

    @classmethod
    def from_rows(
        cls, path: Path, rows: pd.DataFrame, epoch_s: float | None, is_video_clock: bool
    ) -> FlightLog:
        """Build a log from `rows`, which may lack columns. Rows without a valid position are dropped.

        Raises:
            InputError: Fewer than two rows have a position, or none has a height.
        """
        rows = rows.reindex(columns=COLUMNS).astype(float).sort_index(kind="stable")
        # A receiver without a fix writes zeros.
        rows = rows[(rows["lon"].abs() <= 180) & (rows["lat"].abs() <= 90) & rows[["lon", "lat"]].any(axis=1)]
        rows = rows[~rows.index.duplicated()]
        if len(rows) < 2:
            raise InputError(
                f"{path}: it has fewer than two GNSS positions. Give the flight's track with --poses."
            )
        if rows[["altitude_m", "above_take_off_m"]].isna().all(axis=None):
            raise InputError(f"{path}: it has no heights. Export the track again, with its altitudes.")
        return cls(path, rows[~_find_position_spikes(rows)], epoch_s, is_video_clock)

    @property
    def times_s(self) -> Array:
        """(N,) times of the rows."""
        return np.asarray(self.rows.index, float)

    @cached_property
    def period_s(self) -> float:
        """The usual interval between rows."""
        return float(np.median(np.diff(self.times_s)))

    @cached_property
    def resolution_m(self) -> float:
        """The step of the rounded coordinates: 11 m for four decimals; 0 for over five."""
        degrees = self.rows[["lon", "lat"]].to_numpy()
        for decimals in (4, 5):
            if len(degrees) >= _MIN_ROUNDED_ROWS and np.allclose(degrees, degrees.round(decimals), 0, 1e-9):
                return float(METRES_PER_DEGREE / 10**decimals)
        return 0.0

    def interpolate_positions(self, times_s: Array) -> Array:
        """Return the longitude and latitude at `times_s`, on a new last axis; NaN where the log has a gap."""
        fix_times_s, lonlat = self._fixes
        positions = np.stack([np.interp(times_s, fix_times_s, axis) for axis in lonlat.T], axis=-1)
        return np.where(self._is_covered(times_s)[..., None], positions, np.nan)

    def interpolate_rows(self, times_s: Array) -> pd.DataFrame:
        """Return a row of `COLUMNS` for each of (N,) `times_s`. `lon` and `lat` are NaN in gaps."""
        rows = pd.DataFrame(self.interpolate_positions(times_s), columns=["lon", "lat"])
        for name in COLUMNS[2:]:
            known = self.rows[name].dropna()
            values = np.unwrap(known, period=360) if name in ("yaw", "roll") else known
            rows[name] = np.interp(times_s, known.index, values) if len(known) else np.nan
        return rows

    def _is_covered(self, times_s: Array) -> Array:
        logged_s = self.times_s
        after = np.searchsorted(logged_s, times_s).clip(1, len(logged_s) - 1)
        start_s, end_s = logged_s[after - 1], logged_s[after]
        is_short = end_s - start_s <= np.clip(2.5 * self.period_s, _MIN_GAP_S, _MAX_GAP_S)
        is_at_row = np.minimum(np.abs(times_s - start_s), np.abs(times_s - end_s)) < 0.05
        return np.asarray(is_at_row | (is_short & (start_s <= times_s) & (times_s <= end_s)))

    @cached_property
    def _fixes(self) -> tuple[Array, Array]:
        """The times and (N, 2) positions to interpolate: smoothed if rounded, else without repeats."""
        times_s, lonlat = self.times_s, self.rows[["lon", "lat"]].to_numpy()
        if self.resolution_m > _COARSE_RESOLUTION_M:
            window = int(_SMOOTHING_S / self.period_s) | 1
            runs = np.split(lonlat, np.flatnonzero(np.diff(times_s) > 1.5 * self.period_s) + 1)
            return times_s, np.concatenate(
                [
                    savgol_filter(run, min(window, len(run)), 2, axis=0) if min(window, len(run)) > 3 else run
                    for run in runs
                ]
            )
        is_new = np.r_[True, np.diff(lonlat, axis=0).any(axis=1)]
        held_s = times_s - np.maximum.accumulate(np.where(is_new, times_s, -np.inf))
        keep_mask = is_new | (held_s >= _MAX_HOLD_S)
        return times_s[keep_mask], lonlat[keep_mask]


def to_local_metres(lonlat: Array, origin: Array) -> Array:
    """Return east and north in metres of (..., 2) degrees, from the longitude and latitude `origin`."""
    return np.asarray((lonlat - origin) * METRES_PER_DEGREE * [np.cos(np.radians(origin[1])), 1])


def _find_position_spikes(rows: pd.DataFrame) -> Array:
    """Return a mask of the rows that lie farther from the median of their neighbours than a drone flies."""
    lonlat = rows[["lon", "lat"]]
    medians = lonlat.rolling(5, min_periods=1, center=True).median().to_numpy()
    origin, times = np.median(lonlat, axis=0), rows.index.to_series()
    distances_m = np.linalg.norm(
        to_local_metres(lonlat.to_numpy(), origin) - to_local_metres(medians, origin), axis=1
    )
    window = times.rolling(3, min_periods=1, center=True)
    return np.asarray(distances_m > _MAX_SPEED_M_S * np.maximum(window.max() - window.min(), 0.5))
