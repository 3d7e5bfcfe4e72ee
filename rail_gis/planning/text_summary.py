"""The text summary of a plan."""

from collections.abc import Iterator, Mapping, Sequence

import pandas as pd

from rail_gis import formatting
from rail_gis.planning.assessment_gaps import Unassessed
from rail_gis.planning.budget_comparison import BudgetScenario
from rail_gis.planning.survey_priorities import SurveyPriority
from rail_gis.planning.totals import WorkList, YearTotal

_MAX_LISTED_ORDERS = 3  # orders of each list
_ORIGIN_LABELS = {
    "survey": "surveyed",
    "register": "only in the register",
    "work": "from completed work",
    "user": "entered by hand",
}


def format_work_list(work_list: WorkList, pending: pd.DataFrame, currency: str) -> Iterator[str]:
    amounts = [formatting.format_count(work_list.orders, "order")]
    amounts += [f"{formatting.format_length(work_list.rail_m)} of rail"] if work_list.rail_m else []
    amounts += [formatting.format_money(work_list.cost, currency)] if work_list.cost else []
    amounts += ["outside the budget"] if work_list.kind == "inspect_now" and work_list.orders else []
    label = formatting.ORDER_KIND_LABELS[work_list.kind]
    yield f"{label}: {', '.join(amounts)}. {format_unassessed(work_list.unassessed)}"
    for order in pending[pending["kind"] == work_list.kind].head(_MAX_LISTED_ORDERS).itertuples():
        location = _format_location(order.route, order.km_text, order.track, order.rail)
        yield f"  {order.order_id}  {location}: {order.reason or order.action}"
    if work_list.orders > _MAX_LISTED_ORDERS:
        yield f"  ... and {work_list.orders - _MAX_LISTED_ORDERS:,} more"


def format_schedule(
    years: Sequence[YearTotal], budget: float | None, currency: str, unassessed: Sequence[Unassessed]
) -> Iterator[str]:
    if years:
        limit = f"{formatting.format_money(budget, currency)} a year" if budget else "no budget limit"
        yield f"Programme, with {limit}. {format_unassessed(unassessed)}"
    for year in years:
        work = formatting.format_count(year.orders, "order")
        work += f" at {formatting.format_count(year.sites, 'site')}" if year.sites else ""
        work += f", {year.late} later than due" if year.late else ""
        yield f"  {year.year or 'Unfunded'}  {formatting.format_money(year.cost, currency)}, {work}"


def format_budget_table(scenarios: Sequence[BudgetScenario], currency: str) -> Iterator[str]:
    """Yield a table with one column for each budget and one row for each year."""
    if not scenarios:
        return
    yield f"Backlog in {currency} and mean rail age in years, by yearly budget:"
    columns = [["", *(str(state.year) for state in scenarios[0].years)]]
    for scenario in scenarios:
        title = (
            f"{scenario.budget:,.0f}" if scenario.budget else "no limit"
        ) + " (plan)" * scenario.is_planned
        ages = (f"{state.mean_rail_age_years}".replace("None", "?") for state in scenario.years)
        cells = (
            f"{state.backlog_cost:,.0f} {age:>5}" for state, age in zip(scenario.years, ages, strict=True)
        )
        columns.append([title, *cells])
    aligned = ([cell.rjust(max(map(len, column))) for cell in column] for column in columns)
    yield from (f"  {'    '.join(row)}" for row in zip(*aligned, strict=True))


def format_survey_priorities(priorities: Sequence[SurveyPriority], currency: str) -> Iterator[str]:
    if priorities:
        yield "A survey would change the plan most at:"
    for stretch in priorities[:_MAX_LISTED_ORDERS]:
        location = _format_location(stretch.route, stretch.km_text, stretch.track, None)
        amount = formatting.format_money(stretch.cost_at_stake, currency)
        yield f"  {location}, {amount} at stake: {stretch.reason}"


def format_rail_origins(lengths_m: Mapping[str, float]) -> list[str]:
    """Return a sentence with the length of rail by origin, or none if all of it was surveyed."""
    parts = [
        f"{formatting.format_length(m)} {_ORIGIN_LABELS.get(origin, origin)}"
        for origin, m in lengths_m.items()
    ]
    return [f"Rail: {formatting.format_list(parts)}."] if lengths_m.keys() - {"survey"} else []


def _format_location(route: str | None, km_text: str | None, track: str | None, rail: str | None) -> str:
    return ", ".join(filter(None, [route, km_text, formatting.format_rail_name(track, rail)])) or "no km"


def format_unassessed(unassessed: Sequence[Unassessed]) -> str:
    """Return one sentence with the length of each entry of `unassessed`."""
    return f"Not assessed: {'; '.join(entry.text for entry in unassessed)}."
