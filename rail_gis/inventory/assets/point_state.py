"""The current state of point assets, derived from their linked sightings."""

import numpy as np
import pandas as pd
import shapely

from rail_gis.inventory.assets.addressing import compute_address_fields, locate_by_measure
from rail_gis.inventory.storage.ddl import SHIFT_XYZ
from rail_gis.inventory.storage.update_context import UpdateContext
from rail_gis.schema.asset_classes import ASSET_CLASSES, ROLLING_MARK_FIELDS

_SHIFT_SIGMA_COUNT = 2
_COMMON_SHIFT_REASON = (
    "it and its neighbours lie farther from their earlier positions than the flights' accuracy explains: "
    "either one flight has a GNSS bias, or the poles were rebuilt"
)
_UNDATED_FAULT_REASON = "another survey saw it sound, but the fault's survey has no date and may be later"


def sort_by_precedence(layer_name: str, sightings: pd.DataFrame, context: UpdateContext) -> pd.DataFrame:
    """Sort `sightings` by rising precedence: informative ones last, then by date, then faults last.

    Adds the columns `is_informative`, `day`, `faulty` and `rank` (the survey's index in date order).
    """
    surveys, fault_values = sightings["survey_id"].to_numpy(), ASSET_CLASSES[layer_name].fault_values
    sightings = sightings.assign(
        is_informative=is_informative(sightings),
        day=context.get_days(surveys),
        faulty=sightings["condition"].isin(fault_values) if fault_values else False,
        rank=context.get_ranks(surveys),
    )
    return sightings.sort_values(
        ["is_informative", "day", "faulty", "rank"], na_position="first", kind="stable"
    )


def derive_current_state(sightings: pd.DataFrame, context: UpdateContext) -> pd.DataFrame:
    """Return one row per asset, indexed by `asset_id`, from the output of `sort_by_precedence`."""
    state = apply_registration(_select_current_sightings(sightings), context)
    by_date = sightings.sort_values("rank", kind="stable").set_index("asset_id")
    dated = by_date["survey_id"][by_date["day"].notna()]
    for name, keep in (("first_seen", "first"), ("last_seen", "last")):
        surveys = dated[~dated.index.duplicated(keep)].reindex(state.index)
        state[name] = pd.Series(context.get_iso_dates(surveys.to_numpy()), state.index, object)
    missed_by = by_date["missed_by"][~by_date.index.duplicated("last")].reindex(state.index)
    state["presence"] = pd.Series(np.where(missed_by.isna(), "present", "missing"), state.index, object)
    state["origin"] = pd.Series("survey", state.index, object)
    if "rail" not in state:  # a run's sightings are positioned on the route, and include its error already
        for route_id, rows in state[state["route"].isin(list(context.routes))].groupby("route"):
            if (route := context.routes[route_id]).accuracy_m:
                state.loc[rows.index, "accuracy_m"] = route.add_centreline_error(rows["accuracy_m"]).round(2)
    return apply_confirmed_grades(state, context)


def flag_common_shifts(state: pd.DataFrame, sightings: pd.DataFrame) -> None:
    """Set `review`, in place, on the poles whose registration shift may hide that they were rebuilt."""
    is_current = sightings["survey_id"].to_numpy() == sightings["asset_id"].map(state["survey_id"])
    current_accuracy_m, known_accuracy_m = (
        sightings[mask].groupby("asset_id")["accuracy_m"].min().reindex(state.index)
        for mask in (is_current, ~is_current)
    )
    limit_m = _SHIFT_SIGMA_COUNT * np.hypot(current_accuracy_m, known_accuracy_m)
    shift_m = np.hypot(*state[SHIFT_XYZ[:2]].fillna(0).to_numpy(float).T)
    is_unexplained = shift_m > np.maximum(limit_m, ASSET_CLASSES["poles"].move_threshold_m)
    state.loc[is_unexplained, ["status", "review_reason"]] = ["review", _COMMON_SHIFT_REASON]


def _select_current_sightings(sightings: pd.DataFrame) -> pd.DataFrame:
    """Return the sighting that gives each asset's values, indexed by `asset_id`.

    A `normal` sighting overrides a fault or a suspected fault only if it is provably later.
    """
    current = sightings.drop_duplicates("asset_id", keep="last").set_index("asset_id")
    if "condition" not in sightings:
        return current
    fault_sightings = sightings[sightings["faulty"] | has_suspected_fault(sightings)].set_index("asset_id")
    selected = current.loc[fault_sightings.index]
    fault_sightings = fault_sightings[
        (selected["condition"] == "normal") & ~(fault_sightings["day"] < selected["day"])
    ]
    fault_sightings = fault_sightings[~fault_sightings.index.duplicated("last")].copy()
    fault_sightings.loc[fault_sightings["faulty"], ["status", "review_reason"]] = [
        "review",
        _UNDATED_FAULT_REASON,
    ]
    return pd.concat([current.drop(fault_sightings.index), fault_sightings]).reindex(current.index)


def has_suspected_fault(rows: pd.DataFrame) -> pd.Series:
    """Return whether each row has a `suspected_fault`, which is an optional field."""
    return rows.reindex(columns=["suspected_fault"])["suspected_fault"].notna()


def apply_confirmed_grades(rows: pd.DataFrame, context: UpdateContext) -> pd.DataFrame:
    """Set `steel_grade` and `grade_basis` of the `rows` whose sign is in `confirmed_signs`."""
    if "sign" not in rows:
        return rows
    confirmed = rows["sign"].isin(list(context.grades))
    return rows.assign(
        steel_grade=rows["steel_grade"].mask(confirmed, rows["sign"].map(context.grades)),
        grade_basis=rows["grade_basis"].mask(confirmed, "confirmed"),
    )


def is_informative(sightings: pd.DataFrame) -> pd.Series:
    """Return whether each sighting has an assessed condition or a reading, if its class has either."""
    if "condition" in sightings:
        return sightings["condition"].notna() & (sightings["condition"] != "not_assessable")
    if "steel_grade" in sightings:
        return sightings[[field.name for field in ROLLING_MARK_FIELDS]].notna().any(axis=1)
    return pd.Series(True, sightings.index)


def apply_registration(state: pd.DataFrame, context: UpdateContext) -> pd.DataFrame:
    """Add the stored registration shifts to the positions in `state`, and recompute the addresses."""
    if "shift_m" in state:
        rows = state[state["shift_m"].notna() & state["route"].isin(list(context.routes))]
        if rows.empty:
            return state
        moved = locate_by_measure(rows.assign(measure_m=rows["measure_m"] + rows["shift_m"]), context.routes)
    else:
        rows = state[state[SHIFT_XYZ[:2]].notna().any(axis=1)]
        if rows.empty:
            return state
        xyz = shapely.get_coordinates(rows["geom"].to_numpy(), include_z=True)
        xyz[:, :2] += rows[SHIFT_XYZ[:2]].fillna(0).to_numpy()
        rows = rows.assign(geom=shapely.points(xyz))
        moved = compute_address_fields(rows, context.routes).assign(geom=rows["geom"])
    state = state.copy()
    state.loc[moved.index, moved.columns] = moved
    return state
