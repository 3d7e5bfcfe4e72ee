"""Estimation of a run's odometry error against the existing assets of its track.

The track is divided into cells, and `correspondences` scores every shift in each. A hidden Markov model
with slow drift and rare jumps decodes the shifts, and reports where the sleeper is unambiguous.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd

from rail_gis.array_types import Array
from rail_gis.inventory.linking import correspondences
from rail_gis.inventory.linking.correspondences import (
    CELL_M,
    MAX_SHIFT_M,
    SHIFTS_M,
    STEP_M,
    Correspondences,
    Sightings,
    measure_to_cell,
)
from rail_gis.inventory.linking.matching import (
    MARK_IDENTITY_COLUMNS,
    SAME_SLEEPER_M,
    find_pairs_along_rail,
    find_pairs_within,
    get_intervals_m,
    have_conflicting_marks,
)

MAX_GROSS_SHIFT_M = 300.0
_SAME_LENGTH_M, _MIN_SEGMENT_VOTES = 0.5, 3
_BATCH_CELL_COUNT = 500
_MIN_RECURRING_FRACTION = 0.2  # if fewer of the faults recur, those that do are chance
_DRIFT_M = 0.04  # from one cell to the next
_JUMP_PROBABILITY, _SEAM_JUMP_PROBABILITY, _JUMP_RATE_PER_GAP_M = 1e-5, 0.02, 1 / 300
_OUTLIER_PROBABILITY = 0.01  # that the shift is far beyond the runs' stated accuracy
_MIN_CONFIDENCE = 0.98
_HOLD_M = 1.6 * CELL_M
_DECAY_PER_M = 0.002  # past the overlap, the shift shrinks by this much a metre


@dataclass(frozen=True)
class RunShift:
    """A piecewise linear shift of a run's measures. `confident` is 1 where the sleeper is unambiguous."""

    measure_m: Array
    shift_m: Array
    confident: Array

    def interpolate_shift(self, measure_m: Array) -> Array:
        return np.asarray(np.interp(measure_m, self.measure_m, self.shift_m).round(3))

    def is_confident_at(self, measure_m: Array) -> Array:
        return np.asarray(np.interp(measure_m, self.measure_m, self.confident) == 1)

    def add_gross_shift(self, gross_m: float) -> RunShift:
        """Return the total shift, given that this one was estimated after adding `gross_m`."""
        return RunShift(self.measure_m - gross_m, self.shift_m + gross_m, self.confident)

    def to_run_measures(self, registered_m: Array) -> Array:
        """Convert registered measures back to the run's measures."""
        knots_m = np.maximum.accumulate(self.measure_m + self.shift_m)
        return np.asarray(registered_m - np.interp(registered_m, knots_m, self.shift_m))


NO_SHIFT = RunShift(np.zeros(1), np.zeros(1), np.zeros(1))


def estimate_gross_shift_m(new: pd.DataFrame, existing: pd.DataFrame) -> float:
    """Return a shift near or beyond `MAX_SHIFT_M` (a wrong km post) that rail segments agree on, or 0."""
    new, existing = (rows[rows[list(MARK_IDENTITY_COLUMNS)].notna().any(axis=1)] for rows in (new, existing))
    i, j, _ = find_pairs_along_rail(new, existing, MAX_GROSS_SHIFT_M)
    from_m, to_m = (
        old[j] - new_m[i] for new_m, old in zip(get_intervals_m(new), get_intervals_m(existing), strict=True)
    )
    is_match = (np.abs(to_m - from_m) < _SAME_LENGTH_M) & ~have_conflicting_marks(new, existing, i, j)
    shifts_m = pd.Series(from_m[is_match], i[is_match])
    if shifts_m.empty:
        return 0.0
    candidates_m = np.arange(-MAX_GROSS_SHIFT_M, MAX_GROSS_SHIFT_M, CELL_M)
    votes = np.array(
        [shifts_m.index[(shifts_m - offer_m).abs() < CELL_M].nunique() for offer_m in candidates_m]
    )
    best_m = float(shifts_m[(shifts_m - candidates_m[votes.argmax()]).abs() < CELL_M].median())
    runner_up_votes = votes[np.abs(candidates_m - best_m) > MAX_SHIFT_M / 2].max()
    return (
        best_m
        if abs(best_m) > 0.75 * MAX_SHIFT_M and votes.max() >= max(_MIN_SEGMENT_VOTES, 2 * runner_up_votes)
        else 0.0
    )


def register_run(new: Sightings, existing: Sightings, accuracy_m: float) -> RunShift:
    """Estimate the shift of a run onto the existing assets.

    Args:
        new: The run's sightings by layer.
        existing: Each asset's latest sighting, registered, with its `shift_m` and its first survey's rank
            as `origin`.
        accuracy_m: The combined accuracy of both runs' measures.
    """
    measure_m, known_m = (np.sort(_concatenate_column(run, "measure_m")) for run in (new, existing))
    first, last = (known_m.searchsorted(measure_m + step_m) for step_m in (-MAX_SHIFT_M, MAX_SHIFT_M))
    if not (last > first).any():
        return NO_SHIFT
    cells = np.unique(measure_to_cell(measure_m))
    sleepers = correspondences.get_sleeper_measures(new), correspondences.get_sleeper_measures(existing)
    joints, marks, faults = (
        find(new, existing)
        for find in (correspondences.match_joints, correspondences.match_marks, correspondences.match_faults)
    )
    landmarks = joints, faults, correspondences.match_sleeper_spacing(*sleepers)

    scores = np.zeros((len(cells), len(SHIFTS_M)), np.float32)
    overlaps = np.zeros(scores.shape, bool)
    for rows, batch in _iter_cell_batches(cells):
        by_sleepers, on_sleepers = correspondences.compute_sleeper_scores(batch, *sleepers)
        by_marks, on_marks = correspondences.compute_mark_scores(batch, marks, new, existing)
        scores[rows] = by_sleepers + by_marks + sum(landmark.compute_scores(batch) for landmark in landmarks)
        overlaps[rows] = on_sleepers | on_marks
    path, is_confident = _decode_shift_path(scores, cells, existing, accuracy_m)
    if not _has_recurring_faults(faults, cells, path, new, existing):
        for rows, batch in _iter_cell_batches(cells):
            scores[rows] -= faults.compute_scores(batch)
        path, is_confident = _decode_shift_path(scores, cells, existing, accuracy_m)

    on_path = np.arange(len(cells)), path
    is_registered = overlaps[on_path] | (scores[on_path] > 1) | (accuracy_m <= STEP_M)
    if not is_registered.any():
        return NO_SHIFT
    midpoints_m = pd.Series(measure_m).groupby(measure_to_cell(measure_m)).mean().to_numpy()
    shift_m = SHIFTS_M[path] + _compute_residuals(cells, SHIFTS_M[path], sleepers, [marks, joints])
    return _extrapolate_shift(midpoints_m[is_registered], shift_m[is_registered], is_confident[is_registered])


def _concatenate_column(run: Sightings, name: str) -> Array:
    return np.concatenate([rows[name].to_numpy(float) for rows in run.values()])


def _iter_cell_batches(cells: Array) -> Iterator[tuple[slice, Array]]:
    for start in range(0, len(cells), _BATCH_CELL_COUNT):
        rows = slice(start, start + _BATCH_CELL_COUNT)
        yield rows, cells[rows]


def _has_recurring_faults(
    faults: Correspondences, cells: Array, path: Array, new: Sightings, existing: Sightings
) -> bool:
    """Return whether enough faults recur on `path`. On a long run, chance alone would favour one shift."""
    shift_m = SHIFTS_M[path[cells.searchsorted(measure_to_cell(faults.measure_m))]]
    recurring = np.sum(np.abs(faults.shift_m - shift_m) < SAME_SLEEPER_M)
    new_m, old_m = (correspondences.select_faults(run)["measure_m"].to_numpy() for run in (new, existing))
    near = find_pairs_within(new_m, old_m, MAX_SHIFT_M)
    return bool(recurring >= _MIN_RECURRING_FRACTION * min(len(np.unique(rows)) for rows in near))


def _decode_shift_path(
    scores: Array, cells: Array, existing: Sightings, accuracy_m: float
) -> tuple[Array, Array]:
    """Return each cell's most likely index into `SHIFTS_M`, and whether all other sleepers are ruled out."""
    priors, jumps = _compute_priors(cells, existing, accuracy_m)
    drifts = [_build_drift_kernel(min(step, 100)) for step in np.diff(cells, prepend=cells[0] - 1).tolist()]
    forward, posterior = np.empty(scores.shape, np.float32), priors[0]
    for row in range(len(cells)):
        posterior = (1 - jumps[row]) * np.convolve(posterior, drifts[row], "same") + jumps[row] * priors[row]
        posterior = posterior * _to_likelihoods(scores[row])
        forward[row] = posterior = posterior / posterior.sum()

    path, is_confident = np.empty(len(cells), int), np.empty(len(cells), bool)
    backward = transition = np.ones(len(SHIFTS_M))
    near = round(SAME_SLEEPER_M / STEP_M)
    for row in reversed(range(len(cells))):
        index = path[row] = (forward[row] * transition).argmax()
        posterior = forward[row] * backward
        is_confident[row] = (
            posterior[max(index - near, 0) : index + near + 1].sum() > _MIN_CONFIDENCE * posterior.sum()
        )
        backward = backward * _to_likelihoods(scores[row])
        backward, transition = (
            (1 - jumps[row]) * np.convolve(after, drifts[row], "same") + jumps[row] * (priors[row] @ after)
            for after in (backward / backward.sum(), SHIFTS_M[index] == SHIFTS_M)
        )
    # A jump lies somewhere between two cells' middles.
    steady = np.abs(np.diff(path)) <= near * np.diff(cells)
    return path, is_confident & np.r_[True, steady] & np.r_[steady, True]


def _to_likelihoods(scores: Array) -> Array:
    return np.asarray(np.exp(scores - scores.max(), dtype=float))


def _compute_priors(cells: Array, existing: Sightings, accuracy_m: float) -> tuple[list[Array], Array]:
    """Return each cell's prior over the shifts, and the probability of a jump from the previous cell.

    Accurate logs agree with each other, so the prior is centred on the latest run's shift.
    """
    by_cell = pd.DataFrame({name: _concatenate_column(existing, name) for name in ("shift_m", "origin")})
    grouped = by_cell.groupby(measure_to_cell(_concatenate_column(existing, "measure_m")))
    latest_m, origin = grouped["shift_m"].median(), grouped["origin"].min()
    count = len(SHIFTS_M)
    density = np.exp(-1.5 * np.abs(np.arange(-count, count)) * STEP_M / max(accuracy_m, STEP_M))
    prior = (1 - _OUTLIER_PROBABILITY) * density / density.sum() + _OUTLIER_PROBABILITY / count
    expected_m = np.interp(cells, latest_m.index, latest_m.where(latest_m.abs() < MAX_SHIFT_M, 0))
    centres = np.rint((expected_m + MAX_SHIFT_M) / STEP_M)
    # Where the known assets come from two runs that only adjoin, their own measures jump.
    seams = origin.index.to_numpy()[1:][np.diff(origin.to_numpy()) != 0]
    jumps = _JUMP_PROBABILITY - np.expm1(
        -(np.diff(cells, prepend=cells[0] - 1) - 1) * CELL_M * _JUMP_RATE_PER_GAP_M
    )
    jumps[find_pairs_within(cells, seams, 2.5)[0]] += _SEAM_JUMP_PROBABILITY
    return [prior[count - index : 2 * count - index] for index in centres.astype(int).tolist()], jumps.clip(
        max=1
    )


@cache
def _build_drift_kernel(cells: int) -> Array:
    """Return the distribution of the shift's change over `cells` cells. Its tails model wheel slip."""
    sigma_steps = _DRIFT_M * np.sqrt(cells) / STEP_M
    steps = np.arange(-round(10 * sigma_steps), round(10 * sigma_steps) + 1)
    kernel = np.exp(-0.5 * (steps / sigma_steps) ** 2) + 0.03 * np.exp(
        -0.5 * (steps / (3 * sigma_steps)) ** 2
    )
    return np.asarray(kernel / kernel.sum())


def _compute_residuals(
    cells: Array, coarse_m: Array, sleepers: tuple[Array, Array], web: list[Correspondences]
) -> Array:
    """Return the correction to each cell's `coarse_m`, from its sleepers or else its marks or joints."""
    new_m, old_m = sleepers
    i, j = find_pairs_within(
        new_m + np.interp(measure_to_cell(new_m), cells, coarse_m), old_m, SAME_SLEEPER_M
    )
    residual_m = pd.Series(np.nan, cells)
    for pairs in (Correspondences.from_measures(new_m[i], old_m[j]), *web):
        cell = measure_to_cell(pairs.measure_m)
        errors_m = pd.Series(pairs.shift_m - np.interp(cell, cells, coarse_m), cell)
        residual_m = residual_m.fillna(errors_m[errors_m.abs() < SAME_SLEEPER_M].groupby(level=0).median())
    return np.asarray(residual_m.fillna(0))


def _extrapolate_shift(measure_m: Array, shift_m: Array, is_confident: Array) -> RunShift:
    """Extend the shifts at the registered cells' midpoints to the whole run.

    A shift holds for the next cell, which may overlap existing assets in part. Farther away it decays to 0,
    so that errors do not accumulate along a route.
    """
    gaps_m = np.diff(measure_m, prepend=-np.inf, append=np.inf)
    holds_m = np.where(gaps_m > _HOLD_M, np.minimum(gaps_m / 2 - STEP_M, _HOLD_M), 0)
    knots_m = np.column_stack([measure_m - holds_m[:-1], measure_m + holds_m[1:]]).ravel()
    before_m, after_m = CELL_M + np.abs(shift_m[[0, -1]]) / _DECAY_PER_M
    knots_m = np.r_[knots_m[0] - before_m, knots_m, knots_m[-1] + after_m]
    return RunShift(knots_m, np.pad(shift_m.repeat(2), 1), np.pad(is_confident.repeat(2), 1).astype(float))
