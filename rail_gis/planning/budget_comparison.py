"""The programme under several yearly budgets, with the backlog and the mean rail age of each year."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from rail_gis.array_types import Array
from rail_gis.geo.linear_referencing.interval_join import join_overlapping_intervals
from rail_gis.planning.scheduling import Scheduler, Spending
from rail_gis.planning.work_orders import select_intervals


@dataclass(frozen=True)
class BudgetYear:
    """The state at the end of one year.

    Attributes:
        year: The year.
        cost: The year's spending on renewals and repairs.
        renewed_m: The length of single rail that is renewed in the year.
        backlog_cost: The cost of the work that is due and not yet funded.
        backlog_m: The length of single rail in that work.
        mean_rail_age_years: The mean age by length of the rail whose age is known; None if there is none.
    """

    year: int
    cost: float
    renewed_m: float
    backlog_cost: float
    backlog_m: float
    mean_rail_age_years: float | None


@dataclass(frozen=True)
class BudgetScenario:
    """The programme under one budget.

    Attributes:
        budget: The yearly budget, or None for no limit.
        is_planned: Whether it is the budget of the work orders.
        years: One entry for each year of the horizon.
    """

    budget: float | None
    is_planned: bool
    years: list[BudgetYear]


def compare_budgets(
    scheduler: Scheduler,
    segments: pd.DataFrame,
    horizon_years: int,
    planned_budget: float | None,
    budgets: Sequence[float],
) -> list[BudgetScenario]:
    """Schedule the same orders under each budget.

    Args:
        scheduler: The scheduler of the pending orders.
        segments: `PlanningInputs.rail_segments`.
        horizon_years: The number of years to project.
        planned_budget: The yearly budget of the work orders, or None for no limit. It is always included.
        budgets: The other yearly budgets. If empty, two are derived from `planned_budget` or from the cost.

    Returns:
        The scenarios in order of budget; empty if there is no priced renewal or repair.
    """
    orders = scheduler.budgeted_orders
    if not (total_cost := float(orders["cost"].sum())):
        return []
    if not budgets and planned_budget:
        budgets = [planned_budget / 2, planned_budget * 2]
    elif not budgets:
        level_budget = _round_up(total_cost / horizon_years)
        budgets = [level_budget / 2, level_budget]
    projection = _Projection(orders, segments, scheduler.year + np.arange(horizon_years))
    return [
        BudgetScenario(
            budget, budget == planned_budget, projection.compute_years(scheduler.allocate_budget(budget))
        )
        for budget in sorted({planned_budget, *budgets}, key=lambda budget: budget or math.inf)
    ]


def _round_up(amount: float) -> float:
    """Round up to two significant digits."""
    step = 10.0 ** (math.floor(math.log10(amount)) - 1)
    return math.ceil(amount / step) * step


class _Projection:
    """The quantities of each order that its funding changes."""

    def __init__(self, orders: pd.DataFrame, segments: pd.DataFrame, years: Array) -> None:
        self._years, self._fids = years, orders.index
        self._cost, self._due_year = orders["cost"].to_numpy(), orders["due_year"].to_numpy()
        is_rail = (orders["kind"] == "renewal") & (orders["unit"] == "m")
        self._rail_m = orders["quantity"].where(is_rail).fillna(0.0).to_numpy()
        dated = segments[segments["start_year"].notna()]
        lengths_m = (dated["measure_to_m"] - dated["measure_from_m"]).to_numpy()
        self._total_m, self._total_start = lengths_m.sum(), lengths_m @ dated["start_year"].to_numpy()
        # For each order, the length of dated rail that it replaces, and the sum of length times start year.
        overlaps = join_overlapping_intervals(select_intervals(orders[is_rail]), select_intervals(dated))
        index, overlap_m = self._fids.get_indexer(overlaps["a"]), overlaps["to_m"] - overlaps["from_m"]
        self._dated_m, self._dated_start = (
            np.bincount(index, overlap_m * weight, len(orders))
            for weight in (1, dated["start_year"][overlaps["b"]].to_numpy())
        )

    def compute_years(self, spending: Mapping[int, Spending]) -> list[BudgetYear]:
        payments = [(fid, *payment) for fid, years in spending.items() for payment in years.items()]
        fids, paid_year, amount = np.array(payments, float).reshape(-1, 3).T
        index = self._fids.get_indexer(fids.astype(int))
        fraction = np.divide(amount, self._cost[index], np.ones(len(index)), where=self._cost[index] > 0)
        start_increase = fraction * (paid_year * self._dated_m[index] - self._dated_start[index])
        states = []
        for year in self._years.tolist():
            is_paid, is_current = paid_year <= year, paid_year == year
            funded = np.bincount(index[is_paid], fraction[is_paid], len(self._fids))
            backlog = (1 - funded).clip(0) * (self._due_year <= year)
            total_start = self._total_start + start_increase[is_paid].sum()
            states.append(
                BudgetYear(
                    year,
                    round(float(amount[is_current].sum()), 2),
                    round(float(fraction[is_current] @ self._rail_m[index[is_current]]), 1),
                    float(round(backlog @ self._cost)),
                    round(float(backlog @ self._rail_m), 1),
                    round(float(year - total_start / self._total_m), 1) if self._total_m else None,
                )
            )
        return states
