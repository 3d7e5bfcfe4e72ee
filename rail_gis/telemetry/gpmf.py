"""Reading the GPS samples that a GoPro camera embeds in its video, in the GoPro Metadata Format (GPMF).

A packet holds about a second of key-length-value records, nested as device (`DEVC`), stream (`STRM`) and
values. Only that nesting and the keys `GPS5`, `GPS9`, `SCAL`, `GPSF` and `GPSP` are read. A malformed record
ends its container, and a malformed stream or a packet over `limits.GPMF_PACKET_BYTES` is skipped.
"""

import struct
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np

from rail_gis.array_types import Array
from rail_gis.errors import InputError
from rail_gis.io import limits
from rail_gis.io.timestamps import TimeFormat
from rail_gis.telemetry.track import Fix, GnssTrack, build_track

_HEADER = struct.Struct(">4scBH")  # key, type, bytes in a sample, sample count
_GPS5 = np.dtype(">i4, >i4, >i4, >i4, >i4")  # latitude, longitude, height, 2D speed, 3D speed
_GPS9 = np.dtype(">i4, >i4, >i4, >i4, >i4, >i4, >i4, >u2, >u2")  # then days, seconds, DOP, fix
_FIX_TYPES = (2, 3)  # 2D and 3D
_MAX_SAMPLE_COUNT = 100  # in a packet; cameras write 10 or 18 a second


def read_gpmf(path: Path) -> GnssTrack:
    """Read the GPS track of the GoPro video `path`, timed in seconds from the start of the video.

    Raises:
        InputError: The file is no video, has no GPS data or no valid fix, or exceeds `limits.GPMF_FIXES`.
    """
    fixes, fix_count = [], 0
    for payload, start_s, duration_s in _read_packets(path):
        fixes.append(parse_packet(payload, start_s, duration_s))
        fix_count += len(fixes[-1])
        if fix_count > limits.GPMF_FIXES:
            raise InputError(f"{path} has over {limits.GPMF_FIXES:,} GPS samples. Split the video.")
    if not fix_count:
        raise InputError(
            f"{path} has no GoPro GPS data. Editors remove it, and the HERO12 records none: "
            "use the camera's original file, or a GPX or NMEA log."
        )
    return build_track(path, np.vstack(fixes), TimeFormat.SECONDS)


def parse_packet(payload: bytes, start_s: float, duration_s: float) -> Array:
    """Return a packet's samples as rows of `Fix` values, spread evenly over `duration_s` from `start_s`."""
    streams = [
        dict(_iter_records(stream))
        for device_key, device in _iter_records(payload)
        if device_key == b"DEVC"
        for stream_key, stream in _iter_records(device)
        if stream_key == b"STRM"
    ]
    # A camera that writes both has the quality of each sample only in GPS9.
    for key, dtype in ((b"GPS9", _GPS9), (b"GPS5", _GPS5)):
        for stream in streams:
            if (samples := _scale_samples(stream, key, dtype)) is None:
                continue
            if key == b"GPS9":
                dop, fix_type = samples[:, 7], samples[:, 8]
            else:
                dop = np.array(int.from_bytes(stream.get(b"GPSP", b"")[:2]) / 100)
                fix_type = np.array(int.from_bytes(stream.get(b"GPSF", b"")[:4]))
            times_s = start_s + duration_s * np.arange(len(samples)) / len(samples)
            lat, lon, height_m = samples.T[:3]
            columns = times_s, lon, lat, height_m, np.isin(fix_type, _FIX_TYPES), np.nan, dop
            return np.column_stack(np.broadcast_arrays(*columns))
    return np.zeros((0, len(Fix._fields)))


def _scale_samples(stream: dict[bytes, bytes], key: bytes, dtype: np.dtype) -> Array | None:
    """Return the samples under `key` divided by `SCAL`; None if either is missing or malformed."""
    data, scale_data = stream.get(key, b""), stream.get(b"SCAL", b"")
    sample_count, remainder = divmod(len(data), dtype.itemsize)
    if (
        remainder
        or not 0 < sample_count <= _MAX_SAMPLE_COUNT
        or len(scale_data) != 4 * len(dtype.names or ())
    ):
        return None
    scales = np.frombuffer(scale_data, ">i4")
    return np.array(np.frombuffer(data, dtype).tolist()) / scales if (scales > 0).all() else None


def _iter_records(data: bytes) -> Iterator[tuple[bytes, bytes]]:
    """Yield the key and the value of each record, up to the first that exceeds `data`."""
    offset = 0
    while (start := offset + _HEADER.size) <= len(data):
        key, _, sample_size, sample_count = _HEADER.unpack_from(data, offset)
        end = start + sample_size * sample_count
        if end > len(data):
            return
        yield key, data[start:end]
        offset = end + -end % 4


def _read_packets(path: Path) -> Iterator[tuple[bytes, float, float]]:
    """Yield the payload, start and duration in seconds of each data packet, up to any damage."""
    import av

    try:
        container = av.open(str(path.resolve()), format="mp4")
    except av.FFmpegError as error:
        raise InputError(f"{path} is not an MP4 video that can be read. Copy it again.") from error
    with container, suppress(av.FFmpegError):
        for packet in container.demux(container.streams.data) if container.streams.data else ():
            if packet.pts is not None and packet.time_base and 0 < packet.size <= limits.GPMF_PACKET_BYTES:
                tick_s = float(packet.time_base)
                yield bytes(packet), packet.pts * tick_s, (packet.duration or 0) * tick_s
