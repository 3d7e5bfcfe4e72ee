"""A run's inputs, opened: each camera's frame source, transform and model, and the catalogue of marks."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from rail_gis.array_types import Array
from rail_gis.errors import InputError
from rail_gis.geo.linear_referencing.route import Route
from rail_gis.rolling_marks.catalogue import USER_FILE, Catalogue, load_catalogue
from rail_gis.survey import Skipped
from rail_gis.vehicle.camera_kinds import CAMERA_KINDS, CameraKind
from rail_gis.vehicle.frame_detection import get_relative_name
from rail_gis.vehicle.frame_sources import FrameTransform, ImageDirectory, Video, open_frames
from rail_gis.vehicle.odometry.frame_positions import FramePositions, locate_frames
from rail_gis.vehicle.odometry.log_reader import read_log, select_camera_log
from rail_gis.vehicle.run_config import CameraConfig, RunConfig
from rail_gis.vehicle.stereo.depth_estimation import open_stereo_pair
from rail_gis.vision.model import Model, load_model

MIN_STEP_FRACTION = 1 / 8  # of a frame's length; closer frames, as at a stop, are redundant
_NTSC_FACTOR = 1.001
_EMBEDDED_CLOCK_ACCURACY_S = 0.5  # a fix is stored in the packet that is open when it arrives
_MAX_LISTED_FRAMES = 3  # more consecutive frames with one skip reason are listed as a range


@dataclass(frozen=True)
class Recording:
    """The frames of one camera, with the transform and the model that process them."""

    run: RunConfig
    camera: CameraConfig
    source: ImageDirectory | Video
    framing: FrameTransform
    model: Model

    @property
    def kind(self) -> CameraKind:
        return CAMERA_KINDS[self.camera.sees]

    @cached_property
    def is_timed_by_fps(self) -> bool:
        """Whether the log is by time, and `fps` relates the frames to it."""
        return bool(self.camera.fps and select_camera_log(self.camera, read_log(self.run)).time_format)

    def replace_settings(self, **settings: Any) -> Recording:
        """Return this recording with other values for some of its camera's keys."""
        camera = self.camera.model_copy(update=settings)
        framing = FrameTransform.from_camera(camera, self.framing.stored, self.model.card.metres_per_px)
        return replace(self, camera=camera, framing=framing)

    def get_video_rate(self) -> float | None:
        """Return the frames per second that a video's timestamps give; None for image files."""
        return self.source.reader.frame_rate if isinstance(self.source, Video) else None

    def compute_log_numbers(self) -> Array:
        """Return the frame numbers to look up in the log: fractional where timestamps are uneven."""
        if not isinstance(self.source, Video) or not self.is_timed_by_fps:
            return self.source.numbers
        reader, fps, start_frame = self.source.reader, self.camera.fps or 0, self.camera.start_frame
        # `fps = 30` for a video of 29.97 is a nominal rate, and would drift by 1 m in each km.
        is_nominal = fps.is_integer() and abs(fps / reader.frame_rate - _NTSC_FACTOR) < 2e-4
        rate = fps if reader.is_variable_rate or is_nominal else reader.frame_rate
        start_s = reader.times_s[start_frame] if start_frame < reader.frame_count else start_frame / rate
        numbers = start_frame + (reader.times_s - start_s) * rate
        # Timestamps are rounded, often to milliseconds.
        return np.where(np.abs(numbers - self.source.numbers) < 0.1, self.source.numbers, numbers)

    def list_skipped(self, rows: Array, reasons: Array) -> Iterator[Skipped]:
        """Yield the frames `rows` whose entry in `reasons` is set, merging long runs into ranges."""
        changes = np.flatnonzero(reasons[1:] != reasons[:-1]) + 1
        for start, end in pairwise([0, *changes.tolist(), len(rows)]):
            if reason := reasons[start]:
                if end - start > _MAX_LISTED_FRAMES:
                    first, last = self._get_frame_name(rows[start]), self._get_frame_name(rows[end - 1])
                    yield Skipped(f"{first} to {last} ({end - start} frames)", reason, end - start)
                else:
                    yield from (Skipped(self._get_frame_name(row), reason) for row in rows[start:end])

    def list_unlocated(self, positions: FramePositions) -> Iterator[Skipped]:
        """Yield the frames that have no number or no position."""
        for path in self.source.unnumbered:
            yield Skipped(get_relative_name(path, self.run.folder), "its name has no frame number")
        yield from self.list_skipped(np.arange(len(positions.reason)), positions.reason)

    def select_rows_on_track(self, track: str, positions: FramePositions) -> Array:
        """Return the source rows to process on `track`."""
        return self.select_distinct_rows(positions.track == track, positions)

    def select_distinct_rows(self, mask: Array, positions: FramePositions) -> Array:
        """Return the source rows in `mask`, without those at nearly the same measure as the previous one."""
        rows = np.flatnonzero(mask)
        step = np.floor(positions.measure_m[rows] / (MIN_STEP_FRACTION * self.camera.frame_length_m))
        return np.asarray(rows[np.diff(step, prepend=np.inf) != 0])

    def list_warnings(self, positions: FramePositions) -> Iterator[str]:
        name, length_m = self.camera.name, self.camera.frame_length_m
        yield from positions.warnings
        if bridged_count := int(positions.bridged.sum()):
            yield (
                f"{bridged_count} frames of camera {name} were interpolated across outliers or gaps "
                "in the log. See `accuracy_m` of the assets there."
            )
        steps_m = np.abs(np.diff(positions.measure_m[positions.is_located]))
        steps_m = steps_m[steps_m > 0]
        if len(steps_m) and (step_m := np.median(steps_m)) > 1.02 * length_m:
            yield (
                f"The frames of camera {name} lie {step_m:.2f} m apart but are {length_m} m long, "
                "so the rail between them was not recorded. Is `frame_length_m` right, and the log?"
            )

    def _get_frame_name(self, row: int) -> str:
        return get_relative_name(self.source.get_frame_name(int(row)), self.run.folder)


def open_recordings(run: RunConfig, models: Path | None = None) -> list[Recording]:
    """Open every camera of `run`, loading each model once from the directory `models` or the bundled ones."""
    names = sorted({CAMERA_KINDS[camera.sees].model_name for camera in run.cameras})
    loaded = {name: load_model(name, Path(models) if models else None) for name in names}
    sources = [open_frames(run.folder / camera.frames) for camera in run.cameras]
    cameras = tuple(_complete_timing(run, *item) for item in zip(run.cameras, sources, strict=True))
    run, recordings = run.model_copy(update={"cameras": cameras}), []
    for camera, source in zip(cameras, sources, strict=True):
        model = loaded[CAMERA_KINDS[camera.sees].model_name]
        open_stereo_pair(run, camera, source)  # validates the stereo rig before any inference
        framing = FrameTransform.from_camera(camera, source.read_stored_size(), model.card.metres_per_px)
        recordings.append(Recording(run, camera, source, framing, model))
    return recordings


def _complete_timing(run: RunConfig, camera: CameraConfig, source: ImageDirectory | Video) -> CameraConfig:
    """Return `camera` with the `fps` of its video, and with its `start_time` if the video is the log."""
    if camera.times or camera.fps:
        return camera
    if not isinstance(source, Video):
        if camera.start_time is not None:
            raise InputError(f"{run.path}: camera {camera.name} has start_time and image files. Add fps.")
        return camera
    log_path = run.folder / run.odometry
    if camera.start_time is None and log_path.exists() and log_path.samefile(source.path):
        sigma_s = _EMBEDDED_CLOCK_ACCURACY_S if camera.clock_accuracy_s is None else camera.clock_accuracy_s
        camera = camera.model_copy(update={"start_time": 0.0, "start_frame": 0, "clock_accuracy_s": sigma_s})
    return (
        camera if camera.start_time is None else camera.model_copy(update={"fps": source.reader.frame_rate})
    )


def locate_recordings(recordings: Sequence[Recording], route: Route) -> list[FramePositions]:
    """Return the positions on `route` of the frames of each of a run's cameras, by the log alone."""
    numbers = [recording.compute_log_numbers() for recording in recordings]
    return list(locate_frames(recordings[0].run, numbers, route))


def load_run_catalogue(run: RunConfig, inventory: Path | None) -> Catalogue:
    """Load the built-in catalogue, extended by a `marks.toml` beside the inventory and one in the run."""
    directories = [inventory.parent, run.folder] if inventory else [run.folder]
    return load_catalogue(
        directory / USER_FILE for directory in directories if (directory / USER_FILE).exists()
    )
