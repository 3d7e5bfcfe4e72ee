"""Reading the telemetry that DJI drones write as SRT subtitles, in the dialects of the various models."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from rail_gis.errors import InputError
from rail_gis.io import limits
from rail_gis.telemetry.flight_log import FlightLog

_NUMBER = r"([-+]?\d{1,9}(?:\.\d{1,20})?)"
_CUE_TIMES = re.compile(r"(?m)^[ \t]*(\d{1,3}):(\d\d):(\d\d)[,.](\d{1,3}) *-->.*$")
_DATE_TIME = re.compile(r"(\d{4})[-./](\d\d?)[-./](\d\d?)[ T](\d\d?):(\d\d):(\d\d)(?:[.,](\d{3}))?")
_NAMED_VALUE = re.compile(rf"\b([A-Za-z_]{{1,16}}) ?[:= ] ?{_NUMBER}")
_COORDINATE = rf" ?(?:([NSEW]) ?: ?)?{_NUMBER} ?"
_POSITION = re.compile(rf"\b(?:GPS|RTK) ?\({_COORDINATE},{_COORDINATE}(?:, ?{_NUMBER}([Mm])?)?")
_GIMBAL_ANGLES = re.compile(rf"G\.PRY ?\({_NUMBER}[^,]?, ?{_NUMBER}[^,]?, ?{_NUMBER}")
# `altitude` and `BAROMETER` count from the take-off point on some models, and from sea level on others.
_COLUMN_BY_KEY = {
    "latitude": "lat",
    "longitude": "lon",
    "longtitude": "lon",
    "abs_alt": "altitude_m",
    "altitude": "altitude_m",
    "barometer": "altitude_m",
    "rel_alt": "above_take_off_m",
    "h": "above_take_off_m",
    "gb_yaw": "yaw",
    "gb_pitch": "pitch",
    "gb_roll": "roll",
    "focal_len": "focal_35_mm",
    "dzoom_ratio": "zoom",
    "dzoom": "zoom",
}
_INTEGER_DIVISORS = {"focal_35_mm": 10, "zoom": 10_000}  # older models write 240 for 24 mm, 10000 for 1.0
_MIN_SCALED_INTEGER = 100


def read_srt(path: Path) -> FlightLog:
    """Read a drone video's subtitle file. Each cue's values apply at its start time.

    Args:
        path: The SRT file, in UTF-8.

    Raises:
        InputError: The file is too large, has no cues, restarts its times, or lacks positions or heights.
    """
    limits.check_file_size(path, limits.SRT_MB, "an SRT file")
    _, *parts = _CUE_TIMES.split(path.read_text(encoding="utf-8-sig", errors="replace"))
    if not parts:
        raise InputError(f"{path}: it has no SRT subtitles. Give the file as the drone wrote it, in UTF-8.")
    texts = parts[4::5]
    times_s = np.array([parts[field::5] for field in range(4)], float).T @ [3600, 60, 1, 0.001]
    if (np.diff(times_s) < -1).any():
        raise InputError(f"{path}: its times restart, as in joined files. Keep one SRT file for each video.")
    rows = pd.DataFrame(map(_parse_cue, texts), index=times_s)
    return FlightLog.from_rows(path, rows, _read_epoch_s(texts, times_s.tolist()), is_video_clock=True)


def _parse_cue(text: str) -> dict[str, float]:
    row = _parse_position(text)
    for key, number in _NAMED_VALUE.findall(text):
        if column := _COLUMN_BY_KEY.get(key.lower()):
            is_scaled = number.isdecimal() and int(number) >= _MIN_SCALED_INTEGER
            row[column] = float(number) / (_INTEGER_DIVISORS.get(column, 1) if is_scaled else 1)
    if angles := _GIMBAL_ANGLES.search(text):
        row |= zip(("pitch", "roll", "yaw"), map(float, angles.groups()), strict=True)
    return row


def _parse_position(text: str) -> dict[str, float]:
    """Parse `GPS(lon, lat, satellites)`, a Matrice's `GPS(lat, lon, 0.0M)` or `GPS(W: lon, N: lat, 98m)`."""
    if not (match := _POSITION.search(text)):
        return {}
    first_letter, first_text, second_letter, second_text, third_text, unit = match.groups()
    first, second = (
        -abs(float(number)) if letter in ("S", "W") else float(number)
        for letter, number in ((first_letter, first_text), (second_letter, second_text))
    )
    if first_letter:
        is_latitude_first = first_letter in "NS"
    else:
        is_latitude_first = abs(second) > 90 or (unit == "M" and abs(first) <= 90)
    row = {"lon": second, "lat": first} if is_latitude_first else {"lon": first, "lat": second}
    return row | ({"altitude_m": float(third_text)} if unit else {})


def _read_epoch_s(texts: list[str], times_s: list[float]) -> float | None:
    for text, time_s in zip(texts, times_s, strict=True):
        if match := _DATE_TIME.search(text):
            iso_text = "{}-{}-{} {}:{}:{}.{}".format(*match.groups("0"))
            timestamp = pd.to_datetime(iso_text, format="ISO8601", utc=True, errors="coerce")
            return None if pd.isna(timestamp) else float(timestamp.timestamp()) - time_s
    return None
