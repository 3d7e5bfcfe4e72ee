"""The rules for missing poles and insulators, and for assets that are marked for a site visit."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd
import shapely

from rail_gis import formatting
from rail_gis.geo.crs import to_lonlat
from rail_gis.planning.inputs import RailKey, nan_to_none
from rail_gis.planning.work_item import (
    PRIORITY_DUE,
    PRIORITY_IMMEDIATE,
    PRIORITY_URGENT,
    RuleContext,
    WorkItem,
    collect_survey_ids,
)
from rail_gis.schema.asset_classes import ASSET_CLASSES

_REPLACEMENT_DISTANCE_M = 10.0  # a new pole stands beside the old one before that is taken down
_UNIT_OVERRIDES = {"equipment": "item", "rolling_marks": "mark"}  # of the display name, as the order's `unit`


def find_catenary_work(context: RuleContext) -> Iterator[WorkItem]:
    """Yield an item for each missing pole, and one for the missing insulators of each pole."""
    poles = context.inputs.poles
    is_missing = poles["presence"] == "missing"
    for pole in _attach_last_covering_survey(context, "poles", poles[is_missing]):
        newer = poles[~is_missing & (poles["first_seen"].fillna("9999") > (pole.last_seen or ""))]
        distance_m = min(
            shapely.distance(newer["geom"].to_numpy(), pole.geom), default=_REPLACEMENT_DISTANCE_M
        )
        uncertainty = f"a new pole stands {distance_m:.0f} m away, and may have taken its place"
        yield _build_missing_item(
            context, "pole", [pole], uncertainty if distance_m < _REPLACEMENT_DISTANCE_M else None
        )

    insulators_by_pole = defaultdict(list)
    for insulator in _attach_last_covering_survey(context, "insulators", context.inputs.missing_insulators):
        insulators_by_pole[insulator.pole_id or insulator.asset_id, insulator.status == "review"].append(
            insulator
        )
    yield from (
        _build_missing_item(context, "insulator", same_pole, None)
        for same_pole in insulators_by_pole.values()
    )


def find_site_visits(context: RuleContext) -> Iterator[WorkItem]:
    """Yield a `verify` item for each asset with `site_visit` set."""
    for layer, rows in context.inputs.site_visits.items():
        for asset in rows.itertuples():
            name = _UNIT_OVERRIDES.get(layer, ASSET_CLASSES[layer].display_name)
            reason = f"{asset.reviewed_by or 'A reviewer'} marked this {name} for a site visit."
            reason += f" Review reason: {asset.review_reason}." if asset.review_reason else ""
            yield _build_visit_item(context, layer, [asset], "site_visit", reason, name)


def _attach_last_covering_survey(context: RuleContext, layer: str, rows: pd.DataFrame) -> list[Any]:
    survey_ids = pd.Series(context.inputs.find_last_covering_surveys(layer, rows), rows.index, object)
    return list(rows.assign(survey_id=survey_ids).itertuples())


def _build_missing_item(
    context: RuleContext, name: str, assets: Sequence[Any], uncertainty: str | None
) -> WorkItem:
    layer, surveys = f"{name}s", collect_survey_ids(assets)
    last_seen = max(asset.last_seen or "" for asset in assets)
    reason = f"{formatting.format_count(len(assets), name)} missing"
    reason += f": {context.describe_surveys(surveys)} had the place in plain view." if surveys else "."
    reason += f" Last seen on {last_seen}." if last_seen else ""
    work_item = replace(
        _build_visit_item(context, layer, assets, f"missing_{name}", reason, name), persistent_since=last_seen
    )
    if assets[0].status == "review":
        uncertainty = uncertainty or "the earlier sighting was itself in doubt"
    if uncertainty:
        return replace(
            work_item,
            priority=PRIORITY_URGENT,
            action=f"Look for the {name}",
            reason=f"{reason} But {uncertainty}.",
        )
    work_item = replace(work_item, cost=len(assets) * getattr(context.rules.prices, name))
    if layer in context.rules.inspect_now.missing:
        return replace(
            work_item,
            kind="inspect_now",
            priority=PRIORITY_IMMEDIATE,
            action=f"Inspect, and replace the {name}",
        )
    return replace(work_item, kind="repair", priority=PRIORITY_URGENT, action=f"Replace the {name}")


def _build_visit_item(
    context: RuleContext, layer: str, assets: Sequence[Any], rule: str, reason: str, unit: str
) -> WorkItem:
    first = assets[0]
    is_line, point = ASSET_CLASSES[layer].geometry == "LineString", shapely.centroid(first.geom)
    if first.route is None:
        lon, lat = to_lonlat(context.inputs.crs, shapely.get_coordinates(point))[0]
        reason += f" It is at latitude {lat:.6f}, longitude {lon:.6f}."
    return WorkItem(
        rule=rule,
        kind="verify",
        priority=PRIORITY_DUE,
        due_year=context.year,
        action="Visit the site",
        reason=reason,
        rail_key=RailKey(*(nan_to_none(getattr(first, name, None)) for name in RailKey._fields)),
        from_m=first.measure_from_m if is_line else first.measure_m,
        to_m=first.measure_to_m if is_line else first.measure_m,
        layer=layer,
        asset_ids=tuple(asset.asset_id for asset in assets),
        survey_ids=collect_survey_ids(assets),
        quantity=len(assets),
        unit=unit,
        severity=len(assets),
        offset_m=first.offset_m,
        point=point,
    )
