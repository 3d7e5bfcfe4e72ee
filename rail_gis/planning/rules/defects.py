"""The rules for the owner's defect list: each defect is repaired, and rail with many is renewed."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from rail_gis import formatting
from rail_gis.planning.inputs import RailKey, group_by_rail
from rail_gis.planning.rules.clustering import find_clusters
from rail_gis.planning.work_item import (
    PRIORITY_IMMEDIATE,
    PRIORITY_URGENT,
    RuleContext,
    WorkItem,
    collect_survey_ids,
)

_WINDOW_M = 1000.0
_MARGIN_M = 5.0  # of sound rail beyond the outer defects, for the welds


def find_defect_repairs(context: RuleContext) -> Iterator[WorkItem]:
    """Yield an item for each defect. A renewal does not replace it, because a budget may defer that."""
    limit_mm = context.rules.defects.inspect_depth_mm
    for defect in context.inputs.defects.itertuples():
        name, is_deep = _get_defect_name(defect), defect.depth_mm >= limit_mm
        details = [
            defect.code and f"code {defect.code}",
            defect.depth_mm > 0 and f"{defect.depth_mm:g} mm deep",
            defect.length_mm > 0 and f"{defect.length_mm:g} mm long",
            defect.severity and f"severity {defect.severity}",
            defect.reported_on and f"reported on {defect.reported_on}",
        ]
        reason = f"In the defect list: {', '.join(filter(None, [name, *details]))}."
        rail_name = formatting.format_rail_name(defect.track, defect.rail)
        yield WorkItem(
            rule="rail_defect",
            kind="inspect_now" if is_deep else "repair",
            priority=PRIORITY_IMMEDIATE if is_deep else PRIORITY_URGENT,
            due_year=context.year,
            action=f"{'Inspect and repair' if is_deep else 'Repair'} the {name}"
            + f" in {rail_name}" * bool(rail_name),
            reason=reason + f" The limit for an immediate inspection is {limit_mm:g} mm." * is_deep,
            rail_key=RailKey(defect.route, defect.track, defect.rail),
            from_m=defect.measure_from_m,
            to_m=defect.measure_to_m,
            layer="defects",
            asset_ids=(defect.defect_id,),
            survey_ids=collect_survey_ids([defect]),
            quantity=1,
            unit="defect",
            cost=context.rules.prices.defect,
            severity=0.0 if math.isnan(defect.depth_mm) else defect.depth_mm,
            offset_m=defect.offset_m,
        )


def find_defective_rail(context: RuleContext) -> Iterator[WorkItem]:
    """Yield an unpriced renewal for each interval of known rail with `per_km` defects within 1 km."""
    defects = context.inputs.defects
    for rail_key, rows in group_by_rail(defects[defects["asset_id"].notna()]).items():
        intervals_m = [(defect.measure_from_m, defect.measure_to_m) for defect in rows]
        segments = context.inputs.segments_by_rail.get(rail_key)
        for cluster in (
            find_clusters(intervals_m, context.rules.defects.per_km, _WINDOW_M) if segments else ()
        ):
            yield _build_renewal(context, rail_key, [rows[index] for index in cluster])


def _build_renewal(context: RuleContext, rail_key: RailKey, defects: Sequence[Any]) -> WorkItem:
    from_m, to_m = defects[0].measure_from_m, max(defect.measure_to_m for defect in defects)
    names = [f"{name} ({count})" for name, count in Counter(map(_get_defect_name, defects)).most_common()]
    cause = formatting.format_count(len(defects), "defect")
    return WorkItem(
        rule="defect_density",
        kind="renewal",
        priority=PRIORITY_URGENT,
        due_year=context.year,
        action="Renew",
        cause=cause,
        reason=f"{cause} within {formatting.format_length(to_m - from_m)}: {formatting.format_list(names)}. "
        f"The limit is {context.rules.defects.per_km} per km.",
        rail_key=rail_key,
        from_m=max(from_m - _MARGIN_M, 0.0),
        to_m=min(to_m + _MARGIN_M, context.inputs.routes[str(rail_key.route)].length_m),
        layer="rail_segments",
        asset_ids=tuple(dict.fromkeys(defect.asset_id for defect in defects)),
        survey_ids=collect_survey_ids(defects),
        severity=len(defects),
        offset_m=defects[0].offset_m,
    )


def _get_defect_name(defect: Any) -> str:
    return str(defect.kind or "defect").lower()
