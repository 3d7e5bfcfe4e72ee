"""Chainage calibration from the km ranges that a route's lines carry in fields or as M values."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise

import numpy as np
import shapely
from scipy.cluster.hierarchy import DisjointSet

from rail_gis.array_types import Array
from rail_gis.geo.linear_referencing.chain_selection import select_best_chain
from rail_gis.geo.linear_referencing.chainage import MEASURE_TOLERANCE_M, Section
from rail_gis.geo.linear_referencing.line_merging import Centreline
from rail_gis.geo.linear_referencing.notation import (
    MILE_KM,
    Address,
    Notation,
    Unit,
    get_post_spacing_km,
    parse_address,
)
from rail_gis.geo.linear_referencing.polyline import Polyline

_JUMP_ROW_M = 2.0  # Deutsche Bahn draws a jump as a line of one metre
_MISFIT_FRACTION, _MISFIT_M = 0.2, 10.0
_SEAM_M = 30.0
_MAX_CONFIRMED_RATIO = 2.0  # of km range to length, where the adjacent rows confirm both ends
_REPORTED_MISFIT_FRACTION, _REPORTED_MISFIT_M = 0.02, 50.0
_MAX_STEP_BACK_M = 5000.0  # a larger step is a restart of the chainage or a wrong value
_STEP_BACK_COST = 0.6  # per metre; above 0.5, a sequence of rows with falling km costs more than its length
_ADDRESS_RESOLUTION_M = 1.0  # addresses are written to the metre
POST_M = 0.05  # keeps the post that ends an over-length findable where the route ends with it
_M_TOLERANCE_M = 0.05
_M_UNITS: dict[Unit, float] = {"km": 1000.0, "m": 1.0, "miles": MILE_KM * 1000}


@dataclass(frozen=True)
class LinePart:
    """One line of a user's file."""

    line: Polyline
    track: str = ""
    start: Address | None = None  # at the line's first vertex
    end: Address | None = None
    opens_overlength: bool = False
    m_values: Array | None = None  # (N, 3) x, y and M


@dataclass(frozen=True)
class KmRange:
    """Two addresses and their measures. `low` has the lower km, whatever the centreline's direction."""

    low_m: float
    high_m: float
    low: Address
    high: Address
    opens_overlength: bool = False

    @classmethod
    def from_endpoints(cls, a_m: float, b_m: float, a: Address, b: Address, opens: bool = False) -> KmRange:
        return cls(a_m, b_m, a, b, opens) if a.sort_km <= b.sort_km else cls(b_m, a_m, b, a, opens)

    @property
    def length_m(self) -> float:
        return abs(self.high_m - self.low_m)

    def __str__(self) -> str:
        return f"km {self.low} to {self.high}"


@dataclass(frozen=True)
class ChainageCalibration:
    """A centreline with its chainage sections, and warnings about the input."""

    centreline: Centreline  # runs towards increasing km
    sections: list[Section]
    notes: list[str]
    rejected: list[KmRange] = field(default_factory=list)  # each has its cause in `notes`


def select_distinct_lines(parts: Sequence[LinePart]) -> tuple[list[LinePart], list[int]]:
    """Return one part for each geometry, and the rank of its track name for `merge_line_parts`."""
    distinct = list({min(p.line.xy.tobytes(), p.line.xy[::-1].tobytes()): p for p in parts}.values())
    tracks = sorted({part.track for part in distinct})
    return distinct, [tracks.index(part.track) for part in distinct]


def group_rows(parts: Sequence[LinePart]) -> list[list[tuple[LinePart, Address, Address]]]:
    """Group the lines that repeat one km range or share their geometry, each with its start and end."""
    rows = [(part, part.start, part.end) for part in parts if part.start and part.end]
    groups, first_index_by_key = DisjointSet(range(len(rows))), dict[object, int]()
    for i, (part, start, end) in enumerate(rows):
        for key in (frozenset((start.sort_km, end.sort_km)), part.line.xy.tobytes()):
            groups.merge(i, first_index_by_key.setdefault(key, i))
    return [[rows[i] for i in sorted(group)] for group in groups.subsets()]


def project_rows(centreline: Centreline, rows: Sequence[tuple[LinePart, Address, Address]]) -> KmRange:
    """Return the range that a group from `group_rows` covers on `centreline`."""
    ranges = [
        KmRange.from_endpoints(*centreline.compute_end_measures(part.line), start, end)
        for part, start, end in rows
    ]
    ends_m = [end_m for part in ranges for end_m in (part.low_m, part.high_m)]
    low_m, high_m = sorted((min(ends_m), max(ends_m)), reverse=sum(p.high_m - p.low_m for p in ranges) < 0)
    addresses = sorted((end for part in ranges for end in (part.low, part.high)), key=lambda end: end.sort_km)
    return KmRange(low_m, high_m, addresses[0], addresses[-1], any(row[0].opens_overlength for row in rows))


def build_ranges_from_fields(centreline: Centreline, parts: Sequence[LinePart]) -> list[KmRange]:
    """Return one range for each group of rows that repeat a km range or share a line."""
    ranges = [
        project_rows(centreline, rows)
        for rows in group_rows([p for p in parts if centreline.covers_part(p.line)])
    ]
    return _average_track_endpoints(centreline, ranges, parts)


def _average_track_endpoints(
    centreline: Centreline, ranges: Sequence[KmRange], parts: Sequence[LinePart]
) -> list[KmRange]:
    """Use the mean measure of an address that two tracks put 1 to 2 m apart, so that it fits both."""
    track_ends_m = defaultdict(list)
    for part in parts:
        if part.track and part.start and part.end and not centreline.covers_part(part.line):
            for address, end_m in zip(
                (part.start, part.end), centreline.compute_end_measures(part.line), strict=True
            ):
                track_ends_m[address.km].append(end_m)

    def adjust_measure(address: Address, measure_m: float) -> float:
        near_m = [
            end_m
            for end_m in track_ends_m[address.km]
            if _ADDRESS_RESOLUTION_M < abs(end_m - measure_m) < 2 * _ADDRESS_RESOLUTION_M
        ]
        inner = _SEAM_M < measure_m < centreline.line.end_m - _SEAM_M
        return (measure_m + near_m[0]) / 2 if near_m and inner else measure_m

    return [
        replace(r, low_m=adjust_measure(r.low, r.low_m), high_m=adjust_measure(r.high, r.high_m))
        for r in ranges
    ]


def find_conflicting_ranges(parts: Sequence[LinePart]) -> Iterator[str]:
    """Describe each line that the file gives several different km ranges."""
    ranges_by_line: dict[bytes, dict[tuple[float, ...], str]] = defaultdict(dict)
    for part in parts:
        if part.start and part.end:
            ends = (part.start, part.end)
            text = f"{part.start} to {part.end}"
            ranges_by_line[part.line.xy.tobytes()][tuple(sorted(end.km for end in ends))] = text
    for texts in ranges_by_line.values():
        if len(texts) > 1:
            yield f"one line is given several ranges ({'; '.join(texts.values())}), so km go by length there"


def infer_m_unit(parts: Sequence[LinePart]) -> Unit | None:
    """Return the unit in which the M values best fit the lines' length, or None if M never changes."""
    tables = [np.diff(part.m_values, axis=0) for part in parts if part.m_values is not None]
    steps = np.concatenate(tables or [np.zeros((0, 3))])
    steps = np.c_[np.hypot(steps[:, 0], steps[:, 1]), np.abs(steps[:, 2])]
    steps = steps[(steps > 0).all(axis=1)]
    if not len(steps):
        return None
    metres_per_m = np.median(steps[:, 0] / steps[:, 1])
    return min(_M_UNITS, key=lambda name: abs(math.log(metres_per_m / _M_UNITS[name])))


def build_ranges_from_m_values(
    centreline: Centreline, parts: Sequence[LinePart], unit: Unit
) -> list[KmRange]:
    """Return one range for each interval in which M, which is in `unit`, is linear in the measure."""
    tables = [
        np.c_[centreline.line.project_points(part.m_values)[0], part.m_values[:, 2]]
        for part in parts
        if part.m_values is not None and centreline.covers_part(part.line)
    ]
    ranges = []
    for table in tables:
        addresses = [parse_address(value, unit) for value in table[:, 1]]
        graph = shapely.linestrings(table[:, 0], [a.km * 1000 for a in addresses], range(len(table)))
        vertex_indices = shapely.get_coordinates(graph.simplify(_M_TOLERANCE_M), include_z=True)[:, 2].astype(
            int
        )
        ranges += [
            KmRange.from_endpoints(table[a, 0], table[b, 0], addresses[a], addresses[b])
            for a, b in pairwise(vertex_indices)
        ]
    return ranges


def calibrate_chainage(centreline: Centreline, ranges: Sequence[KmRange]) -> ChainageCalibration:
    """Orient the centreline towards increasing km, and convert the valid ranges to sections."""
    if not _is_km_increasing(ranges):
        end_m = centreline.line.end_m
        centreline, ranges = (
            centreline.reverse_direction(),
            [replace(r, low_m=end_m - r.low_m, high_m=end_m - r.high_m) for r in ranges],
        )
    result, fitting = ChainageCalibration(centreline, [], []), []
    for km_range in ranges:
        sections = _split_into_sections(km_range)
        length_m, km_m = km_range.length_m, sum(s.km_to - s.km_from for s in sections) * 1000
        misfit = f"that is {km_m:.0f} m, but its line is {length_m:.0f} m"
        if _fits_length(km_m, length_m) or _is_confirmed(km_range, km_m, ranges):
            fitting.append(km_range)
            if abs(km_m - length_m) > _REPORTED_MISFIT_M + _REPORTED_MISFIT_FRACTION * length_m:
                result.notes.append(f"{km_range} is spread evenly over its line: {misfit}")
        elif length_m > _JUMP_ROW_M:
            result.rejected.append(km_range)
            result.notes.append(f"{km_range} is left out: {misfit}")
    fitting.sort(key=lambda km_range: km_range.low_m + km_range.high_m)
    for km_range, in_order in zip(fitting, _select_rising_ranges(fitting), strict=True):
        if in_order:
            result.sections.extend(
                s for s in _split_into_sections(km_range) if s.km_to > s.km_from and s.to_m > s.from_m
            )
        else:
            result.rejected.append(km_range)
            result.notes.append(
                f"{km_range} is left out: it is out of order with the km of the adjacent lines. "
                "Correct its km or, if the chainage restarts, give that part its own route ID"
            )
    return result


def _fits_length(km_m: float, length_m: float) -> bool:
    return (
        min(km_m, length_m) > MEASURE_TOLERANCE_M
        and abs(km_m - length_m) <= _MISFIT_M + _MISFIT_FRACTION * length_m
    )


def _is_confirmed(km_range: KmRange, km_m: float, ranges: Sequence[KmRange]) -> bool:
    """Return whether other ranges share both end addresses of `km_range`, and its length is plausible."""
    return (
        km_range.length_m / _MAX_CONFIRMED_RATIO < km_m < km_range.length_m * _MAX_CONFIRMED_RATIO
        and any(abs(other.high.km - km_range.low.km) * 1000 <= _ADDRESS_RESOLUTION_M for other in ranges)
        and any(abs(other.low.km - km_range.high.km) * 1000 <= _ADDRESS_RESOLUTION_M for other in ranges)
    )


def _select_rising_ranges(ranges: Sequence[KmRange]) -> Array:
    """Return a mask of the longest subsequence of `ranges`, in centreline order, in which km rises.

    A step back is an over-length if enough line follows it. Overlapping lines repeat km at no cost.
    """
    low_m, high_m, from_m, to_m = (
        np.array(
            [(r.low.sort_km * 1000, r.high.sort_km * 1000, *sorted((r.low_m, r.high_m))) for r in ranges]
        )
        .reshape(-1, 4)
        .T
    )
    if (high_m[:-1] <= low_m[1:] + _ADDRESS_RESOLUTION_M).all():
        return np.ones(len(ranges), bool)

    def compute_costs(before: slice, i: int) -> Array:
        step_back_m = (high_m[before] - low_m[i] - (to_m[before] - from_m[i]).clip(0)).clip(0)
        return np.where(step_back_m > _MAX_STEP_BACK_M, np.inf, _STEP_BACK_COST * step_back_m)

    return np.isin(np.arange(len(ranges)), select_best_chain(to_m - from_m, compute_costs, len(ranges))[1])


def normalize_sections(
    centreline: Centreline, sections: Sequence[Section], notation: Notation = "12.345"
) -> list[Section]:
    """Trim overlaps, close seams, remove the centreline's gaps, and label repeated km as over-lengths."""
    joined: list[Section] = []
    for section in sorted(sections):
        if section.to_m - (joined[-1].to_m if joined else 0.0) < MEASURE_TOLERANCE_M * 10:
            continue
        if joined:
            joined += _join_sections(centreline, joined.pop(), section)
        elif section.from_m < -_JUMP_ROW_M:
            joined.append(section.clip_to(0.0, section.to_m))
        else:
            joined.append(section._replace(from_m=0.0) if section.from_m < MEASURE_TOLERANCE_M else section)
    starts_m, ends_m = (
        [0.0, *(to_m for _, to_m in centreline.gaps)],
        [*(from_m for from_m, _ in centreline.gaps), math.inf],
    )
    clipped = [
        section.clip_to(max(section.from_m, start_m), min(section.to_m, end_m))
        for section in joined
        for start_m, end_m in zip(starts_m, ends_m, strict=True)
        if min(section.to_m, end_m) - max(section.from_m, start_m) > MEASURE_TOLERANCE_M * 10
    ]
    return _label_repeated_km(clipped, get_post_spacing_km(notation))


def _join_sections(centreline: Centreline, before: Section, after: Section) -> list[Section]:
    """Return the sections that replace two consecutive ones, without their overlap or seam."""
    gap_m, km_gap_m = after.from_m - before.to_m, (after.km_from - before.km_to) * 1000
    if abs(gap_m) <= _JUMP_ROW_M:
        return [before, after._replace(from_m=before.to_m)]
    if any(from_m < after.from_m and to_m > before.to_m for from_m, to_m in centreline.gaps) and gap_m > 0:
        return [before, after]
    if (
        km_gap_m > _ADDRESS_RESOLUTION_M
        and gap_m > 0
        and (_fits_length(km_gap_m, gap_m) or max(gap_m, km_gap_m) < 2 * _SEAM_M)
    ):
        return [before, Section(before.to_m, after.from_m, before.km_to, after.km_from), after]
    if gap_m > _SEAM_M + _MISFIT_M and abs(km_gap_m) > _ADDRESS_RESOLUTION_M:
        return [before, after]
    if gap_m < 0 and (
        km_gap_m < -_ADDRESS_RESOLUTION_M or after.from_m <= before.from_m + MEASURE_TOLERANCE_M
    ):
        return [before, after.clip_to(before.to_m, after.to_m)]
    if abs(gap_m) <= _SEAM_M + _MISFIT_M:
        seam_m = (before.to_m + after.from_m) / 2
    else:  # the midpoint would fit neither row, so the row whose length fits its km better keeps its end
        misfit_m = [abs((s.km_to - s.km_from) * 1000 - (s.to_m - s.from_m)) for s in (before, after)]
        seam_m = before.to_m if misfit_m[0] <= misfit_m[1] else after.from_m
    return [before._replace(to_m=seam_m), after._replace(from_m=seam_m)]


def _label_repeated_km(sections: Sequence[Section], spacing_km: float) -> list[Section]:
    """Where km steps back, count the interval before the step from the last post below it."""
    labeled: list[Section] = []
    min_later_km = math.inf
    for section in reversed(sections):
        if math.isnan(section.overlength_km) and section.km_to > min_later_km + MEASURE_TOLERANCE_M / 1000:
            post_km = round((math.floor(min_later_km / spacing_km + 1e-9) - 1) * spacing_km, 1)
            labeled += split_overlength(section, min_later_km, post_km)[::-1]
        else:
            labeled.append(section)
        min_later_km = min(min_later_km, section.km_from)
    return labeled[::-1]


def split_overlength(section: Section, km: float, post_km: float) -> list[Section]:
    """Split `section` at `km`, and count the part after it from the post at `post_km`."""
    split_m = float(np.interp(km, [section.km_from, section.km_to], [section.from_m, section.to_m]))
    before, after = section.clip_to(section.from_m, split_m), section.clip_to(split_m, section.to_m)
    return [
        s for s in (before, after._replace(overlength_km=post_km)) if s.to_m - s.from_m > MEASURE_TOLERANCE_M
    ]


def _split_into_sections(km_range: KmRange) -> list[Section]:
    """Convert a range to sections, splitting it where an over-length starts or ends."""
    (from_m, to_m), low, high = sorted((km_range.low_m, km_range.high_m)), km_range.low, km_range.high
    length_m = to_m - from_m
    if high.in_overlength:
        return split_overlength(Section(from_m, to_m, low.km, high.km), high.next_post_km, high.post_km)
    if (km_range.opens_overlength or low.in_overlength) and high.post_km > low.post_km:
        # The metres count on until the post that the range's end is counted from.
        post_m = to_m - max((high.km - high.post_km) * 1000, POST_M)
        reached_km = low.km + (post_m - from_m) / 1000
        if reached_km > high.post_km:
            overlength = split_overlength(
                Section(from_m, post_m, low.km, reached_km), low.next_post_km, low.post_km
            )
            return [*overlength, Section(post_m, to_m, high.km - (to_m - post_m) / 1000, high.km)]
    if length_m <= _JUMP_ROW_M < (high.km - low.km) * 1000:
        return [Section(from_m, to_m, low.km, low.km + length_m / 1000)]
    return [Section(from_m, to_m, low.km, high.km)]


def _is_km_increasing(ranges: Sequence[KmRange]) -> bool:
    """Return whether km increases with the measure, by the order of the ranges, else by their direction."""
    ordered = sorted(ranges, key=lambda km_range: km_range.low_m + km_range.high_m)
    votes = np.sign(np.diff([km_range.low.sort_km + km_range.high.sort_km for km_range in ordered])).sum()
    return bool((votes or sum(km_range.high_m - km_range.low_m for km_range in ranges)) >= 0)
