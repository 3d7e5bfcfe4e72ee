"""Vectorized conversion between coordinates and measure and offset on a polyline."""

from functools import cached_property
from typing import Any

import numpy as np
import shapely
from numpy.typing import ArrayLike
from scipy.spatial import KDTree

from rail_gis.array_types import Array

_INDEX_STEP_M = 20.0
_CANDIDATE_COUNT = 6
_CHUNK_SIZE = 50_000
_SAME_VERTEX_M = 1e-6


def compute_cumulative_lengths(xy: Array) -> Array:
    """Return the (N,) length along (N, 2) vertices from the first to each."""
    return np.concatenate([[0.0], np.cumsum(np.linalg.norm(np.diff(xy, axis=0), axis=1))])


class Polyline:
    """A line with a rising measure at each vertex, continued straight past both ends.

    Offsets are positive to the right, looking towards rising measure.
    """

    def __init__(self, xy: Array, measure_m: Array | None = None) -> None:
        length_m = compute_cumulative_lengths(xy)
        measure_m = length_m if measure_m is None else measure_m
        distinct = np.r_[True, np.minimum(np.diff(length_m), np.diff(measure_m)) > _SAME_VERTEX_M]
        self.xy: Array = xy[distinct]
        self.measure_m: Array = measure_m[distinct]
        self._step = np.diff(self.xy, axis=0)
        self._step_m = np.diff(self.measure_m)

    @property
    def end_m(self) -> float:
        return float(self.measure_m[-1])

    def measure_to_point(self, measure_m: ArrayLike, offset_m: ArrayLike = 0.0) -> Array:
        """Return (N, 2) coordinates of measures and lateral offsets in metres, which are broadcast."""
        along, across = np.broadcast_arrays(np.atleast_1d(np.asarray(measure_m, float)), np.asarray(offset_m))
        segment = np.clip(np.searchsorted(self.measure_m, along, side="right") - 1, 0, len(self._step) - 1)
        step = self._step[segment]
        fraction = (along - self.measure_m[segment]) / self._step_m[segment]
        right = np.c_[step[:, 1], -step[:, 0]] / np.linalg.norm(step, axis=1, keepdims=True)
        return np.asarray(self.xy[segment] + fraction[:, None] * step + across[:, None] * right)

    def list_vertex_measures(self, from_m: float, to_m: float) -> Array:
        """Return `from_m`, the measures of the vertices in between, and `to_m`, in that order."""
        low, high = sorted((from_m, to_m))
        first, last = np.searchsorted(self.measure_m, [low + _SAME_VERTEX_M, high - _SAME_VERTEX_M])
        measures = np.concatenate([[low], self.measure_m[first:last], [high]])
        return measures if from_m <= to_m else measures[::-1]

    def extract_line(self, from_m: float, to_m: float, offset_m: float = 0.0) -> Any:
        """Return the shapely LineString from `from_m` to `to_m`, at the lateral offset `offset_m`."""
        return shapely.linestrings(self.measure_to_point(self.list_vertex_measures(from_m, to_m), offset_m))

    def extract_lines(self, from_m: Array, to_m: Array, offset_m: Array) -> Array:
        """Return (N,) LineStrings like `extract_line`, for (N,) arrays with `from_m` below `to_m`."""
        first, last = self.measure_m.searchsorted([from_m + _SAME_VERTEX_M, to_m - _SAME_VERTEX_M])
        counts = (last - first).clip(0) + 2
        line, ends = np.repeat(np.arange(len(counts)), counts), counts.cumsum()
        vertex = np.arange(len(line)) + (first - 1 - (ends - counts))[line]
        measure_m = self.measure_m.take(vertex, mode="clip")
        measure_m[ends - counts], measure_m[ends - 1] = from_m, to_m
        return np.asarray(shapely.linestrings(self.measure_to_point(measure_m, offset_m[line]), indices=line))

    def project_points(self, xy: ArrayLike) -> tuple[Array, Array]:
        """Return (N,) measures and offsets of (N, 2) points: NaN for a point that is not finite."""
        points = np.atleast_2d(np.asarray(xy, float))[:, :2]
        measure_m, offset_m = np.full((2, len(points)), np.nan)
        finite = np.flatnonzero(np.isfinite(points).all(axis=1))
        for start in range(0, len(finite), _CHUNK_SIZE):
            rows = finite[start : start + _CHUNK_SIZE]
            measure_m[rows], offset_m[rows] = self._project_chunk(points[rows])
        return measure_m, offset_m

    @cached_property
    def _index(self) -> tuple[Any, Array]:
        """A tree of points spread over every segment, and the segment of each."""
        counts = np.ceil(self._step_m / _INDEX_STEP_M).astype(int)
        segment = np.repeat(np.arange(len(counts)), counts)
        rank = np.arange(len(segment)) - (np.cumsum(counts) - counts)[segment]
        fraction = (rank + 0.5) / counts[segment]
        return KDTree(self.xy[segment] + fraction[:, None] * self._step[segment]), segment

    def _project_chunk(self, points: Array) -> tuple[Array, Array]:
        tree, segment_indices = self._index
        last = len(self._step) - 1
        candidates = segment_indices[
            tree.query(points, k=list(range(1, min(_CANDIDATE_COUNT, tree.n) + 1)))[1]
        ]
        # A run of short segments can crowd out the long one next to it.
        candidates = np.c_[
            candidates, (candidates.min(axis=1) - 1).clip(0), (candidates.max(axis=1) + 1).clip(max=last)
        ]
        step, displacement = self._step[candidates], points[:, None] - self.xy[candidates]
        fraction = (displacement * step).sum(axis=2) / (step**2).sum(axis=2)
        residual = displacement - fraction.clip(0, 1)[..., None] * step
        best = np.arange(len(points)), (residual**2).sum(axis=2).argmin(axis=1)
        segment, step, displacement = candidates[best], step[best], displacement[best]
        fraction = fraction[best].clip(
            np.where(segment == 0, -np.inf, 0), np.where(segment == last, np.inf, 1)
        )
        residual = displacement - fraction[:, None] * step
        side = residual[:, 0] * step[:, 1] - residual[:, 1] * step[:, 0]
        measure_m = self.measure_m[segment] + fraction * self._step_m[segment]
        return measure_m, np.copysign(np.linalg.norm(residual, axis=1), side)
