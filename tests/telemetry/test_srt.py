from datetime import UTC, datetime

import numpy as np
import pytest

from rail_gis.errors import InputError
from rail_gis.telemetry.flight_log_reader import read_flight_log


def write_srt(path, texts, period_s=1.0):
    cues = [
        f"{index + 1}\n00:00:{index * period_s:06.3f} --> 00:00:59.000\n".replace(".", ",") + text
        for index, text in enumerate(texts)
    ]
    path.write_text("\n\n".join(cues), "utf-8-sig", newline="\r\n")
    return path


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "[focal_len : 240] [dzoom_ratio: 20000, delta:0],"
            "[latitude : -1.5] [longtitude : 2.5] [altitude: 17]",
            {"lat": -1.5, "lon": 2.5, "altitude_m": 17, "focal_35_mm": 24, "zoom": 2},
        ),
        (
            "[focal_len: 162.00] [latitude: 1] [longitude: 2] [rel_alt: 30.1 abs_alt: -5.0] "
            "[gb_yaw: -150.5 gb_pitch: -29.8 gb_roll: 0.0]",
            {"lat": 1, "lon": 2, "altitude_m": -5, "above_take_off_m": 30.1, "focal_35_mm": 162}
            | {"yaw": -150.5, "pitch": -29.8, "roll": 0},
        ),
        ("HOME(1,2) GPS(9.1,48.2,16) BAROMETER:1.9", {"lon": 9.1, "lat": 48.2, "altitude_m": 1.9}),
        ("GPS(48.2,9.1,0.0M) BAROMETER:30.3M", {"lon": 9.1, "lat": 48.2, "altitude_m": 30.3}),
        ("GPS(-122.3,37.5,0.0M) BAROMETER:3M", {"lon": -122.3, "lat": 37.5, "altitude_m": 3}),
        ("GPS(W: 3.5, N: 40.1, 98m)", {"lon": -3.5, "lat": 40.1, "altitude_m": 98}),
        (
            "DZOOM 1.000, RTK (9.1, 48.2, 15), D 7m, H 85.8m, H.S 3m/s, "
            "F.PRY (1°, 2°, 3°), G.PRY (-24°, 0°, 110°)",
            {
                "lon": 9.1,
                "lat": 48.2,
                "above_take_off_m": 85.8,
                "zoom": 1,
                "yaw": 110,
                "pitch": -24,
                "roll": 0,
            },
        ),
    ],
)
def test_read_flight_log_parses_srt_dialect(tmp_path, text, expected):
    log = read_flight_log(write_srt(tmp_path / "a.SRT", [text] * 2))
    assert log.rows.iloc[1].dropna().to_dict() == pytest.approx(expected)
    assert log.times_s.tolist() == [0, 1]


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        ([], "no SRT subtitles"),
        (["[iso : 100]"] * 3, "fewer than two GNSS positions"),
        (["GPS (n/a), H 3m", "GPS(0.0,0.0,0) H 3m", "GPS(0.0,0.0,0) H 3m"], "fewer than two GNSS positions"),
        (["[latitude: 1] [longitude: 2]"] * 2, "no heights"),
    ],
)
def test_read_flight_log_raises_for_unusable_srt(tmp_path, texts, message):
    with pytest.raises(InputError, match=message):
        read_flight_log(write_srt(tmp_path / "a.srt", texts))


def format_cue(lat):
    return f"[latitude: {lat}] [longitude: 9] [altitude: 50]"


def test_interpolate_positions_ignores_stale_fixes_and_spikes(tmp_path):
    latitudes = [48 + 1.01e-4 * (index // 5) / 2 for index in range(31)]  # 10 rows and 2 fixes a second
    latitudes[17] = 47
    log = read_flight_log(write_srt(tmp_path / "a.srt", map(format_cue, latitudes), 0.1))
    times_s = np.arange(0, 3, 0.1)
    assert log.interpolate_positions(times_s)[:, 1] == pytest.approx(48 + 1.01e-4 * times_s, abs=1e-7)


def test_interpolate_positions_smooths_four_decimals(tmp_path):
    latitudes = 48 + 0.63e-4 * np.arange(40)
    log = read_flight_log(write_srt(tmp_path / "a.srt", map(format_cue, latitudes.round(4))))
    errors_m = (log.interpolate_positions(log.times_s)[:, 1] - latitudes) * 111e3
    assert log.resolution_m == pytest.approx(11.1, abs=0.1)
    assert errors_m.std() < 1.4  # rounding leaves 3.2 m


def test_interpolate_rows_leaves_gap_unknown(tmp_path):
    texts = [format_cue(48 + 1e-6 * index) if not 3 < index < 10 else "" for index in range(14)]
    rows = read_flight_log(write_srt(tmp_path / "a.srt", texts)).interpolate_rows(
        np.array([-1, 2.5, 6, 13, 14])
    )
    assert rows["lat"].notna().tolist() == [False, True, False, True, False]


def test_read_flight_log_converts_feet_and_prefers_gimbal_columns(tmp_path):
    (tmp_path / "a.csv").write_text(
        "datetime(utc),latitude,longitude,height_above_takeoff(feet),pitch,gimbal_heading(degrees),gimbal_pitch(degrees)\n"
        "2026-05-12 09:00:00,48,9,100,3,359,-45\n2026-05-12 09:00:01,48.0001,9,100,3,1,-45\n"
    )
    log = read_flight_log(tmp_path / "a.csv")
    row = log.interpolate_rows(log.times_s[:1] + 0.5).iloc[0]
    assert row[["lat", "above_take_off_m", "yaw", "pitch"]].tolist() == pytest.approx(
        [48.00005, 30.48, 360, -45]
    )
    assert not log.is_video_clock


@pytest.mark.parametrize(
    ("name", "row_count", "lonlat", "day"),
    [
        ("air2s.srt", 17, (2.234156, 41.424724), "2022-08-07"),
        ("mavic_pro.SRT", 468, (149.0251, -20.2533), "2017-08-05"),
        ("p4_rtk.SRT", 55, (-58.851745, -34.237922), None),
    ],
)
def test_read_flight_log_reads_real_srt(real_data, name, row_count, lonlat, day):
    log = read_flight_log(real_data / "telemetry" / name)
    assert (len(log.rows), tuple(log.rows[["lon", "lat"]].iloc[0])) == (row_count, lonlat)
    assert (log.epoch_s and datetime.fromtimestamp(log.epoch_s, UTC).date().isoformat()) == day
