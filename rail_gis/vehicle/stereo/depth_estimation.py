"""Stereo depth for the detections of a fastener camera."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice, tee

import cv2
import numpy as np

from rail_gis.array_types import Array
from rail_gis.errors import InputError, UnusableImageError
from rail_gis.execution.result_cache import Arrays, compute_fingerprint
from rail_gis.vehicle.frame_detection import FrameResult, FrameSequence
from rail_gis.vehicle.frame_sources import (
    FrameBatch,
    FrameTransform,
    ImageDirectory,
    Size,
    Video,
    open_frames,
)
from rail_gis.vehicle.run_config import CameraConfig, RunConfig
from rail_gis.vehicle.stereo.matching import triangulate_boxes
from rail_gis.vehicle.stereo.rig import Rig, read_rig

_BATCH_SIZE = 2  # a video's frames wait in memory at full size
_MATCHED_FRACTION = 0.7  # of a box; its border shows the sleeper and the rail, at other depths


@dataclass(frozen=True)
class StereoPair:
    rig: Rig
    right: ImageDirectory | Video


@dataclass(frozen=True)
class _MatchingJob:
    left: FrameBatch
    right: FrameBatch
    xyxy: list[Array]


def open_stereo_pair(run: RunConfig, camera: CameraConfig, left: ImageDirectory | Video) -> StereoPair | None:
    """Read a camera's calibration and find its partner's frames, if it has one."""
    if camera.stereo is None:
        return None
    path = run.folder / camera.stereo.calibration
    rig, right = read_rig(path), open_frames(run.folder / camera.stereo.frames)
    if right.path.resolve() == left.path.resolve():
        raise InputError(f"{run.path}: camera {camera.name!r} is its own stereo partner. Check `frames`.")
    for source, lens in ((left, rig.left), (right, rig.right)):
        if (size := source.read_stored_size()) != lens.size_px:
            raise InputError(
                f"{path}: it is for images of {lens.size_px[0]} x {lens.size_px[1]} px, but those of "
                f"{source.path} have {size[0]} x {size[1]}. Calibrate at the size of the run's frames."
            )
    if not np.isin(left.numbers, right.numbers).any():
        raise InputError(f"{right.path}: no frame has the number of one in {left.path}. Number them alike.")
    return StereoPair(rig, right)


def add_stereo_points(
    pair: StereoPair,
    sequence: FrameSequence,
    frame_results: Iterator[FrameResult],
    range_m: tuple[float, float],
) -> Iterator[tuple[FrameResult, Array]]:
    """Yield each result with its boxes' (N, 3) points in the left camera's axes, in metres or NaN."""

    def find_right_row(frame_result: FrameResult) -> int | None:
        number = sequence.source.numbers[sequence.rows[frame_result.frame]]
        row = min(int(np.searchsorted(pair.right.numbers, number)), len(pair.right.numbers) - 1)
        return row if pair.right.numbers[row] == number and len(frame_result.detections) else None

    batches, candidates = tee(iter(lambda: list(islice(frame_results, _BATCH_SIZE)), []))
    lefts, rights, boxes = tee(
        ([item for item in batch if find_right_row(item) is not None] for batch in candidates), 3
    )
    jobs = map(
        _MatchingJob,
        sequence.source.iter_batches(
            (sequence.rows[[item.frame for item in items]] for items in lefts),
            _create_identity_transform(pair.rig.left.size_px),
        ),
        pair.right.iter_batches(
            (np.array(list(map(find_right_row, items))) for items in rights),
            _create_identity_transform(pair.rig.right.size_px),
        ),
        (
            [sequence.framing.to_stored(frame_result.detections.xyxy) for frame_result in batch]
            for batch in boxes
        ),
        strict=False,
    )
    settings = sequence.model.key, sequence.framing, pair.rig, range_m
    results = sequence.pool.map_cached(
        partial(_match_batch, pair.rig, range_m),
        jobs,
        lambda job: compute_fingerprint(job.left.key, job.right.key, settings),
    )
    for batch, result in zip(batches, results, strict=True):
        matched = iter(result.values())
        for frame_result in batch:
            yield (
                frame_result,
                _create_unmatched_points(len(frame_result.detections))
                if find_right_row(frame_result) is None
                else next(matched),
            )


def _create_identity_transform(size: Size) -> FrameTransform:
    return FrameTransform(size, (0, size[1]), 0, size, (0, 0))


def _create_unmatched_points(count: int) -> Array:
    return np.full((count, 3), np.nan)


def _match_batch(rig: Rig, range_m: tuple[float, float], job: _MatchingJob) -> Arrays:
    points = {}
    for index, xyxy in enumerate(job.xyxy):
        margin = (xyxy[:, 2:] - xyxy[:, :2]) * (1 - _MATCHED_FRACTION) / 2
        try:
            left, right = (
                cv2.cvtColor(batch.read_upright(index), cv2.COLOR_BGR2GRAY) for batch in (job.left, job.right)
            )
            points[str(index)] = triangulate_boxes(
                rig, left, right, xyxy + np.hstack([margin, -margin]), range_m
            )
        except UnusableImageError:
            points[str(index)] = _create_unmatched_points(len(xyxy))
    return points
