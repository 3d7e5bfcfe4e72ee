"""Detection of the tracks that have their own line in a route's input."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import shapely

from rail_gis.array_types import Array
from rail_gis.geo.linear_referencing.calibration import LinePart
from rail_gis.geo.linear_referencing.line_merging import ALONGSIDE_M, Centreline, chain_line_parts
from rail_gis.geo.linear_referencing.polyline import Polyline
from rail_gis.geo.linear_referencing.route import Track

_MIN_SPACING_M = 2.5  # a nearer line is the centreline itself, or a turnout
_MIN_LENGTH_M = 100.0
_STEP_M = 25.0


@dataclass(frozen=True)
class _ParallelLine:
    """A continuous line on one side of the centreline."""

    xy: Array
    measure_m: Array
    offset_m: Array

    def is_inside(self, other: _ParallelLine) -> bool:
        """Return whether this line lies between the centreline and most of `other`."""
        offset_m = np.interp(other.measure_m, self.measure_m, self.offset_m, left=np.nan, right=np.nan)
        ratio = offset_m / other.offset_m
        return bool(((ratio > 0) & (ratio < 0.95)).mean() > 0.5)


def find_tracks(centreline: Centreline, parts: Sequence[LinePart]) -> list[Track]:
    """Return the named tracks or, if no line has a name, the parallel lines as `left 1`, `right 1`..."""
    names = sorted({part.track for part in parts} - {""})
    if names:
        return [Track(name, xy) for name in names for xy in _chain_track_lines(centreline, parts, name)]
    lines = [
        line
        for xy in _chain_track_lines(centreline, parts, "")
        for line in _split_parallel_lines(centreline, xy)
    ]
    return [Track(_name_track(line, lines), line.xy) for line in lines]


def _chain_track_lines(centreline: Centreline, parts: Sequence[LinePart], name: str) -> Iterator[Array]:
    track_lines: list[Polyline] = [part.line for part in parts if part.track == name]
    for chain, _ in chain_line_parts(track_lines, [0] * len(track_lines)):
        first_m, last_m = centreline.compute_end_measures(chain)
        yield chain.xy if first_m <= last_m else chain.xy[::-1]


def _split_parallel_lines(centreline: Centreline, xy: Array) -> Iterator[_ParallelLine]:
    xy = shapely.get_coordinates(shapely.segmentize(shapely.linestrings(xy), _STEP_M))
    measure_m, offset_m = centreline.line.project_points(xy)
    is_parallel = (np.abs(offset_m) > _MIN_SPACING_M) & (np.abs(offset_m) < ALONGSIDE_M)
    side = np.sign(offset_m) * (is_parallel & (measure_m >= -1) & (measure_m <= centreline.line.end_m + 1))
    for rows in np.split(np.arange(len(xy)), np.flatnonzero(np.diff(side)) + 1):
        if side[rows[0]] and measure_m[rows[-1]] - measure_m[rows[0]] > _MIN_LENGTH_M:
            yield _ParallelLine(xy[rows], np.maximum.accumulate(measure_m[rows]), offset_m[rows])


def _name_track(line: _ParallelLine, lines: Sequence[_ParallelLine]) -> str:
    side = "right" if line.offset_m[0] > 0 else "left"
    return f"{side} {1 + sum(other.is_inside(line) for other in lines)}"
