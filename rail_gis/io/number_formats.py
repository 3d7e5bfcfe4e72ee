"""Parsing columns of numbers whose decimal and thousands marks depend on the writer's locale."""

import re
from collections.abc import Collection

import numpy as np
import pandas as pd

from rail_gis.array_types import Array

UNGROUPED_COLUMNS = ("km", "km_from", "km_to", "lon", "lat")
"""Columns in which the single mark of `34,845` is always a decimal mark."""

_OTHER_MARK = {",": ".", ".": ","}
_LEADING_GROUP = r"[-+]?[1-9]\d{0,2}"
_GROUPING_SPACE = re.compile(
    "[ \t\xa0\u2009\u202f](?:(?<!\\d.)|(?!\\d))|[ \xa0\u2009\u202f'\u2019](?=\\d{3}(?!\\d))"
)
_AMBIGUOUS = "<ambiguous>"


def collect_decimal_marks(cells: pd.DataFrame) -> frozenset[str]:
    """Return the decimal marks that the cells prove: a comma for `4,5` or `1.200.000`, none for `1.200`.

    Args:
        cells: Numeric columns as text, named after their fields.
    """
    marks = (_find_marks(_join_cells(column), name in UNGROUPED_COLUMNS) for name, column in cells.items())
    return frozenset().union(*marks)


def parse_numbers(column: pd.Series, file_marks: Collection[str], default_mark: str) -> tuple[Array, Array]:
    """Convert a text column to floats.

    The mark in `1.200` is resolved by the column's other cells, else by `file_marks`, else by `default_mark`.

    Args:
        column: Cells as text, named after their field. If the name ends in `_m`, cells may end in `m`.
        file_marks: The decimal marks that the file's numeric columns prove.
        default_mark: The decimal mark if the file proves none, or "". Any other mark is then ambiguous.

    Returns:
        The values, NaN where a cell is empty, not a number or ambiguous; and a mask of the ambiguous cells.
    """
    codes, distinct = pd.factorize(column)
    text = _join_cells(pd.Series(distinct, name=column.name))
    marks = _find_marks(text, is_ungrouped=False)
    if column.name in UNGROUPED_COLUMNS and not re.search(r"[.,]\d{3}[.,]", text):
        marks, default_mark = frozenset(), ".,"
    else:
        marks = marks or frozenset(file_marks)
    for mark, other in _OTHER_MARK.items():
        if mark not in text:
            continue
        repeated = rf"(?m)^{_LEADING_GROUP}(?:[{mark}]\d{{3}})+(?:[{mark}]\d{{3}}|[{other}]\d+)$"
        text = _remove_mark(text, repeated, mark)
        single = rf"(?m)^{_LEADING_GROUP}[{mark}]\d{{3}}$"
        if marks == {other}:
            text = _remove_mark(text, single, mark)
        elif marks != {mark} and (marks or mark not in default_mark):
            text = re.sub(single, _AMBIGUOUS, text)
    cells = np.array([*text.replace(",", ".").split("\n"), ""], object)  # code -1 selects the empty cell
    values = pd.to_numeric(cells, errors="coerce").astype(float)
    return values[codes], (cells == _AMBIGUOUS)[codes]


def _remove_mark(text: str, pattern: str, mark: str) -> str:
    return re.sub(pattern, lambda match: match[0].replace(mark, ""), text)


def _join_cells(column: pd.Series) -> str:
    """Join the cells, one a line, so that one regex call processes the whole column."""
    text = "\n".join([cell.replace("\n", " ") for cell in column.dropna().tolist()])
    text = _GROUPING_SPACE.sub("", text).replace("\N{MINUS SIGN}", "-")
    return re.sub(r"(?m)m$", "", text) if str(column.name).endswith("_m") else text


def _find_marks(text: str, is_ungrouped: bool) -> frozenset[str]:
    marks = set()
    for mark, other in _OTHER_MARK.items():
        patterns = [
            rf"(?!{_LEADING_GROUP}[{mark}]\d{{3}}$)[-+]?\d*[{mark}]\d+$",
            rf"{_LEADING_GROUP}(?:[{other}]\d{{3}})+(?:[{other}]\d{{3}}|[{mark}]\d+)$",
        ]
        if is_ungrouped:  # `12,3 + 45` has a comma in every locale
            patterns.append(rf"[^\d\n]*\d+[{mark}]\d+(?![\d.,+])")
        if re.search(f"(?m)^(?:{'|'.join(patterns)})", text):
            marks.add(mark)
    return frozenset(marks)
