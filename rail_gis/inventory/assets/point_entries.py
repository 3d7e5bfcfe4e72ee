"""Applying register entries and completed work to the observed state of point assets."""

import numpy as np
import pandas as pd

from rail_gis.inventory.storage.update_context import UpdateContext
from rail_gis.schema.layers import CHANGES, Layer

_HEIGHT_TOLERANCE_M = 1.0  # a flight measures a pole's height to about this
_NOT_FOUND_REASON = "the register lists it, but a survey covered its position without detecting it"
_REPAIRED_VALUES = {
    "origin": "work",
    "condition": "normal",
    **dict.fromkeys(["status", "review_reason", "suspected_fault"]),
    **dict.fromkeys(["consecutive_faults", "loose"], np.nan),
}


def apply_entries(
    state: pd.DataFrame, sightings: pd.DataFrame, entries: pd.DataFrame, context: UpdateContext
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the assets' state with `entries` applied, and the contradictions as rows of `changes`.

    Args:
        state: The result of `derive_current_state`, indexed by `asset_id`.
        sightings: The result of `sort_by_precedence`.
        entries: The same assets' linked entries.
        context: The update.
    """
    if entries.empty:
        return state, pd.DataFrame()
    entries = entries.assign(rank=context.get_ranks(entries["survey_id"].to_numpy())).sort_values("rank")
    listed, work = (
        entries[entries["origin"] == origin].drop_duplicates("asset_id", keep="last").set_index("asset_id")
        for origin in ("register", "work")
    )
    contradictions = _find_height_conflicts(state, listed)
    unobserved = listed[~listed.index.isin(state.index)]
    missed = unobserved[unobserved["missed_by"].notna()]
    state = pd.concat([state, unobserved.assign(presence="present", first_seen=None, last_seen=None)])
    state.loc[missed.index, ["presence", "status", "review_reason"]] = [
        "missing",
        "review",
        _NOT_FOUND_REASON,
    ]
    state = state.assign(**listed[["owner_id", "owner_attributes"]])
    if "height_m" in state:
        state["height_m"] = state["height_m"].fillna(listed["height_m"])

    work = work[work.index.isin(state.index)]
    state, work_contradictions = _apply_work(state, sightings, work, context)
    contradictions += [_describe_absence(missed), *work_contradictions]
    rows = pd.concat([rows.reset_index(names="asset_id") for rows in contradictions], ignore_index=True)
    return state, rows.assign(change="contradicted")


def locate_contradictions(layer: Layer, rows: pd.DataFrame, assets: pd.DataFrame) -> pd.DataFrame:
    """Add the position of each row's asset, and drop the rows of rejected assets."""
    if rows.empty:
        return rows
    assets = assets[assets["status"] != "rejected"]
    columns = assets.columns.intersection(["geom", *CHANGES.field_names]).difference(rows.columns)
    return rows.join(assets[columns], "asset_id", how="inner").assign(layer=layer.name)


def _apply_work(
    state: pd.DataFrame, sightings: pd.DataFrame, work: pd.DataFrame, context: UpdateContext
) -> tuple[pd.DataFrame, list[pd.DataFrame]]:
    is_later = sightings["rank"].to_numpy() > work["rank"].reindex(sightings["asset_id"]).to_numpy()
    first_later = sightings[is_later & sightings["is_informative"]].sort_values("rank")
    first_later = first_later.drop_duplicates("asset_id").set_index("asset_id")
    faulty = first_later[first_later["faulty"]]
    unchecked = work[~work.index.isin(first_later.index)]
    was_covered = context.get_ranks(unchecked["missed_by"].to_numpy()) > unchecked["rank"]
    missed = unchecked[was_covered & (state["presence"][unchecked.index] == "missing")]
    repaired = unchecked.drop(missed.index)
    for name, value in (
        _REPAIRED_VALUES | {"presence": "present", "survey_id": repaired["survey_id"]}
    ).items():
        if name in state:
            state.loc[repaired.index, name] = value
    recurring = faulty[["survey_id"]].assign(
        field="condition",
        old_value="normal",
        new_value=faulty.get("condition"),
        earlier_survey_id=work["survey_id"].reindex(faulty.index),
    )
    return state, [recurring, _describe_absence(missed)]


def _describe_absence(entries: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame(
        {"survey_id": entries["missed_by"], "earlier_survey_id": entries["survey_id"]}
    ).assign(field="presence", old_value="present", new_value="missing")


def _find_height_conflicts(state: pd.DataFrame, listed: pd.DataFrame) -> list[pd.DataFrame]:
    if "height_m" not in state:
        return []
    listed = listed.reindex(state.index)
    differs = (state["height_m"] - listed["height_m"]).abs() > _HEIGHT_TOLERANCE_M
    rows = state[["survey_id"]].assign(
        field="height_m",
        old_value=listed["height_m"].round(1).astype(str),
        new_value=state["height_m"].round(1).astype(str),
        earlier_survey_id=listed["survey_id"],
    )
    return [rows[differs]]
