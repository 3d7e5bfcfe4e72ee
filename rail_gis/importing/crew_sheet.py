"""Reading the spreadsheet of work orders that a crew returns: an export of `work_orders`, or its own list."""

import re
from collections.abc import Mapping
from datetime import date
from pathlib import Path

import pandas as pd

from rail_gis.errors import InputError
from rail_gis.importing.completion_request import Completion
from rail_gis.io import tables
from rail_gis.io.xlsx import read_sheets
from rail_gis.survey import Skipped

_COLUMNS = {
    "order_id": ("order", "order number", "work order", "Auftrag", "Auftragsnummer"),
    "state": ("done", "status", "erledigt"),
    "done_on": ("date done", "completed on", "erledigt am"),
    "done_from": ("erledigt von",),
    "done_to": ("erledigt bis",),
    "km_from": ("from km", "from", "km von"),
    "km_to": ("to km", "to", "km bis"),
    "measure_from_m": (),
    "measure_to_m": (),
    "new_steel_grade": ("steel grade", "grade", "Stahlgüte"),
    "new_profile": ("profile", "Schienenform"),
    "new_mill": ("mill", "Walzwerk"),
    "new_year": ("year rolled", "Walzjahr"),
}
_DONE_STATES = {"done", "completed", "yes", "y", "x", "true", "1", "erledigt", "ja"}
_PARTIAL_STATES = {"partial", "partly", "partly done", "teilweise"}
_OPEN_STATES = {"", "open", "scheduled", "offen"}
_DECLINED_STATES = {"dismissed", "no", "n", "false", "0", "nein"}
_DAY_FIRST_DATE = re.compile(r"(\d\d?)([./-])(\d\d?)\2(\d{4})")
_KM_TOLERANCE_M = 1.5  # exported km are rounded to the metre


def read_crew_sheet(path: Path) -> tuple[list[Completion], list[Skipped]]:
    """Read the rows that are marked as done, by their state, a date or a completed part.

    Args:
        path: An XLSX workbook or a CSV file with the column `order_id`.

    Returns:
        The completions, and the rows that cannot be used with the reason.

    Raises:
        InputError: The file cannot be read, has no column of order numbers, or marks no row as done.
    """
    rows = _read_workbook(path) if path.suffix.lower() in (".xlsx", ".xlsm") else _read_csv(path)
    completions, skipped = [], []
    for line, row in rows.map(tables.format_cell).reindex(columns=[*_COLUMNS], fill_value="").iterrows():
        try:
            if _is_marked_done(row):
                completions.append(_build_completion(row))
        except ValueError as error:
            skipped.append(Skipped(f"line {line}", str(error)))
    if not completions and not skipped:
        raise InputError(f"{path} marks no order as done. Set state to done, or fill in done_on.")
    return completions, skipped


def _read_csv(path: Path) -> pd.DataFrame:
    if path.suffix.lower() not in tables.TABLE_SUFFIXES:
        raise InputError(f"{path}: this format is not supported. Save the crew's sheet as XLSX or CSV.")
    return tables.read_table(path, _COLUMNS, required=["order_id"], text=_COLUMNS).cells.astype(object)


def _read_workbook(path: Path) -> pd.DataFrame:
    sheets, hidden_names = read_sheets(path)
    candidates = {}
    for name, cells in sheets.items():
        first_rows = cells.head(tables.HEADER_SEARCH_ROWS).itertuples()
        headers = (tables.Header(line, "", [*map(tables.format_cell, row)]) for line, *row in first_rows)
        header = tables.select_header(headers, _COLUMNS)
        indices = tables.find_columns(header.headings, _COLUMNS)
        if "order_id" in indices and name not in hidden_names | {tables.DATA_DICTIONARY_TABLE}:
            rows = cells.loc[header.line_number + 1 :, list(indices.values())]
            candidates[name] = rows.set_axis(list(indices), axis=1)
    if len(candidates) != 1:
        cause = f"several sheets ({', '.join(candidates)})" if candidates else "no sheet"
        raise InputError(f"{path} has {cause} with the column order_id. Give a workbook with one.")
    return candidates.popitem()[1]


def _is_marked_done(row: Mapping[str, str]) -> bool:
    state = row["state"].casefold()
    if state in _OPEN_STATES:
        return bool(row["done_on"] or row["done_from"] or row["done_to"])
    if state not in _DONE_STATES | _PARTIAL_STATES | _DECLINED_STATES:
        raise ValueError(f"state '{row['state']:.40}' is not known. Write done, or leave it open")
    return state not in _DECLINED_STATES


def _build_completion(row: Mapping[str, str]) -> Completion:
    part = _get_completed_part(row)
    if not row["order_id"]:
        raise ValueError("order_id is empty")
    if row["state"].casefold() in _PARTIAL_STATES and not any(part):
        raise ValueError("it is partly done, but done_from and done_to are empty")
    if row["new_year"] and not re.fullmatch("[0-9]{4}", row["new_year"]):
        raise ValueError(f"new_year '{row['new_year']:.40}' is not a year of four digits")
    return Completion(
        row["order_id"],
        _parse_date(row["done_on"]) if row["done_on"] else None,
        part[0] or None,
        part[1] or None,
        row["new_steel_grade"] or None,
        row["new_profile"] or None,
        row["new_mill"] or None,
        int(row["new_year"]) if row["new_year"] else None,
    )


def _get_completed_part(row: Mapping[str, str]) -> tuple[str, str]:
    """Return `done_from` and `done_to`, else `km_from` and `km_to` unless they are an export's own."""
    if row["done_from"] or row["done_to"]:
        return row["done_from"], row["done_to"]
    names = ("km_from", "km_to", "measure_from_m", "measure_to_m")
    km_from, km_to, from_m, to_m = pd.to_numeric([row[n].replace(",", ".") for n in names], errors="coerce")
    is_unchanged = abs((km_to - km_from) * 1000 - (to_m - from_m)) <= _KM_TOLERANCE_M
    return ("", "") if is_unchanged else (row["km_from"], row["km_to"])


def _parse_date(text: str) -> date:
    iso_text = text[:10].replace("/", "-")
    if match := _DAY_FIRST_DATE.match(text):
        day, month = int(match[1]), int(match[3])
        if match[2] != "." and day != month and max(day, month) <= 12:
            raise ValueError(f"done_on '{text:.40}' may start with the day or the month. Write YYYY-MM-DD")
        if match[2] != "." and month > 12:
            day, month = month, day
        iso_text = f"{match[4]}-{month:02}-{day:02}"
    try:
        return date.fromisoformat(iso_text)
    except ValueError:
        raise ValueError(f"done_on '{text:.40}' is not a date. Write YYYY-MM-DD") from None
