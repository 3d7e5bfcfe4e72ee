"""Detection of repair plugs, and of intervals with repeated plugs.

A segment here is a row of `rail_segments`, and a list of them is one rail in order of measure.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from rail_gis.planning.config import PlugRules, normalize_grade
from rail_gis.planning.rules.clustering import find_clusters
from rail_gis.planning.work_item import split_into_chains

_MILL_LENGTH_M = 120.0  # the renewal extends at most one rolled length past the outer plugs
_NEIGHBOUR_M = 30.0  # unread rail up to this long may lie between a plug and the rail that it repairs

RollingBatch = tuple[str | None, int]  # mill and year


@dataclass(frozen=True)
class PatchedInterval:
    """An interval with at least `PlugRules.count` plugs."""

    batch: RollingBatch | None  # None if they lie in different rails
    plugs: list[Any]
    rail_segments: list[Any]  # all in the interval, plugs included
    from_m: float
    to_m: float
    neighbours: list[Any]  # the segments of other batches that bound it
    is_confident: bool


def get_rolling_batch(segment: Any) -> RollingBatch | None:
    return None if math.isnan(segment.year) else (normalize_grade(segment.mill), int(segment.year))


def find_patched_intervals(segments: Sequence[Any], limits: PlugRules) -> Iterator[PatchedInterval]:
    """Yield the clusters of plugs in each rolling batch, then the clusters that span different batches."""
    is_plug = _find_plugs(segments, limits.longest_m)
    if sum(is_plug) < limits.count:
        return
    plugs_by_batch = defaultdict(list)
    for index, sides in _find_host_rails(segments, is_plug).items():
        if is_plug[index]:
            for batch in dict.fromkeys(get_rolling_batch(host) for host in sides):
                plugs_by_batch[batch].append(index)
    unexplained = set(np.flatnonzero(is_plug).tolist())
    for batch, rows in plugs_by_batch.items():
        for in_one_rail in split_into_chains(rows, partial(_is_unbroken, segments, is_plug, batch)):
            for cluster in _cluster_plugs(segments, in_one_rail, limits):
                unexplained -= set(cluster)
                yield _build_patched_interval(segments, is_plug, cluster, batch, limits)
    for cluster in _cluster_plugs(segments, sorted(unexplained), limits):
        plugs, interval_segments = (
            [segments[index] for index in cluster],
            list(segments[cluster[0] : cluster[-1] + 1]),
        )
        yield PatchedInterval(
            None, plugs, interval_segments, plugs[0].measure_from_m, plugs[-1].measure_to_m, [], False
        )


def _find_plugs(segments: Sequence[Any], longest_m: float) -> list[bool]:
    """Return whether each segment is a plug.

    Length alone does not decide it, since the old rail between two plugs is short too. The youngest
    segments are classified first, and are then skipped in the search for the older ones' host rails.
    """
    is_plug = [False] * len(segments)
    by_year = defaultdict(list)
    for index, segment in enumerate(segments):
        if segment.repair_is_typed:
            is_plug[index] = bool(segment.is_repair)
        elif _compute_length_m(segment) <= longest_m:
            by_year[np.inf if np.isnan(segment.year) else segment.year].append(index)
    for year in sorted(by_year, reverse=True):
        hosts = _find_host_rails(segments, is_plug)
        for index in by_year[year]:
            is_plug[index] = _is_inserted(segments[index], hosts[index], longest_m)
    return is_plug


def _is_inserted(segment: Any, sides: Sequence[Any], longest_m: float) -> bool:
    batches = [get_rolling_batch(side) for side in sides]
    if np.isnan(segment.year) or get_rolling_batch(segment) in batches:
        return bool(np.isnan(segment.year) and segment.is_repair == 1)
    older = [side.year < segment.year for side in sides]
    if segment.is_repair != 1:
        return len(sides) == 2 and all(older)
    # A second-hand plug is older than the rail around it.
    in_one_rail = (
        len(sides) == 2 and batches[0] == batches[1] and max(map(_compute_length_m, sides)) > longest_m
    )
    return any(older) or in_one_rail


def _find_host_rails(segments: Sequence[Any], is_plug: Sequence[bool]) -> dict[int, list[Any]]:
    """Return, by segment index, the nearest segment on each side that has a known year and is no plug."""
    hosts: dict[int, list[Any]] = {index: [] for index in range(len(segments))}
    for order in (range(len(segments)), reversed(range(len(segments)))):
        host, reached = None, None
        for index in order:
            segment = segments[index]
            if host is not None and _compute_gap_m(reached, segment) > _NEIGHBOUR_M:
                host = None
            if host is not None:
                hosts[index].append(host)
            if is_plug[index]:
                reached = segment
            elif get_rolling_batch(segment):
                host = reached = segment
    return hosts


def _is_unbroken(
    segments: Sequence[Any], is_plug: Sequence[bool], batch: RollingBatch | None, before: list[int], plug: int
) -> bool:
    """Return whether rail of `batch` continues from the last plug in `before` to the index `plug`."""
    between = range(before[-1] + 1, plug)
    batch_m = sum(
        _compute_length_m(segments[index])
        for index in between
        if is_plug[index] or get_rolling_batch(segments[index]) in (batch, None)
    )
    return _compute_gap_m(segments[before[-1]], segments[plug]) - batch_m <= _NEIGHBOUR_M


def _cluster_plugs(segments: Sequence[Any], rows: Sequence[int], limits: PlugRules) -> list[list[int]]:
    """Return the unions of overlapping windows of `limits.count` plugs within `limits.within_m`."""
    intervals_m = [(segments[index].measure_from_m, segments[index].measure_to_m) for index in rows]
    return [
        list(rows[cluster.start : cluster.stop])
        for cluster in find_clusters(intervals_m, limits.count, limits.within_m)
    ]


def _build_patched_interval(
    segments: Sequence[Any],
    is_plug: Sequence[bool],
    cluster: list[int],
    batch: RollingBatch | None,
    limits: PlugRules,
) -> PatchedInterval:
    """Extend a cluster of plugs over the rail of `batch` on both sides."""
    plugs = [segments[index] for index in cluster]
    low_m, high_m = plugs[0].measure_from_m - _MILL_LENGTH_M, plugs[-1].measure_to_m + _MILL_LENGTH_M
    ends, neighbours = [], []
    for end, step in ((cluster[0], -1), (cluster[-1], 1)):
        for index in range(end + step, len(segments) if step > 0 else -1, step):
            segment = segments[index]
            is_in_range = segment.measure_to_m > low_m and segment.measure_from_m < high_m
            if not is_in_range or _compute_gap_m(segments[end], segment) > _NEIGHBOUR_M:
                break
            if get_rolling_batch(segment) == batch:
                end = index
            elif get_rolling_batch(segment) and not is_plug[index]:
                neighbours.append(segment)
                break
        ends.append(end)
    interval_segments = list(segments[ends[0] : ends[1] + 1])
    # A plug between two detected joints counts even if its mark is uncertain.
    confident_plug_count = sum(
        p.status != "review" or (p.is_repair == 1 and not np.isnan(p.year)) for p in plugs
    )
    is_batch_confident = any(
        get_rolling_batch(segment) == batch and segment.status != "review" for segment in interval_segments
    )
    from_m = max(min(segment.measure_from_m for segment in interval_segments), low_m)
    to_m = min(max(segment.measure_to_m for segment in interval_segments), high_m)
    return PatchedInterval(
        batch,
        plugs,
        interval_segments,
        from_m,
        to_m,
        neighbours,
        is_batch_confident and confident_plug_count >= limits.count,
    )


def _compute_length_m(segment: Any) -> float:
    return float(segment.measure_to_m - segment.measure_from_m)


def _compute_gap_m(one: Any, other: Any) -> float:
    return float(max(one.measure_from_m - other.measure_to_m, other.measure_from_m - one.measure_to_m))
