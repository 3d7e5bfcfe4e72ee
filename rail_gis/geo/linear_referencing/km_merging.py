"""Merging of a route's lines in km order, where geometry alone gives the wrong order.

That happens at switchbacks, at junctions, and where a horseshoe curve has a gap.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from rail_gis.array_types import Array
from rail_gis.geo.linear_referencing.calibration import (
    LinePart,
    group_rows,
    project_rows,
    select_distinct_lines,
)
from rail_gis.geo.linear_referencing.line_merging import (
    MAX_BRIDGE_M,
    Centreline,
    append_line,
    merge_line_parts,
)
from rail_gis.geo.linear_referencing.polyline import Polyline

_REVERSAL_COST_M = 1.0  # where the gaps tie, a line runs as its fields say


@dataclass(frozen=True)
class _RowGroup:
    axis: Centreline  # runs from `low_km` to `high_km`, according to the fields
    low_km: float
    high_km: float
    track: str


def assemble_by_km(parts: Sequence[LinePart]) -> Centreline | None:
    """Return the centreline through the parts in km order, or None if touching lines contradict it."""
    groups = []
    for rows in group_rows(parts):
        distinct, ranks = select_distinct_lines([row[0] for row in rows])
        centreline = merge_line_parts([part.line for part in distinct], ranks)
        km_range, track = project_rows(centreline, rows), min(part.track for part in distinct)
        rising = centreline if km_range.low_m <= km_range.high_m else centreline.reverse_direction()
        groups.append(_RowGroup(rising, km_range.low.sort_km, km_range.high.sort_km, track))
    oriented = _orient_parts(_select_covering_groups(groups))
    lines = [line for part in oriented for line in _split_at_gaps(part)]
    if not lines or _has_contradictory_gap(lines):
        return None
    centreline = Centreline(lines[0], [])
    for line in lines[1:]:
        centreline = append_line(centreline, line)
    return centreline


def _select_covering_groups(groups: Sequence[_RowGroup]) -> list[_RowGroup]:
    """Return the groups in km order, without those whose km a lower track or a longer group covers."""
    boundaries = np.unique([(group.low_km, group.high_km) for group in groups])
    covered, selected = np.zeros(len(boundaries), bool), []
    for group in sorted(groups, key=lambda group: (group.track, group.low_km - group.high_km)):
        intervals = slice(*np.searchsorted(boundaries, [group.low_km, group.high_km]))
        if not covered[intervals].all():
            covered[intervals] = True
            selected.append(group)
    return sorted(selected, key=lambda group: group.low_km)


def _orient_parts(groups: Sequence[_RowGroup]) -> list[Centreline]:
    """Return the groups' axes, some reversed, so that gaps exceed their km difference least (Viterbi)."""
    parts = [group.axis for group in groups]
    reversal_cost_m = np.array([0.0, _REVERSAL_COST_M])
    cost_m, choices = reversal_cost_m, list[Array]()
    for before, after in pairwise(groups):
        gaps_m = np.linalg.norm(before.axis.line.xy[[-1, 0], None] - after.axis.line.xy[[0, -1]], axis=2)
        excess_m = (gaps_m - max(after.low_km - before.high_km, 0) * 1000).clip(0)
        total_m = cost_m[:, None] + excess_m + reversal_cost_m
        cost_m = total_m.min(axis=0)
        choices.append(total_m.argmin(axis=0))
    is_reversed = [int(cost_m.argmin())]
    for choice in reversed(choices):
        is_reversed.append(choice[is_reversed[-1]])
    return [
        part.reverse_direction() if flag else part
        for part, flag in zip(parts, is_reversed[::-1], strict=False)
    ]


def _split_at_gaps(centreline: Centreline) -> list[Polyline]:
    return [
        Polyline(centreline.line.measure_to_point(centreline.line.list_vertex_measures(*pair)))
        for pair in centreline.part_intervals_m
    ]


def _has_contradictory_gap(lines: Sequence[Polyline]) -> bool:
    """Return whether a gap starts or ends at the end of a line from elsewhere in the sequence.

    Such a line is connected there, so the gap results from a wrong km.
    """
    ends = np.concatenate([line.xy[[0, -1]] for line in lines])
    steps_m = np.linalg.norm(np.diff(ends, axis=0), axis=1)
    measure_m = np.r_[0, np.cumsum(steps_m)]
    gap_starts = 1 + 2 * np.flatnonzero(steps_m[1::2] > MAX_BRIDGE_M)
    return any(
        (
            (np.linalg.norm(ends - ends[index], axis=1) < MAX_BRIDGE_M)
            & (np.abs(measure_m - measure_m[index]) > 10 * MAX_BRIDGE_M)
        ).any()
        for index in np.r_[gap_starts, gap_starts + 1]
    )
