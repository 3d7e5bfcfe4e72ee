"""The report's band diagram, split into strips of a page's width."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from rail_gis import formatting
from rail_gis.array_types import Array
from rail_gis.geo.linear_referencing.route import Route
from rail_gis.planning.work_item import split_into_chains
from rail_gis.reporting.band_data import Band, BandLane, BandOrder, BandPoint, BandSegment
from rail_gis.reporting.svg import CHARACTER_WIDTH, WIDTH, SvgDrawing, get_fill
from rail_gis.reporting.symbology import Symbol, Symbology

_LENGTHS_M = (250, 500, 1000, 2000, 5000, 10_000, 20_000)
_MAX_SHORT_STRIPS, _MAX_STRIPS = 4, 60
_LEFT, _RIGHT = 98.0, WIDTH - 22.0
_ROW = 11.0
_AXIS, _POLES, _LANE = 30.0, 20.0, 4 * _ROW + 7
_TICK_GAP = 44.0
_JOINT_M = 0.5


def choose_strip_length_m(surveyed_m: float) -> float:
    """Return the shortest strip length that fits `surveyed_m` on about 20 pages at most."""
    fitting = (m for m in _LENGTHS_M if surveyed_m <= m * (_MAX_SHORT_STRIPS if m < 1000 else _MAX_STRIPS))
    return next(fitting, _LENGTHS_M[-1])


def draw_band_strips(
    band: Band,
    route: Route,
    surveyed_m: Array,
    strip_m: float,
    symbologies: Mapping[str, Symbology],
    listed_fids: set[int],
) -> Iterator[SvgDrawing]:
    """Yield strips of `strip_m` that cover `surveyed_m`. Orders in `listed_fids` link to the work list."""
    strip_m = min(strip_m, max(band.to_m - band.from_m, 20.0))
    done_m = -np.inf
    for start_m, end_m in surveyed_m.tolist():
        while done_m < end_m - 0.5:
            from_m = max(start_m, done_m)
            done_m = from_m + strip_m
            (km_text,) = formatting.format_km_intervals(route, [(from_m, min(done_m, band.to_m))])
            yield _Strip(
                band, f"Route {band.route}, {km_text}", from_m, strip_m, symbologies, listed_fids
            ).drawing


class _Strip:
    def __init__(
        self,
        band: Band,
        title: str,
        from_m: float,
        length_m: float,
        symbologies: Mapping[str, Symbology],
        listed_fids: set[int],
    ) -> None:
        self._from_m, self._to_m = from_m, min(from_m + length_m, band.to_m)
        self._scale = (_RIGHT - _LEFT) / length_m
        self._symbologies, self._listed_fids = symbologies, listed_fids
        lineside = [
            order for order in band.orders if not any(_is_on_lane(order, lane) for lane in band.lanes)
        ]
        top = _AXIS + (_POLES + _ROW if band.poles or lineside else 0)
        tracks = {lane.track for lane in band.lanes if self._is_surveyed(lane)}
        lanes = [lane for lane in band.lanes if lane.track in tracks]
        self.drawing = SvgDrawing(title, top + _LANE * len(lanes) + 4)
        self.drawing.add_label(0, 9, title, "strong")
        self._draw_axis(band)
        if top > _AXIS:
            self._draw_poles(band.poles, lineside)
        for index, lane in enumerate(lanes):
            self._draw_lane(
                lane, [order for order in band.orders if _is_on_lane(order, lane)], top + index * _LANE
            )

    def _compute_x(self, measure_m: float) -> float:
        return _LEFT + (min(max(measure_m, self._from_m), self._to_m) - self._from_m) * self._scale

    def _overlaps_strip(self, from_m: float, to_m: float) -> bool:
        return from_m <= self._to_m and to_m >= self._from_m

    def _is_surveyed(self, lane: BandLane) -> bool:
        intervals_m = [*lane.fasteners_seen_m, *([segment.from_m, segment.to_m] for segment in lane.pieces)]
        intervals_m += [[fault.measure_m] * 2 for fault in lane.faults]
        return any(self._overlaps_strip(*interval_m) for interval_m in intervals_m)

    def _draw_axis(self, band: Band) -> None:
        drawing, free_x = self.drawing, 0.0
        for tick in band.ticks:
            x = self._compute_x(tick.measure_m)
            is_wide = tick.every_m * self._scale >= _TICK_GAP
            if is_wide and self._overlaps_strip(tick.measure_m, tick.measure_m):
                drawing.add_line([(x, _AXIS - 4), (x, drawing.height - 6)], kind="grid")
                if x >= free_x:
                    drawing.add_label(x, _AXIS - 7, tick.text, "middle")
                    free_x = x + CHARACTER_WIDTH * (len(tick.text) + 0.5)
        jumps = [jump for jump in band.jumps if self._overlaps_strip(jump.measure_m, jump.measure_m)]
        for jump in jumps:
            x = self._compute_x(jump.measure_m)
            drawing.add_line([(x, _AXIS - 5), (x, drawing.height - 6)], kind="jump")
        if jumps:
            drawing.add_label(
                WIDTH, 9, f"Dashed: {formatting.format_list([jump.text for jump in jumps], 2)}", "end"
            )

    def _draw_poles(self, poles: Sequence[BandPoint], orders: Sequence[BandOrder]) -> None:
        self.drawing.add_label(0, _AXIS + 12, "Poles", "strong")
        for row, (side, sign) in enumerate((("left", -1), ("right", 1))):
            y = _AXIS + row * 9 + 4
            self.drawing.add_label(_LEFT - 6, y + 3, side, "end faint")
            self._draw_points([pole for pole in poles if np.copysign(1, pole.offset_m) == sign], "poles", y)
        self._draw_orders(orders, _AXIS + _POLES - 3)

    def _draw_lane(self, lane: BandLane, orders: Sequence[BandOrder], top: float) -> None:
        drawing = self.drawing
        name_lines = [f"Track {lane.track}", lane.rail and f"{lane.rail} rail"] if lane.track else [lane.name]
        for row, text in enumerate(filter(None, name_lines)):
            drawing.add_label(0, top + 9 + row * _ROW, text if len(text) < 12 else f"{text[:10]}…", "strong")
        for row, name in enumerate(("grade", "age", "faults")):
            drawing.add_label(_LEFT - 6, top + 8.5 + row * _ROW, name, "end faint")
        segments = [segment for segment in lane.pieces if self._overlaps_strip(segment.from_m, segment.to_m)]
        for chain in split_into_chains(segments, _continues_bar):
            self._draw_segments(chain, top)
        covered_x = [
            (self._compute_x(start), self._compute_x(end))
            for start, end in lane.fasteners_seen_m
            if self._overlaps_strip(start, end)
        ]
        if covered_x:
            y = top + 2.5 * _ROW - 0.5
            drawing.add_element(
                "path", d="".join(f"M{x:.1f} {y}H{to_x:.1f}" for x, to_x in covered_x), kind="seen"
            )
        self._draw_points(lane.faults, "faults", top + 2.5 * _ROW - 0.5)
        self._draw_orders(orders, top + 3 * _ROW)

    def _draw_segments(self, chain: Sequence[BandSegment], top: float) -> None:
        """Draw adjacent segments with equal attributes as one bar, which has room for a label."""
        segment, last = chain[0], chain[-1]
        x, to_x = self._compute_x(segment.from_m), self._compute_x(last.to_m)
        tooltip = f"{segment.km_from_text} to {last.km_to_text}: {segment.text}"
        to_x -= 0.6 * (to_x - x > 4)  # a joint
        for attribute, y in (("grade", top), ("age", top + _ROW)):
            symbol, text = self._symbologies[attribute].by_fid[segment.fid], segment.format_label(attribute)
            self.drawing.add_bar(x, to_x, y, _ROW - 1, get_fill(symbol), tooltip)
            if segment.origin == "register":
                self.drawing.add_bar(x, to_x, y + _ROW - 3, 2, "url(#register)")
            if text and len(text) * CHARACTER_WIDTH + 2 < to_x - x:
                self.drawing.add_label(
                    (x + to_x) / 2, y + 8, text, f"middle {'on-dark' if _is_dark(symbol) else 'on'}"
                )

    def _draw_points(self, points: Sequence[BandPoint], symbology_name: str, y: float) -> None:
        """Draw markers, omitting those that an equal marker would hide."""
        shown = {
            (point.text, round(self._compute_x(point.measure_m) / 2)): point
            for point in points
            if self._overlaps_strip(point.measure_m, point.measure_m)
        }
        symbology = self._symbologies[symbology_name]
        for point in sorted(
            shown.values(), key=lambda point: symbology.legend.index(symbology.by_fid[point.fid])
        ):
            self.drawing.add_marker(
                self._compute_x(point.measure_m),
                y,
                symbology.by_fid[point.fid],
                f"{point.km_text}: {point.text}",
            )

    def _draw_orders(self, orders: Sequence[BandOrder], top: float) -> None:
        """Draw priced orders as thick bars and `verify` orders as thin ones, with the most urgent on top."""
        self.drawing.add_label(_LEFT - 6, top + 8.5, "work", "end faint")
        shown = [order for order in orders if self._overlaps_strip(order.from_m, order.to_m)]
        for order in sorted(shown, key=lambda order: -order.priority):
            y, height = {"verify": (8, 2), "inspect_now": (0, _ROW)}.get(order.kind, (1, 5.5))
            x, to_x = self._compute_x(order.from_m), self._compute_x(order.to_m)
            padding = max(3 - (to_x - x), 0) / 2
            link = f"#order-{order.fid}" if order.fid in self._listed_fids else ""
            tooltip = f"{order.order_id}: {order.action or order.text}"
            self.drawing.add_bar(x - padding, to_x + padding, top + y, height, order.colour, tooltip, link)


def _continues_bar(chain: list[BandSegment], segment: BandSegment) -> bool:
    return segment.text == chain[-1].text and segment.from_m - chain[-1].to_m < _JOINT_M


def _is_on_lane(order: BandOrder, lane: BandLane) -> bool:
    return order.track == lane.track and order.rail in (None, lane.rail)


def _is_dark(symbol: Symbol) -> bool:
    red, green, blue = bytes.fromhex(symbol.colour[1:])
    return 0.3 * red + 0.59 * green + 0.11 * blue < 125
