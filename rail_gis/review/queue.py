"""The review queue: the assets that need a decision, in order of consequence."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_args

import numpy as np
import pandas as pd

from rail_gis.array_types import Array
from rail_gis.inventory.linking.matching import NEXT_SLEEPER_M, SAME_SLEEPER_M
from rail_gis.inventory.routes import find_route
from rail_gis.inventory.storage.tables import Tables, build_in_clause
from rail_gis.inventory.transaction import open_transaction
from rail_gis.review.actions import ReviewAction, list_actions
from rail_gis.review.descriptions import describe_asset
from rail_gis.schema.asset_classes import ASSET_CLASSES, AssetClass, Consequence
from rail_gis.schema.layers import ASSETS

CONSEQUENCES: tuple[Consequence, ...] = get_args(Consequence)
_SAFETY_RANK, _FAULT_RANK = CONSEQUENCES.index("safety"), CONSEQUENCES.index("fault")

_INTERVAL_LENGTH_M = 100.0
_PRESENT_FILTER = "coalesce(presence, 'present') = 'present' AND status IS NOT 'rejected'"
# A decision that predates the survey that missed the asset does not cover its absence.
_MISSING_FIDS_QUERY = """SELECT fid FROM {layer} LEFT JOIN (
        SELECT asset_id, max(surveyed_on) AS missed_on FROM changes
        WHERE change = 'missing' AND layer = '{layer}' GROUP BY asset_id) USING (asset_id)
    WHERE presence = 'missing' AND status IS NOT 'rejected'
        AND coalesce(substr(reviewed_at, 1, 10), '') < coalesce(missed_on, date(last_seen, '+1 day'), '0')"""


@dataclass(frozen=True)
class ReviewItem:
    """An asset that needs a decision.

    Attributes:
        layer: The asset layer.
        fid: The row number in `layer`.
        asset_id: The ID to pass to `record_decisions`.
        title: A short description of the asset.
        consequence: `safety`, `fault`, `planning` or `record`.
        why: The reason for review.
        doubt: An uncertainty score from 0 to 1; above 0.5 if the status is `review`.
        status: The asset's status.
        km_text: The asset's chainage.
        fields: The fields to offer for editing, the most likely first.
        actions: The actions that apply, each with `name`, `label`, `description` and its field `updates`.
    """

    layer: str
    fid: int
    asset_id: str
    title: str
    consequence: Consequence
    why: str
    doubt: float
    status: str | None
    km_text: str | None
    fields: list[str]
    actions: list[ReviewAction]


@dataclass(frozen=True)
class ReviewInterval:
    """The items of one consequence on 100 m of one track.

    Attributes:
        title: The route, track and chainage interval as text.
        route: The route's ID, or None for assets on no route.
        track: The track's name.
        consequence: The consequence of all its items.
        items: The items: those with a thumbnail first, and of them the most uncertain.
    """

    title: str
    route: str | None
    track: str | None
    consequence: Consequence
    items: list[ReviewItem]


@dataclass(frozen=True)
class UnconfirmedSign:
    """A grade mark whose steel grade is unconfirmed.

    Attributes:
        sign: The grade mark, such as `[SL+S]`.
        steel_grade: The assumed grade, if there is one.
        marks: The number of rolling marks that have it.
        pieces: The number of rail segments that have it.
        length_m: The total length of those segments.
        asset_id: The rolling mark with the highest confidence.
    """

    sign: str
    steel_grade: str | None
    marks: int
    pieces: int
    length_m: float
    asset_id: str | None


@dataclass(frozen=True)
class ReviewQueue:
    """The result of `review_queue`.

    Attributes:
        inventory: The inventory's path.
        total: The number of items in the queue.
        listed: The number of items in `stretches`.
        counts: The number of items in the queue by consequence.
        site_visits: The number of undecided assets that are omitted because they await a site visit.
        stretches: The first `listed` items, grouped by track interval.
        signs: The unconfirmed grade marks, by descending rail length.
    """

    inventory: str
    total: int
    listed: int
    counts: dict[str, int]
    site_visits: int
    stretches: list[ReviewInterval]
    signs: list[UnconfirmedSign]


def review_queue(inventory: Path | str, *, route: str | None = None, limit: int = 500) -> ReviewQueue:
    """List the assets that need a decision, ordered by consequence, then by what `adapt` learns most from.

    Args:
        inventory: The inventory's GeoPackage.
        route: A route ID to filter by. None includes all assets.
        limit: The maximum number of items to list, or 0 for all. It does not affect the counts.

    Returns:
        The items, their counts and the unconfirmed grade marks.
    """
    route_id = find_route(Path(inventory), route).route_id if route else None
    with open_transaction(Path(inventory), write=False) as tables:
        rows = pd.concat(
            [_read_undecided(tables, asset_class, route_id) for asset_class in ASSET_CLASSES.values()],
            ignore_index=True,
        )
        signs = _read_unconfirmed_signs(tables, route_id)
    awaits_visit = rows["site_visit"] == 1
    queue = _sort_by_priority(rows[~awaits_visit])
    listed = queue.head(limit) if limit > 0 else queue
    rows_by_interval: dict[int, list[dict[str, Any]]] = {}
    for row in listed.astype(object).where(listed.notna(), None).to_dict("records"):
        rows_by_interval.setdefault(row["interval"], []).append(row)
    return ReviewQueue(
        inventory=str(inventory),
        total=len(queue),
        listed=len(listed),
        counts={name: int((queue["rank"] == rank).sum()) for rank, name in enumerate(CONSEQUENCES)},
        site_visits=int(awaits_visit.sum()),
        stretches=[_build_interval(group) for group in rows_by_interval.values()],
        signs=signs,
    )


def build_fault_filter(asset_class: AssetClass) -> str:
    """Return an SQL condition that selects the faulty assets of a class that has a `condition`."""
    return f"condition IN ({', '.join(map(repr, asset_class.fault_values))})"


def _read_undecided(tables: Tables, asset_class: AssetClass, route_id: str | None) -> pd.DataFrame:
    """Return the class's queued assets, with `fid`, `layer`, `rank`, `uncertainty` and `priority` added."""
    layer, needs_review = ASSETS[asset_class.name], "status = 'review'"
    if asset_class.fault_values:
        needs_review += f" OR status IS NOT 'confirmed' AND {build_fault_filter(asset_class)}"
    where = f"{_PRESENT_FILTER} AND ({needs_review})"
    if asset_class.missing_priority:
        where += f" OR fid IN ({_MISSING_FIDS_QUERY.format(layer=layer.name)})"
    rows = tables.read_rows(layer, f"({where}) AND (?1 IS NULL OR route = ?1)", [route_id])
    rows = rows[layer.field_names].reset_index(names="fid")
    if "consecutive_faults" in rows:
        counts = _count_consecutive_faults(tables, asset_class).reindex(rows["fid"]).to_numpy()
        rows["consecutive_faults"] = np.fmax(rows["consecutive_faults"], counts)
    uncertainty = ((rows["status"] == "review") + (1 - rows["confidence"].fillna(0.5).clip(0, 1))) / 2
    # `adapt` learns most from an uncertain asset, and nothing from one without a thumbnail.
    id_filter, parameters = build_in_clause("asset_id", rows["asset_id"])
    query = f"SELECT DISTINCT asset_id FROM observations WHERE {id_filter} AND crop NOT NULL"
    return rows.assign(
        layer=layer.name,
        rank=_compute_ranks(asset_class, rows),
        uncertainty=uncertainty,
        priority=uncertainty + rows["asset_id"].isin(tables.query_column(query, parameters)),
    )


def _count_consecutive_faults(tables: Tables, asset_class: AssetClass) -> pd.Series:
    """Return, by `fid`, the number of consecutive faulty sleepers around each fault, across all surveys."""
    query = f"""SELECT fid, route, track, rail, measure_m FROM {asset_class.name}
        WHERE {_PRESENT_FILTER} AND {build_fault_filter(asset_class)}
        ORDER BY route, track, rail, measure_m"""
    faults = pd.read_sql(query, tables.db, "fid").astype({"measure_m": float})
    steps_m = faults.groupby(["route", "track", "rail"], dropna=False)["measure_m"].diff().fillna(np.inf)
    return (steps_m > SAME_SLEEPER_M).groupby((steps_m > NEXT_SLEEPER_M).cumsum()).transform("sum")


def _compute_ranks(asset_class: AssetClass, rows: pd.DataFrame) -> Array:
    """Return each row's index into `CONSEQUENCES`."""
    rows = rows.reindex(columns=["condition", "suspected_fault", "consecutive_faults", "presence"])
    is_faulty = rows["condition"].isin(asset_class.fault_values)
    is_suspected = rows["suspected_fault"].notna() & (rows["condition"] == "not_assessable")
    default_rank = CONSEQUENCES.index(asset_class.review_priority)
    ranks = np.where(is_faulty | is_suspected, min(default_rank, _FAULT_RANK), default_rank)
    ranks[is_faulty & (rows["consecutive_faults"] > 1)] = _SAFETY_RANK
    ranks[rows["presence"] == "missing"] = CONSEQUENCES.index(asset_class.missing_priority or "record")
    return ranks


def _sort_by_priority(rows: pd.DataFrame) -> pd.DataFrame:
    keys = [rows["rank"], rows["route"], rows["track"], rows["measure_m"] // _INTERVAL_LENGTH_M]
    intervals = rows.groupby(keys, dropna=False)
    rows = rows.assign(interval=intervals.ngroup(), max_priority=intervals["priority"].transform("max"))
    order = ["rank", "max_priority", "interval", "priority", "measure_m"]
    return rows.sort_values(order, ascending=[True, False, True, False, True])


def _build_interval(rows: list[dict[str, Any]]) -> ReviewInterval:
    route, track = rows[0]["route"], rows[0]["track"]
    by_measure = sorted(rows, key=lambda row: row["measure_m"] or 0)
    extent = " to ".join(dict.fromkeys(str(row["km_text"]) for row in (by_measure[0], by_measure[-1])))
    title = f"{route}{f' track {track}' if track else ''}, km {extent}" if route else "Not on a route"
    return ReviewInterval(title, route, track, CONSEQUENCES[rows[0]["rank"]], list(map(_build_item, rows)))


def _build_item(row: dict[str, Any]) -> ReviewItem:
    is_missing = row["presence"] == "missing"
    return ReviewItem(
        layer=row["layer"],
        fid=row["fid"],
        asset_id=row["asset_id"],
        title=("Missing: " if is_missing else "") + describe_asset(row["layer"], row),
        consequence=CONSEQUENCES[row["rank"]],
        why=_format_reason(row),
        doubt=round(row["uncertainty"], 3),
        status=row["status"],
        km_text=row["km_text"],
        fields=["presence"] if is_missing else list(ASSET_CLASSES[row["layer"]].correctable_fields),
        actions=list_actions(row["layer"], row),
    )


def _format_reason(row: dict[str, Any]) -> str:
    if row["presence"] == "missing":
        return (
            f"last seen on {row['last_seen']}, and not detected by a later survey that covered its position"
        )
    reasons = [row["review_reason"] if row["status"] == "review" else None]
    is_faulty = row["condition"] in ASSET_CLASSES[row["layer"]].fault_values
    if is_faulty and (row["consecutive_faults"] or 0) > 1:
        reasons.insert(0, f"faults on {row['consecutive_faults']:.0f} sleepers in a row")
    if row["condition"] == "not_assessable" and row["suspected_fault"]:
        reasons.insert(0, f"it may have a {row['suspected_fault'].replace('_', ' ')}")
    return "; ".join(filter(None, reasons)) or ("unconfirmed fault" if is_faulty else "marked for review")


def _read_unconfirmed_signs(tables: Tables, route_id: str | None) -> list[UnconfirmedSign]:
    where = f"""{_PRESENT_FILTER} AND (?1 IS NULL OR route = ?1) AND sign <> ''
        AND (grade_basis = 'unverified' OR steel_grade IS NULL)"""
    # SQLite takes a non-aggregate column from the row that has the maximum.
    query = f"""
        SELECT sign, max(steel_grade), sum(marks), sum(segments), round(total(length_m), 1), max(asset_id)
        FROM (SELECT sign, steel_grade, count(*) AS marks, 0 AS segments, 0 AS length_m, asset_id,
                max(coalesce(confidence, 0)) FROM rolling_marks WHERE {where} GROUP BY sign
            UNION ALL SELECT sign, steel_grade, 0, 1, length_m, NULL, 0 FROM rail_segments WHERE {where})
        GROUP BY sign ORDER BY total(length_m) DESC, sum(marks) DESC, sign"""
    return [UnconfirmedSign(*row) for row in tables.db.execute(query, [route_id])]
