"""Decisions on rolling marks: parsing typed text, and updating the rail under a photographed mark."""

from collections.abc import Iterable, Mapping
from datetime import date
from pathlib import Path
from typing import Any

from rail_gis.errors import InputError
from rail_gis.inventory.repository import finalize_update
from rail_gis.inventory.storage.tables import Tables, build_in_clause
from rail_gis.inventory.storage.update_context import HANDHELD_SURVEYS_QUERY, UpdateContext
from rail_gis.inventory.updating.asset_update import derive_rail_segments
from rail_gis.rolling_marks.catalogue import USER_FILE
from rail_gis.rolling_marks.parser import parse_mark
from rail_gis.schema.asset_classes import ROLLING_MARK_FIELDS


def parse_typed_text(inventory: Path, text: str, row: Mapping[str, Any]) -> dict[str, Any]:
    """Return the field values for the `text` that a reviewer typed for the rolling mark `row`.

    Raises:
        InputError: `text` is not a mark.
    """
    catalogue = inventory.with_name(USER_FILE)
    surveyed_on = date.fromisoformat(row["last_seen"]) if isinstance(row["last_seen"], str) else None
    mark = parse_mark(text, catalogue=catalogue if catalogue.is_file() else None, surveyed_on=surveyed_on)
    if mark.status == "unreadable":
        raise InputError(
            f"text={text!r} is not a rolling mark. Correct it, or set year, profile and the other fields "
            "instead. Nothing was changed."
        )
    return {field.name: getattr(mark, field.name) for field in ROLLING_MARK_FIELDS} | {"reading": mark.status}


def update_photographed_rail(tables: Tables, asset_ids: Iterable[str]) -> None:
    """Derive the rail again on the routes of those `asset_ids` that are marks of a hand-held survey."""
    where, parameters = build_in_clause("asset_id", asset_ids)
    routes = f"SELECT route FROM rolling_marks WHERE survey_id IN ({HANDHELD_SURVEYS_QUERY}) AND {where}"
    # A mark may have been moved from another track.
    query = (
        f"SELECT DISTINCT route, track FROM rail_segments WHERE survey_id NOT NULL AND route IN ({routes})"
    )
    if tracks := tables.db.execute(query, parameters).fetchall():
        derive_rail_segments(UpdateContext(tables), tracks)
        finalize_update(tables)
