"""Assignment of a track name and a track offset to each measure of a run."""

import numpy as np

from rail_gis.array_types import Array
from rail_gis.errors import InputError, RailGisError
from rail_gis.geo.linear_referencing.chainage import MEASURE_TOLERANCE_M
from rail_gis.geo.linear_referencing.route import Route
from rail_gis.vehicle.run_config import RunConfig, TrackRange


def assign_tracks(run: RunConfig, route: Route, measure_m: Array) -> tuple[Array, Array]:
    """Return each measure's track name and offset from the route's centreline; None and NaN if unknown.

    A track's geometry in the route takes precedence over the offset in `run.toml`.
    """
    names = np.full(len(measure_m), run.track, object)
    offset_m = np.full(len(measure_m), run.track_offset_m, float)
    previous_end_m = -np.inf
    for (from_m, to_m), track in sorted(
        ((_parse_range_m(run, route, entry), entry) for entry in run.tracks), key=lambda item: item[0]
    ):
        if from_m < previous_end_m - MEASURE_TOLERANCE_M:
            raise InputError(f"{run.path}: the km range of track {track.name} overlaps another. Shorten one.")
        inside = (measure_m >= from_m) & (measure_m <= to_m)
        names[inside], offset_m[inside] = track.name, np.nan if track.offset_m is None else track.offset_m
        previous_end_m = to_m
    for name in {track.name for track in route.tracks} & {run.track, *(track.name for track in run.tracks)}:
        geometry_offset_m = route.get_track_offset(name, measure_m)
        offset_m = np.where((names == name) & np.isfinite(geometry_offset_m), geometry_offset_m, offset_m)
    return names, offset_m


def _parse_range_m(run: RunConfig, route: Route, track: TrackRange) -> tuple[float, float]:
    try:
        from_m = -np.inf if track.km_from is None else route.parse_measure(track.km_from)
        to_m = np.inf if track.km_to is None else route.parse_measure(track.km_to)
    except RailGisError as error:
        raise InputError(f"{run.path}, track {track.name}: {error}.") from error
    return min(from_m, to_m), max(from_m, to_m)
