"""Intervals that the surveys could not assess, where the absence of an order is no evidence."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import reduce
from itertools import product

import numpy as np
import pandas as pd
import shapely

from rail_gis import formatting
from rail_gis.array_types import Array
from rail_gis.geo.linear_referencing import intervals
from rail_gis.geo.linear_referencing.route import Route
from rail_gis.planning.inputs import INTERVAL_COLUMNS, PlanningInputs

NOT_SURVEYED = "not surveyed"
SUBJECTS = {"rail": "rail", "fasteners": "fasteners", "overhead": "poles and insulators"}
_RAILS, _SIDES = ("left", "right"), ("field", "gauge")
_SEAM_M = 0.3  # smaller gaps between cameras or rail segments are measurement error
_SPLIT_COLUMNS = ("layer", "track", "rail", "side", "measure_m", *INTERVAL_COLUMNS)

Columns = Mapping[str, Array]


@dataclass(frozen=True)
class AssessmentGap:
    """An interval of measures in which a key of `SUBJECTS` was not assessed."""

    subject: str
    route: str
    track: str | None
    from_m: float
    to_m: float
    reason: str


@dataclass(frozen=True)
class Unassessed:
    """The length for which one subject was not assessed. Lengths are None if no route is loaded.

    Attributes:
        subject: `rail` or `fasteners`, in km of track; or `overhead`, in km of route.
        km: The length that was not assessed.
        of_km: The total length.
        not_surveyed_km: The part of `km` that no survey covered.
    """

    subject: str
    km: float | None
    of_km: float | None
    not_surveyed_km: float | None

    @property
    def text(self) -> str:
        amount = "unknown km" if self.km is None else f"{self.km:,.2f} of {self.of_km:,.2f} km"
        return f"{SUBJECTS[self.subject]} {amount}"


def find_gaps(inputs: PlanningInputs) -> tuple[list[AssessmentGap], list[Unassessed]]:
    """Return the gaps of all routes, and their total for each subject.

    A track counts as assessed where both rails are, and its fasteners where both sides of both rails are.
    """
    gaps: list[AssessmentGap] = []
    total_m = dict.fromkeys(SUBJECTS, 0.0)
    for subject, route, track, extent_m, surveyed_m, assessed_by_reason in _iter_assessments(inputs):
        total_m[subject] += intervals.sum_lengths_m(extent_m)
        gaps += [
            AssessmentGap(subject, route, track, *gap)
            for gap in _find_subject_gaps(extent_m, surveyed_m, assessed_by_reason)
        ]

    def sum_gaps_km(subject: str, reason: str | None = None) -> float:
        matching = (gap for gap in gaps if gap.subject == subject and reason in (None, gap.reason))
        return round(sum(gap.to_m - gap.from_m for gap in matching) / 1000, 3)

    return gaps, [
        Unassessed(
            subject, sum_gaps_km(subject), round(length_m / 1000, 3), sum_gaps_km(subject, NOT_SURVEYED)
        )
        if inputs.routes
        else Unassessed(subject, None, None, None)
        for subject, length_m in total_m.items()
    ]


def merge_row_intervals(rows: pd.DataFrame | Columns, **filters: str | None) -> Array:
    """Return (N, 2) merged measure intervals of the rows that match `filters`. NULL matches any value."""
    intervals_m = np.column_stack([rows[name] for name in INTERVAL_COLUMNS]).astype(float)
    if not len(intervals_m):
        return intervals_m
    keep = ~np.isnan(intervals_m[:, 0])
    for name, value in filters.items():
        keep &= np.asarray(pd.isna(rows[name]) | (rows[name] == value))
    return intervals.merge_intervals(intervals_m[keep], _SEAM_M)


def split_by_route(rows: pd.DataFrame) -> defaultdict[str, Columns]:
    """Return the columns of each route's `rows`, which are empty for any other route."""
    columns = {name: rows[name].to_numpy() for name in rows.columns.intersection(_SPLIT_COLUMNS)}
    return defaultdict(
        lambda: {name: values[:0] for name, values in columns.items()},
        {
            route_id: {name: values[indices] for name, values in columns.items()}
            for route_id, indices in rows.groupby("route").indices.items()
        },
    )


def compute_flown_intervals(inputs: PlanningInputs, route: Route, layer: str) -> Array:
    """Return (N, 2) measure intervals in which the centreline of `route` is in the coverage of `layer`."""
    if not len(areas := inputs.coverage_areas.get(layer, np.empty(0))):
        return np.zeros((0, 2))
    centreline = shapely.linestrings(route.centreline.xy)
    lines = shapely.get_parts(shapely.intersection(centreline, areas[shapely.intersects(centreline, areas)]))
    return intervals.merge_intervals(route.project_line_ends(lines[shapely.length(lines) > 0]), _SEAM_M)


def _iter_assessments(
    inputs: PlanningInputs,
) -> Iterator[tuple[str, str, str | None, Array, Array, dict[str, Array]]]:
    """Yield subject, route ID, track, extent, surveyed intervals, and assessed intervals by gap reason."""
    rail = inputs.rail_segments
    frames = (inputs.coverage, rail, rail[rail["steel_grade"].notna() & rail["start_year"].notna()])
    columns_by_route = [split_by_route(rows) for rows in frames]
    for route_id, route in inputs.routes.items():
        line_m = intervals.merge_intervals(
            np.array([section[:2] for section in route.chainage.sections]), _SEAM_M
        )
        flown = {
            f"{layer} not in plain view": compute_flown_intervals(inputs, route, layer)
            for layer in ("poles", "insulators")
        }
        yield "overhead", route_id, None, line_m, _merge_all(*flown.values()), flown

        coverage, segments, identified = (columns[route_id] for columns in columns_by_route)
        names = {*coverage["track"], *segments["track"], *(track.name for track in route.tracks)} - {None}
        for track in sorted(names) or [None]:
            rail_surveyed_m = _merge_all(
                merge_row_intervals(coverage, track=track, layer="rail_segments"),
                merge_row_intervals(segments, track=track),
            )
            rail_assessed = {
                f"{r} rail's age or grade unknown": merge_row_intervals(identified, track=track, rail=r)
                for r in _RAILS
            }
            fasteners_assessed = {
                f"{rail} rail's {side} side not in plain view": merge_row_intervals(
                    coverage, layer="fasteners", track=track, rail=rail, side=side
                )
                for rail, side in product(_RAILS, _SIDES)
            }
            fasteners_surveyed_m = _merge_all(*fasteners_assessed.values())
            track_intervals_m = [
                np.sort(route.project_points(t.xy[[0, -1]])[0])[None] for t in route.tracks if t.name == track
            ]
            extent_m = (
                intervals.intersect_intervals(
                    line_m, _merge_all(*track_intervals_m, rail_surveyed_m, fasteners_surveyed_m)
                )
                if track_intervals_m
                else line_m
            )
            yield "rail", route_id, track, extent_m, rail_surveyed_m, rail_assessed
            yield "fasteners", route_id, track, extent_m, fasteners_surveyed_m, fasteners_assessed


def _find_subject_gaps(
    extent_m: Array, surveyed_m: Array, assessed_by_reason: Mapping[str, Array]
) -> Iterator[tuple[float, float, str]]:
    for from_m, to_m in _drop_slivers(intervals.subtract_intervals(extent_m, surveyed_m)).tolist():
        yield from_m, to_m, NOT_SURVEYED
    if not len(surveyed_m):
        return
    surveyed_m = intervals.intersect_intervals(extent_m, surveyed_m)
    incomplete_m = _drop_slivers(
        intervals.subtract_intervals(
            surveyed_m, reduce(intervals.intersect_intervals, assessed_by_reason.values())
        )
    )
    gap_midpoints = {
        reason: intervals.subtract_intervals(surveyed_m, assessed_m).mean(axis=1)
        for reason, assessed_m in assessed_by_reason.items()
    }
    for from_m, to_m in incomplete_m.tolist():
        reasons = [
            reason
            for reason, midpoints_m in gap_midpoints.items()
            if np.ptp(midpoints_m.searchsorted([from_m, to_m]))
        ]
        yield from_m, to_m, formatting.format_list(reasons)


def _merge_all(*interval_sets_m: Array) -> Array:
    return intervals.merge_intervals(np.vstack(interval_sets_m), _SEAM_M)


def _drop_slivers(intervals_m: Array) -> Array:
    return np.asarray(intervals_m[np.diff(intervals_m).ravel() > _SEAM_M])
