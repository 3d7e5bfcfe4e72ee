"""Conversion between map coordinates and route measures in metres."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

from qgis.core import QgsFeatureRequest, QgsGeometry, QgsPoint, QgsPointXY
from qgis.gui import QgsMapCanvas

from .queries import build_equality_filter, open_table, read_distinct_values


class _RouteSection(NamedTuple):
    route: str
    line: QgsGeometry
    from_m: float
    to_m: float

    def project_point(self, point: QgsGeometry) -> float:
        fraction = self.line.lineLocatePoint(point) / self.line.length()
        return float(self.from_m + fraction * (self.to_m - self.from_m))


class RouteMeasures:
    def __init__(self, inventory: Path) -> None:
        self._routes = open_table(inventory, "routes")
        self._surveyed_routes = {
            route
            for table in ("coverage", "poles")
            for route in read_distinct_values(open_table(inventory, table), "route")
        }

    def find_visible_interval(
        self, canvas: QgsMapCanvas, preferred_route: str | None
    ) -> tuple[str | None, tuple[float, float]]:
        """Return a visible route and its visible measure interval, or None and (0, 0).

        Surveyed routes take precedence, then `preferred_route`, then the one nearest to the center.
        """
        settings = canvas.mapSettings()
        corners = [
            settings.mapToLayerCoordinates(self._routes, QgsPointXY(corner))
            for corner in settings.visiblePolygon()
        ]
        view = QgsGeometry.fromPolygonXY([corners])
        center = view.centroid()
        # Retry with a buffer: a track may be visible while the route's centreline is not.
        for area in (view, view.buffer(30, 2)):
            sections = self._read_sections(QgsFeatureRequest(area.boundingBox()), "track IS NULL")
            if sections := [section for section in sections if section.line.intersects(area)]:
                break
        else:
            return None, (0, 0)
        route = min(
            sections,
            key=lambda section: (
                section.route not in self._surveyed_routes,
                section.route != preferred_route,
                section.line.distance(center),
            ),
        ).route
        measures = [
            section.project_point(QgsGeometry(endpoint.clone()))
            for section in sections
            if section.route == route
            for endpoint in _get_endpoints(section.line.intersection(view)) or list(view.vertices())
        ]
        return route, (min(measures), max(measures))

    def interpolate_point(self, canvas: QgsMapCanvas, route: str, measure_m: float) -> QgsPointXY:
        """Return the point at `measure_m` in the CRS of `canvas`, clamped to the route's ends."""
        sections = self._read_sections(QgsFeatureRequest(), build_equality_filter(route=route, track=None))
        section = min(sections, key=lambda section: max(section.from_m - measure_m, measure_m - section.to_m))
        fraction = min(max((measure_m - section.from_m) / (section.to_m - section.from_m), 0), 1)
        point = section.line.interpolate(fraction * section.line.length()).asPoint()
        return canvas.mapSettings().layerToMapCoordinates(self._routes, point)

    def _read_sections(self, request: QgsFeatureRequest, expression: str) -> list[_RouteSection]:
        return [
            _RouteSection(row["route"], row.geometry(), row["measure_from_m"], row["measure_to_m"])
            for row in self._routes.getFeatures(request.setFilterExpression(expression))
            if row.geometry().length() > 0
        ]


def _get_endpoints(lines: QgsGeometry) -> list[QgsPoint]:
    parts = [part for part in lines.constParts() if part.dimension() == 1 and not part.isEmpty()]
    return [endpoint for part in parts for endpoint in (part.startPoint(), part.endPoint())]
