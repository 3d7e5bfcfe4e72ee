"""The review actions and their field updates, for `record_decisions`, the queue and the plugin."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from rail_gis.schema.asset_classes import ASSET_CLASSES


@dataclass(frozen=True)
class ReviewAction:
    """A decision that a reviewer can record for an asset.

    Attributes:
        name: The `action` of `record_decisions`.
        label: The button's text.
        description: What the reviewer asserts by choosing it.
        updates: The values that it assigns, by field name, besides the reviewer and the time.
    """

    name: str
    label: str
    description: str
    updates: dict[str, Any]


_CONFIRMED = {"status": "confirmed"}
ACTIONS = {
    action.name: action
    for action in (
        ReviewAction("confirm", "Confirm", "The reported values are correct", _CONFIRMED),
        ReviewAction(
            "no_fault", "No fault", "The asset exists and has no fault", _CONFIRMED | {"condition": "normal"}
        ),
        ReviewAction("reject", "Not an asset", "The asset does not exist", {"status": "rejected"}),
        ReviewAction("edit", "Edit", "Enter the correct values, and confirm", _CONFIRMED),
        ReviewAction("site_visit", "Site visit", "The images are inconclusive", {"site_visit": True}),
    )
}
# For a missing asset, the reviewer rejects the report and not the asset.
_REJECT_MISSING = ReviewAction(
    "reject", "Still present", "The asset is reported as missing, but is present", {"presence": "present"}
)
NEW_ASSET_VALUES = _CONFIRMED | {"presence": "present"}
"""The values of an asset that a reviewer adds."""


def list_actions(layer: str, row: Mapping[str, Any]) -> list[ReviewAction]:
    """List the actions that apply to an asset.

    Args:
        layer: The asset layer's name.
        row: The asset's values by field name, with None for NULL.
    """
    actions = dict(ACTIONS)
    if row["presence"] == "missing":
        actions["reject"] = _REJECT_MISSING
        del actions["no_fault"]
    elif row.get("suspected_fault") and row["condition"] == "not_assessable":
        cleared = {"suspected_fault": None}
        actions["no_fault"] = replace(ACTIONS["no_fault"], updates=ACTIONS["no_fault"].updates | cleared)
        actions["confirm"] = replace(
            ACTIONS["confirm"],
            description="The suspected fault exists",
            updates=_CONFIRMED | {"condition": row["suspected_fault"]} | cleared,
        )
    elif row.get("condition") not in (*ASSET_CLASSES[layer].fault_values, "not_assessable"):
        del actions["no_fault"]
    return list(actions.values())
