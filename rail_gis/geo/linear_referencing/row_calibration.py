"""Calibrating a route by its rows' km ranges, and verifying that it carries every one of them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from rail_gis.geo.linear_referencing.calibration import (
    ChainageCalibration,
    KmRange,
    LinePart,
    build_ranges_from_fields,
    build_ranges_from_m_values,
    calibrate_chainage,
    group_rows,
    normalize_sections,
    project_rows,
)
from rail_gis.geo.linear_referencing.chainage import Chainage
from rail_gis.geo.linear_referencing.km_merging import assemble_by_km
from rail_gis.geo.linear_referencing.line_merging import ALONGSIDE_M, Centreline
from rail_gis.geo.linear_referencing.notation import Notation, Unit, parse_address

ROW_TOLERANCE_M = 20.0


def calibrate_by_rows(
    centreline: Centreline, parts: Sequence[LinePart], notation: Notation, m_unit: Unit | None = None
) -> ChainageCalibration:
    """Return normalized sections, with a note for each row whose km range is not within `ROW_TOLERANCE_M`.

    Args:
        centreline: Merged by geometry alone. It is replaced if merging in km order fits more rows.
        parts: The route's lines.
        notation: How the route writes its addresses.
        m_unit: The unit of the M values, or None to use the parts' `start` and `end`.
    """
    if m_unit:
        parts = [_address_by_m_values(part, m_unit) for part in parts]
    result = _calibrate_and_verify(centreline, parts, notation, m_unit)
    if (result.rejected or centreline.gaps) and (ordered_axis := assemble_by_km(parts)):
        ordered = _calibrate_and_verify(ordered_axis, parts, notation, m_unit)
        return min(
            result, ordered, key=lambda c: (len(c.rejected), _count_reversed_lines(c.centreline, parts))
        )
    return result


def _count_reversed_lines(centreline: Centreline, parts: Sequence[LinePart]) -> int:
    """Return the number of lines whose fields state the direction opposite to that of `centreline`."""
    return sum(
        bool(
            np.subtract(*centreline.compute_end_measures(part.line)) * (part.start.sort_km - part.end.sort_km)
            < 0
        )
        for part in parts
        if part.start and part.end
    )


def _address_by_m_values(part: LinePart, unit: Unit) -> LinePart:
    if part.m_values is None:
        return part
    start, end = (parse_address(value, unit) for value in part.m_values[[0, -1], 2])
    return replace(part, start=start, end=end)


def _calibrate_and_verify(
    centreline: Centreline, parts: Sequence[LinePart], notation: Notation, m_unit: Unit | None
) -> ChainageCalibration:
    ranges = (
        build_ranges_from_m_values(centreline, parts, m_unit)
        if m_unit
        else build_ranges_from_fields(centreline, parts)
    )
    result = calibrate_chainage(centreline, ranges)
    result = replace(result, sections=normalize_sections(result.centreline, result.sections, notation))
    if not result.sections:
        return result
    chainage = Chainage(result.sections, notation)
    reported = {(km_range.low.km, km_range.high.km) for km_range in result.rejected}
    for track in sorted({part.track for part in parts}):
        for rows in group_rows([part for part in parts if part.track == track]):
            km_range = project_rows(result.centreline, rows)
            if (km_range.low.km, km_range.high.km) in reported:
                continue
            if cause := next(
                _find_mismatches(result.centreline, chainage, km_range, [row[0] for row in rows]), None
            ):
                result.rejected.append(km_range)
                result.notes.append(f"{km_range}{f' of track {track}' if track else ''} {cause}")
    return result


def _find_mismatches(
    centreline: Centreline, chainage: Chainage, km_range: KmRange, parts: Sequence[LinePart]
) -> Iterator[str]:
    """Yield each mismatch between the route and `km_range` as a clause, root cause first."""
    if not any(centreline.covers_part(part.line) for part in parts):
        points = np.concatenate(
            [p.line.measure_to_point(np.array([0.1, 0.5, 0.9]) * p.line.end_m) for p in parts]
        )
        offset_m = centreline.compute_lateral_distance_m(points).max()
        if np.isinf(offset_m) or (offset_m > ALONGSIDE_M and not parts[0].track):
            yield "is left out: its line branches off the route or does not connect to it"
    from_m, to_m = sorted((km_range.low_m, km_range.high_m))
    for address, expected_m in ((km_range.low, from_m), (km_range.high, to_m)):
        errors_m = np.abs(chainage.address_to_measures(address) - expected_m)
        if np.isnan(errors_m).all():
            yield f"lacks km {address}: {chainage.explain_missing_km(address.km)}"
        elif (error_m := np.nanmin(errors_m)) > ROW_TOLERANCE_M:
            yield f"has km {address} {error_m:.0f} m from its line's end: another row draws it elsewhere"
    for gap_from_m, gap_to_m in centreline.gaps:
        if from_m < (gap_from_m + gap_to_m) / 2 < to_m:
            yield f"has no km in a gap of {gap_to_m - gap_from_m:.0f} m between its lines"
