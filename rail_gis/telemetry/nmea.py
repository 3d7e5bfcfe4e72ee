"""Reading the fixes of an NMEA 0183 log."""

import datetime as dt
import math
import re
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np

from rail_gis.io import limits
from rail_gis.io.timestamps import SECONDS_PER_DAY, TimeFormat
from rail_gis.telemetry.track import Fix, GnssTrack, build_track

INVALID_GGA_QUALITIES = (0, 6, 7, 8)  # no fix, dead reckoning, manual input, simulation

_POSITION_TYPES = ("GGA", "GNS", "RMC", "GLL")  # in order of preference
# Loggers put their own text, or binary messages, between the sentences.
_SENTENCE = re.compile(rb"\$[A-OQ-Z][A-Z](?:GGA|GNS|RMC|GLL|ZDA),[\w,.+-]{1,120}\*[0-9A-Fa-f]{2}")
_SAMPLE_BYTES = 65_536
_MEASURED_MODES = frozenset("ADFPR")  # autonomous, differential, RTK float, precise, RTK fixed


def is_nmea_log(path: Path) -> bool:
    """Return whether the file `path` has a position sentence near its start. Suffixes of NMEA logs vary."""
    try:
        with path.open("rb") as file:
            return bool(_SENTENCE.search(file.read(_SAMPLE_BYTES)))
    except OSError:
        return False


def read_nmea(path: Path) -> GnssTrack:
    """Read the GGA, GNS, RMC and GLL sentences of the log `path`, one fix for each time.

    Sentences with a wrong checksum are skipped. Without a date in RMC or ZDA, the times are times of day.

    Raises:
        InputError: The file exceeds `limits.NMEA_MB`, or has no valid fix.
    """
    limits.check_file_size(path, limits.NMEA_MB, "an NMEA log")
    fixes, midnights_s = [], []
    for time, group in groupby(_parse_sentences(path.read_bytes()), lambda message: message.time):
        messages = list(group)
        if fix := _merge_sentences(time, messages):
            fixes.append(fix)
            midnights_s.append(max(map(_get_midnight_s, messages)) or math.nan)
    values = np.array(fixes, float).reshape(-1, len(Fix._fields))
    times_of_day_s = values[:, 0].copy()
    values[:, 0] = np.unwrap(times_of_day_s, period=SECONDS_PER_DAY)
    dated = np.flatnonzero(np.isfinite(midnights_s) & (values[:, Fix._fields.index("is_measured")] > 0))
    if not len(dated):
        return build_track(path, values, TimeFormat.TIME_OF_DAY)
    origins_s = (midnights_s + times_of_day_s - values[:, 0])[dated]
    previous_dated = (np.searchsorted(dated, np.arange(len(values)), "right") - 1).clip(0)
    values[:, 0] += origins_s[previous_dated]
    return build_track(path, values, TimeFormat.ZONED_DATETIME)


def _parse_sentences(data: bytes) -> Iterator[Any]:
    """Yield the intact sentences that have a time."""
    from pynmeagps import NMEAMessageError, NMEAParseError, NMEAReader, NMEATypeError

    for match in _SENTENCE.finditer(data):
        try:
            message = NMEAReader.parse(match[0])
        except NMEAMessageError, NMEAParseError, NMEATypeError:
            continue
        if isinstance(getattr(message, "time", None), dt.time):
            yield message


def _merge_sentences(time: dt.time, messages: list[Any]) -> Fix | None:
    """Return the fix that the sentences of one `time` describe; None if none has a position."""
    positions = [message for message in messages if math.isfinite(_get_number(message, "lat"))]
    if not positions:
        return None
    best = min(positions, key=lambda message: _POSITION_TYPES.index(message.msgID))
    return Fix(
        3600 * time.hour + 60 * time.minute + time.second + time.microsecond / 1e6,
        _get_number(best, "lon"),
        _get_number(best, "lat"),
        _get_number(best, "alt"),
        all(map(_is_measured, positions)),
        _get_number(best, "numSV"),
        _get_number(best, "HDOP"),
    )


def _is_measured(message: Any) -> bool:
    modes = getattr(message, "posMode", "")  # GNS has one letter for each constellation
    return (
        _get_number(message, "quality") not in INVALID_GGA_QUALITIES
        and getattr(message, "status", "A") != "V"
        and (not modes or not _MEASURED_MODES.isdisjoint(modes))
    )


def _get_midnight_s(message: Any) -> float:
    """Return the Unix time at which the day of an RMC or ZDA sentence starts; 0 if it has no date."""
    date = message if message.msgID == "ZDA" else getattr(message, "date", None)
    try:
        return dt.datetime(date.year, date.month, date.day, tzinfo=dt.UTC).timestamp()  # type: ignore[union-attr]
    except AttributeError, TypeError, ValueError, OverflowError:
        return 0.0


def _get_number(message: Any, name: str) -> float:
    value = getattr(message, name, None)
    return float(value) if isinstance(value, int | float) else math.nan
