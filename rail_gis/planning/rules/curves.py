"""Detection of tight curves on a route's centreline.

Real centrelines have a vertex every 10 to 200 m, and each may be a metre off. The radius through three
vertices is therefore too noisy, and curvature is estimated from the change of heading over 100 m.
"""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import uniform_filter1d

from rail_gis.array_types import Array
from rail_gis.geo.linear_referencing import intervals
from rail_gis.geo.linear_referencing.route import Route

_STEP_M = 5.0
_SMOOTH_M, _BASE_M = 50.0, 100.0
_MIN_DEFLECTION_RAD = np.radians(10)  # a jog, where the line changes from one track to the next, turns less
_MERGE_GAP_M = 100.0
_CORNER_FRACTION = 0.6


@dataclass(frozen=True)
class Curve:
    from_m: float
    to_m: float
    radius_m: float
    is_confident: bool  # false if a single vertex has most of the deflection


def find_tight_curves(route: Route, max_radius_m: float) -> list[Curve]:
    """Return the curves with a radius under `max_radius_m`, in order of measure."""
    centreline = route.centreline
    step = np.diff(centreline.xy, axis=0)
    heading_rad = np.unwrap(np.arctan2(step[:, 1], step[:, 0]))
    deflection_rad, vertex_m = np.diff(heading_rad), centreline.measure_m[1:-1]
    measure_m = np.arange(centreline.measure_m[0], centreline.end_m, _STEP_M)
    curvature = _compute_curvature(centreline.measure_m, heading_rad, measure_m)
    has_km = np.isfinite(route.measure_to_km(measure_m))
    curves = []
    for sign in (1, -1):
        tight_m = measure_m[has_km & (sign * curvature > 1 / max_radius_m)]
        for from_m, to_m in intervals.merge_intervals(np.c_[tight_m, tight_m], _MERGE_GAP_M).tolist():
            inside = sign * curvature[slice(*measure_m.searchsorted([from_m, to_m + _STEP_M / 2]))]
            near = sign * deflection_rad[slice(*vertex_m.searchsorted([from_m - _BASE_M, to_m + _BASE_M]))]
            if min(inside.sum() * _STEP_M, near.sum()) > _MIN_DEFLECTION_RAD:
                # The upper quartile is the circular part, without the transitions and the worst noise.
                radius_m = float(1 / np.quantile(inside, 0.75))
                curves.append(Curve(from_m, to_m, radius_m, bool(near.max() < _CORNER_FRACTION * near.sum())))
    return sorted(curves, key=lambda curve: curve.from_m)


def _compute_curvature(vertex_m: Array, heading_rad: Array, measure_m: Array) -> Array:
    """Return radians per metre at `measure_m`. Each chord's heading applies at the chord's midpoint."""
    midpoint_m = (vertex_m[:-1] + vertex_m[1:]) / 2
    smooth = uniform_filter1d(np.interp(measure_m, midpoint_m, heading_rad), int(_SMOOTH_M / _STEP_M) + 1)
    ahead, behind = (np.interp(measure_m + side * _BASE_M / 2, measure_m, smooth) for side in (1, -1))
    return np.asarray((ahead - behind) / _BASE_M)
