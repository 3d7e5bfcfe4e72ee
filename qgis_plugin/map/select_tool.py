"""Map tool that selects the rendered feature nearest to a click, across the inventory's layers."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from qgis.core import (
    QgsExpressionContextUtils,
    QgsFeature,
    QgsFeatureRequest,
    QgsGeometry,
    QgsPointXY,
    QgsProject,
    QgsRectangle,
    QgsRenderContext,
    QgsSymbol,
    QgsVectorLayer,
)
from qgis.gui import QgsMapCanvas, QgsMapMouseEvent, QgsMapToolPan
from qgis.PyQt.QtCore import QPoint, Qt

from ..data.layers import select_exclusively

_SEARCH_RADIUS_MM = 3.0
_MAX_LINE_OFFSET_MM = 12.0  # between a rail's symbol and its geometry
_LINE_PENALTY_MM = 1.5  # gives a marker precedence over the rail beneath it
_CLICK_TOLERANCE_PX = 4


class SelectTool(QgsMapToolPan):  # type: ignore[misc]
    """Selects on a click, and pans on a drag."""

    def __init__(self, canvas: QgsMapCanvas, get_layers: Callable[[], list[QgsVectorLayer]]) -> None:
        super().__init__(canvas)
        self._get_layers = get_layers
        self._press_position = QPoint()
        self.setCursor(Qt.CursorShape.PointingHandCursor)

    def canvasPressEvent(self, event: QgsMapMouseEvent) -> None:
        self._press_position = event.pixelPoint()
        super().canvasPressEvent(event)

    def canvasReleaseEvent(self, event: QgsMapMouseEvent) -> None:
        if (
            self.isDragging()
            or (event.pixelPoint() - self._press_position).manhattanLength() > _CLICK_TOLERANCE_PX
        ):
            super().canvasReleaseEvent(event)
        elif event.button() == Qt.MouseButton.LeftButton:
            self.select_nearest(event.mapPoint())
        self.canvas().setCursor(Qt.CursorShape.PointingHandCursor)

    def select_nearest(self, point: QgsPointXY) -> None:
        layers, root = self._get_layers(), QgsProject.instance().layerTreeRoot()
        visible_layers = [
            layer for layer in layers if root.findLayer(layer) and root.findLayer(layer).isVisible()
        ]
        hits = [
            (distance_mm, layer, fid)
            for layer in visible_layers
            for distance_mm, fid in self._iter_nearby_features(layer, point)
            if distance_mm < _SEARCH_RADIUS_MM
        ]
        _, target_layer, fid = min(hits, key=lambda hit: hit[0], default=(0, None, 0))
        select_exclusively(layers, target_layer, [fid])

    def _iter_nearby_features(self, layer: QgsVectorLayer, point: QgsPointXY) -> Iterator[tuple[float, int]]:
        """Yield (screen distance in mm, fid) for each rendered feature near `point`."""
        settings = self.canvas().mapSettings()
        render_context = QgsRenderContext.fromMapSettings(settings)
        render_context.expressionContext().appendScope(QgsExpressionContextUtils.layerScope(layer))
        layer_point = settings.mapToLayerCoordinates(layer, point)
        point_1_mm_east = QgsPointXY(
            point.x() + settings.mapUnitsPerPixel() * render_context.scaleFactor(), point.y()
        )
        m_per_mm = layer_point.distance(settings.mapToLayerCoordinates(layer, point_1_mm_east))
        side_m = 2 * (_SEARCH_RADIUS_MM + _MAX_LINE_OFFSET_MM) * m_per_mm
        renderer = layer.renderer().clone()
        renderer.startRender(render_context, layer.fields())
        request = QgsFeatureRequest(QgsRectangle.fromCenterAndSize(layer_point, side_m, side_m))
        if renderer_filter := renderer.filter(layer.fields()):
            request.setFilterExpression(renderer_filter).setExpressionContext(
                render_context.expressionContext()
            )
        for feature in layer.getFeatures(request):
            render_context.expressionContext().setFeature(feature)
            if symbols := renderer.symbolsForFeature(feature, render_context):
                offset_mm = _get_line_offset_mm(symbols[0], render_context)
                yield _compute_distance_mm(feature, layer_point, m_per_mm, offset_mm), feature.id()
        renderer.stopRender(render_context)


def _compute_distance_mm(
    feature: QgsFeature, layer_point: QgsPointXY, m_per_mm: float, offset_mm: float
) -> float:
    geometry = feature.geometry()
    distance_mm = float(geometry.distance(QgsGeometry.fromPointXY(layer_point)) / m_per_mm)
    if not geometry.constGet().dimension():
        return distance_mm
    side = geometry.closestSegmentWithContext(layer_point)[3]  # negative on the left
    return abs((-distance_mm if side < 0 else distance_mm) - offset_mm) + _LINE_PENALTY_MM


def _get_line_offset_mm(symbol: QgsSymbol, render_context: QgsRenderContext) -> float:
    """Return the data-defined offset of a line symbol in mm, positive to the right."""
    symbol_layer = symbol.symbolLayer(0)
    properties, definitions = symbol_layer.dataDefinedProperties(), symbol_layer.propertyDefinitions()
    keys = [key for key in properties.propertyKeys() if definitions[key].name() == "offset"]
    return float(properties.valueAsDouble(keys[0], render_context.expressionContext())[0]) if keys else 0.0
