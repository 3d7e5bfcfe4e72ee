"""Positions of densely recorded frames, with the distance between the log's fixes measured in the images."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np

from rail_gis.array_types import Array
from rail_gis.execution.executor import WorkerPool, get_cpu_count
from rail_gis.execution.result_cache import compute_fingerprint, read_file_stamps
from rail_gis.geo.linear_referencing.route import Route
from rail_gis.progress import Progress, ignore_progress
from rail_gis.vehicle.frame_motion import MAX_TRACKED_STEP_FRACTION, get_ground_direction, measure_steps
from rail_gis.vehicle.frame_sources import Video
from rail_gis.vehicle.odometry.frame_positions import FramePositions, locate_frames
from rail_gis.vehicle.odometry.image_fusion import ImageMotion
from rail_gis.vehicle.recording import Recording

_CHUNK_FRAME_COUNT = 600
_MARGIN_FRAME_COUNT = 300  # beyond the located frames, since the clock offset may bring them into the log
_MIN_FRAME_COUNT = 20
_NOMINAL_FRAME_RATE = 25.0  # of image files


def refine_positions(
    recordings: Sequence[Recording],
    camera_positions: Sequence[FramePositions],
    route: Route,
    pool: WorkerPool | None = None,
    progress: Progress = ignore_progress,
    max_frame_count: int | None = None,
) -> list[FramePositions]:
    """Locate the frames again, by their images where the log cannot tell one sleeper from the next.

    Args:
        recordings: All cameras of one run.
        camera_positions: The positions of each camera's frames according to the log alone.
        route: The route that the run is on.
        pool: Caches the measured distances for a resumed run.
        progress: Called with the stage's name, the completed count and the total count.
        max_frame_count: Limits the frames that are measured, from each camera's first located one.

    Raises:
        InputError: The motion in the images contradicts the log.
    """
    motions = [
        _measure_motion(recording, rows, pool, progress)
        if len(rows := _select_rows(recording, positions)[:max_frame_count])
        else None
        for recording, positions in zip(recordings, camera_positions, strict=True)
    ]
    if not any(motions):
        return list(camera_positions)
    numbers = [recording.compute_log_numbers() for recording in recordings]
    return list(locate_frames(recordings[0].run, numbers, route, motions))


def _select_rows(recording: Recording, positions: FramePositions) -> Array:
    """Return the consecutive rows to measure: none if the log is fine enough, or the frames too far apart."""
    located = np.flatnonzero(positions.is_located)
    if not positions.is_log_coarse or len(located) < _MIN_FRAME_COUNT:
        return located[:0]
    step_m = np.quantile(np.abs(np.diff(positions.measure_m[located])), 0.75)
    if step_m > MAX_TRACKED_STEP_FRACTION * recording.camera.frame_length_m:
        return located[:0]
    rows = np.arange(len(positions.measure_m))
    return rows[max(located[0] - _MARGIN_FRAME_COUNT, 0) : located[-1] + _MARGIN_FRAME_COUNT]


def _measure_motion(
    recording: Recording, rows: Array, pool: WorkerPool | None, progress: Progress
) -> ImageMotion:
    steps_m = np.full(len(recording.source.numbers), np.nan, complex)
    # Each chunk starts with the last frame of the one before.
    chunks = [
        rows[start : start + _CHUNK_FRAME_COUNT + 1] for start in range(0, len(rows) - 1, _CHUNK_FRAME_COUNT)
    ]
    stage = f"Measuring the motion of camera {recording.camera.name}"
    progress(stage, 0, len(rows))
    # Local threads, since a cluster's workers cannot read a video.
    with ThreadPoolExecutor(get_cpu_count()) as executor:
        try:
            results = executor.map(partial(_measure_chunk, recording, pool), chunks)
            for chunk, chunk_steps_m in zip(chunks, results, strict=True):
                steps_m[chunk[1:]] = chunk_steps_m[1:] @ [1, 1j]
                progress(stage, int(chunk[-1] - rows[0]) + 1, len(rows))
        finally:
            executor.shutdown(cancel_futures=True)
    steps_m /= get_ground_direction(recording)
    # If `forward` is a quarter turn off, the setting check reports it from the positions that result.
    along_m = max(steps_m.real, steps_m.imag, key=lambda values: np.nansum(np.abs(values)))
    return ImageMotion(along_m, recording.get_video_rate() or _NOMINAL_FRAME_RATE)


def _measure_chunk(recording: Recording, pool: WorkerPool | None, rows: Array) -> Array:
    measure, source = partial(measure_steps, recording, rows), recording.source
    if pool is None:
        return measure()
    paths = [source.path] if isinstance(source, Video) else [Path(source.get_frame_name(row)) for row in rows]
    key = compute_fingerprint("motion", read_file_stamps(paths), rows.tobytes(), recording.camera)
    return pool.run_cached(measure, key)
