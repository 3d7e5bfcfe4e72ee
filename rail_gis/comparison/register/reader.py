"""Reading a register's cells as text, from a CSV file, an XLSX workbook or a vector file."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import pyogrio

from rail_gis.comparison.register.column_aliases import COLUMN_ALIASES, NUMERIC_FIELDS, build_column_aliases
from rail_gis.comparison.register.id_column import choose_id_column
from rail_gis.errors import InputError
from rail_gis.io import limits
from rail_gis.io.number_formats import collect_decimal_marks
from rail_gis.io.tables import (
    AMBIGUOUS_NUMBER,
    DATA_DICTIONARY_TABLE,
    HEADER_SEARCH_ROWS,
    NULL_VALUES,
    TABLE_SUFFIXES,
    TOO_MANY_CELLS,
    ColumnAliases,
    Header,
    Table,
    find_all_columns,
    find_columns,
    find_header,
    format_cell,
    read_rows,
    select_header,
)
from rail_gis.io.vector import open_vector_file
from rail_gis.io.xlsx import read_sheets

_POSITION_FIELDS = {"km", "km_from", "lon", "lat", "x", "wkt"}
_IDENTIFIER_FIELDS = ("owner_id", "route", "track", "code")
_TOTAL_LABEL = re.compile("(?i)(sub|grand )?totals?:?|(zwischen|gesamt)?summe:?|gesamt:?")
_EXPONENT_NUMBER = re.compile(r"^-?\d\.\d*e[-+]\d\d$")  # as `_convert_to_text` writes it
_NON_EMPTY_LINE = re.compile(r"\w")


@dataclass(frozen=True)
class RegisterFile:
    """A register's cells as text. Each stage that parses them adds to `row_errors` and `warnings`.

    Attributes:
        table: The recognized columns, named by field and indexed by line number.
        headings: The heading that each field was read from.
        unread_headings: The headings of the other columns.
        unread_cells: Those columns, not yet converted to text.
        sheet: The name of the worksheet or vector layer; empty for CSV.
        geometries: A vector file's geometries, with the index of `table`.
        row_errors: The reason why a row cannot be used, by line number.
        warnings: Messages for the user.
    """

    table: Table
    headings: dict[str, str]
    unread_headings: list[str]
    unread_cells: pd.DataFrame
    sheet: str = ""
    geometries: gpd.GeoSeries | None = None
    row_errors: dict[int, str] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)

    @property
    def path(self) -> Path:
        return self.table.path

    def get_text_column(self, field: str) -> pd.Series:
        """Return a column with dtype object, and None where a cell is empty or the column absent."""
        cells = self.table.cells
        values = cells[field].to_numpy(object, na_value=None) if field in cells else [None] * len(cells)
        return pd.Series(values, cells.index, object)

    @property
    def has_position(self) -> bool:
        return self.geometries is not None or bool(_POSITION_FIELDS & set(self.headings))

    def format_columns(self, excluded_fields: Collection[str] = ()) -> dict[str, pd.Series]:
        """Return the other columns as text for users, by heading. A repeated heading gets a number."""
        columns = {
            heading: self.table.cells[field].str.replace(
                _EXPONENT_NUMBER, lambda m: str(float(m[0])), regex=True
            )
            for field, heading in self.headings.items()
            if field not in excluded_fields
        }
        for index, heading in enumerate(self.unread_headings):
            count = self.unread_headings[:index].count(heading)
            texts = _convert_to_text(self.unread_cells.iloc[:, index], "")
            columns[f"{heading} ({count + 1})" if count else heading] = texts
        return columns

    def reject_rows(self, field: str, lines: pd.Index, cause: str) -> None:
        """Record that the rows at `lines` cannot be used because of their `field`.

        Raises:
            InputError: They are most of the rows, so the column itself is wrong.
        """
        heading, texts = self.headings.get(field, field), self.get_text_column(field)[lines]
        errors = {
            line: f"{heading} '{text:.40}' {cause}" if text else f"{heading} {cause}"
            for line, text in texts.items()
        }
        if 2 * len(errors) > len(self.table):
            raise InputError(f"{self.path}, line {lines[0]}: {errors[lines[0]]}.")
        self.row_errors.update(errors | self.row_errors)

    def read_position_numbers(self, field: str, texts: pd.Series) -> pd.Series:
        """Parse `texts`, on which the rows' positions depend, and reject the rows where that fails."""
        table = replace(self.table, cells=texts.to_frame())
        values, is_ambiguous = table.parse_numbers(str(texts.name))
        self.reject_rows(field, texts.index[is_ambiguous], AMBIGUOUS_NUMBER)
        self.reject_rows(field, texts.index[texts.notna() & np.isnan(values)], "is not a number")
        return pd.Series(values, texts.index)


def read_register_file(
    path: Path,
    column_overrides: Mapping[str, str],
    sheet: str | None,
    layer: str | None,
    field_aliases: Mapping[str, list[str]] = COLUMN_ALIASES,
) -> RegisterFile:
    """Read a register's cells, without title rows, totals and repeated headers.

    Args:
        path: The file. Its suffix selects the format.
        column_overrides: Maps a field to its heading. An empty heading ignores the field.
        sheet: The worksheet or vector layer to read.
        layer: The asset layer. Without `sheet`, a table of this name is selected.
        field_aliases: The fields to read, each with its accepted headings.
    """
    aliases, suffix = build_column_aliases(column_overrides, field_aliases), path.suffix.lower()
    if suffix in TABLE_SUFFIXES:
        register = _read_csv(path, aliases)
    elif suffix in (".xls", ".ods", ".xlsb"):
        raise InputError(f"{path}: this workbook format is not supported. Save it as XLSX.")
    elif suffix in (".xlsx", ".xlsm"):
        register = _read_workbook(path, aliases, sheet, layer)
    else:
        register = _read_vector_file(path, aliases, sheet, layer)
    if missing := [
        heading for field, heading in column_overrides.items() if heading and field not in register.table
    ]:
        available = ", ".join([*register.headings.values(), *register.unread_headings])
        raise InputError(f"{path} has no column {missing[0]}. Name one of: {available}.")
    return _clean_rows(register) if register.has_position else register


def _clean_rows(register: RegisterFile) -> RegisterFile:
    """Drop totals and repeated headers, and reject the rows with oversized cells."""
    cells, headings = register.table.cells, register.headings
    if "lon" not in cells and "lat" in cells and "length_m" in cells:  # Länge beside Breite is a longitude
        cells = cells.rename(columns={"length_m": "lon"})
        headings = {"lon" if field == "length_m" else field: name for field, name in headings.items()}
    repeat_count, is_total = np.zeros(len(cells), int), np.zeros(len(cells), bool)
    for name, column in cells.items():
        repeat_count += column.isin([headings[name]]).to_numpy()
        is_total |= column.isin(
            list(filter(_TOTAL_LABEL.fullmatch, column.dropna().unique().tolist()))
        ).to_numpy()
    cells = cells[(repeat_count < max(2, len(headings) / 2)) & ~is_total]
    if not len(cells):
        raise InputError(f"{register.path} has no rows below its headings. Give the filled register.")
    geometries = None if register.geometries is None else register.geometries.loc[cells.index]
    register = replace(
        register, table=replace(register.table, cells=cells), headings=headings, geometries=geometries
    )
    for name in cells:
        _check_texts(register, name)
    # The other cells of a malformed row may be shifted, so none of them is parsed.
    cells = cells.mask(pd.Series(cells.index.isin(list(register.row_errors)), cells.index), axis=0)
    return replace(register, table=replace(register.table, cells=cells))


def _check_texts(register: RegisterFile, field: str) -> None:
    """Raise if a cell of `field` was not valid UTF-8, and reject the rows in which it is too long."""
    column = register.table.cells[field]
    distinct = column.dropna().unique().tolist()
    if field != "type" and (
        undecodable := [text for text in distinct if "\N{REPLACEMENT CHARACTER}" in text]
    ):
        cause = "has bytes that are not UTF-8. Save the file as CSV UTF-8, or XLSX"
        register.table.raise_for_invalid_rows(field, column.isin(undecodable).to_numpy(), cause)
    if field != "wkt" and (oversized := [text for text in distinct if len(text) > limits.TEXT_CHARACTERS]):
        cause = f"has over {limits.TEXT_CHARACTERS} characters"
        register.reject_rows(field, column.index[column.isin(oversized)], cause)


def _key_by_best_heading(aliases: ColumnAliases) -> dict[str, Sequence[str]]:
    """Key each field's aliases by the first one, so that the field's name is not itself matched."""
    return {names[0]: names[1:] for names in aliases.values()}


def _find_field_indices(headings: list[str], aliases: ColumnAliases) -> dict[str, int]:
    indices = find_columns(headings, _key_by_best_heading(aliases))
    return {field: indices[names[0]] for field, names in aliases.items() if names[0] in indices}


def _check_row_count(path: Path, row_count: int) -> None:
    if row_count > limits.REGISTER_ROWS:
        raise InputError(
            f"{path} has over the {limits.REGISTER_ROWS:,} rows that a register may have. Split it by route."
        )


def _read_csv(path: Path, aliases: ColumnAliases) -> RegisterFile:
    limits.check_file_size(path, limits.REGISTER_MB, "a register")
    header_line, delimiter, headings = find_header(path, _key_by_best_heading(aliases))
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        non_empty_lines = filter(_NON_EMPTY_LINE.search, islice(file, header_line, None))
        _check_row_count(path, sum(1 for _ in islice(non_empty_lines, limits.REGISTER_ROWS + 1)))
    rows, is_too_long = read_rows(path, header_line, delimiter, len(headings), range(len(headings)))
    register = _build_register_file(path, headings, rows, aliases, delimiter)
    if 2 * is_too_long.sum() > len(register.table):
        raise InputError(f"{path}, line {rows.index[is_too_long.argmax()]}: {TOO_MANY_CELLS}.")
    return replace(register, row_errors=dict.fromkeys(rows.index[is_too_long], TOO_MANY_CELLS))


def _build_register_file(
    path: Path,
    headings: list[str],
    rows: pd.DataFrame,
    aliases: ColumnAliases,
    delimiter: str = "",
    **attributes: Any,
) -> RegisterFile:
    """Map `headings` to fields, and convert those columns of `rows` to text."""
    field_indices = _find_field_indices(headings, aliases)
    texts = {name: _convert_to_text(rows.iloc[:, index], name) for name, index in field_indices.items()}
    cells, id_warnings = pd.DataFrame(texts, rows.index), []
    if "owner_id" in field_indices and len(aliases["owner_id"]) > 1:  # a column that the user names is final
        id_indices = find_all_columns(headings, aliases["owner_id"])
        candidates = {
            headings[index]: _convert_to_text(rows.iloc[:, index], "owner_id") for index in id_indices
        }
        if heading := choose_id_column(candidates, cells):
            field_indices["owner_id"], cells["owner_id"] = headings.index(heading), candidates[heading]
        else:
            heading, cells = headings[field_indices.pop("owner_id")], cells.drop(columns="owner_id")
            id_warnings.append(
                f"{heading} is not read as the ID, because many rows share each value. "
                "Name the ID column with --column owner_id=HEADING."
            )
    for index in field_indices.values():
        if headings.count(headings[index]) > 1:
            raise InputError(f"{path}: two columns are called {headings[index]}. Rename one.")
    # Only text cells are evidence of the decimal mark.
    text_cells = {
        name: cells[name].where(rows.iloc[:, index].map(type).eq(str))
        for name, index in field_indices.items()
        if name in NUMERIC_FIELDS
    }
    cells = cells if "geometries" in attributes else cells.dropna(how="all")
    _check_row_count(path, len(cells))
    table = Table(path, cells, delimiter, collect_decimal_marks(pd.DataFrame(text_cells)))
    unread = [
        index for index, heading in enumerate(headings) if heading and index not in field_indices.values()
    ]
    read_headings = {name: headings[index] for name, index in field_indices.items()}
    return RegisterFile(
        table,
        read_headings,
        [headings[index] for index in unread],
        rows.iloc[:, unread],
        warnings=id_warnings,
        **attributes,
    )


def _convert_to_text(column: pd.Series, name: str) -> pd.Series:
    """Convert each distinct value once. Empty cells are null."""
    if column.dtype == object:  # a vector file's field may hold lists
        column = column.where(column.map(pd.api.types.is_scalar))
    codes, distinct = pd.factorize(column)
    # An exponent keeps the stored number 1.125 from being read as the typed text `1.125`.
    needs_exponent = name in NUMERIC_FIELDS and not name.startswith(("km", "plus"))
    texts = [
        np.format_float_scientific(value)
        if needs_exponent and isinstance(value, float) and not value.is_integer()
        else format_cell(value)
        for value in distinct.tolist()
    ]
    converted = pd.Series([*texts, None], dtype="string")
    converted = converted.mask(converted.isin(NULL_VALUES))
    if name.endswith("_mm"):
        converted = converted.str.replace(r"(?<=\d)\s*mm$", "", regex=True)
    elif name in _IDENTIFIER_FIELDS and converted.str.fullmatch(r"\d+\.0").all():  # exported as floats
        converted = converted.str.removesuffix(".0")
    return converted.iloc[codes].set_axis(column.index)


def _select_table(
    path: Path, names: Sequence[str], candidates: Sequence[str], sheet: str | None, layer: str | None
) -> str:
    """Return the table named `sheet`, else the one named `layer`, else the only one of `candidates`."""
    names_by_key = {name.casefold(): name for name in names}
    if sheet and sheet.casefold() not in names_by_key:
        raise InputError(f"{path} has no sheet or layer {sheet}. Choose from: {', '.join(names)}.")
    if sheet or layer in names_by_key:
        return names_by_key[(sheet or layer or "").casefold()]
    if len(candidates) > 1:
        raise InputError(f"{path} holds several tables: {', '.join(candidates)}. Choose one with --sheet.")
    return (candidates or names)[0]


def _read_workbook(path: Path, aliases: ColumnAliases, sheet: str | None, layer: str | None) -> RegisterFile:
    sheets, hidden_names = read_sheets(path)
    headers = {name: _find_sheet_header(rows, aliases) for name, rows in sheets.items()}
    candidates = [
        name
        for name, header in headers.items()
        if name not in hidden_names and _POSITION_FIELDS & set(_find_field_indices(header.headings, aliases))
    ]
    name = _select_table(path, list(sheets), candidates, sheet, layer)
    header = headers[name]
    return _build_register_file(
        path, header.headings, sheets[name].loc[header.line_number + 1 :], aliases, sheet=name
    )


def _find_sheet_header(rows: pd.DataFrame, aliases: ColumnAliases) -> Header:
    first_rows = rows.head(HEADER_SEARCH_ROWS).itertuples()
    candidates = (Header(number, "", [*map(format_cell, cells)]) for number, *cells in first_rows)
    return select_header(candidates, _key_by_best_heading(aliases))


def _read_vector_file(
    path: Path, aliases: ColumnAliases, sheet: str | None, layer: str | None
) -> RegisterFile:
    with open_vector_file(path) as file:
        geometry_types = file.list_layers()
        tables = [name for name in geometry_types if name not in (DATA_DICTIONARY_TABLE, "layer_styles")]
        candidates = [name for name in tables if geometry_types[name]] or tables
        name = _select_table(path, list(geometry_types) or [""], candidates, sheet, layer)
        info = pyogrio.read_info(path, name)
        _check_row_count(path, info["features"])
        frame, key_column = file.read_layer(name, fid_as_index=True, force_2d=True), info["fid_column"]
    # The primary key becomes a column, unless it has the default name `fid`.
    frame = frame.reset_index(names=key_column, drop=key_column in ("", "fid", *frame.columns))
    frame.index += 1
    geometries = {"geometries": frame.pop("geometry")} if isinstance(frame, gpd.GeoDataFrame) else {}
    return _build_register_file(path, [*map(str, frame.columns)], frame, aliases, sheet=name, **geometries)
