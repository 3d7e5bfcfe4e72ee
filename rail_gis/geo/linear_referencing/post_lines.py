"""Approximating a centreline from km posts alone."""

from collections.abc import Iterator, Sequence

import numpy as np
import shapely
from scipy.interpolate import CubicSpline

from rail_gis.array_types import Array
from rail_gis.geo.linear_referencing.chain_selection import select_best_chain
from rail_gis.geo.linear_referencing.km_posts import KmPost
from rail_gis.geo.linear_referencing.polyline import Polyline, compute_cumulative_lengths

_MAX_SPACING_M = 2000.0  # farther apart, posts do not determine the line between them
_TOLERANCE_M, _TOLERANCE_FRACTION = 25.0, 0.1  # between two posts' distance and their km difference
_BREAK_COST = 2.5  # in posts; above 1, so that an isolated wrong post is skipped
_LOOKBACK_COUNT = 60
_STEP_M = 10.0
_POST_OFFSET_M = 10.0  # a post stands beside the outermost track
_FOLD_COUNT, _ERROR_PERCENTILE = 5, 95
_UNCHECKED_ERROR_FRACTION = 0.1  # of the distance between two posts that have no third to check them


def interpolate_lines(posts: Sequence[KmPost]) -> tuple[list[Polyline], float]:
    """Return cubic splines through one route's posts in km order, split where consecutive posts disagree.

    Posts whose position contradicts their km are skipped. The second value is the splines' estimated lateral
    error in metres.
    """
    ordered = sorted(posts, key=lambda post: post.address.sort_km)
    xy, km = np.array([post.xy for post in ordered]), np.array([post.address.km for post in ordered])
    _, chain = select_best_chain(
        np.ones(len(km)),
        lambda before, index: _BREAK_COST * ~_is_consistent(xy[index] - xy[before], km[index] - km[before]),
        _LOOKBACK_COUNT,
    )
    xy, km = xy[chain], km[chain]
    breaks = np.flatnonzero(~_is_consistent(np.diff(xy, axis=0), np.diff(km))) + 1
    parts = [points for points in map(_merge_adjacent_points, np.split(xy, breaks)) if len(points) > 1]
    errors_m = [error_m for points in parts for error_m in _cross_validate_spline(points)]
    accuracy_m = np.hypot(_POST_OFFSET_M, np.percentile(errors_m or [0], _ERROR_PERCENTILE))
    return [_fit_spline(points) for points in parts], float(np.ceil(accuracy_m))


def _cross_validate_spline(xy: Array) -> Iterator[float]:
    """Yield the distance in metres of each inner point of (N, 2) `xy` from a spline fitted without it."""
    if len(xy) == 2:
        yield _UNCHECKED_ERROR_FRACTION * float(np.linalg.norm(xy[1] - xy[0]))
    for first in range(1, min(1 + _FOLD_COUNT, len(xy) - 1)):
        held_out = slice(first, -1, _FOLD_COUNT)
        line = shapely.linestrings(_fit_spline(np.delete(xy, held_out, axis=0)).xy)
        yield from shapely.distance(line, shapely.points(xy[held_out]))


def _is_consistent(step_xy: Array, step_km: Array) -> Array:
    distance_m = np.linalg.norm(step_xy, axis=1)
    error_m = np.abs(distance_m - step_km * 1000)
    return np.asarray(
        (error_m <= _TOLERANCE_M + _TOLERANCE_FRACTION * distance_m) & (distance_m <= _MAX_SPACING_M)
    )


def _merge_adjacent_points(xy: Array) -> Array:
    """Average consecutive points that stand together, such as the posts at either side of a double track."""
    group = np.cumsum(np.r_[0, np.diff(compute_cumulative_lengths(xy)) > _TOLERANCE_M])
    return np.asarray(
        np.c_[np.bincount(group, xy[:, 0]), np.bincount(group, xy[:, 1])] / np.bincount(group)[:, None]
    )


def _fit_spline(xy: Array) -> Polyline:
    chord_m = compute_cumulative_lengths(xy)
    return Polyline(CubicSpline(chord_m, xy)(np.union1d(chord_m, np.arange(0, chord_m[-1], _STEP_M))))
