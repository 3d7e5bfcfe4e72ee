"""Fusion of the distance measured in a camera's images with the fixes of the odometry log.

The measure is modelled as `scale` times the distance in the images, plus a drift that is a random walk.
So the images decide over a few sleepers, and the fixes over longer distances. The camera's clock offset is
the one at which the changes of speed in both agree.
"""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.linalg import solveh_banded

from rail_gis.array_types import Array
from rail_gis.vehicle.odometry.trajectory import Trajectory

MAX_CLOCK_OFFSET_S = 30.0

_CLOCK_STEP_S = 0.05
_CLOCK_PRIOR_DEGREES = 3  # of a Student's t distribution, since a typed time may be far off
_DRIFT_M2_PER_M = 0.0025  # 0.5 m in 100 m
_UNMATCHED_M2_PER_M, _UNMATCHED_M2_PER_S = 1.0, 0.25
_SCALE_SIGMA = 0.03  # of a `frame_length_m` that the fixes do not contradict
_SIGNIFICANT_SIGMAS = 3.0
_CORRELATION_S = 10.0  # fixes that are closer in time share their error
_MIN_NOISE_M = 0.05
_NOISE_FLOOR_FRACTION = 0.2  # of the noise; a smaller residual is no evidence for a clock offset
_MIN_OVERLAP_FRACTION = 0.7  # of the frames' time within the log, relative to the best clock offset
_MAX_EXTRAPOLATION_S = 5.0
_MAX_INTERPOLATED_S = 0.5  # of consecutive unmatched frames that keep their neighbours' speed
_RESIDUAL_TOLERANCE_M = 5.0
_MAX_DISTANT_OFFSET_COUNT, _DISTANT_LOG_ODDS = 5000, 4.0


@dataclass(frozen=True)
class ImageMotion:
    """A camera's movement as its images show it.

    Attributes:
        steps_m: (N,) for each frame, the distance since the previous one, at the configured scale and
            positive towards rising km in the configured direction. NaN where the images do not match.
        frame_rate: Frames per second, to convert the ticks of a log by frame.
    """

    steps_m: Array
    frame_rate: float


@dataclass(frozen=True)
class ImageFusion:
    """The result of `fuse_image_motion`.

    Attributes:
        trajectory: One row for each frame, by the camera's clock, and the log's rows before and after.
        clock_offset_s: What must be added to the camera's times to give the log's.
        clock_sigma_s: Its standard deviation, which is large if the speed was constant.
        is_direction_verified: Whether the fixes span enough distance to show the direction and the scale.
        is_consistent: Whether the images and the fixes describe the same journey.
        unmatched_count: The number of frames whose step is from the log alone.
    """

    trajectory: Trajectory
    clock_offset_s: float
    clock_sigma_s: float
    is_direction_verified: bool
    is_consistent: bool
    unmatched_count: int


@dataclass(frozen=True)
class _Fit:
    """The fit for one clock offset. The arrays have one value for each fix used."""

    scale: float
    is_direction_verified: bool
    variance_m2: Array  # of the drift, accumulated since the first frame
    drift_m: Array
    residual_m: float  # root mean square
    noise_m: float  # root mean square
    duration_s: float
    independent_count: float  # of the fixes, beyond the two that the scale and the offset take


def fuse_image_motion(
    trajectory: Trajectory,
    ticks: Array,
    steps_m: Array,
    ticks_per_s: float,
    clock_sigma_s: float,
    min_noise_m: float,
) -> ImageFusion | None:
    """Correct `trajectory` with the distances between a camera's frames.

    Args:
        trajectory: The path according to the log.
        ticks: (N,) ascending ticks of the frames by the camera's clock; NaN where unknown.
        steps_m: (N,) as in `ImageMotion`.
        ticks_per_s: 1 for a log by time, else the frame rate.
        clock_sigma_s: The expected error of the camera's clock; 0 if it is the log's.
        min_noise_m: The lower bound of a GNSS fix's error.

    Returns:
        None if no frames match, or if the log has no fix during them.
    """
    matched = np.flatnonzero(np.isfinite(steps_m + ticks))
    if not len(matched):
        return None
    rows = np.arange(max(matched[0] - 1, 0), matched[-1] + 1)
    rows = rows[np.isfinite(ticks[rows])]
    log = replace(trajectory, ticks=trajectory.ticks / ticks_per_s)
    if np.isfinite(log.measure_m).sum() < 2 or len(rows) < 2:
        return None
    model = _DriftModel(log, ticks[rows] / ticks_per_s, steps_m[rows], min_noise_m)
    offset_s, sigma_s = _estimate_clock_offset(model, clock_sigma_s) if clock_sigma_s else (0.0, 0.0)
    if (fit := model.fit_drift(offset_s)) is None:
        return None
    frames = model.build_trajectory(fit, offset_s)
    before, after = (
        log.ticks - offset_s < frames.ticks[0] - 1e-3,
        log.ticks - offset_s > frames.ticks[-1] + 1e-3,
    )
    shifted = replace(log, ticks=log.ticks - offset_s)
    columns = {
        name: np.concatenate(
            [getattr(shifted, name)[before], getattr(frames, name), getattr(shifted, name)[after]]
        )
        for name in ("ticks", "measure_m", "error_m", "bridged", "reason")
    }
    fused = Trajectory(**columns, is_gnss=False)
    error_m = np.hypot(fused.error_m, fused.compute_clock_error_m(fused.ticks, sigma_s))
    return ImageFusion(
        replace(fused, ticks=fused.ticks * ticks_per_s, error_m=error_m),
        offset_s,
        sigma_s,
        fit.is_direction_verified,
        fit.residual_m < max(_SIGNIFICANT_SIGMAS * fit.noise_m, _RESIDUAL_TOLERANCE_M)
        and not (clock_sigma_s and _has_better_distant_offset(model, log, offset_s)),
        int(model.is_unmatched.sum()),
    )


class _DriftModel:
    """The distance in the images and the log's fixes, both by time in seconds."""

    def __init__(self, log: Trajectory, times_s: Array, steps_m: Array, min_noise_m: float) -> None:
        self._log, self.times_s = log, times_s
        is_valid = np.isfinite(log.measure_m)
        self._valid_s, self._valid_m = log.ticks[is_valid], log.measure_m[is_valid]
        is_fix = is_valid & ~log.bridged
        self._fix_times_s = log.ticks[is_fix][np.unique(np.floor(log.ticks[is_fix]), return_index=True)[1]]
        self._noise_m = np.full(len(self._valid_s), _MIN_NOISE_M)
        if log.is_gnss:
            # A receiver's error is not smaller at the moments when its lateral part happens to be.
            errors_m = log.error_m[is_valid]
            self._noise_m = errors_m.clip(max(np.median(errors_m), min_noise_m, _MIN_NOISE_M))

        durations_s = np.diff(times_s, prepend=times_s[0])
        steps_m = _interpolate_short_gaps(np.r_[0, steps_m[1:]], durations_s)
        self.is_unmatched = np.isnan(steps_m)
        self._image_m = np.nancumsum(steps_m)
        logged_m = self._compute_logged_steps_m(0)
        unmatched_m2 = _UNMATCHED_M2_PER_M * np.abs(logged_m) + _UNMATCHED_M2_PER_S * durations_s
        self._variance_m2 = np.cumsum(
            np.where(self.is_unmatched, unmatched_m2, _DRIFT_M2_PER_M * np.abs(steps_m)) + 1e-7 * durations_s
        )

    def fit_drift(self, offset_s: float) -> _Fit | None:
        """Fit the scale and the drift for a clock offset; None if the frames are then outside the log."""
        start_s = max(self.times_s[0] + offset_s, self._valid_s[0])
        end_s = min(self.times_s[-1] + offset_s, self._valid_s[-1])
        if end_s <= start_s:
            return None
        is_inside = (self._fix_times_s > start_s - 1e-3) & (self._fix_times_s < end_s + 1e-3)
        fix_s = self._fix_times_s[is_inside] if is_inside.sum() > 1 else np.array([start_s, end_s])
        noise_m = np.interp(fix_s, self._valid_s, self._noise_m)
        weight = np.minimum(np.gradient(fix_s) / _CORRELATION_S, 1) / noise_m**2
        image_m, logged_m, variance_m2 = (
            np.interp(fix_s - offset_s, self.times_s, values)
            for values in (self._image_m, self._compute_logged_steps_m(offset_s).cumsum(), self._variance_m2)
        )
        fix_m = np.interp(fix_s, self._valid_s, self._valid_m)
        values = np.column_stack([fix_m - logged_m - fix_m[0], image_m])
        smooth = _smooth_random_walk(values, weight, np.diff(variance_m2).clip(1e-7))
        covariance, information = (weight * (image_m - image_m.mean())) @ (values - smooth)
        information = max(information, 1e-9)
        scale, scale_sigma = covariance / information, information**-0.5
        is_direction_verified = abs(scale) > _SIGNIFICANT_SIGMAS * scale_sigma
        expected = np.sign(scale) if is_direction_verified else 1
        if abs(scale - expected) < _SIGNIFICANT_SIGMAS * scale_sigma or not is_direction_verified:
            scale = (covariance + expected / _SCALE_SIGMA**2) / (information + 1 / _SCALE_SIGMA**2)
        residual_m = (values - smooth) @ [1, -scale]
        return _Fit(
            scale,
            bool(is_direction_verified),
            variance_m2,
            fix_m[0] + smooth @ [1, -scale],
            float(np.sqrt(np.average(residual_m**2, weights=weight))),
            float(np.sqrt(np.average(noise_m**2, weights=weight))),
            end_s - start_s,
            min((end_s - start_s) / _CORRELATION_S, len(fix_s) - 2),
        )

    def build_trajectory(self, fit: _Fit, offset_s: float) -> Trajectory:
        """Return the path at the frames' times. Frames far from any valid fix are not located."""
        log, log_times_s = self._log, self.times_s + offset_s
        measure_m = (
            fit.scale * self._image_m
            + self._compute_logged_steps_m(offset_s).cumsum()
            + np.interp(self._variance_m2, fit.variance_m2, fit.drift_m)
        )
        nearest_s = self._valid_s[pd.Index(self._valid_s).get_indexer(pd.Index(log_times_s), "nearest")]
        logged_m, _, bridged, reason = log.interpolate_ticks(log_times_s)
        is_near_log = np.abs(nearest_s - log_times_s) < _MAX_EXTRAPOLATION_S
        is_located = np.isfinite(logged_m) | (is_near_log & ~self.is_unmatched)
        error_m = log.interpolate_ticks(np.where(np.isfinite(logged_m), log_times_s, nearest_s))[1]
        error_m = np.hypot(error_m, fit.residual_m)
        if not fit.is_direction_verified:
            error_m = np.hypot(error_m, np.ptp(measure_m))
        return Trajectory(
            self.times_s,
            np.where(is_located, measure_m, np.nan),
            error_m,
            bridged & self.is_unmatched,
            np.where(is_located, np.array(None), reason),
        )

    def _compute_logged_steps_m(self, offset_s: float) -> Array:
        """Return the log's step for each frame that the images do not match, and 0 for the others."""
        steps_m, rows = np.zeros(len(self.times_s)), np.flatnonzero(self.is_unmatched)
        start_m, end_m = np.interp(self.times_s[[rows - 1, rows]] + offset_s, self._valid_s, self._valid_m)
        steps_m[rows] = end_m - start_m
        return steps_m


def _compute_log_likelihoods(model: _DriftModel, offsets_s: Array) -> Array:
    """Return the log-likelihood of each clock offset; -inf where too few frames are then within the log."""
    result = np.full(len(offsets_s), -np.inf)
    values = np.zeros((len(offsets_s), 3))
    for row, offset_s in zip(values, offsets_s, strict=True):
        if fit := model.fit_drift(offset_s):
            row[:] = (
                fit.duration_s,
                fit.independent_count,
                np.hypot(fit.residual_m, _NOISE_FLOOR_FRACTION * fit.noise_m),
            )
    durations_s, independent_counts, errors_m = values.T
    is_covered = durations_s > _MIN_OVERLAP_FRACTION * durations_s.max()
    result[is_covered] = -independent_counts.max() * np.log(errors_m[is_covered])
    return result


def _has_better_distant_offset(model: _DriftModel, log: Trajectory, offset_s: float) -> bool:
    """Return whether the frames fit a part of the log beyond `MAX_CLOCK_OFFSET_S` clearly better."""
    first_s, last_s = log.ticks[0] - model.times_s[-1], log.ticks[-1] - model.times_s[0]
    offsets_s = np.arange(first_s, last_s, max(2.0, (last_s - first_s) / _MAX_DISTANT_OFFSET_COUNT))
    offsets_s = offsets_s[np.abs(offsets_s) > MAX_CLOCK_OFFSET_S]
    likelihoods = _compute_log_likelihoods(model, offsets_s) if len(offsets_s) else offsets_s
    if not np.isfinite(likelihoods).any():
        return False
    distant, accepted = (model.fit_drift(value) for value in (offsets_s[likelihoods.argmax()], offset_s))
    if not distant or not accepted or distant.duration_s < _MIN_OVERLAP_FRACTION * accepted.duration_s:
        return False
    floor_m = _NOISE_FLOOR_FRACTION * accepted.noise_m
    error_ratio = np.hypot(accepted.residual_m, floor_m) / np.hypot(distant.residual_m, floor_m)
    return bool(accepted.independent_count * np.log(error_ratio) > _DISTANT_LOG_ODDS)


def _estimate_clock_offset(model: _DriftModel, prior_sigma_s: float) -> tuple[float, float]:
    """Return the posterior mean and standard deviation of the clock offset."""
    limit_s = min(MAX_CLOCK_OFFSET_S, 15 * prior_sigma_s)
    offsets_s = np.arange(-limit_s, limit_s + _CLOCK_STEP_S / 2, _CLOCK_STEP_S)
    log_posterior, degrees = _compute_log_likelihoods(model, offsets_s), _CLOCK_PRIOR_DEGREES
    if not np.isfinite(log_posterior).any():
        return 0.0, prior_sigma_s
    log_posterior -= (degrees + 1) / 2 * np.log1p((offsets_s / prior_sigma_s) ** 2 / degrees)
    weights = np.exp(log_posterior - log_posterior.max())
    mean_s = np.average(offsets_s, weights=weights)
    sigma_s = np.sqrt(np.average((offsets_s - mean_s) ** 2, weights=weights))
    if sigma_s > prior_sigma_s and abs(mean_s) < sigma_s:  # the speed did not change enough
        return 0.0, float(np.hypot(mean_s, sigma_s))
    return float(mean_s), float(sigma_s)


def _smooth_random_walk(values: Array, weight: Array, step_variances: Array) -> Array:
    """Return the most probable random walks through the (N, K) `values`, each row with its `weight`."""
    stiffness = 1 / step_variances
    bands = np.array([weight + np.r_[stiffness, 0] + np.r_[0, stiffness], np.r_[-stiffness, 0]])
    return np.asarray(solveh_banded(bands, weight[:, None] * values, lower=True))


def _interpolate_short_gaps(steps_m: Array, durations_s: Array) -> Array:
    """Fill each run of NaN in `steps_m` that lasts up to `_MAX_INTERPOLATED_S`, at its neighbours' speed."""
    is_gap = np.isnan(steps_m)
    gap_index = np.cumsum(~is_gap)
    gap_durations_s = np.bincount(gap_index, durations_s * is_gap)[gap_index]
    speeds = pd.Series(steps_m / np.where(durations_s > 0, durations_s, np.nan)).interpolate(
        limit_direction="both"
    )
    return np.where(
        is_gap & (gap_durations_s <= _MAX_INTERPOLATED_S), speeds.to_numpy() * durations_s, steps_m
    )
