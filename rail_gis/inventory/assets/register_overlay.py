"""Overlaying register entries on one rail's history. An entry fills what no run read and no work renewed."""

from bisect import bisect_left, bisect_right, insort
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from operator import itemgetter

from rail_gis.inventory.assets.rail_segments import (
    MIN_GAP_M,
    RailSegment,
    RailState,
    SegmentSighting,
    compute_overlap_m,
    find_contradicted_fields,
)

CHAINAGE_TOLERANCE_M = 5.0  # registers round km to ten metres

type Interval = tuple[float, float]


@dataclass(frozen=True)
class Contradiction:
    """A field in which the runs' reading of `segment` differs from a register's `entry`."""

    segment: RailSegment
    entry: SegmentSighting
    field: str


def overlay_entries(rail: RailState, entries: Iterable[SegmentSighting]) -> list[Contradiction]:
    """Add `entries` to `rail`, and set `entry` on each segment that one of them describes.

    Args:
        rail: The state after all runs and all work.
        entries: By falling precedence. Where two overlap, the first one applies.
    """
    claimed: list[Interval] = []
    contradictions: list[Contradiction] = []
    for entry in entries:
        first = bisect_right(claimed, entry.from_m, key=itemgetter(1))
        last = bisect_left(claimed, entry.to_m, key=itemgetter(0))
        intervals = list(_subtract_intervals((entry.from_m, entry.to_m), claimed[first:last]))
        for interval in intervals:
            insort(claimed, interval)
        contradictions += _overlay_entry(rail, entry, intervals)
    return contradictions


def _overlay_entry(rail: RailState, entry: SegmentSighting, intervals: list[Interval]) -> list[Contradiction]:
    parts, retained = [], []
    for interval in intervals:
        overlapping = rail.find_overlapping(RailSegment(*interval))
        blocking = [
            segment for segment in overlapping if segment.is_read and not _is_outdated(segment, entry)
        ]
        retained += [segment for segment in blocking if _overlaps_beyond_tolerance(segment, entry)]
        parts += [
            RailSegment(from_m, to_m, entry.reading, [entry], entry=entry)
            for from_m, to_m in _subtract_intervals(interval, [(s.from_m, s.to_m) for s in blocking])
        ]
    parts.sort(key=lambda part: part.from_m - part.to_m)
    for part in parts:
        part.parent = parts[0] if part is not parts[0] else None
        rail.insert_segment(part)

    successors = [segment for segment in retained if _has_replaced(segment, entry)]
    described = [segment for segment in retained if segment not in successors]
    for segment in described:
        if not segment.entry or compute_overlap_m(segment, entry) > compute_overlap_m(segment, segment.entry):
            segment.entry = entry
    if successors := [segment for segment in successors if not segment.predecessor]:
        predecessor = next(iter(parts + described), None)
        if predecessor is None:
            predecessor = RailSegment(
                entry.from_m, entry.to_m, entry.reading, [entry], replaced=True, entry=entry
            )
            rail.replaced.append(predecessor)
        for segment in successors:
            segment.predecessor = predecessor
    return [
        Contradiction(segment, entry, field)
        for segment in dict.fromkeys(retained)
        if not segment.get_work()
        for field in find_contradicted_fields(entry, segment.reading)
    ]


def _subtract_intervals(interval: Interval, removed: list[Interval]) -> Iterator[Interval]:
    """Yield the parts of `interval` over `MIN_GAP_M` outside `removed`, which is sorted and disjoint."""
    edges_m = [interval[0], *(end_m for ends_m in removed for end_m in ends_m), interval[1]]
    return ((a, b) for a, b in zip(edges_m[::2], edges_m[1::2], strict=True) if b - a > MIN_GAP_M)


def _overlaps_beyond_tolerance(segment: RailSegment, entry: SegmentSighting) -> bool:
    shorter_m = min(segment.to_m - segment.from_m, entry.to_m - entry.from_m)
    return compute_overlap_m(segment, entry) > min(CHAINAGE_TOLERANCE_M, shorter_m / 2)


def _is_outdated(segment: RailSegment, entry: SegmentSighting) -> bool:
    """Return whether `entry` was laid in a later year than that of the last evidence of `segment`."""
    years = [s.laid_year or s.survey_year for s in segment.sightings if s.is_read]
    return bool(entry.service_year and any(years) and entry.service_year > max(filter(None, years)))


def _has_replaced(segment: RailSegment, entry: SegmentSighting) -> bool:
    """Return whether `entry` describes the rail that lay there before `segment`."""
    entry_year, year = entry.service_year or 0, segment.reading.get("year")
    if work := segment.get_work():
        return entry.rank < work.rank or entry_year < (work.laid_year or 0)
    # A single year later is more often a project that ran over than new rail.
    if entry_year and year and year > entry_year + 1:
        return True
    if find_contradicted_fields(entry, segment.reading):
        return bool(segment.predecessor or segment.get_main_sighting().is_repair)
    return bool(segment.predecessor) and not (year and entry_year >= year)
