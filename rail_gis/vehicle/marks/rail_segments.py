"""Division of one rail into rail segments, from its rolling marks and joints."""

from bisect import bisect_left, bisect_right
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from rail_gis.array_types import Array
from rail_gis.geo.linear_referencing import intervals
from rail_gis.rolling_marks.catalogue import Catalogue
from rail_gis.vehicle.marks.voting import VoteResult, Votes, split_at_changes, vote_on_fields

MAX_PLUG_M = 9.5
_MAX_MARK_SPACING_M = 4.2  # marks repeat at most every 4 m
_DEFAULT_MARK_SPACING_M = 2.8
_MIN_PLUG_M = 5.8
_MIN_SEGMENT_M = 0.05
STANDARD_LENGTH_RADIUS_M = 40.0
_SAME_LENGTH_M, _MIN_STANDARD_RAILS = 0.3, 3


@dataclass(frozen=True)
class LocatedMark:
    from_m: float
    to_m: float
    side: str
    votes: Votes

    @property
    def measure_m(self) -> float:
        return (self.from_m + self.to_m) / 2


@dataclass(frozen=True)
class DetectedRailSegment:
    """An interval of one rail. Without marks, its attributes are unknown."""

    from_m: float
    to_m: float
    marks: Sequence[LocatedMark]
    vote_result: VoteResult
    joint_count: int  # how many of its ends are at a detected joint
    is_repair: bool | None = None


def find_rail_segments(
    marks: Sequence[LocatedMark], joints_m: Sequence[float], observed_m: Array, catalogue: Catalogue
) -> list[DetectedRailSegment]:
    """Divide the intervals `observed_m` (N, 2) of a rail. `marks` and `joints_m` are sorted by measure."""
    marks = [mark for mark in marks if mark.votes]
    measures = [mark.measure_m for mark in marks]
    segments: list[DetectedRailSegment] = []
    for start_m, end_m in observed_m.tolist():
        joints = set(joints_m[bisect_left(joints_m, start_m) : bisect_right(joints_m, end_m)])
        for from_m, to_m in pairwise(sorted({start_m, *joints, end_m})):
            between = marks[bisect_left(measures, from_m) : bisect_left(measures, to_m)]
            ends = {from_m, to_m} & joints
            segments += _flag_repairs(
                list(_split_between_joints(between, from_m, to_m, ends, catalogue)), ends
            )
    return segments


def clear_standard_rails(
    segments: Sequence[DetectedRailSegment], earlier: Sequence[DetectedRailSegment] = ()
) -> list[DetectedRailSegment]:
    """Set `is_repair` to False on short segments that have the standard length of the surrounding track.

    Args:
        segments: Segments of one rail, sorted by measure.
        earlier: The segments before them, as context.
    """
    from_m, to_m = (
        np.array([(segment.from_m, segment.to_m) for segment in (*earlier, *segments)]).reshape(-1, 2).T
    )

    def has_standard_length(segment: DetectedRailSegment) -> bool:
        window_m = segment.from_m - STANDARD_LENGTH_RADIUS_M, segment.to_m + STANDARD_LENGTH_RADIUS_M
        nearby_m = to_m.clip(*window_m) - from_m.clip(*window_m)
        is_similar = (np.abs(to_m - from_m - (segment.to_m - segment.from_m)) < _SAME_LENGTH_M) & (
            nearby_m > 0
        )
        return bool(
            is_similar.sum() >= _MIN_STANDARD_RAILS and nearby_m[is_similar].sum() > nearby_m.sum() / 2
        )

    return [
        replace(segment, is_repair=False) if segment.is_repair and has_standard_length(segment) else segment
        for segment in segments
    ]


def find_read_intervals_m(segments: Sequence[DetectedRailSegment], joints_m: Collection[float]) -> Array:
    """Return the intervals (N, 2) that rolling marks prove to show the rail's web.

    Each runs from a segment's first mark to its last, and on to the segment's end if that is in `joints_m`.
    """
    intervals_m = [
        (
            segment.from_m if segment.from_m in joints_m else segment.marks[0].from_m,
            segment.to_m if segment.to_m in joints_m else segment.marks[-1].to_m,
        )
        for segment in segments
        if segment.marks
    ]
    return intervals.merge_intervals(np.array(intervals_m), _MAX_MARK_SPACING_M)


def _split_between_joints(
    marks: Sequence[LocatedMark], from_m: float, to_m: float, joints: set[float], catalogue: Catalogue
) -> Iterator[DetectedRailSegment]:
    """Divide the rail between two joints. An interval too far from any mark becomes an unknown segment."""

    def create_unknown(start: float, end: float, review_reason: str) -> Iterator[DetectedRailSegment]:
        if end - start > _MIN_SEGMENT_M:
            yield DetectedRailSegment(
                start, end, [], VoteResult({}, [review_reason], None), len({start, end} & joints)
            )

    no_mark_reason = "no mark was read here: it may face away or be hidden"
    groups = _group_without_misreads(
        marks, from_m if from_m in joints else -np.inf, to_m if to_m in joints else np.inf
    )
    previous_end_m = from_m
    for group in groups:
        # One mark may be wholly hidden. A longer gap could be a plug whose marks face away.
        max_gap_m = min(2 * _estimate_spacing_m(group) + 0.5, _MIN_PLUG_M)
        start, end = max(group[0].from_m, previous_end_m), min(group[-1].to_m, to_m)
        if group is groups[0] and start - from_m < max_gap_m:
            start = from_m
        if group is groups[-1] and to_m - end < max_gap_m:
            end = to_m
        is_adjacent = group is not groups[0] and start - previous_end_m < max_gap_m
        yield from create_unknown(
            previous_end_m,
            start,
            "the marks change here, but no joint was seen" if is_adjacent else no_mark_reason,
        )
        vote_result = vote_on_fields([mark.votes for mark in group], catalogue)
        if len(groups) > 1 and len(group) == 1:
            vote_result.review_reasons.append(
                "a single mark differs from its neighbours, and no joint was seen"
            )
        yield DetectedRailSegment(start, end, group, vote_result, len({start, end} & joints))
        previous_end_m = end
    yield from create_unknown(previous_end_m, to_m, no_mark_reason)


def _group_without_misreads(
    marks: Sequence[LocatedMark], from_m: float, to_m: float
) -> list[Sequence[LocatedMark]]:
    """Group the marks, dropping a differing one as misread if no rail fits between its neighbours."""
    while len(groups := list(_group_marks(marks)) if marks else []) > 1:
        starts_m = [from_m, *(group[-1].to_m for group in groups[:-1])]
        ends_m = [*(group[0].from_m for group in groups[1:]), to_m]
        misreads = [
            group[0]
            for group, start_m, end_m in zip(groups, starts_m, ends_m, strict=True)
            if len(group) == 1 and end_m - start_m < _MIN_PLUG_M
        ]
        if not misreads:
            break
        weakest = min(misreads, key=lambda mark: sum(vote.weight for vote in mark.votes.values()))
        marks = [mark for mark in marks if mark is not weakest]
    return groups


def _group_marks(marks: Sequence[LocatedMark]) -> Iterator[Sequence[LocatedMark]]:
    """Split where the marks change, and where more than one in a row is absent."""
    measure_m = np.array([mark.measure_m for mark in marks])
    for rows in split_at_changes([mark.votes for mark in marks], [mark.side for mark in marks], measure_m):
        group = marks[rows]
        is_gap = np.diff(measure_m[rows]) > 2.5 * _estimate_spacing_m(group)
        yield from (group[start:end] for start, end in pairwise([0, *np.flatnonzero(is_gap) + 1, len(group)]))


def _estimate_spacing_m(marks: Sequence[LocatedMark]) -> float:
    steps = np.diff([mark.measure_m for mark in marks])
    steps = steps[(steps > 1.5) & (steps < _MAX_MARK_SPACING_M)]
    return float(np.median(steps)) if len(steps) else _DEFAULT_MARK_SPACING_M


def _flag_repairs(segments: list[DetectedRailSegment], joints: set[float]) -> Iterator[DetectedRailSegment]:
    """Set `is_repair` on segments between two joints that are short even with adjacent unknown rail added."""
    for index, segment in enumerate(segments):
        before = [other.to_m for other in segments[:index] if other.marks] or [segments[0].from_m]
        after = [other.from_m for other in segments[index + 1 :] if other.marks] or [segments[-1].to_m]
        open_ends = {segments[0].from_m, segments[-1].to_m} - joints
        is_bounded = not open_ends & {before[-1], after[0]}
        if not segment.marks and segment.joint_count < 2:
            yield segment
        elif segment.to_m - segment.from_m > MAX_PLUG_M:
            yield replace(segment, is_repair=False)
        else:
            is_short = (
                after[0] - before[-1] <= MAX_PLUG_M + (2 - segment.joint_count) * _DEFAULT_MARK_SPACING_M
            )
            yield replace(segment, is_repair=True if is_bounded and is_short else None)
