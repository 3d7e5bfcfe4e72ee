"""The `report` operation: the inventory and its plan as one self-contained HTML file."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from itertools import islice
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd

import rail_gis
from rail_gis import formatting
from rail_gis.array_types import Array
from rail_gis.errors import InputError
from rail_gis.geo.linear_referencing import intervals
from rail_gis.inventory.redaction import create_path_redactor
from rail_gis.inventory.storage.tables import Tables
from rail_gis.inventory.transaction import open_transaction
from rail_gis.io.atomic_write import check_output_path, write_atomically
from rail_gis.planning import totals
from rail_gis.planning.assessment_gaps import SUBJECTS, AssessmentGap, find_gaps
from rail_gis.planning.budget_comparison import compare_budgets
from rail_gis.planning.closed_orders import CLOSED_STATES
from rail_gis.planning.config import describe_example_values, parse_rules
from rail_gis.planning.inputs import INTERVAL_COLUMNS, PlanningInputs, read_planning_inputs
from rail_gis.planning.pipeline import list_plan_warnings, serialize_survey_digests
from rail_gis.planning.scheduling import Scheduler, parse_spending
from rail_gis.planning.survey_priorities import find_survey_priorities
from rail_gis.planning.text_summary import format_rail_origins, format_unassessed
from rail_gis.planning.work_orders import is_pending, read_orders
from rail_gis.progress import Progress, ignore_progress
from rail_gis.reporting.band_data import build_band, compute_surveyed_intervals
from rail_gis.reporting.band_svg import choose_strip_length_m, draw_band_strips
from rail_gis.reporting.crops import CropReader
from rail_gis.reporting.histograms import draw_age_histogram, draw_grade_histogram
from rail_gis.reporting.map_svg import draw_map_svg
from rail_gis.reporting.svg import SvgDrawing, draw_swatch
from rail_gis.reporting.symbology import Symbology, read_symbologies
from rail_gis.review.spot_checks.error_rates import compute_error_rates
from rail_gis.schema.layers import CHANGES
from rail_gis.schema.planning_layers import ORDER_KINDS, PLANS

# These limits keep a report on 100 km printable. It states where a list is truncated.
_MAX_ORDERS = {"renewal": 200, "repair": 50, "verify": 50}
_MAX_ROWS, _MAX_ORDERS_WITH_CROPS = 100, 200
_MAX_CROPS, _MAX_STRIPS = 4, 120
_SIGNATURE = b"<title>Maintenance report: "
_CHANGE_ORDER = ["contradicted", "missing", "changed", "moved", "new"]


@dataclass(frozen=True)
class ReportResult:
    """The result of `report`.

    Attributes:
        report: The HTML file's path.
        warnings: Whether the plan is absent or stale. They are also printed at the top of the report.
    """

    report: str
    warnings: list[str]


def report(
    inventory: Path | str, output: Path | str, *, progress: Progress = ignore_progress
) -> ReportResult:
    """Write an HTML report of the inventory and its last plan.

    Args:
        inventory: The GeoPackage, which is not changed.
        output: The HTML file. An earlier report is replaced.
        progress: Called with the stage, the completed count and the total count.

    Returns:
        The file's path, and a warning if the plan is absent or stale.

    Raises:
        InputError: If `output` is not an HTML file name, or would overwrite another kind of file.
    """
    inventory, output = Path(inventory), Path(output)
    _check_output(inventory, output)
    with open_transaction(inventory, write=False) as tables:
        progress("Reporting", 0, 3)
        inputs = read_planning_inputs(tables)
        orders = read_orders(tables, inputs.routes).sort_values(["priority", "rank"], kind="stable")
        pending = orders[is_pending(orders)]
        symbologies = read_symbologies(tables, inputs, pending)
        progress("Reporting", 1, 3)
        plan, warnings = _read_plan(tables, inputs)
        surveys = inputs.surveys.sort_values("surveyed_on")
        redact_paths = create_path_redactor(tables.db)
        page: dict[str, Any] = {
            "surveys": [
                row | {"warnings": redact_paths(row["warnings"])} for row in _convert_to_records(surveys)
            ],
            "work": _read_work_lists(tables, inputs, pending),
            "changes": _read_changes(tables),
            "checks": compute_error_rates(tables),
        }
    progress("Reporting", 2, 3)
    gaps, unassessed = find_gaps(inputs)
    surveyed_m = compute_surveyed_intervals(inputs)
    listed_fids = {order["fid"] for rows in page["work"].values() for order in rows}
    strips = _draw_bands(inputs, pending, symbologies, surveyed_m, listed_fids)
    page |= {"bands": list(islice(strips, _MAX_STRIPS)), "is_band_truncated": next(strips, None) is not None}
    if plan:
        rules = plan["parsed_rules"]
        scheduler = Scheduler(orders, rules.sites, int(plan["planned_on"][:4]))
        page["scenarios"] = compare_budgets(
            scheduler,
            inputs.rail_segments,
            rules.rail.horizon_years,
            plan["budget"],
            plan["compared_budgets"],
        )
        page["survey_priorities"] = find_survey_priorities(inputs, pending, gaps, rules.prices.rail_per_m)
    html = _load_template().render(
        page,
        name=inventory.name,
        today=date.today(),
        version=rail_gis.__version__,
        warnings=warnings,
        caveats=list(list_plan_warnings(inputs)),
        asset_summary=_summarize_assets(inputs),
        plan=plan,
        lists=totals.total_by_kind(pending, unassessed),
        years=totals.total_by_year(pending),
        sites=totals.total_by_site(pending, inputs.routes),
        closed=_convert_orders(orders[orders["state"].isin(CLOSED_STATES)], inputs),
        symbologies=symbologies,
        map=draw_map_svg(inputs, pending, symbologies),
        image_surveys=_convert_to_records(inputs.image_surveys),
        rail_origins=format_rail_origins(totals.total_by_origin(inputs.rail_segments)),
        has_register_rail=(inputs.rail_segments["origin"] == "register").any(),
        histograms=[
            draw_age_histogram(inputs.rail_segments, symbologies["age"]),
            draw_grade_histogram(inputs.rail_segments, symbologies["grade"]),
        ],
        unassessed=unassessed,
        gaps=_summarize_gaps(inputs, gaps, set(surveyed_m)),
    )
    with write_atomically(output) as path:
        path.write_text(html, encoding="utf-8")
    progress("Reporting", 3, 3)
    return ReportResult(str(output), warnings)


def _check_output(inventory: Path, output: Path) -> None:
    if output.suffix.lower() not in (".html", ".htm") or output.is_dir():
        raise InputError(
            f"{output}: a report is an HTML file. Give a name that ends in .html; a browser prints it to PDF."
        )
    check_output_path(output, [inventory], _SIGNATURE)


def _load_template() -> jinja2.Template:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("rail_gis.reporting"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: "" if value is None else value,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.globals.update(
        formatting=formatting,
        draw_swatch=draw_swatch,
        parse_spending=parse_spending,
        format_unassessed=format_unassessed,
        subjects=SUBJECTS,
        max_rows=_MAX_ROWS,
    )
    return templates.get_template("report.html")


def _convert_to_records(rows: pd.DataFrame) -> list[dict[str, Any]]:
    rows = rows.drop(columns="geom").reset_index().astype(object)
    return list(rows.where(rows.notna(), None).to_dict("records"))


def _convert_orders(orders: pd.DataFrame, inputs: PlanningInputs) -> list[dict[str, Any]]:
    """Return records with the additional key `km_ends`: the addresses that `km_text` joins."""
    records = _convert_to_records(orders)
    for row in records:
        route, ends_m = inputs.routes.get(row["route"]), [row[name] for name in INTERVAL_COLUMNS]
        row["km_ends"] = (
            formatting.format_km_endpoints(route, [ends_m])[0]
            if route and None not in ends_m
            else [row["km_text"]]
        )
    return records


def _read_plan(tables: Tables, inputs: PlanningInputs) -> tuple[dict[str, Any] | None, list[str]]:
    """Return the last plan's settings, or None, and a warning if the plan is absent or stale."""
    plans = tables.read_rows(PLANS, "planned_on IS NOT NULL AND rules IS NOT NULL")
    if plans.empty:
        return None, [
            "No plan has been made, so there is no work list. Run rail-gis plan, then report again."
        ]
    (plan,) = plans.tail(1).itertuples()
    rules = parse_rules(plan.rules, "The rules in the table `plans`")
    reasons = {
        "is older than the last survey: surveys were added, processed again or removed since": (
            plan.surveys != serialize_survey_digests(inputs)
        ),
        "is out of date: assets or routes were changed since": plan.digest != inputs.compute_digest(),
        "is from an earlier year": plan.planned_on[:4] < str(date.today().year),
    }
    stale = [
        f"The plan of {plan.planned_on} {reason}. Run rail-gis plan, then report again."
        for reason, applies in reasons.items()
        if applies
    ]
    settings = {"planned_on": plan.planned_on, "rules": plan.rules, "currency": rules.currency}
    settings |= {"parsed_rules": rules, "compared_budgets": json.loads(plan.compared_budgets or "[]")}
    budget = plan.budget if plan.budget > 0 else None
    return settings | {"budget": budget, "examples": describe_example_values(rules)}, stale[:1]


def _read_work_lists(
    tables: Tables, inputs: PlanningInputs, pending: pd.DataFrame
) -> dict[str, list[dict[str, Any]]]:
    """Return the top orders of each kind, with crops. The `inspect_now` list is never truncated."""
    crops, lists = CropReader(tables, inputs), {}
    for kind in ORDER_KINDS:
        orders = pending[pending["kind"] == kind].sort_values("rank", kind="stable")
        orders = orders.iloc[: _MAX_ORDERS.get(kind)]
        lists[kind] = [
            row | {"crops": crops.read_for_order(order, _MAX_CROPS if index < _MAX_ORDERS_WITH_CROPS else 0)}
            for index, (row, order) in enumerate(
                zip(_convert_orders(orders, inputs), orders.itertuples(), strict=True)
            )
        ]
    return lists


def _summarize_assets(inputs: PlanningInputs) -> list[str]:
    rail_m = (inputs.rail_segments["measure_to_m"] - inputs.rail_segments["measure_from_m"]).sum()
    poles = (inputs.poles["presence"] != "missing").sum()
    segment_text = formatting.format_count(len(inputs.rail_segments), "segment")
    counts = {
        f"{formatting.format_length(rail_m)} of rail in {segment_text}": len(inputs.rail_segments),
        formatting.format_count(len(inputs.faults), "faulty fastener"): "fasteners"
        in set(inputs.coverage["layer"]),
        formatting.format_count(poles, "pole"): poles,
        formatting.format_count(len(inputs.defects), "rail defect"): len(inputs.defects),
    }
    return [text for text, count in counts.items() if count]


def _draw_bands(
    inputs: PlanningInputs,
    pending: pd.DataFrame,
    symbologies: Mapping[str, Symbology],
    surveyed_m: Mapping[str, Array],
    listed_fids: set[int],
) -> Iterator[SvgDrawing]:
    strip_m = choose_strip_length_m(sum(map(intervals.sum_lengths_m, surveyed_m.values())))
    # Single faults have their own markers, and a grade sign has no single location.
    pending = pending[~pending["rule"].isin(["fastener_fault", "grade_sign"])]
    for route_id, intervals_m in surveyed_m.items():
        route = inputs.routes[route_id]
        band = build_band(inputs, pending, symbologies, route, intervals_m[0, 0], intervals_m[-1, 1])
        yield from draw_band_strips(band, route, intervals_m, strip_m, symbologies, listed_fids)


def _read_changes(tables: Tables) -> dict[str, Any]:
    """Return each survey's change counts, and the most recent and severe changes."""
    counts = pd.read_sql(
        "SELECT changes.surveyed_on, name, layer, change, count(*) AS count, "
        "total(measure_to_m - measure_from_m) AS length_m "
        "FROM changes LEFT JOIN surveys USING (survey_id) WHERE change NOT NULL "
        "GROUP BY survey_id, layer, change "
        "ORDER BY changes.surveyed_on DESC, name, layer",
        tables.db,
    )
    severity_cases = " ".join(f"WHEN '{change}' THEN {index}" for index, change in enumerate(_CHANGE_ORDER))
    order = (
        "SELECT fid FROM changes WHERE change != 'not_covered' AND layer != 'rolling_marks' ORDER BY "
        f"surveyed_on DESC, doubt IS NOT NULL, layer = 'fasteners', CASE change {severity_cases} END, "
        f"route, measure_m LIMIT {_MAX_ROWS}"
    )
    fids = [fid for (fid,) in tables.db.execute(order)]
    rows = tables.read_rows(CHANGES, f"fid IN ({order})").loc[fids]
    surveys = counts.fillna("").groupby(["surveyed_on", "name", "layer"], sort=False)
    return {
        "counts": [(*key, {row.change: row for row in group.itertuples()}) for key, group in surveys],
        "rows": _convert_to_records(rows),
        "total": int(counts["count"][counts["change"] != "not_covered"].sum()),
    }


def _summarize_gaps(
    inputs: PlanningInputs, gaps: Sequence[AssessmentGap], surveyed: set[str]
) -> dict[str, Any]:
    """Return the longest assessment gaps of the routes in `surveyed`, with their km."""
    gaps = [gap for gap in gaps if gap.route in surveyed]
    longest = sorted(gaps, key=lambda gap: gap.from_m - gap.to_m)[:_MAX_ROWS]
    longest.sort(key=lambda gap: (list(SUBJECTS).index(gap.subject), gap.route, gap.track or "", gap.from_m))
    rows = [
        (gap, *formatting.format_km_intervals(inputs.routes[gap.route], [(gap.from_m, gap.to_m)]))
        for gap in longest
    ]
    return {"rows": rows, "total": len(gaps), "routes": sorted(set(inputs.routes) - surveyed)}
