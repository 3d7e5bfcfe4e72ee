"""The history of one rail. Runs and completed work are overlaid on the earlier ones, in date order."""

from bisect import bisect_left, bisect_right, insort
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any

from rail_gis.rolling_marks.name_aliases import are_names_equivalent

MIN_SEGMENT_M = 3.0  # without a joint, a segment's end is uncertain by the spacing of its marks
MIN_GAP_M = 0.5
_MAX_JOINT_GAP_M = 0.25  # between the segments on either side of a joint
_MAX_STOCK_YEARS = 5  # rail that was rolled longer before a renewal is not the new rail
_MAX_MISSED_WORK_M = 15.0  # a run may read no mark on a shorter piece

Reading = Mapping[str, Any]
"""Rolling mark fields by name, without the unknown ones."""


@dataclass(frozen=True, eq=False)
class SegmentSighting:
    """A rail segment as one run observed it, with registered measures, or as an entry states it."""

    fid: int
    asset_id: str
    from_m: float
    to_m: float
    reading: Reading
    needs_review: bool = False
    user_values: Reading = field(default_factory=dict)  # entered on its asset
    origin: str = "survey"
    rank: int = 0  # of its survey, in date order
    survey_year: int | None = None
    laid_year: int | None = None
    is_repair: bool = False

    @property
    def is_read(self) -> bool:
        return bool(self.reading) or self.origin != "survey"

    @property
    def service_year(self) -> int | None:
        """The year of laying, or else of rolling."""
        return self.laid_year or self.reading.get("year")


@dataclass(eq=False)
class RailSegment:
    """A rail segment between two measures, with the sightings that overlap it."""

    from_m: float
    to_m: float
    reading: Reading = field(default_factory=dict)
    sightings: list[SegmentSighting] = field(default_factory=list)  # oldest first
    user_values: Reading = field(default_factory=dict)
    predecessor: RailSegment | None = None
    parent: RailSegment | None = None  # the segment that it was split from
    replaced: bool = False
    entry: SegmentSighting | None = None  # the register entry that describes it

    @property
    def is_read(self) -> bool:
        return bool(self.reading or self.user_values or self.get_work())

    def get_work(self) -> SegmentSighting | None:
        """Return the completed work that laid this segment, if any."""
        return next((sighting for sighting in self.sightings if sighting.origin == "work"), None)

    def get_main_sighting(self) -> SegmentSighting:
        """Return the latest sighting with a reading, preferring those that overlap half of the segment."""
        half_m = (self.to_m - self.from_m) / 2
        return max(
            reversed(self.sightings), key=lambda s: (s.is_read, min(compute_overlap_m(self, s), half_m))
        )

    def add_sighting(self, sighting: SegmentSighting) -> None:
        self.sightings.append(sighting)
        self.reading = {**self.reading, **sighting.reading}
        self.user_values = self.user_values or sighting.user_values

    def matches_sighting(self, sighting: SegmentSighting) -> bool:
        """Return whether `sighting` agrees with the computed reading or with a user's correction of it."""
        if (work := self.get_work()) and find_contradicted_fields(work, sighting.reading):
            return False
        if work and work is self.get_main_sighting():
            return True
        was_corrected = sighting.user_values and sighting.asset_id in (s.asset_id for s in self.sightings)
        if was_corrected and not find_conflicting_fields(self.reading, sighting.reading):
            return True
        if "year" not in self.reading and sighting.reading.get("year", 0) > self.user_values.get(
            "laid_year", 9999
        ):
            return False
        corrected = {**self.reading, **self.user_values}
        if "steel_grade" in self.user_values and "sign" not in self.user_values:
            corrected.pop("sign", None)
        as_read = [self.reading, *(s.reading for s in self.sightings if s.reading and self.user_values)]
        versions = [corrected, *({**self.user_values, **reading} for reading in as_read[:2])]
        return any(not find_conflicting_fields(version, sighting.reading) for version in versions)


@dataclass(frozen=True)
class Renewal:
    """An interval in which a run's reading conflicts with the existing rail."""

    from_m: float
    to_m: float
    new: RailSegment
    old: RailSegment
    sighting: SegmentSighting
    earlier: SegmentSighting


def compute_overlap_m(a: RailSegment | SegmentSighting, b: RailSegment | SegmentSighting) -> float:
    return min(a.to_m, b.to_m) - max(a.from_m, b.from_m)


def find_conflicting_fields(a: Reading, b: Reading) -> list[str]:
    """List the fields that differ. `sign` is preferred to `steel_grade`, which depends on the catalogue."""
    grade = "sign" if "sign" in a and "sign" in b else "steel_grade"
    return [
        name for name in ("mill", grade, "year", "profile") if name in a and name in b and a[name] != b[name]
    ]


def find_contradicted_fields(entry: SegmentSighting, reading: Reading) -> list[str]:
    """List the fields of a register's or a renewal's `entry` that a run's `reading` contradicts."""
    stated = entry.reading
    fields = [
        name
        for name in ("mill", "steel_grade", "profile")
        if name in stated and name in reading and not are_names_equivalent(name, stated[name], reading[name])
    ]
    if "year" in reading and "year" in stated:
        return fields + ["year"] * (reading["year"] != stated["year"])
    if "year" in reading and entry.laid_year:
        stock_years = entry.laid_year - reading["year"]
        fields += ["laid_year"] * (
            stock_years < 0 or (entry.origin == "work" and stock_years > _MAX_STOCK_YEARS)
        )
    return fields


class RailState:
    """One rail's present and replaced segments, after the runs applied so far."""

    def __init__(self) -> None:
        self.present: list[RailSegment] = []  # in order, without overlaps
        self.replaced: list[RailSegment] = []
        self.renewals: list[Renewal] = []
        self.segment_by_sighting: dict[
            SegmentSighting, RailSegment
        ] = {}  # the largest overlap when its run was applied

    def apply_run(self, run: Iterable[SegmentSighting]) -> None:
        """Apply one run's sightings. Renewals go first, so that they split old segments before matching."""
        run = sorted(run, key=lambda sighting: sighting.from_m)
        for before, after in pairwise(run):
            self._split_at_joint(before, after)
        for sighting in sorted(run, key=lambda s: (not s.reading, bool(self._find_matching_segments(s)))):
            matching = self._find_matching_segments(sighting)
            if not sighting.reading:
                self._fill_unread_gaps(sighting)
            elif matching:
                self._extend_segments(matching, sighting)
            else:
                self._add_segment(RailSegment(sighting.from_m, sighting.to_m), sighting)

    def apply_work(self, work: SegmentSighting) -> None:
        """Apply a completed renewal."""
        segment = self.segment_by_sighting[work] = RailSegment(work.from_m, work.to_m)
        segment.add_sighting(work)
        self.insert_segment(segment)

    def insert_segment(self, new: RailSegment) -> None:
        """Insert a segment with stated ends, and cut the existing ones exactly at those ends."""
        overlapping = self.find_overlapping(new)
        renewed = [old for old in overlapping if old.is_read and _overlaps_significantly(old, new)]
        new.predecessor = max(renewed, key=lambda old: compute_overlap_m(old, new), default=None)
        for old in overlapping:
            remainders = [
                (a, b) for a, b in ((old.from_m, new.from_m), (new.to_m, old.to_m)) if b - a > MIN_GAP_M
            ]
            if not self._trim_segment(old, remainders) and old in renewed:
                old.replaced = True
                self.replaced.append(old)
        insort(self.present, new, key=lambda segment: segment.from_m)

    def find_overlapping(self, interval: RailSegment | SegmentSighting) -> list[RailSegment]:
        first = bisect_right(self.present, interval.from_m, key=lambda segment: segment.to_m)
        return self.present[
            first : bisect_left(self.present, interval.to_m, key=lambda segment: segment.from_m)
        ]

    def _find_matching_segments(self, sighting: SegmentSighting) -> list[RailSegment]:
        overlapping = (
            segment
            for segment in self.find_overlapping(sighting)
            if _overlaps_significantly(segment, sighting)
        )
        return [segment for segment in overlapping if segment.is_read and segment.matches_sighting(sighting)]

    def _split_at_joint(self, before: SegmentSighting, after: SegmentSighting) -> None:
        """Split a segment at a joint that an earlier run missed or that was welded since."""
        if before.reading and after.reading and abs(after.from_m - before.to_m) < _MAX_JOINT_GAP_M:
            for segment in set(self._find_matching_segments(before)) & set(
                self._find_matching_segments(after)
            ):
                if min(after.from_m - segment.from_m, segment.to_m - after.from_m) > MIN_SEGMENT_M:
                    self._trim_segment(segment, [(segment.from_m, before.to_m), (after.from_m, segment.to_m)])

    def _add_segment(self, segment: RailSegment, sighting: SegmentSighting) -> None:
        segment.add_sighting(sighting)
        self._trim_overlapped_segments(segment, sighting)
        insort(self.present, segment, key=lambda segment: segment.from_m)
        self.segment_by_sighting.setdefault(sighting, segment)

    def _extend_segments(self, matching: Sequence[RailSegment], sighting: SegmentSighting) -> None:
        """Extend `matching` to the sighting's ends, keeping joints and newer plugs that this run missed."""
        retained = [
            segment
            for segment in self.find_overlapping(sighting)
            if segment in matching or _was_missed(segment, sighting)
        ]
        self.segment_by_sighting[sighting] = max(
            matching, key=lambda segment: compute_overlap_m(segment, sighting)
        )
        for index, segment in enumerate(retained):
            if segment in matching:
                self._remove_segment(segment)
                segment.from_m = retained[index - 1].to_m if index else min(segment.from_m, sighting.from_m)
                segment.to_m = (
                    retained[index + 1].from_m
                    if index + 1 < len(retained)
                    else max(segment.to_m, sighting.to_m)
                )
                self._add_segment(segment, sighting)

    def _fill_unread_gaps(self, sighting: SegmentSighting) -> None:
        """Add segments without a reading where `sighting` overlaps no existing segment."""
        overlapping = self.find_overlapping(sighting)
        for segment in overlapping:
            if _overlaps_significantly(segment, sighting):
                segment.sightings.append(sighting)
        edges = [
            sighting.from_m,
            *(end for segment in overlapping for end in (segment.from_m, segment.to_m)),
            sighting.to_m,
        ]
        for from_m, to_m in zip(edges[::2], edges[1::2], strict=True):
            if not overlapping or to_m - from_m > min(MIN_SEGMENT_M, (sighting.to_m - sighting.from_m) / 2):
                self._add_segment(RailSegment(from_m, to_m), sighting)

    def _trim_overlapped_segments(self, new: RailSegment, sighting: SegmentSighting) -> None:
        longest_m = 0.0
        for old in self.find_overlapping(new):
            renewed = old.is_read and _overlaps_significantly(old, new)
            if renewed:
                interval = max(old.from_m, new.from_m), min(old.to_m, new.to_m)
                self.renewals.append(Renewal(*interval, new, old, sighting, old.get_main_sighting()))
                if compute_overlap_m(old, new) > longest_m and len(new.sightings) == 1:
                    new.predecessor, longest_m = old, compute_overlap_m(old, new)
            min_length_m = MIN_SEGMENT_M if renewed else MIN_GAP_M * (not old.is_read)
            remainders = [(old.from_m, new.from_m), (new.to_m, old.to_m)]
            if (
                not self._trim_segment(
                    old, [(start, end) for start, end in remainders if end - start > min_length_m]
                )
                and renewed
            ):
                old.replaced = True
                self.replaced.append(old)

    def _trim_segment(self, segment: RailSegment, intervals: list[tuple[float, float]]) -> bool:
        """Trim `segment` to `intervals`, the longest keeping its identity. Return whether any remains."""
        self._remove_segment(segment)
        intervals.sort(key=lambda interval: interval[0] - interval[1])
        parts = [segment, *(replace(segment, parent=segment) for _ in intervals[1:])]
        for part, (from_m, to_m) in zip(parts, intervals, strict=False):
            part.from_m, part.to_m = from_m, to_m
            part.sightings = [s for s in part.sightings if compute_overlap_m(part, s) > 0] or part.sightings[
                :
            ]
            insort(self.present, part, key=lambda segment: segment.from_m)
        return bool(intervals)

    def _remove_segment(self, segment: RailSegment) -> None:
        del self.present[
            self.present.index(segment, bisect_left(self.present, segment.from_m, key=lambda p: p.from_m))
        ]


def _was_missed(segment: RailSegment, sighting: SegmentSighting) -> bool:
    """Return whether `segment` is confidently read and no older than `sighting`, which cannot replace it."""
    if segment.get_work() and segment.to_m - segment.from_m > _MAX_MISSED_WORK_M:
        return False
    is_newer = segment.reading.get("year", 9999) >= sighting.reading.get("year", 0)
    return bool(
        is_newer
        and segment.is_read
        and _overlaps_significantly(segment, sighting)
        and not segment.get_main_sighting().needs_review
    )


def _overlaps_significantly(a: RailSegment, b: RailSegment | SegmentSighting) -> bool:
    """Return whether `a` and `b` overlap by more than the uncertainty of their ends."""
    return compute_overlap_m(a, b) > min(MIN_SEGMENT_M, (a.to_m - a.from_m) / 2, (b.to_m - b.from_m) / 2)
