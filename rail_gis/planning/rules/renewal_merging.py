"""Merging of the work items on each rail, so that no interval is priced twice."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import accumulate
from typing import Any

import numpy as np

from rail_gis import formatting
from rail_gis.planning.work_item import (
    RuleContext,
    WorkItem,
    collect_survey_ids,
    split_into_chains,
    subtract_from_item,
)
from rail_gis.schema.planning_layers import ORDER_RULES

_TOUCH_M = 0.5
_WELD_COUNT = 2


def merge_rail_work(context: RuleContext, work_items: Iterable[WorkItem]) -> Iterator[WorkItem]:
    """Merge equal adjacent items, assign each interval to its most urgent item, and price the renewals."""
    rails = defaultdict(list)
    for work_item in work_items:
        rails[work_item.rail_key].append(work_item)
    for rail_key, segments in context.inputs.segments_by_rail.items():
        starts_m = [segment.measure_from_m for segment in segments]
        ends_m = list(accumulate((segment.measure_to_m for segment in segments), max))
        merged = list(_merge_adjacent_items(rails[rail_key], context.rules.plugs.longest_m))
        for work_item in (item for group in _group_overlapping(merged) for item in _resolve_overlaps(group)):
            low_m, high_m = work_item.from_m + _TOUCH_M, work_item.to_m - _TOUCH_M
            nearby = segments[bisect_right(ends_m, low_m) : bisect_left(starts_m, high_m)]
            yield _finalize_item(context, work_item, [s for s in nearby if s.measure_to_m > low_m])


def _merge_adjacent_items(work_items: Sequence[WorkItem], plug_m: float) -> Iterator[WorkItem]:
    """Merge items that one reason describes, across gaps of up to the length of a plug, `plug_m`."""
    items_by_reason = defaultdict(list)
    for work_item in sorted(work_items, key=lambda work_item: work_item.from_m):
        items_by_reason[work_item.reason].append(work_item)
    for group in items_by_reason.values():
        for chain in split_into_chains(
            group, lambda chain, work_item: work_item.from_m - chain[-1].to_m <= plug_m + _TOUCH_M
        ):
            yield (
                chain[0]
                if len(chain) == 1
                else replace(
                    chain[0],
                    to_m=max(work_item.to_m for work_item in chain),
                    asset_ids=tuple(asset_id for work_item in chain for asset_id in work_item.asset_ids),
                    survey_ids=frozenset().union(*(work_item.survey_ids for work_item in chain)),
                )
            )


def _group_overlapping(work_items: Sequence[WorkItem]) -> list[list[WorkItem]]:
    """Split the items into groups that do not overlap each other. Each keeps the order of `work_items`."""
    groups: list[list[int]] = []
    end_m = -np.inf
    for index in sorted(range(len(work_items)), key=lambda index: work_items[index].from_m):
        if work_items[index].from_m >= end_m - _TOUCH_M:
            groups.append([])
        groups[-1].append(index)
        end_m = max(end_m, work_items[index].to_m)
    return [[work_items[index] for index in sorted(group)] for group in groups]


def _resolve_overlaps(work_items: list[WorkItem]) -> list[WorkItem]:
    work_items.sort(key=lambda n: (n.kind == "verify", n.due_year, n.priority, ORDER_RULES.index(n.rule)))
    resolved: list[WorkItem] = []
    for work_item in work_items:
        low_m, high_m = work_item.from_m + _TOUCH_M, work_item.to_m - _TOUCH_M
        overlapping = [
            index
            for index, other in enumerate(resolved)
            if other.from_m < high_m and other.to_m > low_m and _satisfies_item(other, work_item)
        ]
        remainders = subtract_from_item(
            work_item, [(resolved[index].from_m, resolved[index].to_m) for index in overlapping]
        )
        if remainders and (work_item.rule, work_item.kind) == ("repeated_plugs", "verify"):
            resolved.append(work_item)  # it applies only to the whole interval
            continue
        for index in overlapping:
            resolved[index] = _add_secondary_rule(resolved[index], work_item)
        resolved += remainders
    return resolved


def _satisfies_item(first: WorkItem, second: WorkItem) -> bool:
    return first.due_year <= second.due_year and (first.kind == "renewal" or first.action == second.action)


def _add_secondary_rule(first: WorkItem, second: WorkItem) -> WorkItem:
    """Record on `first` that it also satisfies the rule of `second`."""
    first = replace(first, survey_ids=first.survey_ids | second.survey_ids)
    if second.rule in (first.rule, *first.other_rules):
        return first
    # Rail with repeated plugs is always of the suspect batch, so that reason adds nothing.
    is_informative = (first.rule, second.rule) != ("repeated_plugs", "same_batch")
    return replace(
        first,
        other_rules=(*first.other_rules, second.rule),
        reason=first.reason + f" Also: {second.reason[0].lower()}{second.reason[1:]}" * is_informative,
    )


def _finalize_item(context: RuleContext, work_item: WorkItem, segments: Sequence[Any]) -> WorkItem:
    """Set the item's assets to the `segments` that it covers, name its rail, and price its rail and welds."""
    asset_ids = tuple(segment.asset_id for segment in segments)
    if work_item.rule == "repeated_plugs" or not asset_ids:
        asset_ids = tuple(dict.fromkeys(work_item.asset_ids + asset_ids))
    length_m, prices = round(work_item.to_m - work_item.from_m, 1), context.rules.prices
    cost = round(length_m * prices.rail_per_m + _WELD_COUNT * prices.weld, 2)
    rail_name = formatting.format_rail_name(work_item.rail_key.track, work_item.rail_key.rail) or "rail"
    return replace(
        work_item,
        action=f"{work_item.action}: {formatting.format_length(length_m)} of {rail_name} ({work_item.cause})",
        asset_ids=asset_ids,
        survey_ids=work_item.survey_ids | collect_survey_ids(segments),
        quantity=length_m,
        cost=cost if work_item.kind == "renewal" else None,
    )
