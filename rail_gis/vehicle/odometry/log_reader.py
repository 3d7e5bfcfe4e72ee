"""Reading an odometry log, and converting frame numbers to its ticks."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from rail_gis.array_types import Array
from rail_gis.errors import InputError, RailGisError
from rail_gis.io.tables import Table, normalize_name, read_table
from rail_gis.io.timestamps import SECONDS_PER_DAY, TimeFormat, read_times
from rail_gis.telemetry.gpmf import read_gpmf
from rail_gis.telemetry.gpx import read_gpx
from rail_gis.telemetry.nmea import is_nmea_log, read_nmea
from rail_gis.telemetry.track import GnssTrack
from rail_gis.vehicle.odometry.fix_quality import PRECISION_COLUMNS, STATUS_COLUMNS
from rail_gis.vehicle.run_config import CameraConfig, RunConfig

MAX_GAP_S = 120.0  # without a valid GNSS position

_GOPRO_SUFFIXES = (".mp4", ".mov", ".lrv", ".360")
_TIME_PATTERNS = {TimeFormat.ZONED_DATETIME: "%Y-%m-%d %H:%M:%S.%fZ", TimeFormat.TIME_OF_DAY: "%H:%M:%S.%f"}
_TIME_EXAMPLES = {
    TimeFormat.SECONDS: "54.4",
    TimeFormat.TIME_OF_DAY: "09:32:54.4",
    TimeFormat.LOCAL_DATETIME: "2026-05-12 09:32:54.4",
    TimeFormat.ZONED_DATETIME: "2026-05-12 09:32:54.4+02:00",
}
_CLOCK_COLUMNS = {
    "frame": ("frame_no", "frame_nr", "frame_number", "frame_id", "image", "file", "filename"),
    "time": ("timestamp", "datetime", "time_s", "seconds", "t"),
}
_COLUMNS = {
    **_CLOCK_COLUMNS,
    "camera": (),
    "km": ("route_km", "chainage", "chainage_km", "kilometre", "kilometer"),
    "distance_m": ("distance", "odometer_m"),
    "direction": (),
    "lon": ("longitude", "long", "lng"),
    "lat": ("latitude",),
    **STATUS_COLUMNS,
    **PRECISION_COLUMNS,
}


@dataclass(frozen=True)
class OdometryLog:
    """One camera's rows, in order. `ticks` are frame numbers or, in a log by time, seconds."""

    table: Table
    ticks: Array
    time_format: TimeFormat | None  # None if `ticks` are frame numbers

    def filter_rows(self, mask: Array) -> OdometryLog:
        return OdometryLog(self.table.filter_rows(mask), self.ticks[mask], self.time_format)


def read_log(run: RunConfig) -> Table:
    """Read the run's log: a CSV table, or the fixes of a GPX file, an NMEA log or a GoPro video."""
    path = run.folder / run.odometry
    if path.suffix.lower() == ".gpx":
        return _convert_track(path, read_gpx(path))
    if path.suffix.lower() in _GOPRO_SUFFIXES:
        return _convert_track(path, read_gpmf(path))
    if is_nmea_log(path):
        return _convert_track(path, read_nmea(path))
    return read_table(path, _COLUMNS, text=["camera", *STATUS_COLUMNS])


def _convert_track(path: Path, track: GnssTrack) -> Table:
    """Return `track` as a log by time, with a row without a position in each gap of over `MAX_GAP_S`."""
    gap_times_s = track.times_s[:-1][np.diff(track.times_s) > MAX_GAP_S] + MAX_GAP_S / 2
    cells = pd.DataFrame({"lon": track.lon, "lat": track.lat}, track.times_s)
    cells = cells.reindex(np.union1d(track.times_s, gap_times_s)).reset_index(names="time")
    if pattern := _TIME_PATTERNS.get(track.time_format):
        cells["time"] = pd.to_datetime((cells["time"] * 1000).round(), unit="ms").dt.strftime(pattern)
    return Table(path, cells, ",")


def select_camera_log(camera: CameraConfig, table: Table) -> OdometryLog:
    """Return the rows of `table` that apply to `camera`, sorted by frame number or time."""
    table = _select_camera_rows(table, camera)
    if "km" not in table and not ("lon" in table and "lat" in table):
        raise InputError(
            f"{table.path} has no position column. Add a column km (beside distance_m, at least one fix), "
            "or the columns lon and lat."
        )
    by_time = "time" in table and ("frame" not in table or camera.times or camera.fps)
    if not by_time and "frame" not in table:
        raise InputError(f"{table.path} has no column frame and no column time. Add one of them.")
    column = "time" if by_time else "frame"
    table = table.filter_rows(table.cells[column].notna().to_numpy())
    if not len(table):
        raise InputError(f"{table.path} has no rows with a {column}. Export the log again.")
    ticks, time_format = read_times(table) if by_time else (_read_frame_numbers(table), None)
    return _sort_and_deduplicate(OdometryLog(table, ticks, time_format), column)


def compute_frame_ticks(
    run: RunConfig, camera: CameraConfig, log: OdometryLog, frame_numbers: Array
) -> Array:
    """Return each frame's tick in `log`; NaN for a frame whose time is unknown."""
    if log.time_format is None:
        return frame_numbers
    if camera.times:
        table = read_table(run.folder / camera.times, _CLOCK_COLUMNS, required=_CLOCK_COLUMNS)
        table = table.filter_rows(table.cells.notna().all(axis=1).to_numpy())
        listed = _sort_and_deduplicate(OdometryLog(table, _read_frame_numbers(table), None), "frame")
        seconds, time_format = read_times(listed.table)
        ticks = np.interp(frame_numbers, listed.ticks, seconds, left=np.nan, right=np.nan)
    elif camera.fps:
        start, time_format = read_times(_build_start_time_table(run.path, camera))
        ticks = start[0] + (frame_numbers - camera.start_frame) / camera.fps
    else:
        raise InputError(
            f"{run.path}: the log is by time, so camera {camera.name} needs fps and start_time, or times."
        )
    if time_format != log.time_format:
        raise InputError(
            f"{log.table.path} has {log.time_format}, but camera {camera.name} has {time_format}. "
            f"Use one format for both, such as {_TIME_EXAMPLES[log.time_format]}."
        )
    if time_format == TimeFormat.TIME_OF_DAY:  # the camera may have started on the other side of midnight
        ticks += SECONDS_PER_DAY * np.round((np.median(log.ticks) - np.nanmedian(ticks)) / SECONDS_PER_DAY)
    return np.asarray(ticks)


def _build_start_time_table(path: Path, camera: CameraConfig) -> Table:
    try:
        table = Table(path, pd.DataFrame({"time": [str(camera.start_time)]}), ";")
        read_times(table)
    except RailGisError as error:
        raise InputError(
            f"{path}: start_time of camera {camera.name} is not a time. Write it like 2026-05-12 09:32:54.4."
        ) from error
    return table


def _select_camera_rows(table: Table, camera: CameraConfig) -> Table:
    """Return the rows that name `camera` or no camera."""
    if "camera" not in table:
        return table
    names = table.cells["camera"]
    is_camera_row = names.isin(
        [name for name in names.dropna().unique() if normalize_name(name) == normalize_name(camera.name)]
    )
    if names.notna().any() and not is_camera_row.any():
        raise InputError(
            f"{table.path} has no rows for camera {camera.name}, only for "
            f"{', '.join(names.dropna().unique()[:8])}. Use the same names as in run.toml."
        )
    return table.filter_rows((is_camera_row | names.isna()).to_numpy())


def _read_frame_numbers(table: Table) -> Array:
    numbers = table.read_numbers("frame", strict=False)
    if (is_file_name := np.isnan(numbers)).any():  # file names
        last = table.cells["frame"][is_file_name].astype(str).str.extract(r"(\d+)\D*\.[A-Za-z]\w*$")[0]
        numbers[is_file_name] = last.astype(float)
    table.raise_for_invalid_rows("frame", numbers % 1 != 0, "is not a frame number or a frame's file name")
    return numbers


def _sort_and_deduplicate(log: OdometryLog, column: str) -> OdometryLog:
    """Sort the rows and drop exact duplicates. Raises `InputError` for different rows with one tick."""
    order = np.argsort(log.ticks, kind="stable")
    cells, ticks = log.table.cells.iloc[order], log.ticks[order]
    if (np.diff(ticks) == 0).any():
        is_unique = ~cells.duplicated().to_numpy()
        cells, ticks = cells[is_unique], ticks[is_unique]
    table = replace(log.table, cells=cells)
    advice = "if cameras count apart, add a column camera" if column == "frame" else "write times more finely"
    table.raise_for_invalid_rows(
        column, np.r_[False, np.diff(ticks) == 0], f"comes twice with different values ({advice})"
    )
    return OdometryLog(table, ticks, log.time_format)
