"""Deriving the layer `changes`: the differences between each survey and the previous one."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import shapely

from rail_gis.inventory.assets.addressing import locate_by_measure
from rail_gis.inventory.assets.edit_detection import compare_cells
from rail_gis.inventory.assets.point_state import apply_registration
from rail_gis.inventory.assets.rail_segments import RailSegment, Reading, Renewal, find_conflicting_fields
from rail_gis.inventory.assets.register_overlay import Contradiction
from rail_gis.inventory.storage.tables import build_in_clause, coerce_column_types
from rail_gis.inventory.storage.update_context import UpdateContext
from rail_gis.schema.asset_classes import ASSET_CLASSES
from rail_gis.schema.layers import ADDRESS_FIELDS, CHANGES, PAST_DECISIONS, Layer

_LOCATION_COLUMNS = ["geom", "rail", *(field.name for field in ADDRESS_FIELDS)]
_RETIRED_FIELDS = ["change", "doubt"]
_KEY_COLUMNS = ["field", "layer", "asset_id", "survey_id", "track", "rail"]
_AMBIGUOUS_REASON = "nothing ties the two runs to the same sleeper, so this may be its neighbour"


def store_changes(context: UpdateContext, rows: pd.DataFrame, where: str, parameters: Sequence[Any]) -> None:
    """Replace the changes that `where` selects by `rows`. A recurring change keeps its row.

    A row that no longer holds stays if a user annotated it, with NULL as its `change`.
    """
    tables = context.tables
    old = tables.read_rows(CHANGES, where, parameters)
    if rows.empty:
        tables.retire_rows(CHANGES, old, _RETIRED_FIELDS)
        return
    rows = rows.assign(
        surveyed_on=context.get_iso_dates(rows["survey_id"].to_numpy()),
        earlier_on=context.get_iso_dates(rows["earlier_survey_id"].to_numpy()),
    )
    rows = coerce_column_types(
        CHANGES, rows.reset_index(drop=True).assign(geom=shapely.force_2d(rows["geom"].to_numpy()))
    )
    indices = _build_change_keys(old).get_indexer(_build_change_keys(rows))
    recurring = rows[indices >= 0].set_axis(old.index[indices[indices >= 0]])
    tables.retire_rows(CHANGES, old.drop(recurring.index), _RETIRED_FIELDS)
    tables.update_rows(
        CHANGES,
        recurring[
            compare_cells(recurring, old.loc[recurring.index], ["geom", *CHANGES.field_names]).any(axis=1)
        ],
    )
    tables.insert_rows(CHANGES, rows[indices < 0])


def detect_point_changes(
    layer: Layer, sightings: pd.DataFrame, assets: pd.DataFrame, context: UpdateContext
) -> pd.DataFrame:
    """Return the changes in `sightings`, sorted by `sort_by_precedence`. `assets` include edits."""
    if sightings["asset_id"].is_unique and sightings[["new_since", "missed_by"]].isna().all(axis=None):
        return pd.DataFrame()
    asset = assets.reindex(sightings["asset_id"])
    is_retained = (asset["status"] != "rejected").to_numpy()
    is_confirmed = (
        (asset["status"] == "confirmed") & (asset["survey_id"] == sightings["survey_id"].to_numpy())
    ).to_numpy()
    review_reason = (
        sightings["review_reason"]
        .fillna("it is to be reviewed")
        .where((sightings["status"] == "review") & ~is_confirmed, None)
    )
    sightings = sightings.assign(doubt=review_reason)[is_retained]
    # Assets with only uncertain sightings are left to the review queue, except new poles.
    is_accepted = sightings["asset_id"].isin(assets.index[assets["status"] == "confirmed"])
    is_accepted |= sightings["doubt"].isna().groupby(sightings["asset_id"]).transform("any")
    frames = [
        _detect_new_assets(sightings[is_accepted | (layer.name == "poles")]),
        _detect_missing_assets(sightings[is_accepted]),
    ]
    if "moved_m" in sightings:
        frames.append(_detect_moves(sightings, context))
    if ASSET_CLASSES[layer.name].fault_values:
        frames.append(_detect_condition_changes(sightings, assets, context))
    rows = pd.concat(
        [
            rows.reindex(columns=CHANGES.field_names)
            .drop(columns=_LOCATION_COLUMNS[1:])
            .dropna(axis=1, how="all")
            for rows in frames
        ],
        ignore_index=True,
    )
    if rows.empty:
        return rows
    return rows.join(assets[assets.columns.intersection(_LOCATION_COLUMNS)], "asset_id").assign(
        layer=layer.name
    )


def detect_renewal_changes(
    renewals: Sequence[Renewal],
    asset_ids: Mapping[RailSegment, str],
    sightings: pd.DataFrame,
    assets: pd.DataFrame,
    context: UpdateContext,
) -> pd.DataFrame:
    current, previous = (
        sightings.loc[[getattr(r, name).fid for r in renewals]] for name in ("sighting", "earlier")
    )
    new, old = (
        assets.reindex([asset_ids.get(getattr(r, name)) for r in renewals]) for name in ("new", "old")
    )
    rows = current[_LOCATION_COLUMNS].assign(
        change=["contradicted" if _contradicts_work(renewal) else "changed" for renewal in renewals],
        layer="rail_segments",
        field="rail",
        asset_id=new.index,
        old_value=[_format_reading(row) for row in old.to_dict("records")],
        new_value=[_format_reading(row) for row in new.to_dict("records")],
        survey_id=current["survey_id"],
        earlier_survey_id=previous["survey_id"].to_numpy(),
        doubt=[
            None if status == "confirmed" else _get_renewal_review_reason(r)
            for r, status in zip(renewals, new["status"], strict=True)
        ],
        measure_from_m=[renewal.from_m for renewal in renewals],
        measure_to_m=[renewal.to_m for renewal in renewals],
    )
    later = context.get_days(previous["survey_id"].to_numpy()) < context.get_days(
        current["survey_id"].to_numpy()
    )
    return locate_intervals(rows[later & (new["status"] != "rejected").to_numpy()], context)


def describe_contradictions(
    contradictions: Sequence[Contradiction],
    asset_ids: Mapping[RailSegment, str],
    sightings: pd.DataFrame,
    assets: pd.DataFrame,
    context: UpdateContext,
) -> pd.DataFrame:
    """Return a row of `changes` for each field in which a rail segment contradicts a register."""
    contradictions = [item for item in contradictions if item.segment in asset_ids]
    segments = assets.loc[[asset_ids[item.segment] for item in contradictions]]
    stated = [
        {**item.entry.reading, "laid_year": item.entry.laid_year}[item.field] for item in contradictions
    ]
    observed = [item.segment.reading[item.field.removeprefix("laid_")] for item in contradictions]
    rows = segments[[*_LOCATION_COLUMNS, "survey_id"]].assign(
        change="contradicted",
        layer="rail_segments",
        asset_id=segments.index,
        field=[item.field for item in contradictions],
        old_value=[str(value).removesuffix(".0") for value in stated],
        new_value=[str(value).removesuffix(".0") for value in observed],
        earlier_survey_id=sightings["survey_id"][[item.entry.fid for item in contradictions]].to_numpy(),
        doubt=np.where(segments["status"] == "review", "the reading is in doubt", np.array(None)),
        measure_from_m=[max(item.segment.from_m, item.entry.from_m) for item in contradictions],
        measure_to_m=[min(item.segment.to_m, item.entry.to_m) for item in contradictions],
    )
    return locate_intervals(rows[segments["status"] != "rejected"], context)


def locate_intervals(rows: pd.DataFrame, context: UpdateContext) -> pd.DataFrame:
    """Add the km of each interval's ends, and the point and address of its midpoint."""
    rows = rows[rows["route"].isin(list(context.routes))].reset_index(drop=True)
    midpoints_m = (rows["measure_from_m"] + rows["measure_to_m"]) / 2
    ends = {
        f"km_{end}": locate_by_measure(rows.assign(measure_m=rows[f"measure_{end}_m"]), context.routes)["km"]
        for end in ("from", "to")
    }
    return rows.assign(**locate_by_measure(rows.assign(measure_m=midpoints_m), context.routes), **ends)


def _build_change_keys(rows: pd.DataFrame) -> pd.Index:
    keys = rows[_KEY_COLUMNS].fillna("").astype(str)
    count = keys.loc[rows["measure_m"].sort_values().index].groupby(_KEY_COLUMNS).cumcount()
    return pd.MultiIndex.from_frame(keys.assign(count=count))


def _detect_new_assets(sightings: pd.DataFrame) -> pd.DataFrame:
    new = sightings[sightings["new_since"].notna()]
    has_reappeared = (
        new["rank"] > sightings.groupby("asset_id")["rank"].min().reindex(new["asset_id"]).to_numpy()
    )
    return new.assign(
        change="new",
        field="presence",
        old_value=has_reappeared.map({True: "missing", False: None}),
        new_value="present",
        earlier_survey_id=new["new_since"],
        doubt=new["doubt"].mask(
            has_reappeared, "it was seen here before, so the survey between may have overlooked it"
        ),
    )


def _detect_missing_assets(sightings: pd.DataFrame) -> pd.DataFrame:
    missing = sightings[sightings["missed_by"].notna()]
    return missing.assign(
        change="missing",
        field="presence",
        old_value="present",
        new_value="missing",
        survey_id=missing["missed_by"],
        earlier_survey_id=missing["survey_id"],
        doubt=missing["doubt"].mask(missing["doubt"].notna(), "it was in doubt when last seen"),
    )


def _pair_with_previous(sightings: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Pair each asset's highest-precedence sighting of each day with that of its previous survey day."""
    daily = sightings[sightings["is_informative"] & sightings["day"].notna()].drop_duplicates(
        ["asset_id", "day"], keep="last"
    )
    before = pd.Series(np.arange(len(daily))).groupby(daily["asset_id"].to_numpy()).shift().dropna()
    return daily.iloc[before.index], daily.iloc[before.to_numpy(int)]


def _combine_review_reasons(current: pd.DataFrame, previous: pd.DataFrame) -> pd.Series:
    return current["doubt"].mask(
        current["doubt"].isna() & previous["doubt"].notna().to_numpy(), "the earlier sighting was in doubt"
    )


def _detect_moves(sightings: pd.DataFrame, context: UpdateContext) -> pd.DataFrame:
    current, previous = _pair_with_previous(sightings)
    moved = current["moved_m"].notna().to_numpy()
    current, previous = (
        apply_registration(current[moved], context),
        apply_registration(previous[moved], context),
    )
    old, new = ([f"{point.x:.2f} {point.y:.2f}" for point in rows["geom"]] for rows in (previous, current))
    return current.assign(
        change="moved",
        field="position",
        old_value=old,
        new_value=new,
        distance_m=current["moved_m"],
        earlier_survey_id=previous["survey_id"].to_numpy(),
        doubt=_combine_review_reasons(current, previous),
    )


def _detect_condition_changes(
    sightings: pd.DataFrame, assets: pd.DataFrame, context: UpdateContext
) -> pd.DataFrame:
    """Return the changes of `condition`. A user's correction replaces the detected value."""
    now, previous = _pair_with_previous(sightings)
    past = context.tables.read_rows(PAST_DECISIONS, *build_in_clause("asset_id", assets.index))
    differ = (now["condition"].to_numpy() != previous["condition"].to_numpy()) | now["asset_id"].isin(
        past["asset_id"]
    ).to_numpy()
    now, previous = now[differ], previous[differ]
    current = assets.loc[now["asset_id"].unique(), ["survey_id", "condition"]].reset_index(names="asset_id")
    corrected = pd.concat([past, current]).groupby(["asset_id", "survey_id"])["condition"].last()
    old, new = (
        corrected.reindex(pd.MultiIndex.from_frame(rows[["asset_id", "survey_id"]]))
        .set_axis(rows.index)
        .fillna(rows["condition"])
        .to_numpy()
        for rows in (previous, now)
    )
    rows = now.assign(
        change="changed",
        field="condition",
        old_value=old,
        new_value=new,
        earlier_survey_id=previous["survey_id"].to_numpy(),
        doubt=_combine_review_reasons(now, previous).mask(
            now.get("loose", pd.Series(0, now.index)) == 1, _AMBIGUOUS_REASON
        ),
    )
    was_false_alarm = (
        (new == "normal") & previous["doubt"].notna().to_numpy() & ~now["asset_id"].isin(past["asset_id"])
    )
    return rows[(old != new) & ~was_false_alarm]


def _format_reading(segment: Reading) -> str | None:
    year = f"{segment['year']:.0f}" if pd.notna(segment["year"]) else None
    grade = segment["steel_grade"] if pd.notna(segment["steel_grade"]) else segment["sign"]
    return (
        " ".join(
            str(value) for value in (segment["mill"], grade, year, segment["profile"]) if pd.notna(value)
        )
        or None
    )


def _contradicts_work(renewal: Renewal) -> bool:
    """Return whether the run found other rail than completed work laid, and not a later renewal."""
    work = renewal.earlier
    return work.origin == "work" and renewal.sighting.reading.get("year", 0) <= (work.laid_year or 0)


def _get_renewal_review_reason(renewal: Renewal) -> str | None:
    old, new = renewal.earlier.reading, renewal.sighting.reading
    if renewal.sighting.needs_review or renewal.earlier.needs_review:
        return "one of the two readings is in doubt"
    if _contradicts_work(renewal):
        return None
    if new.get("year", 9999) < old.get("year", 0):
        return "it reads as older than the rail before it, so one may be misread"
    if len(other := find_conflicting_fields(old, new)) == 1 and other != ["year"]:
        return f"only its {other[0].replace('_', ' ')} reads differently, so one may be misread"
    return None
