"""Suppression of work items by done and dismissed orders, unless a later survey shows them again."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import pandas as pd

from rail_gis.planning.work_item import RuleContext, WorkItem, subtract_from_item

CLOSED_STATES = ("done", "dismissed")
# These can be closed for a subinterval.
_INTERVAL_RULES = ("rail_wear", "service_life", "soft_in_curve", "same_batch")
_INDEPENDENT_RULES = ("site_visit", "grade_sign")  # other work on the same asset does not close these


def parse_id_list(text: str | None) -> list[str]:
    return text.split(",") if text else []


def is_rule_generated(orders: pd.DataFrame) -> pd.Series:
    """Return a mask of the orders that a rule created, as opposed to manual ones."""
    return orders["rule"].notna() & orders["asset_ids"].notna()


class ClosedOrders:
    """The closed, rule-generated orders, indexed by asset."""

    def __init__(self, context: RuleContext, orders: pd.DataFrame) -> None:
        # An invalid or future `done_on` must not suppress the faults of later surveys.
        days = pd.to_datetime(orders["done_on"].astype(str).str[:10], format="%Y-%m-%d", errors="coerce")
        past = days.where(days <= pd.Timestamp(context.today))
        orders = orders.assign(done_on=past.dt.strftime("%Y-%m-%d").fillna(""))
        self._context = context
        self._by_asset = defaultdict(list)
        for order in orders[orders["state"].isin(CLOSED_STATES) & is_rule_generated(orders)].itertuples():
            asset_ids = set(parse_id_list(order.asset_ids))
            for asset_id in asset_ids:
                self._by_asset[asset_id].append((order, asset_ids))

    def subtract_from(self, work_items: Iterable[WorkItem]) -> Iterator[WorkItem]:
        """Yield the items, or the intervals of them, that no closed order covers."""
        for work_item in work_items:
            covering = [
                order
                for order, asset_ids in self._by_asset.get(work_item.asset_ids[0], ())
                if asset_ids.issuperset(work_item.asset_ids) and self._covers_item(order, work_item)
            ]
            if work_item.rule in _INTERVAL_RULES:
                yield from subtract_from_item(
                    work_item, [(order.measure_from_m, order.measure_to_m) for order in covering]
                )
            elif not covering:
                yield work_item

    def annotate_recurrence(self, work_item: WorkItem) -> WorkItem:
        """Append a sentence to the item's reason if an order for the same work was closed before."""
        earlier = [
            order
            for asset_id in work_item.asset_ids
            for order, _ in self._by_asset.get(asset_id, ())
            if (order.rule, order.kind) == (work_item.rule, work_item.kind)
            and (
                work_item.rule not in _INTERVAL_RULES
                or order.measure_from_m < _compute_midpoint_m(work_item) < order.measure_to_m
            )
        ]
        if not earlier:
            return work_item
        last = max(earlier, key=lambda order: order.Index)
        return replace(
            work_item, reason=f"{work_item.reason} Raised again after {last.order_id} was {last.state}."
        )

    def _covers_item(self, order: Any, work_item: WorkItem) -> bool:
        same_rule = work_item.rule in (order.rule, *parse_id_list(order.other_rules))
        if order.state == "done" and order.kind != "verify":
            return (
                same_rule or work_item.rule not in _INDEPENDENT_RULES
            ) and not self._is_observed_after_closing(order, work_item)
        is_worse = work_item.priority < order.priority or (
            order.kind == "verify" and work_item.kind != "verify"
        )
        is_unchanged = work_item.persistent_since is not None and work_item.persistent_since <= (
            order.found_on or ""
        )
        return (
            same_rule
            and not is_worse
            and (is_unchanged or not self._is_observed_after_closing(order, work_item))
        )

    def _is_observed_after_closing(self, order: Any, work_item: WorkItem) -> bool:
        """Return whether the item's evidence includes another survey that may postdate the closing."""
        for survey_id in work_item.survey_ids.difference(parse_id_list(order.survey_ids)):
            day = self._context.get_latest_date([survey_id])
            if not day or (day >= (order.found_on or "") and day > order.done_on):
                return True
        return False


def _compute_midpoint_m(work_item: WorkItem) -> float:
    return (work_item.from_m + work_item.to_m) / 2
