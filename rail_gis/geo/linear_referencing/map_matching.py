"""Map matching of a train's GNSS positions to a route.

Positions far from the track are rejected, a smooth trajectory is fitted to the rest, and outliers from
that trajectory are rejected too.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import solveh_banded
from scipy.ndimage import median_filter

from rail_gis.array_types import Array

MAX_LATERAL_DISTANCE_M = 15.0
_SPEED_VARIANCE_RATE = 0.05  # m²/s³: the variance that a train's speed gains each second
_MIN_NOISE_M = 0.05
_NOISE_WINDOW = 15
_OUTLIER_SIGMAS = 4.0
_MIN_OUTLIER_M = 1.0
_TOLERANCES = (64, 32, 16, 8, 4, 3, 3, 3)  # in sigmas; decreasing, so that gross outliers lose weight first


@dataclass(frozen=True)
class MapMatch:
    """The fitted trajectory, with one value for each input position."""

    measure_m: Array  # NaN before the first inlier and after the last
    is_outlier: Array  # the position was not used, and the measure is interpolated from its neighbours
    noise_m: Array


def match_to_track(seconds: Array, measure_m: Array, lateral_offset_m: Array) -> MapMatch:
    """Fit a smooth trajectory along the track.

    Args:
        seconds: (N,) increasing times.
        measure_m: (N,) measure of each position.
        lateral_offset_m: (N,) signed distance of each position from the track.
    """
    near = np.abs(lateral_offset_m) <= MAX_LATERAL_DISTANCE_M
    if near.sum() < 3:
        return MapMatch(np.where(near, measure_m, np.nan), ~near, np.abs(lateral_offset_m))
    # The lateral error is observable, and estimates the error along the track.
    scatter = median_filter(np.abs(np.gradient(lateral_offset_m[near])), _NOISE_WINDOW, mode="mirror")
    noise_m = np.interp(seconds, seconds[near], np.maximum(3 * scatter, _MIN_NOISE_M))
    observed = np.where(near, measure_m - measure_m[near][0], 0.0)
    weight = near / noise_m**2
    fitted = _smooth_measures(seconds, observed, near * 1e-2)
    for tolerance in _TOLERANCES:
        residual = (observed - fitted) / (tolerance * np.maximum(noise_m, _MIN_OUTLIER_M / _OUTLIER_SIGMAS))
        fitted = _smooth_measures(seconds, observed, weight / (1 + residual**2) ** 2)
    is_inlier = near & (np.abs(observed - fitted) <= np.maximum(_OUTLIER_SIGMAS * noise_m, _MIN_OUTLIER_M))
    if is_inlier.sum() >= 2:
        fitted = _smooth_measures(seconds, observed, weight * is_inlier)
    is_bracketed = np.logical_or.accumulate(is_inlier) & np.logical_or.accumulate(is_inlier[::-1])[::-1]
    return MapMatch(np.where(is_bracketed, fitted + measure_m[near][0], np.nan), ~is_inlier, noise_m)


def _smooth_measures(seconds: Array, observed: Array, weight: Array) -> Array:
    """Minimize weighted residuals plus changes of speed (a Whittaker smoother)."""
    step = np.diff(seconds).clip(0.01)
    before, after = 1 / step[:-1], 1 / step[1:]
    terms = np.array([before, -before - after, after]) / np.sqrt(
        _SPEED_VARIANCE_RATE * (step[:-1] + step[1:]) / 2
    )
    bands = np.zeros((3, len(seconds)))
    bands[0] = weight + 1e-9
    for i in range(3):
        for j in range(i, 3):
            bands[j - i, i : len(seconds) - 2 + i] += terms[i] * terms[j]
    # Solving for the difference from the interpolated measures avoids rounding errors on a long run.
    used = weight > 0
    interpolated = np.interp(seconds, seconds[used], observed[used])
    accelerations = terms[0] * interpolated[:-2] + terms[1] * interpolated[1:-1] + terms[2] * interpolated[2:]
    right_hand_side = np.zeros(len(seconds))
    for i in range(3):
        right_hand_side[i : len(seconds) - 2 + i] -= terms[i] * accelerations
    return np.asarray(interpolated + solveh_banded(bands, right_hand_side, lower=True))
