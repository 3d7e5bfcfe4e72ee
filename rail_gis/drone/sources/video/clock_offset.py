"""Finding the time in a flight log at which a video starts, by comparing the speeds that both show."""

from dataclasses import dataclass
from itertools import pairwise

import cv2
import numpy as np
from scipy.special import softmax
from scipy.stats import norm

from rail_gis.array_types import Array
from rail_gis.errors import InputError
from rail_gis.geo.photogrammetry.camera import Lens
from rail_gis.io import limits
from rail_gis.progress import Progress
from rail_gis.telemetry.flight_log import FlightLog, to_local_metres
from rail_gis.vision.features import extract_sift_features, match_features
from rail_gis.vision.images import resize_image
from rail_gis.vision.video import VideoReader
from rail_gis.vision.video_frames import map_frames

_SAMPLE_INTERVAL_S, _MAX_INTRA_INTERVAL_S = 1.0, 2.1
_FEATURE_WIDTH_PX = 640
_MIN_MATCHES, _MIN_SAMPLES = 15, 8
_PLANE_TOLERANCE = 0.008  # in focal lengths
_GRID_S = 0.05
_MIN_OVERLAP = 0.8  # of the shorter of the video and the log
_PARALLAX_FLOOR = 0.02  # in distances to the ground; noise dominates below it
_MIN_RESIDUAL = 0.03  # of the log parallax; relief and vegetation cause about this much
_CLOCK_SIGMA_S, _SPAN_SIGMA_S = 2.0, 0.2  # of a camera's clock, and of a log that is cut to the video
_WRONG_CLOCK_PROBABILITY = 0.1
_MIN_SIGMA_S, _MAX_SIGMA_S = 0.1, 4.0
_TIME_ZONES_S = np.arange(-14, 14.1, 0.5) * 3600


@dataclass(frozen=True)
class ClockOffset:
    """The log's time at the start of the video.

    Attributes:
        offset_s: The value to add to a frame's time.
        sigma_s: Its standard deviation; 0 for a log that the camera wrote with the video.
        is_measured: Whether the images determine it, instead of the clocks.
    """

    offset_s: float
    sigma_s: float = 0.0
    is_measured: bool = False


def solve_clock_offset(reader: VideoReader, log: FlightLog, lens: Lens, progress: Progress) -> ClockOffset:
    """Combine the offset that the clocks give with the evidence of changes in speed.

    Args:
        reader: The video.
        log: The flight's log.
        lens: The approximate intrinsics.
        progress: The progress callback.

    Raises:
        InputError: Neither the clocks nor the images determine the offset.
    """
    (start_s, end_s), duration_s = log.times_s[[0, -1]], reader.frame_count / reader.frame_rate
    if log.is_video_clock and start_s > -0.5 and end_s < duration_s + max(0.5, log.period_s / 2):
        return ClockOffset(0)
    overlap_s = _MIN_OVERLAP * min(duration_s, end_s - start_s)
    first_s, last_s = start_s - duration_s + overlap_s, end_s - overlap_s
    if end_s - start_s > limits.FLIGHT_LOG_HOURS * 3600:
        raise InputError(f"{log.path}: it spans over {limits.FLIGHT_LOG_HOURS} hours. Cut it to this flight.")
    offsets_s = np.arange(first_s, last_s + _GRID_S, _GRID_S)
    nominal = _get_nominal_offset(reader, log, first_s, last_s)
    prior = np.full(len(offsets_s), _WRONG_CLOCK_PROBABILITY / len(offsets_s))
    if nominal:
        prior += norm.pdf(offsets_s, nominal.offset_s, nominal.sigma_s) * _GRID_S
    log_likelihood = compute_log_likelihood(log, offsets_s, *_measure_parallax(reader, lens, progress))
    cumulative = softmax(np.log(prior) + log_likelihood).cumsum()
    low_s, median_s, high_s = offsets_s[np.searchsorted(cumulative, [0.16, 0.5, 0.84])]
    sigma_s = max(median_s - low_s, high_s - median_s, _MIN_SIGMA_S)
    if sigma_s > _MAX_SIGMA_S:
        raise InputError(
            f"{reader.path}: neither its creation time nor its changes of speed show when in {log.path.name} "
            "it starts. Cut the track to the video, or give a CSV track whose time counts from its start."
        )
    if nominal and sigma_s >= nominal.sigma_s / 2 and abs(median_s - nominal.offset_s) <= sigma_s:
        return nominal
    return ClockOffset(float(median_s), float(sigma_s), is_measured=True)


def _get_nominal_offset(
    reader: VideoReader, log: FlightLog, first_s: float, last_s: float
) -> ClockOffset | None:
    """Return the offset from `first_s` to `last_s` that the files state, if there is exactly one."""
    if abs(np.ptp(log.times_s) - reader.times_s[-1]) <= log.period_s:
        return ClockOffset(
            log.times_s[0], max(_SPAN_SIGMA_S, abs(np.ptp(log.times_s) - reader.times_s[-1]) / 2)
        )
    if log.is_video_clock:
        return ClockOffset(0, _CLOCK_SIGMA_S)
    if log.epoch_s is None or reader.created_at is None:
        return None
    stated_s = reader.created_at.timestamp() - log.epoch_s
    if first_s <= stated_s <= last_s:
        return ClockOffset(stated_s, _CLOCK_SIGMA_S)
    # Cameras and logs often label local time as UTC.
    shifted_s = [offset_s for offset_s in stated_s + _TIME_ZONES_S if first_s <= offset_s <= last_s]
    return ClockOffset(shifted_s[0], _CLOCK_SIGMA_S) if len(shifted_s) == 1 else None


def compute_log_likelihood(log: FlightLog, offsets_s: Array, times_s: Array, parallax: Array) -> Array:
    """Return, for each of `offsets_s`, how well the log's displacements explain those in the images.

    Changes of the logarithm are compared, since the distance to the ground is unknown and varies slowly.

    Args:
        log: The flight's log.
        offsets_s: (M,) candidate offsets.
        times_s: (N,) times of frames in the video.
        parallax: (N - 1,) displacements between those frames, in distances to the ground; NaN if unknown.
    """
    observed = np.diff(np.log(parallax + _PARALLAX_FLOOR))
    is_observed = np.isfinite(observed)
    if is_observed.sum() < _MIN_SAMPLES:
        return np.zeros(len(offsets_s))
    origin, residuals = log.rows[["lon", "lat"]].to_numpy()[0], []
    for chunk in np.array_split(offsets_s, 1 + len(offsets_s) * len(times_s) // 1_000_000):
        positions_m = to_local_metres(log.interpolate_positions(chunk[:, None] + times_s), origin)
        distances_m = np.linalg.norm(np.diff(positions_m, axis=1), axis=2)
        is_known = np.isfinite(distances_m + parallax)
        scales = np.nansum(parallax * is_known, axis=1) / (np.nansum(distances_m * is_known, axis=1) + 1e-3)
        predicted = np.diff(np.log(distances_m * scales[:, None] + _PARALLAX_FLOOR), axis=1)
        # Outside the log, the prediction is a constant speed.
        residuals.append(np.abs(observed - np.nan_to_num(predicted))[:, is_observed].mean(axis=1))
    # Consecutive differences share a sample, so half of them are independent.
    return np.asarray(-is_observed.sum() / 2 * np.log(np.hypot(np.concatenate(residuals), _MIN_RESIDUAL)))


def _measure_parallax(reader: VideoReader, lens: Lens, progress: Progress) -> tuple[Array, Array]:
    """Return the times of frames about a second apart, and `compute_parallax` of each consecutive pair."""
    numbers = np.flatnonzero(reader.decode_counts == 1)
    if len(numbers) * _MAX_INTRA_INTERVAL_S < reader.times_s[-1]:
        numbers = np.arange(reader.frame_count)
    interval_s = reader.frame_count / reader.frame_rate / len(numbers)
    numbers = numbers[:: max(1, round(_SAMPLE_INTERVAL_S / interval_s))]
    parallax = []
    for first, second in pairwise(map_frames(_extract_features, reader, numbers.tolist())):
        if isinstance(first, str) or isinstance(second, str):
            parallax.append(np.nan)
        else:
            rows = match_features(first[1], second[1])
            pixels = first[0][rows[:, 0]] * lens.size_px, second[0][rows[:, 1]] * lens.size_px
            parallax.append(compute_parallax(*map(lens.to_plane, pixels)))
        progress("Synchronizing the track", len(parallax), len(numbers) - 1)
    return reader.times_s[numbers], np.array(parallax)


def _extract_features(pixels: Array) -> tuple[Array, Array]:
    height, width = pixels.shape[:2]
    scale = min(1, _FEATURE_WIDTH_PX / width)
    return extract_sift_features(resize_image(pixels, round(width * scale), max(1, round(height * scale))))


def compute_parallax(first: Array, second: Array) -> float:
    """Return a camera's displacement divided by its distance to the ground, whatever its rotation.

    That is the spread of the singular values of the ground's homography, or NaN if there is none.

    Args:
        first: (N, 2) points at unit depth in one image.
        second: (N, 2) matching points in the other image.
    """
    if len(first) < _MIN_MATCHES:
        return np.nan
    homography, inliers = cv2.findHomography(first, second, cv2.USAC_DEFAULT, _PLANE_TOLERANCE)
    if homography is None or inliers.sum() < _MIN_MATCHES:
        return np.nan
    largest, middle, smallest = np.linalg.svd(homography, compute_uv=False)
    return float((largest - smallest) / middle)
