"""Totals of the pending orders by kind, year and site."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from rail_gis.geo.linear_referencing.route import Route
from rail_gis.planning.assessment_gaps import Unassessed
from rail_gis.planning.scheduling import BUDGETED_KINDS, parse_spending
from rail_gis.planning.work_orders import update_km_fields
from rail_gis.schema.planning_layers import ORDER_KINDS

_SUBJECTS_BY_KIND = {
    "inspect_now": ("fasteners", "overhead"),
    "renewal": ("rail",),
    "repair": ("fasteners", "overhead"),
    "verify": ("rail", "fasteners", "overhead"),
}


@dataclass(frozen=True)
class WorkList:
    """The totals of one kind of order.

    Attributes:
        kind: `inspect_now`, `renewal`, `repair` or `verify`.
        orders: The number of orders.
        cost: Their cost; None for `verify`.
        rail_m: Their length of single rail.
        unassessed: The lengths in which more such work may be undetected.
    """

    kind: str
    orders: int
    cost: float | None
    rail_m: float
    unassessed: list[Unassessed]


@dataclass(frozen=True)
class YearTotal:
    """The totals of one year of the programme.

    Attributes:
        year: The year; None for the unfunded orders.
        cost: The year's spending.
        sites: The number of sites.
        orders: The number of orders.
        late: The number of orders that start in this year, after their due year.
        rail_m: The length of single rail that is renewed.
    """

    year: int | None
    cost: float
    sites: int
    orders: int
    late: int
    rail_m: float


@dataclass(frozen=True)
class SiteTotal:
    """The totals of neighbouring orders that start in the same year.

    Attributes:
        site: The site's number, as in `work_orders.site`.
        route: The route's ID.
        km_text: The chainage of its ends.
        first_year: The first year with spending.
        last_year: The last year with spending.
        order_ids: Its orders.
        rail_m: The length of single rail that is renewed.
        cost: The cost of its orders.
    """

    site: int
    route: str | None
    km_text: str | None
    first_year: int
    last_year: int
    order_ids: list[str]
    rail_m: float
    cost: float


def total_by_kind(pending: pd.DataFrame, unassessed: Sequence[Unassessed]) -> list[WorkList]:
    """Sum the `pending` orders for each kind, with the entries of `unassessed` that concern it."""
    lists = []
    for kind in ORDER_KINDS:
        orders = pending[pending["kind"] == kind]
        cost = None if kind == "verify" else round(float(orders["cost"].sum()), 2)
        relevant = [entry for entry in unassessed if entry.subject in _SUBJECTS_BY_KIND[kind]]
        lists.append(WorkList(kind, len(orders), cost, _sum_rail_m(orders), relevant))
    return lists


def total_by_year(pending: pd.DataFrame) -> list[YearTotal]:
    """Sum the budgeted `pending` orders by year. An order over several years is split by its spending."""
    rows_by_year: dict[int | None, list[tuple[float, float, bool, float]]] = defaultdict(list)
    for order in (
        pending[pending["kind"].isin(BUDGETED_KINDS)].fillna({"cost": 0.0, "quantity": 0.0}).itertuples()
    ):
        for year, cost in parse_spending(order.cost_by_year).items() or [(None, order.cost)]:
            rail_m = order.quantity * (cost / order.cost if order.cost else 1) if order.unit == "m" else 0.0
            rows_by_year[year].append((cost, order.site, year == order.planned_year > order.due_year, rail_m))
    year_totals = []
    for year in sorted(rows_by_year, key=lambda year: (year is None, year)):
        cost, sites, late, rail_m = zip(*rows_by_year[year], strict=True)
        count = pd.Series(sites).nunique()
        year_totals.append(
            YearTotal(year, round(sum(cost), 2), count, len(cost), sum(late), round(sum(rail_m), 1))
        )
    return year_totals


def total_by_site(pending: pd.DataFrame, routes: Mapping[str, Route]) -> list[SiteTotal]:
    """Sum the `pending` orders by site, with km on `routes`."""
    orders = pending[pending["site"].notna()]
    sites = (
        orders.assign(rail_m=orders["quantity"].where(orders["unit"] == "m"))
        .groupby("site")
        .agg(
            {"route": "first", "measure_from_m": "min", "measure_to_m": "max", "rail_m": "sum", "cost": "sum"}
        )
        .assign(km_text=None, km_from=np.nan, km_to=np.nan)
    )
    order_ids: dict[float, list[str]] = defaultdict(list)
    years: dict[float, list[int]] = defaultdict(list)
    for site, order_id, text in orders[["site", "order_id", "cost_by_year"]].itertuples(index=False):
        order_ids[site].append(order_id)
        years[site] += parse_spending(text)
    return [
        SiteTotal(
            int(site.Index),
            site.route if site.route in routes else None,
            site.km_text,
            min(years[site.Index], default=0),
            max(years[site.Index], default=0),
            order_ids[site.Index],
            round(site.rail_m, 1),
            round(site.cost, 2),
        )
        for site in update_km_fields(sites, routes).itertuples()
    ]


def total_by_origin(segments: pd.DataFrame) -> dict[str, float]:
    """Sum the length of `segments` in metres by `origin`."""
    lengths_m = segments["measure_to_m"] - segments["measure_from_m"]
    return dict(lengths_m.groupby(segments["origin"].fillna("user")).sum().round(1).items())


def _sum_rail_m(orders: pd.DataFrame) -> float:
    return round(float(orders["quantity"][orders["unit"] == "m"].sum()), 1)
