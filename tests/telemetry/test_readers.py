"""The GPX, NMEA and GPMF readers, on written samples and on real files."""

import struct
from functools import reduce
from operator import xor

import numpy as np
import pandas as pd
import pytest

from rail_gis.errors import InputError
from rail_gis.io.timestamps import TimeFormat
from rail_gis.telemetry.gpmf import parse_packet, read_gpmf
from rail_gis.telemetry.gpx import read_gpx
from rail_gis.telemetry.nmea import read_nmea
from rail_gis.telemetry.track import build_track

NOON_S = pd.Timestamp("2026-05-12 12:00Z").timestamp()
POSITION = "5030.0000,N,00900.0000,W"


def write_gpx(directory, *points):
    text = "".join(f'<trkpt lat="50.5" lon="9">{point}</trkpt>' for point in points)
    document = f'<gpx xmlns="http://www.topografix.com/GPX/1/1"><trk><trkseg>{text}</trkseg></trk></gpx>'
    (directory / "a.gpx").write_text(f'<?xml version="1.0" encoding="UTF-8"?>{document}', "utf-8-sig")
    return directory / "a.gpx"


def write_nmea(directory, *sentences):
    lines = [f"${text}*{reduce(xor, text.encode()):02X}\r\n" for text in sentences]
    (directory / "a.nmea").write_bytes(b"\xb5\x62 logger: ".join(map(str.encode, lines)))
    return directory / "a.nmea"


def format_gga(time, quality=1, satellites="08", hdop=1.0):
    return f"GPGGA,{time},{POSITION},{quality},{satellites},{hdop},56.0,M,48.5,M,,"


def pack_record(key, data, sample_size=4):
    return struct.pack(">4scBH", key, b"l", sample_size, len(data) // sample_size) + data


def pack_stream(*records):
    return pack_record(b"DEVC", pack_record(b"STRM", b"".join(records)))


def pack_gps5(fix_type=3, dop=150, scale=10**7, count=2):
    return pack_stream(
        pack_record(b"GPSF", struct.pack(">I", fix_type)),
        pack_record(b"GPSP", struct.pack(">H", dop), 2) + bytes(2),
        pack_record(b"SCAL", struct.pack(">5i", scale, scale, 1000, 1000, 100)),
        pack_record(b"GPS5", struct.pack(">5i", 505_000_000, -90_000_000, 56_000, 0, 0) * count, 20),
    )


def test_read_gpx_sorts_by_utc_time_and_drops_invalid_points(tmp_path):
    path = write_gpx(
        tmp_path,
        "<ele>56</ele><time>2026-05-12T14:00:01.5+02:00</time><sat>7</sat>",
        *["<time>2026-05-12T12:00:00</time>"] * 2,
        "<ele>56</ele>",
        "<time>2026-05-12T12:00:02Z</time><fix>none</fix>",
        "<time>2026-05-12T12:00:03Z</time><sat>2</sat>",
        "<time>2026-05-12T12:00:04Z</time><hdop>25</hdop>",
    )
    track = read_gpx(path)
    assert (track.times_s - NOON_S).tolist() == [0, 1.5]
    assert track.height_m == pytest.approx([np.nan, 56], nan_ok=True)


@pytest.mark.parametrize(
    ("point", "message"),
    [
        ("<ele>1</ele>", "no position with a time"),
        ("<time>2026-05-12T12:00:02Z</time><fix>none</fix>", "marked as no fix"),
        ("<ele>", "not valid GPX"),
        ("<ele>high</ele>", "not valid GPX"),
        ("<!DOCTYPE a>", "DOCTYPE"),
    ],
)
def test_read_gpx_raises_when_unusable(tmp_path, point, message):
    with pytest.raises(InputError, match=message):
        read_gpx(write_gpx(tmp_path, point))


def test_read_nmea_dates_fixes_across_midnight(tmp_path):
    rmc = f"GNRMC,000000.00,A,{POSITION},0.0,,130526,,,A"
    track = read_nmea(write_nmea(tmp_path, format_gga("235959.50"), rmc, format_gga("000001.00")))
    assert (track.times_s - NOON_S - 43_200).tolist() == [-0.5, 0, 1]
    assert (track.lon[0], track.lat[0], track.height_m[0]) == (-9, 50.5, 56)


@pytest.mark.parametrize(
    "sentence",
    [
        *(format_gga("120001", quality) for quality in (0, 6, 7, 8)),
        format_gga("120001", satellites="02"),
        format_gga("120001", hdop=30),
        "GPGGA,120001,,,,,0,00,,,M,,M,,",
        f"GPRMC,120001,V,{POSITION},0.0,,060180,,",
        f"GPGLL,{POSITION},120001,A,E",
        f"GNGNS,120001,{POSITION},NNNN,06,1.0,56.0,48.5,,,V",
    ],
)
def test_read_nmea_drops_invalid_fix(tmp_path, sentence):
    track = read_nmea(write_nmea(tmp_path, format_gga("120000"), sentence))
    assert (track.times_s.tolist(), track.time_format) == ([43_200], TimeFormat.TIME_OF_DAY)


def test_read_nmea_skips_sentence_with_wrong_checksum(tmp_path):
    path = write_nmea(tmp_path, format_gga("120000"), format_gga("120001"))
    path.write_bytes(path.read_bytes().replace(b"5030", b"5130", 1))
    assert read_nmea(path).times_s.tolist() == [43_201]


def test_parse_packet_prefers_gps9_and_uses_quality_of_each_sample(tmp_path):
    samples = [
        struct.pack(">7i2H", 515_000_000, 80_000_000, 0, 0, 0, 9628, 0, dop, fix_type)
        for dop, fix_type in [(150, 3), (150, 0), (9999, 3), (150, 2)]
    ]
    scales = struct.pack(">9i", 10**7, 10**7, 1000, 1000, 100, 1, 1000, 100, 1)
    gps9 = pack_stream(pack_record(b"SCAL", scales), pack_record(b"GPS9", b"".join(samples), 32))
    track = build_track(tmp_path, parse_packet(pack_gps5() + gps9, 10, 1), TimeFormat.SECONDS)
    assert (track.times_s.tolist(), track.lon[0], track.lat[0]) == ([10, 10.75], 8, 51.5)


@pytest.mark.parametrize("quality", [{"fix_type": 0}, {"dop": 9999}])
def test_parse_packet_marks_gps5_without_fix(tmp_path, quality):
    with pytest.raises(InputError, match="all 2 positions"):
        build_track(tmp_path, parse_packet(pack_gps5(**quality), 0, 1), TimeFormat.SECONDS)


@pytest.mark.parametrize(
    "payload",
    [
        pack_gps5()[:-1],
        pack_gps5(scale=0),
        pack_gps5(count=101),
        pack_gps5().replace(b"SCAL", b"XXXX"),
        struct.pack(">4scBH", b"DEVC", b"\0", 255, 65535),
        reduce(lambda data, _: pack_record(b"DEVC", data), range(2000), b""),
    ],
    ids=["truncated", "zero scale", "too many samples", "no scale", "oversized record", "deep nesting"],
)
def test_parse_packet_skips_malformed_stream(payload):
    assert len(parse_packet(payload, 0, 1)) == 0


def test_readers_read_real_files(real_data):
    gpx = read_gpx(real_data / "telemetry/cerknicko-jezero.gpx")
    assert (len(gpx.lon), round(gpx.lat.mean(), 1)) == (296, 45.8)
    nmea = read_nmea(real_data / "telemetry/nmea4.log")
    assert nmea.times_s.tolist() == [pd.Timestamp("2021-03-06 10:36:07Z").timestamp()]
    assert (*nmea.lon, *nmea.lat) == pytest.approx((-2.24041, 53.45066), abs=1e-5)
    gopro = read_gpmf(real_data / "telemetry/gopro-max.mp4")
    assert (gopro.lon[0], gopro.lat[0]) == pytest.approx((-117.3273, 33.1268), abs=1e-4)  # its location tag
    assert len(gopro.lon) / gopro.times_s[-1] == pytest.approx(18, abs=0.5)
    with pytest.raises(InputError, match="no GoPro GPS data"):
        read_gpmf(real_data / "sleeper-video/03012016.mp4")
