"""Validation of a run's files without processing all its frames."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import date
from functools import partial
from pathlib import Path

import numpy as np

from rail_gis.array_types import Array
from rail_gis.errors import InputError
from rail_gis.geo.linear_referencing.route import STANDARD_RAIL_OFFSET_M, Route
from rail_gis.inventory.routes import find_route
from rail_gis.survey import Skipped
from rail_gis.vehicle.image_odometry import refine_positions
from rail_gis.vehicle.odometry.frame_positions import FramePositions
from rail_gis.vehicle.odometry.log_reader import OdometryLog, compute_frame_ticks, read_log, select_camera_log
from rail_gis.vehicle.recording import Recording, load_run_catalogue, locate_recordings, open_recordings
from rail_gis.vehicle.run_config import RunConfig
from rail_gis.vehicle.setting_checks import check_settings
from rail_gis.vehicle.setting_proposals import propose_settings, read_draft_config

_MAX_PIXEL_SIZE_RATIO = 1.5  # times the model's pixel
_MAX_TRACKED_FRAME_COUNT = 1800


@dataclass(frozen=True)
class CheckedCamera:
    """One camera in the result of `check_run`.

    Attributes:
        name: The camera's name in `run.toml`.
        sees: Its kind, as in `run.toml`.
        frames: The number of frames.
        size_px: Their stored width and height.
        mm_per_px: Their resolution on the track.
        in_log: The number of frames within the log or, with an inventory, located on the route.
        km_from: The lowest chainage of a frame; None without an inventory.
        km_to: The highest chainage of a frame; None without an inventory.
        tracks: The names of the tracks that the frames are on.
    """

    name: str
    sees: str
    frames: int
    size_px: tuple[int, int]
    mm_per_px: float
    in_log: int
    km_from: str | None = None
    km_to: str | None = None
    tracks: tuple[str, ...] = ()


@dataclass(frozen=True)
class CheckedRun:
    """The result of `check_run`.

    Attributes:
        run: The run's directory.
        route: The route's ID in `run.toml`.
        date: The date of the run.
        facing: `rising` or `falling`: the chainage that the vehicle's front pointed to.
        placed: Whether the log was checked against the route, which requires an inventory.
        cameras: One entry per camera.
        skipped: The frames that cannot be located, each with its reason.
        warnings: Messages for the user.
    """

    run: str
    route: str
    date: date | None
    facing: str
    placed: bool
    """Whether the log's km or positions were checked against the route, which takes an inventory."""
    cameras: list[CheckedCamera]
    skipped: list[Skipped]
    warnings: list[str]


def check_run(folder: Path, inventory: Path | None = None, *, models: Path | None = None) -> CheckedRun:
    """Validate a run's settings, log and a sample of its frames. Nothing is written.

    Args:
        folder: The run's directory, which contains `run.toml`.
        inventory: The GeoPackage that contains the route. Without it, the frames are not located on the
            route, and the rail spacing is checked against standard gauge.
        models: A directory of models that replace the bundled ones.

    Returns:
        A description of each camera, the frames that cannot be located, and warnings.

    Raises:
        InputError: `process_run` would reject the run's files. If `frame_length_m` or `forward` is missing,
            the message proposes its value from the frames, the log and the gauge.
    """
    (run, missing_keys), inventory = read_draft_config(Path(folder)), Path(inventory) if inventory else None
    load_run_catalogue(run, inventory)
    recordings = open_recordings(run, models)
    route = find_route(inventory, run.route) if inventory else None
    if proposals := [
        f"In camera {recording.camera.name}: {sentence}"
        for recording, keys in zip(recordings, missing_keys, strict=True)
        if keys
        for sentence in propose_settings(recording, keys, partial(_locate_alone, route))
    ]:
        raise InputError(f"{run.path} is incomplete. {' '.join(proposals)}")
    warnings = [text for recording in recordings for text in _list_resolution_warnings(recording)]
    if run.date is None:
        warnings.append("run.toml has no `date`, so this run cannot be ordered among other surveys.")
    skipped: list[Skipped] = []
    if route:
        cameras, checked = [], check_settings(recordings, _locate_on_route(recordings, route))
        for settings in checked:
            cameras.append(_describe_located_camera(settings.recording, settings.positions, route))
            skipped += settings.recording.list_unlocated(settings.positions)
            warnings += settings.recording.list_warnings(settings.positions)
    else:
        cameras, positions = map(list, zip(*_check_without_route(recordings[0].run, recordings), strict=True))
        checked = check_settings(recordings, positions)
    for settings in checked:
        warnings += settings.warnings
        if settings.positions.is_located.any() and not settings.is_verified:
            warnings.append(
                f"The scale and direction of camera {settings.recording.camera.name} are not verified, so "
                "`accuracy_m` is widened. That takes visibly overlapping frames and, for a GNSS log, "
                "--inventory and about 30 m of travel."
            )
    if not any(camera.in_log for camera in cameras):
        cause = f"{skipped[0].item}: {skipped[0].reason}" if skipped else "Check its frame numbers or times"
        raise InputError(f"{run.folder / run.odometry}: it locates no frame. {cause}.")
    warnings += [
        f"The log locates only {camera.in_log} of the {camera.frames} frames of camera {camera.name}."
        for camera in cameras
        if camera.in_log < camera.frames
    ]
    return CheckedRun(
        str(run.folder), run.route, run.date, run.facing, bool(inventory), cameras, skipped, warnings
    )


def _locate_on_route(recordings: list[Recording], route: Route) -> list[FramePositions]:
    positions = locate_recordings(recordings, route)
    return refine_positions(recordings, positions, route, max_frame_count=_MAX_TRACKED_FRAME_COUNT)


def _locate_alone(route: Route | None, recording: Recording) -> FramePositions:
    """Locate the frames of `recording` as if it were the run's only camera."""
    run = recording.run.model_copy(update={"cameras": (recording.camera,)})
    recordings = [replace(recording, run=run)]
    return _locate_on_route(recordings, route)[0] if route else next(_check_without_route(run, recordings))[1]


def _check_without_route(
    run: RunConfig, recordings: list[Recording]
) -> Iterator[tuple[CheckedCamera, FramePositions]]:
    table = read_log(run)
    for recording in recordings:
        log = select_camera_log(recording.camera, table)
        for column in ("distance_m", "lon", "lat"):
            if column in log.table:
                log.table.read_numbers(column)
        ticks = compute_frame_ticks(run, recording.camera, log, recording.compute_log_numbers().astype(float))
        in_log = int(((ticks >= log.ticks[0]) & (ticks <= log.ticks[-1])).sum())
        yield _describe_camera(recording, in_log), _locate_without_route(run, log, ticks)


def _locate_without_route(run: RunConfig, log: OdometryLog, ticks: Array) -> FramePositions:
    """Locate frames relative to each other by numeric km or wheel distance. Other logs need the route."""
    table, unknown = log.table, np.full(len(log.ticks), np.nan)
    measure_m = 1000 * table.read_numbers("km", strict=False) if "km" in table else unknown
    if "distance_m" in table:
        distance_m = table.read_numbers("distance_m")
        fixes = np.flatnonzero(np.isfinite(measure_m + distance_m))
        if len(fixes) < 2 or "direction" in table:
            measure_m = unknown
        else:
            measure_m = distance_m * np.sign(np.cov(measure_m[fixes], distance_m[fixes])[0, 1])
    measure_m = np.interp(ticks, log.ticks, measure_m, left=np.nan, right=np.nan)
    zeros, nones = np.zeros(len(ticks)), np.full(len(ticks), None)
    return FramePositions(
        measure_m, nones, zeros, zeros + run.accuracy_m, zeros.astype(bool), nones, STANDARD_RAIL_OFFSET_M
    )


def _describe_located_camera(recording: Recording, positions: FramePositions, route: Route) -> CheckedCamera:
    measure_m = positions.measure_m[positions.is_located]
    if not len(measure_m):
        return _describe_camera(recording, 0)
    km_from, km_to = route.measure_to_km_text(np.array([measure_m.min(), measure_m.max()]))
    tracks = tuple(sorted(set(positions.track) - {None}))
    return replace(_describe_camera(recording, len(measure_m)), km_from=km_from, km_to=km_to, tracks=tracks)


def _describe_camera(recording: Recording, in_log: int) -> CheckedCamera:
    camera, framing = recording.camera, recording.framing
    mm_per_px = round(1000 * recording.model.card.metres_per_px * framing.scale, 2)
    return CheckedCamera(
        camera.name, camera.sees, len(recording.source.numbers), framing.stored, mm_per_px, in_log
    )


def _list_resolution_warnings(recording: Recording) -> Iterator[str]:
    if recording.framing.scale > _MAX_PIXEL_SIZE_RATIO:
        expected_mm = 1000 * recording.model.card.metres_per_px
        yield (
            f"A pixel of camera {recording.camera.name} is {expected_mm * recording.framing.scale:.1f} mm, "
            f"and the model needs about {expected_mm:.1f} mm. Is `frame_length_m` right?"
        )
