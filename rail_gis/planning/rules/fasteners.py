"""The rules for fasteners: a loose rail is inspected now, and single faults are refitted."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from rail_gis import formatting
from rail_gis.array_types import Array
from rail_gis.inventory.linking.matching import NEXT_SLEEPER_M, SAME_SLEEPER_M
from rail_gis.planning.closed_orders import ClosedOrders
from rail_gis.planning.inputs import RailKey, group_by_rail
from rail_gis.planning.work_item import (
    PRIORITY_IMMEDIATE,
    PRIORITY_URGENT,
    RuleContext,
    WorkItem,
    collect_survey_ids,
    split_into_chains,
)

_MAX_ORDER_LENGTH_M = 100.0
_MAX_LISTED_FAULTS = 20
_MISSING_FASTENER = "missing_fastener"


def find_fastener_work(context: RuleContext, closed: ClosedOrders) -> Iterator[WorkItem]:
    """Yield an item for each interval of loose rail, and one for the other faults in up to 100 m of track."""
    singles = defaultdict(list)
    for rail_key, loose, others in _classify_faults(context):
        yield from closed.subtract_from(loose)
        for fault in others:
            if any(closed.subtract_from([_build_refit_item(context, rail_key, [fault])])):
                singles[rail_key._replace(rail=None), _is_uncertain(fault)].append(fault)
    for (track, _), faults in singles.items():
        faults.sort(key=lambda fault: fault.measure_m)
        for group in split_into_chains(
            faults, lambda group, fault: fault.measure_m - group[0].measure_m <= _MAX_ORDER_LENGTH_M
        ):
            one_rail = len({fault.rail for fault in group}) == 1
            yield _build_refit_item(context, track._replace(rail=group[0].rail if one_rail else None), group)


def _classify_faults(context: RuleContext) -> Iterator[tuple[RailKey, list[WorkItem], list[Any]]]:
    """Yield each rail's loose-rail items and its other faults, which include all suspected ones.

    Consecutive faults are recounted, because the user may have rejected or added one since the run.
    """
    faults, limits = context.inputs.faults.copy(), context.rules.inspect_now
    is_missing = faults["presence"] == "missing"
    faults.loc[is_missing, ["condition", "is_entered"]] = [_MISSING_FASTENER, False]
    faults.loc[is_missing, "survey_id"] = np.array(
        context.inputs.find_last_covering_surveys("fasteners", faults[is_missing]), object
    )
    unassessed_m = {
        rail_key: np.sort(np.array([row.measure_m for row in rows], float))
        for rail_key, rows in group_by_rail(context.inputs.unassessed_fasteners).items()
    }
    loosening = {*limits.faults, _MISSING_FASTENER}
    for rail_key, rows in group_by_rail(faults).items():
        loose, others = [], [fault for fault in rows if fault.condition not in loosening]
        for run in _split_into_runs(
            [fault for fault in rows if fault.condition in loosening], unassessed_m.get(rail_key, np.zeros(0))
        ):
            sleepers = list(
                split_into_chains(run, lambda same, f: f.measure_m - same[0].measure_m <= SAME_SLEEPER_M)
            )
            both_sides = any({"field", "gauge"} <= {fault.side for fault in same} for same in sleepers)
            if len(sleepers) >= limits.sleepers_in_a_row or both_sides:
                loose.append(_build_loose_rail_item(context, rail_key, run, len(sleepers), both_sides))
            else:
                others += run
        yield rail_key, loose, others
    for rail_key, rows in group_by_rail(context.inputs.suspected).items():
        yield rail_key, [], rows


def _split_into_runs(faults: Sequence[Any], unassessed_m: Array) -> Iterator[list[Any]]:
    """Group faults on consecutive sleepers. A run may span one unassessed sleeper."""

    def is_consecutive(run: list[Any], fault: Any) -> bool:
        last_m, next_m = run[-1].measure_m, fault.measure_m
        if next_m - last_m <= NEXT_SLEEPER_M:
            return True
        start, end = unassessed_m.searchsorted([next_m - NEXT_SLEEPER_M, last_m + NEXT_SLEEPER_M])
        return bool(end > start)

    return split_into_chains(faults, is_consecutive)


def _build_repair(context: RuleContext, rail_key: RailKey, faults: Sequence[Any], reason: str) -> WorkItem:
    return WorkItem(
        rule="fastener_fault",
        kind="repair",
        priority=PRIORITY_URGENT,
        due_year=context.year,
        action="Refit the fastenings",
        reason=reason,
        rail_key=rail_key,
        from_m=faults[0].measure_m,
        to_m=faults[-1].measure_m,
        layer="fasteners",
        asset_ids=tuple(fault.asset_id for fault in faults),
        survey_ids=collect_survey_ids(faults),
        quantity=len(faults),
        unit="fastener",
        cost=len(faults) * context.rules.prices.fastener,
        severity=len(faults),
        offset_m=(min(f.offset_m for f in faults) + max(f.offset_m for f in faults)) / 2,
    )


def _build_loose_rail_item(
    context: RuleContext, rail_key: RailKey, faults: Sequence[Any], sleepers: int, both_sides: bool
) -> WorkItem:
    where = f"on {sleepers} sleepers in a row" if sleepers > 1 else "on one sleeper"
    reason = (
        f"The rail may be loose: {_count_faults(faults)} {where}{', on both sides of the rail' * both_sides}"
    )
    sources = _group_by_source(context, faults)
    if len(sources) == 1:
        reason += f", in {next(iter(sources))}."
    else:
        reason += "." + "".join(
            f" {source.capitalize()} shows {_count_faults(source_faults)}."
            for source, source_faults in sources.items()
        )
    if any(map(_is_uncertain, faults)):
        reason += " Not all of them are certain."
    work_item = _build_repair(context, rail_key, faults, reason)
    return replace(
        work_item,
        rule="loose_rail",
        kind="inspect_now",
        priority=PRIORITY_IMMEDIATE,
        action="Inspect and refit",
    )


def _build_refit_item(context: RuleContext, rail_key: RailKey, faults: Sequence[Any]) -> WorkItem:
    """Build one item for `faults`, which are either all uncertain or all certain."""
    is_uncertain = _is_uncertain(faults[0])
    sentences = [
        f"{source.capitalize()} {'may show' if is_uncertain else 'shows'} "
        f"{_describe_fault_locations(source_faults)}."
        for source, source_faults in _group_by_source(context, faults).items()
    ]
    work_item = _build_repair(context, rail_key, faults, " ".join(sentences))
    return (
        replace(work_item, kind="verify", action="Check the fastenings", cost=None)
        if is_uncertain
        else work_item
    )


def _group_by_source(context: RuleContext, faults: Sequence[Any]) -> dict[str, list[Any]]:
    """Group faults by the survey that saw each, or the user's entry, newest first. Keys are noun phrases."""
    groups = defaultdict(list)
    for fault in sorted(faults, key=lambda fault: context.get_latest_date([fault.survey_id]), reverse=True):
        is_entered = fault.is_entered or not fault.survey_id
        groups["an entry by hand" if is_entered else context.describe_surveys([fault.survey_id])].append(
            fault
        )
    return groups


def _count_faults(faults: Sequence[Any]) -> str:
    counts = Counter(map(_format_condition, faults)).most_common()
    return formatting.format_list([formatting.format_count(count, name) for name, count in counts])


def _describe_fault_locations(faults: Sequence[Any]) -> str:
    locations = defaultdict(list)
    for fault in faults:
        locations[_format_condition(fault)].append(
            " ".join(filter(None, [fault.km_text, fault.rail, fault.side]))
        )
    return formatting.format_list(
        [
            f"{formatting.format_count(len(positions), name)} "
            f"({formatting.format_list(positions, _MAX_LISTED_FAULTS)})"
            for name, positions in locations.items()
        ]
    )


def _format_condition(fault: Any) -> str:
    return str(fault.condition).replace("_", " ")


def _is_uncertain(fault: Any) -> bool:
    """Return whether the fault needs verifying. An unconfirmed missing fastener may be a linking error."""
    return bool(
        fault.status == "review" or (fault.condition == _MISSING_FASTENER and fault.status != "confirmed")
    )
