"""Fixed and possession costs, and the pairing of a track's two rails where sharing them is cheaper.

A job is the renewals that are done in one set of possessions: one order, and any on the opposite rail.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from rail_gis import formatting
from rail_gis.geo.linear_referencing.interval_join import join_overlapping_intervals
from rail_gis.planning.closed_orders import is_rule_generated
from rail_gis.planning.config import Rules
from rail_gis.planning.work_orders import get_fixed_years, is_pending, select_intervals

_FIELDS = ["order_id", "reason", "quantity", "cost", "year", "is_fixed"]


def price_jobs(orders: pd.DataFrame, rules: Rules, year: int) -> pd.DataFrame:
    """Return a copy of `orders` in which each renewal has its `job` and its share of the job's setup cost.

    Args:
        orders: Rows of `work_orders`, in order of rank. A renewal's `cost` is that of its rail and welds.
        rules: The prices, and the length that one possession renews.
        year: The first year of the programme.
    """
    orders = orders.assign(job=np.nan)
    renewals = orders[is_pending(orders) & is_rule_generated(orders) & (orders["kind"] == "renewal")]
    if renewals.empty or not _compute_setup_cost(rules, 1.0):
        return orders
    fixed_years = get_fixed_years(renewals, year)
    renewals = renewals.assign(year=fixed_years.fillna(renewals["due_year"]), is_fixed=fixed_years.notna())
    updates, job_number = {}, 0
    for members, track_m, saving in _group_into_jobs(renewals.sort_values("year", kind="stable"), rules):
        cost_per_m = _compute_setup_cost(rules, track_m) / sum(order.quantity for order in members)
        job_number += len(members) > 1
        for order in members:
            updates[order.Index] = (
                round(order.cost + cost_per_m * order.quantity, 2),
                job_number if len(members) > 1 else np.nan,
                order.reason + _describe_job(order, members, saving, rules.currency),
            )
    for name, values in zip(("cost", "job", "reason"), zip(*updates.values(), strict=True), strict=True):
        orders.loc[list(updates), name] = np.array(values, orders[name].dtype)
    return orders


def _compute_setup_cost(rules: Rules, track_m: float) -> float:
    return rules.prices.renewal + rules.prices.possession * math.ceil(track_m / rules.sites.possession_m)


def _group_into_jobs(renewals: pd.DataFrame, rules: Rules) -> Iterator[tuple[list[Any], float, float]]:
    """Yield each job's orders, its length of track, and the setup cost that pairing saves.

    `renewals` is in order of `year`. An order joins an earlier one on the opposite rail if the setup cost
    that it saves exceeds the value of the service life that it gives up.
    """
    left, right = (select_intervals(renewals[renewals["rail"] == rail]) for rail in ("left", "right"))
    opposite = defaultdict(list)
    overlaps = join_overlapping_intervals(left, right, ["route", "track"]).sort_values("from_m")
    for left_fid, right_fid, from_m, to_m in overlaps.itertuples(index=False):
        opposite[left_fid].append((right_fid, to_m - from_m))
        opposite[right_fid].append((left_fid, to_m - from_m))
    life_years = rules.rail.get_service_life(None, None).years
    waiting = {order.Index: order for order in renewals[_FIELDS].itertuples()}
    for fid in renewals.index.tolist():
        if (first := waiting.pop(fid, None)) is None:
            continue
        members, track_m, total_saving = [first], first.quantity, 0.0
        for other_fid, overlap_m in opposite.get(fid, ()):
            other = waiting.get(other_fid)
            if other is None or (other.is_fixed and other.year != first.year):
                continue
            joint_m = round(track_m + other.quantity - overlap_m, 1)
            saving = (
                _compute_setup_cost(rules, track_m)
                + _compute_setup_cost(rules, other.quantity)
                - _compute_setup_cost(rules, joint_m)
            )
            if saving > other.cost * (other.year - first.year) / life_years:
                members.append(waiting.pop(other_fid))
                track_m, total_saving = joint_m, total_saving + saving
        yield members, track_m, total_saving


def _describe_job(order: Any, members: Sequence[Any], saving: float, currency: str) -> str:
    if len(members) == 1:
        return ""
    opposite = members[1:] if order is members[0] else members[:1]
    return (
        f" With the opposite rail ({formatting.format_list([other.order_id for other in opposite])}), "
        f"which saves {formatting.format_money(saving, currency)} of fixed and possession costs."
    )
