"""Recording of review decisions.

A decision writes only the asset's row, as an edit in a GeoPackage editor does. The inventory detects the
changed cells, and preserves them when it stores later surveys.
"""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import pandas as pd
import pydantic

from rail_gis.errors import InputError
from rail_gis.formatting import format_list
from rail_gis.inventory.qgis_project.styles import read_map_definition
from rail_gis.inventory.storage.tables import build_in_clause
from rail_gis.inventory.transaction import open_transaction
from rail_gis.review.actions import ACTIONS, list_actions
from rail_gis.review.grade_signs import format_current_time, normalize_steel_grade
from rail_gis.review.typed_marks import parse_typed_text, update_photographed_rail
from rail_gis.schema.asset_classes import ASSET_CLASSES, SERVICE_FIELDS
from rail_gis.schema.definitions import Field
from rail_gis.schema.layers import ASSETS

_COMMON_EDITABLE_FIELDS = ("presence", "owner_id", *(field.name for field in SERVICE_FIELDS))
_DEFAULT_RANGE = (0, 1_000_000)


@dataclass(frozen=True)
class DecisionResult:
    """The result of `record_decisions`.

    Attributes:
        inventory: The inventory's path.
        action: The action's name.
        asset_count: The number of updated assets.
        layers: The number of updated assets by layer.
    """

    inventory: str
    action: str
    asset_count: int
    layers: dict[str, int]


def record_decisions(
    inventory: Path | str,
    asset_ids: Iterable[str] | str,
    action: str,
    *,
    values: Mapping[str, Any] | None = None,
    note: str | None = None,
    reviewer: str | None = None,
) -> DecisionResult:
    """Apply one review action to assets, in one transaction.

    Args:
        inventory: The inventory's GeoPackage.
        asset_ids: One or more values of `asset_id`, from any asset layers.
        action: `confirm`, `no_fault`, `reject`, `edit` or `site_visit`. `confirm` makes a suspected
            fault the condition. `no_fault` sets the condition of a faulty or unassessed asset to `normal`.
            `reject` on a missing asset marks it as present.
        values: For `edit`, the new values by field name. Text is converted to the field's type. None or an
            empty string stores NULL.
        note: Replaces `review_note`. An empty string clears it, and None keeps it.
        reviewer: The name for `reviewed_by`. None stores NULL.

    Returns:
        The number of updated assets.

    Raises:
        InputError: An ID is unknown, the action does not apply to an asset, or a value is invalid.
            No asset is changed.
    """
    action = _normalize_keyword(action)
    if action not in ACTIONS:
        raise InputError(f"--action {action!r} is unknown. Choose from {', '.join(ACTIONS)}.")
    if bool(values) != (action == "edit"):
        raise InputError("--action edit requires --set FIELD=VALUE, and no other action accepts it.")
    requested_ids = {text.strip() for text in ([asset_ids] if isinstance(asset_ids, str) else asset_ids)}
    if not requested_ids:
        raise InputError("asset_ids is empty. Give at least one asset ID.")
    metadata = {"reviewed_by": reviewer, "reviewed_at": format_current_time()}
    if note is not None:
        metadata["review_note"] = note.strip() or None
    with open_transaction(Path(inventory), write=True) as tables:
        id_filter = build_in_clause("asset_id", requested_ids)
        rows_by_layer = {name: tables.read_rows(layer, *id_filter) for name, layer in ASSETS.items()}
        rows_by_layer = {name: rows for name, rows in rows_by_layer.items() if len(rows)}
        if unknown_ids := requested_ids.difference(*(rows["asset_id"] for rows in rows_by_layer.values())):
            raise InputError(
                f"{inventory} has no asset with the ID {format_list(sorted(map(repr, unknown_ids)))}. "
                "Use the values of asset_id, which `rail-gis review` lists. Nothing was changed."
            )
        for name, rows in rows_by_layer.items():
            common_updates = _parse_edits(name, values or {}) | metadata
            text = common_updates.get("text")
            updates = {
                fid: _get_action_updates(name, row, action)
                | (parse_typed_text(Path(inventory), text, row) if text else {})
                | common_updates
                for fid, row in rows.to_dict("index").items()
            }
            # Rows may update different fields; each keeps its current value in the others.
            fields = list(set().union(*updates.values()))
            records = [row | updates[fid] for fid, row in rows[fields].to_dict("index").items()]
            tables.update_rows(ASSETS[name], pd.DataFrame(records, rows.index, dtype=object))
        if "rolling_marks" in rows_by_layer:
            update_photographed_rail(tables, requested_ids)
    counts = {name: len(rows) for name, rows in rows_by_layer.items()}
    return DecisionResult(str(inventory), action, sum(counts.values()), counts)


def _get_action_updates(layer: str, row: Mapping[str, Any], action_name: str) -> dict[str, Any]:
    actions = {action.name: action for action in list_actions(layer, row)}
    if action_name not in actions:
        raise InputError(
            f"--action {action_name} does not apply to {row['asset_id']} in {layer}. "
            f"Choose from {', '.join(actions)}. Nothing was changed."
        )
    return actions[action_name].updates


def _parse_edits(layer: str, values: Mapping[str, Any]) -> dict[str, Any]:
    """Validate `values` against the fields of `layer`, and add the fields that depend on them."""
    editable_names = (*ASSET_CLASSES[layer].correctable_fields, *_COMMON_EDITABLE_FIELDS)
    fields = {field.name: field for field in ASSETS[layer].fields if field.name in editable_names}
    edits = {}
    for key, raw_value in values.items():
        if (name := _normalize_keyword(key)) not in fields:
            raise InputError(f"{layer} has no editable field {key!r}. Choose from {', '.join(fields)}.")
        value = edits[name] = _parse_value(fields[name], raw_value)
        dependents = read_map_definition()["forms"]["sets"].get(name, {})
        edits |= dict.fromkeys(dependents) if value is None else dependents
    return edits


def _parse_value(field: Field, raw_value: Any) -> Any:
    text = "" if raw_value is None else str(raw_value).strip()
    if not text:
        return None
    value_type: Any = {"INTEGER": int, "REAL": float, "BOOLEAN": bool}.get(field.type, str)
    if field.values:
        value_type, text = Literal[field.values], _normalize_keyword(text)
    elif value_type in (int, float):
        minimum, maximum = read_map_definition()["forms"]["ranges"].get(field.name, _DEFAULT_RANGE)
        value_type = Annotated[value_type, pydantic.Field(ge=minimum, le=maximum, allow_inf_nan=False)]
    elif field.name == "steel_grade":
        text = normalize_steel_grade(text)
    try:
        return pydantic.TypeAdapter(value_type).validate_python(text)
    except pydantic.ValidationError as error:
        raise InputError(f"{field.name}={raw_value!r} is invalid. {error.errors()[0]['msg']}.") from error


def _normalize_keyword(text: str) -> str:
    """Convert `Site visit` or `site-visit` to `site_visit`."""
    return re.sub(r"[\s-]+", "_", text.strip().lower())
