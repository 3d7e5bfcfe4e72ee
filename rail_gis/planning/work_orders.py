"""Storage of work items in the layer `work_orders`, preserving the rows that represent the same work."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import shapely

from rail_gis import formatting
from rail_gis.array_types import Array
from rail_gis.geo.linear_referencing.interval_join import RAIL_KEY_COLUMNS
from rail_gis.geo.linear_referencing.route import Route, compute_addresses
from rail_gis.inventory.assets.edit_detection import compare_cells
from rail_gis.inventory.storage.tables import Tables, coerce_column_types
from rail_gis.planning.closed_orders import CLOSED_STATES, is_rule_generated, parse_id_list
from rail_gis.planning.inputs import INTERVAL_COLUMNS, PlanningInputs, iter_route_indices
from rail_gis.planning.work_item import PRIORITY_DUE, RuleContext, WorkItem
from rail_gis.schema.planning_layers import ORDER_KINDS, ORDER_RULES, WORK_ORDERS

_ORDER_ID = re.compile(r"WO-(\d+)")
_POINT_ORDER_LENGTH_M = 1.0
_PRESERVED_FIELDS = ["order_id", "state", "notes", "done_on", "planned_year"]


def read_orders(tables: Tables, routes: Mapping[str, Route]) -> pd.DataFrame:
    """Read `work_orders`, with normalized states and with addresses recomputed from geometry on `routes`."""
    orders = tables.read_rows(WORK_ORDERS)
    # Editors without the value list let users type `Done`.
    states = [(state or "").strip().lower() or "open" for state in orders["state"]]
    orders["state"] = pd.Series(states, orders.index, object)
    orders.loc[~orders["kind"].isin(ORDER_KINDS), "kind"] = "repair"
    # A pasted row has its original's number, and becomes a manual order.
    pasted = orders["order_id"].notna() & orders["order_id"].duplicated()
    orders.loc[pasted, ["order_id", "rule"]] = None
    _update_measures(orders, routes)
    return update_km_fields(orders, routes)


def is_pending(orders: pd.DataFrame) -> pd.Series:
    """Return a mask of the rows of `work_orders` that are neither closed nor obsolete."""
    return ~orders["state"].isin(CLOSED_STATES) & (orders["needed"] != 0)


def get_fixed_years(orders: pd.DataFrame, year: int) -> pd.Series:
    """Return the year in which the user scheduled each order, `year` at the earliest; NaN if none."""
    return orders["planned_year"].where(orders["state"] == "scheduled").clip(lower=year)


def select_intervals(rows: pd.DataFrame) -> pd.DataFrame:
    """Return the columns of orders or rail segments that `interval_join` takes."""
    return rows[[*RAIL_KEY_COLUMNS, *INTERVAL_COLUMNS]].set_axis(
        [*RAIL_KEY_COLUMNS, "from_m", "to_m"], axis=1
    )


def merge_work_orders(
    context: RuleContext, work_items: Sequence[WorkItem], stored: pd.DataFrame, last_number: int
) -> pd.DataFrame:
    """Merge `work_items` with the `stored` orders, and number new orders from above `last_number`.

    Returns:
        All orders, with the pending ones in order of rank. New orders have a negative `fid`.
    """
    work_items = sorted(work_items, key=_get_sort_key)
    candidates = stored[~stored["state"].isin(CLOSED_STATES) & is_rule_generated(stored)]
    fids = _match_stored_orders(work_items, candidates)
    generated = _build_order_rows(context, work_items).set_axis(pd.Index(fids, dtype=int))
    matched = generated.index[generated.index > 0]
    generated.loc[matched, _PRESERVED_FIELDS] = stored.loc[matched, _PRESERVED_FIELDS]

    unmatched = stored.drop(matched)
    user_columns = stored.columns.difference(["geom", *WORK_ORDERS.field_names])
    has_user_data = unmatched[["notes", "done_on", *user_columns]].replace("", None).notna().any(axis=1)
    is_obsolete = unmatched.index.isin(candidates.index)
    unmatched.loc[is_obsolete, "needed"] = 0
    unmatched = unmatched[~is_obsolete | has_user_data | (unmatched["state"] != "open")]
    is_manual = ~is_rule_generated(unmatched)
    defaults = {"priority": PRIORITY_DUE, "due_year": context.year, "currency": context.rules.currency}
    unmatched.loc[is_manual] = unmatched[is_manual].fillna(defaults)

    orders = coerce_column_types(WORK_ORDERS, pd.concat([generated, unmatched[generated.columns]]))
    orders = orders.sort_values(["priority", "due_year"], kind="stable")
    unnumbered = orders["order_id"].isna() | (orders["order_id"] == "")
    first = max(last_number, get_max_order_number(stored)) + 1
    orders.loc[unnumbered, "order_id"] = [f"WO-{n:04}" for n in range(first, first + unnumbered.sum())]
    orders.loc[~is_pending(orders) & (orders["state"] != "done"), ["site", "cost_by_year"]] = [np.nan, None]
    orders["rank"] = orders[is_pending(orders)].groupby("kind").cumcount() + 1
    return orders


def get_max_order_number(orders: pd.DataFrame) -> int:
    numbers = (_ORDER_ID.fullmatch(order_id or "") for order_id in orders["order_id"])
    return max((int(number[1]) for number in numbers if number), default=0)


def write_orders(tables: Tables, orders: pd.DataFrame) -> None:
    """Store `orders`. Rows are updated in place, which preserves users' columns and joins on `fid`."""
    stored = tables.read_rows(WORK_ORDERS)
    tables.delete_rows(WORK_ORDERS, stored.index.difference(orders.index).tolist())
    existing = orders[orders.index > 0]
    changed = compare_cells(stored.loc[existing.index], existing, ["geom", *WORK_ORDERS.field_names]).any(
        axis=1
    )
    tables.update_rows(WORK_ORDERS, existing[changed])
    tables.insert_rows(WORK_ORDERS, orders[orders.index < 0])


def _update_measures(orders: pd.DataFrame, routes: Mapping[str, Route]) -> None:
    with_geometry = orders[orders["geom"].notna()]
    without_route = with_geometry[with_geometry["route"].isna()]
    starts = shapely.get_coordinates(shapely.get_point(without_route["geom"].to_numpy(), 0))
    route_ids = compute_addresses(list(routes.values()), starts)["route"]
    orders.loc[without_route.index, "route"] = route_ids.to_numpy(object, na_value=None)
    located = orders.loc[with_geometry.index]
    lines, intervals_m = located["geom"].to_numpy(), located[INTERVAL_COLUMNS].to_numpy(copy=True)
    for route, indices in iter_route_indices(located, routes):
        current_m = route.project_line_ends(lines[indices])
        moved = ~(np.abs(current_m - intervals_m[indices]) <= _POINT_ORDER_LENGTH_M).all(axis=1)
        intervals_m[indices[moved]] = current_m[moved].round(2)
    orders.loc[located.index, INTERVAL_COLUMNS] = intervals_m


def _get_sort_key(work_item: WorkItem) -> tuple[float | str, ...]:
    rule = ORDER_RULES.index(work_item.rule)
    return (
        work_item.priority,
        work_item.due_year,
        rule,
        -work_item.severity,
        work_item.rail_key.route or "",
        0 if math.isnan(work_item.from_m) else work_item.from_m,
    )


def _match_stored_orders(work_items: Sequence[WorkItem], orders: pd.DataFrame) -> list[int]:
    """Return each item's `fid`: that of an order on the same assets, or a negative one if there is none.

    Orders of the same rule and kind, and with more overlap, are preferred.
    """
    rows, by_asset = {order.Index: order for order in orders.itertuples()}, defaultdict(list)
    for order in rows.values():
        for asset_id in parse_id_list(order.asset_ids):
            by_asset[asset_id].append(order.Index)
    pairs = []
    for index, work_item in enumerate(work_items):
        for fid, shared in Counter(
            fid for asset_id in work_item.asset_ids for fid in by_asset[asset_id]
        ).items():
            order = rows[fid]
            same_rule = order.rule == work_item.rule
            overlap_m = min(work_item.to_m, order.measure_to_m) - max(work_item.from_m, order.measure_from_m)
            along_rail = work_item.unit == order.unit == "m"
            if overlap_m > 0 if along_rail else same_rule or _are_fastener_rules(work_item.rule, order.rule):
                pairs.append(
                    (
                        same_rule,
                        order.kind == work_item.kind,
                        overlap_m if along_rail else shared,
                        -fid,
                        -index,
                    )
                )
    fids, taken = [-1 - index for index in range(len(work_items))], set()
    for *_, fid, index in sorted(pairs, reverse=True):
        if fids[-index] < 0 and fid not in taken:
            fids[-index] = -fid
            taken.add(fid)
    return fids


def _are_fastener_rules(*rules: str) -> bool:
    return set(rules) <= {"loose_rail", "fastener_fault"}


class _AssetLookup:
    """The owner's ID and the origin of each asset."""

    def __init__(self, inputs: PlanningInputs) -> None:
        self._owner_ids = dict(zip(inputs.defects["defect_id"], inputs.defects["owner_id"], strict=True))
        self._register_only: set[str] = set()
        for rows in inputs.asset_frames:
            self._owner_ids.update(zip(rows["asset_id"].tolist(), rows["owner_id"].tolist(), strict=True))
            self._register_only.update(rows["asset_id"][rows["origin"] == "register"].tolist())

    def cite_assets(self, work_item: WorkItem) -> dict[str, Any]:
        """Return the fields `owner_ids`, `register_only` and `reason` of the item's order."""
        owner_ids = list(dict.fromkeys(filter(None, map(self._owner_ids.get, work_item.asset_ids))))
        is_register_only = not self._register_only.isdisjoint(work_item.asset_ids)
        notes = [
            owner_ids and f"asset number{'s' * (len(owner_ids) > 1)} {formatting.format_list(owner_ids, 4)}",
            is_register_only and "from the register, not surveyed",
        ]
        note = ", ".join(map(str, filter(None, notes)))
        return {
            "owner_ids": ", ".join(owner_ids) or None,
            "register_only": int(is_register_only),
            "reason": f"{work_item.reason} {note[0].upper()}{note[1:]}." if note else work_item.reason,
        }


def _build_order_rows(context: RuleContext, work_items: Sequence[WorkItem]) -> pd.DataFrame:
    copied = ("kind", "priority", "action", "quantity", "unit", "cost", "due_year", "rule", "layer")
    assets = _AssetLookup(context.inputs)
    rows = [
        {name: getattr(work_item, name) for name in copied}
        | work_item.rail_key._asdict()
        | assets.cite_assets(work_item)
        | {
            "state": "open",
            "needed": 1,
            "currency": None if work_item.cost is None else context.rules.currency,
            "measure_from_m": round(work_item.from_m, 2),
            "measure_to_m": round(work_item.to_m, 2),
            "offset_m": round(work_item.offset_m, 2),
            "other_rules": ",".join(work_item.other_rules) or None,
            "asset_ids": ",".join(work_item.asset_ids),
            "survey_ids": ",".join(sorted(work_item.survey_ids)) or None,
            "found_on": context.get_latest_date(work_item.survey_ids) or None,
        }
        for work_item in work_items
    ]
    frame = pd.DataFrame(rows, columns=["geom", *WORK_ORDERS.field_names], dtype=object)
    frame["geom"] = _build_geometries(work_items, context.inputs.routes)
    return update_km_fields(coerce_column_types(WORK_ORDERS, frame), context.inputs.routes)


def _build_geometries(work_items: Sequence[WorkItem], routes: Mapping[str, Route]) -> Array:
    """Return each item's line along its route or, without a route, a short line through its point."""
    lines, indices_by_route = np.empty(len(work_items), object), defaultdict(list)
    for index, work_item in enumerate(work_items):
        if work_item.rail_key.route in routes and not math.isnan(work_item.from_m):
            indices_by_route[str(work_item.rail_key.route)].append(index)
        else:
            x, y, half_m = work_item.point.x, work_item.point.y, _POINT_ORDER_LENGTH_M / 2
            lines[index] = shapely.LineString([(x - half_m, y), (x + half_m, y)])
    positions_m = np.array([(item.from_m, item.to_m, item.offset_m) for item in work_items], float)
    for route_id, indices in indices_by_route.items():
        from_m, to_m, offset_m = positions_m[indices].T
        padding_m = (_POINT_ORDER_LENGTH_M - (to_m - from_m)).clip(0) / 2
        lines[indices] = routes[route_id].centreline.extract_lines(
            from_m - padding_m, to_m + padding_m, np.nan_to_num(offset_m)
        )
    return lines


def update_km_fields(rows: pd.DataFrame, routes: Mapping[str, Route]) -> pd.DataFrame:
    """Set `km_text`, `km_from` and `km_to` in place from `route` and the measures, and return `rows`."""
    located = rows[rows["route"].isin(list(routes)) & rows[INTERVAL_COLUMNS].notna().all(axis=1)]
    intervals_m = located[INTERVAL_COLUMNS].to_numpy(float)
    texts, km = np.empty(len(located), object), np.empty((len(located), 2))
    for route, indices in iter_route_indices(located, routes):
        texts[indices] = formatting.format_km_intervals(route, intervals_m[indices])
        ends_m = formatting.compute_inner_endpoints_m(route, intervals_m[indices])
        km[indices] = route.measure_to_km(ends_m).reshape(-1, 2).round(3)
    rows.loc[located.index, "km_text"] = texts
    rows.loc[located.index, ["km_from", "km_to"]] = km
    return rows
