"""The `plan` operation: apply the rules to an inventory, and write its work orders."""

import json
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any

import pandas as pd

from rail_gis import formatting
from rail_gis.errors import InputError
from rail_gis.inventory.repository import finalize_update
from rail_gis.inventory.storage.tables import Tables
from rail_gis.inventory.transaction import open_transaction
from rail_gis.inventory.updating.survey_records import apply_survey_edits
from rail_gis.io.atomic_write import write_atomically
from rail_gis.planning import budget_comparison, text_summary, totals
from rail_gis.planning.assessment_gaps import Unassessed, find_gaps
from rail_gis.planning.closed_orders import ClosedOrders
from rail_gis.planning.config import (
    EXAMPLE_RULES_PATH,
    describe_example_values,
    parse_rules,
    read_rules_text,
    warn_unknown_names,
)
from rail_gis.planning.inputs import PlanningInputs, read_planning_inputs
from rail_gis.planning.renewal_jobs import price_jobs
from rail_gis.planning.rules.catenary import find_catenary_work, find_site_visits
from rail_gis.planning.rules.defects import find_defect_repairs, find_defective_rail
from rail_gis.planning.rules.fasteners import find_fastener_work
from rail_gis.planning.rules.rail import find_rail_work, find_sign_confirmations
from rail_gis.planning.rules.renewal_merging import merge_rail_work
from rail_gis.planning.scheduling import MAX_SCHEDULE_YEARS, Scheduler
from rail_gis.planning.survey_priorities import SurveyPriority, find_survey_priorities
from rail_gis.planning.work_item import RuleContext, WorkItem
from rail_gis.planning.work_orders import (
    get_max_order_number,
    is_pending,
    merge_work_orders,
    read_orders,
    write_orders,
)
from rail_gis.progress import Progress, ignore_progress
from rail_gis.schema.planning_layers import PLANS


@dataclass(frozen=True)
class PlanResult:
    """The result of `plan`. Totals count pending orders only.

    Attributes:
        inventory: The inventory's path.
        rules: The rules file's path.
        examples: A sentence that lists the limits and prices that are still examples, or None.
        currency: The currency of all costs.
        budget: The yearly budget, or None for no limit.
        lists: The totals of each kind of order.
        years: The totals of each year of the programme.
        sites: The totals of each site.
        unassessed: The lengths that the surveys could not assess.
        rail_m_by_origin: The length of single rail for each `origin`: `survey`, `register`, `work` or `user`.
        scenarios: The programme under `budget` and under other budgets, in order of budget.
        survey_priorities: The stretches where a survey could change the plan most.
        summary: The plan as lines of text.
        warnings: Messages about the inventory, the rules and the budget.
    """

    inventory: str
    rules: str
    examples: str | None
    currency: str
    budget: float | None
    lists: list[totals.WorkList]
    years: list[totals.YearTotal]
    sites: list[totals.SiteTotal]
    unassessed: list[Unassessed]
    rail_m_by_origin: dict[str, float]
    scenarios: list[budget_comparison.BudgetScenario]
    survey_priorities: list[SurveyPriority]
    summary: list[str]
    warnings: list[str]


def plan(
    inventory: Path | str,
    *,
    rules: Path | str | None = None,
    budget: float | None = None,
    compare_budgets: Sequence[float] = (),
    today: date | None = None,
    progress: Progress = ignore_progress,
) -> PlanResult:
    """Write the layer `work_orders`. Orders for the same work keep their number, state and notes.

    Args:
        inventory: The GeoPackage.
        rules: A TOML file of limits and prices. The default is NAME.rules.toml beside the inventory,
            which is written first if it is absent.
        budget: The yearly budget in the rules' currency. It overrides that of the rules file.
        compare_budgets: Other yearly budgets to compare with it. They do not change the orders. The default
            is half and twice `budget`; without one, the total cost spread over the horizon, and half of that.
        today: The planning date. The default is the current date.
        progress: Called with the stage, the completed count and the total count.

    Returns:
        The totals by kind, year and site, the comparison of budgets, and a text summary.

    Raises:
        InputError: If the rules file or a budget is invalid. The inventory is then unchanged.
    """
    for option, amount in [("--budget", budget), *(("--compare-budget", other) for other in compare_budgets)]:
        if amount is not None and not 0 < amount < math.inf:
            raise InputError(
                f"A budget of {amount:g} plans nothing. Give a yearly amount, or leave {option} out."
            )
    inventory, today = Path(inventory), today or date.today()
    with open_transaction(inventory, write=True) as tables:
        progress("Planning", 0, 3)
        previous_plans = tables.read_rows(PLANS)
        path = Path(rules) if rules else _ensure_default_rules(inventory, previous_plans)
        text = read_rules_text(path)
        parsed_rules = parse_rules(text, path)
        change_count = tables.db.total_changes
        apply_survey_edits(tables, inventory)
        if tables.db.total_changes > change_count:
            finalize_update(tables)
        context, budget = (
            RuleContext(read_planning_inputs(tables), parsed_rules, today),
            budget or parsed_rules.budget,
        )
        stored = read_orders(tables, context.inputs.routes)
        progress("Planning", 1, 3)
        last_number = max(*map(int, previous_plans["last_order"].dropna()), 0, get_max_order_number(stored))
        orders = merge_work_orders(context, _collect_work_items(context, stored), stored, last_number)
        scheduler = Scheduler(
            price_jobs(orders, parsed_rules, context.year), parsed_rules.sites, context.year
        )
        orders = scheduler.schedule_orders(budget)
        scenarios = budget_comparison.compare_budgets(
            scheduler, context.inputs.rail_segments, parsed_rules.rail.horizon_years, budget, compare_budgets
        )
        progress("Planning", 2, 3)
        write_orders(tables, orders)
        settings = {
            "planned_on": today.isoformat(),
            "budget": budget,
            "compared_budgets": json.dumps([*map(float, compare_budgets)]),
            "rules": text,
            "last_order": max(last_number, get_max_order_number(orders)),
        }
        _store_plan(tables, context.inputs, settings)
        result = _build_result(context, orders, inventory, path, budget, scenarios, bool(compare_budgets))
        progress("Planning", 3, 3)
    return result


def serialize_survey_digests(inputs: PlanningInputs) -> str:
    """Return JSON that maps each survey's ID to its digest, as `plans.surveys` stores it."""
    return json.dumps(inputs.surveys["digest"].to_dict(), sort_keys=True)


def list_plan_warnings(inputs: PlanningInputs) -> Iterator[str]:
    """Yield the limitations of `inputs` that apply to any plan or report."""
    flights = inputs.surveys[inputs.surveys["kind"] == "flight"]
    if inputs.surveys.empty:
        yield "The inventory holds no survey yet. Process a flight or a run into it, or import a register."
    if not inputs.routes:
        yield "No route is loaded, so nothing has a km and the km not assessed are unknown."
    if len(flights) and flights["surveyed_on"].nunique() < 2:
        yield "Poles and insulators can be found missing only once a flight of a later day covers them."
    if inputs.off_route_count:
        yield f"{inputs.off_route_count} rail segments or faulty fasteners near no route are left out."


def _ensure_default_rules(inventory: Path, previous_plans: pd.DataFrame) -> Path:
    """Return the default rules file. If it is absent or empty, write the last plan's rules or the example."""
    path = inventory.with_suffix(".rules.toml")
    if not path.exists() or not path.stat().st_size:
        text = next(filter(None, previous_plans["rules"].dropna()), EXAMPLE_RULES_PATH.read_text("utf-8"))
        with write_atomically(path) as staged:
            staged.write_text(text, "utf-8", newline="")
    return path


def _collect_work_items(context: RuleContext, stored: pd.DataFrame) -> list[WorkItem]:
    closed = ClosedOrders(context, stored)
    work_items = [
        *merge_rail_work(
            context, closed.subtract_from([*find_rail_work(context), *find_defective_rail(context)])
        ),
        *closed.subtract_from(find_defect_repairs(context)),
        *find_fastener_work(context, closed),
        *closed.subtract_from(
            [*find_catenary_work(context), *find_site_visits(context), *find_sign_confirmations(context)]
        ),
    ]
    return [closed.annotate_recurrence(work_item) for work_item in work_items]


def _store_plan(tables: Tables, inputs: PlanningInputs, settings: dict[str, Any]) -> None:
    row = settings | {"surveys": serialize_survey_digests(inputs), "digest": inputs.compute_digest()}
    if fids := tables.read_rows(PLANS).index.tolist():  # updated in place, which keeps users' own columns
        tables.delete_rows(PLANS, fids[1:])
        tables.update_rows(PLANS, pd.DataFrame([row], fids[:1]))
    else:
        tables.insert_rows(PLANS, pd.DataFrame([row]))


def _build_result(
    context: RuleContext,
    orders: pd.DataFrame,
    inventory: Path,
    rules: Path,
    budget: float | None,
    scenarios: list[budget_comparison.BudgetScenario],
    show_scenarios: bool,
) -> PlanResult:
    inputs, currency, pending = context.inputs, context.rules.currency, orders[is_pending(orders)]
    gaps, unassessed = find_gaps(inputs)
    priorities = find_survey_priorities(inputs, pending, gaps, context.rules.prices.rail_per_m)
    rail_m_by_origin = totals.total_by_origin(inputs.rail_segments)
    lists, years = totals.total_by_kind(pending, unassessed), totals.total_by_year(pending)
    examples = describe_example_values(context.rules)
    summary = [
        *(
            line
            for work_list in lists
            for line in text_summary.format_work_list(work_list, pending, currency)
        ),
        *text_summary.format_schedule(years, budget, currency, unassessed),
        *text_summary.format_budget_table(scenarios if show_scenarios else [], currency),
        *text_summary.format_rail_origins(rail_m_by_origin),
        *text_summary.format_survey_priorities(priorities, currency),
        f"The orders are in the layer work_orders of {inventory}.",
        f"The rules are in {rules}.",
    ]
    summary += [f"{examples} Edit that file, then plan again."] if examples else []
    summary += ["The plan rests on simulated images."] if (inputs.surveys["simulated"] == 1).any() else []
    return PlanResult(
        inventory=str(inventory),
        rules=str(rules),
        examples=examples,
        currency=currency,
        budget=budget,
        lists=lists,
        years=years,
        sites=totals.total_by_site(pending, inputs.routes),
        unassessed=unassessed,
        rail_m_by_origin=rail_m_by_origin,
        scenarios=scenarios,
        survey_priorities=priorities,
        summary=summary,
        warnings=[*list_plan_warnings(inputs), *_list_schedule_warnings(context, pending, years, budget)],
    )


def _list_schedule_warnings(
    context: RuleContext, pending: pd.DataFrame, years: list[totals.YearTotal], budget: float | None
) -> Iterator[str]:
    grades, profiles = (
        set(context.inputs.rail_segments[name].dropna()) for name in ("steel_grade", "profile")
    )
    yield from warn_unknown_names(context.rules, grades, profiles)
    for order in pending[~pending["state"].isin(["open", "scheduled"])].itertuples():
        yield (
            f"{order.order_id} has the state '{order.state}', and counts as open. "
            "Set open, scheduled, done or dismissed."
        )
    for year in years:
        if year.year is None:
            yield (
                f"The budget does not reach {formatting.format_count(year.orders, 'order')} "
                f"in {MAX_SCHEDULE_YEARS} years."
            )
        elif budget and year.cost > budget + 1:
            yield f"The orders scheduled for {year.year} cost more than the budget."
