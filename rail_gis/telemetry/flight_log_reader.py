"""Reading a drone's log from an SRT, GPX or CSV file."""

from pathlib import Path

import pandas as pd

from rail_gis.errors import InputError
from rail_gis.io.tables import TABLE_SUFFIXES, read_table
from rail_gis.io.timestamps import TimeFormat, read_times
from rail_gis.telemetry.flight_log import FlightLog
from rail_gis.telemetry.gpx import read_gpx
from rail_gis.telemetry.srt import read_srt

_COLUMNS = {
    "time": ["time_s", "datetime_utc", "datetime", "timestamp", "time_utc", "utc", "seconds"],
    "lon": ["longitude", "long", "lng"],
    "lat": ["latitude"],
    "altitude_m": [
        "altitude",
        "alt",
        "abs_alt",
        "altitude_above_sea_level_meters",
        "elevation",
        "ele",
        "z",
        "height",
        "height_m",
    ],
    "altitude_ft": ["altitude_above_sea_level_feet", "altitude_feet"],
    "above_take_off_m": ["rel_alt", "relative_altitude", "height_above_takeoff_meters"],
    "above_take_off_ft": ["height_above_takeoff_feet"],
    # The plain headings come last: in a log that has both, they are the aircraft's angles.
    "gimbal_yaw": ["gb_yaw", "gimbal_heading_degrees", "yaw"],
    "gimbal_pitch": ["gb_pitch", "gimbal_pitch_degrees", "pitch"],
    "gimbal_roll": ["gb_roll", "gimbal_roll_degrees", "roll"],
}
_METRES_PER_FOOT = 0.3048
_MIN_UNIX_TIME_S, _MAX_UNIX_TIME_S = 1e9, 1e10


def read_flight_log(path: Path) -> FlightLog:
    """Read the log at `path`, whose suffix determines the format.

    Raises:
        InputError: The format is unknown, or the file is invalid or lacks times, positions or heights.
    """
    suffix = path.suffix.lower()
    if suffix == ".srt":
        return read_srt(path)
    if suffix == ".gpx":
        track = read_gpx(path)
        rows = pd.DataFrame({"lon": track.lon, "lat": track.lat, "altitude_m": track.height_m}, track.times_s)
        return FlightLog.from_rows(path, rows, 0, is_video_clock=False)
    if suffix in TABLE_SUFFIXES:
        return _read_log_table(path)
    raise InputError(f"{path}: the track of a video must be an SRT, GPX or CSV file.")


def _read_log_table(path: Path) -> FlightLog:
    table = read_table(path, _COLUMNS, required=("time", "lon", "lat"))
    table = table.filter_rows(table.cells["time"].notna().to_numpy())
    times_s, time_format = read_times(table)
    rows = pd.DataFrame(index=times_s)
    for name in table.cells.columns.drop("time"):
        if name.endswith("_ft"):
            rows[name.removesuffix("_ft") + "_m"] = table.read_numbers(name) * _METRES_PER_FOOT
        else:
            rows[name.removeprefix("gimbal_")] = table.read_numbers(name)
    if times_s.max() > _MAX_UNIX_TIME_S:
        raise InputError(
            f"{path}: time reaches {times_s.max():.0f}. Give it in seconds, or as date and time."
        )
    has_dates = times_s[0] > _MIN_UNIX_TIME_S
    is_video_clock = not has_dates and (time_format == TimeFormat.SECONDS or times_s[0] < 60)
    return FlightLog.from_rows(path, rows, 0 if has_dates else None, is_video_clock)
