"""Locating a camera's frames on the route."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from rail_gis.array_types import Array
from rail_gis.errors import InputError
from rail_gis.geo.linear_referencing.route import Route
from rail_gis.io.timestamps import TimeFormat
from rail_gis.vehicle.odometry.image_fusion import (
    MAX_CLOCK_OFFSET_S,
    ImageFusion,
    ImageMotion,
    fuse_image_motion,
)
from rail_gis.vehicle.odometry.log_reader import compute_frame_ticks, read_log, select_camera_log
from rail_gis.vehicle.odometry.track_assignment import assign_tracks
from rail_gis.vehicle.odometry.trajectory import Trajectory, estimate_trajectory
from rail_gis.vehicle.run_config import CameraConfig, RunConfig

_MIN_COARSE_FRAME_COUNT = 50  # between two rows of a log of km or distance
_MAX_UNMATCHED_FRACTION = 0.01


@dataclass(frozen=True)
class FramePositions:
    """Arrays with one value per frame. Stops and reversing appear as measures that repeat or decrease."""

    measure_m: Array  # of the frame's centre; NaN if the frame cannot be located
    track: Array  # str, or None if not located
    track_offset_m: Array  # of the track's axis from the route's
    accuracy_m: Array  # along the route
    bridged: Array  # bool: interpolated across GNSS outliers or a gap in the log
    reason: Array  # why the frame is not located, or None
    rail_offset_m: float  # one value for the route: from a track's axis to the centre of each rail
    is_log_coarse: bool = False  # the images could improve the distances between these positions
    is_direction_assumed: bool = False  # the positions follow from the images, so they cannot verify them
    warnings: tuple[str, ...] = ()

    @property
    def is_located(self) -> Array:
        return np.asarray(np.isfinite(self.measure_m))


def locate_frames(
    run: RunConfig,
    frame_numbers: Sequence[ArrayLike],
    route: Route,
    motions: Sequence[ImageMotion | None] | None = None,
) -> Iterator[FramePositions]:
    """Locate the frames of each of the run's cameras by its odometry log.

    Args:
        run: The run's configuration.
        frame_numbers: For each camera, the frame numbers to locate.
        route: The route that the run is on.
        motions: For each camera, the distances between those frames in the images, if measured. The first
            such camera, preferably one that sees fasteners, is the reference for all that share its log.

    Yields:
        Each camera's positions. A frame that cannot be located has a `reason`.

    Raises:
        InputError: The log cannot be used at all, or contradicts `motions`.
    """
    table = read_log(run)
    trajectories: dict[TimeFormat | None, Trajectory] = {}  # for cameras that share all rows
    references: dict[TimeFormat | None, ImageFusion] = {}
    cameras = list(zip(run.cameras, frame_numbers, motions or [None] * len(run.cameras), strict=True))
    results = {}
    for camera, numbers, motion in sorted(cameras, key=lambda item: (not item[2], item[0].is_side_view)):
        log = select_camera_log(camera, table)
        ticks = compute_frame_ticks(run, camera, log, np.atleast_1d(np.asarray(numbers, float)))
        if "camera" in table or log.time_format not in trajectories:
            trajectories[log.time_format] = estimate_trajectory(run, log, route)
        reference = None if "camera" in table else references.get(log.time_format)
        trajectory = reference.trajectory if reference else trajectories[log.time_format]
        clock_sigma_s = camera.get_clock_sigma_s() if log.time_format else 0.0
        ticks_per_s = motion.frame_rate if motion and not log.time_format else 1.0
        fusion = (
            fuse_image_motion(trajectory, ticks, motion.steps_m, ticks_per_s, clock_sigma_s, run.accuracy_m)
            if motion
            else None
        )
        if fusion is None:
            positions = _locate_camera_frames(run, camera, trajectory, ticks, route, clock_sigma_s)
            results[camera.name] = replace(positions, is_log_coarse=_is_coarse(trajectory, ticks))
            continue
        if not fusion.is_consistent:
            raise InputError(
                f"{run.path}: the motion in the frames of camera {camera.name} does not match that in "
                f"{run.odometry}. Check that it is this run's log, and that `start_time` is right to "
                f"{MAX_CLOCK_OFFSET_S:.0f} s, with its time zone."
            )
        references.setdefault(log.time_format, fusion)
        results[camera.name] = replace(
            _locate_camera_frames(run, camera, fusion.trajectory, ticks, route, 0),
            is_direction_assumed=not (reference or fusion).is_direction_verified,
            warnings=tuple(_list_fusion_warnings(camera, fusion, len(ticks))),
        )
    yield from (results[camera.name] for camera in run.cameras)


def _is_coarse(trajectory: Trajectory, ticks: Array) -> bool:
    """Return whether the log cannot resolve a sleeper: it is GNSS, or its rows are many frames apart."""
    frame_counts = np.diff(np.searchsorted(np.sort(ticks), trajectory.ticks))
    frame_counts = frame_counts[frame_counts > 0]
    is_sparse = len(frame_counts) > 0 and np.median(frame_counts) >= _MIN_COARSE_FRAME_COUNT
    return trajectory.is_gnss or bool(is_sparse)


def _list_fusion_warnings(camera: CameraConfig, fusion: ImageFusion, frame_count: int) -> Iterator[str]:
    if abs(fusion.clock_offset_s) > max(2 * fusion.clock_sigma_s, 0.5):
        yield (
            f"The motion in the frames of camera {camera.name} shows that their times need "
            f"{fusion.clock_offset_s:+.1f} s (± {fusion.clock_sigma_s:.1f} s), which was added."
        )
    if fusion.unmatched_count > _MAX_UNMATCHED_FRACTION * frame_count:
        yield (
            f"{fusion.unmatched_count} frames of camera {camera.name} do not match the frame before, so only "
            "the log locates them, and sleepers there may be counted twice or missed."
        )


def _locate_camera_frames(
    run: RunConfig,
    camera: CameraConfig,
    trajectory: Trajectory,
    ticks: Array,
    route: Route,
    clock_sigma_s: float,
) -> FramePositions:
    measure_m, error_m, bridged, reason = trajectory.interpolate_ticks(ticks)
    clock_error_m = trajectory.compute_clock_error_m(ticks, clock_sigma_s)
    error_m = np.sqrt(error_m**2 + clock_error_m**2 + run.get_offset_error_m(camera) ** 2)
    measure_m += run.ahead * camera.offset_m
    off_route = np.isfinite(measure_m) & np.isnan(route.measure_to_km(measure_m))
    reason[off_route] = f"it lies past an end of route {route.route_id}, or in a hole of its line"
    on_route = np.isfinite(measure_m) & ~off_route

    track, track_offset_m = assign_tracks(run, route, measure_m)
    is_located = on_route & np.isfinite(track_offset_m)
    reason[on_route & ~is_located] = [_describe_missing_track(name) for name in track[on_route & ~is_located]]
    if on_route.any() and not is_located.any():
        raise InputError(f"{run.path}: {reason[on_route][0]}.")
    track[~is_located] = None
    values = np.where(is_located, [measure_m, track_offset_m, np.hypot(run.accuracy_m, error_m)], np.nan)
    return FramePositions(
        values[0], track, values[1], values[2], bridged & is_located, reason, route.rail_offset_m
    )


def _describe_missing_track(name: str | None) -> str:
    if name is None:
        return "no track is named for this km: add track, or widen a range under [[tracks]]"
    return (
        f"the route has no line for track {name} here: give the track's offset from the route's axis "
        "(track_offset_m = 0 if the axis is the track)"
    )
