"""The rules for rail: repeated plugs and their batch, service life, wear, soft grades, grade signs."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from rail_gis import formatting
from rail_gis.planning.config import normalize_grade
from rail_gis.planning.inputs import RailKey
from rail_gis.planning.rules.curves import Curve, find_tight_curves
from rail_gis.planning.rules.remaining_life import (
    compute_end_of_service,
    compute_end_of_wear,
    get_service_start,
)
from rail_gis.planning.rules.repair_plugs import (
    PatchedInterval,
    RollingBatch,
    find_patched_intervals,
    get_rolling_batch,
)
from rail_gis.planning.work_item import (
    PRIORITY_DUE,
    PRIORITY_LATER,
    PRIORITY_URGENT,
    RuleContext,
    WorkItem,
    collect_survey_ids,
)

_CHECK_MARK_ACTION = "Check the rolling mark"


def find_rail_work(context: RuleContext) -> Iterator[WorkItem]:
    """Yield unpriced, possibly overlapping items for single segments and for patched intervals."""
    inputs, limits = context.inputs, context.rules
    rails = inputs.segments_by_rail
    curves = {
        route_id: find_tight_curves(inputs.routes[route_id], limits.curves.radius_m)
        for route_id in set(inputs.rail_segments["route"])
    }
    suspect_batches: dict[RollingBatch, str] = {}
    for rail_key, segments in rails.items():
        for patched in find_patched_intervals(segments, limits.plugs):
            yield _build_plug_item(context, rail_key, patched)
            if patched.is_confident and patched.batch and patched.batch[0]:
                suspect_batches.setdefault(patched.batch, _describe_plugs(context, rail_key, patched))
    for rail_key, segments in rails.items():
        for segment in segments:
            yield from _check_service_life(context, rail_key, segment)
            yield from _check_wear(context, rail_key, segment)
            yield from _check_soft_grade(context, rail_key, segment, curves[rail_key.route])
            if (
                batch := get_rolling_batch(segment)
            ) in suspect_batches and limits.plugs.same_batch != "ignore":
                yield _build_batch_item(context, rail_key, segment, suspect_batches[batch])


def find_sign_confirmations(context: RuleContext) -> Iterator[WorkItem]:
    """Yield one item for each unconfirmed grade sign, located at the longest segment that has it."""
    segments = context.inputs.rail_segments
    unverified = segments[segments["steel_grade"].notna() & ~segments["grade_is_sure"]]
    for (sign, grade), rows in unverified.fillna({"sign": ""}).groupby(["sign", "steel_grade"]):
        lengths_m = rows["measure_to_m"] - rows["measure_from_m"]
        (segment,) = rows.loc[[lengths_m.idxmax()]].itertuples()
        reason = (
            f"{formatting.format_length(lengths_m.sum())} of rail is taken for {grade} "
            f"from the sign {sign or 'on it'}, "
            "whose meaning nobody has confirmed. Its renewal for age or in curves is not priced until then. "
            "Compare this rail with your records, then confirm the sign (rail-gis confirm-sign)."
        )
        work_item = _build_renewal(
            RailKey(segment.route, segment.track, segment.rail),
            [segment],
            "grade_sign",
            PRIORITY_DUE,
            context.year,
            reason,
        )
        yield replace(
            work_item,
            kind="verify",
            action="Confirm the grade sign",
            asset_ids=tuple(rows["asset_id"]),
            quantity=1,
            unit="sign",
            severity=lengths_m.sum(),
        )


def _build_renewal(
    rail_key: RailKey,
    segments: Sequence[Any],
    rule: str,
    priority: int,
    due_year: int,
    reason: str,
    **fields: Any,
) -> WorkItem:
    return WorkItem(
        rule=rule,
        kind="renewal",
        priority=priority,
        due_year=due_year,
        action="Renew",
        reason=reason,
        rail_key=rail_key,
        from_m=segments[0].measure_from_m,
        to_m=segments[-1].measure_to_m,
        layer="rail_segments",
        asset_ids=tuple(segment.asset_id for segment in segments),
        survey_ids=collect_survey_ids(segments),
        offset_m=segments[0].offset_m,
        persistent_since="",
        **fields,
    )


def _downgrade_if_uncertain(
    work_item: WorkItem, uncertainty: str | None, action: str = _CHECK_MARK_ACTION
) -> WorkItem:
    """Convert the item to a `verify` item with `action`, unless `uncertainty` is None."""
    return (
        replace(work_item, kind="verify", action=action, reason=f"{work_item.reason} But {uncertainty}.")
        if uncertainty
        else work_item
    )


def _describe_reading_uncertainty(segment: Any) -> str | None:
    if segment.status != "review":
        return None
    return "the reading is in doubt" + (f": {segment.review_reason}" if segment.review_reason else "")


def _describe_grade_uncertainty(segment: Any) -> str | None:
    if segment.grade_is_sure:
        return None
    return "its grade comes from an unconfirmed sign" if segment.steel_grade else "its grade is not known"


def _build_plug_item(context: RuleContext, rail_key: RailKey, patched: PatchedInterval) -> WorkItem:
    plugs = patched.plugs
    years = sorted({int(plug.year) for plug in plugs if not np.isnan(plug.year)})
    later = patched.batch and all(plug.year > patched.batch[1] for plug in plugs)
    plug_text = formatting.format_count(len(plugs), "later repair plug" if later else "repair plug")
    plug_text += f" (rolled {formatting.format_list([str(year) for year in years])})" if years else ""
    plug_text += f" within {formatting.format_length(plugs[-1].measure_to_m - plugs[0].measure_from_m)}"
    if patched.batch:
        host = next(
            segment for segment in patched.rail_segments if get_rolling_batch(segment) == patched.batch
        )
        reason = f"Repeated repairs: the {_format_batch(host)} rail has {plug_text}."
        if len(patched.neighbours) == 2:
            reason += " It lies between rails of {:.0f} and {:.0f}.".format(
                *(n.year for n in patched.neighbours)
            )
        uncertainty = None if patched.is_confident else "the marks of the rail or of its plugs are in doubt"
    else:
        reason, uncertainty = f"Repeated repairs: {plug_text}.", "they do not all lie in one known rail"
    work_item = _build_renewal(
        rail_key, patched.rail_segments, "repeated_plugs", PRIORITY_URGENT, context.year, reason
    )
    cause = formatting.format_count(len(plugs), "repair plug")
    work_item = replace(work_item, from_m=patched.from_m, to_m=patched.to_m, severity=len(plugs), cause=cause)
    return _downgrade_if_uncertain(work_item, uncertainty, "Examine the repaired rail")


def _describe_plugs(context: RuleContext, rail_key: RailKey, patched: PatchedInterval) -> str:
    (km_text,) = formatting.format_km_intervals(
        context.inputs.routes[str(rail_key.route)], [(patched.from_m, patched.to_m)]
    )
    return (
        f"{formatting.format_count(len(patched.plugs), 'repair plug')} on route {rail_key.route} at {km_text}"
    )


def _build_batch_item(context: RuleContext, rail_key: RailKey, segment: Any, plug_text: str) -> WorkItem:
    reason = f"Same mill and year ({_format_batch(segment)}) as the rail that needed {plug_text}."
    work_item = _build_renewal(
        rail_key,
        [segment],
        "same_batch",
        PRIORITY_DUE,
        context.year,
        reason,
        cause=f"batch {_format_batch(segment)}",
    )
    if context.rules.plugs.same_batch == "verify":
        return replace(work_item, kind="verify", action="Test the rail for flaws")
    return _downgrade_if_uncertain(work_item, _describe_reading_uncertainty(segment))


def _check_service_life(context: RuleContext, rail_key: RailKey, segment: Any) -> Iterator[WorkItem]:
    limits, year = context.rules.rail, context.year
    end = compute_end_of_service(segment, limits.get_service_life(segment.steel_grade, segment.profile), year)
    if end.year >= year + limits.horizon_years:
        return
    status_text = "Past its service life" if end.year <= year else f"Its service life ends in {end.year:.0f}"
    reason = f"{status_text}: the {_format_section(segment)} {end.explanation}."
    work_item = _build_due_item(context, rail_key, segment, "service_life", end.year, reason, end.cause)
    is_expired_for_any_grade = not segment.steel_grade and all(
        compute_end_of_service(segment, life, year).year <= year for life in limits.service_life
    )
    yield _downgrade_if_uncertain(
        work_item,
        _describe_reading_uncertainty(segment)
        or (None if is_expired_for_any_grade else _describe_grade_uncertainty(segment)),
    )


def _check_wear(context: RuleContext, rail_key: RailKey, segment: Any) -> Iterator[WorkItem]:
    end = compute_end_of_wear(segment, context.rules.wear, context.year)
    if end.year >= context.year + context.rules.rail.horizon_years:
        return
    status_text = "Worn out" if end.is_measured else f"Worn out by {end.year:.0f}"
    reason = f"{status_text}: the {_format_section(segment)} {end.explanation}."
    work_item = _build_due_item(context, rail_key, segment, "rail_wear", end.year, reason, end.cause)
    if end.is_measured:
        yield replace(work_item, priority=PRIORITY_URGENT)
    else:  # the rate of wear depends on the rail's year
        yield _downgrade_if_uncertain(work_item, _describe_reading_uncertainty(segment))


def _check_soft_grade(
    context: RuleContext, rail_key: RailKey, segment: Any, curves: Sequence[Curve]
) -> Iterator[WorkItem]:
    limits = context.rules.curves
    if not curves or normalize_grade(segment.steel_grade) not in map(normalize_grade, limits.soft_grades):
        return
    start_year, start_text = get_service_start(segment)
    for curve in curves:
        from_m, to_m = max(curve.from_m, segment.measure_from_m), min(curve.to_m, segment.measure_to_m)
        if from_m >= to_m:
            continue
        reason = (
            f"Soft grade in a tight curve: {segment.steel_grade} in a radius of about "
            f"{round(curve.radius_m, -1):.0f} m lasts {limits.years} years, and "
            + (f"this rail was {start_text}." if start_text else "this rail's age is not known.")
        )
        end_year = context.year if start_year is None else start_year + limits.years
        cause = f"{segment.steel_grade} in a tight curve"
        work_item = _build_due_item(context, rail_key, segment, "soft_in_curve", end_year, reason, cause)
        work_item = replace(work_item, from_m=from_m, to_m=to_m, action="Renew in a harder grade")
        if curve.is_confident:
            yield _downgrade_if_uncertain(
                work_item, _describe_reading_uncertainty(segment) or _describe_grade_uncertainty(segment)
            )
        else:
            yield _downgrade_if_uncertain(
                work_item, "the route's line has only a corner here", "Check the curve's radius"
            )


def _build_due_item(
    context: RuleContext, rail_key: RailKey, segment: Any, rule: str, end_year: float, reason: str, cause: str
) -> WorkItem:
    priority = PRIORITY_DUE if end_year <= context.year else PRIORITY_LATER
    due_year, severity = max(int(end_year), context.year), context.year - end_year
    return _build_renewal(
        rail_key, [segment], rule, priority, due_year, reason, severity=severity, cause=cause
    )


def _format_section(segment: Any) -> str:
    return " ".join(filter(None, [segment.steel_grade, segment.profile, "rail"]))


def _format_batch(segment: Any) -> str:
    return f"{segment.mill or ''} {segment.year:.0f}".strip()
