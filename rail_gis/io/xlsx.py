"""Reading the cell values of an XLSX workbook, with merged ranges and zero padding applied."""

import re
import warnings
import zlib
from contextlib import closing
from itertools import chain
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

import numpy as np
import pandas as pd

from rail_gis.errors import InputError
from rail_gis.io import limits

_MERGED_RANGE = re.compile(rb"mergeCell\s[^<>]*?\bref=[\"']([^\"'<>]+)")
_SHEET_ROWS, _SHEET_COLUMNS = 2**20, 2**14

Bounds = tuple[int, int, int, int]  # left, top, right, bottom; from 1, inclusive


def read_sheets(path: Path) -> tuple[dict[str, pd.DataFrame], set[str]]:
    """Return each worksheet's cells, indexed by row number from 1, and the names of the hidden worksheets."""
    import openpyxl

    limits.check_file_size(path, limits.WORKBOOK_MB, "a workbook")
    try:
        merged_ranges = _read_merged_ranges(path)
        with (
            warnings.catch_warnings(action="ignore"),  # about styles and extensions, which are not needed
            closing(
                openpyxl.load_workbook(path, read_only=True, data_only=True, keep_links=False)
            ) as workbook,
        ):
            # openpyxl's streaming mode does not parse merged ranges, nor name a sheet's part publicly.
            sheets = {
                s.title: _read_sheet_rows(path, s, merged_ranges[s._worksheet_path])
                for s in workbook.worksheets
            }
    except (BadZipFile, LookupError, ValueError, SyntaxError, TypeError, OSError, zlib.error) as error:
        raise InputError(f"{path} is damaged, or has a password ({error}). Save it again as XLSX.") from error
    hidden_names = {sheet.title for sheet in workbook.worksheets if sheet.sheet_state != "visible"}
    return sheets, hidden_names


def _read_merged_ranges(path: Path) -> dict[str, list[Bounds]]:
    """Return the merged ranges in each part of the archive, and check the workbook's size."""
    from openpyxl.utils import range_boundaries

    with ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > limits.WORKBOOK_MB * 1e6:
            raise InputError(f"{path} unpacks to over {limits.WORKBOOK_MB} MB. Save the register as CSV.")
        references = {name: _MERGED_RANGE.findall(archive.read(name)) for name in archive.namelist()}
    ranges = {
        name: [
            (left or 1, top or 1, right or _SHEET_COLUMNS, bottom or _SHEET_ROWS)
            for left, top, right, bottom in (
                range_boundaries(reference.decode()) for reference in member_references
            )
        ]
        for name, member_references in references.items()
    }
    cell_count = sum(
        (abs(right - left) + 1) * (abs(bottom - top) + 1)
        for left, top, right, bottom in chain(*ranges.values())
    )
    if cell_count > limits.MERGED_CELLS:
        raise InputError(f"{path} merges over {limits.MERGED_CELLS:,} cells. Save the register as CSV.")
    return ranges


def _read_sheet_rows(path: Path, sheet: Any, merged_ranges: list[Bounds]) -> pd.DataFrame:
    """Return a worksheet's cells. The value of a merged range is repeated down its first column."""
    sheet.reset_dimensions()  # they include cells that are only formatted, often down to the last row
    rows: list[list[Any]] = []
    width = 1
    for row_number, cells in enumerate(sheet.iter_rows(), 1):
        values = [_get_displayed_value(cell) for cell in cells] if cells else None
        while values and values[-1] is None:
            values.pop()
        if not values:
            continue
        width = max(width, len(values))
        if row_number * width > limits.WORKBOOK_CELLS:
            raise InputError(
                f"{path}: sheet {sheet.title} spans over {limits.WORKBOOK_CELLS:,} cells, "
                f"to row {row_number} and column {width}. Delete outlying cells, or save it as CSV."
            )
        rows += [[]] * (row_number - len(rows) - 1) + [values]
    grid = np.full((max(len(rows), 1), width), None)
    for index, values in enumerate(rows):
        grid[index, : len(values)] = values
    for left, top, _, bottom in merged_ranges:
        grid[top:bottom, left - 1 : left] = grid[top - 1 : top, left - 1 : left]
    return pd.DataFrame(grid, range(1, len(grid) + 1), dtype=object)


def _get_displayed_value(cell: Any) -> Any:
    """Return a cell's value, zero-padded if its format says so: 7 formatted as `000` is `007`."""
    if isinstance(cell.value, int) and cell.has_style and re.fullmatch("00+", cell.number_format):
        return f"{cell.value:0{len(cell.number_format)}d}"
    return cell.value
