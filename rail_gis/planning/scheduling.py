"""Scheduling: groups neighbouring orders into sites, and allocates each year's budget by rank."""

import json
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from rail_gis.planning.config import SiteRules
from rail_gis.planning.work_item import split_into_chains
from rail_gis.planning.work_orders import get_fixed_years, is_pending

BUDGETED_KINDS = ("renewal", "repair")
MAX_SCHEDULE_YEARS = 50
_COST_TOLERANCE = 0.005
_STAGGER_M = 30.0  # the two rails of one long renewal seldom end side by side

Spending = dict[int, float]  # year -> cost


class _Job(NamedTuple):
    """Orders that are funded as one: a single order, or the renewals that share a `job`."""

    rank: int
    costs: dict[int, float]  # by `fid`
    cost: float
    kind: str
    due_year: float
    fixed_year: float  # NaN unless the user scheduled it
    route: str | None
    measure_from_m: float
    measure_to_m: float


class Scheduler:
    """Funds the pending renewals and repairs under any yearly budget.

    Args:
        orders: Rows of `work_orders`, in order of rank.
        limits: The rules for grouping orders into sites.
        year: The first year of the programme.
    """

    def __init__(self, orders: pd.DataFrame, limits: SiteRules, year: int) -> None:
        self._orders, self._limits, self.year = orders, limits, year
        is_budgeted = is_pending(orders) & orders["kind"].isin(BUDGETED_KINDS)
        self.budgeted_orders = orders[is_budgeted].fillna({"cost": 0.0, "due_year": year})
        jobs = _build_jobs(self.budgeted_orders, year)
        self._fixed_jobs = [job for job in jobs if job.fixed_year >= year]
        self._packages = _group_into_packages([job for job in jobs if not job.fixed_year >= year], limits)
        self._spending_by_budget: dict[float | None, dict[int, Spending]] = {}

    def allocate_budget(self, budget: float | None) -> dict[int, Spending]:
        """Return the spending on each funded order by `fid`. A `budget` of None is no limit."""
        if budget not in self._spending_by_budget:
            self._spending_by_budget[budget] = {
                fid: years
                if cost == job.cost
                else {y: round(v * cost / job.cost, 2) for y, v in years.items()}
                for job, years in self._allocate_jobs(_BudgetAllocator(budget or np.inf, self.year))
                if years
                for fid, cost in job.costs.items()
            }
        return self._spending_by_budget[budget]

    def schedule_orders(self, budget: float | None) -> pd.DataFrame:
        """Return a copy of the orders with `site`, `planned_year` and `cost_by_year` set on pending ones."""
        orders, funded = self._orders.copy(), self.allocate_budget(budget)
        pending = orders[is_pending(orders)]
        unbudgeted = pending.drop(self.budgeted_orders.index)
        fixed_years = get_fixed_years(unbudgeted, self.year).where(unbudgeted["kind"] != "inspect_now")
        unbudgeted_years = fixed_years.fillna(unbudgeted["due_year"]).clip(lower=self.year)
        starts = {fid: min(years) for fid, years in funded.items()} | unbudgeted_years.to_dict()
        orders.loc[pending.index, "planned_year"] = [starts.get(fid, np.nan) for fid in pending.index]
        texts = [json.dumps(funded[fid]) if fid in funded else None for fid in pending.index]
        orders.loc[pending.index, "cost_by_year"] = np.array(texts, object)
        orders["site"] = pd.Series(_number_sites(orders.loc[list(funded)], self._limits), dtype=float)
        return orders

    def _allocate_jobs(self, allocator: _BudgetAllocator) -> Iterator[tuple[_Job, Spending]]:
        # Done orders count against this year's budget.
        for text in self._orders["cost_by_year"][self._orders["state"] == "done"]:
            allocator.record_spending({self.year: parse_spending(text).get(self.year, 0.0)})
        for job in self._fixed_jobs:
            yield job, allocator.allocate_fixed_year(job.cost, int(job.fixed_year))
        for package in self._packages:
            due_year = max(int(min(job.due_year for job in package)), self.year)
            yield from zip(
                package, allocator.allocate_package([job.cost for job in package], due_year), strict=True
            )


def _build_jobs(orders: pd.DataFrame, year: int) -> list[_Job]:
    """Return the jobs of `orders`, each with the rank of its first order."""
    rows = orders.assign(fixed_year=get_fixed_years(orders, year))[["job", *_Job._fields[2:]]]
    jobs: dict[tuple[bool, float], _Job] = {}
    for rank, (fid, number, cost, *fields) in enumerate(rows.itertuples(name=None)):
        key, job = (True, number) if number > 0 else (False, fid), _Job(rank, {fid: cost}, cost, *fields)
        if first := jobs.get(key):
            job = first._replace(
                costs=first.costs | job.costs,
                cost=first.cost + cost,
                due_year=min(first.due_year, job.due_year),
                fixed_year=first.fixed_year if first.fixed_year >= year else job.fixed_year,
                measure_from_m=min(first.measure_from_m, job.measure_from_m),
                measure_to_m=max(first.measure_to_m, job.measure_to_m),
            )
        jobs[key] = job
    return list(jobs.values())


def parse_spending(cost_by_year: str | None) -> Spending:
    """Parse the JSON of the field `cost_by_year`. A malformed value counts as unfunded."""
    try:
        return {int(year): float(cost) for year, cost in json.loads(cost_by_year or "{}").items()}
    except ValueError, TypeError, AttributeError:
        return {}


class _BudgetAllocator:
    """Tracks the remaining budget of each year."""

    def __init__(self, budget: float, year: int) -> None:
        self._budget, self._end = budget, year + MAX_SCHEDULE_YEARS
        self._remaining: defaultdict[int, float] = defaultdict(lambda: budget)

    def record_spending(self, spending: Spending) -> Spending:
        for year, cost in spending.items():
            self._remaining[year] -= cost
        return spending

    def allocate_fixed_year(self, cost: float, year: int) -> Spending:
        """Start an order in the year that the user scheduled, even if that exceeds the year's budget."""
        can_spread = cost > self._budget and self._remaining[year] > _COST_TOLERANCE
        return (self._spread_cost(cost, year) if can_spread else {}) or self.record_spending({year: cost})

    def allocate_package(self, costs: Sequence[float], due_year: int) -> list[Spending]:
        """Allocate all `costs` to the first year that can fund them. Only a sum above the budget is split."""
        if (total := sum(costs)) > self._budget:
            if len(costs) == 1:
                return [self._spread_cost(costs[0], due_year)]
            return [self.allocate_package([cost], due_year)[0] for cost in costs]
        for year in range(due_year, max(self._end, due_year + 1)):
            if total <= self._remaining[year] + _COST_TOLERANCE:
                return [self.record_spending({year: cost}) for cost in costs]
        return [{} for _ in costs]

    def _spread_cost(self, cost: float, first_year: int) -> Spending:
        allocation = {}
        for year in range(first_year, self._end):
            if self._remaining[year] > _COST_TOLERANCE:
                allocation[year] = round(min(cost, self._remaining[year]), 2)
                cost -= allocation[year]
            if cost <= _COST_TOLERANCE:
                return self.record_spending(allocation)
        return {}


def _group_into_packages(jobs: Sequence[_Job], limits: SiteRules) -> list[list[_Job]]:
    """Return the groups of jobs that are funded together, in order of rank.

    Each repair is its own package: it is small and urgent, and must not delay or advance a renewal.
    """
    packages = [[job] for job in jobs if job.kind == "repair"]
    waiting = [job for job in jobs if job.kind != "repair"]
    for year in sorted({job.due_year for job in waiting}):
        ready = [job for job in waiting if job.due_year <= year + limits.bring_forward_years]
        due = [
            group for group in _group_neighbours(ready, limits) if any(job.due_year == year for job in group)
        ]
        taken = {job.rank for group in due for job in group}
        waiting = [job for job in waiting if job.rank not in taken]
        packages += due
    return sorted(map(sorted, packages))


def _number_sites(funded: pd.DataFrame, limits: SiteRules) -> dict[int, int]:
    """Return site numbers by `fid`. A site is a group of neighbours with the same `planned_year`."""
    years = (
        _build_jobs(rows, int(year)) for year, rows in funded.fillna({"cost": 0.0}).groupby("planned_year")
    )
    sites = (group for jobs in years for group in _group_neighbours(jobs, limits))
    return {fid: number for number, group in enumerate(sites, 1) for job in group for fid in job.costs}


def _group_neighbours(jobs: Sequence[_Job], limits: SiteRules) -> Iterator[list[_Job]]:
    def is_same_site(site: list[_Job], job: _Job) -> bool:
        end_m = max(other.measure_to_m for other in site)
        fits = job.measure_to_m <= max(end_m + _STAGGER_M, site[0].measure_from_m + limits.longest_m)
        return job.route == site[0].route and job.measure_from_m - end_m <= limits.gap_m and fits

    return split_into_chains(
        sorted(
            jobs,
            key=lambda job: (job.route or "", 0 if math.isnan(job.measure_from_m) else job.measure_from_m),
        ),
        is_same_site,
    )
