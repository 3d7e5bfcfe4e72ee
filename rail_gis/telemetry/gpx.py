"""Reading the track points of a GPX file."""

import math
from datetime import UTC
from pathlib import Path

from rail_gis.errors import InputError
from rail_gis.io import limits
from rail_gis.io.config import read_text
from rail_gis.io.timestamps import TimeFormat
from rail_gis.telemetry.track import Fix, GnssTrack, build_track


def read_gpx(path: Path) -> GnssTrack:
    """Read the timed points of all tracks in the GPX file `path`. Waypoints and routes are ignored.

    Raises:
        InputError: The file is not GPX, exceeds `limits.GPX_MB`, or has no valid timed point.
    """
    import gpxpy.gpx

    text = read_text(path, "a GPX file", limits.GPX_MB)
    if "<!DOCTYPE" in text:  # its entities could expand without limit
        raise InputError(f"{path} has a DOCTYPE declaration, which GPX does not use. Remove it.")
    try:
        document = gpxpy.parse(text)
    except (gpxpy.gpx.GPXException, ValueError) as error:
        raise InputError(f"{path} is not valid GPX: {error!s:.200}. Export it again.") from error
    fixes = [
        Fix(
            point.time.replace(tzinfo=point.time.tzinfo or UTC).timestamp(),  # GPX times are UTC
            point.longitude,
            point.latitude,
            _replace_none(point.elevation),
            point.type_of_gpx_fix != "none",
            _replace_none(point.satellites),
            _replace_none(point.horizontal_dilution),
        )
        for point in document.walk(only_points=True)
        if point.time
    ]
    return build_track(path, fixes, TimeFormat.ZONED_DATETIME)


def _replace_none(value: float | None) -> float:
    return math.nan if value is None else value
