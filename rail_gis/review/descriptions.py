"""Short descriptions of assets for reviewers."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from rail_gis.schema.asset_classes import ASSET_CLASSES, FAULTS

# A fastener's fault names the affected component, so it needs no noun.
_CONDITION_TEMPLATES = {"normal": "normal {noun}", "not_assessable": "{noun} not assessed"} | dict.fromkeys(
    FAULTS, "{condition}"
)


def describe_asset(layer: str, row: Mapping[str, Any]) -> str:
    """Return a title for `row` of the asset layer `layer`, such as `Missing clip, left rail, field side`."""
    values = _drop_nulls(row)
    title = values.get("kind", ASSET_CLASSES[layer].display_name).replace("_", " ")
    if condition := values.get("condition"):
        template = _CONDITION_TEMPLATES.get(condition, "{noun}: {condition}")
        title = template.format(noun=title, condition=condition.replace("_", " "))
    marking = [values.get(name) for name in ("mill", "steel_grade", "year", "profile")]
    tokens = [values["text"]] if "text" in values else filter(None, marking)
    title = " ".join(
        [title, *(f"{token:.0f}" if isinstance(token, float) else str(token) for token in tokens)]
    )
    return ", ".join(filter(None, [title[0].upper() + title[1:], describe_track_position(row)]))


def describe_track_position(row: Mapping[str, Any]) -> str:
    """Return text such as `left rail, field side`, or an empty string if `row` is not on a rail."""
    values = _drop_nulls(row)
    return ", ".join(f"{values[name]} {name}" for name in ("rail", "side") if name in values)


def _drop_nulls(row: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in row.items() if pd.notna(value)}
