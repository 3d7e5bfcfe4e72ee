"""Measuring the rails' positions and the sleeper spacing from the fasteners in a few frames."""

from functools import partial

import numpy as np

from rail_gis.array_types import Array
from rail_gis.errors import UnusableImageError
from rail_gis.execution.executor import WorkerPool
from rail_gis.execution.result_cache import compute_fingerprint
from rail_gis.geo.linear_referencing import intervals
from rail_gis.vehicle.fasteners.camera_mount import CameraMount
from rail_gis.vehicle.fasteners.illumination import equalize_illumination
from rail_gis.vehicle.fasteners.localization import PAIR_DISTANCE_RANGE_M
from rail_gis.vehicle.frame_sources import FrameBatch
from rail_gis.vehicle.recording import Recording

_MIN_SLEEPER_GAP_M = 0.15  # between neighbouring fasteners
_MIN_SCORE = 0.6


def measure_layout(recording: Recording, rows: Array, rail_offset_m: float, pool: WorkerPool | None) -> Array:
    """Detect the fasteners in the frames `rows`, and describe the track that they outline.

    Args:
        recording: A fastener camera's frames, and the settings that scale them.
        rows: Ascending rows of `recording.source`.
        rail_offset_m: From the track's axis to the centre of a rail.
        pool: Caches the result for a resumed run.

    Returns:
        (N, 3) metres for each frame: the distance from the image's centre to the nearest rail, the
        spacing of two rails, and the spacing of the sleepers. NaN where the frame does not show it.
    """
    (batch,) = recording.source.iter_batches([rows], recording.framing)
    measure = partial(_measure_batch, recording, rail_offset_m, batch)
    key = compute_fingerprint("layout", batch.key, recording.camera, recording.model.key, rail_offset_m)
    return pool.run_cached(measure, key) if pool else measure()


def _measure_batch(recording: Recording, rail_offset_m: float, batch: FrameBatch) -> Array:
    layout = np.full((len(batch.frames), 3), np.nan)
    for index, row in enumerate(layout):
        try:
            pixels = batch.read_model_input(index)
        except UnusableImageError:
            continue
        detections = recording.model.detect_objects(equalize_illumination(pixels))
        xyxy = detections.xyxy[detections.score > _MIN_SCORE]
        positions_m = CameraMount(recording.camera, batch.framing).compute_positions_m(
            xyxy, np.full((len(xyxy), 3), np.nan)
        )
        rails_m = _find_clusters(positions_m[:, 0], min(PAIR_DISTANCE_RANGE_M[1], rail_offset_m))
        sleepers_m = _find_clusters(positions_m[:, 1], _MIN_SLEEPER_GAP_M)
        if len(rails_m):
            row[0] = np.abs(rails_m).min()
        if len(rails_m) == 2:
            row[1] = np.ptp(rails_m)
        if len(sleepers_m) > 1:
            row[2] = np.diff(sleepers_m).min()
    return layout


def _find_clusters(values: Array, min_gap: float) -> Array:
    """Return the midpoints of the clusters of two or more `values`, split at gaps of over `min_gap`."""
    cluster = intervals.group_by_gap(values, min_gap)
    clusters = [values[cluster == index] for index in np.flatnonzero(np.bincount(cluster) >= 2)]
    return np.array([(members.min() + members.max()) / 2 for members in clusters])
