"""Scores for each candidate shift of a run against the existing assets, per cell of track.

Scores are log odds in arrays of shape (cells, shifts). Joints, persistent faults and irregular sleeper
spacing support one shift. Marks and sleepers are periodic, so they only penalize shifts.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import correlate1d, gaussian_filter1d

from rail_gis.array_types import Array
from rail_gis.inventory.linking.matching import (
    SAME_SLEEPER_M,
    find_pairs_along_rail,
    find_pairs_within,
    have_conflicting_marks,
)
from rail_gis.schema.asset_classes import FAULTS

MAX_SHIFT_M = 20.0  # the search range, after any gross shift is removed
CELL_M, STEP_M = 5.0, 0.05
SHIFTS_M = np.arange(-round(MAX_SHIFT_M / STEP_M), round(MAX_SHIFT_M / STEP_M) + 1) * STEP_M

# The log odds of one correspondence, and its standard deviation.
_JOINT_WEIGHT, _MARK_WEIGHT, _FAULT_WEIGHT, _SPACING_WEIGHT = 5.5, 1.2, 3.0, 7.0
_WEB_SIGMA_M, _SLEEPER_SIGMA_M = 0.14, 0.08
_OUT_OF_PHASE_SCORE = -4.0  # for a cell whose sleepers all fall between the known ones
_OFF_SLEEPERS_SCORE, _OFF_MARKS_SCORE = -0.25, -0.5  # for a cell that a shift carries off the known ones
_PITCH_M, _MARK_GAP_M = 0.6, 8.0
_MARGIN_STEPS = 24  # steps beyond both ends of the shifts, so that those ends score like the rest
_WINDOW_SLEEPERS, _MIN_DEVIATION_M = 48, 0.002
_MIN_SIMILARITY, _MIN_SIMILARITY_MARGIN = 0.7, 0.25

Sightings = Mapping[str, pd.DataFrame]
"""The layers `rail_joints`, `rolling_marks` and `fasteners` of one track."""


def measure_to_cell(measure_m: Array) -> Array:
    return np.floor(measure_m / CELL_M).astype(int)


@dataclass(frozen=True)
class Correspondences:
    """Candidate pairs of a new and an existing feature, sorted by the new one's measure."""

    measure_m: Array
    shift_m: Array
    weight: Array
    sigma_m: float

    @classmethod
    def from_measures(
        cls, new_m: Array, old_m: Array, weight: Array | float = 1.0, sigma_m: float = 0.0
    ) -> Correspondences:
        order = np.argsort(new_m, kind="stable")
        return cls(new_m[order], (old_m - new_m)[order], np.broadcast_to(weight, len(new_m))[order], sigma_m)

    def accumulate_weights(self, cells: Array) -> Array:
        """Return the weight per cell and shift, with margins. Each pair is split between two steps."""
        pair_slice, width = _slice_cells(self.measure_m, cells), len(SHIFTS_M) + 2 * _MARGIN_STEPS
        step, fraction = np.divmod((self.shift_m[pair_slice] + MAX_SHIFT_M) / STEP_M + _MARGIN_STEPS, 1)
        indices = cells.searchsorted(measure_to_cell(self.measure_m[pair_slice])) * width + step.astype(int)
        weights = np.r_[self.weight[pair_slice] * (1 - fraction), self.weight[pair_slice] * fraction]
        return (
            np.bincount(np.r_[indices, indices + 1], weights, len(cells) * width)
            .reshape(-1, width)
            .astype(np.float32)
        )

    def compute_scores(self, cells: Array) -> Array:
        scores, sigma_steps = self.accumulate_weights(cells), self.sigma_m / STEP_M
        used = scores.any(axis=1)
        scores[used] = (
            gaussian_filter1d(scores[used], sigma_steps, truncate=3) * sigma_steps * np.sqrt(2 * np.pi)
        )
        return scores[:, _MARGIN_STEPS:-_MARGIN_STEPS]


def get_sleeper_measures(run: Sightings) -> Array:
    """Return the sorted measures of the detected sleepers, excluding inferred ones (`views` is 0)."""
    fasteners = run["fasteners"]
    measure_m = np.sort(fasteners["measure_m"].to_numpy()[fasteners["views"].to_numpy() != 0])
    sleeper = np.cumsum(np.diff(measure_m, prepend=measure_m[:1]) > SAME_SLEEPER_M)
    return np.asarray(np.bincount(sleeper, measure_m) / np.bincount(sleeper))


def select_faults(run: Sightings) -> pd.DataFrame:
    return run["fasteners"][run["fasteners"]["condition"].isin(FAULTS)]


def match_joints(new: Sightings, existing: Sightings) -> Correspondences:
    return _match_web_features(new["rail_joints"], existing["rail_joints"], _JOINT_WEIGHT)


def match_marks(new: Sightings, existing: Sightings) -> Correspondences:
    return _match_web_features(new["rolling_marks"], existing["rolling_marks"], _MARK_WEIGHT)


def match_faults(new: Sightings, existing: Sightings) -> Correspondences:
    new_rows, existing_rows = select_faults(new), select_faults(existing)
    i, j, _ = find_pairs_along_rail(new_rows, existing_rows, MAX_SHIFT_M)
    is_match = new_rows["condition"].to_numpy()[i] == existing_rows["condition"].to_numpy()[j]
    i, j = i[is_match], j[is_match]
    # Consecutive faults share the weight of one correspondence.
    weight = _FAULT_WEIGHT / np.maximum(np.bincount(i)[i], np.bincount(j)[j])
    return Correspondences.from_measures(
        new_rows["measure_m"].to_numpy()[i],
        existing_rows["measure_m"].to_numpy()[j],
        weight,
        _SLEEPER_SIGMA_M,
    )


def match_sleeper_spacing(new_m: Array, old_m: Array) -> Correspondences:
    """Match windows of sleepers whose spacing pattern correlates with exactly one existing window."""
    matches = []
    if min(len(new_m), len(old_m)) > _WINDOW_SLEEPERS:
        new_rows, existing_rows = _compute_spacing_deviations(new_m), _compute_spacing_deviations(old_m)
        for start in range(0, len(new_rows), _WINDOW_SLEEPERS):
            first, last = old_m.searchsorted(new_m[start] + np.array([-MAX_SHIFT_M, MAX_SHIFT_M]))
            others = existing_rows[first:last]
            sizes = np.linalg.norm(others, axis=1) * np.linalg.norm(new_rows[start])
            similarity = others @ new_rows[start] / np.maximum(sizes, _WINDOW_SLEEPERS * _MIN_DEVIATION_M**2)
            second, best = np.sort(np.r_[0, 0, similarity])[-2:]
            if best > _MIN_SIMILARITY and best - second > _MIN_SIMILARITY_MARGIN:
                matches.append((start, first + similarity.argmax()))
    i, j = np.array(matches, int).reshape(-1, 2).T + _WINDOW_SLEEPERS // 2
    near = np.abs(old_m[j] - new_m[i]) < MAX_SHIFT_M
    return Correspondences.from_measures(new_m[i[near]], old_m[j[near]], _SPACING_WEIGHT, _SLEEPER_SIGMA_M)


def compute_sleeper_scores(cells: Array, new_m: Array, old_m: Array) -> tuple[Array, Array]:
    """Return the scores, and whether each cell and shift overlaps existing sleepers.

    Only the phase is scored. Any other measure of fit varies slightly between sleepers, which over
    thousands of cells would add up to false confidence.
    """
    new_m = new_m[_slice_cells(new_m, cells)]
    new_m = new_m[np.isin(measure_to_cell(new_m), cells)]
    i, j = find_pairs_within(new_m, old_m, MAX_SHIFT_M + (_MARGIN_STEPS - 1) * STEP_M)
    counts, offsets_m = (
        Correspondences.from_measures(new_m[i], old_m[j]).accumulate_weights(cells),
        np.arange(1 - _MARGIN_STEPS, _MARGIN_STEPS) * STEP_M,
    )
    window = np.exp(-2 * (offsets_m / _PITCH_M) ** 2)
    wave = window * np.exp(2j * np.pi * offsets_m / _PITCH_M)
    along, across = (
        correlate1d(counts, part)[:, _MARGIN_STEPS:-_MARGIN_STEPS] for part in (wave.real, wave.imag)
    )
    strength = np.hypot(along, across)
    inside = strength > 1.5
    # A cell with few sleepers, or with sleepers that have been relaid at another pitch, weighs less.
    weight = np.minimum(strength.max(axis=1, keepdims=True) / 7, 1)
    out_of_phase = (1 - along / np.maximum(strength, 1)) / 2
    return weight * np.where(inside, _OUT_OF_PHASE_SCORE * out_of_phase, _OFF_SLEEPERS_SCORE), inside


def compute_mark_scores(
    cells: Array, marks: Correspondences, new: Sightings, existing: Sightings
) -> tuple[Array, Array]:
    """Return the scores, and whether each cell and shift lies among existing marks.

    The best shift scores 0; otherwise a run would be shifted onto the end of an adjacent run.
    """
    new_m, old_m = (np.sort(run["rolling_marks"]["measure_m"].to_numpy()) for run in (new, existing))
    new_m = new_m[_slice_cells(new_m, cells)]
    ends = pd.Series(new_m).groupby(measure_to_cell(new_m)).agg(["min", "max"]).reindex(cells)
    starts_m = old_m[np.diff(old_m, prepend=-np.inf) > _MARK_GAP_M] - SAME_SLEEPER_M
    stops_m = old_m[np.diff(old_m, append=np.inf) > _MARK_GAP_M] + SAME_SLEEPER_M
    first_m, last_m = (ends[end].to_numpy()[:, None] + SHIFTS_M for end in ("min", "max"))
    inside = last_m <= np.r_[-np.inf, stops_m][starts_m.searchsorted(first_m)]
    scores = marks.compute_scores(cells)
    best = np.where(inside, scores, 0).max(axis=1, keepdims=True)
    return np.where(inside, scores - best, _OFF_MARKS_SCORE), inside


def _slice_cells(measure_m: Array, cells: Array) -> slice:
    return slice(*measure_m.searchsorted(np.array([cells[0], cells[-1] + 1]) * CELL_M))


def _match_web_features(
    new_rows: pd.DataFrame, existing_rows: pd.DataFrame, weight: float
) -> Correspondences:
    i, j, _ = find_pairs_along_rail(new_rows, existing_rows, MAX_SHIFT_M)
    is_match = ~have_conflicting_marks(new_rows, existing_rows, i, j)
    return Correspondences.from_measures(
        new_rows["measure_m"].to_numpy()[i[is_match]],
        existing_rows["measure_m"].to_numpy()[j[is_match]],
        weight,
        _WEB_SIGMA_M,
    )


def _compute_spacing_deviations(sleepers_m: Array) -> Array:
    """Return a sliding window of the spacings' deviations from their local median, with outliers clipped."""
    steps_m = pd.Series(np.diff(sleepers_m))
    deviations_m = (steps_m - steps_m.rolling(15, center=True, min_periods=1).median()).to_numpy()
    limit_m = 3 * np.median(np.abs(deviations_m))
    return sliding_window_view(
        np.where(np.abs(deviations_m) < 0.2, deviations_m.clip(-limit_m, limit_m), 0), _WINDOW_SLEEPERS
    )
