"""Reading CSV tables with unknown delimiter, header line and number format."""

import csv
import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import lru_cache
from itertools import islice, takewhile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from rail_gis.array_types import Array
from rail_gis.errors import InputError
from rail_gis.io import limits
from rail_gis.io.number_formats import collect_decimal_marks, parse_numbers

_DELIMITERS = ",;\t|"
HEADER_SEARCH_ROWS = 50
TABLE_SUFFIXES = (".csv", ".tsv", ".txt")
DATA_DICTIONARY_TABLE = "data_dictionary"  # exports add it, and the register reader skips it
NULL_VALUES = ["", "-", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "None"]
AMBIGUOUS_NUMBER = "is ambiguous: its mark may separate decimals or thousands. Leave out thousands marks"
TOO_MANY_CELLS = (
    "the row has more cells than the header. "
    "If numbers have decimal commas, separate the cells with semicolons"
)
_DEFAULT_DECIMAL_MARK = {",": ".", " ": ".", ";": ","}  # by delimiter
_SAMPLE_ROW_COUNT = 1000

ColumnAliases = Mapping[str, Sequence[str]]
"""Maps a column's name to its other accepted headings, best first."""


class Header(NamedTuple):
    """A header row. `line_number` counts from 1, and `delimiter` is empty for a worksheet."""

    line_number: int
    delimiter: str
    headings: list[str]


@dataclass(frozen=True)
class Table:
    """The requested columns that a file has. `cells` is indexed by line number; empty cells are null."""

    path: Path
    cells: pd.DataFrame
    delimiter: str
    decimal_marks: frozenset[str] = frozenset()  # those that the file's numeric columns prove

    def __contains__(self, column: str) -> bool:
        return column in self.cells

    def __len__(self) -> int:
        return len(self.cells)

    def filter_rows(self, mask: Array) -> Table:
        return replace(self, cells=self.cells[mask])

    def read_numbers(self, column: str, strict: bool = True) -> Array:
        """Return a column as floats, NaN where empty. Non-numeric text raises if `strict`, else is NaN."""
        values, is_ambiguous = self.parse_numbers(column)
        self.raise_for_invalid_rows(column, is_ambiguous, AMBIGUOUS_NUMBER)
        if strict:
            self.raise_for_invalid_rows(
                column, self.cells[column].notna().to_numpy() & np.isnan(values), "is not a number"
            )
        return values

    def parse_numbers(self, column: str) -> tuple[Array, Array]:
        """Return finite floats or NaN, and a mask of the cells whose decimal mark is ambiguous."""
        cells = self.cells[column]
        if pd.api.types.is_numeric_dtype(cells):
            values, is_ambiguous = cells.to_numpy(float, na_value=np.nan), np.zeros(len(cells), bool)
        else:
            default_mark = _DEFAULT_DECIMAL_MARK.get(self.delimiter, "")
            values, is_ambiguous = parse_numbers(cells, self.decimal_marks, default_mark)
        return np.where(np.isfinite(values), values, np.nan), is_ambiguous

    def raise_for_invalid_rows(self, column: str, is_invalid: Array, cause: str) -> None:
        """Raise an `InputError` with `cause` for the first row in the mask `is_invalid`, if there is one."""
        if is_invalid.any():
            line = self.cells.index[is_invalid.argmax()]
            cell = self.cells.at[line, column]
            value = "" if pd.isna(cell) else f" '{str(cell)[:40]}'"
            raise InputError(f"{self.path}, line {line}: {column}{value} {cause}. Correct that row.")


def read_table(
    path: Path,
    columns: ColumnAliases,
    required: Collection[str] = (),
    text: Collection[str] = (),
) -> Table:
    """Read some columns of a CSV file.

    Args:
        path: The file, in UTF-8.
        columns: The columns to read. Case, spaces and punctuation of headings are ignored, so `Distance (m)`
            matches `distance_m`.
        required: The columns that the file must have.
        text: The columns that stay strings. Read the others with `Table.read_numbers`.

    Raises:
        InputError: A required column is missing or duplicated, or a row is longer than the header.
    """
    line, delimiter, headings = find_header(path, columns)
    indices = find_columns(headings, columns)
    if missing := [name for name in required if name not in indices]:
        raise InputError(f"{path}, line {line}: no column {', '.join(missing)}. Add it, or rename one.")
    for name, index in indices.items():
        if headings.count(headings[index]) > 1:
            raise InputError(f"{path}, line {line}: two columns are called {name}. Rename one.")
    numeric = {name: index for name, index in indices.items() if name not in text}
    has_only_points = _has_only_decimal_points(path, line, delimiter, len(headings), numeric)
    as_text = [index for name, index in indices.items() if name in text or not has_only_points]
    cells, is_too_long = read_rows(path, line, delimiter, len(headings), as_text, surplus_column_count=1)
    if is_too_long.any():
        raise InputError(f"{path}, line {cells.index[is_too_long.argmax()]}: {TOO_MANY_CELLS}.")
    cells = cells[list(indices.values())].set_axis(list(indices), axis=1)
    repeats_header = np.zeros(len(cells), bool)  # as where logs were joined end to end
    for name, index in indices.items():
        if not pd.api.types.is_numeric_dtype(cells[name]):
            stripped = cells[name].astype("string").str.strip()
            cells[name] = stripped.mask(stripped.isin(NULL_VALUES))
            repeats_header |= stripped.isin([headings[index]]).to_numpy() & (name not in text)
    marks = frozenset(".") if has_only_points else collect_decimal_marks(cells[list(numeric)])
    return Table(path, cells[~repeats_header].dropna(how="all"), delimiter, marks)


def normalize_name(name: str) -> str:
    """Return `name` case-folded and in Unicode form NFKC, for comparison."""
    return unicodedata.normalize("NFKC", name).casefold()


@lru_cache(maxsize=4096)
def _normalize_heading(heading: str) -> str:
    return re.sub(r"[\W_]", "", normalize_name(heading))


def find_columns(headings: list[str], columns: ColumnAliases) -> dict[str, int]:
    """Return the index in `headings` of each of `columns` that is present, by its best alias."""
    keys = [_normalize_heading(heading) for heading in headings]
    matching_keys = {
        name: [k for k in map(_normalize_heading, (name, *aliases)) if k in keys]
        for name, aliases in columns.items()
    }
    return {name: keys.index(matches[0]) for name, matches in matching_keys.items() if matches}


def find_all_columns(headings: list[str], names: Sequence[str]) -> list[int]:
    """Return the index of each of `headings` that spells one of `names`, in the order of `names`."""
    keys = [_normalize_heading(heading) for heading in headings]
    return [keys.index(key) for key in dict.fromkeys(map(_normalize_heading, names)) if key in keys]


def format_cell(value: Any) -> str:
    """Return a typed cell as stripped text: empty for null, ISO 8601 for a date, `10000` for 10000.0."""
    if isinstance(value, str):
        return value.strip()
    if pd.isna(value):
        return ""
    if isinstance(value, date):
        return value.isoformat()[:10]
    return str(int(value)) if isinstance(value, float) and value.is_integer() else str(value).strip()


def select_header(candidates: Iterable[Header], columns: ColumnAliases) -> Header:
    """Return the first of `candidates` that names the most `columns`; an empty header if there is none."""
    return max(
        candidates, key=lambda row: len(find_columns(row.headings, columns)), default=Header(0, "", [])
    )


def find_header(path: Path, columns: ColumnAliases) -> Header:
    """Return the header of a CSV file, which may follow title lines.

    Raises:
        InputError: None of the first `HEADER_SEARCH_ROWS` lines names one of `columns`.
    """
    limits.check_file_size(path, limits.TABLE_MB, "a table")
    max_length = limits.TABLE_LINE_CHARACTERS
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        first_lines = islice(iter(lambda: file.readline(max_length), ""), HEADER_SEARCH_ROWS)
        lines = list(takewhile(lambda line: len(line) < max_length, first_lines))
    header = select_header(_split_lines(lines, _DELIMITERS), columns)
    if len(find_columns(header.headings, columns)) < 2:  # spaces come last: they also separate words
        header = select_header([header, *_split_lines(lines, " ")], columns)
    if not find_columns(header.headings, columns):
        raise InputError(
            f"{path}: found no header row with columns such as {', '.join(islice(columns, 10))}. "
            "Add one, and save the file as CSV in UTF-8."
        )
    return header


def _split_lines(lines: list[str], delimiters: str) -> list[Header]:
    """Return every line, split at each of `delimiters` in turn, as a candidate header."""
    return [
        Header(line_number, delimiter, [cell.strip() for cell in cells])
        for delimiter in delimiters
        for line_number, line in enumerate(lines, 1)
        for cells in csv.reader([line.rstrip("\n")], delimiter=delimiter, skipinitialspace=True)
    ]


def _has_only_decimal_points(
    path: Path, header_line: int, delimiter: str, column_count: int, numeric: Mapping[str, int]
) -> bool:
    """Return whether pandas may parse the `numeric` columns itself, which is several times faster."""
    comma_in_number = re.compile(rb"""["'][-+ \d.]*\d,\d""" if delimiter == "," else rb",(?<=\d,)\d")
    with path.open("rb") as file:
        if any(comma_in_number.search(b"".join(lines)) for lines in iter(lambda: file.readlines(2**20), [])):
            return False
    if _DEFAULT_DECIMAL_MARK.get(delimiter) == ".":
        return True
    indices = list(numeric.values())
    sample, _ = read_rows(path, header_line, delimiter, column_count, indices, row_count=_SAMPLE_ROW_COUNT)
    return collect_decimal_marks(sample[indices].set_axis(list(numeric), axis=1)) == {"."}


def read_rows(
    path: Path,
    header_line: int,
    delimiter: str,
    column_count: int,
    text: Collection[int],
    *,
    surplus_column_count: int = 8,
    row_count: int | None = None,
) -> tuple[pd.DataFrame, Array]:
    """Read the rows below a CSV file's header.

    Args:
        path: The file.
        header_line: The header's line number, from 1.
        delimiter: The character between cells.
        column_count: The number of cells in the header.
        text: The indices of the columns that stay strings.
        surplus_column_count: By how many cells a row may exceed `column_count`.
        row_count: The maximum number of rows to read.

    Returns:
        `column_count` columns indexed by line number, and a mask of the rows that have more cells.

    Raises:
        InputError: A quote is not closed, or a row exceeds `surplus_column_count`.
    """
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        header = [file.readline() for _ in range(header_line)][-1]
        try:
            cells = pd.read_csv(
                file,
                sep=delimiter,
                quotechar="'" if header.startswith("'") else '"',
                names=range(column_count + surplus_column_count),
                dtype=dict.fromkeys(text, "string"),
                na_values=NULL_VALUES,
                keep_default_na=False,
                skip_blank_lines=False,
                skipinitialspace=True,
                low_memory=False,
                nrows=row_count,
            )
        except pd.errors.ParserError as error:
            raise InputError(
                f"{path}: a row has more cells than the header, or an open quote. Correct that row "
                f"(counting from the header: {str(error).strip()})."
            ) from error
    if len(cells) and not isinstance(cells.index, pd.RangeIndex):  # pandas made surplus cells the index
        raise InputError(f"{path}, line {header_line + 1}: {TOO_MANY_CELLS}.")
    is_too_long = cells.iloc[:, column_count:].notna().any(axis=1).to_numpy()
    return cells.iloc[:, :column_count].set_axis(pd.RangeIndex(len(cells)) + header_line + 1), is_too_long
