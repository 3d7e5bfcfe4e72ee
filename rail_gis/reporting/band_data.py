"""The band diagram's data: the assets and orders along a route, with one lane for each rail.

Positions are measures in metres, which have no jumps. Colours are `#rrggbb`, from the map's styles.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import shapely

from rail_gis import formatting
from rail_gis.array_types import Array
from rail_gis.geo.linear_referencing import intervals
from rail_gis.geo.linear_referencing.chainage import MEASURE_TOLERANCE_M
from rail_gis.geo.linear_referencing.route import Route
from rail_gis.geo.linear_referencing.route_lookup import resolve_route
from rail_gis.inventory.qgis_project.auxiliary_layers import list_round_addresses
from rail_gis.inventory.routes import find_route
from rail_gis.inventory.storage.tables import Tables
from rail_gis.inventory.transaction import open_transaction
from rail_gis.planning.assessment_gaps import compute_flown_intervals, merge_row_intervals, split_by_route
from rail_gis.planning.inputs import INTERVAL_COLUMNS, PlanningInputs, nan_to_none, read_planning_inputs
from rail_gis.planning.work_item import PRIORITY_DUE
from rail_gis.planning.work_orders import is_pending, read_orders
from rail_gis.reporting.symbology import Symbology, read_symbologies

_MAX_TICKS = 3000
_POLE_MARGIN_M = 2.0
_SAMPLE_COUNT = 50  # enough to tell on which side of the route a track lies


@dataclass(frozen=True)
class BandSegment:
    """A row of `rail_segments`.

    Attributes:
        fid: The row's ID.
        asset_id: The asset's ID.
        from_m: The measure of its start.
        to_m: The measure of its end.
        km_text: The chainage of both ends, as one text.
        km_from_text: The chainage of its start.
        km_to_text: The chainage of its end.
        text: A description with its mill, year, grade and profile.
        steel_grade: The grade, if known.
        grade_is_sure: False if the grade is unknown or comes from an unconfirmed sign.
        year: The year of rolling, if known.
        laid_year: The year of laying, if known.
        origin: The source of its values: `survey`, `register`, `work` or `user`.
        status: The review status.
        grade_colour: Its colour in the grade style.
        age_colour: Its colour in the age style.
    """

    fid: int
    asset_id: str
    from_m: float
    to_m: float
    km_text: str
    km_from_text: str
    km_to_text: str
    text: str
    steel_grade: str | None
    grade_is_sure: bool
    year: int | None
    laid_year: int | None
    origin: str | None
    status: str | None
    grade_colour: str
    age_colour: str

    def format_label(self, attribute: str) -> str:
        """Return the text on the segment's `grade` or `age` bar; empty if the value is unknown."""
        if attribute == "age":
            return str(self.year or self.laid_year or "")
        return self.steel_grade + "?" * (not self.grade_is_sure) if self.steel_grade else ""


@dataclass(frozen=True)
class BandPoint:
    """A row of `fasteners` that has a fault, or a row of `poles`.

    Attributes:
        fid: The row's ID.
        asset_id: The asset's ID.
        measure_m: Its measure.
        offset_m: Its distance from the centreline, positive to the right when facing increasing km.
        km_text: Its chainage.
        text: Its legend label, such as `Missing clip`.
        status: The review status.
        colour: Its colour.
    """

    fid: int
    asset_id: str
    measure_m: float
    offset_m: float
    km_text: str
    text: str
    status: str | None
    colour: str


@dataclass(frozen=True)
class BandLane:
    """One rail of one track.

    Attributes:
        name: The lane's label.
        track: The track's name, if known.
        rail: `left` or `right`, if known.
        pieces: Its rail segments, in order of measure.
        faults: Its faulty fasteners.
        fasteners_seen_m: The start and end measures of the intervals whose fasteners were assessed.
    """

    name: str
    track: str | None
    rail: str | None
    pieces: list[BandSegment]
    faults: list[BandPoint]
    fasteners_seen_m: list[list[float]]


@dataclass(frozen=True)
class BandOrder:
    """A pending row of `work_orders`.

    Attributes:
        fid: The row's ID.
        order_id: The order's number.
        kind: `inspect_now`, `renewal`, `repair` or `verify`.
        priority: From 1, immediate, to 4, due later.
        track: The track's name, or None.
        rail: `left` or `right`; None for both or neither.
        from_m: The measure of its start.
        to_m: The measure of its end.
        action: What to do.
        text: The action and the reason.
        colour: Its colour.
    """

    fid: int
    order_id: str
    kind: str
    priority: int
    track: str | None
    rail: str | None
    from_m: float
    to_m: float
    action: str | None
    text: str
    colour: str


@dataclass(frozen=True)
class BandTick:
    """A round chainage value on the axis of the diagram.

    Attributes:
        measure_m: Its measure.
        text: Its chainage.
        every_m: The largest tick spacing that includes it, such as 500 for km 12.500.
    """

    measure_m: float
    text: str
    every_m: float


@dataclass(frozen=True)
class BandBreak:
    """A km jump, or a gap in the route's line.

    Attributes:
        measure_m: The measure at which it starts.
        text: A description with the chainage before and after it.
    """

    measure_m: float
    text: str


@dataclass(frozen=True)
class Band:
    """The result of `band`.

    Attributes:
        route: The route's ID.
        from_m: The measure of the range's start.
        to_m: The measure of the range's end.
        km_text: The chainage of both ends.
        lanes: The rails from left to right, facing increasing km.
        poles: The poles, in order of measure.
        orders: The pending work orders.
        ticks: The round chainage values.
        jumps: The km jumps and the gaps.
        legend: The colour of each label, under the keys `grade`, `age`, `faults`, `poles` and `orders`.
    """

    route: str
    from_m: float
    to_m: float
    km_text: str
    lanes: list[BandLane]
    poles: list[BandPoint]
    orders: list[BandOrder]
    ticks: list[BandTick]
    jumps: list[BandBreak]
    legend: dict[str, dict[str, str]]


def band(
    inventory: Path | str,
    route: str | None = None,
    *,
    km_from: str | float | None = None,
    km_to: str | float | None = None,
) -> Band:
    """Return the data of the band diagram for a km range of one route.

    Args:
        inventory: The GeoPackage.
        route: The route's ID. The default is the only surveyed route.
        km_from: The chainage of the start. The default is the start of the surveyed range.
        km_to: The chainage of the end. The default is the end of the surveyed range.

    Returns:
        The assets and orders in the range. Segments and orders that overlap its ends are not clipped.

    Raises:
        InputError: If the route is unknown or ambiguous, or a chainage is not on it.
    """
    inventory = Path(inventory)
    resolved = None if route is None else find_route(inventory, route)
    with open_transaction(inventory, write=False) as tables:
        inputs, orders, symbologies = read_band_inputs(tables)
    surveyed_by_route = compute_surveyed_intervals(inputs)
    candidates = [inputs.routes[route_id] for route_id in surveyed_by_route or inputs.routes]
    resolved = resolved or resolve_route(candidates, None, inventory)
    surveyed_m = surveyed_by_route.get(resolved.route_id, np.zeros((0, 2)))
    first_m, last_m = surveyed_m.ravel()[[0, -1]] if len(surveyed_m) else (0.0, resolved.length_m)
    from_m, to_m = (None if km is None else resolved.parse_measure(km) for km in (km_from, km_to))
    if from_m is None:
        from_m = first_m if to_m is None or first_m < to_m else 0.0
    if to_m is None:
        to_m = last_m if last_m > from_m else resolved.length_m
    return build_band(inputs, orders, symbologies, resolved, *sorted((float(from_m), float(to_m))))


def read_band_inputs(tables: Tables) -> tuple[PlanningInputs, pd.DataFrame, dict[str, Symbology]]:
    """Return the first three arguments of `build_band`: the assets, the pending orders and their symbols."""
    inputs = read_planning_inputs(tables)
    orders = read_orders(tables, inputs.routes)
    orders = orders[is_pending(orders)]
    return inputs, orders, read_symbologies(tables, inputs, orders)


def compute_surveyed_intervals(inputs: PlanningInputs) -> dict[str, Array]:
    """Return (N, 2) measure intervals that have coverage, rail segments or poles, for each route with any."""
    coverage, segments, poles = map(split_by_route, (inputs.coverage, inputs.rail_segments, inputs.poles))
    surveyed_m = {}
    for route_id, route in inputs.routes.items():
        poles_m = poles[route_id]["measure_m"]
        interval_sets_m = [
            merge_row_intervals(coverage[route_id]),
            merge_row_intervals(segments[route_id]),
            poles_m[~np.isnan(poles_m), None] + [-_POLE_MARGIN_M, _POLE_MARGIN_M],
            compute_flown_intervals(inputs, route, "poles"),
        ]
        merged_m = intervals.merge_intervals(np.vstack(interval_sets_m))
        surveyed_m[route_id] = intervals.clip_intervals(merged_m, 0.0, route.length_m)
    return {route_id: intervals_m for route_id, intervals_m in surveyed_m.items() if len(intervals_m)}


def build_band(
    inputs: PlanningInputs,
    orders: pd.DataFrame,
    symbologies: Mapping[str, Symbology],
    route: Route,
    from_m: float,
    to_m: float,
) -> Band:
    """Build the band of `route` between the measures `from_m` and `to_m`."""

    def select_in_range(rows: pd.DataFrame) -> pd.DataFrame:
        start, end = INTERVAL_COLUMNS if "measure_from_m" in rows else ("measure_m", "measure_m")
        return rows[(rows["route"] == route.route_id) & (rows[start] <= to_m) & (rows[end] >= from_m)]

    segments, faults, coverage = (
        select_in_range(inputs.rail_segments),
        select_in_range(inputs.faults),
        select_in_range(inputs.coverage),
    )
    lanes = []
    for track, rail in _list_lane_keys(route, segments, faults, coverage):
        lane_rows = [
            rows[_match_nullable(rows["track"], track) & _match_nullable(rows["rail"], rail)]
            for rows in (segments, faults)
        ]
        surveyed_m = (
            merge_row_intervals(coverage, layer="fasteners", track=track, rail=rail).round(2).tolist()
        )
        name = formatting.format_rail_name(track, rail) or "rail"
        contents = (
            _build_segments(route, lane_rows[0], symbologies),
            _build_points(lane_rows[1], symbologies["faults"]),
        )
        lanes.append(BandLane(name[0].upper() + name[1:], track, rail, *contents, surveyed_m))
    return Band(
        route.route_id,
        round(from_m, 2),
        round(to_m, 2),
        formatting.format_km_intervals(route, [(from_m, to_m)])[0],
        lanes,
        _build_points(select_in_range(inputs.poles).sort_values("measure_m"), symbologies["poles"]),
        _build_orders(select_in_range(orders), symbologies["orders"]),
        _build_ticks(route, from_m, to_m),
        [jump for jump in _iter_breaks(route) if from_m <= jump.measure_m <= to_m],
        {
            name: {symbol.label: symbol.colour for symbol in symbology.legend}
            for name, symbology in symbologies.items()
        },
    )


def _match_nullable(values: pd.Series, value: str | None) -> pd.Series:
    return values.isna() if value is None else values == value


def _list_lane_keys(route: Route, *frames: pd.DataFrame) -> list[tuple[str | None, str | None]]:
    """Return (track, rail) for both rails of every surveyed track, recorded or not."""
    rows = pd.concat([frame[["track", "rail", "geom"]] for frame in frames])
    lanes = []
    for track, lane_rows in rows.groupby("track", dropna=False):
        starts = [shapely.get_coordinates(shape)[0] for shape in lane_rows["geom"].dropna()[:_SAMPLE_COUNT]]
        offset_m = float(np.median(route.project_points(starts)[1])) if starts else 0.0
        # NULL in coverage means both rails; on an asset it means that the user left it empty.
        has_unknown_rail = any(
            (_match_nullable(f["track"], nan_to_none(track)) & f["rail"].isna()).any() for f in frames[:-1]
        )
        lanes += [
            (offset_m, nan_to_none(track), rail) for rail in ["left", "right", *[None] * has_unknown_rail]
        ]
    return [(track, rail) for _, track, rail in sorted(lanes, key=lambda lane: lane[0])]


def _build_segments(
    route: Route, rows: pd.DataFrame, symbologies: Mapping[str, Symbology]
) -> list[BandSegment]:
    return [
        BandSegment(
            row.Index,
            row.asset_id,
            round(row.measure_from_m, 2),
            round(row.measure_to_m, 2),
            " to ".join(dict.fromkeys(km_ends)),
            *km_ends,
            _describe_segment(row),
            row.steel_grade,
            bool(row.grade_is_sure),
            None if np.isnan(row.year) else int(row.year),
            None if np.isnan(row.laid_year) else int(row.laid_year),
            row.origin,
            row.status,
            symbologies["grade"].by_fid[row.Index].colour,
            symbologies["age"].by_fid[row.Index].colour,
        )
        for row, km_ends in zip(
            rows.itertuples(),
            formatting.format_km_endpoints(route, rows[INTERVAL_COLUMNS].to_numpy()),
            strict=True,
        )
    ]


def _describe_segment(segment: Any) -> str:
    grade = segment.steel_grade and segment.steel_grade + "?" * (not segment.grade_is_sure)
    rolled = [segment.mill, segment.year > 0 and f"{segment.year:.0f}", grade, segment.profile]
    notes = [
        " ".join(filter(None, rolled)) or "unknown rail",
        segment.laid_year > 0 and f"laid {segment.laid_year:.0f}",
        segment.is_repair == 1 and "short piece",
        segment.status == "review" and "to review",
        segment.origin == "register" and "only in the register",
    ]
    return ", ".join(filter(None, notes))


def _build_points(rows: pd.DataFrame, symbology: Symbology) -> list[BandPoint]:
    return [
        BandPoint(
            row.Index,
            row.asset_id,
            round(row.measure_m, 2),
            round(float(np.nan_to_num(row.offset_m)), 2),
            row.km_text,
            symbology.by_fid[row.Index].label,
            row.status,
            symbology.by_fid[row.Index].colour,
        )
        for row in rows.itertuples()
    ]


def _build_orders(orders: pd.DataFrame, symbology: Symbology) -> list[BandOrder]:
    return [
        BandOrder(
            order.Index,
            order.order_id,
            order.kind,
            int(np.nan_to_num(order.priority, nan=PRIORITY_DUE)),
            order.track,
            order.rail,
            order.measure_from_m,
            order.measure_to_m,
            order.action,
            ". ".join(filter(None, [order.action, order.reason])),
            symbology.by_fid[order.Index].colour,
        )
        for order in orders.itertuples()
    ]


def _build_ticks(route: Route, from_m: float, to_m: float) -> list[BandTick]:
    measure_m, every_m = list_round_addresses(route, (to_m - from_m) / _MAX_TICKS)
    inside = (measure_m >= from_m) & (measure_m <= to_m)
    columns = (
        measure_m[inside].round(2),
        route.measure_to_km_text(measure_m[inside]),
        every_m[inside].round(2),
    )
    return [BandTick(*tick) for tick in zip(*(column.tolist() for column in columns), strict=True)]


def _iter_breaks(route: Route) -> Iterator[BandBreak]:
    for before, after in route.chainage.list_breaks():
        incoming, outgoing = route.measure_to_km_text([before.to_m - 0.01, after.from_m])
        kind = "no line" if after.from_m - before.to_m > MEASURE_TOLERANCE_M else "km jump"
        yield BandBreak(round(before.to_m, 2), f"{kind} from {incoming} to {outgoing}")
