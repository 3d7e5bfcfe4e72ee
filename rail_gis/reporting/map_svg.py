"""The report's map of routes, rails, poles and orders, rotated to fill the page."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd
import shapely

from rail_gis import formatting
from rail_gis.array_types import Array
from rail_gis.inventory.qgis_project.auxiliary_layers import list_round_addresses
from rail_gis.planning.inputs import PlanningInputs
from rail_gis.reporting.svg import CHARACTER_WIDTH, WIDTH, SvgDrawing, format_path
from rail_gis.reporting.symbology import Symbol, Symbology

_MARGIN = 46.0
_MIN_HEIGHT, _MAX_HEIGHT = 190.0, 520.0
_MIN_WIDTH_M = 60.0
_MIN_RAIL_SPACING_PX = 4.0  # below this, all lateral offsets are exaggerated
_RAIL_SPACING_M, _MAX_EXAGGERATED_OFFSET_M = 1.5, 8.0
_DETAIL_SCALE = 0.3  # pixels to the metre
_LABELLED_ORDER_COUNT = 3  # orders of each of the first two lists
_KM_GAP = 50.0
_RAIL, _FLOWN = Symbol("Known rail", "#c4c9ce"), Symbol("Flown", "#dcedd9")


def draw_map_svg(
    inputs: PlanningInputs, orders: pd.DataFrame, symbologies: Mapping[str, Symbology]
) -> tuple[SvgDrawing, list[Symbol]] | None:
    """Return the map and its legend, or None if there is nothing to draw."""
    shapes = pd.concat(
        [rows["geom"] for rows in (inputs.coverage, inputs.rail_segments, inputs.poles, orders)]
    ).dropna()
    xy = shapely.get_coordinates(shapes.to_numpy())
    if not len(xy):
        if not inputs.routes:
            return None
        xy = np.vstack([route.centreline.xy for route in inputs.routes.values()])
    renderer = _MapRenderer(inputs, xy)
    legend = renderer.draw_flights()
    renderer.draw_routes()
    orders = orders[orders["geom"].notna() & orders["kind"].isin(["inspect_now", "renewal"])]
    if renderer.scale > _DETAIL_SCALE:
        legend += renderer.draw_lines(inputs.rail_segments, symbologies["grade"])
        for rows, name in ((inputs.poles, "poles"), (inputs.faults, "faults")):
            legend += renderer.draw_points(rows, symbologies[name])
        ringed = orders
    else:  # at a small scale, only the orders; the band diagram has the assets
        legend += renderer.draw_lines(
            inputs.rail_segments, Symbology(dict.fromkeys(inputs.rail_segments.index, _RAIL), [_RAIL])
        )
        legend += renderer.draw_lines(orders[orders["kind"] == "renewal"], symbologies["orders"])
        ringed = orders[orders["kind"] == "inspect_now"]
    legend += renderer.draw_rings(ringed, symbologies["orders"])
    renderer.draw_order_labels(orders[orders["rank"] <= _LABELLED_ORDER_COUNT])
    renderer.draw_km_labels()
    return renderer.drawing, list(dict.fromkeys(legend))


class _MapRenderer:
    def __init__(self, inputs: PlanningInputs, xy: Array) -> None:
        self._inputs = inputs
        self._rotation = compute_page_rotation(xy)
        low, high = (xy @ self._rotation).min(axis=0), (xy @ self._rotation).max(axis=0)
        size_m = np.maximum(high - low, [_MIN_WIDTH_M, 1])
        self.scale = float(min((np.array([WIDTH, _MAX_HEIGHT]) - 2 * _MARGIN) / size_m))
        self._center = (low + high) / 2
        self.drawing = SvgDrawing("Map", round(max(size_m[1] * self.scale + 2 * _MARGIN + 20, _MIN_HEIGHT)))
        self._exaggeration = max(_MIN_RAIL_SPACING_PX / (_RAIL_SPACING_M * self.scale) - 1, 0)
        self._label_boxes: list[tuple[float, float, float]] = []
        self._draw_north_arrow_and_scale()

    def draw_flights(self) -> list[Symbol]:
        coverage = self._inputs.coverage
        area = shapely.union_all(coverage["geom"][coverage["layer"] == "poles"].to_numpy())
        rings = shapely.get_rings(shapely.get_parts(shapely.simplify(area, 0.5 / self.scale)))
        outline = "".join(
            format_path(self._convert_to_page(shapely.get_coordinates(ring))) + "z" for ring in rings
        )
        self.drawing.add_element("path", d=outline, fill=_FLOWN.colour, fill_rule="evenodd")
        return [_FLOWN] if len(rings) and self.scale > _DETAIL_SCALE else []

    def draw_routes(self) -> None:
        for route in self._inputs.routes.values():
            line = shapely.linestrings(self._convert_to_page(route.centreline.xy))
            for part in shapely.get_parts(shapely.clip_by_rect(line, 0, 0, WIDTH, self.drawing.height)):
                self.drawing.add_line(shapely.get_coordinates(shapely.simplify(part, 0.3)), kind="axis")

    def draw_lines(self, rows: pd.DataFrame, symbology: Symbology) -> list[Symbol]:
        paths = defaultdict(list)
        lines = shapely.simplify(rows["geom"].to_numpy(), 0.3 / self.scale)
        for fid, line, shift in zip(
            rows.index, lines, self._compute_shifts(rows, "measure_from_m"), strict=True
        ):
            paths[symbology.by_fid[fid]].append(
                format_path(self._convert_to_page(shapely.get_coordinates(line) + shift))
            )
        used = [symbol for symbol in symbology.legend if symbol in paths]
        kind = "rail" if self.scale > _DETAIL_SCALE else "rail far"
        for symbol in reversed(used):
            self.drawing.add_element(
                "path", d="".join(paths[symbol]), stroke=symbol.colour, kind=f"{kind} {symbol.shape}"
            )
        return used

    def draw_points(self, rows: pd.DataFrame, symbology: Symbology) -> list[Symbol]:
        xy = shapely.get_coordinates(rows["geom"].to_numpy()) + self._compute_shifts(rows, "measure_m")
        for row, (x, y) in zip(rows.itertuples(), self._convert_to_page(xy).tolist(), strict=True):
            symbol = symbology.by_fid[row.Index]
            self.drawing.add_marker(x, y, symbol, ": ".join(filter(None, [row.km_text, symbol.label])))
        return symbology.legend

    def draw_rings(self, orders: pd.DataFrame, symbology: Symbology) -> list[Symbol]:
        """Draw a ring at each of `orders`. The first order, the most urgent, is drawn on top."""
        for order, (x, y) in reversed(
            list(zip(orders.itertuples(), self._compute_midpoints(orders), strict=True))
        ):
            colour, tooltip = symbology.by_fid[order.Index].colour, f"{order.order_id}: {order.action}"
            self.drawing.add_element("circle", tooltip=tooltip, cx=x, cy=y, r=5, stroke=colour, kind="ring")
        used = {symbology.by_fid[fid] for fid in orders.index}
        return [replace(symbol, shape="ring") for symbol in symbology.legend if symbol in used]

    def draw_order_labels(self, orders: pd.DataFrame) -> None:
        for order_id, (x, y) in zip(orders["order_id"], self._compute_midpoints(orders), strict=True):
            self._add_callout(x, y, -1, order_id or "", "middle strong halo")

    def draw_km_labels(self) -> None:
        inputs = self._inputs
        surveyed = {*inputs.coverage["route"], *inputs.poles["route"], *inputs.rail_segments["route"]} & set(
            inputs.routes
        )
        for route in (inputs.routes[route_id] for route_id in sorted(surveyed or inputs.routes)):
            measure_m, _ = list_round_addresses(route, _KM_GAP / self.scale)
            positions, texts = (
                self._convert_to_page(route.measure_to_point(measure_m)).tolist(),
                route.measure_to_km_text(measure_m),
            )
            prefix = f"{route.route_id}: " * (len(inputs.routes) > 1)
            for (x, y), text in zip(positions, texts, strict=True):
                is_on_page = 30 < x < WIDTH - 30 and 0 < y < self.drawing.height
                if is_on_page and self._add_callout(x, y, 1, prefix + text, "middle halo"):
                    prefix = ""

    def _compute_midpoints(self, orders: pd.DataFrame) -> list[list[float]]:
        midpoints = shapely.line_interpolate_point(orders["geom"].to_numpy(), 0.5, normalized=True)
        xy = shapely.get_coordinates(midpoints) + self._compute_shifts(orders, "measure_from_m")
        return list(self._convert_to_page(xy).tolist())

    def _add_callout(self, x: float, y: float, down: int, text: str, kind: str) -> bool:
        """Add `text` on a leader line at the first free height, and return whether there was one."""
        half = CHARACTER_WIDTH * len(text) / 2 + 3
        for to_y in (y + down * (34 + 12 * step) for step in range(3)):
            collisions = (
                abs(x - at_x) < half + other and abs(to_y - at_y) < 11
                for at_x, at_y, other in self._label_boxes
            )
            if 10 < to_y < self.drawing.height - 4 and not any(collisions):
                self._label_boxes.append((x, to_y, half))
                self.drawing.add_line([(x, y - 5 * (down < 0)), (x, to_y - down * 6)], kind="leader")
                self.drawing.add_label(x, to_y + 3, text, kind)
                return True
        return False

    def _convert_to_page(self, xy: Array) -> Array:
        centre = np.array([WIDTH, self.drawing.height]) / 2
        return np.asarray((xy @ self._rotation - self._center) * [self.scale, -self.scale] + centre)

    def _compute_shifts(self, rows: pd.DataFrame, measure: str) -> Array:
        """Return (N, 2) displacements in metres east and north that exaggerate the rows' lateral offsets."""
        shifts = np.zeros((len(rows), 2))
        for route_id, index in rows.groupby("route").indices.items():
            if route := self._inputs.routes.get(route_id):
                measure_m, offset_m = rows[[measure, "offset_m"]].to_numpy(float)[index].T
                extra_m = (
                    offset_m.clip(-_MAX_EXAGGERATED_OFFSET_M, _MAX_EXAGGERATED_OFFSET_M) * self._exaggeration
                )
                shifts[index] = np.nan_to_num(
                    route.measure_to_point(measure_m, extra_m) - route.measure_to_point(measure_m)
                )
        return shifts

    def _draw_north_arrow_and_scale(self) -> None:
        drawing, north = self.drawing, self._rotation[1] * [1, -1]
        centre, across = np.array([26.0, 28.0]), np.array([-north[1], north[0]])
        tip, tail = centre + 8 * north, centre - 10 * north
        drawing.add_element(
            "path", d=format_path([tip, tail + 4 * across, tail + 4 * north, tail - 4 * across]) + "z"
        )
        x, y = (centre + 16 * north).tolist()
        drawing.add_label(x, y + 3, "N", "middle strong")
        bar_m = max(
            m for power in range(8) for m in (10**power, 2 * 10**power, 5 * 10**power) if m * self.scale < 130
        )
        y, end = drawing.height - 10, 12 + bar_m * self.scale
        drawing.add_line([(12, y - 4), (12, y), (end, y), (end, y - 4)], stroke="#222")
        drawing.add_label(end + 5, y + 1, formatting.format_length(bar_m).replace(".00", ""))
        self._label_boxes += [(26.0, 22.0, 26.0), (end / 2 + 20, y, end / 2 + 20)]


def compute_page_rotation(xy: Array) -> Array:
    """Return the (2, 2) rotation that aligns the points' principal axis with x, keeping north upwards."""
    along = np.linalg.svd(xy - xy.mean(axis=0), full_matrices=False)[2][0]
    along = along if along[0] >= 0 else -along
    return np.array([along, [-along[1], along[0]]]).T
