"""Linearization of curves inside a GeometryCollection, which pyogrio leaves as they are."""

from io import BytesIO

import numpy as np
import pyogrio
import shapely

from rail_gis.array_types import Array
from rail_gis.geo.linear_referencing.wkb import split_collection


def contains_curve(geometry: shapely.Geometry | None) -> bool:
    """Return whether `geometry` is a GeometryCollection with a curve at any depth."""
    try:
        return isinstance(geometry, shapely.GeometryCollection) and any(map(contains_curve, geometry.geoms))
    except NotImplementedError:
        return True


def linearize_collections(geometries: Array) -> Array:
    """Return the (N,) `geometries`, with each collection that contains a curve flattened and linearized."""
    indices = np.flatnonzero([contains_curve(geometry) for geometry in geometries])
    if not len(indices):
        return geometries
    members = [split_collection(record) for record in shapely.to_wkb(geometries[indices], flavor="iso")]
    # GDAL linearizes each member when it is read back as a feature of its own.
    buffer, records = BytesIO(), np.array([record for group in members for record in group], object)
    pyogrio.raw.write(buffer, records, [], [], driver="GPKG", layer="members", geometry_type="Unknown")
    parts = shapely.from_wkb(pyogrio.raw.read(buffer)[2], on_invalid="ignore")
    linearized = geometries.copy()
    groups = np.split(parts, np.cumsum([len(group) for group in members])[:-1])
    for index, group in zip(indices, groups, strict=True):
        linearized[index] = shapely.geometrycollections(group)
    return linearized
