"""Parsing a table's column of times, in the notations that loggers and spreadsheets write."""

import re
from enum import StrEnum

import numpy as np
import pandas as pd

from rail_gis.array_types import Array
from rail_gis.errors import InputError
from rail_gis.io.tables import Table

SECONDS_PER_DAY = 86_400

_TWELVE_HOUR_TIME = re.compile(r"(?i)\b(1[0-2]|0?\d)(:\d\d:[\d.]+)\s?([ap])m\b")
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_NAMED_MONTH_DATE = re.compile(rf"(?ai)^(\d\d?)[-. ]+({'|'.join(_MONTHS)})[a-z]*[-. ]+(\d{{4}})")


class TimeFormat(StrEnum):
    """How a column writes its times. Times of different formats cannot be compared."""

    SECONDS = "times in seconds"
    TIME_OF_DAY = "times of day"
    LOCAL_DATETIME = "dates without a time zone"
    ZONED_DATETIME = "dates with a time zone"


def read_times(table: Table) -> tuple[Array, TimeFormat]:
    """Parse the column `time`. Its first row decides the format.

    Args:
        table: A table whose column `time` has no empty cell.

    Returns:
        (N,) seconds, and the format. Dates count from the Unix epoch, and times of day from the midnight
        before the first row.

    Raises:
        InputError: The table has no rows, or a value is not a time of that format.
    """
    if not len(table):
        raise InputError(f"{table.path} has no rows with a time. Export it again.")
    first_value = str(table.cells["time"].iloc[0])
    if ":" not in first_value:
        return table.read_numbers("time"), TimeFormat.SECONDS
    text = table.cells["time"].astype(str).str.replace(r"(:\d\d),", r"\1.", regex=True)
    if _TWELVE_HOUR_TIME.search(text.iloc[0]):
        text = text.str.replace(
            _TWELVE_HOUR_TIME,
            lambda time: f"{int(time[1]) % 12 + 12 * (time[3] in 'pP')}{time[2]}",
            regex=True,
        )
    if re.match(r"\d\d?:", first_value):
        seconds = pd.to_timedelta(text, errors="coerce").dt.total_seconds().to_numpy()
        table.raise_for_invalid_rows("time", np.isnan(seconds), "is not a time like 09:32:54.4")
        return np.unwrap(seconds, period=SECONDS_PER_DAY), TimeFormat.TIME_OF_DAY  # a log may pass midnight
    text = _reorder_to_iso(text.str.replace(" UTC", "Z"))
    timestamps = pd.to_datetime(text, format="ISO8601", utc=True, errors="coerce")
    table.raise_for_invalid_rows(
        "time", ~timestamps.dt.year.between(1900, 2200).to_numpy(), "is not a time like 2026-05-12 09:32:54.4"
    )
    has_zone = pd.Timestamp(text.iloc[0]).tzinfo is not None
    seconds = (timestamps - pd.Timestamp(0, tz="UTC")).dt.total_seconds().to_numpy()
    return seconds, TimeFormat.ZONED_DATETIME if has_zone else TimeFormat.LOCAL_DATETIME


def _reorder_to_iso(text: pd.Series) -> pd.Series:
    """Put the year first in 12.05.2026 and 12 May 2026, and in 13/05/2026 if a day above 12 occurs."""
    if re.match(r"\d{4}", text.iloc[0]):
        return text
    if _NAMED_MONTH_DATE.match(text.iloc[0]):
        return text.str.replace(
            _NAMED_MONTH_DATE,
            lambda date: f"{date[3]}-{_MONTHS.index(date[2].casefold()) + 1}-{date[1]}",
            regex=True,
        )
    slash_pattern = r"^(\d\d?)[-/](\d\d?)[-/](\d{4}),?"
    is_day_first, is_month_first = text.str.extract(slash_pattern)[[0, 1]].astype(float).max() > 12
    if is_day_first != is_month_first:
        return text.str.replace(slash_pattern, r"\3-\2-\1" if is_day_first else r"\3-\1-\2", regex=True)
    return text.str.replace(r"^(\d\d?)\.(\d\d?)\.(\d{4}),?", r"\3-\2-\1", regex=True)
