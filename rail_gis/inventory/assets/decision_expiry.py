"""Expiry of review decisions. A decision never hides a later fault or renewed rail."""

import pandas as pd
import shapely

from rail_gis.inventory.assets.edit_detection import AssetVersions, compare_cells
from rail_gis.inventory.assets.point_state import has_suspected_fault
from rail_gis.inventory.assets.rail_segments import MIN_SEGMENT_M
from rail_gis.inventory.storage.tables import build_in_clause
from rail_gis.inventory.storage.update_context import UpdateContext
from rail_gis.schema.asset_classes import ROLLING_MARK_FIELDS, AssetClass
from rail_gis.schema.layers import PAST_DECISIONS

LOCATION_COLUMNS = [
    "geom",
    "km",
    "km_text",
    "measure_m",
    "km_from",
    "km_to",
    "measure_from_m",
    "measure_to_m",
    "length_m",
]
_DECISION_COLUMNS = ["condition", "suspected_fault", "status", "review_reason"]
_REVIEWER_COLUMNS = ["reviewed_by", "reviewed_at"]
_AMBIGUOUS_REASON = (
    "the last run could not be tied to this sleeper, and may show a neighbour of the one decided on"
)
_REGROUPED_REASON = "the runs are now tied to each other by other sleepers, so a decision was set aside"


def expire_decisions(asset_class: AssetClass, versions: AssetVersions, context: UpdateContext) -> None:
    """Clear, in place, the edits in `versions` that newer results supersede."""
    if asset_class.fault_values:
        _expire_condition_decisions(asset_class, versions, context)
    assets, previous, computed, edits = versions.assets, versions.previous, versions.computed, versions.edits
    if context.reprocessed_id:
        # A confirmation was made on the same images, so its values outlast reprocessing.
        confirmed = (assets["status"] == "confirmed") & (previous["survey_id"] == context.reprocessed_id)
        for name in computed.columns.intersection(["kind", *(field.name for field in ROLLING_MARK_FIELDS)]):
            edits[name] |= (
                confirmed & previous[name].notna() & compare_cells(previous, computed, [name])[name]
            )
    if "length_m" in computed:
        shortened_m = shapely.length(previous["geom"].to_numpy()) - shapely.length(
            computed["geom"].to_numpy()
        )
        edits.loc[
            (shortened_m > MIN_SEGMENT_M) & computed.index.isin(list(context.renewed)), LOCATION_COLUMNS
        ] = False


def _expire_condition_decisions(
    asset_class: AssetClass, versions: AssetVersions, context: UpdateContext
) -> None:
    assets, previous, computed, edits = versions.assets, versions.previous, versions.computed, versions.edits
    past_decisions = context.tables.read_rows(PAST_DECISIONS, *build_in_clause("asset_id", computed.index))
    decided = edits["condition"] | edits["status"] | assets[_REVIEWER_COLUMNS].notna().any(axis=1)
    if past_decisions.empty and not decided.any():
        return
    differs = compare_cells(previous, computed, ["survey_id", "condition"])
    has_new_survey = differs["survey_id"] & computed["survey_id"].notna()
    faulty, shows_fault = (rows["condition"].isin(asset_class.fault_values) for rows in (computed, assets))
    rejected = assets["status"] == "rejected"
    is_ambiguous, was_ambiguous = (
        asset_class.is_on_sleepers and rows["loose"] == 1 for rows in (computed, previous)
    )

    hides_fault = faulty & (rejected | ~shows_fault) & (has_new_survey | differs["condition"])
    newly_suspected = has_suspected_fault(computed) & (previous["condition"] == "normal") & has_new_survey
    hides_fault |= newly_suspected & ~rejected & ~shows_fault
    has_new_evidence = (differs["condition"] & previous["condition"].notna()) | (
        (was_ambiguous | (computed["origin"] == "work")) & has_new_survey
    )
    contradicted = has_new_evidence & ~rejected & (computed["condition"] != "not_assessable")
    contradicted &= computed["condition"] != assets["condition"]
    # A fault that a user confirmed is cleared neither by the same images nor by an ambiguous match.
    upheld = decided & contradicted & shows_fault & (~has_new_survey | (is_ambiguous & ~faulty))
    regrouped = decided & computed.index.isin(list(context.regrouped))
    expired = regrouped | (decided & ~upheld & (hides_fault | contradicted))
    _archive_decisions(
        versions,
        context,
        past_decisions,
        expired | (edits["condition"] & has_new_survey & differs["condition"]),
    )

    edits.loc[upheld, "condition"] = True
    edits.loc[expired, edits.columns.intersection(_DECISION_COLUMNS)] = False
    assets.loc[expired, _REVIEWER_COLUMNS] = None
    overruled = is_ambiguous & faulty & (expired | computed.index.isin(past_decisions["asset_id"]))
    computed.loc[overruled, "status"] = "review"
    computed.loc[overruled | (is_ambiguous & decided & ~expired), "review_reason"] = _AMBIGUOUS_REASON
    # Stored as an edit, so that it persists until the next review.
    assets.loc[regrouped, ["status", "review_reason"]] = ["review", _REGROUPED_REASON]
    edits.loc[regrouped, ["status", "review_reason"]] = True
    _restore_decisions(versions, context, past_decisions, has_new_survey & ~regrouped & (expired | ~decided))


def _archive_decisions(
    versions: AssetVersions, context: UpdateContext, past_decisions: pd.DataFrame, selected: pd.Series
) -> None:
    """Copy the `selected` assets' decisions to `past_decisions`."""
    assets, previous = versions.assets[selected], versions.previous[selected]
    rows = assets[["condition", "status", *_REVIEWER_COLUMNS]].assign(
        status=assets["status"].where(versions.edits["status"][selected], None),
        survey_id=previous["survey_id"],
        seen_as=previous["condition"],
    )
    is_duplicate = (
        past_decisions["survey_id"].to_numpy()
        == rows["survey_id"].reindex(past_decisions["asset_id"]).to_numpy()
    )
    context.tables.delete_rows(PAST_DECISIONS, past_decisions.index[is_duplicate].tolist())
    context.tables.insert_rows(PAST_DECISIONS, rows.reset_index(names="asset_id"))


def _restore_decisions(
    versions: AssetVersions, context: UpdateContext, past_decisions: pd.DataFrame, is_restorable: pd.Series
) -> None:
    """Restore archived decisions whose survey is the current one again, after a later survey's removal."""
    computed = versions.computed.loc[past_decisions["asset_id"]]
    restored = past_decisions[
        is_restorable[past_decisions["asset_id"]].to_numpy()
        & (past_decisions["survey_id"].to_numpy() == computed["survey_id"].to_numpy())
        & (past_decisions["seen_as"].to_numpy() == computed["condition"].to_numpy())
    ]
    context.tables.delete_rows(PAST_DECISIONS, restored.index.tolist())
    restored = restored.drop_duplicates("asset_id", keep="last").set_index("asset_id")
    for name in ("condition", "status", *_REVIEWER_COLUMNS):
        versions.assets.loc[restored.index, name] = restored[name]
    versions.edits.loc[restored.index, "condition"] = restored["condition"] != restored["seen_as"]
    versions.edits.loc[restored.index, "status"] = restored["status"].notna()
