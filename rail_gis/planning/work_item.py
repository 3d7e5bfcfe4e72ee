"""Work items: the output of the rules, before it is numbered and scheduled as work orders."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date
from typing import Any

import numpy as np

from rail_gis.geo.linear_referencing import intervals
from rail_gis.planning.config import Rules
from rail_gis.planning.inputs import PlanningInputs, RailKey

_SLIVER_M = 3.0  # runs disagree by this much on where a segment ends
PRIORITY_IMMEDIATE, PRIORITY_URGENT, PRIORITY_DUE, PRIORITY_LATER = 1, 2, 3, 4


@dataclass(frozen=True)
class WorkItem:
    """The work that one rule requires at one location. Most fields map to those of `work_orders`."""

    rule: str
    kind: str
    priority: int
    due_year: int
    action: str
    reason: str
    rail_key: RailKey
    from_m: float  # NaN without a route
    to_m: float
    layer: str
    asset_ids: tuple[str, ...]
    survey_ids: frozenset[str]  # the surveys that are its evidence
    quantity: float = 0.0
    unit: str = "m"
    cost: float | None = None
    severity: float = 0.0  # ranks items of one rule, the highest first
    offset_m: float = 0.0
    point: Any = None  # a shapely Point, for work on a point asset
    cause: str = ""  # a few words that end the action of work on rail
    other_rules: tuple[str, ...] = ()
    # The ISO date since which the condition has persisted, so that a dismissal outlasts later surveys
    # that show the same. None for a fault that can disappear and recur between surveys.
    persistent_since: str | None = None


@dataclass(frozen=True)
class RuleContext:
    """The inputs of every rule."""

    inputs: PlanningInputs
    rules: Rules
    today: date

    @property
    def year(self) -> int:
        return self.today.year

    def get_latest_date(self, survey_ids: Iterable[str]) -> str:
        """Return the latest ISO date of these surveys; empty if none has a date."""
        return max((self.inputs.dates.get(survey_id, "") for survey_id in survey_ids), default="")

    def describe_surveys(self, survey_ids: Iterable[str]) -> str:
        day = self.get_latest_date(survey_ids)
        return f"the survey of {day}" if day else "an undated survey"


def collect_survey_ids(assets: Iterable[Any]) -> frozenset[str]:
    return frozenset(asset.survey_id for asset in assets if asset.survey_id)


def split_into_chains[Item](
    items: Sequence[Item], continues_chain: Callable[[list[Item], Item], bool]
) -> Iterator[list[Item]]:
    """Split `items` into consecutive chains, starting a new one wherever `continues_chain` is false."""
    chain: list[Item] = []
    for item in items:
        if chain and not continues_chain(chain, item):
            yield chain
            chain = []
        chain.append(item)
    if chain:
        yield chain


def subtract_from_item(work_item: WorkItem, intervals_m: Sequence[tuple[float, float]]) -> list[WorkItem]:
    """Return copies of `work_item` for its intervals outside `intervals_m`, without slivers."""
    if not intervals_m:
        return [work_item]
    if any(from_m <= work_item.from_m and to_m >= work_item.to_m for from_m, to_m in intervals_m):
        return []
    remaining_m = intervals.subtract_intervals(
        np.array([[work_item.from_m, work_item.to_m]]), np.array(intervals_m)
    ).tolist()
    return [
        replace(work_item, from_m=from_m, to_m=to_m)
        for from_m, to_m in remaining_m
        if to_m - from_m > _SLIVER_M
    ]
