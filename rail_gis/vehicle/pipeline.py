"""The stages of a vehicle run: locate the frames, check the settings, detect, build the survey, store it."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryFile

import numpy as np

from rail_gis.array_types import Array
from rail_gis.errors import InputError
from rail_gis.execution.executor import WorkerPool, open_worker_pool
from rail_gis.execution.result_cache import compute_fingerprint
from rail_gis.geo.linear_referencing import intervals
from rail_gis.geo.linear_referencing.route import Route
from rail_gis.inventory.repository import store_survey
from rail_gis.inventory.routes import find_route
from rail_gis.inventory.survey_identity import resolve_survey, sample_digests
from rail_gis.progress import Progress, ignore_progress
from rail_gis.rolling_marks.catalogue import Catalogue
from rail_gis.survey import Skipped, Survey, SurveyChunk, SurveyResult
from rail_gis.vehicle.camera_kinds import CAMERA_KINDS
from rail_gis.vehicle.frame_detection import FrameSequence
from rail_gis.vehicle.frame_sources import ImageDirectory
from rail_gis.vehicle.identity import digest_frames, matches_format_2_run
from rail_gis.vehicle.image_odometry import refine_positions
from rail_gis.vehicle.recording import load_run_catalogue, locate_recordings, open_recordings
from rail_gis.vehicle.run_config import read_run_config
from rail_gis.vehicle.setting_checks import CheckedSettings, check_settings
from rail_gis.vehicle.spill_buffer import StagingList
from rail_gis.vehicle.survey_builder import SurveyBuilder, TrackSamples

_TRACK_SAMPLE_STEP_M = 1.0

_CameraRows = tuple[CheckedSettings, Array]
"""A camera, and the rows of its frame source that are on one track."""


@dataclass(frozen=True)
class RunResult(SurveyResult):
    """The result of `process_run`, with all attributes of `SurveyResult`.

    Attributes:
        km_per_hour: The speed of one camera at which processing would have kept up with recording.
    """

    km_per_hour: float


@dataclass(frozen=True)
class _DetectionSummary:
    """What the detection stage reports besides the chunks that it stages."""

    image_count: int
    observed_length_m: float  # summed over the cameras
    skipped: list[Skipped]
    warnings: list[str]


def process_run(
    folder: Path,
    inventory: Path,
    *,
    models: Path | None = None,
    scheduler: str | None = None,
    progress: Progress = ignore_progress,
) -> RunResult:
    """Detect the rolling marks, joints, rail segments and fasteners of a run, and store them.

    A `marks.toml` beside the inventory, and then one beside `run.toml`, extends the catalogue of marks.

    Args:
        folder: The run's directory, which contains `run.toml`.
        inventory: The GeoPackage to update. It must contain the run's route.
        models: A directory of models that replace the bundled ones.
        scheduler: The address of a Dask scheduler for the inference. By default it runs locally.
        progress: Called with the stage's name, the completed count and the total count.

    Returns:
        The counts of images, assets and changes, the skipped frames and the warnings.

    Raises:
        InputError: The run's files are invalid, contradict the images, or give no usable frame.
        InventoryError: The inventory cannot be read or written.
        ModelError: A model cannot be loaded, or has the wrong classes.
    """
    start_time = time.perf_counter()
    inventory, run = Path(inventory), read_run_config(Path(folder).absolute())
    route, catalogue = find_route(inventory, run.route), load_run_catalogue(run, inventory)
    recordings = open_recordings(run, models)
    positions = locate_recordings(recordings, route)
    image_digests = [
        digest
        for recording, camera_positions in zip(recordings, positions, strict=True)
        for digest in digest_frames(recording.source, np.flatnonzero(camera_positions.is_located))
    ]
    survey_id = compute_fingerprint(sample_digests(image_digests))
    input_paths = [
        Path(recording.source.get_frame_name(0))
        for recording in recordings
        if isinstance(recording.source, ImageDirectory)
    ]
    # The pool keeps its cache until the survey is stored, so that an interrupted run resumes.
    with (
        open_worker_pool(inventory, survey_id, scheduler, input_paths) as pool,
        TemporaryFile(dir=pool.cache_directory) as staging_file,
    ):
        positions = refine_positions(recordings, positions, route, pool, progress)
        cameras = check_settings(recordings, positions, pool)
        chunks = StagingList[SurveyChunk](staging_file)
        summary = _detect_assets(cameras, route, catalogue, pool, progress, chunks)
        survey = Survey(
            survey_id=survey_id,
            kind="run",
            name=run.folder.resolve().name,
            source=str(run.folder.resolve()),
            surveyed_on=run.date,
            crs=route.crs,
            models={recording.kind.model_name: recording.model.key for recording in recordings},
            images=summary.image_count,
            simulated=run.simulated,
            skipped=summary.skipped,
            warnings=summary.warnings,
            image_digests=image_digests,
            chunks=chunks,
            **vars(SurveyBuilder(route).pop_chunk()),  # empty tables: every row is in `chunks`
        )
        progress("Storing", 0, 1)
        survey = resolve_survey(inventory, survey, partial(matches_format_2_run, recordings))
        result = store_survey(inventory, survey)
    km_per_hour = 3.6 * summary.observed_length_m / (time.perf_counter() - start_time)
    return RunResult(**vars(result), km_per_hour=round(km_per_hour, 1))


def _detect_assets(
    cameras: Sequence[CheckedSettings],
    route: Route,
    catalogue: Catalogue,
    pool: WorkerPool,
    progress: Progress,
    chunks: StagingList[SurveyChunk],
) -> _DetectionSummary:
    """Run all inference and aggregation, one track at a time, and append the rows to `chunks`."""
    rows_by_track = _group_rows_by_track(cameras)
    frame_count = sum(len(rows) for camera_rows in rows_by_track.values() for _, rows in camera_rows)
    advance = _create_frame_counter(progress, frame_count)
    builder = SurveyBuilder(route, [warning for camera in cameras for warning in camera.list_warnings()])
    skipped = [skip for camera in cameras for skip in camera.recording.list_unlocated(camera.positions)]
    image_count, observed_length_m = 0, 0.0
    for track_name, camera_rows in rows_by_track.items():
        sequences = [_create_sequence(camera, rows, pool, advance) for camera, rows in camera_rows]
        for sees, kind in CAMERA_KINDS.items():
            if kind_sequences := [sequence for sequence in sequences if sequence.camera.sees == sees]:
                kind_rows = [item for item in camera_rows if item[0].recording.camera.sees == sees]
                track = _sample_track(route, track_name, kind_rows)
                chunks.add_items(kind.aggregate(builder, track, kind_sequences, catalogue))
        for (camera, rows), sequence in zip(camera_rows, sequences, strict=True):
            skipped += camera.recording.list_skipped(rows, sequence.skip_reasons)
            image_count += int(sequence.usable.sum())
            observed_length_m += intervals.sum_lengths_m(sequence.compute_observed_intervals())
    if not image_count:
        directory = cameras[0].recording.run.folder.resolve()
        raise InputError(f"{directory}: no frame can be used. {skipped[0].item}: {skipped[0].reason}.")
    return _DetectionSummary(image_count, observed_length_m, skipped, builder.warnings)


def _group_rows_by_track(cameras: Sequence[CheckedSettings]) -> dict[str, list[_CameraRows]]:
    """Group the located frames by track name, since nothing is aggregated across tracks."""
    rows_by_track: dict[str, list[_CameraRows]] = {}
    for camera in cameras:
        for track_name in set(camera.positions.track) - {None}:
            rows = camera.recording.select_rows_on_track(track_name, camera.positions)
            rows_by_track.setdefault(track_name, []).append((camera, rows))
    return dict(sorted(rows_by_track.items()))


def _sample_track(route: Route, track_name: str, camera_rows: Sequence[_CameraRows]) -> TrackSamples:
    """Sample the track's offset and the worst camera's accuracy about every `_TRACK_SAMPLE_STEP_M`."""
    camera_samples = []
    for camera, rows in camera_rows:
        positions = camera.positions
        sampled = rows[np.unique(positions.measure_m[rows] // _TRACK_SAMPLE_STEP_M, return_index=True)[1]]
        camera_samples.append(
            [positions.measure_m[sampled], positions.track_offset_m[sampled], positions.accuracy_m[sampled]]
        )
    samples = np.hstack(camera_samples)
    measure_m, offset_m, _ = samples[:, np.argsort(samples[0])]
    accuracies_m = [np.interp(measure_m, at_m, values_m, 0, 0) for at_m, _, values_m in camera_samples]
    return TrackSamples(route, track_name, measure_m, offset_m, np.max(accuracies_m, axis=0))


def _create_sequence(
    camera: CheckedSettings, rows: Array, pool: WorkerPool, advance: Callable[[int], None]
) -> FrameSequence:
    recording = camera.recording
    return FrameSequence(
        run=recording.run,
        camera=recording.camera,
        source=recording.source,
        rows=rows,
        measure_m=camera.positions.measure_m[rows],
        model=recording.model,
        detect_batch=recording.kind.detect_batch,
        framing=recording.framing,
        pool=pool,
        advance=advance,
    )


def _create_frame_counter(progress: Progress, total: int) -> Callable[[int], None]:
    """Return a function that adds to the count of processed frames and reports it to `progress`."""
    done = 0

    def add_frames(frame_count: int) -> None:
        nonlocal done
        done += frame_count
        progress("Reading frames", done, total)

    add_frames(0)
    return add_frames
