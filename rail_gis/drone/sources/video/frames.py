"""One drone video's keyframes as photos, with the poses that its log gives."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import numpy as np
import pandas as pd

from rail_gis.array_types import Array
from rail_gis.drone.sources.base import Photo, SourceOptions
from rail_gis.drone.sources.video.clock_offset import ClockOffset, solve_clock_offset
from rail_gis.drone.sources.video.keyframes import plan_keyframes, replace_blurred_keyframes
from rail_gis.errors import InputError
from rail_gis.geo.photogrammetry.exif_intrinsics import build_equivalent_lens
from rail_gis.geo.photogrammetry.exif_pose import (
    STANDALONE_GNSS_SIGMA_M,
    GeodeticPosition,
    build_gimbal_attitude,
)
from rail_gis.survey import Skipped
from rail_gis.telemetry.flight_log import FlightLog, to_local_metres
from rail_gis.vision.video import VideoReader
from rail_gis.vision.video_frames import read_image_or_frame

_MIN_REPORTED_GAP_S = 1.5  # a log of one row a second may start and end this far from its video's ends
_SMOOTHED_ROUNDING_SIGMA = 1 / 8  # of the coordinates' resolution


@dataclass(frozen=True)
class VideoFrame(Photo):
    """The frame `number` of the video at `path`."""

    number: int = 0

    def read_pixels(self, scale: float) -> Array:
        return read_image_or_frame(self.path, self.number)


@dataclass(frozen=True)
class VideoKeyframes:
    """The result of `read_keyframes`."""

    photos: list[VideoFrame]
    skipped: list[Skipped]
    warnings: list[str]


def read_keyframes(reader: VideoReader, name: str, log: FlightLog, options: SourceOptions) -> VideoKeyframes:
    """Synchronize a video with its log, and choose its keyframes.

    Args:
        reader: The video.
        name: The video's path relative to the source's directory.
        log: The flight's log.
        options: The focal length and the progress callback.

    Raises:
        InputError: The log cannot be synchronized with the video, or covers none of its frames.
    """
    lens = build_equivalent_lens(reader.size_px, options.focal_length_35mm)
    clock = solve_clock_offset(reader, log, lens, options.progress)
    poses = log.interpolate_rows(reader.times_s + clock.offset_s)
    if options.focal_length_35mm:
        poses[["focal_35_mm", "zoom"]] = options.focal_length_35mm, 1
    is_usable = poses["lon"].notna().to_numpy() & (reader.decode_counts > 0)
    if not is_usable.any():
        raise InputError(
            f"{log.path}: it has a position for no frame of {name}. Check that it is this flight's."
        )
    poses = _add_motion(poses[is_usable], reader.times_s[is_usable])
    numbers = replace_blurred_keyframes(
        reader, plan_keyframes(poses, reader.decode_counts), poses.index.to_numpy(), options.progress
    )
    start_s = reader.created_at and reader.created_at.timestamp()
    if log.epoch_s is not None:
        start_s = log.epoch_s + clock.offset_s
    photos = [
        VideoFrame(
            f"{name}#{row.Index}",
            reader.path,
            position := _build_position(row, log, clock),
            build_gimbal_attitude(row.yaw, row.pitch, row.roll, row.ground_track_deg),
            build_equivalent_lens(reader.size_px, row.focal_35_mm, row.zoom),
            take_off_m=None if np.isnan(row.above_take_off_m) else position.height_m - row.above_take_off_m,
            taken_at=_to_datetime(start_s + reader.times_s[row.Index]) if start_s else None,
            has_focal_length=row.focal_35_mm > 0,
            digest=f"{reader.checksums[row.Index]:08x}",
            number=row.Index,
        )
        for row in poses.loc[numbers].itertuples()
    ]
    return VideoKeyframes(photos, _list_gaps(reader, name, is_usable), _list_warnings(name, log, clock))


def _add_motion(poses: pd.DataFrame, times_s: Array) -> pd.DataFrame:
    """Add `speed_m_s` and `ground_track_deg`, each over the two seconds around a frame."""
    lonlat = poses[["lon", "lat"]].to_numpy()
    east_m, north_m = (
        np.interp(times_s + 1, times_s, axis) - np.interp(times_s - 1, times_s, axis)
        for axis in to_local_metres(lonlat, lonlat[0]).T
    )
    return poses.assign(
        speed_m_s=np.hypot(east_m, north_m) / 2, ground_track_deg=np.degrees(np.arctan2(east_m, north_m))
    )


def _build_position(row: Any, log: FlightLog, clock: ClockOffset) -> GeodeticPosition:
    sigmas_m = STANDALONE_GNSS_SIGMA_M, log.resolution_m / np.sqrt(12), row.speed_m_s * clock.sigma_s
    has_altitude = not np.isnan(row.altitude_m)
    return GeodeticPosition(
        row.lon,
        row.lat,
        row.altitude_m if has_altitude else row.above_take_off_m,
        "the aircraft's own altitude" if has_altitude else "take-off point",
        float(np.linalg.norm(sigmas_m)),
        noise_sigma_m=log.resolution_m * _SMOOTHED_ROUNDING_SIGMA,
    )


def _to_datetime(unix_time_s: float) -> datetime:
    """Return the time without a zone, as photos have it."""
    return datetime.fromtimestamp(round(unix_time_s, 3), UTC).replace(tzinfo=None)


def _list_gaps(reader: VideoReader, name: str, is_usable: Array) -> list[Skipped]:
    """Return one entry for each long run of frames that are missing or have no position."""
    edges = np.flatnonzero(np.diff(np.r_[True, is_usable, True])).reshape(-1, 2)
    return [
        Skipped(
            f"{name}#{start} to {end - 1}",
            "the log has no position for these frames"
            if reader.decode_counts[start:end].any()
            else "the video lacks these frames; copy it again",
            end - start,
        )
        for start, end in edges.tolist()
        if end - start > _MIN_REPORTED_GAP_S * reader.frame_rate
    ]


def _list_warnings(name: str, log: FlightLog, clock: ClockOffset) -> list[str]:
    warnings = []
    if clock.sigma_s:
        evidence = (
            "by its changes of speed"
            if clock.is_measured
            else "by the files' times, which the images cannot refine"
        )
        warnings.append(
            f"{name} starts {clock.offset_s - log.times_s[0]:.1f} s into {log.path.name}, {evidence}. "
            f"`accuracy_m` covers the standard deviation of {clock.sigma_s:.1f} s."
        )
    if log.resolution_m > STANDALONE_GNSS_SIGMA_M:
        warnings.append(
            f"{log.path.name} rounds positions to {log.resolution_m:.0f} m. They were smoothed, "
            "and `accuracy_m` covers the rest."
        )
    return warnings
