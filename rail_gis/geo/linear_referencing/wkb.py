"""Parsing of ISO WKB geometries that contain curves, for which shapely has no types."""

import struct
from io import BytesIO

import numpy as np

from rail_gis.array_types import Array

# ISO WKB geometry types, without the thousands that encode Z and M.
_POINT, _COLLECTION, _VERTEX_LISTS, _RING_LISTS = 1, 7, (2, 8), (3, 17)
_ORDINATE_COUNTS = (2, 3, 3, 4)  # XY, XYZ, XYM and XYZM


def has_m_values(record: bytes) -> bool:
    """Return whether the geometry `record` is of an XYM or XYZM type."""
    return _read_header(BytesIO(record))[2] >= 2


def split_collection(record: bytes) -> list[bytes]:
    """Return the members of a GeometryCollection, however nested, or `[record]` for any other type."""
    stream, members = BytesIO(record), []
    byte_order, geometry_type, _ = _read_header(stream)
    if geometry_type != _COLLECTION:
        return [record]
    for _ in range(_read_count(stream, byte_order)):
        start = stream.tell()
        read_control_points(stream)
        members += split_collection(record[start : stream.tell()])
    return members


def read_control_points(stream: BytesIO) -> Array:
    """Consume one geometry. Return (N, 3) x, y and the last ordinate, which is M if the geometry has M."""
    byte_order, geometry_type, dimensions = _read_header(stream)

    def read_vertices(count: int) -> Array:
        width = _ORDINATE_COUNTS[dimensions]
        values = np.frombuffer(stream.read(8 * width * count), f"{byte_order}f8")
        return values.reshape(-1, width)[:, [0, 1, -1]]

    if geometry_type == _POINT or geometry_type in _VERTEX_LISTS:
        return read_vertices(1 if geometry_type == _POINT else _read_count(stream, byte_order))
    parts = [
        read_vertices(_read_count(stream, byte_order))
        if geometry_type in _RING_LISTS
        else read_control_points(stream)
        for _ in range(_read_count(stream, byte_order))
    ]
    return np.concatenate([np.zeros((0, 3)), *parts])


def _read_header(stream: BytesIO) -> tuple[str, int, int]:
    """Return a geometry's byte order, its type, and 0, 1, 2 or 3 for XY, XYZ, XYM or XYZM."""
    byte_order = "<" if stream.read(1) == b"\x01" else ">"
    dimensions, geometry_type = divmod(_read_count(stream, byte_order), 1000)
    return byte_order, geometry_type, dimensions


def _read_count(stream: BytesIO, byte_order: str) -> int:
    return int(struct.unpack(f"{byte_order}I", stream.read(4))[0])
