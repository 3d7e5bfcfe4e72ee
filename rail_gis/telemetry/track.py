"""The sequence of GNSS fixes that every log reader returns."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rail_gis.array_types import Array
from rail_gis.errors import InputError
from rail_gis.io.timestamps import TimeFormat

MIN_SATELLITE_COUNT = 3
MAX_HDOP = 10.0


class Fix(NamedTuple):
    """One position as a log states it. An unknown number is NaN."""

    time_s: float
    lon: float
    lat: float
    height_m: float = np.nan
    is_measured: bool = True  # False for no fix, dead reckoning, manual input or simulation
    satellite_count: float = np.nan
    hdop: float = np.nan


@dataclass(frozen=True)
class GnssTrack:
    """The valid fixes of a log.

    Attributes:
        times_s: (N,) strictly ascending seconds: since the Unix epoch for `ZONED_DATETIME`, since the
            first midnight (UTC) for `TIME_OF_DAY`, and since the start of the video for `SECONDS`.
        lon: (N,) WGS 84 degrees.
        lat: (N,) WGS 84 degrees.
        height_m: (N,) heights as logged; NaN where unknown.
        time_format: The origin of `times_s`.
    """

    times_s: Array
    lon: Array
    lat: Array
    height_m: Array
    time_format: TimeFormat = TimeFormat.ZONED_DATETIME


def build_track(path: Path, fixes: Sequence[Fix] | Array, time_format: TimeFormat) -> GnssTrack:
    """Sort the `fixes` of the file `path` by time, and drop the invalid and the repeated ones.

    Raises:
        InputError: No valid fix remains.
    """
    values = np.array(fixes, float).reshape(-1, len(Fix._fields))
    if not len(values):
        raise InputError(f"{path} has no position with a time. Record or export the track with its times.")
    times_s, lon, lat, height_m, is_measured, satellite_counts, hdop = values.T
    is_valid = np.isfinite(times_s) & (np.abs(lon) <= 180) & (np.abs(lat) <= 90) & ((lon != 0) | (lat != 0))
    is_valid &= (is_measured > 0) & ~(hdop > MAX_HDOP)
    if (satellite_counts > 0).any():  # a logger that does not count satellites writes zeros
        is_valid &= ~(satellite_counts < MIN_SATELLITE_COUNT)
    if not is_valid.any():
        raise InputError(
            f"{path}: all {len(values)} positions are marked as no fix, dead reckoning or imprecise, or are "
            "out of range. Use another log, and wait for a fix before recording."
        )
    rows = np.flatnonzero(is_valid)[np.unique(times_s[is_valid], return_index=True)[1]]
    return GnssTrack(times_s[rows], lon[rows], lat[rows], height_m[rows], time_format)
