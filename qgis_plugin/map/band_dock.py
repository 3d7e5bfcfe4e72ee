"""Dock widget that synchronizes the band diagram with the map's extent and selection."""

from __future__ import annotations

from collections.abc import Callable

from qgis.core import QgsExpressionContextUtils, QgsFeatureRequest, QgsRenderContext, QgsVectorLayer
from qgis.gui import QgsDockWidget
from qgis.PyQt.QtCore import Qt, QTimer
from qgis.PyQt.QtGui import QColor

from ..context import PluginContext
from ..data.layers import select_exclusively
from ..data.map_definition import InventoryMap
from ..data.queries import build_equality_filter
from ..data.route_measures import RouteMeasures
from ..engine.arguments import format_options
from ..engine.results import BandResult
from ..settings import read_setting, write_setting
from ..widgets.inputs import create_button
from .band_view import BandView

_SYNC_DELAY_MS = 60
_RELOAD_DELAY_MS = 5000  # debounces edits and decisions
_RENDERED_TABLES = ("rail_segments", "fasteners", "poles", "work_orders")
_OVERVIEW_SCALE = 1e6  # at this scale, a style renders only each segment's class


class BandDock(QgsDockWidget):  # type: ignore[misc]
    def __init__(
        self, context: PluginContext, get_selectable_layers: Callable[[], list[QgsVectorLayer]]
    ) -> None:
        super().__init__("Band diagram")
        self.setObjectName("RailGisBand")
        self._context, self._canvas = context, context.iface.mapCanvas()
        self._get_selectable_layers = get_selectable_layers
        self._inventory_map: InventoryMap | None = None
        self._route_measures: RouteMeasures | None = None
        self._route: str | None = None  # displayed or requested
        self._bands: dict[str, BandResult] = {}
        self.view = BandView()
        self.setWidget(self.view)
        self.toggle_button = create_button(
            "Band diagram", "/mActionElevationProfile.svg", self._toggle_visibility
        )
        self.toggle_button.setCheckable(True)
        context.iface.addDockWidget(Qt.DockWidgetArea.BottomDockWidgetArea, self)
        self.hide()

        self._sync_timer = QTimer(self, singleShot=True, interval=_SYNC_DELAY_MS, timeout=self._sync_with_map)
        self._reload_timer = QTimer(
            self, singleShot=True, interval=_RELOAD_DELAY_MS, timeout=self._reload_band
        )
        self._connected_layer_ids: set[str] = set()
        self._canvas.extentsChanged.connect(self._schedule_sync)
        self._canvas.selectionChanged.connect(self._show_selection)
        self.visibilityChanged.connect(self._on_visibility_changed)
        self.view.feature_clicked.connect(self._select_feature)
        self.view.interval_changed.connect(self._move_map)

    def unload(self) -> None:
        self._inventory_map = None
        self._canvas.extentsChanged.disconnect(self._schedule_sync)
        self._canvas.selectionChanged.disconnect(self._show_selection)
        self.visibilityChanged.disconnect(self._on_visibility_changed)
        self._context.iface.removeDockWidget(self)
        self.setParent(None)
        self.deleteLater()

    def set_inventory_map(self, inventory_map: InventoryMap | None) -> None:
        self._inventory_map, self._route_measures, self._route, self._bands = inventory_map, None, None, {}
        self._reload_timer.stop()
        self.view.show_message("")
        self.setVisible(inventory_map is not None and read_setting("band", "shown") == "shown")
        self._schedule_sync()

    def update_colors(self) -> None:
        """Copy the rail colors from the map's renderer. Segments that it filters out become translucent."""
        rails = self._inventory_map and self._inventory_map.get_layers().get("rail_segments")
        if self.isVisible() and self.view.band:
            self.view.set_segment_colors(
                _read_segment_colors(rails, self.view.band["route"]) if rails else None
            )
            self._show_selection()

    def closeEvent(self, event: object) -> None:
        write_setting("band", "hidden")
        super().closeEvent(event)

    def _toggle_visibility(self) -> None:
        write_setting("band", "shown" if self.toggle_button.isChecked() else "hidden")
        self.setUserVisible(self.toggle_button.isChecked())

    def _on_visibility_changed(self, visible: bool) -> None:
        self.toggle_button.setChecked(visible)
        self.update_colors()
        self._schedule_sync()

    def _schedule_sync(self) -> None:
        if self.isVisible():
            self._sync_timer.start()

    def _sync_with_map(self) -> None:
        if not self._inventory_map:
            return
        self._route_measures = self._route_measures or RouteMeasures(self._inventory_map.inventory)
        route, interval_m = self._route_measures.find_visible_interval(self._canvas, self._route)
        if route is None:
            self._route = None
            self.view.show_message("No route is in view.")
            return
        self.view.set_interval(*interval_m)
        if route != self._route:
            self._route = route
            if route in self._bands:
                self._show_band(self._bands[route])
            else:
                self.view.show_message(f"Reading route {route}…")
                self._request_band()

    def _request_band(self) -> None:
        if self._inventory_map and self._route:
            command = ["band", self._inventory_map.inventory, *format_options(route=self._route)]
            self._context.start_query(command, self._show_band, self.view.show_message)
            for table, layer in self._inventory_map.get_layers().items():
                if table in _RENDERED_TABLES and layer.id() not in self._connected_layer_ids:
                    self._connected_layer_ids.add(layer.id())
                    layer.dataChanged.connect(self._reload_timer.start)
                    layer.afterCommitChanges.connect(self._reload_timer.start)

    def _reload_band(self) -> None:
        self._bands = {}
        if self.isVisible():
            self._request_band()
        else:
            self._route = None

    def _show_band(self, band: BandResult) -> None:
        self._bands[band["route"]] = band
        if band["route"] == self._route:
            self.setWindowTitle(f"Band diagram: route {band['route']}")
            self.view.show_band(band)
            self.update_colors()

    def _select_feature(self, table: str, fid: int) -> None:
        layer = self._inventory_map.get_layers().get(table) if self._inventory_map else None
        select_exclusively(self._get_selectable_layers(), layer, [fid])
        if layer:
            self._canvas.flashFeatureIds(layer, [fid])
        self._show_selection()

    def _show_selection(self) -> None:
        if self._inventory_map and self.isVisible():
            loaded = self._inventory_map.get_layers()
            self.view.show_selection(
                {table: set(layer.selectedFeatureIds()) for table, layer in loaded.items()}
            )

    def _move_map(self, center_m: float, scale_factor: float) -> None:
        if self._route_measures and self._route:
            self._canvas.setCenter(
                self._route_measures.interpolate_point(self._canvas, self._route, center_m)
            )
            self._canvas.zoomByFactor(scale_factor)


def _read_segment_colors(rails: QgsVectorLayer, route: str) -> dict[int, QColor | None]:
    """Return the color of each rendered segment by fid.

    None stands for the striped symbol of unknown values.
    """
    render_context = QgsRenderContext()
    render_context.setRendererScale(_OVERVIEW_SCALE)
    render_context.expressionContext().appendScopes(QgsExpressionContextUtils.globalProjectLayerScopes(rails))
    renderer = rails.renderer().clone()
    renderer.startRender(render_context, rails.fields())
    colors = {}
    for segment in rails.getFeatures(
        QgsFeatureRequest().setFilterExpression(build_equality_filter(route=route))
    ):
        render_context.expressionContext().setFeature(segment)
        for symbol in renderer.symbolsForFeature(segment, render_context)[:1]:
            strokes = symbol.symbolLayers()
            is_striped = strokes[-1].properties().get("use_custom_dash") == "1"
            colors[segment.id()] = None if is_striped else strokes[min(1, len(strokes) - 1)].color()
    renderer.stopRender(render_context)
    return colors
