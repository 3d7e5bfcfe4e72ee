"""The layouts in which Metashape and OpenDroneMap export camera poses."""

import csv
import re
from contextlib import suppress
from pathlib import Path

import pandas as pd
from pyproj import CRS
from pyproj.exceptions import CRSError

from rail_gis.errors import InputError
from rail_gis.geo.crs import WGS84
from rail_gis.io import limits
from rail_gis.io.tables import NULL_VALUES, Table, find_columns

_METASHAPE_HEADER = re.compile(r"# ?(?:Label|PhotoID)([,;\t ])")
_METASHAPE_CRS = re.compile(r"# ?CoordinateSystem: ?(.+)")
_ANGLES = ("yaw", "pitch", "roll", "omega", "phi", "kappa")
_METASHAPE_COLUMNS = {
    "name": ["label", "photoid"],
    "x": ["x/longitude", "x/easting"],
    "y": ["y/latitude", "y/northing"],
    "height_m": ["z/altitude", "z"],
    "accuracy_m": ["accuracy_x/y/z_(m)", "accuracy_x/y_(m)", "accuracy_x_(m)", "accuracy_(m)"],
    **{angle: [] for angle in _ANGLES},
}
_METASHAPE_ESTIMATES = {f"{name}_est": name for name in ("x", "y", *_ANGLES)} | {"z_est": "height_m"}
_ODM_CRS = re.compile(r"(?i)EPSG:\d+(?:\+\d+)?|\+proj=.+|WGS84 UTM \d\d? ?[NS]")
_ODM_COLUMNS = ["name", "x", "y", "height_m", "yaw", "pitch", "roll", "accuracy_m"]
_HEADER_LINE_COUNT = 5


def read_pose_export(path: Path) -> tuple[Table, CRS | None] | None:
    """Read Metashape's reference or omega-phi-kappa export, or OpenDroneMap's `geo.txt`.

    Returns:
        The rows with the columns of a pose table, and the CRS of `x` and `y` if the file determines it.
        None for any other file.

    Raises:
        InputError: The file is too large, or states an unknown CRS.
    """
    limits.check_file_size(path, limits.TABLE_MB, "a table")
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        first_lines = [file.readline(limits.TABLE_LINE_CHARACTERS).strip() for _ in range(_HEADER_LINE_COUNT)]
    if _ODM_CRS.fullmatch(first_lines[0]):
        return _read_odm(path, _read_lines(path))
    for index, line in enumerate(first_lines):
        if header := _METASHAPE_HEADER.match(line):
            return _read_metashape(path, _read_lines(path), index, header[1])
    return None


def _read_lines(path: Path) -> list[str]:
    limits.check_file_size(path, limits.POSES_MB, "a pose export")
    return [line.strip(" ") for line in path.read_text("utf-8-sig", "replace").split("\n")]


def _read_odm(path: Path, lines: list[str]) -> tuple[Table, CRS]:
    cells = _build_cells(lines, [line.split() for line in lines], 1).iloc[:, : len(_ODM_COLUMNS)]
    cells.columns = _ODM_COLUMNS[: cells.shape[1]]
    table = _build_table(path, cells)
    if "roll" in table and not any(table.read_numbers(angle).any() for angle in _ANGLES[:3]):
        table = _build_table(path, cells.drop(columns=list(_ANGLES[:3])))  # zeros mean unknown
    return table, _parse_odm_crs(path, lines[0].strip())


def _read_metashape(
    path: Path, lines: list[str], header_index: int, delimiter: str
) -> tuple[Table, CRS | None]:
    headings = lines[header_index].split(delimiter)
    # The omega-phi-kappa export has commas in its header and tabs in its rows.
    delimiter = "\t" if any("\t" in line for line in lines) else delimiter
    try:
        all_cells = _build_cells(
            lines, [next(csv.reader([line], delimiter=delimiter), []) for line in lines], header_index + 1
        )
    except csv.Error as error:
        raise InputError(f"{path}: {error}. Export it again.") from error
    all_cells = all_cells.reindex(columns=range(len(headings)))
    cells = pd.DataFrame(
        {name: all_cells[index] for name, index in find_columns(headings, _METASHAPE_COLUMNS).items()}
    )
    # The aligned pose is preferred to the recorded one.
    for heading, index in find_columns(headings, dict.fromkeys(_METASHAPE_ESTIMATES, ())).items():
        name = _METASHAPE_ESTIMATES[heading]
        cells[name] = all_cells[index].combine_first(cells[name]) if name in cells else all_cells[index]
    table = _build_table(path, cells)
    for line in lines[:header_index]:
        if stated := _METASHAPE_CRS.match(line):
            return table, _parse_stated_crs(path, stated[1])
    has_degrees = all(axis in table and not (abs(table.read_numbers(axis)) > 180).any() for axis in "xy")
    return table, WGS84 if has_degrees else None


def _build_cells(lines: list[str], rows: list[list[str]], first_index: int) -> pd.DataFrame:
    """Return the split `lines` from `first_index` on, without comments, indexed by line number."""
    indices = [index for index in range(first_index, len(lines)) if rows[index] and lines[index][0] != "#"]
    cells = pd.DataFrame([rows[index] for index in indices], [index + 1 for index in indices], dtype="string")
    return cells.mask(cells.isin(NULL_VALUES))


def _build_table(path: Path, cells: pd.DataFrame) -> Table:
    cells = cells.dropna(axis=1, how="all").astype("string")
    if missing := [name for name in ("name", "x", "y", "height_m") if name not in cells]:
        raise InputError(
            f"{path}: its rows have no {', '.join(missing)}. Export it again, with the coordinates."
        )
    return Table(path, cells, ",", frozenset("."))


def _parse_odm_crs(path: Path, text: str) -> CRS:
    if zone := re.fullmatch(r"(?i)WGS84 UTM (\d\d?) ?([NS])", text):
        text = f"+proj=utm +datum=WGS84 +zone={zone[1]}" + " +south" * (zone[2] in "Ss")
    return _parse_stated_crs(path, text)


def _parse_stated_crs(path: Path, text: str) -> CRS:
    if text.startswith('GEOGCS["WGS 84"'):
        return WGS84
    with suppress(CRSError):
        if (crs := CRS.from_user_input(text).to_2d()).is_projected or crs.is_geographic:
            return crs
    raise InputError(f"{path}: its coordinate system {text:.60} is unknown or local. Export it in WGS 84.")
