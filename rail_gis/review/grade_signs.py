"""Confirmation of the steel grade that a grade mark denotes on this railway."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import pandas as pd

from rail_gis.errors import InputError
from rail_gis.inventory.repository import finalize_update
from rail_gis.inventory.storage.ddl import SIGHTING_TABLES
from rail_gis.inventory.storage.tables import Tables
from rail_gis.inventory.storage.update_context import UpdateContext
from rail_gis.inventory.transaction import open_transaction
from rail_gis.inventory.updating.asset_update import derive_points, derive_rail_segments
from rail_gis.progress import Progress, ignore_progress
from rail_gis.schema.layers import CONFIRMED_SIGNS

_STANDARD_GRADES = ("R200", "R220", "R260", "R260Mn", "R320Cr", "R350HT", "R350LHT", "R370CrHT", "R400HT")


@dataclass(frozen=True)
class ConfirmedSign:
    """The result of `confirm_sign`.

    Attributes:
        inventory: The inventory's path.
        sign: The normalized grade mark.
        steel_grade: The confirmed grade.
        rail_segments: The number of rail segments that now have this grade mark and grade.
        rolling_marks: The number of such rolling marks.
    """

    inventory: str
    sign: str
    steel_grade: str
    rail_segments: int
    rolling_marks: int


def confirm_sign(
    inventory: Path | str, sign: str, *, grade: str | None = None, progress: Progress = ignore_progress
) -> ConfirmedSign:
    """Confirm the steel grade of a grade mark, for existing rail and for later runs.

    A grade that a user edited on an individual rail segment is kept.

    Args:
        inventory: The inventory's GeoPackage.
        sign: The grade mark, such as `SL+S`. The brackets are optional.
        grade: The steel grade. None confirms the current one.
        progress: The progress callback.

    Returns:
        The grade and the number of assets that have it.

    Raises:
        InputError: `sign` is malformed, or `grade` is None and the mark has no unique grade.
    """
    path, sign = Path(inventory), _normalize_sign(sign)
    with open_transaction(path, write=True) as tables:
        grade = (
            normalize_steel_grade(grade)
            if grade and grade.strip()
            else _read_current_grade(tables, path, sign)
        )
        if UpdateContext(tables).grades.get(sign) != grade:
            row = pd.DataFrame([{"sign": sign, "steel_grade": grade, "confirmed_at": format_current_time()}])
            tables.delete_where(CONFIRMED_SIGNS, "sign = ?", [sign])
            tables.insert_rows(CONFIRMED_SIGNS, row)
        progress("Updating rail", 0, 1)
        context, sign_query = UpdateContext(tables), "SELECT DISTINCT {} FROM {} WHERE sign = ?"
        mark_ids = tables.query_column(
            sign_query.format("asset_id", SIGHTING_TABLES["rolling_marks"].name), [sign]
        )
        derive_points(context, "rolling_marks", mark_ids)
        derive_rail_segments(
            context,
            tables.db.execute(
                sign_query.format("route, track", SIGHTING_TABLES["rail_segments"].name), [sign]
            ).fetchall(),
        )
        finalize_update(tables)
        count_query = "SELECT count(*) FROM {} WHERE sign = ? AND steel_grade = ?"
        counts = (
            tables.query_column(count_query.format(name), [sign, grade])[0]
            for name in ("rail_segments", "rolling_marks")
        )
        return ConfirmedSign(str(path), sign, grade, *counts)


def format_current_time() -> str:
    """Return the current time in GeoPackage's DATETIME format."""
    return datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def _normalize_sign(sign: str) -> str:
    """Return `sign` in its stored form. Brackets are optional, because shells treat them as a pattern."""
    match = re.fullmatch(r"\[?([SL]{1,3}(?:\+[SL]{1,3})*|(?<=\[))\]?", "".join(sign.upper().split()))
    if not match:
        raise InputError(
            f"{sign!r} is not a grade mark. Write its lines from top to bottom, S short and L long, "
            "with + before a second group: SL+S, or [] for none."
        )
    return f"[{match[1]}]"


def normalize_steel_grade(grade: str) -> str:
    """Return the canonical spelling of a standard grade, which styles and rules match. Others are kept."""
    return {name.upper(): name for name in _STANDARD_GRADES}.get(
        "".join(grade.upper().split()), grade.strip()
    )


def _read_current_grade(tables: Tables, path: Path, sign: str) -> str:
    if confirmed := UpdateContext(tables).grades.get(sign):
        return confirmed
    queries = (
        f"SELECT steel_grade FROM {SIGHTING_TABLES[name].name} WHERE sign = ?1"
        for name in ("rail_segments", "rolling_marks")
    )
    grades = [grade for grade in tables.query_column(" UNION ".join(queries), [sign]) if grade]
    if len(grades) != 1:
        cause = f"has read it as {' and as '.join(grades)}" if grades else "has no grade for it"
        raise InputError(f"{path}: specify the steel grade of {sign} with --grade. The inventory {cause}.")
    return str(grades[0])
