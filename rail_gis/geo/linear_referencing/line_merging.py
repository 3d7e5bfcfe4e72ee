"""Merging of a route's unordered, split and duplicated lines into one centreline."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import shapely
from scipy.cluster.hierarchy import DisjointSet
from scipy.spatial import KDTree

from rail_gis.array_types import Array
from rail_gis.geo.linear_referencing.polyline import Polyline, compute_cumulative_lengths

ALONGSIDE_M = 50.0  # a line this near the centreline is another track of the same route
_TOUCHING_M = 0.5
MAX_BRIDGE_M = 30.0  # a longer gap gets no chainage
_MIN_JOIN_COSINE = -0.2  # the two legs of a turnout meet, but no train runs from one to the other
_TAPER_RATIO = 10  # metres along for each metre across, where the centreline changes to a parallel track
_INSET_M = 0.01
_MAX_HOOK_M = 60.0
_HEADING_BASELINE_M = 20.0  # a single segment may be digitizing noise


@dataclass(frozen=True)
class Centreline:
    """A route's reference line, with the intervals for which the input has no geometry."""

    line: Polyline  # straight across gaps
    gaps: list[tuple[float, float]]  # from and to measure

    @property
    def part_intervals_m(self) -> Array:
        """(N, 2) start and end measures of the parts between the gaps."""
        return np.asarray(np.r_[0, np.ravel(self.gaps), self.line.end_m].reshape(-1, 2))

    def reverse_direction(self) -> Centreline:
        """Return the same line and gaps, measured from the other end."""
        end_m = self.line.end_m
        return Centreline(Polyline(self.line.xy[::-1]), [(end_m - b, end_m - a) for a, b in self.gaps[::-1]])

    def compute_lateral_distance_m(self, xy: Array) -> Array:
        """Return the distance of (N, 2) points from the line: infinite past its ends."""
        measure_m, offset_m = self.line.project_points(xy)
        within = (measure_m > -_TOUCHING_M) & (measure_m < self.line.end_m + _TOUCHING_M)
        return np.where(within, np.abs(offset_m), np.inf)

    def covers_part(self, part: Polyline) -> bool:
        """Return whether the centreline passes through any of the three quartile points of `part`."""
        points = part.measure_to_point(np.array([0.25, 0.5, 0.75]) * part.end_m)
        return bool((self.compute_lateral_distance_m(points) < _TOUCHING_M).any())

    def compute_end_measures(self, part: Polyline) -> tuple[float, float]:
        """Return the measures of the first and the last vertex of `part`."""
        # Probed from just inside, because the two ends of a ring are one point.
        first, last = self.line.project_points(part.measure_to_point([_INSET_M, part.end_m - _INSET_M]))[0]
        outwards = np.sign(last - first) * _INSET_M
        return float(first - outwards), float(last + outwards)


def find_hook_free_slice(xy: Array) -> slice:
    """Return the slice of (N, 2) vertices without hooks: short end stubs that double back over the line."""
    return slice(_count_hook_vertices(xy), len(xy) - _count_hook_vertices(xy[::-1]))


def _count_hook_vertices(xy: Array) -> int:
    length_m = compute_cumulative_lengths(xy)
    window_m = min(_MAX_HOOK_M, length_m[-1] / 3)
    count = int(np.searchsorted(length_m, window_m, "right"))
    if count < 2:
        return 0
    near, far = Polyline(xy).measure_to_point([window_m, 2 * window_m])
    apex = int((xy[:count] @ (near - far)).argmax())
    return apex if (xy[apex] - xy[0]) @ (near - xy[apex]) < 0 else 0


def compute_heading(line: Polyline, measure_m: float) -> Array:
    """Return the (2,) unnormalized direction of `line` around `measure_m`, which is clipped to the line."""
    around_m = np.clip(measure_m, 0, line.end_m) + np.array([-_HEADING_BASELINE_M, _HEADING_BASELINE_M])
    before, after = line.measure_to_point(around_m.clip(0, line.end_m))
    return np.asarray(after - before)


def append_line(centreline: Centreline, line: Polyline) -> Centreline:
    """Return `centreline` continued by `line` in its drawn direction. An overlap is trimmed from `line`."""
    tip = centreline.line.xy[-1]
    gap_m = float(shapely.distance(shapely.linestrings(line.xy), shapely.points(tip)))
    heading = compute_heading(line, line.project_points(tip)[0][0])
    if gap_m > MAX_BRIDGE_M or heading @ compute_heading(centreline.line, centreline.line.end_m) <= 0:
        return _append_vertices(centreline, line.xy, gap_m)
    tail = _find_continuation(centreline, line, gap_m)
    return centreline if tail is None else _append_vertices(centreline, tail, gap_m)


def _append_vertices(centreline: Centreline, xy: Array, gap_m: float) -> Centreline:
    line, gaps = centreline.line, centreline.gaps
    if gap_m > MAX_BRIDGE_M:
        gaps = [*gaps, (line.end_m, line.end_m + float(np.linalg.norm(xy[0] - line.xy[-1])))]
    return Centreline(Polyline(np.concatenate([line.xy, xy])), gaps)


def merge_line_parts(parts: Sequence[Polyline], ranks: Sequence[int]) -> Centreline:
    """Merge `parts` into one line in their majority direction. Of parallel parts, the lowest rank is used."""
    chains = chain_line_parts(parts, ranks)
    lowest = min(ranks)
    chains.sort(key=lambda chain: sum(parts[i].end_m for i in chain[1] if ranks[i] == lowest))
    centreline, unused = Centreline(chains[-1][0], []), [line for line, _ in chains[:-1]]
    while longer := _extend_centreline(centreline, unused):
        centreline = longer
    signed_length_m = sum(
        np.diff(centreline.compute_end_measures(part))[0] for part in parts if centreline.covers_part(part)
    )
    return centreline if signed_length_m >= 0 else centreline.reverse_direction()


def chain_line_parts(parts: Sequence[Polyline], ranks: Sequence[int]) -> list[tuple[Polyline, list[int]]]:
    """Join touching parts, straightest joint first. Return each chain with the indices of its parts."""
    partner = _pair_ends(parts, ranks)
    chains, visited = [], set()
    for end in range(2 * len(parts)):  # end 2i is part i's first vertex, and 2i + 1 its last
        if end in partner or end // 2 in visited:
            continue
        entries = [end]
        while entries[-1] ^ 1 in partner:
            entries.append(partner[entries[-1] ^ 1])
        vertices = [parts[entry // 2].xy[:: -1 if entry % 2 else 1] for entry in entries]
        members = [entry // 2 for entry in entries]
        chains.append(
            (Polyline(np.concatenate([vertices[0], *(part[1:] for part in vertices[1:])])), members)
        )
        visited.update(members)
    return chains


def _pair_ends(parts: Sequence[Polyline], ranks: Sequence[int]) -> dict[int, int]:
    ends = np.concatenate([part.xy[[0, -1]] for part in parts])
    outwards = ends - np.concatenate([part.xy[[1, -2]] for part in parts])
    outwards /= np.linalg.norm(outwards, axis=1, keepdims=True)
    pairs = KDTree(ends).query_pairs(_TOUCHING_M, output_type="ndarray")
    straightness = -(outwards[pairs[:, 0]] * outwards[pairs[:, 1]]).sum(axis=1)
    order = np.lexsort((-straightness, np.asarray(ranks)[pairs // 2].sum(axis=1)))
    partner: dict[int, int] = {}
    joined = DisjointSet(range(len(parts)))
    for a, b in pairs[order[straightness[order] > _MIN_JOIN_COSINE]].tolist():
        if a not in partner and b not in partner and joined.merge(a // 2, b // 2):
            partner[a], partner[b] = b, a
    return partner


def _extend_centreline(centreline: Centreline, unused: list[Polyline]) -> Centreline | None:
    """Extend either end by the nearest chain that continues it, and remove that chain from `unused`."""
    if not unused:
        return None
    lines = np.array([shapely.linestrings(chain.xy) for chain in unused])
    gaps_m = shapely.distance(lines[:, None], shapely.points(centreline.line.xy[[-1, 0]]))
    sides = centreline, centreline.reverse_direction()
    for index, side in zip(*np.unravel_index(np.argsort(gaps_m, axis=None), gaps_m.shape), strict=True):
        gap_m = gaps_m[index, side]
        if gap_m > max(MAX_BRIDGE_M, gaps_m[index, 1 - side]):
            continue  # a gap from the farther end would fold the centreline back over itself
        if (tail := _find_continuation(sides[side], unused[index], gap_m)) is not None:
            del unused[index]
            return _append_vertices(sides[side], tail, gap_m)
    return None


def _find_continuation(centreline: Centreline, chain: Polyline, gap_m: float) -> Array | None:
    """Return the vertices of `chain` that continue the centreline past its last vertex, or None."""
    tip, heading = centreline.line.xy[-1], compute_heading(centreline.line, centreline.line.end_m)
    (along_m,), (across_m,) = chain.project_points(tip)
    if gap_m > MAX_BRIDGE_M:
        xy = chain.xy[:: 1 if np.linalg.norm(chain.xy[[0, -1]] - tip, axis=1).argmin() == 0 else -1]
        branches_off = (centreline.compute_lateral_distance_m(xy[[0, -1]]) < min(gap_m, ALONGSIDE_M)).any()
        doubles_back = (xy[0] - tip) @ heading < 0 and (xy[1] - xy[0]) @ heading < 0
        return None if branches_off or doubles_back else xy
    forwards = compute_heading(chain, along_m) @ heading > 0
    sign, far_m = (1, chain.end_m) if forwards else (-1, 0.0)
    if sign * (far_m - along_m) < max(_TOUCHING_M, abs(across_m)):
        return None
    from_m = np.clip(along_m + sign * max(_TAPER_RATIO * abs(across_m), _INSET_M), 0, chain.end_m)
    return chain.measure_to_point(chain.list_vertex_measures(from_m, far_m))
