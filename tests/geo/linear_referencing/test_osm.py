"""Routes from OpenStreetMap's binary format. The XML format is tested in `test_route_reader.py`."""

import struct
import zlib

import pytest

from rail_gis.errors import InputError
from rail_gis.geo.linear_referencing.route_builder import build_routes
from rail_gis.geo.linear_referencing.route_sources import RouteSources

STRINGS = ["", "railway", "rail", "ref", "41", "railway:position", "3.0", "4.112", "service", "siding"]


def encode_varints(*values):
    encoded = bytearray()
    for value in values:
        while value > 127:
            encoded.append(value & 127 | 128)
            value >>= 7
        encoded.append(value)
    return bytes(encoded)


def encode_message(*fields):
    """Encode (field number, int or bytes) pairs as a protobuf message."""
    return b"".join(
        encode_varints(number << 3, value)
        if isinstance(value, int)
        else encode_varints(number << 3 | 2, len(value)) + value
        for number, value in fields
    )


def encode_tags(tags):
    return [
        (number, encode_varints(*map(STRINGS.index, texts)))
        for number, texts in ((2, tags), (3, tags.values()))
    ]


def encode_block(block_type, message):
    blob = encode_message((2, len(message)), (3, zlib.compress(message)))
    header = encode_message((1, block_type), (3, len(blob)))
    return struct.pack(">I", len(header)) + header + blob


@pytest.fixture
def pbf_path(tmp_path):
    """Three nodes 0.01 degrees apart, joined by a running track and a siding. Signed values are doubled."""
    node_tags = [{"railway:position": "3.0"}, {"railway:position": "4.112"}, {"ref": "41"}]
    nodes = [
        encode_message((1, 2 * i), *encode_tags(tags), (8, 2 * (500_000_000 + 100_000 * i)), (9, 180_000_000))
        for i, tags in enumerate(node_tags, 1)
    ]
    track = {"railway": "rail", "ref": "41"}
    ways = [
        encode_message((1, i), *encode_tags(tags), (8, encode_varints(2 * i, 2)))
        for i, tags in enumerate([track, track | {"service": "siding"}], 1)
    ]
    data = encode_message(
        (1, encode_message(*((1, text.encode()) for text in STRINGS))),
        (2, encode_message(*((1, node) for node in nodes))),
        (2, encode_message(*((3, way) for way in ways))),
    )
    path = tmp_path / "area.osm.pbf"
    header = encode_message((4, b"OsmSchema-V0.6"))
    path.write_bytes(encode_block(b"OSMHeader", header) + encode_block(b"OSMData", data))
    return path


def test_build_routes_reads_pbf_tracks_and_milestones(pbf_path):
    (route,) = build_routes(RouteSources(pbf_path, pbf_path)).routes
    assert route.route_id == "41"
    assert route.measure_to_km_text([0, route.length_m]).tolist() == ["3.000", "4.112"]


def test_build_routes_raises_on_truncated_pbf(pbf_path):
    pbf_path.write_bytes(pbf_path.read_bytes()[:-20])
    with pytest.raises(InputError, match=r"area\.osm\.pbf"):
        build_routes(RouteSources(pbf_path))
