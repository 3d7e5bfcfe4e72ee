"""Reading the M values that pyogrio's data frames drop."""

import struct
from io import BytesIO
from pathlib import Path

import numpy as np
import pyogrio
import shapely

from rail_gis.array_types import Array
from rail_gis.geo.linear_referencing.curves import contains_curve
from rail_gis.geo.linear_referencing.wkb import has_m_values, read_control_points

_ON_LINE_FRACTION = 1e-4  # of a line's length; GDAL's linearized arcs pass near their control points


def restore_m_values(path: Path, layer: str | None, geometries: Array) -> Array:
    """Return `geometries` with the M values that the file stores for them.

    Args:
        path: A vector file. Its declared geometry type is ignored, since a generic column may hold M.
        layer: The layer's name, or None for the first.
        geometries: (N,) shapely geometries of that layer as pyogrio read them, with curves linearized.
    """
    import nanoarrow  # type: ignore[import-untyped, unused-ignore]

    with pyogrio.open_arrow(path, layer=layer, columns=[]) as (_, stream):
        records = nanoarrow.Array(stream).child(0).to_pylist()
    restored = geometries.copy()
    for index, (record, geometry) in enumerate(zip(records, geometries, strict=True)):
        if geometry is None or geometry.is_empty or not has_m_values(record):
            continue
        try:
            restored[index] = shapely.from_wkb(record)
            is_curved = contains_curve(restored[index])
        except NotImplementedError, shapely.errors.GEOSException:  # shapely has no curve types
            is_curved = True
        if is_curved:
            control_points = read_control_points(BytesIO(record))
            parts = [_interpolate_m(part, control_points) for part in shapely.get_parts(geometry)]
            restored[index] = shapely.geometrycollections(parts)
    return restored


def _interpolate_m(line: shapely.Geometry, control_points: Array) -> shapely.Geometry:
    """Return `line` with M interpolated from those of the (N, 3) `control_points` that lie on it."""
    if isinstance(line, shapely.MultiLineString):
        return shapely.geometrycollections([_interpolate_m(part, control_points) for part in line.geoms])
    if not isinstance(line, shapely.LineString) or line.is_empty:
        return line
    points, xy = shapely.points(control_points[:, :2]), shapely.get_coordinates(line)
    on_line = shapely.distance(line, points) <= _ON_LINE_FRACTION * line.length
    distances = shapely.line_locate_point(line, points[on_line])
    order = np.argsort(distances, kind="stable")
    m = np.interp(
        shapely.line_locate_point(line, shapely.points(xy)),
        distances[order],
        control_points[on_line, 2][order],
    )
    return shapely.from_wkb(struct.pack("<BII", 1, 2002, len(xy)) + np.c_[xy, m].astype("<f8").tobytes())
