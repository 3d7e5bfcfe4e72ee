"""Arithmetic on intervals along a route.

An interval set is an (N, 2) array of start and end measures in metres. Unless a function says otherwise,
its rows are sorted and disjoint. `interval_join` has the equivalents for data frames keyed by rail.
"""

import numpy as np

from rail_gis.array_types import Array


def merge_intervals(intervals_m: Array, bridge_m: float = 0.0) -> Array:
    """Return the union of intervals in any order, closing gaps of at most `bridge_m`."""
    if not len(intervals_m):
        return np.zeros((0, 2))
    starts, ends = intervals_m[np.argsort(intervals_m[:, 0])].T
    ends = np.maximum.accumulate(ends)
    is_gap = starts[1:] > ends[:-1] + bridge_m
    return np.column_stack([starts[np.r_[True, is_gap]], ends[np.r_[is_gap, True]]])


def subtract_intervals(intervals_m: Array, removed_m: Array) -> Array:
    """Return `intervals_m` without `removed_m`, whose rows may overlap and be in any order."""
    complement_m = np.r_[-np.inf, intervals_m.ravel(), np.inf].reshape(-1, 2)
    return merge_intervals(np.vstack([complement_m, removed_m])).ravel()[1:-1].reshape(-1, 2)


def intersect_intervals(intervals_m: Array, others_m: Array) -> Array:
    """Return the intervals that both sets cover."""
    return subtract_intervals(intervals_m, subtract_intervals(intervals_m, others_m))


def clip_intervals(intervals_m: Array, from_m: float, to_m: float) -> Array:
    """Clip the intervals to `from_m`..`to_m`, and drop those that become empty."""
    clipped = intervals_m.clip(from_m, to_m)
    return np.asarray(clipped[clipped[:, 0] < clipped[:, 1]])


def is_in_intervals(intervals_m: Array, measure_m: Array) -> Array:
    """Return whether each measure is in an interval. Starts are exclusive and ends inclusive."""
    return np.asarray(np.searchsorted(intervals_m.ravel(), measure_m) % 2 == 1)


def sum_lengths_m(intervals_m: Array) -> float:
    """Return the intervals' total length."""
    return float(np.diff(intervals_m).sum())


def group_by_gap(measure_m: Array, gap_m: float) -> Array:
    """Return a group index for each measure, in any order. A gap above `gap_m` starts a new group.

    Group indices increase with the measure.
    """
    order = np.argsort(measure_m)
    groups = np.zeros(len(order), int)
    groups[order[1:]] = np.cumsum(np.diff(measure_m[order]) > gap_m)
    return groups
